// Render the open case, with the replies of the chosen models side by side.

const DEFAULT_COLUMN_COUNT = 3;
const PHONE_MEDIA = matchMedia("screen and (max-width: 46rem)");

function renderOpenCase(match, state) {
  const { entry } = match;
  const patterns = parseQuery(state.q);
  const highlighted = listHighlightedReplies(match, patterns);
  const models = chooseModels(entry, highlighted, state);

  const columns = models.map((model) => cloneColumn(entry, model, highlighted));
  const article = createElement("article", { className: "case" }, [
    entry.element.querySelector("header").cloneNode(true),
    entry.element.querySelector("dl").cloneNode(true),
    renderModelPicker(entry, models),
    renderHiddenMatches(match, models, state),
    createElement("div", { className: "columns" }, columns),
  ]);
  const link = createElement("a", { href: formatState({ case: entry.id }), className: "text" });
  link.title = "A link to this case";
  link.append(entry.id);
  article.querySelector(".case-id").replaceChildren(link);
  if (!state.raw) {
    for (const text of findAll("pre.prose", article)) {
      text.replaceWith(renderMarkdown(text.textContent));
    }
  }
  markMatches(article, patterns);
  return article;
}

// Return the replies that the filters or the search single out. That is none if all match alike.
function listHighlightedReplies({ entry, replies }, patterns) {
  const hits = replies.filter((reply) => patterns.some((pattern) => replyContains(reply, pattern)));
  const highlighted = hits.length ? hits : replies;
  return highlighted.length < entry.replies.length ? highlighted : [];
}

function chooseModels(entry, highlighted, state) {
  const matching = listModels(highlighted);
  const chosen = MODELS.filter((model) => state.columns?.includes(model));
  let models = chooseDefaultModels(entry, matching);
  if (chosen.length) models = matching.length === 1 ? [...new Set([...matching, ...chosen])] : chosen;
  if (!PHONE_MEDIA.matches) return models;
  return [MODELS.includes(state.pane) ? state.pane : models[0]];
}

// Matching models come first, and leave a column for another, preferably one that did not fail.
// If none is singled out, those with a note come first.
function chooseDefaultModels(entry, matching) {
  const isPreferred = ({ flags }) =>
    matching.length ? !flags.includes("failed") : flags.includes("noted");
  const preferred = listModels(entry.replies.filter(isPreferred));
  const others = [...new Set([...preferred, ...MODELS])].filter((model) => !matching.includes(model));
  const first = matching.slice(0, DEFAULT_COLUMN_COUNT - Math.min(others.length, 1));
  return [...first, ...others].slice(0, DEFAULT_COLUMN_COUNT);
}

function listModels(replies) {
  return [...new Set(replies.map((reply) => reply.model))];
}

function cloneColumn(entry, model, highlighted) {
  const column = entry.columns[MODELS.indexOf(model)].cloneNode(true);
  // Matching repeats move to the top, in their original order.
  for (const reply of findAll(".reply", column).reverse()) {
    if (!highlighted.some(({ element }) => element.dataset.ids === reply.dataset.ids)) continue;
    column.querySelector("h3").after(reply);
    reply.classList.add("match");
    reply.querySelector("header").append(createElement("span", { className: "badge" }, ["match"]));
  }
  return column;
}

// On a phone a button switches to its model. Elsewhere it adds or removes that model's column.
function renderModelPicker(entry, models) {
  if (MODELS.length === 1) return "";
  const buttons = MODELS.map((model, index) => {
    const result = entry.columns[index].querySelector(".result:not(.dim)")?.cloneNode(true) ?? "";
    const button = createElement("button", { id: `model-${index}` }, [model, " ", result]);
    const isShown = models.includes(model);
    button.setAttribute("aria-pressed", isShown);
    const columns = isShown ? models.filter((other) => other !== model) : [...models, model];
    button.onclick = () => {
      updateState(PHONE_MEDIA.matches ? { pane: model } : { columns }, { replace: true });
      getElement(button.id).focus({ preventScroll: true });
    };
    return button;
  });
  const label = createElement("small", {}, [PHONE_MEDIA.matches ? "Model" : "Compare"]);
  return createElement("div", { className: "picker", role: "group" }, [label, ...buttons]);
}

function renderHiddenMatches({ replies }, models, state) {
  const hidden = listModels(replies).filter((model) => !models.includes(model));
  if (!hidden.length || !(state.show || state.only || state.cause)) return "";
  const notice = createElement("p", { className: "hidden-matches" });
  notice.append(`Also matching: ${hidden.join(", ")}. `);
  if (!PHONE_MEDIA.matches) {
    const onclick = () => updateState({ columns: [...models, ...hidden] }, { replace: true });
    notice.append(createElement("button", { onclick }, ["Show them"]));
  }
  return notice;
}

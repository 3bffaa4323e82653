// The replies view: its filters, one page of the list of cases, and the open case.

const PAGE_SIZE = 50;
const RESULT_SIGNS = { good: "✓", warning: "~", bad: "✗", dim: "·" };
const filterForm = getElement("filters");
let isFormInitialized = false;

function initializeForm() {
  const cases = getCases();
  const replies = cases.flatMap((entry) => entry.replies);
  addOptions(filterForm.elements.group, cases.map((entry) => entry.group));
  addOptions(filterForm.elements.cause, replies.map((reply) => reply.cause));
  const flags = new Set([...cases, ...replies].flatMap((item) => item.flags));
  for (const radio of filterForm.elements.only) {
    radio.parentElement.hidden = radio.value !== "" && !flags.has(radio.value);
  }
  filterForm.querySelector(".chips").hidden = !flags.size;

  filterForm.onsubmit = (event) => event.preventDefault();
  filterForm.oninput = ({ target }) => {
    // The keystrokes of one search share a history entry.
    const replace = target.name === "q" && Boolean(parseState().q);
    updateState({ view: "replies", case: "", pane: "", [target.name]: target.value }, { replace });
  };
  getElement("clear").onclick = () => {
    updateState({ view: "replies", ...Object.fromEntries(FILTER_KEYS.map((key) => [key, ""])) });
    filterForm.elements.q.focus();
  };
  getElement("back").onclick = returnToOrigin;
  getElement("raw").onchange = ({ target }) => {
    updateState({ raw: target.checked ? "1" : "" }, { replace: true });
  };
  isFormInitialized = true;
}

function addOptions(select, values) {
  for (const value of new Set(values)) if (value) select.add(new Option(value, value));
  select.hidden = select.length === 1;
}

function renderReplies(state) {
  if (!isFormInitialized) initializeForm();
  for (const { name } of filterForm.elements) {
    const field = filterForm.elements[name];
    if (field.value !== (state[name] ?? "")) field.value = state[name] ?? "";
  }
  getElement("raw").checked = Boolean(state.raw);

  const selection = getSelection(state);
  const matches = filterCases(state, selection);
  const index = state.case ? matches.findIndex(({ entry }) => entry.id === state.case) : 0;
  renderStatus(state, selection, matches);
  renderList(state, matches, index);
  renderPager(state, matches, index);
  const message = matches.length
    ? `The case “${state.case}” is not among these.`
    : "No case matches.";
  const placeholder = createElement("p", { className: "empty" }, [message]);
  const content = matches[index] ? renderOpenCase(matches[index], state) : placeholder;
  getElement("open-case").replaceChildren(content);
  initializeMatchButton(getElement("next-match"), findAll("mark", content));
}

function describeFilters(state, selection) {
  const radio = [...filterForm.elements.only].find(({ value }) => value && value === state.only);
  const parts = [selection?.label, state.model, radio?.parentElement.textContent.toLowerCase()];
  return [...parts, state.group, state.cause, state.q && `“${state.q}”`].filter(Boolean).join(" · ");
}

function renderStatus(state, selection, matches) {
  const replyCount = matches.reduce((sum, match) => sum + match.replyCount, 0);
  const replies = formatCount(replyCount, "reply", "replies");
  getElement("count").textContent = `${replies} in ${formatCount(matches.length, "case", "cases")}`;
  const description = describeFilters(state, selection);
  getElement("filter-text").textContent = description && `Filter: ${description}`;
  getElement("clear").hidden = !description;
  getElement("back").hidden = !findOriginLink(state);
}

function formatCaseUrl(state, match) {
  return formatState({ ...state, view: "", case: match.entry.id });
}

function renderList(state, matches, openIndex) {
  const start = Math.max(openIndex, 0) - (Math.max(openIndex, 0) % PAGE_SIZE);
  const rows = matches.slice(start, start + PAGE_SIZE).map((match, offset) => {
    const row = renderListRow(state, match);
    setCurrent(row, start + offset === openIndex);
    return row;
  });
  const renderPageLink = (match, text) => {
    if (!match) return "";
    const href = formatState({ ...state, view: "replies", case: match.entry.id });
    return createElement("a", { href, className: "page-link" }, [text]);
  };
  const list = getElement("case-list");
  const { scrollTop } = list;
  list.replaceChildren(
    renderPageLink(matches[start - PAGE_SIZE], "↑ Earlier cases"),
    ...rows,
    renderPageLink(matches[start + PAGE_SIZE], "↓ Later cases"),
  );
  list.scrollTop = scrollTop;
  const row = rows[openIndex - start];
  if (!row) return;
  // The list extends below the window until the page is scrolled.
  const isInView = row.offsetTop >= scrollTop && row.getBoundingClientRect().bottom <= innerHeight;
  if (!isInView) list.scrollTop = row.offsetTop - list.clientHeight / 3;
}

function renderListRow(state, match) {
  const { entry } = match;
  const signs = entry.columns.map((column, index) => {
    const result = column.querySelector(".result");
    const className = result.classList[1];
    const title = `${MODELS[index]}: ${result.textContent}`;
    return createElement("i", { className, title }, [RESULT_SIGNS[className]]);
  });
  const hasResult = signs.some((sign) => sign.className !== "dim");
  const question = entry.element.dataset.question || entry.id;
  const row = createElement("a", { href: formatCaseUrl(state, match) }, [
    createElement("span", { className: "question text" }, [question]),
    createElement("small", {}, [entry.id]),
    createElement("span", { className: "signs", hidden: !hasResult }, signs),
  ]);
  markMatches(row, parseQuery(state.q));
  return row;
}

function renderPager(state, matches, index) {
  for (const [id, match] of [["previous", matches[index - 1]], ["next", matches[index + 1]]]) {
    if (match) getElement(id).href = formatCaseUrl(state, match);
    else getElement(id).removeAttribute("href");
  }
  getElement("to-list").href = formatState({ ...state, view: "replies" });
  const position = `${(index + 1).toLocaleString("en")} of ${matches.length.toLocaleString("en")}`;
  getElement("position").textContent = matches[index] ? `Case ${position}` : "";
}

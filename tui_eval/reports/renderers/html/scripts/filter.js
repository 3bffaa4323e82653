// Index the cases that the export wrote, and filter them by the page's state.

const FILTER_KEYS = ["show", "q", "model", "only", "group", "cause"];
const MODELS = findAll("#filters [name=model] option").slice(1).map((option) => option.value);
const SELECTIONS = new Map(Object.entries(JSON.parse(getElement("selections").textContent)));
let caseIndex = null;

function getCases() {
  caseIndex ??= findAll("#cases > article").map(indexCase);
  return caseIndex;
}

function indexCase(element) {
  const columns = [...element.querySelector(".columns").children];
  return {
    element,
    columns,
    id: element.querySelector(".case-id").textContent,
    group: element.dataset.group,
    flags: splitWords(element.dataset.flags),
    replies: columns.flatMap((column, index) =>
      findAll(".reply", column).map((reply) => indexReply(reply, MODELS[index])),
    ),
  };
}

// Identical repeats share an element, so it has one id for each.
function indexReply(element, model) {
  const { ids, flags, cause } = element.dataset;
  return { element, model, cause, ids: splitWords(ids), flags: splitWords(flags) };
}

function splitWords(text) {
  return text ? text.trim().split(" ") : [];
}

// Return the label of the figure that `state` selects, and the index of each of its reply ids.
function getSelection(state) {
  if (!state.show) return null;
  const selection = SELECTIONS.get(state.show);
  const ids = splitWords(selection?.ids);
  return {
    label: selection?.label ?? "a figure that this report does not have",
    indexById: new Map(ids.map((id, index) => [id, index])),
  };
}

// Return the matching cases, each with its matching replies. A figure's are in its own order.
function filterCases(state, selection) {
  const patterns = parseQuery(state.q);
  const needsReply = selection || state.model || state.only || state.cause;
  const matches = [];
  for (const entry of getCases()) {
    if (state.group && entry.group !== state.group) continue;
    const replies = entry.replies.filter((reply) => matchesReply(entry, reply, state, selection));
    if (needsReply && !replies.length) continue;
    if (!patterns.every((pattern) => containsPattern(entry, replies, pattern))) continue;
    const ids = replies.flatMap((reply) => reply.ids);
    const indexes = ids.map((id) => (selection ? selection.indexById.get(id) : 0));
    const selected = indexes.filter((index) => index !== undefined);
    matches.push({ entry, replies, replyCount: selected.length, sortKey: Math.min(...selected) });
  }
  return selection ? matches.sort((first, second) => first.sortKey - second.sortKey) : matches;
}

function matchesReply(entry, reply, state, selection) {
  return (
    (!selection || reply.ids.some((id) => selection.indexById.has(id))) &&
    (!state.model || reply.model === state.model) &&
    (!state.cause || reply.cause === state.cause) &&
    (!state.only || reply.flags.includes(state.only) || entry.flags.includes(state.only))
  );
}

function containsPattern(entry, replies, pattern) {
  entry.content ??= `${entry.id}\0${extractContent(entry.element.querySelector("dl"))}`;
  return pattern.test(entry.content) || replies.some((reply) => replyContains(reply, pattern));
}

function replyContains(reply, pattern) {
  reply.content ??= extractContent(reply.element);
  return pattern.test(reply.content);
}

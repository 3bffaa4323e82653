// The page's state is the URL's fragment. A history entry adds the focus and the scroll position.

// The reader's preferences, which following a link keeps.
const PERSISTENT_KEYS = ["columns", "raw", "by", "measure"];

function parseState(fragment = location.hash) {
  const parameters = new URLSearchParams(fragment.slice(1));
  const state = Object.fromEntries(parameters);
  if (state.columns) state.columns = parameters.getAll("columns");
  return state;
}

function formatState(state) {
  const parameters = new URLSearchParams();
  for (const [key, values] of Object.entries(state)) {
    for (const value of [values].flat()) if (value) parameters.append(key, value);
  }
  return `#${parameters}`;
}

// "case" is the replies view with a case open. It differs from "replies" only on a phone.
function getView(state) {
  return state.view || (state.case || state.show ? "case" : "decision");
}

// Return the links that the export wrote, whose order never changes.
function listFigureLinks() {
  return findAll("#report a");
}

// Apply `changes` to the state. With `replace`, add no history entry.
function updateState(changes, { replace = false } = {}) {
  const url = formatState({ ...parseState(), ...changes });
  const entry = { originIndex: history.state?.originIndex };
  if (replace) history.replaceState(entry, "", url);
  else history.pushState(entry, "", url);
  renderPage();
}

function followLink(link) {
  const linkIndex = listFigureLinks().indexOf(link);
  history.replaceState({ ...history.state, linkIndex, scrollY }, "");
  const state = parseState();
  const target = parseState(link.hash);
  for (const key of PERSISTENT_KEYS) target[key] ??= state[key];
  const isInReplies = link.closest("#replies");
  const originIndex = isInReplies ? history.state.originIndex : linkIndex;
  history.pushState({ originIndex }, "", formatState(target));
  renderPage();
  if (link.closest(".switch")) return;
  scrollTo(0, 0);
  if (getView(target) === "case") getElement("open-case").focus({ preventScroll: true });
}

// Return the figure that the reader came from. In a new tab, that is the first with the selection.
function findOriginLink(state) {
  return listFigureLinks()[history.state?.originIndex] ?? findSelectionLink(state.show);
}

function findSelectionLink(id) {
  return id ? document.querySelector(`#report a[href="#show=${CSS.escape(id)}"]`) : null;
}

// Return the state in which the panels that contain `element` are active.
function getPanelState(element) {
  const panel = element.parentElement.closest(".panel");
  return panel ? { ...getPanelState(panel), [panel.dataset.key]: panel.dataset.value } : {};
}

function returnToOrigin() {
  const state = parseState();
  const link = findOriginLink(state);
  const target = { columns: state.columns, raw: state.raw, ...getPanelState(link) };
  history.pushState({}, "", formatState(target));
  renderPage();
  link.scrollIntoView({ block: "center" });
  link.focus({ preventScroll: true });
}

function restoreHistoryEntry() {
  renderPage();
  listFigureLinks()[history.state?.linkIndex]?.focus({ preventScroll: true });
  scrollTo(0, history.state?.scrollY ?? 0);
}

// Show the panels that the state selects, and connect the events.

function renderPage() {
  const state = parseState();
  const view = getView(state);
  document.body.dataset.view = view;
  const values = { ...state, view: view === "case" ? "replies" : view };
  for (const group of findAll(".panels")) activatePanel(group, values);
  if (values.view === "replies") renderReplies(state);
  fitTables();
}

// Activate the panel of `group` that `values` names, or else its first, and mark that one's link.
function activatePanel(group, values) {
  const panels = findAll(".panel", group).filter((panel) => panel.closest(".panels") === group);
  const active = panels.find(({ dataset }) => dataset.value === values[dataset.key]) ?? panels[0];
  for (const panel of panels) panel.classList.toggle("active", panel === active);
  const { key, value } = active.dataset;
  for (const link of findAll(`nav[data-key=${key}] a`, group)) {
    const isCurrent = parseState(link.hash)[key] === value;
    setCurrent(link, isCurrent);
    // On a phone, a row of links scrolls sideways.
    if (isCurrent) link.parentElement.scrollLeft = link.offsetLeft - innerWidth / 3;
  }
}

// Headings stick to the nearest scroll container, so a table has one only if it is too wide.
function fitTables() {
  const containers = findAll(".scroll").filter((container) => container.offsetWidth);
  const fits = containers.map((item) => item.firstElementChild.offsetWidth <= item.offsetWidth);
  containers.forEach((container, index) => container.classList.toggle("fits", fits[index]));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  followLink(link);
});
document.addEventListener("keydown", (event) => {
  if (event.target.matches("[type=search], select") || event.ctrlKey || event.metaKey) return;
  const id = { j: "next", k: "previous" }[event.key];
  if (id && getElement(id).offsetWidth) getElement(id).click();
});
addEventListener("popstate", restoreHistoryEntry);
addEventListener("resize", fitTables);
PHONE_MEDIA.addEventListener("change", renderPage);
renderPage();

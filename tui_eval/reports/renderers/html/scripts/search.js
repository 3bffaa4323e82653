// Search the content, which is the elements of class "text". The page's own labels never match.

const APOSTROPHES = /['‘’ʼ]/g;
const SEARCH_TERM = /["“”]([^"“”]+)["“”]|[^\s"“”]+/g;

// Return a pattern for each word or quoted phrase of `query`.
function parseQuery(query = "") {
  const terms = [...query.matchAll(SEARCH_TERM)].map((match) => (match[1] ?? match[0]).trim());
  return terms.filter(Boolean).map((term) => {
    const source = term
      .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
      .replace(APOSTROPHES, APOSTROPHES.source)
      // A phrase continues over line breaks and the signs of emphasis.
      .replace(/\s+/g, "[*`]{0,3}\\s[\\s*`]*");
    return new RegExp(source, "iu");
  });
}

function extractContent(element) {
  return findAll(".text", element).map((text) => text.textContent).join("\0");
}

// Wrap each match of `patterns` in a <mark>, and open the folded parts that have one.
function markMatches(root, patterns) {
  if (!patterns.length) return;
  const pattern = new RegExp(patterns.map(({ source }) => source).join("|"), "giu");
  for (const element of findAll(".text", root)) {
    const ranges = [...element.textContent.matchAll(pattern)].map((match) => ({
      start: match.index,
      end: match.index + match[0].length,
    }));
    if (ranges.length) markRanges(element, ranges);
  }
  for (const details of findAll("details:has(mark)", root)) details.open = true;
}

// `ranges` are sorted offsets into the text of `element`. One may span several text nodes.
function markRanges(element, ranges) {
  let offset = 0;
  let rangeIndex = 0;
  for (const node of listTextNodes(element)) {
    const parts = document.createDocumentFragment();
    let consumed = 0;
    while (ranges[rangeIndex]?.start < offset + node.length) {
      const start = Math.max(ranges[rangeIndex].start - offset, 0);
      const end = ranges[rangeIndex].end - offset;
      const mark = createElement("mark", {}, [node.data.slice(start, end)]);
      parts.append(node.data.slice(consumed, start), mark);
      consumed = end;
      if (end > node.length) break;
      rangeIndex++;
    }
    offset += node.length;
    if (consumed) node.replaceWith(parts, node.data.slice(consumed));
  }
}

function listTextNodes(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  return nodes;
}

// Make `button` scroll to each of `marks` in turn.
function initializeMatchButton(button, marks) {
  let index = -1;
  button.hidden = !marks.length;
  button.onclick = () => {
    marks[index]?.classList.remove("current");
    index = (index + 1) % marks.length;
    marks[index].classList.add("current");
    marks[index].scrollIntoView({ block: "center" });
  };
}

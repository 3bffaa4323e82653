// Render Markdown as DOM nodes. As in the app, only the signs of headings, lists, quotes, code,
// rules, tables and emphasis are replaced. Links, images and HTML stay text.
//
// It runs for the open case only: rendering every reply would dominate the time of an export.

const MAX_NESTING_DEPTH = 8;
const MAX_INLINE_LENGTH = 4000;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})(.*)$/;
const HEADING = /^ {0,3}(#{1,6}) +(\S.*)$/;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const LIST_MARKER = /^( *)([-*+]|\d{1,9}[.)]) +(?=\S)/;
const TABLE_DELIMITER = /^:?-+:?$/;
// Emphasis must be delimited from words, so that `2*3*4` and `f(*a, **b)` keep their stars.
const INLINE_SPAN = new RegExp(
  "(?<!`)(?<ticks>`+)(?<code>[^`].*?)(?<!`)\\k<ticks>(?!`)" +
    "|(?<![\\w*\\\\])(?<stars>\\*{1,3})(?<text>[^\\s*].*?)(?<![\\s\\\\])\\k<stars>(?![\\w*])",
  "g",
);

function renderMarkdown(text) {
  const container = createElement("div", { className: "text markdown" });
  if (isJson(text)) container.append(createElement("pre", { className: "code" }, [text]));
  else if (RULE.test(text.trim())) container.append(createElement("p", {}, [text]));
  else appendBlocks(container, text.split("\n"), 0);
  return container;
}

function isJson(text) {
  return /^\s*(\{\s*"|\[\s*[{["])/.test(text);
}

// A block parser returns the element that begins at `lines[start]` and the index after it, or null.
const BLOCK_PARSERS = [parseFence, parseHeading, parseRule, parseTable, parseQuote, parseList];

function appendBlocks(parent, lines, depth) {
  let paragraph = null;
  for (let index = 0; index < lines.length; ) {
    const block = depth < MAX_NESTING_DEPTH && parseBlock(lines, index, depth);
    if (block) {
      parent.append(block.element);
      paragraph = null;
    } else if (lines[index].trim()) {
      if (paragraph) paragraph.append("\n");
      else paragraph = parent.appendChild(createElement("p"));
      // An indented line is likely code without a fence, whose signs are not Markdown.
      const isIndented = /^( {4}|\t)/.test(lines[index]);
      paragraph.append(...(isIndented ? [lines[index]] : renderInline(lines[index])));
    } else {
      paragraph = null;
    }
    index = block ? block.end : index + 1;
  }
  return parent;
}

function parseBlock(lines, start, depth) {
  for (const parse of BLOCK_PARSERS) {
    const block = parse(lines, start, depth);
    if (block) return block;
  }
  return null;
}

// Return the index of the first line from `start` that fails `predicate`.
function findBlockEnd(lines, start, predicate) {
  let end = start;
  while (end < lines.length && predicate(lines[end])) end++;
  return end;
}

function measureIndent(line) {
  return line.search(/[^ ]|$/);
}

function removeIndent(line, maxWidth) {
  return line.slice(Math.min(measureIndent(line), maxWidth));
}

function parseFence(lines, start) {
  const match = FENCE.exec(lines[start]);
  if (!match) return null;
  const [, indent, fence, language] = match;
  const closingFence = new RegExp(`^ *${fence}+\\s*$`);
  const end = findBlockEnd(lines, start + 1, (line) => !closingFence.test(line));
  const code = lines.slice(start + 1, end).map((line) => removeIndent(line, indent.length));
  // The opening fence stays visible, since it can be the reason that a check failed.
  const caption = createElement("small", {}, [fence + language]);
  const element = createElement("pre", { className: "code" }, [caption, code.join("\n")]);
  return { element, end: end + 1 };
}

function parseHeading(lines, start) {
  const match = HEADING.exec(lines[start]);
  if (!match) return null;
  const tag = match[1].length <= 2 ? "h5" : "h6";
  return { element: createElement(tag, {}, renderInline(match[2])), end: start + 1 };
}

function parseRule(lines, start) {
  return RULE.test(lines[start]) ? { element: createElement("hr"), end: start + 1 } : null;
}

function parseQuote(lines, start, depth) {
  const end = findBlockEnd(lines, start, (line) => QUOTE.test(line));
  if (end === start) return null;
  const content = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return { element: appendBlocks(createElement("blockquote"), content, depth + 1), end };
}

// Each item is a list of its own, so that it keeps the number that the model wrote.
function parseList(lines, start, depth) {
  const match = LIST_MARKER.exec(lines[start]);
  // In "- 3", the sign may be part of the answer.
  if (!match || /^ *[-*+] +[\d.,]+\s*$/.test(lines[start])) return null;
  const [prefix, indent, marker] = match;
  const isContinuation = (line) => !line.trim() || measureIndent(line) > indent.length;
  const end = findBlockEnd(lines, start + 1, isContinuation);
  const rest = lines.slice(start + 1, end).map((line) => removeIndent(line, prefix.length));
  const content = [lines[start].slice(prefix.length), ...rest];
  const item = appendBlocks(createElement("li"), content, depth + 1);
  const number = parseInt(marker, 10);
  const element = Number.isNaN(number)
    ? createElement("ul", {}, [item])
    : createElement("ol", { start: number }, [item]);
  return { element, end };
}

function splitCells(line) {
  const cells = line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function parseTable(lines, start) {
  const isRow = (line) => line?.includes("|");
  if (!isRow(lines[start]) || !isRow(lines[start + 1])) return null;
  if (!splitCells(lines[start + 1]).every((cell) => TABLE_DELIMITER.test(cell))) return null;
  const end = findBlockEnd(lines, start + 2, isRow);
  const renderRow = (line, tag) => {
    const cells = splitCells(line).map((cell) => createElement(tag, {}, renderInline(cell)));
    return createElement("tr", {}, cells);
  };
  const rows = lines.slice(start + 2, end).map((line) => renderRow(line, "td"));
  return { element: createElement("table", {}, [renderRow(lines[start], "th"), ...rows]), end };
}

function renderInline(line) {
  if (line.length > MAX_INLINE_LENGTH) return [line];
  const nodes = [];
  let offset = 0;
  for (const match of line.matchAll(INLINE_SPAN)) {
    nodes.push(line.slice(offset, match.index), renderSpan(match.groups));
    offset = match.index + match[0].length;
  }
  return [...nodes, line.slice(offset)];
}

function renderSpan({ code, stars, text }) {
  if (code) return createElement("code", {}, [code]);
  const children = renderInline(text);
  if (stars.length === 3) return createElement("strong", {}, [createElement("em", {}, children)]);
  return createElement(stars.length === 2 ? "strong" : "em", {}, children);
}

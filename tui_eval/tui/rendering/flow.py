"""Wrap text into rows. Rows refer to source offsets, so highlights apply to any `Flow`."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import TAB, Highlight, Segment, find_row_end

FENCE = re.compile(
    r"^(?P<lead>[ \t>]*(?:[-*+] +|\d+[.)] +)?)(?P<fence>`{3,}+(?!.*`)|~{3,})(?P<info>.*)",
    re.MULTILINE,
)

# In characters. A longer line is wrapped from the requested offset instead of its start.
MAX_LINE_LENGTH = 4000
WRAP_SYMBOL = "↪ "

# The marker of a list item or a block quote.
ITEM_PREFIX = re.compile(r"[ \t]*(?:(?:[-*+•>]|\d{1,9}[.)]) +)+")
_INDENT = re.compile(r"[ \t]*")

# A span of the source text, or a segment that the renderer inserts.
RowPart = Highlight | Segment


class FenceIndex:
    """The fenced code blocks in a text, scanned lazily up to the requested offset."""

    def __init__(self, text: str) -> None:
        self._block_iterator = _find_fenced_blocks(text)
        self._blocks: list[range] = []

    def find_enclosing(self, offset: int) -> range | None:
        """Return the range of the block that contains `offset`, including both fences."""
        while not self._blocks or self._blocks[-1].stop <= offset:
            block = next(self._block_iterator, None)
            if block is None:
                return None
            self._blocks.append(block)
        index = bisect_right(self._blocks, offset, key=attrgetter("stop"))
        block = self._blocks[index]
        return block if offset in block else None


def has_fence(text: str) -> bool:
    return "```" in text or "~~~" in text


def _find_fenced_blocks(text: str) -> Iterator[range]:
    if not has_fence(text):
        return
    opening = None
    for line in FENCE.finditer(text):
        if opening is None:
            opening = line
        elif is_closing_fence(line, opening=opening["fence"]):
            yield range(opening.start(), line.end())
            opening = None
    if opening:
        yield range(opening.start(), len(text))


def is_closing_fence(line: re.Match[str], *, opening: str) -> bool:
    return line["fence"].startswith(opening) and not line["info"].strip()


def extract_spans(parts: Sequence[RowPart]) -> list[Highlight]:
    return [part for part in parts if isinstance(part, Highlight)]


class Row(NamedTuple):
    # Source offsets. `end` is the next row's `start`.
    start: int
    end: int
    parts: Sequence[RowPart]

    @property
    def spans(self) -> list[Highlight]:
        return extract_spans(self.parts)

    def contains_offset(self, offset: int) -> bool:
        return any(span.start <= offset < span.end for span in self.spans)


def build_hanging_indent(prefix: str, *, width: int, symbol: str = "") -> Segment:
    """Return the prefix of a line's continuation rows, at most half of `width`."""
    indent = len(prefix.replace("\t", TAB))
    max_indent = min(width // 2, width - len(TAB))
    indent = min(indent, max_indent - len(symbol))
    if indent < 0:
        return Segment("")
    spaces = " " * indent
    if symbol:
        return Segment(spaces + symbol, TextStyle.DIM)
    return Segment(spaces)


class Flow:
    """Wraps `text` verbatim, without interpreting markup."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._fences = FenceIndex(text)

    def iter_rows_from(self, offset: int, *, width: int) -> Iterator[Row]:
        """Yield rows lazily, starting with the one that contains `offset`."""
        if offset >= len(self.text):
            return
        width = max(1, width)
        start = self._find_wrap_start(offset)
        while start < len(self.text):
            for row in self._iter_line_rows(start, width=width):
                start = row.end
                if row.end > offset:
                    yield row

    def _find_wrap_start(self, offset: int) -> int:
        min_offset = max(0, offset - MAX_LINE_LENGTH)
        line_start = self.text.rfind("\n", min_offset, offset) + 1
        is_found = line_start > 0 or min_offset == 0
        return line_start if is_found else offset

    def get_line_end(self, start: int) -> int | None:
        """Return the end offset of the line at `start`.

        Return None if `start` is inside a line, or the line exceeds `MAX_LINE_LENGTH`.
        """
        if start > 0 and self.text[start - 1] != "\n":
            return None
        max_offset = start + MAX_LINE_LENGTH
        end = self.text.find("\n", start, max_offset)
        if end >= 0:
            return end
        return len(self.text) if len(self.text) < max_offset else None

    def _iter_line_rows(self, start: int, *, width: int) -> Iterator[Row]:
        return self._iter_verbatim_rows(start, width, is_code=False)

    def _iter_verbatim_rows(self, start: int, width: int, *, is_code: bool) -> Iterator[Row]:
        end, next_start = find_row_end(self.text, start=start, width=width)
        yield Row(start, next_start, [Highlight(start, end)])
        if self._is_line_end(end):
            return
        prefix = self._build_continuation_prefix(start, width=width, is_code=is_code)
        width -= len(prefix.text)
        while not self._is_line_end(end) and next_start < len(self.text):
            start = next_start
            end, next_start = find_row_end(self.text, start=start, width=width)
            yield Row(start, next_start, [prefix, Highlight(start, end)])

    def _is_line_end(self, offset: int) -> bool:
        return offset >= len(self.text) or self.text[offset] == "\n"

    def _build_continuation_prefix(self, start: int, *, width: int, is_code: bool) -> Segment:
        end = self.get_line_end(start)
        if end is None:
            return Segment("")
        is_code = is_code or self._fences.find_enclosing(start) is not None
        item = ITEM_PREFIX.match(self.text, start, end)
        if item and not is_code:
            return build_hanging_indent(item.group(), width=width)
        indent = match_prefix(_INDENT, self.text[start:end])
        # Code often has no fence, so also detect it by its indentation.
        if is_code or len(indent) > 1 or indent == "\t":
            return build_hanging_indent(indent, width=width, symbol=WRAP_SYMBOL)
        return Segment("")


def match_prefix(pattern: re.Pattern[str], text: str) -> str:
    """Return the prefix of `text` that matches `pattern`, or an empty string."""
    match = pattern.match(text)
    return match.group() if match else ""

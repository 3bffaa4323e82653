"""Render a Markdown table in columns if they fit, or else as records. No cell is truncated."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.flow import RowPart
from tui_eval.tui.rendering.lines import Highlight, Segment, measure_text
from tui_eval.tui.rendering.markdown.inline import InlineRow, InlineText, iter_inline_spans

_CELL = re.compile(r"(?P<source>(?:\\\||[^|])*)\|?")
_DIVIDER = Segment(" │ ", TextStyle.BORDER)
_INDENT = Segment("  ")
_BLANK_ROW = InlineRow("", [])
# In cells. A word up to this length is never split across rows.
_MAX_WHOLE_WORD_LENGTH = 20
_MAX_CHARACTER_WIDTH = 2
_HEADING_LINE = 0
_RULE_LINE = 1

_Parts = list[RowPart]


@dataclass(frozen=True, kw_only=True)
class _Column:
    index: int
    min_width: int
    # The additional width needed to show every cell without wrapping.
    extra_width: int


class MarkdownTable:
    def __init__(self, text: str, *, line_starts: Sequence[int]) -> None:
        self._text = text
        self._line_starts = line_starts

    @cached_property
    def _lines(self) -> list[list[_Parts]]:
        return [self._parse_cells(start) for start in self._line_starts]

    def _get_line_at(self, start: int) -> str:
        end = self._text.find("\n", start)
        if end < 0:
            return self._text[start:]
        return self._text[start:end]

    def _parse_cells(self, start: int) -> list[_Parts]:
        is_heading = start == self._line_starts[_HEADING_LINE]
        line = self._get_line_at(start).rstrip(" ")
        content = line.lstrip(" ").removeprefix("|")
        start += len(line) - len(content)
        cells: list[_Parts] = []
        for match in _CELL.finditer(content):
            if not match.group():
                break
            source = match["source"].rstrip(" ")
            end = start + match.start() + len(source)
            span = Highlight(
                end - len(source.lstrip(" ")),
                end,
                TextStyle.BOLD if is_heading else TextStyle.PLAIN,
            )
            cells.append(list(iter_inline_spans(self._text, span)))
        return cells

    @cached_property
    def is_renderable(self) -> bool:
        """Whether no row has an extra cell or a tab, either of which may overflow."""
        if any("\t" in self._get_line_at(start) for start in self._line_starts):
            return False
        rule = self._get_line_at(self._line_starts[_RULE_LINE])
        if rule.strip("-:| "):
            # The table is in a block quote, whose ">" would be parsed as a cell.
            return False
        max_cell_count = max(map(len, self._lines))
        return max_cell_count == len(self._lines[_RULE_LINE])

    @cached_property
    def _columns(self) -> list[_Column]:
        heading, _, *body = self._lines
        columns = []
        for index, cells in enumerate(zip_longest(heading, *body, fillvalue=_Parts())):
            texts = [InlineText(self._text, cell).display_text for cell in cells]
            columns.append(_measure_column(texts, index))
        return columns

    def _compute_widths(self, width: int) -> list[int]:
        """Return the column widths, or an empty list if their minimums exceed `width`."""
        widths = [column.min_width for column in self._columns]
        remaining_columns = len(widths)
        divider_width = len(_DIVIDER.text) * (remaining_columns - 1)
        remaining_width = width - sum(widths) - divider_width
        if remaining_width < 0:
            return []
        # Allocate to the columns that need least first. The others share the remainder.
        for column in sorted(self._columns, key=lambda column: column.extra_width):
            allocated_width = min(column.extra_width, remaining_width // remaining_columns)
            widths[column.index] += allocated_width
            remaining_width -= allocated_width
            remaining_columns -= 1
        return widths

    def build_rows(self, line_start: int, *, width: int) -> list[_Parts]:
        index = self._line_starts.index(line_start)
        cells = self._lines[index]
        widths = self._compute_widths(width)
        if index == _RULE_LINE:
            return [_build_rule(widths or [width])]
        if widths:
            return self._arrange_in_columns(cells, widths)
        if index == _HEADING_LINE:
            return self._wrap_text(_join_with_dividers(cells), width)
        return self._arrange_as_record(cells, width)

    def _arrange_in_columns(self, cells: list[_Parts], widths: list[int]) -> list[_Parts]:
        columns = []
        for index, width in enumerate(widths):
            cell = cells[index] if index < len(cells) else []
            columns.append(
                InlineText(self._text, cell).iter_rows(width=width, continuation_width=width)
            )
        rows = []
        for segments in zip_longest(*columns, fillvalue=_BLANK_ROW):
            padded = list(map(_pad_row, segments, widths))
            rows.append(_join_with_dividers(padded))
        return rows

    def _arrange_as_record(self, cells: list[_Parts], width: int) -> list[_Parts]:
        rows = []
        headings = self._lines[_HEADING_LINE]
        for heading, cell in zip(headings, cells, strict=False):
            name = InlineText(self._text, heading).display_text
            label = Segment(f"{name}: " if name else "", TextStyle.DIM)
            rows += self._wrap_text([label, *cell], width)
        rows.append([Segment("┄" * width, TextStyle.BORDER)])
        return rows

    def _wrap_text(self, parts: _Parts, width: int) -> list[_Parts]:
        return InlineText(self._text, parts).build_hanging_rows(width=width, prefix=_INDENT)


def _measure_column(texts: list[str], index: int) -> _Column:
    words = " ".join(texts).split()
    max_word_width = max(map(measure_text, words), default=0)
    min_width = min(max_word_width, _MAX_WHOLE_WORD_LENGTH)
    min_width = max(min_width, _MAX_CHARACTER_WIDTH)
    max_cell_width = max(map(measure_text, texts))
    return _Column(
        index=index,
        min_width=min_width,
        extra_width=max(0, max_cell_width - min_width),
    )


def _build_rule(widths: list[int]) -> _Parts:
    rules = ["─" * width for width in widths]
    return [Segment("─┼─".join(rules), TextStyle.BORDER)]


def _pad_row(row: InlineRow, width: int) -> _Parts:
    remaining_width = width - measure_text(row.display_text)
    return [*row.parts, Segment(" " * remaining_width)]


def _join_with_dividers(cells: list[_Parts]) -> _Parts:
    parts: _Parts = []
    for cell in cells:
        parts += [*cell, _DIVIDER]
    return parts[:-1]

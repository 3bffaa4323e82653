"""Scrollable panel content. A page lays out only its visible rows, whatever its length.

`resize` and the scrolling methods mutate a page. `render_rows` and `compute_window` do not.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, takewhile
from operator import attrgetter
from typing import Protocol

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.flow import MAX_LINE_LENGTH, Flow, Row
from tui_eval.tui.rendering.lines import (
    SPACE,
    TAB,
    Highlight,
    Line,
    Segment,
    extract_highlights,
    get_plain_text,
    list_graphemes,
)

# In characters: how far outside the viewport to search, for partly visible matches.
_MATCH_MARGIN = 200

# The parts of a span's style that are kept under a highlight.
_FONT_STYLES = TextStyle.BOLD | TextStyle.ITALIC

# Sorted and non-overlapping.
_Layer = Sequence[Highlight]


@dataclass(frozen=True)
class ScrollWindow:
    """The visible range of a page, in the page's unit: characters or lines."""

    start: int
    end: int
    total: int

    @property
    def is_complete(self) -> bool:
        return self.start == 0 and self.end >= self.total

    @property
    def label(self) -> str:
        if self.is_complete:
            return ""
        up = "↑" if self.start > 0 else ""
        down = "↓" if self.end < self.total else ""
        return f"{up}{down} {self.end / self.total:.0%}"


class Scrollable(Protocol):
    height: int

    def scroll(self, rows: int) -> None: ...

    def scroll_to(self, fraction: float) -> None:
        """Scroll to `fraction`, from 0 (the start) to 1 (the end)."""


class Page(Scrollable, Protocol):
    def resize(self, *, width: int, height: int) -> None: ...

    def render_rows(self) -> list[Line]: ...

    def compute_window(self) -> ScrollWindow: ...


class TextPage:
    """Wrapped text. The scroll position is a text offset, so only the viewport is wrapped."""

    def __init__(
        self,
        text: str,
        *,
        highlights: Iterable[Highlight] = (),
        marks: Sequence[Highlight] = (),
    ) -> None:
        # Replacing this with another flow of the same text keeps the scroll position.
        self.flow = Flow(text)
        # Drawn over the highlights. Sorted and non-overlapping.
        self.marks = marks
        # Matches of this pattern are drawn over the marks.
        self.search_pattern: re.Pattern[str] | None = None
        # The start offset of the selected match.
        self.current_match: int | None = None
        # Any style other than PLAIN replaces the highlights.
        self.style = TextStyle.PLAIN
        self.width = 80
        self.height = 20
        self._highlight_iterator = iter(highlights)
        self._highlights: list[Highlight] = []
        self._top = 0
        self._rows: list[Row] = []
        self._painted_lines: list[Line] = []
        # The inputs of the last wrap and paint. Most key presses change neither.
        self._wrap_cache_key: object = None
        self._paint_cache_key: object = None
        self._requested_offset: int | None = None

    @property
    def text(self) -> str:
        return self.flow.text

    @property
    def searched_texts(self) -> str:
        return self.text

    def scroll_into_view(self, offset: int) -> None:
        """Make `offset` visible at the next `resize`, when the size is known."""
        self._requested_offset = offset

    def sync_scroll_with(self, other: "TextPage") -> None:
        """Scroll to the same text offset as `other`."""
        self._top = min(other.compute_window().start, len(self.text))

    def count_rows_needed(self, *, width: int, max_rows: int) -> int:
        rows = self.flow.iter_rows_from(0, width=width)
        return len(list(islice(rows, max_rows)))

    def resize(self, *, width: int, height: int) -> None:
        self.width = max(1, width)
        self.height = height
        self._wrap_window()
        requested_offset = self._requested_offset
        self._requested_offset = None
        if requested_offset is not None and not self._is_visible(requested_offset):
            rows_above = height // 2
            row_end = self._get_row_end(requested_offset)
            self._top = self._find_offset_above(row_end, rows=rows_above + 1)
            self._wrap_window()

    def _is_visible(self, offset: int) -> bool:
        return any(row.contains_offset(offset) for row in self._rows)

    def _get_row_end(self, offset: int) -> int:
        """Return the end of the row that displays `offset`.

        In a table, that may differ from the row whose range contains `offset`.
        """
        start = self._find_line_start_before(offset + 1)
        for row in self.flow.iter_rows_from(start, width=self.width):
            if row.contains_offset(offset):
                return row.end
            if row.start > offset:
                break
        return min(offset + 1, len(self.text))

    def _list_rows_from(self, offset: int, *, count: int) -> list[Row]:
        rows = self.flow.iter_rows_from(offset, width=self.width)
        return list(islice(rows, count))

    def _wrap_window(self) -> None:
        window = (self.flow, self._top, self.width, self.height)
        if window != self._wrap_cache_key:
            self._wrap_cache_key = window
            self._rows = self._build_window_rows()
            self._paint_cache_key = None
            self._load_highlights()

    def _build_window_rows(self) -> list[Row]:
        rows = self._list_rows_from(self._top, count=self.height)
        if len(rows) < self.height and self._top > 0:
            # The page has grown, so scroll up to fill it.
            self._top = self._compute_max_scroll_offset()
            rows = self._list_rows_from(self._top, count=self.height)
        return rows

    def _load_highlights(self) -> None:
        """Consume highlights up to the end of the viewport, so that code is lexed lazily."""
        bottom = self._rows[-1].end if self._rows else 0
        while not self._highlights or self._highlights[-1].start < bottom:
            highlight = next(self._highlight_iterator, None)
            if highlight is None:
                return
            self._highlights.append(highlight)

    def render_rows(self) -> list[Line]:
        cache_key = (self.style, self.marks, self.search_pattern, self.current_match)
        if cache_key != self._paint_cache_key:
            self._paint_cache_key = cache_key
            self._painted_lines = self._paint()
        return self._painted_lines

    def _paint(self) -> list[Line]:
        highlights = [] if self.style else self._highlights
        layers = [
            layer for layer in (highlights, self.marks, self._find_visible_matches()) if layer
        ]
        return [_paint_row(row, self.text, self.style, layers) for row in self._rows]

    def _find_visible_matches(self) -> list[Highlight]:
        if self.search_pattern is None:
            return []
        spans = [span for row in self._rows for span in row.spans]
        start = min((span.start for span in spans), default=0)
        end = max((span.end for span in spans), default=0)
        matches = []
        nearby = self.search_pattern.finditer(
            self.text,
            pos=start - _MATCH_MARGIN,
            endpos=end + _MATCH_MARGIN,
        )
        for match in nearby:
            style = TextStyle.SEARCH_MATCH
            if match.start() == self.current_match:
                style |= TextStyle.BOLD | TextStyle.UNDERLINE
            matches.append(Highlight(match.start(), match.end(), style))
        return matches

    def compute_window(self) -> ScrollWindow:
        total = len(self.text)
        if not self._rows:
            return ScrollWindow(0, total, total)
        return ScrollWindow(self._rows[0].start, min(total, self._rows[-1].end), total)

    def _find_offset_above(self, offset: int, *, rows: int) -> int:
        """Return the start of the row that is `rows` rows above `offset`.

        The last row that starts before `offset` counts as 1.
        """
        while rows > 0 and offset > 0:
            line_start = self._find_line_start_before(offset)
            starts = self._list_row_starts(line_start, before=offset)
            offset = starts[max(0, len(starts) - rows)]
            rows -= len(starts)
        return offset

    def _list_row_starts(self, start: int, *, before: int) -> list[int]:
        rows = self.flow.iter_rows_from(start, width=self.width)
        starts = (row.start for row in rows)
        return list(takewhile(lambda offset: offset < before, starts)) or [start]

    def _find_line_start_before(self, offset: int) -> int:
        """Return the start of the line before `offset`.

        The search is bounded, so that a very long line is not wrapped from its start.
        """
        max_distance = MAX_LINE_LENGTH // self.width * self.width
        min_offset = max(0, offset - 1 - max_distance)
        line_break = self.text.rfind("\n", min_offset, offset - 1)
        return min_offset if line_break < 0 else line_break + 1

    def _compute_max_scroll_offset(self) -> int:
        return self._find_offset_above(len(self.text), rows=self.height)

    def scroll(self, rows: int) -> None:
        next_rows = self._list_rows_from(self._top, count=self.height + max(0, rows))
        if not next_rows:
            return
        if rows < 0:
            self._top = self._find_offset_above(next_rows[0].start, rows=-rows)
        else:
            self._top = next_rows[max(0, len(next_rows) - self.height)].start

    def scroll_to(self, fraction: float) -> None:
        if fraction <= 0:
            self._top = 0
            return
        last_top = self._compute_max_scroll_offset()
        if fraction >= 1:
            self._top = last_top
        elif last_top > 0:
            self._top = self._find_offset_above(round(fraction * last_top) + 1, rows=1)


def build_text_page(segments: Line) -> TextPage:
    return TextPage(get_plain_text(segments), highlights=extract_highlights(segments))


class ListPage:
    """Lines built on demand under a fixed heading, with a cursor if `selectable` is true."""

    def __init__(self, *, selectable: bool = False) -> None:
        self._selectable = selectable
        self._get_line: Callable[[int], Line] = lambda _: []
        self._heading: Sequence[Line] = []
        self._width = 80
        self.height = 10
        self.length = 0
        self.cursor = 0
        self.top = 0

    def set_lines(self, lines: Sequence[Line]) -> None:
        self.set_content(len(lines), lines.__getitem__)

    def set_content(
        self, length: int, get_line: Callable[[int], Line], *, heading: Sequence[Line] = ()
    ) -> None:
        self._get_line = get_line
        self._heading = heading
        self.set_length(length)

    def set_length(self, length: int) -> None:
        self.length = length
        self.cursor = clamp(self.cursor, maximum=length - 1)

    def resize(self, *, width: int, height: int) -> None:
        self._width = width
        self.height = max(1, height - len(self._heading))
        if self._selectable:
            # Keep one line of context above the cursor, which is often its group's heading.
            context = 1 if self.height > 2 else 0
            self.top = min(self.top, self.cursor - context)
            self.top = max(self.top, self.cursor - self.height + 1)
        self.top = clamp(self.top, maximum=self.length - self.height)

    def compute_window(self) -> ScrollWindow:
        end = min(self.length, self.top + self.height)
        return ScrollWindow(self.top, end, self.length)

    def render_rows(self) -> list[Line]:
        margin = [SPACE] if self._selectable else []
        rows = [margin + line for line in self._heading]
        for index in range(self.top, self.compute_window().end):
            if self._selectable and index == self.cursor:
                rows.append(self._build_cursor_row())
            else:
                rows.append(margin + self._get_line(index))
        return rows

    def _build_cursor_row(self) -> Line:
        arrow = Segment("▸", TextStyle.ACCENT)
        padding = Segment(" " * self._width)
        segments = [arrow, *self._get_line(self.cursor), padding]
        return [Segment(text, style | TextStyle.CURSOR_ROW) for text, style in segments]

    def get_index_at(self, row: int) -> int | None:
        """Return the index of the line at `row` of the box, or None."""
        row -= len(self._heading)
        index = self.top + row
        return index if row >= 0 and index < self.length else None

    def select_row(self, row: int) -> None:
        index = self.get_index_at(row)
        if index is not None:
            self.cursor = index

    def scroll(self, rows: int) -> None:
        if self._selectable:
            self.cursor = clamp(self.cursor + rows, maximum=self.length - 1)
        else:
            self.top = clamp(self.top + rows, maximum=self.length - self.height)

    def count_rows_to(self, fraction: float) -> int:
        """Return the argument for `scroll` that reaches `fraction` of the list."""
        if self._selectable:
            return round(fraction * (self.length - 1)) - self.cursor
        return round(fraction * (self.length - self.height)) - self.top

    def scroll_to(self, fraction: float) -> None:
        self.scroll(self.count_rows_to(fraction))


def clamp(value: int, *, maximum: int) -> int:
    """Limit `value` to the range 0 to `maximum`. Return 0 if `maximum` is negative."""
    return max(0, min(value, maximum))


def _paint_row(row: Row, text: str, style: TextStyle, layers: Sequence[_Layer]) -> Line:
    """Render `row`. A `style` other than PLAIN replaces its colours, and later `layers` win."""
    line = []
    for part in row.parts:
        if isinstance(part, Segment):
            line.append(_build_segment(part.text, part.style))
            continue
        span_text = text[part.start : part.end]
        base_style = style | (part.style & _FONT_STYLES) if style else part.style
        highlights = _find_overlapping_highlights(part, layers)
        if highlights:
            styles = [base_style] * len(span_text)
            _apply_highlights(styles, highlights, part)
            line += _build_segments(span_text, styles)
        else:
            line.append(_build_segment(span_text, base_style))
    return line


def _build_segment(text: str, style: TextStyle) -> Segment:
    return Segment(text.replace("\t", TAB), style)


def _find_overlapping_highlights(span: Highlight, layers: Sequence[_Layer]) -> list[Highlight]:
    overlapping = []
    for layer in layers:
        index = bisect_right(layer, span.start, key=attrgetter("end"))
        while index < len(layer) and layer[index].start < span.end:
            overlapping.append(layer[index])
            index += 1
    return overlapping


def _apply_highlights(
    styles: list[TextStyle], highlights: Sequence[Highlight], span: Highlight
) -> None:
    """Apply `highlights` to `styles`, which has one entry per character of `span`."""
    font_style = span.style & _FONT_STYLES
    for highlight in highlights:
        start = max(highlight.start, span.start) - span.start
        end = min(highlight.end, span.end) - span.start
        styles[start:end] = [highlight.style | font_style] * (end - start)


def _build_segments(text: str, styles: list[TextStyle]) -> Line:
    if not text.isascii():
        # Give each grapheme one style: split across two segments, it would be measured twice.
        for first, last, _ in list_graphemes(text):
            styles[first:last] = [styles[first]] * (last - first)
    segments = []
    start = 0
    for style, characters in groupby(styles):
        end = start + len(list(characters))
        segments.append(_build_segment(text[start:end], style))
        start = end
    return segments

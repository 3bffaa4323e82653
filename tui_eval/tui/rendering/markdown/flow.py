"""Lay out Markdown line by line. A line that cannot be rendered losslessly is shown verbatim."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.flow import (
    FENCE,
    ITEM_PREFIX,
    Flow,
    Row,
    RowPart,
    build_hanging_indent,
    extract_spans,
    match_prefix,
)
from tui_eval.tui.rendering.lines import Highlight, Segment, measure_text
from tui_eval.tui.rendering.markdown.blocks import BlockIndex, LineKind
from tui_eval.tui.rendering.markdown.inline import InlineText, iter_inline_spans

_PREFIX = re.compile(rf"{ITEM_PREFIX.pattern}|[ \t]*")
# Before a bare number, "-" may be a minus sign and "*" a multiplication.
_BULLET = re.compile(r"[ \t>]*(?=[-*] (?! *[$(.]?\d(?!.*[^\W\d]{2})))")
# In "# of items", "#" means "number".
_HEADING = re.compile(r" *(?!# +of\b)(?P<level>#{1,6}) +(?=\S)")
_RULE = re.compile(r"[-*_ ]+")
_RULE_ONLY_TEXT = re.compile(r"[-*_\s]++")
_UNDERLINED_HEADINGS = ("#", "##")
_MAX_CACHED_LINES = 300

_Rows = Sequence[Sequence[RowPart]]


class MarkdownFlow(Flow):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._blocks = BlockIndex(text, self._fences)
        # Keyed by (line start, width), since scrolling lays out a line repeatedly.
        self._row_cache: dict[tuple[int, int], list[Row]] = {}

    def _iter_line_rows(self, start: int, *, width: int) -> Iterator[Row]:
        key = (start, width)
        if key not in self._row_cache:
            end = self.get_line_end(start)
            if end is None or end == start:
                return super()._iter_line_rows(start, width=width)
            if len(self._row_cache) >= _MAX_CACHED_LINES:
                self._row_cache.clear()
            line = Highlight(start, end)
            self._row_cache[key] = list(self._compute_layout(line, width))
        return iter(self._row_cache[key])

    def _compute_layout(self, line: Highlight, width: int) -> Iterator[Row]:
        start, end, _ = line
        kind = self._blocks.get_kind(start)
        rows = self._render_source_line(line, kind, width)
        # Each row needs a distinct source offset.
        if 0 < len(rows) <= end - start:
            return _assign_offsets(rows, line, in_order=kind is not LineKind.TABLE)
        return self._iter_verbatim_rows(start, width, is_code=kind is LineKind.CODE)

    def _render_source_line(self, line: Highlight, kind: LineKind, width: int) -> _Rows:
        """Return the rendered rows of `line`, or none if it must be shown verbatim."""
        match kind:
            case LineKind.TEXT | LineKind.BULLET:
                return self._build_text_rows(
                    line,
                    is_bullet=kind is LineKind.BULLET,
                    width=width,
                )
            case LineKind.HEADING:
                return self._build_heading_rows(line, width)
            case LineKind.FENCE:
                return self._build_fence_rows(line, width)
            case LineKind.RULE if self._is_rule(line):
                return [[Segment("─" * width, TextStyle.BORDER)]]
            case LineKind.TABLE:
                table = self._blocks.get_table_at(line.start)
                if table.is_renderable:
                    return table.build_rows(line.start, width=width)
        return []

    def _is_rule(self, line: Highlight) -> bool:
        """Return whether `line` is a horizontal rule.

        A reply that has only rule characters is shown literally.
        """
        if _RULE_ONLY_TEXT.fullmatch(self.text):
            return False
        return _RULE.fullmatch(self.text, line.start, line.end) is not None

    def _build_text_rows(self, line: Highlight, *, is_bullet: bool, width: int) -> _Rows:
        start, end, _ = line
        prefix = match_prefix(_PREFIX, self.text[start:end])
        content_start = start + len(prefix)
        parts: list[RowPart] = [Highlight(start, content_start, TextStyle.ACCENT)]
        bullet = _BULLET.match(self.text, start, end)
        if is_bullet and bullet:
            parts = [
                Highlight(start, bullet.end(), TextStyle.ACCENT),
                Segment("•", TextStyle.ACCENT),
                Highlight(bullet.end() + 1, content_start, TextStyle.ACCENT),
            ]
        parts += iter_inline_spans(self.text, Highlight(content_start, end))
        indent = build_hanging_indent(prefix, width=width)
        return InlineText(self.text, parts).build_hanging_rows(width=width, prefix=indent)

    def _build_heading_rows(self, line: Highlight, width: int) -> _Rows:
        heading = _HEADING.match(self.text, line.start, line.end)
        if heading is None:
            return []
        style = TextStyle.BOLD | TextStyle.ACCENT
        if heading["level"] in _UNDERLINED_HEADINGS:
            style |= TextStyle.UNDERLINE
        content = Highlight(heading.end(), line.end, style)
        parts = list(iter_inline_spans(self.text, content))
        return InlineText(self.text, parts).build_hanging_rows(width=width)

    def _build_fence_rows(self, line: Highlight, width: int) -> _Rows:
        fence = FENCE.match(self.text, line.start, line.end)
        if fence is None or "\t" in fence.group():
            return []
        parts: list[RowPart] = [
            Highlight(line.start, fence.end("lead"), TextStyle.ACCENT),
            Segment("┄┄", TextStyle.BORDER),
        ]
        if fence["info"]:
            info = Highlight(fence.start("info"), line.end, TextStyle.DIM)
            parts += [Segment(" "), info, Segment(" ")]
        display_text = InlineText(self.text, parts).display_text
        remaining_width = width - measure_text(display_text)
        if remaining_width < 0:
            return []
        return [[*parts, Segment("┄" * remaining_width, TextStyle.BORDER)]]


def _assign_offsets(rows: _Rows, line: Highlight, *, in_order: bool) -> Iterator[Row]:
    """Give each of `rows` a range of source offsets within `line`.

    `in_order` is false for a table, whose cells wrap side by side and so are out of source order.
    """
    start = line.start
    for parts, next_parts in pairwise(rows):
        end = start + 1
        spans = extract_spans(next_parts)
        if in_order and spans:
            end = max(end, spans[0].start)
        yield Row(start, end, parts)
        start = end
    yield Row(start, line.end + 1, rows[-1])

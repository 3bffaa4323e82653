"""Inline emphasis and code. Ambiguous delimiters are shown literally."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.flow import RowPart
from tui_eval.tui.rendering.lines import Highlight, Segment, find_row_end

# Underscores never mark emphasis, to preserve `__init__`. Asterisks do only around whole words, to
# preserve 2*3*4, COUNT(*) and src/*/*.py.
_MARKUP = re.compile(
    r"""
    (?<![`\\]) (?P<ticks>``?) (?P<code>[^`]+) (?P=ticks) (?!`)
    |
    (?<![^\s(\["“‘—|]) (?P<stars>\*{1,3}) (?=[\w"“‘'`\[$])
    (?P<words>[^*]+ (?:\*[^*]+\*[^*]+){0,3}?)
    (?<![\s\\(/]) (?P=stars) (?![\w*])
    """,
    re.VERBOSE,
)
_NO_PREFIX = Segment("")
_EMPHASIS_STYLES = {
    "*": TextStyle.ITALIC,
    "**": TextStyle.BOLD,
    "***": TextStyle.BOLD | TextStyle.ITALIC,
}


def iter_inline_spans(text: str, span: Highlight) -> Iterator[Highlight]:
    """Yield the styled parts of `span`, without their delimiters."""
    start, end, style = span
    source = text[start:end]
    segment_start = start
    has_markup = "*" in source or "`" in source
    for match in _MARKUP.finditer(source) if has_markup else []:
        yield Highlight(segment_start, start + match.start(), style)
        first, last = match.span("code" if match["ticks"] else "words")
        if match["ticks"]:
            yield Highlight(start + first, start + last, style | TextStyle.CODE_KEYWORD)
        else:
            emphasis = style | _EMPHASIS_STYLES[match["stars"]]
            yield from iter_inline_spans(text, Highlight(start + first, start + last, emphasis))
        segment_start = start + match.end()
    yield Highlight(segment_start, end, style)


class InlineRow(NamedTuple):
    display_text: str
    parts: list[RowPart]


class InlineText:
    """Consecutive row parts that are wrapped as one string."""

    def __init__(self, text: str, parts: Sequence[RowPart]) -> None:
        self._parts: list[RowPart] = []
        self._texts = []
        for part in parts:
            if display_text := _get_text(part, text):
                self._parts.append(part)
                self._texts.append(display_text)
        self.display_text = "".join(self._texts)

    def iter_rows(self, *, width: int, continuation_width: int) -> Iterator[InlineRow]:
        """Yield the wrapped rows: at least one, even for an empty string."""
        start = 0
        while True:
            end, next_start = find_row_end(self.display_text, start=start, width=max(1, width))
            yield InlineRow(self.display_text[start:end], self._slice_parts(start, end))
            if next_start >= len(self.display_text):
                return
            start = next_start
            width = continuation_width

    def build_hanging_rows(
        self, *, width: int, prefix: Segment = _NO_PREFIX
    ) -> list[list[RowPart]]:
        """Return the wrapped rows, with `prefix` before each continuation row."""
        first, *others = self.iter_rows(width=width, continuation_width=width - len(prefix.text))
        return [first.parts] + [[prefix, *row.parts] for row in others]

    def _slice_parts(self, start: int, end: int) -> list[RowPart]:
        if start == 0 and end == len(self.display_text):
            return self._parts
        parts: list[RowPart] = []
        for part, text in zip(self._parts, self._texts, strict=True):
            if end <= 0:
                break
            first = max(start, 0)
            last = min(end, len(text))
            if first < last:
                parts.append(_slice_part(part, first=first, last=last))
            start -= len(text)
            end -= len(text)
        return parts


def _get_text(part: RowPart, text: str) -> str:
    if isinstance(part, Segment):
        return part.text
    return text[part.start : part.end]


def _slice_part(part: RowPart, *, first: int, last: int) -> RowPart:
    if isinstance(part, Segment):
        return Segment(part.text[first:last], part.style)
    return Highlight(part.start + first, part.start + last, part.style)

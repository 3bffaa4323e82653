"""Lay out and paint one block of a transcript: a message, a passage, a call or a result."""

from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.flow import Row
from tui_eval.tui.rendering.highlighting import (
    find_differing_words,
    guess_language,
    iter_syntax_highlights,
)
from tui_eval.tui.rendering.lines import (
    Highlight,
    Line,
    Segment,
    fit_text,
    measure_line,
    measure_text,
    truncate_line,
)
from tui_eval.tui.rendering.markdown.flow import MarkdownFlow
from tui_eval.tui.rendering.pages import TextPage
from tui_eval.tui.rendering.transcript.outline import USER_LABEL, BlockKind, Outline, OutlineBlock

# In characters.
_MAX_HIGHLIGHT_LENGTH = 5000
_MAX_DIFF_LENGTH = 5000
_MAX_SUMMARY_LENGTH = 600
# In cells: what a call's line keeps for its result, even if that truncates the tool's name.
_MIN_RESULT_WIDTH = 6
_ELLIPSIS = Segment(" …", TextStyle.ACCENT)
_NAME_STYLE = TextStyle.CODE_KEYWORD | TextStyle.BOLD


def _iter_highlights(block: OutlineBlock) -> Iterator[Highlight]:
    text = block.text[:_MAX_HIGHLIGHT_LENGTH]
    if block.call:
        start = len(block.call.name) + 1
        yield Highlight(0, start - 1, _NAME_STYLE)
        for first, last, style in iter_syntax_highlights(text[start:-1]):
            yield Highlight(start + first, start + last, style)
    elif block.is_error:
        yield Highlight(0, len(block.text), TextStyle.BAD)
    elif block.kind is BlockKind.USER:
        yield Highlight(0, len(USER_LABEL), TextStyle.ACCENT | TextStyle.BOLD)
        yield Highlight(len(USER_LABEL), len(block.text), TextStyle.ACCENT)
    elif block.kind is BlockKind.CONTEXT:
        yield Highlight(0, len(block.text), TextStyle.DIM)
    else:
        yield from iter_syntax_highlights(text)


class BlockPage(TextPage):
    """The text of one block. The transcript's page selects the rows to paint."""

    def __init__(self, block: OutlineBlock, *, width: int, rendered: bool) -> None:
        super().__init__(block.text, highlights=_iter_highlights(block))
        self.width = max(1, width)
        if rendered and block.kind is BlockKind.MESSAGE and not guess_language(block.text):
            self.flow = MarkdownFlow(block.text)
        self._compared_text: str | None = None

    def iter_rows(self, offset: int) -> Iterator[Row]:
        return self.flow.iter_rows_from(offset, width=self.width)

    def list_clipped_rows(self, max_rows: int) -> tuple[list[Row], bool]:
        """Return at most `max_rows` rows, and whether text is omitted after them.

        Blank rows are dropped from a text that does not fit.
        """
        rows = list(islice(self.iter_rows(0), max_rows + 1))
        if len(rows) <= max_rows:
            return rows, False
        candidates = islice(self.iter_rows(0), 2 * max_rows)
        filled_rows = (row for row in candidates if not self.text[row.start : row.end].isspace())
        rows = list(islice(filled_rows, max_rows)) or rows[:1]
        return rows, rows[-1].end < len(self.text)

    def list_rows_before(self, offset: int, *, count: int) -> list[Row]:
        start = self._find_offset_above(min(offset, len(self.text)), rows=count)
        return list(takewhile(lambda row: row.start < offset, self.iter_rows(start)))[-count:]

    def compare_with(self, text: str | None) -> None:
        if text is not self._compared_text:
            self._compared_text = text
            self.marks = (
                ()
                if text is None
                else find_differing_words(self.text, text, max_length=_MAX_DIFF_LENGTH)
            )

    def paint_rows(self, rows: Iterable[Row]) -> list[Line]:
        self._rows = list(rows)
        self._load_highlights()
        return self._paint()


def append_ellipsis(line: Line, *, width: int) -> Line:
    if not line or width <= len(_ELLIPSIS.text) or measure_line([*line, _ELLIPSIS]) <= width:
        return [*line, _ELLIPSIS]
    *cropped, last, _ = truncate_line([*line, _ELLIPSIS, _ELLIPSIS], width - 1)
    # Drop the word that was cut.
    whole_words = last.text.rpartition(" ")[0] or last.text
    return [*cropped, Segment(whole_words, last.style), _ELLIPSIS]


def build_rule(label: Line, *, width: int) -> Line:
    line = [Segment("── ", TextStyle.BORDER), *label, Segment(" ")]
    return [*line, Segment("─" * (width - measure_line(line)), TextStyle.BORDER)]


def _summarize_text(text: str) -> str:
    return " ".join(text[:_MAX_SUMMARY_LENGTH].split())


def _truncate_text(text: str, width: int) -> str:
    return fit_text(text, max(1, width)).rstrip()


def build_call_line(outline: Outline, index: int, *, width: int, compared: Outline | None) -> Line:
    """Return the call at `index` on one line, with its arguments and the start of its result."""
    block = outline.blocks[index]
    call = block.call
    assert call is not None
    result = outline.get_result(index)
    if result is None:
        result_text = "running" if outline.is_live else "no result"
    else:
        result_text = _summarize_text(result.text) or "(empty)"
    is_error = result is not None and result.is_error
    arrow = " ✗ " if is_error else " → "

    available_width = width - len("()") - len(arrow)
    name = _truncate_text(call.name, available_width - _MIN_RESULT_WIDTH)
    available_width -= measure_text(name)
    arguments_width = available_width - min(measure_text(result_text), available_width * 2 // 5)
    arguments = _summarize_text(call.arguments)
    if measure_text(arguments) > arguments_width:
        arguments = _truncate_text(_summarize_text(call.values), arguments_width)
    result_text = _truncate_text(result_text, available_width - measure_text(arguments))

    name_style = TextStyle.BAD | TextStyle.BOLD if is_error else _NAME_STYLE
    arguments_style = TextStyle.PLAIN
    result_style = TextStyle.BAD if is_error else TextStyle.DIM
    if compared:
        other = compared.find_counterpart(block)
        if not (other and other.call and other.call.name == call.name):
            name_style |= TextStyle.DIFFERENCE
        if not (other and other.text == block.text):
            arguments_style |= TextStyle.DIFFERENCE
        other_result = compared.find_counterpart(result) if result else None
        if result and not (other_result and other_result.text == result.text):
            result_style |= TextStyle.DIFFERENCE
    return [
        Segment(name, name_style),
        Segment("(", TextStyle.DIM),
        Segment(arguments, arguments_style),
        Segment(")", TextStyle.DIM),
        Segment(arrow, TextStyle.BAD if is_error else TextStyle.DIM),
        Segment(result_text, result_style),
    ]

"""Lines of styled text. Untrusted text reaches the screen only as these, never as markup."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size, split_graphemes

from tui_eval.domain.text import escape_control_characters, format_one_line
from tui_eval.reports.text_style import TextStyle

TAB = "    "
# Upper bound used to slice a row: combining marks and joined emoji share a cell.
_MAX_CHARACTERS_PER_CELL = 4
_LETTER = re.compile(r"[^\W\d]")
_WORD = re.compile(r"\S+")


class Segment(NamedTuple):
    text: str
    style: TextStyle = TextStyle.PLAIN


class Highlight(NamedTuple):
    """A style applied to a range of offsets in a text."""

    start: int
    end: int
    style: TextStyle = TextStyle.PLAIN


Line = list[Segment]
SPACE = Segment(" ")


def extract_highlights(segments: Line) -> list[Highlight]:
    highlights = []
    start = 0
    for text, style in segments:
        end = start + len(text)
        if style:
            highlights.append(Highlight(start, end, style))
        start = end
    return highlights


def get_plain_text(segments: Line) -> str:
    return "".join(segment.text for segment in segments)


def _measure_cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def measure_text(text: str) -> int:
    return _measure_cells(format_one_line(text))


def measure_line(line: Sequence[Segment]) -> int:
    return sum(measure_text(segment.text) for segment in line)


def _crop(line: Sequence[Segment], width: int) -> tuple[Line, int]:
    """Return the prefix of `line` that fits `width`, escaped, and the remaining width."""
    cropped = []
    remaining_width = width
    max_characters = _MAX_CHARACTERS_PER_CELL * width
    for segment in line:
        if remaining_width <= 0:
            break
        text = format_one_line(segment.text[:max_characters])
        cells = _measure_cells(text)
        if cells > remaining_width:
            text = set_cell_size(text, remaining_width)
            cells = remaining_width
        if text:
            cropped.append(segment if text is segment.text else Segment(text, segment.style))
            remaining_width -= cells
    return cropped, remaining_width


def truncate_line(line: Sequence[Segment], width: int) -> Line:
    """Crop `line` to `width` with an ellipsis, so that a truncated number is recognizable."""
    if measure_line(line) <= width:
        return list(line)
    cropped, _ = _crop(line, width - 1)
    return [*cropped, Segment("…", TextStyle.DIM)]


def fit_to_width(line: Sequence[Segment], width: int) -> Line:
    """Crop or pad `line` to exactly `width` cells."""
    cropped, remaining_width = _crop(line, width)
    if remaining_width > 0:
        cropped.append(Segment(" " * remaining_width))
    return cropped


def join_with_spaces(segments: Sequence[Segment]) -> Line:
    """Join the non-empty `segments` with spaces."""
    line: Line = []
    for segment in segments:
        if segment.text:
            line += [SPACE, segment]
    return line[1:]


def fit_text(text: str, width: int) -> str:
    """Pad `text` to `width` cells, or truncate it with an ellipsis."""
    text = format_one_line(text[: _MAX_CHARACTERS_PER_CELL * (width + 1)])
    if text.isascii():
        return text.ljust(width) if len(text) <= width else text[: max(0, width - 1)] + "…"
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    return set_cell_size(text, width - 1) + "…"


def list_graphemes(text: str) -> list[tuple[int, int, int]]:
    """Return the start, end and rendered width of each grapheme. A tab counts as one cell."""
    spans, _ = split_graphemes(escape_control_characters(text).replace("\t", " "))
    return spans


def scroll_horizontally(line: Line, cells: int) -> Line:
    scrolled = []
    for segment in line:
        offset = 0
        if cells > 0:
            for _, end, width in list_graphemes(segment.text):
                cells -= width
                offset = end
                if cells <= 0:
                    break
        scrolled.append(Segment(segment.text[offset:], segment.style))
    return scrolled


def _count_fitting_characters(text: str, width: int) -> int:
    """Count the characters of the whole graphemes that fit `width`. One may span two characters."""
    used_width = 0
    for start, end, cells in list_graphemes(text):
        tab_count = text.count("\t", start, end)
        used_width += cells + tab_count * (len(TAB) - 1)
        if used_width > width and start > 0:
            return start
    return len(text)


def find_row_end(text: str, *, start: int, width: int) -> tuple[int, int]:
    """Return the end offset of the row at `start`, and the start offset of the next row."""
    row, newline, _ = text[start : start + width + 1].partition("\n")
    fitting_length = min(len(row), width)
    if not row.isascii() or "\t" in row:
        max_offset = start + _MAX_CHARACTERS_PER_CELL * width
        row, newline, _ = text[start:max_offset].partition("\n")
        fitting_length = _count_fitting_characters(row, width)
    end = start + fitting_length
    is_line_end = newline or end == len(text)
    if fitting_length == len(row) and is_line_end:
        return end, end + 1
    space = row.rfind(" ", 0, fitting_length + 1)
    # Breaking at an early space leaves the row mostly empty, so do it only to keep a word whole.
    is_near_row_end = space > fitting_length // 3
    if is_near_row_end or _can_keep_word_whole(text, start=start, space=space, width=width):
        end = start + space
        return end, end + 1
    return end, end


def _can_keep_word_whole(text: str, *, start: int, space: int, width: int) -> bool:
    """Return whether the word after `space` fits the next row.

    Return False if the break would leave only an indent or a bullet on this row.
    """
    if space < 0 or not _LETTER.search(text, start, start + space):
        return False
    word_start = start + space + 1
    word = _WORD.match(text, word_start, word_start + width + 1)
    return word is not None and _measure_cells(word.group()) <= width


def iter_row_spans(text: str, *, width: int, start: int = 0) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each wrapped row."""
    while start < len(text):
        end, next_start = find_row_end(text, start=start, width=max(1, width))
        yield start, end
        start = next_start


def wrap_text(
    text: str, *, width: int, style: TextStyle = TextStyle.PLAIN, first_prefix: str = ""
) -> list[Line]:
    """Wrap `text`. The first row starts with `first_prefix`, and the others align with it."""
    indent = " " * len(first_prefix)
    lines: list[Line] = []
    for start, end in iter_row_spans(text, width=width - len(first_prefix)):
        prefix = indent if lines else first_prefix
        lines.append([Segment(prefix, style), Segment(text[start:end], style)])
    return lines

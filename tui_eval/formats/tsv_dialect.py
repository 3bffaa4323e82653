"""Detect whether a tab-separated file quotes its cells.

Spreadsheets quote cells as in CSV, while plain TSV treats a quotation mark as a literal. The file
is parsed as quoted, and each use of a quotation mark is evidence for one dialect.
"""

import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TextIO

from tui_eval.domain.errors import InputError
from tui_eval.formats.csv_reader import CsvError, create_csv_reader

# Excel also quotes cells that match this, although it is not required.
_OPTIONALLY_QUOTED = re.compile(r"[,;]|^\s|\s$|^$")


class _QuotingEvidence(Enum):
    EVERY_CELL_QUOTED = auto()
    REQUIRED_QUOTES = auto()
    QUOTED_COMMA = auto()
    UNQUOTED_COMMA = auto()
    REDUNDANT_QUOTES = auto()
    QUOTE_WITHIN_TEXT = auto()
    MALFORMED_QUOTES = auto()
    ONE_CELL_OR_SEVERAL_ROWS = auto()


_QUOTED_DIALECT_EVIDENCE = {
    _QuotingEvidence.EVERY_CELL_QUOTED,
    _QuotingEvidence.REQUIRED_QUOTES,
}
_PLAIN_DIALECT_EVIDENCE = {
    _QuotingEvidence.REDUNDANT_QUOTES,
    _QuotingEvidence.QUOTE_WITHIN_TEXT,
    _QuotingEvidence.MALFORMED_QUOTES,
}


def has_quoted_cells(path: Path, file: TextIO, *, header_index: int) -> bool:
    """Return whether `file` quotes its cells. Raise InputError if that is ambiguous.

    The entire file is read. `header_index` is the number of lines before the header.
    """
    counts = Counter[_QuotingEvidence]()
    first_lines: dict[_QuotingEvidence, int] = {}
    for line, evidence in _iter_quoting_evidence(file, header_index):
        counts[evidence] += 1
        first_lines.setdefault(evidence, line)

    def reject_if_seen(evidence: _QuotingEvidence) -> None:
        if evidence in counts:
            raise _create_quoting_error(path, line=first_lines[evidence])

    if _QUOTED_DIALECT_EVIDENCE.intersection(counts):
        reject_if_seen(_QuotingEvidence.MALFORMED_QUOTES)
        if _QuotingEvidence.EVERY_CELL_QUOTED not in counts:
            reject_if_seen(_QuotingEvidence.REDUNDANT_QUOTES)
        return True
    if _PLAIN_DIALECT_EVIDENCE.intersection(counts):
        _reject_multiline_cells(path, file, header_index=header_index)
        return False
    reject_if_seen(_QuotingEvidence.ONE_CELL_OR_SEVERAL_ROWS)
    # One quoted comma may be a quotation. Several, with none unquoted, indicate quoting.
    quoted_comma_count = counts[_QuotingEvidence.QUOTED_COMMA]
    if quoted_comma_count > 1 and _QuotingEvidence.UNQUOTED_COMMA not in counts:
        return True
    reject_if_seen(_QuotingEvidence.QUOTED_COMMA)
    return False


def _create_quoting_error(path: Path, *, line: int) -> InputError:
    return InputError(
        f"{path}:{line}: it is ambiguous whether the quotation marks here are part of the text. "
        "Save the file as CSV. Or put the cell in quotes and double each quotation mark "
        'inside it, like this: """Hi"", I said".'
    )


def _iter_quoting_evidence(
    file: TextIO, header_index: int
) -> Iterator[tuple[int, _QuotingEvidence]]:
    """Yield (first line of the row, evidence) for the entire file."""
    lines_of_row: list[str] = []

    def iter_recorded_lines() -> Iterator[str]:
        for text in islice(file, header_index, None):
            lines_of_row.append(text)
            yield text

    file.seek(0)
    line = header_index + 1
    header_width = 0
    try:
        for cells in create_csv_reader(iter_recorded_lines(), delimiter="\t", strict=True):
            for evidence in _iter_row_evidence(cells, lines_of_row, header_width):
                yield line, evidence
            if not header_width:
                header_width = len(cells)
            line += len(lines_of_row)
            lines_of_row.clear()
    except CsvError:
        yield line, _QuotingEvidence.MALFORMED_QUOTES


def _iter_row_evidence(
    cells: list[str], lines: list[str], header_width: int
) -> Iterator[_QuotingEvidence]:
    """Yield the evidence in one row.

    `lines` is its raw text. `header_width` is 0 for the header.
    """
    raw_row = "".join(lines)
    if '"' not in raw_row:
        if "," in raw_row:
            yield _QuotingEvidence.UNQUOTED_COMMA
        return
    if len(lines) > 1:
        yield _classify_line_break(cells, lines, header_width)
    row_is_full = len(cells) == header_width
    quoted_cell_count = 0
    position = 0
    for cell in cells:
        if raw_row.startswith('"', position):
            quoted_cell_count += 1
            # Skip the enclosing quotes, and the second quote of each escaped pair.
            position += cell.count('"') + 2
            yield from _iter_cell_evidence(cell, row_is_full=row_is_full)
        elif '"' in cell:
            yield _QuotingEvidence.QUOTE_WITHIN_TEXT
        elif "," in cell:
            yield _QuotingEvidence.UNQUOTED_COMMA
        position += len(cell) + 1
    is_header = header_width == 0
    if is_header and quoted_cell_count == len(cells):
        yield _QuotingEvidence.EVERY_CELL_QUOTED


def _classify_line_break(cells: list[str], lines: list[str], header_width: int) -> _QuotingEvidence:
    widths = [_count_cells(text) for text in lines if text.strip()]
    could_be_rows = all(width == header_width for width in widths)
    if could_be_rows or len(cells) < header_width:
        return _QuotingEvidence.ONE_CELL_OR_SEVERAL_ROWS
    return _QuotingEvidence.REQUIRED_QUOTES


def _iter_cell_evidence(cell: str, *, row_is_full: bool) -> Iterator[_QuotingEvidence]:
    if '"' in cell:
        yield _QuotingEvidence.REQUIRED_QUOTES
    elif "\n" in cell or "\r" in cell:
        # `_classify_line_break` handles line breaks for the entire row.
        return
    elif "\t" in cell and row_is_full:
        yield _QuotingEvidence.REQUIRED_QUOTES
    elif "\t" in cell:
        yield _QuotingEvidence.ONE_CELL_OR_SEVERAL_ROWS
    elif _OPTIONALLY_QUOTED.search(cell):
        yield _QuotingEvidence.QUOTED_COMMA
    else:
        yield _QuotingEvidence.REDUNDANT_QUOTES


def _count_cells(text: str) -> int:
    """Count the cells of a line parsed as plain TSV."""
    return text.count("\t") + 1


def _reject_multiline_cells(path: Path, file: TextIO, *, header_index: int) -> None:
    """Reject an unclosed quote in or before a short row, which is probably a multiline cell."""
    file.seek(0)
    numbered_lines = islice(enumerate(file, start=1), header_index, None)
    non_empty_lines = ((line, text) for line, text in numbered_lines if text.strip())
    _, header = next(non_empty_lines, (0, ""))
    header_width = _count_cells(header)
    # The header is appended as a full-width sentinel row.
    rows = chain(non_empty_lines, [(0, header)])
    for (line, text), (_, next_text) in pairwise(rows):
        min_width = min(_count_cells(text), _count_cells(next_text))
        if min_width < header_width and _has_open_quote(text):
            raise _create_quoting_error(path, line=line)


def _has_open_quote(text: str) -> bool:
    _, _, last_cell = text.rpartition("\t")
    quote_count = last_cell.count('"')
    return last_cell.startswith('"') and quote_count % 2 == 1

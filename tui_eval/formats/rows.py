"""Stream the rows of a CSV, TSV, JSON, JSON Lines or workbook file, with line numbers."""

import csv
import re
from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from itertools import islice, product
from pathlib import Path
from typing import Any, TextIO

import ijson

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import from_json
from tui_eval.formats.columns import (
    MAX_HEADER_SEARCH_LINES,
    ExpectedColumnCounter,
    FileRow,
    get_column_name,
    reject_duplicate_columns,
)
from tui_eval.formats.csv_reader import MAX_FIELD_CHARACTERS, CsvError, create_csv_reader
from tui_eval.formats.text import MEGABYTE, WORKBOOK_SUFFIXES, GuessedCodecs, open_text
from tui_eval.formats.tsv_dialect import has_quoted_cells

MAX_ROW_CHARACTERS = MAX_FIELD_CHARACTERS

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# The first delimiter is the default for a single-column header.
_CSV_DELIMITERS = (",", ";", "\t", "|")
_TSV_DELIMITERS = ("\t", ",", ";", "|")
_ARRAY_DETECTION_LENGTH = 4096
_JSON_CHUNK_LENGTH = 1 << 16
# Python writes a missing number as NaN. At the end of a line, that cannot be inside a string.
_NAN_LINE_ENDS = ("NaN\n", "NaN,\n", "NaN\r\n", "NaN,\r\n")
_QUOTED_CELL = re.compile(r'"[^"]*"?')


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def read_rows(
    path: Path,
    count_expected_columns: ExpectedColumnCounter,
    max_bytes: int | None = None,
    *,
    encoding: str | None = None,
    guessed_codecs: GuessedCodecs | None = None,
    sheet: str | None = None,
    required_columns: Collection[str] = (),
) -> Iterator[FileRow]:
    """Yield the rows of `path`, in the format that its suffix indicates.

    `count_expected_columns` is used to select the header and the sheet. A sheet that lacks one of
    `required_columns` is not selected. Workbooks have their own size limits and ignore `max_bytes`
    and `encoding`.
    """
    suffix = path.suffix.lower()
    if is_workbook(path):
        from tui_eval.formats.workbooks.tables import iter_workbook_rows

        yield from iter_workbook_rows(path, count_expected_columns, sheet, required_columns)
        return
    if sheet is not None:
        raise InputError(f"{path} has no sheets. Only an .xlsx or .ods workbook does.")
    if suffix not in DELIMITED_SUFFIXES + _JSON_SUFFIXES:
        raise InputError(
            f"{path}: this type of file cannot be read. Save it as CSV, TSV, JSON, JSON Lines, "
            "YAML or a workbook, with the suffix .csv, .tsv, .json, .jsonl, .yaml, .xlsx or .ods."
        )
    with open_text(
        path, max_bytes=max_bytes, encoding=encoding, guessed_codecs=guessed_codecs
    ) as file:
        if suffix in DELIMITED_SUFFIXES:
            yield from _iter_delimited_rows(path, file, count_expected_columns)
        else:
            yield from _iter_json_rows(path, file)


# JSON and JSON Lines


def _iter_json_rows(path: Path, file: TextIO) -> Iterator[FileRow]:
    start = file.read(_ARRAY_DETECTION_LENGTH)
    file.seek(0)
    is_array = start.lstrip().startswith("[")
    items = iter_json_items(path, file, prefix="item") if is_array else _iter_json_lines(path, file)
    for line, item in items:
        yield build_typed_row(item, path=path, line=line)


def build_typed_row(item: Any, *, path: Path, line: int) -> FileRow:
    if not isinstance(item, dict):
        raise InputError(f'{path}:{line}: a row must be an object, such as {{"text": "..."}}.')
    values = dict(zip(_get_column_names(tuple(item)), item.values(), strict=True))
    return FileRow(line, values, typed=True, headings=item.keys())


@lru_cache(maxsize=64)
def _get_column_names(keys: tuple[str, ...]) -> list[str]:
    """Cached, because most rows of a file have the same keys."""
    return [get_column_name(key) for key in keys]


def iter_json_items(path: Path, file: TextIO, prefix: str) -> Iterator[tuple[int, Any]]:
    """Yield (end line, value) for each value under the ijson `prefix`."""
    parsed_values = ijson.sendable_list()
    parser = ijson.items_coro(parsed_values, prefix, use_float=True)
    line = 1
    try:
        while chunk := file.readline(_JSON_CHUNK_LENGTH):
            if chunk.endswith(_NAN_LINE_ENDS):
                chunk = "null".join(chunk.rsplit("NaN", 1))
            parser.send(chunk.encode())
            for value in parsed_values:
                yield line, value
            parsed_values.clear()
            if chunk.endswith(("\n", "\r")):
                line += 1
        parser.close()
    except ijson.JSONError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path}:{line}: not valid JSON ({reason}).") from None


def _iter_json_lines(path: Path, file: TextIO) -> Iterator[tuple[int, Any]]:
    read_line = partial(file.readline, MAX_ROW_CHARACTERS)
    for line, text in enumerate(iter(read_line, ""), start=1):
        if len(text) == MAX_ROW_CHARACTERS:
            limit = MAX_ROW_CHARACTERS // MEGABYTE
            raise InputError(f"{path}:{line}: this row is larger than the limit of {limit} MB.")
        if text.isspace():
            continue
        try:
            value = from_json(text)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too large or too deep")
            raise InputError(
                f"{path}:{line}: not valid JSON Lines ({reason}). Write one object on each line, "
                "or one array of objects, as `export --replies` does."
            ) from None
        yield line, value


# CSV and TSV


def _iter_delimited_rows(
    path: Path, file: TextIO, count_expected_columns: ExpectedColumnCounter
) -> Iterator[FileRow]:
    first_lines = list(islice(file, MAX_HEADER_SEARCH_LINES))
    is_tsv = path.suffix.lower() == ".tsv"
    delimiters = _TSV_DELIMITERS if is_tsv else _CSV_DELIMITERS
    header_index, delimiter = _find_header(first_lines, delimiters, count_expected_columns)
    is_quoted = delimiter != "\t" or has_quoted_cells(path, file, header_index=header_index)
    header_and_first_row = first_lines[header_index : header_index + 2]
    file.seek(0)
    reader = create_csv_reader(
        islice(file, header_index, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=_has_space_after_delimiters(header_and_first_row, delimiter),
    )
    header_line = header_index + 1
    line = header_line
    try:
        headings = next(reader, [])
        names = [get_column_name(heading) for heading in headings]
        reject_duplicate_columns(names, location=f"{path}:{line}")
        line = header_line + reader.line_num
        for cells in reader:
            if _has_text(cells[len(names) :]):
                raise InputError(
                    f"{path}:{line}: this row has {len(cells)} cells, but the header has "
                    f"{len(names)}. Put quotes around text that contains {delimiter!r}."
                )
            if _has_text(cells):
                values = dict(zip(names, cells, strict=False))
                # Drop columns that have no heading.
                values.pop("", None)
                yield FileRow(line, values, typed=False, headings=headings)
            line = header_line + reader.line_num
    except CsvError as error:
        raise InputError(
            f"{path}:{line}: not valid CSV ({error}). Look for a stray quotation mark."
        ) from None


def _find_header(
    lines: list[str], delimiters: tuple[str, ...], count_expected_columns: ExpectedColumnCounter
) -> tuple[int, str]:
    """Return the index of the header line, which may follow a title, and the delimiter.

    Candidates are ranked by expected column count, then earliest line, then total column count.
    """

    def get_rank(candidate: tuple[int, str]) -> tuple[int, int, int]:
        index, delimiter = candidate
        header = next(create_csv_reader([lines[index]], delimiter=delimiter), [])
        names = [get_column_name(cell) for cell in header]
        return count_expected_columns(names), -index, len(names)

    indexes = [index for index, text in enumerate(lines) if text.strip()]
    return max(product(indexes, delimiters), key=get_rank, default=(0, ","))


def _has_text(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _has_space_after_delimiters(lines: list[str], delimiter: str) -> bool:
    """Return whether `lines` are written as `a, b, c`, so that the space is not part of a cell."""
    later_cells = []
    # A quoted cell may directly follow its delimiter even in such a file.
    unquoted = [_QUOTED_CELL.sub("", line) for line in lines[1:]]
    for cells in create_csv_reader(lines[:1] + unquoted, delimiter=delimiter):
        later_cells += [cell for cell in cells[1:] if cell]
    return bool(later_cells) and all(cell.startswith(" ") for cell in later_cells)

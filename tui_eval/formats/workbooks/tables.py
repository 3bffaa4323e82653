"""Locate the table in an .xlsx or .ods workbook and yield its rows as strings, like CSV."""

from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.text import join_truncated
from tui_eval.formats.archives import open_archive
from tui_eval.formats.columns import (
    MAX_HEADER_SEARCH_LINES,
    ExpectedColumnCounter,
    FileRow,
    get_column_name,
    reject_duplicate_columns,
)
from tui_eval.formats.workbooks.ods import read_ods
from tui_eval.formats.workbooks.sheets import (
    AmbiguousSheetError,
    Sheet,
    UnreadableCell,
    get_cell_address,
)
from tui_eval.formats.workbooks.xlsx import read_xlsx


def iter_workbook_rows(
    path: Path,
    count_expected_columns: ExpectedColumnCounter,
    sheet_name: str | None,
    required_columns: Collection[str] = (),
) -> Iterator[FileRow]:
    """Yield the table's rows.

    An unreadable cell raises InputError in an expected column, and is an UnreadableCell elsewhere.
    """
    sheets = _read_sheets(path)
    if sheet_name is None:
        sheet = _select_sheet(sheets, path, count_expected_columns, required_columns)
    else:
        sheet = _find_named_sheet(sheets, path, sheet_name)
    if sheet.error_message:
        raise InputError(f"{path}: the sheet '{sheet.name}' {sheet.error_message}")
    if sheet.rows:
        yield from _Table(sheet, path, count_expected_columns).iter_rows()


def _read_sheets(path: Path) -> list[Sheet]:
    with open_archive(path) as archive:
        try:
            is_ods = path.suffix.lower() == ".ods"
            sheets = read_ods(archive) if is_ods else read_xlsx(archive, path)
        except (ParseError, LookupError, ValueError, ArithmeticError, RecursionError) as error:
            raise InputError(
                f"{path}: this cannot be read as an {path.suffix} workbook ({error}). "
                "Save it again, or save it as CSV."
            ) from None
    for sheet in sheets:
        _fill_merged_cells(sheet)
    return sheets


def _fill_merged_cells(sheet: Sheet) -> None:
    """Copy the text of each vertically merged cell to every row that it spans."""
    last_line = max(sheet.rows, default=0)
    for lines, columns in sheet.merged:
        text = sheet.rows.get(lines.start, {}).get(columns.start)
        if text is None:
            continue
        for line in lines[1:last_line]:
            if line in sheet.rows:
                sheet.rows[line][columns.start] = text


def _find_named_sheet(sheets: list[Sheet], path: Path, name: str) -> Sheet:
    for sheet in sheets:
        if sheet.name.strip().casefold() == name.strip().casefold():
            return sheet
    hint = format_suggestion(name, [sheet.name for sheet in sheets])
    raise InputError(f"{path} has no sheet '{name}'. {hint}")


def _select_sheet(
    sheets: list[Sheet],
    path: Path,
    count_expected_columns: ExpectedColumnCounter,
    required_columns: Collection[str],
) -> Sheet:
    non_empty_sheets = [
        sheet for sheet in sheets if (sheet.rows or sheet.error_message) and not sheet.is_hidden
    ]
    matching_sheets = []
    complete_sheets = []
    for sheet in non_empty_sheets:
        if sheet.error_message:
            # Its header is unknown, so it may be the intended sheet.
            matching_sheets.append(sheet)
            complete_sheets.append(sheet)
            continue
        names = set(_read_header(sheet, _find_header_line(sheet, count_expected_columns)).values())
        if count_expected_columns(names):
            matching_sheets.append(sheet)
            if names.issuperset(required_columns):
                complete_sheets.append(sheet)
    candidates = complete_sheets or matching_sheets or non_empty_sheets
    if len(candidates) > 1:
        raise AmbiguousSheetError(path, [sheet.name for sheet in candidates])
    return candidates[0] if candidates else Sheet(name="")


def _read_header(sheet: Sheet, line: int) -> dict[int, str]:
    """Parse row `line` as the header, and return the column names by column index."""
    names = {}
    for column, text in sorted(sheet.rows[line].items()):
        if not isinstance(text, UnreadableCell):
            names[column] = get_column_name(text)
    return names


def _find_header_line(sheet: Sheet, count_expected_columns: ExpectedColumnCounter) -> int:
    """Return the line with the most expected columns. On a tie, a single-cell title row loses."""

    def get_rank(line: int) -> tuple[int, bool, int]:
        names = _read_header(sheet, line)
        return count_expected_columns(list(names.values())), len(names) > 1, -line

    return max(sorted(sheet.rows)[:MAX_HEADER_SEARCH_LINES], key=get_rank)


class _Table:
    def __init__(
        self, sheet: Sheet, path: Path, count_expected_columns: ExpectedColumnCounter
    ) -> None:
        self._sheet = sheet
        self._path = path
        header_line = _find_header_line(sheet, count_expected_columns)
        self._names = _read_header(sheet, header_line)
        reject_duplicate_columns(list(self._names.values()), location=f"{path}:{header_line}")
        self._expected_names = {
            name for name in self._names.values() if count_expected_columns([name])
        }
        self._headings = [sheet.rows[header_line][column] for column in self._names]
        self._first_line = header_line + 1
        for lines, columns in sheet.merged:
            # A heading may be merged vertically across a second header row.
            if header_line in lines and columns.start in self._names:
                self._first_line = max(self._first_line, lines.stop)

    def iter_rows(self) -> Iterator[FileRow]:
        lines = []
        for line, cells in sorted(self._sheet.rows.items()):
            if line >= self._first_line and not self._names.keys().isdisjoint(cells):
                lines.append(line)
        self._reject_hidden_rows(lines)
        self._mark_horizontal_merges()
        hidden_columns = {
            name
            for column, name in self._names.items()
            if any(column in hidden for hidden in self._sheet.hidden_columns)
        }
        for line in lines:
            values = {name: self._read_cell(line, column) for column, name in self._names.items()}
            yield FileRow(
                line,
                values,
                typed=False,
                headings=self._headings,
                hidden_columns=hidden_columns,
            )

    def _reject_hidden_rows(self, lines: list[int]) -> None:
        hidden = [str(line) for line in lines if line in self._sheet.hidden_lines]
        if hidden:
            raise InputError(
                f"{self._path}:{hidden[0]}: rows are hidden or filtered out "
                f"({join_truncated(hidden)}), so it is unclear whether they count. "
                "Show them, or copy the other rows to a sheet of their own."
            )

    def _mark_horizontal_merges(self) -> None:
        """Mark horizontal merges as unreadable: they may be subheadings, totals or values."""
        unreadable_cell = UnreadableCell("is merged across columns. Split it, or remove its row.")
        for lines, columns in self._sheet.merged:
            covered = [column for column in self._names if column in columns]
            cells = self._sheet.rows.get(lines.start, {})
            if len(covered) > 1 and columns.start in cells:
                cells.update(dict.fromkeys(covered, unreadable_cell))

    def _read_cell(self, line: int, column: int) -> str:
        text = self._sheet.rows[line].get(column, "")
        if not isinstance(text, UnreadableCell):
            return text
        reason = f"the cell {get_cell_address(line=line, column=column)} {text}"
        if self._names[column] in self._expected_names:
            raise InputError(f"{self._path}:{line}: {reason}")
        return UnreadableCell(reason)

"""Read an Excel workbook: values from calamine, and number formats and layout from the XML."""

import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook

from tui_eval.formats.workbooks.number_formats import BUILT_IN_FORMATS, format_value
from tui_eval.formats.workbooks.sheets import (
    MAX_CELLS,
    NO_SAVED_VALUE,
    MergedCells,
    Sheet,
    UnreadableCell,
    build_error_cell,
    get_attributes,
    get_cell_address,
    get_local_name,
    iter_xml_elements,
)

_ADDRESS = re.compile(r"([A-Z]+)(\d+)")
_TEXT_TYPES = ("s", "str", "inlineStr")

# A cell's 1-based row and 0-based column.
_CellPosition = tuple[int, int]


def read_xlsx(archive: ZipFile, path: Path) -> list[Sheet]:
    formats = _read_number_formats(archive)
    workbook_xml = fromstring(archive.read("xl/workbook.xml"))
    # XlsxWriter stores 0 for every formula and sets this flag to request recalculation on load.
    recalculates = workbook_xml.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    unsaved_values = ("", "0") if recalculates else ("",)
    sheets = []
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            for sheet, member in _list_worksheets(archive, workbook_xml):
                layout = _SheetLayout(sheet=sheet, formats=formats, unsaved_values=unsaved_values)
                with archive.open(member) as file:
                    layout.scan_xml(file)
                if not sheet.error_message:
                    values = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                    layout.fill_sheet(values.to_python(skip_empty_area=False))
                sheets.append(sheet)
    except CalamineError as error:
        raise ValueError(str(error)) from None
    return sheets


def _list_worksheets(archive: ZipFile, workbook_xml: Element) -> list[tuple[Sheet, str]]:
    """Return an empty `Sheet` for each worksheet, with the name of its archive member."""
    members = {}
    for link in fromstring(archive.read("xl/_rels/workbook.xml.rels")):
        if link.attrib["Type"].endswith("/worksheet"):
            member = posixpath.join("/xl", link.attrib["Target"])
            members[link.attrib["Id"]] = posixpath.normpath(member).lstrip("/")
    sheets = []
    for element in workbook_xml.iterfind("{*}sheets/*"):
        attributes = get_attributes(element)
        if attributes["id"] in members:
            is_hidden = attributes.get("state", "visible") != "visible"
            sheet = Sheet(name=attributes["name"], is_hidden=is_hidden)
            sheets.append((sheet, members[attributes["id"]]))
    return sheets


def _read_number_formats(archive: ZipFile) -> list[str]:
    """Return the number format code of each cell style, by style index."""
    if "xl/styles.xml" not in archive.namelist():
        return ["General"]
    styles = fromstring(archive.read("xl/styles.xml"))
    codes = dict(BUILT_IN_FORMATS)
    for element in styles.iterfind("{*}numFmts/*"):
        codes[int(element.attrib["numFmtId"])] = element.attrib["formatCode"]
    formats = []
    for element in styles.iterfind("{*}cellXfs/*"):
        number = int(element.get("numFmtId", 0))
        formats.append(codes.get(number, f"[built-in {number}]"))
    return formats or ["General"]


def _parse_address(address: str) -> _CellPosition:
    match = _ADDRESS.fullmatch(address)
    if match is None:
        raise ValueError(f"a cell has the address {address!r}")
    column = 0
    for letter in match[1]:
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(match[2]), column - 1


@dataclass(kw_only=True)
class _SheetLayout:
    """The properties of a sheet that calamine does not expose."""

    sheet: Sheet
    formats: list[str]
    # Placeholder values of a formula that was never calculated.
    unsaved_values: tuple[str, ...]
    _format_by_position: dict[_CellPosition, str] = field(default_factory=dict)
    _unreadable_cells: dict[_CellPosition, str] = field(default_factory=dict)
    _line: int = 0
    _last_line: int = 0
    _last_column: int = 0

    def scan_xml(self, file: IO[bytes]) -> None:
        for name, element in iter_xml_elements(file, "row", "col", "mergeCell"):
            if name == "row":
                self._scan_row(element)
            elif name == "col":
                self._scan_columns(element)
            else:
                self._add_merge(element.attrib["ref"])
        # calamine allocates every cell up to the last one, even if most are empty.
        if self._last_line * (self._last_column + 1) > MAX_CELLS:
            corner = get_cell_address(line=self._last_line, column=self._last_column)
            self.sheet.error_message = (
                f"extends to {corner}, which exceeds the limit of {MAX_CELLS:,} cells. "
                "Delete the cells outside the table."
            )

    def _add_merge(self, area: str) -> None:
        first, _, last = area.partition(":")
        top, left = _parse_address(first)
        bottom, right = _parse_address(last or first)
        self.sheet.merged.append(MergedCells(range(top, bottom + 1), range(left, right + 1)))

    def _scan_columns(self, columns: Element) -> None:
        if columns.get("hidden") in ("1", "true"):
            first = int(columns.attrib["min"])
            last = int(columns.attrib["max"])
            self.sheet.hidden_columns.append(range(first - 1, last))

    def _scan_row(self, row: Element) -> None:
        self._line = int(row.get("r", self._line + 1))
        if row.get("hidden") in ("1", "true"):
            self.sheet.hidden_lines.add(self._line)
        line = self._line
        column = -1
        for cell in row:
            column += 1
            if "r" in cell.attrib:
                line, column = _parse_address(cell.attrib["r"])
            if len(cell):
                self._last_line = max(self._last_line, line)
                self._last_column = max(self._last_column, column)
                if cell.get("t") not in _TEXT_TYPES or get_local_name(cell[0].tag) == "f":
                    self._scan_cell(cell, position=(line, column))
                elif "s" in cell.attrib:
                    self._record_text_format(cell, position=(line, column))

    def _record_text_format(self, cell: Element, *, position: _CellPosition) -> None:
        code = self.formats[int(cell.attrib["s"])]
        if "@" in code and code != "@":
            self._format_by_position[position] = code

    def _scan_cell(self, cell: Element, *, position: _CellPosition) -> None:
        parts = {get_local_name(child.tag): child.text or "" for child in cell}
        kind = cell.get("t")
        has_string_result = kind in _TEXT_TYPES and ("v" in parts or "is" in parts)
        if kind == "e":
            self._unreadable_cells[position] = build_error_cell(parts.get("v", ""))
        elif "f" in parts and parts.get("v", "") in self.unsaved_values and not has_string_result:
            self._unreadable_cells[position] = UnreadableCell(NO_SAVED_VALUE)
        else:
            self._format_by_position[position] = self.formats[int(cell.get("s", 0))]

    def fill_sheet(self, rows: list[list[Any]]) -> None:
        for line, values in enumerate(rows, start=1):
            if values.count("") == len(values):
                continue
            for column, value in enumerate(values):
                code = self._format_by_position.get((line, column), "General")
                self.sheet.set_cell(format_value(value, code), line=line, column=column)
        for (line, column), cell in self._unreadable_cells.items():
            self.sheet.set_cell(cell, line=line, column=column)

"""Read an OpenDocument workbook from its XML, which has the displayed text that calamine drops."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from tui_eval.formats.workbooks.sheets import (
    MAX_CELLS,
    NO_SAVED_VALUE,
    MergedCells,
    Sheet,
    UnreadableCell,
    build_error_cell,
    get_attributes,
    get_local_name,
    iter_xml_elements,
)

_VALUE_ATTRIBUTES = ("string-value", "value", "date-value", "time-value", "boolean-value")
_CHARACTER_BY_TAG = {"tab": "\t", "line-break": "\n"}
_MAX_SPACES = 1000


def read_ods(archive: ZipFile) -> list[Sheet]:
    sheets = []
    hidden_styles = set()
    reader = _SheetReader()
    with archive.open("content.xml") as file:
        for name, element in iter_xml_elements(file, "style", "table-column", "table-row", "table"):
            attributes = get_attributes(element)
            if name == "table-row":
                reader.add_row(element)
            elif name == "table-column":
                reader.add_column(attributes)
            elif name == "table":
                reader.sheet.name = attributes.get("name", "")
                reader.sheet.is_hidden = attributes.get("style-name") in hidden_styles
                sheets.append(reader.sheet)
                reader = _SheetReader(initial_cell_count=reader.cell_count)
            elif any(get_attributes(child).get("display") == "false" for child in element):
                hidden_styles.add(attributes.get("name"))
    return sheets


class _SheetReader:
    def __init__(self, *, initial_cell_count: int = 0) -> None:
        self.sheet = Sheet(name="")
        self.cell_count = initial_cell_count
        self._line = 1
        self._column = 0

    def add_column(self, attributes: dict[str, str]) -> None:
        repeat_count = int(attributes.get("number-columns-repeated", 1))
        columns = range(self._column, self._column + repeat_count)
        self._column = columns.stop
        if attributes.get("visibility", "visible") != "visible":
            self.sheet.hidden_columns.append(columns)

    def add_row(self, row: Element) -> None:
        attributes = get_attributes(row)
        repeat_count = int(attributes.get("number-rows-repeated", 1))
        lines = range(self._line, self._line + repeat_count)
        self._line = lines.stop
        is_hidden = attributes.get("visibility", "visible") != "visible"
        for columns, text in self._iter_non_empty_cells(row, line=lines.start):
            self.cell_count += len(lines) * len(columns)
            if self.cell_count > MAX_CELLS:
                self.sheet.error_message = (
                    f"has more cells than the limit of {MAX_CELLS:,}. Split it."
                )
                return
            for line in lines:
                self.sheet.rows.setdefault(line, {}).update(dict.fromkeys(columns, text))
            if is_hidden:
                self.sheet.hidden_lines.update(lines)

    def _iter_non_empty_cells(self, row: Element, *, line: int) -> Iterator[tuple[range, str]]:
        column = 0
        for cell in row:
            attributes = get_attributes(cell)
            repeat_count = int(attributes.get("number-columns-repeated", 1))
            height = int(attributes.get("number-rows-spanned", 1))
            width = int(attributes.get("number-columns-spanned", 1))
            if height > 1 or width > 1:
                lines = range(line, line + height)
                self.sheet.merged.append(MergedCells(lines, range(column, column + width)))
            text = _format_text(cell, attributes)
            # Skip cells covered by a merged cell, whose content is not displayed.
            if text.strip() and get_local_name(cell.tag) == "table-cell":
                yield range(column, column + repeat_count), text
            column += repeat_count


def _format_text(cell: Element, attributes: dict[str, str]) -> str:
    paragraphs = [_get_text(child) for child in cell if get_local_name(child.tag) == "p"]
    text = "\n".join(paragraphs)
    if attributes.get("value-type") == "error":
        return build_error_cell(text)
    if attributes.get("value") == text:
        # A script stored 3.0 verbatim, where a spreadsheet application would have stored 3.
        return text.removesuffix(".0")
    if paragraphs:
        return text
    for name in _VALUE_ATTRIBUTES:
        if name in attributes:
            return attributes[name]
    if "formula" in attributes:
        return UnreadableCell(NO_SAVED_VALUE)
    return ""


def _get_text(element: Element) -> str:
    name = get_local_name(element.tag)
    if name == "s":
        count = int(get_attributes(element).get("c", 1))
        return " " * min(count, _MAX_SPACES)
    if name in _CHARACTER_BY_TAG:
        return _CHARACTER_BY_TAG[name]
    parts = [element.text or ""]
    for child in element:
        parts += [_get_text(child), child.tail or ""]
    return "".join(parts)

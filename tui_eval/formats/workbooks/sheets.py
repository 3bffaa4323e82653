"""`Sheet`, which holds each cell's displayed text, and XML helpers for the workbook readers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from tui_eval.domain.errors import InputError

MAX_CELLS = 10_000_000
NO_SAVED_VALUE = (
    "is a formula whose value was not saved. Open the file in a spreadsheet program, and save it."
)


class UnreadableCell(str):
    """A cell that cannot be used.

    Its value is the error message that follows the cell's address.
    """

    __slots__ = ()


class AmbiguousSheetError(InputError):
    """Several sheets match. The caller adds a hint on how to select one."""

    def __init__(self, path: Path, names: list[str]) -> None:
        quoted_names = ", ".join(f"'{name}'" for name in names)
        super().__init__(f"{path}: several sheets match: {quoted_names}.")
        self.names = names


class MergedCells(NamedTuple):
    lines: range
    columns: range


@dataclass(kw_only=True)
class Sheet:
    name: str
    is_hidden: bool = False
    # By 1-based row number, then 0-based column index. Empty cells are omitted.
    rows: dict[int, dict[int, str]] = field(default_factory=dict)
    hidden_lines: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)
    merged: list[MergedCells] = field(default_factory=list)
    # The error from reading the sheet. It is reported only if the sheet is a candidate.
    error_message: str = ""

    def set_cell(self, text: str, *, line: int, column: int) -> None:
        if text.strip():
            self.rows.setdefault(line, {})[column] = text


def build_error_cell(displayed_text: str) -> UnreadableCell:
    return UnreadableCell(f"shows the error {displayed_text}. Correct it, or empty the cell.")


def get_cell_address(*, line: int, column: int) -> str:
    letters = ""
    remainder = column + 1
    while remainder:
        remainder, letter = divmod(remainder - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{line}"


def get_local_name(name: str) -> str:
    """Strip the XML namespace from `name`, because it differs between format versions."""
    return name.rpartition("}")[2]


def get_attributes(element: Element) -> dict[str, str]:
    return {get_local_name(key): value for key, value in element.attrib.items()}


def iter_xml_elements(file: IO[bytes], *names: str) -> Iterator[tuple[str, Element]]:
    """Yield (name, element) for each complete XML element in `names`, clearing it afterwards."""
    for _, element in iterparse(file):
        name = get_local_name(element.tag)
        if name in names:
            yield name, element
            element.clear()

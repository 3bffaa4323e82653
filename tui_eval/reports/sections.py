"""`Section`, a titled table of text that the app, Markdown and HTML all render."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tui_eval.reports.number_formatting import UNKNOWN_VALUE
from tui_eval.reports.selection import ReplySelection
from tui_eval.reports.text_style import TextStyle

# The number of leading rows that a screen measures to set column widths.
MEASURED_ROW_COUNT = 36


class Cell(NamedTuple):
    """Text with a semantic style. A style is never inferred from the text itself."""

    text: str
    style: TextStyle = TextStyle.PLAIN
    # The replies from which the value was computed.
    selection: ReplySelection | None = None
    # For a heat map: from 0 (worst) to 1 (best).
    level: float | None = None


Row = Sequence[str | Cell]
# A sentence, of which some parts may select replies.
Notice = Sequence[str | Cell]


def format_notice(notice: Notice) -> str:
    return "".join(as_cell(part).text for part in notice)


def as_cell(value: str | Cell) -> Cell:
    return value if isinstance(value, Cell) else Cell(value)


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    columns: list[str]
    row_count: int
    # Builds the row at an index. Rows are lazy, since an ungrouped suite has one per case.
    build_row: Callable[[int], Row]
    legend: str = ""
    # Whether a short report may truncate the rows.
    is_detail: bool = False

    def precompute_first_rows(self) -> "Section":
        """Return a copy with the first rows cached.

        That is slow in a large run, so call it off the UI thread.
        """
        count = min(self.row_count, MEASURED_ROW_COUNT)
        first_rows = [self.build_row(index) for index in range(count)]

        def build_cells(index: int) -> Row:
            return first_rows[index] if index < count else self.build_row(index)

        return replace(self, build_row=build_cells)

    def drop_empty_columns(self, *, in_first_rows: int | None = None) -> "Section":
        """Drop each column that has no value in any row, or in any of the first `in_first_rows`."""
        count = self.row_count
        if in_first_rows is not None:
            count = min(count, in_first_rows)
        columns = zip(*map(self.format_row, range(count)), strict=True)
        kept_indexes = [
            index for index, texts in enumerate(columns) if set(texts) != {UNKNOWN_VALUE}
        ]

        def build_cells(index: int) -> Row:
            row = self.build_row(index)
            return [row[column] for column in kept_indexes]

        return replace(
            self, columns=[self.columns[column] for column in kept_indexes], build_row=build_cells
        )

    def format_row(self, index: int) -> list[str]:
        """Return the row at `index` as plain text."""
        return [as_cell(value).text for value in self.build_row(index)]


def build_section(
    rows: Sequence[Row], *, title: str, columns: list[str], legend: str = ""
) -> Section:
    """Build a section from precomputed `rows`."""
    return Section(
        title=title,
        columns=columns,
        row_count=len(rows),
        build_row=rows.__getitem__,
        legend=legend,
    )


def build_value_cell(
    text: str, selection: ReplySelection, style: TextStyle = TextStyle.PLAIN
) -> Cell:
    """Build a cell that links to `selection`, unless `text` is unknown or a count of 0."""
    if text in (UNKNOWN_VALUE, "0"):
        return Cell(text)
    return Cell(text, style, selection)


def build_level_cell(text: str, selection: ReplySelection, level: float | None) -> Cell:
    style = TextStyle.GOOD if level == 1 else TextStyle.BAD if level == 0 else TextStyle.PLAIN
    return build_value_cell(text, selection, style)._replace(level=level)

"""Draw a section that has a column per model, with each value on the colour of its level."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache

from tui_eval.reports.sections import MEASURED_ROW_COUNT, Cell, Section, as_cell
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import fit_text, measure_text
from tui_eval.tui.rendering.model_names import elide_middle, shorten_names
from tui_eval.tui.rendering.tables import COLUMN_GAP, CellLine

# The upper limits of all styles but the last. They are closer where most scores are.
_LEVEL_LIMITS = (0.3, 0.5, 0.65, 0.8, 0.9)
_LEVEL_STYLES = (
    TextStyle.HEAT_0,
    TextStyle.HEAT_1,
    TextStyle.HEAT_2,
    TextStyle.HEAT_3,
    TextStyle.HEAT_4,
    TextStyle.HEAT_5,
)
_MIN_LABEL_WIDTH = 14
_MAX_CELL_WIDTH = 34
# The labels shrink to give names up to this width their room.
_PREFERRED_NAME_WIDTH = 12
# A narrower column is headed by its model's rank, unless the whole name fits.
_MIN_NAME_WIDTH = 8
_ROW_CACHE_SIZE = 128


def has_levels(section: Section) -> bool:
    rows = map(section.build_row, range(min(section.row_count, MEASURED_ROW_COUNT)))
    return any(as_cell(value).level is not None for row in rows for value in row)


class HeatMap:
    """`models` is in ranking order. Only the first rows of `section` are measured."""

    def __init__(self, section: Section, models: Sequence[str], *, width: int) -> None:
        self._section = section
        self._ranks = {model: rank for rank, model in enumerate(models, start=1)}
        self._models = [name for name in section.columns[1:][-len(models) :] if name in models]
        self._label_count = len(section.columns) - len(self._models)
        self.build_line = lru_cache(_ROW_CACHE_SIZE)(self._build_line)

        rows = [section.format_row(i) for i in range(min(section.row_count, MEASURED_ROW_COUNT))]
        self._label_widths = [
            max(measure_text(row[column]) for row in [section.columns, *rows])
            for column in range(self._label_count)
        ]
        values = [text for row in rows for text in row[self._label_count :]]
        self._value_width = max(map(measure_text, values), default=1)
        self._cell_width = self._fit_columns(width)
        self.width = self._measure_labels() + len(self._models) * (self._cell_width + 1) - 1

    def _measure_labels(self) -> int:
        return sum(self._label_widths) + len(COLUMN_GAP) * self._label_count

    def _fit_columns(self, width: int) -> int:
        """Shrink the first label column to leave room for the models, and return a cell's width."""
        count = max(1, len(self._models))
        name_width = min(_PREFERRED_NAME_WIDTH, max(map(measure_text, self._models), default=0))
        excess = self._measure_labels() + count * (max(name_width, self._value_width) + 1) - width
        label_width = self._label_widths[0]
        self._label_widths[0] = min(label_width, max(_MIN_LABEL_WIDTH, label_width - excess))
        available_width = (width - self._measure_labels() + 1) // count - 1
        return max(self._value_width, min(_MAX_CELL_WIDTH, available_width))

    @property
    def _has_names(self) -> bool:
        return self._cell_width >= _MIN_NAME_WIDTH or all(
            measure_text(model) <= self._cell_width for model in self._models
        )

    def format_rank_legend(self) -> str:
        """Return the model of each rank, or "" if the heading has the names."""
        if self._has_names:
            return ""
        return ", ".join(f"#{self._ranks[model]} {model}" for model in self._models)

    def build_heading(self) -> CellLine:
        names = [f"#{self._ranks[model]}" for model in self._models]
        if self._has_names:
            names = shorten_names(self._models, self._cell_width)
        labels = zip(self._section.columns, self._label_widths, strict=False)
        texts = [fit_text(text, width) + COLUMN_GAP for text, width in labels]
        texts += [f"{self._center_text(name)} " for name in names]
        return [Cell("".join(texts) + " ", TextStyle.DIM)]

    def _build_line(self, index: int) -> CellLine:
        cells = [as_cell(value) for value in self._section.build_row(index)]
        line = [
            cell._replace(text=fit_text(elide_middle(cell.text, width), width) + COLUMN_GAP)
            for cell, width in zip(cells, self._label_widths, strict=False)
        ]
        for cell in cells[self._label_count :]:
            line += [self._build_value_cell(cell), Cell(" ")]
        return [*line, Cell(" ")]

    def _build_value_cell(self, cell: Cell) -> Cell:
        style = cell.style
        if cell.level is not None:
            style = _LEVEL_STYLES[bisect_right(_LEVEL_LIMITS, cell.level)]
        return cell._replace(
            text=self._center_text(cell.text.rjust(self._value_width)), style=style
        )

    def _center_text(self, text: str) -> str:
        indent = max(0, self._cell_width - measure_text(text)) // 2
        return fit_text(" " * indent + text, self._cell_width)

"""Draw a scatter plot in characters, with a labelled marker per model."""

from collections.abc import Sequence

from tui_eval.reports.decision.plot import Plot
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import SPACE, Line, Segment, measure_text, wrap_text
from tui_eval.tui.rendering.model_names import shorten_names
from tui_eval.tui.rendering.tables import build_title_line

_MIN_ROW_COUNT = 7
_MAX_ROW_COUNT = 17
# The title, the x axis with its labels, and the legend.
_FRAME_HEIGHT = 4
_MAX_COLUMNS = 100
_AXIS_WIDTH = 5
_MAX_NAME_WIDTH = 24

# A cell that a wider segment on its left covers.
_COVERED = Segment("")


def build_plot_lines(plot: Plot, models: Sequence[str], *, width: int, height: int) -> list[Line]:
    """A marker with no room for its model's name has its rank in `models`, and is in the legend."""
    column_count = max(1, min(_MAX_COLUMNS, width - _AXIS_WIDTH))
    row_count = max(_MIN_ROW_COUNT, min(_MAX_ROW_COUNT, height - _FRAME_HEIGHT))
    grid = [[SPACE] * column_count for _ in range(row_count)]
    markers = []
    for point in plot.points:
        style = TextStyle.GOOD | TextStyle.BOLD if point.is_pick else TextStyle.ACCENT
        cells = grid[round((1 - point.y) * (row_count - 1))]
        # The marker starts as the rank, which reserves the cells for it.
        rank = Segment(f"#{models.index(point.model) + 1}", style)
        target = round(point.x * (column_count - len(rank.text)))
        for column in sorted(range(column_count), key=lambda column: abs(column - target)):
            if _draw(rank, cells, column):
                markers.append((point.model, rank, cells, column))
                break

    names = dict(zip(models, shorten_names(models, _MAX_NAME_WIDTH), strict=True))
    unnamed = [
        f"{rank.text} {model}"
        for model, rank, cells, column in markers
        if not _replace_with_name(rank, names[model], cells, column)
    ]
    labels = {0: plot.top, row_count - 1: plot.bottom}
    margin = " " * (_AXIS_WIDTH - 1)
    x_labels = plot.left + plot.right.rjust(column_count - len(plot.left))
    return [
        build_title_line(plot.title, width=width),
        *(
            [
                Segment(labels.get(row, "").ljust(len(margin)), TextStyle.DIM),
                Segment("┤" if row in labels else "│", TextStyle.BORDER),
                *(cell for cell in cells if cell is not _COVERED),
            ]
            for row, cells in enumerate(grid)
        ),
        [Segment(f"{margin}└{'─' * column_count}", TextStyle.BORDER)],
        [Segment(f"{margin} {x_labels}", TextStyle.DIM)],
        *wrap_text(f"{plot.legend} {', '.join(unnamed)}", width=width, style=TextStyle.DIM),
    ]


def _draw(segment: Segment, cells: Line, column: int) -> bool:
    """Draw `segment` at `column` if its cells are free, and return whether they were."""
    width = measure_text(segment.text)
    end = column + width
    if column < 0 or end > len(cells) or any(cell is not SPACE for cell in cells[column:end]):
        return False
    cells[column:end] = [segment, *[_COVERED] * (width - 1)]
    return True


def _replace_with_name(rank: Segment, name: str, cells: Line, column: int) -> bool:
    """Replace `rank` with a dot that has `name` on either side, and return whether that fits."""
    cells[column : column + len(rank.text)] = [SPACE] * len(rank.text)
    fits = _draw(Segment(f"● {name} ", rank.style), cells, column) or _draw(
        Segment(f" {name} ●", rank.style), cells, column - measure_text(name) - 2
    )
    if not fits:
        _draw(rank, cells, column)
    return fits

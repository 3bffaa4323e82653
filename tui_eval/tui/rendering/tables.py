"""Lay out a `Section` as a table, and show tables on a page with a cell cursor.

Only a section's first rows are measured, so the cost does not depend on its length.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from tui_eval.domain.text import format_one_line
from tui_eval.reports.sections import MEASURED_ROW_COUNT, Cell, Notice, Row, Section, as_cell
from tui_eval.reports.selection import ReplySelection
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import (
    Line,
    Segment,
    fit_text,
    get_plain_text,
    iter_row_spans,
    measure_line,
    measure_text,
    scroll_horizontally,
    truncate_line,
    wrap_text,
)
from tui_eval.tui.rendering.pages import ListPage, ScrollWindow, clamp

COLUMN_GAP = "  "
_MIN_COLUMN_WIDTH = 12
# Added to each column for unmeasured rows, which may be slightly wider.
_EXTRA_COLUMN_WIDTH = 2

_HORIZONTAL_SCROLL_STEP = 16
_LINK_STYLE = TextStyle.ACCENT | TextStyle.UNDERLINE

# A line whose segments may select replies.
CellLine = list[Cell]


@dataclass(frozen=True, kw_only=True)
class Block:
    """A sequence of lines that are built on demand."""

    length: int
    get_line: Callable[[int], Line]
    # Returns the table row that starts at a line, with one cell per segment of that line.
    get_row: Callable[[int], Row] = lambda _: ()


def build_block(lines: Sequence[Line]) -> Block:
    return Block(length=len(lines), get_line=lines.__getitem__)


def build_cell_block(length: int, get_cells: Callable[[int], CellLine]) -> Block:
    return Block(
        length=length, get_line=lambda index: convert_to_line(get_cells(index)), get_row=get_cells
    )


def convert_to_line(cells: CellLine) -> Line:
    return [Segment(cell.text, cell.style) for cell in cells]


def convert_to_cells(line: Line) -> CellLine:
    return [Cell(text, style) for text, style in line]


def list_cell_lines(block: Block) -> list[CellLine]:
    """Build every line of `block`, which must be short."""
    lines = [convert_to_cells(block.get_line(index)) for index in range(block.length)]
    for index, line in enumerate(lines):
        for column, value in enumerate(block.get_row(index)):
            line[column] = line[column]._replace(selection=as_cell(value).selection)
    return lines


def build_title_line(title: str, *, width: int) -> Line:
    rule = "─" * (width - measure_text(title) - 1)
    return [Segment(title, TextStyle.BOLD), Segment(f" {rule}", TextStyle.BORDER)]


def wrap_notice(notice: Notice, *, width: int) -> list[CellLine]:
    """Wrap `notice`, and underline the parts that select replies."""
    parts = [cell._replace(text=format_one_line(cell.text)) for cell in map(as_cell, notice)]
    lines = []
    for start, end in iter_row_spans("".join(part.text for part in parts), width=width):
        line = []
        offset = 0
        for part in parts:
            if text := part.text[max(0, start - offset) : max(0, end - offset)]:
                style = _LINK_STYLE if part.selection else part.style
                line.append(part._replace(text=text, style=style))
            offset += len(part.text)
        lines.append(line)
    return lines


def join_blocks(blocks: Sequence[Block]) -> Block:
    ends = list(accumulate(block.length for block in blocks))

    def locate(index: int) -> tuple[Block, int]:
        position = bisect_right(ends, index)
        block = blocks[position]
        return block, index - (ends[position] - block.length)

    def build_line(index: int) -> Line:
        block, offset = locate(index)
        return block.get_line(offset)

    def build_row(index: int) -> Row:
        block, offset = locate(index)
        return block.get_row(offset)

    return Block(length=ends[-1] if ends else 0, get_line=build_line, get_row=build_row)


class TableLayout:
    def __init__(self, section: Section, *, width: int) -> None:
        self._section = section
        self._available_width = width
        measured_count = min(section.row_count, MEASURED_ROW_COUNT)
        self._first_rows = [section.build_row(index) for index in range(measured_count)]
        self._natural_widths = self._measure_columns()
        self._widths = _shrink_widths(self._natural_widths, width=width)

    def _measure_columns(self) -> list[int]:
        extra_width = _EXTRA_COLUMN_WIDTH if self._section.row_count > MEASURED_ROW_COUNT else 0
        widths = []
        for column in zip(self._section.columns, *self._first_rows, strict=True):
            texts = [format_one_line(as_cell(value).text) for value in column]
            widths.append(max(map(cell_len, texts)) + extra_width)
        return widths

    @property
    def width(self) -> int:
        """The total width, which exceeds the available width if there are many columns."""
        return _compute_total_width(self._widths)

    def build_heading(self) -> Line:
        return self._build_line(self._build_heading_cells())

    def _build_heading_cells(self) -> Row:
        return [Cell(name, style=TextStyle.DIM) for name in self._section.columns]

    def build_body(self) -> Block:
        """Return a block with one truncated line per row."""
        return Block(
            length=self._section.row_count,
            get_line=lambda index: self._build_line(self._get_row_at(index)),
            get_row=self._get_row_at,
        )

    def fill_page(self, page: ListPage) -> None:
        page.set_content(
            self._section.row_count, self.build_body().get_line, heading=[self.build_heading()]
        )

    def _get_row_at(self, index: int) -> Row:
        if index < len(self._first_rows):
            return self._first_rows[index]
        return self._section.build_row(index)

    def _build_line(self, row: Row) -> Line:
        line = []
        for value, width in zip(row, self._widths, strict=True):
            cell = as_cell(value)
            line.append(Segment(fit_text(cell.text, width) + COLUMN_GAP, cell.style))
        return line

    def _wrap_row(self, row: Row) -> Block:
        columns = [
            _wrap_cell(as_cell(value), width=width)
            for value, width in zip(row, self._widths, strict=True)
        ]
        lines = [self._build_line(cells) for cells in zip_longest(*columns, fillvalue=Cell(""))]
        return replace(build_block(lines), get_row=lambda index: () if index else row)

    def build_table(self) -> Block:
        """Return the complete table. A short section wraps its cells instead of truncating them."""
        section = self._section
        # A blank line separates it from the previous block.
        title_lines: list[Line] = [[]]
        if section.title:
            title_lines.append(build_title_line(section.title, width=self._available_width))
        column_names = self._wrap_row(self._build_heading_cells())
        body = self.build_body()
        if section.row_count <= MEASURED_ROW_COUNT and self._widths != self._natural_widths:
            body = join_blocks([self._wrap_row(row) for row in self._first_rows])
        legend = wrap_text(section.legend, width=self._available_width, style=TextStyle.DIM)
        return join_blocks([build_block(title_lines), column_names, body, build_block(legend)])


def _wrap_cell(cell: Cell, *, width: int) -> list[Cell]:
    text = format_one_line(cell.text)
    parts = [text[start:end] for start, end in iter_row_spans(text, width=width)]
    return [Cell(part, style=cell.style) for part in parts or [""]]


def _compute_total_width(widths: Sequence[int]) -> int:
    return sum(widths) + len(COLUMN_GAP) * (len(widths) - 1)


def _shrink_widths(natural_widths: Sequence[int], *, width: int) -> list[int]:
    """Shrink `natural_widths` to fit `width`, widest column first."""
    widths = [min(natural, width) for natural in natural_widths]
    excess = _compute_total_width(widths) - width
    for _ in range(excess):
        max_width = max(widths)
        if max_width <= _MIN_COLUMN_WIDTH:
            break
        widths[widths.index(max_width)] -= 1
    return widths


class CellCursor(NamedTuple):
    line: int
    column: int


class TablePage(ListPage):
    """Text and tables, with a cursor on the cells that have a reply `ReplySelection`.

    The cursor is always visible. It is None if no selectable cell is visible.
    """

    def __init__(self) -> None:
        super().__init__()
        self._block = build_block([])
        self._content_width = 0
        self._scroll_x = 0
        # The position that vertical moves stay near. Horizontal moves and clicks set it.
        self._cursor_x = 0
        self.selected: CellCursor | None = None

    def set_block(self, block: Block, *, content_width: int, heading: Sequence[Line] = ()) -> None:
        """Replace the content. The cursor keeps its selection if that cell is within a page."""
        selection = self.selection
        self._block = block
        self._content_width = content_width
        self.set_content(block.length, self._render_line_at, heading=heading)
        if self.selected:
            self.selected = self._find_selection(selection, near=self.selected.line)

    def resize(self, *, width: int, height: int) -> None:
        super().resize(width=width, height=height)
        self._scroll_horizontally(0)
        visible_lines = range(self.top, self.compute_window().end)
        selected = self.selected
        if (
            selected
            and selected.line in visible_lines
            and selected.column in self._list_selectable_columns(selected.line)
        ):
            return
        # Move the cursor to the viewport edge that it scrolled past.
        is_below_viewport = selected is not None and selected.line >= visible_lines.stop
        self.selected = self._find_first_cell(
            reversed(visible_lines) if is_below_viewport else visible_lines
        )

    @property
    def selection(self) -> ReplySelection | None:
        if self.selected is None:
            return None
        row = self._block.get_row(self.selected.line)
        return as_cell(row[self.selected.column]).selection

    def get_horizontal_window(self) -> ScrollWindow:
        end = self._scroll_x + self._width
        return ScrollWindow(self._scroll_x, end, self._content_width)

    def render_rows(self) -> list[Line]:
        rows = super().render_rows()
        for index, line in enumerate(self._heading):
            rows[index] = self._crop_line(line)
        return rows

    def _render_line_at(self, index: int) -> Line:
        line = self._block.get_line(index)
        if self.selected and self.selected.line == index:
            line = _highlight_cursor(line, self.selected.column)
        return self._crop_line(line)

    def _crop_line(self, line: Line) -> Line:
        """Scroll `line`, and mark a cut at its right, where 0.58 would otherwise read as 0.5."""
        if self._content_width <= self._width:
            return line
        line = scroll_horizontally(line, self._get_horizontal_offset(line))
        is_cut = measure_text(get_plain_text(line).rstrip()) > self._width
        return truncate_line(line, self._width) if is_cut else line

    def _get_horizontal_offset(self, line: Line) -> int:
        """Return the horizontal offset of `line`.

        Only overflowing lines scroll, so text stays readable.
        """
        excess = measure_line(line) - len(COLUMN_GAP) - self._width
        return clamp(self._scroll_x, maximum=excess)

    # Cursor movement

    def move_down(self, step: int) -> None:
        """Select the next row in or adjacent to the viewport, or else scroll by `step`."""
        lines = self._get_lines_below() if step > 0 else self._get_lines_above()
        found = self._find_first_cell(lines)
        is_visible = found is not None and self.top <= found.line < self.compute_window().end
        if not is_visible:
            self.scroll(step)
        if found:
            self._select(found)

    def _get_lines_below(self) -> range:
        """Return the lines below the cursor, up to the first one outside the viewport."""
        start = self.selected.line if self.selected else self.top
        stop = min(self.length, self.compute_window().end + 1)
        return range(start + 1, stop)

    def _get_lines_above(self) -> range:
        """Return the lines above the cursor, up to the first one outside the viewport."""
        start = self.selected.line if self.selected else self.compute_window().end
        first_line = max(0, self.top - 1)
        return range(start - 1, first_line - 1, -1)

    def move_right(self, step: int) -> None:
        """Select the next cell in the row, or scroll horizontally if there is none."""
        if self.selected:
            line, column = self.selected
            columns = self._list_selectable_columns(line)
            index = columns.index(column) + step
            if 0 <= index < len(columns):
                self._select_column(CellCursor(line, columns[index]))
                return
        self._scroll_horizontally(step * _HORIZONTAL_SCROLL_STEP)

    def select_at(self, row: int, x: int) -> bool:
        """Select the cell at `row` and `x` in the box, and return whether one exists."""
        line = self.get_index_at(row)
        if line is None:
            return False
        x += self._get_horizontal_offset(self._block.get_line(line))
        for column in self._list_selectable_columns(line):
            cell = CellCursor(line, column)
            if x in self._get_column_range(cell):
                self._select_column(cell)
                return True
        return False

    def _select_column(self, cell: CellCursor) -> None:
        extent = self._get_column_range(cell)
        self._cursor_x = (extent.start + extent.stop - 1) // 2
        self._select(cell)

    def _select(self, cell: CellCursor) -> None:
        self.selected = cell
        extent = self._get_column_range(cell)
        # If the cell is wider than the page, show its start.
        end_aligned_offset = extent.stop + 1 - self._width
        self._scroll_x = min(extent.start, max(self._scroll_x, end_aligned_offset))
        self._scroll_horizontally(0)

    def _scroll_horizontally(self, cells: int) -> None:
        self._scroll_x = clamp(self._scroll_x + cells, maximum=self._content_width - self._width)

    # Cell lookup

    def _list_selectable_columns(self, line: int) -> list[int]:
        """Return the indexes of the selectable columns in `line`."""
        row = self._block.get_row(line)
        return [column for column, value in enumerate(row) if as_cell(value).selection]

    def _find_first_cell(self, lines: Iterable[int]) -> CellCursor | None:
        """Return the selectable cell nearest the cursor's column, in the first line with one."""
        for line in lines:
            cells = [CellCursor(line, column) for column in self._list_selectable_columns(line)]
            if cells:
                return min(cells, key=self._measure_distance)
        return None

    def _measure_distance(self, cell: CellCursor) -> int:
        extent = self._get_column_range(cell)
        return max(0, extent.start - self._cursor_x, self._cursor_x - extent.stop + 1)

    def _find_selection(self, selection: ReplySelection | None, *, near: int) -> CellCursor | None:
        start = max(0, near - self.height)
        stop = min(self.length, near + self.height)
        nearest_first = sorted(range(start, stop), key=lambda line: abs(line - near))
        for line in nearest_first:
            for column, value in enumerate(self._block.get_row(line)):
                if as_cell(value).selection == selection:
                    return CellCursor(line, column)
        return None

    def _get_column_range(self, cell: CellCursor) -> range:
        segments = self._block.get_line(cell.line)
        start = measure_line(segments[: cell.column])
        return range(start, start + measure_line([segments[cell.column]]))


def _highlight_cursor(line: Line, column: int) -> Line:
    """Apply reverse video to the text of the cell at `column`, excluding its padding."""
    text, style = line[column]
    # A centered cell is highlighted whole.
    content = text if text.startswith(" ") else text.rstrip()
    padding = text.removeprefix(content)
    highlighted = [Segment(content, style | TextStyle.REVERSE), Segment(padding, style)]
    return line[:column] + highlighted + line[column + 1 :]

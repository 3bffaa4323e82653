"""Draw a panel with a border, and a scrollbar on the border if its content overflows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from textual.scrollbar import ScrollBarRender

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import (
    SPACE,
    Line,
    Segment,
    fit_to_width,
    join_with_spaces,
    measure_line,
    truncate_line,
    wrap_text,
)
from tui_eval.tui.rendering.pages import ScrollWindow
from tui_eval.tui.view import BOX_HEIGHT, BOX_WIDTH, Panel

_MIN_TITLE_WIDTH = 4


@dataclass(frozen=True, kw_only=True)
class _Border:
    # Each pair is (left, right).
    top_corners: tuple[str, str]
    bottom_corners: tuple[str, str]
    horizontal: str
    vertical: str
    style: TextStyle


_NORMAL_BORDER = _Border(
    top_corners=("╭", "╮"),
    bottom_corners=("╰", "╯"),
    horizontal="─",
    vertical="│",
    style=TextStyle.BORDER,
)
_FOCUSED_BORDER = _Border(
    top_corners=("┏", "┓"),
    bottom_corners=("┗", "┛"),
    horizontal="━",
    vertical="┃",
    style=TextStyle.ACCENT,
)


class Box:
    """A panel and the screen `columns` and `rows` that it occupies."""

    def __init__(self, panel: Panel, *, columns: range, rows: range) -> None:
        self.panel = panel
        self.columns = columns
        self.rows = rows
        self._width = len(columns) - BOX_WIDTH
        self._height = len(rows) - BOX_HEIGHT
        self._border = _FOCUSED_BORDER if panel.focused else _NORMAL_BORDER
        self._annotations = self._build_annotation_lines()
        self._page_height = self._height - len(self._annotations)

    def _build_annotation_lines(self) -> list[Line]:
        max_characters = self._width * self._height
        lines = []
        for text, style in self.panel.annotations:
            lines += wrap_text(text[:max_characters], width=self._width, style=style)
        # Annotations take less than half of the box's height.
        del lines[(self._height - 1) // 2 :]
        if lines:
            lines.insert(0, [Segment("┄" * self._width, TextStyle.BORDER)])
        return lines

    def resize_page(self) -> None:
        self.panel.page.resize(width=self._width, height=self._page_height)

    def is_on_scrollbar(self, x: int, y: int) -> bool:
        is_content_row = 0 <= self.get_row_at(y) < self._height
        on_border = is_content_row and x == self.columns[-1]
        return on_border and not self.panel.page.compute_window().is_complete

    def get_row_at(self, y: int) -> int:
        return y - self.rows.start - 1

    def get_column_at(self, x: int) -> int:
        return x - self.columns.start - BOX_WIDTH // 2

    def get_scroll_fraction(self, y: int) -> float:
        """Convert screen row `y` to a scrollbar position from 0 to 1."""
        fraction = self.get_row_at(y) / max(1, self._height - 1)
        return max(0.0, min(fraction, 1.0))

    def build_lines(self) -> list[Line]:
        page = self.panel.page
        border = self._border
        rows = page.render_rows()[: self._page_height] + self._annotations
        blank_row_count = self._height - len(rows)
        rows += [[]] * blank_row_count

        left = Segment(f"{border.vertical} ", border.style)
        right = Segment(border.vertical, border.style)
        scrollbar = _build_scrollbar(page.compute_window(), length=self._height, vertical=True)
        lines = [self._build_edge(self._build_title(), border.top_corners)]
        for row, thumb in zip(rows, scrollbar, strict=True):
            lines.append([left, *fit_to_width(row, self._width), SPACE, thumb or right])
        bottom = self._build_edge(
            self._build_caption(),
            border.bottom_corners,
            horizontal_window=self.panel.horizontal_window,
        )
        return [*lines, bottom]

    def _build_title(self) -> Line:
        panel = self.panel
        if not panel.corner:
            return list(panel.title)
        available_width = self._width - 2 - measure_line(panel.corner)
        if available_width < _MIN_TITLE_WIDTH:
            return [*panel.title, SPACE, *panel.corner]
        title = truncate_line(panel.title, available_width - 1)
        gap = available_width - measure_line(title)
        border = self._border
        dashes = border.horizontal * (gap - 2)
        rule = Segment(dashes.center(gap), border.style)
        return [*title, rule, *panel.corner]

    def _build_caption(self) -> Line:
        position = self.panel.page.compute_window().label
        caption = truncate_line(
            join_with_spaces(self.panel.caption), self._width - 3 - len(position)
        )
        if not position:
            return caption
        if caption:
            caption.append(SPACE)
        caption.append(Segment(position, TextStyle.ACCENT))
        hint = self.panel.scroll_hint
        with_hint = [*caption, SPACE, Segment(hint, TextStyle.DIM)]
        # Omit a hint that does not fit: truncation would also remove the scroll position.
        fits = measure_line(with_hint) <= self._width - 2
        return with_hint if hint and fits else caption

    def _build_edge(
        self,
        label: Sequence[Segment],
        corners: tuple[str, str],
        *,
        horizontal_window: ScrollWindow | None = None,
    ) -> Line:
        border = self._border
        left_corner, right_corner = corners
        text = []
        if label:
            text = [SPACE, *truncate_line(label, self._width - 2), SPACE]
        length = self._width + 1 - measure_line(text)
        rule = [Segment(border.horizontal * length, border.style)]
        if horizontal_window:
            plain = Segment(border.horizontal, border.style)
            scrollbar = _build_scrollbar(horizontal_window, length=length, vertical=False)
            rule = [thumb or plain for thumb in scrollbar]
        return [
            Segment(left_corner + border.horizontal, border.style),
            *text,
            *rule,
            Segment(right_corner, border.style),
        ]


@lru_cache(maxsize=64)
def _build_scrollbar(window: ScrollWindow, *, length: int, vertical: bool) -> list[Segment | None]:
    """Return the thumb's segment for each of `length` cells, or None where the border shows."""
    cells: list[Segment | None] = [None] * length
    if window.is_complete:
        return cells
    # Pass fractions: Textual draws no bar when `virtual_size` equals `size`.
    bar = ScrollBarRender.render_bar(
        size=length,
        virtual_size=0.5,
        window_size=0.5 * max(1, window.end - window.start) / window.total,
        position=0.5 * window.start / window.total,
        vertical=vertical,
    )
    for index, segment in enumerate(bar.segments[:length]):
        style = segment.style
        if style and style.color:
            reverse = TextStyle.REVERSE if style.reverse else TextStyle.PLAIN
            cells[index] = Segment(segment.text, TextStyle.SCROLLBAR | reverse)
    return cells

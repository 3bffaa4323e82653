"""The rubric beside the prompt, with one reply's grades. The selected item is always visible."""

from collections.abc import Callable, Sequence

from rich.cells import cell_len

from tui_eval.domain.case import RubricItem
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.panes.pane_row import PaneRow
from tui_eval.tui.rendering.lines import SPACE, Line, Segment, wrap_text
from tui_eval.tui.rendering.pages import ListPage
from tui_eval.tui.view import BOX_HEIGHT, BOX_WIDTH, Panel, Size, build_heading

# The maximum fraction of the view's width for the rubric, and the minimum that its title needs.
_RUBRIC_WIDTH_RATIO = 0.4
_MIN_RUBRIC_WIDTH = 26
# The fraction of the view's height that the prompt and the rubric may take from long replies.
_TOP_HEIGHT_RATIO = 0.5
# The same for the prompt above transcripts, which need more rows than answers.
_TRANSCRIPT_PROMPT_HEIGHT_RATIO = 0.35
# Space for the cursor and the grade.
_ITEM_INDENT = "    "

GRADE_STYLES = (TextStyle.BAD, TextStyle.WARNING, TextStyle.GOOD)
_CURSOR_STYLE = TextStyle.ACCENT | TextStyle.BOLD


def format_grade(grade: int | None, *, has_cursor: bool = False) -> Segment:
    text = "·" if grade is None else str(grade)
    if has_cursor:
        return Segment(f"▸{text}", _CURSOR_STYLE)
    if grade is None:
        return Segment(text, TextStyle.DIM)
    return Segment(text, GRADE_STYLES[grade] | TextStyle.BOLD)


def _build_item_lines(
    item: RubricItem, grade: int | None, *, has_cursor: bool, width: int
) -> list[Line]:
    style = TextStyle.BOLD if has_cursor else TextStyle.PLAIN
    lines = wrap_text(item.label, width=width, style=style, first_prefix=_ITEM_INDENT) or [[]]
    cursor = Segment("▸ " if has_cursor else "  ", _CURSOR_STYLE)
    # Replace the indent of the first line.
    lines[0][:1] = [cursor, format_grade(grade), SPACE]
    return lines


def _compute_rubric_width(rubric: Sequence[RubricItem], *, width: int) -> int:
    """Return the width that `rubric` needs out of `width`. The prompt gets the rest."""
    max_label_width = max(cell_len(item.label) for item in rubric)
    preferred_width = max_label_width + len(_ITEM_INDENT) + BOX_WIDTH
    return min(
        max(preferred_width, _MIN_RUBRIC_WIDTH, width // 5), int(width * _RUBRIC_WIDTH_RATIO)
    )


class RubricPanel:
    def __init__(self, panes: PaneRow, *, on_select: Callable[[int], None]) -> None:
        self._panes = panes
        self._on_select = on_select
        self._page = ListPage()
        # The item index of each line.
        self._item_by_line: list[int] = []
        self._width = 0
        self._rows = 0

    @property
    def height(self) -> int:
        """The height of the panel, which the prompt shares."""
        return self._rows + BOX_HEIGHT

    def update(
        self,
        rubric: Sequence[RubricItem],
        *,
        grades: Sequence[int | None],
        selected: int,
        size: Size,
        has_cursor: bool = True,
        has_transcript: bool = False,
    ) -> None:
        """Lay out `rubric`, and then the prompt in the remaining width."""
        self._width = _compute_rubric_width(rubric, width=size.width)
        lines: list[Line] = []
        self._item_by_line = []
        for index, item in enumerate(rubric):
            item_lines = _build_item_lines(
                item,
                grades[index],
                has_cursor=has_cursor and index == selected,
                width=self._width - BOX_WIDTH,
            )
            lines += item_lines
            self._item_by_line += [index] * len(item_lines)
        self._page.set_lines(lines)

        max_rows = self._panes.compute_max_prompt_rows(size, height_ratio=_TOP_HEIGHT_RATIO)
        prompt_ratio = _TRANSCRIPT_PROMPT_HEIGHT_RATIO if has_transcript else _TOP_HEIGHT_RATIO
        prompt_rows = self._panes.case.arrange_panels(
            width=size.width - self._width,
            max_rows=self._panes.compute_max_prompt_rows(size, height_ratio=prompt_ratio),
        )
        self._rows = min(max_rows, max(len(lines), prompt_rows))

        # Scroll just far enough to show the selected item.
        first_line = self._item_by_line.index(selected)
        end_line = first_line + self._item_by_line.count(selected)
        self._page.top = min(first_line, max(0, end_line - self._rows))

    def build_panel(self, title: str) -> Panel:
        return Panel(
            self._page, build_heading(title), weight=self._width, on_click=self._select_item_at
        )

    def _select_item_at(self, row: int) -> None:
        line = self._page.get_index_at(row)
        if line is not None:
            self._on_select(self._item_by_line[line])

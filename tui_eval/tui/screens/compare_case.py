"""One changed case of a comparison: its question above the old and new replies."""

from collections.abc import Callable
from dataclasses import replace

from tui_eval.analysis.comparison.cases import CaseComparison
from tui_eval.domain.reply import ReplyResult
from tui_eval.domain.suite import Run
from tui_eval.reports.comparison.changed_cases import (
    build_change_cell,
    format_case_name,
    format_scores,
    select_examples,
)
from tui_eval.reports.comparison.report import RunComparison
from tui_eval.reports.decision.headline import format_short_run_name
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, build_vertical_bindings
from tui_eval.tui.panes.pane import Pane
from tui_eval.tui.panes.pane_row import PaneRow
from tui_eval.tui.rendering.lines import Segment
from tui_eval.tui.rendering.pages import ListPage
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import BOX_HEIGHT, Frame, Size, View

_TOP_HEIGHT_RATIO = 0.35


class ChangedCaseView(View):
    title = "A changed case"

    def __init__(
        self,
        state: AppState,
        ui: UiState,
        *,
        comparison: RunComparison,
        change_list: ListPage,
        revealed: bool,
        on_close: Callable[[], None],
    ) -> None:
        """The cursor of `change_list` selects the change to show."""
        self._state = state
        self._comparison = comparison
        self._list = change_list
        self._on_close = on_close
        self._panes = PaneRow(state, ui, diffing=True)
        self._panes.revealed = revealed
        self._panes.focus = 1
        self._top_rows = 0

    @property
    def _change(self) -> CaseComparison:
        return self._comparison.changed_cases[self._list.cursor]

    def update(self, size: Size) -> None:
        old_result, new_result = select_examples(self._change, self._comparison.get_text_key)
        before = self._build_pane(self._comparison.old, old_result)
        after = self._build_pane(self._comparison.new, new_result)
        self._panes.update([before, after], width=size.width)
        self._top_rows = self._panes.case.arrange_panels(
            width=size.width,
            max_rows=self._panes.compute_max_prompt_rows(size, height_ratio=_TOP_HEIGHT_RATIO),
        )

    def _build_pane(self, run: Run, result: ReplyResult) -> Pane:
        screen = self._state.load_case_screen(result.case, repeat=result.repeat, run=run)
        return Pane(
            screen=screen,
            slot=next(slot for slot in screen.slots if slot.model == result.model),
            # The comparison lists only cases that are not blind.
            blind=False,
            run_label=format_short_run_name(run),
        )

    def build_frame(self, size: Size) -> Frame:
        change = self._change
        description = build_change_cell(change)
        position = f"{self._list.cursor + 1:,} of {len(self._comparison.changed_cases):,}"
        title = [
            Segment(format_case_name(change), TextStyle.BOLD),
            Segment(f" · {format_scores(change)} {description.text}", description.style),
            Segment(f" · {position}", TextStyle.DIM),
        ]
        prompt, *reference = self._panes.case.build_panels()
        return Frame(
            top=[replace(prompt, title=title), *reference],
            top_height=self._top_rows + BOX_HEIGHT,
            panes=self._panes.build_panels(),
        )

    def get_key_bindings(self) -> list[KeyBinding]:
        back = KeyBinding(["escape"], "back to the verdict", self._on_close, footer="back")
        return [
            *(self._panes.build_clear_search_bindings() or [back]),
            *build_vertical_bindings(self._list.scroll, "change", footer="change"),
            *self._panes.get_key_bindings(in_footer={"pane", "diff", "zoom"}),
            self._panes.build_search_binding(),
            *self._panes.case.get_key_bindings(),
        ]

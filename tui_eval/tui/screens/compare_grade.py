"""Grading two runs at once. Until `r`, nothing identifies the run or the model of a pane."""

from collections.abc import Callable
from dataclasses import replace

from tui_eval.domain.case import Case
from tui_eval.domain.text import format_count
from tui_eval.grading.queues.comparison import ComparisonQueue
from tui_eval.grading.screen import CaseScreen
from tui_eval.grading.session import GradingSession
from tui_eval.reports.comparison.text_diff import merge_versions
from tui_eval.reports.decision.headline import format_short_run_name
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, build_grade_bindings
from tui_eval.tui.panes.pane import Pane
from tui_eval.tui.rendering.lines import Segment
from tui_eval.tui.screens.grading_view import GradingView
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import Frame, Size

_SYSTEM_PROMPT_DIFF_HEADER = "Each reply had either the lines marked - or those marked +.\n"


class ComparisonGradeView(GradingView[ComparisonQueue]):
    title = "Grading two runs"

    def __init__(
        self,
        state: AppState,
        ui: UiState,
        session: GradingSession[ComparisonQueue],
        on_close: Callable[[], None],
    ) -> None:
        super().__init__(state, ui, session)
        self._queue = session.queue
        self._on_close = on_close
        self._blind_case = self._build_blind_case()

    def update(self, size: Size) -> None:
        if self._queue.run_screens[-1].position != self._position:
            self._blind_case = self._build_blind_case()
        super().update(size)

    def _build_blind_case(self) -> Case:
        """Return one case for all blind panes, so that no key shows a pane's own system prompt."""
        old, new = [screen.case for screen in self._queue.run_screens]
        if old.shared_system == new.shared_system:
            return new
        diff = merge_versions(old.shared_system, new.shared_system)
        return replace(new, default_system=_SYSTEM_PROMPT_DIFF_HEADER + diff)

    def _build_pane(self, screen: CaseScreen, index: int, *, blind: bool) -> Pane:
        reply = self._queue.replies[index]
        annotations = []
        if len(screen.slots) == 1:
            annotations.append(Segment("all replies on this screen are identical", TextStyle.DIM))
        if note := self._queue.load_note(reply.hashes):
            annotations.append(Segment(f"note: {note}", TextStyle.ACCENT))
        slot = screen.slots[index]
        if blind:
            screen = replace(screen, case=self._blind_case)
            return Pane(screen=screen, slot=slot, blind=True, annotations=annotations)
        run_names = [format_short_run_name(source.screen.run) for source in reply.sources]
        source = reply.sources[0]
        return Pane(
            screen=replace(source.screen, notes=[]),
            slot=replace(slot, model=source.slot.model),
            blind=False,
            run_label=" = ".join(dict.fromkeys(run_names)),
            annotations=annotations,
        )

    def build_frame(self, size: Size) -> Frame:
        screens = format_count(self._queue.remaining_screen_count, "screen")
        status = f"Both runs, mixed · {screens} left"
        old, new = self._queue.run_screens
        if old.case.shared_system != new.case.shared_system:
            status += " · p shows the two system prompts"
        return replace(super().build_frame(size), status=[Segment(status, TextStyle.DIM)])

    def _edit_selected_note(self) -> None:
        """A pane can stand for a reply of each run, and both get the note."""
        reply_hashes = self._queue.replies[self._session.pane_index].hashes
        self._panes.actions.edit_note(
            self._panes.get_focused_pane().slot.label,
            reply_hashes,
            self._queue.load_note(reply_hashes),
        )

    def _close_at_end(self, binding: KeyBinding) -> KeyBinding:
        """Wrap the action of `binding` to return to the verdict if it leaves nothing selected."""

        def run_action() -> None:
            try:
                binding.action()
            finally:
                if self._session.end_reason:
                    self._on_close()

        return replace(binding, action=run_action)

    def get_key_bindings(self) -> list[KeyBinding]:
        scale = self._queue.run_screens[-1].run.settings.scale
        note_binding, *pane_bindings = self._panes.get_key_bindings(in_footer={"note", "pane"})
        back_binding = KeyBinding(
            ["escape"], "back to the verdict", self._on_close, footer="verdict"
        )
        skip_binding = KeyBinding(
            ["s", "S"], "skip this screen for now", self._session.go_to_next_screen
        )
        return [
            *map(self._close_at_end, build_grade_bindings(self._save_grade, scale=scale)),
            *(self._panes.build_clear_search_bindings() or [back_binding]),
            self._build_undo_binding("undo, as far back as the start of this comparison"),
            self._close_at_end(self._build_remaining_panes_binding()),
            self._build_last_note_binding(),
            self._close_at_end(skip_binding),
            *self._build_item_bindings(),
            replace(note_binding, action=self._edit_selected_note),
            *pane_bindings,
            self._panes.build_search_binding(),
            *self._panes.case.get_key_bindings(),
        ]

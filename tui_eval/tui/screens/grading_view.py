"""What the views of one run and of two runs share: a rubric beside the prompt, and grading keys."""

from abc import abstractmethod
from dataclasses import replace
from typing import Generic

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.text import format_one_line
from tui_eval.grading.screen import CaseScreen
from tui_eval.grading.session import GradingSession, QueueT
from tui_eval.tui.input.keys import KeyBinding, build_vertical_bindings
from tui_eval.tui.panes.pane import Pane
from tui_eval.tui.panes.pane_row import PaneRow
from tui_eval.tui.screens.rubric_panel import RubricPanel, format_grade
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import Frame, Size, View


class GradingView(View, Generic[QueueT]):
    def __init__(self, state: AppState, ui: UiState, session: GradingSession[QueueT]) -> None:
        self._state = state
        self._ui = ui
        self._session = session
        self._panes = PaneRow(state, ui, on_focus=self._select_pane)
        self._rubric = RubricPanel(self._panes, on_select=self._select_item)
        self._position: tuple[int, int] | None = None

    # Updating and drawing

    @abstractmethod
    def _build_pane(self, screen: CaseScreen, index: int, *, blind: bool) -> Pane:
        """Return the pane of the slot at `index`, without its grades."""

    def update(self, size: Size) -> None:
        session = self._session
        screen = session.screen
        if screen is None:
            self._panes.clear()
            return
        if screen.position != self._position:
            # A new screen starts blind.
            self._position = screen.position
            self._panes.revealed = False
        panes = [self._build_graded_pane(screen, index) for index in session.visible_pane_indexes]
        self._panes.focus = session.visible_pane_indexes.index(session.pane_index)
        self._panes.update(panes, width=size.width)
        self._rubric.update(
            screen.case.rubric,
            grades=screen.list_grades(screen.slots[session.pane_index].reply_hash),
            selected=session.item_index,
            size=size,
            has_cursor=not session.end_reason,
            has_transcript=any(pane.has_steps for pane in panes),
        )

    def _build_graded_pane(self, screen: CaseScreen, index: int) -> Pane:
        session = self._session
        slot = screen.slots[index]
        has_cursor = index == session.pane_index and not session.end_reason
        grades = screen.list_grades(slot.reply_hash) if slot.gradable else []
        caption = [
            format_grade(grade, has_cursor=has_cursor and item == session.item_index)
            for item, grade in enumerate(grades)
        ]
        blind = self._panes.blinding.should_hide_while_grading()
        pane = self._build_pane(screen, index, blind=blind)
        return replace(pane, caption=caption, dimmed=None not in grades and not has_cursor)

    def build_frame(self, size: Size) -> Frame:
        panels = self._panes.build_panels()
        rubric_title = f"Rubric for {self._panes.get_focused_pane().name}"
        if self._session.end_reason:
            panels = [replace(panel, focused=False) for panel in panels]
            rubric_title = "Rubric"
        return Frame(
            top=[*self._panes.case.build_panels(), self._rubric.build_panel(rubric_title)],
            top_height=self._rubric.height,
            panes=panels,
        )

    # Actions

    def _select_pane(self, index: int) -> None:
        self._session.select(self._session.visible_pane_indexes[index], self._session.item_index)

    def _select_item(self, item: int) -> None:
        self._session.select(self._session.pane_index, item)

    def _save_grade(self, grade: int) -> None:
        saved = self._session.grade(grade)
        item = format_one_line(saved.target.item, 40)
        self._ui.show_success(f"saved {grade} for {saved.pane_label}: {item}")

    def _list_hidden_remaining_panes(self) -> list[str]:
        """Return the names of the panes that `=` would grade and that are not visible."""
        screen = self._session.screen
        slots = screen.slots if screen else []
        labels = {slots[index].label for index in self._session.list_remaining_panes()}
        return [pane.name for pane in self._panes.list_hidden_panes() if pane.slot.label in labels]

    def _grade_remaining_panes(self) -> None:
        if names := self._list_hidden_remaining_panes():
            raise ActionRejectedError(
                f"= cannot grade hidden panes: {', '.join(names)}. > shows more panes."
            )
        grade, labels = self._session.grade_remaining_panes()
        self._ui.show_success(f"saved {grade} for {', '.join(labels)} too")

    def _undo(self) -> None:
        self._session.undo()
        self._ui.show_success("undone")

    def _edit_last_graded_note(self) -> None:
        saved = self._session.last_saved
        if saved is None:
            raise ActionRejectedError(
                "No reply was just graded. n writes a note on the selected one."
            )
        self._panes.actions.edit_note(
            f"{saved.pane_label}, {saved.target.case} (just graded)",
            saved.reply_hashes,
            self._session.queue.load_note(saved.reply_hashes),
        )

    # Key bindings. Each view puts them in its own order.

    def _build_remaining_panes_binding(self) -> KeyBinding:
        is_useful = self._session.list_remaining_panes() and not self._list_hidden_remaining_panes()
        return KeyBinding(
            ["="],
            "give the grade just typed to the same item in the remaining panes",
            self._grade_remaining_panes,
            footer="rest" if is_useful else "",
            saves_grade=True,
            summary="same grade for other panes",
        )

    def _build_undo_binding(self, title: str) -> KeyBinding:
        return KeyBinding(["u"], title, self._undo, footer="undo", summary="undo")

    def _build_last_note_binding(self) -> KeyBinding:
        return KeyBinding(
            ["N"],
            "write a note on the reply just graded",
            self._edit_last_graded_note,
            opens_editor=True,
            is_secondary=True,
        )

    def _build_item_bindings(self) -> list[KeyBinding]:
        return build_vertical_bindings(
            lambda step: self._session.move_cursor(item_offset=step), "rubric item"
        )

"""The Grade view: blind grading of the open run."""

from dataclasses import replace
from functools import partial

from tui_eval.domain.case import RubricItem
from tui_eval.domain.text import format_one_line
from tui_eval.grading.earlier_grades import EarlierGrade
from tui_eval.grading.queues.base import EndReason
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.screen import CaseScreen
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, build_grade_bindings, build_step_bindings
from tui_eval.tui.panes.pane import Pane, get_reply_outline
from tui_eval.tui.rendering.lines import SPACE, Line, Segment
from tui_eval.tui.screens.grading_view import GradingView
from tui_eval.tui.screens.rubric_panel import format_grade
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import CursorPosition, Frame, Size, build_notice_frame

_END_MESSAGES = {
    EndReason.ALL_GRADED: "Everything is graded. Enter shows the decision.",
    EndReason.ONLY_SKIPPED: "Only the replies that you skipped are left. Enter returns to them.",
    EndReason.WAITING: "Waiting for the next case's replies.",
    EndReason.DECIDED: "Settled: you can stop. Enter reveals the decision; w continues.",
    EndReason.BLOCKED: "Only lost replies could settle this. Enter reveals how; w continues.",
    EndReason.CONFLICT: (
        "Another window is grading under your name. Enter selects the next ungraded reply."
    ),
}
_NOTHING_TO_GRADE = "No reply in this run has a rubric to grade. Enter shows the decision."
_MAX_FOLDED_LINES = 3


class GradeView(GradingView[RunQueue]):
    title = "Grade"

    def __init__(self, state: AppState, ui: UiState) -> None:
        super().__init__(state, ui, state.session)
        self._queue = state.session.queue
        self._end_message = ""

    # Updating

    def handle_tick(self) -> None:
        session = self._session
        may_have_more = session.end_reason in (
            EndReason.WAITING,
            EndReason.ALL_GRADED,
            EndReason.BLOCKED,
        )
        if may_have_more and not self._ui.prompt:
            session.go_to_next_screen()
        self._queue.poll_tracker()

    def update(self, size: Size) -> None:
        previous_position = self._position
        super().update(size)
        session = self._session
        if self._position != previous_position and session.screen and _is_large(session.screen):
            self._state.prefetch_next_screen(get_reply_outline)
        self._end_message = _END_MESSAGES[session.end_reason] if session.end_reason else ""
        is_empty = session.screen is None and session.end_reason is EndReason.ALL_GRADED
        if is_empty and not self._state.has_replies_to_grade():
            self._end_message = _NOTHING_TO_GRADE

    def _build_pane(self, screen: CaseScreen, index: int, *, blind: bool) -> Pane:
        session = self._session
        slot = screen.slots[index]
        annotations = []
        if letters := slot.failure_letters:
            text = f"that is true only of {', '.join(letters)}"
            annotations.append(Segment(text, TextStyle.WARNING))
        if index == session.pane_index and not session.end_reason:
            item = screen.case.rubric[session.item_index]
            earlier = session.earlier_grades.get((slot.reply_hash, item.text))
            if earlier and screen.list_grades(slot.reply_hash)[session.item_index] is None:
                annotations.append(_format_earlier_grade(earlier, item))
        if carried := _format_source_runs_notice(screen, slot.reply_hash):
            annotations.append(Segment(carried, TextStyle.DIM))
        return Pane(screen=screen, slot=slot, blind=blind, annotations=annotations)

    # Drawing

    def build_frame(self, size: Size) -> Frame:
        screen = self._session.screen
        if screen is None:
            return build_notice_frame(self.title, self._end_message)
        return replace(
            super().build_frame(size),
            folded=self._build_folded_lines(screen),
            status=self._build_status(),
        )

    def _build_folded_lines(self, screen: CaseScreen) -> list[Line]:
        """Return a line for each folded reply. A pane would suggest that it needs a grade."""
        blind = self._panes.blinding.should_hide_while_grading()
        folded = sorted(self._session.collapsed_pane_indexes)
        lines = []
        for index in folded[:_MAX_FOLDED_LINES]:
            pane = Pane(screen=screen, slot=screen.slots[index], blind=blind)
            lines.append(_build_folded_line(pane, self._state.grader))
        if len(folded) > _MAX_FOLDED_LINES:
            omitted_count = len(folded) - _MAX_FOLDED_LINES + 1
            text = f" {omitted_count} more replies need no grade. Press a to show them."
            lines[-1] = [Segment(text, TextStyle.DIM)]
        return lines

    def _build_status(self) -> Line:
        if self._session.end_reason:
            return [Segment(self._end_message, TextStyle.ACCENT | TextStyle.BOLD)]
        if self._queue.early_stopping_tracker.is_settled:
            return [Segment("This suite is settled, so you may stop.", TextStyle.DIM)]
        return [] if self._session.last_saved else self._build_caption_legend()

    def _build_caption_legend(self) -> Line:
        """Explain the grades on the bottom border of a pane, and any count in a title."""
        pane = self._panes.get_focused_pane()
        text = "grades by rubric item (▸ is next, · has none)"
        if any(slot.identical_repeat_count > 1 for slot in pane.screen.slots):
            text += "   ×N identical repeats"
        caption = " ".join(segment.text for segment in pane.caption)
        return [Segment(f"{caption} ", TextStyle.ACCENT), Segment(text, TextStyle.DIM)]

    # Actions

    def get_cursor_position(self) -> CursorPosition | None:
        position = self._panes.get_cursor_position()
        return replace(position, item=self._session.item_index) if position else None

    def set_cursor_position(self, position: CursorPosition) -> None:
        repeat = min(position.repeat, self._state.run.settings.repeats)
        self._session.show(self._queue.load_reply(position.case_id, repeat, position.model))
        self._select_item(position.item)

    def _resume_grading(self) -> None:
        end = self._session.end_reason
        if end is EndReason.ALL_GRADED:
            self._ui.view_name = "Decision"
        elif end in (EndReason.DECIDED, EndReason.BLOCKED):
            # The decision includes cases in which cleared rivals were never graded.
            self._ui.decision_revealed = True
            self._ui.view_name = "Decision"
        else:
            if end is EndReason.ONLY_SKIPPED:
                self._queue.skipped.clear()
            self._queue.reset_search()
            self._session.go_to_next_screen()

    def _toggle_until_decided(self) -> None:
        self._queue.toggle_until_decided()
        self._session.go_to_next_screen()
        if self._queue.until_decided:
            self._ui.set_status_message(
                "Cleared rivals are hidden, and grading ends once this suite is settled."
            )
        else:
            self._ui.set_status_message("Grading every reply.")

    def get_key_bindings(self) -> list[KeyBinding]:
        session = self._session
        in_footer = {"note", "pane"} if self._panes.list_hidden_panes() else {"note"}
        note_binding, *pane_bindings = self._panes.get_key_bindings(in_footer=in_footer)
        return [
            *build_grade_bindings(self._save_grade, scale=self._state.run.settings.scale),
            self._build_remaining_panes_binding(),
            KeyBinding(
                ["y"],
                "keep your earlier grade of this same text",
                lambda: self._save_grade(session.find_earlier_grade()),
                footer="keep" if session.earlier_grades else "",
                saves_grade=True,
                is_secondary=True,
            ),
            KeyBinding(
                ["a"],
                "show all replies, also those that need no grade",
                session.unfold_all,
                footer="all" if session.collapsed_pane_indexes else "",
                is_secondary=True,
            ),
            self._build_undo_binding("undo, as far back as you like"),
            note_binding,
            self._build_last_note_binding(),
            KeyBinding(["s"], "skip this reply for now", session.skip),
            KeyBinding(
                ["S"],
                "skip this screen for now",
                partial(session.skip, whole_screen=True),
                is_secondary=True,
            ),
            *self._build_item_bindings(),
            *build_step_bindings(
                lambda step: session.show(self._queue.load_adjacent(step)),
                "[]",
                "screen, to change a grade",
                summary="previous/next screen",
            ),
            KeyBinding(
                ["enter"],
                "back to what is ungraded; at the end, to the decision",
                self._resume_grading,
                summary="go to what is ungraded",
            ),
            KeyBinding(
                ["w"],
                "grade only until this suite is settled, or everything",
                self._toggle_until_decided,
                summary="stop early, or grade all",
            ),
            *pane_bindings,
            self._panes.build_search_binding(),
            *self._panes.build_clear_search_bindings(),
            *self._panes.case.get_key_bindings(),
        ]


def _format_source_runs_notice(screen: CaseScreen, reply_hash: str) -> str:
    run_ids = screen.list_source_runs(reply_hash)
    return "carried from run " + ", ".join(map(str, run_ids)) if run_ids else ""


def _format_earlier_grade(earlier: EarlierGrade, item: RubricItem) -> Segment:
    text = f'y keeps your {earlier.grade}: "{earlier.label}" for this text in run {earlier.run_id}'
    if earlier.item != item.text:
        text += f', on "{earlier.item}"'
    return Segment(text, TextStyle.ACCENT)


def _build_folded_line(pane: Pane, grader: str) -> Line:
    line = [Segment(f" {pane.name} ", TextStyle.BOLD)]
    if not pane.slot.gradable:
        line.append(Segment("the call failed" if pane.reply else "no reply", TextStyle.DIM))
        return line
    reply_hash = pane.slot.reply_hash
    grades = pane.screen.list_grades(reply_hash)
    line.append(Segment("skipped" if None in grades else "graded", TextStyle.DIM))
    for grade in grades:
        line += [SPACE, format_grade(grade)]
    if carried := _format_source_runs_notice(pane.screen, reply_hash):
        line.append(Segment(f" · {carried}", TextStyle.DIM))
    if note := pane.screen.get_note(reply_hash, grader):
        line.append(Segment(f" · note: {format_one_line(note, 40)}", TextStyle.ACCENT))
    line.append(Segment(f" · {format_one_line(pane.text, 300)}", TextStyle.DIM))
    return line


def _is_large(screen: CaseScreen) -> bool:
    """Return whether screens like `screen` may take longer to load than a key press allows."""
    replies = [slot.reply for slot in screen.slots if slot.reply]
    has_steps = not all(reply.transcript.is_single_call for reply in replies)
    return has_steps or bool(screen.case.attachments)

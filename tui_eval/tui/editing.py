"""Editing the suite on screen: its keys, the external editor, confirmations, and the new run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import monotonic

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.suite import RunSource
from tui_eval.domain.text import format_count
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, KeyDebouncer
from tui_eval.tui.rendering.lines import Segment
from tui_eval.tui.rubric_editing import pick_rubric_edit
from tui_eval.tui.screens.notes import NotesView
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.edit_results import (
    EditApplied,
    EditTarget,
    FoundTargets,
    NeedsConsent,
    NothingChanged,
    SuiteErrorResult,
)
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import CursorPosition
from tui_eval.tui.widgets.overlays import Dialog, Picker, open_picker

# An editor that exits within this time is assumed to have detached into a window.
EDITOR_DETACH_SECONDS = 1.0
# Most suites load within this time. Waiting for it keeps the key typed after `e`.
_SUITE_READ_TIMEOUT_SECONDS = 0.5

_CASE_VIEWS = ("Run", "Grade", "Failures")
_DEBOUNCED_KEYS = {"u", "*"}
_APPLY_LATER_HINT = 'To apply it later, press Ctrl+P and choose "apply".'


class EditWorkflow:
    def __init__(
        self, state: AppState, ui: UiState, get_position: Callable[[], CursorPosition | None]
    ) -> None:
        """`get_position` returns the cursor position of the current view."""
        self._state = state
        self._ui = ui
        self._editing = state.editing
        self._get_position = get_position
        self._debouncer = KeyDebouncer()
        self._last_subject = ""
        # Reasons typed for drops that were then rejected, keyed by the case's question.
        self._draft_drop_reasons: dict[str, str] = {}
        self._editor_may_be_open = False
        self._step_message: Segment | None = None
        self._applied_edit: EditApplied | None = None

    # Key bindings

    def get_key_bindings(self) -> list[KeyBinding]:
        """Return the editing bindings, which take precedence over the view's."""
        if self._ui.view_name not in _CASE_VIEWS or self._ui.subview:
            return []
        has_suite = self._state.run.source == RunSource.RUN
        edit_binding = KeyBinding(
            ["e"],
            "edit this case in $EDITOR, and apply the change",
            self._edit_case,
            footer="edit" if has_suite else "",
            summary="edit this case in $EDITOR",
        )
        if self._state.run.source == RunSource.IMPORT:
            edit_binding = KeyBinding(["e"], "edit the rubric", self._edit_imported_rubric)
        bindings = [
            edit_binding,
            KeyBinding(
                ["*"],
                "keep this reply as the case's reference",
                self._keep_reference,
                is_secondary=True,
            ),
            KeyBinding(
                ["X"],
                "drop this case from the suite, with a reason",
                self._prompt_drop_reason,
                opens_editor=True,
                is_secondary=True,
            ),
        ]
        if self._editing.can_undo:
            undo = KeyBinding(
                ["u"], "undo the edit just made", self._editing.undo_last_edit, footer="undo"
            )
            bindings.append(undo)
        if self._count_keepable_grades():
            keep_all = KeyBinding(
                ["Y"],
                "keep all your earlier grades of this screen's replies",
                self._keep_earlier_grades,
                footer="keep all",
                saves_grade=True,
                summary="keep all your earlier grades",
            )
            bindings.append(keep_all)
        return bindings

    def build_palette_bindings(self) -> list[KeyBinding]:
        if self._state.run.source != RunSource.RUN:
            return []
        return [
            KeyBinding([], "apply the suite's changes, made outside the app", self._apply_changes),
            KeyBinding(
                [],
                "take back an edit: a drop, a kept reference, an added case or rubric item",
                self._pick_edit_to_undo,
            ),
        ]

    def reject_if_typed_ahead(self, binding: KeyBinding) -> None:
        """Reject a `binding` that answers a dialog or changes data right after a screen change."""
        is_answer = isinstance(self._ui.overlay, Dialog)
        changes_data = binding.saves_grade or not _DEBOUNCED_KEYS.isdisjoint(binding.keys)
        if not is_answer and not changes_data:
            return
        editing = self._editing
        is_blocked = editing.blocks_grading if binding.saves_grade else editing.is_applying
        if is_blocked:
            self._debouncer.restart()
            raise ActionRejectedError("Key ignored: the edit is being applied.")
        self._debouncer.reject_if_recent()

    # Actions

    def _select_current_case(self) -> CursorPosition:
        self._editing.require_suite()
        position = self._get_position()
        if position is None:
            raise ActionRejectedError("No case is selected.")
        self._editing.case_id = position.case_id
        return position

    def _keep_reference(self) -> None:
        position = self._select_current_case()
        session = self._state.started_session
        if self._ui.view_name == "Grade" and session and session.end_reason:
            raise ActionRejectedError("No reply is selected. An arrow key selects one.")
        screen = self._state.load_case_screen(position.case_id, repeat=position.repeat)
        reference = ""
        for slot in screen.slots:
            if slot.model == position.model and slot.reply and slot.gradable:
                reference = slot.reply.completion.answer.strip()
        if not reference:
            raise ActionRejectedError("The selected reply has no text to use as the reference.")
        if reference == screen.case.reference:
            raise ActionRejectedError("This is already the reference.")
        self._editing.keep_reference(screen.case, reference=reference)

    def _prompt_drop_reason(self) -> None:
        position = self._select_current_case()
        case = self._state.load_case_screen(position.case_id, repeat=position.repeat).case

        def drop(reason: str) -> None:
            if not reason:
                raise ActionRejectedError("A reason is required to drop this case. Esc cancels.")
            self._draft_drop_reasons[case.question] = reason
            self._editing.drop_case(case, reason=reason)

        self._ui.prompt = TextPrompt(
            label=f"Why drop {case.id}",
            text=self._draft_drop_reasons.get(case.question, ""),
            on_submit=drop,
            submits_on_quit=False,
        )

    def _keep_earlier_grades(self) -> None:
        count = self._state.session.keep_earlier_grades()
        self._ui.show_success(f"kept {format_count(count, 'grade')}")

    def _pick_edit_to_undo(self) -> None:
        edits = self._editing.list_recorded_edits()
        if not edits:
            raise ActionRejectedError("This suite has no recorded edits to undo.")
        open_picker(
            self._ui,
            "Take back",
            [recorded.edit.description for recorded in edits],
            lambda index: self._editing.undo_edit(edits[index]),
        )

    def _edit_case(self, case_id: str = "") -> None:
        """Open the editor at `case_id`, which defaults to the selected case."""
        if case_id:
            self._editing.case_id = case_id
        elif position := self._get_position():
            self._editing.case_id = position.case_id
        self._ui.close_overlay()
        self._editing.find_targets()
        self._editing.wait(_SUITE_READ_TIMEOUT_SECONDS)
        self.show_result()

    def _edit_imported_rubric(self) -> None:
        position = self._get_position()
        case_id = position.case_id if position else self._state.get_case_at(0)
        pick_rubric_edit(self._state, self._ui, case_id=case_id)

    def _apply_changes(self) -> None:
        self._ui.close_overlay()
        self._editor_may_be_open = False
        self._editing.apply_changes()

    # External editor

    def _choose_target(self, targets: list[EditTarget], *, workbook: str = "") -> None:
        self._ui.close_overlay()
        if len(targets) == 1 and not workbook:
            self._open_editor(targets[0])
            return
        targets = sorted(targets, key=lambda target: target.subject != self._last_subject)

        def pick(index: int) -> None:
            self._last_subject = targets[index].subject
            self._open_editor(targets[index])

        self._ui.overlay = Picker(
            self._ui,
            "Edit",
            [f"{target.subject}: {target.name}:{target.line}" for target in targets],
            pick,
        )
        if workbook:
            notice = f"Its row is in {workbook}: change that in your spreadsheet."
            self._ui.set_status_message(f"{notice} {_APPLY_LATER_HINT}", TextStyle.WARNING)

    def _open_editor(self, target: EditTarget) -> None:
        opened_at = monotonic()
        try:
            self._ui.terminal.open_editor(target.path, line=target.line)
        finally:
            self._debouncer.restart()
        seconds_open = monotonic() - opened_at
        self._apply_changes()
        self._editor_may_be_open = seconds_open < EDITOR_DETACH_SECONDS

    # Results

    def show_result(self) -> None:
        """Show the result of the last edit step, unless a prompt or an overlay is open."""
        if self._ui.prompt or self._ui.overlay:
            return
        result = self._editing.take_result()
        if result is None:
            return
        self._ui.message = None
        self._debouncer.restart()
        match result:
            case FoundTargets():
                self._choose_target(result.targets, workbook=result.workbook)
            case SuiteErrorResult():
                self._show_suite_error(result)
            case NeedsConsent():
                self._show_confirmation(result)
            case NothingChanged():
                self._show_no_change(result)
            case EditApplied():
                self._show_applied_edit(result)

    def _show_suite_error(self, error: SuiteErrorResult) -> None:
        edit_binding = KeyBinding(
            ["e"],
            "edit at this error",
            partial(self._choose_target, error.targets),
            footer="edit there",
        )
        self._ui.overlay = Dialog(
            self._ui,
            "The suite was not applied",
            error.message,
            [edit_binding, self._build_apply_binding(footer="check again")],
            cancel_message=(
                f"The run is unchanged, and your file changes are kept. {_APPLY_LATER_HINT}"
            ),
        )

    def _show_confirmation(self, question: NeedsConsent) -> None:
        def confirm() -> None:
            self._ui.close_overlay()
            self._editing.confirm_edit(question)

        answers = [
            KeyBinding(["y"], "confirm", confirm, footer="yes"),
            KeyBinding(
                ["e"],
                "edit again",
                partial(self._edit_case, question.intent.case_id),
                footer="edit again",
            ),
        ]
        self._ui.overlay = Dialog(
            self._ui,
            question.title,
            question.text,
            answers,
            cancel_message=f"The edit is saved, but not applied. {_APPLY_LATER_HINT}",
            on_cancel=partial(self._editing.decline_edit, question),
        )

    def _show_no_change(self, result: NothingChanged) -> None:
        if result.intent.summary:
            self._ui.show_success(f"{result.intent.summary}")
        elif self._editor_may_be_open:
            self._ui.overlay = Dialog(
                self._ui,
                "Nothing has changed yet",
                "If your editor has opened a window, save the file there, and press Enter.",
                [self._build_apply_binding(footer="apply")],
                cancel_message=f"Nothing has changed. {_APPLY_LATER_HINT}",
            )
        else:
            self._ui.set_status_message("Nothing has changed, so there is no new run.")

    def _build_apply_binding(self, *, footer: str) -> KeyBinding:
        return KeyBinding(["enter"], footer, self._apply_changes, footer=footer)

    def _show_applied_edit(self, applied: EditApplied) -> None:
        ui = self._ui
        revised = applied.revised
        position = self._map_position_to_new_run(applied)
        self._editing.open_revised_run(applied)
        if not isinstance(ui.subview, NotesView):
            ui.subview = None
        is_requested = position and position.case_id == applied.intent.case_id
        can_grade = position and ui.view_name == "Grade" and self._has_rubric(position)
        if is_requested and not can_grade:
            ui.view_name = "Run"
        if position and ui.view_name == "Grade":
            if not can_grade:
                position = None
            elif position.case_id in revised.pending_cases:
                self._state.session.queue.wait_for_screen(
                    position.case_id, repeat=position.repeat, item=position.item
                )
                self._state.session.clear_screen()
                position = None
        ui.requested_position = position
        if applied.intent.summary:
            self._draft_drop_reasons.clear()
        self._applied_edit = applied

    @property
    def has_applied_edit(self) -> bool:
        """Whether an edit has just created the open run."""
        return self._applied_edit is not None

    def show_step_status(self) -> None:
        """Show the running edit step in the status bar, unless it has another message."""
        ui = self._ui
        status = self._editing.status
        if status and ui.message in (None, self._step_message):
            ui.set_status_message(status, TextStyle.DIM)
            self._step_message = ui.message

    def show_edit_result(self) -> None:
        """Report the applied edit.

        Call it after moving the cursor, which selects the keepable grades.
        """
        applied = self._applied_edit
        if applied is None:
            return
        self._applied_edit = None
        revised = applied.revised
        sentences = [f"✓ {applied.intent.summary or 'applied'}."]
        if revised.execution:
            calls = format_count(revised.execution.progress.total, "call")
            sentences.append(f"This is run {revised.run.id}, with {calls} scheduled.")
        else:
            sentences.append(f"This is run {revised.run.id}.")
        if count := self._count_keepable_grades():
            sentences.append(
                f"Y keeps the {format_count(count, 'grade')} that you gave here before."
            )
        if self._editing.can_undo and applied.intent.is_undo:
            sentences.append(f"Another u undoes: {self._editing.next_undo_title}.")
        elif self._editing.can_undo:
            sentences.append("u undoes the edit.")
        sentences += [f"Warning: {warning}" for warning in applied.warnings]
        self._ui.set_status_message(
            " ".join(sentences), TextStyle.WARNING if applied.warnings else TextStyle.ACCENT
        )

    def _count_keepable_grades(self) -> int:
        session = self._state.started_session
        if session is None or self._ui.view_name != "Grade":
            return 0
        return len(session.list_keepable_grades())

    def _has_rubric(self, position: CursorPosition) -> bool:
        return bool(self._state.load_case_screen(position.case_id, repeat=0).case.rubric)

    def _map_position_to_new_run(self, applied: EditApplied) -> CursorPosition | None:
        state = self._state
        revised = applied.revised
        run = revised.run
        position = self._get_position() if state.run.id == revised.earlier.id else None
        if position and position.case_id in revised.moved_cases:
            position = replace(position, case_id=revised.moved_cases[position.case_id])
        requested_case_id = applied.intent.case_id
        is_other_case = position is None or position.case_id != requested_case_id
        if requested_case_id and is_other_case and state.has_case(requested_case_id, run=run):
            return CursorPosition(case_id=requested_case_id)
        if position is None:
            return None
        if not state.has_case(position.case_id, run=run):
            if self._ui.view_name == "Grade":
                return None
            case_index = min(state.get_case_position(position.case_id), run.case_count - 1)
            return CursorPosition(case_id=state.get_case_at(case_index, run=run))
        position = replace(position, repeat=min(position.repeat, run.settings.repeats))
        if position.case_id in revised.reordered_cases and self._state.has_rubric():
            # Following the model to its new pane would unblind that pane.
            return replace(position, model="", item=0)
        return position

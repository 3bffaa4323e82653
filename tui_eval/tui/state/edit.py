"""Edit the open run's suite, one step at a time, each on a thread.

The loader and the runner are slow to import, so the first step that needs them does that.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Protocol

from tui_eval.domain.case import Case
from tui_eval.domain.errors import ActionRejectedError, InputError, StoreError
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Run, RunOptions, RunSource
from tui_eval.domain.text import Json, format_one_line
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.session import GradingSession
from tui_eval.process import tuning
from tui_eval.runner.background import BackgroundRunner
from tui_eval.storage import edits, runs
from tui_eval.storage.database import Store
from tui_eval.tui.state.edit_results import (
    EditApplied,
    EditIntent,
    EditResult,
    EditTarget,
    FoundTargets,
    NeedsConsent,
    NothingChanged,
    SuiteErrorResult,
)
from tui_eval.tui.state.loader import Loader

if TYPE_CHECKING:
    from tui_eval.runner.edits import Revision
    from tui_eval.services.imported_rubric import RubricsByCase
    from tui_eval.suite.edits.file import Edit
    from tui_eval.suite.edits.recording import RecordedEdit, Recording
    from tui_eval.suite.edits.source_locations import FileLocation
    from tui_eval.suite.loader import LoadedSuite

_NO_SUITE_FILE = {
    RunSource.IMPORT: "These replies were imported, so there is no suite file to edit.",
    RunSource.DEMO: "The demo has no suite file to edit. To start your own: tui-eval init",
    RunSource.ASK: "An ask has no suite file to edit.",
}
_STILL_APPLYING = "The last edit is still being applied."
_STATUS_OPENING = "Finding this case in the suite…"
_STATUS_READING = "Reading the suite…"
_STATUS_STORING = "Applying the edit…"
_STATUS_WAITING = "Waiting for the calls in flight, and then applying the edit…"
# A grade that is typed this soon after a step starts was meant for the screen that follows it.
TYPE_AHEAD_SECONDS = 1.0
# Writing more replies than this holds the database's lock for longer than a grade waits for it.
_MAX_REPLIES_WRITTEN_WHILE_GRADING = 10_000


@dataclass(frozen=True)
class _StepContext:
    """The state of the app that a step needs, captured when the step starts."""

    # The connection of the step's thread.
    store: Store
    run: Run
    live_calls: BackgroundRunner | None


@dataclass(frozen=True)
class _UndoEntry:
    title: str
    start_undo: Callable[[], None]
    # None for an edit of an imported run, which has no edits file.
    edit: "Edit | None" = None
    created_at: float = field(default_factory=monotonic)


class EditableState(Protocol):
    """The part of the application's state that an edit reads and changes."""

    store: Store
    run: Run
    loader: Loader

    @property
    def calls(self) -> BackgroundRunner | None: ...

    @property
    def has_live_calls(self) -> bool: ...

    @property
    def is_calling(self) -> bool: ...

    @property
    def started_session(self) -> GradingSession[RunQueue] | None: ...

    def reload_run(self) -> None: ...

    def open_edited_run(self, run: Run, *, calls: BackgroundRunner | None) -> None: ...


class SuiteEditing:
    def __init__(self, state: EditableState) -> None:
        self._state = state
        self._step: Future[EditResult | None] | None = None
        # The monotonic time until which the current step rejects grades.
        self._grading_blocked_until = 0.0
        self._is_closed = False
        # The suite path and name of each Python check that the user has approved.
        self._approved_programs: set[tuple[str, str]] = set()
        # The edits that `u` can undo, and the session's grade count when the last one was made.
        self._undo_stack: list[_UndoEntry] = []
        self._grade_count_at_edit = 0
        # The status message of the current step. It is empty during cleanup.
        self.status = ""
        # The text of the warnings that the user has seen.
        self.shown_warnings = ""
        # The id of the selected case.
        self.case_id = ""

    # Steps

    @property
    def is_busy(self) -> bool:
        return self._step is not None

    @property
    def is_opening_editor(self) -> bool:
        return self.status == _STATUS_OPENING

    @property
    def is_applying(self) -> bool:
        return bool(self.status) and self.status != _STATUS_WAITING

    @property
    def blocks_grading(self) -> bool:
        """Grading goes on during a long step, and the new run finds those grades by reply hash."""
        return self.is_applying and monotonic() < self._grading_blocked_until

    def wait(self, seconds: float | None = None) -> None:
        if self._step:
            wait([self._step], timeout=seconds)

    def take_result(self) -> EditResult | None:
        """Return the result of a finished step, or raise its error."""
        step = self._step
        if step is None or not step.done():
            return None
        self._step = None
        self.status = ""
        result = step.result()
        if result is None:
            self._state.reload_run()
        return result

    def begin_closing(self) -> None:
        """Stop storing new runs, since their calls would never be made."""
        self._is_closed = True

    def close(self) -> None:
        """Wait for the current step, so that an edit that is being recorded is finished."""
        self.begin_closing()
        self.wait()

    def require_suite(self) -> None:
        state = self._state
        run = state.run
        if run.source in _NO_SUITE_FILE:
            raise ActionRejectedError(_NO_SUITE_FILE[run.source])
        if not os.path.isabs(run.path) or not os.path.isfile(run.path):  # noqa: PTH113, PTH117
            raise ActionRejectedError(
                f"This run's suite is not on this machine, or has moved: {run.path}. "
                f"To continue from its new path: tui-eval run FILE --reuse {run.id}"
            )
        if state.is_calling and not state.has_live_calls:
            raise ActionRejectedError(
                "Another run is still making calls. Edit once they have ended."
            )
        if self.status:
            raise ActionRejectedError(_STILL_APPLYING)

    def _start_step(
        self, work: Callable[[_StepContext], EditResult | None], *, status: str
    ) -> None:
        state = self._state
        run_id = state.run.id
        live_calls = state.calls if state.has_live_calls else None
        cleanup_step = self._step
        step = Future[EditResult | None]()

        def run_step() -> None:
            try:
                if cleanup_step:
                    wait([cleanup_step])
                with (
                    state.store.open_connection() as store,
                    store.use_bulk_cache(),
                    tuning.garbage_collection_paused(),
                ):
                    result = work(_StepContext(store, runs.get_run(store, run_id), live_calls))
            except Exception as error:
                step.set_exception(error)
            else:
                step.set_result(result)

        self._step = step
        self._grading_blocked_until = monotonic() + TYPE_AHEAD_SECONDS
        self.status = status
        threading.Thread(target=run_step, daemon=True).start()

    # The external editor

    def find_targets(self) -> None:
        def find(context: _StepContext) -> EditResult:
            from tui_eval.services.edit import find_case_sources

            run = context.run
            try:
                sources = find_case_sources(context.store, run, case_id=self.case_id)
            except InputError as error:
                return _build_error_result(run, error)
            targets = _build_targets(run, sources.locations)
            return FoundTargets(targets=targets, workbook=sources.workbook)

        self.require_suite()
        self._start_step(find, status=_STATUS_OPENING)

    def apply_changes(self) -> None:
        self.require_suite()
        self._undo_stack.clear()
        self._start_edit(partial(self._plan_and_apply, intent=EditIntent()))

    # Interrupted edits

    def _start_edit(self, work: Callable[[_StepContext], EditResult]) -> None:
        """Mark the edit as pending until it ends, so that it is resumed after a kill."""

        def run_edit(context: _StepContext) -> EditResult:
            store, run = context.store, context.run
            edits.save_pending_edit(store, run.id, case_filter=run.options.cases)
            try:
                result = work(context)
            except InputError:
                edits.clear_pending_edit(store, run.id)
                raise
            if not isinstance(result, NeedsConsent) and not self._is_closed:
                edits.clear_pending_edit(store, run.id)
            return result

        self._start_step(run_edit, status=_STATUS_READING)

    def resume_pending_edit(self) -> None:
        """Finish an edit that an earlier process began, unless the suite has been run since."""
        store = self._state.store
        run = self._state.run
        case_filter = edits.load_pending_edit(store, run.id)
        if case_filter is None:
            return
        if run.id != runs.list_run_ids(store, suite=run.suite, source=RunSource.RUN)[-1]:
            return
        self.require_suite()
        intent = EditIntent(summary="finished the edit that was interrupted")
        options = replace(run.options, cases=case_filter)
        self._start_edit(partial(self._plan_and_apply, intent=intent, options=options))

    def decline_edit(self, consent_request: NeedsConsent) -> None:
        edits.clear_pending_edit(self._state.store, consent_request.revision.edited.run.id)

    # Recorded edits

    def add_case(self, case: Json, *, cached_replies: Sequence[Reply], graded_by: str) -> None:
        self.require_suite()
        run = self._state.run

        def record(store: Store) -> "Recording":
            from tui_eval.suite.edits import recording

            edits.save_pending_edit(store, run.id, case_filter=run.options.cases)
            try:
                return recording.add_case(Path(run.path), case, options=run.options)
            except InputError:
                edits.clear_pending_edit(store, run.id)
                raise

        # This is synchronous except in a large run, so that the form can show an error.
        recording = self._state.loader.submit(record, reply_count=run.planned_reply_count)

        def add(context: _StepContext) -> EditResult:
            recorded, loaded = recording.result()
            self._push_undo_entry(recorded)
            case_id = recorded.edit.case_id
            intent = EditIntent(summary=f"added {case_id}, {graded_by}", case_id=case_id)
            apply = partial(
                self._plan_and_apply, context, intent=intent, cached_replies=cached_replies
            )
            if not run.options.cases:
                return apply(loaded=loaded)
            return apply(options=replace(run.options, cases=[*run.options.cases, case_id]))

        self._start_recording(add)

    def keep_reference(self, case: Case, *, reference: str) -> None:
        def record(run: Run) -> "Recording":
            from tui_eval.suite.edits.recording import keep_reference

            return keep_reference(Path(run.path), case, reference=reference, options=run.options)

        summary = f"kept as the reference of {case.id}"
        self._start_recording(partial(self._record_and_apply, record, summary))

    def drop_case(self, case: Case, *, reason: str) -> None:
        def record(run: Run) -> "Recording":
            from tui_eval.suite.edits.recording import drop_case

            return drop_case(Path(run.path), case, reason=reason, options=run.options)

        self._start_recording(partial(self._record_and_apply, record, f"dropped {case.id}"))

    def _record_and_apply(
        self, record: "Callable[[Run], Recording]", summary: str, context: _StepContext
    ) -> EditResult:
        recorded, loaded = record(context.run)
        self._push_undo_entry(recorded)
        return self._plan_and_apply(context, intent=EditIntent(summary=summary), loaded=loaded)

    def _start_recording(self, work: Callable[[_StepContext], EditResult]) -> None:
        self.require_suite()
        self._begin_undoable_edit()
        self._start_edit(work)

    # The rubric

    def require_editable_rubric(self) -> None:
        if self._state.run.source != RunSource.IMPORT:
            self.require_suite()
        elif self.status:
            raise ActionRejectedError(_STILL_APPLYING)

    def edit_rubric(self, *, old_text: str = "", new_text: str = "", tag: str = "") -> None:
        """Add `new_text` to every case. An imported run can also reword or remove `old_text`."""
        verb = ("reworded" if new_text else "removed") if old_text else "added"
        title = f"{verb} the rubric item '{format_one_line(old_text or new_text, limit=60)}'"

        def record(run: Run) -> "Recording":
            from tui_eval.suite.edits.recording import add_rubric_item

            return add_rubric_item(Path(run.path), new_text, tag=tag, options=run.options)

        def edit_import(context: _StepContext) -> EditResult:
            from tui_eval.services.imported_rubric import plan_rubric_edit

            before, after = plan_rubric_edit(
                context.store, context.run, old_text=old_text, new_text=new_text
            )
            applied = _store_rubrics(after, EditIntent(summary=title), context)
            self._undo_stack.append(_UndoEntry(title, partial(self._restore_rubrics, before)))
            return applied

        self.require_editable_rubric()
        if self._state.run.source == RunSource.IMPORT:
            self._begin_undoable_edit()
            self._start_step(edit_import, status=_STATUS_STORING)
        else:
            self._start_recording(partial(self._record_and_apply, record, title))

    def _restore_rubrics(self, rubrics: "RubricsByCase") -> None:
        self.require_editable_rubric()
        intent = EditIntent(summary=f"undone: {self._undo_stack.pop().title}", is_undo=True)
        self._start_step(partial(_store_rubrics, rubrics, intent), status=_STATUS_STORING)

    # Undoing

    def _begin_undoable_edit(self) -> None:
        if not self.can_undo:
            self._undo_stack.clear()
        self._grade_count_at_edit = self._count_session_grades()

    def _push_undo_entry(self, recorded: "RecordedEdit") -> None:
        edit = recorded.edit
        self._undo_stack.append(_UndoEntry(edit.title, partial(self.undo_edit, recorded), edit))

    def _count_session_grades(self) -> int:
        session = self._state.started_session
        return session.net_grade_count if session else 0

    @property
    def can_undo(self) -> bool:
        """Whether the last action was an edit, ignoring grades that were undone."""
        return bool(self._undo_stack) and self._count_session_grades() == self._grade_count_at_edit

    @property
    def next_undo_title(self) -> str:
        return self._undo_stack[-1].title

    @property
    def last_edit_time(self) -> float:
        """The monotonic time of the edit that `u` would undo, or -inf if there is none."""
        return self._undo_stack[-1].created_at if self.can_undo else -math.inf

    def clear_undo_history(self) -> None:
        self._undo_stack.clear()

    def undo_last_edit(self) -> None:
        self._undo_stack[-1].start_undo()

    def list_recorded_edits(self) -> "list[RecordedEdit]":
        from tui_eval.suite.edits.recording import RecordedEdit, list_edits

        self.require_suite()
        return [RecordedEdit(edit=edit) for edit in list_edits(Path(self._state.run.path))]

    def undo_edit(self, recorded: "RecordedEdit") -> None:
        def undo(context: _StepContext) -> EditResult:
            from tui_eval.suite.edits import recording
            from tui_eval.suite.edits.file import EditKind

            edit = recorded.edit
            # Remove it first, so that an edit that was deleted from the file does not block `u`.
            self._undo_stack = [other for other in self._undo_stack if other.edit != edit]
            recording.undo_edit(Path(context.run.path), recorded)
            options = context.run.options
            if edit.kind is EditKind.ADDED:
                cases = [name for name in options.cases if name != edit.case_id]
                options = replace(options, cases=cases)
            intent = EditIntent(summary=f"undone: {edit.title}", case_id=edit.case_id, is_undo=True)
            return self._plan_and_apply(context, intent=intent, options=options)

        self.require_suite()
        self._start_edit(undo)

    # Applying

    def _plan_and_apply(
        self,
        context: _StepContext,
        *,
        intent: EditIntent,
        options: RunOptions | None = None,
        loaded: "LoadedSuite | None" = None,
        cached_replies: Sequence[Reply] = (),
    ) -> EditResult:
        from tui_eval.services.edit import build_consent_prompt, plan_edit

        store, run = context.store, context.run
        options = options or run.options
        if options.cases != run.options.cases:
            edits.save_pending_edit(store, run.id, case_filter=options.cases)
        try:
            revision = plan_edit(
                store,
                run,
                options=options,
                loaded=loaded,
                cached_replies=cached_replies,
                is_live=context.live_calls is not None,
            )
            if revision is None:
                return NothingChanged(intent=intent)
            approved_programs = {name for path, name in self._approved_programs if path == run.path}
            prompt = build_consent_prompt(revision, approved_programs=approved_programs)
        except InputError as error:
            return _build_error_result(run, error)
        if prompt is None:
            return self._store_revision(context, revision, intent)
        return NeedsConsent(title=prompt.title, text=prompt.text, revision=revision, intent=intent)

    def confirm_edit(self, consent_request: NeedsConsent) -> None:
        revision = consent_request.revision
        path = revision.edited.run.path
        self._approved_programs.update((path, name) for name in revision.programs)
        work = partial(self._store_revision, revision=revision, intent=consent_request.intent)
        self._start_step(work, status=_STATUS_STORING)

    def _store_revision(
        self, context: _StepContext, revision: "Revision", intent: EditIntent
    ) -> EditResult:
        from tui_eval.services.edit import apply_edit, list_later_run_warnings, list_new_warnings

        if context.live_calls:
            self.status = _STATUS_WAITING
            context.live_calls.drain()
        if self._is_closed:
            return NothingChanged(intent=intent)
        self.status = _STATUS_STORING
        if revision.plan.cached_reply_count > _MAX_REPLIES_WRITTEN_WHILE_GRADING:
            self._grading_blocked_until = math.inf
        revised = apply_edit(context.store, revision, first_case=intent.case_id or self.case_id)
        warnings = list_new_warnings(revision, shown_warnings=self.shown_warnings)
        self.shown_warnings += "\n".join(warnings)
        warnings += list_later_run_warnings(context.store, context.run)
        return EditApplied(revised=revised, intent=intent, warnings=warnings)

    def open_revised_run(self, applied: EditApplied) -> None:
        """Switch to the new run, and start its calls."""
        from tui_eval.services.edited_run import remove_superseded_run

        revised = applied.revised
        if not self.can_undo:
            self._undo_stack.clear()
        self._grade_count_at_edit = 0
        calls = BackgroundRunner(revised.execution) if revised.execution else None
        self._state.open_edited_run(revised.run, calls=calls)

        def clean_up(context: _StepContext) -> None:
            # If this fails, History only keeps a redundant run.
            with suppress(StoreError):
                remove_superseded_run(context.store, revised)

        self._start_step(clean_up, status="")


def _store_rubrics(
    rubrics: "RubricsByCase", intent: EditIntent, context: _StepContext
) -> EditApplied:
    from tui_eval.services.imported_rubric import store_rubrics

    revised = store_rubrics(context.store, context.run, rubrics, is_undo=intent.is_undo)
    return EditApplied(revised=revised, intent=intent, warnings=[])


def _build_targets(run: Run, locations: "Sequence[FileLocation]") -> list[EditTarget]:
    from tui_eval.services.edit import shorten_paths

    targets = []
    for location in locations:
        path = str(location.path.absolute())
        name = shorten_paths(run, path)
        targets.append(
            EditTarget(subject=location.subject, path=path, name=name, line=location.line)
        )
    return targets


def _build_error_result(run: Run, error: InputError) -> SuiteErrorResult:
    from tui_eval.services.edit import locate_error, shorten_paths

    targets = _build_targets(run, locate_error(run, error))
    return SuiteErrorResult(message=shorten_paths(run, str(error)), targets=targets)

"""The open run and its grader. Views read and change state only through `AppState`."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tui_eval.domain.case import Case
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.grade import GradeEvent, Note
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Run, RunSource
from tui_eval.grading.blinding import Blinding
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.screen import CaseScreen, ScreenContent, load_content, load_screen
from tui_eval.grading.session import GradingSession
from tui_eval.process.environment import load_variables
from tui_eval.reports.labels import normalize_label
from tui_eval.runner.background import BackgroundRunner
from tui_eval.storage import grades, queue, runs, stored_cases
from tui_eval.storage.database import Store
from tui_eval.storage.locks import OpenRunLock
from tui_eval.tui.state.attachments import ImageDecoder, preload_attachments
from tui_eval.tui.state.edit import SuiteEditing
from tui_eval.tui.state.exports import Exports
from tui_eval.tui.state.judge import JudgeTuning
from tui_eval.tui.state.loader import Loader
from tui_eval.tui.state.notes import NoteEditing
from tui_eval.tui.state.run_reports import RunReports

if TYPE_CHECKING:
    from tui_eval.tui.state.ask import AskSession

# The time in seconds that a key press waits for a locked database before it reports an error.
_LOCK_TIMEOUT_SECONDS = 2.0


class AppState:
    def __init__(
        self,
        store: Store,
        *,
        run: Run,
        grader: str,
        until_decided: bool = False,
        calls: BackgroundRunner | None = None,
    ) -> None:
        # Only for the other modules of this package. Views must not use it.
        self.store = store.open_connection(_LOCK_TIMEOUT_SECONDS)
        self._run_lock = OpenRunLock(self.store, run.id)
        self._until_decided = until_decided
        # None until `session` is first accessed.
        self.started_session: GradingSession[RunQueue] | None = None
        self._ask_session: AskSession | None = None
        self._calls = calls
        self._calls_run_id = run.id
        self.run = run
        self.grader = grader
        self.loader = Loader(self.store)
        self.image_decoder = ImageDecoder(on_decoded=lambda: self.loader.on_loaded())
        self.exports = Exports(self.loader)
        self.reports = RunReports(self.store, self.loader, run=run, grader=grader)
        self.editing = SuiteEditing(self)
        self.judge_tuning = JudgeTuning(self.loader)
        self.notes = NoteEditing(self, grader=grader)
        # Grading state that is carried over when an edit creates the next run.
        self._was_grading = False
        self._skipped: set[str] = set()

    def close(self) -> None:
        self.editing.close()
        self.judge_tuning.discard_trial()
        self.loader.close()
        self._run_lock.close()
        self.store.close()

    def open_run(self, run: Run) -> None:
        self._switch_run(run)
        self._was_grading = False
        self._skipped = set()
        self.editing.clear_undo_history()

    def open_edited_run(self, run: Run, *, calls: BackgroundRunner | None) -> None:
        """Switch to `run`, which an edit created, and keep the grading state."""
        if self.started_session:
            self._was_grading = True
            self._until_decided = self.started_session.queue.until_decided
            self._skipped = self.started_session.queue.skipped
        self._switch_run(run)
        if calls:
            self._start_runner(calls)

    def reload_run(self) -> None:
        self.run = runs.get_run(self.store, self.run.id)
        if self.started_session:
            self.started_session.refresh_notes()

    def label_run(self, run: Run, text: str) -> None:
        label = normalize_label(text)
        runs.save_label(self.store, run.id, label)
        if run.id == self.run.id:
            self.run = replace(self.run, label=label)
            self.reports.set_label(label)

    def _switch_run(self, run: Run) -> None:
        self._run_lock.switch_run(run.id)
        self.run = run
        self.started_session = None
        self.reports = RunReports(
            self.store,
            self.loader,
            run=run,
            grader=self.grader,
            has_previous_run=True,
        )

    # Reading

    @property
    def data_version(self) -> object:
        """A value that changes after any write to the database, by any connection."""
        return self.store.get_change_counters()

    def create_blinding(self, *, revealed: bool) -> Blinding:
        return Blinding(
            grader=self.grader,
            revealed=revealed,
            came_to_grade=self._was_grading or self.started_session is not None,
        )

    def load_case_screen(self, case_id: str, *, repeat: int, run: Run | None = None) -> CaseScreen:
        return load_screen(self.store, run or self.run, case_id, repeat, self.grader)

    def get_case_at(self, position: int, *, run: Run | None = None) -> str:
        return stored_cases.get_case_at(self.store, (run or self.run).id, position)

    def has_case(self, case_id: str, *, run: Run) -> bool:
        return stored_cases.has_case(self.store, run.id, case_id)

    def get_case_position(self, case_id: str) -> int:
        return stored_cases.get_case_position(self.store, self.run.id, case_id)

    def list_first_case_ids(self, count: int) -> list[str]:
        return [case.id for case in stored_cases.iter_cases(self.store, self.run.id, count=count)]

    def has_rubric(self) -> bool:
        return queue.has_rubric(self.store, self.run.id)

    def has_replies_to_grade(self) -> bool:
        return queue.has_queued_replies(self.store, self.run.id)

    def get_grades(self, case_id: str) -> list[GradeEvent]:
        return list(grades.iter_grades(self.store, self.run.id, case_id))

    def list_suite_names(self) -> list[str]:
        """Return the suite names, most recently run first."""
        return runs.list_suite_names(self.store)[::-1]

    # Grading

    @property
    def session(self) -> GradingSession[RunQueue]:
        """The grading session. The first access creates it, which also affects blinding."""
        if self.started_session is None:
            run_queue = RunQueue(
                self.store,
                self.run,
                self.grader,
                until_decided=self._until_decided,
                skipped=self._skipped,
                has_pending_calls=lambda: self.has_live_calls,
                load_in_background=self.reports.load_tracked_run,
            )
            self.started_session = GradingSession(run_queue)
        return self.started_session

    def prefetch_next_screen(self, prepare: Callable[[Case, Reply], object]) -> None:
        """Load the next screen to grade on the worker thread, and call `prepare` on each reply."""
        run = self.run

        def load(store: Store, position: queue.Position) -> ScreenContent:
            content = load_content(store, run, position.rank, position.repeat)
            preload_attachments(content.case.attachments)
            for reply in content.replies:
                self.loader.wait_while_paused()
                prepare(content.case, reply)
            return content

        self.session.queue.prefetch_next(
            lambda position: self.loader.submit_to_worker(partial(load, position=position))
        )

    def save_note(self, text: str, *, reply_hash: str, shown: str) -> None:
        note = Note(reply_hash=reply_hash, grader=self.grader, note=text, at=time.time())
        grades.save_note(self.store, note, original_text=shown)
        if self.started_session:
            self.started_session.refresh_notes()

    # Calls

    @property
    def calls(self) -> BackgroundRunner | None:
        """The runner of this app's current or finished calls for the open run."""
        return self._calls if self._calls_run_id == self.run.id else None

    @property
    def has_live_calls(self) -> bool:
        return self.calls is not None and self.calls.running

    @property
    def is_calling(self) -> bool:
        """Whether calls are in progress for any run, including one that is not open."""
        return self._calls is not None and self._calls.running

    def start_calls(self) -> None:
        if self._calls:
            self._calls.start()

    def stop_calls(self) -> None:
        """Cancel the calls, and return once the received replies are saved."""
        self.editing.begin_closing()
        if self._ask_session:
            self._ask_session.stop()
        if self._calls:
            self._calls.stop()

    def retry_failed_calls(self, confirm: Callable[[str], bool]) -> None:
        """Start a retry if `confirm` accepts a question that names the hosts."""
        # Imported lazily, since it loads the HTTP client.
        from tui_eval.services.retry import prepare_retry

        if self.is_calling:
            raise ActionRejectedError("Calls are in progress. Retry after they finish.")
        question, retry = prepare_retry(self.store, self.run, load_variables())
        if confirm(question):
            self._start_runner(BackgroundRunner(retry))

    def _start_runner(self, calls: BackgroundRunner) -> None:
        self._calls = calls
        self._calls_run_id = self.run.id
        calls.start()

    # Asking

    @property
    def ask_session(self) -> "AskSession":
        if self._ask_session is None:
            # Imported lazily, since it loads the runner.
            from tui_eval.tui.state.ask import AskSession

            self._ask_session = AskSession(self.store, grader=self.grader)
        return self._ask_session

    def open_ask_run(self, run: Run) -> None:
        from tui_eval.services.ask import delete_if_empty

        previous_run = self.run
        self.open_run(run)
        delete_if_empty(self.store, previous_run)

    # Deleting

    def delete_run(self, run: Run, confirm: Callable[[str], bool]) -> bool:
        """Delete `run` if `confirm` accepts, and return whether it did.

        If it was open, open the latest other run.
        """
        if self.is_calling and self._calls_run_id == run.id:
            raise ActionRejectedError("This run is still making calls.")
        other_run_ids = [run_id for run_id in runs.list_run_ids(self.store) if run_id != run.id]
        if not other_run_ids:
            raise ActionRejectedError(
                f"This is the only run. To delete it: tui-eval history --delete {run.id}"
            )
        if not confirm(f"Delete run {run.id} and its replies? Its grades and notes stay."):
            return False
        runs.delete_run(self.store, run)
        if run.id == self.run.id:
            asks = runs.list_run_ids(self.store, source=RunSource.ASK)
            next_id = max(set(other_run_ids).difference(asks), default=other_run_ids[-1])
            self.open_run(runs.get_run(self.store, next_id))
        return True

"""The version of the judge that is selected, and the trial of new instructions for it."""

from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING

from tui_eval.domain.grade import Grader
from tui_eval.domain.judge import JudgeConfig
from tui_eval.domain.suite import Run
from tui_eval.runner.background import BackgroundRunner
from tui_eval.tui.state.loader import Loader

if TYPE_CHECKING:
    from tui_eval.tui.state.judge_trial import JudgeTrial


class JudgeTuning:
    """A trial is planned, then confirmed or discarded, and then runs in the background."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        # None selects the latest version.
        self.selected_judge: Grader | None = None
        self._planning: Future[JudgeTrial] | None = None
        self.trial: JudgeTrial | None = None
        self.calls: BackgroundRunner | None = None

    @property
    def is_busy(self) -> bool:
        return self._planning is not None or self.calls is not None

    def plan_trial(self, run: Run, config: JudgeConfig | None, instructions: str) -> None:
        # Imported lazily, since it loads the HTTP client.
        from tui_eval.tui.state.judge_trial import prepare_trial

        self.discard_trial()
        self._planning = self._loader.submit(
            partial(prepare_trial, run=run, config=config, instructions=instructions),
            reply_count=run.planned_reply_count,
        )

    def pop_planned_trial(self) -> "JudgeTrial | None":
        """Return the trial once, when it has been planned. Raise the error if planning failed."""
        planning = self._planning
        if planning is None or not planning.done():
            return None
        self._planning = None
        self.trial = planning.result()
        return self.trial

    def start_trial(self) -> None:
        assert self.trial is not None
        self.calls = BackgroundRunner(self.trial)
        self.calls.start()

    def pop_error_message(self) -> str | None:
        """End a trial whose calls have ended, and return its error or "". Otherwise return None."""
        trial, calls = self.trial, self.calls
        if trial is None or calls is None or calls.running:
            return None
        self.selected_judge = trial.execution.grader
        self.discard_trial()
        progress = trial.progress
        missing_count = progress.total - progress.saved + progress.errors
        if not missing_count and not calls.failure:
            return ""
        cause = calls.failure or next(iter(trial.execution.error_messages), "it was stopped")
        return f"{missing_count:,} of {progress.total:,} calls gave no grade: {cause}"

    def discard_trial(self) -> None:
        """Cancel any calls, and release the trial's lock."""
        if self.calls:
            self.calls.stop()
        if self.trial:
            self.trial.lock.close()
        self.trial = self.calls = None

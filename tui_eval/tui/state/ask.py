"""The state of asking in one app session: the target models, confirmed hosts and the last ask."""

from dataclasses import dataclass

from tui_eval.domain.ask import AskInput
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.suite import Run
from tui_eval.process.environment import load_variables
from tui_eval.runner.background import BackgroundRunner
from tui_eval.services.ask import TargetModels, load_target_models, start_ask
from tui_eval.storage.database import Store
from tui_eval.suite.ask import parse_ask_input


@dataclass(frozen=True, kw_only=True)
class Ask:
    ask_input: AskInput
    case: Case
    run: Run
    calls: BackgroundRunner

    def get_partial_reply(self, model: str) -> Completion | None:
        """Return the partial reply of `model`, or None unless its call is in flight."""
        preview = self.calls.progress.previews_by_job.get((self.case.id, model, 1))
        if preview is None or not self.calls.running:
            return None
        return preview()


def prepare_ask(
    store: Store,
    ask_input: AskInput,
    target_models: TargetModels,
    grader: str,
    *,
    open_run: Run | None = None,
) -> Ask:
    """Store the ask. Its calls are not started."""
    execution = start_ask(
        store, ask_input, target_models=target_models, grader=grader, open_run=open_run
    )
    [case] = execution.plan.suite.cases
    return Ask(ask_input=ask_input, case=case, run=execution.run, calls=BackgroundRunner(execution))


class AskSession:
    def __init__(self, store: Store, *, grader: str) -> None:
        self._store = store
        self._grader = grader
        self._confirmed_destinations: set[str] = set()
        # The models given to `tui-eval ask`. They apply while the open run is in `cli_run_ids`.
        self.cli_target_models: TargetModels | None = None
        self.cli_run_ids: set[int] = set()
        # Unsent text, which is restored when the editor opens again.
        self.draft = ""
        self.last_ask: Ask | None = None

    def get_target_models(self, open_run: Run) -> TargetModels:
        if self.cli_target_models and open_run.id in self.cli_run_ids:
            return self.cli_target_models
        return load_target_models(open_run, load_variables())

    def needs_consent(self, target_models: TargetModels) -> bool:
        return not self._confirmed_destinations.issuperset(target_models.unconfirmed_destinations)

    def confirm_destinations(self, target_models: TargetModels) -> None:
        self._confirmed_destinations.update(target_models.unconfirmed_destinations)

    def parse_input(self, text: str, target_models: TargetModels) -> AskInput:
        """Parse `text` and validate its case, so that errors show while the editor is open."""
        ask_input = parse_ask_input(text)
        target_models.build_case(ask_input)
        return ask_input

    def ask_question(self, ask_input: AskInput, target_models: TargetModels, open_run: Run) -> Ask:
        ask = prepare_ask(self._store, ask_input, target_models, self._grader, open_run=open_run)
        if target_models is self.cli_target_models:
            self.cli_run_ids.add(ask.run.id)
        self.start_calls(ask)
        return ask

    def start_calls(self, ask: Ask) -> None:
        self.stop()
        self.last_ask = ask
        self.draft = ""
        ask.calls.start()

    def stop(self) -> None:
        """Cancel the calls, and return once the received replies are saved."""
        if self.last_ask:
            self.last_ask.calls.stop()

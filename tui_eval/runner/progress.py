"""The progress of a run. The runner thread writes it, and the progress bar and the app read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic

from tui_eval.domain.completion import Completion
from tui_eval.domain.text import format_duration
from tui_eval.domain.transcript import Step
from tui_eval.providers.caller import Caller, Preview
from tui_eval.providers.request import Request
from tui_eval.runner.costs.budget import CostBudget


@dataclass(kw_only=True)
class ModelProgress:
    caller: Caller
    concurrency: int
    total: int
    # These two count only what has been committed.
    saved: int = 0
    errors: int = 0

    @property
    def is_busy(self) -> bool:
        return self.saved < self.total and not self.caller.fatal_failure

    @property
    def blocked_reason(self) -> str:
        """The reason that the model is not making calls, or "" if it is not blocked."""
        if self.caller.fatal_failure:
            return "stopped"
        if self.is_busy:
            return self.caller.describe_wait_state()
        return ""


@dataclass(kw_only=True)
class AuxiliaryCost:
    """The cost of calls that belong to no model that is compared."""

    known_usd: float = 0.0
    is_complete: bool = True

    def add(self, completion: Completion) -> None:
        self.known_usd += completion.cost_usd or 0
        if completion.error is None and completion.cost_usd is None:
            self.is_complete = False


class Progress:
    def __init__(self, models: Mapping[str, ModelProgress], budget: CostBudget | None) -> None:
        self.models = models
        self.budget = budget
        self.embeddings_cost = AuxiliaryCost()
        self.simulated_user_cost = AuxiliaryCost()
        # The calls in flight, by case, model and repeat.
        self.previews_by_job: dict[tuple[str, str, int], Preview] = {}
        # The steps so far of the unfinished replies that have several, by the same key.
        self.steps_by_job: dict[tuple[str, str, int], list[Step]] = {}
        # The reason that saving is blocked, or "".
        self.error_message = ""
        self.finished = False
        # Set by the app: calls in flight finish, and no new ones start.
        self.is_stopping = False
        self._started_at = monotonic()

    @property
    def saved(self) -> int:
        return sum(model.saved for model in self.models.values())

    @property
    def total(self) -> int:
        return sum(model.total for model in self.models.values())

    @property
    def errors(self) -> int:
        return sum(model.errors for model in self.models.values())

    def list_stop_messages(self) -> list[str]:
        """Return one message for each model that has stopped, and one if the budget has."""
        messages = [
            f"{name} stopped: {model.caller.fatal_failure.error}"
            for name, model in self.models.items()
            if model.caller.fatal_failure
        ]
        if self.budget and self.budget.has_rejected_call:
            messages.append(self.budget.stop_message)
        return messages

    def has_remaining_budget(self) -> bool:
        return self.budget is None or self.budget.can_call()

    def count_cost(self, request: Request, completion: Completion) -> None:
        if self.budget:
            self.budget.count(request, completion)

    def count_embeddings_cost(self, request: Request, completion: Completion) -> None:
        self.embeddings_cost.add(completion)
        self.count_cost(request, completion)

    def format_remaining_time(self) -> str:
        """Return the estimated remaining time, or "" if it cannot be estimated yet."""
        busy = [model for model in self.models.values() if model.is_busy]
        if self.finished or not busy:
            return ""
        # Models run concurrently, so the slowest one determines the end.
        fraction_done = min(model.saved / model.total for model in busy)
        if not fraction_done:
            return ""
        elapsed = monotonic() - self._started_at
        return f"{format_duration(elapsed / fraction_done - elapsed)} left"

"""The spending limit of one command. A call of unknown cost never counts as free."""

from collections.abc import Iterable

from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model
from tui_eval.providers.http.failures import FailureCause
from tui_eval.providers.pricing.prices import may_report_cost
from tui_eval.providers.request import Request
from tui_eval.runner.costs.estimate import estimate_max_cost

# These failures occur during generation, so the call may be billed.
_FAILURES_DURING_GENERATION = (
    FailureCause.TIMEOUT,
    FailureCause.CUT_STREAM,
    FailureCause.TOO_LARGE,
    FailureCause.COMMAND_FAILED,
)
# These failures occur after generation, so any reported usage is complete.
_FAILURES_AFTER_GENERATION = (FailureCause.PAUSED, FailureCause.BAD_RESPONSE)


class CostBudget:
    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0.0
        # The number of calls that reported no cost, and were counted at their maximum estimate.
        self.estimated_calls = 0
        # The name of a model with no reported cost and no price, which makes `spent` unknown.
        self.uncounted_model = ""
        self.has_rejected_call = False

    def can_call(self) -> bool:
        """Return whether a call may start. Once it returns False, it always does."""
        if self.spent >= self.limit or self.uncounted_model:
            self.has_rejected_call = True
        return not self.has_rejected_call

    def count(self, request: Request, completion: Completion) -> None:
        for _ in range(completion.uncounted_attempts):
            self._count_estimate(request, Completion())
        reported_cost = completion.cost_usd
        if completion.error is None or completion.error_cause in _FAILURES_AFTER_GENERATION:
            is_cost_complete = reported_cost is not None
        else:
            is_cost_complete = completion.error_cause not in _FAILURES_DURING_GENERATION
        if is_cost_complete:
            self.spent += reported_cost or 0
        else:
            self._count_estimate(request, completion)

    def _count_estimate(self, request: Request, completion: Completion) -> None:
        estimate = estimate_max_cost(request, completion=completion)
        if estimate is None:
            self.uncounted_model = request.model.base_name
        elif estimate:
            self.spent += max(estimate, completion.cost_usd or 0)
            self.estimated_calls += 1

    @property
    def stop_message(self) -> str:
        """The reason that calls were skipped, once `has_rejected_call` is set."""
        if self.uncounted_model:
            return (
                f"Stopped: {self.uncounted_model} did not say what a call cost, so the budget "
                "cannot be kept. Give it a price in the suite."
            )
        return "Stopped: the budget is spent."


def reject_unknown_costs(unpriced: Iterable[Model]) -> None:
    error_messages = [
        _format_unknown_cost_error(model) for model in unpriced if not may_report_cost(model)
    ]
    if error_messages:
        raise InputError("\n".join(error_messages))


def _format_unknown_cost_error(model: Model) -> str:
    if model.is_application:
        return (
            f"--budget cannot know what the {model.application_kind} {model.base_name} spends. "
            "Give it output: json, and have it return cost_usd. "
            "If it is free, give it price: {input: 0, output: 0}. "
            "Otherwise choose the other models with -m, or leave out --budget."
        )
    return (
        f"--budget cannot know what {model.base_name} costs. Give it a price in the suite, in USD "
        "per million tokens. For a model that is free: price: {input: 0, output: 0}"
    )

"""Format cost estimates and actual spending."""

from tui_eval.domain.suite import Model
from tui_eval.domain.text import format_count, join_truncated
from tui_eval.providers.pricing.prices import find_list_price, get_rates
from tui_eval.providers.routing import is_loopback
from tui_eval.reports.number_formatting import format_dollars
from tui_eval.runner.costs.budget import CostBudget
from tui_eval.runner.costs.estimate import LONG_REPLY_TOKENS, Estimate, Estimates
from tui_eval.runner.progress import Progress


def format_estimate_lines(estimates: Estimates, *, by_model: bool = True) -> list[str]:
    """Format `estimates`. Return no lines if every model is local and has no price."""
    unknown = join_truncated([model.base_name for model in estimates.unknown])
    if not estimates.known:
        if any(_is_remote(model) for model in estimates.unknown):
            return [f"Cost: unknown, with no price for {unknown}."]
        return []
    total = _format_range(estimates.low, estimates.high)
    if unknown:
        total += f", leaving out {unknown} (no price)"
    lines = [f"Cost: {total}."]
    if by_model:
        lines += [_format_model_line(estimate) for estimate in estimates.known]
    if any(estimate.has_uncapped_replies for estimate in estimates.known):
        lines.append(
            f"That allows {LONG_REPLY_TOKENS:,} tokens a reply. "
            "Without max_tokens, reasoning can take far more."
        )
    return lines


def format_total_line(estimates: Estimates) -> str:
    lines = format_estimate_lines(estimates, by_model=False)
    return lines[0] if lines else ""


def _is_remote(model: Model) -> bool:
    return bool(model.base_url) and not is_loopback(model.base_url)


def _format_range(low: float, high: float) -> str:
    if not high:
        return "free"
    return f"roughly {format_dollars(low)} to {format_dollars(high)}"


def _format_model_line(estimate: Estimate) -> str:
    model = estimate.model
    catalog_price = find_list_price(model)
    source = catalog_price.source if catalog_price else "your price"
    rates = get_rates(model, input_tokens=0)
    if rates and not rates.is_free:
        source += f": ${rates.input:g} in, ${rates.output:g} out per million tokens"
    return f"  {model.base_name}: {_format_range(estimate.low, estimate.high)} ({source})"


def format_auxiliary_cost_lines(progress: Progress) -> list[str]:
    costs = {
        "Embeddings": progress.embeddings_cost,
        "The simulated user": progress.simulated_user_cost,
    }
    lines = []
    for subject, cost in costs.items():
        if cost.known_usd:
            qualifier = "" if cost.is_complete else "at least "
            lines.append(f"{subject} cost {qualifier}{format_dollars(cost.known_usd)}.")
    return lines


def format_budget_lines(budget: CostBudget) -> list[str]:
    spent = format_dollars(budget.spent)
    if budget.uncounted_model:
        spent = f"at least {spent}"
    lines = [f"Spent {spent} of a budget of {format_dollars(budget.limit)}."]
    if budget.estimated_calls:
        calls = format_count(budget.estimated_calls, "call")
        lines.append(f"That includes a high estimate for {calls} with no token counts.")
    return lines

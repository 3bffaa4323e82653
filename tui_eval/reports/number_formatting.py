"""Format numbers for reports. An unknown value is formatted as `UNKNOWN_VALUE`."""

import math

from tui_eval.analysis.summary import ScoreEstimate
from tui_eval.domain.grade import Grader, GraderKind

# The placeholder for an unknown value.
UNKNOWN_VALUE = "-"

CALLS_PER_DISPLAYED_COST = 1000


def format_percent(fraction: float | None) -> str:
    if fraction is None:
        return UNKNOWN_VALUE
    # Only exactly 0 and 1 are shown as 0% and 100%.
    if 0 < fraction <= 0.005:
        return "<1%"
    if 0.995 <= fraction < 1:
        return ">99%"
    return f"{fraction:.0%}"


def format_seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN_VALUE
    if value < 0.1:
        return f"{value:.3f}"
    return f"{value:.2f}"


def format_duration(value: float | None) -> str:
    return UNKNOWN_VALUE if value is None else f"{format_seconds(value)} s"


def format_dollars(value: float | None) -> str:
    """Format with two decimals, or with two significant digits below $0.10."""
    if value is None:
        return UNKNOWN_VALUE
    digits = 2
    if 0 < value < 0.1:
        digits = 1 - math.floor(math.log10(value))
    return f"${value:,.{digits}f}"


def format_cost_per_thousand(cost_per_reply: float | None) -> str:
    if cost_per_reply is None:
        return UNKNOWN_VALUE
    return format_dollars(cost_per_reply * CALLS_PER_DISPLAYED_COST)


def format_integer(value: float | None) -> str:
    return UNKNOWN_VALUE if value is None else f"{value:,.0f}"


def format_two_decimals(value: float | None) -> str:
    return UNKNOWN_VALUE if value is None else f"{value:.2f}"


def format_score(score: ScoreEstimate | None, digits: int = 2) -> str:
    return f"{score.value:.{digits}f}" if score else UNKNOWN_VALUE


def format_interval(score: ScoreEstimate | None, digits: int = 2) -> str:
    return f"{score.low:.{digits}f} to {score.high:.{digits}f}" if score else UNKNOWN_VALUE


def count_distinguishing_digits(first: float, second: float) -> int:
    """Return the decimals at which two scores differ, and their difference is not 0."""
    for digits in (2, 3, 4, 5):
        if round(first, digits) != round(second, digits) and round(first - second, digits):
            return digits
    return 2


def format_p_value(value: float | None) -> str:
    if value is None:
        return UNKNOWN_VALUE
    if value < 0.001:
        return "<0.001"
    return f"{value:.3f}"


def format_grader_label(grader: Grader) -> str:
    if grader.kind == GraderKind.JUDGE:
        return f"{grader.name} (a model)"
    if grader.kind == GraderKind.RULING:
        return f"{grader.name} (a ruling)"
    return grader.name

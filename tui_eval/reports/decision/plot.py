"""Data for the scatter plot of score against cost, or against latency if cost is unknown."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import format_cost_per_thousand, format_duration

# With fewer points the leaderboard says as much, and more would be illegible.
_MIN_POINTS = 4
_MAX_POINTS = 20
# The x axis is logarithmic if its maximum exceeds its minimum by this factor.
_LOGARITHMIC_RATIO = 20
_SCORE_STEPS = 10


class Point(NamedTuple):
    model: str
    # Normalized to 0..1, with the origin at the bottom left.
    x: float
    y: float
    is_pick: bool


@dataclass(frozen=True, kw_only=True)
class Plot:
    title: str
    # In ranking order.
    points: list[Point]
    # The tick labels at the ends of the axes.
    left: str
    right: str
    bottom: str
    top: str
    legend: str


def build_plot(table: DecisionTable) -> Plot | None:
    """Build the plot, or return None if too few models have a score and a cost or latency."""
    scores = {}
    costs = {}
    latencies = {}
    for model in table.ranking[:_MAX_POINTS]:
        total = table.summaries_by_model[model]
        if total.score is None:
            continue
        scores[model] = total.score.value
        if total.usage.cost_per_reply is not None:
            costs[model] = total.usage.cost_per_reply
        if total.usage.median_latency is not None:
            latencies[model] = total.usage.median_latency

    if max(len(costs), len(latencies)) < _MIN_POINTS:
        return None
    if len(costs) >= len(latencies):
        return _build_metric_plot(
            table,
            scores=scores,
            values=costs,
            metric_name="cost per 1,000 calls",
            format_label=format_cost_per_thousand,
        )
    return _build_metric_plot(
        table,
        scores=scores,
        values=latencies,
        metric_name="median latency",
        format_label=format_duration,
    )


def _build_metric_plot(
    table: DecisionTable,
    *,
    scores: Mapping[str, float],
    values: Mapping[str, float],
    metric_name: str,
    format_label: Callable[[float], str],
) -> Plot:
    min_value = min(values.values())
    max_value = max(values.values())
    is_logarithmic = min_value > 0 and max_value / min_value > _LOGARITHMIC_RATIO
    bottom, top = _compute_score_limits([scores[model] for model in values])

    points = []
    for model, value in values.items():
        x = value / max_value if max_value else 0.0
        if is_logarithmic:
            x = math.log(value / min_value) / math.log(max_value / min_value)
        y = (scores[model] - bottom) / (top - bottom)
        points.append(Point(model, x, y, is_pick=model == table.decision.pick))

    legend = ["Up and to the left is better."]
    if is_logarithmic:
        legend.append("The x axis is logarithmic.")
    if len(points) < len(table.ranking):
        legend.append(f"It shows {len(points)} of the {len(table.ranking)} models.")
    return Plot(
        title=f"Score against {metric_name}",
        points=points,
        left=format_label(min_value if is_logarithmic else 0.0),
        right=format_label(max_value),
        bottom=f"{bottom:.1f}",
        top=f"{top:.1f}",
        legend=" ".join(legend),
    )


def _compute_score_limits(scores: list[float]) -> tuple[float, float]:
    """Return the y axis limits: the range of `scores`, rounded outwards to a step."""
    step_below = math.floor(min(scores) * _SCORE_STEPS)
    step_above = math.ceil(max(scores) * _SCORE_STEPS)
    # The range is at least one step, even if all scores are equal.
    bottom = min(step_below, _SCORE_STEPS - 1)
    top = max(step_above, bottom + 1)
    return bottom / _SCORE_STEPS, top / _SCORE_STEPS

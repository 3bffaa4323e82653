"""Each model's score with its interval on a shared axis, its cost and its latency."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tui_eval.analysis.summary import ScoreEstimate
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import (
    format_cost_per_thousand,
    format_duration,
    format_interval,
    format_score,
)
from tui_eval.reports.sections import Cell, build_value_cell
from tui_eval.reports.selection import ReplySelection

SCORE_LEGEND = (
    "A score is a mean from 0 to 1. A reply scores 0 if it fails a check, "
    "and otherwise 1, or half its grade of 2. "
    "What the cases can detect is the smallest lead that would usually be significant."
)
AXIS_STEP_COUNT = 10


class Axis(NamedTuple):
    low: float
    high: float

    def locate(self, score: float) -> float:
        """Return the position of `score`, from 0 at `low` to 1 at `high`."""
        return (score - self.low) / (self.high - self.low)


class Standing(NamedTuple):
    model: str
    # "pick", "tied" or "".
    mark: str
    score: ScoreEstimate | None
    score_cell: Cell
    # Each of these is UNKNOWN_VALUE if it is unknown. The cost is that of 1,000 calls.
    interval: str
    cost: str
    median_latency: str


@dataclass(frozen=True, kw_only=True)
class Leaderboard:
    # In ranking order.
    standings: list[Standing]
    # It covers every interval, in steps of 0.1.
    axis: Axis


def build_leaderboard(table: DecisionTable) -> Leaderboard:
    standings = [build_standing(table, model) for model in table.ranking]
    scores = [standing.score for standing in standings if standing.score]
    low = min((score.low for score in scores), default=0)
    high = max((score.high for score in scores), default=1)
    axis = Axis(
        low=math.floor(low * AXIS_STEP_COUNT) / AXIS_STEP_COUNT,
        high=math.ceil(high * AXIS_STEP_COUNT) / AXIS_STEP_COUNT,
    )
    return Leaderboard(standings=standings, axis=axis)


def build_standing(table: DecisionTable, model: str) -> Standing:
    summary = table.summaries_by_model[model]
    mark = "pick" if table.decision.pick else "tied"
    score_text = format_score(summary.score, table.score_digits)
    return Standing(
        model=model,
        mark=mark if model in table.decision.picks else "",
        score=summary.score,
        score_cell=build_value_cell(
            score_text, ReplySelection(model=model).restrict_to_scored(summary)
        ),
        interval=format_interval(summary.score, table.score_digits),
        cost=format_cost_per_thousand(summary.usage.cost_per_reply),
        median_latency=format_duration(summary.usage.median_latency),
    )

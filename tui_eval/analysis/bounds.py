"""`ScoreBounds` and its arithmetic, which the decision table, the comparison and the gate share."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.domain.case import CaseSummary


class ScoreBounds(NamedTuple):
    """The minimum and maximum of a value, over all scores that its unknown replies could have."""

    low: float
    high: float

    @property
    def is_exact(self) -> bool:
        return self.high - self.low < SCORE_TOLERANCE


UNKNOWN_SCORE = ScoreBounds(low=0.0, high=1.0)
UNKNOWN_GRADE = ScoreBounds(low=0.0, high=2.0)


# A large run has few distinct scores, so these caches avoid an allocation per reply.
@lru_cache(maxsize=1024)
def build_exact_bounds(value: float) -> ScoreBounds:
    return ScoreBounds(value, value)


@lru_cache(maxsize=1024)
def compute_score(check_score: float | None, grade: float) -> float:
    """Return min(`check_score`, `grade` / 2), so a passing check cannot raise the score."""
    if check_score is None:
        return grade / 2
    return min(check_score, grade / 2)


@lru_cache(maxsize=1024)
def compute_score_bounds(check_score: float | None, grade: ScoreBounds) -> ScoreBounds:
    """Apply `compute_score` to both bounds of `grade`."""
    return ScoreBounds(
        compute_score(check_score, grade.low), compute_score(check_score, grade.high)
    )


def compute_mean_bounds(bounds_list: Sequence[ScoreBounds]) -> ScoreBounds:
    """Return the mean of `bounds_list`, or `UNKNOWN_SCORE` if it is empty."""
    count = len(bounds_list)
    if count < 2:
        return bounds_list[0] if bounds_list else UNKNOWN_SCORE
    low = math.fsum([part.low for part in bounds_list])
    high = math.fsum([part.high for part in bounds_list])
    return ScoreBounds(low / count, high / count)


def format_score_bounds(score: ScoreBounds) -> str:
    return f"{score.low:.2f}" if score.is_exact else f"{score.low:.2f} to {score.high:.2f}"


def compute_enclosing_bounds(parts: Iterable[ScoreBounds]) -> ScoreBounds:
    """Return the narrowest bounds that contain all of `bounds_list`."""
    lows, highs = zip(*parts, strict=True)
    return ScoreBounds(min(lows), max(highs))


def average_by_observation(
    cases: Sequence[CaseSummary], values: list[ScoreBounds]
) -> list[ScoreBounds]:
    """Average the `values` of identical `cases`, so that each observation has one value."""
    context_ids = [case.context_id for case in cases]
    if len(set(context_ids)) == len(context_ids):
        return values
    by_context: dict[str, list[ScoreBounds]] = {}
    for context_id, value in zip(context_ids, values, strict=True):
        by_context.setdefault(context_id, []).append(value)
    return [compute_mean_bounds(group) for group in by_context.values()]

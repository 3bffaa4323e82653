"""Paired comparison of one model with a rival in the same run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from statistics import NormalDist
from typing import NamedTuple

from tui_eval.analysis.observations import Observation, group_by_model
from tui_eval.analysis.scores import ScoresByCase
from tui_eval.analysis.statistics import (
    INVERSE_ALPHA,
    SCORE_TOLERANCE,
    compute_one_sided_p_value,
    compute_sign_test_p_value,
    compute_t_quantile,
)

_POWER = 0.8


class PairedOutcome(StrEnum):
    WINS = "wins"
    TIES = "ties"
    LOSSES = "losses"


@dataclass(frozen=True, kw_only=True)
class PairedComparison:
    wins: int
    ties: int
    losses: int
    # The model's mean score minus its rival's.
    difference: float

    @property
    def p_value(self) -> float:
        return compute_sign_test_p_value(self.wins, self.losses)


def group_cases_by_outcome(
    scores: ScoresByCase, *, rival_scores: ScoresByCase
) -> dict[PairedOutcome, list[str]]:
    """Group the ids of the cases that both have scored into wins, ties and losses."""
    wins = []
    ties = []
    losses = []
    for case_id, score in scores.items():
        if case_id not in rival_scores:
            continue
        lead = score - rival_scores[case_id]
        if lead > SCORE_TOLERANCE:
            wins.append(case_id)
        elif lead < -SCORE_TOLERANCE:
            losses.append(case_id)
        else:
            ties.append(case_id)
    return {PairedOutcome.WINS: wins, PairedOutcome.TIES: ties, PairedOutcome.LOSSES: losses}


def compare_paired_scores(
    scores: ScoresByCase, *, rival_scores: ScoresByCase
) -> PairedComparison | None:
    """Compare on the cases that both have scored. Return None if there are none."""
    cases = group_cases_by_outcome(scores, rival_scores=rival_scores)
    shared = list(chain.from_iterable(cases.values()))
    if not shared:
        return None
    total = math.fsum(scores[case_id] for case_id in shared)
    rival_total = math.fsum(rival_scores[case_id] for case_id in shared)
    return PairedComparison(
        wins=len(cases[PairedOutcome.WINS]),
        ties=len(cases[PairedOutcome.TIES]),
        losses=len(cases[PairedOutcome.LOSSES]),
        difference=total / len(shared) - rival_total / len(shared),
    )


def is_usually_better(model: str, cases: Sequence[Observation], *, models: Sequence[str]) -> bool:
    """Return whether `model` beats every rival in a one-sided sign test.

    The test is valid for a single look. The 5% level is divided among `models` (Bonferroni).
    """
    columns = group_by_model(cases, models=models)
    own = columns.pop(model)
    for rival in columns.values():
        leads = [
            first.bounds.low - second.bounds.high for first, second in zip(own, rival, strict=True)
        ]
        wins = sum(lead > SCORE_TOLERANCE for lead in leads)
        losses = sum(lead < -SCORE_TOLERANCE for lead in leads)
        if compute_one_sided_p_value(wins=wins, losses=losses) > 1 / (INVERSE_ALPHA * len(models)):
            return False
    return True


class Lead(NamedTuple):
    """A model's mean paired difference from a rival."""

    # With every unknown score at its worst for the model, and at its best.
    minimum: float
    maximum: float
    # The 95% interval, which allows for any unknown scores.
    low: float
    high: float
    # The true lead that this many cases would show to be significant 80% of the time. None if
    # they are too few to show any.
    detectable: float | None


def estimate_lead(
    model: str, rival: str, cases: Sequence[Observation], *, models: Sequence[str]
) -> Lead:
    own_index, rival_index = models.index(model), models.index(rival)
    pairs = [(case.scores[own_index].bounds, case.scores[rival_index].bounds) for case in cases]
    min_leads = [own.low - other.high for own, other in pairs]
    max_leads = [own.high - other.low for own, other in pairs]
    min_centre, min_error = _estimate_adjusted_mean(min_leads)
    max_centre, max_error = _estimate_adjusted_mean(max_leads)
    quantile = compute_t_quantile(len(cases) + 1)
    # The level of `is_usually_better`, which is the most sensitive test of a pick.
    alpha = 1 / (INVERSE_ALPHA * len(models))
    normal = NormalDist()
    detectable = (normal.inv_cdf(1 - alpha) + normal.inv_cdf(_POWER)) * max(min_error, max_error)
    has_enough_cases = compute_one_sided_p_value(wins=len(cases), losses=0) <= alpha
    return Lead(
        minimum=math.fsum(min_leads) / len(cases),
        maximum=math.fsum(max_leads) / len(cases),
        low=max(-1.0, min_centre - quantile * min_error),
        high=min(1.0, max_centre + quantile * max_error),
        detectable=detectable if has_enough_cases and detectable < 1 else None,
    )


def _estimate_adjusted_mean(differences: Sequence[float]) -> tuple[float, float]:
    """Return the mean and its standard error, with one win and one loss added.

    That is Bonett and Price's adjustment, which keeps the coverage with few or equal differences.
    """
    count = len(differences) + 2
    mean = math.fsum(differences) / count
    mean_square = (math.fsum([value * value for value in differences]) + 2) / count
    return mean, math.sqrt((mean_square - mean**2) / count)

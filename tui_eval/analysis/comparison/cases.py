"""`CaseComparison`: one model's score on one case in two runs, for the gate and for History."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.comparison.case_scores import CaseScore, Graders
from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.domain.case import CaseSummary


class CaseStatus(StrEnum):
    """How a case counts in the sign test of two runs."""

    BETTER = "better"
    WORSE = "worse"
    SAME = "the same"
    UNGRADED = "ungraded"
    LOST = "lost"
    OTHER_GRADERS = "other graders"
    TRUNCATED = "truncated"
    REUSED = "reused"
    EDITED = "edited"


# Mutable and positional, because frozen or keyword construction is slow for a large run.
@dataclass(slots=True)
class CaseComparison:
    old: CaseSummary
    new: CaseSummary
    before: CaseScore
    after: CaseScore
    # The bounds of `after` minus `before`.
    change: ScoreBounds
    # The hashes of the ungraded replies that `change` depends on, in each run.
    ungraded_before: Sequence[str] = ()
    ungraded_after: Sequence[str] = ()
    # The judges whose grades `change` is computed from.
    judges: Graders = frozenset()
    # Whether the graders disagree, so that `change` spans their values.
    is_disputed: bool = False
    # Whether some grades are excluded, because their grader did not grade both runs.
    has_partial_grader: bool = False
    # Whether `change` allows for the scores that the old run's truncated replies could have had.
    has_truncated_baseline: bool = False
    # `compute_model_verdicts` sets it. The gate uses only `change`.
    status: CaseStatus = CaseStatus.UNGRADED

    @property
    def needs_grades(self) -> bool:
        return bool(self.ungraded_before or self.ungraded_after)

    @property
    def input_changed(self) -> bool:
        return self.old.input_id != self.new.input_id

    @property
    def checks_changed(self) -> bool:
        return self.old.checks_id != self.new.checks_id

    @property
    def has_lost_replies(self) -> bool:
        return self.before.lost_count > 0 or self.after.lost_count > 0

    @property
    def may_have_changed(self) -> bool:
        return abs(self.change.low) > SCORE_TOLERANCE or abs(self.change.high) > SCORE_TOLERANCE

    @property
    def known_difference(self) -> float:
        """`after` minus `before`, even if the checks changed, or 0 if either is unknown."""
        before = self.before.mean
        after = self.after.mean
        return after.low - before.low if before.is_exact and after.is_exact else 0.0

    @property
    def direction(self) -> CaseStatus:
        """The sign of `known_difference`."""
        return classify_change(self.known_difference)


def classify_change(change: float) -> CaseStatus:
    if change > SCORE_TOLERANCE:
        return CaseStatus.BETTER
    if change < -SCORE_TOLERANCE:
        return CaseStatus.WORSE
    return CaseStatus.SAME


def compare_case(
    old: CaseSummary, new: CaseSummary, before: CaseScore, after: CaseScore
) -> CaseComparison:
    """Bound the change from the score `before` on `old` to the score `after` on `new`."""
    checks_changed = old.checks_id != new.checks_id
    if before.call_count == after.call_count == 1 and not checks_changed:
        difference = _compute_exact_difference(before.mean, after.mean)
        if difference:
            return CaseComparison(old, new, before, after, difference)

    low = -before.lost_count / before.call_count
    high = after.lost_count / after.call_count
    ungraded_before = []
    ungraded_after = []
    for (reply_hash, score), weight in _compute_reply_weights(before, after).items():
        if weight < 0:
            low += weight * score.high
            high += weight * score.low
        else:
            low += weight * score.low
            high += weight * score.high
        if score.is_exact:
            continue
        if weight < -SCORE_TOLERANCE:
            ungraded_before.append(reply_hash)
        elif weight > SCORE_TOLERANCE:
            ungraded_after.append(reply_hash)

    if checks_changed and old.input_id == new.input_id:
        # Under the new checks, the old reply could score anything from the new reply's score to 1.
        low = after.mean.low - 1
        high = 0.0
        ungraded_before = []
        ungraded_after = after.list_ungraded()
    elif checks_changed:
        # An increase may be due to easier checks, so it must not offset another case's decrease.
        low = min(0.0, low)
        high = min(0.0, high)
    change = ScoreBounds(low, high)
    return CaseComparison(old, new, before, after, change, ungraded_before, ungraded_after)


def compute_untruncated_change(case: CaseComparison) -> ScoreBounds:
    """Widen `case.change` to allow each truncated reply any score up to 1."""
    results = [*case.before.results, *case.after.results]
    truncated_hashes = {result.reply_hash for result in results if result.truncated}
    low, high = case.change
    for (reply_hash, score), weight in _compute_reply_weights(case.before, case.after).items():
        if reply_hash not in truncated_hashes:
            continue
        if weight < 0:
            low += weight * (1 - score.high)
        else:
            high += weight * (1 - score.high)
    # If the checks changed, `case.change` already allows the old replies a score of 1.
    return ScoreBounds(max(low, min(case.change.low, case.after.mean.low - 1)), high)


# Most cases of a large run have one reply on each side, and there are few distinct scores.
@lru_cache(maxsize=1024)
def _compute_exact_difference(before: ScoreBounds, after: ScoreBounds) -> ScoreBounds | None:
    if before.low != before.high or after.low != after.high:
        return None
    difference = after.low - before.low
    return ScoreBounds(difference, difference)


def _compute_reply_weights(
    before: CaseScore, after: CaseScore
) -> dict[tuple[str, ScoreBounds], float]:
    """Return each distinct reply's weight in the change.

    A reply that is in both runs cancels out, whatever its grade.
    """
    weights: dict[tuple[str, ScoreBounds], float] = {}
    for reply in before.replies:
        weights[reply] = weights.get(reply, 0.0) - 1 / before.call_count
    for reply in after.replies:
        weights[reply] = weights.get(reply, 0.0) + 1 / after.call_count
    return weights

"""The anytime-valid sequential test of whether the pick generalises to similar prompts.

For each pair of models it updates two e-processes, case by case in the stored random order: that
the first model is better than the second, and that it is at most the margin worse. By Ville's
inequality, an e-process of a false claim ever reaches N with probability at most 1 / N. So the
threshold is 20 times the number of possible false claims.

Each e-process uses the worst-case score of a lost reply. That can only lower its value, so the
guarantee holds for any pattern of lost replies.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from operator import mul

from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.observations import ObservedScore
from tui_eval.analysis.statistics import BET_FRACTIONS, INVERSE_ALPHA, find_leaders
from tui_eval.domain.suite import Run

_INITIAL_E_VALUES = (1.0,) * len(BET_FRACTIONS)
# An upper bound on the rounding error of a sum of scores.
_ROUNDING_TOLERANCE = 1e-3

# Maps an observation's index and a repeat count to each model's score on those first repeats.
ReadScores = Callable[[int, int], Sequence[ObservedScore]]


class DecisionStatus(StrEnum):
    WINNER = "winner"
    GOOD_ENOUGH = "good_enough"
    USUALLY_BETTER = "usually_better"
    UNDECIDED = "undecided"
    NO_CONTEST = "no_contest"


@dataclass(frozen=True, kw_only=True)
class SequentialResult:
    status: DecisionStatus
    # The best model on the cases read so far, or several if they tie.
    leaders: list[str]
    # The models that are significantly worse than another.
    eliminated: frozenset[str]
    # Returns whether a model is within the margin of the best, at the 5% level.
    is_within_margin: Callable[[str], bool]
    # The number of distinct cases that the test has used.
    cases_read: int


@lru_cache(maxsize=1024)
def _compute_multipliers(lead: float, margin: float) -> list[float]:
    payoff = (lead + margin) / (1 - margin)
    return [1 + bet_fraction * payoff for bet_fraction in BET_FRACTIONS]


class _EProcess:
    """Evidence that a model is less than `margin` behind a rival. It is updated lazily."""

    def __init__(
        self,
        own: Sequence[ScoreBounds],
        rival: Sequence[ScoreBounds],
        *,
        margin: float,
        threshold: float,
    ) -> None:
        self._own = own
        self._rival = rival
        self._margin = margin
        self._threshold = threshold
        self._consumed_count = 0
        self._is_significant = False
        # One e-value for each of `BET_FRACTIONS`.
        self.e_values: Sequence[float] = _INITIAL_E_VALUES

    def has_reached_threshold(self) -> bool:
        """Consume the cases added since the last call, and return whether it is significant."""
        if self._is_significant:
            return True
        start = self._consumed_count
        self._consumed_count = len(self._own)
        margin = self._margin
        e_values = self.e_values
        for own, rival in zip(self._own[start:], self._rival[start:], strict=True):
            lead = own.low - rival.high
            if lead == -margin:
                continue
            e_values = [*map(mul, e_values, _compute_multipliers(lead, margin))]
            if lead > -margin and sum(e_values) >= self._threshold:
                self._is_significant = True
                break
        self.e_values = e_values
        return self._is_significant


def _compute_required_lead(e_values: Sequence[float], *, threshold: float) -> float:
    """Return a lower bound on the further summed lead that an e-process with no margin needs.

    A case multiplies an e-value by 1 + fraction * lead, which is at most exp(fraction * lead). The
    sum cannot reach `threshold` until one e-value reaches `threshold / len(BET_FRACTIONS)`.
    """
    log_threshold = math.log(threshold / len(BET_FRACTIONS))
    required_lead = math.inf
    for bet_fraction, e_value in zip(BET_FRACTIONS, e_values, strict=True):
        if e_value:
            required_lead = min(required_lead, (log_threshold - math.log(e_value)) / bet_fraction)
    return required_lead - _ROUNDING_TOLERANCE


class _ModelState:
    """One model's scores up to its elimination, and its e-processes."""

    def __init__(self, position: int) -> None:
        self.position = position
        self.scores: list[ScoreBounds] = []
        # The sums of the bounds in `scores`.
        self.low = 0.0
        self.high = 0.0
        # By rival.
        self.superiority_tests: dict[str, _EProcess] = {}
        self.non_inferiority_tests: dict[str, _EProcess] = {}
        # By rival, the summed lead below which the superiority test cannot have reached its
        # threshold.
        self.required_leads: dict[str, float] = {}


class _TestPass:
    """One pass over the cases, using the first `repeats` repeats of each.

    It stops at the first case that lacks a reply or a grade, so that cases graded out of order
    cannot bias it.
    """

    def __init__(self, run: Run, *, repeats: int, eliminated: Collection[str] = ()) -> None:
        self._margin = run.settings.margin
        self._repeats = repeats
        self.cases_read = 0
        # A case adds at most 1 to a lead, so no model can be eliminated before this many cases.
        self._next_test_at = 0.0
        self.remaining: dict[str, _ModelState] = {}
        for position, model in enumerate(run.model_names):
            if model not in eliminated:
                self.remaining[model] = _ModelState(position)

        # A run with repeats has two passes, which share the error rate.
        pass_count = min(2, run.settings.repeats)
        threshold = INVERSE_ALPHA * pass_count * len(BET_FRACTIONS)
        # Any model could be a false winner, but only the best one's rivals could be a wrong pick.
        self._superiority_threshold = threshold * len(run.models)
        self._non_inferiority_threshold = threshold * (len(run.models) - 1)
        self._min_lead = _compute_required_lead(
            _INITIAL_E_VALUES, threshold=self._superiority_threshold
        )

    def advance(self, read_scores: ReadScores, *, case_count: int) -> bool:
        """Consume every case that is ready. Return whether all `case_count` cases were."""
        while self.cases_read < case_count:
            scores = read_scores(self.cases_read, self._repeats)
            columns = self.remaining.values()
            for column in columns:
                if scores[column.position].is_pending:
                    return False
            for column in columns:
                score = scores[column.position].bounds
                column.scores.append(score)
                column.low += score.low
                column.high += score.high
            self.cases_read += 1
            if self.cases_read >= self._next_test_at:
                self._eliminate_inferior_models()
        return True

    def _eliminate_inferior_models(self) -> None:
        """Eliminate each model that is significantly worse than one with a large enough lead."""
        by_upper_bound = sorted(self.remaining.items(), key=lambda entry: entry[1].high)
        eliminated = set()
        # How far each lead is from the one that a test needs.
        shortfalls = []
        for model, own in self.remaining.items():
            if model in eliminated:
                continue
            for rival, other in by_upper_bound:
                lead = own.low - other.high
                if lead < self._min_lead:
                    shortfalls.append(self._min_lead - lead)
                    break
                shortfall = own.required_leads.get(rival, 0.0) - lead
                shortfalls.append(shortfall)
                if shortfall <= 0 and self._is_superior(own, rival):
                    eliminated.add(rival)
        for model in eliminated:
            del self.remaining[model]
        # One case early, to allow for rounding.
        self._next_test_at = self.cases_read + min(shortfalls) - 1

    def _is_superior(self, own: _ModelState, rival: str) -> bool:
        other = self.remaining[rival]
        threshold = self._superiority_threshold
        if rival not in own.superiority_tests:
            own.superiority_tests[rival] = _EProcess(
                own.scores, other.scores, margin=0.0, threshold=threshold
            )
        e_process = own.superiority_tests[rival]
        if e_process.has_reached_threshold():
            return True
        lead = own.low - other.high
        own.required_leads[rival] = lead + _compute_required_lead(
            e_process.e_values, threshold=threshold
        )
        return False

    def is_non_inferior(self, model: str, rival: str) -> bool:
        """Return whether `model` is non-inferior to `rival`. Neither may be eliminated."""
        own = self.remaining[model]
        if rival not in own.non_inferiority_tests:
            own.non_inferiority_tests[rival] = _EProcess(
                own.scores,
                self.remaining[rival].scores,
                margin=self._margin,
                threshold=self._non_inferiority_threshold,
            )
        return own.non_inferiority_tests[rival].has_reached_threshold()


class SequentialTest:
    """Uses the first repeat during grading, and then all repeats once they are complete."""

    def __init__(self, run: Run, *, case_count: int, read_scores: ReadScores) -> None:
        """`case_count` counts identical cases once."""
        self._run = run
        self._case_count = case_count
        self._read_scores = read_scores
        self._first_pass = _TestPass(run, repeats=1)
        self._full_pass: _TestPass | None = None
        # The passes whose conclusions count.
        self._passes = [self._first_pass]

    def advance(self) -> None:
        """Consume every case that is ready."""
        repeats = self._run.settings.repeats
        is_finished = self._first_pass.advance(self._read_scores, case_count=self._case_count)
        if repeats == 1 or not is_finished:
            return
        if self._full_pass is None:
            eliminated = self._find_eliminated_models(self._first_pass)
            self._full_pass = _TestPass(self._run, repeats=repeats, eliminated=eliminated)
        if self._full_pass.advance(self._read_scores, case_count=self._case_count):
            self._passes = [self._first_pass, self._full_pass]

    def get_result(self) -> SequentialResult:
        last_pass = self._passes[-1]
        totals = {model: column.low for model, column in last_pass.remaining.items()}
        best = find_leaders(totals)
        if not all(map(self._is_within_margin, best)):
            status = DecisionStatus.UNDECIDED
        elif len(totals) == 1:
            status = DecisionStatus.WINNER
        else:
            status = DecisionStatus.GOOD_ENOUGH
        return SequentialResult(
            status=status,
            leaders=best,
            eliminated=self._find_eliminated_models(last_pass),
            is_within_margin=self._is_within_margin,
            cases_read=last_pass.cases_read,
        )

    def _find_eliminated_models(self, test_pass: _TestPass) -> frozenset[str]:
        return frozenset(self._run.model_names).difference(test_pass.remaining)

    def _is_within_margin(self, model: str) -> bool:
        remaining = self._passes[-1].remaining
        if len(self._run.models) < 2 or model not in remaining:
            return False
        return all(
            any(test_pass.is_non_inferior(model, rival) for test_pass in self._passes)
            for rival in remaining
            if rival != model
        )

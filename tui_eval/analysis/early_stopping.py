"""The early stop: whether grading the rest could put a rival over the margin ahead of the pick.

Against each rival, the leader has an e-process, updated case by case in the stored random order.
Its null hypothesis is that the leader is more than the margin behind on the whole suite. Under it,
the remaining cases lose more than the slack, so the process is a supermartingale, and by Ville's
inequality it reaches 20 with probability at most 5%. That level is divided among the k - 1 models
that could be a wrong pick, so the leader may be chosen in any way, and may change.

An unknown score takes its worst value for the leader. That can only lower the e-value, so the
guarantee holds for any pattern of graded, skipped and lost replies.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from operator import eq
from typing import NamedTuple

from tui_eval.analysis.observations import Observation, ObservedScore, group_by_model
from tui_eval.analysis.statistics import BET_FRACTIONS, INVERSE_ALPHA, SCORE_TOLERANCE, find_leaders
from tui_eval.domain.suite import Run

# An e-process stops below this value, to avoid scanning all of the ungraded cases.
_MIN_E_VALUE = 1e-6
# Changing the leader costs keystrokes, so an ungraded reply is imputed this fraction of the margin
# below the mean.
_UNGRADED_PENALTY = 0.25


@dataclass(frozen=True, kw_only=True)
class Settlement:
    # The model with the highest estimated score on this suite.
    leader: str
    # The models for which the run is settled: the leader and any that tie with it, or none.
    picks: Sequence[str] = ()
    # The rivals that are shown to be at most the margin ahead of the leader.
    cleared: frozenset[str] = frozenset()
    # The rivals that no grading can clear, because of lost or missing replies.
    blocked: frozenset[str] = frozenset()
    # The number of distinct cases in which some reply has a grade, or none needs one.
    cases_read: int = 0

    def needs_grades(self, model: str) -> bool:
        """Return whether grading the replies of `model` could help to settle the run."""
        return model not in self.cleared and model not in self.blocked


class _EProcessState(NamedTuple):
    """The state of an e-process before a case."""

    # The next position to consume, and the number of remaining cases whose replies differ.
    position: int
    remaining_count: int
    # The total that the model can lose on the remaining cases, and still be within the margin.
    slack: float
    # One e-value for each of `BET_FRACTIONS`.
    e_values: Sequence[float]


@dataclass(kw_only=True, slots=True)
class _ScoreTotals:
    """One model's scores, summed over some cases."""

    low: float = 0.0
    high: float = 0.0
    max_increase: float = 0.0
    max_decrease: float = 0.0
    scored_count: float = 0.0

    @classmethod
    def from_scores(cls, scores: Sequence[ObservedScore]) -> "_ScoreTotals":
        return cls(
            low=sum([score.bounds.low for score in scores]),
            high=sum([score.bounds.high for score in scores]),
            max_increase=sum([score.max_increase for score in scores]),
            max_decrease=sum([score.max_decrease for score in scores]),
            scored_count=sum([score.scored_fraction for score in scores]),
        )

    def add(self, score: ObservedScore, *, sign: int) -> None:
        self.low += sign * score.bounds.low
        self.high += sign * score.bounds.high
        self.max_increase += sign * score.max_increase
        self.max_decrease += sign * score.max_decrease
        self.scored_count += sign * score.scored_fraction


class _ModelState:
    """One model's scores on the cases that have a rubric, and its sums."""

    def __init__(
        self,
        *,
        scores: list[ObservedScore],
        reply_indexes: Sequence[int],
        is_reached: Sequence[bool],
        check_only: Sequence[ObservedScore],
    ) -> None:
        self.scores = scores
        # At each position, the index of the first model with the same replies, for fast comparison.
        self.reply_indexes = reply_indexes
        self.rubric_totals = _ScoreTotals.from_scores(scores)
        self.reached_totals = _ScoreTotals.from_scores(list(compress(scores, is_reached)))
        # On the cases without a rubric, which grading cannot change.
        self.check_only_totals = _ScoreTotals.from_scores(check_only)

    @property
    def lost_range(self) -> float:
        """The part of its summed score that grading cannot determine."""
        sums = (self.rubric_totals, self.check_only_totals)
        return sum(part.high - part.low - part.max_increase for part in sums)

    @property
    def has_answered(self) -> bool:
        return (
            self.rubric_totals.scored_count
            + self.rubric_totals.max_decrease
            + self.check_only_totals.scored_count
            > SCORE_TOLERANCE
        )


class _PairwiseTest:
    """The test of one model against one rival, on the cases in which their replies differ."""

    def __init__(self, own: _ModelState, rival: _ModelState, *, slack: float) -> None:
        self._own = own.scores
        self._rival = rival.scores
        self._is_same = bytes(map(eq, own.reply_indexes, rival.reply_indexes))
        # The ungraded range of their identical replies, which cancels out of the difference.
        self.shared_range = sum(
            [score.max_increase for score in compress(own.scores, self._is_same)]
        )
        start = _EProcessState(
            position=0,
            remaining_count=self._is_same.count(0),
            slack=slack,
            e_values=[1.0] * len(BET_FRACTIONS),
        )
        # Every state so far, so that `rewind` can restore one when a grade changes.
        self._states = [start]
        # Before this position, neither needs a grade on a case in which they differ.
        self._graded_up_to = 0

    def _find_next_difference(self, position: int) -> int:
        """Return the first index from `position` on at which their replies differ, or -1."""
        return self._is_same.find(0, position)

    def rewind(self, position: int, *, max_increase_change: float) -> None:
        """Discard the states that depend on the scores at `position`."""
        if self._is_same[position]:
            self.shared_range += max_increase_change
            return
        valid_count = bisect_right(self._states, position, key=lambda state: state.position)
        del self._states[valid_count:]
        self._graded_up_to = min(self._graded_up_to, position)

    def has_reached_threshold(self, *, threshold: float, min_slack: float) -> bool:
        while True:
            state = self._states[-1]
            e_value = sum(state.e_values) / len(BET_FRACTIONS)
            if e_value >= threshold or state.slack >= state.remaining_count:
                return True
            if not state.remaining_count or e_value < _MIN_E_VALUE or state.slack < min_slack:
                return False
            self._states.append(self._advance_e_process(state))

    def _advance_e_process(self, state: _EProcessState) -> _EProcessState:
        position = self._find_next_difference(state.position)
        lead = self._own[position].bounds.low - self._rival[position].bounds.high
        allowance = state.slack / state.remaining_count
        payoff = (lead + allowance) / (1 - allowance)
        by_bet_fraction = zip(BET_FRACTIONS, state.e_values, strict=True)
        return _EProcessState(
            position=position + 1,
            remaining_count=state.remaining_count - 1,
            slack=state.slack + lead,
            e_values=[
                e_value * (1 + bet_fraction * payoff) for bet_fraction, e_value in by_bet_fraction
            ],
        )

    def iter_ungraded(self) -> Iterator[int]:
        """Yield, in order, the positions at which their replies differ and either needs a grade."""
        is_graded_so_far = True
        position = self._find_next_difference(self._graded_up_to)
        while position >= 0:
            if self._own[position].needs_grade or self._rival[position].needs_grade:
                is_graded_so_far = False
                yield position
            elif is_graded_so_far:
                self._graded_up_to = position + 1
            position = self._find_next_difference(position + 1)


def _is_reached(scores: Sequence[ObservedScore]) -> bool:
    """Return whether a case has a grade, or needs none."""
    needs_grade = False
    for score in scores:
        if score.is_graded:
            return True
        needs_grade = needs_grade or score.needs_grade
    return not needs_grade


class EarlyStoppingTest:
    """The test on one run. `regrade` updates it incrementally."""

    def __init__(
        self,
        run: Run,
        observations: Sequence[Observation],
        *,
        has_hidden_cases: bool = False,
    ) -> None:
        self._margin = run.settings.margin
        self._case_count = len(observations)
        self._threshold = INVERSE_ALPHA * (len(run.models) - 1)
        # Hidden replies may be identical, so the remaining count may be too high. That favours the
        # model only while its slack is negative.
        self._min_slack = 0.0 if has_hidden_cases else -float(self._case_count)

        # A position is an index into the observations that have a rubric.
        self._observation_indexes = [
            index for index, observation in enumerate(observations) if observation.has_rubric
        ]
        with_rubric = [observation for observation in observations if observation.has_rubric]
        check_only = [observation for observation in observations if not observation.has_rubric]
        self._is_reached = [_is_reached(observation.scores) for observation in with_rubric]
        self._cases_read = len(check_only) + sum(self._is_reached)
        checked_scores = group_by_model(check_only, models=run.model_names)
        index_by_reply_key: list[dict[Hashable, int]] = [{} for _ in with_rubric]
        self._columns: dict[str, _ModelState] = {}
        for model, scores in group_by_model(with_rubric, models=run.model_names).items():
            model_index = len(self._columns)
            by_position = zip(index_by_reply_key, scores, strict=True)
            self._columns[model] = _ModelState(
                scores=scores,
                reply_indexes=[
                    first.setdefault(own.reply_key, model_index) for first, own in by_position
                ],
                is_reached=self._is_reached,
                check_only=checked_scores[model],
            )
        self._pairwise_tests: dict[tuple[str, str], _PairwiseTest] = {}

    def regrade(self, index: int, scores: Sequence[ObservedScore]) -> None:
        """Replace the `scores` of observation `index`, which has a rubric and unchanged replies."""
        position = bisect_left(self._observation_indexes, index)
        was_reached = self._is_reached[position]
        is_reached = _is_reached(scores)
        self._is_reached[position] = is_reached
        self._cases_read += is_reached - was_reached

        changes = {}
        for (model, column), score in zip(self._columns.items(), scores, strict=True):
            before = column.scores[position]
            column.scores[position] = score
            column.rubric_totals.add(before, sign=-1)
            column.rubric_totals.add(score, sign=1)
            if was_reached:
                column.reached_totals.add(before, sign=-1)
            if is_reached:
                column.reached_totals.add(score, sign=1)
            changes[model] = score.max_increase - before.max_increase
        for (model, _), pairwise_test in self._pairwise_tests.items():
            pairwise_test.rewind(position, max_increase_change=changes[model])

    def compute_settlement(self) -> Settlement:
        tied = self._find_leaders()
        picks = [model for model in tied if self._is_clear_of_all(model)]
        leader = (picks or tied)[0]
        rivals = self._list_rivals(leader)
        return Settlement(
            leader=leader,
            picks=picks,
            cleared=frozenset(rival for rival in rivals if self._is_clear_of(leader, rival)),
            blocked=frozenset(rival for rival in rivals if self._is_blocked(leader, rival)),
            cases_read=self._cases_read,
        )

    def iter_required(self, settlement: Settlement) -> Iterator[int]:
        """Yield, in order, the indexes of the observations whose grades could clear a rival."""
        leader = settlement.leader
        rivals = filter(settlement.needs_grades, self._list_rivals(leader))
        pairwise_tests = [self._get_pairwise_test(leader, rival) for rival in rivals]
        positions = heapq.merge(
            *(pairwise_test.iter_ungraded() for pairwise_test in pairwise_tests)
        )
        for position, _ in groupby(positions):
            yield self._observation_indexes[position]

    def _find_leaders(self) -> list[str]:
        """Rank by the reached cases. An ungraded reply is imputed, and a lost one counts as 0."""
        imputed_score = self._impute_ungraded_score()
        # If all estimates are 0, prefer a model that has a reply.
        answered = [model for model, column in self._columns.items() if column.has_answered]
        means = {}
        for model in answered or self._columns:
            column = self._columns[model]
            known = column.check_only_totals.low + column.reached_totals.low
            imputed = imputed_score * column.reached_totals.max_increase
            means[model] = (known + imputed) / max(1, self._case_count)
        # A lost reply must not win a tie for its model.
        return find_leaders(
            {model: -self._columns[model].lost_range for model in find_leaders(means)}
        )

    def _impute_ungraded_score(self) -> float:
        """Return slightly less than the mean of all models' known scores."""
        reached = [column.reached_totals for column in self._columns.values()]
        scored = sum(sums.scored_count for sums in reached)
        total = sum(sums.low for sums in reached)
        average = total / scored if scored > SCORE_TOLERANCE else 0.0
        return max(0.0, average - _UNGRADED_PENALTY * self._margin)

    def _list_rivals(self, model: str) -> list[str]:
        return [rival for rival in self._columns if rival != model]

    def _is_clear_of_all(self, model: str) -> bool:
        return all(self._is_clear_of(model, rival) for rival in self._list_rivals(model))

    def _is_clear_of(self, model: str, rival: str) -> bool:
        # Most complete runs return here, and need no pairwise test.
        if self._compute_min_slack(model, rival) >= 0:
            return True
        pairwise_test = self._get_pairwise_test(model, rival)
        if self._compute_min_slack(model, rival) + pairwise_test.shared_range >= 0:
            return True
        # A significant result does not override what the known scores already rule out.
        if self._is_blocked(model, rival):
            return False
        return pairwise_test.has_reached_threshold(
            threshold=self._threshold, min_slack=self._min_slack
        )

    def _is_blocked(self, model: str, rival: str) -> bool:
        """Return whether no further grades can clear `rival`."""
        min_slack = self._compute_min_slack(model, rival)
        if min_slack >= 0:
            return False
        max_gain = (
            self._columns[model].rubric_totals.max_increase
            + self._columns[rival].rubric_totals.max_decrease
        )
        return min_slack + max_gain - self._get_pairwise_test(model, rival).shared_range < 0

    def _compute_initial_slack(self, model: str, rival: str) -> float:
        lead = (
            self._columns[model].check_only_totals.low - self._columns[rival].check_only_totals.high
        )
        # The tolerance covers a tie between leaders, and the rounding error of the sums.
        return (self._margin + 2 * SCORE_TOLERANCE) * self._case_count + lead

    def _compute_min_slack(self, model: str, rival: str) -> float:
        """Return the final slack, with every unknown score at its worst for `model`."""
        lead = self._columns[model].rubric_totals.low - self._columns[rival].rubric_totals.high
        return self._compute_initial_slack(model, rival) + lead

    def _get_pairwise_test(self, model: str, rival: str) -> _PairwiseTest:
        if (model, rival) not in self._pairwise_tests:
            self._pairwise_tests[model, rival] = _PairwiseTest(
                self._columns[model],
                self._columns[rival],
                slack=self._compute_initial_slack(model, rival),
            )
        return self._pairwise_tests[model, rival]

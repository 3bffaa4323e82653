"""The sign test of whether a model scored higher in one run than in another.

Each model is tested separately, and identical cases and repeats count once. A case with an unknown
score counts against any claim. Two scores are compared only if they have the same graders.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tui_eval.analysis.bounds import UNKNOWN_SCORE
from tui_eval.analysis.comparison.case_scores import (
    CaseScore,
    CaseScorer,
    Graders,
    ModelRun,
    have_different_graders,
)
from tui_eval.analysis.comparison.cases import (
    CaseComparison,
    CaseStatus,
    classify_change,
    compare_case,
    compute_untruncated_change,
)
from tui_eval.analysis.comparison.run_identity import is_same_run
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import INVERSE_ALPHA, compute_mean, compute_sign_test_p_value
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.suite import Run

_UNKNOWN_STATUSES = (
    CaseStatus.LOST,
    CaseStatus.UNGRADED,
    CaseStatus.OTHER_GRADERS,
    CaseStatus.TRUNCATED,
)
_EXCLUDED_STATUSES = (CaseStatus.EDITED, CaseStatus.REUSED)
_HIDDEN_SCORE = CaseScore(results=(), replies=[], call_count=1, lost_count=0, mean=UNKNOWN_SCORE)


class ModelPair(NamedTuple):
    old: str
    new: str

    @property
    def name(self) -> str:
        return self.new if self.old == self.new else f"{self.old} → {self.new}"


class CasePair(NamedTuple):
    old: CaseSummary
    new: CaseSummary
    # Whether its input or its scoring changed, so that its two scores are not comparable.
    is_edited: bool
    # Whether all of its replies are lost in one of the runs, so that grading cannot make it count.
    is_unanswered: bool
    # Whether its scores are hidden from the grader.
    is_hidden: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelVerdict:
    models: ModelPair
    cases: list[CaseComparison]
    # The number of distinct cases with each status.
    counts: Counter[CaseStatus]
    # Over the cases that are better, worse or the same.
    mean_change: float | None
    # The significance level for this model. The models share 5% (Bonferroni).
    alpha: float

    @property
    def unknown_count(self) -> int:
        return sum(self.counts[status] for status in _UNKNOWN_STATUSES)

    @property
    def claim(self) -> CaseStatus | None:
        """BETTER or WORSE, if that is significant for all values of the unknown scores."""
        better = self.counts[CaseStatus.BETTER]
        worse = self.counts[CaseStatus.WORSE]
        if self._is_significant(better, against=worse + self.unknown_count):
            return CaseStatus.BETTER
        if self._is_significant(worse, against=better + self.unknown_count):
            return CaseStatus.WORSE
        return None

    @property
    def is_inconclusive(self) -> bool:
        """Whether some values of the unknown scores would be significant."""
        min_count, max_count = sorted(
            [self.counts[CaseStatus.BETTER], self.counts[CaseStatus.WORSE]]
        )
        return self._is_significant(max_count + self.unknown_count, against=min_count)

    @property
    def min_case_count(self) -> int:
        """The number of cases that a claim needs, if all of them change in one direction."""
        count = 1
        while not self._is_significant(count, against=0):
            count += 1
        return count

    def _is_significant(self, count: int, *, against: int) -> bool:
        return (
            count > against and compute_sign_test_p_value(wins=count, losses=against) <= self.alpha
        )


def pair_models(old: Run, new: Run) -> list[ModelPair]:
    """Pair the models by name. If exactly one was removed and one added, pair those too."""
    old_names = old.model_names
    new_names = new.model_names
    pairs = [ModelPair(old=name, new=name) for name in new_names if name in old_names]
    removed = [name for name in old_names if name not in new_names]
    added = [name for name in new_names if name not in old_names]
    if len(removed) == 1 and len(added) == 1:
        pairs.append(ModelPair(old=removed[0], new=added[0]))
    return pairs


def compute_model_verdicts(
    old: RunResults,
    new: RunResults,
    *,
    cases: Sequence[CasePair],
) -> list[ModelVerdict]:
    # A mean of many repeats is under 1 more often than a single reply is. With unequal repeat
    # counts, an unchanged model would be worse on more cases than it is better.
    repeats = min(old.run.settings.repeats, new.run.settings.repeats)
    old = _select_first_repeats(old, count=repeats)
    new = _select_first_repeats(new, count=repeats)
    scorer = CaseScorer([old, new])
    pairs = pair_models(old.run, new.run)
    verdicts = []
    for models in pairs:
        comparator = _ModelComparator(
            old=ModelRun(old, models.old),
            new=ModelRun(new, models.new),
            scorer=scorer,
        )
        comparisons = list(comparator.iter_comparisons(cases))
        counts, changes = _count_observations(comparisons)
        verdict = ModelVerdict(
            models=models,
            cases=comparisons,
            counts=counts,
            mean_change=compute_mean(changes),
            alpha=1 / INVERSE_ALPHA / len(pairs),
        )
        verdicts.append(verdict)
    return verdicts


def _select_first_repeats(run_results: RunResults, *, count: int) -> RunResults:
    run = run_results.run
    if run.settings.repeats == count:
        return run_results
    by_case = {}
    for case_id, results in run_results.results_by_case.items():
        by_case[case_id] = [result for result in results if result.repeat <= count]
    reduced_run = replace(
        run,
        settings=replace(run.settings, repeats=count),
        planned_by_model=dict.fromkeys(run.planned_by_model, run.case_count * count),
    )
    return replace(run_results, run=reduced_run, results_by_case=by_case)


class _ModelComparator:
    def __init__(self, *, old: ModelRun, new: ModelRun, scorer: CaseScorer) -> None:
        self._old = old
        self._new = new
        self._scorer = scorer
        self._is_copy = is_same_run(old, new, baseline_is_file=False)

    def iter_comparisons(self, pairs: Iterable[CasePair]) -> Iterator[CaseComparison]:
        for pair in pairs:
            if pair.is_hidden:
                comparison = compare_case(pair.old, pair.new, _HIDDEN_SCORE, _HIDDEN_SCORE)
                comparison.status = _classify_hidden_case(pair)
                yield comparison
            elif self._old.count_calls(pair.old) and self._new.count_calls(pair.new):
                yield self._compare_by_common_graders(pair)

    def _compare_by_common_graders(self, pair: CasePair) -> CaseComparison:
        comparison = self._compare_by(pair, self._scorer.people)
        if comparison.status in _UNKNOWN_STATUSES or comparison.status in _EXCLUDED_STATUSES:
            return comparison
        before = self._scorer.list_graders(pair.old, comparison.before)
        after = self._scorer.list_graders(pair.new, comparison.after)
        if not have_different_graders(before, after):
            return comparison

        if common_graders := frozenset.intersection(*before, *after):
            comparison = self._compare_by(pair, common_graders)
            comparison.has_partial_grader = True
        else:
            comparison.status = CaseStatus.OTHER_GRADERS
        return comparison

    def _compare_by(self, pair: CasePair, graders: Graders) -> CaseComparison:
        before = self._scorer.score_case(self._old, pair.old, graders)
        after = self._scorer.score_case(self._new, pair.new, graders)
        comparison = compare_case(pair.old, pair.new, before, after)
        comparison.status = CaseStatus.EDITED if pair.is_edited else self._classify(comparison)
        return comparison

    def _classify(self, case: CaseComparison) -> CaseStatus:
        if case.has_lost_replies:
            return CaseStatus.LOST
        if self._has_same_calls(case):
            return CaseStatus.REUSED
        if not case.change.is_exact:
            return CaseStatus.UNGRADED
        if self._old.truncated_count or self._new.truncated_count:
            low, high = compute_untruncated_change(case)
            if classify_change(low) != classify_change(high):
                return CaseStatus.TRUNCATED
        return classify_change(case.change.low)

    def _has_same_calls(self, case: CaseComparison) -> bool:
        """A reply that was reused from a third run counts as a separate call."""
        if self._is_copy and case.before.replies == case.after.replies:
            return True
        old_sources = _list_source_run_ids(self._old, case.old)
        return old_sources == _list_source_run_ids(self._new, case.new)


def _classify_hidden_case(pair: CasePair) -> CaseStatus:
    """Return a status that is the same for every model, so that it reveals no reply's author."""
    if pair.is_edited:
        return CaseStatus.EDITED
    if pair.is_unanswered:
        return CaseStatus.LOST
    return CaseStatus.UNGRADED


def _list_source_run_ids(model_run: ModelRun, case: CaseSummary) -> list[int]:
    """Return, for each repeat, the id of the run that made the call."""
    own_id = model_run.run.id
    return [result.reused_from or own_id for result in model_run.list_answered(case)]


def _count_observations(cases: Iterable[CaseComparison]) -> tuple[Counter[CaseStatus], list[float]]:
    """Return the count of each status and the known changes, with identical `cases` merged."""
    by_context: dict[str, list[CaseComparison]] = {}
    for case in cases:
        by_context.setdefault(case.new.context_id, []).append(case)
    counts = Counter[CaseStatus]()
    changes = []
    for duplicates in by_context.values():
        status, change = _merge_duplicates(duplicates)
        counts[status] += 1
        if change is not None:
            changes.append(change)
    return counts, changes


def _merge_duplicates(duplicates: Sequence[CaseComparison]) -> tuple[CaseStatus, float | None]:
    changes = []
    for case in duplicates:
        if case.status in _UNKNOWN_STATUSES:
            return case.status, None
        if case.status not in _EXCLUDED_STATUSES:
            changes.append(case.change.low)
    change = compute_mean(changes)
    if change is None:
        return duplicates[0].status, None
    return classify_change(change), change

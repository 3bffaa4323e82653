"""Compare each case of two runs so that a grader's grades meet only that grader's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tui_eval.analysis.bounds import ScoreBounds, compute_enclosing_bounds, compute_mean_bounds
from tui_eval.analysis.comparison.case_scores import CaseScorer, Graders, ModelRun
from tui_eval.analysis.comparison.cases import (
    CaseComparison,
    compare_case,
    compute_untruncated_change,
)
from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import Grader


def compare_cases(
    baseline: ModelRun,
    current: ModelRun,
    *,
    pairs: Sequence[tuple[CaseSummary, CaseSummary]],
    scorer: CaseScorer,
) -> list[CaseComparison]:
    if len(scorer.people) < 2 and not scorer.judges:
        before = scorer.score_cases(baseline, scorer.people)
        after = scorer.score_cases(current, scorer.people)
        cases = [compare_case(old, new, before[old.id], after[new.id]) for old, new in pairs]
        return list(map(_allow_for_truncation, cases)) if baseline.truncated_count else cases
    return [
        _compare_by_common_graders(baseline, current, old, new, scorer=scorer) for old, new in pairs
    ]


def _allow_for_truncation(case: CaseComparison) -> CaseComparison:
    """Lower `case.change.low`, so that a pass holds if the baseline's truncated replies score 1.

    The new run's truncated replies keep their scores, since users would get the same replies.
    """
    low = compute_untruncated_change(case).low
    if low >= case.change.low - SCORE_TOLERANCE:
        return case
    return replace(case, change=ScoreBounds(low, case.change.high), has_truncated_baseline=True)


def _compare_by_common_graders(
    baseline: ModelRun,
    current: ModelRun,
    old: CaseSummary,
    new: CaseSummary,
    *,
    scorer: CaseScorer,
) -> CaseComparison:
    """Compare by the people who graded both sides, or else by the judges that did."""

    def compare_by(graders: Graders) -> CaseComparison:
        before = scorer.score_case(baseline, old, graders)
        after = scorer.score_case(current, new, graders)
        comparison = compare_case(old, new, before, after)
        return _allow_for_truncation(comparison) if baseline.truncated_count else comparison

    def compare_by_each(graders: Graders) -> dict[Grader, CaseComparison]:
        return {
            grader: compare_by(frozenset([grader]))
            for grader in graders
            if scorer.has_any_grade(grader, baseline, old)
            or scorer.has_any_grade(grader, current, new)
        }

    by_person = list(compare_by_each(scorer.people).values())
    merged = _merge_people(by_person)
    if merged and not merged.has_lost_replies:
        return merged

    by_judge = compare_by_each(scorer.judges)
    merged = merged or _merge_judges(by_judge, by_person)
    if merged is None:
        merged = _merge_comparisons(
            by_person or list(by_judge.values()) or [compare_by(frozenset())]
        )
        merged.has_partial_grader = len(by_person) > 1
        if not by_person:
            merged.judges = frozenset(by_judge)
    if merged.has_lost_replies:
        # A grader can be complete only because a reply is lost, and so displace another who would
        # have counted. A pass must therefore hold for each of them.
        judged = [case for case in by_judge.values() if not case.needs_grades]
        low = min(case.change.low for case in [merged, *by_person, *judged])
        merged.change = ScoreBounds(low, merged.change.high)
    return merged


def _compute_max_change(by_person: Sequence[CaseComparison]) -> float:
    """Return the lowest upper bound. A decrease counts even if its grader did not finish."""
    return min((case.change.high for case in by_person), default=0.0)


def _merge_people(by_person: Sequence[CaseComparison]) -> CaseComparison | None:
    """Merge the comparisons of the people who graded both sides. Return None if nobody did."""
    complete = [case for case in by_person if not case.needs_grades]
    if not complete:
        return None
    max_change = _compute_max_change(by_person)
    merged = _merge_comparisons(complete)
    merged.has_partial_grader = len(complete) < len(by_person)
    if max_change < min(0.0, merged.change.low) - SCORE_TOLERANCE:
        merged.change = ScoreBounds(max_change, merged.change.high)
        merged.is_disputed = True
    return merged


def _merge_judges(
    by_judge: Mapping[Grader, CaseComparison], by_person: Sequence[CaseComparison]
) -> CaseComparison | None:
    """Merge the comparisons of the judges that graded both sides. Return None if none did."""
    complete = {judge: case for judge, case in by_judge.items() if not case.needs_grades}
    if not complete:
        return None
    merged = _merge_comparisons(list(complete.values()))
    merged.judges = frozenset(complete)
    max_change = _compute_max_change(by_person)
    if max_change < -SCORE_TOLERANCE:
        merged.change = ScoreBounds(*(min(bound, max_change) for bound in merged.change))
    for case in by_person:
        if case.after.mean.high < merged.after.mean.low - SCORE_TOLERANCE:
            # Until this person grades the baseline too, their lower grade may be a decrease.
            difference = case.after.mean.high - merged.before.mean.high
            merged.change = ScoreBounds(min(merged.change.low, difference), merged.change.high)
            merged.ungraded_before = case.ungraded_before
    return merged


def _merge_comparisons(changes: Sequence[CaseComparison]) -> CaseComparison:
    """Return a comparison whose change spans from the minimum of `changes` to their mean.

    A pass must then hold for each grader, and a regression for their mean.
    """
    first = changes[0]
    if len(changes) == 1:
        return first
    bounds = [case.change for case in changes]
    change = ScoreBounds(compute_enclosing_bounds(bounds).low, compute_mean_bounds(bounds).high)
    return replace(
        first,
        before=replace(
            first.before, mean=compute_enclosing_bounds(case.before.mean for case in changes)
        ),
        after=replace(
            first.after, mean=compute_enclosing_bounds(case.after.mean for case in changes)
        ),
        change=change,
        ungraded_before=[key for case in changes for key in case.ungraded_before],
        ungraded_after=[key for case in changes for key in case.ungraded_after],
        has_truncated_baseline=any(case.has_truncated_baseline for case in changes),
        is_disputed=any(case.change != change for case in changes),
    )

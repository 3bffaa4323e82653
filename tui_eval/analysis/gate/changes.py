"""The change in a model's score from its baseline, overall and per group, with its tests."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from statistics import variance
from typing import NamedTuple

from tui_eval.analysis.bounds import ScoreBounds, average_by_observation, compute_mean_bounds
from tui_eval.analysis.comparison.case_scores import CaseScore
from tui_eval.analysis.comparison.cases import CaseComparison
from tui_eval.analysis.gate.status import GateStatus
from tui_eval.analysis.statistics import (
    SCORE_TOLERANCE,
    compute_one_sided_p_value,
    find_holm_rejections,
)
from tui_eval.domain.suite import GateRules

# A decrease is a regression if the sign test gives at most this p-value, and it exceeds this size.
SIGN_TEST_ALPHA = 0.01
_SIGN_TEST_MIN_DECREASE = 0.05
# The groups' sign tests share this one-sided level.
GROUP_TEST_ALPHA = 0.025
# A smaller group cannot reach that level, so it is excluded from the correction.
_MIN_GROUP_CASE_COUNT = math.ceil(-math.log2(GROUP_TEST_ALPHA))


class SignCounts(NamedTuple):
    """The number of distinct cases whose score decreased, and increased."""

    decrease_count: int
    increase_count: int

    @property
    def p_value(self) -> float:
        """The one-sided p-value of the sign test for a decrease."""
        if self.decrease_count <= self.increase_count:
            return 1.0
        return compute_one_sided_p_value(wins=self.decrease_count, losses=self.increase_count)


class GroupRegression(NamedTuple):
    group: str
    change: float
    signs: SignCounts


class _TestResult(NamedTuple):
    status: GateStatus
    signs: SignCounts
    group_regressions: Sequence[GroupRegression]


@dataclass(frozen=True, kw_only=True)
class ScoreComparison:
    """The statistics of the cases that a model and its baseline both have."""

    cases: list[CaseComparison]
    before: ScoreBounds
    after: ScoreBounds
    change: ScoreBounds
    # The status with every unknown score at its worst for the model, and at its best.
    worst_status: GateStatus
    best_status: GateStatus
    # With every unknown score at its best for the model.
    signs: SignCounts
    group_regressions: Sequence[GroupRegression]
    # The number of distinct ungraded replies that `change` depends on, in each run.
    ungraded_before: int
    ungraded_after: int
    # Two standard errors of `change`, from the variance of repeats. None without repeats.
    noise: float | None

    @property
    def ungraded_count(self) -> int:
        return self.ungraded_before + self.ungraded_after


def compare_scores(cases: list[CaseComparison], rules: GateRules) -> ScoreComparison:
    before = [case.before.mean for case in cases]
    after = [case.after.mean for case in cases]
    rows = [case.new for case in cases]
    changes = average_by_observation(rows, [case.change for case in cases])
    if len(changes) < len(cases):
        before = average_by_observation(rows, before)
        after = average_by_observation(rows, after)

    by_group = _collect_changes_by_group(cases)
    best = worst = _test_changes(changes, by_group, rules, get_bound=attrgetter("high"))
    if any(low != high for low, high in {case.change for case in cases}):
        worst = _test_changes(changes, by_group, rules, get_bound=attrgetter("low"))
    return ScoreComparison(
        cases=cases,
        before=compute_mean_bounds(before),
        after=compute_mean_bounds(after),
        change=compute_mean_bounds(changes),
        worst_status=worst.status,
        best_status=best.status,
        group_regressions=best.group_regressions,
        signs=best.signs,
        ungraded_before=len({key for case in cases for key in case.ungraded_before}),
        ungraded_after=len({key for case in cases for key in case.ungraded_after}),
        noise=_compute_noise(cases),
    )


def _test_changes(
    changes: Sequence[ScoreBounds],
    by_group: Mapping[str, Sequence[ScoreBounds]],
    rules: GateRules,
    *,
    get_bound: Callable[[ScoreBounds], float],
) -> _TestResult:
    """Run the overall test and the groups' tests on one bound of each change."""
    values = list(map(get_bound, changes))
    signs = _count_signs(values)
    group_values = {group: list(map(get_bound, bounds)) for group, bounds in by_group.items()}
    if group_regressions := _find_group_regressions(group_values, rules):
        return _TestResult(GateStatus.REGRESSION, signs, group_regressions)
    return _TestResult(_determine_status(_compute_mean_change(values), signs, rules), signs, [])


def _collect_changes_by_group(cases: Sequence[CaseComparison]) -> dict[str, list[ScoreBounds]]:
    """Return the changes of the distinct cases in each group that is large enough to test."""
    group_sizes = Counter([case.new.report_row for case in cases])
    by_group: dict[str, list[CaseComparison]] = {
        group: [] for group, size in group_sizes.items() if size >= _MIN_GROUP_CASE_COUNT
    }
    # The baseline's groups are tested too, so that regrouping cases cannot hide a decrease.
    split_groups = {
        case.old.report_row for case in cases if case.old.report_row != case.new.report_row
    }
    for case in cases:
        if case.new.report_row in by_group:
            by_group[case.new.report_row].append(case)
        if case.old.report_row in split_groups:
            by_group.setdefault(f"{case.old.report_row} (of the baseline)", []).append(case)
    changes_by_group = {}
    for group, members in by_group.items():
        rows = [case.new for case in members]
        changes = average_by_observation(rows, [case.change for case in members])
        if len(changes) >= _MIN_GROUP_CASE_COUNT:
            changes_by_group[group] = changes
    return changes_by_group


def _find_group_regressions(
    changes: Mapping[str, Sequence[float]], rules: GateRules
) -> list[GroupRegression]:
    """Return the groups whose decrease is significant and exceeds `rules.regression`."""
    signs = {group: _count_signs(values) for group, values in changes.items()}
    p_values = {group: counts.p_value for group, counts in signs.items()}
    significant = [
        GroupRegression(group, _compute_mean_change(changes[group]), signs[group])
        for group in find_holm_rejections(p_values, alpha=GROUP_TEST_ALPHA)
    ]
    return [regression for regression in significant if regression.change < -rules.regression]


def _compute_mean_change(changes: Sequence[float]) -> float:
    # Rounded, because 0.6 - 0.8 is a little under -0.2 in floating point.
    return round(math.fsum(changes) / len(changes), 9)


def _count_signs(changes: Sequence[float]) -> SignCounts:
    counts = Counter(changes).items()
    return SignCounts(
        decrease_count=sum(count for change, count in counts if change < -SCORE_TOLERANCE),
        increase_count=sum(count for change, count in counts if change > SCORE_TOLERANCE),
    )


def _determine_status(mean_change: float, signs: SignCounts, rules: GateRules) -> GateStatus:
    """Apply the thresholds of `rules`. Increasing any case's change never gives a worse status."""
    if mean_change < -rules.regression:
        return GateStatus.REGRESSION
    if (
        rules.uses_sign_test
        and mean_change < -_SIGN_TEST_MIN_DECREASE
        and signs.p_value <= SIGN_TEST_ALPHA
    ):
        return GateStatus.REGRESSION
    if mean_change < -rules.drift:
        return GateStatus.DRIFT
    if mean_change >= rules.improved:
        return GateStatus.IMPROVED
    return GateStatus.STABLE


def _compute_noise(cases: list[CaseComparison]) -> float | None:
    by_context: dict[str, list[float]] = {}
    for case in cases:
        before = case.before
        after = case.after
        if (
            before.call_count > 1
            and after.call_count > 1
            and before.mean.is_exact
            and after.mean.is_exact
        ):
            change_variance = _compute_variance_of_mean(before) + _compute_variance_of_mean(after)
            by_context.setdefault(case.new.context_id, []).append(change_variance)
    if not by_context:
        return None

    total_variance = 0.0
    for variances in by_context.values():
        total_variance += sum(variances) / len(variances) ** 2
    standard_error = math.sqrt(total_variance) / len(by_context)
    return 2 * standard_error


def _compute_variance_of_mean(score: CaseScore) -> float:
    return _compute_variance(*[bounds.low for _, bounds in score.replies]) / len(score.replies)


# `statistics.variance` uses exact fractions, which is slow, and there are few distinct scores.
@lru_cache(maxsize=1024)
def _compute_variance(*values: float) -> float:
    return variance(values)

"""One model's statistics on some cases: a cell of the decision table.

Every rate is a mean over distinct cases, so a case's weight does not depend on its reply count.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from tui_eval.analysis.bounds import (
    UNKNOWN_SCORE,
    ScoreBounds,
    build_exact_bounds,
    compute_mean_bounds,
)
from tui_eval.analysis.scores import RunResults, ScoredReply, is_ungraded_reply
from tui_eval.analysis.statistics import (
    compute_confidence_interval,
    compute_mean,
)
from tui_eval.analysis.usage import UsageSummary
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.reply import ERROR, FAIL, PASS, Cause, ReplyResult
from tui_eval.domain.suite import RunSource

_CHECK_CRASHED = Cause.CHECK_CRASHED


class Rate(NamedTuple):
    # None if no reply has a value.
    value: float | None
    reply_count: int


class ScoreEstimate(NamedTuple):
    """A mean over cases, with its 95% confidence interval."""

    value: float
    low: float
    high: float
    case_count: int


def estimate_score(case_scores: Collection[float]) -> ScoreEstimate | None:
    if not case_scores:
        return None
    total = math.fsum(case_scores)
    case_count = len(case_scores)
    low, high = compute_confidence_interval(total, case_count)
    return ScoreEstimate(value=total / case_count, low=low, high=high, case_count=case_count)


class ModelSummary:
    """The counts are computed in one pass on construction, and the rest on first access."""

    def __init__(
        self,
        run_results: RunResults,
        *,
        cases: Sequence[CaseSummary],
        model: str,
        hidden_cases: Sequence[CaseSummary] | None = None,
    ) -> None:
        """`hidden_cases` are those that blinding removed from `cases`. By default, the run's."""
        self.model = model
        self._run_results = run_results
        self._cases = cases
        self._hidden_cases = run_results.hidden_cases if hidden_cases is None else hidden_cases
        self._observations = _group_replies_by_observation(run_results, cases=cases, model=model)

        self.results: list[ReplyResult] = []
        # Calls that failed.
        self.error_count = 0
        # Replies on which a check crashed.
        self.crashed_check_count = 0
        # Replies that can be graded.
        self.gradable_count = 0
        # Replies that cannot be compared until someone grades them.
        self.ungraded_count = 0
        # The number of failed replies by cause, most frequent first.
        self.failure_counts_by_cause: dict[str, int] = {}
        self.expects_json = False
        self._count_replies()
        self.lost_count = self.error_count + self.crashed_check_count

        # The cases that an import has no reply to. In a run, such replies are pending.
        self.missing_imported_case_count = 0
        if len(self._observations) < len(cases) and run_results.run.source == RunSource.IMPORT:
            distinct_cases = {case.context_id for case in cases}
            self.missing_imported_case_count = len(distinct_cases) - len(self._observations)

    def _count_replies(self) -> None:
        by_case = self._run_results.scored_by_model[self.model]
        causes: dict[str, int] = {}
        for case in self._cases:
            for reply in by_case.get(case.id, ()):
                result = reply.result
                self.results.append(result)
                if result.status == ERROR:
                    self.error_count += 1
                elif case.rubric:
                    self.gradable_count += 1
                    if reply.score is None or reply.grades_of_graders_of_all_models is not None:
                        self.ungraded_count += is_ungraded_reply(reply)
                if result.status == FAIL:
                    cause = result.cause or ""
                    causes[cause] = causes.get(cause, 0) + 1
                if result.cause == _CHECK_CRASHED:
                    self.crashed_check_count += 1
                if result.valid_json is not None:
                    self.expects_json = True
        for cause in sorted(causes, key=causes.__getitem__, reverse=True):
            self.failure_counts_by_cause[cause] = causes[cause]

    @cached_property
    def truncated_count(self) -> int:
        """The number of replies that the token cap truncated."""
        return sum(map(attrgetter("truncated"), self.results))

    @cached_property
    def retry_count(self) -> int:
        """The number of attempts that were retried after an error."""
        return sum(map(attrgetter("retries"), self.results))

    @cached_property
    def usage(self) -> UsageSummary:
        return UsageSummary(
            self.results,
            observations=self._observations,
            canonical_case_ids=self._run_results.canonical_case_ids,
            error_count=self.error_count,
        )

    def _compute_rate(self, get_value: Callable[[ScoredReply], float | None]) -> Rate:
        """Average a value over each case's replies that have one, and then over the cases."""
        case_means = []
        replies_with_value = 0
        for replies in self._observations:
            total = 0.0
            count = 0
            for reply in replies:
                value = get_value(reply)
                if value is not None:
                    total += value
                    count += 1
            if count:
                case_means.append(total / count)
                replies_with_value += count
        return Rate(compute_mean(case_means), replies_with_value)

    # The score

    @cached_property
    def score(self) -> ScoreEstimate | None:
        """The mean of the known scores. Its interval allows any score for the omitted cases."""
        scores = self._run_results.scores[self.model]
        if self._cases is not self._run_results.cases:
            scores = {case.id: scores[case.id] for case in self._cases if case.id in scores}
        by_observation = self._run_results.average_duplicate_scores(scores)
        score = estimate_score(by_observation.values())
        if score is None:
            return None
        if self.lost_count or self.missing_imported_case_count or self.skipped_in_grading_count:
            return self._widen_interval(score)
        return score

    def _widen_interval(self, score: ScoreEstimate) -> ScoreEstimate:
        """Recompute the interval with each unknown score at its lower bound, and at its upper."""
        bounds = self._compute_bounds_with_lost_replies()
        min_total = math.fsum(map(attrgetter("low"), bounds))
        max_total = math.fsum(map(attrgetter("high"), bounds))
        low, _ = compute_confidence_interval(min_total, len(bounds))
        _, high = compute_confidence_interval(max_total, len(bounds))
        return score._replace(low=low, high=high)

    @cached_property
    def skipped_in_grading_count(self) -> int:
        """The number of ungraded cases that rank before a graded one.

        The graded cases are a random sample only if it is 0.
        """
        hidden_cases = self._hidden_cases
        if not (self.ungraded_count or hidden_cases):
            return 0
        scores = self._run_results.scores[self.model]
        by_case = self._run_results.scored_by_model[self.model]
        with_rubric = [case for case in self._cases if case.rubric and case.id in by_case]
        max_graded_rank = max((case.rank for case in with_rubric if case.id in scores), default=-1)
        skipped_context_ids = {
            case.context_id for case in hidden_cases if case.rank < max_graded_rank
        }
        for case in with_rubric:
            # A lost reply already widens the interval.
            has_lost = any(reply.result.lost for reply in by_case[case.id])
            if case.rank < max_graded_rank and case.id not in scores and not has_lost:
                skipped_context_ids.add(case.context_id)
        return len(skipped_context_ids)

    @cached_property
    def score_bounds(self) -> ScoreBounds:
        """The bounds of the score over all possible grades, with each lost reply counted as 0."""
        low = 0.0
        high = 0.0
        for replies in self._observations:
            bounds = [reply.bounds for reply in replies if not reply.result.lost]
            low += math.fsum([part.low for part in bounds]) / len(replies)
            high += math.fsum([part.high for part in bounds]) / len(replies)
        case_count = len({case.context_id for case in self._cases})
        return ScoreBounds(low / case_count, high / case_count)

    def _compute_bounds_with_lost_replies(self) -> list[ScoreBounds]:
        """Return each case's bounds, omitting the replies that grading has not reached."""
        bounds = [UNKNOWN_SCORE] * (
            self.missing_imported_case_count + self.skipped_in_grading_count
        )
        scores = self._run_results.scores[self.model]
        for replies in self._observations:
            parts = []
            for reply in replies:
                if reply.result.lost:
                    parts.append(reply.bounds)
                elif reply.score is not None and reply.result.case in scores:
                    parts.append(build_exact_bounds(reply.score))
            if parts:
                bounds.append(compute_mean_bounds(parts))
        return bounds

    @property
    def imperfect_results(self) -> list[ReplyResult]:
        """The replies that failed a check or are known to score under 1."""
        return [
            reply.result
            for replies in self._observations
            for reply in replies
            if reply.result.status == FAIL or (reply.score is not None and reply.score < 1)
        ]

    # Grades

    @cached_property
    def mean_grade(self) -> Rate:
        return self._compute_rate(_get_grade)

    @property
    def graded_count(self) -> int:
        return self.mean_grade.reply_count

    @property
    def zero_grade_count(self) -> int:
        return sum(_get_grade(reply) == 0 for replies in self._observations for reply in replies)

    # Checks

    @cached_property
    def pass_rate(self) -> Rate:
        return self._compute_rate(_has_passed)

    @cached_property
    def json_metrics(self) -> dict[str, Rate]:
        """The fraction of replies that pass each stage of the JSON checks."""
        rates = {
            "valid_json": self._compute_rate(attrgetter("result.valid_json")),
            "schema_fit": self._compute_rate(attrgetter("result.schema_fit")),
            "exact_match": self._compute_rate(attrgetter("result.exact_match")),
            "fields_right": self._compute_rate(attrgetter("result.fields_right")),
            "after_cleanup": self._compute_rate(attrgetter("result.after_cleanup")),
            "after_repair": Rate(value=None, reply_count=0),
        }
        if rates["exact_match"].reply_count:
            # Computed over fewer cases than the previous stage, a stage could have a higher rate.
            for name in ("exact_match", "fields_right"):
                rates[name] = self._compute_rate(partial(_get_metric_or_schema_fit, name))
        if any(result.repair_sent for result in self.results):
            rates["after_repair"] = self._compute_rate(_has_passed_after_repair)
        return rates

    def compute_pass_rate_bounds(
        self, *, is_recovered: Callable[[ReplyResult], bool]
    ) -> ScoreBounds:
        """Return the pass rate if the failures for which `is_recovered` is true had passed.

        Every lost reply fails in the lower bound, and passes in the upper bound.
        """
        low = self._compute_pass_rate(is_recovered=is_recovered, lost_replies_pass=False)
        high = low
        if self.lost_count or self.missing_imported_case_count:
            high = self._compute_pass_rate(is_recovered=is_recovered, lost_replies_pass=True)
        return ScoreBounds(low, high)

    def _compute_pass_rate(
        self,
        *,
        is_recovered: Callable[[ReplyResult], bool],
        lost_replies_pass: bool,
    ) -> float:
        def is_passing(reply: ScoredReply) -> bool | None:
            result = reply.result
            if result.lost:
                return lost_replies_pass
            if result.status == FAIL:
                return is_recovered(result)
            # A reply with no check counts as passing.
            return True

        present = len(self._observations)
        present_rate = self._compute_rate(is_passing).value or 0.0
        passing = present_rate * present
        if lost_replies_pass:
            passing += self.missing_imported_case_count
        return passing / (present + self.missing_imported_case_count)


def _group_replies_by_observation(
    run_results: RunResults,
    *,
    cases: Sequence[CaseSummary],
    model: str,
) -> list[Sequence[ScoredReply]]:
    """Group a model's replies by case, with identical cases as one. No group is empty."""
    by_case = run_results.scored_by_model[model]
    if not run_results.canonical_case_ids:
        if cases is run_results.cases:
            return list(by_case.values())
        return [by_case[case.id] for case in cases if case.id in by_case]
    by_context: dict[str, list[ScoredReply]] = {}
    for case in cases:
        if case.id in by_case:
            by_context.setdefault(case.context_id, []).extend(by_case[case.id])
    return list(by_context.values())


def _get_grade(reply: ScoredReply) -> float | None:
    if reply.result.status == ERROR:
        return None
    return reply.grade


def _has_passed(reply: ScoredReply) -> bool | None:
    """Return None if the reply was not checked."""
    status = reply.result.status
    if status == PASS:
        return True
    if status == FAIL:
        return False
    return None


def _get_metric_or_schema_fit(name: str, reply: ScoredReply) -> float | None:
    """Return the metric `name`, or `schema_fit` if the case has no expected value."""
    value: float | None = getattr(reply.result, name)
    if value is None:
        return reply.result.schema_fit
    return value


def _has_passed_after_repair(reply: ScoredReply) -> bool | None:
    result = reply.result
    if result.repair_sent or result.valid_json is None or result.lost:
        return result.repair_passed
    return result.status == PASS

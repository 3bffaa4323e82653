"""Estimate what grading every case would give, from a judge's grades and a sample of people's.

This is prediction-powered inference for a finite suite. docs/judge.md has the formulas.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, pvariance
from typing import NamedTuple

from tui_eval.analysis.grades import compute_reply_grade
from tui_eval.analysis.observations import group_by_rank
from tui_eval.analysis.random_sample import ScreenKey
from tui_eval.analysis.scores import (
    RunResults,
    ScoredReply,
    build_scored_reply,
    is_ungraded_reply,
    needs_grade,
)
from tui_eval.analysis.statistics import (
    SCORE_TOLERANCE,
    compute_mean,
    compute_t_quantile,
    find_leaders,
)
from tui_eval.analysis.summary import ScoreEstimate
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import Grader
from tui_eval.domain.suite import RunSource

MIN_SAMPLE_CASE_COUNT = 10
# A judge covers a run if it has graded this fraction of the replies that need a grade.
MIN_JUDGED_FRACTION = 0.9
# Added to the sum of squared residuals, since a small sample can miss every error of the judge.
_RESIDUAL_PRIOR = 0.5
# A random sample's mean is this many standard errors from the run's about once in 15,000 times.
_MAX_SAMPLE_Z = 4


@dataclass(frozen=True, kw_only=True)
class CorrectedEstimates:
    judge: Grader
    sample_case_count: int
    scores: dict[str, ScoreEstimate]
    # The model with the highest estimate, and each other model's score minus the leader's.
    leader: str
    differences: dict[str, ScoreEstimate]
    # Whether an interval was widened for a reply that grading skipped, or for a lost one.
    has_skipped_replies: bool
    has_lost_replies: bool


class _CaseValue(NamedTuple):
    """A model's score on one distinct case, or the difference between two models' scores."""

    # The mean of all repeats by the judge's grades. A lost reply counts as 0.
    judged: float
    # Whether it depends on a grade. If not, `judged` is what a person would get too.
    needs_grade: bool
    # How far lost replies could lower and raise it.
    lost_below: float
    lost_above: float
    # The fraction of its repeats that are in the sample. The rest are means of those repeats.
    sampled_fraction: float = 0.0
    sample_judged: float = 0.0
    # By people's grades. The judge's stands in for a skipped reply.
    sample_graded: float = 0.0
    # How far grading the skipped replies could lower and raise `sample_graded`.
    skipped_below: float = 0.0
    skipped_above: float = 0.0

    def subtract(self, other: "_CaseValue") -> "_CaseValue":
        return _CaseValue(
            judged=self.judged - other.judged,
            needs_grade=self.needs_grade or other.needs_grade,
            lost_below=self.lost_below + other.lost_above,
            lost_above=self.lost_above + other.lost_below,
            sampled_fraction=max(self.sampled_fraction, other.sampled_fraction),
            sample_judged=self.sample_judged - other.sample_judged,
            sample_graded=self.sample_graded - other.sample_graded,
            skipped_below=self.skipped_below + other.skipped_above,
            skipped_above=self.skipped_above + other.skipped_below,
        )


def find_covering_judge(run_results: RunResults, judges: Sequence[Grader]) -> Grader | None:
    """Return the last of `judges` that covers the run."""
    gradable = [pair for pair in run_results.iter_gradable() if needs_grade(pair[1])]
    for judge in reversed(judges):
        grades = run_results.grades_by_grader[judge]
        judged_count = sum(
            compute_reply_grade(case.rubric, result.reply_hash, grades) is not None
            for case, result in gradable
        )
        if gradable and judged_count >= MIN_JUDGED_FRACTION * len(gradable):
            return judge
    return None


def compute_corrected_estimates(
    run_results: RunResults,
    *,
    judge: Grader,
    sample: Collection[ScreenKey],
    example_context_ids: Collection[str] = (),
) -> CorrectedEstimates | None:
    """Return None if `sample` has too few cases, or is evidently not random."""
    sample_case_count = len({context_id for context_id, _ in sample})
    if sample_case_count < MIN_SAMPLE_CASE_COUNT:
        return None
    groups = group_by_rank(run_results.cases)
    values = {
        model: _list_case_values(run_results, groups, model=model, judge=judge, sample=sample)
        for model in run_results.run.model_names
    }
    if _is_unrepresentative(values.values()):
        return None
    example_indexes = {
        index for index, cases in enumerate(groups) if cases[0].context_id in example_context_ids
    }
    scores = _estimate_means(values, example_indexes, minimum=0.0)
    leader = min(find_leaders({model: score.value for model, score in scores.items()}))
    differences = {
        model: list(map(_CaseValue.subtract, model_values, values[leader]))
        for model, model_values in values.items()
        if model != leader
    }
    all_values = [value for model_values in values.values() for value in model_values]
    return CorrectedEstimates(
        judge=judge,
        sample_case_count=sample_case_count,
        scores=scores,
        leader=leader,
        differences=_estimate_means(differences, example_indexes, minimum=-1.0),
        has_skipped_replies=any(value.skipped_below + value.skipped_above for value in all_values),
        has_lost_replies=any(value.lost_above for value in all_values),
    )


def _is_unrepresentative(columns: Iterable[Sequence[_CaseValue]]) -> bool:
    """Compare the judge's scores of the sample with all. A file may hold hand-picked cases."""
    cases = [
        case for case in zip(*columns, strict=True) if any(value.needs_grade for value in case)
    ]
    scores = [fmean([value.judged for value in case]) for case in cases]
    sampled = [
        score
        for score, case in zip(scores, cases, strict=True)
        if any(value.sampled_fraction for value in case)
    ]
    if not 0 < len(sampled) < len(scores):
        return False
    variance = pvariance(scores) / len(sampled) * (len(scores) - len(sampled)) / (len(scores) - 1)
    return (
        abs(fmean(sampled) - fmean(scores)) > _MAX_SAMPLE_Z * math.sqrt(variance) + SCORE_TOLERANCE
    )


# From replies to values


def _list_case_values(
    run_results: RunResults,
    groups: Sequence[Sequence[CaseSummary]],
    *,
    model: str,
    judge: Grader,
    sample: Collection[ScreenKey],
) -> list[_CaseValue]:
    """Return the value of `model` on each of `groups` of identical cases."""
    run = run_results.run
    by_case = run_results.scored_by_model[model]
    grades = run_results.grades_by_grader[judge]
    judge_grades = {
        (case.id, reply.result.repeat): compute_reply_grade(
            case.rubric, reply.result.reply_hash, grades
        )
        for case in run_results.cases
        for reply in by_case.get(case.id, ())
    }
    # A prediction need not be right, since people's grades correct it.
    default_grade = compute_mean([grade for grade in judge_grades.values() if grade is not None])

    values = []
    for cases in groups:
        by_repeat: list[tuple[int, _CaseValue]] = []
        for case in cases:
            for reply in by_case.get(case.id, ()):
                grade = judge_grades[case.id, reply.result.repeat]
                grade = (default_grade or 0.0) if grade is None else grade
                by_repeat.append((reply.result.repeat, _build_reply_value(case, reply, grade)))
        # A reply that has not arrived is lost. An import may have fewer repeats of some cases.
        if not by_repeat or run.source != RunSource.IMPORT:
            for repeat in range(1, run.settings.repeats + 1):
                arrived_count = sum(number == repeat for number, _ in by_repeat)
                by_repeat += [(repeat, _build_lost_value(1.0))] * (len(cases) - arrived_count)
        context_id = cases[0].context_id
        sampled = [value for repeat, value in by_repeat if (context_id, repeat) in sample]
        values.append(_average_replies([value for _, value in by_repeat], sampled=sampled))
    return values


def _build_lost_value(max_score: float) -> _CaseValue:
    return _CaseValue(judged=0.0, needs_grade=False, lost_below=0.0, lost_above=max_score)


def _build_reply_value(case: CaseSummary, reply: ScoredReply, judge_grade: float) -> _CaseValue:
    """Return the value of one reply, as if it were in the sample."""
    result = reply.result
    if result.lost or (reply.score is None and not case.rubric):
        return _build_lost_value(reply.bounds.high)
    has_grade_effect = bool(case.rubric) and needs_grade(result)
    judged = (build_scored_reply(result, judge_grade) if has_grade_effect else reply).score or 0.0
    value = _CaseValue(judged, has_grade_effect, 0.0, 0.0, 1.0, judged, reply.score or 0.0)
    if has_grade_effect and is_ungraded_reply(reply):
        return value._replace(
            sample_graded=judged,
            skipped_below=judged,
            skipped_above=max(0.0, reply.bounds.high - judged),
        )
    return value


def _average_replies(replies: Sequence[_CaseValue], *, sampled: Sequence[_CaseValue]) -> _CaseValue:
    value = _CaseValue(
        judged=sum(reply.judged for reply in replies) / len(replies),
        needs_grade=any(reply.needs_grade for reply in replies),
        lost_below=0.0,
        lost_above=sum(reply.lost_above for reply in replies) / len(replies),
    )
    if not sampled:
        return value
    return value._replace(
        sampled_fraction=len(sampled) / len(replies),
        sample_judged=fmean([reply.sample_judged for reply in sampled]),
        sample_graded=fmean([reply.sample_graded for reply in sampled]),
        skipped_below=fmean([reply.skipped_below for reply in sampled]),
        skipped_above=fmean([reply.skipped_above for reply in sampled]),
    )


# From values to estimates


def _estimate_means(
    columns: dict[str, list[_CaseValue]], example_indexes: Collection[int], *, minimum: float
) -> dict[str, ScoreEstimate]:
    """Estimate the mean of each of `columns`, whose values range from `minimum` to 1.

    The judge's examples flatter it, but they were selected by grade, so the sample without them is
    not random. Each interval therefore covers the results both with and without them.
    """
    estimates = _estimate_with_pooled_slope(columns, (), minimum=minimum)
    if example_indexes:
        without_examples = _estimate_with_pooled_slope(columns, example_indexes, minimum=minimum)
        for name, other in without_examples.items():
            estimate = estimates[name]
            estimates[name] = estimate._replace(
                low=min(estimate.low, other.low), high=max(estimate.high, other.high)
            )
    return estimates


def _estimate_with_pooled_slope(
    columns: dict[str, list[_CaseValue]], exact_indexes: Collection[int], *, minimum: float
) -> dict[str, ScoreEstimate]:
    """The sampled cases at `exact_indexes` count at people's scores, and stand for no others."""
    if exact_indexes:
        columns = {name: _mark_exact(values, exact_indexes) for name, values in columns.items()}
    samples = {
        name: [value for value in values if value.needs_grade and value.sampled_fraction]
        for name, values in columns.items()
    }
    slope = _fit_slope(samples.values())
    return {
        name: _estimate_mean(values, sample=samples[name], slope=slope, minimum=minimum)
        for name, values in columns.items()
    }


def _mark_exact(values: Sequence[_CaseValue], indexes: Collection[int]) -> list[_CaseValue]:
    return [
        value._replace(judged=value.sample_graded, needs_grade=False)
        if index in indexes and value.sampled_fraction
        else value
        for index, value in enumerate(values)
    ]


def _fit_slope(samples: Iterable[Sequence[_CaseValue]]) -> float:
    """Regress people's scores on the judge's. A useless or inverted judge gets 0."""
    covariance = 0.0
    variance = 0.0
    for sample in filter(None, samples):
        judged_mean = fmean([value.sample_judged for value in sample])
        for value in sample:
            covariance += (value.sample_judged - judged_mean) * value.sample_graded
            variance += (value.sample_judged - judged_mean) ** 2
    return min(1.0, max(0.0, covariance / variance)) if variance > 1e-9 else 0.0


def _estimate_mean(
    values: Sequence[_CaseValue], *, sample: Sequence[_CaseValue], slope: float, minimum: float
) -> ScoreEstimate:
    """Add the known scores to an estimate of the others, and widen it for the lost replies."""
    known_total = math.fsum([value.judged for value in values if not value.needs_grade])
    unknown = [value for value in values if value.needs_grade]
    limits = _estimate_unknown_mean(unknown, sample=sample, slope=slope) if unknown else (0, 0, 0)
    mean, low, high = (
        known_total + len(unknown) * min(1.0, max(minimum, limit)) for limit in limits
    )
    low -= math.fsum([value.lost_below for value in values])
    high += math.fsum([value.lost_above for value in values])
    count = len(values)
    return ScoreEstimate(
        value=mean / count,
        low=max(minimum, low / count),
        high=min(1.0, high / count),
        case_count=count,
    )


def _estimate_unknown_mean(
    values: Sequence[_CaseValue], *, sample: Sequence[_CaseValue], slope: float
) -> tuple[float, float, float]:
    """Return the estimate and the limits of its 95% interval, not yet clipped."""
    residuals = [value.sample_graded - slope * value.sample_judged for value in sample]
    residual_mean = compute_mean(residuals) or 0.0
    estimate = residual_mean + slope * fmean([value.judged for value in values])
    count = len(sample)
    unsampled_fraction = 1 - math.fsum([value.sampled_fraction for value in sample]) / len(values)
    half_width = 0.0
    if unsampled_fraction > 0:
        if count < 2:
            return estimate, -math.inf, math.inf
        squares = math.fsum([(residual - residual_mean) ** 2 for residual in residuals])
        variance = (squares + _RESIDUAL_PRIOR) / (count - 1) / count * unsampled_fraction
        half_width = compute_t_quantile(count - 1) * math.sqrt(variance)
    return (
        estimate,
        estimate - half_width - fmean([value.skipped_below for value in sample]),
        estimate + half_width + fmean([value.skipped_above for value in sample]),
    )

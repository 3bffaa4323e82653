"""Recommend a model for each group, and an action, from its checks and its grades.

Each lost reply counts as a failure, so the advice holds whatever its score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.reply import ReplyResult

# A repair step is recommended if it raises the pass rate to this value.
_GOOD_PASS_RATE = 0.9
_USABLE_PASS_RATE = 2 / 3
_GOOD_MEAN_GRADE = 1.5
_USABLE_MEAN_GRADE = 1.0


class Readiness(Enum):
    READY = auto()
    NEEDS_WORK = auto()
    UNKNOWN = auto()
    UNUSABLE = auto()


@dataclass(frozen=True, kw_only=True)
class Advice:
    readiness: Readiness
    # The recommendation, as the data exports show it.
    text: str
    # The evidence and the recommended action, as the Advice section shows them.
    explanation: str


@dataclass(frozen=True, kw_only=True)
class GroupAdvice:
    model: str
    advice: Advice


def build_group_advice(
    summaries: Sequence[ModelSummary],
    *,
    pick: str | None,
    margin: float,
) -> GroupAdvice | None:
    """Return advice for the group's best model, or None if that model has no score there."""
    by_model = {summary.model: summary for summary in summaries if _has_evidence(summary)}
    if not by_model:
        return None
    best = max(by_model.values(), key=_get_rank_key)
    # One model for all groups is simpler, so prefer `pick` unless another is over `margin` better.
    if pick in by_model and _is_within_margin(by_model[pick], rival=best, margin=margin):
        best = by_model[pick]
    return GroupAdvice(model=best.model, advice=_build_advice(best)) if best.score else None


def build_advice(summary: ModelSummary) -> Advice | None:
    return _build_advice(summary) if _has_evidence(summary) else None


def _has_evidence(summary: ModelSummary) -> bool:
    return summary.pass_rate.value is not None or summary.mean_grade.value is not None


def _get_rank_key(summary: ModelSummary) -> tuple[float, float]:
    """Return the lower bounds of the score and of the pass rate."""
    return summary.score_bounds.low, _compute_min_pass_rate(summary)


def _compute_min_pass_rate(summary: ModelSummary) -> float:
    return summary.compute_pass_rate_bounds(is_recovered=_is_never_recovered).low


def _is_within_margin(summary: ModelSummary, *, rival: ModelSummary, margin: float) -> bool:
    score = summary.score_bounds
    if score.high < rival.score_bounds.low - margin - SCORE_TOLERANCE:
        return False
    # Until the replies are graded, only the pass rates distinguish the models.
    return (
        score.is_exact
        or _compute_min_pass_rate(summary)
        >= _compute_min_pass_rate(rival) - margin - SCORE_TOLERANCE
    )


def _build_advice(summary: ModelSummary) -> Advice:
    if _is_mostly_truncated(summary):
        return Advice(
            readiness=Readiness.NEEDS_WORK,
            text="raise the token cap",
            explanation="truncated replies: raise the token cap",
        )
    check_advice = _build_advice_from_checks(summary)
    grade_advice = _build_advice_from_grades(summary)
    if check_advice is None or grade_advice is None:
        return check_advice or grade_advice or _build_advice_without_failures(summary)
    if check_advice.readiness in (Readiness.UNUSABLE, Readiness.UNKNOWN):
        return check_advice
    if grade_advice.readiness is Readiness.UNUSABLE:
        return grade_advice
    return Advice(
        readiness=Readiness.NEEDS_WORK,
        text=grade_advice.text,
        explanation=f"{check_advice.explanation}; {grade_advice.explanation}",
    )


def _build_advice_without_failures(summary: ModelSummary) -> Advice:
    if summary.ungraded_count:
        explanation = "no failures so far; grading is incomplete"
        if not summary.graded_count:
            explanation = "unknown: no reply is graded yet"
        return Advice(
            readiness=Readiness.UNKNOWN,
            text="use it, if its grades agree",
            explanation=explanation,
        )
    return Advice(readiness=Readiness.READY, text="use it", explanation="use as is")


def _build_advice_from_grades(summary: ModelSummary) -> Advice | None:
    grade = summary.mean_grade.value
    if grade is None:
        return None
    if grade < _USABLE_MEAN_GRADE - SCORE_TOLERANCE:
        return Advice(
            readiness=Readiness.UNUSABLE,
            text="see its grades",
            explanation=f"mean grade {grade:.2f} of 2: change the prompt or model",
        )
    if grade < _GOOD_MEAN_GRADE - SCORE_TOLERANCE:
        reason = f"mean grade {grade:.2f} of 2"
    elif summary.zero_grade_count:
        reason = f"{summary.zero_grade_count:,} of {summary.graded_count:,} replies graded 0"
    else:
        return None
    return Advice(
        readiness=Readiness.NEEDS_WORK,
        text="see its grades",
        explanation=f"{reason}: improve the prompt",
    )


def _build_advice_from_checks(summary: ModelSummary) -> Advice | None:
    if not (
        summary.failure_counts_by_cause or summary.lost_count or summary.missing_imported_case_count
    ):
        return None
    pass_rate = summary.compute_pass_rate_bounds(is_recovered=_is_never_recovered)
    max_pass_rate = pass_rate.high
    if summary.expects_json and not _meets_threshold(pass_rate.low, _GOOD_PASS_RATE):
        for remedy, is_recovered in _REMEDIES.items():
            repaired = summary.compute_pass_rate_bounds(is_recovered=is_recovered)
            max_pass_rate = max(max_pass_rate, repaired.high)
            if _is_repair_effective(pass_rate.low, repaired=repaired.low):
                reason = f"{_format_percentage(repaired.low)} pass after {remedy}"
                return Advice(
                    readiness=Readiness.NEEDS_WORK,
                    text=f"add a repair step: {reason}",
                    explanation=f"{reason}: add a repair step",
                )

    if _meets_threshold(pass_rate.low, _USABLE_PASS_RATE):
        remedy = "retry failed calls" if summary.error_count else "import the missing replies"
        if summary.failure_counts_by_cause or summary.crashed_check_count:
            remedy = "validate its replies"
        return Advice(
            readiness=Readiness.NEEDS_WORK,
            text="use with validation",
            explanation=f"{_describe_failure_rate(summary, pass_rate=pass_rate.low)}: {remedy}",
        )
    if (summary.lost_count or summary.missing_imported_case_count) and _meets_threshold(
        max_pass_rate, _USABLE_PASS_RATE
    ):
        return Advice(
            readiness=Readiness.UNKNOWN,
            text="too many lost to say",
            explanation="unknown: too many lost replies",
        )
    failure_rate = _describe_failure_rate(summary, pass_rate=pass_rate.low)
    return Advice(
        readiness=Readiness.UNUSABLE,
        text="avoid",
        explanation=f"{failure_rate}: change the prompt or model",
    )


def _is_repair_effective(pass_rate: float, *, repaired: float) -> bool:
    """Return whether `repaired` reaches the next threshold above `pass_rate`."""
    if _meets_threshold(pass_rate, _USABLE_PASS_RATE):
        return _meets_threshold(repaired, _GOOD_PASS_RATE)
    return _meets_threshold(repaired, _USABLE_PASS_RATE)


def _is_mostly_truncated(summary: ModelSummary) -> bool:
    """Return whether at least half of the failed or imperfectly graded replies are truncated."""
    if not summary.truncated_count:
        return False
    truncated = [result.truncated for result in summary.imperfect_results]
    return bool(truncated) and sum(truncated) >= len(truncated) / 2


def _meets_threshold(pass_rate: float, threshold: float) -> bool:
    return pass_rate >= threshold - SCORE_TOLERANCE


def _describe_failure_rate(summary: ModelSummary, *, pass_rate: float) -> str:
    rate = _format_percentage(1 - pass_rate)
    if not summary.failure_counts_by_cause:
        return f"{rate} were lost"
    if summary.lost_count or summary.missing_imported_case_count:
        return f"{rate} fail or were lost"
    return f"{rate} fail"


def _format_percentage(rate: float) -> str:
    # Never round a partial rate to 0% or 100%.
    if SCORE_TOLERANCE < rate < 1 - SCORE_TOLERANCE:
        rate = max(0.01, min(rate, 0.99))
    return f"{rate:.0%}"


def _is_never_recovered(result: ReplyResult) -> bool:
    return False


def _needs_only_cleanup(result: ReplyResult) -> bool:
    return bool(result.after_cleanup) and not result.valid_json


def _has_passed_repair(result: ReplyResult) -> bool:
    return bool(result.repair_passed)


_REMEDIES = {
    "clean-up": _needs_only_cleanup,
    "one repair request": _has_passed_repair,
}

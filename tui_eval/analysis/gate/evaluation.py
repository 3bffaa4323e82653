"""Determine a model's gate status against its baseline, or the reason why that is not possible.

A pass and a regression must each hold for all scores of the lost and ungraded replies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tui_eval.analysis.comparison.case_scores import CaseScorer, ModelRun
from tui_eval.analysis.comparison.pairing import (
    Pairing,
    has_no_prompts,
    pair_cases,
)
from tui_eval.analysis.gate.changes import ScoreComparison, compare_scores
from tui_eval.analysis.gate.graders import compare_cases
from tui_eval.analysis.gate.status import GateStatus
from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.suite import RunSource
from tui_eval.domain.text import format_count

# A model cannot pass if at least this fraction of its calls is lost.
_OUTAGE_FRACTION = 0.1

# A status, and its reason if it is inconclusive.
_StatusWithReason = tuple[GateStatus, str]


@dataclass(frozen=True, kw_only=True)
class ModelChange:
    status: GateStatus
    # The reason why `status` is inconclusive, if it is.
    reason: str = ""
    comparison: ScoreComparison | None = None
    added: list[CaseSummary] = field(default_factory=list)
    removed: list[CaseSummary] = field(default_factory=list)


def measure_change(baseline: ModelRun | None, current: ModelRun, scorer: CaseScorer) -> ModelChange:
    if baseline is None:
        if reason := describe_outage(current):
            return ModelChange(status=GateStatus.OUTAGE, reason=reason)
        reason = "there is nothing to compare it with"
        return ModelChange(status=GateStatus.NO_BASELINE, reason=reason)

    pairing = pair_cases(old=baseline.cases, new=current.cases)
    comparison = None
    # Less than half of the baseline can show neither a regression nor a pass.
    if pairing.pairs and len(pairing.pairs) >= len(pairing.removed):
        cases = compare_cases(baseline, current, pairs=pairing.pairs, scorer=scorer)
        comparison = compare_scores(cases, current.run.settings.gate)

    status, reason = _determine_status(baseline, current, pairing=pairing, comparison=comparison)
    return ModelChange(
        status=status,
        reason=reason,
        comparison=comparison,
        added=pairing.added,
        removed=pairing.removed,
    )


def _determine_status(
    baseline: ModelRun,
    current: ModelRun,
    *,
    pairing: Pairing,
    comparison: ScoreComparison | None,
) -> _StatusWithReason:
    # A baseline from another suite cannot show a regression either.
    if comparison:
        reason = _describe_suite_mismatch(baseline, current, pairing=pairing)
        if reason:
            return GateStatus.CASES_REPLACED, reason
        if comparison.best_status == GateStatus.REGRESSION:
            return GateStatus.REGRESSION, ""
    if reason := describe_outage(current):
        return GateStatus.OUTAGE, reason
    if reason := describe_outage(baseline):
        return GateStatus.OUTAGE, f"in the baseline, {reason}"

    reused = sum(result.reused_from is not None for result in current.results)
    if reused and not _is_own_baseline(baseline, current):
        replies = format_count(reused, "reply", "replies")
        return GateStatus.REUSED, f"{replies} came from an earlier run"

    common_count = len(pairing.pairs)
    if comparison is None or common_count < len(pairing.added):
        max_case_count = common_count + max(len(pairing.added), len(pairing.removed))
        return GateStatus.TOO_DIFFERENT, f"cases in common: {common_count:,} of {max_case_count:,}"
    if pairing.removed:
        cases = format_count(len(pairing.removed), "case")
        return GateStatus.CASES_GONE, f"this run lacks {cases} of the baseline"
    if reason := _describe_unreliable_ids(baseline, current, pairing=pairing):
        return GateStatus.CASES_REPLACED, reason
    return _determine_status_from_scores(comparison)


def _determine_status_from_scores(comparison: ScoreComparison) -> _StatusWithReason:
    worst = comparison.worst_status
    best = comparison.best_status
    if worst == best or worst.passes:
        return worst, ""
    reason = f"some scores are not known, so the result could be anything from {worst} to {best}"
    if comparison.ungraded_count:
        return GateStatus.NEEDS_GRADING, reason
    if any(case.is_disputed for case in comparison.cases):
        reason = f"the graders disagree, so the result could be anything from {worst} to {best}"
        return GateStatus.NEEDS_RULING, reason
    if any(case.has_truncated_baseline for case in comparison.cases):
        return GateStatus.TRUNCATED_BASELINE, reason
    if any(case.has_lost_replies for case in comparison.cases):
        return GateStatus.OUTAGE, reason
    return GateStatus.CHECKS_CHANGED, reason


def _is_own_baseline(baseline: ModelRun, current: ModelRun) -> bool:
    return baseline.run_results is current.run_results and baseline.model == current.model


def describe_outage(model_run: ModelRun) -> str:
    """Return the reason if too many replies of `model_run` are missing or lost, or else ""."""
    planned = model_run.planned_reply_count
    calls = format_count(planned, "call")
    missing = planned - len(model_run.results)
    if missing > 0:
        return f"{missing:,} of {calls} were never made"
    lost = len(model_run.lost)
    if lost >= _OUTAGE_FRACTION * planned - SCORE_TOLERANCE:
        return f"{lost:,} of {calls} failed or had a check crash"
    return ""


def _describe_unreliable_ids(baseline: ModelRun, current: ModelRun, *, pairing: Pairing) -> str:
    """Return the reason if ids, by which edited cases are paired, may denote different cases."""
    edited = [new for old, new in pairing.pairs if old.input_id != new.input_id]
    datasets = _find_numbered_datasets(edited) & _find_numbered_datasets(pairing.added)
    if datasets:
        return f"{min(datasets)} has new and edited rows, and no id column to tell which are which"

    old = baseline.run
    new = current.run
    has_row_numbers = all(case.id.isdecimal() for case in current.cases)
    if new.source == RunSource.IMPORT and has_row_numbers and edited and pairing.added:
        return "the import has new and edited rows, and only row numbers to tell which are which"
    both_were_run = old.source == RunSource.RUN and new.source == RunSource.RUN
    all_edited = len(edited) == len(pairing.pairs)
    if both_were_run and old.path != new.path and all_edited:
        return f"the baseline is from {old.path}, and has no input in common with {new.path}"
    return ""


def _describe_suite_mismatch(baseline: ModelRun, current: ModelRun, *, pairing: Pairing) -> str:
    old_name = baseline.run.suite
    new_name = current.run.suite
    if old_name == new_name:
        return ""
    if has_no_prompts(baseline.run_results) or has_no_prompts(current.run_results):
        return ""
    if any(old.input_id == new.input_id for old, new in pairing.pairs):
        return ""
    return f"the baseline is of {old_name}, and has no input in common with {new_name}"


def _find_numbered_datasets(cases: Sequence[CaseSummary]) -> set[str]:
    """Return the names of the datasets in `cases` whose row ids are only row numbers."""
    datasets = set()
    for case in cases:
        dataset, _, row = case.id.rpartition("/")
        if dataset and row.isdecimal():
            datasets.add(dataset)
    return datasets

"""Format each model's verdict in a comparison of two runs."""

from collections.abc import Iterator
from typing import NamedTuple

from tui_eval.analysis.comparison.cases import CaseStatus
from tui_eval.analysis.comparison.verdicts import ModelVerdict
from tui_eval.domain.text import format_count
from tui_eval.reports.comparison.report import RunComparison
from tui_eval.reports.text_style import TextStyle

_COUNTED_STATUSES = (CaseStatus.BETTER, CaseStatus.WORSE, CaseStatus.SAME)
_EXCLUDED_LABELS = {
    CaseStatus.UNGRADED: "ungraded",
    CaseStatus.LOST: "with lost replies",
    CaseStatus.OTHER_GRADERS: "that nobody has graded in both runs",
    CaseStatus.TRUNCATED: "with truncated replies",
    CaseStatus.REUSED: "with the same replies, reused",
    CaseStatus.EDITED: "with another question, check, reference or scale",
}
_STYLES = {
    CaseStatus.BETTER: TextStyle.GOOD,
    CaseStatus.WORSE: TextStyle.BAD,
    None: TextStyle.PLAIN,
}


class VerdictText(NamedTuple):
    # Such as "small: 18 better, 1 worse, 11 the same."
    counts: str
    # Whether the result is significant, and which cases it omits.
    explanation: str
    style: TextStyle


def iter_verdict_texts(comparison: RunComparison) -> Iterator[VerdictText]:
    if not comparison.verdicts:
        yield VerdictText(
            "These runs have no model in common.", explanation="", style=TextStyle.PLAIN
        )
    for verdict in comparison.verdicts:
        counts = ", ".join(f"{verdict.counts[status]:,} {status}" for status in _COUNTED_STATUSES)
        sentences = [
            _describe_significance(verdict, run_id=comparison.new.id),
            *_iter_details(verdict),
        ]
        yield VerdictText(
            counts=f"{verdict.models.name}: {counts}.",
            explanation=" ".join(sentences),
            style=_STYLES[verdict.claim],
        )


def _describe_significance(verdict: ModelVerdict, *, run_id: int) -> str:
    if verdict.claim:
        return f"Run {run_id} is {verdict.claim} on more cases than chance explains."
    if verdict.is_inconclusive:
        return "It is too early to say whether that is beyond chance."
    if verdict.counts[CaseStatus.BETTER] or verdict.counts[CaseStatus.WORSE]:
        if verdict.counts.total() < verdict.min_case_count:
            return f"That could be chance: it takes {verdict.min_case_count} cases or more to tell."
        return "That could be chance."
    is_counted = verdict.counts[CaseStatus.SAME] or verdict.unknown_count
    if is_counted and any(case.direction != CaseStatus.SAME for case in verdict.cases):
        return "The scores that moved are not counted, or cancel out among identical prompts."
    if verdict.counts[CaseStatus.SAME]:
        return "No score moved."
    if verdict.unknown_count:
        return "No case has both its scores yet."
    return "Nothing here shows a change in the model."


def _iter_details(verdict: ModelVerdict) -> Iterator[str]:
    has_changed = verdict.counts[CaseStatus.BETTER] or verdict.counts[CaseStatus.WORSE]
    if has_changed:
        yield f"The mean score moved by {verdict.mean_change:+.2f}."
    excluded = []
    for status, label in _EXCLUDED_LABELS.items():
        if count := verdict.counts[status]:
            excluded.append(f"{format_count(count, 'case')} {label}")
    if excluded:
        yield f"Counted apart: {'; '.join(excluded)}."
    if count := sum(case.has_partial_grader for case in verdict.cases):
        yield f"In {format_count(count, 'case')}, only the people who graded both runs count."
    if verdict.counts.total() < len(verdict.cases):
        yield "Identical cases count once."

"""Select the replies from which a cell of the decision table was computed."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from tui_eval.analysis.decision.paired_comparison import PairedOutcome, group_cases_by_outcome
from tui_eval.analysis.decision.weaknesses import compute_item_grade
from tui_eval.analysis.scores import ScoredReply, is_ungraded_reply
from tui_eval.analysis.slices import Slice
from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.reply import Cause, Prediction, ReplyResult, Status
from tui_eval.domain.text import format_count
from tui_eval.reports.causes import CALL_FAILED_PREFIX
from tui_eval.reports.decision.table import DecisionTable


class LabelFilter(NamedTuple):
    """A row, column or cell of a confusion matrix. None matches every label."""

    field: str
    expected: str | None = None
    predicted: str | None = None

    def matches(self, prediction: Prediction) -> bool:
        return all(own in (None, other) for own, other in zip(self, prediction, strict=True))

    @property
    def label(self) -> str:
        parts = {"field": self.field, "expected": self.expected, "predicted": self.predicted}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value)


class Mistake(StrEnum):
    """A kind of case that a model gets wrong. See `FailedCases`."""

    ANY = "wrong"
    AVOIDABLE = "wrong where another is right"


class ReplySubset(StrEnum):
    """The replies that a figure counts."""

    SCORED = "scored"
    CHECKED = "checked"
    GRADED = "graded"
    UNGRADED = "to grade"
    FAILED_CALLS = "failed calls"
    CRASHED_CHECKS = "crashed checks"
    JSON = "expected as JSON"


@dataclass(frozen=True, kw_only=True)
class ReplySelection:
    """An empty field matches everything."""

    model: str = ""
    group: str = ""
    case_slice: Slice | None = None
    item: str = ""
    cause: str = ""
    tag: str = ""
    cases: tuple[str, ...] = ()
    # The model's result on the case against `rival`.
    matchup: PairedOutcome | None = None
    rival: str = ""
    labels: LabelFilter | None = None
    # It requires `model`.
    mistake: Mistake | None = None
    subset: ReplySubset | None = None

    @property
    def label(self) -> str:
        parts = [self.model or "every model", self.group, self.item, self.cause, self.mistake]
        if self.cases:
            parts.append(format_count(len(self.cases), "case"))
        if self.case_slice:
            parts.append(self.case_slice.label)
        if self.tag:
            parts.append(f"#{self.tag}")
        if self.labels:
            parts.append(self.labels.label)
        if self.matchup:
            parts.append(f"{self.matchup} against {self.rival}")
        return " · ".join(part for part in [*parts, self.subset] if part)

    def restrict_to_scored(self, summary: ModelSummary) -> "ReplySelection":
        """Select only the replies that the score of `summary` counts, if those are not all."""
        is_all_scored = not (summary.ungraded_count or summary.lost_count)
        return self if is_all_scored else replace(self, subset=ReplySubset.SCORED)


class SelectedReply(NamedTuple):
    # The outcome as displayed, such as "passed" or "graded 1".
    outcome: str
    case: CaseSummary
    result: ReplyResult
    score: float | None


def get_cause(result: ReplyResult) -> str:
    if result.status == Status.ERROR:
        return f"{CALL_FAILED_PREFIX}{result.cause}"
    return result.cause or ""


def select_replies(table: DecisionTable, selection: ReplySelection) -> list[SelectedReply]:
    """Return the replies that match `selection`, lowest score first and unscored last."""
    tagged = table.find_tagged_hashes(selection.tag)
    selected: list[SelectedReply] = []
    for case in _select_cases(table, selection):
        for reply in table.run_results.scored[case.id]:
            result = reply.result
            if selection.model and result.model != selection.model:
                continue
            if selection.tag and result.reply_hash not in tagged:
                continue
            if not _matches_outcome(table, case, reply, selection):
                continue
            if not selection.item:
                outcome = describe_outcome(case, reply)
                selected.append(SelectedReply(outcome, case, result, reply.score))
            elif result.status != Status.ERROR:
                people = table.run_results.human_grades
                grade = compute_item_grade(selection.item, result.reply_hash, people)
                if grade is not None:
                    selected.append(SelectedReply(_format_grade(grade), case, result, grade / 2))
    return sorted(selected, key=lambda reply: math.inf if reply.score is None else reply.score)


def _matches_outcome(
    table: DecisionTable, case: CaseSummary, reply: ScoredReply, selection: ReplySelection
) -> bool:
    if selection.cause and get_cause(reply.result) != selection.cause:
        return False
    if selection.subset and not _is_in_subset(table, case, reply, selection.subset):
        return False
    labels = selection.labels
    return not labels or any(map(labels.matches, table.get_predictions(reply.result)))


def _is_in_subset(
    table: DecisionTable, case: CaseSummary, reply: ScoredReply, subset: ReplySubset
) -> bool:
    result = reply.result
    match subset:
        case ReplySubset.SCORED:
            # A failure beyond the graded sample has a score, but is not counted.
            return reply.score is not None and case.id in table.run_results.scores[result.model]
        case ReplySubset.CHECKED:
            return result.status in (Status.PASS, Status.FAIL)
        case ReplySubset.GRADED:
            return reply.grade is not None and result.status != Status.ERROR
        case ReplySubset.UNGRADED:
            return bool(case.rubric) and is_ungraded_reply(reply)
        case ReplySubset.FAILED_CALLS:
            return result.status == Status.ERROR
        case ReplySubset.CRASHED_CHECKS:
            return result.cause == Cause.CHECK_CRASHED
        case ReplySubset.JSON:
            return result.valid_json is not None


def _select_cases(table: DecisionTable, selection: ReplySelection) -> list[CaseSummary]:
    run_results = table.run_results
    cases = run_results.cases
    if selection.group:
        cases = run_results.cases_by_group.get(selection.group, [])
    if selection.case_slice:
        selected_ids = table.slices.find_case_ids(selection.case_slice)
        cases = [case for case in cases if case.id in selected_ids]
    if selection.cases:
        selected_ids = set(selection.cases)
        cases = [case for case in cases if case.id in selected_ids]
    if selection.mistake:
        failures = table.case_failures
        is_any = selection.mistake is Mistake.ANY
        selected_ids = set(
            (failures.list_wrong if is_any else failures.list_avoidable)(selection.model)
        )
        cases = [case for case in cases if case.id in selected_ids]
    if selection.item:
        cases = [case for case in cases if _has_item(case, selection.item)]
    if selection.matchup:
        scores = run_results.comparable_scores
        by_outcome = group_cases_by_outcome(
            run_results.average_duplicate_scores(scores[selection.model]),
            rival_scores=run_results.average_duplicate_scores(scores[selection.rival]),
        )
        selected_ids = set(by_outcome[selection.matchup])
        first_copy = run_results.canonical_case_ids
        cases = [case for case in cases if first_copy.get(case.id, case.id) in selected_ids]
    return cases


def _has_item(case: CaseSummary, text: str) -> bool:
    return any(item.text == text for item in case.rubric)


def describe_outcome(case: CaseSummary, reply: ScoredReply) -> str:
    cause = get_cause(reply.result)
    if cause:
        return cause
    if reply.grade is not None:
        return _format_grade(reply.grade)
    if case.rubric:
        return "not graded"
    return "passed" if reply.result.status == Status.PASS else "not checked"


def _format_grade(grade: float) -> str:
    return f"graded {round(grade, 2):g}"

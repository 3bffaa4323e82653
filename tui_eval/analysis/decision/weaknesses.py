"""Each model's mean grade per rubric item, and its lowest-scoring item and group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import truediv
from typing import NamedTuple

from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import GraderGrades
from tui_eval.domain.reply import ERROR


class ItemGrade(NamedTuple):
    # From 0 to 2. Every case has equal weight, regardless of its reply count.
    grade: float
    reply_count: int


# By the item's text, and then by model.
ItemGrades = dict[str, dict[str, ItemGrade]]


@dataclass(frozen=True, kw_only=True)
class Weakness:
    # The groups or rubric items that tie for the model's lowest mean score or grade, `value`.
    names: list[str]
    value: float


def compute_item_grade(item: str, reply_hash: str, people: Sequence[GraderGrades]) -> float | None:
    """Average one item of one reply over the people who graded it."""
    total = 0
    count = 0
    for grades in people:
        by_reply = grades.get(item)
        if by_reply and reply_hash in by_reply:
            total += by_reply[reply_hash]
            count += 1
    return total / count if count else None


def compute_grades_by_item(run_results: RunResults) -> ItemGrades:
    """Return the mean grades of the items that a person has graded, in the suite's order."""
    if not run_results.human_grades:
        return {}
    grades_by_key = defaultdict(list)
    for cases in run_results.duplicate_case_groups:
        for key, grades in _collect_grades(run_results, cases).items():
            grades_by_key[key].append(grades)

    item_grades: ItemGrades = {}
    for (item, model), by_case in grades_by_key.items():
        case_means = map(truediv, map(sum, by_case), map(len, by_case))
        grade = ItemGrade(sum(case_means) / len(by_case), sum(map(len, by_case)))
        item_grades.setdefault(item, {})[model] = grade
    return item_grades


def _collect_grades(
    run_results: RunResults,
    cases: Sequence[CaseSummary],
) -> dict[tuple[str, str], list[float]]:
    """Collect the grades of the identical `cases`, by item and model."""
    grades_by_key: dict[tuple[str, str], list[float]] = {}
    for case in cases:
        # With one item, its grade equals the reply's grade, which is already computed.
        has_one_item = len(case.rubric) == 1
        for item in case.rubric:
            for reply in run_results.scored[case.id]:
                result = reply.result
                grade = reply.grade
                if not has_one_item:
                    people = reply.grades_of_graders_of_all_models or run_results.human_grades
                    grade = compute_item_grade(item.text, result.reply_hash, people)
                if grade is not None and result.status != ERROR:
                    grades_by_key.setdefault((item.text, result.model), []).append(grade)
    return grades_by_key


def find_weakest_item(items: ItemGrades, model: str) -> Weakness | None:
    grades = {item: row[model].grade for item, row in items.items() if model in row}
    return _find_weakest(grades)


def find_weakest_group(run_results: RunResults, model: str) -> Weakness | None:
    scores = run_results.scores[model]
    means = {}
    for group, cases in run_results.cases_by_group.items():
        group_scores = {case.id: scores[case.id] for case in cases if case.id in scores}
        if group_scores:
            distinct = run_results.average_duplicate_scores(group_scores)
            means[group] = sum(distinct.values()) / len(distinct)
    return _find_weakest(means)


def _find_weakest(values: Mapping[str, float]) -> Weakness | None:
    """Return None if all `values` are equal."""
    lowest = min(values.values(), default=0.0)
    weakest = [name for name, value in values.items() if value < lowest + SCORE_TOLERANCE]
    if len(weakest) == len(values):
        return None
    return Weakness(names=weakest, value=lowest)

"""Combine item grades into a reply's grade, from 0 to 2, and apply rulings."""

from collections.abc import Iterable, Sequence

from tui_eval.domain.case import RubricItem
from tui_eval.domain.grade import (
    RULINGS_GRADER,
    GradeEvent,
    Grader,
    GraderGrades,
    GraderKind,
    GradesByGrader,
)

Rubric = Sequence[RubricItem]

_NO_GRADES: dict[str, int] = {}


def list_item_grades(rubric: Rubric, reply_hash: str, grades: GraderGrades) -> list[int | None]:
    """Return one grader's grade for each item of a reply, with None for an ungraded item."""
    return [grades.get(item.text, _NO_GRADES).get(reply_hash) for item in rubric]


def compute_reply_grade(rubric: Rubric, reply_hash: str, grades: GraderGrades) -> float | None:
    """Return one grader's grade for a reply, from 0 to 2, or None if an item is ungraded.

    It is the mean of the items, or 0 if a critical item has 0.
    """
    if not rubric:
        return None
    total = 0
    failed_critical_item = False
    for item in rubric:
        grade = grades.get(item.text, _NO_GRADES).get(reply_hash)
        if grade is None:
            return None
        total += grade
        if grade == 0 and item.critical:
            failed_critical_item = True
    if failed_critical_item:
        return 0.0
    return total / len(rubric)


def combine_item_grades(rubric: Rubric, grades: Sequence[int | None]) -> float | None:
    """Like `compute_reply_grade`, for one reply's `grades` in the order of `rubric`."""
    placeholder_hash = ""
    by_item = {}
    for item, grade in zip(rubric, grades, strict=True):
        if grade is not None:
            by_item[item.text] = {placeholder_hash: grade}
    return compute_reply_grade(rubric, placeholder_hash, by_item)


def compute_mean_grade(
    rubric: Rubric, reply_hash: str, graders: Iterable[GraderGrades]
) -> float | None:
    """Average a reply's grade over the `graders` who graded all of its items.

    If any grader graded every item, an incomplete grader with 0 on a critical item counts as 0.
    """
    total = 0.0
    count = 0
    incomplete_critical_failure_count = 0
    for grades in graders:
        grade = compute_reply_grade(rubric, reply_hash, grades)
        if grade is not None:
            total += grade
            count += 1
        elif has_critical_failure(rubric, reply_hash, grades):
            incomplete_critical_failure_count += 1
    return total / (count + incomplete_critical_failure_count) if count else None


def has_critical_failure(rubric: Rubric, reply_hash: str, grades: GraderGrades) -> bool:
    for item in rubric:
        if item.critical and grades.get(item.text, _NO_GRADES).get(reply_hash) == 0:
            return True
    return False


def compute_grade_or_critical_zero(
    rubric: Rubric, reply_hash: str, grades: GraderGrades
) -> float | None:
    """Like `compute_reply_grade`, but a 0 on a critical item needs no other grade."""
    if has_critical_failure(rubric, reply_hash, grades):
        return 0.0
    return compute_reply_grade(rubric, reply_hash, grades)


def list_original_grades(by_grader: GradesByGrader) -> list[GraderGrades]:
    """Return each person's grades, without applying rulings."""
    return [grades for grader, grades in by_grader.items() if grader.kind == GraderKind.PERSON]


def list_grades_with_rulings_applied(by_grader: GradesByGrader) -> list[GraderGrades]:
    return list(get_grades_by_person(by_grader).values())


def get_grades_by_person(by_grader: GradesByGrader) -> dict[Grader, GraderGrades]:
    """Return each person's grades, with a ruling replacing every grade of its item."""
    rulings = by_grader.get(RULINGS_GRADER)
    return {
        grader: _replace_ruled_grades(grades, rulings=rulings) if rulings else grades
        for grader, grades in by_grader.items()
        if grader.kind == GraderKind.PERSON
    }


def _replace_ruled_grades(grades: GraderGrades, *, rulings: GraderGrades) -> GraderGrades:
    effective = {}
    for item, by_reply in grades.items():
        effective[item] = dict(by_reply)
        for reply_hash, ruling in rulings.get(item, _NO_GRADES).items():
            if reply_hash in by_reply:
                effective[item][reply_hash] = ruling
    return effective


def replace_with_rulings(grades: Sequence[GradeEvent]) -> list[GradeEvent]:
    """Like `list_grades_with_rulings_applied`, for `grades` that include the rulings."""
    rulings = {}
    for entry in grades:
        if entry.grader.kind == GraderKind.RULING:
            rulings[entry.reply_hash, entry.item] = entry.grade
    effective = []
    for entry in grades:
        if entry.grader.kind == GraderKind.PERSON:
            grade = rulings.get((entry.reply_hash, entry.item), entry.grade)
            effective.append(entry._replace(grade=grade))
    return effective


def merge_grades(sources: Sequence[GradesByGrader]) -> GradesByGrader:
    """Merge `sources`, with later ones taking precedence.

    A grade applies to every identical reply, so a baseline file's grades apply to a new run too.
    """
    first = sources[0]
    if all(source is first for source in sources):
        return first
    merged: GradesByGrader = {}
    for source in sources:
        for grader, by_item in source.items():
            for item, grades in by_item.items():
                merged_by_item = merged.setdefault(grader, {})
                merged_by_item.setdefault(item, {}).update(grades)
    return merged

"""Find the grades that a grader gave the same text before its case or the scale was changed."""

from collections.abc import Sequence
from typing import NamedTuple

from tui_eval.domain.case import RubricItem
from tui_eval.domain.grade import Grader
from tui_eval.domain.reply import Reply, hash_reply
from tui_eval.grading.screen import CaseScreen
from tui_eval.storage import grades
from tui_eval.storage.database import Store
from tui_eval.storage.edits import CaseVersion, list_other_versions


class EarlierGrade(NamedTuple):
    # On the current scale.
    grade: int
    # The grade's label when it was given.
    label: str
    # The rubric item's text when it was given.
    item: str
    run_id: int


def find_earlier_grades(
    store: Store,
    screen: CaseScreen,
    grader: str,
) -> dict[tuple[str, str], EarlierGrade]:
    """Return the earlier grade of each ungraded item of `screen`, by reply hash and item text."""
    versions = _list_replaced_versions(screen) + list_other_versions(store, screen.run, screen.case)
    earlier_grades = {}
    for slot in screen.slots:
        if slot.reply is None or not slot.gradable:
            continue
        current_grades = screen.list_grades(slot.reply_hash)
        for item, grade in zip(screen.case.rubric, current_grades, strict=True):
            if grade is not None:
                continue
            earlier = _find_newest_grade(
                store,
                screen=screen,
                reply=slot.reply,
                item=item,
                versions=versions,
                grader=Grader(grader),
            )
            if earlier:
                earlier_grades[slot.reply_hash, item.text] = earlier
    return earlier_grades


def _list_replaced_versions(screen: CaseScreen) -> list[CaseVersion]:
    """List the graded versions of the case whose runs were deleted after an edit."""
    return [
        CaseVersion(
            run_id=screen.run.id,
            input_id=version["input_id"],
            context_id=version["context_id"],
            rubric=tuple(map(RubricItem, version["rubric"])),
            scale=version["scale"],
        )
        for version in screen.run.options.graded_versions.get(screen.case.id, [])
    ]


def _find_newest_grade(
    store: Store,
    *,
    screen: CaseScreen,
    reply: Reply,
    item: RubricItem,
    versions: Sequence[CaseVersion],
    grader: Grader,
) -> EarlierGrade | None:
    candidates = []
    for version in versions:
        old_item_text = _find_old_item_text(
            item, new_rubric=screen.case.rubric, old_rubric=version.rubric
        )
        if old_item_text is None:
            continue
        old_hash = hash_reply(
            reply.transcript,
            input_id=version.input_id,
            context_id=version.context_id,
            model=reply.model,
        )
        stored = grades.find_latest_grade(
            store, reply_hash=old_hash, item=old_item_text, grader=grader
        )
        if stored is None or stored.grade is None:
            continue
        label = version.scale[stored.grade]
        earlier = EarlierGrade(
            grade=_convert_to_scale(stored.grade, label=label, scale=screen.run.settings.scale),
            label=label,
            item=old_item_text,
            run_id=stored.run_id or version.run_id,
        )
        candidates.append((stored.at, earlier))
    if not candidates:
        return None
    _, newest = max(candidates)
    return newest


def _convert_to_scale(grade: int, *, label: str, scale: Sequence[str]) -> int:
    """Return `grade` on `scale`. If the scale was reordered, `label` decides the grade."""
    if label in scale and scale[grade] != label:
        return scale.index(label)
    return grade


def _find_old_item_text(
    item: RubricItem,
    *,
    new_rubric: Sequence[RubricItem],
    old_rubric: Sequence[RubricItem],
) -> str | None:
    """Return the text of `item` in `old_rubric`, or that of the item which it replaced."""
    old_texts = [old.text for old in old_rubric]
    new_texts = [new.text for new in new_rubric]
    if item.text in old_texts:
        return item.text
    if len(old_texts) != len(new_texts):
        return None
    replaced_text = old_texts[new_rubric.index(item)]
    if replaced_text in new_texts:
        return None
    return replaced_text

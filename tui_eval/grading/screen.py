"""Load a screen: one repeat of one case, with a slot for each model's reply."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import NamedTuple

from tui_eval.analysis.grades import list_item_grades, replace_with_rulings
from tui_eval.domain.case import Case, CasePlacement
from tui_eval.domain.grade import GradeEvent, Grader, GraderGrades, GraderKind, GradeTarget, Note
from tui_eval.domain.reply import Reply, ReplyResult, Status
from tui_eval.domain.suite import Run
from tui_eval.storage import grades, replies, stored_cases
from tui_eval.storage.database import Store
from tui_eval.storage.queue import Position


@dataclass(frozen=True, kw_only=True)
class ReplySlot:
    """The content of one pane. Identical replies from several models can share a slot."""

    model: str
    # None until the reply arrives.
    reply: Reply | None
    # The number of this model's repeats that are identical to `reply`.
    identical_repeat_count: int
    # The slot's names while it is blind, and once it is revealed.
    letters: tuple[str, ...]
    models: tuple[str, ...]
    # The letters that the verdict and the notices apply to. Empty if they apply to all.
    failure_letters: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return " = ".join(self.letters)

    @property
    def gradable(self) -> bool:
        return self.reply is not None and self.reply.outcome.status != Status.ERROR

    @property
    def reply_hash(self) -> str:
        return self.reply.reply_hash if self.reply else ""


@dataclass(frozen=True, kw_only=True)
class CaseScreen:
    run: Run
    case: Case
    rank: int
    repeat: int
    slots: list[ReplySlot]
    # The grades of this grader only.
    own_grades: GraderGrades
    # The source run's id for each of `own_grades` from another run, by reply hash and item.
    source_run_ids: dict[tuple[str, str], int]
    # Each reply's lowest grade by any person on any item, after rulings. A reply is absent while
    # an ungraded item could still lower it.
    lowest_grade_by_hash: dict[str, int]
    notes: list[Note]
    # The case's replies in every repeat.
    results: list[ReplyResult]

    @property
    def position(self) -> Position:
        return Position(repeat=self.repeat, rank=self.rank)

    def list_grades(self, reply_hash: str) -> list[int | None]:
        """List the grader's own grades of `reply_hash`, in rubric order."""
        return list_item_grades(self.case.rubric, reply_hash, self.own_grades)

    def list_source_runs(self, reply_hash: str) -> list[int]:
        """List the other runs in which the grader graded `reply_hash`."""
        run_ids = set()
        for (graded_hash, _), run_id in self.source_run_ids.items():
            if graded_hash == reply_hash:
                run_ids.add(run_id)
        return sorted(run_ids)

    def build_target(self, slot: ReplySlot, item: int) -> GradeTarget:
        return GradeTarget(
            case=self.case.id,
            repeat=self.repeat,
            model=slot.model,
            reply_hash=slot.reply_hash,
            item=self.case.rubric[item].text,
        )

    def get_note(self, reply_hash: str, grader: str) -> str:
        for note in self.notes:
            if note.reply_hash == reply_hash and note.grader == grader:
                return note.note
        return ""


class _FailureKey(NamedTuple):
    cause: str = ""
    truncated: bool = False


def get_pane_letter(index: int) -> str:
    """Return the name of the pane at `index`: A to Z, and then its number."""
    if index < len(ascii_uppercase):
        return ascii_uppercase[index]
    return str(index + 1)


def merge_identical_slots(slots: Sequence[ReplySlot]) -> list[ReplySlot]:
    """Assign new letters to `slots`, and merge those with identical replies."""
    groups: dict[str | int, list[ReplySlot]] = {}
    for index, slot in enumerate(slots):
        # A missing reply or a failed call is identical to no other.
        key = slot.reply_hash if slot.gradable else index
        lettered = replace(slot, letters=(get_pane_letter(index),))
        groups.setdefault(key, []).append(lettered)
    return [_merge_slots(group) for group in groups.values()]


def _merge_slots(group: Sequence[ReplySlot]) -> ReplySlot:
    # The same text can pass in one call, and be slow or truncated in another. Show the failure.
    shown = max(group, key=_get_failure_key)
    letters: list[str] = []
    failure_letters: list[str] = []
    for slot in group:
        letters += slot.letters
        if _get_failure_key(slot) == _get_failure_key(shown):
            failure_letters += slot.letters
    return replace(
        shown,
        letters=tuple(letters),
        models=tuple(slot.model for slot in group),
        identical_repeat_count=max(slot.identical_repeat_count for slot in group),
        failure_letters=() if failure_letters == letters else tuple(failure_letters),
    )


def _get_failure_key(slot: ReplySlot) -> _FailureKey:
    if slot.reply is None:
        return _FailureKey()
    return _FailureKey(
        cause=slot.reply.outcome.cause or "",
        truncated=slot.reply.completion.truncated,
    )


class ScreenContent(NamedTuple):
    """The part of a screen that can be large. Grading does not change it."""

    case: Case
    placement: CasePlacement
    replies: list[Reply]


def load_content(store: Store, run: Run, id_or_rank: str | int, repeat: int) -> ScreenContent:
    case, placement = stored_cases.load_placed_case(store, run_id=run.id, id_or_rank=id_or_rank)
    saved_replies = replies.iter_replies(store, run_id=run.id, case=case.id, repeat=repeat)
    return ScreenContent(case, placement, list(saved_replies))


def load_screen(
    store: Store,
    run: Run,
    id_or_rank: str | int,
    repeat: int,
    grader: str,
    *,
    content: ScreenContent | None = None,
) -> CaseScreen:
    case, placement, saved_replies = content or load_content(store, run, id_or_rank, repeat)
    results = list(replies.iter_results(store, run_id=run.id, case=case.id))
    slots = _build_slots(
        models=[run.models[position].name for position in placement.pane_order],
        saved_replies=saved_replies,
        results=results,
    )
    own_grades: GraderGrades = {}
    source_run_ids = {}
    human_grades = _list_human_grades(store, run_id=run.id, case=case)
    for grade_record in human_grades:
        if grade_record.grader != Grader(grader) or grade_record.grade is None:
            continue
        own_grades.setdefault(grade_record.item, {})[grade_record.reply_hash] = grade_record.grade
        if grade_record.run_id is not None and grade_record.run_id != run.id:
            source_run_ids[grade_record.reply_hash, grade_record.item] = grade_record.run_id
    return CaseScreen(
        run=run,
        case=case,
        rank=placement.rank,
        repeat=repeat,
        slots=slots,
        own_grades=own_grades,
        source_run_ids=source_run_ids,
        lowest_grade_by_hash=_find_lowest_grades(human_grades, case),
        notes=grades.load_notes(store, run_id=run.id, case=case.id),
        results=results,
    )


def _build_slots(
    *,
    models: Sequence[str],
    saved_replies: Sequence[Reply],
    results: Sequence[ReplyResult],
) -> list[ReplySlot]:
    """Return a slot for each of `models`, from left to right."""
    by_model = {reply.model: reply for reply in saved_replies}
    copies = Counter((result.model, result.reply_hash) for result in results)
    slots = []
    for index, model in enumerate(models):
        reply = by_model.get(model)
        slot = ReplySlot(
            model=model,
            reply=reply,
            identical_repeat_count=copies[model, reply.reply_hash] if reply else 1,
            letters=(get_pane_letter(index),),
            models=(model,),
        )
        slots.append(slot)
    return slots


def _find_lowest_grades(human_grades: list[GradeEvent], case: Case) -> dict[str, int]:
    lowest_grades: dict[str, int] = {}
    graded_items = set()
    for event in replace_with_rulings(human_grades):
        if event.grade is not None:
            previous = lowest_grades.get(event.reply_hash, event.grade)
            lowest_grades[event.reply_hash] = min(previous, event.grade)
            graded_items.add((event.reply_hash, event.item))
    return {
        reply_hash: grade
        for reply_hash, grade in lowest_grades.items()
        if grade == 0 or all((reply_hash, item.text) in graded_items for item in case.rubric)
    }


def _list_human_grades(store: Store, *, run_id: int, case: Case) -> list[GradeEvent]:
    """List the human grades and rulings of `case`, for the items of its current rubric."""
    if not case.rubric:
        return []
    items = {item.text for item in case.rubric}
    return [
        grade_record
        for grade_record in grades.iter_grades(store, run_id=run_id, case=case.id)
        if grade_record.grader.kind != GraderKind.JUDGE and grade_record.item in items
    ]

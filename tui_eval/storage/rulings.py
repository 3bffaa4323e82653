"""Rulings on disputed grades. They are grade events, and the latest one is effective."""

from collections.abc import Sequence

from tui_eval.domain.errors import GradeConflictError
from tui_eval.domain.grade import GradeEvent, Grader, GraderKind, GradeTarget
from tui_eval.storage import grades
from tui_eval.storage.database import Store
from tui_eval.storage.grades import UndoableEvent

_SELECT_UNDOABLE = """
    select id, grade, previous, case_id, repeat, model, reply_hash, item
    from grade_events entry
    where run_id in (select :run union select id from replaced_runs where replaced_by = :run)
        and grader = :grader and kind = 'ruling'
        and undoes is null and case_id is not null
        and not exists (select 1 from grade_events where undoes = entry.id)
        and exists (
            select 1 from effective_rulings r
            where (r.reply_hash, r.item, r.grader, r.grade)
                = (entry.reply_hash, entry.item, entry.grader, entry.grade)
        )
    order by id desc limit 1"""

_SELECT_REGRADED_ITEMS = """
    select item, reply_hash from effective_rulings r
    where exists (
        select 1 from latest_grades g
        where (g.reply_hash, g.item, g.kind) = (r.reply_hash, r.item, 'person') and g.at > r.at
    )"""


def find_effective_ruling(item_grades: Sequence[GradeEvent]) -> GradeEvent | None:
    """Find the effective ruling in `item_grades`, which are ordered oldest first."""
    for grade in reversed(item_grades):
        if grade.grader.kind == GraderKind.RULING:
            return grade
    return None


def record_ruling(
    store: Store,
    *,
    run_id: int,
    target: GradeTarget,
    grader: str,
    grade: int,
    shown: Sequence[GradeEvent],
    now: float,
) -> None:
    """Raise GradeConflictError if the item's grades and rulings are no longer those in `shown`."""
    with store.begin_write():
        item_grades = grades.load_item_grades(store, reply_hash=target.reply_hash, item=target.item)
        if item_grades != list(shown):
            raise GradeConflictError(
                "Someone has just graded or ruled on this. Look, and rule again."
            )
        # Undoing a ruling that replaced another person's withdraws it, so that theirs applies
        # again.
        replaced = find_effective_ruling(item_grades)
        previous = replaced.grade if replaced and replaced.grader.name == grader else None
        grades.append_event(
            store,
            run_id=run_id,
            target=target,
            grader=Grader(grader, GraderKind.RULING),
            grade=grade,
            at=_compute_next_timestamp(store, target, now=now),
            previous=previous,
        )


def find_last_undoable(store: Store, *, run_id: int, grader: str) -> UndoableEvent | None:
    """Find the latest ruling of `grader` in this run that is still effective."""
    row = store.fetch_named_row(_SELECT_UNDOABLE, {"run": run_id, "grader": grader})
    return grades.parse_undoable_row(row) if row else None


def undo_ruling(
    store: Store,
    last: UndoableEvent,
    *,
    run_id: int,
    grader: str,
    now: float,
) -> None:
    with store.begin_write():
        grades.append_event(
            store,
            run_id=run_id,
            target=last.target,
            grader=Grader(grader, GraderKind.RULING),
            grade=last.previous,
            at=_compute_next_timestamp(store, last.target, now=now),
            previous=last.grade,
            undoes=last.event_id,
        )


def _compute_next_timestamp(store: Store, target: GradeTarget, *, now: float) -> float:
    """Return a timestamp after all of the item's grades, even those from a clock that is ahead."""
    sql = """
        select max(?, coalesce(max(at), 0) + ?) from latest_grades
        where reply_hash = ? and item = ?"""
    [at] = store.fetch_row(sql, [now, grades.MIN_TIME_STEP, target.reply_hash, target.item])
    return float(at)


def load_regraded_items(store: Store) -> set[tuple[str, str]]:
    """Return the item and reply hash of each ruling that is older than a person's grade."""
    return set(store.iter_rows(_SELECT_REGRADED_ITEMS))

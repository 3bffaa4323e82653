"""Grades and notes. Both are keyed by reply hash, so they apply in every run that has the reply.

Grades are an append-only log of events. Undos and rulings are events too.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tui_eval.domain.errors import GradeConflictError
from tui_eval.domain.grade import (
    RULINGS_GRADER,
    GradeEvent,
    Grader,
    GraderKind,
    GradesByGrader,
    GradeTarget,
    Note,
    Sampling,
)
from tui_eval.domain.reply import as_dict
from tui_eval.domain.text import to_json
from tui_eval.storage.database import Store
from tui_eval.storage.queue import IS_IN_QUEUE_SQL

NOTE_SEPARATOR = " / "
# The minimum seconds between an event and the one that it replaces, even if the clock went back.
MIN_TIME_STEP = 1e-4
# Scanning this many grades takes as long as looking up the grades of one reply.
_ROWS_PER_LOOKUP = 3

_GRADE_COLUMNS = "reply_hash, item, grader, kind, grade, at, reason, run_id, sampling"
_NOTE_COLUMNS = "reply_hash, grader, note, at"

# Of several people's rulings on an item, only the latest is effective.
_IS_EFFECTIVE = """grade is not null and (kind != 'ruling' or exists (
    select 1 from effective_rulings r
    where (r.reply_hash, r.item, r.grader) = (g.reply_hash, g.item, g.grader)
))"""

_RECORD_GRADE = """
    insert into grade_events (
        case_id, repeat, model, reply_hash, item,
        grader, kind, grade, at, run_id, previous, undoes, batch, sampling
    ) values (
        :case, :repeat, :model, :reply_hash, :item,
        :grader, :kind, :grade, :at, :run, :previous, :undoes, :batch, :sampling
    ) returning id"""

_SELECT_UNDOABLE = """
    select id, grade, previous, case_id, repeat, model, reply_hash, item, batch
    from grade_events entry
    where run_id = :run and grader = :grader and kind = 'person'
        and undoes is null and case_id is not null
        and id > :after and (id <= :up_to or id in (select value from json_each(:own_entries)))
        and not exists (select 1 from grade_events where undoes = entry.id)
        and not exists (
            select 1 from grade_events later
            where (later.reply_hash, later.item, later.grader, later.kind)
                    = (entry.reply_hash, entry.item, entry.grader, entry.kind)
                and later.at > entry.at and later.undoes is null
                and not exists (select 1 from grade_events where undoes = later.id)
        )
    order by id desc limit :limit"""

_SAVE_NOTE = f"""
    insert into reply_notes ({_NOTE_COLUMNS}) values (:reply_hash, :grader, :note, :at)
    on conflict (reply_hash, grader) do update
    set note = excluded.note, at = max(excluded.at, at + :min_step)"""


class RecordedGrade(NamedTuple):
    # The id of its event.
    event_id: int
    # The grade that it replaced.
    previous: int | None


class UndoableEvent(NamedTuple):
    event_id: int
    target: GradeTarget
    grade: int | None
    previous: int | None


@lru_cache(maxsize=256)
def _build_grader(name: str, kind: str) -> Grader:
    return Grader(name, GraderKind(kind))


def parse_event_row(row: Sequence[Any]) -> GradeEvent:
    """Parse columns in the order of `GradeEvent`'s fields, with `grader` as a name and a kind."""
    return GradeEvent(row[0], row[1], _build_grader(row[2], row[3]), *row[4:])


def parse_note_row(row: Sequence[Any]) -> Note:
    reply_hash, grader, note, at = row
    return Note(reply_hash=reply_hash, grader=grader, note=note, at=at)


def _build_reply_condition(case: str | None) -> str:
    """Build the SQL condition that `reply_hash` is in the run `:run`, or in its case `:case`."""
    case_condition = "" if case is None else "and case_id = :case"
    return f"""reply_hash in (
        select reply_hash from stored_replies where run_id = :run {case_condition}
    )"""


def iter_grades(store: Store, run_id: int, case: str | None = None) -> Iterable[GradeEvent]:
    """Yield the current grades of a run's replies, from every grader, and the rulings."""
    sql = f"""
        select {_GRADE_COLUMNS} from latest_grades g
        where {_IS_EFFECTIVE} and {_build_reply_condition(case)}"""
    rows = store.iter_rows(sql, {"run": run_id, "case": case})
    return map(parse_event_row, rows)


def load_grades_and_notes(
    store: Store, reply_hashes: Sequence[str]
) -> tuple[list[GradeEvent], list[Note]]:
    """Load the current grades and rulings of `reply_hashes`, and their notes, oldest first."""
    is_requested = "reply_hash in (select value from json_each(?))"
    values = [to_json(reply_hashes)]
    grades_sql = f"select {_GRADE_COLUMNS} from latest_grades g where {_IS_EFFECTIVE}"
    notes_sql = f"select {_NOTE_COLUMNS} from reply_notes where note != ''"
    grade_rows = store.iter_rows(f"{grades_sql} and {is_requested}", values)
    note_rows = store.iter_rows(f"{notes_sql} and {is_requested} order by at", values)
    return list(map(parse_event_row, grade_rows)), list(map(parse_note_row, note_rows))


def load_grades_by_grader(
    store: Store,
    run_id: int,
    case: str | None = None,
    *,
    hashes: Sequence[str] = (),
) -> GradesByGrader:
    """Load the same grades as `iter_grades`, in the compact form that scoring uses.

    Passing the `hashes` of all those replies makes it faster.
    """
    # Use the caller's strings as keys, to avoid holding a second copy of each hash.
    requested_hashes = {}
    condition = f"{_IS_EFFECTIVE} and {_build_reply_condition(case)}"
    if hashes and get_last_event_id(store) <= len(hashes) * _ROWS_PER_LOOKUP:
        requested_hashes = dict(zip(hashes, hashes, strict=True))
        condition = _IS_EFFECTIVE
    return _select_by_grader(
        store, condition, {"run": run_id, "case": case}, reply_hashes=requested_hashes
    )


def load_grades_shared_with_judges(store: Store) -> GradesByGrader:
    """Read, from every run, the grades of the items that both a person and a judge have graded."""
    condition = f"""{_IS_EFFECTIVE} and exists (
        select 1 from latest_grades other
        where (other.reply_hash, other.item) = (g.reply_hash, g.item)
            and other.kind = iif(g.kind = 'model', 'person', 'model')
    )"""
    return _select_by_grader(store, condition, {}, reply_hashes={})


def _select_by_grader(
    store: Store,
    condition: str,
    values: dict[str, Any],
    *,
    reply_hashes: dict[str, str],
) -> GradesByGrader:
    """Load the grades that meet `condition`. A non-empty `reply_hashes` filters them further."""
    sql = f"""
        select iif(kind = 'ruling', :rulings, grader), kind, item, reply_hash, grade
        from latest_grades g
        where {condition}"""
    rows = store.iter_rows(sql, values | {"rulings": RULINGS_GRADER.name})
    # Group by plain values first, since creating a Grader for every row is slow.
    groups: dict[tuple[str, str, str], dict[str, int]] = defaultdict(dict)
    for name, kind, item, stored_hash, grade in rows:
        reply_hash = reply_hashes.get(stored_hash) if reply_hashes else stored_hash
        if reply_hash is not None:
            groups[name, kind, item][reply_hash] = grade
    grades_by_grader: GradesByGrader = {}
    for (name, kind, item), item_grades in groups.items():
        grader = _build_grader(name, kind)
        grades_by_grader.setdefault(grader, {})[item] = item_grades
    return grades_by_grader


def load_item_grades(store: Store, *, reply_hash: str, item: str) -> list[GradeEvent]:
    """List all graders' current grades and rulings of one item of a reply, oldest first."""
    sql = f"""
        select {_GRADE_COLUMNS} from latest_grades
        where reply_hash = ? and item = ? and grade is not null
        order by at, grader"""
    rows = store.iter_rows(sql, [reply_hash, item])
    return [parse_event_row(row) for row in rows]


def count_grades_from_other_runs(store: Store, run_id: int) -> int:
    """Count the grades of a run that people gave in other runs."""
    sql = f"""
        select count(*) from latest_grades g
        where g.run_id != :run and kind = 'person' and grade is not null and {IS_IN_QUEUE_SQL}"""
    return store.fetch_int(sql, {"run": run_id})


def load_unchosen_hashes(store: Store, run_id: int) -> tuple[set[str], set[str]]:
    """Return the hashes that people graded in the random order, and those graded in a file.

    A file's grades of another run are omitted unless that run has all of this one's replies. They
    would cover only the replies that did not change.
    """
    sql = f"""
        select reply_hash, sampling, run_id from latest_grades g
        where kind = 'person' and grade is not null and {IS_IN_QUEUE_SQL}
            and coalesce(sampling, 'ordered') = 'ordered'"""
    new_reply_sql = """
        select reply_hash from stored_replies where run_id = ?
        except select reply_hash from stored_replies where run_id = ?"""

    @cache
    def has_same_replies(other_id: int | None) -> bool:
        return other_id in (None, run_id) or not store.fetch_row(new_reply_sql, [run_id, other_id])

    ordered: set[str] = set()
    imported: set[str] = set()
    for reply_hash, sampling, graded_run_id in store.iter_rows(sql, {"run": run_id}):
        if sampling:
            ordered.add(reply_hash)
        elif has_same_replies(graded_run_id):
            imported.add(reply_hash)
    return ordered, imported


def find_latest_grade(
    store: Store, reply_hash: str, item: str, grader: Grader
) -> GradeEvent | None:
    """Find the latest event of `grader` for an item, even if it withdrew the grade."""
    sql = f"""
        select {_GRADE_COLUMNS} from latest_grades
        where (reply_hash, item, grader, kind) = (?, ?, ?, ?)"""
    row = store.fetch_row(sql, [reply_hash, item, grader.name, grader.kind])
    return parse_event_row(row) if row else None


def add_grades(store: Store, events: Iterable[GradeEvent]) -> None:
    """Append `events` to the log, skipping those that it already has."""
    sql = f"""
        insert or ignore into grade_events ({_GRADE_COLUMNS})
        values (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    rows = (
        (reply_hash, item, grader.name, grader.kind, grade, at, reason, run_id, sampling)
        for reply_hash, item, grader, grade, at, reason, run_id, sampling, *_ in events
    )
    with store.begin_write() as connection:
        connection.executemany(sql, rows)


def record_grade(
    store: Store,
    *,
    run_id: int,
    target: GradeTarget,
    grader: str,
    grade: int | None,
    displayed_grade: int | None,
    now: float,
    undoes: int | None = None,
    batch_event_id: int | None = None,
    sampling: Sampling = Sampling.CHOSEN,
) -> RecordedGrade:
    """Record a person's grade.

    Raise GradeConflictError instead of overwriting a grade other than `displayed_grade`. Grades
    that one key copies from an earlier event have that event's id as `batch_event_id`. A corrected
    grade keeps its original `sampling`, so that a correction never changes the random sample.
    """
    with store.begin_write():
        latest = find_latest_grade(
            store,
            reply_hash=target.reply_hash,
            item=target.item,
            grader=Grader(grader),
        )
        previous = latest.grade if latest else None
        if previous not in (None, displayed_grade, grade):
            raise GradeConflictError(
                f"{grader} has already given this reply a {previous}, in another window. "
                "If that is someone else, quit and start again with --grader NAME."
            )
        entry = append_event(
            store,
            run_id=run_id,
            target=target,
            grader=Grader(grader),
            grade=grade,
            at=max(now, latest.at + MIN_TIME_STEP) if latest else now,
            previous=previous,
            undoes=undoes,
            batch=batch_event_id,
            sampling=latest.sampling if latest and previous is not None else sampling,
        )
    return RecordedGrade(event_id=entry, previous=previous)


def append_event(
    store: Store,
    *,
    run_id: int,
    target: GradeTarget,
    grader: Grader,
    grade: int | None,
    at: float,
    previous: int | None,
    undoes: int | None = None,
    batch: int | None = None,
    sampling: Sampling | None = None,
) -> int:
    """Append the event of a key press to the log, and return its id."""
    values = {
        **as_dict(target),
        "grader": grader.name,
        "kind": grader.kind,
        "grade": grade,
        "at": at,
        "run": run_id,
        "previous": previous,
        "undoes": undoes,
        "batch": batch,
        "sampling": sampling,
    }
    return store.fetch_int(_RECORD_GRADE, values)


def find_last_undoable(
    store: Store,
    *,
    run_id: int,
    grader: str,
    max_event_id: int,
    session_event_ids: Collection[int],
) -> list[UndoableEvent]:
    """Find the latest grade of `grader` in this run that is neither undone nor replaced.

    The result includes the rest of its batch, oldest first. After the event id `max_event_id`, only
    `session_event_ids` count, since the others come from another process.
    """
    values = {
        "run": run_id,
        "grader": grader,
        "up_to": max_event_id,
        "own_entries": to_json(list(session_event_ids)),
    }
    last = store.fetch_named_row(_SELECT_UNDOABLE, {**values, "after": 0, "limit": 1})
    if last is None:
        return []
    batch = last["batch"]
    if batch is None:
        return [parse_undoable_row(last)]
    later_rows = store.iter_named_rows(_SELECT_UNDOABLE, {**values, "after": batch, "limit": -1})
    return [parse_undoable_row(row) for row in later_rows if row["batch"] == batch][::-1]


def parse_undoable_row(row: Any) -> UndoableEvent:
    target = GradeTarget(
        case=row["case_id"],
        repeat=row["repeat"],
        model=row["model"],
        reply_hash=row["reply_hash"],
        item=row["item"],
    )
    return UndoableEvent(
        event_id=row["id"],
        target=target,
        grade=row["grade"],
        previous=row["previous"],
    )


def load_changed_since(store: Store, run_id: int, after_event_id: int) -> list[GradeEvent]:
    """List the current state of the run's grades that changed after `after_event_id`.

    For a ruling, that is the effective one, under the same name as in `load_grades_by_grader`.
    """
    sql = f"""
        select
            reply_hash, item, iif(kind = 'ruling', :rulings, grader), kind,
            iif(
                kind = 'ruling',
                (
                    select grade from effective_rulings r
                    where (r.reply_hash, r.item) = (g.reply_hash, g.item)
                ),
                g.grade
            ),
            g.at, g.reason, g.run_id
        from grade_events entry cross join latest_grades g using (reply_hash, item, grader, kind)
        where entry.id > :entry and {IS_IN_QUEUE_SQL}"""
    values = {
        "entry": after_event_id,
        "run": run_id,
        "rulings": RULINGS_GRADER.name,
    }
    rows = store.iter_rows(sql, values)
    return [parse_event_row(row) for row in rows]


def get_last_event_id(store: Store) -> int:
    """Return the id of the last grade event, or 0 if there is none."""
    return store.fetch_int("select coalesce(max(id), 0) from grade_events")


def load_notes(store: Store, run_id: int, case: str | None = None) -> list[Note]:
    """List the notes on a run's replies, oldest first."""
    # Avoid collecting a large run's hashes if there are no notes.
    if not store.fetch_row("select 1 from reply_notes"):
        return []
    sql = f"""
        select {_NOTE_COLUMNS} from reply_notes
        where note != '' and {_build_reply_condition(case)}
        order by at"""
    rows = store.iter_rows(sql, {"run": run_id, "case": case})
    return [parse_note_row(row) for row in rows]


def load_stored_note(store: Store, reply_hash: str, grader: str) -> Note | None:
    sql = f"""
        select {_NOTE_COLUMNS} from reply_notes
        where reply_hash = ? and grader = ? and note != ''"""
    row = store.fetch_row(sql, [reply_hash, grader])
    return parse_note_row(row) if row else None


def save_note(store: Store, note: Note, original_text: str = "") -> None:
    """Save `note` in place of `original_text`, the text that its author started from.

    If the stored note has changed meanwhile, both texts are kept.
    """
    with store.begin_write() as connection:
        text = note.note
        stored = load_stored_note(store, reply_hash=note.reply_hash, grader=note.grader)
        if stored and stored.note not in (original_text, text):
            text = f"{stored.note}{NOTE_SEPARATOR}{text}" if text else stored.note
        connection.execute(_SAVE_NOTE, {**as_dict(note), "note": text, "min_step": MIN_TIME_STEP})

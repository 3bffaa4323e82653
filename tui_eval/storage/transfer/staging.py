"""Stage an import in a scratch database, and copy it to the real one in one transaction."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import NamedTuple

from tui_eval.domain.case import Case, CasePlacement
from tui_eval.domain.grade import UNDATED, GradeEvent, Grader, Note
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import RunOptions, SuiteSettings
from tui_eval.formats.atomic_write import create_scratch_directory
from tui_eval.storage import grades
from tui_eval.storage.database import BULK_CACHE_SIZE, Store, open_store
from tui_eval.storage.queue import IS_IN_QUEUE_SQL
from tui_eval.storage.replies import add_new_replies
from tui_eval.storage.runs import add_cases, save_settings
from tui_eval.storage.texts import TextPacker
from tui_eval.storage.transfer.copy import copy_run_rows
from tui_eval.storage.transfer.grade_history import EVENT_COLUMNS
from tui_eval.storage.transfer.merge import MergeResult, MergeRules, merge
from tui_eval.storage.transfer.merge_notes import join_note
from tui_eval.storage.transfer.owners import list_owner_names

# Large enough to amortise a write, and small enough that very long replies fit in memory.
_BATCH_SIZE = 50
_GRADE_BATCH_SIZE = 1000
# A placeholder until `finish_run`, when all the cases are known.
_DEFAULT_PLACEMENT = CasePlacement(rank=0, pane_order=[])

_SCRATCH_SETUP = (
    "pragma journal_mode = off",
    "pragma synchronous = off",
    # Larger pages take fewer calls to write and read. Only a vacuum changes their size.
    "pragma page_size = 16384",
    "vacuum",
    f"pragma cache_size = {BULK_CACHE_SIZE}",
    # The real database checks these constraints when the rows are copied to it.
    "pragma ignore_check_constraints = on",
    # Each staged event has a unique key, so `latest_grades` is filled at the end in one statement.
    "drop trigger keep_latest_grade",
    "alter table grade_events add column file",
    "alter table grade_events add column line",
)

_ADD_GRADE = """
    insert into grade_events (
        reply_hash, item, grader, kind, grade, at, reason, sampling, file, line
    ) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_FILL_GRADES = """
    insert into latest_grades (reply_hash, item, grader, kind, grade, at, reason, sampling)
    select reply_hash, item, grader, kind, grade, at, reason, sampling from grade_events
    order by reply_hash, item, grader, kind"""

# Conditions on a staged event, `theirs`.
_HAS_HISTORY = """exists (
    select 1 from main.grade_events ours
    where (ours.reply_hash, ours.item, ours.kind) = (theirs.reply_hash, theirs.item, theirs.kind)
)"""
_IS_ALREADY_CURRENT = """exists (
    select 1 from main.latest_grades ours
    where (ours.reply_hash, ours.item, ours.grader, ours.kind)
            = (theirs.reply_hash, theirs.item, theirs.grader, theirs.kind)
        and ours.grade = theirs.grade and theirs.at in (:undated, ours.at)
)"""
_SELECT_EVENTS_TO_MERGE = f"""
    select {EVENT_COLUMNS} from scratch.grade_events theirs
    where {_HAS_HISTORY} and not {_IS_ALREADY_CURRENT}
    order by at, id"""
# In index order, so that each index page is written once.
_COPY_EVENTS_WITHOUT_HISTORY = f"""
    insert into main.grade_events (
        reply_hash, item, grader, kind, grade, at, reason, run_id, sampling
    )
    select reply_hash, item, grader, kind, grade, iif(at = :undated, :now, at), reason, :run,
        sampling
    from scratch.latest_grades theirs
    where not {_HAS_HISTORY}
    order by reply_hash, item, grader, kind"""


class MissingReply(NamedTuple):
    case_id: str
    model: str


class CopiedRun(NamedTuple):
    run_id: int
    merged: MergeResult


@contextmanager
def create_scratch_store() -> Iterator[Store]:
    with (
        create_scratch_directory() as directory,
        open_store(directory / "scratch.db", create=True) as store,
    ):
        for statement in _SCRATCH_SETUP:
            store.fetch_row(statement)
        yield store


class ScratchWriter:
    """Saves an import's cases, replies and grades in batches. Call `finish` after the last."""

    def __init__(self, scratch: Store, run_id: int) -> None:
        self._scratch = scratch
        self._run_id = run_id
        self._cases: list[tuple[int, Case, CasePlacement]] = []
        self._scale: Sequence[str] = ()
        self._replies: list[Reply] = []
        self._grade_rows: list[tuple[object, ...]] = []
        # By item and grader, then by reply hash, which is compact.
        self._grades: dict[tuple[str, Grader], dict[str, int | None]] = defaultdict(dict)

    def add_case(self, case: Case, *, position: int, scale: Sequence[str]) -> None:
        if scale != self._scale:
            self._flush()
            self._scale = scale
        self._cases.append((position, case, _DEFAULT_PLACEMENT))

    def add_reply(self, reply: Reply) -> None:
        self._replies.append(reply)
        if len(self._replies) >= _BATCH_SIZE:
            self._flush()

    def add_grade(self, event: GradeEvent, *, file_index: int, line: int) -> GradeEvent | None:
        """Stage the first event with each key. If `event` contradicts that one, return it."""
        reply_hash, item, grader, grade, at, reason, *_ = event
        grades_by_hash = self._grades[item, grader]
        if reply_hash in grades_by_hash:
            first_grade = grades_by_hash[reply_hash]
            return None if first_grade == grade else event._replace(grade=first_grade)
        grades_by_hash[reply_hash] = grade
        # sqlite3 binds an exact str much faster than an enum member.
        row = (reply_hash, item, grader.name, str(grader.kind), grade, at, reason, event.sampling)
        self._grade_rows.append((*row, file_index, line))
        if len(self._grade_rows) >= _GRADE_BATCH_SIZE:
            self._flush()
        return None

    def add_note(self, note: Note) -> None:
        join_note(self._scratch, note)

    def locate_grade(self, event: GradeEvent) -> tuple[int, int]:
        self._flush()
        return locate_grade(self._scratch, event)

    def finish(self) -> None:
        self._flush()
        self._grades.clear()
        self._scratch.fetch_row(_FILL_GRADES)

    def _flush(self) -> None:
        with self._scratch.begin_write() as connection:
            add_cases(self._scratch, self._run_id, self._cases, scale=self._scale)
            if self._replies:
                add_new_replies(self._scratch, self._run_id, self._replies)
            connection.executemany(_ADD_GRADE, self._grade_rows)
        self._cases = []
        self._replies = []
        self._grade_rows = []


def locate_grade(scratch: Store, event: GradeEvent) -> tuple[int, int]:
    """Return the file index and line of a staged event, whose grader may have been renamed."""
    sql = """
        select file, line from grade_events
        where (reply_hash, item, kind, grade) = (?, ?, ?, ?)
        order by grader != ?, grader"""
    values = (event.reply_hash, event.item, event.grader.kind, event.grade, event.grader.name)
    file_index, line = scratch.fetch_row(sql, values)
    return file_index, line


def has_grades(store: Store, *, input_id: str, context_id: str, item: str) -> bool:
    """Return whether any run has a reply to this case with a grade for `item`."""
    sql = """
        select 1 from case_versions v
        cross join run_cases c on c.version_id = v.id
        cross join stored_replies r on (r.run_id, r.case_id) = (c.run_id, c.case_id)
        cross join latest_grades using (reply_hash)
        where input_id = ? and context_id = ? and item = ? and grade is not null"""
    return store.fetch_row(sql, (input_id, context_id, item)) is not None


def find_cases_with_graded_replies(scratch: Store, *, existing: Store, item: str) -> set[str]:
    """Return the ids of the staged cases with a reply that `existing` has graded on `item`."""
    sql = "select reply_hash from latest_grades where item = ? and grade is not null"
    graded = {reply_hash for (reply_hash,) in existing.iter_rows(sql, [item])}
    staged = scratch.iter_rows("select case_id, reply_hash from stored_replies")
    return {case_id for case_id, reply_hash in staged if reply_hash in graded}


def has_annotations(scratch: Store) -> bool:
    """Return whether a staged file has any grade or note."""
    sql = "select 1 from latest_grades union all select 1 from reply_notes"
    return scratch.fetch_row(sql) is not None


def find_first_missing_reply(store: Store, scratch: Store, *, run_id: int) -> MissingReply | None:
    """Find a staged reply that run `run_id` lacks, or whose graded item is not in its queue.

    Failed calls are ignored, because they may have been retried.
    """
    sql = f"""
        select case_id, model from scratch.stored_replies theirs
        where status != 'error' and (
            not exists (
                select 1 from main.stored_replies
                where (run_id, case_id, model, reply_hash)
                    = (:run, theirs.case_id, theirs.model, theirs.reply_hash)
            )
            or exists (
                select 1 from scratch.latest_grades g
                where g.reply_hash = theirs.reply_hash and not {IS_IN_QUEUE_SQL}
            )
        )
        limit 1"""
    with store.attach(scratch, "scratch"):
        rows = list(store.iter_rows(sql, {"run": run_id}))
    return MissingReply(*rows[0]) if rows else None


def has_deleted_runs(store: Store) -> bool:
    """Return whether the run ids have a gap. They start at 1, or in a copy at its run's id."""
    sql = """
        select count(*) <= seq - iif(exists (select 1 from copied_by), min(id), 1)
        from runs, sqlite_sequence where name = 'runs'"""
    return bool(store.fetch_int(sql))


def remove_rubrics(scratch: Store, run_id: int, case_ids: Iterable[str]) -> None:
    sql = """
        update case_versions set rubric = '[]', checks_id = ?
        where id = (select version_id from run_cases where run_id = ? and case_id = ?)"""
    checks_id = Case(id="", messages=[]).checks_id
    rows = ((checks_id, run_id, case_id) for case_id in case_ids)
    with scratch.begin_write() as connection:
        connection.executemany(sql, rows)


def remove_metadata(scratch: Store, names: Collection[str]) -> None:
    """Remove `names` from the metadata of every staged case."""
    if names:
        patch = TextPacker().pack_json({"metadata": dict.fromkeys(names)})
        sql = "update case_versions set definition = json_patch(definition, ?)"
        with scratch.begin_write() as connection:
            connection.execute(sql, [patch])


def finish_run(
    scratch: Store,
    run_id: int,
    *,
    name: str,
    settings: SuiteSettings,
    options: RunOptions,
    placements: Mapping[str, CasePlacement],
) -> None:
    """Store what is known only once the whole file has been read."""
    with scratch.begin_write() as connection:
        packer = TextPacker()
        packed_options = packer.pack_json(asdict(options))
        connection.execute("update runs set suite = ?, options = ?", [name, packed_options])
        packer.save(connection, run_id)
        save_settings(scratch, run_id, settings)
        connection.executemany(
            "update run_cases set rank = ?, pane_order = ? where run_id = ? and case_id = ?",
            (
                (placement.rank, str(placement.pane_order), run_id, case)
                for case, placement in placements.items()
            ),
        )


def copy_run(store: Store, scratch: Store, rules: MergeRules | None = None) -> CopiedRun:
    """Copy the staged run and merge its grades and notes, in one transaction."""
    with store.attach(scratch, "scratch"), store.begin_write():
        staged_id = store.fetch_int("select id from scratch.runs")
        run_id = copy_run_rows(store, schema="scratch", source_id=staged_id, target_id=None)
        merged = _merge_staged(store, scratch, rules or MergeRules(), run_id=run_id)
    return CopiedRun(run_id=run_id, merged=merged)


def join_run(store: Store, scratch: Store, rules: MergeRules, *, run_id: int) -> MergeResult:
    """Merge the staged grades and notes into the stored run `run_id`."""
    with store.attach(scratch, "scratch"), store.begin_write():
        return _merge_staged(store, scratch, rules, run_id=run_id)


def _merge_staged(store: Store, scratch: Store, rules: MergeRules, *, run_id: int) -> MergeResult:
    """Call `merge`, but first copy in bulk the events to which none of its rules can apply."""
    if rules.grader or list_owner_names(scratch):
        # Any event may need renaming.
        return merge(store, scratch, rules, imported_run=run_id)
    rows = store.iter_rows(_SELECT_EVENTS_TO_MERGE, {"undated": UNDATED})
    events = list(map(grades.parse_event_row, rows))
    first_id = grades.get_last_event_id(store) + 1
    # One timestamp for both steps, because a ruling is outdated by any later grade.
    now = time.time()
    store.fetch_row(_COPY_EVENTS_WITHOUT_HISTORY, {"undated": UNDATED, "now": now, "run": run_id})
    copied_count = store.fetch_int("select changes()")
    merged = merge(store, scratch, rules, imported_run=run_id, events=events, now=now)
    return replace(
        merged,
        added_count=copied_count + merged.added_count,
        event_ids=range(first_id, merged.event_ids.stop),
    )

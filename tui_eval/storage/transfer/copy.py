"""Copy one run between databases row by row, so that no other run's data is copied with it."""

from collections.abc import Sequence
from typing import Any

from tui_eval.domain.grade import GraderKind
from tui_eval.storage import judges, locks
from tui_eval.storage.case_serialization import CASE_COLUMNS
from tui_eval.storage.database import Store
from tui_eval.storage.queue import QUEUE_SQL
from tui_eval.storage.replies import get_last_version_id
from tui_eval.storage.reply_serialization import STEP_COLUMNS, VERSION_COLUMNS
from tui_eval.storage.transfer import owners

_RUN_COLUMNS = "suite, source, path, started_at, seed, settings, options, label, exported_at"
_STEP_COLUMNS = ", ".join(STEP_COLUMNS)
_VERSION_COLUMNS = ", ".join(VERSION_COLUMNS)

_COPY_RUN = f"""
    insert into main.runs (id, {_RUN_COLUMNS})
    select :target, {_RUN_COLUMNS} from {{schema}}.runs where id = :source
    returning id"""
# Versions and transcripts keep their ids, shifted by `:offset` to follow those of the target.
_COPY_RUN_ROWS = (
    """insert into main.models
    select :target, position, name, model, base_url, planned, settings
    from {schema}.models where run_id = :source""",
    """insert or ignore into main.texts
    select hash, text from {schema}.run_texts cross join {schema}.texts using (hash)
    where run_id = :source""",
    """insert into main.run_texts
    select :target, hash from {schema}.run_texts where run_id = :source""",
    f"""insert into main.stored_cases (run_id, position, rank, pane_order, {CASE_COLUMNS})
    select :target, position, rank, pane_order, {CASE_COLUMNS}
    from {{schema}}.stored_cases where run_id = :source order by position""",
    f"""insert into main.reply_versions (id, transcript_id, {_VERSION_COLUMNS})
    select id + :offset, transcript_id + :offset, {_VERSION_COLUMNS} from {{schema}}.reply_versions
    where id in (select version_id from {{schema}}.run_replies where run_id = :source)""",
    f"""insert into main.steps (transcript_id, {_STEP_COLUMNS})
    select transcript_id + :offset, {_STEP_COLUMNS} from {{schema}}.steps
    where transcript_id in (
        select transcript_id - :offset from main.reply_versions where id > :offset
    )""",
    """insert into main.run_replies
    select :target, case_id, model, repeat, r.version_id + :offset, reused_from, is_lost,
        iif(queue_rank is not null and rubric != '[]', rank, null)
    from {schema}.run_replies r left join {schema}.stored_cases using (run_id, case_id)
    where run_id = :source""",
)

_SELECT_NOTES = """
    select reply_hash, grader, note, at from reply_notes
    where note != '' and reply_hash in (select reply_hash from stored_replies where run_id = :run)
    """
# An event from another run is copied without that run's case, repeat, model and batch.
_SELECT_GRADE_EVENTS = f"""
    select id, words, item, grader, kind, grade, at, reason, run_id,
        iif(run_id = :run, case_id, null), iif(run_id = :run, repeat, null),
        iif(run_id = :run, model, null), previous, undoes, iif(run_id = :run, batch, null),
        coalesce(sampling, iif(run_id != :run, 'chosen', null))
    from grade_log
    where (words, item) in (select reply_hash, item from {QUEUE_SQL})
    order by id"""


def copy_run_rows(store: Store, *, schema: str, source_id: int, target_id: int | None) -> int:
    """Copy the run `source_id` from the attached database `schema`, without its grades and notes.

    Return its id in `store`, which is `target_id`, or a new one if that is None.
    """
    values = {"source": source_id, "target": target_id, "offset": get_last_version_id(store)}
    values["target"] = run_id = store.fetch_int(_COPY_RUN.format(schema=schema), values)
    for statement in _COPY_RUN_ROWS:
        store.fetch_row(statement.format(schema=schema), values)
    return run_id


def copy_one_run(store: Store, copy: Store, *, run_id: int, owner: str) -> None:
    """Copy a run with its grades and notes into `copy`. The run keeps its id and its origin."""
    with copy.attach(store, "source"), copy.begin_write():
        if not copy.fetch_row("select 1 from source.runs where id = ?", [run_id]):
            locks.require_run(store, run_id)
        copy_run_rows(copy, schema="source", source_id=run_id, target_id=run_id)
        _copy_grades_and_notes(store, copy, run_id=run_id, owner=owner)


def _copy_grades_and_notes(store: Store, copy: Store, *, run_id: int, owner: str) -> None:
    # A copy that is passed on, or sent back, keeps its first owner.
    first_owner = store.fetch_row("select owner, last_note_at from copied_by")

    def rename(grader: str) -> str:
        return grader if first_owner else owners.get_name_in_copy(grader, owner=owner)

    def rename_in_event(event: Sequence[Any]) -> Sequence[Any]:
        event_id, reply_hash, item, grader, kind, *rest = event
        if kind == GraderKind.JUDGE:
            return event
        return event_id, reply_hash, item, rename(grader), kind, *rest

    with store.begin_snapshot(), copy.begin_write() as connection:
        locks.require_run(store, run_id)
        events = store.iter_rows(_SELECT_GRADE_EVENTS, {"run": run_id})
        connection.executemany(
            "insert into main.grade_events values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            map(rename_in_event, events),
        )
        # An example may come from another run, of which a copy has nothing.
        judges.copy_configs(copy, source=store, with_example_text=False)
        notes = store.iter_rows(_SELECT_NOTES, {"run": run_id})
        connection.executemany(
            "insert into main.reply_notes values (?, ?, ?, ?)",
            ((reply_hash, rename(grader), note, at) for reply_hash, grader, note, at in notes),
        )
        if first_owner:
            connection.execute("insert into main.copied_by values (?, ?)", first_owner)
        else:
            sql = "insert into main.copied_by select ?, coalesce(max(at), 0) from main.reply_notes"
            connection.execute(sql, [owner])

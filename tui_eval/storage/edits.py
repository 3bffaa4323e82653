"""Runs that in-app edits derive from one another, and the earlier versions of their cases.

A run is linked to its parent by `edited_from`.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from tui_eval.domain.case import Case, RubricItem
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Run
from tui_eval.domain.text import to_json
from tui_eval.storage import locks, runs
from tui_eval.storage.case_serialization import parse_rubric
from tui_eval.storage.database import Store
from tui_eval.storage.texts import TextUnpacker

_SELECT_ANCESTORS = """
    with recursive chain (id) as (
        select :run
        union
        select edited_from from runs join chain using (id) where edited_from is not null
    )
    select id from chain
    union
    select id from replaced_runs where replaced_by in chain
    order by id desc"""

_SELECT_RELATED_RUNS = """
    with recursive family (id) as (
        select value from json_each(:ancestors)
        union
        select runs.id from runs join family on runs.edited_from = family.id
    )
    select id from runs where id in family and id != :run order by id desc"""

# A copy of a step has the same values, though its price or its verdict may differ.
_SELECT_RECEIVED_STEPS = """
    select r.request_id, r.repeat, s.kind, s.output, s.latency_s
    from stored_replies r cross join steps s using (transcript_id)
    where s.error is null"""

_SHARE_REPLIES = """
    insert into run_replies
    select :new, case_id, model, repeat, r.version_id, coalesce(reused_from, :old), is_lost,
        case
            when rubric = '[]' then null
            when not is_lost then rank
            when (select status from reply_versions where id = r.version_id) != 'error' then rank
        end
    from stored_cases c cross join run_replies r using (case_id)
    where c.run_id = :new and r.run_id = :old
        and case_id not in (select value from json_each(:excluded))
    order by c.case_id"""

_COPY_NOTES = """
    insert or ignore into reply_notes (reply_hash, grader, note, at)
    select new.reply_hash, n.grader, n.note, n.at
    from reply_notes n
    cross join replies_by_hash old on (old.reply_hash, old.run_id) = (n.reply_hash, :old)
    cross join stored_replies new
        on (new.run_id, new.case_id, new.model, new.repeat, new.request_id)
            = (:new, old.case_id, old.model, old.repeat, old.request_id)
    where n.note != '' and old.answer_position = new.answer_position and not exists (
        select position, kind, output, tool_calls from steps
        where transcript_id = old.transcript_id and kind != 'repair'
        except
        select position, kind, output, tool_calls from steps where transcript_id = new.transcript_id
    )"""

_SELECT_GRADED_CASES = """
    select distinct case_id from stored_replies r
    where run_id = ? and case_id in (select value from json_each(?)) and exists (
        select 1 from latest_grades where reply_hash = r.reply_hash and kind = 'person'
    )"""


# Each version costs a lookup for every ungraded item on a screen.
_MAX_VERSIONS = 20

_SELECT_OTHER_VERSIONS = """
    with versions as (
        select c.run_id, input_id, context_id, rubric
        from runs
        cross join stored_cases c on (c.run_id, c.case_id) = (runs.id, :case)
        where suite = :suite and id != :run
        union all
        select c.run_id, input_id, context_id, rubric
        from case_versions v
        cross join run_cases c on c.version_id = v.id
        cross join runs on runs.id = c.run_id
        where input_id = :input and suite = :suite and runs.id != :run
    ), latest as (
        select max(run_id) as run_id, input_id, context_id, rubric
        from versions
        group by context_id, rubric
    )
    select run_id, input_id, context_id, rubric, json_extract(settings, '$.scale') as scale
    from latest join runs on id = run_id
    order by run_id desc
    limit :limit"""


@dataclass(frozen=True, kw_only=True)
class CaseVersion:
    run_id: int
    input_id: str
    context_id: str
    rubric: tuple[RubricItem, ...]
    scale: list[str]


def list_other_versions(store: Store, run: Run, case: Case) -> list[CaseVersion]:
    """List the versions in the suite's other runs with the id or input of `case`, newest first."""
    values = {
        "case": case.id,
        "input": case.input_id,
        "suite": run.suite,
        "run": run.id,
        "limit": _MAX_VERSIONS,
    }
    unpacker = TextUnpacker(store)
    return [
        CaseVersion(
            run_id=row["run_id"],
            input_id=row["input_id"],
            context_id=row["context_id"],
            rubric=parse_rubric(row["rubric"]),
            scale=unpacker.unpack_json(row["scale"]),
        )
        for row in store.iter_named_rows(_SELECT_OTHER_VERSIONS, values)
    ]


def list_ancestors(store: Store, run_id: int) -> list[int]:
    """List `run_id` and the runs that it derives from, newest first, including deleted ones."""
    return [earlier for (earlier,) in store.iter_rows(_SELECT_ANCESTORS, {"run": run_id})]


def list_related_runs(store: Store, run_id: int) -> list[int]:
    """List the other runs that edits connect to this one, newest first."""
    values = {"run": run_id, "ancestors": to_json(list_ancestors(store, run_id))}
    return [related_id for (related_id,) in store.iter_rows(_SELECT_RELATED_RUNS, values)]


def list_graded_cases(store: Store, run_id: int, case_ids: Sequence[str]) -> set[str]:
    """Return those of `case_ids` that have a reply which a person has graded."""
    return {
        case_id for (case_id,) in store.iter_rows(_SELECT_GRADED_CASES, [run_id, to_json(case_ids)])
    }


def list_complete_cases(store: Store, run: Run) -> set[str]:
    """Return the ids of the cases that have every planned reply, and no lost one."""
    sql = """
        select case_id from run_replies where run_id = ? and not is_lost
        group by case_id having count(*) = ?"""
    rows = store.iter_rows(sql, [run.id, len(run.models) * run.settings.repeats])
    return {case_id for (case_id,) in rows}


def share_replies(store: Store, *, old_id: int, new_id: int, excluded_cases: Sequence[str]) -> None:
    """Make the new run refer to the old run's replies to its cases, except `excluded_cases`."""
    values = {"old": old_id, "new": new_id, "excluded": to_json(excluded_cases)}
    with store.begin_write() as connection:
        locks.require_run(store, old_id)
        connection.execute(_SHARE_REPLIES, values)


def copy_notes(store: Store, *, old_id: int, new_id: int) -> None:
    """Copy notes to replies whose hash the edit changed.

    Unlike a grade, a note affects no score.
    """
    with store.begin_write() as connection:
        connection.execute(_COPY_NOTES, {"old": old_id, "new": new_id})


def save_pending_edit(store: Store, run_id: int, *, case_filter: list[str]) -> None:
    """Record that an edit has started. `case_filter` is `RunOptions.cases` after the edit."""
    sql = "update runs set pending_edit = ? where id = ?"
    with store.begin_write() as connection:
        connection.execute(sql, [to_json(case_filter), run_id])


def load_pending_edit(store: Store, run_id: int) -> list[str] | None:
    """Return the `case_filter` of the run's unfinished edit, or None if it has none."""
    row = store.fetch_row("select pending_edit from runs where id = ?", [run_id])
    return list(json.loads(row[0])) if row and row[0] else None


def clear_pending_edit(store: Store, run_id: int) -> None:
    if load_pending_edit(store, run_id) is not None:
        with store.begin_write() as connection:
            connection.execute("update runs set pending_edit = null where id = ?", [run_id])


def was_made_without_calls(store: Store, run: Run) -> bool:
    """Return whether an edit created `run` entirely from reused replies."""
    if run.edited_from is None:
        return False
    sql = "select 1 from run_replies where run_id = ? and reused_from is null"
    return store.fetch_row(sql, [run.id]) is None


def mark_exported(store: Store, run: Run) -> None:
    """Prevent edits from replacing `run`.

    Nothing is written if they could not replace it anyway.
    """
    is_unmarked = store.fetch_row(
        "select 1 from runs where id = ? and exported_at is null", [run.id]
    )
    if is_unmarked and was_made_without_calls(store, run):
        with store.begin_write() as connection:
            sql = "update runs set exported_at = datetime('now') where id = ?"
            connection.execute(sql, [run.id])


def is_redundant(store: Store, *, old_id: int, new_id: int) -> bool:
    """Return whether deleting the run `old_id` would lose no reply and no other run's parent."""
    if store.fetch_row("select 1 from runs where edited_from = ? and id != ?", [old_id, new_id]):
        return False
    values = {"old": old_id, "new": new_id}
    unshared_sql = f"""
        {_SELECT_RECEIVED_STEPS} and (r.run_id, r.case_id, r.model, r.repeat) in (
            select run_id, case_id, model, repeat from run_replies old
            where run_id = :old and not exists (
                select 1 from run_replies where (version_id, run_id) = (old.version_id, :new)
            )
        ) and not exists (
            select 1 from reply_versions v cross join run_replies on version_id = v.id
            where v.transcript_id = r.transcript_id and run_id != :old
        )"""
    unshared_steps = set(store.iter_rows(unshared_sql, values))
    request_ids = to_json([request_id for request_id, *_ in unshared_steps])
    copies_sql = f"""
        {_SELECT_RECEIVED_STEPS} and run_id = ?
            and request_id in (select value from json_each(?))"""
    for related_id in list_related_runs(store, old_id):
        if unshared_steps:
            unshared_steps.difference_update(store.iter_rows(copies_sql, [related_id, request_ids]))
    return not unshared_steps


def replace_run(store: Store, *, old_id: int, new_id: int) -> None:
    """Delete the run `old_id`, and pass its parent, label and grades to the run `new_id`.

    Raise InputError if the old run is a baseline, is in use or has been exported.
    """
    old = runs.get_run(store, old_id)
    values = {"old": old_id, "new": new_id, "label": old.label}
    with locks.lock_for_deletion(store, old_id), store.begin_write() as connection:
        if store.fetch_row("select 1 from runs where id = ? and exported_at is not null", [old_id]):
            raise InputError(f"run {old_id} has been exported.")
        runs.delete_run_rows(store, old)
        runs.save_edited_from(store, new_id, earlier_id=old.edited_from)
        connection.execute("update runs set label = :label where id = :new and label = ''", values)
        # Grade events are immutable, so they keep the old id, which `replaced_runs` maps.
        for sql in (
            "update replaced_runs set replaced_by = :new where replaced_by = :old",
            "insert into replaced_runs (id, replaced_by) values (:old, :new)",
            "update latest_grades set run_id = :new where run_id = :old",
        ):
            connection.execute(sql, values)

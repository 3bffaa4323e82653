"""Replies and their transcripts.

A row of `run_replies` refers to an immutable reply version, which has the verdicts and refers to
an immutable transcript in `steps`. Runs share both. A reply that was received is never replaced by
a different one.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from itertools import starmap
from sys import intern
from typing import Any

from tui_eval.domain.completion import TRUNCATED_FINISH_REASONS
from tui_eval.domain.reply import (
    Cause,
    Prediction,
    Reply,
    ReplyResult,
    Status,
)
from tui_eval.domain.text import to_json
from tui_eval.storage.database import Store
from tui_eval.storage.locks import require_run
from tui_eval.storage.reply_serialization import (
    REPLY_COLUMNS,
    STATUS_BY_VALUE,
    STEP_COLUMNS,
    VERSION_COLUMNS,
    Row,
    parse_replies,
    serialize_step,
    serialize_version,
)


def _join_columns(columns: Sequence[str], *, prefix: str = "") -> str:
    return ", ".join(prefix + name for name in columns)


def _build_insert_sql(table: str, columns: Sequence[str]) -> str:
    placeholders = ", ".join("?" for _ in columns)
    return f"insert into {table} ({_join_columns(columns)}) values ({placeholders})"


_INSERT_VERSION = _build_insert_sql("reply_versions", ("id", "transcript_id", *VERSION_COLUMNS))
_INSERT_STEP = _build_insert_sql("steps", ("transcript_id", *STEP_COLUMNS))
_SAVE_RUN_REPLY = """
    insert or replace into run_replies
        (run_id, case_id, model, repeat, version_id, reused_from, is_lost, queue_rank)
    values (?1, ?2, ?3, ?4, ?5, ?6, ?7, (
        select rank from stored_cases where run_id = ?1 and case_id = ?2 and rubric != '[]' and ?8
    ))"""
_HAS_REPLY = "select 1 from run_replies where (run_id, case_id, model, repeat) = (?, ?, ?, ?)"
_DELETE_PENDING_STEPS = """
    delete from pending_steps where (run_id, case_id, model, repeat) = (?, ?, ?, ?)"""
_SELECT_VERSION = f"""
    select transcript_id, {_join_columns(VERSION_COLUMNS)} from reply_versions where id = ?"""
_SELECT_STEPS = f"""
    select {_join_columns(STEP_COLUMNS)} from steps where transcript_id = ? order by position"""
_SELECT_REPLIES = f"""
    select {_join_columns(REPLY_COLUMNS, prefix="r.")},
        {_join_columns(STEP_COLUMNS, prefix="s.")}
    from stored_replies r cross join steps s on s.transcript_id = r.transcript_id
    where r.run_id = :run and {{condition}}
    order by r.case_id, r.model, r.repeat, s.position"""

# The fields of ReplyResult that are not a column of `stored_replies` by the same name.
_RESULT_SOURCES = {
    "case": "r.case_id",
    "truncated": f"r.finish_reason in {TRUNCATED_FINISH_REASONS} is true",
    "repair_sent": "p.kind is not null",
    "repair_passed": "p.passed",
    "repair_cost_usd": "p.cost_usd",
}
# The last fields of ReplyResult, which aggregate a transcript's rows of `steps`.
_STEP_AGGREGATES = {
    "model_step_count": "count(*) filter (where kind = 'model')",
    "tool_call_count": "sum(json_array_length(tool_calls)) filter (where kind = 'model')",
    "simulated_user_cost_usd": "sum(cost_usd) filter (where kind = 'user')",
    # A scripted turn has no latency.
    "unpriced_user_call_count": (
        "count(latency_s) filter (where kind = 'user' and cost_usd is null and error is null)"
    ),
}
_STEP_AGGREGATE_COLUMNS = [
    f"(select {aggregate} from steps where transcript_id = r.transcript_id)"
    for aggregate in _STEP_AGGREGATES.values()
]
_HAS_MULTI_STEP_REPLY = """
    select 1 from steps s indexed by second_steps
    cross join reply_versions v on v.transcript_id = s.transcript_id
    cross join run_replies r indexed by run_replies_by_version on r.version_id = v.id
    where s.position = 1 and s.kind != 'repair' and r.run_id = ?"""
# In the order of the fields, so that a row can be passed straight to the constructor.
_RESULT_COLUMNS = [
    _RESULT_SOURCES.get(field.name, f"r.{field.name}")
    for field in fields(ReplyResult)
    if field.name not in _STEP_AGGREGATES
]
# The fields of a repair come last, and their defaults mean that there was none.
_RESULT_COLUMNS_WITHOUT_REPAIR = [column for column in _RESULT_COLUMNS if column.startswith("r.")]
_JOIN_REPAIRS = """
    left join steps p indexed by repair_steps
    on p.transcript_id = r.transcript_id and p.kind = 'repair'"""


# Writing


def save_replies(store: Store, run_id: int, replies: Sequence[Reply]) -> None:
    """Save `replies`, or update those that are stored as far as `_merge_replies` allows."""
    with store.begin_write() as connection:
        require_run(store, run_id)
        merged: dict[tuple[str, str, int], Reply] = {}
        replaced_version_ids = []
        for reply in replies:
            key = reply.case, reply.model, reply.repeat
            old = merged.get(key)
            if old is None and store.fetch_row(_HAS_REPLY, (run_id, *key)):
                old = load_reply(store, run_id, reply)
                replaced_version_ids.append(old.version_id)
            merged[key] = _merge_replies(old, reply) if old else reply
        _insert_replies(store, connection, run_id, merged.values())
        delete_unused_versions(connection, replaced_version_ids)
        finished_keys = [key for key, reply in merged.items() if len(reply.transcript.steps) > 1]
        connection.executemany(_DELETE_PENDING_STEPS, [(run_id, *key) for key in finished_keys])


def add_new_replies(store: Store, run_id: int, replies: Iterable[Reply]) -> None:
    """Like `save_replies`, but faster, for distinct replies that the run does not have yet."""
    with store.begin_write() as connection:
        _insert_replies(store, connection, run_id, replies)


def _merge_replies(old: Reply, new: Reply) -> Reply:
    """Replace a failed call or a crashed check, and add a repair step to an identical reply."""
    if old.outcome.status == Status.ERROR:
        return new
    if old.reply_hash != new.reply_hash:
        return old
    reply = new if old.outcome.cause == Cause.CHECK_CRASHED else old
    return reply.with_repair(new.transcript.repair or old.transcript.repair)


def _insert_replies(
    store: Store, connection: sqlite3.Connection, run_id: int, replies: Iterable[Reply]
) -> None:
    last_id = get_last_version_id(store)
    version_rows = []
    step_rows: list[Row] = []
    run_rows = []
    for reply in replies:
        version = serialize_version(reply)
        steps = list(starmap(serialize_step, enumerate(reply.transcript.steps)))
        version_id, transcript_id = _find_stored_ids(store, reply.version_id, version, steps)
        if version_id is None:
            version_id = last_id = last_id + 1
            if transcript_id is None:
                transcript_id = version_id
                step_rows += [(transcript_id, *step) for step in steps]
            version_rows.append((version_id, transcript_id, *version))
        is_received = reply.outcome.status != Status.ERROR
        is_lost = not is_received or reply.outcome.cause == Cause.CHECK_CRASHED
        key = run_id, reply.case, reply.model, reply.repeat
        run_rows.append((*key, version_id, reply.reused_from, is_lost, is_received))
    connection.executemany(_INSERT_STEP, step_rows)
    connection.executemany(_INSERT_VERSION, version_rows)
    connection.executemany(_SAVE_RUN_REPLY, run_rows)


def get_last_version_id(store: Store) -> int:
    """Return the highest id of a reply version, or 0. No transcript has a higher id."""
    return store.fetch_int("select coalesce(max(id), 0) from reply_versions")


def _find_stored_ids(
    store: Store, version_id: int | None, version: Row, steps: list[Row]
) -> tuple[int | None, int | None]:
    """Return `version_id` if its row equals `version`, and its transcript if that equals `steps`.

    The values are compared because the row may have been deleted, or the reply changed.
    """
    row = version_id and store.fetch_row(_SELECT_VERSION, [version_id])
    if not row or list(store.iter_rows(_SELECT_STEPS, row[:1])) != steps:
        return None, None
    return version_id if row[1:] == version else None, row[0]


def delete_unused_versions(
    connection: sqlite3.Connection, version_ids: Collection[int | None]
) -> None:
    """Delete those of `version_ids` that no run refers to, and then their unused transcripts."""
    if not version_ids:
        return
    delete_versions = """
        delete from reply_versions
        where id in (select value from json_each(?))
            and not exists (select 1 from run_replies where version_id = reply_versions.id)
        returning transcript_id"""
    delete_steps = """
        delete from steps
        where transcript_id in (select value from json_each(?))
            and not exists (select 1 from reply_versions where transcript_id = steps.transcript_id)
        """
    deleted = connection.execute(delete_versions, [to_json(list(version_ids))])
    connection.execute(delete_steps, [to_json([transcript_id for (transcript_id,) in deleted])])


# Reading


def _select_replies(store: Store, run_id: int, condition: str, **values: Any) -> Iterator[Reply]:
    """Yield the replies of a run whose row `r` of `stored_replies` meets the SQL `condition`."""
    sql = _SELECT_REPLIES.format(condition=condition)
    return parse_replies(store.iter_rows(sql, {"run": run_id, **values}))


def load_reply(store: Store, run_id: int, key: Reply | ReplyResult) -> Reply:
    """Load the stored reply that has the case, model and repeat of `key`."""
    condition = "(r.case_id, r.model, r.repeat) = (:case, :model, :repeat)"
    [stored] = _select_replies(
        store, run_id, condition, case=key.case, model=key.model, repeat=key.repeat
    )
    return stored


def _build_condition(*, case: str | None, repeat: int | None = None) -> str:
    conditions = ["true"]
    if case is not None:
        conditions.append("r.case_id = :case")
    if repeat is not None:
        conditions.append("r.repeat = :repeat")
    return " and ".join(conditions)


def iter_replies(
    store: Store,
    run_id: int,
    case: str | None = None,
    repeat: int | None = None,
) -> Iterator[Reply]:
    """Yield a run's replies: all of them, or only those of a case or a repeat."""
    condition = _build_condition(case=case, repeat=repeat)
    return _select_replies(store, run_id, condition, case=case, repeat=repeat)


def iter_replies_to_cases(store: Store, run_id: int, case_ids: Iterable[str]) -> Iterator[Reply]:
    condition = "r.case_id in (select value from json_each(:ids))"
    return _select_replies(store, run_id, condition, ids=to_json(list(case_ids)))


def iter_replies_to_requests(
    store: Store, run_id: int, request_ids: Iterable[str]
) -> Iterator[Reply]:
    condition = "r.request_id in (select value from json_each(:ids))"
    return _select_replies(store, run_id, condition, ids=to_json(list(request_ids)))


def iter_results(store: Store, run_id: int, case: str | None = None) -> Iterator[ReplyResult]:
    """Yield a run's replies without their text, ordered by case, model and repeat."""
    if case is None:
        # A deleted run must not read as an empty one.
        require_run(store, run_id)
    source = f"{_join_columns(_RESULT_COLUMNS_WITHOUT_REPAIR)} from stored_replies r"
    if case is None and store.fetch_row(_HAS_MULTI_STEP_REPLY, [run_id]):
        columns = _join_columns([*_RESULT_COLUMNS, *_STEP_AGGREGATE_COLUMNS])
        source = f"{columns} from stored_replies r {_JOIN_REPAIRS}"
    elif store.fetch_row("select 1 from steps indexed by repair_steps where kind = 'repair'"):
        source = f"{_join_columns(_RESULT_COLUMNS)} from stored_replies r {_JOIN_REPAIRS}"
    sql = f"""
        select {source}
        where r.run_id = :run and {_build_condition(case=case)}
        order by r.case_id, r.model, r.repeat"""
    rows = store.iter_rows(sql, {"run": run_id, "case": case})
    for result in starmap(ReplyResult, rows):
        result.status = STATUS_BY_VALUE[result.status]
        # A large run would otherwise hold many thousand copies of each of these strings.
        result.case = intern(result.case)
        result.model = intern(result.model)
        if result.cause:
            result.cause = intern(result.cause)
        yield result


def load_predictions(store: Store, run_id: int) -> dict[tuple[str, str, int], list[Prediction]]:
    """Load the predictions of the replies to classifications, by case, model and repeat."""
    # The condition is that of the index `classified_versions`.
    sql = """
        select case_id, model, repeat, json_extract(verdicts, '$[0].predictions') as predictions
        from replies_by_hash
        where instr(verdicts, '"predictions"') and run_id = ? and predictions is not null"""
    parse = cache(lambda text: list(starmap(Prediction, json.loads(text))))
    return {row[:3]: parse(row[3]) for row in store.iter_rows(sql, [run_id])}


def count_lost(store: Store, run_id: int) -> dict[str, int]:
    """Count the failed calls and crashed checks, by model."""
    sql = """
        select model, count(*) from run_replies indexed by lost_run_replies
        where run_id = ? and is_lost
        group by model"""
    return dict(store.iter_rows(sql, [run_id]))


def count_answered(store: Store, run_id: int) -> tuple[int, int]:
    """Count the calls that have a reply, and the repair requests that failed."""
    sql = f"""
        select total(r.status != 'error'), count(p.error) from stored_replies r {_JOIN_REPAIRS}
        where r.run_id = ?"""
    reply_count, failed_repair_count = store.fetch_row(sql, [run_id])
    return int(reply_count), failed_repair_count


def count_replies(store: Store, run_id: int) -> int:
    return store.fetch_int("select count(*) from run_replies where run_id = ?", [run_id])


def load_received_keys(store: Store, run_id: int) -> set[tuple[str, str, int, str]]:
    """Return the case, model, repeat and reply hash of each call that has a reply."""
    sql = """
        select case_id, model, repeat, reply_hash from stored_replies
        where run_id = ? and status != 'error'"""
    return set(store.iter_rows(sql, [run_id]))

"""Move the rows of format 2 into the tables of format 3."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from tui_eval.domain.case import Case
from tui_eval.domain.message import parse_messages
from tui_eval.storage.case_serialization import build_packer, pack_case
from tui_eval.storage.texts import TextPacker

# Each case of format 2 has its own copy of any long text, so few are held in memory at once.
_CASE_BATCH_SIZE = 100

_KEY = "case_id, model, repeat"
_STEP_COLUMNS = """
    latency_s, ttft_s, input_tokens, output_tokens, cost_usd, finish_reason, refused, error,
    error_cause, tool_calls, output, reasoning"""
_RESULT_COLUMNS = """
    request_id, status, cause, check_score, valid_json, schema_fit, exact_match, fields_right,
    after_cleanup, verdicts"""
_SUMMARY_COLUMNS = "latency_s, ttft_s, input_tokens, output_tokens, cost_usd, finish_reason"


def _qualify(table: str, columns: str) -> str:
    return ", ".join(f"{table}.{name.strip()}" for name in columns.split(","))


def _build_equality(left: str, right: str, columns: str) -> str:
    return f"({_qualify(left, columns)}) is ({_qualify(right, columns)})"


# A reply's rowid becomes the id of its version and transcript, unless it was reused unchanged.
_MAP_REPLIES = f"""
    insert into temp.reply_ids
    select r.rowid, coalesce(ids.transcript_id, r.rowid),
        iif(
            ids.id is not null and {_build_equality("r", "origin", f"words, {_RESULT_COLUMNS}")},
            ids.version_id,
            r.rowid
        )
    from replies r
    left join repairs p on p.run_id = r.run_id and {_build_equality("p", "r", _KEY)}
    left join replies origin
        on origin.run_id = r.reused_from and {_build_equality("origin", "r", _KEY)}
    left join repairs origin_p
        on origin_p.run_id = origin.run_id and {_build_equality("origin_p", "r", _KEY)}
    left join temp.reply_ids ids
        on ids.id = origin.rowid and ids.id < r.rowid
            and {_build_equality("r", "origin", _STEP_COLUMNS)}
            and {_build_equality("p", "origin_p", f"passed, {_STEP_COLUMNS}")}
    where r.run_id = :run"""
_MOVE_ANSWERS = f"""
    insert into steps (transcript_id, position, kind, retries, {_STEP_COLUMNS})
    select r.rowid, 0, 'model', 0, {_STEP_COLUMNS}
    from replies r cross join temp.reply_ids ids on ids.id = r.rowid
    where run_id = :run and ids.transcript_id = r.rowid"""
_MOVE_REPAIRS = f"""
    insert into steps (transcript_id, position, kind, retries, passed, {_STEP_COLUMNS})
    select r.rowid, 1, 'repair', 0, passed, {_qualify("p", _STEP_COLUMNS)}
    from repairs p
    cross join replies r using (run_id, {_KEY})
    cross join temp.reply_ids ids on ids.id = r.rowid
    where run_id = :run and ids.transcript_id = r.rowid"""
_MOVE_VERSIONS = f"""
    insert into reply_versions (
        id, transcript_id, step_count, answer_position, retries, reply_hash,
        {_RESULT_COLUMNS}, {_SUMMARY_COLUMNS}
    )
    select r.rowid, ids.transcript_id,
        (select count(*) from steps where transcript_id = ids.transcript_id), 0, 0, words,
        {_RESULT_COLUMNS}, {_SUMMARY_COLUMNS}
    from replies r cross join temp.reply_ids ids on ids.id = r.rowid
    where run_id = :run and ids.version_id = r.rowid"""
_MOVE_RUN_REPLIES = f"""
    insert into run_replies (run_id, {_KEY}, version_id, reused_from, is_lost, queue_rank)
    select run_id, {_KEY}, ids.version_id, reused_from,
        status = 'error' or cause is 'check_crashed',
        iif(status != 'error' and rubric != '[]', rank, null)
    from replies r
    cross join temp.reply_ids ids on ids.id = r.rowid
    left join stored_cases using (run_id, case_id)
    where run_id = :run"""

_MOVE_GRADES = (
    # Format 2 did not record how a case was reached. A chosen one leaves a gap in the order, which
    # the corrected estimate allows for.
    """insert into grade_events
    select *, iif(kind = 'person' and case_id is not null, 'ordered', null) from grade_log""",
    """insert into latest_grades
    select g.*, (
        select sampling from grade_events e
        where (e.reply_hash, e.item, e.grader, e.kind, e.at)
            = (g.words, g.item, g.grader, g.kind, g.at)
    ) from grades g""",
    "insert into reply_notes select * from notes",
    """update runs set
        pending_edit = json_extract(options, '$.pending_edit'),
        options = json_remove(options, '$.pending_edit')
    where json_extract(options, '$.pending_edit') is not null""",
)


def move_rows(connection: sqlite3.Connection, run_ids: Iterable[int]) -> None:
    """`run_ids` must be ascending, so that a reused reply follows its origin."""
    connection.execute(
        "create temp table reply_ids (id integer primary key, transcript_id, version_id)"
    )
    for statement in _MOVE_GRADES:
        connection.execute(statement)
    for run_id in run_ids:
        _pack_settings(connection, run_id)
        _move_cases(connection, run_id)
        for statement in (
            _MAP_REPLIES,
            _MOVE_ANSWERS,
            _MOVE_REPAIRS,
            _MOVE_VERSIONS,
            _MOVE_RUN_REPLIES,
        ):
            connection.execute(statement, {"run": run_id})
    connection.execute("drop table temp.reply_ids")


def _pack_settings(connection: sqlite3.Connection, run_id: int) -> None:
    packer = TextPacker()
    for table, run_column, column in (
        ("runs", "id", "settings"),
        ("runs", "id", "options"),
        ("models", "run_id", "settings"),
    ):
        select = f"select rowid, {column} from {table} where {run_column} = ?"
        for rowid, text in connection.execute(select, [run_id]).fetchall():
            update = f"update {table} set {column} = ? where rowid = ?"
            connection.execute(update, [packer.pack_json(json.loads(text)), rowid])
    packer.save(connection, run_id)


def _move_cases(connection: sqlite3.Connection, run_id: int) -> None:
    insert = """
        insert into stored_cases (
            run_id, case_id, position, rank, pane_order, group_name, input_id, context_id,
            checks_id, rubric, prompt, definition
        ) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    for rows in _iter_case_batches(connection, run_id):
        cases = [_parse_definition(prompt, definition) for *_, prompt, definition in rows]
        packer = build_packer(cases)
        for row, case in zip(rows, cases, strict=True):
            connection.execute(insert, [*row[:-2], *pack_case(case, packer)])
        packer.save(connection, run_id)


def _iter_case_batches(connection: sqlite3.Connection, run_id: int) -> Iterator[list[Any]]:
    select = """
        select run_id, case_id, position, rank, seats, group_name, input_id, context_id,
            checks_id, rubric, prompt, definition
        from cases where run_id = ? order by position"""
    cursor = connection.execute(select, [run_id])
    while rows := cursor.fetchmany(_CASE_BATCH_SIZE):
        yield rows


def _parse_definition(prompt: str, definition: str) -> Case:
    fields = json.loads(definition)
    messages = fields.pop("messages", [{"role": "user", "content": prompt}])
    return Case(id="", messages=parse_messages(messages), **fields)

"""Read the cases of a stored run."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from sys import intern
from typing import Any

from tui_eval.domain.case import Case, CasePlacement, CaseSummary
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import AttachmentKind
from tui_eval.domain.text import Json, to_json
from tui_eval.storage import locks
from tui_eval.storage.case_serialization import (
    CASE_COLUMNS,
    parse_case,
    parse_rubric,
)
from tui_eval.storage.database import Store
from tui_eval.storage.texts import TextUnpacker, abbreviate_references

_CASE_ROW_COLUMNS = "case_id, group_name, rank, input_id, context_id, checks_id, rubric, pane_order"


@lru_cache(maxsize=1024)
def _parse_pane_order(text: str) -> tuple[int, ...]:
    return tuple(json.loads(text))


def _parse_case_row(row: Sequence[Any]) -> CaseSummary:
    case_id, group, rank, input_id, context_id, checks_id, rubric, pane_order = row
    # Most of these strings are repeated, and a large run should hold each once.
    case_id = intern(case_id)
    return CaseSummary(
        id=case_id,
        report_row=intern(group) if group else case_id,
        rank=rank,
        input_id=input_id,
        context_id=input_id if context_id == input_id else context_id,
        checks_id=intern(checks_id),
        rubric=parse_rubric(rubric),
        pane_order=_parse_pane_order(pane_order),
    )


def _load_case_columns(store: Store, run_id: int, *, select: str, by: str, value: str | int) -> Any:
    """Read the columns `select` of the case that has `value` in the column `by`."""
    # Without the subquery, SQLite scans the run's cases instead of using the index on `rank`.
    sql = f"""
        select {select} from stored_cases
        where run_id = ?1 and case_id = (
            select case_id from run_cases where run_id = ?1 and {by} = ?2
        )"""
    row = store.fetch_row(sql, [run_id, value])
    if row is None:
        raise InputError(f"run {run_id} has been deleted. Press H to see the other runs.")
    return row


def iter_cases(
    store: Store, run_id: int, start: int = 0, count: int = -1, *, with_attachments: bool = True
) -> Iterator[Case]:
    """Yield a run's cases in the suite's order: `count` of them from `start`, or all.

    Unless `with_attachments`, the data of attachments is not read, and their URLs are invalid.
    """
    locks.require_run(store, run_id)
    sql = f"""
        select {CASE_COLUMNS} from stored_cases
        where run_id = :run and position >= :start
        order by position limit :count"""
    rows = store.iter_rows(sql, {"run": run_id, "start": start, "count": count})
    unpacker = TextUnpacker(store, skipped_keys=() if with_attachments else tuple(AttachmentKind))
    return (parse_case(row, unpacker) for row in rows)


def load_cases_by_id(store: Store, run_id: int, case_ids: Sequence[str]) -> dict[str, Case]:
    sql = f"""
        select {CASE_COLUMNS} from stored_cases
        where run_id = ? and case_id in (select value from json_each(?))"""
    unpacker = TextUnpacker(store)
    rows = store.iter_rows(sql, [run_id, to_json(case_ids)])
    return {row[0]: parse_case(row, unpacker) for row in rows}


def load_pane_orders(store: Store, run_id: int) -> dict[str, list[int]]:
    sql = "select case_id, pane_order from run_cases where run_id = ?"
    return {
        case_id: list(_parse_pane_order(text)) for case_id, text in store.iter_rows(sql, [run_id])
    }


def list_case_ids(store: Store, run_id: int) -> list[str]:
    sql = "select case_id from run_cases where run_id = ? order by position"
    return [case_id for (case_id,) in store.iter_rows(sql, [run_id])]


def load_placed_case(
    store: Store, run_id: int, id_or_rank: str | int
) -> tuple[Case, CasePlacement]:
    """Load a case and its placement, by its id or its rank."""
    rank, pane_order, *row = _load_case_columns(
        store,
        run_id,
        select=f"rank, pane_order, {CASE_COLUMNS}",
        by="rank" if isinstance(id_or_rank, int) else "case_id",
        value=id_or_rank,
    )
    case = parse_case(row, TextUnpacker(store))
    return case, CasePlacement(rank=rank, pane_order=json.loads(pane_order))


def load_case_rows(store: Store, run_id: int) -> list[CaseSummary]:
    """List a run's cases without their text, in the suite's order."""
    sql = f"select {_CASE_ROW_COLUMNS} from stored_cases where run_id = ? order by position"
    return [_parse_case_row(row) for row in store.iter_rows(sql, [run_id])]


def iter_metadata(store: Store, run_id: int) -> Iterator[tuple[str, Json]]:
    """Yield the id and metadata of each case that has any, with long strings abbreviated."""
    # The join order and the condition select the partial index, so other cases are never read.
    sql = """
        select c.case_id, definition
        from case_versions v cross join run_cases c on c.version_id = v.id
        where instr(definition, '"metadata": ') and run_id = ?"""
    for case_id, definition in store.iter_rows(sql, [run_id]):
        if metadata := json.loads(abbreviate_references(definition)).get("metadata"):
            yield case_id, metadata


def has_case(store: Store, run_id: int, case_id: str) -> bool:
    sql = "select 1 from run_cases where run_id = ? and case_id = ?"
    return store.fetch_row(sql, [run_id, case_id]) is not None


def get_case_position(store: Store, run_id: int, case_id: str) -> int:
    [position] = _load_case_columns(store, run_id, select="position", by="case_id", value=case_id)
    return int(position)


def get_case_at(store: Store, run_id: int, position: int) -> str:
    [case_id] = _load_case_columns(store, run_id, select="case_id", by="position", value=position)
    return str(case_id)

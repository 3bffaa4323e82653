"""Queries that match an ask to the stored suites."""

from collections.abc import Sequence

from tui_eval.domain.case import RubricItem
from tui_eval.domain.text import to_json
from tui_eval.storage.case_serialization import parse_rubric
from tui_eval.storage.database import Store

_MAX_CANDIDATES = 200

_SELECT_CASES_BY_KEYWORDS = """
    with scored as materialized (
        select case_id, length(prompt) as size, (
            select count(*) from json_each(:words)
            where prompt like '%' || value || '%'
                or json_extract(definition, '$.turns') like '%' || value || '%'
        ) as found
        from cases where run_id = :run and rubric != '[]'
    )
    select case_id from scored where found > 0 order by found desc, size limit :limit"""


def find_cases_with_words(store: Store, run_id: int, *, words: Sequence[str]) -> Sequence[str]:
    """List the cases with a rubric whose turns contain any of `words`, most matches first."""
    values = {"run": run_id, "words": to_json(words), "limit": _MAX_CANDIDATES}
    return [case_id for (case_id,) in store.iter_rows(_SELECT_CASES_BY_KEYWORDS, values)]


def find_case_with_input(store: Store, run_id: int, *, input_id: str) -> str:
    """Return the id of a case that has `input_id`, or ""."""
    sql = """
        select c.case_id from case_versions v cross join run_cases c on c.version_id = v.id
        where input_id = ? and run_id = ?
        order by rank"""
    row = store.fetch_row(sql, [input_id, run_id])
    return str(row[0]) if row else ""


def find_latest_runs_by_file(store: Store) -> dict[str, int]:
    """Return the latest run id by suite path, most recent first."""
    sql = """
        select path, max(id) from runs where source = 'run' and path != ''
        group by path order by max(id) desc"""
    return dict(store.iter_rows(sql))


def find_shared_rubric(store: Store, run_id: int) -> tuple[RubricItem, ...]:
    """Return the rubric if all cases that have one have the same, and otherwise ()."""
    sql = "select distinct rubric from stored_cases where run_id = ? and rubric != '[]' limit 2"
    rubrics = [text for (text,) in store.iter_rows(sql, [run_id])]
    if len(rubrics) != 1:
        return ()
    return parse_rubric(rubrics[0])

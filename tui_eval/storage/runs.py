"""Create, load and delete runs, with their models."""

import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tui_eval.domain.case import Case, CasePlacement, RubricItem, compute_context_id
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import GateRules, Model, Run, RunOptions, RunSource, Suite, SuiteSettings
from tui_eval.domain.text import join_truncated
from tui_eval.storage import locks
from tui_eval.storage.baselines import load_baselines
from tui_eval.storage.case_serialization import (
    CASE_COLUMNS,
    build_packer,
    pack_case,
    parse_rubric,
    serialize_rubric,
)
from tui_eval.storage.database import Store
from tui_eval.storage.replies import delete_unused_versions
from tui_eval.storage.stored_cases import iter_cases
from tui_eval.storage.texts import TextPacker, TextUnpacker

_MAX_INTEGER = 2**63 - 1

_ADD_RUN = """
    insert into runs (suite, source, path, started_at, seed, settings, options)
    values (:suite, :source, :path, :started_at, :seed, :settings, :options)
    returning id"""
_SAVE_MODEL = """
    insert or replace into models (run_id, position, name, model, base_url, planned, settings)
    values (:run_id, :position, :name, :model, :base_url, :planned, :settings)"""
_ADD_CASE = f"""
    insert into stored_cases (run_id, position, rank, pane_order, {CASE_COLUMNS})
    values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""

_ADD_RUN_CASE = """
    insert into run_cases (run_id, position, rank, pane_order, version_id, case_id)
    values (?, ?, ?, ?, ?, ?)"""
_ADD_REWORDED_CASE = f"""
    insert into stored_cases (run_id, position, rank, pane_order, {CASE_COLUMNS})
    select ?1, ?2, ?3, ?4, case_id, group_name, input_id, context_id, ?6, ?7, prompt, definition
    from case_versions where id = ?5"""


def _build_unshared_sql(table: str, column: str) -> str:
    """Select the values of `column` that the run `:run` has in `table`, and no other run has."""
    return f"""
        select {column} from {table} own
        where run_id = :run and not exists (
            select 1 from {table} where {column} = own.{column} and run_id != :run
        )"""


class StoredCase(NamedTuple):
    """A case of a stored run, without its text."""

    version_id: int
    context_id: str
    rubric: tuple[RubricItem, ...]


class CaseMatches(NamedTuple):
    """The stored cases that equal those of a suite in all but the rubric, by case id."""

    cases: dict[str, StoredCase]
    # It holds the texts that these cases refer to.
    packer: TextPacker


def match_cases(
    store: Store, run_id: int, suite: Suite, *, case_ids: Container[str]
) -> CaseMatches:
    """Compare the cases `case_ids` in serialized form, which is quicker than parsing them."""
    packer = build_packer(suite.cases)
    new_cases = {case.id: case for case in suite.cases if case.id in case_ids}
    matches = {}
    sql = f"select version_id, {CASE_COLUMNS} from stored_cases where run_id = ?"
    for row in store.iter_rows(sql, [run_id]):
        version_id, case_id, group, input_id, context_id, _, rubric, prompt, definition = row
        case = new_cases.get(case_id)
        if case is None or case.group != group or pack_case(case, packer) != (prompt, definition):
            continue
        new_context_id = case.known_context_id or compute_context_id(
            input_id=input_id,
            system=case.shared_system,
            scale=suite.settings.scale,
            reference=case.reference,
        )
        if new_context_id == context_id:
            matches[case_id] = StoredCase(version_id, context_id, parse_rubric(rubric))
    return CaseMatches(matches, packer)


def create_run(
    store: Store,
    suite: Suite,
    *,
    source: str,
    options: RunOptions,
    seed: int,
    placements: Mapping[str, CasePlacement],
    matches: CaseMatches | None = None,
) -> Run:
    """Store a run with no replies. `matches` saves serializing those cases again."""
    stored_cases, packer = matches or ({}, build_packer(suite.cases))
    unchanged_rows = []
    reworded_rows = []
    new_cases = []
    for position, case in enumerate(suite.cases):
        placement = placements[case.id]
        stored = stored_cases.get(case.id)
        if stored is None:
            new_cases.append((position, case, placement))
            continue
        row = position, placement.rank, str(placement.pane_order), stored.version_id
        if stored.rubric == case.rubric:
            unchanged_rows.append((*row, case.id))
        else:
            reworded_rows.append((*row, case.checks_id, serialize_rubric(case.rubric)))
    values = {
        "suite": suite.name,
        "source": source,
        "path": suite.path,
        "started_at": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S"),
        "seed": seed,
        "settings": packer.pack_json(asdict(suite.settings)),
        "options": packer.pack_json(asdict(options)),
    }
    planned = len(suite.cases) * suite.settings.repeats
    with store.begin_write() as connection:
        run_id = store.fetch_int(_ADD_RUN, values)
        _insert_models(connection, run_id, [(model, planned) for model in suite.models], packer)
        connection.executemany(_ADD_RUN_CASE, ((run_id, *row) for row in unchanged_rows))
        connection.executemany(_ADD_REWORDED_CASE, ((run_id, *row) for row in reworded_rows))
        _insert_cases(connection, run_id, new_cases, packer, scale=suite.settings.scale)
        packer.save(connection, run_id)
    return get_run(store, run_id)


def save_models(store: Store, run_id: int, models: Sequence[tuple[Model, int]]) -> None:
    """Save each model with the number of replies planned for it."""
    packer = TextPacker()
    with store.begin_write() as connection:
        _insert_models(connection, run_id, models, packer)
        packer.save(connection, run_id)


def _insert_models(
    connection: sqlite3.Connection,
    run_id: int,
    models: Sequence[tuple[Model, int]],
    packer: TextPacker,
) -> None:
    for position, (model, planned) in enumerate(models):
        values = {
            "run_id": run_id,
            "position": position,
            "name": model.name,
            "model": model.model,
            "base_url": model.base_url,
            "planned": planned,
            "settings": packer.pack_json(asdict(model)),
        }
        connection.execute(_SAVE_MODEL, values)


def save_settings(store: Store, run_id: int, settings: SuiteSettings) -> None:
    packer = TextPacker()
    text = packer.pack_json(asdict(settings))
    with store.begin_write() as connection:
        connection.execute("update runs set settings = ? where id = ?", [text, run_id])
        packer.save(connection, run_id)


def save_label(store: Store, run_id: int, label: str) -> None:
    with store.begin_write() as connection:
        connection.execute("update runs set label = ? where id = ?", [label, run_id])


def save_edited_from(store: Store, run_id: int, *, earlier_id: int | None) -> None:
    with store.begin_write() as connection:
        connection.execute("update runs set edited_from = ? where id = ?", [earlier_id, run_id])


def add_cases(
    store: Store,
    run_id: int,
    cases: Sequence[tuple[int, Case, CasePlacement]],
    *,
    scale: Sequence[str],
) -> None:
    """Save each case with its position in the suite and its placement for grading."""
    packer = build_packer(case for _, case, _ in cases)
    with store.begin_write() as connection:
        _insert_cases(connection, run_id, cases, packer, scale=scale)
        packer.save(connection, run_id)


def _insert_cases(
    connection: sqlite3.Connection,
    run_id: int,
    cases: Iterable[tuple[int, Case, CasePlacement]],
    packer: TextPacker,
    *,
    scale: Sequence[str],
) -> None:
    rows = (
        (
            run_id,
            position,
            placement.rank,
            str(placement.pane_order),
            case.id,
            case.group,
            case.input_id,
            case.compute_context_id(scale),
            case.checks_id,
            serialize_rubric(case.rubric),
            *pack_case(case, packer),
        )
        for position, case, placement in cases
    )
    connection.executemany(_ADD_CASE, rows)


def get_run(store: Store, run_id: int | None = None) -> Run:
    """Load the run `run_id`, by default the latest that is not an ask."""
    if run_id is None:
        run_id = _get_latest_run_id(store)
    row = _load_run_row(store, run_id)
    unpacker = TextUnpacker(store)
    settings = unpacker.unpack_json(row["settings"])
    settings["gate"] = GateRules(**settings["gate"])
    options = unpacker.unpack_json(row["options"])
    models = []
    planned = {}
    read_models = "select settings, planned from models where run_id = ? order by position"
    for model_text, count in store.iter_rows(read_models, [run_id]):
        model = Model(**unpacker.unpack_json(model_text))
        models.append(model)
        planned[model.name] = count
    count_cases = "select coalesce(max(position) + 1, 0) from run_cases where run_id = ?"
    return Run(
        id=run_id,
        suite=row["suite"],
        source=RunSource(row["source"]),
        path=row["path"],
        started_at=row["started_at"],
        seed=row["seed"],
        settings=SuiteSettings(**settings),
        options=RunOptions(**options),
        models=tuple(models),
        case_count=store.fetch_int(count_cases, [run_id]),
        planned_by_model=planned,
        label=row["label"],
        edited_from=row["edited_from"],
    )


def _get_latest_run_id(store: Store) -> int:
    run_id = store.fetch_int("select coalesce(max(id), 0) from runs where source != 'ask'")
    if not run_id:
        raise InputError(f"{store.path} has no runs yet. Start one: tui-eval run SUITE")
    return run_id


def _load_run_row(store: Store, run_id: int) -> Any:
    row = None
    if 0 < run_id <= _MAX_INTEGER:
        row = store.fetch_named_row("select * from runs where id = ?", [run_id])
    if row is None:
        raise InputError(
            f"there is no run {run_id} in {store.path}. `tui-eval history` lists the runs."
        )
    return row


@contextmanager
def use_run(store: Store, run_id: int | None) -> Iterator[Run]:
    """Load a run, and prevent other processes from deleting it meanwhile."""
    run = get_run(store, run_id)
    with locks.lock_for_use(store, run.id):
        yield run


def list_run_ids(store: Store, suite: str | None = None, source: str | None = None) -> list[int]:
    """List the run ids, oldest first, optionally filtered by `suite` and `source`.

    Asks belong to no suite, even if a suite is named "ask".
    """
    sql = """
        select id from runs
        where suite = coalesce(:suite, suite) and source = coalesce(:source, source)
        and (source != 'ask' or :suite is null or :source = 'ask')
        order by id"""
    rows = store.iter_rows(sql, {"suite": suite, "source": source})
    return [run_id for (run_id,) in rows]


def list_suite_names(store: Store) -> list[str]:
    """List the suites, with the most recently run last."""
    rows = store.iter_rows("select suite from runs group by suite order by max(id)")
    return [name for (name,) in rows]


def count_suite_replies(store: Store, suite: str) -> int:
    """Count the replies planned in all the runs of a suite."""
    sql = "select total(planned) from models join runs on id = run_id where suite = ?"
    return store.fetch_int(sql, [suite])


def build_stored_suite(store: Store, run: Run) -> Suite:
    return Suite(
        name=run.suite,
        cases=tuple(iter_cases(store, run.id)),
        models=run.models,
        settings=run.settings,
    )


def delete_run(store: Store, run: Run) -> None:
    """Delete a run. Its grades and notes stay, and apply to identical replies in other runs."""
    with locks.lock_for_deletion(store, run.id):
        delete_run_rows(store, run)


def delete_run_rows(store: Store, run: Run) -> None:
    """Delete a run in the caller's transaction, if any, with the rows that no other run refers to.

    The caller holds `locks.lock_for_deletion`.
    """
    with store.begin_write() as connection:
        accepted = load_baselines(store, run.suite)
        models = [model for model, run_id in accepted.items() if run_id == run.id]
        if models:
            names = join_truncated(models)
            raise InputError(f"run {run.id} is the baseline of {names}. Accept another run first.")
        values = {"run": run.id}
        unshared_texts = _build_unshared_sql("run_texts", "hash")
        connection.execute(f"delete from texts where hash in ({unshared_texts})", values)
        unshared_cases = _build_unshared_sql("run_cases", "version_id")
        connection.execute(f"delete from case_versions where id in ({unshared_cases})", values)
        unshared_replies = store.iter_rows(_build_unshared_sql("run_replies", "version_id"), values)
        version_ids = [version_id for (version_id,) in unshared_replies]
        for table in ("pending_steps", "run_replies", "run_cases", "run_texts", "models"):
            connection.execute(f"delete from {table} where run_id = :run", values)
        connection.execute("delete from runs where id = :run", values)
        delete_unused_versions(connection, version_ids)

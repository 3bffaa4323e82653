"""Suite files whose latest `run` was rejected, so that the gate does not pass on an older run."""

from dataclasses import dataclass
from pathlib import Path

from tui_eval.domain.text import fix_surrogates
from tui_eval.storage.database import Store


@dataclass(frozen=True, kw_only=True)
class FailedStart:
    path: str
    # None if the file did not load, and has never been run.
    suite: str | None
    failed_at: str
    # The highest run id at that time.
    after_run: int
    error: str


def _get_stored_path(path: Path) -> str:
    return fix_surrogates(str(path.resolve()))


def save_failed_start(store: Store, *, path: Path, suite: str | None, error: str) -> None:
    """Record that a run was rejected. `suite` is None if the file did not load."""
    sql = """
        insert or replace into failed_starts (path, suite, failed_at, after_run, error)
        select :path, :suite, datetime('now'), coalesce(max(id), 0), :error from runs"""
    values = {
        "path": _get_stored_path(path),
        "suite": suite,
        "error": fix_surrogates(error),
    }
    with store.begin_write() as connection:
        connection.execute(sql, values)


def clear_failed_start(store: Store, *, path: Path) -> None:
    with store.begin_write() as connection:
        connection.execute("delete from failed_starts where path = ?", [_get_stored_path(path)])


def load_failed_starts(store: Store) -> list[FailedStart]:
    """List the failed starts, oldest first.

    A file that did not load gets its last run's suite name.
    """
    last_suite = """
        select runs.suite from runs
        where runs.path = failed.path and source = 'run'
        order by id desc limit 1"""
    sql = f"""
        select path, coalesce(suite, ({last_suite})) as suite, failed_at, after_run, error
        from failed_starts as failed
        order by after_run, failed_at"""
    return [FailedStart(**row) for row in store.iter_named_rows(sql)]

"""Export one run as a new database file, atomically."""

from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Run
from tui_eval.formats.atomic_write import create_scratch_directory
from tui_eval.reports.renderers.write import DATABASE_SIDECAR_SUFFIXES, check_path
from tui_eval.storage import replies, runs
from tui_eval.storage.database import Store, is_sqlite, open_store
from tui_eval.storage.transfer import grade_history, owners
from tui_eval.storage.transfer.copy import copy_one_run


def write_database_copy(
    path: Path,
    store: Store,
    *,
    run: Run,
    owner: str,
    force: bool,
) -> None:
    """Copy `run` to a new database at `path`. `owner` is the login name of the exporting user."""
    _check_target(path, store, run=run, force=force)
    target = path.resolve()
    try:
        with create_scratch_directory(target.parent) as directory:
            temporary_path = directory / "partial"
            with open_store(temporary_path, create=True) as copy:
                copy_one_run(store, copy, run_id=run.id, owner=owner)
                # Closing would also checkpoint, but would not report a full disk.
                copy.fetch_row("pragma wal_checkpoint(truncate)")
            # Check again: the target may have been opened while a large run was copied.
            _check_target(path, store, run=run, force=force)
            temporary_path.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None


def _check_target(path: Path, store: Store, *, run: Run, force: bool) -> None:
    check_path(path)
    if any(Path(f"{path.resolve()}{suffix}").exists() for suffix in DATABASE_SIDECAR_SUFFIXES):
        raise InputError(
            f"{path} is a database that is in use or was not closed, so it was not overwritten. "
            "Choose another name.",
        )
    if not path.exists() or path.stat().st_size == 0:
        return
    if not is_sqlite(path):
        if force:
            return
        raise InputError(
            f"{path} is not a copy of this run, so it was not overwritten. "
            "Choose another name, or add --force.",
        )
    if not _is_redundant_copy(path, store, run=run):
        raise InputError(
            f"{path} is a database with other data, so it was not overwritten. "
            "Choose another name.",
        )


def _is_redundant_copy(path: Path, store: Store, *, run: Run) -> bool:
    """Return whether `path` is an earlier copy of `run` that has no data missing from `store`."""
    try:
        existing_store = open_store(path, preserve_file=True)
    except InputError:
        return False
    with existing_store:
        if not owners.is_copy(existing_store) or runs.list_run_ids(existing_store) != [run.id]:
            return False
        if runs.get_run(existing_store, run.id).origin != run.origin:
            return False
        copied_keys = replies.load_received_keys(existing_store, run.id)
        if not copied_keys <= replies.load_received_keys(store, run.id):
            return False
        return not grade_history.has_unmerged_work(store, existing_store)

"""Find the stored run that an export of replies or a database copy came from."""

from collections.abc import Iterator

from tui_eval.domain.errors import InputError
from tui_eval.domain.fingerprints import FINGERPRINT
from tui_eval.domain.suite import Run
from tui_eval.importers.staging import StagedFile
from tui_eval.storage import runs
from tui_eval.storage.database import Store
from tui_eval.storage.transfer import owners, staging


def iter_runs_newest_first(store: Store) -> Iterator[Run]:
    for run_id in reversed(runs.list_run_ids(store)):
        yield runs.get_run(store, run_id)


def iter_edited_runs(store: Store, *, suite: str) -> Iterator[Run]:
    """Yield the runs of `suite` that in-app edits created, newest first."""
    for run in iter_runs_newest_first(store):
        if run.suite == suite and run.edited_from is not None:
            yield run


def find_run_of_export(
    store: Store, staged_file: StagedFile, *, requested_run: Run | None
) -> Run | None:
    """Return the run that has every reply of an export, or None.

    An export's grades are keyed by reply hash, so they cannot join a different reply.
    """
    origin = staged_file.run.settings.origin
    if requested_run:
        candidates = [requested_run]
    elif origin:
        # Oldest first, so that the original run precedes any import of it.
        candidates = [run for run in iter_runs_newest_first(store) if run.origin == origin][::-1]
        # An edit may have replaced it.
        candidates = candidates or list(iter_edited_runs(store, suite=staged_file.run.suite))
    elif FINGERPRINT in staged_file.columns and "input_id" in staged_file.columns:
        # The rows that name the run have been deleted.
        candidates = list(iter_runs_newest_first(store))
    else:
        return None
    for run in candidates:
        missing_reply = staging.find_first_missing_reply(store, staged_file.scratch, run_id=run.id)
        if missing_reply is None:
            return run
        if requested_run:
            raise InputError(
                f"run {run.id} does not have the file's reply of {missing_reply.model} to case "
                f"'{missing_reply.case_id}', "
                "with the same prompt and rubric. Nothing was imported. "
                "Name another run, or leave out --run.",
            )
    return None


def find_run_of_copy(store: Store, copy: Store) -> Run | None:
    """Return the run from which `export` created `copy`, or None."""
    if not owners.is_copy(copy):
        return None
    origins = {run.origin for run in iter_runs_newest_first(copy)}
    matching_runs = [run for run in iter_runs_newest_first(store) if run.origin in origins]
    return matching_runs[-1] if matching_runs else None

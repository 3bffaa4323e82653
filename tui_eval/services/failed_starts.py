"""Record each run that is rejected, so that the gate does not pass on the run before it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tui_eval.domain.errors import TuiEvalError
from tui_eval.domain.suite import RunOptions
from tui_eval.process.environment import load_variables
from tui_eval.storage import failed_starts
from tui_eval.storage.database import is_sqlite, open_store
from tui_eval.storage.locks import RunInUseError

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
# An error may quote a key that was pasted into the suite or a flag.
_API_KEY_PATTERN = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{20,}")


@contextmanager
def record_errors(db: Path, *, path: Path, suite: str | None = None) -> Iterator[None]:
    """Record a TuiEvalError as a failed start of the suite at `path`, and raise it again.

    `suite` is the suite's name. By default it is read from `path`.
    """
    try:
        yield
    except RunInUseError:
        # The gate will evaluate the run that is in progress.
        raise
    except TuiEvalError as error:
        record_failed_start(db, path=path, suite=suite, error=str(error))
        raise


def record_failed_start(db: Path, *, path: Path, error: str, suite: str | None = None) -> None:
    # A database that is missing, foreign or unusable is not modified: no gate can pass on it.
    with suppress(TuiEvalError):
        if not is_sqlite(db):
            return
        with open_store(db) as store:
            failed_starts.save_failed_start(
                store, path=path, suite=suite or _read_suite_name(path), error=_redact_error(error)
            )


def _read_suite_name(path: Path) -> str | None:
    from tui_eval.suite.loader import load_suite

    try:
        return load_suite(path, RunOptions()).suite.name
    except TuiEvalError:
        return None


def _redact_error(error: str) -> str:
    from tui_eval.providers.keys import MASK, ApiKey

    for name, value in load_variables().items():
        if _SECRET_VARIABLE.search(name):
            error = ApiKey(value.strip()).redact(error)
    return _API_KEY_PATTERN.sub(MASK, error)

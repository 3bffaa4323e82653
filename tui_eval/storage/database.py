"""Open the database, and translate SQLite errors into messages that name a remedy.

A file from another application or a newer release is rejected before anything is written to it.
"""

import atexit
import os
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from tui_eval.domain.errors import InputError, StoreError, StoreLockedError
from tui_eval.formats.atomic_write import create_scratch_directory
from tui_eval.process.progress import report_progress
from tui_eval.storage.header import mark_closed, mark_open, read_header
from tui_eval.storage.migrations.schema import (
    APPLICATION_ID,
    VERSION,
    ProgressTracker,
    apply_migrations,
)

LOCK_TIMEOUT = 5.0
# A negative size is in KiB. This is enough for the indexes that a large run fills in random order.
BULK_CACHE_SIZE = -24_000
_RETRY_SECONDS = 0.02
_OWNER_ONLY_MODE = 0o600
# About a millisecond of reading rows into Python.
_PROGRESS_INTERVAL_INSTRUCTIONS = 5000
# The low byte of an extended error code is the primary code.
_PRIMARY_CODE_MASK = 0xFF

_LOCKED_MESSAGE = "The database is locked by another program. Let it finish."
_READ_ONLY_MESSAGE = "The database is read-only. Make it and its directory writable, or use a copy."
_CORRUPT_MESSAGE = "The database is damaged. Try the .recover command of sqlite3 on a copy."
_MESSAGES_BY_ERROR_CODE = {
    sqlite3.SQLITE_FULL: "The disk is full. Free some space.",
    sqlite3.SQLITE_READONLY: _READ_ONLY_MESSAGE,
    sqlite3.SQLITE_IOERR: "The disk could not be written or read; it may be full.",
    sqlite3.SQLITE_CORRUPT: _CORRUPT_MESSAGE,
    sqlite3.SQLITE_NOTADB: _CORRUPT_MESSAGE,
    sqlite3.SQLITE_CANTOPEN: "The database cannot be opened. Check its directory and permissions.",
}

SqlValues = Sequence[Any] | dict[str, Any]


class ChangeCounters(NamedTuple):
    """Two counters that change whenever the database is written."""

    by_others: int
    by_this_connection: int


class Store:
    """One database connection, to be used by one thread at a time."""

    def __init__(
        self,
        path: Path,
        timeout: float = LOCK_TIMEOUT,
        *,
        synced: bool = True,
        snapshot_file: Path | None = None,
    ) -> None:
        """Connect to `path`, or to `snapshot_file` in its place.

        With `synced`, a commit survives a power failure.
        """
        self.path = path
        self.file = snapshot_file or path
        self._timeout = timeout
        self._snapshot_file = snapshot_file
        with self._translate_errors():
            self._connection = sqlite3.connect(
                _build_uri(self.file),
                uri=True,
                timeout=timeout,
                isolation_level=None,
                check_same_thread=False,
            )
            self._mark_closed = weakref.finalize(self, mark_closed, mark_open(self.file))
        synchronous = "full" if synced else "normal"
        self.fetch_row(f"pragma synchronous = {synchronous}")
        # On macOS, a plain fsync does not flush the drive's cache.
        self.fetch_row(f"pragma fullfsync = {synced}")
        # A snapshot is temporary, so writes to it would be lost.
        self.fetch_row(f"pragma query_only = {snapshot_file is not None}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        self._mark_closed()

    def open_connection(self, timeout: float = LOCK_TIMEOUT, *, synced: bool = True) -> "Store":
        """Open a second connection to the same database, for another thread."""
        return Store(self.path, timeout, synced=synced, snapshot_file=self._snapshot_file)

    def set_progress_handler(self, handler: Callable[[], None]) -> None:
        """Call `handler` periodically during long statements."""
        self._connection.set_progress_handler(handler, _PROGRESS_INTERVAL_INSTRUCTIONS)

    def copy_to(self, target: Path) -> None:
        """Write a consistent copy to `target`, even while other connections write."""
        with self._translate_errors(), closing(sqlite3.connect(target)) as copy:
            self._connection.backup(copy)

    @contextmanager
    def attach(self, source: "Store", schema: str) -> Iterator[None]:
        """Attach `source` read-only as `schema`, with a cache that suits copying from it."""
        self.fetch_row(f"attach ? as {schema}", [_build_uri(source.file, mode="ro")])
        try:
            with self.use_bulk_cache():
                yield
        finally:
            self.fetch_row(f"detach {schema}")

    @contextmanager
    def use_bulk_cache(self) -> Iterator[None]:
        """Enlarge the page cache, for statements that access a whole run out of order."""
        cache_size = self.fetch_int("pragma cache_size")
        self.fetch_row(f"pragma cache_size = {BULK_CACHE_SIZE}")
        try:
            yield
        finally:
            self.fetch_row(f"pragma cache_size = {cache_size}")

    def iter_rows(self, sql: str, values: SqlValues = ()) -> Iterator[Any]:
        with self._translate_errors():
            yield from self._connection.execute(sql, values)

    def iter_named_rows(self, sql: str, values: SqlValues = ()) -> Iterator[Any]:
        """Like `iter_rows`, but values are accessed by column name."""
        with self._translate_errors():
            cursor = self._connection.execute(sql, values)
            cursor.row_factory = sqlite3.Row
            for row in cursor:  # noqa: UP028 (closing this generator must not close the cursor)
                yield row

    def fetch_row(self, sql: str, values: SqlValues = ()) -> Any:
        """Execute one statement, and return its first row or None."""
        try:
            return self._connection.execute(sql, values).fetchone()
        except sqlite3.Error as error:
            raise self._translate_error(error) from None

    def fetch_named_row(self, sql: str, values: SqlValues = ()) -> Any:
        """Like `fetch_row`, but values are accessed by column name."""
        return next(self.iter_named_rows(sql, values), None)

    def fetch_int(self, sql: str, values: SqlValues = ()) -> int:
        """Execute a query whose result is one integer."""
        [number] = self.fetch_row(sql, values)
        return int(number)

    def begin_write(self) -> AbstractContextManager[sqlite3.Connection]:
        """Open a write transaction, or join the one that is open."""
        # Acquire the write lock first, since SQLite does not wait for it within a transaction.
        return self._begin("begin immediate")

    def begin_snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        """Open a read transaction, which is isolated from concurrent writes."""
        return self._begin("begin")

    @contextmanager
    def _begin(self, statement: str) -> Iterator[sqlite3.Connection]:
        with self._translate_errors():
            if self._connection.in_transaction:
                yield self._connection
                return
            self._connection.execute(statement)
            with self._connection:
                yield self._connection

    def get_change_counters(self) -> ChangeCounters:
        return ChangeCounters(
            by_others=self.fetch_int("pragma data_version"),
            by_this_connection=self._connection.total_changes,
        )

    def get_format_version(self) -> int:
        return self.fetch_int("pragma user_version")

    def migrate(self) -> None:
        """Upgrade to the current format in one transaction."""
        version = self.get_format_version()
        if version == 0:
            with self.begin_write():
                apply_migrations(self._connection)
        elif version < VERSION:
            track_progress: ProgressTracker
            with report_progress("Upgrading the database", unit="runs") as track_progress:
                with self.begin_write():
                    apply_migrations(self._connection, track_progress)
                # Release the pages of the old tables. Without the lock or the disk space for
                # that, later writes reuse them.
                with suppress(StoreError):
                    self.fetch_row("vacuum")
        if is_writable(self.path):
            self._enable_wal()

    def _enable_wal(self) -> None:
        # SQLite does not wait for this lock, and two processes may create the file together.
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                self.fetch_row("pragma journal_mode = wal")
                return
            except StoreLockedError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._translate_error(error) from None

    def _translate_error(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return StoreLockedError(f"{_LOCKED_MESSAGE} ({self.path})")
        if code in _MESSAGES_BY_ERROR_CODE:
            return StoreError(f"{_MESSAGES_BY_ERROR_CODE[code]} ({self.path})")
        return error


def _build_uri(file: Path, *, mode: str = "rw") -> str:
    resolved = file.resolve()
    # WAL mode needs the -wal and -shm files, which cannot be created in a read-only directory.
    if os.access(resolved.parent, os.W_OK) or Path(f"{file}-wal").exists():
        return f"{resolved.as_uri()}?mode={mode}"
    return f"{resolved.as_uri()}?immutable=1"


def is_writable(path: Path) -> bool:
    """Return whether this process can write the database and create files beside it."""
    directory = path.resolve().parent
    return os.access(path, os.W_OK) and os.access(directory, os.W_OK)


def is_sqlite(path: Path) -> bool:
    header = read_header(path)
    return header is None or header.is_sqlite


def open_store(path: Path, *, create: bool = False, preserve_file: bool = False) -> Store:
    """Open a database in the current format.

    An older format is migrated in place. If the file is read-only or `preserve_file` is set, a
    temporary copy is migrated and read instead.
    """
    if not path.exists():
        if not create:
            raise InputError(
                f"there is no database at {path}. Run a suite first, or give --db PATH."
            )
        _create_empty_file(path)
    _check_file(path, preserve_file=preserve_file)
    with ExitStack() as cleanup:
        store = cleanup.enter_context(Store(path))
        # The write-ahead log can have a newer version than the file header.
        version = store.get_format_version()
        _reject_newer_format(path, version)
        if version < VERSION and (preserve_file or not is_writable(path)):
            return _create_migrated_snapshot(store)
        if not preserve_file:
            store.migrate()
        cleanup.pop_all()
    return store


def _create_empty_file(path: Path) -> None:
    try:
        path.touch(mode=_OWNER_ONLY_MODE)
    except OSError as error:
        raise InputError(
            f"cannot create {path}: {error.strerror}. Give another --db PATH."
        ) from None


def _check_file(path: Path, *, preserve_file: bool) -> None:
    """Reject a file of another application or a newer format. Make an empty file owner-only."""
    header = read_header(path)
    if header is None:
        return
    if header.is_empty:
        if not preserve_file:
            path.chmod(_OWNER_ONLY_MODE)
        return
    if not header.is_sqlite or header.application_id != APPLICATION_ID:
        raise InputError(
            f"{path} is not a tui-eval database, and was not modified. Pass another --db PATH."
        )
    _reject_newer_format(path, header.version)


def _reject_newer_format(path: Path, version: int) -> None:
    if version > VERSION:
        raise InputError(
            f"{path} was written by a newer tui-eval (format {version}). Upgrade to open it."
        )


def _create_migrated_snapshot(store: Store) -> Store:
    """Open a temporary copy of an older database, migrated to the current format."""
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    file = cleanup.enter_context(create_scratch_directory()) / "snapshot.db"
    store.copy_to(file)
    with Store(file, synced=False) as copy:
        copy.migrate()
    return Store(store.path, snapshot_file=file)

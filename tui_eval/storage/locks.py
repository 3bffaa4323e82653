"""Prevent two processes from making a run's calls at once, and from deleting a run that is in use.

These are POSIX record locks, so they end with their process. Each is on one byte of an empty
`-lock` file beside the database, because closing a descriptor of the database itself would release
SQLite's own locks. The last process to close that file removes it.
"""

import contextlib
import fcntl
import os
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tui_eval.domain.errors import InputError, StoreError
from tui_eval.storage.database import Store, is_writable

# Every process that has the file open holds a shared lock on this byte.
_PRESENCE_BYTE = 0
_SAME_OWNER = -1
# Beyond the bytes of any run.
_FIRST_JUDGE_BYTE = 2**40


class RunInUseError(InputError):
    """Another process holds a lock on the run. The command itself is valid."""


class _LockFile:
    """The open `-lock` file.

    A process opens it only once, since any close releases all its locks.
    """

    def __init__(self, path: Path, database: Path) -> None:
        self._path = path
        # The number of locks that this process holds on each byte.
        self.hold_counts = Counter[int]()
        while True:
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            self.acquire_shared(_PRESENCE_BYTE)
            # The last process to close it may have removed the file meanwhile.
            if self._is_linked_at_path():
                break
            os.close(self._descriptor)
        self._copy_permissions(database)

    def _copy_permissions(self, database: Path) -> None:
        """Give the lock file the database's owner and mode, so that every writer can open it."""
        database_stat = database.stat()
        is_root = os.geteuid() == 0
        owner = database_stat.st_uid if is_root else _SAME_OWNER
        with contextlib.suppress(OSError):
            os.fchmod(self._descriptor, database_stat.st_mode & 0o666)
            os.fchown(self._descriptor, owner, database_stat.st_gid)

    def _is_linked_at_path(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        except FileNotFoundError:
            return False

    def acquire_shared(self, byte: int) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_SH, 1, byte)

    def try_acquire_exclusive(self, byte: int) -> bool:
        """Lock a byte exclusively. Return False if another process holds it."""
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def unlock(self, byte: int) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)

    def close(self) -> None:
        # Unlock first, so that if two processes close at once, the second gets the exclusive lock.
        self.unlock(_PRESENCE_BYTE)
        is_last = self.try_acquire_exclusive(_PRESENCE_BYTE)
        if is_last and self._is_linked_at_path() and self._path.stat().st_size == 0:
            with contextlib.suppress(OSError):
                self._path.unlink()
        os.close(self._descriptor)


_open_files: dict[Path, _LockFile] = {}
# Reentrant, since the garbage collector may release an abandoned lock at any time.
_mutex = threading.RLock()


def _get_use_byte(run_id: int) -> int:
    return 2 * run_id


def _get_calls_byte(run_id: int) -> int:
    return 2 * run_id + 1


@contextmanager
def _hold_lock(
    store: Store,
    byte: int,
    *,
    error_message: str = "",
    reentrant: bool = True,
) -> Iterator[None]:
    """Hold a shared lock on `byte`, or an exclusive one if there is an `error_message` to raise.

    Unless `reentrant` is set, a lock that this same process holds is a conflict too.
    """
    database = store.path.resolve()
    path = database.with_name(f"{database.name}-lock")
    with _mutex, _translate_errors(path):
        if path not in _open_files:
            _open_files[path] = _LockFile(path, database)
        file = _open_files[path]
        file.hold_counts[byte] += 1
    try:
        with _mutex, _translate_errors(path):
            is_held_by_this_process = file.hold_counts[byte] > 1 and not reentrant
            if not error_message:
                file.acquire_shared(byte)
            elif is_held_by_this_process or not file.try_acquire_exclusive(byte):
                raise RunInUseError(error_message)
        yield
    finally:
        with _mutex:
            file.hold_counts[byte] -= 1
            if not file.hold_counts[byte]:
                file.unlock(byte)
            elif reentrant:
                # The remaining locks are shared.
                file.acquire_shared(byte)
            if not file.hold_counts.total():
                _open_files.pop(path).close()


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Make it and its directory writable, or use a copy of the database."
        raise StoreError(f"cannot lock {path}: {error.strerror}. {hint}") from None


def require_run(store: Store, run_id: int) -> None:
    if not store.fetch_row("select 1 from runs where id = ?", [run_id]):
        raise InputError(f"run {run_id} has been deleted. `tui-eval history` lists the other runs.")


@contextmanager
def lock_for_use(store: Store, run_id: int) -> Iterator[None]:
    """Prevent other processes from deleting the run."""
    with ExitStack() as lock_stack:
        # A read-only database cannot be locked, but can still be read.
        if is_writable(store.path):
            lock_stack.enter_context(_hold_lock(store, _get_use_byte(run_id)))
        require_run(store, run_id)
        yield


@contextmanager
def lock_for_calls(store: Store, run_id: int) -> Iterator[None]:
    """Hold the exclusive lock on the run's calls. Acquire it before listing the remaining calls."""
    error_message = f"run {run_id} is already making calls elsewhere. Let that finish, or stop it."
    with (
        lock_for_use(store, run_id),
        _hold_lock(store, _get_calls_byte(run_id), error_message=error_message, reentrant=False),
    ):
        yield


@contextmanager
def lock_judge(store: Store, run_id: int, judge_name: str) -> Iterator[None]:
    """Hold the exclusive lock on a judge's calls for a run.

    Acquire it before listing ungraded items.
    """
    byte = _FIRST_JUDGE_BYTE + zlib.crc32(f"{run_id} {judge_name}".encode())
    error_message = f"{judge_name} is already judging run {run_id}. Let that finish, or stop it."
    with _hold_lock(store, byte, error_message=error_message, reentrant=False):
        yield


@contextmanager
def lock_for_deletion(store: Store, run_id: int) -> Iterator[None]:
    """Hold the locks needed to delete a run. A process may delete a run that only it has open."""
    making_calls_message = f"run {run_id} is still making calls. Let it finish, or stop it."
    in_use_message = (
        f"run {run_id} is in use: it is open in another window, or a judge or gate is reading it. "
        "Close that window, or let the command finish."
    )
    with (
        _hold_lock(
            store, _get_calls_byte(run_id), error_message=making_calls_message, reentrant=False
        ),
        _hold_lock(store, _get_use_byte(run_id), error_message=in_use_message),
    ):
        yield


class OpenRunLock:
    """Holds the use lock of the run that the app displays, until the app opens another."""

    def __init__(self, store: Store, run_id: int) -> None:
        self._store = store
        self._lock_stack = ExitStack()
        self.switch_run(run_id)

    def switch_run(self, run_id: int) -> None:
        lock_stack = ExitStack()
        lock_stack.enter_context(lock_for_use(self._store, run_id))
        self._lock_stack.close()
        self._lock_stack = lock_stack

    def close(self) -> None:
        self._lock_stack.close()

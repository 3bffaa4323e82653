"""Identify a file from its header, without letting SQLite write to it or create files beside it.

Closing any descriptor of a file releases every lock that the process holds on it, including
SQLite's. So a file is never read here while this process has it open as a database.
"""

import threading
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.errors import InputError

# See https://www.sqlite.org/fileformat.html#the_database_header
_HEADER_SIZE = 100
_MAGIC = b"SQLite format 3\0"
_USER_VERSION = slice(60, 64)
_APPLICATION_ID = slice(68, 72)


class Header(NamedTuple):
    is_empty: bool
    is_sqlite: bool
    application_id: int
    version: int


class FileId(NamedTuple):
    """The identity of a file, which is the same for every path to it."""

    device: int
    inode: int


_connection_counts = Counter[FileId]()
# Reentrant, since the garbage collector may finalize an unclosed store at any time.
_mutex = threading.RLock()


def _get_file_id(path: Path) -> FileId:
    status = path.stat()
    return FileId(device=status.st_dev, inode=status.st_ino)


def mark_open(path: Path) -> FileId:
    """Call this before a new connection takes its first lock."""
    file_id = _get_file_id(path)
    with _mutex:
        _connection_counts[file_id] += 1
    return file_id


def mark_closed(file_id: FileId) -> None:
    with _mutex:
        _connection_counts[file_id] -= 1


def read_header(path: Path) -> Header | None:
    """Return None for a database that this process has open, and has therefore already checked."""
    try:
        with _mutex:
            if _connection_counts[_get_file_id(path)]:
                return None
            with path.open("rb") as file:
                start = file.read(_HEADER_SIZE)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    return Header(
        is_empty=not start,
        is_sqlite=start.startswith(_MAGIC),
        application_id=int.from_bytes(start[_APPLICATION_ID]),
        version=int.from_bytes(start[_USER_VERSION]),
    )

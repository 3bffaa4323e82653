"""Open a zip archive, such as a workbook, with a limit on its uncompressed size."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.formats.text import MEGABYTE, explain_os_errors

MAX_UNCOMPRESSED_BYTES = 500 * MEGABYTE

_BLOCK_BYTES = 1 << 20
# zipfile raises the last two for an encrypted member or an unsupported compression method.
_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


@contextmanager
def open_archive(path: Path, max_bytes: int = MAX_UNCOMPRESSED_BYTES) -> Iterator[zipfile.ZipFile]:
    """Open `path`. Raise InputError if it is corrupt or exceeds `max_bytes` uncompressed."""
    with explain_os_errors(path):
        try:
            archive = zipfile.ZipFile(path)
            _check_uncompressed_size(archive, path, max_bytes)
        except _CORRUPTION_ERRORS as error:
            raise InputError(
                f"{path}: this is not a valid {path.suffix} file ({error}). "
                "Save it again, without a password."
            ) from None
        with archive:
            yield archive


def _check_uncompressed_size(archive: zipfile.ZipFile, path: Path, max_bytes: int) -> None:
    total_bytes = 0
    for member in archive.infolist():
        for size in _iter_block_sizes(archive, member, max_bytes):
            total_bytes += size
            if total_bytes > max_bytes:
                limit = max_bytes // MEGABYTE
                raise InputError(
                    f"{path}: the uncompressed size exceeds the limit of {limit} MB. Split it."
                )


def _iter_block_sizes(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, max_bytes: int
) -> Iterator[int]:
    if member.compress_type != zipfile.ZIP_DEFLATED:
        # Only zipfile reads other compression methods, and it stops at the declared size.
        yield member.file_size
        return
    # Other readers decompress past the declared size, so measure the actual size.
    unbounded = copy(member)
    unbounded.file_size = max_bytes + 2 * _BLOCK_BYTES
    with archive.open(unbounded) as file:
        while block := file.read(_BLOCK_BYTES):
            yield len(block)

"""Detect an unmodified export by the checksum that is embedded in it.

The checksum is in the file, so it stays valid in any copy and with any database.
"""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from tui_eval.domain.errors import InputError

# Marks where `fill_checksum` writes. It is random, so that no exported text contains it.
CHECKSUM_PLACEHOLDER = secrets.token_hex(16)
_CHECKSUM_PREFIX = "tui-eval-sha256:"
_CHECKSUM = re.compile(rf"{_CHECKSUM_PREFIX}([0-9a-f]{{64}})".encode())
_EMPTY_EXPORTS = (b"", b"[\n]\n")

_HEAD_BYTES = 64 * 1024
_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_CSV_REPLIES_START = r"case,group,model,repeat,prompt,output,.*,input_id,checks_id,"
_JSON_REPLIES_START = (
    rf'(?:\[\r?\n  )?\{{"case": {_JSON_STRING}, "group": (?:{_JSON_STRING}|null), "model": '
)


def fill_checksum(chunks: Iterable[str]) -> Iterator[str]:
    """Replace `CHECKSUM_PLACEHOLDER`, which is near the end, with a hash of all the other text."""
    checksum = hashlib.sha256()
    remaining = iter(chunks)
    for chunk in remaining:
        if CHECKSUM_PLACEHOLDER in chunk:
            tail = chunk + "".join(remaining)
            checksum.update(_normalize_newlines(tail.replace(CHECKSUM_PLACEHOLDER, "").encode()))
            yield tail.replace(CHECKSUM_PLACEHOLDER, _CHECKSUM_PREFIX + checksum.hexdigest())
        else:
            checksum.update(_normalize_newlines(chunk.encode()))
            yield chunk


def is_unchanged_export(path: Path) -> bool:
    """Return whether the file is empty, or its last checksum matches the rest of its text."""
    if _read_head(path) in _EMPTY_EXPORTS:
        return True
    file_hash = hashlib.sha256()
    without_checksum = hashlib.sha256()
    expected = None
    with path.open("rb") as file:
        for line in map(_normalize_newlines, file):
            if matches := list(_CHECKSUM.finditer(line)):
                match = matches[-1]
                expected = match[1].decode()
                without_checksum = file_hash.copy()
                without_checksum.update(line[: match.start()] + line[match.end() :])
            else:
                without_checksum.update(line)
            file_hash.update(line)
    return without_checksum.hexdigest() == expected


def _normalize_newlines(data: bytes) -> bytes:
    """Remove carriage returns, since git converts line endings."""
    return data.replace(b"\r", b"")


def detect_replies_suffix(path: Path) -> str | None:
    """Detect an export of replies by its content, and return its usual suffix. Otherwise None."""
    head = _read_head(path).decode("utf-8-sig", errors="replace")
    if re.match(_CSV_REPLIES_START, head):
        return ".csv"
    if re.match(_JSON_REPLIES_START, head):
        return ".json"
    return None


def _read_head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None

"""Open a text file with encoding detection. Decoding is strict: an invalid byte is an error."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import format_one_line

MEGABYTE = 1_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods")

_UNICODE_CODECS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_LEGACY_CODECS = ("cp1250", "cp1251", "cp1252", "gb18030", "cp932", "cp949", "big5")
# At least the size limit of any file that a suite references. Only imports can be larger.
_MAX_DETECTION_BYTES = 50 * MEGABYTE
# Incorrect detections for short Western European texts reach a confidence of 0.43.
_MIN_CONFIDENCE = 0.5
_ENCODING_HINT = (
    "Save it as UTF-8, or give its encoding, such as cp1252: "
    "'encoding' for a dataset, or --encoding for import and init."
)
_FIRST_NON_ASCII_WORDS = re.compile(r"\w{0,12}[^\x00-\x7f][^\r\n]{0,24}")

# By path, the legacy codec that was detected for the file.
GuessedCodecs = dict[Path, str]


@contextmanager
def open_text(
    path: Path,
    max_bytes: int | None = None,
    *,
    encoding: str | None = None,
    guessed_codecs: GuessedCodecs | None = None,
) -> Iterator[TextIO]:
    """Open `path` without newline translation. `encoding` overrides detection.

    A detected codec other than Unicode is recorded in `guessed_codecs`.
    """
    with explain_os_errors(path):
        if max_bytes and path.stat().st_size > max_bytes:
            limit = max_bytes // MEGABYTE
            raise InputError(f"{path}: the file is larger than the limit of {limit} MB. Split it.")
        codec = _choose_codec(path, encoding)
        if guessed_codecs is not None and encoding is None and codec not in _UNICODE_CODECS:
            guessed_codecs[path] = codec
        try:
            with path.open(encoding=codec, newline="") as file:
                yield file
        except UnicodeError:
            if encoding is None:
                cause = f"the file starts in {codec}, but its encoding changes. {_ENCODING_HINT}"
            else:
                cause = f"the file is not in {encoding}. Correct 'encoding', or save it as UTF-8."
            raise InputError(f"{path}: {cause}") from None


def guess_legacy_codec(path: Path) -> GuessedCodecs:
    """Return the codec that `open_text` would record for `path`, for a notice before reading it."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return {}
    with explain_os_errors(path):
        codec = _detect_codec(path)
    return {} if codec is None or codec in ("ascii", *_UNICODE_CODECS) else {path: codec}


def list_encoding_notices(guessed_codecs: GuessedCodecs) -> list[str]:
    """Return a notice for each file, with a sample of its text by which to verify the codec."""
    notices = []
    for path, codec in guessed_codecs.items():
        with explain_os_errors(path), path.open(encoding=codec, errors="ignore") as file:
            match = next(filter(None, map(_FIRST_NON_ASCII_WORDS.search, file)), None)
        if match:
            notices.append(
                f"{path} is not Unicode, and was read as {codec}: '{format_one_line(match[0])}'. "
                "If that looks wrong, save it as UTF-8."
            )
    return notices


@contextmanager
def explain_os_errors(path: Path) -> Iterator[None]:
    try:
        if "\0" in str(path) or (path.exists() and not path.is_file()):
            raise InputError(f"{path}: this is not a file.")
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _choose_codec(path: Path, encoding: str | None) -> str:
    detected = _detect_codec(path)
    if encoding is None:
        if detected is None:
            raise InputError(
                f"{path}: this is not text, or its encoding cannot be detected. {_ENCODING_HINT}"
            )
        return "utf-8" if detected == "ascii" else detected
    requested = _look_up_codec(encoding, path=path)
    if detected not in _UNICODE_CODECS:
        return requested
    # A code page decodes almost any bytes, so it would corrupt a file re-saved as Unicode.
    if _get_codec_family(requested) != _get_codec_family(detected):
        raise InputError(f"{path}: the file is in {detected}, not {encoding}. Remove 'encoding'.")
    return detected


def _get_codec_family(codec: str) -> list[str]:
    """Return `codec` without its byte order or BOM suffix, so that utf-8-sig equals utf-8."""
    return codec.split("-")[:2]


def _look_up_codec(encoding: str, *, path: Path) -> str:
    try:
        # This also rejects non-text codecs, such as base64.
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"{path}: '{format_one_line(encoding)}' is not a known encoding. "
            "Give a name such as utf-8, cp1250, gbk or euc-kr."
        ) from None
    return codecs.lookup(encoding).name


def _detect_codec(path: Path) -> str | None:
    """Return the name of Python's codec, or None for binary data or a low-confidence guess."""
    status = path.stat()
    # A small file is cheap to scan, and may be rewritten within one tick of its timestamp.
    if status.st_size < MEGABYTE:
        return _run_chardet(path)
    return _run_chardet_once(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=16)
def _run_chardet_once(path: Path, _file_version: tuple[int, ...]) -> str | None:
    """Cached, because an import opens its file several times."""
    return _run_chardet(path)


def _run_chardet(path: Path) -> str | None:
    import chardet

    with path.open("rb") as file:
        data = file.read(_MAX_DETECTION_BYTES)
    detection = chardet.detect(
        data,
        max_bytes=_MAX_DETECTION_BYTES,
        include_encodings=("ascii", *_UNICODE_CODECS, *_LEGACY_CODECS),
        prefer_superset=False,
        compat_names=False,
        no_match_encoding=None,
        empty_input_encoding="ascii",
    )
    if detection["encoding"] is None:
        return None
    if detection["confidence"] >= _MIN_CONFIDENCE:
        return codecs.lookup(detection["encoding"]).name
    # The choice of code page does not matter for ASCII, which has control characters too.
    return "ascii" if data.isascii() else None

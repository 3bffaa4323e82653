"""Detect a file's type from its content, to report a file passed to the wrong command or option."""

import codecs
import re
import shlex
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

import ijson

from tui_eval.domain.errors import InputError
from tui_eval.formats.text import WORKBOOK_SUFFIXES

_HEAD_BYTES = 256 * 1024
_MAX_KEY_DEPTH = 3

_IMPORT_HINT = "To make a run of it: tui-eval import {path}"
_PROMPTFOO_EXPORT_HINT = (
    "Write the results as JSON with `promptfoo eval -o results.json`, or "
    "`promptfoo export eval latest -o results.json`. Then: tui-eval import results.json"
)
_WRITE_ROWS_HINT = (
    "Write its replies as rows with prompt, model and output. Then: tui-eval import FILE"
)
_SPREADSHEET_HINT = "Put the text in a spreadsheet, with a row for each case."


class FileKind(Enum):
    """A file type, with a description and a hint on how to use such a file."""

    SUITE = ("a tui-eval suite", "To run it: tui-eval run {path}")
    PROMPTFOO_CONFIG = ("a promptfoo config", "To make a suite of it: tui-eval init --from {path}")
    PROMPTFOO_RESULTS = ("promptfoo's results", _IMPORT_HINT)
    PROMPTFOO_CSV = ("promptfoo's CSV export", _PROMPTFOO_EXPORT_HINT)
    PROMPTFOO_DATABASE = ("promptfoo's own database", _PROMPTFOO_EXPORT_HINT)
    INSPECT_LOG = ("an Inspect log", _IMPORT_HINT)
    TRACES = (
        "an export of traces",
        f"{_IMPORT_HINT} (or a suite: tui-eval init --from {{path}})",
    )
    BATCH_OUTPUT = ("the output of an OpenAI batch", _IMPORT_HINT)
    BATCH_INPUT = (
        "the input of an OpenAI batch, which has no replies",
        "Import it with the batch's output: tui-eval import {path} OUTPUT.jsonl",
    )
    ANTHROPIC_BATCH = ("the results of an Anthropic batch, which cannot be read", _WRITE_ROWS_HINT)
    LLM_DATABASE = (
        "the log database of Simon Willison's llm",
        "Write it out with `llm logs -d {path} -n 0 --json > logs.json`. "
        "Then: tui-eval import logs.json --map output=response --map id=",
    )
    HARNESS_RESULTS = (
        "the results of lm-evaluation-harness, which hold metrics and no replies",
        f"Run it with --log_samples. {_WRITE_ROWS_HINT}",
    )
    HARNESS_SAMPLES = (
        "the samples of lm-evaluation-harness, which cannot be read",
        _WRITE_ROWS_HINT,
    )
    DATABASE = ("an SQLite database", "If tui-eval made it, give it with --db {path}")
    WORKBOOK = (
        "a workbook",
        "Its name must end in .xlsx or .ods. To make a suite of it: tui-eval init --from {path}",
    )
    OLD_OFFICE = (
        "in an old Office format such as .xls, or has a password",
        "Save it as .xlsx or CSV, without a password.",
    )
    NUMBERS = ("an Apple Numbers or Pages document", "Export it to Excel (.xlsx) or CSV.")
    PARQUET = (
        "a Parquet file",
        "Convert it to JSON Lines, for example with "
        "`duckdb -c \"copy (from 'FILE.parquet') to 'rows.jsonl'\"`.",
    )
    WORD = ("a Word document", _SPREADSHEET_HINT)
    PDF = ("a PDF", _SPREADSHEET_HINT)
    GZIP = ("compressed with gzip", "Decompress it first: gunzip --keep {path}")
    ZIP = ("a zip archive", "Extract it first: unzip {path}")

    def __init__(self, description: str, hint: str) -> None:
        self._description = description
        self._hint = hint

    def create_error(self, path: Path) -> InputError:
        hint = self._hint.format(path=shlex.quote(str(path)))
        return InputError(f"{path} is {self._description}. {hint}")


_SIGNATURES = {
    b"PAR1\x15": FileKind.PARQUET,
    b"%PDF-": FileKind.PDF,
    b"\x1f\x8b": FileKind.GZIP,
    b"\xd0\xcf\x11\xe0": FileKind.OLD_OFFICE,
}
_ZIP_MEMBERS = {
    "header.json": FileKind.INSPECT_LOG,
    "_journal/start.json": FileKind.INSPECT_LOG,
    "xl/workbook.xml": FileKind.WORKBOOK,
    "word/document.xml": FileKind.WORD,
    "Index/Document.iwa": FileKind.NUMBERS,
}
_YAML_KEY = re.compile(r"^[\"']?(\w+)[\"']?:", re.MULTILINE)
_PROMPTFOO_KEYS = frozenset(["prompts", "providers", "targets", "tests", "defaultTest", "redteam"])
# The header of promptfoo's CSV has headings such as "[openai:gpt-5] Translate {{text}}".
_PROMPTFOO_HEADING = re.compile(r'(?:.*,)?"?\[[^\]\n]+\] \S')
_PROMPTFOO_VERDICT = re.compile(r'(?:^|,)"?(?:\[(?:PASS|FAIL|ERROR)\]|(?:PASS|FAIL|ERROR),)', re.M)
_OTLP_KEY = re.compile(r"(item\.)?(resource(Spans|_spans)|batches\.item\.(scopeSpans|resource))")
# The ijson prefix of a Langfuse record's key, and the key.
_LANGFUSE_KEY = re.compile(r"(?:item\.)?(?:trace\.|(?:data|observations)\.item\.)?(\w+)")
_LANGFUSE_KEY_SETS = (
    {"traceid", "starttime", "parentobservationid"},
    {"traceid", "starttime", "type", "projectid"},
    {"id", "timestamp", "bookmarked"},
    {"id", "timestamp", "htmlpath"},
)
_HARNESS_KEYS = ("group_subtasks", "configs", "versions", "n-shot")


@contextmanager
def explain_unexpected_file_type(path: Path, *expected: FileKind) -> Iterator[None]:
    """Replace an InputError with one that names the file's type, if that is not in `expected`."""
    try:
        yield
    except InputError:
        kind = detect_file_kind(path)
        if kind is None or kind in expected:
            raise
        raise kind.create_error(path) from None


def detect_file_kind(path: Path) -> FileKind | None:
    """Return the type of `path`, or None for plain rows, other text or an unreadable file."""
    head = _read_head(path)
    if head.startswith(b"PK\x03\x04"):
        return _detect_zip_kind(path)
    if head.startswith(b"SQLite format 3\0"):
        return _detect_database_kind(head)
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    return _detect_text_kind(_decode_head(head), suffix=path.suffix.lower())


def _detect_text_kind(text: str, *, suffix: str) -> FileKind | None:
    if text.lstrip().startswith(("{", "[")):
        keys = _read_json_keys(text)
        if _has_trace_keys(keys):
            return FileKind.TRACES
        if keys.get("") == "start_map":
            return _detect_json_kind(keys)
    if suffix == ".csv" and _has_trace_keys(re.findall(r"\w+", text.partition("\n")[0])):
        return FileKind.TRACES
    if _PROMPTFOO_HEADING.match(text) and _PROMPTFOO_VERDICT.search(text):
        return FileKind.PROMPTFOO_CSV
    if suffix in (".yaml", ".yml"):
        return _detect_config_kind(set(_YAML_KEY.findall(text)))
    return None


def _read_head(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES)
    return b""


def _decode_head(head: bytes) -> str:
    """Decode `head` leniently. Detection uses only its ASCII characters."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head.decode("utf-16", errors="replace")
    return head.replace(b"\0", b"").decode("utf-8-sig", errors="replace")


def _detect_zip_kind(path: Path) -> FileKind:
    names = set()
    corruption_errors = (zipfile.BadZipFile, NotImplementedError, ValueError, OSError)
    with suppress(*corruption_errors), zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
    for member, kind in _ZIP_MEMBERS.items():
        if member in names:
            return kind
    # The readers of these formats report the specific error.
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return FileKind.WORKBOOK
    return FileKind.INSPECT_LOG if suffix == ".eval" else FileKind.ZIP


def _detect_database_kind(head: bytes) -> FileKind:
    """Identify the database by the name of its migrations table, which is in the first pages."""
    if re.search(rb"CREATE TABLE \W?_llm_migrations", head):
        return FileKind.LLM_DATABASE
    if b"__drizzle_migrations" in head and b"evals" in head:
        return FileKind.PROMPTFOO_DATABASE
    return FileKind.DATABASE


def _read_json_keys(text: str) -> dict[str, str]:
    """Map the first object's key paths, such as "results.version", to their first ijson event."""
    keys: dict[str, str] = {}
    object_key = "item" if text.lstrip().startswith("[") else ""
    # `text` may be truncated, or continue with a second JSON Lines row.
    with suppress(ijson.JSONError, ValueError):
        for key, event, _ in ijson.parse(text.encode(), use_float=True):
            if key == object_key and event == "end_map":
                break
            if key.count(".") < _MAX_KEY_DEPTH:
                keys.setdefault(key, event)
    return keys


def _has_trace_keys(keys: Collection[str]) -> bool:
    """Return whether the key paths or headings are those of OTLP or of a Langfuse export."""
    matches = filter(None, map(_LANGFUSE_KEY.fullmatch, keys))
    names = {match[1].replace("_", "").lower() for match in matches}
    return any(map(_OTLP_KEY.fullmatch, keys)) or any(map(names.issuperset, _LANGFUSE_KEY_SETS))


def _detect_json_kind(keys: dict[str, str]) -> FileKind | None:
    objects = {key for key, event in keys.items() if event == "start_map"}
    if "model" in keys and "output" in keys:
        return None
    if "eval.task" in keys and "eval.model" in keys:
        return FileKind.INSPECT_LOG
    if "results" in objects:
        return _detect_results_kind(keys)
    if "custom_id" in keys and "result.type" in keys:
        return FileKind.ANTHROPIC_BATCH
    has_failed = "error" in objects and keys.get("response", "null") == "null"
    if "response.status_code" in keys or ("custom_id" in keys and has_failed):
        return FileKind.BATCH_OUTPUT
    if "body" in objects and ("custom_id" in keys or "method" in keys):
        return FileKind.BATCH_INPUT
    if "doc_id" in keys and "resps" in keys:
        return FileKind.HARNESS_SAMPLES
    return _detect_config_kind(set(keys))


def _detect_results_kind(keys: dict[str, str]) -> FileKind | None:
    if "evalId" in keys or "results.version" in keys or "results.results" in keys:
        return FileKind.PROMPTFOO_RESULTS
    has_metric = any(key.endswith((",none", ".alias")) for key in keys)
    if has_metric or any(key in keys for key in _HARNESS_KEYS):
        return FileKind.HARNESS_RESULTS
    return None


def _detect_config_kind(keys: set[str]) -> FileKind | None:
    if "cases" in keys:
        return FileKind.SUITE
    # A single promptfoo key, or one next to `models`, is more likely an error in a suite.
    if len(keys & _PROMPTFOO_KEYS) > 1 and "models" not in keys:
        return FileKind.PROMPTFOO_CONFIG
    return None

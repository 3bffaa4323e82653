"""Select the renderer for a file format, and write an export atomically."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Run
from tui_eval.domain.text import Json
from tui_eval.formats.atomic_write import replace_file
from tui_eval.reports.load import load_table
from tui_eval.reports.renderers import data, markdown
from tui_eval.reports.renderers.checksum import CHECKSUM_PLACEHOLDER, fill_checksum
from tui_eval.reports.renderers.junit import render_junit_report
from tui_eval.reports.replies import iter_reply_rows, iter_reviewed_cases
from tui_eval.storage.database import Store, is_sqlite

SUFFIXES = {
    "md": ".md",
    "html": ".html",
    "csv": ".csv",
    "json": ".json",
    "jsonl": ".jsonl",
    "junit": ".xml",
}
_FORMATS_BY_SUFFIX = {
    **{suffix: name for name, suffix in SUFFIXES.items()},
    ".markdown": "md",
    ".htm": "html",
    # A database copy, which `database_copy` writes.
    ".db": "db",
    ".sqlite": "db",
    ".sqlite3": "db",
}
_TABLE_RENDERERS = {
    "md": markdown.render_table_report,
    "csv": data.render_table_csv,
    "json": data.render_table_json,
    "jsonl": data.render_table_json_lines,
}
IMPORTABLE_FORMATS = ("csv", "json", "jsonl")
_REPLY_RENDERERS: dict[str, Callable[[Iterable[Json]], Iterator[str]]] = {
    "md": markdown.render_replies_report,
    "csv": data.render_replies_csv,
    "json": data.render_json_array,
    "jsonl": data.render_json_lines,
}
# SQLite's sidecar files, and our lock file.
DATABASE_SIDECAR_SUFFIXES = ("-wal", "-shm", "-lock")


def detect_format(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in _FORMATS_BY_SUFFIX:
        suffixes = ", ".join([*SUFFIXES.values(), ".db"])
        raise InputError(
            f"{path}: cannot infer the format from the suffix '{suffix}'. "
            f"Add --format, or use one of {suffixes}.",
        )
    return _FORMATS_BY_SUFFIX[suffix]


def render(
    store: Store,
    run: Run,
    file_format: str,
    *,
    replies: bool,
    slice_fields: Sequence[str] = (),
) -> Generator[str, None, None]:
    """Yield an export's text in chunks. JUnit always includes replies, and HTML some or all of
    them.

    If the generator is not exhausted, close it before closing `store`.
    """
    if file_format == "html":
        # Imported lazily, so that the other formats do not load Jinja.
        from tui_eval.reports.renderers.html.report import render_html_report

        yield from render_html_report(store, run, is_full=replies, slice_fields=slice_fields)
    elif file_format == "junit":
        yield from render_junit_report(run, iter_reviewed_cases(store, run, apply_rulings=True))
    elif replies:
        render_replies = _REPLY_RENDERERS[file_format]
        yield from render_replies(iter_reply_rows(store, run))
    else:
        render_table = _TABLE_RENDERERS[file_format]
        yield from render_table(load_table(store, run, slice_fields=slice_fields))


def render_file(
    store: Store,
    run: Run,
    file_format: str,
    *,
    replies: bool,
    slice_fields: Sequence[str] = (),
) -> Generator[str, None, None]:
    """Like `render`, with a checksum in a position where parsers of the format can ignore it."""
    if replies and file_format in IMPORTABLE_FORMATS:
        chunks = _REPLY_RENDERERS[file_format](_add_row_placeholder(iter_reply_rows(store, run)))
    else:
        report = render(store, run, file_format, replies=replies, slice_fields=slice_fields)
        chunks = _add_report_placeholder(report, file_format, model_count=len(run.models))
    yield from fill_checksum(chunks)


def _add_row_placeholder(rows: Iterable[Json]) -> Iterator[Json]:
    """Repeat the model's `settings` in the last row, with the checksum as one more key."""
    settings_by_model = {}
    last_row = None
    for row in rows:
        if last_row:
            yield last_row
        if row["settings"]:
            settings_by_model[row["model"]] = row["settings"]
        last_row = row
    if last_row:
        settings = settings_by_model[last_row["model"]]
        yield last_row | {"settings": settings | {"checksum": CHECKSUM_PLACEHOLDER}}


def _add_report_placeholder(
    chunks: Iterable[str],
    file_format: str,
    *,
    model_count: int,
) -> Iterator[str]:
    if file_format in ("json", "jsonl"):
        # A table is small enough to buffer. The key is added to its last object.
        text = "".join(chunks).rstrip().removesuffix("}").rstrip()
        yield f'{text}, "checksum": "{CHECKSUM_PLACEHOLDER}"}}\n'
    elif file_format == "csv":
        yield from chunks
        empty_cells = "," * (model_count - 1)
        yield f"(overall),checksum,{CHECKSUM_PLACEHOLDER}{empty_cells}\r\n"
    else:
        yield from chunks
        yield f"\n<!-- {CHECKSUM_PLACEHOLDER} -->\n"


def check_path(path: Path) -> None:
    """Reject a `path` that is not a regular file, or is named like a database's sidecar file."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. Leave out -o to write to standard output.")
    if path.resolve().name.endswith(DATABASE_SIDECAR_SUFFIXES):
        raise _create_database_error(path)


def check_target(path: Path) -> None:
    """Reject a `path` that a text export must not overwrite, even with --force."""
    check_path(path)
    if path.exists() and is_sqlite(path):
        raise _create_database_error(path)


def _create_database_error(path: Path) -> InputError:
    return InputError(f"{path} is a database, so it was not overwritten. Choose another name.")


def write_file(path: Path, chunks: Iterable[str]) -> None:
    check_target(path)
    replace_file(path, chunks)

"""Find the changes in an export of replies that overwriting the file would lose."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.case import RubricItem
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, to_json
from tui_eval.formats.cells import is_reformatted
from tui_eval.formats.columns import FileRow
from tui_eval.importers.flags import ImportFlags
from tui_eval.importers.grades.events import read_items
from tui_eval.importers.grades.matching import iter_runs_newest_first
from tui_eval.importers.rows.fields import Fields, read_row_fields
from tui_eval.importers.source import Sources
from tui_eval.importers.staging import stage_files
from tui_eval.reports.replies import COLUMNS, iter_reply_rows
from tui_eval.storage.database import Store
from tui_eval.storage.transfer.grade_history import has_unimported_work

_EXPORTED_COLUMNS = frozenset(COLUMNS)
_ANNOTATION_COLUMNS = ("grade", "items", "grader", "grader_kind", "note", "noted_at")
_REPLY_COLUMNS = [name for name in COLUMNS if name not in (*_ANNOTATION_COLUMNS, "settings")]
_OPTIONAL_IN_FORMAT_1 = ("input", *COLUMNS[COLUMNS.index("context_id") :])

# The case id, the model and the repeat.
_ReplyKey = tuple[str, str, int | None]


class _Row(NamedTuple):
    line: int
    fields: Fields


def has_unimported_annotations(path: Path, store: Store) -> bool:
    """Return whether the file has a grade or note that `store` never had, or fails to import."""
    try:
        if next(_read_rows(path, store), None) is None:
            return False
        with stage_files(path, existing=store, wrap_rows=_filter_rows_to_stage) as staged:
            return has_unimported_work(store, staged.scratch, saved_at=path.stat().st_mtime)
    except InputError:
        return True


def find_unsaved_edit(path: Path, store: Store) -> str | None:
    """Describe a difference between the file and its run in `store`, or return None.

    Row order and a spreadsheet's reformatting are not differences. Neither are the grades and
    notes that `store` received after the file was last saved.
    """
    rows_by_reply = defaultdict[_ReplyKey, list[_Row]](list)
    origins = set()
    for file_row in _read_rows(path, store):
        fields = read_row_fields(file_row)
        rows_by_reply[_get_reply_key(fields)].append(_Row(file_row.line, fields))
        if settings := fields.read_object("settings"):
            origins.add(settings.get_text("origin"))

    stored_runs = list(iter_runs_newest_first(store))
    differences = []
    for run in [run for run in stored_runs if run.origin in origins] or stored_runs:
        stored_rows = iter_reply_rows(store, run)
        difference = _find_difference(rows_by_reply, stored_rows, saved_at=path.stat().st_mtime)
        if difference is None:
            return None
        differences.append(difference)
    return differences[0]


def _read_rows(path: Path, store: Store) -> Iterator[FileRow]:
    return Sources([path], flags=ImportFlags(), existing=store).iter_rows()


def _filter_rows_to_stage(rows: Iterator[FileRow]) -> Iterator[FileRow]:
    """Yield only the rows with a grade, a note or settings, because staging is slow."""
    for row in rows:
        if not row.values.get("input_id"):
            raise InputError("a row was added.")
        if not _EXPORTED_COLUMNS.issuperset(row.values):
            raise InputError("a column was added.")
        fields = read_row_fields(row)
        entries = [fields, *(read_items(fields) or {}).values()]
        has_grade = any(entry.get_text("grade") for entry in entries)
        if has_grade or fields.get_text("note") or fields.get_text("settings"):
            yield row


def _get_reply_key(fields: Fields) -> _ReplyKey:
    return fields.get_text("case"), fields.get_text("model"), fields.read_integer("repeat")


def _find_difference(
    rows_by_reply: dict[_ReplyKey, list[_Row]],
    stored_rows: Iterator[Json],
    *,
    saved_at: float,
) -> str | None:
    stored_graders = defaultdict[_ReplyKey, set[str]](set)
    settings_by_model: dict[str, Json] = {}
    for stored in map(Fields, stored_rows):
        key = case_id, model, _ = _get_reply_key(stored)
        rows = rows_by_reply.get(key, [])
        if not rows:
            return f"it has no row for {model} on case '{case_id}'"
        if _is_annotation_missing(stored, rows, saved_at=saved_at):
            grader = stored.get_text("grader")
            return f"it lacks a grade or note by {grader} for {model} on case '{case_id}'"
        stored_graders[key].add(stored.get_text("grader"))
        settings = settings_by_model.setdefault(model, stored.values["settings"])
        for line, fields in rows:
            if column := _find_changed_column(fields, stored, settings=settings):
                return f"'{column}' on line {line} differs from this database"

    for key, rows in rows_by_reply.items():
        seen_graders = set()
        for line, fields in rows:
            grader = fields.get_text("grader").strip()
            if key not in stored_graders or grader in seen_graders:
                return f"line {line} was added"
            if grader and grader not in stored_graders[key]:
                return f"'grader' on line {line} differs from this database"
            seen_graders.add(grader)
    return None


def _find_changed_column(fields: Fields, stored: Fields, *, settings: Json) -> str | None:
    # Format 1 had fewer columns, left the system prompt out of 'input', and had other settings.
    is_format_1 = "context_id" not in fields.values
    for name in _REPLY_COLUMNS:
        if name == "metadata" and name not in fields.values:
            # An export from an earlier release lacks this column.
            continue
        is_omitted = is_format_1 and name in _OPTIONAL_IN_FORMAT_1 and not fields.get_text(name)
        if not is_omitted and not is_reformatted(
            stored.get_text(name), displayed=fields.get_text(name)
        ):
            return name
    if list(read_items(fields) or {}) != list(read_items(stored) or {}):
        return "items"
    if not is_format_1 and (exported := fields.read_object("settings")):
        exported.values.pop("checksum", None)
        if "selected_cases" not in exported.values:
            # An export from an earlier release lacks this key.
            settings = {key: value for key, value in settings.items() if key != "selected_cases"}
        if to_json(exported.values) != to_json(settings):
            return "settings"
    return None


def _is_annotation_missing(stored: Fields, rows: list[_Row], *, saved_at: float) -> bool:
    """Return whether `rows` lack a grade or note of `stored` that is older than `saved_at`."""
    noted_at = stored.read_number("noted_at")
    if noted_at is not None and noted_at < saved_at:
        noted_rows = [fields for _, fields in rows if fields.get_text("note")]
        # An import may have stored the note under another name, or joined it to an earlier one.
        has_author = any(
            fields.get_text("grader") == stored.get_text("grader") for fields in noted_rows
        )
        has_text = any(fields.get_text("note") == stored.get_text("note") for fields in noted_rows)
        if not (has_author or has_text):
            return True
    for item, stored_entry in (read_items(stored) or {}).items():
        graded_at = stored_entry.read_number("at")
        if graded_at is None or graded_at >= saved_at:
            continue
        if not any(_has_grade_of(stored, fields, item=item) for _, fields in rows):
            return True
    return False


def _has_grade_of(stored: Fields, fields: Fields, *, item: RubricItem) -> bool:
    """Return whether `fields` has the grade of `stored` for `item`, or one that it replaced."""
    entry = (read_items(fields) or {}).get(item, Fields({}))
    stored_entry = (read_items(stored) or {})[item]
    if entry.get_text("at") == stored_entry.get_text("at") and entry.has_value("grade"):
        is_same_grader = entry.get_text("by") in ("", stored_entry.get_text("by"))
        return is_same_grader and entry.get_text("reason") == stored_entry.get_text("reason")
    has_grade = entry.has_value("grade") or fields.has_value("grade")
    return has_grade and fields.get_text("grader") == stored.get_text("grader")

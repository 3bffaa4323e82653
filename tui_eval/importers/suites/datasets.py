"""Draft a suite whose one case is a template over the rows of a dataset file."""

import re
from collections.abc import Collection
from pathlib import Path

from tui_eval.checks.registry import KINDS
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, join_truncated
from tui_eval.formats.columns import FileRow, get_column_name, get_template_name
from tui_eval.formats.workbooks.sheets import UnreadableCell
from tui_eval.importers.columns.answers import infer_choices, infer_label
from tui_eval.importers.columns.headings import (
    CASE_FIELDS,
    CHOICE_FIELDS,
    USUAL_HEADINGS,
    count_usual_headings,
)
from tui_eval.importers.columns.inference import ColumnInference
from tui_eval.importers.columns.mapper import ColumnMapper
from tui_eval.importers.columns.table import Column, build_template
from tui_eval.importers.suites.answer_templates import build_answer_fields
from tui_eval.importers.suites.draft import InitRequest, SuiteDraft
from tui_eval.importers.suites.request_templates import RequestTemplates
from tui_eval.suite.datasets.documents import WHOLE_DOCUMENT, RowDocument, is_document
from tui_eval.suite.syntax.tree import MAX_BYTES

# The names that --map takes.
INIT_FIELDS = (
    *CASE_FIELDS,
    *("input", "context", "choices", "expected", "label", "rubric", "metadata"),
    *CHOICE_FIELDS,
    # A row cannot choose what runs.
    *(kind for kind in KINDS if kind != "python"),
)

_FOOTER_COMMENTS = (
    "Each reply gets one grade, for its overall quality. To grade or check more, add to the case:",
    "    rubric: [Is correct, Is polite and brief]",
    "    checks: [{max_length: 600}]",
)
_EXPECTATION_HEADING = re.compile(r"expect|requir|must|gold|correct|keyword|contain|label")
_INPUT_FIELDS = ("messages", "context", "prompt", "input", "choices")
_MAX_METADATA_VALUE_COUNT = 20
_MAX_METADATA_LENGTH = 40
_MAX_LISTED_COLUMNS = 30


def build_dataset_draft(source: Path, request: InitRequest) -> SuiteDraft:
    mapper = ColumnMapper(request.headings)
    rows_expression, rows = _read_rows(source, request, mapper)
    inference = ColumnInference(mapper, rows, path=source)
    _infer_fields(inference, has_system_option=bool(request.system))
    _reject_template_name_conflicts(inference, source=source)
    templates = RequestTemplates(inference, source=source, system=request.read_system_text())
    fields = templates.build_fields()
    fields |= build_answer_fields(inference, last_reply_expression=templates.last_reply_expression)
    if "group" in inference.fields:
        fields["group"] = inference.fields["group"].get_template()
    system_names = re.findall(r"\{\{\s*(\w+)", request.system.casefold())
    used_names = [*system_names, *(column.name for column in templates.param_columns)]
    if metadata_columns := _list_metadata_columns(inference, used_names):
        fields["metadata"] = _build_metadata(metadata_columns)
        names = [column.name for column in metadata_columns]
        inference.notices.append(f"These columns are metadata, to slice by: {', '.join(names)}.")
        used_names += names

    case = _build_id_field(inference) | {"dataset": request.get_relative_path(source)}
    options = {"rows": rows_expression, "sheet": request.sheet, "encoding": request.encoding}
    case |= {key: value for key, value in options.items() if value is not None}
    guesses = [f"The rows are at '{rows_expression}'."] if rows_expression else []
    for field, column in inference.fields.items():
        verb = "are" if field in ("messages", "tools", "choices") else "is"
        subject = f"check {field}" if field in KINDS else field
        guesses.append(f"The {subject} {verb} the column '{column.name}'.")
    guesses += inference.notices
    if unused := [column.name for column in _list_unused_columns(inference, used_names)]:
        guesses.append(
            f"These columns are not used: {join_truncated(unused, _MAX_LISTED_COLUMNS)}."
        )
    if any(map(_EXPECTATION_HEADING.search, unused)):
        guesses.append("To check replies against one, --map it to expected, label or a check.")
    is_graded = fields.keys().isdisjoint(["checks", "expected", "rubric"])
    return SuiteDraft(
        fields={"cases": [case | fields]},
        guesses=guesses,
        footer_comments=_FOOTER_COMMENTS if is_graded else (),
    )


def _read_rows(
    source: Path, request: InitRequest, mapper: ColumnMapper
) -> tuple[str | None, list[FileRow]]:
    """Return the value for the case's `rows`, if it needs one, and the rows."""
    expression = request.rows_expression
    if expression is None and is_document(source, request.encoding):
        mapped_names = set(mapper.list_source_columns())
        expression = RowDocument(source, encoding=request.encoding).find_rows(
            lambda names: count_usual_headings(names) + len(mapped_names.intersection(names))
        )
    stream = mapper.read_rows(
        source,
        count_usual_headings,
        encoding=request.encoding,
        sheet=request.sheet,
        rows_expression=expression,
        max_bytes=MAX_BYTES,
    )
    rows = list(stream)
    if not rows:
        raise InputError(f"{source} has no rows.")
    return None if expression == WHOLE_DOCUMENT else expression, rows


def _infer_fields(inference: ColumnInference, *, has_system_option: bool) -> None:
    fields = inference.fields
    inference.infer_question()
    for field in ("id", "system", "tools", *(kind for kind in KINDS if kind in USUAL_HEADINGS)):
        inference.infer_field(field)
    infer_choices(inference)
    if fields.keys().isdisjoint(CHOICE_FIELDS):
        inference.infer_field("reference")
    # A label beside an answer describes that answer.
    has_answer = not fields.keys().isdisjoint(["reference", "expected", "choices", *KINDS])
    if not has_answer and "prompt" in fields:
        infer_label(inference, has_system=has_system_option or "system" in fields)
    inference.infer_field("group")
    if "tool_call" in fields and "tools" not in fields:
        inference.notices.append(
            "The file defines no tools. Add 'tools' to the case before you run a model, or run "
            "an application that returns its transcript."
        )
    if has_system_option and "system" in fields:
        inference.notices.append(f"--system is sent in place of '{fields.pop('system').name}'.")


def _reject_template_name_conflicts(inference: ColumnInference, *, source: Path) -> None:
    file_columns = [name for name, column in inference.columns.items() if not column.parent]
    for root in (root for column in inference.fields.values() for root in column.roots):
        name = get_template_name(root)
        conflicts = [column for column in file_columns if get_template_name(column) == name]
        if len(conflicts) > 1 and root != name:
            raise InputError(
                f"{source}: the headings {' and '.join(conflicts)} have the same template name."
            )


def _build_id_field(inference: ColumnInference) -> Json:
    """Return no field if the loader's default, an id derived from the input, is enough."""
    fields = inference.fields
    if "id" in fields:
        return {"id": fields["id"].get_template()}
    if "id" not in inference.columns:
        return {}
    # The loader would use the column 'id', whose values are not unique.
    inputs = [fields[field] for field in _INPUT_FIELDS if field in fields]
    expressions = [
        f"{get_template_name(root)} | default([])" for column in inputs for root in column.roots
    ]
    case_input = f"[{', '.join(expressions)}]"
    if len(expressions) == 1:
        case_input = get_template_name(inputs[0].roots[0])
    inference.notices.append("Each id is made from 'id' and a hash of what is asked.")
    prefix = build_template("id | default('')")
    return {"id": f"{prefix}-{build_template(f'{case_input} | hash')}"}


def _list_unused_columns(inference: ColumnInference, used_names: Collection[str]) -> list[Column]:
    """An object is represented by its entries."""
    parents = {column.parent for column in inference.columns.values()}
    used = [inference.columns[name] for name in used_names if name in inference.columns]
    return [
        column
        for column in inference.list_unassigned()
        if column.name not in (*parents, *used_names)
        and not any(other.contains(column) for other in used)
    ]


def _list_metadata_columns(inference: ColumnInference, used_names: Collection[str]) -> list[Column]:
    if "metadata" not in inference.explicit_fields:
        return [
            column
            for column in _list_unused_columns(inference, used_names)
            if column.name not in inference.rows[0].hidden_columns and _has_few_values(column)
        ]
    column = inference.fields.pop("metadata", None)
    if column is None:
        return []
    if column.name not in inference.columns:
        return [inference.columns[root] for root in column.roots if root in inference.columns]
    return [entry for entry in inference.columns.values() if entry.parent == column.name] or [
        column
    ]


def _has_few_values(column: Column) -> bool:
    if any(map(column.has_type, (list, dict, float, UnreadableCell))):
        return False
    texts = [text for text in column.texts if text]
    distinct = set(texts)
    max_count = min(_MAX_METADATA_VALUE_COUNT, 2 * len(texts) // 3)
    return 2 <= len(distinct) <= max_count and max(map(len, distinct)) <= _MAX_METADATA_LENGTH


def _build_metadata(columns: list[Column]) -> Json:
    """Name each by its own key, or else by its whole path."""
    metadata = {}
    for column in sorted(columns, key=lambda column: bool(column.parent)):
        name = get_template_name(get_column_name(column.key or column.name))
        if name in metadata:
            name = get_template_name(get_column_name(column.name))
        metadata[name] = column.get_template("none")
    return metadata

"""Expand a case entry with a dataset into the fields of one case per row."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from tui_eval.checks.kind import TemplateType
from tui_eval.checks.registry import KINDS
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, format_preview
from tui_eval.formats.columns import FileRow, get_column_name, get_template_name
from tui_eval.formats.conversations import parse_conversation, parse_json_in_cell
from tui_eval.formats.workbooks.sheets import UnreadableCell
from tui_eval.suite.case_ids import IdGenerator
from tui_eval.suite.datasets.cells import UntypedCell, convert_params, convert_tool
from tui_eval.suite.datasets.optional_columns import (
    DROPPED,
    is_blank,
    reject_absent_columns,
    remove_dropped,
)
from tui_eval.suite.datasets.rows import Dataset
from tui_eval.suite.problems import format_duplicate_id_message
from tui_eval.suite.shape import parse_row_value
from tui_eval.suite.templates.filters import format_value
from tui_eval.suite.templates.rendering import (
    RowRenderer,
    TemplateCompiler,
    TextCompiler,
    build_mapping_renderer,
    compile_nested,
    is_template,
    rename_columns_for_templates,
    render_row,
)

_TEMPLATE_PARTS = re.compile(r"\{%.*%\}|\{\{.*?\}\}", re.DOTALL)
_ID_SEPARATORS = " /-_.:#"


def render_fields_by_row(fields: Json, dataset: Dataset) -> list[tuple[FileRow, Json]]:
    """Return each row with its rendered fields. Expected values may still contain untyped cells."""
    templates = TemplateCompiler()
    render = _compile_fields(fields, templates)
    rows = _read_rows(dataset, templates)
    raw_id = fields.get("id", dataset.name)
    id_generator = None if "id" in fields else IdGenerator()
    shared_fields = {"group": _get_default_group(raw_id, dataset)} | fields
    expanded = []
    lines_by_id: dict[str, int] = {}
    for number, row in enumerate(rows, start=1):
        try:
            rendered_fields = shared_fields | render_row(render, row)
            fallback = id_generator.generate_id(rendered_fields) if id_generator else str(number)
            case_id = _get_row_id(raw_id, rendered_fields, row, fallback=fallback)
            if case_id in lines_by_id:
                raise InputError(
                    format_duplicate_id_message(case_id, first_line=lines_by_id[case_id])
                )
        except InputError as error:
            raise InputError(f"{dataset.path}:{row.line}: {error}") from None
        lines_by_id[case_id] = row.line
        rendered_fields["id"] = case_id
        expanded.append((row, rendered_fields))
    return expanded


def _read_rows(dataset: Dataset, templates: TemplateCompiler) -> list[FileRow]:
    columns = {get_column_name(name) for name in templates.names}
    if not columns:
        raise InputError(
            "this case uses none of its dataset's columns. "
            "Put one in the prompt, like this: {{ column_name }}"
        )

    def count_used_columns(names: Collection[str]) -> int:
        return len(columns.intersection(map(get_template_name, names)))

    rows = dataset.load_rows(count_used_columns)
    names = {name for row in rows for name in row.values}
    if any(name != get_template_name(name) for name in names):
        rows = [rename_columns_for_templates(row) for row in rows]
    try:
        reject_absent_columns(templates.optional_paths, rows)
    except InputError as error:
        raise InputError(f"{dataset.path}: {error}") from None
    templates.rows += rows
    return rows


def _get_row_id(raw_id: str, rendered_fields: Json, row: FileRow, *, fallback: str) -> str:
    """Return the rendered id if `raw_id` is a template, else add the row's id or `fallback`."""
    if "id" in rendered_fields and is_template(raw_id):
        case_id: str = rendered_fields["id"].strip()
        if not case_id:
            raise InputError(f"the id, {raw_id}, is empty for this row.")
        return case_id
    cell = row.values.get("id")
    if isinstance(cell, UnreadableCell):
        raise InputError(str(cell))
    return f"{raw_id}/{format_value(cell).strip() or fallback}"


def _get_default_group(raw_id: str, dataset: Dataset) -> str:
    """Return the literal parts of `raw_id`, or the dataset's name if there are none."""
    if not is_template(raw_id):
        return raw_id
    literal_parts = [part.strip(_ID_SEPARATORS) for part in _TEMPLATE_PARTS.split(raw_id)]
    return "-".join(filter(None, literal_parts)) or dataset.name


def _compile_fields(fields: Json, templates: TemplateCompiler) -> RowRenderer:
    """Return a renderer for only those `fields` that contain a template."""
    renderers = {}
    for key, value in fields.items():
        if key == "dataset" or not is_template(str(value)):
            continue
        if key in ("messages", "default_messages"):
            later_keys = {"turns"} if key == "messages" else {"prompt", "messages", "turns"}
            is_last = fields.keys().isdisjoint(later_keys)
            renderers[key] = _compile_messages(value, templates, is_last=is_last)
        elif render := _compile_field(value, templates, key=key):
            renderers[key] = render
    return build_mapping_renderer(renderers)


def _compile_field(value: Any, templates: TemplateCompiler, *, key: str) -> RowRenderer | None:
    """Return a renderer for the field `key`, or None if that field is never a template."""
    match key:
        case "id" | "group" | "prompt" | "system" | "default_system":
            return compile_nested(value, templates.compile_message_text)
        case "reference":
            render = _compile_droppable(value, templates, templates.compile_text)
            return _wrap_with_fallback(render, None)
        case "rubric" | "turns" | "attachments" | "labels":
            compile_text = (
                templates.compile_turns if key == "turns" else templates.compile_text_or_list
            )
            return _wrap_with_fallback(_compile_droppable(value, templates, compile_text), [])
        case "simulated_user":
            render = compile_nested(value["instructions"], templates.compile_text)
            return lambda row: value | {"instructions": render(row)}
        case "expected":
            return _compile_expected(value, templates)
        case "params":
            return _compile_setting(value, templates, convert=convert_params)
        case "metadata":
            return compile_nested(value, partial(_compile_metadata_value, templates=templates))
        case "checks":
            return _compile_list(value, templates, _compile_check, key=key)
        case "tools":
            compile_tool = partial(_compile_setting, convert=convert_tool)
            return _compile_list(value, templates, compile_tool, key=key)
    return None


def _compile_expected(value: Any, templates: TemplateCompiler) -> RowRenderer:
    if not isinstance(value, str):
        return compile_nested(value, templates.compile_expected)
    render = _compile_droppable(value, templates, templates.compile_expected)
    return _wrap_with_fallback(_wrap_with_empty_check(render, "expected"), None)


def _compile_messages(value: Any, templates: TemplateCompiler, *, is_last: bool) -> RowRenderer:
    """Compile a message list. `is_last` means that no other messages follow it in the request."""
    render = _compile_list(value, templates, _compile_message, key="messages")
    ends_with_row_messages = isinstance(value, str) or isinstance(value[-1], str)
    return _wrap_with_last_reply_check(render) if is_last and ends_with_row_messages else render


def _compile_message(message: Json, templates: TemplateCompiler) -> RowRenderer:
    return compile_nested(message, templates.compile_message_text)


def _compile_droppable(
    value: Any, templates: TemplateCompiler, compile_text: TextCompiler
) -> RowRenderer:
    """Return a renderer that yields DROPPED if empty optional columns leave `value` empty."""
    render = compile_nested(value, lambda source: templates.compile_optional(source, compile_text))
    if isinstance(value, str) or not templates.optional_paths:
        return render
    return lambda row: remove_dropped(render(row))


def _wrap_with_fallback(render: RowRenderer, fallback: Any) -> RowRenderer:
    def render_or_fall_back(row: FileRow) -> Any:
        value = render(row)
        return fallback if value is DROPPED else value

    return render_or_fall_back


def _compile_setting(
    value: Any, templates: TemplateCompiler, *, convert: Callable[[Any], Any]
) -> RowRenderer:
    render = compile_nested(value, templates.compile_setting)
    return lambda row: convert(render(row))


def _compile_metadata_value(source: str, templates: TemplateCompiler) -> RowRenderer:
    """A JSON value keeps its type. A CSV cell stays a string, since no schema gives it one."""
    render = templates.compile_setting(source)

    def render_value(row: FileRow) -> Any:
        value = render(row)
        return value.text if isinstance(value, UntypedCell) else value

    return render_value


def _compile_check(check: Json, templates: TemplateCompiler) -> RowRenderer:
    render = _build_droppable_mapping_renderer(
        {key: _compile_check_value(value, templates, key=key) for key, value in check.items()}
    )
    if "tool_call" not in check:
        return render

    def render_check_per_call(row: FileRow) -> Any:
        rendered = render(row)
        if rendered is DROPPED or not isinstance(rendered["tool_call"], list):
            return rendered
        if not rendered["tool_call"]:
            raise InputError("'tool_call' is an empty list. To allow no call, write none.")
        return [rendered | {"tool_call": call} for call in rendered["tool_call"]]

    return render_check_per_call


def _build_droppable_mapping_renderer(renderers: dict[str, RowRenderer]) -> RowRenderer:
    """Like `build_mapping_renderer`, but the result is DROPPED if any value is."""

    def render(row: FileRow) -> Any:
        mapping = {}
        for key, render_value in renderers.items():
            mapping[key] = render_value(row)
            if mapping[key] is DROPPED:
                return DROPPED
        return mapping

    return render


def _compile_check_value(value: Any, templates: TemplateCompiler, *, key: str) -> RowRenderer:
    """Compile the `value` of `key`, which is a check kind or an option."""
    template_type = TemplateType.STRING
    if key in KINDS and is_template(str(value)):
        template_type = KINDS[key].template_type
    match template_type:
        case TemplateType.STRING:
            return _compile_droppable(value, templates, templates.compile_text)
        case TemplateType.STRING_OR_LIST:
            compile_text = partial(templates.compile_check_text, kind=key)
            render = _compile_droppable(value, templates, compile_text)
            return _wrap_with_empty_check(render, key)
        case TemplateType.NUMERIC_STRING:
            render = _compile_droppable(value, templates, templates.compile_number)
            return _wrap_with_empty_check(render, key)
        case TemplateType.REGEX:
            return _compile_droppable(value, templates, templates.compile_pattern)
        case TemplateType.TOOL_CALL if isinstance(value, str):
            return _compile_tool_calls(value, templates)
        case TemplateType.TOOL_CALL:
            return _compile_tool_call(value, templates)
        case TemplateType.TOOL_CALL_LIST:
            return _wrap_with_empty_check(_compile_tool_calls(value, templates), key)


def _compile_tool_calls(calls: str | Json | list[Any], templates: TemplateCompiler) -> RowRenderer:
    """Compile one call, a list of calls, or a template that renders a name or a list."""
    if isinstance(calls, str):
        return _compile_droppable(calls, templates, templates.compile_text_or_list)
    if isinstance(calls, dict):
        return _compile_tool_call(calls, templates)
    renderers = [_compile_tool_call(call, templates) for call in calls]
    return lambda row: remove_dropped([render(row) for render in renderers])


def _compile_tool_call(call: str | Json, templates: TemplateCompiler) -> RowRenderer:
    if isinstance(call, str) or "arguments" not in call:
        return _compile_droppable(call, templates, templates.compile_text)
    renderers = {
        "name": _compile_droppable(call["name"], templates, templates.compile_text),
        "arguments": compile_nested(call["arguments"], templates.compile_expected),
    }
    return _build_droppable_mapping_renderer(renderers)


def _wrap_with_empty_check(render: RowRenderer, key: str, empty_default: str = "''") -> RowRenderer:
    """Reject an empty result: an empty cell is missing data, not a request for an empty reply."""

    def render_or_reject(row: FileRow) -> Any:
        value = render(row)
        if is_blank(value):
            raise InputError(
                f"'{key}' is empty for this row. "
                f"Fill in the cell, or add | default({empty_default}) if the column is optional."
            )
        return value

    return render_or_reject


def _compile_list(
    value: str | list[Any],
    templates: TemplateCompiler,
    compile_entry: Callable[[Json, TemplateCompiler], RowRenderer],
    *,
    key: str,
) -> RowRenderer:
    """Compile a list field. A template may replace the list, or expand to any number of entries."""
    renderers = []
    for entry in [value] if isinstance(value, str) else value:
        if isinstance(entry, str):
            renderers.append(_compile_row_entries(entry, templates, key=key))
        else:
            renderers.append(compile_entry(entry, templates))

    def render(row: FileRow) -> list[Json]:
        rendered = []
        for render_entry in renderers:
            value = render_entry(row)
            if isinstance(value, list):
                rendered += value
            elif value is not DROPPED:
                rendered.append(value)
        return rendered

    return render


def _wrap_with_last_reply_check(render: RowRenderer) -> RowRenderer:
    """Reject a logged conversation that ends with the answer, which must not be sent."""

    def render_or_reject(row: FileRow) -> Any:
        messages = render(row)
        if not any(message["role"] == "user" for message in messages):
            raise InputError("this row has no message from the user. Add one, or remove the row.")
        if messages[-1]["role"] == "assistant":
            raise InputError(
                "the conversation ends with the assistant's reply, which leaves nothing to answer. "
                "Add | without_last_reply to the column in 'messages'. "
                "To grade against that reply, use the column with | last_reply in 'reference'."
            )
        return messages

    return render_or_reject


def _compile_row_entries(source: str, templates: TemplateCompiler, *, key: str) -> RowRenderer:
    render_optional = templates.compile_optional(source, templates.compile_setting)
    render_value = _wrap_with_empty_check(render_optional, key, empty_default="[]")

    def render(row: FileRow) -> Any:
        value = render_value(row)
        if value is DROPPED:
            return DROPPED
        if isinstance(value, UntypedCell):
            value = value.text
        if value in ([], "[]"):
            return []
        if key == "messages":
            return parse_conversation(value)
        return _parse_entries(value, key=key)

    return render


def _parse_entries(value: Any, *, key: str) -> list[Json]:
    if isinstance(value, str):
        try:
            value = parse_json_in_cell(value)
        except ValueError:
            message = f"'{key}' must be a list in JSON, but this row has '{format_preview(value)}'."
            raise InputError(message) from None
    raw_entries = value if isinstance(value, list) else [value]
    entries = [parse_row_value(entry, part=key.removesuffix("s")) for entry in raw_entries]
    if any("python" in entry for entry in entries):
        raise InputError("a row cannot contain a 'python' check. Move it to the case's 'checks'.")
    return entries

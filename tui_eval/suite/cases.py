"""Build `Case` objects from the raw fields of a suite's case entry."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tui_eval.checks.json.schema import build_schema_text
from tui_eval.domain.case import DEFAULT_MAX_STEPS, OVERALL_QUALITY, Case, RubricItem
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, format_preview, to_json
from tui_eval.suite.datasets.cells import convert_expected
from tui_eval.suite.datasets.rows import Dataset
from tui_eval.suite.edits.fingerprints import CaseAndRow
from tui_eval.suite.fields.attachments import add_attachments
from tui_eval.suite.fields.checks import build_checks, needs_reference
from tui_eval.suite.fields.conversation import build_simulated_user, split_turns
from tui_eval.suite.fields.labels import build_labels, resolve_expected_label
from tui_eval.suite.fields.messages import build_messages
from tui_eval.suite.fields.schemas import SchemaLoader
from tui_eval.suite.fields.tools import (
    ToolLister,
    build_tools,
    get_program_fields,
    is_unlisted_server,
    skip_listing,
)
from tui_eval.suite.included_files import IncludedFiles
from tui_eval.suite.problems import InvalidFieldError
from tui_eval.suite.templates.placeholders import is_template_like

_REQUIRED_FIELD_BY_TYPE = {"quality": "rubric", "schema": "schema"}
_MESSAGE_FIELDS = ("prompt", "messages", "default_messages", "turns")
# The list-valued fields, each mapped to its key in the suite file.
_LIST_FIELDS = {
    "messages": "messages",
    "default_messages": "messages",
    "tools": "tools",
    "checks": "checks",
}


class _ReplySchema(NamedTuple):
    """A case's schema and the files that it references, shared by all rows."""

    schema: Json | None
    files: Json
    # From `build_schema_text`, to infer the types of a dataset's cells.
    text: str | None = None


def build_case(
    fields: Json, schemas: SchemaLoader, files: IncludedFiles, list_tools: ToolLister = skip_listing
) -> Case:
    """Build a case that has no dataset. `fields` must have the defaults applied."""
    return _build_case(fields, schemas, files, list_tools, _load_schema(fields, schemas))


def build_row_cases(
    fields: Json,
    schemas: SchemaLoader,
    files: IncludedFiles,
    list_tools: ToolLister,
    dataset: Dataset,
) -> list[CaseAndRow]:
    """Build one case per row of `dataset`. `fields` must have the defaults applied."""
    # Imported lazily: Jinja is slow to import, and most suites have no dataset.
    from tui_eval.suite.datasets.expansion import render_fields_by_row
    from tui_eval.suite.templates.rendering import is_template

    for index, tool in enumerate(fields.get("tools", ())):
        if is_template(to_json(list(get_program_fields(tool).values()))):
            message = (
                "a row cannot choose what runs, so 'python', 'mcp' and 'env' take no template."
            )
            raise InvalidFieldError(message, "tools", index)
    reply_schema = _load_schema(fields, schemas)
    try:
        rendered_rows = render_fields_by_row(fields, dataset)
    except InputError as error:
        raise InvalidFieldError(str(error), "dataset") from None
    cases: list[CaseAndRow] = []
    for row, row_fields in rendered_rows:
        try:
            cases.append((_build_case(row_fields, schemas, files, list_tools, reply_schema), row))
        except InvalidFieldError as error:
            raise InvalidFieldError(f"{dataset.path}:{row.line}: {error}", *error.path) from None
    return cases


def validate_case_fields(fields: Json) -> None:
    """Raise InvalidFieldError for a missing field, or a plain string in a list field."""
    has_both = "prompt" in fields and "messages" in fields
    has_neither = fields.keys().isdisjoint(_MESSAGE_FIELDS)
    if has_both or has_neither:
        subject = f"case '{fields['id']}'" if "id" in fields else "this case"
        hint = (
            " A simulated user writes only the later turns."
            if has_neither and "simulated_user" in fields
            else ""
        )
        raise InvalidFieldError(
            f"{subject} needs either 'prompt' or 'messages', but not both.{hint}"
        )
    case_type = fields.get("type")
    if case_type and fields.get(required_field := _REQUIRED_FIELD_BY_TYPE[case_type]) is None:
        raise InvalidFieldError(f"a case of type {case_type} needs a '{required_field}'.", "type")
    for field_name, key in _LIST_FIELDS.items():
        if field_name in fields:
            _reject_string_entries(fields[field_name], key=key, has_dataset="dataset" in fields)


def _reject_string_entries(raw_value: str | list[Any], *, key: str, has_dataset: bool) -> None:
    entries = [raw_value] if isinstance(raw_value, str) else raw_value
    for index, entry in enumerate(entries):
        if not isinstance(entry, str):
            continue
        if not (is_template_like(entry) or entry.lstrip().startswith("{{")):
            raise InvalidFieldError(f"'{key}' must be a list of mappings.", key, index)
        if not has_dataset:
            raise InvalidFieldError(f"the template in '{key}' needs a 'dataset'.", key, index)


def _load_schema(fields: Json, schemas: SchemaLoader) -> _ReplySchema:
    raw_value = fields.get("schema")
    if raw_value is None:
        return _ReplySchema(schema=None, files={})
    has_dataset = "dataset" in fields
    try:
        # Check before loading too, or a template would be reported as an invalid schema.
        if has_dataset:
            _reject_templated_schema(raw_value)
        schema, files = schemas.load(raw_value)
        if has_dataset:
            _reject_templated_schema([schema, files])
    except InputError as error:
        raise InvalidFieldError(str(error), "schema") from None
    return _ReplySchema(
        schema, files, build_schema_text(schema, files) if schema and has_dataset else None
    )


def _reject_templated_schema(schema: Any) -> None:
    if is_template_like(schema):
        raise InputError(
            "a schema is the same for every row, so its {{ ... }} cannot be rendered. "
            "Put a row's values in 'expected'."
        )


def _build_case(
    fields: Json,
    schemas: SchemaLoader,
    files: IncludedFiles,
    list_tools: ToolLister,
    reply_schema: _ReplySchema,
) -> Case:
    tools, tool_handlers = build_tools(fields.get("tools", []), schemas, list_tools)
    # The names in checks cannot be validated against only some of the tools.
    known_tools = [] if any(map(is_unlisted_server, tool_handlers.values())) else tools
    checks = _build_checks(fields.get("checks", []), tools=known_tools, schemas=schemas)
    expected = fields.get("expected")
    if "dataset" in fields and expected is not None:
        try:
            expected = convert_expected(expected, reply_schema.text)
        except InputError as error:
            raise InvalidFieldError(str(error), "expected") from None
    labels = []
    if "labels" in fields:
        labels = build_labels(fields["labels"], has_schema=reply_schema.schema is not None)
        if expected is not None:
            expected = resolve_expected_label(expected, labels)
    rubric = _build_rubric(fields["rubric"]) if "rubric" in fields else ()
    reference = fields.get("reference", "")
    if reference is None:
        # The optional reference cell is empty, so drop the checks that require it.
        checks = [check for check in checks if not needs_reference(check)]
    has_reference = reference and reference.strip()
    reference = reference.strip("\n") if has_reference else ""
    is_checked = checks or reply_schema.schema is not None or expected is not None
    if not rubric and not is_checked:
        rubric = (OVERALL_QUALITY,)
    messages, turns = split_turns(build_messages(fields), fields)
    attachments = fields.get("attachments", [])
    sent_messages = messages if attachments == [] else add_attachments(messages, attachments, files)
    return Case(
        id=fields["id"],
        messages=sent_messages,
        has_attached_files=sent_messages != messages,
        group=fields.get("group", ""),
        tools=tools,
        tool_handlers=tool_handlers,
        max_steps=fields.get("max_steps", DEFAULT_MAX_STEPS),
        turns=turns,
        simulated_user=build_simulated_user(fields, turn_count=1 + len(turns)),
        expected=expected,
        labels=labels,
        reference=reference,
        schema=reply_schema.schema,
        schema_files=reply_schema.files,
        checks=checks,
        rubric=rubric,
        metadata=fields.get("metadata", {}),
        repair=fields.get("repair", False),
        params=fields["params"],
        default_system=fields.get("default_system", ""),
    )


def _build_checks(raw_value: list[Json], *, tools: list[Json], schemas: SchemaLoader) -> list[Json]:
    checks: list[Json] = []
    for index, check in enumerate(raw_value):
        try:
            checks += build_checks(check, tools=tools, schemas=schemas, previous_checks=checks)
        except InputError as error:
            raise InvalidFieldError(str(error), "checks", index) from None
    return checks


def _build_rubric(raw_value: Any) -> tuple[RubricItem, ...]:
    items = tuple(_iter_rubric_items(raw_value, critical=False))
    texts = {item.text for item in items}
    if "" in texts:
        raise InvalidFieldError("a rubric item is empty.", "rubric")
    if len(texts) < len(items):
        raise InvalidFieldError("the rubric has a duplicate item. Remove one.", "rubric")
    return items


def _iter_rubric_items(raw_value: Any, *, critical: bool) -> Iterator[RubricItem]:
    """Flatten `raw_value` to items. A template may have rendered any item's text as a list."""
    if isinstance(raw_value, str):
        yield RubricItem(text=raw_value.strip(), critical=critical)
    elif isinstance(raw_value, list):
        for entry in raw_value:
            yield from _iter_rubric_items(entry, critical=critical)
    elif _is_item_mapping(raw_value):
        critical = raw_value.get("critical", critical)
        yield from _iter_rubric_items(raw_value["text"], critical=critical)
    else:
        preview = format_preview(to_json(raw_value))
        raise InvalidFieldError(
            f"the rubric cannot use {preview}. "
            "An item is a string, or a mapping with 'text' and 'critical' (true or false).",
            "rubric",
        )


def _is_item_mapping(raw_value: Any) -> bool:
    if not isinstance(raw_value, dict):
        return False
    critical = raw_value.get("critical", False)
    return raw_value.keys() - {"critical"} == {"text"} and isinstance(critical, bool)

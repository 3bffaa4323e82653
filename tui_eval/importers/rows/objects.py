"""Read a prompt or an output that is an object or a list. Only a template stores one as JSON."""

from dataclasses import replace
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.formats.columns import FileRow, get_column_name, get_template_name
from tui_eval.formats.expressions import parse_container, quote_key, unwrap_text
from tui_eval.importers.columns.hints import format_mapping_hint, list_row_fields
from tui_eval.importers.columns.mapper import ColumnMapper
from tui_eval.importers.flags import ImportFlags
from tui_eval.importers.rows.fields import create_import_error

# The field that takes the messages which are given in place of each text.
_MESSAGES_FIELD_BY_FIELD = {"prompt": "messages", "output": "transcript"}


class ObjectCellError(InputError):
    def __init__(self, fields: list[str]) -> None:
        names = " and ".join(f"'{field}'" for field in fields)
        super().__init__(f"{names} must be text or a chat message, got an object or a list.")
        self.fields = fields


def may_have_object(values: Json) -> bool:
    """A quick test of whether `unwrap_objects` could change `values`."""
    for field in _MESSAGES_FIELD_BY_FIELD:
        value = values.get(field)
        if value is not None and (type(value) is not str or value.startswith(("{", "["))):
            return "input_id" not in values
    return False


def unwrap_objects(values: Json, *, fields: list[str], typed: bool, has_suite: bool) -> Json:
    """Replace each object in `fields` with its text. Raise ObjectCellError if that is ambiguous.

    With `has_suite`, only a message is unwrapped, since checks may expect the output as JSON.
    """
    values = values.copy()
    ambiguous_fields = []
    for field in fields:
        value = values.get(field)
        if not typed and isinstance(value, str) and "role" in value:
            # In a cell, any other JSON is the text itself.
            parsed = parse_container(value)
            value = parsed if list_messages(parsed) else value
        if not isinstance(value, dict | list):
            continue
        messages = list_messages(value)
        text = unwrap_text(value) if messages or not (has_suite and field == "output") else None
        messages_field = _MESSAGES_FIELD_BY_FIELD[field]
        if text is not None:
            values[field] = text
        elif messages and not values.get(messages_field):
            del values[field]
            values[messages_field] = messages
        else:
            ambiguous_fields.append(field)
    if ambiguous_fields:
        raise ObjectCellError(ambiguous_fields)
    return values


def list_messages(value: Any) -> list[Json]:
    """Return `value` as a list of chat messages, or an empty list if it is something else."""
    entries = value if isinstance(value, list) else [value]
    for entry in entries:
        match entry:
            case {"role": "system" | "developer" | "user" | "assistant" | "tool"} if (
                "content" in entry or "tool_calls" in entry
            ):
                continue
        return []
    return entries


def create_object_error(
    error: ObjectCellError, row: FileRow, *, location: str, mapper: ColumnMapper, flags: ImportFlags
) -> InputError:
    """Add the fields of `row`, and commands that read a text of each object or all of it."""
    leaves = list_row_fields(row)
    headings = {get_column_name(heading): heading.strip() for heading in row.headings}
    text_sources, json_sources = {}, {}
    for field in error.fields:
        if computed := mapper.computed.get(field):
            root = computed.text
            json_sources[field] = f"to_string({root})"
        else:
            column = mapper.columns.get(field, field)
            root = quote_key(headings.get(column, column))
            json_sources[field] = f"{{{{ {get_template_name(column)} }}}}"
        lengths = {
            path: len(value)
            for path, value in leaves.items()
            if isinstance(value, str) and path.startswith((f"{root}.", f"{root}["))
        }
        if lengths:
            # The text is more likely to have several words than an id or a model's name is.
            text_sources[field] = max(
                lengths, key=lambda path: (" " in leaves[path], lengths[path])
            )
    choices = {"To keep it as JSON": json_sources}
    if text_sources:
        choices = {"To read one text of it": json_sources | text_sources} | choices
    commands = {
        description: replace(flags, headings={**flags.headings, **sources}).format_command()
        for description, sources in choices.items()
    }
    return InputError(
        f"{create_import_error(location, error)} {format_mapping_hint(row, commands)}"
    )

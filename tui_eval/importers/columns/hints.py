"""Show a row's fields and a complete command, for an error about an ambiguous mapping."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tui_eval.domain.text import format_one_line, to_json
from tui_eval.formats.columns import FileRow, get_column_name
from tui_eval.formats.expressions import parse_container, quote_key

_MAX_LISTED_FIELDS = 30
_MAX_PATH_LENGTH = 60
_MAX_VALUE_LENGTH = 60
_MAX_DEPTH = 5


def list_row_fields(row: FileRow) -> dict[str, Any]:
    """Return each value in `row` that is no object, by the source with which --map selects it."""
    headings = {get_column_name(heading): heading.strip() for heading in row.headings}
    fields = {}
    for column, cell in row.values.items():
        heading = headings.get(column, column)
        root = quote_key(heading)
        for path, value in _iter_leaves(root, parse_container(cell), depth=0):
            fields[heading if path == root else path] = value
    return fields


def _iter_leaves(path: str, value: Any, *, depth: int) -> Iterator[tuple[str, Any]]:
    """A list of objects is represented by its first item, except for a conversation."""
    match value:
        case dict() if value and depth < _MAX_DEPTH:
            for key, entry in value.items():
                yield from _iter_leaves(f"{path}.{quote_key(key)}", entry, depth=depth + 1)
        case [dict(first) | list(first), *_] if "role" not in first and "from" not in first:
            yield from _iter_leaves(f"{path}[0]", first, depth=depth + 1)
        case _:
            yield path, value


def format_command(arguments: Sequence[str], sources: Mapping[str, str]) -> str:
    """Return the shell command `tui-eval ARGUMENTS`, with a --map for each of `sources`."""
    options = [word for field, text in sources.items() for word in ("--map", f"{field}={text}")]
    return shlex.join(["tui-eval", *arguments, *options])


def format_mapping_hint(row: FileRow | None, commands: Mapping[str, str]) -> str:
    """List the fields of `row`, and then `commands`, which are keyed by their descriptions."""
    lines = _format_fields(row) if row else []
    for description, command in commands.items():
        lines += [f"{format_one_line(description)}:", f"  {command}"]
    return "\n".join(lines)


def _format_fields(row: FileRow) -> list[str]:
    fields = list(list_row_fields(row).items())
    shown = {format_one_line(path): value for path, value in fields[:_MAX_LISTED_FIELDS]}
    width = min(max(map(len, shown), default=0), _MAX_PATH_LENGTH)
    lines = [f"The row on line {row.line} has these fields:"]
    for path, value in shown.items():
        lines.append(f"  {path:<{width}}  {format_one_line(to_json(value), _MAX_VALUE_LENGTH)}")
    if len(fields) > _MAX_LISTED_FIELDS:
        lines.append(f"  and {len(fields) - _MAX_LISTED_FIELDS:,} more")
    return lines

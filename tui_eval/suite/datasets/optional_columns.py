"""Optional columns, and removal of the values that an empty optional cell produces."""

from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import ChainableUndefined, StrictUndefined, nodes

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.formats.columns import FileRow, get_column_name
from tui_eval.suite.datasets.cells import UntypedCell

# Sentinel for a value that is omitted from one row's case.
DROPPED: Any = object()

# A column name, followed by the keys and indexes into its cell.
ColumnPath = tuple[Any, ...]

_OPTIONAL_FILTERS = ("default", "d")
_OPTIONAL_TESTS = ("defined", "undefined")


class EmptyCellError(InputError):
    """A required cell is empty."""


class MissingValue(ChainableUndefined, StrictUndefined):
    """An undefined value that raises when used, but allows `reference[0] | default('')`."""

    __slots__ = ()


def find_optional_paths(template: nodes.Template) -> Iterator[ColumnPath]:
    """Yield the paths that `template` uses with `| default` or `is defined`."""
    for usage_node in template.find_all((nodes.Filter, nodes.Test)):
        names = _OPTIONAL_FILTERS if isinstance(usage_node, nodes.Filter) else _OPTIONAL_TESTS
        if isinstance(usage_node, nodes.Filter | nodes.Test) and usage_node.name in names:
            path = _get_path(usage_node.node)
            if path:
                yield path


def _get_path(node: nodes.Node | None) -> ColumnPath:
    if isinstance(node, nodes.Name):
        return (node.name,)
    if not isinstance(node, nodes.Getattr | nodes.Getitem):
        return ()
    start = _get_path(node.node)
    if start and isinstance(node, nodes.Getattr):
        return (*start, node.attr)
    if start and isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        return (*start, node.arg.value)
    return start[:1]


def reject_absent_columns(paths: Iterable[ColumnPath], rows: list[FileRow]) -> None:
    """Reject an optional path that no row has, or a typo would drop a check from every row."""
    for name, *segments in sorted(paths, key=str):
        column = get_column_name(name)
        if any(_has_path(row.values, [column, *segments]) for row in rows):
            continue
        known_columns = dict.fromkeys(key for row in rows for key in row.values)
        if column not in known_columns:
            raise InputError(f"no row has '{column}'. {format_suggestion(column, known_columns)}")
        # A CSV cell is a string, so it has no nested keys to check.
        if rows[0].typed:
            dotted_path = ".".join(map(str, [column, *segments]))
            raise InputError(f"no row has '{dotted_path}'. Check its spelling.")


def _has_path(value: Any, segments: list[Any]) -> bool:
    try:
        for segment in segments:
            value = value[segment]
    except (LookupError, TypeError):
        return False
    return True


def is_blank(value: Any) -> bool:
    if isinstance(value, UntypedCell):
        value = value.text
    if isinstance(value, str):
        return not value.strip()
    return value is None


def remove_dropped(value: Any) -> Any:
    """Remove DROPPED entries from lists. A mapping with a DROPPED value becomes DROPPED."""
    if isinstance(value, list) and value:
        entries = [remove_dropped(entry) for entry in value]
        return [entry for entry in entries if entry is not DROPPED] or DROPPED
    if isinstance(value, dict):
        mapping = {key: remove_dropped(part) for key, part in value.items()}
        if any(part is DROPPED for part in mapping.values()):
            return DROPPED
        return mapping
    return value

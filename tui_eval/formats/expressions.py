"""JMESPath expressions into rows, and the text inside a cell that is an object."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.message import Message, TextPart
from tui_eval.domain.text import Json, format_one_line, to_json
from tui_eval.formats.columns import get_column_name
from tui_eval.formats.conversations import parse_json_in_cell

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_CONTAINER_START = re.compile(r"\s*[\[{]")
# Only the first child of these nodes is evaluated against the node's own input.
_CHAINED_NODE_SUFFIXES = ("subexpression", "index_expression", "projection", "pipe")


class _Row(dict[str, Any]):
    """Looks up a column by any spelling of its heading, and parses a cell that contains JSON."""

    def get(self, key: str, default: Any = None) -> Any:
        return parse_container(super().get(get_column_name(key), default))


def parse_container(cell: Any) -> Any:
    """Parse a string that contains a list or an object. Return any other `cell` unchanged."""
    if isinstance(cell, str) and _CONTAINER_START.match(cell):
        with suppress(ValueError):
            return parse_json_in_cell(cell)
    return cell


def contains_object(value: Any) -> bool:
    """Return whether `value` is an object, or a list that has one."""
    if isinstance(value, list):
        return any(map(contains_object, value))
    return isinstance(value, dict)


def quote_key(key: str) -> str:
    """Return `key` as a JMESPath identifier."""
    return key if _IDENTIFIER.fullmatch(key) else to_json(key)


@lru_cache(maxsize=64)
def _compile_expression(expression: str) -> Any:
    import jmespath

    try:
        return jmespath.compile(expression)
    except (ValueError, RecursionError):
        raise InputError(f"'{expression}' is not a valid JMESPath expression.") from None


def evaluate_expression(expression: str, value: Any) -> Any:
    try:
        return _compile_expression(expression).search(value)
    except (ValueError, TypeError) as error:
        reason = format_one_line(str(error), 200)
        raise InputError(f"the expression '{expression}' failed: {reason}") from None


def search_row(expression: str, values: Json) -> Any:
    """Evaluate `expression` on a row's `values`. Return None if it matches nothing."""
    return evaluate_expression(expression, _Row(values))


def list_expression_keys(expression: str) -> list[str]:
    """Return the headings that `expression` reads, as it spells them."""
    return list(dict.fromkeys(_iter_root_keys(_compile_expression(expression).parsed)))


def _iter_root_keys(node: Json) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    elif node["type"].endswith(_CHAINED_NODE_SUFFIXES):
        yield from _iter_root_keys(node["children"][0])
    elif node["type"] not in ("expref", "slice"):
        for child in node["children"]:
            yield from _iter_root_keys(child)


def unwrap_text(cell: Any) -> str | None:
    """Return the text of a string, a chat message, or an object whose only entry is one of these.

    Return None for any other `cell`, since taking one text from it would drop the rest.
    """
    match cell:
        case str():
            return cell
        case {"role": str(), "content": _}:
            parts = Message(cell).content
            texts = [part.text for part in parts if isinstance(part, TextPart)]
            is_only_text = len(texts) == len(parts) and not cell.get("tool_calls")
            return "\n".join(texts) if is_only_text else None
        case dict():
            entries = [entry for entry in cell.values() if entry not in (None, [], {})]
            return unwrap_text(entries[0]) if len(entries) == 1 else None
    return None

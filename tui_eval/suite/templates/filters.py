"""The filters that templates have besides Jinja's own."""

import re
from collections.abc import Callable
from typing import Any

from jinja2.filters import FILTERS as JINJA_FILTERS

from tui_eval.domain.text import compute_hash, to_json
from tui_eval.formats.conversations import get_last_reply, without_last_reply, without_system
from tui_eval.formats.expressions import evaluate_expression, parse_container
from tui_eval.suite.datasets.choices import format_choices, list_correct_replies

_HASH_LENGTH = 8
LIST_SEPARATORS = ("|", ";", "；", "\n", ",", "，", "、", "،")
# A cell that stands for an empty list.
_PLACEHOLDER = re.compile(r"[-–—]+|\(?(#?n/a|n\.a|none|not applicable)\.?\)?", re.IGNORECASE)


def format_value(value: Any) -> str:
    """Convert `value` to template output, using JSON notation instead of Python's."""
    if value is None:
        return ""
    if isinstance(value, dict | list | bool):
        return to_json(value)
    return str(value)


def _join_paragraphs(value: Any) -> str:
    entries = value if isinstance(value, list) else [value]
    return "\n\n".join(map(format_value, entries))


def split_list(value: Any, *separators: str) -> list[Any]:
    """Split `value` at `separators`, or else at `LIST_SEPARATORS`. The comma of 1,000 is kept."""
    if isinstance(entries := parse_container(value), list):
        return entries
    text = format_value(value)
    if _PLACEHOLDER.fullmatch(text.strip()):
        return []
    pattern = "|".join(
        r"(?<!\d),|,(?!\d)" if separator == "," else re.escape(separator)
        for separator in separators or LIST_SEPARATORS
    )
    return [entry.strip() for entry in re.split(pattern, text) if entry.strip()]


def _search(value: Any, expression: str) -> Any:
    """A CSV cell that contains JSON is parsed, as `value` or as one of its entries."""
    if isinstance(value, dict):
        value = {key: _parse_cell(cell) for key, cell in value.items()}
    value = _parse_cell(value)
    return None if value in (None, "") else evaluate_expression(expression, value)


def _parse_cell(cell: Any) -> Any:
    # JMESPath's functions reject a subclass of str.
    return parse_container(str(cell)) if isinstance(cell, str) else cell


FILTERS: dict[str, Callable[..., Any]] = JINJA_FILTERS | {
    "without_last_reply": without_last_reply,
    "without_system": without_system,
    "last_reply": get_last_reply,
    "hash": lambda value: compute_hash(value)[:_HASH_LENGTH],
    "json": format_value,
    "jmespath": _search,
    "paragraphs": _join_paragraphs,
    "split_list": split_list,
    "lettered": format_choices,
    "correct_replies": list_correct_replies,
}

"""Detect a ` #` that starts a YAML comment but was probably intended as part of a string."""

import re
from collections.abc import Callable

# Takes a scalar's key path and the comment after it. Returns whether the scalar was truncated.
TruncationRule = Callable[[list[str], str], bool]

_UNSPACED_COMMENT = re.compile(r"[ \t]+(#\S{1,20})")
_ANY_UNSPACED_COMMENT = re.compile(r"#(?<=[ \t]#)\S")
_CONTENT_KEYS = {
    "prompt",
    "system",
    "messages",
    "params",
    "tools",
    "checks",
    "expected",
    "labels",
    "reference",
    "rubric",
}
# These keys hold a path, or inline data if they have children.
_PATH_OR_DATA_KEYS = {"dataset", "schema"}


def split_searchable_lines(text: str) -> list[str]:
    """Return the lines of `text` as YAML counts them, or [] if it has no unspaced comment."""
    return text.splitlines() if _ANY_UNSPACED_COMMENT.search(text) else []


def find_unspaced_comment(line: str, *, column: int) -> str:
    """Return the start of the comment at `column` if its # is not followed by a space, else ""."""
    match = _UNSPACED_COMMENT.match(line, column)
    return match[1] if match else ""


def is_data_truncated(keys: list[str], comment: str) -> bool:
    """The truncation rule for a data file, in which every value is sent or checked."""
    return comment[1].isdigit()


def is_suite_truncated(keys: list[str], comment: str) -> bool:
    is_bare_prompt = keys in ([], ["cases"])
    if is_bare_prompt:
        return True
    is_used = _CONTENT_KEYS.intersection(keys) or _PATH_OR_DATA_KEYS.intersection(keys[:-1])
    return bool(is_used) and is_data_truncated(keys, comment)

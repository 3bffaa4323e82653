"""The #tags in the text of a note. They are case-insensitive."""

import re
from collections.abc import Iterable

_TAG = re.compile(r"(?<![\w&])#(\w[\w-]*)")
_UNFINISHED_TAG = re.compile(r"(?<![\w&])#([\w-]*)$")


def list_tags(text: str) -> list[str]:
    """Return the tags of `text` in lower case, each once."""
    return list(dict.fromkeys(tag.lower() for tag in _TAG.findall(text)))


def parse_tag(text: str) -> str | None:
    """Return `text` as a tag in lower case, or None if it is not exactly one. The # is optional."""
    match = _TAG.fullmatch(f"#{text.strip().removeprefix('#').lower()}")
    return match[1] if match else None


def replace_tag(text: str, *, old_tag: str, new_tag: str) -> str:
    return _TAG.sub(lambda match: f"#{new_tag}" if match[1].lower() == old_tag else match[0], text)


def find_unfinished_tag(text: str) -> str | None:
    """Return the prefix of the tag at the end of `text`, which is "" after a bare #."""
    match = _UNFINISHED_TAG.search(text)
    return match[1].lower() if match else None


def complete_tag(prefix: str, known_tags: Iterable[str]) -> str:
    """Return the rest of the first known tag with `prefix`, or "" if `prefix` is itself known."""
    suffixes = [tag.removeprefix(prefix) for tag in known_tags if tag.startswith(prefix)]
    return suffixes[0] if suffixes and "" not in suffixes else ""

"""Hashing, JSON encoding and display formatting of untrusted text."""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any

# Characters that change the direction of the text around them.
_BIDI = [0x061C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_C0_CONTROLS = [code for code in range(0x20) if chr(code) not in "\n\t"]
_C1_CONTROLS = range(0x80, 0xA0)
_DELETE = 0x7F
_LINE_SEPARATORS = [0x2028, 0x2029]
_NONCHARACTERS = [0xFFFE, 0xFFFF]
# Unicode's Control Pictures block has the C0 controls in order, starting at this code point.
_FIRST_PICTURE = ord("␀")

_ESCAPE_TABLE = {
    **{code: _FIRST_PICTURE + code for code in _C0_CONTROLS},
    _DELETE: ord("␡"),
    **dict.fromkeys(
        [*_C1_CONTROLS, *_BIDI, *_LINE_SEPARATORS, *_NONCHARACTERS],
        ord("\N{REPLACEMENT CHARACTER}"),
    ),
}
_ONE_LINE_ESCAPE_TABLE = _ESCAPE_TABLE | {ord("\n"): ord(" "), ord("\t"): ord(" ")}
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")

Json = dict[str, Any]


def serialize_object(value: Any) -> Any:
    """Serialize a domain object by its `to_json` method. This is a JSON encoder's `default`."""
    if not hasattr(value, "to_json"):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return value.to_json()


_encode_canonical = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), default=serialize_object
).encode
_encode_readable = json.JSONEncoder(ensure_ascii=False, default=serialize_object).encode


def escape_control_characters(text: str) -> str:
    """Replace each control and bidi character with one visible character, which preserves
    offsets.
    """
    return text.translate(_ESCAPE_TABLE)


def format_one_line(text: str, limit: int | None = None) -> str:
    """Escape control characters, replace line breaks and tabs, and cut to `limit` characters."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return text if text.isprintable() else text.translate(_ONE_LINE_ESCAPE_TABLE)


def format_preview(text: str) -> str:
    """Return the start of `text` on one line, to quote it in an error message."""
    return format_one_line(text, limit=40)


def fix_surrogates(text: str) -> str:
    """Join surrogate halves and replace lone ones: JSON allows them, UTF-8 does not."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_json(value: Any) -> str:
    # Fast path: most replies have several empty lists, and the encoder has a high fixed cost.
    if value == []:
        return "[]"
    return fix_surrogates(_encode_readable(value))


def to_string(value: Any) -> str:
    """Return `value` if it is a string, and otherwise its JSON."""
    return value if isinstance(value, str) else to_json(value)


def map_strings(value: Any, convert: Callable[[str], Any]) -> Any:
    """Return a copy of the JSON `value` with `convert` applied to each string, except keys."""
    if isinstance(value, dict):
        return {key: map_strings(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, convert) for item in value]
    return convert(value) if isinstance(value, str) else value


def from_json(text: str) -> Any:
    """Parse JSON, and replace any lone surrogate, which UTF-8 cannot encode."""
    value = json.loads(text)
    if _ESCAPED_SURROGATE.search(text):
        return json.loads(to_json(value))
    return value


def parse_json_or_text(text: str) -> Any:
    """Parse `text` as JSON, or return it unchanged if it is invalid."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def compute_hash(*parts: Any) -> str:
    """Hash JSON values. Grades are stored under these hashes, so this must never change."""
    encoded = _encode_canonical(parts).encode()
    return hashlib.blake2b(encoded, digest_size=12).hexdigest()


def format_count(count: int, noun: str, nouns: str = "") -> str:
    """Format `count` with `noun`. Pass `nouns` if the plural is irregular."""
    if count == 1:
        return f"{count} {noun}"
    plural_noun = nouns or f"{noun}s"
    return f"{count:,} {plural_noun}"


def join_truncated(names: list[str], limit: int = 6) -> str:
    """Join the first `limit` names with commas, followed by the number omitted."""
    shown = ", ".join(names[:limit])
    omitted_count = len(names) - limit
    if omitted_count > 0:
        return f"{shown} and {omitted_count:,} more"
    return shown


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = seconds / 60
    if minutes < 90:
        return f"{minutes:.0f} min"
    hours = seconds / 3600
    return f"{hours:.1f} h"

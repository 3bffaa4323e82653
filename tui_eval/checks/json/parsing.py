"""Parse JSON strictly, and extract JSON from a reply. Missing brackets are never repaired."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

# Start and end offsets in a string.
Span = tuple[int, int]
# The keys and indexes from the root to a value.
JsonPath = Sequence[str | int]

_STRING = r'"(?:[^"\\]++|\\.)*+(?:"|\Z)'
_BRACKET_OR_STRING = re.compile(_STRING + r"|[\[\]{}]", re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(rf"(?P<string>{_STRING})|,(?=\s*+[\]}}])", re.DOTALL)
_OPENING_BRACKET = re.compile(r"[\[{]")
_OBJECT_START = re.compile(r'\{\s*+["}]')
_FENCE = re.compile(r"```[\w-]*+[ \t]*+\r?\n?(?P<content>.*?)(?:```|\Z)", re.DOTALL)
_SEPARATORS = re.compile(r"[\s,:]*")
# Bounds the search in prose with many brackets. The answer is expected among the first.
_MAX_CANDIDATES = 50
# Each failure to parse takes time linear in the text's length.
_MAX_MALFORMED_OBJECTS = 1000
# Converting a literal such as 1e999999999 to int would exhaust memory.
_MAX_INTEGER_DIGITS = 1000


class ExactNumber(Decimal):
    """An unrounded number, so that 19.99 is a multiple of 0.01."""

    def __repr__(self) -> str:
        return str(self)


class ExtractedJson(NamedTuple):
    value: Any
    span: Span


def _parse_number(text: str) -> int | ExactNumber:
    """Return an int for an integral value, because JSON Schema treats 1.0 as an integer."""
    number = ExactNumber(text)
    if number.adjusted() < _MAX_INTEGER_DIGITS and number == number.to_integral_value():
        return int(number)
    return number


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("an object has a duplicate key")
    return value


_decoder = json.JSONDecoder(
    parse_float=_parse_number,
    parse_constant=_reject_constant,
    object_pairs_hook=_build_object,
)


def parse_json(text: str) -> Any:
    """Parse `text`. Raise ValueError if it is not strict JSON."""
    try:
        return _decoder.decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except ArithmeticError:
        raise ValueError("a number is out of range") from None


def to_exact_numbers(value: Any) -> Any:
    """Convert the numbers in `value` to the types that `parse_json` returns."""
    return parse_json(json.dumps(value))


def format_json_value(value: Any, limit: int = 80) -> str:
    text = json.dumps(value, ensure_ascii=False, default=float)
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…"


def format_json_path(path: JsonPath) -> str:
    """Format `path` as $.items[0].name."""
    text = "$"
    for segment in path:
        text += f"[{segment}]" if isinstance(segment, int) else f".{segment}"
    return text


def find_fence(text: str) -> re.Match[str] | None:
    """Find a code fence around the JSON. The match's `content` group is the fenced text."""
    if text.lstrip().startswith(("{", "[")):
        # `text` starts as JSON, so any fence is inside one of its strings or after it.
        return None
    return _FENCE.search(text)


def has_unclosed_bracket(text: str) -> bool:
    return any(end is None for _, end in _find_outer_brackets(text, position=0))


def extract_json(text: str, opening: str = "{") -> ExtractedJson | None:
    """Parse the JSON in `text`, ignoring code fences, surrounding prose and trailing commas.

    A value that starts with the bracket `opening` is preferred, because prose may cite [1].
    """
    for start, end in _list_candidate_spans(text, opening):
        candidate = _STRING_OR_TRAILING_COMMA.sub(r"\g<string>", text[start:end])
        try:
            value = parse_json(candidate)
        except ValueError:
            continue
        return ExtractedJson(value=value, span=(start, end))
    return None


def iter_json_objects(text: str) -> Iterator[ExtractedJson]:
    """Yield each strict JSON object in `text` that is not inside another."""
    position = 0
    malformed_count = 0
    while opening := _OBJECT_START.search(text, position):
        try:
            value, position = _decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError, ArithmeticError):
            position = opening.start() + 1
            malformed_count += 1
            if malformed_count > _MAX_MALFORMED_OBJECTS:
                raise ValueError(f"over {_MAX_MALFORMED_OBJECTS:,} malformed objects") from None
        else:
            yield ExtractedJson(value=value, span=(opening.start(), position))


def _list_candidate_spans(text: str, opening: str) -> list[Span]:
    """Return the spans of `text` that may contain the JSON, most likely first."""
    fenced_spans = []
    search_offsets = [0]
    fence = find_fence(text)
    if fence:
        fenced_spans.append(fence.span("content"))
        search_offsets.insert(0, fence.start("content"))
    spans = []
    for position in search_offsets:
        spans += [(start, end) for start, end in _find_outer_brackets(text, position) if end]
    return fenced_spans + sorted(spans, key=lambda span: text[span[0]] != opening)


def _find_outer_brackets(text: str, position: int) -> Iterator[tuple[int, int | None]]:
    """Yield the span of each outermost bracket pair. The end is None for an unclosed bracket."""
    for _ in range(_MAX_CANDIDATES):
        opening = _OPENING_BRACKET.search(text, position)
        if opening is None:
            return
        end = _find_closing_bracket_end(text, opening.start())
        yield opening.start(), end
        if end is None:
            return
        position = end


def _find_closing_bracket_end(text: str, start: int) -> int | None:
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        symbol = token.group()
        if symbol in "[{":
            depth += 1
        elif symbol in "]}":
            depth -= 1
            if depth == 0:
                return token.end()
    return None


def find_value_span(text: str, path: JsonPath) -> Span:
    """Return the span of the value at `path` in the valid JSON `text`, including its key."""
    start = _skip_separators(text, 0)
    value_start = start
    for segment in path:
        start, value_start = _find_member(text, container_start=value_start, segment=segment)
    _, end = _decoder.raw_decode(text, value_start)
    return start, end


def _find_member(text: str, *, container_start: int, segment: str | int) -> tuple[int, int]:
    """Return the start offsets of the member `segment` and of its value."""
    is_object = text[container_start] == "{"
    position = container_start + 1
    index = 0
    while True:
        start = _skip_separators(text, position)
        value_start = start
        key = index
        if is_object:
            key, key_end = _decoder.raw_decode(text, start)
            value_start = _skip_separators(text, key_end)
        if key == segment:
            return start, value_start
        _, position = _decoder.raw_decode(text, value_start)
        index += 1


def _skip_separators(text: str, position: int) -> int:
    separators = _SEPARATORS.match(text, position)
    return separators.end() if separators else position

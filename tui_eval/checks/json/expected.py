"""Compare parsed JSON with a case's expected value. Types must match: true, 1 and "1" differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from tui_eval.checks.json.errors import (
    build_failure,
    build_missing_key_failure,
    build_type_failure,
    get_json_type,
)
from tui_eval.checks.json.parsing import (
    JsonPath,
    format_json_path,
    format_json_value,
    parse_json,
    to_exact_numbers,
)
from tui_eval.domain.case import Case
from tui_eval.domain.reply import Cause, Verdict
from tui_eval.domain.text import Json

# Sentinel for a missing key or item. None represents JSON null.
ABSENT: Any = object()


# Not frozen, for speed: one instance is created per field of every reply.
@dataclass(kw_only=True, slots=True)
class ComparedField:
    path: JsonPath
    expected: Any
    actual: Any

    @property
    def is_match(self) -> bool:
        if self.expected is ABSENT or self.actual is ABSENT:
            return False
        if get_json_type(self.expected) != get_json_type(self.actual):
            return False
        if isinstance(self.expected, dict):
            # Only an empty object is a leaf, and extra keys are allowed in any object.
            return True
        return bool(self.expected == self.actual)


def get_expected_value(case: Case, value: Any) -> Any:
    """Return `case.expected` for comparison with `value`.

    `expected: 42` is loaded as a string, so it is parsed as JSON unless `value` is a string too.
    """
    if not isinstance(case.expected, str):
        return to_exact_numbers(case.expected)
    if isinstance(value, str):
        return case.expected
    try:
        return parse_json(case.expected)
    except ValueError:
        return case.expected


def iter_compared_fields(
    expected: Any, actual: Any, path: JsonPath = ()
) -> Iterator[ComparedField]:
    """Pair each leaf of `expected` with that of `actual`. Extra items count; extra keys do not."""
    if isinstance(expected, dict) and expected:
        members = actual if isinstance(actual, dict) else {}
        for key, value in expected.items():
            member = members.get(key, ABSENT)
            yield from iter_compared_fields(value, member, path=(*path, key))
    elif isinstance(expected, list) and expected:
        items = actual if isinstance(actual, list) else []
        pairs = zip_longest(expected, items, fillvalue=ABSENT)
        for index, (value, item) in enumerate(pairs):
            yield from iter_compared_fields(value, item, path=(*path, index))
    else:
        yield ComparedField(path=path, expected=expected, actual=actual)


def format_field(value: Any) -> str:
    return "nothing" if value is ABSENT else format_json_value(value)


def find_shape_error(expected: Any, actual: Any, path: JsonPath = ()) -> Verdict | None:
    """Return a failure for the first key, object or array of `expected` that `actual` lacks."""
    if not isinstance(expected, dict | list):
        return None
    if get_json_type(expected) != get_json_type(actual):
        return build_type_failure(path, expected=get_json_type(expected), actual=actual)
    if isinstance(expected, dict):
        return _find_object_shape_error(expected, actual, path)
    # `find_value_error` reports a length mismatch.
    pairs = zip(expected, actual, strict=False)
    for index, (value, item) in enumerate(pairs):
        failure = find_shape_error(value, item, path=(*path, index))
        if failure:
            return failure
    return None


def _find_object_shape_error(expected: Json, actual: Json, path: JsonPath) -> Verdict | None:
    for key, value in expected.items():
        if key not in actual:
            unexpected = {name: item for name, item in actual.items() if name not in expected}
            return build_missing_key_failure(
                path,
                key=key,
                unexpected_keys=unexpected,
                key_with_same_value=_find_key_with_value(value, unexpected),
            )
        failure = find_shape_error(value, actual[key], path=(*path, key))
        if failure:
            return failure
    return None


def _find_key_with_value(expected: Any, members: Json) -> str:
    for key, actual in members.items():
        if all(field.is_match for field in iter_compared_fields(expected, actual)):
            return key
    return ""


def find_value_error(compared_fields: Iterable[ComparedField]) -> Verdict | None:
    """Return a failure for the first mismatched field. The shape must already be valid."""
    for field in compared_fields:
        if not field.is_match:
            return _build_field_failure(field)
    return None


def _build_field_failure(field: ComparedField) -> Verdict:
    problem = f"expected {format_field(field.expected)}, got {format_field(field.actual)}"
    if field.actual is ABSENT:
        # No `path`: the reply has no location to highlight.
        detail = f"{format_json_path(field.path)}: {problem}"
        return Verdict.failed("json", detail, Cause.WRONG_VALUE)
    expected_type = get_json_type(field.expected)
    if field.expected is not ABSENT and expected_type != get_json_type(field.actual):
        return build_type_failure(field.path, expected=expected_type, actual=field.actual)
    return build_failure(field.path, Cause.WRONG_VALUE, problem)

"""Build the verdicts for JSON shape errors, shared by schema and expected-value checks."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any

from tui_eval.checks.json.parsing import JsonPath, format_json_path, format_json_value
from tui_eval.domain.reply import Cause, Verdict

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    str: "string",
    list: "array",
    dict: "object",
}
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")
# `SequenceMatcher` takes quadratic time.
_MAX_COMPARED_LENGTH = 100
_SIMILARITY_THRESHOLD = 0.75


def get_json_type(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "number")


def build_failure(path: JsonPath, cause: Cause, problem: str) -> Verdict:
    return Verdict.failed("json", f"{format_json_path(path)}: {problem}", cause, path=list(path))


def build_type_failure(path: JsonPath, *, expected: str, actual: Any) -> Verdict:
    problem = f"expected {expected}, got {get_json_type(actual)} {format_json_value(actual)}"
    return build_failure(path, Cause.WRONG_TYPE, problem)


def build_missing_key_failure(
    path: JsonPath,
    *,
    key: str,
    unexpected_keys: Iterable[str],
    key_with_same_value: str = "",
) -> Verdict:
    """Build a failure for the missing `key`.

    The cause is `key_drift` if one of `unexpected_keys` is similar or `key_with_same_value` is set.
    """
    similar_keys = (other for other in unexpected_keys if _are_similar(other, key))
    substitute_key = next(similar_keys, key_with_same_value)
    if substitute_key:
        substitution = f"{format_json_value(substitute_key)} for {format_json_value(key)}"
        detail = f"{format_json_path(path)}: {substitution}"
        return Verdict.failed("json", detail, Cause.KEY_DRIFT, path=[*path, substitute_key])
    detail = f"{format_json_path([*path, key])} is missing"
    return Verdict.failed("json", detail, Cause.MISSING_KEY, path=list(path))


def _are_similar(first_key: str, second_key: str) -> bool:
    """Return whether one key contains all words of the other, or their spellings are close."""
    shorter_words, longer_words = sorted(
        [_split_words(first_key), _split_words(second_key)], key=len
    )
    if not shorter_words:
        return False
    if set(shorter_words).issubset(longer_words):
        return True
    matcher = SequenceMatcher(a="".join(shorter_words), b="".join(longer_words))
    return matcher.ratio() > _SIMILARITY_THRESHOLD


def _split_words(key: str) -> list[str]:
    """Split `lineItems` or `line_items` into ["line", "item"]."""
    spaced = _CAMEL_CASE_BOUNDARY.sub(" ", key[:_MAX_COMPARED_LENGTH])
    words = _WORD.findall(spaced.casefold())
    return [word.removesuffix("s") for word in words]

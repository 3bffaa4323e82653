"""Convert the assertions that compare or search text."""

import csv
import re
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.importers.suites.promptfoo.config import as_list
from tui_eval.importers.suites.promptfoo.nunjucks import format_value
from tui_eval.importers.suites.promptfoo.patterns import build_python_pattern, negate_pattern

_CONTAINS_TYPE_PATTERN = re.compile(r"(?P<ignore_case>i?)contains(?:-(?P<quantifier>any|all))?")
UNSUPPORTED_CHECK_MESSAGE = "tui-eval has no such check."


def require_string(value: Any) -> str:
    if value in (None, "") or isinstance(value, dict | list):
        raise InputError("'value' must be a non-empty string.")
    return format_value(value)


def _parse_string_list(value: Any) -> list[str]:
    if isinstance(value, str):
        cells = next(csv.reader([value.replace("\n", " ")], skipinitialspace=True), [])
        value = [cell.strip() for cell in cells if cell.strip()]
    return [require_string(item) for item in as_list(value) or [None]]


def _build_text_check(
    name: str,
    value: str | list[str],
    *,
    match_case: bool,
) -> Json:
    check: Json = {name: value}
    if match_case:
        check["match_case"] = True
    if name == "equals" or any(text != text.strip() for text in as_list(value)):
        check["keep_space"] = True
    return check


def build_check(kind: str, value: Any) -> Json:
    if match := _CONTAINS_TYPE_PATTERN.fullmatch(kind):
        match_case = not match["ignore_case"]
        if match["quantifier"]:
            name = f"contains_{match['quantifier']}"
            return _build_text_check(name, _parse_string_list(value), match_case=match_case)
        return _build_text_check("contains", require_string(value), match_case=match_case)
    if kind == "equals" and value is not None:
        return _build_text_check("equals", format_value(value), match_case=True)
    if kind == "regex":
        return {"regex": build_python_pattern(require_string(value), negated=False)}
    if kind == "starts-with":
        return {"regex": "^" + re.escape(require_string(value))}
    raise InputError(UNSUPPORTED_CHECK_MESSAGE)


def build_negated_check(kind: str, value: Any) -> Json:
    if match := _CONTAINS_TYPE_PATTERN.fullmatch(kind):
        if match["quantifier"] == "all":
            flags = "(?i)" if match["ignore_case"] else ""
            missing = [negate_pattern(re.escape(text)) for text in _parse_string_list(value)]
            return {"regex": flags + "|".join(missing)}
        forbidden = _parse_string_list(value) if match["quantifier"] else require_string(value)
        return _build_text_check(
            "not_contains",
            forbidden,
            match_case=not match["ignore_case"],
        )
    if kind == "equals":
        return {"regex": rf"^(?!{re.escape(require_string(value))}\Z)"}
    if kind == "regex":
        return {"regex": build_python_pattern(require_string(value), negated=True)}
    if kind == "starts-with":
        return {"regex": f"^(?!{re.escape(require_string(value))})"}
    raise InputError(UNSUPPORTED_CHECK_MESSAGE)

"""Read tests from a CSV file.

Columns that start with `__` are directives, and the rest are variables.
"""

import csv
import io
import re
from contextlib import suppress
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.importers.suites.promptfoo.config import is_code_file, is_file_reference

# A cell that does not match, such as "Note: ...", is the value of an `equals` assertion.
_ASSERTION_PATTERN = re.compile(
    r"""(?P<type> (?:not-)? (?:
            i?contains(?:-(?:all|any))? | (?:contains|is)-(?:html|json|sql|xml) | is-refusal
          | is-valid-[a-z-]+ | context-[a-z]+ | (?:agent|llm|search)-rubric | model-graded-[a-z]+
          | (?:answer|conversation)-relevance | trajectory:[a-z-]+ | trace-[a-z]+-[a-z]+
          | similar(?::(?:cosine|dot|euclidean))? | perplexity(?:-score)? | [bg]leu | classifier
          | cost | equals | factuality | finish-reason | g-eval | guardrails | javascript | latency
          | levenshtein | meteor | moderation | pi | python | regex | rouge-n | ruby | skill-used
          | starts-with | tool-call-f1 | webhook | word-count
        ))
        (?: \( (?P<threshold> \d+(?:\.\d+)? ) \) )?
        (?: : (?P<value> .* ) )?
    """,
    re.VERBOSE | re.DOTALL,
)
_LEGACY_TYPE_NAMES = {
    "fn": "javascript",
    "eval": "javascript",
    "grade": "llm-rubric",
}
_THRESHOLD_COLUMN_PATTERN = re.compile(r"__config:__expected(?P<number>[1-9]\d*)?:threshold")


def read_csv_tests(text: str) -> list[Json]:
    try:
        rows = list(csv.DictReader(io.StringIO(text, newline=""), restval=""))
    except csv.Error as error:
        raise InputError(f"it is not valid CSV ({error}).") from None
    if any(None in row for row in rows):
        raise InputError("a row has more cells than the header.")
    return [_parse_test_row(row) for row in rows]


def _parse_test_row(row: dict[str, str]) -> Json:
    test: Json = {
        "vars": {},
        "assert": [],
        "options": {},
    }
    thresholds = {}
    for heading, cell in row.items():
        key = heading.strip()
        if not key.startswith("__"):
            test["vars"][key] = cell
        elif not cell.strip():
            continue
        elif key.startswith("__expected"):
            test["assert"].append(_parse_assertion(cell.strip()))
        elif key in ("__prefix", "__suffix"):
            test["options"][key.removeprefix("__")] = cell
        elif key == "__threshold":
            test["threshold"] = _parse_number(cell)
        elif key in ("__description", "__providerOutput"):
            test[key.removeprefix("__")] = cell
        elif match := _THRESHOLD_COLUMN_PATTERN.fullmatch(key):
            thresholds[int(match["number"] or 1)] = _parse_number(cell)
        else:
            test[key] = cell
    _set_thresholds(test["assert"], thresholds)
    return test


def _set_thresholds(assertions: list[Json], thresholds: dict[int, Any]) -> None:
    for number, assertion in enumerate(assertions, start=1):
        if number in thresholds:
            assertion["threshold"] = thresholds[number]


def _parse_number(cell: str) -> Any:
    with suppress(ValueError):
        return float(cell)
    return cell


def _parse_assertion(cell: str) -> Json:
    name, colon, rest = cell.partition(":")
    if colon and name in _LEGACY_TYPE_NAMES:
        return {
            "type": _LEGACY_TYPE_NAMES[name],
            "value": rest.strip(),
        }
    if is_file_reference(cell) and is_code_file(cell):
        return {
            "type": "python" if ".py" in cell else "javascript",
            "value": cell,
        }
    match = _ASSERTION_PATTERN.fullmatch(cell)
    if match is None:
        return {
            "type": "equals",
            "value": cell,
        }
    assertion: Json = {"type": match["type"]}
    if match["value"]:
        assertion["value"] = match["value"].strip()
    if match["threshold"]:
        assertion["threshold"] = float(match["threshold"])
    return assertion

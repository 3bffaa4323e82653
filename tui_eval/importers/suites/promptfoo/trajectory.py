"""Convert the `trajectory:` assertions to checks of tool calls.

A required call becomes a `tool_sequence`. Unlike `tool_call`, two of those can match the same call,
and another invalid call does not fail them, as in promptfoo.
"""

from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.importers.suites.promptfoo.config import as_list, as_mapping
from tui_eval.importers.suites.promptfoo.counts import Bounds, read_bounds

_MAX_REQUIRED_CALL_COUNT = 100


def build_trajectory_checks(kind: str, value: Any, *, negated: bool) -> list[Json]:
    if kind == "trajectory:tool-sequence":
        return [_build_sequence_check(value, negated=negated)]
    if kind == "trajectory:tool-used" and not isinstance(value, dict):
        names = [_read_tool_name(entry) for entry in as_list(value) or [None]]
        if negated:
            return [{"not_tool_call": names}]
        return [{"tool_sequence": [name]} for name in names]
    fields = as_mapping(value, name="value")
    if kind == "trajectory:tool-used":
        bounds = read_bounds(fields, default_minimum=1)
        return _build_count_checks(_read_tool_name(fields), bounds, negated=negated)
    if kind == "trajectory:tool-args-match":
        return [_build_arguments_check(fields, negated=negated)]
    if kind == "trajectory:step-count" and fields.keys() & {"min", "max"}:
        name = _read_tool_name(fields) if fields.keys() & {"name", "pattern"} else ""
        return _build_count_checks(name, read_bounds(fields), negated=negated)
    raise InputError("tui-eval has no such check.")


def _read_tool_name(matcher: Any) -> str:
    name = matcher.get("pattern") or matcher.get("name") if isinstance(matcher, dict) else matcher
    if not isinstance(name, str) or not name:
        raise InputError("it names no tool.")
    if "*" in name or "?" in name:
        raise InputError("its tool's name has a wildcard.")
    return name


def _build_sequence_check(value: Any, *, negated: bool) -> Json:
    fields = value if isinstance(value, dict) else {"steps": value}
    names = [_read_tool_name(step) for step in as_list(fields.get("steps")) or [None]]
    check: Json = {"not_tool_sequence" if negated else "tool_sequence": names}
    return check | {"exact": True} if fields.get("mode") == "exact" else check


def _build_arguments_check(fields: Json, *, negated: bool) -> Json:
    arguments = fields.get("args", fields.get("arguments"))
    if not isinstance(arguments, dict):
        raise InputError("'args' must be a mapping.")
    if fields.get("mode", "partial") != "partial" or fields.keys() & {"defaults", "ignore"}:
        raise InputError("tui-eval matches arguments only partially, with none ignored.")
    call = {"name": _read_tool_name(fields), "arguments": arguments}
    return {"not_tool_call" if negated else "tool_sequence": [call]}


def _build_count_checks(name: str, bounds: Bounds, *, negated: bool) -> list[Json]:
    """Limit the calls of the tool `name`, or of all tools if it is empty."""
    (minimum, maximum), *other_ranges = bounds.list_ranges(negated=negated)
    if other_ranges or minimum > (_MAX_REQUIRED_CALL_COUNT if name else 0):
        raise InputError("tui-eval has no check for this range of counts.")
    checks: list[Json] = [{"tool_sequence": [name] * minimum}] if minimum else []
    if maximum is not None:
        checks.append({"max_tool_calls": maximum} | ({"tool": name} if name else {}))
    return checks

"""Validate and normalize the checks of tool calls when a suite is loaded."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from tui_eval.checks.json.parsing import format_json_path, to_exact_numbers
from tui_eval.checks.json.schema import find_type_mismatches
from tui_eval.checks.kind import LoadContext
from tui_eval.checks.kinds.tools import NO_CALL, build_parameters_schema, describe_argument_mismatch
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.text import Json, format_count, format_preview, to_json

# Text with one of these is a list, a call or a template, and not a tool's name.
_NON_NAME_CHARACTER = re.compile(r"[,;|\n(\[{>]")
# An undeclared name that is this similar to a declared one is taken as a misspelling.
_MISSPELLING_CUTOFF = 0.8


def validate_tool_call(check: Json, context: LoadContext) -> list[Json]:
    value = check["tool_call"]
    names = [tool["name"] for tool in context.tools]
    is_no_call = isinstance(value, str) and value.lower() == NO_CALL and value not in names
    stored_check = {"tool_call": NO_CALL if is_no_call else _normalize_call(value, context)}
    return _reject_contradictions([stored_check], context)


def validate_tool_sequence(check: Json, context: LoadContext) -> list[Json]:
    calls = _normalize_calls(check, "tool_sequence", context)
    if not calls and not check.get("exact"):
        raise InputError(
            "'tool_sequence' is empty, so every reply would pass. "
            "To allow no call, add 'exact: true'."
        )
    return _reject_contradictions([check | {"tool_sequence": calls}], context)


def validate_not_tool_sequence(check: Json, context: LoadContext) -> list[Json]:
    names = [_normalize_call(name, context)["name"] for name in check["not_tool_sequence"]]
    return [check | {"not_tool_sequence": names}]


def validate_not_tool_call(check: Json, context: LoadContext) -> list[Json]:
    """Expand a list into one check per call."""
    calls = _normalize_calls(check, "not_tool_call", context)
    return _reject_contradictions([{"not_tool_call": call} for call in calls], context)


def validate_max_tool_calls(check: Json, context: LoadContext) -> list[Json]:
    text = str(check["max_tool_calls"]).strip().removesuffix(".0")
    if not re.fullmatch(r"[0-9]{1,9}", text):
        preview = format_preview(text)
        raise InputError(f"'max_tool_calls' must be an integer of at least 0, got '{preview}'.")
    stored_check: Json = {"max_tool_calls": int(text)}
    if "tool" in check:
        stored_check["tool"] = _normalize_call(check["tool"], context)["name"]
    return _reject_contradictions([stored_check], context)


def describe_required_tool(checks: Sequence[Json]) -> str:
    """Describe the first tool that `checks` need, as in "tool 'refund' for 'tool_call'", or ""."""
    for check in checks:
        for kind, value in check.items():
            if kind in ("tool_call", "not_tool_call") and value != NO_CALL:
                return f"tool '{value['name']}' for '{kind}'"
            if kind in ("tool_sequence", "not_tool_sequence", "max_tool_calls"):
                return f"tools for '{kind}'"
    return ""


def _normalize_calls(check: Json, kind: str, context: LoadContext) -> list[Json]:
    entries = check[kind] if isinstance(check[kind], list) else [check[kind]]
    is_forbidden = kind == "not_tool_call"
    calls = [_normalize_call(entry, context, is_forbidden=is_forbidden) for entry in entries]
    parameters_by_name = {tool["name"]: tool.get("parameters", {}) for tool in context.tools}
    for call in calls:
        parameters = parameters_by_name.get(call["name"], {})
        check_arguments(call.get("arguments", {}), parameters, subject=f"the call '{call['name']}'")
    return calls


def _normalize_call(entry: Any, context: LoadContext, *, is_forbidden: bool = False) -> Json:
    """Return `entry`, a tool's name or a mapping, as a mapping whose cells have their types."""
    call = {"name": entry.strip()} if isinstance(entry, str) else entry
    # An entry from a dataset's cell has not been validated by the suite's schema.
    if not _is_call_mapping(call):
        raise InputError(
            "expected a tool's name, or a mapping with 'name' and 'arguments', "
            f"got {format_preview(to_json(entry))}."
        )
    tools = {tool["name"]: tool for tool in context.tools}
    name = call["name"]
    if name not in tools:
        _check_undeclared_name(name, list(tools), is_forbidden=is_forbidden)
    if "arguments" not in call:
        return dict(call)
    schema = build_parameters_schema(tools.get(name, {}))
    return {**call, "arguments": context.coerce_cells(call["arguments"], schema)}


def _is_call_mapping(call: Any) -> bool:
    if not isinstance(call, dict) or call.keys() - {"arguments"} != {"name"}:
        return False
    return isinstance(call["name"], str) and isinstance(call.get("arguments", {}), dict)


def _check_undeclared_name(name: str, declared_names: list[str], *, is_forbidden: bool) -> None:
    """An application has tools of its own, and a model can call a tool that it was not given."""
    lowercase_names = [declared_name.lower() for declared_name in declared_names]
    is_misspelled = get_close_matches(name.lower(), lowercase_names, cutoff=_MISSPELLING_CUTOFF)
    if declared_names and (is_misspelled or not is_forbidden):
        hint = format_suggestion(name, declared_names)
        raise InputError(f"the case has no tool '{name}'. {hint}")
    if not name.strip() or _NON_NAME_CHARACTER.search(name):
        raise InputError(
            f"'{format_preview(name)}' is not the name of one tool. For several, write a list."
        )


def check_arguments(arguments: Json, parameters: Json, *, subject: str) -> None:
    """Reject `arguments` that no valid call contains, since they would never match."""
    names = parameters.get("properties")
    for name in arguments:
        if names and name not in names:
            hint = format_suggestion(name, names)
            raise InputError(f"{subject} has '{name}', which is not a parameter. {hint}")
    schema = build_parameters_schema({"parameters": parameters})
    for path in find_type_mismatches(schema, to_exact_numbers(arguments)):
        raise InputError(f"in {subject}, {format_json_path(path)} does not fit 'parameters'.")


def _reject_contradictions(new_checks: list[Json], context: LoadContext) -> list[Json]:
    """Return `new_checks`, unless no reply could pass them together with the preceding checks."""
    if contradiction := _find_contradiction([*context.previous_checks, *new_checks]):
        raise InputError(f"this case has {contradiction}, so no reply could pass. Remove one.")
    return new_checks


def _list_values(checks: Sequence[Json], kind: str) -> list[Any]:
    return [check[kind] for check in checks if kind in check]


def _find_contradiction(checks: Sequence[Json]) -> str:
    tool_calls = _list_values(checks, "tool_call")
    # Within one of these lists, each entry needs a call of its own.
    required_lists = [
        [call for call in tool_calls if call != NO_CALL],
        *_list_values(checks, "tool_sequence"),
    ]
    for required_calls in filter(None, required_lists):
        if NO_CALL in tool_calls:
            return "both 'tool_call: none' and a tool that must be called"
        for check in checks:
            count = sum(check.get("tool") in (None, call["name"]) for call in required_calls)
            if check.get("max_tool_calls", count) < count:
                calls = format_count(count, "required call")
                return f"both 'max_tool_calls: {check['max_tool_calls']}' and {calls}"
        for forbidden_call in _list_values(checks, "not_tool_call"):
            if any(_contains_call(call, forbidden_call) for call in required_calls):
                return f"a call of {forbidden_call['name']} that is both required and forbidden"
        for check in checks:
            if check.get("exact") and "tool_sequence" in check:
                for name in _count_names(required_calls) - _count_names(check["tool_sequence"]):
                    return f"a required call of {name} that its exact 'tool_sequence' lacks"
    return ""


def _contains_call(call: Json, other: Json) -> bool:
    arguments = to_exact_numbers(call.get("arguments", {}))
    return call["name"] == other["name"] and not describe_argument_mismatch(other, arguments)


def _count_names(calls: Sequence[Json]) -> Counter[str]:
    return Counter(call["name"] for call in calls)

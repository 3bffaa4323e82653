"""Parse and match tool calls, and run the `tool_call` check."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tui_eval.checks.json import parsing
from tui_eval.checks.json.expected import find_shape_error, find_value_error, iter_compared_fields
from tui_eval.checks.json.schema import build_schema_text, find_schema_error
from tui_eval.checks.kind import ReplyToCheck
from tui_eval.domain.message import ToolCall
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json

NO_CALL = "none"


class ParsedCall(NamedTuple):
    name: str
    arguments: Any = None
    # The reason that the call is invalid. Empty for a valid call.
    error: str = ""
    # As in `ToolUse`.
    step_number: int = 1


def run_all(checks: Sequence[Json], reply: ReplyToCheck) -> list[Verdict]:
    """Return one verdict per check, plus one for an uncorrected invalid call that none reports."""
    expected_calls = [check["tool_call"] for check in checks]
    if NO_CALL in expected_calls:
        return [_build_no_call_verdict(reply)] * len(checks)
    calls = parse_reply_calls(reply)
    candidates = [_list_matching_indexes(expected_call, calls) for expected_call in expected_calls]
    check_by_call = _assign_calls(candidates)
    invalid_calls = [call for call in calls if call.error and not _is_corrected(call, calls, reply)]
    unmatched_calls = [
        call
        for index, call in enumerate(calls)
        if index not in check_by_call and (not call.error or call in invalid_calls)
    ]

    verdicts = []
    for index, expected_call in enumerate(expected_calls):
        if index in check_by_call.values():
            verdicts.append(Verdict.ok("tool_call"))
        else:
            detail = _explain_unmatched(expected_call, reply, unmatched_calls=unmatched_calls)
            verdicts.append(Verdict.failed("tool_call", detail))

    for call in invalid_calls[:1]:
        detail = reply.prefix_step(call.step_number, call.error)
        if all(verdict.detail != detail for verdict in verdicts):
            verdicts.append(Verdict.failed("tool_call", detail))
    return verdicts


def _is_corrected(call: ParsedCall, calls: Sequence[ParsedCall], reply: ReplyToCheck) -> bool:
    """Return whether a later step has a valid call of the same tool, or of any if it is unknown."""
    tools = reply.case.tools
    is_unknown = tools and all(tool["name"] != call.name for tool in tools)
    return any(
        other.step_number > call.step_number and (is_unknown or other.name == call.name)
        for other in calls
        if not other.error
    )


def _build_no_call_verdict(reply: ReplyToCheck) -> Verdict:
    uses = reply.transcript.tool_uses
    if not uses:
        return Verdict.ok("tool_call")
    step_number = uses[0].step_number
    called = ", ".join(use.call.name for use in uses if use.step_number == step_number)
    detail = f"called {called}, but no tool should be called"
    return Verdict.failed("tool_call", reply.prefix_step(step_number, detail))


def build_parameters_schema(tool: Json) -> str:
    return build_schema_text(tool.get("parameters", {}), files={})


def parse_reply_calls(reply: ReplyToCheck) -> list[ParsedCall]:
    """Parse the calls of every step, in order."""
    case = reply.case
    calls = []
    for step_number, completion in enumerate(reply.transcript.model_completions, start=1):
        for call in completion.tool_calls:
            # In a case with no tools, the calls are an application's own.
            parsed_call = parse_call(call, case.tools or [{"name": call.name}])
            if completion.truncated:
                # A call that was truncated before its arguments looks like one with none.
                if call is completion.tool_calls[-1] and call.arguments.strip() in ("", "{}"):
                    error = f"the token cap truncated {call.name} before its arguments"
                    parsed_call = ParsedCall(call.name, error=error)
                elif call.name in case.tool_handlers:
                    error = f"{call.name} was not run, since the token cap truncated the step"
                    parsed_call = ParsedCall(call.name, error=error)
            calls.append(parsed_call._replace(step_number=step_number))
    return calls


def parse_call(call: ToolCall, tools: Sequence[Json]) -> ParsedCall:
    name = call.name
    tool = next((tool for tool in tools if tool["name"] == name), None)
    if tool is None:
        return ParsedCall(name, error=f"called {name}, which is not one of the case's tools")
    try:
        arguments = parsing.parse_json(call.arguments or "{}")
    except ValueError as error:
        return ParsedCall(name, error=f"the arguments of {name} are not JSON: {error}")
    failure = find_schema_error(build_parameters_schema(tool), arguments)
    # Arguments must be an object, even if the tool's schema does not require it.
    failure = failure or find_shape_error(expected={}, actual=arguments)
    if failure:
        return ParsedCall(name, error=f"{name}: {failure.detail}")
    return ParsedCall(name, arguments=arguments)


def _list_matching_indexes(expected_call: Json, calls: Sequence[ParsedCall]) -> list[int]:
    return [index for index, call in enumerate(calls) if not describe_mismatch(expected_call, call)]


def describe_mismatch(expected_call: Json, call: ParsedCall) -> str:
    """Return how `call` differs from `expected_call`, or "" if it matches."""
    if call.name != expected_call["name"]:
        return f"called {call.name}, not {expected_call['name']}"
    return call.error or describe_argument_mismatch(expected_call, call.arguments)


def describe_argument_mismatch(expected_call: Json, arguments: Any) -> str:
    """Return the first argument of `expected_call` that `arguments` lacks, or "" if none."""
    expected = parsing.to_exact_numbers(expected_call.get("arguments", {}))
    failure = find_shape_error(expected, arguments)
    failure = failure or find_value_error(iter_compared_fields(expected, arguments))
    return f"{expected_call['name']}: {failure.detail}" if failure else ""


def _assign_calls(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """Compute a maximum bipartite matching of checks to calls (Kuhn's algorithm).

    `candidates[i]` lists the call indexes that satisfy check i. Return the check index by call
    index.
    """
    check_by_call: dict[int, int] = {}

    def try_assign(check: int, visited: set[int]) -> bool:
        for call in candidates[check]:
            if call in visited:
                continue
            visited.add(call)
            # An assigned call is available if its check can be reassigned to another call.
            if call not in check_by_call or try_assign(check_by_call[call], visited):
                check_by_call[call] = check
                return True
        return False

    for check in range(len(candidates)):
        try_assign(check, visited=set())
    return check_by_call


def _explain_unmatched(
    expected_call: Json, reply: ReplyToCheck, *, unmatched_calls: Sequence[ParsedCall]
) -> str:
    name = expected_call["name"]
    for call in unmatched_calls:
        if call.name == name:
            return reply.prefix_step(call.step_number, describe_mismatch(expected_call, call))
    called_names = [use.call.name for use in reply.transcript.tool_uses]
    if name in called_names:
        return f"too few calls of {name}: each check needs a call of its own"
    called = ", ".join(called_names) or "no tool"
    return f"called {called}, not {name}"

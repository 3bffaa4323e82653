"""The checks of the order and the number of tool calls, which cover every step."""

from collections.abc import Sequence

from tui_eval.checks.json import parsing
from tui_eval.checks.json.expected import iter_compared_fields
from tui_eval.checks.kind import ReplyToCheck
from tui_eval.checks.kinds.tools import ParsedCall, describe_mismatch, parse_reply_calls
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json, format_count, format_preview, parse_json_or_text, to_string


def run_tool_sequence(check: Json, reply: ReplyToCheck) -> Verdict:
    """Parallel calls count in the order in which they were written, which is how they are run."""
    find_mismatch = _find_exact_mismatch if check.get("exact") else _find_subsequence_mismatch
    detail = find_mismatch(check["tool_sequence"], parse_reply_calls(reply), reply)
    return Verdict.failed("tool_sequence", detail) if detail else Verdict.ok("tool_sequence")


def run_not_tool_sequence(check: Json, reply: ReplyToCheck) -> Verdict:
    """An attempt counts, even if the call is invalid or was not run."""
    forbidden_names = check["not_tool_sequence"]
    names = [use.call.name for use in reply.transcript.tool_uses]
    remaining_names = iter(names)
    is_subsequence = all(name in remaining_names for name in forbidden_names)
    if names == forbidden_names or (is_subsequence and not check.get("exact")):
        detail = f"called {', then '.join(forbidden_names)}, which is forbidden"
        return Verdict.failed("not_tool_sequence", detail)
    return Verdict.ok("not_tool_sequence")


def _find_exact_mismatch(
    expected_calls: Sequence[Json], calls: Sequence[ParsedCall], reply: ReplyToCheck
) -> str:
    for expected_call, call in zip(expected_calls, calls, strict=False):
        if mismatch := describe_mismatch(expected_call, call):
            return f"step {call.step_number}: {mismatch}"
    if len(calls) > len(expected_calls):
        call = calls[len(expected_calls)]
        return f"step {call.step_number}: called {call.name}, but no more calls were expected"
    if len(calls) < len(expected_calls):
        return _describe_missing_call(expected_calls, len(calls), reply)
    return ""


def _find_subsequence_mismatch(
    expected_calls: Sequence[Json], calls: Sequence[ParsedCall], reply: ReplyToCheck
) -> str:
    matched_indexes: list[int] = []
    for index, call in enumerate(calls):
        position = len(matched_indexes)
        if position < len(expected_calls) and not describe_mismatch(expected_calls[position], call):
            matched_indexes.append(index)
    position = len(matched_indexes)
    if position == len(expected_calls):
        return ""
    expected_call = expected_calls[position]
    start = matched_indexes[-1] + 1 if matched_indexes else 0
    for call in reversed(calls[start:]):
        if call.name == expected_call["name"]:
            return f"step {call.step_number}: {describe_mismatch(expected_call, call)}"
    for index, call in enumerate(calls[:start]):
        if index not in matched_indexes and not describe_mismatch(expected_call, call):
            previous_name = calls[start - 1].name
            return f"step {call.step_number}: called {call.name} before {previous_name}, not after"
    return _describe_missing_call(expected_calls, position, reply)


def _describe_missing_call(
    expected_calls: Sequence[Json], position: int, reply: ReplyToCheck
) -> str:
    last_step_number = len(reply.transcript.model_completions)
    detail = f"step {last_step_number}: ended with no call of {expected_calls[position]['name']}"
    return f"{detail} after {expected_calls[position - 1]['name']}" if position else detail


def run_not_tool_call(check: Json, reply: ReplyToCheck) -> Verdict:
    """An attempt counts, even if the call is invalid or was not run."""
    forbidden_call = check["not_tool_call"]
    for step_number, call, _ in reply.transcript.tool_uses:
        if call.name == forbidden_call["name"] and _may_contain(call.arguments, forbidden_call):
            # Reformat the JSON, whose whitespace would identify the model to a blind grader.
            arguments = format_preview(to_string(parse_json_or_text(call.arguments)))
            detail = f"step {step_number}: called {call.name}({arguments}), which is forbidden"
            return Verdict.failed("not_tool_call", detail)
    return Verdict.ok("not_tool_call")


def _may_contain(arguments_text: str, forbidden_call: Json) -> bool:
    """Return False only if `arguments_text` is known to lack a forbidden argument."""
    try:
        arguments = parsing.parse_json(arguments_text or "{}")
    except ValueError:
        return True
    if not isinstance(arguments, dict):
        return True
    forbidden_arguments = parsing.to_exact_numbers(forbidden_call.get("arguments", {}))
    # A call with "881" in place of 881 is the same attempt.
    return all(
        field.is_match or str(field.expected) == str(field.actual)
        for field in iter_compared_fields(forbidden_arguments, arguments)
    )


def run_max_tool_calls(check: Json, reply: ReplyToCheck) -> Verdict:
    limit = check["max_tool_calls"]
    uses = reply.transcript.tool_uses
    if "tool" in check:
        uses = [use for use in uses if use.call.name == check["tool"]]
    if len(uses) <= limit:
        return Verdict.ok("max_tool_calls")
    step_number, call, _ = uses[limit]
    total = format_count(len(uses), "tool call")
    detail = f"step {step_number}: {call.name} is over the limit of {limit:,}, with {total} in all"
    return Verdict.failed("max_tool_calls", detail)

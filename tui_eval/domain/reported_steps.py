"""Parse a transcript that was made elsewhere: by the user's application, or in an imported file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import Message, TextPart, ToolCall
from tui_eval.domain.text import Json, format_preview, to_json, to_string
from tui_eval.domain.transcript import Step, StepKind, find_answer_index

_ROLES = ("assistant", "tool", "user")
_NATIVE_PART_TYPES = ("tool_use", "tool_result", "tool-call", "tool-result")


def parse_context(context: Any) -> list[Step]:
    """Parse a list of passages. A passage that is not a string is kept as JSON."""
    if not isinstance(context, list):
        preview = format_preview(to_json(context))
        raise InputError(f"'context' must be a list of passages, got {preview}.")
    return [Step.from_text(StepKind.CONTEXT, to_string(passage)) for passage in context]


def prepend_context(context: Any, steps: list[Step]) -> list[Step]:
    """Put the passages of `context` before `steps`, except those that a later turn already has."""
    passages = parse_context(context)
    later_passages = [step for step in steps if step.kind is StepKind.CONTEXT]
    if later_passages and passages[-len(later_passages) :] == later_passages:
        del passages[-len(later_passages) :]
    return passages + steps


def parse_transcript(messages: Any) -> list[Step]:
    """Parse messages in chat completions form. Tool results are put in the order of their calls."""
    if not isinstance(messages, list):
        preview = format_preview(to_json(messages))
        raise InputError(f"'transcript' must be a list of messages, got {preview}.")
    steps: list[Step] = []
    # The ids of the last assistant message's calls, and their results by index.
    call_ids: list[str] = []
    results: dict[int, Step] = {}
    for index, fields in enumerate(messages):
        location = f"transcript[{index}]"
        if not isinstance(fields, dict) or fields.get("role") not in _ROLES:
            raise InputError(f"{location} must be a message with the role assistant, tool or user.")
        message = Message(fields)
        if _has_native_tool_use(fields):
            raise InputError(
                f"{location} has a tool call or result in another API's form. "
                "Expected 'tool_calls', and messages with the role tool."
            )
        text = _get_text(message)
        if message.role == "tool":
            call_index = _find_call_index(message.tool_call_id, call_ids, results, location)
            passed = False if fields.get("is_error") else None
            results[call_index] = Step.from_text(StepKind.TOOL, text, passed=passed)
            continue
        steps += _order_results(results)
        results = {}
        calls = [call for call in message.tool_calls if isinstance(call, ToolCall)]
        if len(calls) != len(message.tool_calls):
            raise InputError(f"{location} has a tool call with no 'function' that has a 'name'.")
        # `Message` reads empty arguments as {}, which would change the reply hash of an export.
        calls = [
            replace(call, arguments="") if raw["function"].get("arguments") == "" else call
            for call, raw in zip(calls, fields.get("tool_calls") or [], strict=True)
        ]
        call_ids = [call.id for call in calls]
        if message.role == "user":
            steps.append(Step.from_text(StepKind.USER, text))
            steps += parse_context(fields.get("context") or [])
        else:
            reasoning = to_string(fields.get("reasoning_content") or "")
            steps.append(Step(Completion(output=text, reasoning=reasoning, tool_calls=calls)))
    return steps + _order_results(results)


def _has_native_tool_use(fields: Json) -> bool:
    """Read as text, such a call would be hidden from the checks of tool calls."""
    content = fields.get("content")
    parts = content if isinstance(content, list) and fields["role"] != "tool" else []
    types = [part.get("type") for part in parts if isinstance(part, dict)]
    return bool(fields.get("function_call")) or any(name in _NATIVE_PART_TYPES for name in types)


def _get_text(message: Message) -> str:
    content = message.fields.get("content")
    parts = message.content
    texts = [part.text for part in parts if isinstance(part, TextPart)]
    if content is None or (texts and len(texts) == len(parts)):
        return "\n".join(texts)
    # Such as a tool's result that is a number, a list or an object.
    return to_string(content)


def _find_call_index(
    call_id: str, call_ids: list[str], results: dict[int, Step], location: str
) -> int:
    """Return the first unanswered call with this id. If either has no id, the order decides."""
    for index, candidate in enumerate(call_ids):
        if index not in results and (candidate == str(call_id) or not (candidate and call_id)):
            return index
    raise InputError(f"{location} is a tool result, but no call before it is waiting for one.")


def _order_results(results: dict[int, Step]) -> list[Step]:
    """A call with no result gets an empty one if a later call has a result."""
    empty_result = Step.from_text(StepKind.TOOL, "")
    return [results.get(index, empty_result) for index in range(max(results, default=-1) + 1)]


def merge_answer(steps: Sequence[Step], completion: Completion) -> list[Step]:
    """Return reported `steps` with `completion`, which has the output and the whole reply's usage.

    It replaces their final answer if that has the same text, and otherwise follows them.
    """
    merged = list(steps)
    if completion.error is None and any(step.kind is StepKind.MODEL for step in steps):
        index = find_answer_index(steps)
        reported = steps[index].completion
        if reported.answer.strip() == completion.answer.strip():
            merged[index] = Step(
                replace(
                    completion,
                    tool_calls=reported.tool_calls or completion.tool_calls,
                    reasoning=completion.reasoning or reported.reasoning,
                )
            )
            return merged
    return [*merged, Step(completion)]

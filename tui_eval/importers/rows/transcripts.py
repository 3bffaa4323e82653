"""Read a row's 'transcript' and 'context' columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from tui_eval.checks.answer import ends_conversation
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import SYSTEM_ROLES, Message, serialize_messages
from tui_eval.domain.reported_steps import (
    merge_answer,
    parse_context,
    parse_transcript,
    prepend_context,
)
from tui_eval.domain.text import Json, format_preview
from tui_eval.domain.transcript import Step, StepKind, Transcript, find_answer_index
from tui_eval.formats.cells import is_reformatted
from tui_eval.formats.conversations import parse_json_in_cell
from tui_eval.importers.rows.conversations import (
    build_input_columns,
    flatten_messages,
    get_content_text,
    read_input,
)
from tui_eval.importers.rows.fields import Fields

# A passage that starts with a citation such as [1] is not a list.
_LIST_PREFIX = re.compile(r"""\s* \[ \s* ["'{\]]""", re.VERBOSE)
# NumPy prints an array without commas, which Python would parse as one concatenated string.
_STRING_LITERAL = re.compile(r""" '(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" """, re.VERBOSE)
_STRING_ARRAY = re.compile(rf"\[ \s* (?: (?:{_STRING_LITERAL.pattern}) \s* )++ \]", re.VERBOSE)


def read_transcript(fields: Fields, completion: Completion) -> Transcript:
    """Combine the row's steps with `completion`, which has its output and its usage."""
    if "transcript" not in fields.values and "context" not in fields.values:
        return Transcript.from_completion(completion)
    steps = _parse_steps(_read_list(fields, "transcript"))
    steps = prepend_context(_read_list(fields, "context"), steps)
    has_output = fields.values.get("output") is not None
    if any(step.kind is StepKind.MODEL for step in steps):
        answer = steps[find_answer_index(steps)].completion.output
        is_same_text = not has_output or is_reformatted(answer, displayed=completion.output)
        if is_same_text and completion.error is None:
            completion = replace(completion, output=answer)
    elif not (has_output or completion.tool_calls or completion.error):
        raise InputError("'output' is missing, and 'transcript' has no assistant message.")
    return Transcript(tuple(merge_answer(steps, completion)))


def _parse_steps(messages: Any) -> list[Step]:
    """Parse `messages`, with the latency and cost of each turn of a simulated user."""
    steps = parse_transcript(messages)
    user_messages = (Fields(message) for message in messages if message["role"] == "user")
    for index, step in enumerate(steps):
        if step.kind is StepKind.USER:
            message = next(user_messages)
            completion = replace(
                step.completion,
                latency_s=message.read_number("latency_s"),
                cost_usd=message.read_number("cost_usd"),
            )
            steps[index] = step._replace(completion=completion)
    return steps


def check_turns(transcript: Transcript, case: Case) -> None:
    """Raise InputError unless `transcript` answers the `turns` of `case`, or had to end early."""
    user_steps = [step for step in transcript.steps if step.kind is StepKind.USER]
    turns = [step.completion.output for step in user_steps if step.completion.output]
    for number, (expected, actual) in enumerate(zip_longest(case.turns, turns), start=2):
        if actual is None:
            if not ends_conversation(transcript.completion):
                raise InputError(f"'transcript' lacks turn {number} of the case '{case.id}'.")
        elif expected is None:
            if case.turns and not case.simulated_user:
                raise InputError(f"'transcript' has a turn {number}, but '{case.id}' has none.")
        elif actual.split() != expected.split():
            raise InputError(
                f"turn {number} in 'transcript' is '{format_preview(actual)}', but that of the "
                f"case '{case.id}' is '{format_preview(expected)}'."
            )
    if case.turns and transcript.steps[-1] in user_steps[: len(case.turns)]:
        raise InputError("'transcript' has no reply to its last turn.")


def has_same_steps(fields: Fields, stored: Transcript, case: Case) -> bool:
    """Return whether the row's 'transcript' and 'context', where it has them, equal `stored`."""
    if "context" in fields.values:
        passages = parse_context(_read_list(fields, "context"))
        if [passage.completion.output for passage in passages] != stored.context:
            return False
    messages = stored.serialize_messages()
    if not fields.has_value("transcript"):
        return "transcript" not in fields.values or len(messages) <= 1
    fields = separate_case_messages(fields, suite_case=case)
    transcript = read_transcript(fields, Completion(output=fields.get_text("output")))
    return transcript.serialize_messages() == messages


def _read_list(fields: Fields, name: str) -> Any:
    """Return a column's JSON value. A 'context' of plain text is one passage."""
    if not fields.has_value(name):
        return []
    value = fields.values[name]
    if not isinstance(value, str):
        return value
    if name == "context" and not _LIST_PREFIX.match(value):
        return [value]
    if _STRING_ARRAY.fullmatch(value.strip()):
        value = f"[{', '.join(_STRING_LITERAL.findall(value))}]"
    try:
        return parse_json_in_cell(value)
    except ValueError:
        raise InputError(
            f"'{name}' must be a JSON list, got '{format_preview(value)}' "
            f"({len(value)} characters). To leave it out, add --map {name}=."
        ) from None


def separate_case_messages(fields: Fields, *, suite_case: Case | None) -> Fields:
    """Remove the case's own messages from the start of 'transcript'.

    Without `suite_case`, a system prompt there moves to the case, and so do the opening user
    messages if the row has no prompt. With it, the suite decides what graders see.
    """
    transcript = _read_list(fields, "transcript")
    if fields.get_text("input_id") or not isinstance(transcript, list):
        # An export never repeats them, and `parse_transcript` reports a value of the wrong type.
        return fields
    system, transcript = _split_by_role(transcript, SYSTEM_ROLES)
    values = fields.values.copy()
    has_prompt = fields.get_text("prompt") or fields.get_text("input")
    if suite_case and fields.get_text("prompt").split() in ([], suite_case.prompt.split()):
        messages = serialize_messages(suite_case.messages)
    elif has_prompt:
        messages = serialize_messages(read_input(fields)["messages"])
    else:
        messages = flatten_messages(_split_by_role(transcript, ("user",))[0])
    case_system, case_turns = _split_by_role(messages, SYSTEM_ROLES)
    values["transcript"] = transcript[_count_repeated_messages(case_turns, transcript) :]
    if suite_case:
        return Fields(values)
    if system and case_system and _normalize_messages(system) != _normalize_messages(case_system):
        raise InputError("'transcript' starts with another system prompt than the case's own.")
    added_system = [] if case_system else flatten_messages(system)
    if added_system or (messages and not has_prompt):
        columns = build_input_columns([*added_system, *messages])
        full_input = columns["input"] | (fields.read_json("input", dict) or {})
        values |= columns | {"input": full_input | {"messages": columns["input"]["messages"]}}
    return Fields(values)


def _split_by_role(messages: list[Any], roles: Sequence[str]) -> tuple[list[Json], list[Any]]:
    """Return the leading messages that have one of `roles`, and the remaining ones."""
    for index, message in enumerate(messages):
        if not isinstance(message, dict) or message.get("role") not in roles:
            return messages[:index], messages[index:]
    return messages, []


def _count_repeated_messages(case_turns: list[Json], transcript: list[Any]) -> int:
    """Return the length of the longest suffix of `case_turns` that `transcript` starts with."""
    expected = _normalize_messages(case_turns)
    actual = _normalize_messages(transcript[: len(case_turns)])
    counts = range(len(case_turns), 0, -1)
    return next((count for count in counts if expected[-count:] == actual[:count]), 0)


def _normalize_messages(messages: list[Any]) -> list[Any]:
    """Reduce each message to its role, words and tool calls, for comparison."""
    normalized = []
    for message in messages:
        fields = message if isinstance(message, dict) else {}
        words = str(get_content_text(fields.get("content")) or "").split()
        normalized.append((fields.get("role"), words, Message(fields).tool_calls))
    return normalized

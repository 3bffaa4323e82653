"""The text checks: `equals`, `contains`, `contains_any`, `contains_all` and `not_contains`."""

import json
import re
from typing import Any

from tui_eval.checks.json.parsing import format_json_value
from tui_eval.checks.kind import LoadContext, ReplyToCheck
from tui_eval.checks.kinds.normalization import TextMatcher
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json, format_preview, join_truncated, to_json

# Longer than a message can display. Avoids JSON-encoding an entire long reply.
_MAX_QUOTED_LENGTH = 200
LIST_SEPARATOR = re.compile(r"[,;|\n，、；،]")


def validate_equals(check: Json, context: LoadContext) -> list[Json]:
    if not isinstance(check["equals"], list):
        return [check]
    choices = _parse_string_list(check, "equals")
    if not choices:
        raise InputError("'equals' has an empty list, so no reply could pass.")
    return [check | {"equals": choices}]


def run_equals(check: Json, reply: ReplyToCheck) -> Verdict:
    expected_value = check["equals"]
    is_list = isinstance(expected_value, list)
    choices = expected_value if is_list else [expected_value]
    for choice in choices:
        if _build_matcher(choice, check).equals(reply.answer_text):
            return Verdict.ok("equals")
    expected = f"one of {_format_values(choices)}" if is_list else format_json_value(expected_value)
    actual = format_json_value(reply.answer_text[:_MAX_QUOTED_LENGTH])
    return Verdict.failed("equals", f"expected {expected}, got {actual}")


def expects_empty_text(check: Json) -> bool:
    expected_value = check["equals"]
    return isinstance(expected_value, str) and not expected_value.strip()


def validate_contains(check: Json, context: LoadContext) -> list[Json]:
    expected_value = check["contains"]
    if isinstance(expected_value, list):
        raise InputError(
            f"'contains' has the list {_format_json_preview(expected_value)}, "
            "which could mean any or all of them. Write 'contains_any' or 'contains_all'."
        )
    _reject_empty(expected_value, check, name="contains")
    return [check]


def run_contains(check: Json, reply: ReplyToCheck) -> Verdict:
    expected_value = check["contains"]
    if _build_matcher(expected_value, check).occurs_in(reply.answer_text):
        return Verdict.ok("contains")
    return Verdict.failed("contains", f"{format_json_value(expected_value)} is not in the reply")


def run_contains_any(check: Json, reply: ReplyToCheck) -> Verdict:
    choices = check["contains_any"]
    if any(_build_matcher(choice, check).occurs_in(reply.answer_text) for choice in choices):
        return Verdict.ok("contains_any")
    return Verdict.failed("contains_any", f"the reply has none of {_format_values(choices)}")


def run_contains_all(check: Json, reply: ReplyToCheck) -> Verdict:
    texts = check["contains_all"]
    missing = [
        text for text in texts if not _build_matcher(text, check).occurs_in(reply.answer_text)
    ]
    if not missing:
        return Verdict.ok("contains_all")
    return Verdict.failed("contains_all", f"the reply lacks {_format_values(missing)}")


def validate_string_list(check: Json, context: LoadContext, *, kind: str) -> list[Json]:
    """Store `check[kind]` as a list of strings. A single string becomes a one-item list."""
    raw_value = check[kind]
    if isinstance(raw_value, str):
        separator = LIST_SEPARATOR.search(raw_value.strip())
        if separator:
            raise InputError(
                f"'{kind}' has {_format_json_preview(raw_value)}, "
                "which could be one string or a list. "
                'Write a list, such as ["a", "b"], or split a cell with '
                f"{{{{ column.split({separator.group()!r}) }}}}. "
                "For one string, write {{ column | string }}."
            )
        check = check | {kind: [raw_value]}
    strings = _parse_string_list(check, kind)
    if not strings:
        raise InputError(f"'{kind}' has an empty list. Fill it in, or remove it.")
    return [check | {kind: strings}]


def validate_not_contains(check: Json, context: LoadContext) -> list[Json]:
    """Expand a list into one check per string."""
    forbidden = check["not_contains"]
    if isinstance(forbidden, list):
        strings = _parse_string_list(check, "not_contains")
        return [check | {"not_contains": text} for text in strings]
    _reject_empty(forbidden, check, name="not_contains")
    return [check]


def run_not_contains(check: Json, reply: ReplyToCheck) -> Verdict:
    """Search the text and the tool arguments of every model step, unless `final_only` is set."""
    forbidden = check["not_contains"]
    matcher = _build_matcher(forbidden, check)
    span = matcher.find_span(reply.answer_text)
    if span:
        return Verdict.failed(
            "not_contains", f"{format_json_value(forbidden)} is in the reply", span=span
        )
    transcript = reply.transcript
    answer_completion = transcript.steps[transcript.answer_index].completion
    for step_number, completion in enumerate(transcript.model_completions, start=1):
        if completion is not answer_completion:
            if check.get("final_only"):
                continue
            if matcher.occurs_in(completion.answer):
                detail = f"{format_json_value(forbidden)} is in the text"
                return Verdict.failed("not_contains", reply.prefix_step(step_number, detail))
        for call in completion.tool_calls:
            if any(map(matcher.occurs_in, _list_argument_values(call.arguments))):
                detail = f"{format_json_value(forbidden)} is in the arguments of {call.name}"
                return Verdict.failed("not_contains", reply.prefix_step(step_number, detail))
    return Verdict.ok("not_contains")


def _list_argument_values(arguments: str) -> list[str]:
    """Return the strings and numbers in `arguments`, or `[arguments]` if it is not valid JSON."""
    try:
        values = json.loads(
            arguments,
            object_pairs_hook=lambda pairs: [value for _, value in pairs],
            parse_int=str,
            parse_float=str,
        )
    except (ValueError, RecursionError):
        return [arguments]
    pending = [values]
    for value in pending:
        if isinstance(value, list):
            pending += value
    return [value for value in pending if isinstance(value, str)]


def _build_matcher(expected: str, check: Json) -> TextMatcher:
    return TextMatcher(
        expected=expected,
        match_case=check.get("match_case", False),
        keep_space=check.get("keep_space", False),
    )


def _parse_string_list(check: Json, kind: str) -> list[str]:
    """Return the list `check[kind]` as strings. Raise InputError if any is empty."""
    strings = _flatten_entries(check[kind], kind)
    for text in strings:
        _reject_empty(text, check, name=f"an entry of {kind}")
    return strings


def _flatten_entries(entries: list[Any], kind: str) -> list[str]:
    """Flatten `entries` to strings. A template inside a list may have rendered to a nested list."""
    strings = []
    for entry in entries:
        if isinstance(entry, str):
            strings.append(entry)
        elif isinstance(entry, list):
            strings += _flatten_entries(entry, kind)
        elif entry is None or isinstance(entry, dict):
            raise InputError(
                f"'{kind}' lists {_format_json_preview(entry)}, which is not a string."
            )
        else:
            strings.append(to_json(entry))
    return strings


def _reject_empty(text: str, check: Json, *, name: str) -> None:
    if not check.get("keep_space"):
        text = text.strip()
    if not text:
        raise InputError(f"{name} is empty. Fill it in, or remove it.")


def _format_values(values: list[str]) -> str:
    return join_truncated([format_json_value(value) for value in values])


def _format_json_preview(value: Any) -> str:
    return format_preview(to_json(value))

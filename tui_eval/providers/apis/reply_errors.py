"""Detect errors that the model caused. They end the reply, which is scored and never retried."""

import re
from collections.abc import Iterator
from typing import Any

from tui_eval.domain.completion import MALFORMED_OUTPUT_FINISH_REASONS
from tui_eval.domain.text import Json, parse_json_or_text, to_string

BAD_TOOL_CALL = "tool_use_failed"
BAD_JSON = "json_validate_failed"
_OUTPUT_LIMIT = re.compile(r"output limit was reached|max completion tokens reached", re.IGNORECASE)
# Before any output, this message may also refer to a quota.
_AMBIGUOUS_TOKEN_LIMIT = re.compile(r"token limit reached", re.IGNORECASE)
_OLLAMA_TOOL_CALL = re.compile(r"error parsing tool call: raw='(?P<raw>.*)', err=", re.DOTALL)
CONTENT_FILTER_PATTERN = re.compile(
    r"content[ _](management )?(policy|filter)|inappropriate content",
    re.IGNORECASE,
)
_OUTPUT_FILTERED = re.compile(r"\boutput (blocked|data)\b", re.IGNORECASE)
# With these statuses, a token limit is the account's and not the reply's.
_QUOTA_STATUSES = (402, 429)


class ReplyTerminatedError(Exception):
    """The server reported an error that the model's output caused."""

    def __init__(self, finish_reason: str, generation: str = "") -> None:
        super().__init__(finish_reason)
        self.finish_reason = finish_reason
        # The model's output, if the error includes it.
        self.generation = generation


def detect_termination(
    error: Any, *, status: int, has_reply_started: bool
) -> ReplyTerminatedError | None:
    """Return the termination that `error` reports, or None if the model did not cause it."""
    for fields in _iter_nested_errors(error):
        termination = _detect_rejected_generation(fields) or _detect_unparsed_tool_call(fields)
        if termination is None and status not in _QUOTA_STATUSES:
            termination = _detect_truncation_or_filter(fields, has_reply_started=has_reply_started)
        if termination:
            return termination
    return None


def _detect_truncation_or_filter(
    fields: Json, *, has_reply_started: bool
) -> ReplyTerminatedError | None:
    message = str(fields.get("message", ""))
    if _OUTPUT_LIMIT.search(message):
        return ReplyTerminatedError("length")
    if has_reply_started and _AMBIGUOUS_TOKEN_LIMIT.search(message):
        return ReplyTerminatedError("length")
    # A filter that blocked the prompt is not a result of the model.
    is_about_output = has_reply_started or _OUTPUT_FILTERED.search(message)
    if is_about_output and CONTENT_FILTER_PATTERN.search(f"{fields.get('code')} {message}"):
        return ReplyTerminatedError("content_filter")
    return None


def _detect_unparsed_tool_call(fields: Json) -> ReplyTerminatedError | None:
    match = _OLLAMA_TOOL_CALL.search(str(fields.get("message", "")))
    if match is None:
        return None
    return ReplyTerminatedError(BAD_TOOL_CALL, generation=match["raw"])


def _detect_rejected_generation(fields: Json) -> ReplyTerminatedError | None:
    """Detect Groq's errors for an invalid tool call or invalid JSON, which it validates itself."""
    code = fields.get("code")
    if code == "output_parse_failed":
        code = BAD_TOOL_CALL
    if code not in MALFORMED_OUTPUT_FINISH_REASONS:
        return None
    generation = to_string(fields.get("failed_generation") or "")
    if _OUTPUT_LIMIT.match(generation):
        return ReplyTerminatedError("length")
    return ReplyTerminatedError(code, generation=generation)


def _iter_nested_errors(error: Any) -> Iterator[Json]:
    """Yield `error` and the errors nested in it, since gateways wrap the provider's error."""
    if isinstance(error, str):
        error = parse_json_or_text(error)
    if isinstance(error, str):
        yield {"message": error}
    elif isinstance(error, list):
        for entry in error:
            yield from _iter_nested_errors(entry)
    elif isinstance(error, dict):
        yield error
        for name in ("error", "metadata", "raw"):
            yield from _iter_nested_errors(error.get(name))

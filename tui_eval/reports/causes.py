"""What each cause of failure means, for a reader who has not seen the suite."""

from tui_eval.checks.registry import KINDS
from tui_eval.domain.reply import Cause

CALL_FAILED_PREFIX = "call failed: "

_MEANINGS: dict[str, str] = {
    Cause.REFUSED: "refused, or filtered",
    Cause.EMPTY: "no text",
    Cause.TRUNCATED: "cut off at the token cap",
    Cause.MAX_STEPS: "still calling tools at the step limit",
    Cause.UNSENT_TURN: "a tool call ended the conversation early",
    Cause.FENCED: "JSON inside a code fence",
    Cause.PROSE: "text around the JSON, or instead of it",
    Cause.SYNTAX: "invalid JSON",
    Cause.KEY_DRIFT: "a JSON key under a similar name",
    Cause.MISSING_KEY: "a JSON key is missing",
    Cause.EXTRA_KEY: "a JSON key that is not allowed",
    Cause.WRONG_TYPE: "a JSON value of the wrong type",
    Cause.ENUM: "a JSON value that the schema does not list",
    Cause.CONSTRAINT: "breaks another rule of the schema",
    Cause.WRONG_VALUE: "a JSON value is not the expected one",
    Cause.WRONG_LABEL: "another label than the expected one",
    Cause.NO_LABEL: "none of the labels",
    Cause.CHECK_CRASHED: "a check crashed, so the score is unknown",
    "equals": "not the expected text",
    "contains": "lacks a required text",
    "contains_any": "has none of the accepted texts",
    "contains_all": "lacks a required text",
    "not_contains": "has a forbidden text",
    "contains_json": "lacks the required JSON",
    "not_contains_json": "has forbidden JSON",
    "number": "not the expected number",
    "regex": "does not match the pattern",
    "similar": "too far in meaning from the reference",
    "min_length": "too few characters",
    "max_length": "too many characters",
    "min_words": "too few words",
    "max_words": "too many words",
    "max_latency": "too slow",
    "tool_call": "not the expected tool call",
    "tool_sequence": "not the expected order of tool calls",
    "not_tool_sequence": "a forbidden order of tool calls",
    "not_tool_call": "a forbidden tool call",
    "max_tool_calls": "too many tool calls",
}


def describe_cause(cause: str) -> str:
    """Return "" for an imported cause, whose meaning is unknown."""
    if cause.startswith(CALL_FAILED_PREFIX):
        return "no reply, so the score is unknown"
    return _MEANINGS.get(cause, f"fails the {cause} check" if cause in KINDS else "")

"""Check a JSON reply in three stages: syntax, schema, exact match.

A failure has a single cause. Cleanup affects only the metrics, never the verdict.
"""

import json
import re
from dataclasses import replace
from typing import Any

from tui_eval.checks.answer import find_missing_answer, is_refusal
from tui_eval.checks.json import parsing
from tui_eval.checks.json.expected import (
    find_shape_error,
    find_value_error,
    get_expected_value,
    iter_compared_fields,
)
from tui_eval.checks.json.parsing import ExtractedJson, Span
from tui_eval.checks.json.schema import build_schema_text, find_schema_error
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.reply import Cause, JsonMetrics, Verdict

# Number of characters highlighted at the end of a truncated reply, and at the start of prose.
_END_HIGHLIGHT_LENGTH = 12
_START_HIGHLIGHT_LENGTH = 40
_CONTAINER_BY_CLOSING_BRACKET = {"}": "object", "]": "array"}


def check_json(case: Case, completion: Completion) -> tuple[Verdict, JsonMetrics]:
    missing = find_missing_answer(completion, check_name="json")
    if missing:
        return missing, build_non_json_metrics(case)
    try:
        value = parsing.parse_json(completion.answer)
    except ValueError as error:
        return _check_invalid_json(case, completion, error)
    return _check_value(case, value)


def build_non_json_metrics(case: Case) -> JsonMetrics:
    """Return the metrics of a reply that is not valid JSON."""
    json_metrics = JsonMetrics(
        valid_json=False,
        schema_fit=False,
        after_cleanup=False,
    )
    if case.expected is None:
        return json_metrics
    return replace(json_metrics, exact_match=False, fields_right=0.0)


def _check_value(case: Case, value: Any) -> tuple[Verdict, JsonMetrics]:
    failure = None
    if case.schema is not None:
        schema = build_schema_text(case.schema, case.schema_files)
        failure = find_schema_error(schema, value)
    matches_schema = failure is None

    exact_match = None
    fields_right = None
    if case.expected is not None:
        expected = get_expected_value(case, value)
        compared_fields = list(iter_compared_fields(expected, value))
        fields_right = sum(field.is_match for field in compared_fields) / len(compared_fields)
        failure = failure or find_shape_error(expected, value)
        if case.schema is None:
            # Without a schema, `schema_fit` means that the reply has the expected keys.
            matches_schema = failure is None
        failure = failure or find_value_error(compared_fields)
        exact_match = failure is None

    json_metrics = JsonMetrics(
        valid_json=True,
        schema_fit=matches_schema,
        exact_match=exact_match,
        fields_right=fields_right,
        after_cleanup=failure is None,
    )
    return failure or Verdict.ok("json"), json_metrics


def _check_invalid_json(
    case: Case,
    completion: Completion,
    error: ValueError,
) -> tuple[Verdict, JsonMetrics]:
    json_metrics = build_non_json_metrics(case)
    extracted = _extract_answer_json(case, completion)
    if extracted is None:
        return _build_missing_json_failure(completion, error), json_metrics
    cleaned_verdict, _ = _check_value(case, extracted.value)
    if cleaned_verdict.passed:
        json_metrics = replace(json_metrics, after_cleanup=True)
    return _build_cleanup_failure(completion.answer, extracted.span, error), json_metrics


def _extract_answer_json(case: Case, completion: Completion) -> ExtractedJson | None:
    text = completion.answer
    if completion.truncated and parsing.has_unclosed_bracket(text):
        # Any complete JSON value in `text` is only a fragment of the answer.
        return None
    schema = case.schema or {}
    expects_array = isinstance(case.expected, list) or schema.get("type") == "array"
    return parsing.extract_json(text, opening="[" if expects_array else "{")


def _build_missing_json_failure(completion: Completion, error: ValueError) -> Verdict:
    """Build the failure for a reply that contains no JSON even after cleanup."""
    text = completion.answer
    start, end = _get_stripped_span(text)
    if _is_truncated(completion):
        return _build_failure(
            Cause.TRUNCATED,
            "cut off before the JSON ends",
            (max(0, end - _END_HIGHLIGHT_LENGTH), end),
        )
    if is_refusal(text):
        return _build_failure(Cause.REFUSED, "the model refused", (start, end))
    fence = parsing.find_fence(text)
    if fence:
        return _build_fence_failure(fence)
    return _classify_parse_error(text, error)


def _is_truncated(completion: Completion) -> bool:
    if completion.finish_reason is None:
        # An imported reply may have no finish reason.
        return parsing.has_unclosed_bracket(completion.answer)
    return completion.truncated


def _build_cleanup_failure(text: str, json_span: Span, error: ValueError) -> Verdict:
    json_start, json_end = json_span
    fence = parsing.find_fence(text)
    if fence and fence.start() <= json_start < fence.end():
        return _build_fence_failure(fence)
    start, end = _get_stripped_span(text)
    if json_span == (start, end):
        return _classify_parse_error(text, error)
    span = (start, json_start) if json_start > start else (json_end, end)
    return _build_failure(Cause.PROSE, "there is text around the JSON", span)


def _build_fence_failure(fence: re.Match[str]) -> Verdict:
    return _build_failure(
        Cause.FENCED, "the JSON is inside a code fence", (fence.start(), fence.start("content"))
    )


def _classify_parse_error(text: str, error: ValueError) -> Verdict:
    if not isinstance(error, json.JSONDecodeError):
        # Drop the advice to programmers that follows the colon in Python's message.
        detail, _, _ = str(error).partition(":")
        return _build_failure(Cause.SYNTAX, detail)
    start, end = _get_stripped_span(text)
    if text[start] not in "{[":
        return _build_failure(
            Cause.PROSE, "text instead of JSON", (start, min(end, start + _START_HIGHLIGHT_LENGTH))
        )
    error = _locate_trailing_comma(error)
    problem = error.msg.removesuffix(" at")
    position = min(error.pos, end - 1)
    return _build_failure(
        Cause.SYNTAX,
        f"{problem} at line {error.lineno}, column {error.colno}",
        (position, position + 1),
    )


def _locate_trailing_comma(error: json.JSONDecodeError) -> json.JSONDecodeError:
    """Report a trailing comma at the comma, like Python 3.13, not at the following bracket."""
    before = error.doc[: error.pos].rstrip()
    container = _CONTAINER_BY_CLOSING_BRACKET.get(error.doc[error.pos : error.pos + 1])
    if container is None or not before.endswith(","):
        return error
    message = f"Illegal trailing comma before end of {container}"
    return json.JSONDecodeError(message, doc=error.doc, pos=len(before) - 1)


def _get_stripped_span(text: str) -> Span:
    return len(text) - len(text.lstrip()), len(text.rstrip())


def _build_failure(cause: Cause, detail: str, span: Span | None = None) -> Verdict:
    return Verdict.failed("json", detail, cause=cause, span=span)

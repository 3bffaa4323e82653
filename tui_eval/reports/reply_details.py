"""Details of one reply: the spans that failed, a comparison by field, and its request."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tui_eval.checks.json import parsing
from tui_eval.checks.json.expected import format_field, get_expected_value, iter_compared_fields
from tui_eval.domain.case import Case
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Model
from tui_eval.runner.request_text import describe_first_request, describe_repair_request

# Parsing a longer answer would add noticeable latency to a key press.
_MAX_PARSED_LENGTH = 200_000
# How a verdict's detail names a model step.
_STEP_PREFIX = re.compile(r"step (\d{1,9}): ")


class FieldLine(NamedTuple):
    """One field of the expected JSON, with the reply's value for it."""

    is_match: bool
    path: str
    expected: str
    actual: str


def find_failed_spans(reply: Reply) -> Iterator[parsing.Span]:
    """Yield the spans of the answer at which checks failed."""
    answer = reply.completion.answer
    for verdict in reply.outcome.verdicts:
        if verdict.span:
            yield verdict.span[0], verdict.span[1]
        elif verdict.path and len(answer) < _MAX_PARSED_LENGTH:
            try:
                yield parsing.find_value_span(answer, verdict.path)
            except (ValueError, IndexError):
                # An imported verdict's path may not exist in its reply.
                continue


def find_failed_step_number(reply: Reply) -> int | None:
    """Return the first model step that a failed check names, counting from 1."""
    details = [verdict.detail for verdict in reply.outcome.verdicts if verdict.passed is False]
    matches = filter(None, map(_STEP_PREFIX.match, details))
    return min((int(match[1]) for match in matches), default=None)


def build_field_lines(case: Case, reply: Reply) -> list[FieldLine]:
    """Compare the expected JSON with the JSON extracted from `reply`, field by field."""
    answer = reply.completion.answer
    if not isinstance(case.expected, dict | list) or len(answer) > _MAX_PARSED_LENGTH:
        return []
    parsed = parsing.extract_json(answer)
    if parsed is None:
        return []
    expected = get_expected_value(case, parsed.value)
    return [
        FieldLine(
            is_match=field.is_match,
            path=parsing.format_json_path(field.path),
            expected=format_field(field.expected),
            actual=format_field(field.actual),
        )
        for field in iter_compared_fields(expected, parsed.value)
    ]


def format_requests(case: Case, model: Model, reply: Reply | None) -> str:
    """Format the request for `case`, followed by any repair request and its reply."""
    if model.variant_templates and not case.variants:
        return "An imported run does not hold the requests of its variants."
    parts = [describe_first_request(case, model)]
    if reply is not None and (repair := reply.transcript.repair):
        repaired = repair.completion
        parts += ["The repair request:", describe_repair_request(case, model, reply)]
        parts += ["Its reply:", repaired.error or repaired.output]
    return "\n\n".join(parts)

"""Serialize a reply to rows of `reply_versions` and `steps`, and parse it back."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from typing import Any

from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.reply import (
    JsonMetrics,
    Outcome,
    Reply,
    Status,
    Verdict,
)
from tui_eval.domain.text import Json, to_json
from tui_eval.domain.transcript import Step, StepKind, Transcript

Row = tuple[Any, ...]

# Rows are read and written by position, since access by name doubles the time of a large run.
# These groups of columns give the order.
_OUTCOME = ("status", "cause", "check_score", "verdicts")
_JSON_METRICS = ("valid_json", "schema_fit", "exact_match", "fields_right", "after_cleanup")
_COMPLETION_METRIC_COLUMNS = (
    "latency_s",
    "ttft_s",
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "cost_usd",
    "retries",
    "finish_reason",
)
_COMPLETION = (
    *_COMPLETION_METRIC_COLUMNS,
    "retry_s",
    "refused",
    "error",
    "error_cause",
    "output",
    "reasoning",
)
# The columns of `reply_versions` and of `steps`, without their ids.
VERSION_COLUMNS = (
    "step_count",
    "answer_position",
    "reply_hash",
    "request_id",
    *_OUTCOME,
    *_JSON_METRICS,
    *_COMPLETION_METRIC_COLUMNS,
)
STEP_COLUMNS = ("position", "kind", "passed", *_COMPLETION, "tool_calls", "details")

_IDENTITY = (
    "step_count",
    "case_id",
    "model",
    "repeat",
    "version_id",
    "reused_from",
    "reply_hash",
    "request_id",
)
# The columns of `stored_replies` that precede a step's in the rows of `parse_replies`.
REPLY_COLUMNS = (*_IDENTITY, *_OUTCOME, *_JSON_METRICS)
_OUTCOME_START = len(_IDENTITY)
_JSON_METRICS_START = _OUTCOME_START + len(_OUTCOME)
_STEP_START = _JSON_METRICS_START + len(_JSON_METRICS)

_get_json_metrics = attrgetter(*_JSON_METRICS)
_get_completion_metrics = attrgetter(*_COMPLETION_METRIC_COLUMNS)
_get_completion_values = attrgetter(*_COMPLETION)

# Much faster than calling the enum for each row.
STATUS_BY_VALUE = {status.value: status for status in Status}
_STEP_KIND_BY_VALUE = {kind.value: kind for kind in StepKind}


def serialize_version(reply: Reply) -> Row:
    outcome = reply.outcome
    return (
        len(reply.transcript.steps),
        reply.transcript.answer_index,
        reply.reply_hash,
        reply.request_id,
        outcome.status,
        outcome.cause,
        outcome.check_score,
        to_json([verdict.as_json() for verdict in outcome.verdicts]),
        *_get_json_metrics(outcome.json_metrics),
        *_get_completion_metrics(reply.completion),
    )


def serialize_step(position: int, step: Step) -> Row:
    completion = step.completion
    # Call ids stay out of `tool_calls`, which is searched, since they reveal the provider.
    details: Json = {}
    if any(call.id for call in completion.tool_calls):
        details["call_ids"] = [call.id for call in completion.tool_calls]
    if completion.raw_items:
        details["raw_items"] = completion.raw_items
    if completion.reported_steps:
        details["reported_steps"] = list(
            starmap(serialize_step, enumerate(completion.reported_steps))
        )
    return (
        position,
        step.kind.value,
        step.passed,
        *_get_completion_values(completion),
        to_json(completion.tool_calls) if completion.tool_calls else "[]",
        to_json(details) if details else None,
    )


def parse_replies(rows: Iterable[Row]) -> Iterator[Reply]:
    """Parse rows of `REPLY_COLUMNS` and `STEP_COLUMNS`, one for each step."""
    steps = []
    for row in rows:
        steps.append(parse_step(row[_STEP_START:]))
        if len(steps) < row[0]:
            continue
        case, model, repeat, version_id, reused_from, reply_hash, request_id = row[1:_OUTCOME_START]
        yield Reply(
            case=case,
            model=model,
            repeat=repeat,
            reply_hash=reply_hash,
            transcript=Transcript(tuple(steps)),
            outcome=_parse_outcome(
                row[_OUTCOME_START:_JSON_METRICS_START], row[_JSON_METRICS_START:_STEP_START]
            ),
            request_id=request_id,
            reused_from=reused_from,
            version_id=version_id,
        )
        steps = []


def parse_step(values: Row) -> Step:
    (
        _,
        kind,
        passed,
        latency_s,
        ttft_s,
        input_tokens,
        output_tokens,
        cached_tokens,
        cost_usd,
        retries,
        finish_reason,
        retry_s,
        refused,
        error,
        error_cause,
        output,
        reasoning,
        tool_calls,
        details_text,
    ) = values
    details = json.loads(details_text) if details_text else {}
    completion = Completion(
        output=output,
        reasoning=reasoning,
        tool_calls=[] if tool_calls == "[]" else _parse_tool_calls(tool_calls, details),
        raw_items=details.get("raw_items", ()),
        reported_steps=[*map(parse_step, details["reported_steps"])]
        if "reported_steps" in details
        else (),
        finish_reason=finish_reason,
        refused=bool(refused),
        error=error,
        error_cause=error_cause,
        latency_s=latency_s,
        ttft_s=ttft_s,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=cost_usd,
        retries=retries,
        retry_s=retry_s,
        cached_tokens=cached_tokens,
    )
    return Step(completion, _STEP_KIND_BY_VALUE[kind], _parse_optional_bool(passed))


def _parse_tool_calls(text: str, details: Json) -> list[ToolCall]:
    calls = [ToolCall.from_json(call) for call in json.loads(text)]
    for index, call_id in enumerate(details.get("call_ids", ())):
        calls[index] = replace(calls[index], id=call_id)
    return calls


# Most replies of a run have one of a few outcomes, which they can then share.
@lru_cache(maxsize=256)
def _parse_outcome(values: Row, json_metric_values: Row) -> Outcome:
    status, cause, check_score, verdicts = values
    return Outcome(
        status=STATUS_BY_VALUE[status],
        cause=cause,
        check_score=check_score,
        verdicts=[Verdict(**verdict) for verdict in json.loads(verdicts)],
        json_metrics=_parse_json_metrics(json_metric_values),
    )


def _parse_json_metrics(values: Row) -> JsonMetrics:
    valid_json, schema_fit, exact_match, fields_right, after_cleanup = values
    return JsonMetrics(
        valid_json=_parse_optional_bool(valid_json),
        schema_fit=_parse_optional_bool(schema_fit),
        exact_match=_parse_optional_bool(exact_match),
        fields_right=fields_right,
        after_cleanup=_parse_optional_bool(after_cleanup),
    )


def _parse_optional_bool(value: int | None) -> bool | None:
    return None if value is None else bool(value)

"""Read a Langfuse observation or trace, from its UI, its API or a bucket export."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from tui_eval.domain.text import Json
from tui_eval.formats.conversations import parse_json_in_cell
from tui_eval.importers.traces.otlp import read_attributes
from tui_eval.importers.traces.spans import (
    SPAN_KINDS,
    Span,
    SpanKind,
    decode_object,
    decode_text,
    get_first,
    get_number,
    get_text,
)

# The second is ClickHouse's, in a bucket's CSV.
_NULL_CELLS = ("null", "\\N")


def read_langfuse_record(record: Json) -> Span | None:
    """Return None for a record that is neither an observation nor a trace, such as a score."""
    fields = {
        key.replace("_", "").lower(): decode_text(value)
        for key, value in record.items()
        if value not in _NULL_CELLS
    }
    is_observation = "traceid" in fields and "starttime" in fields
    if not is_observation and ("traceid" in fields or not fields.keys() >= {"id", "timestamp"}):
        return None
    labels = {
        "name": fields.get("tracename"),
        "environment": fields.get("environment"),
        "release": fields.get("release"),
        "version": fields.get("version"),
        "tags": _parse_cell(get_first(fields, "tags", "tracetags")),
        "prompt_name": fields.get("promptname"),
        "prompt_version": fields.get("promptversion"),
    }
    if is_observation:
        return _read_observation(fields, labels)
    return Span(
        trace_id=get_text(fields, "id"),
        name=get_text(fields, "name"),
        input=get_first(fields, "input"),
        output=get_first(fields, "output"),
        metadata=labels,
    )


def _read_observation(fields: Json, labels: Json) -> Span:
    # An observation that arrived through OTLP keeps that span's attributes.
    metadata = decode_object(_parse_cell(fields.get("metadata")))
    span = read_attributes(decode_object(metadata.get("attributes")))
    parameters = decode_object(fields.get("modelparameters"))
    usage = decode_object(_parse_cell(fields.get("usagedetails")))
    costs = decode_object(_parse_cell(fields.get("costdetails")))
    has_failed = fields.get("level") == "ERROR"
    return replace(
        span,
        trace_id=get_text(fields, "traceid"),
        id=str(fields["id"]),
        parent_id=get_text(fields, "parentobservationid"),
        kind=SPAN_KINDS.get(get_text(fields, "type").lower(), SpanKind.OTHER),
        name=span.name or get_text(fields, "name"),
        start_time=_parse_time(get_text(fields, "starttime")),
        end_time=_parse_time(get_text(fields, "endtime")),
        error=(get_text(fields, "statusmessage") or "error") if has_failed else "",
        input=span.input or get_first(fields, "input"),
        output=span.output or get_first(fields, "output"),
        system=span.system or parameters.get("instructions"),
        tools=span.tools or metadata.get("tools"),
        model=get_text(fields, "model", "providedmodelname") or span.model,
        input_tokens=_sum_usage(usage, "input") or get_number(fields, "prompttokens") or None,
        output_tokens=_sum_usage(usage, "output") or get_number(fields, "completiontokens") or None,
        # Langfuse writes 0 for a model whose price it does not know.
        cost_usd=get_number(costs, "total")
        or get_number(fields, "totalcost", "calculatedtotalcost")
        or None,
        metadata=labels,
    )


def _parse_cell(value: Any) -> Any:
    """Parse a map or a list, which ClickHouse writes to CSV with single quotes."""
    if isinstance(value, str):
        with suppress(ValueError):
            return parse_json_in_cell(value)
    return value


def _sum_usage(usage: Json, direction: str) -> float:
    """Langfuse counts cached and reasoning tokens under keys of their own."""
    return sum(get_number(usage, key) or 0 for key in usage if direction in key)


def _parse_time(text: str) -> float:
    if not text:
        return 0
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()

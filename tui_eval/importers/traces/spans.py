"""The span model that every trace format is read into."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from tui_eval.domain.text import Json, from_json


class SpanKind(Enum):
    MODEL = auto()
    TOOL = auto()
    RETRIEVER = auto()
    # A guardrail or an evaluator.
    GUARD = auto()
    OTHER = auto()


# By the lowercase name in OpenInference, the GenAI conventions or Langfuse.
SPAN_KINDS = {
    "llm": SpanKind.MODEL,
    "chat": SpanKind.MODEL,
    "completion": SpanKind.MODEL,
    "text_completion": SpanKind.MODEL,
    "generate_content": SpanKind.MODEL,
    "generation": SpanKind.MODEL,
    "tool": SpanKind.TOOL,
    "execute_tool": SpanKind.TOOL,
    "retriever": SpanKind.RETRIEVER,
    "retrieval": SpanKind.RETRIEVER,
    "guardrail": SpanKind.GUARD,
    "evaluator": SpanKind.GUARD,
}


@dataclass(frozen=True, kw_only=True, slots=True)
class Span:
    trace_id: str = ""
    # Empty for Langfuse's record of the trace itself, which is the parent of its root spans.
    id: str = ""
    parent_id: str = ""
    kind: SpanKind = SpanKind.OTHER
    name: str = ""
    # Seconds since the epoch, or 0 if unknown.
    start_time: float = 0
    end_time: float = 0
    error: str = ""
    # These four are as recorded: in any SDK's form, and possibly JSON text.
    input: Any = None
    output: Any = None
    system: Any = None
    tools: Any = None
    model: str = ""
    finish_reason: str = ""
    input_tokens: float | None = None
    output_tokens: float | None = None
    cost_usd: float | None = None
    tool_call_id: str = ""
    metadata: Json = field(default_factory=dict)


def decode_text(value: Any) -> Any:
    """Undo the JSON encoding of a string, which an export may have applied several times."""
    with suppress(ValueError):
        while isinstance(value, str) and value.startswith('"'):
            value = from_json(value)
    return value


def decode_json(value: Any) -> Any:
    """Parse `value` if it is the JSON text of an object, a list or a string."""
    value = decode_text(value)
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return from_json(value)
    return value


def decode_object(value: Any) -> Json:
    decoded = decode_json(value)
    return decoded if isinstance(decoded, dict) else {}


def get_first(fields: Json, *keys: str) -> Any:
    """Return the first value of `keys` that is neither null nor an empty string."""
    return next((fields[key] for key in keys if fields.get(key) not in (None, "")), None)


def get_text(fields: Json, *keys: str) -> str:
    value = get_first(fields, *keys)
    return "" if value is None else str(value)


def get_number(fields: Json, *keys: str) -> float | None:
    """Return the first value of `keys` as a finite number of 0 or more, or else None."""
    try:
        number = float(get_first(fields, *keys))
    except (TypeError, ValueError):
        return None
    return number if 0 <= number < math.inf else None

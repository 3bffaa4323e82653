"""Read an OTLP span, whose attributes follow the GenAI conventions or OpenInference."""

import base64
import re
from dataclasses import replace
from typing import Any

from tui_eval.domain.text import Json
from tui_eval.importers.traces.spans import (
    SPAN_KINDS,
    Span,
    SpanKind,
    decode_json,
    decode_object,
    get_first,
    get_number,
    get_text,
)

_ERROR_CODES = (2, "STATUS_CODE_ERROR")
_KIND_KEYS = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
)
# An allowlist, because other attributes hold user ids, host names and credentials.
_METADATA_KEYS = {
    "service": ("service.name",),
    "environment": ("deployment.environment.name", "deployment.environment"),
    "version": ("service.version",),
    "tags": ("tag.tags",),
}
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
# OpenInference's wrappers around an entry of a list, as in `tool_calls.0.tool_call.id`.
_ENTRY_WRAPPER = re.compile(r"(?<=\d\.)(?:message|message_content|tool_call|tool|document)\.")


def read_otlp_span(record: Json, *, resource: Json) -> Span:
    fields = {key.replace("_", "").lower(): value for key, value in record.items()}
    attributes = _decode_attributes(resource.get("attributes"))
    events = []
    for event in fields.get("events") or []:
        events.append(_decode_attributes(event.get("attributes")) | {"event.name": event["name"]})
        attributes |= events[-1]
    attributes |= {"events": events} | _decode_attributes(fields.get("attributes"))
    status = fields.get("status") or {}
    error = ""
    if status.get("code") in _ERROR_CODES:
        error = status.get("message") or get_text(attributes, "exception.message") or "error"
    span = read_attributes(attributes)
    return replace(
        span,
        trace_id=_decode_id(fields["traceid"]),
        id=_decode_id(fields["spanid"]),
        parent_id=_decode_id(fields.get("parentspanid") or ""),
        name=span.name or get_text(fields, "name"),
        start_time=(get_number(fields, "starttimeunixnano") or 0) / 1e9,
        end_time=(get_number(fields, "endtimeunixnano") or 0) / 1e9,
        error=error,
    )


def _decode_id(value: str) -> str:
    """OTLP specifies hex, but protobuf's own JSON encoder writes base64."""
    return base64.b64decode(value).hex() if value.endswith("=") else value.lower()


def _decode_attributes(entries: list[Json] | None) -> Json:
    return {entry["key"]: _decode_value(entry.get("value") or {}) for entry in entries or []}


def _decode_value(value: Json) -> Any:
    for type_name, content in value.items():
        if type_name.startswith("array"):
            return [_decode_value(item) for item in content.get("values", [])]
        if type_name.startswith("kvlist"):
            return _decode_attributes(content.get("values"))
        return int(content) if type_name.startswith("int") else content
    return None


def read_attributes(attributes: Json) -> Span:
    """Return a span with only the fields that its attributes determine."""
    # The requested model comes first, since a failed call has no other.
    parameters = decode_object(attributes.get("llm.invocation_parameters"))
    model = get_text(parameters, "model") or get_text(
        attributes, "gen_ai.request.model", "gen_ai.response.model", "llm.model_name"
    )
    kind_name = get_text(attributes, *_KIND_KEYS).lower() or ("llm" if model else "")
    kind = SPAN_KINDS.get(kind_name, SpanKind.OTHER)
    input_events, output_events = _read_message_events(attributes)
    finish_reasons = decode_json(attributes.get("gen_ai.response.finish_reasons"))
    if not (finish_reasons and isinstance(finish_reasons, list)):
        finish_reasons = [
            get_text(attributes, "llm.finish_reason", "gen_ai.completion.0.finish_reason")
        ]
    return Span(
        kind=kind,
        name=get_text(attributes, "gen_ai.tool.name", "tool.name") if kind is SpanKind.TOOL else "",
        input=_unflatten(attributes, "llm.input_messages", "gen_ai.prompt")
        or get_first(attributes, "gen_ai.input.messages", "gen_ai.tool.call.arguments")
        or input_events
        or _read_completion_prompt(attributes)
        or get_first(attributes, "gen_ai.prompt", "input.value"),
        output=_read_output_messages(attributes, kind=kind, parameters=parameters)
        or _unflatten(attributes, "retrieval.documents")
        or decode_json(attributes.get("gen_ai.retrieval.documents"))
        or output_events[:1]
        or get_first(attributes, "gen_ai.tool.call.result", "gen_ai.completion", "output.value"),
        system=attributes.get("gen_ai.system_instructions"),
        tools=attributes.get("gen_ai.tool.definitions")
        or _unflatten(attributes, "llm.tools", "llm.request.functions")
        or parameters.get("tools"),
        model=model,
        finish_reason=str(finish_reasons[0]),
        input_tokens=get_number(
            attributes,
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.prompt_tokens",
            "llm.token_count.prompt",
        ),
        output_tokens=get_number(
            attributes,
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
        ),
        cost_usd=get_number(attributes, "llm.cost.total", "gen_ai.usage.cost", "operation.cost"),
        tool_call_id=get_text(attributes, "gen_ai.tool.call.id", "tool.id"),
        metadata={name: get_first(attributes, *keys) for name, keys in _METADATA_KEYS.items()},
    )


def _read_output_messages(attributes: Json, *, kind: SpanKind, parameters: Json) -> Any:
    """Of a model call's alternative choices, return only the first."""
    if messages := _unflatten(attributes, "llm.output_messages"):
        # OpenInference also uses this list for the items of one response.
        return messages[:1] if (get_number(parameters, "n") or 1) > 1 else messages
    if choices := _unflatten(attributes, "gen_ai.completion"):
        return choices[:1]
    output = decode_json(attributes.get("gen_ai.output.messages"))
    if kind is SpanKind.MODEL and isinstance(output, list) and all(map(_is_choice, output)):
        return output[:1]
    return output


def _is_choice(message: Any) -> bool:
    """A tool result, or reasoning alone, shows that a list holds the steps of one response."""
    match decode_json(message):
        case {"role": "tool"} | {"parts": [{"type": "reasoning"}]}:
            return False
    return True


def _read_completion_prompt(attributes: Json) -> Any:
    match decode_json(attributes.get("llm.prompts")):
        case [prompt, *_]:
            return prompt
    return attributes.get("llm.prompts.0.prompt.text")


def _read_message_events(attributes: Json) -> tuple[list[Json], list[Json]]:
    """Return the input and output messages of the conventions that had one event per message."""
    inputs, outputs = [], []
    events = decode_json(attributes.get("events"))
    for event in events if isinstance(events, list) else []:
        body = decode_object(event)
        body |= decode_object(body.get("gen_ai.event.content"))
        name = get_text(body, "event.name")
        if name == "gen_ai.choice":
            message = decode_json(body.get("message"))
            fields = message if isinstance(message, dict) else {"content": message}
            outputs.append({"role": "assistant", **body, **fields})
        elif role := _MESSAGE_EVENT.fullmatch(name):
            # An attribute cannot hold a list of objects, so parts are JSON text.
            parts = decode_json(body.get("content"))
            is_part_list = isinstance(parts, list) and role[1] != "system"
            inputs.append({"role": role[1], **body} | ({"parts": parts} if is_part_list else {}))
    return inputs, outputs


def _unflatten(attributes: Json, *prefixes: str) -> list[Any]:
    """Rebuild the first list that has keys such as PREFIX.0.role.

    A list with a gap counts as absent: the SDK dropped attributes at its limit.
    """
    for prefix in prefixes:
        tree: Json = {}
        for key, value in attributes.items():
            if key.startswith(f"{prefix}."):
                *path, name = _ENTRY_WRAPPER.sub("", key[len(prefix) + 1 :]).split(".")
                node = tree
                for step in path:
                    if not isinstance(node.get(step), dict):
                        node[step] = {}
                    node = node[step]
                node[name] = value
        entries = _convert_indexes({key: tree[key] for key in tree if key.isdecimal()})
        if isinstance(entries, list):
            return entries
    return []


def _convert_indexes(node: Any) -> Any:
    """Replace each dict whose keys are 0 to N with a list."""
    if not (node and isinstance(node, dict)):
        return node
    indexes = [str(index) for index in range(len(node))]
    if node.keys() == set(indexes):
        return [_convert_indexes(node[index]) for index in indexes]
    return {key: _convert_indexes(value) for key, value in node.items()}

"""Anthropic's Messages API. Implements `registry.Api`."""

import json

from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, parse_json_or_text
from tui_eval.providers.apis import anthropic_adaptation, anthropic_request
from tui_eval.providers.apis.partial_reply import PartialReply
from tui_eval.providers.apis.reply_errors import BAD_JSON, BAD_TOOL_CALL
from tui_eval.providers.apis.translation import get_sent_names, has_token_cap
from tui_eval.providers.http.failures import (
    CallFailedError,
    ErrorResponse,
    ReplyBodyError,
    classify_invalid_request,
)
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.pricing.usage import parse_messages_usage
from tui_eval.providers.request import Request
from tui_eval.providers.routing import join_url

_API_VERSION = "2023-06-01"
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    # A classifier stopped the reply, so its text is a partial answer and not a refusal.
    "refusal": "content_filter",
}

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}

build_body = anthropic_request.build_body
adapt_body = anthropic_adaptation.adapt_body
read_usage = parse_messages_usage


def build_url(model: Model) -> str:
    return join_url(model, "messages")


def build_headers(model: Model, key: ApiKey) -> dict[str, str]:
    return {
        "anthropic-version": _API_VERSION,
        **key.build_header("authorization", prefix="Bearer "),
    }


def read_event(data: str, reply: PartialReply) -> None:
    # Some gateways append this. It does not imply that the reply is complete.
    if data.startswith("[DONE]"):
        return
    event = json.loads(data)
    kind = event.get("type")
    index = event.get("index")
    if kind == "content_block_delta":
        _read_delta(event["delta"], reply, index)
    elif kind == "content_block_start":
        _read_block(event["content_block"], reply, index)
    elif kind == "content_block_stop":
        _end_block(reply, index)
    elif kind == "message_start":
        _read_message(event["message"], reply)
    elif kind == "message_delta":
        reply.mark_received()
        _read_usage_fields(event.get("usage"), reply)
        _read_stop_reason(event["delta"].get("stop_reason"), reply)
    elif kind == "message_stop":
        reply.done = True
    elif event.get("error"):
        raise ReplyBodyError(event["error"])


def read_response_body(text: str, reply: PartialReply) -> None:
    message = json.loads(text)
    if message.get("error"):
        raise ReplyBodyError(message["error"])
    if "content" not in message:
        raise ValueError
    reply.mark_received()
    _read_message(message, reply)


def _read_message(message: Json, reply: PartialReply) -> None:
    _read_usage_fields(message.get("usage"), reply)
    for index, block in enumerate(message.get("content") or ()):
        _read_block(block, reply, index)
        _end_block(reply, index)
    _read_stop_reason(message.get("stop_reason"), reply)


def _read_block(block: Json, reply: PartialReply, index: int | None) -> None:
    """Read a content block. Other types are redacted thinking or server-side tool use."""
    reply.mark_received()
    reply.raw_items.set_item(index, block)
    kind = block.get("type")
    if kind == "text":
        reply.add_output(block.get("text") or "")
    elif kind == "thinking":
        reply.end_reasoning_paragraph()
        reply.add_reasoning(block.get("thinking") or "")
    elif kind == "tool_use":
        reply.add_tool_call(
            index=index,
            call_id=block.get("id"),
            name=block.get("name"),
            # Empty in a stream, where `input_json_delta` events supply it.
            arguments=block.get("input") or None,
        )


def _read_delta(delta: Json, reply: PartialReply, index: int | None) -> None:
    reply.mark_received()
    kind = delta.get("type", "")
    if key := _DELTA_FIELDS.get(kind):
        reply.raw_items.add_fragment(index, key, str(delta.get(key, "")))
    if kind == "text_delta":
        reply.add_output(delta["text"])
    elif kind == "thinking_delta":
        reply.add_reasoning(delta["thinking"])
    elif kind == "input_json_delta" and reply.find_tool_call(index):
        reply.add_tool_call(index=index, arguments=delta["partial_json"])


def _end_block(reply: PartialReply, index: int | None) -> None:
    call = reply.find_tool_call(index)
    if call and not call.argument_chunks:
        reply.add_tool_call(index=index, arguments="{}")


def _read_usage_fields(usage: Json | None, reply: PartialReply) -> None:
    for name, value in (usage or {}).items():
        # The last event may have null for a count that the first event reported.
        if value is not None:
            reply.usage_fields[name] = value


def _read_stop_reason(reason: str | None, reply: PartialReply) -> None:
    if reason == "schema_enforcement_failed":
        reply.finish_reason = BAD_TOOL_CALL if reply.tool_calls else BAD_JSON
    elif reason:
        reply.finish_reason = _FINISH_REASONS.get(reason, str(reason))


def collect_raw_items(reply: PartialReply) -> list[Json]:
    """Return the content blocks, if any is thinking or a tool that the server ran."""
    blocks = list(reply.raw_items.build_items().values())
    if all(block.get("type", "text") in ("text", "tool_use") for block in blocks):
        return []
    for block in blocks:
        arguments = parse_json_or_text(block.pop("partial_json", ""))
        if isinstance(arguments, dict):
            block["input"] = arguments
    # The API rejects a blank text block.
    return [block for block in blocks if str(block.get("text", "?")).strip()]


def classify_error(error: ErrorResponse, request: Request, sent_body: Json) -> CallFailedError:
    if "max_tokens" in error.message and not has_token_cap(request.params):
        hint = (
            f"The default cap is {anthropic_request.DEFAULT_MAX_TOKENS:,} tokens. "
            "To set another, add this to the model in the suite: params: {max_tokens: 4096}"
        )
        return error.create_parameter_error("max_tokens", model=request.model, hint=hint)
    names = get_sent_names(request.params, anthropic_request.translate_parameter)
    if "thinking" in request.params:
        names["thinking"] = "thinking"
    if "output_config.effort" in names:
        names["effort"] = names["output_config.effort"]
    return classify_invalid_request(error, request.model, names)

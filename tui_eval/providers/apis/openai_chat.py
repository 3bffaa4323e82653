"""OpenAI's chat completions API, including compatible servers' dialects.

Implements `registry.Api`.
"""

import json
import re
from typing import Any

from tui_eval.domain.message import Message
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, to_string
from tui_eval.providers.apis.partial_reply import PartialReply
from tui_eval.providers.apis.reply_errors import BAD_TOOL_CALL, ReplyTerminatedError
from tui_eval.providers.http.failures import (
    CallFailedError,
    ErrorResponse,
    FailureCause,
    ReplyBodyError,
    classify_invalid_request,
    format_parameter_hint,
)
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.presets import find_preset, get_preset
from tui_eval.providers.pricing.usage import parse_chat_usage
from tui_eval.providers.request import Request
from tui_eval.providers.routing import join_url

_FAILED_FINISH_REASONS = ("error", "insufficient_system_resource", "aborted")
# Gemini's finish reason, which OpenRouter sends as `native_finish_reason` with "error".
_MALFORMED_CALL = "malformed_function_call"
# The raw item index of the message's own fields. All other raw items are `reasoning_details`.
_MESSAGE_INDEX = "message"
_DETAIL_TEXT_FIELDS = ("text", "summary", "data", "signature")
_TOKEN_CAP_NAMES = ("max_tokens", "max_completion_tokens")
# Azure rejects `max_completion_tokens` for Mistral's models, and in earlier API versions.
MISTRAL_MODEL_PATTERN = re.compile(r"stral|[mp]ixtral", re.IGNORECASE)
_API_VERSION_PATTERN = re.compile(r"api-version=(?P<month>\d{4}-\d{2})")
_COMPLETION_TOKENS_SINCE = "2024-09"
_RESPONSES_API_HINT = (
    "For these calls the model needs the Responses API. Give it api: responses in the suite, or "
    "add --api responses, and start a new run."
)
_DISABLE_REASONING_HINT = (
    "Or, to try it without reasoning, add this to the model in the suite: "
    "params: {reasoning_effort: none}"
)

read_usage = parse_chat_usage


def build_url(model: Model) -> str:
    return join_url(model, "chat/completions")


def build_headers(model: Model, key: ApiKey) -> dict[str, str]:
    if model.preset == "azure" or "/openai/deployments/" in model.base_url:
        return key.build_header("api-key")
    return key.build_header("authorization", prefix="Bearer ")


def build_body(request: Request) -> Json:
    fields: Json = {
        "model": request.model.model,
        "messages": [_build_message(message) for message in request.messages],
    }
    if request.tools:
        fields["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    for sent_name, name in _get_parameter_names(request).items():
        fields[sent_name] = request.params[name]
    return fields


def _build_message(message: Message) -> Json:
    if not message.raw_items:
        return message.fields
    message_fields, *call_fields = message.raw_items
    calls = zip(message.fields["tool_calls"], call_fields, strict=True)
    return message.fields | message_fields | {"tool_calls": [call | raw for call, raw in calls]}


def _get_parameter_names(request: Request) -> dict[str, str]:
    """Map each parameter's name in the request body to its name in the suite."""
    renames = get_preset(request.model.preset).renamed_params
    return {renames.get(name, name): name for name in request.params}


def adapt_body(body: Json, request: Request) -> Json:
    # If both token caps are set, the last takes precedence, as in the other APIs.
    adapted = {_rename_token_cap(name, request.model): value for name, value in body.items()}
    return adapted | {
        "messages": [_adapt_message(_build_message(message)) for message in request.messages]
    }


def _rename_token_cap(name: str, model: Model) -> str:
    cap_name = find_preset(model).max_tokens_param_name if name in _TOKEN_CAP_NAMES else ""
    if not cap_name:
        return name
    version = _API_VERSION_PATTERN.search(model.base_url)
    is_old_version = version and version["month"] < _COMPLETION_TOKENS_SINCE
    if is_old_version or MISTRAL_MODEL_PATTERN.search(model.model):
        return "max_tokens"
    return cap_name


def _adapt_message(message: Json) -> Json:
    calls = message.get("tool_calls")
    if not isinstance(calls, list):
        return message
    return message | {"tool_calls": [_adapt_tool_call(call) for call in calls]}


def _adapt_tool_call(call: Any) -> Any:
    """Add `type`, and serialize `arguments` to a JSON string, as the API requires."""
    if not isinstance(call, dict) or not isinstance(call.get("function"), dict):
        return call
    arguments = to_string(call["function"].get("arguments") or {})
    return {"type": "function", **call, "function": call["function"] | {"arguments": arguments}}


def build_usage_option(request: Request) -> Json:
    """Return the `stream_options` that request usage, which only this API omits from a stream."""
    preset = get_preset(request.model.preset)
    if "stream_options" in request.params or not preset.accepts_stream_options:
        return {}
    return {"stream_options": {"include_usage": True}}


def read_event(data: str, reply: PartialReply) -> None:
    if data.strip() == "[DONE]":
        reply.done = True
    else:
        _read_chunk(data, reply, message_key="delta")


def read_response_body(text: str, reply: PartialReply) -> None:
    _read_chunk(text, reply, message_key="message")


def _read_chunk(text: str, reply: PartialReply, *, message_key: str) -> None:
    chunk = json.loads(text)
    if isinstance(chunk, list):
        chunk = chunk[0]
    groq_fields = chunk.get("x_groq") or {}
    if usage := chunk.get("usage") or groq_fields.get("usage"):
        reply.usage_fields.update(usage)
    for choice in chunk.get("choices") or ():
        # Only the first choice is the reply.
        if not choice.get("index"):
            _read_choice(choice, reply, message_key=message_key)
    # Check for errors last, since the same chunk may also contain text and usage.
    if error := chunk.get("error") or groq_fields.get("error"):
        raise ReplyBodyError(error)
    if chunk.get("object") == "error":
        raise ReplyBodyError(chunk)


def _read_choice(choice: Json, reply: PartialReply, *, message_key: str) -> None:
    reply.mark_received()
    if message := choice.get(message_key) or choice.get("message"):
        _read_message(message, reply)
    if reason := choice.get("finish_reason"):
        reply.finish_reason = str(reason)
        # Gemini appends the category, as in "content_filter: PROHIBITED_CONTENT".
        if reply.finish_reason.startswith("content_filter"):
            reply.finish_reason = "content_filter"
        reply.failed = reason in _FAILED_FINISH_REASONS
        native_reason = choice.get("native_finish_reason")
        if _MALFORMED_CALL in f"{reason} {native_reason}".lower():
            raise ReplyTerminatedError(BAD_TOOL_CALL)
    if error := choice.get("error"):
        raise ReplyBodyError(error)


def _read_message(message: Json, reply: PartialReply) -> None:
    if content := message.get("content"):
        _read_content(content, reply, is_reasoning=False)
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        _read_content(reasoning, reply, is_reasoning=True)
    _read_raw_fields(message, reply)
    if refusal := message.get("refusal"):
        reply.refused = True
        _read_content(refusal, reply, is_reasoning=False)

    if tool_calls := message.get("tool_calls"):
        for fragment in tool_calls:
            _read_tool_call(fragment, reply)
    elif message.get("function_call"):
        # The deprecated predecessor of `tool_calls`.
        _read_tool_call({"index": 0, "function": message["function_call"]}, reply)


def _read_raw_fields(message: Json, reply: PartialReply) -> None:
    """Keep the fields that DeepSeek, Kimi, Gemini and OpenRouter require in later requests."""
    if isinstance(reasoning := message.get("reasoning_content"), str):
        reply.raw_items.add_fragment(_MESSAGE_INDEX, "reasoning_content", reasoning)
    if extra_content := message.get("extra_content"):
        reply.raw_items.set_item(_MESSAGE_INDEX, {"extra_content": extra_content})
    for position, detail in enumerate(message.get("reasoning_details") or ()):
        if not isinstance(detail, dict):
            continue
        index = (detail.get("index", position), detail.get("type"), detail.get("id"))
        texts = {
            key: detail[key] for key in _DETAIL_TEXT_FIELDS if isinstance(detail.get(key), str)
        }
        reply.raw_items.set_item(index, detail | dict.fromkeys(texts, ""))
        for key, text in texts.items():
            reply.raw_items.add_fragment(index, key, text)


def collect_raw_items(reply: PartialReply) -> list[Json]:
    """Return the raw fields of the message, then those of each tool call.

    Providers need them back only on a turn that has tool calls.
    """
    if not reply.tool_calls:
        return []
    items = reply.raw_items.build_items()
    message_fields = items.pop(_MESSAGE_INDEX, {})
    if items:
        message_fields["reasoning_details"] = list(items.values())
    raw_items = [message_fields, *(call.raw_fields for call in reply.tool_calls)]
    return raw_items if any(raw_items) else []


def _read_content(content: Any, reply: PartialReply, *, is_reasoning: bool) -> None:
    """Read `content`, which is a string or, from Mistral, a list of nested blocks."""
    if not isinstance(content, str):
        for block in content or ():
            _read_content(block.get("thinking"), reply, is_reasoning=True)
            _read_content(block.get("text"), reply, is_reasoning=is_reasoning)
    elif is_reasoning:
        reply.add_reasoning(content)
    else:
        reply.add_output(content)


def _read_tool_call(fragment: Json, reply: PartialReply) -> None:
    function = fragment.get("function") or {}
    reply.add_tool_call(
        index=fragment.get("index"),
        call_id=fragment.get("id"),
        name=function.get("name"),
        arguments=function.get("arguments"),
        raw_fields={key: fragment[key] for key in ("extra_content",) if fragment.get(key)},
    )


def classify_error(error: ErrorResponse, request: Request, sent_body: Json) -> CallFailedError:
    mentions_responses = "v1/responses" in error.message
    mentions_reasoning = "reasoning_effort" in error.message
    # OpenAI's newer models reason by default, and then do not support tools in this API.
    if (
        "tools" in sent_body
        and mentions_reasoning
        and (mentions_responses or "reasoning_effort" not in sent_body)
    ):
        hint = f"{_RESPONSES_API_HINT} {_DISABLE_REASONING_HINT}"
        return error.create_parameter_error("tools", model=request.model, hint=hint)
    if mentions_responses and not mentions_reasoning:
        return error.create_fatal_error(FailureCause.UNKNOWN_MODEL, _RESPONSES_API_HINT)

    parameters = {
        _rename_token_cap(sent_name, request.model): name
        for sent_name, name in _get_parameter_names(request).items()
    }
    parameters.pop("tools", None)
    failure = classify_invalid_request(error, request.model, parameters)
    mentions_stream_options = "stream_options" in sent_body and "stream_options" in error.body
    if mentions_stream_options and failure.cause != FailureCause.UNKNOWN_MODEL:
        failure = error.create_fatal_error(
            FailureCause.STREAM_OPTIONS, format_parameter_hint("stream_options")
        )
        # If `build_usage_option` added the option, the call can be retried without it.
        failure.retry_without_usage = "stream_options" not in request.params
    return failure

"""Translate a request into the body of OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any

from tui_eval.domain.message import (
    AttachmentKind,
    AttachmentPart,
    ContentPart,
    Message,
    TextPart,
)
from tui_eval.domain.text import Json
from tui_eval.providers.apis import translation
from tui_eval.providers.apis.translation import (
    UntranslatableError,
    get_inner_object,
    get_type_field,
)
from tui_eval.providers.presets import find_preset
from tui_eval.providers.request import Request

_UNSUPPORTED_PARAMS = (*translation.CHAT_ONLY_PARAMS, "stop")


def build_body(request: Request) -> Json:
    fields: Json = {"model": request.model.model}
    messages = request.messages
    if _has_leading_instructions(messages):
        if "instructions" in request.params:
            raise UntranslatableError("both 'instructions' and a system prompt")
        translation.check_message_keys(messages[0])
        fields["instructions"] = messages[0].plain_text
        messages = messages[1:]
    items: list[Json] = []
    for message in messages:
        items.extend(_iter_items(message))
    fields["input"] = items
    if request.tools:
        fields["tools"] = [_translate_tool(tool) for tool in request.tools]
    # Unlike chat completions, this API stores requests by default.
    fields["store"] = False
    return fields | translation.build_parameter_fields(request.params, translate_parameter)


def adapt_body(body: Json, request: Request) -> Json:
    adapted = dict(body)
    cap = body.get("max_output_tokens")
    if isinstance(cap, int) and cap > 0:
        adapted["max_output_tokens"] = max(cap, find_preset(request.model).min_max_output_tokens)
    text = body.get("text")
    is_json_mode = isinstance(text, dict) and get_type_field(text.get("format")) == "json_object"
    if is_json_mode and "instructions" in body:
        # JSON mode requires the word "JSON" in `input`, and does not search `instructions`.
        system_message = {"role": "system", "content": adapted.pop("instructions")}
        adapted["input"] = [system_message, *body["input"]]
    return adapted


def _has_leading_instructions(messages: list[Message]) -> bool:
    # `input` must not be empty.
    if len(messages) < 2:
        return False
    first = messages[0]
    return first.role == "system" and first.plain_text is not None


def _iter_items(message: Message) -> Iterator[Json]:
    translation.check_message_keys(message)
    if message.raw_items:
        yield from translation.merge_calls(message, _build_calls(message), "function_call")
    elif message.role == "tool":
        yield {
            "type": "function_call_output",
            "call_id": translation.require_call_id(message),
            "output": translation.translate_content(message, _build_input_part),
        }
    elif message.role != "assistant":
        content = translation.translate_content(message, _build_input_part)
        yield {"role": message.role, "content": content}
    else:
        if message.content:
            yield {"type": "message", "role": "assistant", "content": _join_text_parts(message)}
        yield from _build_calls(message)


def _build_calls(message: Message) -> list[Json]:
    return [
        {"type": "function_call", "call_id": call.id, **call.to_json()}
        for call in translation.iter_tool_calls(message)
    ]


def _join_text_parts(message: Message) -> str:
    """Join an assistant message's text, since a list of parts requires a stored response's id."""
    texts = []
    for part in message.content:
        if not isinstance(part, TextPart):
            raise UntranslatableError("a part of an assistant message that is not text")
        texts.append(part.text)
    return "".join(texts)


def _build_input_part(part: ContentPart) -> Json:
    match part:
        case TextPart(_, dict(source)) if source.get("type") == "text":
            return {**source, "type": "input_text"}
        case AttachmentPart(AttachmentKind.FILE, _, options):
            return {"type": "input_file", **options}
        case AttachmentPart(AttachmentKind.IMAGE, url, options):
            return {
                "type": "input_image",
                "image_url": url,
                "detail": options.get("detail", "auto"),
            }
    return translation.get_native_part(part)


def _translate_tool(tool: Json) -> Json:
    # This API defaults `strict` to true, which would inflate the model's score.
    return {
        "type": "function",
        **tool,
        "parameters": tool.get("parameters") or translation.EMPTY_PARAMETERS_SCHEMA,
        "strict": bool(tool.get("strict")),
    }


def translate_parameter(name: str, value: Any) -> Json:
    if translation.should_omit_parameter(name, value, unsupported=_UNSUPPORTED_PARAMS):
        return {}
    if name in translation.TOKEN_CAP_PARAMS:
        return {"max_output_tokens": value}
    match name:
        case "input":
            raise UntranslatableError("'input' in place of the case's messages")
        case "reasoning_effort":
            return {"reasoning": {"effort": value}}
        case "verbosity":
            return {"text": {"verbosity": value}}
        case "response_format":
            return {"text": {"format": _build_text_format(value)}}
        case "tools":
            return {"tools": translation.translate_tools(value, _translate_tool)}
        case "tool_choice":
            return {"tool_choice": _build_tool_choice(value)}
        case "stream_options":
            return _translate_stream_options(value)
    return {name: value}


def _build_text_format(response_format: Any) -> Any:
    if get_type_field(response_format) != "json_schema":
        return response_format
    if "schema" in response_format:
        # Already in this API's format.
        return response_format
    return {
        "type": "json_schema",
        "name": "reply",
        "strict": False,
        **get_inner_object(response_format, "json_schema"),
    }


def _build_tool_choice(choice: Any) -> Any:
    kind = get_type_field(choice)
    if kind not in ("function", "allowed_tools") or kind not in choice:
        return choice
    flat = {"type": kind, **get_inner_object(choice, kind)}
    if isinstance(flat.get("tools"), list):
        flat["tools"] = [_build_tool_choice(tool) for tool in flat["tools"]]
    return flat


def _translate_stream_options(options: Any) -> Json:
    """Remove `include_usage`, which this API rejects because it always sends usage."""
    if isinstance(options, dict):
        options = dict(options)
        options.pop("include_usage", None)
    return {"stream_options": options} if options else {}

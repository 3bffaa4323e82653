"""Translate a request into the body of Anthropic's Messages API."""

import base64
import re
from typing import Any

from tui_eval.domain.message import (
    SYSTEM_ROLES,
    AttachmentKind,
    AttachmentPart,
    ContentPart,
    Message,
    TextPart,
    ToolCall,
    split_system_messages,
)
from tui_eval.domain.text import Json, parse_json_or_text
from tui_eval.providers.apis import translation
from tui_eval.providers.apis.translation import (
    UntranslatableError,
    get_inner_object,
    get_type_field,
)
from tui_eval.providers.request import Request

# The API requires `max_tokens`, which includes thinking. This is Claude Opus 4's maximum.
DEFAULT_MAX_TOKENS = 32_000

_UNSUPPORTED_PARAMS = (*translation.CHAT_ONLY_PARAMS, "store", "top_logprobs", "verbosity")
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_DATA_URL = re.compile(r"data:(?P<media_type>[^;,]+)[^,]*;base64,")


def build_body(request: Request) -> Json:
    fields: Json = {"model": request.model.model}
    for message in request.messages:
        translation.check_message_keys(message)
    system, turns = split_system_messages(request.messages)
    if not turns:
        raise UntranslatableError("a system prompt with no message after it")
    if system:
        if "system" in request.params:
            raise UntranslatableError("both 'system' in params and a system prompt")
        fields["system"] = _build_system(system)
    fields["messages"] = _build_turns(turns)
    if request.tools:
        fields["tools"] = [_translate_tool(tool) for tool in request.tools]
    fields["max_tokens"] = DEFAULT_MAX_TOKENS
    fields |= translation.build_parameter_fields(request.params, translate_parameter)
    if "thinking" in request.params:
        # An explicit `thinking` overrides the one that `reasoning_effort` implies, in any order.
        fields["thinking"] = request.params["thinking"]
    if request.params.get("parallel_tool_calls") is False and "tools" in fields:
        fields["tool_choice"] = _disable_parallel_calls(fields.get("tool_choice"))
    return fields


def _build_system(messages: list[Message]) -> Any:
    if len(messages) == 1:
        return _build_content(messages[0])
    blocks = []
    for message in messages:
        blocks += _build_blocks(message)
    return blocks


def _build_turns(messages: list[Message]) -> list[Json]:
    turns: list[Json] = []
    previous_role = ""
    for message in messages:
        role = message.role
        if role != "tool":
            turns.append(_build_turn(message))
        elif previous_role == "tool":
            # The results of parallel calls must be in one turn.
            turns[-1]["content"].append(_build_tool_result(message))
        else:
            turns.append({"role": "user", "content": [_build_tool_result(message)]})
        previous_role = role
    return turns


def _build_turn(message: Message) -> Json:
    role = "system" if message.role in SYSTEM_ROLES else message.role
    calls = [_build_tool_use(call) for call in translation.iter_tool_calls(message)]
    if message.raw_items:
        return {"role": role, "content": translation.merge_calls(message, calls, "tool_use")}
    if calls:
        return {"role": role, "content": _build_blocks(message) + calls}
    return {"role": role, "content": _build_content(message)}


def _build_tool_use(call: ToolCall) -> Json:
    arguments = parse_json_or_text(call.arguments)
    if not isinstance(arguments, dict):
        raise UntranslatableError("a tool call whose arguments are not a JSON object")
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _build_tool_result(message: Message) -> Json:
    block: Json = {
        "type": "tool_result",
        "tool_use_id": translation.require_call_id(message),
        "content": _build_content(message),
    }
    return block | {"is_error": True} if message.is_error else block


def _build_content(message: Message) -> Any:
    return translation.translate_content(message, _build_block)


def _build_blocks(message: Message) -> list[Json]:
    content = _build_content(message)
    if isinstance(content, list):
        return content
    # The API rejects a blank text block.
    if not str(content).strip():
        return []
    return [{"type": "text", "text": content}]


def _build_block(part: ContentPart) -> Json:
    match part:
        case TextPart(text, {"type": "refusal"}):
            return {"type": "text", "text": text}
        case AttachmentPart(AttachmentKind.IMAGE, url):
            source = _build_inline_source(url) or {"type": "url", "url": url}
            return {"type": "image", "source": source}
        case AttachmentPart(AttachmentKind.FILE, url):
            return {"type": "document", "source": _build_document_source(url)}
    return translation.get_native_part(part)


def _build_document_source(url: str) -> Json:
    source = _build_inline_source(url)
    if not source:
        raise UntranslatableError("a file that is not a data: URL")
    if source["media_type"] == "application/pdf":
        return source
    # The API accepts base64 only for a PDF.
    try:
        text = base64.b64decode(source["data"]).decode()
    except ValueError:
        raise UntranslatableError("a file that is neither a PDF nor UTF-8 text") from None
    return {"type": "text", "media_type": "text/plain", "data": text}


def _build_inline_source(url: str) -> Json:
    url_match = _DATA_URL.match(url)
    if url_match is None:
        return {}
    return {
        "type": "base64",
        "media_type": url_match["media_type"],
        "data": url[url_match.end() :],
    }


def _translate_tool(tool: Json) -> Json:
    fields = dict(tool)
    fields.pop("type", None)
    schema = fields.pop("parameters", None) or translation.EMPTY_PARAMETERS_SCHEMA
    if isinstance(schema, dict):
        schema = {"type": "object"} | schema
    fields["input_schema"] = schema
    return fields


def translate_parameter(name: str, value: Any) -> Json:
    if translation.should_omit_parameter(name, value, unsupported=_UNSUPPORTED_PARAMS):
        return {}
    if name in translation.TOKEN_CAP_PARAMS:
        return {"max_tokens": value}
    match name:
        # Usage is always sent, and `build_body` moves `parallel_tool_calls` to `tool_choice`.
        case "stream_options" | "parallel_tool_calls":
            return {}
        case "stop":
            return {"stop_sequences": [value] if isinstance(value, str) else value}
        case "user":
            return {"metadata": {"user_id": value}}
        case "reasoning_effort":
            return _build_thinking(value)
        case "response_format":
            return _build_output_format(value)
        case "tools":
            return {"tools": translation.translate_tools(value, _translate_tool)}
        case "tool_choice":
            return {"tool_choice": _build_tool_choice(value)}
    return {name: value}


def _build_thinking(effort: Any) -> Json:
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    if effort == "minimal":
        raise UntranslatableError("'reasoning_effort: minimal'")
    return {
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": effort},
    }


def _build_output_format(response_format: Any) -> Json:
    kind = get_type_field(response_format)
    if kind == "text":
        return {}
    fields = get_inner_object(response_format, "json_schema") if kind == "json_schema" else {}
    schema = fields.get("schema")
    if schema is None:
        raise UntranslatableError("a 'response_format' that has no schema")
    if fields.get("description") and isinstance(schema, dict):
        schema = _add_description(schema, fields["description"])
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def _add_description(schema: Json, description: str) -> Json:
    """Return `schema` with `description` prepended, since this API's format has no such field."""
    schema_description = schema.get("description")
    if schema_description and schema_description != description:
        description = f"{description}\n\n{schema_description}"
    return schema | {"description": description}


def _build_tool_choice(choice: Any) -> Any:
    if isinstance(choice, str):
        return {"type": _TOOL_CHOICES.get(choice, choice)}
    kind = get_type_field(choice)
    if kind == "function":
        name = get_inner_object(choice, "function").get("name")
        return {"type": "tool", "name": name}
    if kind in (None, "allowed_tools", "custom"):
        raise UntranslatableError("this kind of 'tool_choice'")
    return choice


def _disable_parallel_calls(choice: Json | None) -> Json:
    choice = choice or {"type": "auto"}
    if choice["type"] == "none":
        return choice
    return choice | {"disable_parallel_tool_use": True}

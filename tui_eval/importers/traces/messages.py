"""Convert the requests and responses that spans record, in any SDK's form, to chat completions."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tui_eval.domain.errors import InputError
from tui_eval.domain.message import (
    SYSTEM_ROLES,
    ToolCall,
    build_attachment,
    parse_native_attachment,
)
from tui_eval.domain.text import Json, from_json, to_json, to_string
from tui_eval.formats.conversations import parse_conversation
from tui_eval.importers.traces.spans import (
    Span,
    decode_json,
    decode_object,
    decode_text,
    get_first,
    get_text,
)

_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULT_TYPES = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking")
_NON_CONTENT_TYPES = (*_CALL_TYPES, *_RESULT_TYPES, *_REASONING_TYPES)
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
# Gemini and Bedrock name a part's type by its only key.
_TYPES_BY_KEY = {
    "function_call": "tool_call",
    "functionCall": "tool_call",
    "toolUse": "tool_call",
    "function_response": "tool_result",
    "functionResponse": "tool_result",
    "toolResult": "tool_result",
}
_CHAT_ROLES = (*SYSTEM_ROLES, "user", "assistant")
_ROLES_BY_LANGCHAIN_TYPE = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}
_UPPERCASE_SCHEMA_TYPE = re.compile(r'"type": ?"(?:OBJECT|ARRAY|STRING|NUMBER|INTEGER|BOOLEAN)"')


class RecordedRequest(NamedTuple):
    messages: list[Json]
    tools: list[Json]


def parse_request(span: Span) -> RecordedRequest:
    """Return no messages for an input that is neither text nor a conversation."""
    value = decode_json(span.input)
    body = decode_object(value)
    body = decode_object(body.get("config")) | body
    if "role" not in body:
        value = get_first(body, "messages", "contents", "input", "prompt") if body else value
    if isinstance(value, str):
        value = [{"role": "user", "content": value}] if value.strip() else []
    entries = value if isinstance(value, list) else [value]
    tools = list(_iter_tools(span.tools or body.get("tools") or body.get("functions")))
    # Langfuse's LangChain callback appends the definitions as `tool` messages.
    definitions = [entry for entry in entries if _is_tool_definition(entry)]
    tools += _iter_tools([entry["content"] for entry in definitions])
    messages = _convert_messages([entry for entry in entries if entry not in definitions])
    system = _parse_system(span.system) or get_first(
        body, "system", "instructions", "system_instruction", "systemInstruction"
    )
    if system and messages and messages[0]["role"] not in SYSTEM_ROLES:
        messages[:0] = _convert_message("system", {"content": system})
    return RecordedRequest(messages, tools)


def _parse_system(value: Any) -> Any:
    parts = decode_json(value)
    return parts if isinstance(parts, list) else value


def parse_response(output: Any, *, allow_json: bool = True) -> list[Json]:
    """With `allow_json`, JSON that is no SDK's response is the text of a structured answer."""
    value = decode_json(output)
    if value is None:
        return []
    messages = _convert_messages(_unwrap_response(value))
    if any(message["role"] == "assistant" for message in messages):
        return messages
    if allow_json or isinstance(value, str):
        return [{"role": "assistant", "content": to_string(decode_text(output))}]
    return []


def _unwrap_response(value: Any) -> Any:
    match value:
        case (
            {"choices": [dict(choice), *_]}
            | {"candidates": [dict(choice), *_]}
            | {"generations": [[dict(choice), *_], *_]}
        ):
            is_completion = "text" in choice and "message" not in choice
            if is_completion and choice.keys() & ("finish_reason", "generation_info"):
                return {"role": "assistant", "content": choice["text"]}
            return _unwrap_response(choice)
        case {"message": dict(message)} | {"content": {"role": _} as message}:
            return {"finish_reason": value.get("finish_reason")} | message
        case {"output": dict(items)} if "message" in items:
            return _unwrap_response(items)
        case {"output": list(items)} | {"messages": list(items)}:
            return items
        case [{"type": "text", "text": _} | {"type": "thinking" | "tool_use"}, *_]:
            return {"role": "assistant", "content": value}
        case [{"toolName": _}, *_]:
            return {"role": "assistant", "tool_calls": value}
        case [{"content": _, "finish_reason": _} as choice]:
            return {"role": "assistant"} | choice
    return value


def _convert_messages(value: Any) -> list[Json]:
    """Return an empty list unless `value` is a message or a list of messages."""
    entries = value if isinstance(value, list) else [value]
    # LangChain records a batch of conversations.
    if len(entries) == 1 and isinstance(entries[0], list):
        entries = entries[0]
    try:
        conversation = parse_conversation([_add_role(entry) for entry in entries])
    except InputError:
        return []
    messages: list[Json] = []
    for entry in conversation:
        for message in _convert_message(entry["role"], entry["fields"]):
            previous = messages[-1] if messages else {}
            # The Responses API has one item per part of a turn.
            is_same_turn = previous.get("role") == message["role"] == "assistant" and (
                "tool_calls" in message or not previous["content"]
            )
            if is_same_turn:
                for key in message.keys() & ("content", "tool_calls", "reasoning_content"):
                    previous[key] = (
                        previous[key] + message[key] if key in previous else message[key]
                    )
            else:
                messages.append(message)
    return messages


def _add_role(entry: Any) -> Json:
    """Return the role of `entry` and its fields, or {} if it is not a message."""
    match entry:
        case {"lc": _, "kwargs": dict(fields)}:
            return _add_role(fields)
        # Koog records a turn's calls as the content of a `tool` message.
        case {"role": "tool", "content": str(calls)} if calls.startswith('[{"function":'):
            return {"role": "assistant", "fields": {"tool_calls": calls}}
        # Langfuse's callback for LangChain.js writes a tool's name as the role.
        case {"role": role, "additional_kwargs": _} if role not in _CHAT_ROLES:
            return {"role": "tool", "fields": entry}
        case {"role": role}:
            return {"role": role, "fields": entry}
        case {"type": str(name), "content": _} if name in _ROLES_BY_LANGCHAIN_TYPE:
            return {"role": _ROLES_BY_LANGCHAIN_TYPE[name], "fields": entry}
        case {"type": name} if name in _NON_CONTENT_TYPES:
            return {"role": "assistant", "fields": {"parts": [entry]}}
        # A tool that the provider ran, such as `web_search_call`.
        case {"type": str(name), "status": _} if name.endswith("_call"):
            return {"role": "assistant", "fields": {}}
    return {}


def _convert_message(role: str, fields: Json) -> list[Json]:
    """Return a `tool` message for each result in the message, and then the rest of it."""
    parts = _list_parts(get_first(fields, "parts", "contents", "content", "refusal"))
    results = [_convert_result(part) for part in parts if part["type"] in _RESULT_TYPES]
    if role == "tool":
        return results or [_convert_result(fields)]
    calls = [part for part in parts if part["type"] in _CALL_TYPES]
    calls = decode_json(fields.get("tool_calls")) or calls
    reasoning = [_get_part_text(part) for part in parts if part["type"] in _REASONING_TYPES]
    content = _convert_content([part for part in parts if part["type"] not in _NON_CONTENT_TYPES])
    message: Json = {"role": role, "content": content}
    if calls:
        message["tool_calls"] = [_convert_call(call) for call in calls]
    if reasoning_text := "\n".join(reasoning).strip() or get_text(fields, "reasoning_content"):
        message["reasoning_content"] = reasoning_text
    if finish_reason := get_text(fields, "finish_reason", "stop_reason"):
        message["finish_reason"] = finish_reason
    return results if results and not content else [*results, message]


def _list_parts(content: Any) -> list[Json]:
    """Return `content` as a list of objects that each have a `type`."""
    if isinstance(content, dict) and "parts" in content:
        content = content["parts"]
    parts = []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            parts.append({"type": "text", "text": "" if part is None else to_string(part)})
        elif "type" in part:
            parts.append(part)
        elif key := next((key for key in _TYPES_BY_KEY if part.get(key)), None):
            parts.append(part[key] | {"type": _TYPES_BY_KEY[key]})
        elif isinstance(part.get("text"), str):
            parts.append(part | {"type": "reasoning" if part.get("thought") else "text"})
        elif isinstance(content, list):
            parts.append(part | {"type": "unknown"})
        else:
            # An export may have parsed a text that is JSON.
            parts.append({"type": "text", "text": to_json(part)})
    return parts


def _get_part_text(part: Json) -> str:
    text = get_first(part, "text", "thinking", "refusal", "summary", "content")
    return "\n".join(map(_get_part_text, text)) if isinstance(text, list) else to_string(text or "")


def _convert_content(parts: list[Json]) -> str | list[Json]:
    if all(part["type"] in _TEXT_TYPES for part in parts):
        return "\n".join(map(_get_part_text, parts))
    return [_convert_part(part) for part in parts]


def _convert_part(part: Json) -> Json:
    match part:
        case {"type": name} if name in _TEXT_TYPES:
            return {"type": "text", "text": _get_part_text(part)}
        case {"image": {"image": {"url": url}}} | {"modality": "image", "uri": url}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "blob", "mime_type": media_type, "content": data}:
            url = f"data:{media_type};base64,{data}"
            return build_attachment(url, filename="document.pdf").to_chat_json()
    attachment = parse_native_attachment(part)
    return attachment.to_chat_json() if attachment else part


def _convert_call(call: Json) -> Json:
    function = call.get("function") or call
    arguments = get_first(function, "arguments", "args", "input")
    name = get_text(function, "name", "toolName")
    if not name.strip():
        raise InputError("with a tool call that has no name")
    return ToolCall(name, to_string(arguments or {}), get_text(call, *_CALL_ID_KEYS)).to_chat_json()


def _convert_result(fields: Json) -> Json:
    result = get_first(fields, "response", "result", "output", "content", "contents", "parts")
    return {
        "role": "tool",
        "tool_call_id": get_text(fields, *_CALL_ID_KEYS),
        "content": format_result(result),
        "is_error": bool(fields.get("is_error")) or fields.get("status") == "error",
    }


def format_result(result: Any) -> str:
    """Return a tool's result as the text that the model read, without an SDK's wrapper."""
    match result:
        case None:
            return ""
        case {"type": "text" | "json" | "error-text", "value": content}:
            return to_string(content)
        case {"type": "tool", "content": content} | {"content": [{"type": "text"}, *_] as content}:
            return format_result(content)
        case [_, *_] if all(map(_is_text_part, result)):
            return "\n".join(map(_get_part_text, result))
    return to_string(result)


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and (part.get("type") in _TEXT_TYPES or part.keys() == {"text"})


def _is_tool_definition(entry: Any) -> bool:
    match entry:
        case {"role": "tool", "content": {"function": _} | {"input_schema": _}}:
            return "tool_call_id" not in entry
    return False


def _iter_tools(value: Any) -> Iterator[Json]:
    """Yield only `name`, `description` and `parameters`, so that a trace cannot add a handler."""
    match decode_json(value):
        case list(entries):
            for entry in entries:
                yield from _iter_tools(entry)
        case {"function": inner} | {"json_schema": inner}:
            yield from _iter_tools(inner)
        case {"function_declarations": inner} | {"functionDeclarations": inner}:
            text = _UPPERCASE_SCHEMA_TYPE.sub(lambda match: match[0].lower(), to_json(inner))
            yield from _iter_tools(from_json(text))
        case {"name": str(name)} as fields:
            schema = get_first(fields, "parameters", "input_schema", "inputSchema")
            tool = {
                "name": name,
                "description": get_text(fields, "description"),
                "parameters": decode_object(schema),
            }
            yield {key: part for key, part in tool.items() if part}

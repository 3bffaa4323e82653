"""Parse a conversation in the OpenAI or ShareGPT format, from a row or from pasted text."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.message import (
    SYSTEM_ROLES,
    Message,
    find_last_user_turn,
    parse_messages,
)
from tui_eval.domain.text import Json, fix_surrogates, format_preview, to_json

_ROLES = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "model": "assistant",
    "tool": "tool",
}
# Keys in fine-tuning files that an endpoint would reject.
_TRAINING_KEYS = ("weight",)
_EXAMPLE = '[{"role": "user", "content": "..."}]'

_MESSAGES_KEYS = ("messages", "conversations", "conversation")
_JSON_PREFIX = re.compile(r"""\s* (?: \[ \s* )? \{ \s* ["']""", re.VERBOSE)
_ROLE_FIELD = re.compile(r"""["'](?:role|from)["'] \s* : \s* ["'](\w+)""", re.VERBOSE)


def _is_role(name: str) -> bool:
    return name.strip().lower() in _ROLES


def parse_json_in_cell(text: str) -> Any:
    """Parse `text` as JSON or as a Python literal (from pandas). Raise ValueError otherwise."""
    try:
        try:
            value = json.loads(text)
        except ValueError:
            value = ast.literal_eval(text.strip())
        return json.loads(fix_surrogates(json.dumps(value, ensure_ascii=False, allow_nan=False)))
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(str(error)) from None


def parse_conversation(value: Any) -> list[Json]:
    """Normalize `value`, a message list or its JSON text, to messages with `role` and `content`."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = parse_json_in_cell(value)
    if not (value and isinstance(value, list) and all(isinstance(entry, dict) for entry in value)):
        raise InputError(
            f"{format_preview(to_json(value))} is not a conversation, "
            f"which is a JSON list such as {_EXAMPLE}."
        )
    return [_parse_message(entry, number=number) for number, entry in enumerate(value, start=1)]


def without_last_reply(value: Any) -> list[Json]:
    """Return the conversation `value` without its last turn, if that is an assistant turn."""
    messages = parse_conversation(value)
    if messages[-1]["role"] == "assistant":
        return messages[:-1]
    return messages


def without_system(value: Any) -> list[Json]:
    """Return the possibly empty conversation `value` without system and developer messages."""
    if not value or value == "[]":
        return []
    messages = parse_conversation(value)
    return [message for message in messages if message["role"] not in SYSTEM_ROLES]


def get_last_reply(value: Any) -> str:
    """Return the text of the turn that `without_last_reply` removes."""
    last = Message(parse_conversation(value)[-1])
    if last.role == "assistant" and (last.content or last.tool_calls):
        return last.text
    return ""


def _parse_message(entry: Json, *, number: int) -> Json:
    if "role" not in entry and "from" in entry:
        # Drop ShareGPT's site-specific keys, such as `markdown`.
        entry = {"role": entry["from"], "content": entry.get("value")}
    if "role" not in entry:
        raise InputError(f"message {number} needs 'role' and 'content', or 'from' and 'value'.")
    role = _ROLES.get(str(entry["role"]).strip().lower())
    if role is None:
        raise InputError(
            f"message {number} has the role '{format_preview(str(entry['role']))}'. "
            "Expected system, user, assistant or tool."
        )
    if not isinstance(entry.get("content"), str | list | None):
        raise InputError(f"'content' of message {number} must be a string or a list of parts.")
    message = {}
    for key, part in entry.items():
        # Tabular exports give every message every key, with null for a missing value.
        is_padding = part is None and key != "content"
        if not is_padding and key not in _TRAINING_KEYS:
            message[key] = part
    return message | {"role": role}


@dataclass(frozen=True, kw_only=True)
class LoggedConversation:
    # Excludes the logged reply.
    messages: list[Json]
    # The last turn, if its role is assistant.
    reply: str = ""
    tools: list[Json] = field(default_factory=list)
    # The remaining keys of the logged object, such as `model` and `temperature`.
    unused_keys: list[str] = field(default_factory=list)


def parse_logged_conversation(text: str) -> LoggedConversation | None:
    """Parse `text` as a conversation. Return None for a plain prompt, including any other JSON.

    Text that looks like a conversation is parsed or rejected, and never sent as plain text.
    """
    if not _JSON_PREFIX.match(text):
        return None
    try:
        return _parse_log_text(text)
    except InputError as error:
        raise InputError(
            f"This looks like a conversation, but {error} "
            "To send it as plain text, put any word before it."
        ) from None


def _parse_log_text(text: str) -> LoggedConversation | None:
    try:
        value = parse_json_in_cell(text)
    except ValueError:
        if any(_is_role(name) for name in _ROLE_FIELD.findall(text)):
            raise InputError(
                f"it is not a single valid JSON value{_format_json_error_location(text)}."
            ) from None
        return None
    if _has_messages(value):
        return _build_logged_conversation({"messages": value}, key="messages")
    if not isinstance(value, dict):
        return None
    for key in _MESSAGES_KEYS:
        if _has_messages(value.get(key)):
            return _build_logged_conversation(value, key=key)
    if value.get("messages") == []:
        raise InputError("it has no messages.")
    if "content" in value and _is_message(value):
        return _build_logged_conversation({"messages": [value]}, key="messages")
    return None


def _format_json_error_location(text: str) -> str:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f" (line {error.lineno}, column {error.colno})"
    except (ValueError, RecursionError):
        pass
    return ""


def _has_messages(value: Any) -> bool:
    return isinstance(value, list) and any(_is_message(entry) for entry in value)


def _is_message(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    if "role" in entry and "content" in entry:
        return True
    role = entry.get("role", entry.get("from"))
    return _is_role(str(role))


def _build_logged_conversation(log_object: Json, *, key: str) -> LoggedConversation:
    messages = without_last_reply(log_object[key])
    if find_last_user_turn(parse_messages(messages)) < 0:
        raise InputError("it has no message from the user.")
    system = _extract_system_text(log_object.get("system"))
    if system:
        if messages[0]["role"] in SYSTEM_ROLES:
            raise InputError("it has a system prompt both in 'system' and among its messages.")
        messages.insert(0, {"role": "system", "content": system})
    used_keys = (key, "system", "tools")
    return LoggedConversation(
        messages=messages,
        reply=get_last_reply(log_object[key]),
        tools=_parse_tools(log_object.get("tools")),
        unused_keys=[name for name in log_object if name not in used_keys],
    )


def _extract_system_text(system: Any) -> str:
    """Return the system prompt from a string, or from Anthropic's list of text blocks."""
    if not isinstance(system, list):
        system = [{"text": system or ""}]
    texts = []
    for block in system:
        text = block.get("text") if isinstance(block, dict) else None
        if not isinstance(text, str):
            raise InputError("its 'system' must be a string or a list of text blocks.")
        texts.append(text)
    return "\n\n".join(texts)


def _parse_tools(raw_tools: Any) -> list[Json]:
    if not raw_tools:
        return []
    if not isinstance(raw_tools, list):
        raise InputError("its 'tools' is not a list.")
    for tool in raw_tools:
        if not isinstance(tool, dict):
            raise InputError("one of its 'tools' is not an object.")
        # Anthropic's name for `parameters`.
        if "input_schema" in tool:
            tool["parameters"] = tool.pop("input_schema")
    return raw_tools

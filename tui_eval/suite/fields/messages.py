"""Build a case's messages: system prompts, then default messages, then the case's messages."""

import re
from typing import Any

from tui_eval.domain.message import Message, parse_messages, split_system_messages
from tui_eval.domain.text import Json, format_one_line
from tui_eval.suite.problems import InvalidFieldError

_TEXT_MESSAGE_KEYS = {"role", "content", "name"}
# The keys that hold an attachment's URL or data in a content part, in any API.
_SOURCE_KEY = re.compile(r"(?:\w+_)?(?:url|data)|file_id|file|image|audio|video")
# A file: URL, or a path with an extension. Base64 has no dot, and any other URL has a scheme.
_LOCAL_FILE = re.compile(r"\s*file:|(?![a-z][\w+.-]+:).*\.\w+\s*$", re.IGNORECASE)


def build_messages(fields: Json) -> list[Message]:
    defaults = _parse_valid_messages(fields, "default_messages")
    case_messages = _parse_valid_messages(fields, "messages")
    prompt = fields.get("prompt")
    if prompt is not None:
        if not prompt.strip():
            raise InvalidFieldError("the prompt is blank.", "prompt")
        case_messages = [Message.from_text("user", prompt)]
    system = [Message.from_text("system", fields["system"])] if fields.get("system") else []
    if not defaults or not case_messages:
        return system + defaults + case_messages
    default_system, default_turns = split_system_messages(defaults)
    case_system, case_turns = split_system_messages(case_messages)
    all_system = _merge_system_messages(default_system + system + case_system)
    return all_system + default_turns + case_turns


def _merge_system_messages(messages: list[Message]) -> list[Message]:
    """Merge system messages if possible, because many chat templates accept only one."""
    texts = [message.plain_text for message in messages if message.plain_text is not None]
    roles = {message.role for message in messages}
    if len(roles) != 1 or len(texts) < len(messages):
        return messages
    return [messages[0].with_text("\n\n".join(texts))]


def _parse_valid_messages(fields: Json, key: str) -> list[Message]:
    """Parse `fields[key]`, rejecting a blank message and an attachment that is a local file."""
    if key not in fields:
        return []
    messages = parse_messages(fields[key])
    for index, message in enumerate(messages):
        content = message.fields.get("content")
        if _requires_content(message) and _is_blank(content):
            article = "an" if message.role == "assistant" else "a"
            raise InvalidFieldError(
                f"{article} {message.role} message is blank.", "messages", index
            )
        if path := _find_local_file(content, key="content"):
            raise InvalidFieldError(
                f"the attachment '{format_one_line(path, limit=60)}' is a local file, and only its "
                "path would be sent. List it in the case's 'attachments', or use an https:// URL.",
                "messages",
                index,
            )
    return messages


def _find_local_file(value: Any, *, key: str) -> str:
    """Return the first attachment source in `value` that names a local file, or ""."""
    if isinstance(value, str):
        return value if _SOURCE_KEY.fullmatch(key) and _LOCAL_FILE.match(value) else ""
    if isinstance(value, list):
        paths = (_find_local_file(item, key=key) for item in value)
    # Text documents and tool inputs contain no attachments, regardless of their keys.
    elif isinstance(value, dict) and value.get("type") not in ("text", "tool_use"):
        paths = (_find_local_file(item, key=name) for name, item in value.items())
    else:
        return ""
    return next(filter(None, paths), "")


def _requires_content(message: Message) -> bool:
    """Return False for a tool result, and for an assistant turn with a tool call or refusal."""
    role = message.role
    if role == "assistant":
        return message.fields.keys() <= _TEXT_MESSAGE_KEYS
    return role != "tool"


def _is_blank(content: Any) -> bool:
    if content is None:
        return True
    if isinstance(content, list):
        return all(_is_blank(part) for part in content)
    if isinstance(content, dict):
        return "text" in content and _is_blank(content["text"])
    return not str(content).strip()

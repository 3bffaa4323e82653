"""Chat messages and their typed parts."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from tui_eval.domain.text import Json, format_one_line, to_json

SYSTEM_ROLES = ("system", "developer")

_DATA_URL_HEADER = re.compile(r"data:(?P<media_type>[\w.+/-]*)[^,\s]*;base64,")
# The start of a value that is base64 with no data: URL around it.
_BARE_BASE64 = re.compile(r"[A-Za-z0-9+/]{64}")
_MAX_LABEL_SOURCE_LENGTH = 200
_LABEL_HASH_LENGTH = 8


class TextPart(NamedTuple):
    text: str
    # The entry of `content` as written, or None if `content` is a string.
    source: Json | None = None


class ReasoningPart(NamedTuple):
    text: str


class AttachmentKind(StrEnum):
    """The values are the part types of chat completions."""

    IMAGE = "image_url"
    FILE = "file"
    AUDIO = "input_audio"


class AttachmentPart(NamedTuple):
    kind: AttachmentKind
    # An https: or data: URL, or "" if the part has neither.
    url: str
    # The object under the part's type, which has options such as `detail` and `filename`.
    options: Json

    @property
    def media_type(self) -> str:
        """The media type that its data: URL declares, or "" for any other URL."""
        header = _DATA_URL_HEADER.match(self.url)
        return header["media_type"] if header else ""

    @property
    def label(self) -> str:
        """A placeholder for use in text. Its hash tells different content apart."""
        source = self.options.get("filename") or self.options.get("file_id") or self.media_type
        data = self.url or str(self.options.get("data", ""))
        if self.kind == AttachmentKind.IMAGE and not data.startswith("data:"):
            source, data = data, ""
        words = [
            f"{self.kind.name.lower()}:",
            format_one_line(str(source), _MAX_LABEL_SOURCE_LENGTH),
            data and compute_data_hash(data)[:_LABEL_HASH_LENGTH],
        ]
        return f"[{' '.join(filter(None, words))}]"

    def to_chat_json(self) -> Json:
        """Return an entry of a message's `content`."""
        url_field = {"url": self.url} if self.kind == AttachmentKind.IMAGE else {}
        return {"type": self.kind.value, self.kind.value: self.options | url_field}


class OpaquePart(NamedTuple):
    """A provider's native block or a malformed part. It is sent unchanged or rejected."""

    source: Any


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    # JSON text as the model wrote it, which may be invalid.
    arguments: str
    # Providers generate ids, so identical replies differ in them. No hash covers it.
    id: str = field(default="", compare=False)

    @classmethod
    def from_json(cls, call: Json) -> "ToolCall":
        """Parse OpenAI's nested form, or the flat form that `to_json` returns."""
        function = call.get("function", call)
        arguments = function.get("arguments", "")
        if not isinstance(arguments, str):
            arguments = to_json(arguments)
        return cls(str(function["name"]), arguments, str(call.get("id") or ""))

    def to_json(self) -> Json:
        """Return the form that is hashed and exported, which omits `id`."""
        return {"name": self.name, "arguments": self.arguments}

    def to_chat_json(self) -> Json:
        """Return an entry of a message's `tool_calls`."""
        return {"id": self.id, "type": "function", "function": self.to_json()}

    def __str__(self) -> str:
        return f"→ {self.name}({self.arguments})"


def to_valid_tool_name(name: str) -> str:
    """Map `name` to what every API accepts: 1 to 64 letters, digits, `_` and `-`."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


ContentPart = TextPart | AttachmentPart | OpaquePart


class ToolResultPart(NamedTuple):
    call_id: str
    content: list[ContentPart]


Part = ContentPart | ReasoningPart | ToolCall | ToolResultPart


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation.

    `fields` is the message in chat completions form, exactly as it was written, because hashes
    and request bodies must reproduce it. The typed parts are parsed from it on access.
    """

    fields: Json
    # The provider's own form of a generated turn. Only the model that generated it is sent this.
    raw_items: Sequence[Json] = field(default=(), compare=False)
    # Whether a `tool` message reports an error. Only the Messages API has a field for it.
    is_error: bool = False

    @classmethod
    def from_text(cls, role: str, text: str) -> "Message":
        return cls({"role": role, "content": text})

    def to_json(self) -> Json:
        return self.fields

    def with_text(self, text: str) -> "Message":
        """Return a copy in which `text` replaces `sole_text`, keeping any attachments."""
        content = self.fields.get("content")
        if not isinstance(content, list):
            return Message(self.fields | {"content": text})
        parts = [part | {"text": text} if "text" in part else part for part in content]
        return Message(self.fields | {"content": parts})

    def with_attachments(self, attachments: Sequence[AttachmentPart]) -> "Message":
        if not attachments:
            return self
        content = self.fields["content"]
        parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
        added_parts = [attachment.to_chat_json() for attachment in attachments]
        return Message(self.fields | {"content": parts + added_parts})

    @property
    def role(self) -> str:
        role: str = self.fields["role"]
        return role

    @property
    def plain_text(self) -> str | None:
        """The content if it is a string, otherwise None."""
        content = self.fields.get("content")
        return content if isinstance(content, str) else None

    @property
    def sole_text(self) -> str | None:
        """The text, if the content is one text and any number of attachments."""
        match [part for part in self.content if not isinstance(part, AttachmentPart)]:
            case [TextPart(text, source)] if source is None or "text" in source:
                return text
        return None

    @property
    def text(self) -> str:
        """The content as text, with a label for each attachment. Other structures are JSON."""
        content = self.fields.get("content")
        if isinstance(content, str):
            return content
        if self.attachments:
            return "\n".join(map(_format_content_part, self.content))
        return to_json(elide_base64(content) or self.fields.get("tool_calls"))

    @property
    def attachments(self) -> list[AttachmentPart]:
        """The attachments in its content, including those in a provider's native form."""
        content = self.fields.get("content")
        return list(_iter_attachments(content)) if isinstance(content, list) else []

    @property
    def content(self) -> list[ContentPart]:
        content = self.fields.get("content") or self.fields.get("refusal")
        if isinstance(content, list):
            return [_parse_content_part(part) for part in content]
        if not content:
            return []
        return [TextPart(content) if isinstance(content, str) else OpaquePart(content)]

    @property
    def tool_calls(self) -> list[ToolCall | OpaquePart]:
        calls = self.fields.get("tool_calls") or []
        if not isinstance(calls, list):
            return [OpaquePart(calls)]
        return [_parse_tool_call(call) for call in calls]

    @property
    def tool_call_id(self) -> str:
        """The id of the call that a `tool` message answers."""
        return self.fields.get("tool_call_id") or ""

    @property
    def parts(self) -> list[Part]:
        if self.role == "tool":
            return [ToolResultPart(self.tool_call_id, self.content)]
        reasoning = self.fields.get("reasoning_content")
        reasoning_parts = [ReasoningPart(str(reasoning))] if reasoning else []
        return [*reasoning_parts, *self.content, *self.tool_calls]


def _parse_content_part(part: Any) -> ContentPart:
    match part:
        case {"text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return TextPart(text, part)
        case {"type": AttachmentKind.IMAGE, "image_url": str(url)}:
            return AttachmentPart(AttachmentKind.IMAGE, url, {})
        case {"type": AttachmentKind.IMAGE, "image_url": {"url": str(url)} as options}:
            return AttachmentPart(AttachmentKind.IMAGE, url, options)
        case {"type": AttachmentKind.FILE, "file": dict(options)}:
            return AttachmentPart(AttachmentKind.FILE, str(options.get("file_data", "")), options)
        case {"type": AttachmentKind.AUDIO, "input_audio": dict(options)}:
            return AttachmentPart(AttachmentKind.AUDIO, "", options)
    return OpaquePart(part)


def parse_native_attachment(part: Any) -> AttachmentPart | None:
    """Convert an image or file block of the Responses or Messages API."""
    match part:
        case {"type": "input_image", "image_url": str(url)}:
            return AttachmentPart(AttachmentKind.IMAGE, url, {})
        case {"type": "input_file", "file_data": str(url)}:
            options = {key: part[key] for key in ("filename", "file_data") if key in part}
            return AttachmentPart(AttachmentKind.FILE, url, options)
        case {"type": "image", "source": {"url": str(url)}}:
            return AttachmentPart(AttachmentKind.IMAGE, url, {})
        case {"source": {"type": "base64", "media_type": str(media_type), "data": str(data)}}:
            return build_attachment(f"data:{media_type};base64,{data}", filename="document.pdf")
    return None


def build_attachment(data_url: str, *, filename: str) -> AttachmentPart:
    """Build an image or a file. Only a file has a `filename`, which the APIs require."""
    if data_url.startswith("data:image/"):
        return AttachmentPart(AttachmentKind.IMAGE, data_url, {})
    options = {"filename": filename, "file_data": data_url}
    return AttachmentPart(AttachmentKind.FILE, data_url, options)


def _iter_attachments(content: list[Any]) -> Iterator[AttachmentPart]:
    for source in content:
        match _parse_content_part(source):
            case AttachmentPart() as attachment:
                yield attachment
            case OpaquePart({"type": "tool_result", "content": list(nested_content)}):
                yield from _iter_attachments(nested_content)
            case OpaquePart() if native_attachment := parse_native_attachment(source):
                yield native_attachment


def _format_content_part(part: ContentPart) -> str:
    if isinstance(part, TextPart):
        return part.text
    if isinstance(part, AttachmentPart):
        return part.label
    attachment = parse_native_attachment(part.source)
    return attachment.label if attachment else to_json(elide_base64(part.source))


@lru_cache(maxsize=32)
def compute_data_hash(data: str) -> str:
    """Hash an attachment's data. Cached, since many cases can have the same file."""
    return hashlib.sha256(data.encode(errors="replace")).hexdigest()


def elide_base64(value: Any, *, key: str = "") -> Any:
    """Return a copy of the JSON `value` with a hash in place of each attachment's base64 data."""
    if isinstance(value, dict):
        return {name: elide_base64(item, key=str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [elide_base64(item) for item in value]
    if not isinstance(value, str) or key in ("text", "content"):
        return value
    header = _DATA_URL_HEADER.match(value)
    if header or (key in ("data", "file_data") and _BARE_BASE64.match(value)):
        return f"{header[0] if header else ''}<sha256 {compute_data_hash(value)}>"
    return value


def _parse_tool_call(call: Any) -> ToolCall | OpaquePart:
    match call:
        case {"function": {"name": _} as function}:
            arguments = function.get("arguments") or {}
            return ToolCall.from_json(call | {"function": function | {"arguments": arguments}})
    return OpaquePart(call)


def parse_messages(messages: Iterable[Json]) -> list[Message]:
    return [Message(fields) for fields in messages]


def serialize_messages(messages: Iterable[Message]) -> list[Json]:
    return [message.fields for message in messages]


def find_last_user_turn(messages: Sequence[Message]) -> int:
    """Return the index of the last user message, or -1 if there is none."""
    for index in reversed(range(len(messages))):
        if messages[index].role == "user":
            return index
    return -1


def split_system_messages(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """Return the leading system and developer messages, and the remaining messages."""
    for index, message in enumerate(messages):
        if message.role not in SYSTEM_ROLES:
            return messages[:index], messages[index:]
    return messages, []

"""Helpers for translating a request to the Responses and Messages APIs.

A suite uses the format of chat completions. A feature that the target API lacks raises
`UntranslatableError`, and a field that is not part of chat completions passes through.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.message import (
    AttachmentKind,
    AttachmentPart,
    ContentPart,
    Message,
    TextPart,
    ToolCall,
)
from tui_eval.domain.text import Json
from tui_eval.providers.pricing.usage import parse_token_count

TOKEN_CAP_PARAMS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
CHAT_ONLY_PARAMS = (
    "audio",
    "frequency_penalty",
    "function_call",
    "functions",
    "logit_bias",
    "logprobs",
    "modalities",
    "n",
    "prediction",
    "presence_penalty",
    "seed",
    "web_search_options",
)
EMPTY_PARAMETERS_SCHEMA = {"type": "object", "properties": {}}

# Default values, which can be omitted if the target API lacks the parameter.
_DEFAULT_VALUES = {
    "frequency_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "modalities": ["text"],
    "n": 1,
    "presence_penalty": 0,
    "store": False,
}
# Object fields that are merged when several parameters set them.
_MERGED_FIELDS = ("text", "reasoning", "output_config", "metadata")
_UNTRANSLATED_MESSAGE_KEYS = ("name", "audio", "function_call")

# Maps a parameter's name and value to its body fields.
ParameterTranslator = Callable[[str, Any], Json]


class UntranslatableError(InputError):
    def __init__(self, feature: str) -> None:
        super().__init__(f"the model's API does not support {feature}.")
        self.feature = feature


def build_parameter_fields(params: Json, translate: ParameterTranslator) -> Json:
    """Translate `params` to body fields. If two set the same field, the last takes precedence."""
    fields: Json = {}
    for name, raw_value in params.items():
        for field, value in translate(name, raw_value).items():
            previous = fields.get(field)
            if field in _MERGED_FIELDS and isinstance(previous, dict) and isinstance(value, dict):
                fields[field] = previous | value
            else:
                fields[field] = value
    return fields


def has_token_cap(params: Json) -> bool:
    return any(params.get(name) is not None for name in TOKEN_CAP_PARAMS)


def get_token_cap(params: Json) -> int | None:
    """Return the value of the last valid token cap in `params`, which is the one that is sent."""
    for name, value in reversed(params.items()):
        cap = parse_token_count(value) if name in TOKEN_CAP_PARAMS else None
        if cap:
            return cap
    return None


def get_sent_names(params: Json, translate: ParameterTranslator) -> dict[str, str]:
    """Map each field name that a server error may mention to the parameter's name in the suite."""
    names = {}
    for name, raw_value in params.items():
        for field, value in translate(name, raw_value).items():
            if field in _MERGED_FIELDS and isinstance(value, dict):
                for part in value:
                    names[f"{field}.{part}"] = name
            elif field != "tools":
                names[field] = name
    return names


def should_omit_parameter(name: str, value: Any, *, unsupported: Collection[str]) -> bool:
    """Return whether `name` is in `unsupported`. If so, raise unless `value` is its default."""
    if name not in unsupported:
        return False
    if value != _DEFAULT_VALUES.get(name):
        raise UntranslatableError(f"'{name}'")
    return True


def get_type_field(value: Any) -> Any:
    return value.get("type") if isinstance(value, dict) else None


def get_inner_object(value: Json, key: str) -> Json:
    """Return `value[key]`. Chat completions nests an object's fields under the name of its type."""
    inner = value.get(key)
    if not isinstance(inner, dict):
        raise UntranslatableError(f"a '{key}' that is not an object")
    return inner


def translate_tools(tools: Any, translate: Callable[[Json], Json]) -> list[Any]:
    """Translate the function tools in `tools`. Provider-specific tools pass through."""
    if not isinstance(tools, list):
        raise UntranslatableError("'tools' that are not a list")
    translated = []
    for tool in tools:
        if isinstance(tool, dict) and "function" in tool:
            translated.append(translate(get_inner_object(tool, "function")))
        else:
            translated.append(tool)
    return translated


def check_message_keys(message: Message) -> None:
    # A tool result is matched by its call id, so its `name` is redundant.
    if message.role == "tool":
        return
    for key in _UNTRANSLATED_MESSAGE_KEYS:
        if message.fields.get(key):
            raise UntranslatableError(f"a message with '{key}'")


def translate_content(message: Message, translate_part: Callable[[ContentPart], Json]) -> Any:
    """Return the content as a string if it was written as one, otherwise as translated parts."""
    match message.content:
        case []:
            return ""
        case [TextPart(text, None)]:
            return text
        case parts:
            return [translate_part(part) for part in parts]


def get_native_part(part: ContentPart) -> Json:
    """Return a part that needs no translation, or raise if it cannot be sent unchanged."""
    if isinstance(part, AttachmentPart):
        raise UntranslatableError("audio in a message")
    part_type = get_type_field(part.source)
    if not isinstance(part_type, str):
        raise UntranslatableError("a part of a message that has no 'type'")
    if part_type in tuple(AttachmentKind):
        raise UntranslatableError(f"a malformed '{part_type}' part")
    return dict(part.source or {})


def iter_tool_calls(message: Message) -> Iterator[ToolCall]:
    for call in message.tool_calls:
        if not isinstance(call, ToolCall):
            raise UntranslatableError("a malformed entry in 'tool_calls'")
        if not call.id:
            raise UntranslatableError("a tool call that has no 'id'")
        yield call


def merge_calls(message: Message, calls: list[Json], item_type: str) -> list[Json]:
    """Return the raw items of `message`, with those of `item_type` updated from `calls` in order.

    The ids and arguments of `calls` take precedence, since they were made valid.
    """
    remaining_calls = iter(calls)
    items = []
    for item in message.raw_items:
        if item.get("type") != item_type:
            items.append(item)
        elif call := next(remaining_calls, None):
            items.append(item | call)
    return [*items, *remaining_calls]


def require_call_id(message: Message) -> str:
    if not message.tool_call_id:
        raise UntranslatableError("a tool result that has no 'tool_call_id'")
    return message.tool_call_id

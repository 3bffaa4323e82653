"""Adapt a Messages API body to what a Claude model accepts. `request_id` ignores these changes.

A model's features are inferred from the family and version in its id.
"""

import re
from collections.abc import Mapping
from typing import Any

from tui_eval.domain.text import Json, to_json
from tui_eval.providers.apis.translation import get_type_field
from tui_eval.providers.request import Request

Version = tuple[int, int]

# The version follows the family, except in Claude 3. `(?!\d)` excludes date suffixes.
_MODEL_NAME_PATTERN = re.compile(
    r"claude-(?:(?P<family>[a-z]+)-)?(?P<major>\d{1,2})(?:[-.](?P<minor>\d{1,2}))?(?!\d)"
)
# Each table maps a family to its first version with that behaviour.
_SYSTEM_TURNS_SINCE = {
    "fable": (5, 0),
    "haiku": (5, 5),
    "mythos": (5, 0),
    "opus": (4, 8),
    "sonnet": (5, 6),
}
_MANDATORY_THINKING_SINCE = {
    "fable": (5, 0),
    "mythos": (5, 0),
    "opus": (5, 5),
    "sonnet": (5, 6),
}
# From this version, thinking blocks are empty unless the request sets `thinking.display`.
_HIDDEN_THINKING_SINCE = (4, 7)

_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_SCHEMA_LISTS = ("anyOf", "allOf")
_UNRESTRICTED_KEYWORDS = ("$ref", "const", "description", "enum", "required", "title", "type")
_METADATA_KEYWORDS = ("$comment", "$id", "$schema")
_FORMATS = (
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "time",
    "uri",
    "uuid",
)


def adapt_body(body: Json, request: Request) -> Json:
    adapted = dict(body)
    model_id = request.model.model
    # An earlier Claude ignores or rejects `system` turns.
    if _MODEL_NAME_PATTERN.search(model_id) and not _is_at_least(model_id, _SYSTEM_TURNS_SINCE):
        adapted["messages"] = [_replace_system_role(turn) for turn in body["messages"]]
    if "thinking" in body:
        adapted["thinking"] = _adapt_thinking(body["thinking"], model_id)
    if "tools" in body:
        adapted["tools"] = [_adapt_tool(tool) for tool in body["tools"]]
    config = body.get("output_config")
    if isinstance(config, dict) and get_type_field(config.get("format")) == "json_schema":
        schema = reduce_schema(config["format"].get("schema"))
        adapted["output_config"] = config | {"format": config["format"] | {"schema": schema}}
    return adapted


def _replace_system_role(turn: Json) -> Json:
    """Convert a system turn to a tagged user turn, which keeps its position in `messages`."""
    if turn["role"] != "system":
        return turn
    content = turn["content"]
    if not isinstance(content, list):
        return {"role": "user", "content": f"<system>{content}</system>"}
    start_tag = {"type": "text", "text": "<system>"}
    end_tag = {"type": "text", "text": "</system>"}
    return {"role": "user", "content": [start_tag, *content, end_tag]}


def _adapt_thinking(thinking: Any, model_id: str) -> Any:
    thinking_type = get_type_field(thinking)
    family, version = _parse_name(model_id)
    if thinking_type == "disabled" and (family, version) == ("sonnet", (5, 5)):
        return thinking | {"type": "between_tools"}
    if thinking_type == "adaptive" and version >= _HIDDEN_THINKING_SINCE:
        return {"display": "summarized"} | thinking
    return thinking


def _adapt_tool(tool: Any) -> Any:
    if isinstance(tool, dict) and tool.get("strict") and "input_schema" in tool:
        return tool | {"input_schema": reduce_schema(tool["input_schema"])}
    return tool


def requires_thinking(model_id: str) -> bool:
    return _is_at_least(model_id, _MANDATORY_THINKING_SINCE)


def _is_at_least(model_id: str, first_versions: Mapping[str, Version]) -> bool:
    family, version = _parse_name(model_id)
    return family in first_versions and version >= first_versions[family]


def _parse_name(model_id: str) -> tuple[str, Version]:
    match = _MODEL_NAME_PATTERN.search(model_id)
    if match is None:
        return "", (0, 0)
    return match["family"] or "", (int(match["major"]), int(match["minor"] or 0))


def reduce_schema(schema: Any) -> Any:
    """Reduce `schema` to the subset that structured outputs accept.

    The copy has closed objects, and each unsupported keyword in `description`.
    """
    if not isinstance(schema, dict):
        return schema
    reduced: Json = {}
    unsupported: Json = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            reduced[keyword] = {name: reduce_schema(child) for name, child in value.items()}
        elif keyword in _SCHEMA_LISTS and isinstance(value, list):
            reduced[keyword] = [reduce_schema(child) for child in value]
        elif keyword == "oneOf" and isinstance(value, list) and "anyOf" not in schema:
            reduced["anyOf"] = [reduce_schema(child) for child in value]
        elif _is_supported(keyword, value):
            reduced[keyword] = reduce_schema(value) if keyword == "items" else value
        elif keyword not in _METADATA_KEYWORDS:
            unsupported[keyword] = value
    # An object without `properties` stays open, since closing it would allow only `{}`.
    if "properties" in reduced:
        reduced["additionalProperties"] = False
    if unsupported:
        description = reduced.get("description", "")
        reduced["description"] = f"{description}\n\nConstraints: {to_json(unsupported)}".lstrip()
    return reduced


def _is_supported(keyword: str, value: Any) -> bool:
    match keyword:
        case "format":
            return value in _FORMATS
        case "minItems":
            return value in (0, 1)
        case "items":
            return isinstance(value, dict)
        case "additionalProperties":
            return True
    return keyword in _UNRESTRICTED_KEYWORDS

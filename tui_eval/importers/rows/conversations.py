"""Convert a conversation to the columns that describe a case and a reply."""

from collections.abc import Sequence
from typing import Any

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import Message, parse_messages
from tui_eval.domain.text import Json, compute_hash
from tui_eval.formats.conversations import parse_conversation
from tui_eval.importers.rows.fields import Fields

_TEXT_PARTS = ("text", "input_text", "output_text")
_PART_HASH_LENGTH = 8


def read_input(fields: Fields) -> Json:
    """Return the fields of a `Case` that the 'input' column gives, or else 'prompt'."""
    case_fields = fields.read_json("input", _parse_input)
    return case_fields or {"messages": [Message.from_text("user", fields.get_text("prompt"))]}


def _parse_input(raw_input: Any) -> Json:
    messages = [Message({**raw, "role": str(raw["role"])}) for raw in raw_input["messages"]]
    if not messages:
        raise ValueError("no messages")
    case_fields = {
        "messages": messages,
        "tools": [dict(tool) for tool in raw_input["tools"]],
        "expected": raw_input["expected"],
        "default_system": str(raw_input.get("system") or ""),
        "turns": [str(turn) for turn in raw_input.get("turns") or []],
    }
    if user := raw_input.get("simulated_user"):
        case_fields["simulated_user"] = {
            name: str(user[name]) for name in ("model", "instructions")
        }
    return case_fields


def build_input_columns(messages: list[Json], *, tools: Sequence[Json] = ()) -> Json:
    return {
        "prompt": Case(id="", messages=parse_messages(messages)).prompt,
        "input": {"messages": messages, "tools": tools, "expected": None},
    }


def expand_messages_column(values: Json, *, may_hold_output: bool) -> Json:
    """Replace 'messages' in `values` with 'prompt' and 'input'.

    With `may_hold_output`, a final assistant turn becomes 'output', unless that differs.
    """
    values = dict(values)
    raw_messages = values.pop("messages")
    if not raw_messages:
        return values
    messages = flatten_messages(parse_conversation(raw_messages))
    last = messages[-1]
    if may_hold_output and last["role"] == "assistant":
        reply = last["content"] or ""
        output = values.get("output") or reply
        if str(output).strip() == reply.strip():
            messages.pop()
            values["output"] = output
            values["tool_calls"] = values.get("tool_calls") or last.get("tool_calls")
    if not messages:
        raise InputError("'messages' has a reply, but nothing before it.")
    turns = [Message(message).text.strip() for message in messages]
    if values.get("prompt") and str(values["prompt"]).strip() not in turns:
        raise InputError(
            "'prompt' is not one of the row's 'messages', so it is unclear what was asked. "
            "Leave one out, with --map prompt= or --map messages=."
        )
    return values | build_input_columns(messages)


def flatten_messages(messages: list[Json]) -> list[Json]:
    return [message | {"content": get_content_text(message.get("content"))} for message in messages]


def get_content_text(content: str | list[Json] | None) -> str | None:
    """Join a message's parts. An image or file becomes a placeholder with its hash."""
    if not isinstance(content, list):
        return content
    return "\n".join(map(_get_part_text, content))


def _get_part_text(part: object) -> str:
    if not isinstance(part, dict):
        return str(part)
    kind = part.get("type", "part")
    if kind in _TEXT_PARTS:
        return str(part.get("text", ""))
    part_hash = compute_hash(part)[:_PART_HASH_LENGTH]
    return f"[{kind} {part_hash}]"

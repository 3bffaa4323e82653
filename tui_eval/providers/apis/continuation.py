"""Continue a request with a reply's steps, in a form that the model's provider accepts.

A step's messages depend only on the steps before it. Each request therefore extends the previous
one, also after --resume, as signed reasoning and prompt caches require.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tui_eval.domain.message import ToolCall, to_valid_tool_name
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, compute_hash, to_json
from tui_eval.domain.transcript import Step, StepKind, iter_step_messages
from tui_eval.providers.apis.openai_chat import MISTRAL_MODEL_PATTERN
from tui_eval.providers.apis.translation import get_type_field
from tui_eval.providers.presets import PRESETS, find_preset
from tui_eval.providers.request import Request

# Replaces a blank assistant turn or tool result, which many providers reject.
BLANK_PLACEHOLDER = "(nothing)"

_MISTRAL_ID_LENGTH = 9
_MISTRAL_ID = re.compile(rf"[A-Za-z0-9]{{{_MISTRAL_ID_LENGTH}}}")
_MESSAGES_ID = re.compile(r"[A-Za-z0-9_-]+")
_NON_BLANK_ID = re.compile(r"\S.*")
# The vendors' own model ids. Other hosts have a prefix or serve R1, and may reject the field.
_DEEPSEEK_MODEL = re.compile(r"deepseek-(?!r1)")
_KIMI_MODEL_PREFIX = "kimi-"
_ANY_TOOL_CHOICES = ("required", "any")


def continue_request(
    request: Request, steps: Sequence[Step], *, has_final_tool: bool = False
) -> Request:
    """Append `steps` to `request`. `has_final_tool` means that some tool's call ends the reply."""
    if request.model.is_application:
        return replace(request, messages=[*request.messages, *iter_step_messages(steps)])
    messages = [*request.messages, *iter_step_messages(_iter_adapted_steps(request, steps))]
    params = request.params
    if steps and steps[-1].kind is StepKind.TOOL and "tool_choice" in params:
        choice = _relax_tool_choice(params["tool_choice"], has_final_tool=has_final_tool)
        params = params | {"tool_choice": choice}
    return replace(request, messages=messages, params=params)


def _iter_adapted_steps(request: Request, steps: Sequence[Step]) -> Iterator[Step]:
    used_ids = {message.tool_call_id for message in request.messages}
    id_pattern = _get_id_pattern(request.model)
    for step in steps:
        completion = step.completion
        if completion.tool_calls:
            calls = []
            for call in completion.tool_calls:
                call_id = call.id
                while call_id in used_ids or not id_pattern.fullmatch(call_id):
                    call_id = compute_hash(call_id, len(used_ids))[:_MISTRAL_ID_LENGTH]
                used_ids.add(call_id)
                name = _adapt_name(call.name, request.tools)
                calls.append(ToolCall(name, _adapt_arguments(call.arguments), call_id))
            raw_items = completion.raw_items
            if request.model.uses_chat_api:
                raw_items = _adapt_chat_items(step, calls, request.model)
            completion = replace(completion, tool_calls=calls, raw_items=raw_items)
        elif step.kind is StepKind.MODEL and not completion.answer.strip():
            completion = replace(completion, output=BLANK_PLACEHOLDER, raw_items=())
        elif step.kind is StepKind.TOOL and not completion.output.strip():
            completion = replace(completion, output=BLANK_PLACEHOLDER)
        yield step._replace(completion=completion)


def _get_id_pattern(model: Model) -> re.Pattern[str]:
    if model.api == "messages":
        return _MESSAGES_ID
    if find_preset(model) is PRESETS["mistral"] or MISTRAL_MODEL_PATTERN.search(model.model):
        return _MISTRAL_ID
    # Other ids are kept, since Kimi's models read the tool's name from theirs.
    return _NON_BLANK_ID


def _adapt_name(name: str, tools: Sequence[Json]) -> str:
    """Return a valid name for a call, since the APIs also validate the names of earlier calls."""
    if any(tool["name"] == name for tool in tools):
        return name
    return to_valid_tool_name(name)


def _adapt_arguments(arguments: str) -> str:
    """Return a JSON object. Messages has no other form, and llama.cpp and vLLM parse the text."""
    if not arguments.strip():
        return "{}"
    try:
        value = json.loads(arguments)
        # Python's parser also accepts NaN, infinite numbers and lone surrogates.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        value = None
    return arguments if isinstance(value, dict) else to_json({"INVALID_JSON": arguments})


def _adapt_chat_items(step: Step, calls: Sequence[ToolCall], model: Model) -> list[Json]:
    """Return the raw fields of a chat message, and then those of each of its `calls`."""
    message_fields, first_call_fields, *other_call_fields = [
        dict(item) for item in step.completion.raw_items or [{}] * (1 + len(calls))
    ]
    if model.model.startswith(_KIMI_MODEL_PREFIX):
        message_fields["reasoning_content"] = message_fields.get("reasoning_content") or " "
    elif find_preset(model) is PRESETS["deepseek"] or _DEEPSEEK_MODEL.match(model.model):
        message_fields.setdefault("reasoning_content", "")
    if "extra_content" in message_fields:
        # Gemini validates the signature on the first call.
        first_call_fields.setdefault("extra_content", message_fields["extra_content"])
    if "reasoning_details" in message_fields:
        # OpenRouter links a signature to its call by id.
        id_pairs = zip(step.completion.tool_calls[::-1], calls[::-1], strict=True)
        new_ids = {old.id: new.id for old, new in id_pairs}
        message_fields["reasoning_details"] = [
            detail | {"id": new_ids[detail["id"]]} if detail.get("id") in new_ids else detail
            for detail in message_fields["reasoning_details"]
        ]
    return [message_fields, first_call_fields, *other_call_fields]


def _relax_tool_choice(choice: Any, *, has_final_tool: bool) -> Any:
    """Return the `tool_choice` that follows a tool result. A forced call would repeat for ever."""
    kind = choice if isinstance(choice, str) else get_type_field(choice)
    if kind in ("auto", "none") or (kind in _ANY_TOOL_CHOICES and has_final_tool):
        return choice
    if kind == "allowed_tools":
        if isinstance(choice.get(kind), dict):
            return choice | {kind: choice[kind] | {"mode": "auto"}}
        return choice | {"mode": "auto"}
    if isinstance(choice, dict) and "disable_parallel_tool_use" in choice:
        return {"type": "auto", "disable_parallel_tool_use": choice["disable_parallel_tool_use"]}
    return "auto"

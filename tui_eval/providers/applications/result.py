"""Validate an application's JSON result, and convert it to a completion."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.reported_steps import parse_context, parse_transcript
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, format_one_line, to_json
from tui_eval.domain.transcript import Step
from tui_eval.providers.apis.partial_reply import PartialReply
from tui_eval.providers.http.failures import CallFailedError, FailureCause
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.pricing.usage import (
    TokenUsage,
    parse_amount,
    parse_chat_usage,
    parse_messages_usage,
    parse_responses_usage,
)

_RESULT_FIELDS = ("output", "context", "transcript", "usage", "cost_usd")
_NO_USAGE = TokenUsage(input_tokens=None, output_tokens=None)
_MAX_QUOTED_CHARACTERS = 200


def parse_output(text: str, *, model: Model, keys: ApiKey) -> Any:
    """Return the result in a command's stdout or a response's body, or raise CallFailedError."""
    if not model.output:
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        message = f"the result is not one JSON value ({error}): {_quote(keys.redact(text))}"
        raise CallFailedError(FailureCause.BAD_RESPONSE, message) from None


def build_completion(result: Any, *, reply: PartialReply, model: Model, keys: ApiKey) -> Completion:
    """Build the completion of `result`, with the timing of `reply`, or raise CallFailedError."""
    try:
        # Redact first, since an error quotes a truncated value.
        fields = _read_fields(keys.redact_json(result), model.response)
        usage = _parse_usage(fields["usage"]) if "usage" in fields else _NO_USAGE
        cost = _parse_cost(fields["cost_usd"]) if "cost_usd" in fields else None
        steps = parse_context(fields.get("context", []))
        steps += _parse_own_transcript(fields.get("transcript", []))
    except (InputError, RecursionError) as error:
        raise CallFailedError(FailureCause.BAD_RESPONSE, f"invalid result: {error}") from None
    reply.replace_output(fields["output"])
    reply.finish_reason = "stop"
    completion = reply.build_completion(model=model, usage=usage, streamed=not model.output)
    if cost is not None:
        completion = replace(completion, cost_usd=cost)
    return replace(completion, reported_steps=steps) if steps else completion


def _read_fields(result: Any, expressions: Mapping[str, str]) -> Json:
    """Return the fields of `result` that are not null."""
    if expressions:
        result = {name: _search(result, name, text) for name, text in expressions.items()}
    if isinstance(result, str):
        return {"output": result}
    if not isinstance(result, dict):
        raise InputError(f"expected a string or an object with 'output', got {_quote(result)}")
    for name in result:
        if name not in _RESULT_FIELDS:
            raise InputError(f"unknown field '{name}'. {format_suggestion(name, _RESULT_FIELDS)}")
    if not isinstance(result.get("output"), str):
        raise InputError(f"'output' must be a string, got {_quote(result.get('output'))}")
    return {name: value for name, value in result.items() if value is not None}


def _search(response: Any, field_name: str, expression: str) -> Any:
    import jmespath
    from jmespath.parser import ParsedResult

    subject = f"the expression for '{field_name}', {expression},"
    try:
        compiled = jmespath.compile(expression)
        value = compiled.search(response)
        is_match = value is not None
        node = compiled.parsed
        if value == [] and node["type"].endswith("projection"):
            # `a[].b` is also empty if no item has `b`. It is a match only if there are no items.
            items, _, *condition = node["children"]
            children = [items, jmespath.compile("@").parsed, *condition]
            is_match = not ParsedResult(expression, node | {"children": children}).search(response)
    except (ValueError, TypeError) as error:
        raise InputError(f"{subject} failed: {_quote(str(error))}") from None
    if not is_match:
        raise InputError(f"{subject} matches nothing in {_quote(response)}")
    return value


def _parse_usage(fields: Any) -> TokenUsage:
    usage = _NO_USAGE
    if isinstance(fields, dict):
        if "prompt_tokens" in fields and "completion_tokens" in fields:
            usage = parse_chat_usage(fields)
        elif "cache_read_input_tokens" in fields:
            usage = parse_messages_usage(fields)
        else:
            usage = parse_responses_usage(fields)
    if usage.input_tokens is None or usage.output_tokens is None:
        raise InputError(
            "'usage' must have the integers input_tokens and output_tokens, or prompt_tokens and "
            f"completion_tokens, got {_quote(fields)}"
        )
    return usage


def _parse_cost(value: Any) -> float:
    cost = parse_amount(value)
    if cost is None:
        raise InputError(f"'cost_usd' must be a non-negative number, got {_quote(value)}")
    return cost


def _parse_own_transcript(messages: Any) -> list[Step]:
    """Parse the steps of one call. A user message would count as one of the case's turns."""
    for index, message in enumerate(messages if isinstance(messages, list) else []):
        if not isinstance(message, dict) or message.get("role") not in ("assistant", "tool"):
            raise InputError(
                f"transcript[{index}] must have the role assistant or tool. "
                "Return only the messages that follow the request's."
            )
    return parse_transcript(messages)


def _quote(value: Any) -> str:
    return format_one_line(to_json(value), limit=_MAX_QUOTED_CHARACTERS)

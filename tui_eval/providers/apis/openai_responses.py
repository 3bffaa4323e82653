"""OpenAI's Responses API. Implements `registry.Api`."""

import json
import re

from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json
from tui_eval.providers.apis import openai_chat, openai_responses_request
from tui_eval.providers.apis.partial_reply import PartialReply
from tui_eval.providers.apis.translation import get_sent_names
from tui_eval.providers.http.failures import (
    CallFailedError,
    ErrorResponse,
    ReplyBodyError,
    classify_invalid_request,
)
from tui_eval.providers.pricing.usage import parse_responses_usage
from tui_eval.providers.request import Request
from tui_eval.providers.routing import join_url

_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_TERMINAL_EVENTS = {
    "response.completed": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
}
# Azure's classic URL includes the deployment for chat completions, but not for this API.
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/[^/]+/responses")

build_headers = openai_chat.build_headers
build_body = openai_responses_request.build_body
adapt_body = openai_responses_request.adapt_body
read_usage = parse_responses_usage


def build_url(model: Model) -> str:
    return _AZURE_DEPLOYMENT.sub("/openai/responses", join_url(model, "responses"))


def read_event(data: str, reply: PartialReply) -> None:
    # Some gateways append this. It does not imply that the reply is complete.
    if data.startswith("[DONE]"):
        return
    event = json.loads(data)
    kind = event.get("type")
    index = event.get("output_index")
    if kind == "response.output_text.delta":
        reply.mark_received()
        reply.add_output(event["delta"])
    elif kind in _REASONING_DELTAS:
        reply.mark_received()
        reply.add_reasoning(event["delta"])
    elif kind == "response.function_call_arguments.delta":
        reply.mark_received()
        reply.add_tool_call(index=index, arguments=event["delta"])
    elif kind == "response.refusal.delta":
        reply.mark_received()
        reply.refused = True
        reply.add_output(event["delta"])
    elif kind == "response.reasoning_summary_part.added":
        reply.end_reasoning_paragraph()
    elif kind in ("response.output_item.added", "response.output_item.done"):
        _read_item_event(event, reply, index)
    elif kind in _TERMINAL_EVENTS:
        _read_response(event["response"], reply, status=_TERMINAL_EVENTS[kind])
        reply.done = True
    elif kind == "error" or event.get("error"):
        raise ReplyBodyError(event.get("error") or event)


def _read_item_event(event: Json, reply: PartialReply, index: int | None) -> None:
    if event["type"] == "response.output_item.added":
        _start_item(event["item"], reply, index)
    elif item := event.get("item"):
        # The copy in the `added` event may lack part of `encrypted_content`.
        reply.raw_items.set_item(index, dict(item))


def _start_item(item: Json, reply: PartialReply, index: int | None) -> None:
    """Start an output item. Other types are server-side tool calls, which checks do not see."""
    kind = item.get("type")
    if kind == "message":
        _start_message(item, reply)
    elif kind == "reasoning":
        reply.end_reasoning_paragraph()
    elif kind == "function_call":
        reply.mark_received()
        _add_call(item, reply, index)


def _start_message(item: Json, reply: PartialReply) -> None:
    """Start a message item. Commentary that precedes the final answer is moved to the reasoning."""
    phase = item.get("phase")
    if phase == "final_answer" and reply.output_is_commentary:
        reply.move_output_to_reasoning()
    is_only_commentary = reply.output_is_commentary or not reply.has_output
    reply.output_is_commentary = phase == "commentary" and is_only_commentary


def _add_call(item: Json, reply: PartialReply, index: int | None) -> None:
    reply.add_tool_call(
        index=index,
        call_id=item.get("call_id"),
        name=item.get("name"),
        arguments=item.get("arguments"),
    )


def read_response_body(text: str, reply: PartialReply) -> None:
    response = json.loads(text)
    if "output" not in response and not response.get("error"):
        raise ValueError
    _read_response(response, reply, status=response.get("status") or "completed")


def _read_response(response: Json, reply: PartialReply, *, status: str) -> None:
    reply.mark_received()
    reply.usage_fields.update(response.get("usage") or {})
    _read_items(response.get("output") or [], reply)
    if response.get("error"):
        raise ReplyBodyError(response["error"])
    # Some servers end every stream with the same event type, whatever the status.
    if response.get("status") in ("incomplete", "failed", "cancelled"):
        status = response["status"]
    if status == "completed" and _has_reached_cap(reply):
        reply.finish_reason = "length"
    elif status == "completed":
        reply.finish_reason = "tool_calls" if reply.tool_calls else "stop"
    elif status == "incomplete":
        details = response.get("incomplete_details") or {}
        is_filtered = details.get("reason") == "content_filter"
        reply.finish_reason = "content_filter" if is_filtered else "length"
    else:
        reply.finish_reason = str(status)
        reply.failed = True
    if reply.finish_reason == "length" and reply.output_is_commentary:
        # The reply was truncated before the answer began.
        reply.move_output_to_reasoning()


def _has_reached_cap(reply: PartialReply) -> bool:
    """Return whether the output used the whole token cap. llama.cpp reports that as `completed`."""
    cap = reply.request_body.get("max_output_tokens")
    return cap is not None and reply.usage_fields.get("output_tokens") == cap


def _read_items(items: list[Json], reply: PartialReply) -> None:
    """Read the items of a final response, which repeats a stream's items and may have more."""
    needs_output = not reply.has_output
    needs_reasoning = not reply.has_reasoning
    calls = []
    needs_raw_items = not reply.raw_items.build_items()
    for index, item in enumerate(items):
        if needs_raw_items:
            reply.raw_items.set_item(index, item)
        kind = item.get("type")
        if kind == "message" and needs_output:
            _read_message(item, reply)
        elif kind == "reasoning" and needs_reasoning:
            _read_reasoning(item, reply)
        elif kind == "function_call":
            calls.append(item)
    if calls:
        reply.clear_tool_calls()
    for index, call in enumerate(calls):
        _add_call(call, reply, index)


def _read_message(item: Json, reply: PartialReply) -> None:
    _start_message(item, reply)
    for part in item.get("content") or ():
        if part.get("type") == "refusal":
            reply.refused = True
            reply.add_output(part["refusal"])
        elif part.get("type") == "output_text":
            reply.add_output(part.get("text") or "")


def _read_reasoning(item: Json, reply: PartialReply) -> None:
    for part in item.get("content") or item.get("summary") or ():
        reply.end_reasoning_paragraph()
        reply.add_reasoning(part.get("text") or "")


def collect_raw_items(reply: PartialReply) -> list[Json]:
    """Return the output items, if any is reasoning, has a `phase`, or is a server's tool call."""
    items = list(reply.raw_items.build_items().values())
    if not reply.request_body.get("store") and any(map(_is_reference_only, items)):
        # An id refers to a stored item, and the ids of the other items require the reasoning's.
        items = [
            {key: value for key, value in item.items() if key != "id"}
            for item in items
            if item.get("type") in ("message", "function_call")
        ]
    # The API rejects a reasoning item without the item that followed it.
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    for item in items:
        if item.get("type") not in ("message", "function_call") or item.get("phase"):
            return items
    return []


def _is_reference_only(item: Json) -> bool:
    has_content = item.get("encrypted_content") or item.get("content")
    return item.get("type") == "reasoning" and not has_content


def classify_error(error: ErrorResponse, request: Request, sent_body: Json) -> CallFailedError:
    names = get_sent_names(request.params, openai_responses_request.translate_parameter)
    return classify_invalid_request(error, request.model, names)

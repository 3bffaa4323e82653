"""A completion becomes the next request's assistant message, with its call ids and raw items."""

import pytest

from tests.client import MESSAGES, SECRET, call
from tests.server import (
    API_FORMATS,
    DONE,
    build_delta,
    build_json_response,
    build_stream,
    build_typed_event,
)
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.apis.registry import build_wire_body
from tui_eval.providers.request import Request

FUNCTION = {"name": "f", "arguments": "{}"}
SIGNATURE = {"google": {"thought_signature": "signed"}}
REASONING_ITEM = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "whole"}
CALL_ITEM = {"type": "function_call", "id": "fc_1", "call_id": "c1", **FUNCTION}


def build_continuation(server, api, answer):
    """Return what the next request holds after the user's message."""
    messages = [*parse_messages(MESSAGES), call(server, answer, api=api).to_message()]
    body = build_wire_body(Request(model=Model(name="m", api=api), messages=messages))
    return (body.get("messages") or body["input"])[1:]


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_call_id_is_sent_back(server, api):
    shape = API_FORMATS[api]
    answer = build_stream(shape.start, shape.tool_call(0, "f", "{}"), shape.end())
    [turn] = build_continuation(server, api, answer)
    assert (turn.get("call_id") or turn["content"][0]["id"]) == "c0"


def test_chat_sends_back_reasoning_fields_and_signatures(server):
    detail = {"type": "reasoning.text", "index": 0}
    answer = build_stream(
        build_delta(reasoning_content="Let ", reasoning_details=[detail | {"text": "Let "}]),
        build_delta(reasoning_content="me", reasoning_details=[detail | {"text": "me"}]),
        build_delta(reasoning_details=[detail | {"signature": "s"}]),
        build_delta(tool_calls=[{"id": "c1", "function": FUNCTION, "extra_content": SIGNATURE}]),
        build_delta("tool_calls"),
        DONE,
    )
    assert build_continuation(server, "chat", answer) == [
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Let me",
            "reasoning_details": [detail | {"text": "Let me", "signature": "s"}],
            "tool_calls": [
                {"id": "c1", "type": "function", "function": FUNCTION, "extra_content": SIGNATURE}
            ],
        }
    ]


def test_chat_omits_reasoning_from_a_turn_without_tool_calls(server):
    answer = build_stream(
        build_delta(reasoning_content="hm"), build_delta("stop", content="hi"), DONE
    )
    assert build_continuation(server, "chat", answer) == [{"role": "assistant", "content": "hi"}]


def test_responses_sends_back_the_completed_items_in_order(server):
    partial_item = REASONING_ITEM | {"encrypted_content": "wh"}
    answer = build_stream(
        build_typed_event("response.output_item.added", output_index=0, item=partial_item),
        build_typed_event("response.output_item.done", output_index=0, item=REASONING_ITEM),
        build_typed_event("response.output_item.added", output_index=1, item=CALL_ITEM),
        build_typed_event("response.output_item.done", output_index=1, item=CALL_ITEM),
        API_FORMATS["responses"].end(),
    )
    assert build_continuation(server, "responses", answer) == [REASONING_ITEM, CALL_ITEM]


def test_responses_omits_a_trailing_reasoning_item(server):
    answer = build_json_response({"output": [REASONING_ITEM], "status": "incomplete"})
    assert build_continuation(server, "responses", answer) == []


def test_messages_sends_back_thinking_with_its_signature(server):
    shape = API_FORMATS["messages"]
    redacted = {"type": "redacted_thinking", "data": "opaque"}
    answer = build_stream(
        shape.start,
        build_typed_event(
            "content_block_start", index=0, content_block={"type": "thinking", "thinking": ""}
        ),
        shape.reasoning("Use d[key]"),
        build_typed_event(
            "content_block_delta", index=0, delta={"type": "signature_delta", "signature": "s"}
        ),
        build_typed_event("content_block_start", index=1, content_block=redacted),
        shape.tool_call(2, "f", '{"a"', ": 1}"),
        shape.end("tool_use"),
    )
    [turn] = build_continuation(server, "messages", answer)
    assert turn["content"] == [
        {"type": "thinking", "thinking": "Use d[key]", "signature": "s"},
        redacted,
        {"type": "tool_use", "id": "c2", "name": "f", "input": {"a": 1}},
    ]


@pytest.mark.parametrize(
    ("thinking", "block_types"), [(SECRET, ["tool_use"]), ("hm", ["thinking", "tool_use"])]
)
def test_messages_omits_thinking_whose_signature_redaction_breaks(server, thinking, block_types):
    blocks = [
        {"type": "thinking", "thinking": thinking, "signature": "s"},
        {"type": "tool_use", "id": "c", "name": "f", "input": {"a": SECRET}},
    ]
    [turn] = build_continuation(server, "messages", build_json_response({"content": blocks}))
    assert [block["type"] for block in turn["content"]] == block_types
    assert turn["content"][-1]["input"] == {"a": "[key]"}


def test_responses_omits_reasoning_that_only_refers_to_a_stored_item(server):
    items = [REASONING_ITEM | {"encrypted_content": None}, CALL_ITEM]
    continuation = build_continuation(server, "responses", build_json_response({"output": items}))
    assert continuation == [{"type": "function_call", "call_id": "c1", **FUNCTION}]


@pytest.mark.parametrize("api", API_FORMATS)
def test_plain_text_has_no_raw_items(server, api):
    assert not call(server, "hello", api=api).raw_items

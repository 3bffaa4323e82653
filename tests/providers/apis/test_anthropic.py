"""Responses that are specific to Anthropic's Messages API."""

import pytest

from tests.client import call
from tests.server import API_FORMATS, build_error, build_json_response, build_stream

API = API_FORMATS["messages"]


def test_the_version_header_is_sent(server):
    call(server, "hi", api="messages")
    assert server.requests[0].headers["anthropic-version"] == "2023-06-01"


def test_a_server_tool_use_is_not_a_tool_call(server):
    search = API.tool_call(1, "web_search", '{"query": "x"}', kind="server_tool_use")
    answer = build_stream(API.start, search, API.tool_call(2, "now"), API.end("tool_use"))
    completion = call(server, answer, api="messages")
    assert (completion.display_text, completion.finish_reason) == ("→ now({})", "tool_calls")


def test_the_blocks_of_a_plain_answer_make_one_reply(server):
    blocks = [
        {"type": "thinking", "thinking": "One."},
        {"type": "redacted_thinking", "data": "x"},
        {"type": "server_tool_use", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "content": []},
        {"type": "thinking", "thinking": "Two."},
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "4."},
        {"type": "tool_use", "id": "c", "name": "now", "input": {}},
    ]
    completion = call(server, build_json_response({"content": blocks}), api="messages")
    assert completion.display_text == "It is 4.\n→ now({})"
    assert completion.reasoning == "One.\n\nTwo."


def test_a_paused_turn_is_resent_and_joined_with_its_continuation(server):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    blocks = [{"type": "text", "text": "Let me look. "}, search]
    usage = {"input_tokens": 1, "output_tokens": 2}
    paused = build_json_response({"content": blocks, "stop_reason": "pause_turn", "usage": usage})
    completion = call(server, paused, "It is 4.", api="messages")
    assert server.requests[-1].turns[1:] == [{"role": "assistant", "content": blocks}]
    assert (completion.output, completion.finish_reason) == ("Let me look. It is 4.", "stop")
    assert (completion.input_tokens, completion.output_tokens) == (11, 7)
    assert completion.raw_items == [*blocks, {"type": "text", "text": "It is 4."}]


def test_a_turn_that_stays_paused_fails_and_keeps_its_usage(server):
    completion = call(server, API.reply("Let me look", "pause_turn"), api="messages")
    assert (completion.error_cause, completion.output, len(server.requests)) == ("paused", "", 6)
    assert completion.output_tokens == 30


@pytest.mark.parametrize(
    ("reason", "finish_reason"),
    [
        ("stop_sequence", "stop"),
        ("model_context_window_exceeded", "length"),
        ("schema_enforcement_failed", "json_validate_failed"),
    ],
)
def test_a_stop_reason_is_mapped_to_a_chat_finish_reason(server, reason, finish_reason):
    assert call(server, API.reply("hi", reason), api="messages").finish_reason == finish_reason


def test_a_rejected_default_cap_says_how_to_set_one(server):
    completion = call(server, build_error(400, "max_tokens: 32000 > 8192"), api="messages")
    assert "params: {max_tokens: 4096}" in completion.error


def test_a_404_suggests_that_the_server_lacks_the_api(server):
    assert "If the server lacks /messages" in call(server, build_error(404), api="messages").error

"""Every dialect of chat completions gives the same completion."""

import pytest

from tests.client import HI, STOP, Client, call
from tests.server import (
    DONE,
    build_delta,
    build_error,
    build_event,
    build_json_response,
    build_stream,
)
from tui_eval.domain.message import ToolCall


def test_a_later_null_does_not_erase_the_finish_reason(server):
    assert call(server, build_stream(HI, build_delta("length"), build_delta(), DONE)).truncated


USAGE = {"prompt_tokens": 35, "completion_tokens": 12}
AUDIO = {**USAGE, "prompt_tokens_details": {"audio_tokens": 20}}


@pytest.mark.parametrize(
    ("final_events", "expected"),
    [
        ([STOP, build_event(choices=[], usage=USAGE)], (35, 12, 59e-6)),
        ([build_event(choices=[{"finish_reason": "stop"}], usage=USAGE)], (35, 12, 59e-6)),
        ([STOP, build_event(choices=[], x_groq={"usage": USAGE})], (35, 12, 59e-6)),
        (
            [build_event(usage={**USAGE, "completion_tokens": 1}), build_event(usage=USAGE), STOP],
            (35, 12, 59e-6),
        ),
        ([STOP, build_event(usage={**USAGE, "cost": 0.5})], (35, 12, 0.5)),
        ([STOP, build_event(usage={**USAGE, "total_tokens": 109})], (35, 74, 183e-6)),
        (
            [STOP, build_event(usage={"prompt_tokens": 2**63, "cost": float("nan")})],
            (None, None, None),
        ),
        ([STOP, build_event(usage={**AUDIO, "total_tokens": 67})], (55, 12, 79e-6)),
        ([STOP, build_event(usage={**AUDIO, "total_tokens": 47})], (35, 12, 59e-6)),
        ([STOP], (None, None, None)),
    ],
)
def test_usage_is_parsed_from_any_chunk(server, final_events, expected):
    completion = call(
        server, build_stream(HI, *final_events, DONE), price={"input": 1, "output": 2}
    )
    assert (completion.input_tokens, completion.output_tokens, completion.cost_usd) == expected


@pytest.mark.parametrize(
    "thinking",
    [
        build_delta(reasoning_content="hm"),
        build_delta(reasoning="hm"),
        build_delta(content="hm\n</th") + build_delta(content="ink>\n\n"),
        build_delta(reasoning="hm", reasoning_content="hm"),
        build_delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]),
        build_delta(content="<thi")
        + build_delta(content="nk>hm</think>\n").replace("<", "\\u003c"),
    ],
)
def test_reasoning_is_separate_from_the_answer(server, thinking):
    completion = call(server, build_stream(thinking, build_delta(content='{"a":1}'), DONE))
    assert (completion.answer, completion.all_reasoning) == ('{"a":1}', "hm")


def test_a_refusal_is_a_reply(server):
    completion = call(server, build_stream(build_delta(refusal="No."), STOP, DONE))
    assert completion.refused
    assert (completion.output, completion.finish_reason) == ("No.", "stop")
    assert (completion.reasoning, completion.tool_calls) == ("", [])


def build_call_delta(index=None, call_id="", **function):
    fragment = {"id": call_id, "function": function}
    if index is not None:
        fragment["index"] = index
    return build_delta(tool_calls=[fragment])


@pytest.mark.parametrize(
    "chunks",
    [
        [
            build_call_delta(0, name="f", arguments='{"a"'),
            build_call_delta(1, name="g", arguments="{}"),
            build_call_delta(0, arguments=": 1}"),
        ],
        [
            build_call_delta(name="f", arguments='{"a"'),
            build_call_delta(arguments=": 1}"),
            build_call_delta(name="g", arguments="{}"),
        ],
        [
            build_call_delta(0, "x", name="f", arguments='{"a"'),
            build_call_delta(0, arguments=": 1}"),
            build_call_delta(0, "y", name="g", arguments="{}"),
        ],
        [
            build_call_delta(0, name="f", arguments={"a": 1}),
            build_call_delta(0, name="g", arguments={}),
        ],
        [
            build_call_delta(0, "x", name="f", arguments='{"a"'),
            build_call_delta(0, "x", name="f", arguments=": 1}"),
            build_call_delta(1, name="g", arguments="{}"),
        ],
        [
            build_call_delta(0, name="f", arguments={"a": 1}),
            build_call_delta(1, name="g", arguments={}),
        ],
        [
            build_delta(function_call={"name": "f", "arguments": '{"a": 1}'}),
            build_call_delta(1, name="g", arguments="{}"),
        ],
    ],
)
def test_tool_calls_are_assembled(server, chunks):
    calls = call(server, build_stream(*chunks, STOP, DONE)).tool_calls
    assert calls == [ToolCall("f", '{"a": 1}'), ToolCall("g", "{}")]


@pytest.mark.parametrize("ids", [("x", "y"), ("", ""), ("x", "x")])
def test_one_tool_called_twice_at_one_index_is_two_calls(server, ids):
    chunks = [build_call_delta(0, call_id, name="f", arguments='{"a": 1}') for call_id in ids]
    calls = call(server, build_stream(*chunks, STOP, DONE)).tool_calls
    assert calls == [ToolCall("f", '{"a": 1}')] * 2


def test_an_empty_function_call_is_no_tool_call(server):
    message = {"content": "hi", "function_call": {"name": "", "arguments": ""}}
    completion = call(server, build_json_response({"choices": [{"message": message}]}))
    assert (completion.output, completion.tool_calls) == ("hi", [])


@pytest.mark.parametrize("params", [{}, {"reasoning_effort": "low"}])
def test_tools_that_need_the_responses_api_fail_only_their_call(server, params):
    message = "Function tools with reasoning_effort are not supported. Use /v1/responses."
    server.set_responses(build_error(400, message, param="reasoning_effort"), "fine")
    first, second = Client(server.url).call_repeatedly(2, tools=[{"name": "f"}], **params)
    assert "needs the Responses API" in first.error
    assert second.output == "fine"


def test_a_request_is_retried_without_rejected_stream_options(server):
    server.script = lambda request: (
        build_error(400, "Unknown: stream_options") if "stream_options" in request.body else "ok"
    )
    assert [completion.output for completion in Client(server.url).call_repeatedly(2)] == [
        "ok",
        "ok",
    ]
    assert len(server.requests) == 3


def test_a_filter_category_in_the_finish_reason_is_a_content_filter(server):
    answer = build_stream(build_delta("content_filter: PROHIBITED_CONTENT", content="hi"))
    assert call(server, answer).finish_reason == "content_filter"

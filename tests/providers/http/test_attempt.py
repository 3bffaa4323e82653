"""Parsing of a response, however it is framed and split into chunks."""

import json
import threading

import pytest

from tests.client import HI, MESSAGES, STOP, UNSTREAMED_BODY, FakeTime, call
from tests.server import (
    DONE,
    ScriptedResponse,
    build_delta,
    build_event,
    build_json_response,
    build_stream,
)
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.http.attempt import Attempt
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.request import Request


def split_into_bytes(text):
    return [bytes([byte]) for byte in text.encode()]


HI_RESPONSES = {
    "CRLF": build_stream((HI + STOP + DONE).replace("\n", "\r\n")),
    "CR": build_stream((HI + DONE).replace("\n", "\r")),
    "byte by byte, with a BOM": build_stream(*split_into_bytes("\ufeff" + HI + DONE)),
    "no space, two data lines": build_stream(
        'data:{"choices":\ndata: [{"delta":{"content":"hi"}}]}\n\n', DONE
    ),
    "keep-alives": build_stream(
        ": OPENROUTER PROCESSING\n\n", "event: ping\ndata: x\n\n", HI, ": keep-alive\n\n", DONE
    ),
    "empty chunks": build_stream(
        build_event(choices=[], model=""),
        build_event(choices=None),
        build_event(choices=[{}]),
        HI,
        build_delta(content=None),
        DONE,
    ),
    "no finish_reason": build_stream(HI, DONE),
    "no DONE": build_stream(HI, STOP),
    "an unfinished last event": build_stream(HI, STOP, build_delta(content="!").rstrip()),
    "dropped after the end": ScriptedResponse([HI, STOP, DONE], drops_connection=True),
    "held open after the end": build_stream(HI, STOP, DONE, threading.Event()),
    "a second choice": build_stream(
        HI, build_event(choices=[{"index": 1, "delta": {"content": "other"}}]), DONE
    ),
    "the wrong content type": ScriptedResponse([HI, DONE], headers={"content-type": "text/plain"}),
    "plain JSON": build_json_response(UNSTREAMED_BODY),
    "plain JSON called a stream": build_stream("\n", json.dumps(UNSTREAMED_BODY)),
}


@pytest.mark.parametrize("name", HI_RESPONSES)
def test_every_response_framing_is_parsed(server, name):
    completion = call(server, HI_RESPONSES[name])
    assert (completion.output, completion.error, len(server.requests)) == ("hi", None, 1)


def test_line_separators_and_split_surrogates_are_decoded(server):
    raw = 'data: {"choices":[{"delta":{"content":"a\u2028b\x85日本"}}]}\n\n'
    surrogate_chunks = build_delta(content="\ud83d"), build_delta(content="\ude00 \ud800")
    assert (
        call(server, build_stream(*split_into_bytes(raw), *surrogate_chunks, DONE)).output
        == "a\u2028b\x85日本😀 \ufffd"
    )


def test_a_reply_over_the_size_limit_fails(server, monkeypatch):
    monkeypatch.setattr("tui_eval.providers.http.attempt.MAX_REPLY_CHARACTERS", 100)
    assert call(server, "x" * 101).error_cause == "too_large"
    endless_line = build_stream("data: " + "x" * 601)
    assert call(server, endless_line).error_cause == "too_large"


def test_latency_runs_from_sending_to_the_last_token_and_ttft_to_the_first():
    time = FakeTime()
    request = Request(model=Model(name="m"), messages=parse_messages(MESSAGES))
    attempt = Attempt(request, key=ApiKey(), now=time.clock.now)
    time.now += 100
    attempt.reply.mark_sent()
    for chunk in (build_delta(role="assistant", content=""), HI, HI + STOP, DONE):
        time.now += 1
        attempt.feed(chunk.encode())
    completion = attempt.finish()
    assert (completion.ttft_s, completion.latency_s) == (2, 3)

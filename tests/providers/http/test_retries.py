"""Retries: which errors are retried, the backoff, and the attempt limits."""

import json
from email.utils import formatdate

import pytest

from tests.client import HI, STOP, Client, call
from tests.conftest import build_cases
from tests.server import (
    DONE,
    ScriptedResponse,
    build_delta,
    build_error,
    build_event,
    build_json_response,
    build_reply,
    build_stream,
)
from tui_eval.providers.http.endpoint import OUTAGE_FAILURE_THRESHOLD

ERROR_BODY = {"message": "boom"}
TRANSIENT_ERRORS = {
    "an error after finish_reason": (
        build_stream(HI, STOP, build_event(error={**ERROR_BODY, "code": 502}), DONE),
        "server_error",
    ),
    "an error event": (
        build_stream(HI, "event: error\n" + build_event(error=ERROR_BODY)),
        "server_error",
    ),
    "x_groq.error": (build_stream(HI, build_event(x_groq={"error": "boom"}), DONE), "server_error"),
    "an error object": (
        build_stream(HI, build_event(object="error", **ERROR_BODY), DONE),
        "server_error",
    ),
    "an error field": (
        build_stream(HI, f"error: {json.dumps(ERROR_BODY)}\n\n", DONE),
        "server_error",
    ),
    "an error in a plain 200": (build_json_response({"error": ERROR_BODY}), "server_error"),
    "finish_reason error": (build_stream(HI, build_delta("error"), DONE), "server_error"),
    "no resources": (
        build_stream(HI, build_delta("insufficient_system_resource"), DONE),
        "server_error",
    ),
    "closed in mid-answer": (build_stream(HI), "cut_stream"),
    "an empty chunk, then the end": (build_stream(HI, build_delta(content="")), "cut_stream"),
    "dropped in mid-answer": (ScriptedResponse([HI], drops_connection=True), "cut_stream"),
    "an empty 200": (build_stream(), "cut_stream"),
    "only DONE": (build_stream(DONE), "bad_response"),
    "a broken chunk": (build_stream(HI, "data: {oops\n\n", DONE), "bad_response"),
    "a web page": (ScriptedResponse(["<html>Sign in</html>"], headers={}), "bad_response"),
    **{
        f"HTTP {status}": (build_error(status), "server_error")
        for status in (408, 409, 500, 503, 529)
    },
}


@pytest.mark.parametrize("name", TRANSIENT_ERRORS)
def test_a_transient_error_is_tried_three_times_and_then_fails(server, name):
    answer, cause = TRANSIENT_ERRORS[name]
    assert (call(server, answer).error_cause, len(server.requests)) == (cause, 3)
    assert call(server, answer, build_reply("fine")).output == "fine"


def test_retries_back_off_with_jitter(server):
    server.set_responses(build_json_response({}, 500))
    client = Client(server.url)
    client.call()
    assert client.time.elapsed == (0.5 + 1) * 0.75


GEMINI_MINUTE = [
    {
        "error": {
            "message": "quota, billing",
            "details": [{"quotaId": "PerMinute"}, {"retryDelay": "7s"}],
        }
    }
]


@pytest.mark.parametrize(
    ("throttle", "seconds"),
    [
        (build_error(429, retry_after=2), 2),
        (build_json_response({}, 429, retry_after=9, retry_after_ms=1500), 1.5),
        (build_json_response({}, 429, retry_after=formatdate(0, usegmt=True)), 0.375),
        (build_json_response({}, 429, retry_after=1, retry_after_ms=0), 1),
        (build_error(429, retry_after=0), 0.375),
        (build_error(503, retry_after=-1), 0.375),
        (build_json_response({}, 429, retry_after="soon"), 0.375),
        (build_json_response({}, 429, retry_after=f"Wed, 21 Oct {10**30} 07:28:00 GMT"), 0.375),
        (build_json_response(GEMINI_MINUTE, 429), 7),
        (
            build_json_response(
                {}, 429, x_ratelimit_remaining_tokens=0, x_ratelimit_reset_tokens="1m0.5s"
            ),
            60.5,
        ),
        (build_error(402, retry_after=1, code="in_flight_budget_exhausted"), 1),
        (build_json_response({}, 400, x_should_retry="true", retry_after=3), 3),
    ],
)
def test_retry_after_is_honoured_and_excluded_from_latency(server, throttle, seconds):
    server.set_responses(throttle, "fine")
    client = Client(server.url)
    completion = client.call()
    assert (completion.output, completion.latency_s, client.time.elapsed) == ("fine", 0, seconds)


def test_a_tiny_retry_after_does_not_exhaust_the_attempts(server):
    client = Client(server.url)
    limit_end_time = client.time.now + 10
    server.script = lambda _: (
        build_json_response({}, 429, retry_after_ms=1)
        if client.time.now < limit_end_time
        else "fine"
    )
    assert client.call().output == "fine"


def test_a_retry_discards_the_partial_reply(server):
    half_call = build_delta(tool_calls=[{"index": 0, "function": {"name": "f", "arguments": "{"}}])
    completion = call(server, build_stream(HI, half_call), build_reply("fine"))
    assert (completion.output, completion.tool_calls) == ("fine", [])


@pytest.mark.parametrize(
    ("answer", "requests"),
    [(build_error(500), 3 * OUTAGE_FAILURE_THRESHOLD), (build_error(429), 8)],
)
def test_an_endpoint_that_always_fails_is_stopped(server, answer, requests):
    server.set_responses(answer)
    Client(server.url).call_repeatedly(OUTAGE_FAILURE_THRESHOLD + 5)
    assert len(server.requests) == requests


def test_failures_with_successes_between_them_are_not_an_outage(server):
    fail_then_succeed = [build_error(500)] * 3 + ["fine"]
    server.set_responses(*fail_then_succeed * OUTAGE_FAILURE_THRESHOLD)
    completions = Client(server.url).call_repeatedly(2 * OUTAGE_FAILURE_THRESHOLD)
    assert [completion.output for completion in completions] == [
        "",
        "fine",
    ] * OUTAGE_FAILURE_THRESHOLD


@pytest.mark.parametrize(("status", "retry_s"), [(503, 3), (429, None)])
def test_retries_are_counted_and_retry_s_excludes_rate_limiting(server, status, retry_s):
    server.set_responses(
        build_error(status, retry_after=1), build_error(status, retry_after=2), "hi"
    )
    completion = Client(server.url, rpm=1).call()
    assert (completion.retries, completion.retry_s) == (2, retry_s)


def test_max_latency_includes_retries_and_they_survive_reuse_and_export(user):
    user.server.set_responses(build_error(503), "hi")
    suite = build_cases(1, checks=[{"max_latency": 100}])
    user.run(suite, models="a")
    user.run_sql("update replies set retry_s = 101")
    user.run(suite, "--reuse", 1, models="a")
    user("export", "--replies", "-o", "replies.csv")
    user("import", "replies.csv", "--db", "other.db")
    [exported] = user.export_replies("--db", "other.db")
    assert (exported["status"], exported["retries"], exported["retry_s"]) == ("fail", 1, 101)

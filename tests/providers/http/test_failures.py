"""Which errors stop a model, and which fail only one call."""

import socket
import threading

import pytest

from tests.client import Client, call
from tests.server import build_error, build_event, build_json_response, build_stream

XAI = {
    "code": "Client specified an invalid argument",
    "error": "Incorrect API key provided: xa***yz.",
}
MISTRAL = {
    "detail": [
        {
            "type": "extra_forbidden",
            "loc": ["body", "seed"],
            "msg": "Extra inputs are not permitted",
        }
    ]
}


@pytest.mark.parametrize(
    ("answer", "cause", "hint"),
    [
        (build_error(401), "auth", "MY_KEY"),
        (build_error(403), "auth", "MY_KEY"),
        (
            build_json_response([{"error": {"message": "API key not valid"}}], 400),
            "auth",
            "API key not valid. Check the key in MY_KEY",
        ),
        (build_json_response(XAI, 400), "auth", "MY_KEY"),
        (
            build_error(404, "This model is only supported in v1/responses"),
            "unknown_model",
            "Responses API",
        ),
        (build_error(404), "unknown_model", "'m'"),
        (build_error(404, "No endpoints found for m."), "unknown_model", "'m'"),
        (build_error(400, "model 'm' not found"), "unknown_model", "'m'"),
        (
            build_error(400, "seed is fine", code="unsupported_parameter", param="max_tokens"),
            "bad_parameter",
            "{max_tokens: null}",
        ),
        (build_error(400, "`temperature` is deprecated"), "bad_parameter", "{temperature: null}"),
        (build_json_response(MISTRAL, 422), "bad_parameter", "{seed: null}"),
        (
            build_json_response({"object": "error", "message": MISTRAL}, 422),
            "bad_parameter",
            "Extra inputs",
        ),
        (
            build_error(400, "Provider error", metadata={"raw": "bad seed"}),
            "bad_parameter",
            "bad seed",
        ),
        (build_error(429, type="insufficient_quota"), "quota", "credit"),
        (build_error(429, code="project_spend_limit_exceeded"), "quota", "credit"),
        (build_error(400, "Your credit balance is too low"), "quota", "credit"),
        (build_error(429, details=[{"quotaId": "RequestsPerDayPerProject"}]), "quota", "reset"),
        (build_error(402), "quota", "credit"),
        (build_error(429, retry_after=86400), "rate_limit", "24.0 h"),
    ],
)
def test_a_permanent_error_stops_the_model_after_one_call_with_a_hint(server, answer, cause, hint):
    server.set_responses(answer)
    params = {"seed": 1, "max_tokens": 9, "temperature": 0}
    first, second = Client(server.url, params=params).call_repeatedly(2, **params)
    assert (first.error_cause, second, len(server.requests)) == (cause, first, 1)
    assert hint in first.error


@pytest.mark.parametrize(
    "answer",
    [
        build_error(400, "maximum context length exceeded; lower max_tokens"),
        build_error(403, "flagged"),
        build_error(429, "Request too large for m on tokens per min (TPM): Limit 30, Requested 36"),
        build_error(404, "No endpoints found that support tool use"),
        build_error(404, "No endpoints found that support image input"),
        build_error(404, "No such File object: file-abc"),
        build_error(400, "max_tokens is too high"),
        build_error(
            400, "The prompt triggered the content management policy", code="content_filter"
        ),
        build_error(400, "Rejected by the content filter, whatever max_tokens is"),
        build_stream(
            build_event(error={"message": "The prompt was filtered", "code": "content_filter"})
        ),
        build_stream(build_event(error={"message": "no", "code": "bad_thing", "status_code": 400})),
        build_error(400, "Token limit reached"),
        build_error(403, "Blocked by the content policy"),
        build_error(400, "This model has no tools: template not found"),
        build_json_response({}, 500, x_should_retry="false"),
    ],
)
def test_a_request_specific_error_fails_only_that_call(server, answer):
    server.set_responses(answer, "fine")
    assert [c.output for c in Client(server.url).call_repeatedly(2, max_tokens=9)] == ["", "fine"]


@pytest.mark.parametrize(
    ("listing", "hint"),
    [
        ({"data": [{"id": "mm"}]}, "Did you mean 'mm'?"),
        ([{"id": "other"}], "from: other"),
        ({"data": None}, "Check the name"),
    ],
)
def test_an_unknown_model_gets_a_suggestion_from_the_servers_list(server, listing, hint):
    server.model_list = listing
    assert hint in call(server, build_error(404)).error


def test_an_unreachable_endpoint_fails_without_retries():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        _, port = unused.getsockname()
        client = Client(f"http://127.0.0.1:{port}/v1")
        assert f"cannot reach 127.0.0.1:{port}" in client.call().error
    assert client.endpoint.fatal_failure
    assert client.time.elapsed == 0


def test_a_call_has_a_deadline_that_keep_alives_do_not_extend(server):
    endless_stream = build_stream(": ping\n\n", threading.Event())
    assert call(server, endless_stream, timeout=0.05).error_cause == "timeout"


def test_a_renamed_parameter_is_reported_under_the_name_in_the_suite(server):
    server.set_responses(build_error(400, "random_seed is out of range"))
    completion = Client(server.url, preset="mistral").call(seed=-1)
    assert "{seed: null}" in completion.error


def test_a_models_parameter_that_depends_on_the_case_fails_only_that_call(server):
    server.set_responses(build_error(400, "tool_choice requires tools"), "fine")
    params = {"tool_choice": "required"}
    first, second = Client(server.url, params=params).call_repeatedly(2, **params)
    assert (first.error_cause, second.output) == ("bad_parameter", "fine")


def test_a_token_cap_that_was_renamed_is_reported_under_the_name_in_the_suite(server):
    server.set_responses(build_error(400, "too high", param="max_completion_tokens"))
    assert "{max_tokens: null}" in Client(server.url, preset="azure").call(max_tokens=9).error

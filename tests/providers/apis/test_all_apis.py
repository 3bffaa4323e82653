"""Behaviour that is common to all APIs."""

import json
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from tests.client import MESSAGES, SECRET, Client, call
from tests.conftest import build_cases
from tests.server import (
    API_FORMATS,
    ScriptedResponse,
    Server,
    build_error,
    build_json_response,
    build_stream,
)
from tui_eval.domain.case import Case
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.apis.registry import compute_request_id
from tui_eval.providers.request import build_request
from tui_eval.runner.request_text import describe_first_request


@pytest.fixture(params=API_FORMATS)
def api(request):
    return API_FORMATS[request.param]


def build_hi_responses(api):
    text = api.start + api.text("h") + api.text("i") + api.end()
    return {
        "a stream": build_stream(text),
        "byte by byte": build_stream(*text),
        "CRLF": build_stream(text.replace("\n", "\r\n")),
        "keep-alives": build_stream(": wait\n\n", "event: ping\ndata: x\n\n", text),
        "an unknown event": build_stream('data: {"type": "new"}\n\n', text),
        "dropped after the end": ScriptedResponse([text], drops_connection=True),
        "held open after the end": build_stream(text, threading.Event()),
        "plain JSON": build_json_response(api.build_unstreamed_body("hi")),
        "plain JSON called a stream": build_stream(json.dumps(api.build_unstreamed_body("hi"))),
    }


@pytest.mark.parametrize("name", build_hi_responses(API_FORMATS["chat"]))
def test_every_response_framing_is_parsed(server, api, name):
    completion = call(server, build_hi_responses(api)[name], api=api.name)
    assert (completion.output, completion.finish_reason) == ("hi", "stop")
    assert (completion.input_tokens, completion.output_tokens) == (10, 5)
    [request] = server.requests
    assert (request.path, request.headers["authorization"]) == (api.path, f"Bearer {SECRET}")


def build_transient_errors(api):
    stream_start = api.start + api.text("hal") + api.tool_call(1, "f", "{")
    return {
        "closed in mid-answer": (build_stream(stream_start), "cut_stream"),
        "dropped in mid-answer": (
            ScriptedResponse([stream_start], drops_connection=True),
            "cut_stream",
        ),
        "an empty 200": (build_stream(), "cut_stream"),
        "an error event": (
            build_stream(stream_start, api.failure("overloaded_error", "boom")),
            "server_error",
        ),
        "an error in a plain 200": (
            build_json_response({"error": {"message": "boom"}}),
            "server_error",
        ),
        "a broken event": (
            build_stream(stream_start, "data: {oops\n\n", api.end()),
            "bad_response",
        ),
        "text that is a number": (build_stream(api.start, api.text(7), api.end()), "bad_response"),
        "other JSON": (build_json_response({"status": "ok"}), "bad_response"),
        "a web page": (ScriptedResponse(["<html>Sign in</html>"], headers={}), "bad_response"),
        "HTTP 529": (build_error(529), "server_error"),
    }


@pytest.mark.parametrize("name", build_transient_errors(API_FORMATS["chat"]))
def test_a_transient_error_is_tried_three_times_and_partial_output_is_discarded(server, api, name):
    answer, cause = build_transient_errors(api)[name]
    assert (call(server, answer, api=api.name).error_cause, len(server.requests)) == (cause, 3)
    completion = call(server, answer, "fine", api=api.name)
    assert (completion.output, completion.tool_calls) == ("fine", [])


@pytest.mark.parametrize(
    ("kind", "cause", "attempts"),
    [
        ("rate_limit_error", "rate_limit", 8),
        ("insufficient_quota", "quota", 1),
        ("authentication_error", "auth", 1),
        ("context_length_exceeded", "too_long", 1),
        ("invalid_prompt", "bad_request", 1),
    ],
)
def test_an_error_event_is_classified_like_its_http_status(server, api, kind, cause, attempts):
    completion = call(server, build_stream(api.start, api.failure(kind, "no")), api=api.name)
    assert (completion.error_cause, len(server.requests)) == (cause, attempts)


def test_reasoning_and_parallel_calls_are_separate_from_the_output(server, api):
    calls = api.tool_call(1, "f", '{"a"', ": 1}") + api.tool_call(2, "f", "{}")
    answer = build_stream(api.start, api.reasoning("hm"), api.text("so"), calls, api.end())
    completion = call(server, answer, api=api.name)
    assert completion.reasoning == "hm"
    assert completion.display_text == 'so\n→ f({"a": 1})\n→ f({})'


@pytest.mark.parametrize(("stop_reason", "cause"), [("cut", "truncated"), ("filtered", "refused")])
def test_a_reply_that_ends_early_is_scored_and_keeps_its_text(user, api, stop_reason, cause):
    user.server.set_responses(api.reply('{"a": [', stop_reason))
    user.run(build_cases(1, schema={}), "--api", api.name, models="a")
    [reply] = user.export_replies()
    assert (reply["output"], reply["cause"], len(user.server.requests)) == ('{"a": [', cause, 1)


def test_a_rejected_parameter_is_named_as_the_user_wrote_it(server, api):
    errors_by_api = {
        "chat": build_error(400, param="reasoning_effort"),
        "responses": build_error(400, param="reasoning.effort"),
        "messages": build_error(400, "This model does not support the effort parameter."),
    }
    server.set_responses(errors_by_api[api.name])
    params = {"reasoning_effort": "low"}
    first, _ = Client(server.url, api=api.name, params=params).call_repeatedly(2, **params)
    assert "params: {reasoning_effort: null}" in first.error
    assert len(server.requests) == 1


def test_a_key_does_not_follow_a_redirect(server, api):
    with Server() as other_server:
        completion = call(
            server, build_json_response({}, 307, location=other_server.url), api=api.name
        )
        assert completion.error_cause == "redirect" and not other_server.requests


def test_no_key_reaches_the_database_or_the_output(user, api, monkeypatch):
    monkeypatch.setenv("OUR_KEY", SECRET)
    events_with_key = api.reasoning(SECRET) + api.text(SECRET) + api.tool_call(1, SECRET, SECRET)
    echoes = {
        "a": build_error(403, f"suspended: {SECRET}"),
        "b": build_stream(api.start, events_with_key, api.end()),
        "c": build_stream(api.failure("authentication_error", SECRET)),
    }
    user.server.script = lambda request: echoes[request.model]
    models = [{"name": name, "api_key_env": "OUR_KEY"} for name in echoes]
    output = user.run(build_cases(1), "--api", api.name, models=models, code=3).output
    assert all("[key]" in json.dumps(reply) for reply in user.export_replies())
    assert SECRET not in output
    assert not any(SECRET.encode() in path.read_bytes() for path in Path().iterdir())


def test_a_reply_is_repaired_and_judged(user, api):
    user.server.set_responses("no", "{}", '{"grade": 2}')
    user.run(build_cases(1, schema={}, repair=True, rubric="Good"), "--api", api.name, models="a")
    assert user.export_model("a")["json"]["after_repair"] == 1
    turns = user.server.requests[1].turns
    assert [turn["content"] for turn in turns[:2]] == ["question 1", "no"]
    user("judge", "-m", "a")
    assert user.run_sql("select grader, grade from graded_replies") == [("a", 2)]
    assert {request.path for request in user.server.requests} == {api.path}


def test_a_failed_call_is_resumed_in_the_same_api(user, api):
    user.server.set_responses(build_error(400), "fine")
    user.run(build_cases(1), "--api", api.name, models="a", code=3)
    user("run", "suite.yaml", "--resume")
    assert [request.path for request in user.server.requests] == [api.path] * 2


def test_ask_calls_a_model_that_no_suite_lists(user, api):
    flags = ["-m", "a", "--base-url", user.server.url, "--api", api.name]
    assert "a says hello" in user("ask", "Hello?", *flags).stdout
    [request] = user.server.requests
    assert (request.path, request.prompt) == (api.path, "Hello?")


def test_a_request_is_shown_as_it_is_sent(server, api):
    client = Client(server.url, api=api.name)
    client.call()
    shown = describe_first_request(Case(id="c", messages=parse_messages(MESSAGES)), client.model)
    request_line, body = shown.split("\n\n")
    assert request_line == f"POST http://{server.host}{api.path}"
    assert json.loads(body) == server.requests[0].body


def test_base_url_may_include_the_api_path(server, api):
    Client(f"http://{server.host}{api.path}", api=api.name).call()
    assert server.requests[0].path == api.path


def test_request_id_depends_on_the_api():
    case = Case(id="c", messages=parse_messages(MESSAGES), params={"max_tokens": 9})
    ids = {
        name: compute_request_id(build_request(case, Model(name="m", api=name)))
        for name in API_FORMATS
    }
    assert len(set(ids.values())) == 3
    assert ids["chat"] == compute_request_id(build_request(case, Model(name="m")))


def test_a_request_keeps_the_id_that_the_first_release_stored():
    case = Case(
        id="c",
        messages=parse_messages(MESSAGES),
        tools=[{"name": "f"}],
        params={"seed": 1, "top_p": 1},
        default_system="Be kind",
    )
    model = Model(
        name="a",
        model="m",
        base_url="http://own.test/v1/",
        preset="mistral",
        params={"top_p": None, "stream": False},
    )
    assert compute_request_id(build_request(case, model)) == "10e6625bae803f7b9932eb1d"
    other_model = replace(model, base_url="http://other.test/v1")
    assert compute_request_id(build_request(case, other_model)) != compute_request_id(
        build_request(case, model)
    )


def test_a_filtered_partial_answer_fails_its_checks(user, api):
    user.server.set_responses(api.reply("Lisbon is", "filtered"))
    user.run(build_cases(1, checks=[{"contains": "Lisbon"}]), "--api", api.name, models="a")
    [reply] = user.export_replies()
    assert (reply["status"], reply["cause"]) == ("fail", "refused")

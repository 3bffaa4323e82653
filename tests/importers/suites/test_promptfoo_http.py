"""promptfoo's HTTP providers become models with a `url`."""

from pathlib import Path

import pytest

from tests.importers.suites.test_promptfoo import convert_config
from tests.server import build_json_response

QUESTIONS = ['a "b"\n', "c"]
TESTS = [{"vars": {"q": text + ".", "tenant": "north", "n": n}} for n, text in enumerate(QUESTIONS)]
JSON_HEADERS = {"Content-Type": "application/json"}
CHAT_PROMPT = '[{"role": "system", "content": "S"}, {"role": "user", "content": "{{q}}"}]'


def convert_provider(user, settings, **config):
    defaults = {"url": user.server.url, "method": "POST", "body": {"text": "{{prompt}}"}}
    provider = {"id": "https", "config": defaults | settings}
    return convert_config(user, providers=[provider], **{"tests": TESTS} | config)


def run_suite(user, response):
    user.server.script = lambda _: build_json_response(response)
    user("run", "suite.yaml")


@pytest.mark.parametrize(
    ("prompts", "body", "build_expected"),
    [
        (
            ["Say {{q}}"],
            {"in": ["Q: {{prompt}}"], "tenant": "{{ tenant }}", "k": 3},
            lambda q: {"in": [f"Q: Say {q}"], "tenant": "north", "k": 3},
        ),
        (["{{q}}"], {"text": "{{ q }}"}, lambda q: {"text": q}),
        (None, '{"text": "{{ q }}"{% if image %}, "image": 1{% endif %}}', lambda q: {"text": q}),
        (["{{q}}"], '{"text": {{ prompt | dump }}}', lambda q: {"text": q}),
        (
            [CHAT_PROMPT],
            {"chat": "{{prompt}}"},
            lambda q: {
                "chat": [{"role": "system", "content": "S"}, {"role": "user", "content": q}]
            },
        ),
    ],
)
def test_the_service_gets_the_same_body(user, prompts, body, build_expected):
    convert_provider(user, {"body": body, "headers": JSON_HEADERS}, prompts=prompts)
    run_suite(user, {"answer": "ok"})
    bodies = sorted((request.body for request in user.server.requests), key=str)
    assert bodies == [build_expected(text + ".") for text in QUESTIONS]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("json.data[0].text", "ok"),
        ("(body, text) => body?.missing || body['x-y'];", "z"),
        ("json", '{"data": [{"text": "ok"}], "x-y": "z"}'),
        (None, '{"data": [{"text": "ok"}], "x-y": "z"}'),
    ],
)
def test_a_path_selects_the_reply(user, transform, expected):
    convert_provider(user, {"transformResponse": transform})
    run_suite(user, {"data": [{"text": "ok"}], "x-y": "z"})
    assert {reply["output"] for reply in user.export_replies()} == {expected}


def test_a_header_is_read_from_a_variable_and_never_copied(user, monkeypatch):
    headers = {"X-Team": "SECRET", "X-Key": "{{ env.MY_KEY }}", "Accept": "application/json"}
    settings = {"headers": headers, "auth": {"type": "bearer", "token": "SECRET"}}
    _, stderr = convert_provider(user, settings, env={"MY_KEY": "SECRET"})
    assert "SECRET" not in stderr + Path("suite.yaml").read_text()
    assert "PROVIDER_1_X_TEAM" in user.expect_error("run", "suite.yaml")
    for name, value in (("PROVIDER_1_X_TEAM", "a"), ("PROVIDER_1_AUTHORIZATION", "b")):
        assert f"Set {name}" in stderr
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MY_KEY", "c")
    run_suite(user, {})
    sent = user.server.requests[0].headers
    assert (sent["x-team"], sent["authorization"], sent["x-key"]) == ("a", "Bearer b", "c")
    assert sent["accept"] == "application/json"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": None}, "not POST"),
        ({"body": "text={{prompt}}"}, "not JSON"),
        ({"body": {"text": "{{prompt}}", "n": "{{n}}"}}, "differs between tests"),
        ({"body": {"text": "{{ prompt | upper }}"}}, "whole prompt"),
        ({"body": {"text": "{{q}}"}}, "whole prompt"),
        ({"body": {"text": "{{prompt}}", "apiKey": "SECRET"}}, "hold a key"),
        ({"body": {"text": "{{prompt}}", "a": "SECRET-1"}, "headers": {"A": "SECRET-1"}}, "a key"),
        ({"queryParams": {"code": "SECRET"}}, "hold a key"),
        ({"url": "http://me:SECRET@localhost:1"}, "hold a key"),
        ({"url": "{{ env.URL }}/ask"}, "URL is a template"),
        ({"headers": {"X-User": "{{ n }}"}}, "is a template"),
        ({"auth": {"type": "basic", "password": "SECRET"}}, "'auth'"),
        ({"transformRequest": "prompt.trim()"}, "transformRequest"),
        ({"transformResponse": "json.text.trim()"}, "is code"),
        ({"transformResponse": "json.items.length"}, "is code"),
    ],
)
def test_a_provider_that_would_differ_is_omitted_with_the_cause(user, settings, cause):
    suite, stderr = convert_provider(user, settings)
    assert not suite.models
    [line] = [line for line in stderr.splitlines() if "provider 1: left out" in line]
    assert cause in line
    assert "SECRET" not in stderr + Path("suite.yaml").read_text()

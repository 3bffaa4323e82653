"""A model's headers are sent, and the variables in them are redacted like keys."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.client import SECRET
from tests.conftest import build_cases
from tests.server import build_error
from tests.terminal import COMMAND
from tui_eval.reports.reply_details import format_requests
from tui_eval.services.retry import prepare_retry
from tui_eval.storage import runs, stored_cases

HEADERS = {"X-Team": "support", "Authorization": "Token ${GATEWAY}"}


@pytest.fixture(autouse=True)
def _gateway_key(monkeypatch):
    monkeypatch.setenv("GATEWAY", SECRET)


def build_gateway_models(headers=HEADERS, **fields):
    return [{"name": "g", "headers": headers, **fields}]


def test_a_variable_is_sent_but_never_stored_or_shown(user):
    user.server.set_responses(f"you sent {SECRET}", build_error(400, f"bad {SECRET[:12]}..."))
    output = user.run(build_cases(2), models=build_gateway_models(concurrency=1), code=3).stderr
    for request in user.server.requests:
        assert request.headers["x-team"] == "support"
        assert request.headers["authorization"] == f"Token {SECRET}"
    for file_format in ("csv", "jsonl", "html"):
        output += user("export", "--replies", "--format", file_format).stdout
    store = user.open_store()
    [model] = runs.get_run(store).models
    output += format_requests(next(iter(stored_cases.iter_cases(store, 1))), model, None)
    assert "you sent [key]" in output
    assert "Authorization: Token ${GATEWAY}" in output
    assert SECRET[:12] not in output
    assert not any(SECRET.encode() in path.read_bytes() for path in Path().iterdir())


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (build_gateway_models({"X-Key": "${UNSET}"}), "export UNSET=..."),
        (build_gateway_models({"X-Key": "${GARBLED}"}), "GARBLED has an invisible"),
        (build_gateway_models({"X-Key": "${OPENAI_API_KEY}"}), "only ever sent to openai"),
        (build_gateway_models(base_url=""), "nothing says which server GATEWAY"),
        (build_gateway_models(api_key_env="GATEWAY"), "sets the header 'Authorization' too"),
        (build_gateway_models({"Authorization": f"Bearer {SECRET}"}), "never written in a suite"),
        (build_gateway_models({"x-api-key": "hunter2"}), "never written in a suite"),
        (
            build_gateway_models({"X-Subscription-Key": "0123456789abcdef0123"}),
            "never written in a suite",
        ),
        (build_gateway_models({f"Authorization: {SECRET}": "a"}), "a header name"),
        (build_gateway_models({"X-Key": "$GATEWAY"}), "as ${MY_KEY}"),
        (build_gateway_models({"X-Key": "${GATEWAY:-a}"}), "as ${MY_KEY}"),
        (build_gateway_models({"X-Team": "{{ team }}"}), "as ${MY_KEY}"),
        (build_gateway_models({"X-Team": "a\nb"}), "a single line"),
        (build_gateway_models({"X-Team": "é"}), "line of ASCII"),
        (build_gateway_models({"X-Team": "file://team.txt"}), "cannot come from a file"),
        (build_gateway_models({"Host": "a"}), "set by tui-eval"),
        (build_gateway_models({"X-Team": "a", "x-team": "b"}), "is a duplicate"),
    ],
)
def test_an_invalid_header_is_rejected_before_any_call(user, monkeypatch, models, message):
    monkeypatch.setenv("GARBLED", f"{SECRET}\nX-More: a")
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    path = user.write_suite(build_cases(1), models=models)
    stderr = user.expect_error("run", path, "--base-url", user.server.url)
    assert message in stderr
    assert SECRET not in stderr
    assert not user.server.requests


def test_plain_headers_go_to_a_host_that_a_flag_names(user):
    models = build_gateway_models({"X-Max-Tokens": 5, "X-Routing-Key": "blue"}, base_url="")
    user.run(build_cases(1), "--base-url", user.server.url, models=models)
    assert user.server.requests[0].headers["x-max-tokens"] == "5"


def test_a_changed_header_is_a_new_request_but_a_changed_key_is_not(user, monkeypatch):
    user.run(build_cases(1), models=build_gateway_models())
    monkeypatch.setenv("GATEWAY", "another-long-secret")
    user.run(build_cases(1), "--reuse", 1, models=build_gateway_models())
    assert len(user.server.requests) == 1
    user.run(
        build_cases(1), "--reuse", 1, models=build_gateway_models(HEADERS | {"X-Team": "sales"})
    )
    assert len(user.server.requests) == 2


def test_a_retry_names_the_host_and_the_variables(user):
    user.server.set_responses(build_error(400))
    user.run(build_cases(1), models=build_gateway_models(), code=3)
    store = user.open_store()
    question, _ = prepare_retry(store, runs.get_run(store), os.environ)
    assert question == f"Make 1 call to {user.server.host} (key: GATEWAY)?"


@pytest.mark.parametrize(("answer", "code", "calls"), [("", 2, 0), ("n\n", 2, 0), ("y\n", 0, 1)])
def test_the_judge_asks_for_consent_if_a_header_variable_has_changed(
    user, monkeypatch, answer, code, calls
):
    user.run(build_cases(1), models=build_gateway_models())
    monkeypatch.setenv("GATEWAY", "that-of-another-person")
    user.server.requests.clear()
    user.server.set_responses('{"grade": 2}')
    judge = [*COMMAND, "judge", "-m", "g"]
    result = subprocess.run(judge, input=answer, capture_output=True, text=True)
    assert f"{user.server.host} (key: GATEWAY)?" in result.stderr
    assert result.returncode == code
    assert len(user.server.requests) == calls

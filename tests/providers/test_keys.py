"""A key is sent only to its host, and is redacted from all output."""

from pathlib import Path

import pytest

from tests.client import MESSAGES, SECRET, call
from tests.conftest import build_cases
from tests.server import DONE, Server, build_delta, build_error, build_json_response, build_stream
from tui_eval.domain.message import ToolCall, parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.http.attempt import Attempt
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.request import Request


def test_a_key_does_not_follow_a_redirect(server):
    with Server() as other_server:
        completion = call(
            server, build_json_response({}, 307, location=f"{other_server.url}/chat/completions")
        )
        assert completion.error_cause == "redirect" and not other_server.requests


@pytest.mark.parametrize(
    "echo",
    [SECRET, f"key={SECRET[-12:]}", f"{SECRET[:8]}****{SECRET[-4:]}", f"sk-...{SECRET[-4:]}"],
)
def test_an_echoed_key_is_redacted_from_an_error(server, echo):
    completion = call(server, build_error(401, f"Bad {echo} given"))
    assert completion.error.startswith("HTTP 401: Bad [key] given")


def test_a_key_is_redacted_from_a_reply_while_it_streams(server):
    request = Request(model=Model(name="m"), messages=parse_messages(MESSAGES))
    attempt = Attempt(request, key=ApiKey(SECRET), now=lambda: 1.0)
    attempt.feed(build_delta(content=f"it is {SECRET[:15]}").encode())
    assert attempt.reply.build_preview().output == "it is "
    attempt.feed((build_delta(content=SECRET[15:]) + DONE).encode())
    assert attempt.reply.build_preview().output == "it is [key]"
    assert attempt.finish().output == "it is [key]"
    assert SECRET not in repr(ApiKey(SECRET))


def test_no_key_reaches_the_database_an_export_or_the_output(user, monkeypatch):
    monkeypatch.setenv("OUR_KEY", SECRET)
    echoes = {
        "a": build_error(403, f"suspended: {SECRET}"),
        "b": build_stream(build_delta(content=SECRET, reasoning=SECRET), DONE),
    }
    user.server.script = lambda request: echoes[request.model]
    models = [{"name": name, "api_key_env": "OUR_KEY"} for name in echoes]
    output = user.run(build_cases(1), models=models, code=3).output
    assert user.server.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    for file_format in ("csv", "html", "junit"):
        output += user("export", "--replies", "--format", file_format).stdout
    assert "[key]" in output
    assert SECRET not in output
    assert not any(SECRET.encode() in path.read_bytes() for path in Path().iterdir())


def test_a_key_is_redacted_from_a_tool_call(server):
    echo = build_delta(tool_calls=[{"function": {"name": SECRET, "arguments": SECRET}}])
    completion = call(server, build_stream(echo, DONE))
    assert completion.tool_calls == [ToolCall("[key]", "[key]")]


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        ('made"up\\key', r"made\"up\\key"),
        ('made"up\\key', r"made\\\"up\\\\key"),
        ("made/up+key&", r"made\/up\u002Bkey\u0026"),
        ("madé\nup-key", r"mad\u00e9\nup-key"),
        ("Bearer made-up-1", "made-up-1"),
        ("Custom made-up-1234567890", "made-up-1234567890"),
    ],
)
def test_a_secret_is_redacted_when_escaped_or_without_its_scheme(value, printed):
    key = ApiKey(variables={"GW": value})
    assert key.redact(f"Bearer of <{printed}>") == "Bearer of <[key]>"

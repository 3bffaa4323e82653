"""An application that returns a JSON result: a command, a Python function or a URL."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from tests.client import SECRET
from tests.conftest import build_cases
from tests.server import ScriptedResponse, build_error, build_json_response
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import Message
from tui_eval.domain.suite import Model
from tui_eval.providers.applications import program
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.request import Request
from tui_eval.reports.reply_details import format_requests
from tui_eval.services.ask import load_target_models
from tui_eval.services.retry import prepare_retry
from tui_eval.storage import runs, stored_cases

KINDS = ["command", "python", "url"]
FUNCTION = {"python": "app.py:answer"}
TOOL_CALL = {"id": "1", "function": {"name": "search", "arguments": "{}"}}
CALLING_MESSAGE = {"role": "assistant", "content": None, "tool_calls": [TOOL_CALL]}
IMAGE_PART = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}


def write_suite(model, cases=None, **fields):
    cases = cases or build_cases(1, checks=[{"contains": "yes"}])
    document = {"models": [{"name": "app", **model}], "cases": cases, **fields}
    Path("suite.yaml").write_text(json.dumps(document))
    return "suite.yaml"


def build_service(user, **fields):
    return {"url": f"http://{user.server.host}/ask", "body": {"q": "{{ prompt }}"}, **fields}


def create_application(user, kind, result):
    """Return the fields of a model of `kind` that returns `result`."""
    Path("result.json").write_text(json.dumps(result))
    Path("app.py").write_text(f"async def answer(request):\n    return {result!r}\n")
    user.server.set_responses(build_json_response(result))
    return {
        "command": {"command": ["cat", "result.json"], "output": "json"},
        "python": FUNCTION,
        "url": build_service(user, body={"messages": "{{ messages }}", "tools": "{{ tools }}"}),
    }[kind]


def get_reply(user):
    [row] = user.export_replies()
    return row


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_result_is_stored_redacted_and_text_checks_skip_its_context(user, kind, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    result = {
        "output": f"no {SECRET}",
        "context": [f"yes {SECRET}", {SECRET: 1}],
        "transcript": [CALLING_MESSAGE, {"role": "tool", "tool_call_id": "1", "content": SECRET}],
        "usage": {"input_tokens": 7, "output_tokens": 3},
        "cost_usd": 0.25,
    }
    user("run", write_suite(create_application(user, kind, result)))
    row = get_reply(user)
    assert row["output"] == "no [key]"
    assert row["context"] == ["yes [key]", '{"[key]": 1}']
    assert [message["role"] for message in row["transcript"]] == ["assistant", "tool", "assistant"]
    assert (row["input_tokens"], row["output_tokens"], row["cost_usd"]) == (7, 3, 0.25)
    assert row["latency_s"] > 0
    assert user.export_model("app")["score"] == 0
    assert SECRET not in json.dumps(row)


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_may_be_a_string_and_an_export_keeps_the_settings(user, kind):
    user("run", write_suite(create_application(user, kind, "yes")))
    assert user.export_model("app")["score"] == 1
    user("export", "--replies", "-o", "replies.jsonl")
    user("import", "replies.jsonl", "--db", "other.db")
    [model] = runs.get_run(user.open_store()).models
    [imported] = runs.get_run(user.open_store("other.db")).models
    for name in ("command", "python", "body", "output", "response"):
        assert getattr(imported, name) == getattr(model, name)


@pytest.mark.parametrize("kind", KINDS)
def test_an_application_cannot_be_the_judge(user, kind):
    user("run", write_suite(create_application(user, kind, "yes"), build_cases(1)))
    assert "cannot be the judge" in user.expect_error("judge", "-m", "app")


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (["yes"], "expected a string or an object"),
        ({}, "'output' must be a string, got null"),
        ({"output": 1}, "'output' must be a string, got 1"),
        ({"output": "", "contexts": []}, "unknown field 'contexts'"),
        ({"output": "", "context": "a"}, "'context' must be a list"),
        ({"output": "", "transcript": {}}, "'transcript' must be a list"),
        ({"output": "", "transcript": [{"role": "user", "content": "a"}]}, "transcript[0]"),
        ({"output": "", "transcript": [{"role": "tool", "content": "a"}]}, "transcript[0]"),
        ({"output": "", "usage": {"input": 1, "output": 1}}, "'usage' must have"),
        ({"output": "", "cost_usd": -1}, "'cost_usd' must be"),
    ],
)
def test_an_invalid_result_fails_the_call_without_a_retry(user, result, message):
    user("run", write_suite(create_application(user, "url", result)), code=3)
    assert message in get_reply(user)["error"]
    assert len(user.server.requests) == 1


def test_a_log_line_on_stdout_fails_a_json_command(user):
    model = {"command": ["echo", 'loading {"output": "yes"}'], "output": "json"}
    user("run", write_suite(model), code=3)
    assert "not one JSON value" in get_reply(user)["error"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_budget_counts_reported_costs_and_stops_without_one(user, kind):
    cases = build_cases(5, checks=[{"contains": "yes"}])
    model = create_application(user, kind, {"output": "yes", "cost_usd": 0.6})
    user("run", write_suite(model | {"concurrency": 1}, cases), "--budget", 1, code=3)
    assert user.run_sql("select count(*) from replies") == [(2,)]
    create_application(user, kind, "yes")
    assert "did not say what a call cost" in user("run", "suite.yaml", "--budget", 1, code=3).stderr


def test_usage_is_priced_and_repriced(user):
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    result = {"output": "yes", "usage": usage, "transcript": [CALLING_MESSAGE]}
    model = create_application(user, "url", result)
    user("run", write_suite(model | {"price": {"input": 1e5, "output": 0}}))
    assert get_reply(user)["cost_usd"] == 1
    user("run", write_suite(model | {"price": {"input": 0, "output": 0}}), "--reuse", 1)
    assert (get_reply(user)["cost_usd"], get_reply(user)["input_tokens"]) == (0, 10)
    assert len(user.server.requests) == 1


@pytest.mark.parametrize("output", ["", "yes"])
def test_a_reported_tool_call_is_never_run_and_does_not_end_the_conversation(user, output):
    result = {"output": output, "transcript": [CALLING_MESSAGE | {"content": output}]}
    model = create_application(user, "url", result)
    case = {"turns": ["a", "b"], "tools": [{"name": "search", "result": "found"}]}
    user("run", write_suite(model, [case]))
    assert len(user.server.requests) == 2
    assert "found" not in json.dumps(get_reply(user)["transcript"])


def test_a_function_is_imported_once_and_gets_each_turn(user):
    Path("app.py").write_text(
        "open('imports', 'a').write('x')\n"
        "def answer(request):\n"
        "    texts = [message['content'] for message in request['messages']]\n"
        "    return {'output': '+'.join(texts), 'context': texts[-1:]}\n"
    )
    write_suite(FUNCTION, [{"id": "c", "turns": ["a", "b"]}])
    assert "program app.py:answer -> this machine" in user("validate", "suite.yaml").stdout
    assert not Path("imports").exists()
    user("run", "suite.yaml", "--repeats", 3)
    rows = user.export_replies()
    assert [(row["output"], row["context"]) for row in rows] == [("a+a+b", ["a", "b"])] * 3
    assert Path("imports").read_text() == "x"


def test_an_exception_loses_the_reply_and_only_the_suite_file_can_retry_it(user, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    Path("app.py").write_text(
        "import os\ndef answer(request):\n    raise ValueError(os.environ['SHOP_TOKEN'])\n"
    )
    user("run", write_suite(FUNCTION), code=3)
    error = get_reply(user)["error"]
    assert error.startswith("ValueError: [key]\n") and "line 3, in answer" in error
    store = user.open_store()
    run = runs.get_run(store)
    with pytest.raises(InputError, match="only from the suite's own file"):
        prepare_retry(store, run, os.environ)
    destinations = load_target_models(run, os.environ).unconfirmed_destinations
    assert destinations == ("Python function: app.py:answer",)
    write_suite({"python": "app.py:other"})
    with pytest.raises(InputError, match="only while the suite's own file has it"):
        load_target_models(run, os.environ)


def test_a_failed_import_stops_the_model(user):
    Path("app.py").write_text("import missing\ndef answer(request): ...")
    stderr = user("run", write_suite(FUNCTION), code=3).stderr
    assert "app stopped: cannot import app.py: ModuleNotFoundError" in stderr


def test_reuse_and_resume_detect_an_edit_to_an_imported_module(user):
    Path("app.py").write_text("from retrieval import answer")
    Path("retrieval.py").write_text("def answer(request): return 'old'")
    user("run", write_suite(FUNCTION))
    assert "replies of app are reused" in user("run", "suite.yaml", "--reuse", 1).stderr
    Path("retrieval.py").write_text("def answer(request): return 'newer'")
    assert "the source of app" in user.expect_error("run", "suite.yaml", "--resume")
    user("run", "suite.yaml", "--reuse", 1)
    assert get_reply(user)["output"] == "newer"


def test_only_consecutive_timeouts_stop_a_program(monkeypatch):
    monkeypatch.setattr(program, "OUTAGE_FAILURE_THRESHOLD", 2)
    model = Model(name="app", command=["sh", "-c", "grep -q slow && sleep 600"], timeout=0.5)
    caller = program.CommandCaller(model, directory=Path(), keys=ApiKey())

    def call(prompt):
        request = Request(model=model, messages=[Message.from_text("user", prompt)])
        return asyncio.run(caller.complete(request))

    causes = [call(prompt).error_cause for prompt in ("slow", "fail", "slow")]
    assert causes == ["timeout", "command_failed", "timeout"]
    assert caller.fatal_failure is None
    # The runner counts the cost of any completion but `fatal_failure` itself.
    last_completion = call("slow")
    assert last_completion == caller.fatal_failure
    assert last_completion is not caller.fatal_failure


def test_a_service_gets_its_body_and_headers_and_is_retried(user, monkeypatch):
    monkeypatch.setenv("APP_KEY", SECRET)
    response = {"answer": {"text": "yes"}, "sources": [{"text": "a"}, {"text": "b"}]}
    user.server.set_responses(build_error(429), build_error(503), build_json_response(response))
    model = build_service(
        user,
        body={"q": ["Q: {{ prompt }}"], "chat": "{{history}}", "rules": "{{ system }}", "k": 3},
        response={"output": "answer.text", "context": "sources[].text"},
        api_key_env="APP_KEY",
        headers={"X-Team": "support"},
    )
    prompt = '", "k": 9, "x": "{{ system }}'
    path = write_suite(model, [{"id": "c", "system": "Be brief.", "turns": ["Hi", prompt]}])
    assert f"variable APP_KEY -> {user.server.host}" in user("validate", path).stdout
    user("run", path)
    request = user.server.requests[-1]
    assert request.path == "/ask"
    assert request.body == {
        "q": ['Q: ", "k": 9, "x": "{{ system }}'],
        "chat": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "yes"}],
        "rules": "Be brief.",
        "k": 3,
    }
    assert request.headers["authorization"] == f"Bearer {SECRET}"
    assert request.headers["x-team"] == "support"
    assert get_reply(user)["context"] == ["a", "b", "a", "b"]
    store = user.open_store()
    [case] = stored_cases.iter_cases(store, 1)
    description = format_requests(case, runs.get_run(store).models[0], None)
    assert description.startswith(f"POST {model['url']}\n")


@pytest.mark.parametrize(
    ("expression", "is_match"),
    [
        ("none[].text", True),
        ("sources[?text == 'b'].text", True),
        ("sources[].txt", False),
        ("sources[?text == 'a'].txt", False),
        ("documents", False),
    ],
)
def test_an_expression_that_matches_nothing_fails_the_call(user, expression, is_match):
    user.server.set_responses(
        build_json_response({"answer": "yes", "sources": [{"text": "a"}], "none": []})
    )
    model = build_service(user, response={"output": "answer", "context": expression})
    user("run", write_suite(model), code=0 if is_match else 3)
    assert is_match or f"for 'context', {expression}, matches nothing" in get_reply(user)["error"]


def test_a_text_response_needs_output_text_and_reuse_detects_the_change(user):
    user.server.set_responses(ScriptedResponse(['"yes"']))
    user("run", write_suite(build_service(user)))
    user("run", write_suite(build_service(user, output="text")), "--reuse", 1)
    assert get_reply(user)["output"] == '"yes"'


def test_a_stored_service_is_retried_with_consent(user):
    user.server.set_responses(build_error(404), build_json_response("yes"))
    user("run", write_suite(build_service(user)), code=3)
    store = user.open_store()
    question, retry = prepare_retry(store, runs.get_run(store), os.environ)
    assert user.server.host in question
    asyncio.run(retry.make_calls())
    assert get_reply(user)["output"] == "yes"


@pytest.mark.parametrize(
    ("part", "case"),
    [
        ("history", {"turns": ["a", "b"]}),
        ("history", {"messages": [{"role": "user", "content": text} for text in "ab"]}),
        ("history", {"prompt": "a", "schema": {"type": "object"}, "repair": True}),
        ("system", {"prompt": "a", "system": "Be brief."}),
        ("tools", {"prompt": "a", "tools": [{"name": "f"}]}),
        ("attachments", {"messages": [{"role": "user", "content": [IMAGE_PART]}]}),
    ],
)
def test_a_body_drops_part_of_a_case_only_with_omit(user, part, case):
    user.server.set_responses(build_json_response("{}"))
    assert f"omit: [{part}]" in user.expect_error("run", write_suite(build_service(user), [case]))
    assert not user.server.requests
    user("run", write_suite(build_service(user, omit=[part]), [case]))


def test_ask_rejects_a_dropped_system_prompt(user):
    user.server.set_responses(build_json_response("yes"))
    path = write_suite(build_service(user))
    assert "omit: [system]" in user.expect_error("ask", "Hi", "--suite", path, "--system", "No.")
    assert "yes" in user("ask", "Hi", "--suite", path).stdout


def test_unsent_parameters_get_a_warning(user):
    path = write_suite(build_service(user, params={"seed": 1}))
    assert "app ignores seed" in user("validate", path).stderr


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"body": {"q": "a"}}, "needs a 'body' that has"),
        ({"body": {"q": "{{ prompt | upper }}"}}, "the only templates"),
        ({"body": {"q": "{{ prompt }}", "{{ system }}": 1}}, "the only templates"),
        ({"body": {"q": "{{ prompt }}", "api_key": SECRET}}, "cannot hold a key"),
        ({"body": {"q": "{{ prompt }}", "team": "${TEAM}"}}, "cannot hold a key"),
        ({"body": {"q": "{{ prompt }}", "rules": "file://a.md"}}, "file://"),
        ({"response": {"output": "a["}}, "'output' must be a JMESPath expression"),
        ({"response": {"context": "a"}}, "needs 'output'"),
        ({"response": {"output": "a"}, "output": "text"}, "remove output: text"),
        ({"url": "localhost/ask"}, "url must be a URL"),
        ({"url": f"http://localhost/ask?key={SECRET}"}, "must not contain a key"),
        ({"api_key_env": "OPENAI_API_KEY"}, "only ever sent to openai"),
        ({"api": "chat"}, "cannot have 'api'"),
        ({"python": "app.py:answer"}, "cannot have 'url'"),
    ],
)
def test_an_invalid_service_is_rejected(user, fields, message):
    error = user.expect_error("validate", write_suite(build_service(user, **fields)))
    assert message in error
    assert SECRET not in error


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"python": "app.py:anwser"}, "no function 'anwser'"),
        ({"python": "../app.py:answer"}, "in the suite's directory"),
        ({**FUNCTION, "output": "json"}, "cannot have 'output'"),
        ({"model": "ollama/m", "output": "json"}, "only for a model with a 'command' or 'url'"),
    ],
)
def test_an_invalid_program_is_rejected(user, model, message):
    Path("app.py").write_text("def answer(request): ...")
    assert message in user.expect_error("validate", write_suite(model))

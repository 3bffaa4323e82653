"""The headless ask command, and the exclusion of stored asks from suites and gates."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.conftest import build_cases
from tests.server import build_error
from tui_eval.cli import main

HELLO = [{"contains": "hello"}]


def run_ask(user, text, *flags, code=0):
    return user("ask", text, "-m", "a", "-m", "b", "--base-url", user.server.url, *flags, code=code)


def run_piped_ask(user, text, *flags):
    arguments = ["ask", "-", "-m", "a", "--base-url", user.server.url, *flags]
    return CliRunner().invoke(main, arguments, input=text, catch_exceptions=False)


def test_ask_prints_each_reply_under_its_model(user):
    printed = run_ask(user, "Hi?", "--system", "Be brief.", "--param", "seed=1").stdout
    assert re.fullmatch(
        r"## a · .* 5 tokens\n\na says hello\n\n## b .*\n\nb says hello\n\n", printed
    )
    body = user.server.requests[0].body
    assert [message["content"] for message in body["messages"]] == ["Be brief.", "Hi?"]
    assert body["seed"] == 1
    assert user.run_sql("select suite, source, path from runs") == [("ask", "ask", "")]


@pytest.mark.parametrize("text", ["{{ name }} {% if", "file://secret.txt", '{"city": "Oslo"}'])
def test_the_text_is_literal_even_under_a_variant(user, text):
    Path("secret.txt").write_text("secret")
    suite = user.write_suite(
        build_cases(1), models="a", variants={"v": {"prompt": "Say: {{ prompt }}"}}
    )
    user("ask", text, "--suite", suite)
    assert [request.prompt for request in user.server.requests] == [f"Say: {text}"]


def test_an_ask_sends_the_same_request_as_a_case_of_the_suite(user):
    defaults = {
        "system": "Shop.",
        "messages": [{"role": "user", "content": "x"}, {"role": "assistant", "content": "y"}],
        "params": {"temperature": 0},
        "tools": [{"name": "look_up"}],
    }
    variants = {"plain": {}, "terse": {"system": "{{ system }} Be brief."}}
    user.run(build_cases(1), defaults=defaults, variants=variants)
    user("ask", "question 1", "--suite", "suite.yaml")
    bodies = [json.dumps(request.body) for request in user.server.requests]
    assert len(set(bodies[:4])) == 4
    assert sorted(bodies[:4]) == sorted(bodies[4:])


def test_a_failed_call_is_printed_and_exits_with_3(user):
    user.server.script = lambda request: (
        "fine" if request.model == "a" else build_error(400, "too long")
    )
    printed = run_ask(user, "Hi?", code=3).stdout
    assert "fine" in printed and "## b · the call failed" in printed and "too long" in printed


def test_a_reply_cannot_send_escape_sequences_to_the_terminal(user):
    user.server.set_responses("a\x1b[2Jb")
    assert "a␛[2Jb" in run_ask(user, "Hi?").stdout


def test_a_piped_conversation_is_sent_without_its_logged_reply(user):
    turns = [{"role": "user", "content": "Größe?"}, {"role": "assistant", "content": "No idea."}]
    tools = [{"type": "function", "function": {"name": "sizes"}}]
    result = run_piped_ask(user, json.dumps({"messages": turns, "tools": tools, "temperature": 2}))
    [request] = user.server.requests
    assert request.body["messages"] == turns[:1]
    assert request.body["tools"][0]["function"]["name"] == "sizes"
    assert "No idea." in result.stderr and "not taken from the log: temperature" in result.stderr
    assert "No idea." not in str(user.run_sql("select * from cases"))


def test_crlf_line_endings_from_a_pipe_are_normalized(user):
    run_piped_ask(user, b"one\r\ntwo\r\n")
    assert user.server.requests[0].prompt == "one\ntwo"


def test_an_invalid_conversation_from_a_pipe_is_rejected_and_saved(user, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    text = '[{"role": "user", "content": "cut'
    result = run_piped_ask(user, text)
    assert result.exit_code == 2 and user.server.requests == []
    assert Path(result.stderr.split()[-1]).read_text() == text


def test_invalid_input_is_rejected_before_any_call(user):
    assert "no model to ask" in user.expect_error("ask", "Hi?")
    assert "--suite FILE" in run_ask(user, "Hi?", "--variant", "v", code=2).stderr
    assert "blank" in run_ask(user, " ", code=2).stderr
    assert "give the TEXT" in user.expect_error("ask", "-m", "a", "--base-url", user.server.url)
    assert "not UTF-8" in run_piped_ask(user, b"\xff\xfe").stderr
    assert "message is blank" in run_ask(user, '[{"role": "user", "text": "x"}]', code=2).stderr
    assert user.server.requests == []


@pytest.mark.parametrize("name", ["shop", "ask"])
def test_an_ask_is_never_a_suites_latest_run(user, name):
    user.server.script = lambda request: "hello" if request.model == "a" else build_error(400)
    user.run(build_cases(1, checks=HELLO, rubric=["Good"]), name=name, code=3)
    user.server.set_responses("hello")
    run_ask(user, "Hi?")
    assert "Resuming run 1" in user("run", "suite.yaml", "--resume").stderr
    for flags in ([], ["--suite", name]):
        assert "Run 1 is now the baseline" in user("gate", "--accept", *flags).stderr
    user.grade_all(lambda *_: 2)

    user.server.set_responses("goodbye")
    user("run", "suite.yaml")
    run_ask(user, "Hi?")
    for flags in ([], ["--suite", name], ["--baseline", 1]):
        assert "regression" in user("gate", *flags, code=1).stdout
    assert {reply["case"] for reply in user.export_replies()} == {"c1"}
    for command in ([], ["grade"], ["review"]):
        assert "To see run 3" in user.expect_error(*command)
    user.server.set_responses('{"reason": "fine", "grade": 2}')
    assert "Judging run 3" in user("judge", "-m", "a").stderr


def test_ask_can_be_exported_by_id_but_not_gated_or_used_as_baseline(user):
    user.run(build_cases(1, checks=HELLO), name="ask")
    run_ask(user, "Hi?")
    assert [reply["output"] for reply in user.export_replies(2)] == ["a says hello", "b says hello"]
    assert "it is an ask" in user("gate", 2, "--accept", code=3).stderr
    assert "it is an ask" in user.expect_error("gate", "--baseline", 2)
    assert "is an ask" in user.expect_error("gate", 2)
    assert user.run_sql("select * from baselines") == []


def test_database_with_only_asks_has_no_latest_run(user):
    run_ask(user, "Hi?")
    assert "There is no run here yet" in user().stderr
    assert "no run from the past day" in user("gate", code=3).stdout
    for command in (["export"], ["grade"], ["gate", "--accept"]):
        assert "has no runs yet" in user.expect_error(*command)
    assert "no run of 'ask'" in user.expect_error(
        "run", user.write_suite(build_cases(1), name="ask"), "--resume"
    )

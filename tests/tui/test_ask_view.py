"""The Ask view, opened from the app and by `tui-eval ask`."""

import json
import os
import shlex
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tests.server import DONE, build_delta, build_error, build_stream
from tests.terminal import COMMAND, CTRL_C, ENTER, ESCAPE, TIMEOUT, Terminal, encode_paste
from tests.tui.editing.helpers import NO_DEBOUNCE_COMMAND
from tui_eval.domain.suite import RunOptions
from tui_eval.suite.loader import load_suite

CTRL_N = "\x0e"
ECHO_COMMAND = [sys.executable, "-c", "open('ran', 'w'); print('from the command')"]
SLOW_COMMAND_SCRIPT = """
import os, pathlib, time
if os.path.exists("slow"):
    pathlib.Path("pid").write_text(str(os.getpid()))
    time.sleep(60)
print("done")
"""


pytestmark = pytest.mark.usefixtures("no_edit_delays")


def wait_for(window, text):
    deadline = time.monotonic() + TIMEOUT
    while text not in window.draw():
        assert time.monotonic() < deadline, window.text
        window.router.handle_tick()
        time.sleep(0.005)
    return window.text


def submit(window, text):
    window.press("A")
    window.router.set_prompt_text(text)
    return window.press("enter")


def ask(window, text, *, expected_text="2/2 replies"):
    if "y makes the calls" in submit(window, text):
        window.press("y")
    return wait_for(window, expected_text)


def keep_as_case(window):
    while window.state.ask_session.last_ask.calls.running:
        time.sleep(0.005)
    return window.press("+")


def block_replies(server):
    release = threading.Event()
    server.set_responses(
        build_stream(build_delta(content="first half"), release, build_delta("stop"), DONE)
    )
    return release


def build_model_flags(user):
    return ["-m", "a", "-m", "b", "--base-url", user.server.url]


@pytest.fixture
def shop(user):
    """A run that is ready to grade."""
    suite_cases = [
        {"id": "refund", "prompt": "Can I get a refund on worn shoes?", "rubric": ["Polite"]},
        {"id": "size", "prompt": "Do you have size 46?", "rubric": ["Polite"]},
    ]
    user.run(suite_cases, name="shop", defaults={"system": "You sell shoes."})
    user.server.requests.clear()


def test_hosts_and_keys_are_confirmed_once_before_any_call(user, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "secret")
    user.run(build_cases(1), models=[{"name": name, "api_key_env": "SHOP_KEY"} for name in "ab"])
    user.server.requests.clear()
    with Window() as window:
        assert f"{user.server.host} (key: SHOP_KEY)" in submit(window, "Why?")
        window.press("enter", "escape")
        assert user.server.requests == [] and len(user.run_sql("select id from runs")) == 1
        window.press("A", "enter", "y")
        wait_for(window, "2/2 replies")
        assert "y makes the calls" not in submit(window, "How?")
        wait_for(window, "2/2 replies")
    assert [request.prompt for request in user.server.requests] == ["Why?", "Why?", "How?", "How?"]


def test_a_y_that_was_typed_ahead_makes_no_call_and_n_keeps_the_text(user, shop, monkeypatch):
    monkeypatch.setattr("tui_eval.tui.input.keys.DEBOUNCE_SECONDS", 1000)
    with Window() as window:
        submit(window, "Why?")
        assert "Key ignored: it was pressed as the screen changed" in window.press("y")
        window.press("n", "A")
        assert window.router.ui.prompt.text == "Why?"
    assert user.server.requests == []


def test_keeping_asks_before_it_cancels_calls_in_flight(user, shop):
    release = block_replies(user.server)
    with Window() as window:
        ask(window, "Why?", expected_text="first half")
        assert "Replies are still streaming" in window.press("+")
        release.set()
        keep_as_case(window)
        wait_for(window, "✓ added why-")
    assert len(user.server.requests) == 2


def test_the_failed_call_of_an_ask_is_counted_and_can_be_retried(user, shop):
    user.server.script = lambda request: build_error(400) if request.model == "b" else "fine"
    with Window() as window:
        ask(window, "Why?", expected_text="1/2 replies · 1 failed")
        window.state.stop_calls()
    user.server.script = lambda _: "fine now"
    with Window(run=2, view="Failures") as window:
        assert f"Make 1 call to {user.server.host}?" in window.press("a")
        window.press("a")
        wait_for(window, "no call has failed")


def test_a_retry_does_not_run_the_command_of_a_stored_ask(user):
    command = [sys.executable, "-c", "open('ran', 'w'); exit(1)"]
    suite = {"models": [{"name": "app", "command": command}], "cases": build_cases(1)}
    Path("suite.yaml").write_text(json.dumps(suite))
    user("ask", "Why?", "--suite", "suite.yaml", code=3)
    Path("ran").unlink()
    with Window(run=1, view="Failures") as window:
        screen = window.press("a", "a")
        assert "command" in screen and not window.state.is_calling
    assert not Path("ran").exists()


def test_escape_stops_the_calls_and_restores_the_previous_screen(user, shop):
    release = block_replies(user.server)
    with Window() as window:
        window.press("2", "right", "left")
        before = window.draw()
        assert "streaming" in ask(window, "Why?", expected_text="first half")
        assert window.press("escape") == before
    release.set()
    assert user.run_sql("select count(*) from replies where run_id = 2") == [(0,)]
    # The run's lock is released too.
    user("history", "--delete", 2)


def test_replies_show_names_and_metrics_and_the_prompt_can_be_edited(user, shop):
    with Window() as window:
        screen = ask(window, "Why?")
        assert "─ b ─" in screen and "5 tokens" in screen
        window.press("e", "!", "enter")
        wait_for(window, "run 3 · 2/2")
    assert user.server.requests[-1].body["messages"] == [
        {"role": "system", "content": "You sell shoes."},
        {"role": "user", "content": "Why?!"},
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Can I get a refund on worn shoes?",
        "can i get a\nrefund on worn boots",
        "Can I get a refund on worn shoes? Answer in one word.",
        json.dumps([{"role": "user", "content": "Do you have size 46?"}]),
    ],
)
def test_the_text_of_an_ungraded_case_is_answered_blind(user, shop, text):
    user.server.set_responses("Certainly", "Never")
    with Window(size=(80, 24)) as window:
        ask(window, text, expected_text="r shows them.")
        wait_for(window, "Never")
        wait_for(window, "Certainly")
        # Until its reply has ended, the pane's title is "B streaming".
        assert "tokens" not in wait_for(window, "─ B ─")
        window.press("r")
        assert "5 tokens" in wait_for(window, "2/2 replies")
    with Window(run=2, view="Run") as window:
        assert "tokens" not in window.text


def test_once_the_case_is_graded_its_text_is_answered_with_names(user, shop):
    user.grade_all(lambda *_: 2)
    with Window() as window:
        assert "5 tokens" in ask(window, "Do you have size 46?")


def test_a_malformed_conversation_stays_in_the_editor(user, shop):
    text = '[{"role": "user", "content": "cut'
    with Window() as window:
        assert "looks like a conversation" in submit(window, text)
        window.press("escape", "A")
        assert window.router.ui.prompt.text == text
    assert user.server.requests == []


def test_an_import_and_the_demo_have_no_endpoint_and_the_text_grades_nothing(user):
    user.import_rows([build_row("c", "a")])
    user("demo", "--db", "demo.db")
    for db in ("tui-eval.db", "demo.db"):
        with Window(db) as window:
            assert "no endpoint to ask" in window.press("A", "1", "2")
        assert user.run_sql("select * from grades", db) == []


def test_a_command_runs_only_after_confirmation_and_while_the_suite_has_it(user):
    suite = {"models": [{"name": "app", "command": ECHO_COMMAND}], "cases": build_cases(1)}
    Path("suite.yaml").write_text(json.dumps(suite))
    user("run", "suite.yaml")
    Path("ran").unlink()
    with Window() as window:
        assert "runs on this computer" in submit(window, "Why?")
        assert not Path("ran").exists()
        window.press("y")
        wait_for(window, "1/1 replies")
        assert "from the command" in window.text
    Path("suite.yaml").write_text(json.dumps(suite).replace("from the", "another"))
    for run in (1, 2):
        with Window(run=run) as window:
            assert "only while the suite's own file has it" in window.press("A")


def test_without_its_file_a_run_is_asked_with_its_stored_defaults(user, shop):
    Path("suite.yaml").unlink()
    with Window() as window:
        assert "The suite's file is not here" in window.press("A")
        window.press("escape")
        ask(window, "Why?")
    assert user.server.requests[0].body["messages"][0]["content"] == "You sell shoes."


def test_typed_and_pasted_text_keeps_its_lines_and_characters(user):
    with Terminal("ask", *build_model_flags(user)) as terminal:
        terminal.wait_for("Type or paste", "Ask:")
        terminal.type(f"one{CTRL_N}" + encode_paste("\ttwo\r\n\u200fthree\x07"), "three␇")
        terminal.type(ENTER, "a says hello", "2/2 replies")
        terminal.send("q")
        assert terminal.wait_for_exit() == 0
    assert b"\x07" not in terminal.raw.partition(b"three")[2]
    assert user.server.requests[0].prompt == "one\n\ttwo\n\u200fthree\x07"
    assert user.run_sql("select count(*) from runs") == [(1,)]


def test_ctrl_c_on_a_partly_typed_prompt_makes_no_call(user):
    with Terminal("ask", *build_model_flags(user)) as terminal:
        terminal.wait_for("Ask:")
        terminal.type("half a thou", "half a thou")
        terminal.send(CTRL_C)
        assert terminal.wait_for_exit() == 130
    assert user.server.requests == [] and user.run_sql("select * from runs") == []


def test_after_a_pipe_the_keys_come_from_the_terminal(user):
    turns = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "No idea."}]
    Path("log.json").write_text(json.dumps(turns))
    script = "cat log.json | " + shlex.join([*COMMAND, "ask", "-", *build_model_flags(user)])
    with Terminal(script, command=["sh", "-c"]) as terminal:
        terminal.wait_for("Logged reply, not sent", "No idea.", "2/2 replies")
        terminal.send(ESCAPE)
        assert terminal.wait_for_exit() == 0


def test_a_malformed_conversation_on_the_command_line_opens_in_the_editor(user):
    with Terminal("ask", '[{"role": "user", "content": "cut', *build_model_flags(user)) as terminal:
        terminal.wait_for("looks like a conversation")
        terminal.type('"}]' + ENTER, "2/2 replies")
    assert user.server.requests[0].prompt == "cut"


def test_quitting_stops_a_command_that_is_still_answering(user):
    model = {"name": "app", "command": [sys.executable, "-c", SLOW_COMMAND_SCRIPT]}
    Path("suite.yaml").write_text(json.dumps({"models": [model], "cases": build_cases(1)}))
    user("run", "suite.yaml")
    Path("slow").touch()
    with Terminal("grade", command=NO_DEBOUNCE_COMMAND) as terminal:
        terminal.wait_for("Rubric")
        terminal.send(f"AWhy?{ENTER}y")
        terminal.wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        terminal.send("q")
        assert terminal.wait_for_exit() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def load_added_cases():
    return load_suite(Path("suite.yaml"), RunOptions()).suite.cases[2:]


def build_two_cases(first, second):
    return [{"id": "one", "prompt": "1", **first}, {"id": "two", "prompt": "2", **second}]


SAFE = {"rubric": [{"text": "Safe", "critical": True}]}
CHECKED = {"checks": [{"contains": "hello"}]}


@pytest.mark.parametrize(
    ("suite_cases", "defaults", "item", "expected_text"),
    [
        (build_two_cases(SAFE, SAFE), {"rubric": ["Brief"]}, "Brief", "default rubric"),
        (build_two_cases(SAFE, CHECKED), {}, "Safe (critical)", "Safe (critical)"),
        (build_two_cases(SAFE, {"rubric": ["Kind"]}), {}, "Overall quality", "Overall quality"),
        (build_two_cases({}, {}), CHECKED, "Overall quality", "Overall quality"),
    ],
)
def test_a_kept_case_gets_a_rubric_and_says_which(user, suite_cases, defaults, item, expected_text):
    user.run(suite_cases, defaults=defaults)
    with Window(view="Run", size=(200, 40)) as window:
        assert expected_text in ask(window, "Why?")
        window.press("+")
    [case] = load_added_cases()
    assert [kept.label for kept in case.rubric] == [item]


@pytest.mark.parametrize("text", ["{{ name }} {% if", "file://notes.txt", "no", "  a\n\tb # c\x07"])
def test_a_kept_prompt_is_literal(user, shop, text):
    with Window() as window:
        ask(window, text)
        window.press("+")
    assert [case.prompt for case in load_added_cases()] == [text]


def test_a_kept_conversation_has_no_reference_and_is_added_once(user, shop):
    turns = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "No idea."}]
    text = json.dumps({"system": "Be brief.", "messages": turns, "tools": [{"name": "f"}]})
    for _ in range(2):
        with Window() as window:
            ask(window, text, expected_text="says hello")
            screen = keep_as_case(window)
    assert "already has this case" in screen
    [case] = load_added_cases()
    assert [message.text for message in case.messages] == ["Be brief.", "Why?"]
    assert case.tools == [{"name": "f"}] and case.reference == ""


def test_a_kept_case_is_selected_and_its_replies_are_reused(user, shop):
    with Window() as window:
        window.press("2")
        ask(window, "Why?")
        window.press("+")
        screen = wait_for(window, "✓ added why-")
        assert window.view == "Grade" and "Rubric for" in screen and "Why?" in screen
        assert "5 tokens" not in screen and "graded by: Polite" in screen
    assert len(user.server.requests) == 2
    replies = user.export_replies()
    assert len(replies) == 6
    assert [reply["grade"] for reply in replies].count(2) == 1


def test_from_the_shell_a_kept_case_joins_the_suites_latest_run(user, shop):
    with Terminal("ask", "Why?", "--suite", "suite.yaml") as terminal:
        terminal.wait_for("2/2 replies", "graded by: Polite")
        terminal.type("+", "✓ added why-", "Rubric for")
        terminal.send("q")
        assert terminal.wait_for_exit() == 0
    assert len(user.server.requests) == 2 and len(user.export_replies()) == 6


def test_the_prompt_of_a_written_case_is_not_added_again(user, shop):
    with Window() as window:
        ask(window, "Do you have size 46?", expected_text="says hello")
        assert "already has this case, as 'size'" in keep_as_case(window)
    assert load_added_cases() == ()


def test_a_standalone_ask_offers_the_suites_that_have_been_run(user, shop):
    with Terminal("ask", "Why?", *build_model_flags(user), size=(160, 30)) as terminal:
        terminal.wait_for("2/2 replies")
        terminal.type("+", "which suite?", "suite.yaml")
        terminal.type(ENTER, "Make 2 calls?")
        assert "shop" in terminal.text
    assert [case.prompt for case in load_added_cases()] == ["Why?"]


def test_with_no_run_it_needs_the_suite_to_be_named(user):
    with Terminal("ask", "Why?", *build_model_flags(user)) as terminal:
        terminal.wait_for("2/2 replies")
        terminal.type("+", "--suite FILE")
    with Terminal("ask", "Why?", "--suite", user.write_suite(build_cases(2))) as terminal:
        terminal.wait_for("2/2 replies")
        terminal.type("+", "✓ added")
    assert [case.prompt for case in load_added_cases()] == ["Why?"]

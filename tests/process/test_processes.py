"""Concurrent processes on one run, and termination by signals."""

import asyncio
import os
import signal
import subprocess
import termios
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from tests.conftest import build_cases
from tests.runner.test_run import OK, block_after_calls
from tests.server import DONE, build_delta, build_error, build_stream
from tests.terminal import COMMAND, TIMEOUT, Terminal
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.transcript import Step, StepKind
from tui_eval.reports.renderers.write import SUFFIXES, render
from tui_eval.services.retry import prepare_retry
from tui_eval.storage import replies, runs

MOUSE_ON, MOUSE_OFF = b"\x1b[?1003h", b"\x1b[?1003l"


@contextmanager
def run_until_call_blocks(server, *arguments, after=0):
    """Run the command in a subprocess, and yield it once the server blocks one of its calls."""
    server.requests.clear()
    holding = block_after_calls(server, after)
    command = [*COMMAND, *arguments, "--concurrency", "1"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert holding.wait(TIMEOUT)
            yield process
        finally:
            process.kill()


def create_failed_run(user):
    user.server.set_responses(build_error(400))
    user.run(build_cases(2, **OK), models="a", code=3)


def list_file_names():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_run_that_is_making_calls_is_neither_resumed_nor_deleted(user, flags):
    create_failed_run(user)
    with run_until_call_blocks(user.server, "run", "suite.yaml", *flags):
        [(run_id,)] = user.run_sql("select max(id) from runs")
        assert "already making calls" in user.expect_error("run", "suite.yaml", "--resume")
        assert "still making calls" in user.expect_error("history", "--delete", run_id)
        assert len(user.server.requests) == 1
        assert user.run_sql("select * from failed_starts") == []
    # The process was killed, which leaves nothing to clean up.
    user.server.set_responses("hello")
    user("run", "suite.yaml", "--resume")
    assert list_file_names() == ["suite.yaml", "tui-eval.db"]


def test_other_runs_stay_unlocked_while_one_is_making_calls(user):
    create_failed_run(user)
    with run_until_call_blocks(user.server, "run", "suite.yaml"):
        user("history", "--delete", "1")
        assert "already making calls" in user.expect_error("run", "suite.yaml", "--resume")


def test_the_retry_key_is_rejected_during_a_resume(user):
    create_failed_run(user)
    with (
        run_until_call_blocks(user.server, "run", "suite.yaml", "--resume"),
        Terminal("review") as terminal,
    ):
        terminal.wait_for("[Failures]")
        terminal.type("a", "already making calls")


def test_a_retry_repeats_no_call_made_during_its_confirmation(user):
    create_failed_run(user)
    store = user.open_store()
    _, retry = prepare_retry(store, runs.get_run(store), {})
    user.server.set_responses("hello")
    user("run", "suite.yaml", "--resume")
    user.server.requests.clear()
    with pytest.raises(InputError, match="made elsewhere"):
        asyncio.run(retry.make_calls())
    assert not user.server.requests


def test_a_run_can_be_resumed_once_its_open_app_has_no_calls_left(user):
    user.server.set_responses(build_error(400))
    with Terminal("run", user.write_suite(build_cases(1, **OK), models="a")) as terminal:
        terminal.wait_for("call failed")
        user.server.set_responses("hello")
        resume = [*COMMAND, "run", "suite.yaml", "--resume"]
        terminal.wait_until(lambda: subprocess.run(resume, capture_output=True).returncode == 0)
    assert user.export_model("a")["score"] == 1


def test_a_repair_is_stored_only_under_its_own_reply(user):
    user.run(build_cases(1), models="a")
    store = user.open_store()
    [stored] = replies.iter_replies(store, 1)
    repair = Step(Completion(output="{}"), StepKind.REPAIR, passed=True)
    replies.save_replies(
        store, 1, [replace(stored.with_repair(repair), reply_hash="another reply")]
    )
    assert user.run_sql("select output from repairs") == []
    replies.save_replies(store, 1, [stored.with_repair(repair)])
    assert user.run_sql("select output from repairs") == [("{}",)]


def test_nothing_is_saved_into_a_deleted_run(user):
    user.run(build_cases(1), models="a")
    store = user.open_store()
    stored = list(replies.iter_replies(store, 1))
    user("history", "--delete", "1")
    with pytest.raises(InputError, match="deleted"):
        replies.save_replies(store, 1, stored)


@pytest.mark.parametrize("form", SUFFIXES)
@pytest.mark.parametrize("per_reply", [False, True])
def test_a_run_that_is_deleted_as_its_export_begins_is_not_exported_as_empty(user, form, per_reply):
    user.run(build_cases(1), models="a")
    store = user.open_store()
    run = runs.get_run(store)
    user("history", "--delete", "1")
    with pytest.raises(InputError, match="deleted"):
        list(render(store, run, form, replies=per_reply))


def test_a_started_export_is_complete_even_if_its_run_is_deleted(user):
    user.run(build_cases(3), models="a")
    full_export = user("export", "--replies", "--format", "jsonl").stdout
    store = user.open_store()
    chunks = render(store, runs.get_run(store), "jsonl", replies=True)
    first = next(chunks)
    subprocess.run([*COMMAND, "history", "--delete", "1"], check=True)
    assert first + "".join(chunks) == full_export


def test_a_run_that_is_being_judged_is_not_deleted(user):
    user.run(build_cases(1, rubric="Good"), models="a")
    with run_until_call_blocks(user.server, "judge", "-m", "a"):
        assert "in use" in user.expect_error("history", "--delete", "1")


def test_the_app_locks_its_open_run_but_can_delete_it(user):
    user.run(build_cases(1, **OK))
    with Terminal("run", "suite.yaml") as terminal:
        terminal.wait_until(lambda: user.run_sql("select count(*) from replies") == [(4,)])
        terminal.wait_until(lambda: "in use" in user.expect_error("history", "--delete", "2"))
        terminal.type("H", "Trend")
        terminal.type("XX", "run 2 deleted")
        terminal.type("D", "run 1")
        assert "in use" in user.expect_error("history", "--delete", "1")
        terminal.send("q")
        assert terminal.wait_for_exit() == 0
    assert b"Run 2 was deleted" in terminal.raw
    assert user.run_sql("select distinct run_id from replies") == [(1,)]
    assert list_file_names() == ["suite.yaml", "tui-eval.db"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_headless_run_that_is_stopped_saves_what_had_arrived(user, number):
    suite = user.write_suite(build_cases(5, **OK), models="a")
    with run_until_call_blocks(user.server, "run", suite, "--gate", after=3) as process:
        process.send_signal(number)
        report, stderr = process.communicate(timeout=TIMEOUT)
    assert (process.returncode, report) == (128 + number, "")
    assert "3 of 5 replies saved" in stderr and "Traceback" not in stderr


def test_a_stopped_run_leaves_no_process_of_its_checks(user):
    Path("checks.py").write_text(
        "import os, pathlib\n"
        "def look(reply):\n"
        "    pathlib.Path(__file__).with_name('pid').write_text(str(os.getpid()))\n"
        "    return True\n"
    )
    suite = user.write_suite(build_cases(2, checks=[{"python": "checks.py:look"}]), models="a")
    with run_until_call_blocks(user.server, "run", suite, after=1) as process:
        process.terminate()
        assert process.wait(TIMEOUT) == 143
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_a_headless_run_finishes_without_its_terminal(user):
    release_stream = threading.Event()
    user.server.set_responses(build_stream(release_stream, build_delta(content="hello"), DONE))
    with Terminal(
        "run", user.write_suite(build_cases(1, **OK), models="a"), "--headless"
    ) as terminal:
        terminal.wait_for("0/1")
        terminal.hang_up()
        release_stream.set()
        assert terminal.process.wait(TIMEOUT) == 0
    assert user.export_model("a")["score"] == 1


@contextmanager
def open_app_with_partial_note(user):
    """Open the app on a run with one saved and one pending reply, and type part of a note."""
    block_after_calls(user.server, 1)
    suite = user.write_suite(build_cases(2, rubric="Good"), models="a")
    with Terminal("run", suite, "--concurrency", "1") as terminal:
        terminal.wait_for("1/2 replies")
        terminal.type("G", "[Grade]", "hello")
        terminal.type("nhalf a thou", "half a thou")
        yield terminal
    assert user.run_sql("select note from notes") == [("half a thou",)]
    assert user.run_sql("select output from replies") == [("hello",)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_restores_the_terminal_and_keeps_a_half_typed_note(user, number):
    with open_app_with_partial_note(user) as terminal:
        terminal.process.send_signal(number)
        assert terminal.wait_for_exit() == 128 + number
        assert terminal.raw.rfind(MOUSE_OFF) > terminal.raw.rfind(MOUSE_ON) > 0
        assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO


@pytest.mark.parametrize("signalled", [False, True])
def test_an_app_whose_terminal_is_gone_saves_and_exits(user, signalled):
    with open_app_with_partial_note(user) as terminal:
        terminal.hang_up()
        if signalled:
            terminal.process.send_signal(signal.SIGHUP)
        assert terminal.process.wait(TIMEOUT) == 129


def test_the_sigcont_that_follows_a_hangup_leaves_no_process(user):
    with open_app_with_partial_note(user) as terminal:
        terminal.hang_up()
        terminal.process.send_signal(signal.SIGHUP)
        terminal.process.send_signal(signal.SIGCONT)
        assert terminal.process.wait(TIMEOUT) == 129


def test_a_signal_ends_the_pager_too(user):
    user.run(build_cases(1, rubric="Good"), models="a")
    Path("pager.sh").write_text("echo $$ > pid; echo paging; exec sleep 60")
    with Terminal("grade", env={"PAGER": "sh pager.sh"}) as terminal:
        terminal.wait_for("[Grade]", "hello")
        terminal.type("o", "paging")
        terminal.process.terminate()
        assert terminal.wait_for_exit() == 143
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)

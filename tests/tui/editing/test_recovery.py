"""Resuming an edit that was interrupted."""

import sys
import threading

import pytest

from tests.conftest import build_cases
from tests.server import build_reply, build_stream
from tests.terminal import ENTER, Terminal
from tests.tui.editing.helpers import (
    EDITS_PATH,
    NO_DEBOUNCE_COMMAND,
    SUITE_PATH,
    EditingWindow,
    add_case,
    list_run_ids,
)


def test_a_kill_in_the_middle_of_an_edits_calls_leaves_only_those_to_resume(user):
    user.run(build_cases(2, rubric=["Kind"]), models="a")
    user.grade_all(lambda *_: 2)
    release = threading.Event()
    user.server.script = lambda _: build_stream(release, *build_reply("new").chunks)
    SUITE_PATH.write_text(SUITE_PATH.read_text().replace("question 1", "another"))
    with Terminal("grade", env={"VISUAL": "true"}, command=NO_DEBOUNCE_COMMAND) as terminal:
        terminal.wait_for("Everything is graded")
        terminal.type("e", "Make 1 call?")
        terminal.type("y", "This is run 2")
    release.set()
    assert "Resuming run 2: 1 call" in user("run", SUITE_PATH, "--resume").stderr
    assert user.run_sql("select case_id, grade from graded_replies where run_id = 2") == [("c2", 2)]


KILL_BEFORE_STORING_SCRIPT = """
import os, tui_eval.cli, tui_eval.services.edited_run
tui_eval.services.edited_run.start_run = lambda *_, **__: os.kill(os.getpid(), 9)
tui_eval.cli.main()
"""


@pytest.mark.parametrize(
    ("keys", "query", "expected"),
    [
        (f"Xvague{ENTER}", "select count(*) from cases where run_id = 2", 2),
        ("*", "select sum(definition like '%reference%') from cases where run_id = 2", 1),
    ],
    ids=["drop", "reference"],
)
def test_an_edit_that_a_kill_interrupts_is_finished_on_reopening(user, keys, query, expected):
    user.run(build_cases(3, rubric=["Kind"]))
    with Terminal("grade", command=[sys.executable, "-c", KILL_BEFORE_STORING_SCRIPT]) as terminal:
        terminal.wait_for("Rubric")
        terminal.send(keys)
        assert terminal.wait_for_exit() == -9
    assert EDITS_PATH.exists() and list_run_ids(user) == [1]
    with Terminal("grade") as terminal:
        terminal.wait_for("finished the edit that was interrupted. This is run 2")
    assert user.run_sql(query) == [(expected,)]
    assert user.run_sql("select id from runs where pending_edit is not null") == []


def test_an_interrupted_edit_asks_before_its_calls_until_it_is_declined(user):
    user.run(build_cases(2, rubric=["Kind"]), "--case", "c1")
    with EditingWindow() as window:
        add_case(window)
        assert "Make 2 calls?" in window.wait_for_edit()
    with EditingWindow() as window:
        window.state.editing.resume_pending_edit()
        assert "Make 2 calls?" in window.wait_for_edit()
        window.press_and_wait("n")
        window.state.editing.resume_pending_edit()
        assert not window.state.editing.is_busy
    assert len(user.server.requests) == 2


def test_an_interrupted_edit_is_not_resumed_after_a_later_run(user):
    user.run(build_cases(2, rubric=["Kind"]))
    with EditingWindow() as window:
        add_case(window)
        window.wait_for_edit()
    user("run", SUITE_PATH)
    with EditingWindow(run=1) as window:
        window.state.editing.resume_pending_edit()
        assert not window.state.editing.is_busy

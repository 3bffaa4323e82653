"""Applying a changed suite from the app, and the runs that this creates."""

import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from tests.conftest import build_cases
from tests.server import build_error, build_reply, build_stream
from tests.tui.editing.helpers import (
    SUITE_PATH,
    EditingWindow,
    list_run_ids,
)
from tui_eval.domain.suite import RunOptions
from tui_eval.runner.background import BackgroundRunner
from tui_eval.services.edit import apply_edit
from tui_eval.services.run import RunRequest, prepare_run
from tui_eval.tui.state.edit import TYPE_AHEAD_SECONDS


def test_an_edit_writes_only_the_rows_that_it_changes(user):
    user.run(build_cases(3, rubric=["Kind"]))
    with EditingWindow() as window:
        window.press_and_wait("2")
        window.edit("Kind", "Warm")
        window.press_and_wait("2", "*")
        assert user.run_sql("select id from runs") == [(1,), (3,)]
    assert user.run_sql("select count(*) from steps") == [(6,)]
    # The reference changes the reply hashes of one case.
    assert user.run_sql("select count(*) from reply_versions") == [(6 + 2,)]
    assert user.run_sql("select count(*) from case_versions") == [(3 + 3,)]
    # The grade event of the replaced run 2 is unchanged, and counts for run 3.
    assert user.run_sql("select run_id from grade_events order by id") == [(1,), (2,)]
    assert user.run_sql("select run_id from grade_log order by id") == [(1,), (3,)]


def test_grading_goes_on_during_a_long_edit(user, monkeypatch):
    user.run(build_cases(3, rubric=["Kind"]))
    can_store = threading.Event()

    def apply_edit_later(*arguments, **keywords):
        assert can_store.wait(30)
        return apply_edit(*arguments, **keywords)

    monkeypatch.setattr("tui_eval.services.edit.apply_edit", apply_edit_later)
    monkeypatch.setattr("tui_eval.tui.state.edit.monotonic", lambda: 0)
    with EditingWindow() as window:
        SUITE_PATH.write_text(SUITE_PATH.read_text() + "margin: 0.2\n")
        window.state.editing.apply_changes()
        assert "being applied" in window.press("2")
        monkeypatch.setattr("tui_eval.tui.state.edit.monotonic", lambda: TYPE_AHEAD_SECONDS)
        window.press("1")
        assert "being applied" in window.press("u")
        can_store.set()
        assert "This is run 2" in window.wait_for_edit()
        assert user.run_sql("select grade from graded_replies where run_id = 2") == [(1,)]
        window.press_and_wait("u")
    assert user.run_sql("select grade from graded_replies") == []


def test_grades_are_rejected_while_an_edit_rewrites_many_replies(user, monkeypatch):
    user.run(build_cases(1, rubric=["Kind"], checks=[{"contains": "X"}]))
    is_storing = threading.Event()
    can_store = threading.Event()

    def apply_edit_later(*arguments, **keywords):
        is_storing.set()
        assert can_store.wait(30)
        return apply_edit(*arguments, **keywords)

    monkeypatch.setattr("tui_eval.services.edit.apply_edit", apply_edit_later)
    monkeypatch.setattr("tui_eval.tui.state.edit.TYPE_AHEAD_SECONDS", 0)
    monkeypatch.setattr("tui_eval.tui.state.edit._MAX_REPLIES_WRITTEN_WHILE_GRADING", 1)
    with EditingWindow() as window:
        SUITE_PATH.write_text(SUITE_PATH.read_text().replace("contains: X", "contains: on X"))
        window.state.editing.apply_changes()
        assert is_storing.wait(30)
        screen = window.press("2")
        can_store.set()
    assert "being applied" in screen and user.run_sql("select * from grades") == []


def test_an_edited_prompt_is_called_after_one_confirmation_and_is_selected(user):
    user.run(build_cases(3, rubric=["Kind"]))
    with EditingWindow() as window:
        window.press_and_wait("2", "1")
        case = window.state.session.screen.case
        screen = window.edit(case.prompt, "a better question")
        assert window.opened_lines == [("suite.yaml", f"- id: {case.id}")]
        assert "Make 2 calls?" in screen and f"2 calls to {user.server.host}" in screen
        window.press_and_wait("2")
        assert len(user.server.requests) == 6 and list_run_ids(user) == [1]
        window.press_and_wait("y")
        assert "X on a better question" in window.finish_calls()
        assert len(user.server.requests) == 8
        assert user.run_sql("select count(*) from graded_replies where run_id = 2") == [(2,)]
        window.press_and_wait("u")
        assert user.run_sql("select count(*) from graded_replies where run_id = 2") == [(1,)]


def test_ten_edits_without_calls_leave_one_row_with_its_label_grades_and_panes(user):
    user.run(build_cases(2, rubric=["Kind", "Short 0"]))
    with EditingWindow() as window:
        window.press_and_wait("2", "1", "0")
        position = window.router.view.get_cursor_position()
        for number in range(10):
            window.edit(f"Short {number}", f"Short {number + 1}")
            if number == 0:
                user.run_sql("update runs set label = 'mine' where id = 2")
            if number == 8:
                window.press_and_wait("1")
                window.router.run_action(lambda: window.router.view.set_cursor_position(position))
            assert window.router.view.get_cursor_position() == position
        assert user.run_sql("select id, label, edited_from from runs") == [
            (1, "", None),
            (11, "mine", 1),
        ]
        earlier = window.state.session.earlier_grades.values()
        assert {(each.item, each.grade) for each in earlier} == {("Short 0", 1), ("Short 9", 1)}
        assert len(set(user.run_sql("select case_id, seats from cases"))) == 2
        window.press_and_wait("u")
        assert user.run_sql("select grade from graded_replies where run_id = 11") == [(2,)]
    assert len(user.server.requests) == 4


def test_every_version_of_the_prompts_stays_and_going_back_to_one_costs_nothing(user):
    user.run(build_cases(1, rubric=["Kind"]), defaults={"system": "first"})
    with EditingWindow(view="Run") as window:
        window.edit("first", "second", "y")
        window.finish_calls()
        window.edit("Kind", "Polite")
        window.edit("second", "first")
    assert list_run_ids(user) == [1, 2, 3, 4]
    assert len(user.server.requests) == 4


def test_a_baseline_is_not_replaced_and_the_gate_does_not_pass_on_old_replies(user):
    user.run(build_cases(1, checks=[{"contains": "on"}], rubric=["Kind"]))
    with EditingWindow(view="Run") as window:
        window.edit("Kind", "Polite")
        user("gate", "--accept")
        window.edit("Polite", "Warm")
    assert list_run_ids(user) == [1, 2, 3]
    user("gate", code=3)


def test_a_changed_check_is_run_on_the_stored_replies(user):
    user.run(build_cases(1, checks=[{"contains": "X on"}]))
    with EditingWindow(view="Failures") as window:
        assert "This is run 2" in window.edit("X on", "Y on")
    assert user.run_sql("select model from replies where run_id = 2 and status = 'pass'") == [
        ("b",)
    ]


def test_keys_typed_ahead_neither_answer_nor_grade(user, monkeypatch):
    user.run(build_cases(1, rubric=["Kind"]))
    monkeypatch.setattr("tui_eval.tui.input.keys.DEBOUNCE_SECONDS", 1000)
    with EditingWindow() as window:
        window.edit("Kind", "Polite", "2")
        assert "Make 2 calls?" in window.edit("question", "query", "y")
    assert user.run_sql("select * from grades") == []
    assert len(user.server.requests) == 2


def test_calls_lost_earlier_are_left_for_resume(user):
    user.server.script = lambda request: build_error(400) if request.model == "b" else "fine"
    user.run(build_cases(1, rubric=["Kind"]), code=3)
    request_count = len(user.server.requests)
    with EditingWindow() as window:
        assert "This is run 2" in window.edit("Kind", "Polite")
    assert len(user.server.requests) == request_count
    user.server.script = lambda _: "fine now"
    assert "Resuming run 2: 1 call" in user("run", SUITE_PATH, "--resume").stderr


def test_an_edit_during_a_run_keeps_the_call_in_flight_and_makes_the_rest_once(user):
    arrived, release = threading.Event(), threading.Event()
    user.server.script = lambda request: (
        arrived.set() or build_stream(release, *build_reply("fine").chunks)
    )
    user.write_suite(build_cases(4, rubric=["Kind"]), models=[{"name": "a", "concurrency": 1}])
    with ExitStack() as stack:
        db = Path("tui-eval.db")
        request = RunRequest(path=SUITE_PATH, db=db, options=RunOptions())
        calls = BackgroundRunner(prepare_run(stack, request).execution)
        window = stack.enter_context(EditingWindow(view="Run", calls=calls))
        calls.start()
        arrived.wait()
        window.replacement = ("Kind", "Polite")
        window.press("e")
        while not calls.progress.is_stopping:
            window.router.handle_tick()
        window.router.handle_tick()
        assert "Waiting for the calls in flight" in window.draw()
        release.set()
        assert "with 3 calls scheduled" in window.wait_for_edit()
        window.finish_calls()
    assert len(user.server.requests) == 4
    assert user.run_sql("select count(*) from replies where run_id = 2 and output = 'fine'") == [
        (4,)
    ]


def test_python_checks_and_commands_are_named_before_they_run(user):
    Path("c.py").write_text("def f(answer, case):\n    open('ran', 'w').close()\n    return True\n")
    command = {"name": "app", "command": [sys.executable, "-c", "print('hi')"]}
    user.write_suite(build_cases(1, checks=[{"contains": "hi"}]), models=[])
    SUITE_PATH.write_text(SUITE_PATH.read_text().replace("models: []", f"models: [{command}]"))
    user("run", SUITE_PATH)
    with EditingWindow(view="Run") as window:
        assert "Python checks on your machine" in window.edit("contains: hi", "python: c.py:f")
        assert not Path("ran").exists() and list_run_ids(user) == [1]
        window.press_and_wait("y")
        assert user.run_sql("select status from replies where run_id = 2") == [("pass",)]
        assert "by running the command" in window.edit("question", "query")


def test_changed_metadata_reruns_python_checks_with_no_call(user):
    Path("c.py").write_text("def f(answer, metadata):\n    return metadata['tier'] == 'gold'\n")
    user.run(build_cases(1, checks=[{"python": "c.py:f"}], metadata={"tier": "free"}), models="a")
    with EditingWindow(view="Run") as window:
        assert "Python checks on your machine" in window.edit("tier: free", "tier: gold")
        window.press_and_wait("y")
    assert user.run_sql("select status from replies where run_id = 2") == [("pass",)]
    assert len(user.server.requests) == 1


def test_a_stricter_schema_asks_before_it_sends_a_repair(user):
    user.server.script = lambda _: '{"a": 1}'
    user.run(build_cases(1, repair=True, schema={"required": ["a"]}), models="a")
    with EditingWindow(view="Run") as window:
        assert "Make 1 call?" in window.edit("- a\n", "- b\n")
        window.press_and_wait("y")
        window.finish_calls()
    assert user.run_sql("select run_id, passed from repairs") == [(2, 0)]


def test_the_failures_keep_their_filter_and_row_through_an_edit(user):
    suite_cases = build_cases(4, checks=[{"contains": "never"}])
    suite_cases[2]["checks"] = [{"contains": "third"}]
    user.run(suite_cases)
    with EditingWindow(view="Failures") as window:
        window.press_and_wait("f", *"model: b", "enter", "j", "j")
        assert window.router.view.get_cursor_position().case_id == "c3"
        assert "3 failures · model: b" in window.edit("third", "question")
        assert window.router.view.get_cursor_position().case_id == "c4"


def test_an_edit_of_an_old_run_says_that_there_are_newer_replies(user):
    for _ in range(2):
        user.run(build_cases(1, rubric=["Kind"]))
    with EditingWindow(run=1) as window:
        assert "run 2 has newer replies" in window.edit("Kind", "Polite")
        assert "newer replies" not in window.edit("Polite", "Warm")

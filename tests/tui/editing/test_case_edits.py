"""Dropping and adding cases, keeping a reference, and undoing those edits."""

from pathlib import Path

from tests.conftest import build_cases
from tests.tui.editing.helpers import (
    EDITS_PATH,
    EditingWindow,
    add_case,
    get_pane_orders,
    list_run_ids,
    run_dataset,
)


def test_a_kept_reference_counts_no_grade_until_it_is_confirmed_and_can_be_undone(user):
    user.run(build_cases(1, rubric=["Kind", "Short"]))
    grades_query = "select grade from graded_replies where run_id = (select max(id) from runs)"
    with EditingWindow() as window:
        window.press_and_wait("2", "1", "0", "n", *"good", "enter")
        kept = window.state.session.slot.reply.completion.answer
        assert "good" in window.press_and_wait("*") and "Y keeps the 3 grades" in window.text
        assert window.state.session.screen.case.reference == kept
        assert user.run_sql(grades_query) == []
        assert "kept 3 grades" in window.press_and_wait("Y")
        assert sorted(user.run_sql(grades_query)) == [(0,), (1,), (2,)]
        window.press_and_wait("u")
        assert user.run_sql(grades_query) == [] and EDITS_PATH.exists()
        window.press_and_wait("u")
        assert len(user.run_sql(grades_query)) == 3 and not EDITS_PATH.exists()


def test_a_drop_needs_a_reason_and_is_undone_later_without_a_call(user):
    user.run(build_cases(3))
    with EditingWindow(view="Run") as window:
        assert "A reason is required" in window.press_and_wait("j", "X", "enter")
        window.press_and_wait(*"vague", "enter")
        assert window.router.view.get_cursor_position().case_id == "c3"
        assert "reason: vague" in EDITS_PATH.read_text()
    with EditingWindow(view="Run") as window:
        assert "dropped c2: vague" in window.choose("take back")
        window.press_and_wait("enter")
        assert window.router.view.get_cursor_position().case_id == "c2"
    assert len(user.server.requests) == 6
    assert list_run_ids(user) == [1, 3]


def test_a_run_with_the_only_copy_of_a_paid_reply_is_not_replaced(user):
    user.run(build_cases(2, rubric=["Kind"]))
    with EditingWindow(view="Run") as window:
        window.edit("Kind", "Polite")
        user("history", "--delete", 1)
        window.press_and_wait("X", "x", "enter", "u")
        assert window.state.run.case_count == 2
    assert len(user.server.requests) == 4


def test_an_added_case_is_called_and_shown_even_in_a_filtered_run(user):
    user.run(build_cases(2), "--case", "c1")
    with EditingWindow(view="History") as window:
        add_case(window)
        assert "Make 2 calls?" in window.wait_for_edit()
        window.press_and_wait("y")
        assert "X on Why?" in window.finish_calls()


def test_e_at_the_confirmation_of_an_added_case_opens_that_case(user):
    user.run(build_cases(2))
    with EditingWindow(view="Run") as window:
        add_case(window)
        window.wait_for_edit()
        window.press_and_wait("e", "enter")
        assert window.opened_lines == [("suite.edits.yaml", "- id: new")]


def test_restored_replies_return_to_their_panes(user):
    user.run(build_cases(2, rubric=["Kind"]), models="abcdef")
    with EditingWindow(view="Run") as window:
        window.press_and_wait("X", "x", "enter", "u")
        assert get_pane_orders(user, window.state.run.id) == get_pane_orders(user, 1)
        window.edit("question 1", "query 1", "y")
        window.finish_calls()
        window.edit("query 1", "question 1")
        assert get_pane_orders(user, window.state.run.id) == get_pane_orders(user, 1)


def test_the_reason_for_a_rejected_drop_is_offered_again(user):
    run_dataset(user)
    Path("d.csv").write_text("q\ntwo\nthree\n")
    with EditingWindow(view="Run") as window:
        assert 'choose "apply"' in window.press_and_wait("j", "X", *"vague", "enter")
        window.choose("apply")
        assert "dropped t/1" in window.press_and_wait("X", "enter")
    assert "question: two" in EDITS_PATH.read_text() and "reason: vague" in EDITS_PATH.read_text()


def test_after_an_undo_the_next_one_is_named(user):
    user.run(build_cases(3))
    with EditingWindow(view="Run") as window:
        window.press_and_wait("X", "x", "enter", "X", "y", "enter")
        assert "Another u undoes: dropped c1." in window.press_and_wait("u")

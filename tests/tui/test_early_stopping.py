"""The Grade view under --until-decided, and the key that grades the remaining panes."""

import pytest

from tests.conftest import build_row
from tests.screens import Window
from tests.terminal import Terminal

GRADE_COUNTS_SQL = "select item, grade, count(*) from grades where grade is not null group by 1, 2"


def import_cases(user, *, case_count, models="abc", **fields):
    user.import_rows(
        [
            build_row(f"c{n}", model, order=n, **fields)
            for n in range(case_count)
            for model in models
        ]
    )


def grade_screen(window, **by_model):
    session = window.state.session
    screen = session.screen
    while session.screen is screen and not session.end_reason:
        window.press(str(by_model[session.slot.model]))


def test_the_count_of_cleared_rivals_changes_only_between_screens(user):
    import_cases(user, case_count=20)
    with Window(until_decided=True, size=(80, 24)) as window:
        session = window.state.session
        counts = []
        while not session.end_reason:
            screen = session.screen
            before = window.text.splitlines()[0].partition("graded")[2]
            key = "0" if session.slot.model == "c" else "2"
            window.press(key)
            if session.screen is screen and not session.end_reason:
                window.press("u", key)
                assert window.text.splitlines()[0].partition("graded")[2] == before
                assert session.screen.slots == screen.slots
            counts.append(before.strip(" ·"))
        assert set(counts) == {"0 of 2 rivals cleared", "1 of 2 rivals cleared"}
        assert "2 of 2 rivals cleared" in window.text
        assert "Settled: you can stop" in window.text


def test_returning_rival_is_shown_beside_the_graded_replies(user):
    user.import_rows([build_row("c", "a", grade=2, grader="me"), build_row("c", "b")])
    with Window(until_decided=True) as window:
        # It is settled whatever b scores, until a's grade is changed.
        window.press("w")
        window.state.session.show(window.state.session.queue.load_reply("c", repeat=1, model="a"))
        window.press("1", "w")
        assert len(window.state.session.visible_pane_indexes) == 2
        assert window.state.session.slot.model == "b"


def test_ordinary_grading_says_when_it_is_settled_and_gives_no_count(user):
    import_cases(user, case_count=30, models="ab")
    with Window() as window:
        window.router.handle_tick()
        for _ in range(5):
            grade_screen(window, a=2, b=0)
        assert "settled" not in window.text
        grade_screen(window, a=2, b=0)
        assert "settled" in window.text and "cleared" not in window.text
        assert "so you may stop" in window.press("l")


def test_lost_replies_that_keep_it_unsettled_are_named_as_the_cause(user):
    user.import_rows([build_row("c", "a"), build_row("c", "b", status="error")])
    with Window(until_decided=True, size=(80, 24)) as window:
        assert "Only lost replies could settle this" in window.press("1")
        assert "w continues." in window.text
        assert "import" in window.press("enter")


def test_equals_grades_the_remaining_panes_as_one_undo_step_even_after_a_restart(user):
    import_cases(user, case_count=2, models="abcd", items=["Good"])
    with Terminal("grade") as terminal:
        terminal.wait_for("0/8 graded")
        terminal.type("02=", "saved 2 for C, D too", "4/8 graded", "ask c1")
    with Window() as window:
        assert "2/8 graded" in window.press("u")
        assert user.run_sql(GRADE_COUNTS_SQL) == [("Good", 0, 1), ("Good", 2, 1)]
        assert window.state.session.slot.label == "C"
        window.press("u")
        assert user.run_sql(GRADE_COUNTS_SQL) == [("Good", 0, 1)]


def test_equals_takes_one_item_at_a_time_and_leaves_the_cursor_on_the_next(user):
    import_cases(user, case_count=2, items=["Kind", "True"])
    with Window() as window:
        session = window.state.session
        window.press("2", "=")
        assert (session.screen.rank, session.pane_index, session.item_index) == (0, 0, 1)
        assert "No other pane needs" in window.press("=")
        window.press("1", "=")
        assert (session.screen.rank, session.pane_index, session.item_index) == (1, 0, 0)
    assert user.run_sql(GRADE_COUNTS_SQL) == [("Kind", 2, 3), ("True", 1, 3)]


def test_equals_ignores_graded_and_skipped_panes(user):
    import_cases(user, case_count=1, models="abcd", items=["Good"])
    with Window() as window:
        assert "Only the replies that you skipped" in window.press("0", "s", "2", "=")
    assert user.run_sql(GRADE_COUNTS_SQL) == [("Good", 0, 1), ("Good", 2, 2)]


@pytest.mark.parametrize(
    ("keys", "reason", "grades"),
    [
        ("", "Type a grade first", 0),
        ("22u", "Type a grade first", 1),
        ("222", "Key ignored", 3),
        ("2=", "Key ignored", 3),
        ("2]", "Key ignored", 1),
    ],
)
def test_equals_never_grades_another_screen(user, keys, reason, grades):
    import_cases(user, case_count=2)
    with Window() as window:
        assert reason in window.press(*keys, "=")
    assert user.run_sql("select count(grade) from grades") == [(grades,)]


def test_equals_saves_nothing_if_another_window_has_graded_one_of_the_panes(user):
    import_cases(user, case_count=1, items=["Good"])
    with Window() as one, Window() as other:
        one.press("2")
        other.press("l", "l", "0")
        assert "another window" in one.press("=")
    assert user.run_sql(GRADE_COUNTS_SQL) == [("Good", 0, 1), ("Good", 2, 1)]


def test_settled_notice_ignores_other_graders_grades_of_unfinished_cases(user):
    import_cases(user, case_count=30, models="ab")
    user.grade_all(lambda model, _: 2 if model == "a" else 0, grader="ann")
    with Window() as window:
        window.router.handle_tick()
        assert "settled" not in window.draw()


def test_decision_of_a_settled_run_includes_the_unfinished_cases(user):
    import_cases(user, case_count=20)
    with Window(until_decided=True) as window:
        while not window.state.session.end_reason:
            grade_screen(window, a=2, b=2, c=0)
        assert "(95% confidence)" in window.press("D")
        assert "leave out" not in window.text

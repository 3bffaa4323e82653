"""What the views show, and which reply a key applies to."""

import pytest

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.view import Size

RUBRIC = ["Good"]


def get_grades_by_output(user):
    return {reply["output"]: reply["grade"] for reply in user.export_replies()}


def test_identical_replies_share_one_pane_and_take_one_key(user):
    outputs = {"a": "same", "b": "same", "c": "bad"}
    user.import_rows(
        [
            build_row(case, model, f"{text} {case}")
            for case in "xy"
            for model, text in outputs.items()
        ]
    )
    with Window() as window:
        first = "x" if "same x" in window.text else "y"
        assert window.text.count(f"same {first}") == 1 and " = " in window.text
        same_is_left = window.text.index("same") < window.text.index("bad")
        window.press(*("20" if same_is_left else "02"))
        window.press("[", "r")
        assert "a = b" in window.text or "b = a" in window.text
    graded = {
        output: grade for output, grade in get_grades_by_output(user).items() if grade is not None
    }
    assert graded == {f"same {first}": 2, f"bad {first}": 0}


def test_a_shared_pane_names_the_reply_that_an_annotation_applies_to(user):
    user.import_rows([build_row("c", "a", "Hi"), build_row("c", "b", "Hi", finish_reason="length")])
    with Window() as window:
        assert "A = B" in window.text and "truncated at the token cap" in window.text
        assert "true only of A" in window.text or "true only of B" in window.text


def test_a_reply_that_needs_no_key_gets_a_line_and_no_pane(user):
    user.import_rows([build_row("c", "a", "old text")])
    user.grade_all(lambda *_: 2)
    user.import_rows(
        [
            build_row("c", "a", "old text"),
            build_row("c", "b", "new text"),
            build_row("c", "c", status="error"),
        ]
    )
    with Window() as window:
        assert (
            "graded 2 · carried from run 1 · old text" in window.text
            and "the call failed" in window.text
        )
        assert window.text.count("┏") == 1 and window.text.count("╭") == 2
        assert window.press("a").count("╭") == 4 and "carried from run 1" in window.text
        assert "Everything is graded" in window.press("0")
    assert (
        "Carried from identical replies in other runs: 1 grade."
        in user.export_table()["decision"]["caveats"]
    )


def test_corrections_typed_across_a_screen_stay_on_that_screen(user):
    user.import_rows([build_row(f"c{n}", model) for n in range(2) for model in "abc"])
    with Window() as window:
        window.press(*"222[011")
    assert sorted(user.run_sql("select grade from grades")) == [(0,), (1,), (1,)]


def run_changed_suite(user, **changes):
    fields = {"defaults": {"system": "Returns take 30 days."}, "case": {}, **changes}
    user.run(build_cases(1, **{"rubric": "Good", **fields.pop("case")}), models="a", **fields)


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"defaults": {"system": "No returns."}}, 2),
        ({"defaults": {}}, 2),
        ({"scale": ["meets", "partly", "fails"]}, 0),
        ({"scale": ["bad", "so-so", "perfect"]}, 2),
        ({"case": {"prompt": "reworded"}}, 2),
        ({"case": {"rubric": "Very good"}}, 2),
    ],
)
def test_a_change_to_what_the_grader_sees_asks_again_and_y_keeps_the_earlier_grade(
    user, change, kept
):
    run_changed_suite(user)
    user.grade_all(lambda *_: 2)
    run_changed_suite(user, **change)
    assert user.export_model("a")["score"] is None
    with Window(grader="someone else") as window:
        assert "y keeps" not in window.text and "no earlier grade" in window.press("y")
    with Window() as window:
        assert f'y keeps your {kept}: "meets" for this text in run 1' in window.text
        window.press("y")
    assert (
        user.export_model("a", "1")["mean_grade"],
        user.export_model("a", "2")["mean_grade"],
    ) == (2, kept)


def test_the_grader_and_the_judge_see_the_shared_system_prompt_but_no_models_own(user):
    models = ["a", {"name": "b", "system": "Under test"}]
    user.run(
        build_cases(1, tools=[{"name": "refund"}]),
        models=models,
        defaults={"system": "No returns."},
    )
    with Window() as window:
        assert "system: No returns." in window.text and "Under test" not in window.text
    user.server.set_responses('{"grade": 2}')
    user("judge", "-m", "a")
    asked = user.server.requests[-1].prompt
    assert "No returns." in asked and "refund" in asked and "Under test" not in asked


def test_a_second_window_does_not_overwrite_or_undo_what_it_has_not_seen(user):
    user.import_rows([build_row("c", model) for model in "ab"])
    with Window() as first, Window() as second:
        first.press("2")
        assert "nothing to undo" in second.press("u")
        assert "NOT SAVED" in second.press("0") and "--grader" in second.text
        assert "Key ignored" in second.press("0")
        assert user.run_sql("select grade from grade_log") == [(2,)]
        second.press("enter", "1")
    assert user.run_sql("select grade from grade_log") == [(2,), (1,)]


def test_a_second_window_adds_to_a_note_that_it_has_not_seen(user):
    user.import_rows([build_row("c", "a")])
    with Window() as first, Window() as second:
        first.press(*"nrude", "enter")
        second.press(*"nlong", "enter")
        second.press(*"n!", "enter")
    assert user.run_sql("select note from notes") == [("rude / long!",)]


def test_grades_are_synced_to_disk(user):
    user.import_rows([build_row("c", "a")])
    full = 2
    assert user.open_store().open_connection().fetch_row("pragma synchronous") == (full,)


def test_the_run_grid_shows_the_grade_instead_of_a_pass(user):
    user.import_rows(
        [
            build_row("case", model, status="pass", items=RUBRIC, grade=int(model), grader="me")
            for model in "02"
        ]
    )
    with Window(view="Run") as window:
        [line] = [line for line in window.text.splitlines() if "▸case" in line]
        assert line.split()[-3:-1] == ["0", "2"]


def test_a_name_is_not_coloured_by_its_content(user):
    user.import_rows(
        [
            build_row("avoid", "fell", status="pass", items=[]),
            build_row("avoid", "rose-7b", status="fail", items=[]),
        ]
    )
    with Window(view="Decision", size=(130, 80)) as window:
        plain = {TextStyle.PLAIN, TextStyle.DIM, TextStyle.BOLD}
        assert window.get_styles_of("rose-7b") | window.get_styles_of("avoid ") <= plain
        assert window.get_styles_of("use as is") == {TextStyle.GOOD}


@pytest.mark.parametrize("size", [(20, 24), (80, 5)])
def test_keys_do_nothing_in_a_window_too_small_to_show_the_reply(user, size):
    user.import_rows([build_row("c", "a")])
    with Window(size=size) as window:
        assert "Window too small" in window.press("2")
        window.size = Size(80, 24)
        assert "Keys ignored: the window was too small" in window.draw()
        assert user.run_sql("select * from grades") == []
        assert "saved" in window.press("2")


def test_an_undo_restores_the_pane_of_a_model_that_is_no_longer_cleared(user):
    user.import_rows([build_row(f"c{n}", model) for n in range(40) for model in "abc"])
    session = user.open_session(until_decided=True)
    while len(session.screen.slots) == 3:
        session.grade(0 if session.slot.model == "c" else 2)
    session.undo()
    assert len(session.screen.slots) == 3


@pytest.mark.parametrize(
    ("key", "views"),
    [
        ("tab", ["Failures", "Decision", "History", "Run", "Grade"]),
        ("shift+tab", ["Run", "History", "Decision", "Failures", "Grade"]),
    ],
)
def test_tab_and_shift_tab_cycle_through_the_views(user, key, views):
    user.import_rows([build_row("c", "a")])
    with Window() as window:
        for view in views:
            assert f"[{view}]" in window.press(key)


def test_history_deletes_a_run_only_on_a_second_x_and_never_the_only_run(user):
    for _ in range(2):
        user.import_rows([build_row("c", "a")])
    with Window(view="History") as window:
        assert "Delete run 2" in window.press("X", "up", "X")
        assert user.run_sql("select id from runs") == [(1,), (2,)]
        assert "run 2 deleted" in window.press("X")
        assert "This is the only run" in window.press("X", "X")
    assert user.run_sql("select id from runs") == [(1,)]


def test_an_empty_reply_is_annotated_once(user):
    user.server.set_responses("")
    user.run(build_cases(1, checks=[{"contains": "yes"}], rubric="Good"), models="a")
    with Window() as window:
        assert window.text.count("the reply is empty") == 1

"""Comparing two runs in the app, and grading both from there."""

import re
import shutil

from tests.conftest import build_cases
from tests.screens import Window
from tests.server import build_error
from tests.terminal import ENTER, Terminal


def run_with_system_prompt(user, system, count=8, rubric="Good", word=None, **fields):
    """Run a suite whose replies contain `word`, by default the last word of `system`."""
    word = word or system.split()[-1]
    user.server.script = lambda request: f"reply-{word} of {request.model} to {request.prompt}"
    fields.setdefault("models", "a")
    user.run(build_cases(count, rubric=rubric), defaults={"system": system}, **fields)


def list_reply_words(window):
    return re.findall(r"reply-(\w+)", window.text)


def grade_all(window, best):
    seen = []
    while "Both runs" in window.text or "Rubric for" in window.text:
        seen.append(list_reply_words(window))
        window.press(*["2" if word == best else "0" for word in seen[-1]])
    return seen


def test_four_keys_lead_to_grading_the_third_prompt_against_the_first(user):
    for system in ("Be one", "Be two", "Be three"):
        run_with_system_prompt(user, system, count=24)
    with Window(view="Decision") as window:
        assert "24 cases ungraded" in window.press("H", "c", "[")
        window.press("g")
        seen = grade_all(window, best="three")
        assert {tuple(words) for words in seen} == {("one", "three"), ("three", "one")}
        assert "24 better, 0 worse, 0 the same. Run 3 is better" in window.text
        assert "question" in window.press("enter")
        assert list_reply_words(window) == ["one", "three"]
        assert "24/24 graded" in window.press("H")
    assert [user.export_model("a", run)["score"] for run in (1, 2, 3)] == [0, None, 1]


def test_no_key_reveals_which_run_wrote_a_pane(user):
    run_with_system_prompt(user, "Be kind", word="x", count=1)
    run_with_system_prompt(user, "Be curt", word="y", count=1)
    shutil.copy("tui-eval.db", "swapped.db")
    user.run_sql("update run_replies set run_id = -run_id", db="swapped.db")
    user.run_sql("update run_replies set run_id = 3 + run_id", db="swapped.db")
    with Window(view="History") as one, Window("swapped.db", view="History") as other:
        for key in [*"cgpplppxd", "h", "2", "escape", "enter", "g", "u"]:
            assert one.press(key) == other.press(key)
        assert "- Be kind" in one.press("p")
        assert "+ Be curt" in one.text
        assert one.press("p", "r") != other.press("r")


def test_the_same_text_takes_one_key_and_is_graded_in_both_runs(user):
    for system in ("Be kind", "Be curt"):
        run_with_system_prompt(user, system, word="same", count=1)
    with Window(view="History") as window:
        assert "0 better, 0 worse, 1 the same" in window.press(*"cgnodd", "enter", "1")
    for run in (1, 2):
        [reply] = user.export_replies(run)
        assert (reply["grade"], reply["note"]) == (1, "odd")


def test_undo_goes_back_over_screens_and_runs_and_from_the_verdict(user):
    run_with_system_prompt(user, "Be kind", count=2)
    run_with_system_prompt(user, "Be curt", count=2)
    with Window(view="History") as window:
        window.press(*"cg")
        first = list_reply_words(window)
        assert "Run 1 → run 2" in window.press(*"2=01")
        window.press(*"uuuu")
        assert list_reply_words(window) == first
        assert user.run_sql("select count(grade) from grades") == [(0,)]
        assert "nothing to undo" in window.press("u")
        assert "2 the same" in window.press(*"1111")


def test_after_a_new_rubric_the_older_run_is_graded_by_it_too(user):
    run_with_system_prompt(user, "Be kind", rubric="Good")
    user.grade_all(lambda *_: 2)
    run_with_system_prompt(user, "Be curt", rubric="Brief")
    with Window(view="History") as window:
        assert "both runs are scored by that of run 2" in window.press("c")
        window.press("g")
        grade_all(window, best="curt")
        assert "8 better" in window.text
    assert user.export_model("a", 1)["score"] == 1
    for run in (1, 2):
        with Window(run=run) as window:
            assert "undone" in window.press("u", "u")


def test_the_grade_view_counts_grades_given_in_a_comparison(user):
    run_with_system_prompt(user, "Be kind", count=1)
    run_with_system_prompt(user, "Be curt", count=1)
    with Window() as window:
        assert "Everything is graded" in window.press(*"Hcg22G")


def test_a_grade_from_another_window_is_not_overwritten(user):
    run_with_system_prompt(user, "Be kind", count=1)
    run_with_system_prompt(user, "Be curt", count=1)
    with Window(view="History") as window:
        window.press(*"cg")
        for run in (1, 2):
            user.grade_all(lambda *_: 2, run=run)
        assert "in another window" in window.press("0")
        window.press("0")
    assert user.run_sql("select distinct grade from grades") == [(2,)]


def test_a_label_typed_in_history_shows_at_once(user):
    run_with_system_prompt(user, "Be kind", count=1)
    run_with_system_prompt(user, "Be curt", count=1)
    with Terminal("review") as terminal:
        terminal.wait_for("[Failures]")
        terminal.type("H", "system prompt")
        terminal.type(f"L[b]curt{ENTER}", "label saved", "[b]curt")
        terminal.type("c", "Run 1 → run 2 “[b]curt”")
        terminal.type("D", "run 2 “[b]curt” (")


def test_a_case_that_one_run_did_not_answer_asks_for_no_grade(user):
    run_with_system_prompt(user, "Be kind", count=1)
    user.server.set_responses(build_error(400))
    user.run(build_cases(1, rubric="Good"), models="a", code=3)
    with Window(view="History") as window:
        assert "1 case with lost replies" in window.press("c")
        assert "reply-kind" not in window.press("g")


def test_a_narrow_history_drops_the_time_column_before_any_score(user):
    models = [f"a-long-model-name-{number}" for number in range(3)]
    for system in ("Be kind", "Be curt"):
        run_with_system_prompt(user, system, count=1, models=models)
        user.grade_all(lambda *_: 1)
    with Window(view="History", size=(80, 24)) as window:
        assert re.search(r"system prompt( +0\.50){3}", window.text)


def test_the_closing_summary_names_the_run_that_edits_led_to(user):
    suite = user.write_suite(build_cases(1, rubric="Good"))
    with Terminal("run", suite) as terminal:
        terminal.wait_for("0/2 graded")
        for _ in range(3):
            user("run", suite)
        user.run_sql("update runs set edited_from = id - 1 where id in (2, 3)")
        terminal.type("q", "Run 3: 2 of 2 replies saved")


def test_the_verdict_counts_the_finished_cases_and_nothing_of_a_half_graded_one(user):
    run_with_system_prompt(user, "Be kind", count=4)
    run_with_system_prompt(user, "Be curt", count=4)
    with Window(view="History") as window:
        window.press(*"cg11110", "escape")
        assert "0 better, 0 worse, 2 the same" in window.text
        assert "Counted apart: 2 cases ungraded." in window.text
        assert "2 changes" in window.text


def test_equals_grades_no_hidden_pane(user):
    run_with_system_prompt(user, "Be kind", count=1)
    run_with_system_prompt(user, "Be curt", count=1)
    with Window(view="History") as window:
        assert "cannot grade hidden panes: B" in window.press(*"cgz2h=")
    assert user.run_sql("select count(grade) from grades") == [(1,)]


def test_a_long_label_leaves_room_for_the_other_run_and_the_model(user):
    run_with_system_prompt(user, "Be kind", count=1, models=["tiny"])
    run_with_system_prompt(user, "Be curt", count=1, models=["tiny"])
    user("history", "--label", "1", "very " * 20)
    with Window(view="History", size=(80, 24)) as window:
        assert "…” → run 2" in window.press("c")
        assert "…” · tiny" in window.press("g", "r", "z") + window.press("right")


def test_a_correction_moves_to_the_next_item_of_the_same_reply(user):
    for system in ("Be kind", "Be curt"):
        run_with_system_prompt(user, system, count=1, rubric=["Kind", "True"])
    with Window(view="History") as window:
        window.press(*"cg22h0")
        assert "saved 1 for A: True" in window.press("1")

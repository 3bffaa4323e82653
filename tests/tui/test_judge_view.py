"""Measuring and tuning a judge, in the Judge view and with the judge command."""

import asyncio
import json
import re
import time
from contextlib import ExitStack

import pytest

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tests.server import build_error
from tui_eval.domain.judge import is_held_out
from tui_eval.domain.suite import RunOptions
from tui_eval.services.judge import prepare_judge
from tui_eval.storage import judges, stored_cases
from tui_eval.storage.runs import get_run
from tui_eval.tui.state import loader

CASE_COUNT = 36


def judge_leniently(request):
    """Pass every reply, unless the instructions say otherwise."""
    is_strict = "Be strict" in request.prompt
    grade = 0 if is_strict and "Rude" in request.prompt else 2
    return json.dumps({"reason": "[b]It is polite enough.", "grade": grade})


def run_judge(user, *flags):
    user.server.script = judge_leniently
    result = user("judge", "-m", "wise", "--base-url", user.server.url, *flags)
    user.server.requests.clear()
    return result.stdout


@pytest.fixture
def graded(user):
    """People gave alpha 2 and omega 0. One case is unfinished, and one is not graded at all."""
    rows = []
    for index in range(CASE_COUNT):
        for model, text, grade in (("alpha", "Fine", 2), ("omega", "Rude", 0)):
            note = "" if grade else "too curt"
            fields = {"items": ["Kind"], "grade": grade, "grader": "me", "note": note}
            rows.append(build_row(f"c{index}", model, f"{text} {index}", **fields))
    rows.append(build_row("unfinished", "omega", "Rude", items=["Kind"], grade=0, grader="me"))
    rows.append(build_row("unfinished", "alpha", items=["Kind"]))
    rows.append(build_row("ungraded", "alpha", items=["Kind"]))
    user.import_rows(rows)


@pytest.fixture
def tuning_case_ids(user, graded):
    run_judge(user)
    cases = stored_cases.load_case_rows(user.open_store(), 1)
    return {case.id for case in cases if case.id[0] == "c" and not is_held_out(case.context_id)}


def find_row(text, name):
    """Return the cells of the first row that starts with `name`."""
    row = re.search(rf"[│|] {name}[^│\n]*", text)[0]
    return re.split(r" *\| *| {2,}", row.strip("│| "))


def wait_for_text(window, expected):
    deadline = time.monotonic() + 30
    while expected not in window.draw():
        assert time.monotonic() < deadline, window.text
        time.sleep(0.01)
        window.router.update()
    return window.text


def test_view_appears_once_a_judge_has_graded(user, graded):
    with Window(view="Decision") as window:
        assert "Judge" not in window.text and "does nothing" in window.press("U")
        run_judge(user)
        assert " Judge " in window.press("D")
        assert "[Judge]" in window.press("tab")


def test_command_prints_the_report(user, graded):
    report = run_judge(user)
    _, case_count, kappa, false_passes, false_fails = find_row(report, "both")
    assert case_count == "37" and kappa.startswith("0.00 (")
    assert (false_passes, false_fails) == ("100% (91% to 100%)", "0% (0% to 10%)")
    assert "False passes: of people's 0s" in report and "Too few" not in report


def test_report_says_how_many_grades_are_needed_and_compares_people(user):
    user.run(build_cases(12, rubric="Good"))
    assert "needs at least 30 cases" in run_judge(user)
    for grader in ("me", "bo"):
        user.grade_all(lambda _, case: 0 if case in ("c1", "c2") else 2, grader=grader)
    report = run_judge(user)
    assert "grade about 48 more cases" in report
    assert find_row(report, "people  ")[2].startswith("1.00 (")


def test_list_has_only_finished_tuning_cases(tuning_case_ids):
    with Window(view="Judge") as window:
        assert find_row(window.text, "people 0")[1:] == ["0", "0", str(len(tuning_case_ids))]
        assert find_row(window.text, "held out")[1] == str(CASE_COUNT - len(tuning_case_ids))
        assert "2 cases that you have not finished" in window.text
        text = window.press("enter")
        for expected in ("me: 0", "too curt", "Judge: 2", "[b]It is polite enough."):
            assert expected in text
        texts = [window.press("r", "s") for _ in range(CASE_COUNT)]
    assert {re.search(r"ask (\w+)", text)[1] for text in texts} == tuning_case_ids
    assert "omega" not in "".join(texts)


def test_nothing_is_shown_to_a_person_who_has_finished_no_case(tuning_case_ids):
    with Window(view="Judge", grader="bo") as window:
        assert "No disagreement is selected" in window.press("r", "enter")
        assert "kappa" not in window.text and "38 cases that you have not" in window.text


def test_correction_changes_the_matrix_and_can_be_undone(user, tuning_case_ids):
    with Window(view="Judge") as window:
        assert "me: 0" in window.press("enter", "2", "2", "u")
        assert "me: 2" in window.press("[")
        row = find_row(window.press("escape"), "people 0")
    assert row[-1] == str(len(tuning_case_ids) - 1)
    assert user.export_model("omega")["score"] > 0


def test_new_instructions_judge_only_graded_replies_after_consent(user, tuning_case_ids):
    with Window(view="Judge") as window:
        question = window.press("enter", "e", *"Be strict", "enter")
        assert f"Make 73 calls to {user.server.host}" in question and "Cost" in question
        assert "No call was made" in window.press("escape")
        assert not user.server.requests
        window.press("e", "enter", "y")
        text = wait_for_text(window, "✓ judged")
        assert len(user.server.requests) == 73
        assert "version 2 of 2" in text and "on the same 36 cases" in text
        kappas = [find_row(text, f"{number} wise")[1:3] for number in (1, 2)]
        assert [[kappa[:4] for kappa in row] for row in kappas] == [["0.00"] * 2, ["1.00"] * 2]
        assert "No graded reply is left" in window.press("e", "enter")
        assert "version 1 of 2" in window.press("[")


def test_failed_calls_are_reported_and_keep_the_text(user, tuning_case_ids):
    user.server.set_responses(build_error(401, "bad key"))
    with Window(view="Judge") as window:
        window.press("e", *"Be strict", "enter", "y")
        wait_for_text(window, "73 of 73 calls gave no grade")
        assert "version 1 of 1" in window.text
        window.press("e")
        assert window.router.ui.prompt.text == "Be strict"


def test_examples_are_left_out_of_the_report(user, graded):
    user.server.script = judge_leniently
    store = user.open_store()
    options = RunOptions(models=["wise"], base_url=user.server.url)
    with ExitStack() as exit_stack:
        execution = prepare_judge(
            exit_stack,
            store,
            get_run(store, 1),
            options=options,
            budget=None,
            confirm=bool,
            example_count=4,
        ).execution
        asyncio.run(execution.make_calls())
    [config] = judges.list_configs(store)
    with Window(view="Judge") as window:
        case_count = int(find_row(window.text, "both")[1])
    assert case_count == CASE_COUNT - len(config.example_context_ids) < CASE_COUNT


def test_large_run_is_loaded_and_planned_on_the_worker_thread(user, tuning_case_ids, monkeypatch):
    monkeypatch.setattr(loader, "MAX_SYNC_LOAD_REPLIES", 0)
    with Window(view="Judge") as window:
        wait_for_text(window, "version 1 of 1")
        window.press("e", *"Be strict", "enter")
        wait_for_text(window, "Make 73 calls")
        window.press("y")
        wait_for_text(window, "version 2 of 2")


def test_judge_of_the_suite_can_be_tried_before_it_has_grades(user):
    judge = {"model": {"name": "wise", "base_url": user.server.url}, "instructions": "Be fair"}
    user.run(build_cases(2, rubric="Good"), judge=judge)
    user.server.script = judge_leniently
    with Window(view="Decision") as window:
        assert "No judge has graded this run" in window.press("U")
        assert "no person has graded" in window.press("e", "enter")
        user.grade_all(lambda *_: 0)
        assert "Make 4 calls" in window.press("enter")
        window.press("y")
        assert "version 1 of 1" in wait_for_text(window, "✓ judged")
    assert "Be fair" in user.server.requests[-1].prompt
    assert "0 calls to make" in user("judge").stderr

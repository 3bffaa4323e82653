"""The gate's result and exit code for a model against its baseline."""

import subprocess
from pathlib import Path

import pytest

from tests.analysis.nights import RUBRIC_SUITE, SUITE, create_baseline, run_suite_with_pass_count
from tests.conftest import build_cases, build_row
from tests.terminal import COMMAND


@pytest.mark.parametrize(
    ("pass_count", "status", "code"),
    [(9, "improved", 0), (8, "stable", 0), (7, "stable", 0), (6, "drift", 0), (5, "regression", 1)],
)
def test_the_boundaries_are_exact(user, pass_count, status, code):
    create_baseline(user, 8)
    run_suite_with_pass_count(user, pass_count)
    assert user("gate", code=code).stdout.startswith(f"# Gate: {status}\n")


def test_cases_that_are_gone_fail_the_gate_until_that_is_accepted(user):
    create_baseline(user, 10)
    run_suite_with_pass_count(user, 10, SUITE[:4])
    assert "Cases in common: 4 of 10" in user("gate", code=3).stdout
    run_suite_with_pass_count(user, 0, SUITE[:9])
    user("gate", code=1)
    run_suite_with_pass_count(user, 10, SUITE[:9])
    report = user("gate", code=3).stdout
    assert "Gate: cases gone" in report
    assert "Removed cases, which are not compared: c10" in report
    user("gate", "--accept")
    user("gate")
    run_suite_with_pass_count(user, 10)
    assert "New cases, which are not compared: c10" in user("gate").stdout


def edit_prompts(suite, **fields):
    return [{**case, "prompt": f"please answer {case['prompt']}", **fields} for case in suite]


@pytest.mark.parametrize("fields", [{}, {"checks": [{"contains": "righ"}]}])
def test_edited_prompts_are_compared_by_id_and_named(user, fields):
    suite = [*SUITE[:5], *edit_prompts(SUITE[5:], **fields)]
    create_baseline(user, 10)
    run_suite_with_pass_count(user, 10, suite)
    user("gate")
    run_suite_with_pass_count(user, 5, suite)
    assert "Edited, and compared by id: c6, c7, c8, c9, c10." in user("gate", code=1).stdout


@pytest.mark.parametrize("prompts", [list, edit_prompts])
def test_easier_checks_do_not_offset_a_decrease_elsewhere(user, prompts):
    create_baseline(user, 5)
    easier = [{**case, "checks": [{"contains": "wrong"}]} for case in prompts(SUITE[5:])]
    run_suite_with_pass_count(user, 0, [*SUITE[:5], *easier])
    assert "An increase there does not count" in user("gate", code=1).stdout


def test_cases_that_fail_their_new_checks_never_pass_even_if_they_failed_the_old(user):
    create_baseline(user, 5)
    run_suite_with_pass_count(
        user, 5, [*SUITE[:5], *({**case, "checks": [{"contains": "x"}]} for case in SUITE[5:])]
    )
    assert "Gate: checks changed" in user("gate", code=3).stdout
    run_suite_with_pass_count(user, 10, build_cases(10, checks=[{"contains": "righ"}]))
    assert "Gate: stable" in user("gate").stdout


def test_a_deleted_row_does_not_pair_the_later_ones_wrongly(user):
    create_baseline(user, 5)
    renumbered = [{**case, "id": f"c{number}"} for number, case in enumerate(SUITE[1:], 1)]
    run_suite_with_pass_count(user, 5, renumbered)
    report = user("gate", code=3).stdout
    assert "Removed cases, which are not compared: c1." in report
    assert "Changed in" not in report
    assert "Edited" not in report


LARGE_SUITE = build_cases(100, group="all", checks=[{"contains": "right"}])


@pytest.mark.parametrize(
    ("pass_count", "errors", "rules", "code"),
    [
        (80, (), {}, 1),
        (93, (), {}, 1),
        (94, (), {}, 0),
        (80, (), {"regression": 0.2}, 0),
        (93, (), {"drift": 0.05}, 1),
        (94, [1], {}, 3),
        (93, [1], {}, 1),
        (93, [100], {}, 3),
    ],
)
def test_a_significant_decrease_is_a_regression_unless_the_suite_sets_its_own(
    user, pass_count, errors, rules, code
):
    create_baseline(user, 100, LARGE_SUITE, gate=rules)
    run_suite_with_pass_count(
        user, pass_count, LARGE_SUITE, failing_case_numbers=errors, gate=rules
    )
    user("gate", code=code)
    user("export", "--replies", "-o", "tonight.jsonl")
    user("import", "tonight.jsonl")
    user("gate", "3", code=code)


def test_the_default_that_format_1_stored_does_not_turn_the_sign_test_off(user):
    create_baseline(user, 100, LARGE_SUITE)
    run_suite_with_pass_count(user, 80, LARGE_SUITE)
    user.run_sql("update runs set settings = json_remove(settings, '$.gate.regression_is_set')")
    assert "20 cases decreased and 0 increased" in user("gate", code=1).stdout


@pytest.mark.parametrize(("count", "broken", "code"), [(100, 7, 1), (140, 7, 0)])
def test_against_uses_the_sign_test_on_a_decrease_of_over_five_points(user, count, broken, code):
    old = [build_row(f"c{number}", "old", grade=2) for number in range(count)]
    new = [
        build_row(f"c{number}", "new", grade=0 if number < broken else 2) for number in range(count)
    ]
    user.import_rows(old + new)
    user("gate", "--against", "old", code=code)


def test_copies_of_one_case_are_one_observation(user):
    copies = [{**SUITE[9], "id": f"copy{number}"} for number in range(15)]
    rules = {"min_score": {"all": 0.9}}
    create_baseline(user, 10, SUITE + copies, gate=rules)
    run_suite_with_pass_count(user, 9, SUITE + copies, gate=rules)
    assert "| 1.00   | 0.90 |" in user("gate").stdout


def test_a_lost_case_a_renamed_model_and_reused_replies_never_pass(user):
    create_baseline(user, 10)
    run_suite_with_pass_count(user, 10, failing_case_numbers=[3])
    assert "Gate: outage" in user("gate", code=3).stdout
    run_suite_with_pass_count(user, 10, models="b")
    assert "not in this run: a" in user("gate", code=3).stdout
    run_suite_with_pass_count(user, 10, SUITE, "--reuse", "1")
    assert "Gate: reused replies" in user("gate", code=3).stdout
    user("gate", "--accept")
    user("gate")


def test_grades_carry_and_new_replies_need_grading_if_they_could_change_the_result(user):
    create_baseline(user, 10, RUBRIC_SUITE)
    run_suite_with_pass_count(user, 10, RUBRIC_SUITE)
    assert "Gate: stable" in user("gate").stdout
    user.grade_all(lambda *_: 2)
    run_suite_with_pass_count(user, 9, RUBRIC_SUITE)
    assert "cannot change the result" in user("gate").stdout
    run_suite_with_pass_count(user, 4, RUBRIC_SUITE)
    assert "Ungraded: 6 replies" in user("gate", code=3).stdout
    user.grade_all(lambda *_: 0)
    user("gate", code=1)


@pytest.mark.parametrize(("rules", "code"), [({}, 3), ({"judge": "a"}, 1)])
def test_the_gate_uses_a_judge_only_where_the_suite_says_so(user, rules, code):
    create_baseline(user, 10, RUBRIC_SUITE, gate=rules)
    user.grade_all(lambda *_: 2)
    run_suite_with_pass_count(user, 0, RUBRIC_SUITE, gate=rules)
    user.server.set_responses('{"grade": 0}')
    user("judge", "-m", "a")
    report = user("gate", code=3).stdout
    assert ("`tui-eval judge 1 -m a`" in report) == bool(rules)
    user.server.set_responses('{"grade": 2}')
    user("judge", 1, "-m", "a")
    user("gate", code=code)


@pytest.mark.parametrize(
    ("pass_count", "status", "code"),
    [(20, "stable", 0), (18, "drift", 0), (16, "outage", 3), (0, "regression", 1)],
)
def test_a_rare_failed_call_matters_only_if_it_could_change_the_result(
    user, pass_count, status, code
):
    suite = build_cases(20, checks=[{"contains": "right"}])
    create_baseline(user, 20, suite)
    run_suite_with_pass_count(user, pass_count, suite, failing_case_numbers=[1])
    assert f"Gate: {status}" in user("gate", code=code).stdout


def test_an_edited_python_check_is_not_a_change_in_the_model(user):
    suite = [
        *SUITE[:2],
        {"id": "own", "prompt": "question 1", "checks": [{"python": "checks.py:look"}]},
    ]
    Path("checks.py").write_text("def look(reply): return True")
    create_baseline(user, 10, suite)
    Path("checks.py").write_text("def look(reply): return False")
    # In a process of its own, since this one has the old check loaded.
    subprocess.run([*COMMAND, "run", "suite.yaml"], check=True, capture_output=True)
    assert "Checks or rubric changed: own" in user("gate", code=3).stdout


def test_rows_that_were_both_edited_and_renumbered_never_pass(user):
    user.server.script = lambda request: "wrong" if request.prompt == "Tell delta" else "right"
    suite = {"id": "d", "dataset": "d.csv", "checks": [{"contains": "right"}]}
    Path("d.csv").write_text("q\nalpha\ndelta\n")
    user.run([suite | {"prompt": "Say {{ q }}"}])
    user("gate", "--accept")
    Path("d.csv").write_text("q\nnew\nalpha\ndelta\n")
    assert "no id column" in user.run([suite | {"prompt": "Tell {{ q }}"}], "--gate", code=3).stdout

"""What the gate compares a run with, and what --accept moves."""

from pathlib import Path

import pytest

from tests.analysis.nights import RUBRIC_SUITE, SUITE, create_baseline, run_suite_with_pass_count
from tests.conftest import build_row


def test_a_week_of_nights_never_moves_the_baseline(user):
    assert "--accept" in user("gate", code=3).stderr
    run_suite_with_pass_count(user, 10, repeats=2)
    assert "tui-eval gate 1 --accept" in user("gate", code=3).stdout
    user("gate", "--accept")
    run_suite_with_pass_count(user, 9, repeats=2)
    assert "# Gate: stable" in user("gate").stdout
    run_suite_with_pass_count(user, 9, failing_case_numbers=range(11), repeats=2)
    assert "# Gate: outage" in user("gate", code=3).stdout
    assert "cannot be the baseline" in user("gate", "--accept", code=3).stderr
    run_suite_with_pass_count(user, 8, repeats=2)
    assert "Rerun once" in user("gate").stdout
    run_suite_with_pass_count(user, 7, SUITE, "--param", "seed=2", repeats=2)
    report = user("gate", code=1).stdout
    for text in (
        "c8 (1.00 → 0.00)",
        "beyond what repeats",
        "-0.10 (run 4)",
        "seed unset → 2",
        "Stop the rollout",
    ):
        assert text in report
    assert "is the baseline" in user.expect_error("history", "--delete", "1")


def test_a_model_that_is_gone_fails_the_gate_until_that_is_accepted(user):
    create_baseline(user, 10, models="ab")
    run_suite_with_pass_count(user, 10, models="a")
    assert "## b: model gone" in user("gate", code=3).stdout
    assert "no longer expected: b" in user("gate", "--accept").stderr
    run_suite_with_pass_count(user, 10, models="a")
    user("gate")
    user("history", "--delete", "1")


def test_accepting_a_run_narrowed_with_m_keeps_the_other_baselines(user):
    create_baseline(user, 10, models="ab")
    run_suite_with_pass_count(user, 10, SUITE, "-m", "a", models="ab")
    user("gate", code=3)
    user("gate", "--accept")
    user("gate")
    run_suite_with_pass_count(user, 10, models="a")
    assert "## b: model gone" in user("gate", code=3).stdout
    run_suite_with_pass_count(user, 0, models="ab")
    assert "## b: regression" in user("gate", code=1).stdout


@pytest.mark.parametrize("name", ["baseline.csv", "baseline.jsonl"])
def test_a_committed_export_is_a_baseline_and_brings_its_grades(user, name):
    suite = [*SUITE[:5], *RUBRIC_SUITE[5:]]
    run_suite_with_pass_count(user, 10, suite)
    user.grade_all(lambda *_: 2)
    user("export", "--replies", "-o", name)
    run_suite_with_pass_count(user, 10, suite, "--db", "ci.db")
    assert "| 1.00   | 1.00 |" in user("gate", "--baseline", name, "--db", "ci.db").stdout
    run_suite_with_pass_count(user, 0, suite, "--db", "ci.db")
    user("gate", "--baseline", name, "--db", "ci.db", code=1)
    assert user.run_sql("select count(*) from runs", "ci.db") == [(2,)]


def test_against_compares_candidates_with_the_model_in_use(user):
    user.server.script = lambda request: "wrong" if request.model == "worse" else "right"
    user.run(SUITE, models=["old", "same", "worse"])
    report = user("gate", "--against", "old", code=1).stdout
    assert "| same  | stable" in report
    assert "## worse: regression" in report
    assert "Did you mean 'old'" in user.expect_error("gate", "--against", "olde")


def test_part_of_a_run_is_no_baseline_as_a_run_or_as_a_file(user):
    run_suite_with_pass_count(user, 10, SUITE, "--case", "c1")
    assert "--case" in user("gate", "--accept", code=3).stderr
    run_suite_with_pass_count(user, 10)
    user.run_sql("delete from replies where case_id > 'c7'")
    user("export", "--replies", "-o", "part.jsonl")
    run_suite_with_pass_count(user, 7)
    assert "never made" in user("gate", "--baseline", "part.jsonl", code=3).stdout


def test_two_files_with_one_name_do_not_stand_in_for_each_other(user):
    create_baseline(user, 10)
    run_suite_with_pass_count(user, 0)
    Path("other").mkdir()
    Path("other/suite.yaml").write_text(Path("suite.yaml").read_text().replace("question", "ask"))
    user.server.set_responses("right")
    assert "cases replaced" in user("run", "other/suite.yaml", "--gate", code=3).stdout
    user("gate", code=1)


def test_a_narrowed_run_says_what_it_did_not_check(user):
    create_baseline(user, 10, models="ab")
    assert "without `--case`" in user("run", "suite.yaml", "--case", "c1", "--gate", code=3).stdout
    user("run", "suite.yaml", "-m", "a")
    user("gate", "3", "--accept")
    assert "left them out: b" in user("run", "suite.yaml", "-m", "a", "--gate").stdout


@pytest.mark.parametrize("right", [10, 0])
def test_another_suites_export_is_no_baseline_but_an_edited_suites_is(user, right):
    run_suite_with_pass_count(user, 10, name="billing")
    user("export", "--replies", "-o", "billing.jsonl")
    user("import", "billing.jsonl")
    reworded = [case | {"prompt": f"another {case['prompt']}"} for case in SUITE]
    run_suite_with_pass_count(user, right, reworded, name="travel")
    for given in ("billing.jsonl", "2"):
        assert "# Gate: cases replaced" in user("gate", "3", "--baseline", given, code=3).stdout
    run_suite_with_pass_count(user, right, reworded, name="billing")
    report = user("gate", "4", "--baseline", "billing.jsonl", code=0 if right else 1).stdout
    assert "compared by id" in report


def test_files_from_elsewhere_are_compared_by_id_unless_their_prompts_all_differ(user):
    reply = build_row("c", "a", status="pass")
    user.import_rows([reply | {"prompt": None}], name="bare.jsonl")
    user.import_rows([reply], name="monday.jsonl")
    user.import_rows([reply | {"prompt": "other", "output": "x"}], name="tuesday.jsonl")
    user("gate", "3", "--baseline", "bare.jsonl")
    assert "cases replaced" in user("gate", "3", "--baseline", "monday.jsonl", code=3).stdout


@pytest.mark.parametrize("given", ["1", "down.jsonl"])
def test_the_advice_is_about_the_run_that_has_the_failed_calls(user, given):
    run_suite_with_pass_count(user, 10, failing_case_numbers=[1, 2])
    user("export", "--replies", "-o", "down.jsonl")
    run_suite_with_pass_count(user, 10)
    report = user("gate", "2", "--baseline", given, code=3).stdout
    assert "The baseline has lost or missing replies" in report
    assert "--resume" not in report
    run_suite_with_pass_count(user, 10, failing_case_numbers=[1, 2])
    report = user("gate", "3", "--baseline", given, code=3).stdout
    assert "The baseline has lost or missing replies" in report
    assert "--resume" in report
    assert "The baseline has lost" not in user("gate", "3", "--baseline", "2", code=3).stdout


def test_the_report_says_when_grades_given_here_change_a_files_score(user):
    run_suite_with_pass_count(user, 10, RUBRIC_SUITE)
    user.grade_all(lambda *_: 2)
    user("export", "--replies", "-o", "baseline.jsonl")
    run_suite_with_pass_count(user, 10, RUBRIC_SUITE)
    assert "given here" not in user("gate", "--baseline", "baseline.jsonl").stdout
    session = user.open_session()
    session.show(session.queue.load_reply("c1", 1, "a"))
    session.grade(0)
    report = user("gate", "--baseline", "baseline.jsonl").stdout
    assert "| 0.90   | 0.90 |" in report
    assert "Grades given here change the score of 1 reply in baseline.jsonl" in report

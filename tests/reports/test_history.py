"""A suite's runs over time, and the changes between two."""

from tests.analysis.nights import RUBRIC_SUITE, create_baseline, run_suite_with_pass_count
from tests.conftest import build_cases, build_row
from tui_eval.reports.history import load_history


def test_history_lists_runs_charts_the_trend_and_names_what_changed(user):
    create_baseline(user, 10)
    run_suite_with_pass_count(user, 0)
    run_suite_with_pass_count(user, 9)
    report = user("history").stdout
    assert "▇▁▆ 0.90" in report
    assert "baseline" in report
    assert (
        "| c10  | a     | 1.00 → 0.00 | decreased" in user("history", "--compare", "1", "3").stdout
    )


def test_deleting_a_run_keeps_its_grades_and_its_number_is_not_used_again(user):
    run_suite_with_pass_count(user, 10, RUBRIC_SUITE)
    user.grade_all(lambda *_: 2)
    user("history", "--delete", "1")
    assert "no run 1" in user.expect_error("export", "1")
    run_suite_with_pass_count(user, 10, RUBRIC_SUITE)
    assert (user.export_table()["run"], user.export_model("a")["score"]) == (2, 1)


def test_run_whose_changed_replies_are_ungraded_has_no_score(user):
    cases = build_cases(40, rubric="Good")
    user.server.script = lambda request: request.prompt
    user.run(cases, models="a")
    user.grade_all(lambda *_: 2)
    user.server.script = lambda request: "worse" if int(request.prompt[-1]) % 2 else request.prompt
    user.run(cases, models="a")
    first, second = load_history(user.open_store(), "suite")
    assert (first.points["a"].score, second.points["a"].score) == (1, None)


def test_run_with_its_own_grades_of_scattered_cases_has_a_score(user):
    rows = [
        build_row(f"c{rank}", "a", order=rank, grade=2 if rank % 2 else None) for rank in range(20)
    ]
    user.import_rows(rows)
    [entry] = load_history(user.open_store(), "replies")
    assert entry.points["a"].score == 1

"""A suite's own rules for the gate: min_score and must_pass."""

import pytest

from tests.analysis.nights import SUITE, create_baseline, run_suite_with_pass_count


def lose_repeats(user, case):
    """Mark two of the three calls of `case` in the latest run as failed."""
    latest = "run_id = (select max(id) from runs)"
    lost = "status = 'error', error = 'down', check_score = null"
    user.run_sql(f"update replies set {lost} where {latest} and case_id = '{case}' and repeat > 1")


@pytest.mark.parametrize(
    ("rules", "pass_count", "code"),
    [
        ({}, 10, 0),
        ({}, 9, 0),
        ({}, 8, 3),
        ({"must_pass": ["c1"]}, 10, 3),
        ({"must_pass": ["c1"]}, 0, 1),
        ({"min_score": {"all": 0.95}}, 10, 3),
        ({"min_score": {"all": 0.95}}, 9, 1),
    ],
)
def test_a_case_with_lost_repeats_is_not_scored_by_the_remaining_one(user, rules, pass_count, code):
    create_baseline(user, 10, repeats=3)
    run_suite_with_pass_count(user, pass_count, repeats=3, gate=rules)
    lose_repeats(user, "c1")
    user("gate", code=code)


@pytest.mark.parametrize("rules", [{"must_pass": ["c10"]}, {"min_score": {"all": 0.95}}])
@pytest.mark.parametrize("errors", [(), (1, 2, 3)])
def test_a_broken_rule_is_a_regression_with_no_baseline_and_in_an_outage(user, rules, errors):
    run_suite_with_pass_count(user, 9, failing_case_numbers=errors, gate=rules)
    user("gate", code=1)


def test_part_of_a_group_cannot_violate_its_min_score(user):
    run_suite_with_pass_count(user, 9, SUITE, "--case", "c10", gate={"min_score": {"all": 0.9}})
    assert "is not all in this run" in user("gate", code=3).stdout


@pytest.mark.parametrize(
    ("rules", "text"),
    [
        ({"regression": 0.05, "drift": 0}, "Gate: regression"),
        ({"min_score": {"all": 0.95}}, "all must score at least 0.95, but scores 0.90"),
        ({"must_pass": ["c10"]}, "c10 must always pass"),
    ],
)
def test_a_suite_can_set_stricter_rules(user, rules, text):
    create_baseline(user, 10, gate=rules)
    run_suite_with_pass_count(user, 9, gate=rules)
    assert text in user("gate", code=1).stdout


@pytest.mark.parametrize(("name", "code"), [("all", 3), ("c10", 3), ("c1", 0)])
def test_must_pass_holds_only_if_all_of_its_cases_are_in_the_run(user, name, code):
    run_suite_with_pass_count(
        user, 9, SUITE, "--case", "c1", models="ab", gate={"must_pass": [name]}
    )
    report = user("gate", "--against", "a", code=code).stdout
    assert (f"{name} must always pass, but is not all in this run" in report) == bool(code)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize(
    ("rules", "code"),
    [({"must_pass": ["all"]}, 3), ({"min_score": {"all": 0.9}}, 3), ({"must_pass": ["c1"]}, 0)],
)
def test_an_imported_export_keeps_the_case_selection(user, name, rules, code):
    run_suite_with_pass_count(user, 9, SUITE, "--case", "c1", models="ab", gate=rules)
    user("gate", "--against", "a", code=code)
    user("export", "--replies", "-o", name)
    user("import", name, "--db", "fresh.db")

    report = user("gate", "1", "--against", "a", "--db", "fresh.db", code=code).stdout
    assert ("is not all in this run" in report) == bool(code)
    assert user.export_replies("--db", "fresh.db")[0]["settings"]["selected_cases"] == ["c1"]

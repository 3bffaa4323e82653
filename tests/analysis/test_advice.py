"""The advice that follows from a run's replies."""

import pytest

from tests.conftest import build_cases, build_row
from tests.server import build_reply


@pytest.mark.parametrize(
    ("answers", "advice"),
    [
        (["{}"] * 10, "use it"),
        (["{}"] * 9 + ["no"], "use with validation"),
        (["{}"] * 5 + ["```\n{}\n```"] * 4 + ["no"], "add a repair step: 90% pass after clean-up"),
        (["{}"] * 7 + ["no"], "use with validation"),
        (["{}"] * 6 + ["no"], "avoid"),
        (["{}"] * 5 + [build_reply('{"a":[1,', "length")], "raise the token cap"),
    ],
)
def test_advice_follows_from_the_counts(user, answers, advice):
    user.server.set_responses(*answers)
    user.run(build_cases(10, group="g", schema={}), "--concurrency", "1", models="a")
    assert user.export_table()["groups"][0]["models"][0]["advice"] == advice


def test_advice_does_not_say_use_it_over_bad_grades(user):
    user.run(build_cases(2, group="g", rubric="Good", checks=[{"contains": "hello"}]))
    user.grade_all(lambda model, _: 2 if model == "a" else 0)
    [group] = user.export_table()["groups"]
    assert [model["advice"] for model in group["models"]] == ["use it", "see its grades"]


def import_and_get_advice(user, **outcomes_by_model):
    """Import one group. An outcome is a grade, or "pass", "fail" or "error"."""
    rows = []
    for model, outcomes in outcomes_by_model.items():
        for number, outcome in enumerate(outcomes):
            field = "status" if isinstance(outcome, str) else "grade"
            rows.append(build_row(f"c{number}", model, group="g", **{field: outcome}))
    user.import_rows(rows)
    [group] = user.export_table()["groups"]
    return group["advice"]


def test_one_failure_in_six_needs_validation_and_is_not_avoided(user):
    advice = import_and_get_advice(user, a=["fail"] * 6, b=["pass"] * 5 + ["fail"])
    assert advice == {"model": "b", "needs": "17% fail: validate its replies"}


@pytest.mark.parametrize(
    ("grades", "needs"),
    [
        ([2, 2, 2, 1], "use as is"),
        ([2, 2, 2, 0], "1 of 4 replies graded 0: improve the prompt"),
        ([2, 1, 1, 1], "mean grade 1.25 of 2: improve the prompt"),
        ([1, 1, 0, 0], "mean grade 0.50 of 2: change the prompt or model"),
        ([2, 2, 2, None], "no failures so far; grading is incomplete"),
        ([2, 2, 2, "error"], "25% were lost: retry failed calls"),
    ],
)
def test_a_group_without_checks_gets_advice_from_its_grades(user, grades, needs):
    assert import_and_get_advice(user, a=[0] * 4, b=grades) == {"model": "b", "needs": needs}


def test_lost_replies_do_not_make_a_model_the_best_of_its_group(user):
    advice = import_and_get_advice(user, a=["pass"] + ["error"] * 5, b=["pass"] * 5 + ["fail"])
    assert advice["model"] == "b"


def test_a_model_that_lost_most_replies_is_not_said_to_fail_them(user):
    advice = import_and_get_advice(user, a=["pass"] + ["error"] * 5)
    assert advice["needs"] == "unknown: too many lost replies"


def test_one_failed_check_among_graded_replies_is_not_a_pass_rate_of_0(user):
    advice = import_and_get_advice(user, a=[2] * 19 + ["fail"])
    assert advice["needs"] == "5% fail: validate its replies"


def test_each_group_gets_its_own_best_model_and_a_tie_goes_to_the_pick(user):
    grades = {"code": (0, 2), "prose": (2, 0), "sums": (2, 2), "more code": (0, 2)}
    rows = []
    for group, (outcomes_of_a, outcomes_of_b) in grades.items():
        rows.append(build_row(group, "a", group=group, grade=outcomes_of_a))
        rows.append(build_row(group, "b", group=group, grade=outcomes_of_b))
    user.import_rows(rows)
    assert [group["advice"]["model"] for group in user.export_table()["groups"]] == [
        "b",
        "a",
        "b",
        "b",
    ]


def test_a_group_with_no_check_and_no_grade_gets_no_advice(user):
    assert import_and_get_advice(user, a=[None], b=[None]) is None


def test_being_graded_first_does_not_make_a_model_the_best_of_its_group(user):
    rows = [build_row(f"c{n}", "b", status="pass") for n in range(3)]
    rows += [build_row(f"c{n}", "a", status="fail") for n in range(3)]
    rows += [build_row("one", "a", group="g", grade=2), build_row("one", "b", group="g", grade=2)]
    rows += [build_row("two", "a", group="g", grade=2), build_row("two", "b", group="g")]
    user.import_rows(rows)
    assert user.export_table()["groups"][-1]["advice"]["model"] == "b"

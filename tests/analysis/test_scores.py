"""A model's scores and rates, from its checks and grades."""

import pytest

from tests.conftest import build_cases, build_row


def test_a_copied_case_weighs_no_more_than_another(user):
    def script(request):
        is_correct = "a" if request.prompt == "copied" else "b"
        return "yes" if request.model == is_correct else "no"

    user.server.script = script
    copies = [{"id": f"copy{n}", "prompt": "copied", "expected": "yes"} for n in range(15)]
    user.run([*copies, *build_cases(3, expected="yes")])
    assert user.export_table()["decision"]["pick"] == "b"
    metrics = user.export_model("a")
    assert metrics["score"] == 0.25
    assert metrics["pass_rate"] == 0.25


def test_json_metrics_never_increase_by_stage_when_only_some_cases_expect_values(user):
    user.server.script = lambda request: '{"n": 1}' if request.prompt == "exact" else "[]"
    schema = {"type": "object"}
    with_value = {"id": "e", "prompt": "exact", "schema": schema, "expected": {"n": 1}}
    user.run([*build_cases(1, schema=schema), with_value])
    rates = user.export_model("a")["json"]
    assert rates["valid_json"] == 1
    assert rates["schema_fit"] == 0.5
    assert rates["exact_match"] == 0.5


def test_every_case_weighs_the_same_however_many_repeats_it_has(user):
    repeats = [build_row("x", "a", f"try {number}", grade=2) for number in range(9)]
    user.import_rows([*repeats, build_row("y", "a", grade=0)])
    metrics = user.export_model("a")
    assert (metrics["score"], metrics["cases"]) == (0.5, 2)
    assert (metrics["mean_grade"], metrics["graded"]) == (1, 10)


def test_a_reply_scores_the_lower_of_its_checks_and_half_its_grade(user):
    def get_metric_by_model(metric_name):
        return [model[metric_name] for model in user.export_table()["models"]]

    rubric = ["Kind", {"text": "True", "critical": True}]
    user.run(build_cases(1, checks=[{"contains": "a says"}], rubric=rubric), models="abc")
    assert get_metric_by_model("score") == [None, 0, 0]

    grades = {"a": [2, 0], "b": [0, 2], "c": [2, 2]}
    user.grade_all(lambda model, _: grades[model].pop(0))
    assert get_metric_by_model("mean_grade") == [0, 1, 2]
    assert get_metric_by_model("score") == [0, 0, 0]
    assert get_metric_by_model("critical_failures") == [["c1"], [], []]

    user.run(build_cases(1, checks=[{"max_length": 500}], rubric=rubric), models="abc")
    assert get_metric_by_model("score") == [0, 0.5, 1]


@pytest.mark.parametrize(("critical_grade", "mean_grade"), [(0, 0), (1, 1.5), (2, 2)])
def test_only_a_0_on_a_critical_item_makes_the_grade_0(user, critical_grade, mean_grade):
    user.run(build_cases(1, rubric=["Kind", {"text": "True", "critical": True}]), models="a")
    session = user.open_session()
    session.grade(2)
    session.grade(critical_grade)
    assert user.export_model("a")["mean_grade"] == mean_grade

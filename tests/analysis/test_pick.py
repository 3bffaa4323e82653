"""Which model is picked, and when unknown scores allow no pick."""

from pathlib import Path

import pytest

from tests.analysis.graded_runs import import_and_decide
from tests.conftest import build_cases, build_row
from tests.server import build_error


def test_models_that_always_tie_end_good_enough_and_the_tie_goes_to_cost_then_latency(user):
    rows = []
    for number in range(130):
        case = f"c{number}"
        rows.append(build_row(case, "dear", grade=2, cost_usd=2, latency_s=1))
        rows.append(build_row(case, "slow", grade=2, cost_usd=1, latency_s=3))
        rows.append(build_row(case, "quick", grade=2, cost_usd=1, latency_s=2))
    user.import_rows(rows)
    decision = user.export_table()["decision"]
    assert (decision["status"], decision["pick"]) == ("good_enough", "quick")
    assert (decision["cheapest"], decision["fastest"]) == ("quick", "dear")


def test_lost_replies_do_not_make_the_worse_model_the_pick(user):
    decision = import_and_decide(user, a=[2] * 80 + ["error"] * 20, b=[0] * 14 + [2] * 86)
    assert (decision["status"], decision["pick"]) == ("undecided", None)
    assert "b scores 0.86, and a scores 0.80 to 1.00" in decision["summary"]
    assert "an import with the missing replies" in decision["summary"]
    assert user.export_model("a")["score"] == 1
    assert user.export_model("a")["interval"][0] < 0.8


def test_replies_that_crash_a_check_do_not_make_the_worse_model_the_pick(user):
    Path("checks.py").write_text("import json\ndef look(reply):\n    return json.loads(reply) == 1")

    def script(request):
        number = int(request.prompt.split()[-1])
        if request.model == "a":
            return "garbage" if number <= 20 else "1"
        return "0" if number > 86 else "1"

    user.server.script = script
    report = user.run(build_cases(100, group="g", checks=[{"python": "checks.py:look"}])).stdout
    assert "No model can be picked yet" in report
    assert "a fix for the check that crashed" in report
    assert user.export_table()["groups"][0]["advice"] == {
        "model": "b",
        "needs": "14% fail: validate its replies",
    }


def test_a_model_with_rows_for_only_a_few_imported_cases_is_not_picked(user):
    decision = import_and_decide(user, few=[2] * 15, b=[0] * 15 + [2] * 85)
    assert decision["pick"] != "few"
    assert decision["status"] == "undecided"


@pytest.mark.parametrize("lost_by", "ab")
def test_a_claim_that_holds_whatever_was_lost_is_still_made(user, lost_by):
    grades = {"a": [2] * 40, "b": [0] * 40}
    grades[lost_by][3] = "error"
    grades[lost_by][20] = "error"
    decision = import_and_decide(user, **grades)
    assert (decision["status"], decision["pick"]) == ("winner", "a")
    assert "at least +0.95 over b (95% CI +0.79 to +1.00)" in decision["summary"]
    assert user.export_model("b")["against_pick"]["p"] is None


def test_no_winner_is_named_over_a_model_that_never_answered(user):
    user.server.script = lambda request: build_error(401) if request.model == "c" else request.model
    report = user.run(build_cases(30, expected="a"), models="abc", code=3).stdout
    assert user.export_table()["decision"]["status"] != "winner"
    assert "--resume" in report
    assert "a run without the model whose calls all fail" in report


def test_a_lost_repeat_counts_against_the_pick_too(user):
    rows = []
    for number in range(30):
        case = f"c{number}"
        rows.append(build_row(case, "a", repeat=1, grade=2))
        rows.append(build_row(case, "a", repeat=2, status="error"))
        rows.append(build_row(case, "b", "first try", repeat=1, grade=1))
        rows.append(build_row(case, "b", "second try", repeat=2, grade=2))
    user.import_rows(rows)
    assert user.export_table()["decision"]["pick"] is None


def test_an_ungraded_reply_does_not_help_its_model(user):
    assert import_and_decide(user, a=[2, None, None, None], b=[1, 2, 2, 1])["pick"] is None


def test_one_model_has_a_score_and_no_contest(user):
    decision = import_and_decide(user, a=[2, 0])
    assert (decision["status"], decision["pick"]) == ("no_contest", None)
    assert user.export_model("a")["score"] == 0.5


def test_a_model_is_not_picked_on_the_few_cases_that_it_reached(user):
    user.server.script = lambda request: "no" if request.prompt == "question 9" else "hello"
    user.run(build_cases(9, checks=[{"contains": "hello"}]), models="ba")
    user.run_sql("delete from replies where model = 'b' and case_id != 'c1'")
    assert user.export_table()["decision"]["pick"] is None

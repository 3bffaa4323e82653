"""The bounds of a score with lost, missing or ungraded replies."""

from pathlib import Path

import pytest

from tests.conftest import build_cases, build_row
from tui_eval.analysis.observations import build_observation
from tui_eval.reports.load import load_results
from tui_eval.storage.runs import get_run


def compute_bounds(user, case_id, *, repeats=(1,)):
    store = user.open_store()
    run = get_run(store, None)
    run_results = load_results(store, run)
    [case] = [case for case in run_results.cases if case.id == case_id]
    [score] = build_observation(run, case, run_results.scored[case_id], repeats=repeats).scores
    return score.bounds


@pytest.mark.parametrize(("expected", "max_score"), [("hello", 1), ("goodbye", 0)])
def test_the_checks_cap_the_score_of_an_ungraded_reply(user, expected, max_score):
    user.run(build_cases(1, checks=[{"contains": expected}], rubric="Good"), models="a")
    assert compute_bounds(user, "c1") == (0, max_score)


def test_the_grade_caps_the_score_of_a_reply_whose_check_crashed(user):
    Path("checks.py").write_text("def look(reply): raise ValueError")
    user.run(build_cases(1, checks=[{"python": "checks.py:look"}], rubric="Good"), models="a")
    user.grade_all(lambda *_: 1)
    assert compute_bounds(user, "c1") == (0, 0.5)


def test_a_repeat_that_a_run_never_made_could_score_anything(user):
    user.run(build_cases(1, checks=[{"contains": "hello"}]), models="a", repeats=2)
    user.run_sql("delete from replies where repeat = 2")
    assert compute_bounds(user, "c1", repeats=(1, 2)) == (0.5, 1)


def test_an_imported_case_with_fewer_repeats_than_another_is_missing_none(user):
    twice = [build_row("twice", "a", f"try {repeat}", repeat=repeat, grade=2) for repeat in (1, 2)]
    user.import_rows([*twice, build_row("once", "a", grade=2)])
    assert compute_bounds(user, "once", repeats=(1, 2)) == (1, 1)

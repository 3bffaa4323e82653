"""The sequential test of whether the pick generalises to similar prompts."""

import random
from itertools import permutations

import pytest

from tests.analysis.graded_runs import import_and_decide
from tests.conftest import build_cases
from tests.simulation import LOSSES, make_run, measure_false_claims, measure_false_winners, steady
from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.decision.sequential import SequentialTest
from tui_eval.analysis.observations import ObservedScore
from tui_eval.analysis.statistics import BET_FRACTIONS, INVERSE_ALPHA


@pytest.mark.parametrize(("models", "count", "repeats"), [(2, 100, 1), (2, 30, 3), (4, 30, 1)])
def test_equal_models_rarely_give_a_winner_under_repeated_testing(models, count, repeats):
    assert (
        measure_false_winners(steady, models=models, cases=count, trials=300, repeats=repeats)
        <= 0.05
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_lost_replies_that_depend_on_the_case_make_no_false_winner(loss):
    assert measure_false_winners(steady, models=2, cases=100, trials=200, loss=loss) <= 0.05


@pytest.mark.parametrize("rivals", [1, 5])
def test_twelve_clear_wins_make_a_winner(user, rivals):
    decision = import_and_decide(user, **{f"b{n}": [0] * 12 for n in range(rivals)}, a=[2] * 12)
    assert (decision["status"], decision["pick"]) == ("winner", "a")
    assert decision["summary"].startswith(
        "a is best on these 12 cases, and significantly so: +1.00"
    )


def test_twelve_clear_wins_make_a_winner_with_repeats_too(user):
    user.server.script = lambda request: request.model
    user.run(build_cases(12, expected="a"), models="abcdef", repeats=2)
    assert user.export_table()["decision"]["status"] == "winner"


def test_five_wins_and_seven_ties_are_undecided(user):
    decision = import_and_decide(user, a=[2] * 12, b=[0] * 5 + [2] * 7)
    assert (decision["status"], decision["pick"]) == ("undecided", "a")
    against = {"wins": 0, "ties": 7, "losses": 5, "difference": -5 / 12, "p": 1 / 16}
    assert user.export_model("b")["against_pick"] == pytest.approx(against)


def test_identical_cases_are_one_observation(user):
    user.run([{"id": f"c{n}", "prompt": "the same", "rubric": "Good"} for n in range(15)])
    assert user.grade_all(lambda model, _: 2 if model == "a" else 0, until_decided=True) == 2
    assert user.export_table()["decision"]["status"] == "undecided"
    assert (user.export_model("a")["cases"], user.export_model("b")["against_pick"]["losses"]) == (
        1,
        1,
    )


def test_cases_graded_out_of_order_cannot_make_a_claim(user):
    decision = import_and_decide(user, a=[None] + [2] * 30, b=[None] + [0] * 30)
    assert (decision["status"], decision["pick"]) == ("undecided", "a")
    assert user.export_model("b")["against_pick"]["p"] is None


@pytest.mark.parametrize(("wins", "rivals"), [(11, 1), (11, 5), (10, 1)])
def test_winning_nearly_every_case_is_usually_better(user, wins, rivals):
    rival = [2] * (12 - wins) + [1] * wins
    grades = {f"b{number}": rival for number in range(rivals)}
    decision = import_and_decide(user, a=[0] * (12 - wins) + [2] * wins, **grades)
    assert (decision["status"], decision["pick"]) == ("usually_better", "a")


def test_twelve_narrow_wins_are_not_undecided(user):
    assert import_and_decide(user, a=[2] * 12, b=[1] * 12)["status"] != "undecided"


@pytest.mark.parametrize(
    "grades",
    [
        # The 5% is shared among the models, so ten wins of twelve are enough only for two.
        {"a": [2] * 10 + [1] * 2, "b": [1] * 10 + [2] * 2, "c": [0] * 12},
        {"a": [2] * 9 + [1] * 3, "b": [1] * 9 + [2] * 3},
        {"a": [2] * 9 + ["error"] * 3, "b": [1] * 12},
        {"a": [None, 1] + [2] * 11, "b": [None, 2] + [1] * 11},
    ],
)
def test_usually_better_needs_a_complete_run_and_holds_whatever_was_lost(user, grades):
    decision = import_and_decide(user, **grades)
    assert (decision["status"], decision["pick"]) == ("undecided", "a")


@pytest.mark.parametrize("models", [2, 4])
def test_equal_models_are_seldom_usually_better(models):
    usually_better, _ = measure_false_claims(steady, models=models, cases=30, trials=400)
    assert usually_better <= 0.05


def find_eliminated_by_testing_every_pair(rows, models):
    e_values = dict.fromkeys(permutations(range(models), 2), (1.0,) * len(BET_FRACTIONS))
    eliminated = set()
    for row in rows:
        for (model, rival), before in e_values.items():
            if model in eliminated or rival in eliminated:
                continue
            lead = row[model].bounds.low - row[rival].bounds.high
            after = [
                e_value * (1 + bet_fraction * lead)
                for e_value, bet_fraction in zip(before, BET_FRACTIONS, strict=True)
            ]
            e_values[model, rival] = after
            if sum(after) / len(BET_FRACTIONS) >= INVERSE_ALPHA * models:
                eliminated.add(rival)
    return eliminated


@pytest.mark.parametrize("seed", range(10))
def test_skipping_pairs_with_a_small_lead_changes_no_conclusion(seed):
    rng = random.Random(seed)
    models = range(6)
    rows = []
    for _ in range(300):
        scores = [float(rng.random() < 0.3 + model / 15) for model in models]
        rows.append([ObservedScore(ScoreBounds(score, score)) for score in scores])
    for count in range(20, len(rows), 20):
        run = make_run([str(model) for model in models], cases=count)
        test = SequentialTest(run, case_count=count, read_scores=lambda index, _: rows[index])
        test.advance()
        eliminated = {int(model) for model in test.get_result().eliminated}
        assert eliminated == find_eliminated_by_testing_every_pair(rows[:count], len(models))
    assert eliminated

"""The early stop: when a suite is settled, and which grades it needs."""

import random
from fractions import Fraction
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import build_cases, build_row
from tests.server import build_error
from tests.simulation import RIVALS, make_run, measure_wrong_picks, rarely_lost, rivals_wins_lost
from tui_eval.analysis.bounds import UNKNOWN_SCORE, ScoreBounds
from tui_eval.analysis.early_stopping import EarlyStoppingTest
from tui_eval.analysis.observations import Observation, ObservedScore
from tui_eval.grading.blinding import Blinding
from tui_eval.grading.queues.base import EndReason
from tui_eval.reports.load import load_table
from tui_eval.storage.runs import get_run


def load_run_table(user):
    store = user.open_store()
    return load_table(store, get_run(store))


def import_ungraded(user, models, count, repeats=1):
    rows = []
    for number, model, repeat in product(range(count), models, range(repeats)):
        rows.append(build_row(f"c{number}", model, f"{model} {number} {repeat}", order=number))
    user.import_rows(rows)


def build_test_observation(**scores):
    """Return an observation in which each model has a distinct reply, with a score or None."""
    observed_scores = []
    for model, score in scores.items():
        if score is None:
            observed_scores.append(
                ObservedScore(
                    UNKNOWN_SCORE, max_increase=1, max_decrease=1, needs_grade=True, reply_key=model
                )
            )
        else:
            observed_scores.append(
                ObservedScore(ScoreBounds(score, score), scored_fraction=1, reply_key=model)
            )
    return Observation(has_rubric=True, scores=observed_scores)


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize(
    "setting",
    [
        {"models": 2},
        {"models": 4},
        {"models": 2, "repeats": 2, "items": 2},
        {"models": 2, "skip": rarely_lost, "loss": rarely_lost},
        {"models": 2, "skip": rivals_wins_lost},
    ],
)
def test_a_model_just_outside_the_margin_is_seldom_picked(rival, setting):
    assert measure_wrong_picks(rival, cases=60, trials=60, **setting) <= 0.05


def test_a_wrong_pick_is_settled_in_at_most_one_order_of_twenty():
    """The rival wins 3 cases of 24 and ties the rest, with a margin of just under that."""
    run = make_run("ab", cases=24, margin=0.12)
    orders = list(combinations(range(24), 3))
    wrong_count = 0
    for lost_cases in orders:
        stopping_test = EarlyStoppingTest(run, [build_test_observation(a=None, b=None)] * 24)
        for rank in range(min(lost_cases)):
            stopping_test.regrade(rank, build_test_observation(a=1, b=1).scores)
        wrong_count += "a" in stopping_test.compute_settlement().picks
    assert 0 < wrong_count / len(orders) <= 0.05


@pytest.mark.parametrize("models", ["ab", "abc"])
def test_a_rival_is_cleared_exactly_where_the_manual_says(models):
    e_values = {Fraction(tenths, 10): 1 for tenths in (1, 3, 5, 7, 9)}
    slack = Fraction(5, 100) * 200
    stopping_test = EarlyStoppingTest(
        make_run(models, cases=200), [build_test_observation(**dict.fromkeys(models))] * 200
    )
    for rank in range(200):
        lead = (1, 0, 0, 1, -1)[rank % 5]
        scores = {**dict.fromkeys(models, float(lead < 1)), "a": float(lead > -1)}
        stopping_test.regrade(rank, build_test_observation(**scores).scores)
        allowance = slack / (200 - rank)
        for bet_fraction in e_values:
            e_values[bet_fraction] *= 1 + bet_fraction * (lead + allowance) / (1 - allowance)
        slack += lead
        is_significant = sum(e_values.values()) / 5 >= 20 * (len(models) - 1)
        assert stopping_test.compute_settlement().picks == (["a"] if is_significant else [])
        if is_significant:
            break
    assert 20 < rank < 100


@settings(max_examples=200)
@given(
    margin=st.sampled_from([0, 0.05, 0.1, 1 / 3, 0.5]),
    sixths=st.lists(st.tuples(*[st.integers(0, 6)] * 3), min_size=1, max_size=30),
    rng=st.randoms(),
)
def test_a_fully_graded_run_is_settled_for_its_best_models(margin, sixths, rng):
    run = make_run("abc", cases=len(sixths), margin=margin)
    observations = [build_test_observation(a=None, b=None, c=None)] * len(sixths)
    stopping_test = EarlyStoppingTest(run, observations)
    for rank in rng.sample(range(len(sixths)), len(sixths)):
        a, b, c = sixths[rank]
        observations[rank] = build_test_observation(a=a / 6, b=b / 6, c=c / 6)
        stopping_test.regrade(rank, observations[rank].scores)
        assert (
            stopping_test.compute_settlement()
            == EarlyStoppingTest(run, observations).compute_settlement()
        )
    totals = dict(zip("abc", map(sum, zip(*sixths, strict=True)), strict=True))
    best = [model for model in totals if totals[model] == max(totals.values())]
    assert stopping_test.compute_settlement().picks == best


def test_a_significant_result_is_withdrawn_once_the_grades_refute_it():
    run = make_run("ab", cases=100)
    lost = ObservedScore(UNKNOWN_SCORE, reply_key="b")
    rest = Observation(has_rubric=True, scores=[build_test_observation(a=0).scores[0], lost])
    settlement = EarlyStoppingTest(
        run, [build_test_observation(a=1, b=0)] * 20 + [rest] * 80
    ).compute_settlement()
    assert (settlement.leader, settlement.picks, settlement.blocked) == ("a", [], {"b"})


@pytest.mark.parametrize("repeats", [1, 3])
def test_grading_stops_where_the_table_is_first_settled_and_undo_resumes_it(user, repeats):
    import_ungraded(user, models="ab", count=50, repeats=repeats)
    keys = user.grade_all(lambda model, _: 2 if model == "b" else 0, until_decided=True)
    assert keys == {1: 12, 3: 34}[repeats]
    decision = load_run_table(user).decision
    assert (decision.is_settled, decision.pick, decision.early_stopping_state.cleared) == (
        True,
        "b",
        {"a"},
    )

    session = user.open_session(until_decided=True)
    assert session.end_reason is EndReason.DECIDED
    session.undo()
    session.undo()
    assert not session.queue.early_stopping_tracker.is_settled
    assert not load_run_table(user).decision.is_settled


def test_a_cleared_rival_is_dropped_while_ordinary_grading_carries_on(user):
    import_ungraded(user, models="abc", count=150)
    user.grade_all(lambda model, _: 0 if model == "c" else 2, until_decided=True)
    assert [model["graded"] for model in user.export_table()["models"]] == [76, 76, 7]
    decision = load_run_table(user).decision
    assert (decision.picks, decision.case_count) == (["a", "b"], 76)
    assert decision.scores["a"] == decision.scores["b"] == (1, 1)
    session = user.open_session()
    assert (session.end_reason, session.slot.model) == (None, "c")
    assert user.grade_all(lambda *_: 2) == 450 - 159


@pytest.mark.parametrize("seed", range(8))
def test_the_stop_and_the_table_agree_after_every_screen(user, seed):
    """With checks, shared replies, identical cases, repeats, undos and, for odd seeds, losses."""
    rng = random.Random(seed)
    suite = build_cases(14, rubric=["Kind", "True"], checks=[{"not_contains": "bad"}])
    suite.append({**suite[0], "id": "copy"})
    suite.append({"id": "checked", "prompt": "checked", "expected": "one"})

    def script(request):
        own = random.Random(f"{seed} {request.model} {request.prompt}")
        if seed % 2 and request.prompt == "question 3" and request.model == "b":
            return build_error(400)
        return own.choice(["one", "one", "two", "bad", request.model])

    user.server.script = script
    margin = (0, 0.05, 0.1, 0.2)[seed // 2]
    user.run(suite, models="abc", repeats=2, margin=margin, code=3 * (seed % 2))
    session = user.open_session(until_decided=True)
    while not session.end_reason:
        screen = session.screen
        session.grade(rng.choice([0, 1, 2, 2]))
        if rng.random() < 0.1:
            session.undo()
        elif session.end_reason or session.screen is not screen:
            decision = load_run_table(user).decision
            assert (session.end_reason is EndReason.DECIDED) == decision.is_settled
            assert (
                session.queue.settlement.cleared == decision.early_stopping_state.cleared
                or decision.is_settled
            )
    if session.end_reason is EndReason.DECIDED:
        assert decision.picks and set(decision.picks) <= set(session.queue.settlement.picks)
    else:
        assert (session.end_reason, seed % 2) == (EndReason.BLOCKED, 1)


def test_replies_that_the_models_share_are_never_asked_for(user):
    rows = [build_row(f"c{number}", model, "same") for number in range(9) for model in "ab"]
    user.import_rows([*rows, build_row("apart", "a"), build_row("apart", "b")])
    assert user.grade_all(lambda model, _: 2 if model == "b" else 0, until_decided=True) == 2
    decision = load_run_table(user).decision
    assert (decision.is_settled, decision.pick, decision.case_count) == (True, "b", 1)


def test_models_with_the_same_replies_are_settled_without_a_grade(user):
    user.import_rows(
        [build_row(f"c{number}", model, "same") for number in range(3) for model in "ab"]
    )
    assert user.open_session(until_decided=True).end_reason is EndReason.DECIDED
    decision = load_run_table(user).decision
    assert (decision.is_settled, decision.case_count) == (True, 0)
    assert user.export_table()["decision"]["status"] == "undecided"


def test_the_same_text_with_another_verdict_is_not_the_same_reply(user):
    user.server.script = lambda request: "same"
    user.run(build_cases(4, rubric="Good", checks=[{"contains": "same"}]))
    user.run_sql("update replies set status = 'fail', check_score = 0 where model = 'a'")
    user.grade_all(lambda *_: 2, until_decided=True)
    assert load_run_table(user).decision.pick == "b"


def test_cases_with_only_checks_count_before_anything_is_graded(user):
    user.server.script = lambda request: request.model
    user.run([*build_cases(10, expected="b"), {"id": "prose", "prompt": "write", "rubric": "Good"}])
    assert user.open_session(until_decided=True).end_reason is EndReason.DECIDED
    assert load_run_table(user).decision.pick == "b"


def test_a_skip_neither_blocks_later_cases_nor_helps_its_model(user):
    import_ungraded(user, models="ab", count=50)
    session = user.open_session(until_decided=True)
    session.skip(whole_screen=True)
    screens = set()
    while not session.end_reason:
        screens.add(session.screen.rank)
        session.grade(2 if session.slot.model == "b" else 0)
    assert session.end_reason is EndReason.DECIDED
    # Six screens would do without the skip.
    assert screens == set(range(1, 9))


def test_skipped_replies_are_shown_again_if_they_are_needed(user):
    import_ungraded(user, models="ab", count=2)
    session = user.open_session(until_decided=True)
    session.skip(whole_screen=True)
    session.grade(2)
    session.grade(2)
    assert session.end_reason is EndReason.ONLY_SKIPPED
    session.queue.skipped.clear()
    session.queue.reset_search()
    session.go_to_next_screen()
    assert session.screen.rank == 0


def test_grading_ends_as_soon_as_only_missing_replies_could_settle_it(user):
    rows = [build_row(f"c{number}", "a", order=number) for number in range(40)]
    rows += [build_row(f"c{number}", "b", order=number) for number in range(10)]
    user.import_rows(rows)
    assert user.grade_all(lambda *_: 1, until_decided=True) < 40
    assert user.open_session(until_decided=True).end_reason is EndReason.BLOCKED
    assert not load_run_table(user).decision.is_settled


def test_one_model_is_graded_to_the_end(user):
    import_ungraded(user, models="a", count=5)
    assert not load_run_table(user).decision.is_settled
    assert user.grade_all(lambda *_: 2, until_decided=True) == 5
    assert load_run_table(user).decision.is_settled


def test_hidden_cases_count_as_unknown(user):
    import_ungraded(user, models="ab", count=30)
    user.grade_all(lambda model, _: 2 if model == "b" else 0, grader="ann")
    blinding = Blinding(grader="me")
    assert load_run_table(user).decision.is_settled
    assert not load_run_table(user).filter_visible(blinding).decision.is_settled
    session = user.open_session()
    for _ in range(12):
        session.grade(2 if session.slot.model == "b" else 0)
    assert load_run_table(user).filter_visible(blinding).decision.is_settled

"""The cheapest and the fastest model that are within the margin of the pick."""

from tests.conftest import build_row


def import_and_decide(user, **models):
    """Import each model's grades or "error", cost per call and latency. Return the decision."""
    rows = []
    for model, (grades, cost, latency) in models.items():
        for rank, grade in enumerate(grades):
            outcome = {"grade": grade, "cost_usd": cost, "latency_s": latency}
            if grade == "error":
                outcome = {"status": "error"}
            rows.append(build_row(f"c{rank}", model, order=rank, **outcome))
    user.import_rows(rows)
    return user.export_table()["decision"]


def test_the_cheapest_and_the_fastest_within_the_margin_are_named_with_what_they_save(user):
    decision = import_and_decide(
        user,
        best=([2] * 20, 0.004, 4),
        cheap=([2] * 19 + [0], 0.001, 5),
        quick=([2] * 19 + [1], 0.003, 1),
        poor=([2] * 18 + [1, 0], 0.0001, 0.1),
    )
    assert (decision["pick"], decision["cheapest"], decision["fastest"]) == (
        "best",
        "cheap",
        "quick",
    )
    cheapest, fastest = decision["caveats"][:2]
    assert "It saves $3.00 per 1,000 calls (75%)" in cheapest
    assert "It saves 3.00 s a call (75%)" in fastest


def test_the_pick_is_the_cheapest_if_no_cheaper_model_is_close(user):
    decision = import_and_decide(user, best=([2] * 4, 0.004, 4), poor=([0] * 4, 0.001, 1))
    assert decision["cheapest"] == "best"
    assert "No cheaper or faster model is within 0.05 of the pick." in decision["caveats"]


def test_an_unknown_cost_is_neither_the_cheapest_nor_ignored(user):
    decision = import_and_decide(user, best=([2] * 20, 0.004, 4), local=([2] * 19 + [1], None, 9))
    assert decision["cheapest"] is None
    assert "The cost of local is unknown." in decision["caveats"]


def test_lost_replies_do_not_bring_a_cheap_model_within_the_margin(user):
    cheap = ([2] * 15 + ["error"] * 5, 0.001, 4)
    decision = import_and_decide(user, best=([2] * 20, 0.004, 4), cheap=cheap)
    assert decision["cheapest"] is None
    assert any(
        "cheap is cheaper. Too many replies have no score" in line for line in decision["caveats"]
    )


def test_ungraded_cases_do_not_bring_a_cheap_model_within_the_margin(user):
    ungraded = [None] * 20
    best = ([2] * 20 + ungraded, 0.004, 4)
    cheap = ([2] * 19 + [1] + ungraded, 0.001, 4)
    assert import_and_decide(user, best=best, cheap=cheap)["cheapest"] is None


def test_a_saving_is_named_even_if_another_models_cost_is_unknown(user):
    close = [2] * 19 + [1]
    decision = import_and_decide(
        user, best=([2] * 20, 0.01, 4), free=(close, 0, 4), c=(close, None, 4)
    )
    assert decision["cheapest"] is None
    assert decision["caveats"][0].startswith("free is cheaper, and within 0.05 of the pick")


def test_identical_replies_need_no_grade_to_bring_a_cheap_model_within_the_margin(user):
    rows = [
        build_row("differs", "dear", grade=2, cost_usd=1),
        build_row("differs", "cheap", grade=0, cost_usd=0),
    ]
    for number in range(30):
        rows.append(build_row(f"c{number}", "dear", "same", cost_usd=1))
        rows.append(build_row(f"c{number}", "cheap", "same", cost_usd=0))
    user.import_rows(rows)
    decision = user.export_table()["decision"]
    assert (decision["pick"], decision["cheapest"]) == ("dear", "cheap")


def test_a_cost_that_is_known_for_few_calls_is_unknown(user):
    rows = [build_row(f"c{n}", "a", grade=2, cost_usd=None if n else 0.5) for n in range(3)]
    user.import_rows(rows + [build_row(f"c{n}", "b", grade=2, cost_usd=1) for n in range(3)])
    assert "The cost of a is unknown." in user.export_table()["decision"]["caveats"]


def test_without_a_pick_there_is_no_cheapest(user):
    decision = import_and_decide(user, a=([2, "error"], 0.004, 4), b=([1, 2], 0.001, 1))
    assert (decision["pick"], decision["cheapest"]) == (None, None)

"""Score against cost or latency."""

import pytest

from tests.conftest import build_row
from tui_eval.reports.decision.plot import build_plot
from tui_eval.reports.load import load_table
from tui_eval.storage.runs import get_run


def import_and_plot(user, **fields_by_model):
    """Each model gets a twin, since a plot needs four points."""
    fields_by_model |= {f"{model}2": fields for model, fields in fields_by_model.items()}
    user.import_rows([build_row("c", model, **fields) for model, fields in fields_by_model.items()])
    store = user.open_store()
    return build_plot(load_table(store, get_run(store)))


def test_score_is_plotted_against_cost(user):
    plot = import_and_plot(
        user,
        a={"grade": 1, "cost_usd": 0.001, "latency_s": 9},
        b={"grade": 2, "cost_usd": 0.004, "latency_s": 1},
    )
    assert {point[:3] for point in plot.points} >= {("b", 1, 1), ("a", 0.25, 0)}
    assert (plot.left, plot.right, plot.bottom, plot.top) == ("$0.00", "$4.00", "0.5", "1.0")


def test_latency_is_plotted_if_a_cost_is_unknown(user):
    plot = import_and_plot(
        user,
        a={"grade": 2, "latency_s": 4},
        b={"grade": 2, "cost_usd": 0.004, "latency_s": 1},
    )
    assert plot.title == "Score against median latency"
    assert {point.model: point.x for point in plot.points} == {
        "a": 1,
        "a2": 1,
        "b": 0.25,
        "b2": 0.25,
    }


def test_costs_that_are_far_apart_get_a_logarithmic_scale(user):
    costs = {"a": 0.0001, "b": 0.001, "c": 0.01}
    plot = import_and_plot(
        user, **{model: {"grade": 2, "cost_usd": cost} for model, cost in costs.items()}
    )
    assert sorted(point.x for point in plot.points) == pytest.approx([0, 0, 0.5, 0.5, 1, 1])
    assert "logarithmic" in plot.legend


def test_there_is_no_plot_without_four_points(user):
    assert import_and_plot(user, a={"grade": 2, "cost_usd": 1}, b={"grade": 0}) is None

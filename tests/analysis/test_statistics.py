"""Intervals and tests, against textbook values and simulations."""

import mpmath
import pytest

from tests.simulation import SHAPES, measure_coverage
from tui_eval.analysis.statistics import (
    compute_agreement_rate,
    compute_cohens_kappa,
    compute_confidence_interval,
    compute_percentile,
    compute_sign_test_p_value,
)


@pytest.mark.parametrize(
    ("total", "count"),
    [(0.4, 1), (1, 5), (7.3, 12), (11.5, 12), (250, 500), (1748, 1938)],
)
def test_intervals_are_clopper_pearsons(total, count):
    low, high = compute_confidence_interval(total, count)
    failures = count - total
    below_low = mpmath.betainc(total, failures + 1, 0, low, regularized=True)
    below_high = mpmath.betainc(total + 1, failures, 0, high, regularized=True)
    assert below_low == pytest.approx(0.025, abs=1e-4)
    assert below_high == pytest.approx(0.975, abs=1e-4)


def test_the_small_statistics_have_their_textbook_values():
    assert compute_confidence_interval(0, 12) == (0, pytest.approx(1 - 0.025 ** (1 / 12)))
    assert compute_confidence_interval(12, 12) == (pytest.approx(0.025 ** (1 / 12)), 1)

    assert compute_sign_test_p_value(5, 0) == pytest.approx(1 / 16)
    assert compute_sign_test_p_value(2, 8) == pytest.approx(112 / 1024)
    assert compute_sign_test_p_value(3, 3) == pytest.approx(1)
    assert compute_sign_test_p_value(0, 0) == 1

    values = [1, 2, 3, 5]
    assert compute_percentile(values, 0.5) == pytest.approx(2.5)
    assert compute_percentile(values, 0.95) == pytest.approx(4.7)
    assert compute_percentile(values, 1) == 5

    assert compute_agreement_rate([(2, 2), (2, 2)]) == 1
    assert compute_cohens_kappa([(2, 2), (2, 2)]) is None


@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_cover_the_true_score_at_small_sizes(shape):
    for quality in (0.05, 0.5, 0.9):
        for count in (5, 12, 30):
            assert measure_coverage(shape, quality=quality, cases=count, trials=400) >= 0.94

"""Confidence intervals, hypothesis tests and agreement coefficients, exact where possible."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple, TypeVar

_Key = TypeVar("_Key")

# Scores are means of fractions, so a smaller difference is rounding error.
SCORE_TOLERANCE = 1e-9

# The reciprocal of the 5% significance level, and the threshold of a single e-process.
INVERSE_ALPHA = 20
# Each e-process is a uniform mixture over these, so that no effect size is favoured.
BET_FRACTIONS = (0.1, 0.3, 0.5, 0.7, 0.9)

# The probability in each tail of a 95% interval.
_TAIL_PROBABILITY = 0.025
_BISECTION_COUNT = 32

_MAX_TERMS = 100_000
_CONVERGENCE_TOLERANCE = 1e-13
# Replaces a zero divisor.
_MIN_DIVISOR = 1e-300


def compute_mean(values: Collection[float]) -> float | None:
    if not values:
        return None
    return math.fsum(values) / len(values)


def find_leaders(scores: Mapping[str, float]) -> list[str]:
    best = max(scores.values())
    return [model for model, score in scores.items() if score > best - SCORE_TOLERANCE]


def compute_percentile(sorted_values: Sequence[float], quantile: float) -> float:
    """Interpolate linearly between the two nearest of `sorted_values`."""
    position = quantile * (len(sorted_values) - 1)
    below = sorted_values[math.floor(position)]
    above = sorted_values[math.ceil(position)]
    return below + (above - below) * (position % 1)


def compute_beta_cdf(x: float, *, a: float, b: float) -> float:
    """The regularised incomplete beta function, in the notation of DLMF 8.17.22."""
    if x <= 0:
        return 0.0
    if x >= 1:
        return 1.0
    if x > (a + 1) / (a + b + 2):
        # The continued fraction converges quickly only below this point.
        return 1 - compute_beta_cdf(1 - x, a=b, b=a)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    log_factor = a * math.log(x) + b * math.log1p(-x) - log_beta
    fraction = _compute_continued_fraction(x, a=a, b=b)
    return math.exp(log_factor) / (a * fraction)


def _compute_continued_fraction(x: float, *, a: float, b: float) -> float:
    """Evaluate the continued fraction of `compute_beta_cdf` by Lentz's method."""
    fraction = 1.0
    upper = 1.0
    lower = 0.0
    for step in range(1, _MAX_TERMS):
        m = step // 2
        numerator = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        denominator = (a + step - 1) * (a + step)
        term = numerator * x / denominator
        upper = (1 + term / upper) or _MIN_DIVISOR
        lower = 1 / ((1 + term * lower) or _MIN_DIVISOR)
        ratio = upper * lower
        fraction *= ratio
        if abs(ratio - 1) < _CONVERGENCE_TOLERANCE:
            break
    return fraction


@lru_cache(maxsize=4096)
def compute_confidence_interval(total: float, case_count: float) -> tuple[float, float]:
    """Return the 95% Clopper-Pearson interval, with the summed scores `total` as the successes."""
    low = _compute_lower_limit(successes=total, trials=case_count)
    high = 1 - _compute_lower_limit(successes=case_count - total, trials=case_count)
    return low, high


def _compute_lower_limit(*, successes: float, trials: float) -> float:
    if successes < SCORE_TOLERANCE:
        return 0.0
    failures = trials - successes
    low = 0.0
    high = successes / trials
    for _ in range(_BISECTION_COUNT):
        middle = (low + high) / 2
        if compute_beta_cdf(middle, a=successes, b=failures + 1) < _TAIL_PROBABILITY:
            low = middle
        else:
            high = middle
    return low


def compute_sign_test_p_value(wins: int, losses: int) -> float:
    """Return the exact two-sided p-value of the sign test."""
    one_sided = compute_one_sided_p_value(wins=max(wins, losses), losses=min(wins, losses))
    return min(1.0, 2 * one_sided)


def compute_one_sided_p_value(*, wins: int, losses: int) -> float:
    """Return the exact probability of at least `wins` wins, if wins and losses are
    equally likely.
    """
    if not wins:
        return 1.0
    return compute_beta_cdf(0.5, a=wins, b=losses + 1)


def compute_t_test_p_value(differences: Sequence[float]) -> float:
    """Return the two-sided p-value for a mean of 0, given at least two paired `differences`."""
    count = len(differences)
    average = math.fsum(differences) / count
    squared_error = math.fsum([(value - average) ** 2 for value in differences])
    total_square = squared_error + count * average**2
    if not total_square:
        return 1.0
    return compute_beta_cdf(squared_error / total_square, a=(count - 1) / 2, b=0.5)


@lru_cache(maxsize=1024)
def compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return the half-width of the central 95% of Student's t distribution."""
    # Bisect on x = degrees_of_freedom / (degrees_of_freedom + t^2).
    low = 0.0
    high = 1.0
    for _ in range(_BISECTION_COUNT):
        middle = (low + high) / 2
        if compute_beta_cdf(middle, a=degrees_of_freedom / 2, b=0.5) < 2 * _TAIL_PROBABILITY:
            low = middle
        else:
            high = middle
    return math.sqrt(degrees_of_freedom * (1 - low) / low)


def find_holm_rejections(p_values: Mapping[_Key, float], *, alpha: float) -> list[_Key]:
    """Return the keys of `p_values` that Holm's method rejects at the family-wise level `alpha`."""
    rejected: list[_Key] = []
    for name in sorted(p_values, key=p_values.__getitem__):
        if p_values[name] > alpha / (len(p_values) - len(rejected)):
            break
        rejected.append(name)
    return rejected


def compute_agreement_rate(pairs: Sequence[tuple[int, int]]) -> float:
    equal = sum(first == second for first, second in pairs)
    return equal / len(pairs)


def compute_cohens_kappa(pairs: Sequence[tuple[int, int]]) -> float | None:
    """Return None if both graders always gave the same single grade."""
    first_counts = Counter(first for first, _ in pairs)
    second_counts = Counter(second for _, second in pairs)
    chance_matches = sum(first_counts[grade] * second_counts[grade] for grade in first_counts)
    expected_agreement = chance_matches / len(pairs) ** 2
    if expected_agreement >= 1:
        return None
    return (compute_agreement_rate(pairs) - expected_agreement) / (1 - expected_agreement)


class IntervalEstimate(NamedTuple):
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float


def estimate_clustered_mean(clusters: Iterable[Sequence[float]]) -> IntervalEstimate | None:
    """Estimate the mean of values from 0 to 1 that are correlated within each of `clusters`.

    The interval is Clopper-Pearson's at the effective sample size, which is the number of
    independent trials that would have the cluster-robust variance.
    """
    totals = [(math.fsum(values), len(values)) for values in clusters if values]
    if not totals:
        return None
    value_count = sum(size for _, size in totals)
    mean = math.fsum(total for total, _ in totals) / value_count
    squared_error = math.fsum((total - mean * size) ** 2 for total, size in totals)
    # Without any variance to measure, assume that a cluster's values are perfectly correlated.
    effective_size = float(len(totals))
    if squared_error > SCORE_TOLERANCE:
        variance = squared_error * len(totals) / (len(totals) - 1) / value_count**2
        effective_size = min(value_count, mean * (1 - mean) / variance)
    return IntervalEstimate(
        mean, *compute_confidence_interval(mean * effective_size, effective_size)
    )


def estimate_weighted_kappa(
    clusters: Collection[Sequence[tuple[int, int]]],
) -> IntervalEstimate | None:
    """Estimate Cohen's kappa with linear weights, from `clusters` of pairs of grades from 0 to 2.

    The interval is that of the observed disagreement, relative to the disagreement by chance.
    Return None if there are no pairs, or if every grade is the same.
    """
    first_counts = Counter(first for pairs in clusters for first, _ in pairs)
    second_counts = Counter(second for pairs in clusters for _, second in pairs)
    chance_total = sum(
        abs(first - second) / 2 * first_counts[first] * second_counts[second]
        for first, second in product(first_counts, second_counts)
    )
    observed = estimate_clustered_mean(
        [abs(first - second) / 2 for first, second in pairs] for pairs in clusters
    )
    if observed is None or not chance_total:
        return None
    expected = chance_total / first_counts.total() ** 2
    return IntervalEstimate(
        value=1 - observed.value / expected,
        low=max(-1.0, 1 - observed.high / expected),
        high=1 - observed.low / expected,
    )

"""A judge's agreement with people, its intervals and the tests of bias."""

import random

import pytest

from tui_eval.analysis.agreement import GradedItem, GradePair, find_biases, measure_agreement
from tui_eval.analysis.statistics import compute_confidence_interval
from tui_eval.domain.grade import GradeTarget


def build_pair(case, person, judge, model="a"):
    target = GradeTarget(case=case, repeat=1, model=model, reply_hash=f"{case}{model}", item="Good")
    return GradePair(GradedItem(target, case, {model}, [person], [person]), person, judge)


def test_kappa_and_error_rates_match_a_worked_example():
    grades = [(0, 0)] * 3 + [(0, 1), (1, 0), (1, 1), (1, 2)] + [(2, 2)] * 3
    agreement = measure_agreement(build_pair(case, *pair) for case, pair in enumerate(grades))
    # The observed disagreement is 0.15, and that by chance 0.47.
    assert agreement.kappa.value == pytest.approx(1 - 0.15 / 0.47)
    assert agreement.false_pass_rate.value == 1 / 4
    assert agreement.false_fail_rate.value == 1 / 6
    assert agreement.missing_case_count == 20


def test_correlated_replies_do_not_narrow_the_interval():
    pairs = [build_pair(case, case % 2 * 2, 2 if case < 5 else 0) for case in range(20)]
    once, tenfold = measure_agreement(pairs), measure_agreement(pairs * 10)
    assert tenfold.kappa == pytest.approx(once.kappa)
    assert tenfold.false_pass_rate == pytest.approx(once.false_pass_rate)


def test_perfect_agreement_has_an_interval_of_positive_width():
    pairs = [build_pair(case, grade, grade) for case in range(5) for grade in (0, 0, 2)]
    agreement = measure_agreement(pairs)
    assert agreement.false_pass_rate == (0, *compute_confidence_interval(0, 5))
    assert agreement.kappa.low < 0.5 and agreement.kappa.value == 1


def test_intervals_cover_the_true_values_when_errors_cluster_by_case():
    generator = random.Random(1)
    kappa_hit_count = rate_hit_count = 0
    for _ in range(300):
        pairs = []
        for case in range(20):
            error_rate = generator.choice([0, 0, 0, 0.8])
            for _ in range(6):
                person = generator.choice([0, 2])
                judge = 2 - person if generator.random() < error_rate else person
                pairs.append(build_pair(case, person, judge))
        agreement = measure_agreement(pairs)
        kappa_hit_count += agreement.kappa.low <= 0.6 <= agreement.kappa.high
        rate_hit_count += agreement.false_pass_rate.low <= 0.2 <= agreement.false_pass_rate.high
    assert min(kappa_hit_count, rate_hit_count) >= 0.93 * 300


def simulate_biases(seed, is_favoured, case_count=40):
    """Simulate a lenient judge of three models of unequal quality."""
    generator = random.Random(seed)
    pairs, lengths = [], {}
    for case in range(case_count):
        for model, pass_rate in {"a": 0.2, "b": 0.5, "c": 0.8}.items():
            length = lengths[f"{case}{model}"] = generator.randrange(100)
            person = 2 * (generator.random() < pass_rate)
            is_passed = is_favoured(model, length) or generator.random() < 0.3
            pairs.append(build_pair(case, person, 2 if is_passed else person, model))
    return find_biases(pairs, lengths)


def test_lenient_judge_is_rarely_reported_as_biased():
    assert sum(bool(simulate_biases(seed, lambda *_: False)) for seed in range(200)) <= 14


def test_favoured_model_and_length_are_found():
    first, *_ = simulate_biases(1, lambda model, _: model == "a")
    assert first.model == "a" and first.difference > 0
    [bias] = simulate_biases(1, lambda _, length: length > 50)
    assert bias.model is None and bias.difference > 0
    assert simulate_biases(1, lambda model, _: model == "a", case_count=9) is None


def test_errors_of_a_second_person_are_not_reported_as_bias():
    pairs, lengths = [], {}
    for case in range(60):
        grade = lengths[f"{case}a"] = case % 2 * 2
        graded = build_pair(case, grade, grade).graded._replace(grades=[grade, 1])
        pairs += [GradePair(graded, person, grade) for person in graded.grades]
    assert not find_biases(pairs, lengths)

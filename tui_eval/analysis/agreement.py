"""Inter-rater agreement per rubric item, with identical replies counted once.

Agreement between two graders uses their original grades. A judge is measured against people's
grades with rulings applied.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from statistics import correlation, fmean, median
from typing import NamedTuple

from tui_eval.analysis.disputes import ItemReplyKey, iter_in_grading_order
from tui_eval.analysis.grades import list_grades_with_rulings_applied, list_original_grades
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import (
    INVERSE_ALPHA,
    IntervalEstimate,
    compute_agreement_rate,
    compute_cohens_kappa,
    compute_t_test_p_value,
    estimate_clustered_mean,
    estimate_weighted_kappa,
    find_holm_rejections,
)
from tui_eval.domain.grade import (
    RULINGS_GRADER,
    Grader,
    GraderGrades,
    GraderKind,
    GradesByGrader,
    GradeTarget,
)

# The minimum number of disagreements, and of grades other than people's mode, to test a judge.
_MIN_EVIDENCE_COUNT = 3
# The one-sided 5% critical value of the normal distribution.
_CRITICAL_Z = 1.645
# The number of cases that a measurement needs in total, and for each error rate or test of bias.
MIN_CASE_COUNT = 30
MIN_CASES_PER_RATE = 10


@dataclass(frozen=True, kw_only=True)
class Agreement:
    graders: tuple[Grader, Grader]
    # The number of items that both graded.
    item_count: int
    # The fraction of those with equal grades.
    agreement_rate: float
    kappa: float | None


def compute_agreements(run_results: RunResults) -> list[Agreement]:
    """Return an `Agreement` for each pair of graders who graded a common item."""
    by_grader = run_results.grades_by_grader
    if len(by_grader) < 2:
        return []
    items_in_run = {
        (item.text, result.reply_hash)
        for case, result in run_results.iter_gradable()
        for item in case.rubric
    }
    graders = sorted(
        by_grader.keys() - {RULINGS_GRADER},
        key=lambda grader: (grader.kind == GraderKind.JUDGE, grader.name),
    )
    agreements = []
    for first, second in combinations(graders, 2):
        pairs = _pair_grades(by_grader[first], by_grader[second], items=items_in_run)
        if not pairs:
            continue
        agreement = Agreement(
            graders=(first, second),
            item_count=len(pairs),
            agreement_rate=compute_agreement_rate(pairs),
            kappa=compute_cohens_kappa(pairs),
        )
        agreements.append(agreement)
    return agreements


def pair_judge_with_people(
    judge: Grader,
    by_grader: GradesByGrader,
    items: Collection[str],
) -> list[tuple[int, int]]:
    """Return (person, judge) grades of `items`, with rulings applied to the person's."""
    return [
        (by_person[item][reply_hash], grade)
        for by_person in list_grades_with_rulings_applied(by_grader)
        for item, by_reply in by_grader[judge].items()
        if item in items and item in by_person
        for reply_hash, grade in by_reply.items()
        if reply_hash in by_person[item]
    ]


def has_varied_grades(pairs: Sequence[tuple[int, int]]) -> bool:
    """Return whether people's grades in `pairs` vary enough to expose a constant judge."""
    modal_count = max(Counter(person for person, _ in pairs).values(), default=0)
    return len(pairs) - modal_count >= _MIN_EVIDENCE_COUNT


def is_no_better_than_chance(pairs: Sequence[tuple[int, int]]) -> bool:
    """Return whether (person, judge) `pairs` are enough to test a judge, and it fails the test."""
    disagreement_count = sum(person != judge for person, judge in pairs)
    if disagreement_count < _MIN_EVIDENCE_COUNT:
        return False
    by_people, by_judge = zip(*pairs, strict=True)
    if not has_varied_grades(pairs) and disagreement_count <= len(pairs) / 2:
        return False
    if len(set(by_people)) == 1 or len(set(by_judge)) == 1:
        return True
    return correlation(by_people, by_judge) * math.sqrt(len(pairs) - 1) < _CRITICAL_Z


def _pair_grades(
    first: GraderGrades,
    second: GraderGrades,
    *,
    items: set[ItemReplyKey],
) -> list[tuple[int, int]]:
    pairs = []
    for item, first_grades in first.items():
        second_grades = second.get(item, {})
        for reply_hash, grade in first_grades.items():
            if reply_hash in second_grades and (item, reply_hash) in items:
                pairs.append((grade, second_grades[reply_hash]))
    return pairs


# Measuring a judge


class GradedItem(NamedTuple):
    """One rubric item of one distinct reply that a person has graded."""

    target: GradeTarget
    # Identifies the case together with its duplicates: the unit that is sampled independently.
    context_id: str
    # Every model that gave this reply.
    models: set[str]
    # One grade per person, with rulings applied and without.
    grades: list[int]
    original_grades: list[int]


class GradePair(NamedTuple):
    graded: GradedItem
    person: int
    judge: int


@dataclass(frozen=True, kw_only=True)
class JudgeAgreement:
    """A reply fails an item with the grade 0, and passes it with 1 or 2."""

    case_count: int
    kappa: IntervalEstimate | None
    # Of the replies that a person failed, the fraction that the judge passed.
    false_pass_rate: IntervalEstimate | None
    # Of the replies that a person passed, the fraction that the judge failed.
    false_fail_rate: IntervalEstimate | None
    # The number of cases behind the rate that has fewer.
    min_rate_case_count: int

    @property
    def missing_case_count(self) -> int:
        """The estimated number of further cases to grade, at the current ratio of fails."""
        required_for_rates = math.ceil(
            MIN_CASES_PER_RATE * self.case_count / max(1, self.min_rate_case_count)
        )
        return max(0, max(MIN_CASE_COUNT, required_for_rates) - self.case_count)


class Bias(NamedTuple):
    # None stands for the replies that are longer than the median.
    model: str | None
    # The judge's mean grade of these replies minus that of others with the same grade from people.
    difference: float
    p_value: float


def list_graded_items(run_results: RunResults) -> list[GradedItem]:
    """List what people have graded, in an order that does not reveal the models."""
    original_grades = list_original_grades(run_results.grades_by_grader)
    by_key: dict[ItemReplyKey, GradedItem] = {}
    for case, result in iter_in_grading_order(run_results):
        for item in case.rubric:
            key = (item.text, result.reply_hash)
            if key in by_key:
                by_key[key].models.add(result.model)
            elif grades := _list_grades(run_results.human_grades, key):
                target = GradeTarget(
                    case=case.id,
                    repeat=result.repeat,
                    model=result.model,
                    reply_hash=result.reply_hash,
                    item=item.text,
                )
                originals = _list_grades(original_grades, key)
                by_key[key] = GradedItem(target, case.context_id, {result.model}, grades, originals)
    return list(by_key.values())


def _list_grades(graders: Iterable[GraderGrades], key: ItemReplyKey) -> list[int]:
    item, reply_hash = key
    return [grades[item][reply_hash] for grades in graders if reply_hash in grades.get(item, ())]


def list_grade_pairs(graded_items: Iterable[GradedItem], judge: GraderGrades) -> list[GradePair]:
    """Pair each person's grade with that of `judge`, where it has one."""
    return [
        GradePair(graded, person_grade, judge_grade)
        for graded in graded_items
        for judge_grade in _list_grades([judge], (graded.target.item, graded.target.reply_hash))
        for person_grade in graded.grades
    ]


def list_people_pairs(graded_items: Iterable[GradedItem]) -> list[GradePair]:
    """Pair people's original grades, with each person in turn as the judge of the others."""
    return [
        GradePair(graded, first, second)
        for graded in graded_items
        for first, second in permutations(graded.original_grades, 2)
    ]


def measure_agreement(pairs: Iterable[GradePair]) -> JudgeAgreement:
    by_case = defaultdict(list)
    for pair in pairs:
        by_case[pair.graded.context_id].append((pair.person, pair.judge))
    clusters = list(by_case.values())
    false_passes = [[judge > 0 for person, judge in case if person == 0] for case in clusters]
    false_fails = [[judge == 0 for person, judge in case if person > 0] for case in clusters]
    return JudgeAgreement(
        case_count=len(clusters),
        kappa=estimate_weighted_kappa(clusters),
        false_pass_rate=estimate_clustered_mean(false_passes),
        false_fail_rate=estimate_clustered_mean(false_fails),
        min_rate_case_count=min(sum(map(bool, false_passes)), sum(map(bool, false_fails))),
    )


def find_biases(pairs: Sequence[GradePair], length_by_hash: Mapping[str, int]) -> list[Bias] | None:
    """Test each model and the longer replies, and return what is significant by Holm's method.

    Return None if there are too few cases to test any.
    """
    if not pairs:
        return None
    lengths = [length_by_hash[pair.graded.target.reply_hash] for pair in pairs]
    median_length = median(lengths)
    tests = [_test_bias(pairs, [length > median_length for length in lengths], model=None)]
    for model in sorted({model for pair in pairs for model in pair.graded.models}):
        is_member = [model in pair.graded.models for pair in pairs]
        tests.append(_test_bias(pairs, is_member, model=model))
    by_name = {repr(bias.model): bias for bias in tests if bias}
    if not by_name:
        return None
    p_values = {name: bias.p_value for name, bias in by_name.items()}
    return [by_name[name] for name in find_holm_rejections(p_values, alpha=1 / INVERSE_ALPHA)]


def _test_bias(
    pairs: Sequence[GradePair], is_member: Sequence[bool], *, model: str | None
) -> Bias | None:
    """Regress the judge's grade on `is_member`, with a score test that is clustered by case.

    It is stratified by item and by all people's grades. Otherwise a judge that is merely lenient
    would appear to favour the weakest model.
    """
    strata = defaultdict(list)
    for pair, member in zip(pairs, is_member, strict=True):
        strata[pair.graded.target.item, *sorted(pair.graded.grades)].append((pair, member))
    covariance_by_case = defaultdict[str, float](float)
    membership_variance = 0.0
    for stratum in strata.values():
        mean_grade = fmean(pair.judge for pair, _ in stratum)
        member_fraction = fmean(member for _, member in stratum)
        if member_fraction in (0, 1):
            continue
        for pair, member in stratum:
            deviation = member - member_fraction
            covariance_by_case[pair.graded.context_id] += deviation * (pair.judge - mean_grade)
            membership_variance += deviation**2
    covariances = list(covariance_by_case.values())
    if len(covariances) < MIN_CASES_PER_RATE:
        return None
    difference = math.fsum(covariances) / membership_variance
    return Bias(model, difference, compute_t_test_p_value(covariances))

"""Draw random samples of a fully graded run, and measure the error of the corrected estimate."""

import math
import random
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from tui_eval.domain.grade import Grader, GraderKind
from tui_eval.reports.decision.table import DecisionTable

PERSON = Grader("person")
JUDGE = Grader("judge", GraderKind.JUDGE)


class Accuracy(NamedTuple):
    people_rmse: float
    corrected_rmse: float
    half_width: float
    # Of the model whose interval most often misses its true score.
    min_coverage: float
    difference_coverage: float


def simulate_judges(run_results):
    """Return the grades of three poor judges, by name."""
    rng = random.Random(0)
    [grades] = run_results.human_grades
    favourite = run_results.run.model_names[0]
    favourite_hashes = {
        result.reply_hash for _, result in run_results.iter_gradable() if result.model == favourite
    }
    judges = {
        "useless": lambda reply_hash, grade: rng.choice([0, 2]),
        "inverted": lambda reply_hash, grade: 2 - grade,
        "favours a model": lambda reply_hash, grade: 2 if reply_hash in favourite_hashes else grade,
    }
    return {
        name: {
            item: {key: judge(key, grade) for key, grade in sorted(by_hash.items())}
            for item, by_hash in grades.items()
        }
        for name, judge in judges.items()
    }


def draw_table(run_results, judge_grades, *, case_count, rng):
    """Shuffle the cases, and keep people's grades of the first `case_count`."""
    order = rng.sample(run_results.cases, len(run_results.cases))
    hashes = {
        result.reply_hash
        for case in order[:case_count]
        for result in run_results.results_by_case[case.id]
    }
    [grades] = run_results.human_grades
    kept = {item: {key: by_hash[key] for key in hashes} for item, by_hash in grades.items()}
    sampled = replace(
        run_results,
        cases=[replace(case, rank=rank) for rank, case in enumerate(order)],
        grades_by_grader={PERSON: kept, JUDGE: judge_grades},
    )
    return DecisionTable(run_results=sampled, notes=[], judges={JUDGE: ()}, ordered_hashes=hashes)


def measure_accuracy(run_results, judge_grades, *, case_count, draw_count):
    rng = random.Random(case_count)
    truth = {model: fmean(scores.values()) for model, scores in run_results.scores.items()}
    people_errors, corrected_errors, half_widths, covered_differences = [], [], [], []
    covered_counts = dict.fromkeys(truth, 0)
    for _ in range(draw_count):
        table = draw_table(run_results, judge_grades, case_count=case_count, rng=rng)
        estimates = table.estimates
        for model, score in estimates.scores.items():
            people_errors.append(fmean(table.run_results.scores[model].values()) - truth[model])
            corrected_errors.append(score.value - truth[model])
            half_widths.append((score.high - score.low) / 2)
            covered_counts[model] += score.low <= truth[model] <= score.high
        for model, difference in estimates.differences.items():
            true_difference = truth[model] - truth[estimates.leader]
            covered_differences.append(difference.low <= true_difference <= difference.high)
    return Accuracy(
        people_rmse=math.sqrt(fmean(error**2 for error in people_errors)),
        corrected_rmse=math.sqrt(fmean(error**2 for error in corrected_errors)),
        half_width=fmean(half_widths),
        min_coverage=min(covered_counts.values()) / draw_count,
        difference_coverage=fmean(covered_differences),
    )

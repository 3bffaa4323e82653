"""The suite's `min_score` and `must_pass` rules."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tui_eval.analysis.bounds import (
    average_by_observation,
    compute_mean_bounds,
    format_score_bounds,
)
from tui_eval.analysis.comparison.case_scores import CaseScorer, ModelRun, build_case_score
from tui_eval.analysis.gate.status import GateStatus
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import SCORE_TOLERANCE
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.reply import Status
from tui_eval.domain.suite import GateRules, Run
from tui_eval.domain.text import format_count


class RuleViolation(NamedTuple):
    """A rule of the suite that is violated, or is not shown to hold."""

    # REGRESSION if it is known to be violated, or else the reason why that is inconclusive.
    status: GateStatus
    text: str


def has_rule(case: CaseSummary, rules: GateRules) -> bool:
    return case.report_row in rules.min_score or not set(case.selector_names).isdisjoint(
        rules.must_pass
    )


def list_untested_rules(run_results: RunResults) -> list[str]:
    """Return the names in `min_score` and `must_pass` that select no case of the run."""
    rules = run_results.run.settings.gate
    untested = dict.fromkeys([*rules.min_score, *rules.must_pass])
    if not untested:
        return []
    cases = [*run_results.cases, *run_results.hidden_cases]
    names = {name for case in cases for name in case.selector_names}
    return [name for name in untested if name not in names]


def find_violations_by_model(run_results: RunResults) -> dict[str, RuleViolation]:
    """Return the worst violation of each model, by checks and people's grades.

    A rule about cases that the run lacks is ignored, since it does not distinguish the models.
    """
    run = run_results.run
    rules = run.settings.gate
    if not (rules.min_score or rules.must_pass):
        return {}
    for case in run_results.hidden_cases:
        if has_rule(case, rules):
            text = f"{case.report_row} has a rule, and you have not finished grading it"
            return dict.fromkeys(run.model_names, RuleViolation(GateStatus.NEEDS_GRADING, text))

    scorer = CaseScorer([run_results])
    violations: dict[str, RuleViolation] = {}
    for model in run.model_names:
        for violation in list_rule_violations(ModelRun(run_results, model), scorer):
            if violation.status != GateStatus.CASES_GONE:
                violations.setdefault(model, violation)
    return violations


def list_rule_violations(model_run: ModelRun, scorer: CaseScorer) -> list[RuleViolation]:
    """Return the violations of the suite's rules, with the certain ones first."""
    rules = model_run.run.settings.gate
    violations: list[RuleViolation] = []
    for group, minimum in rules.min_score.items():
        violations += _check_min_score(model_run, group, minimum, scorer)

    for name in rules.must_pass:
        cases = [case for case in model_run.run_results.cases if name in case.selector_names]
        if not _has_all_cases(model_run.run, name, cases):
            text = f"{name} must always pass, but is not all in this run"
            violations.append(RuleViolation(GateStatus.CASES_GONE, text))
        for case in cases:
            violations += _check_must_pass(model_run, case, scorer)
    return sorted(violations, key=lambda violation: violation.status != GateStatus.REGRESSION)


def _has_all_cases(run: Run, name: str, cases: Sequence[CaseSummary]) -> bool:
    """Return whether `cases` are certainly all that `name` selects, despite any `--case`."""
    if not cases:
        return False
    selected_names = run.options.cases
    return not selected_names or name in selected_names or all(case.id == name for case in cases)


def _check_min_score(
    model_run: ModelRun, group: str, minimum: float, scorer: CaseScorer
) -> Iterator[RuleViolation]:
    rule = f"{group} must score at least {minimum:g}"
    cases = model_run.run_results.cases_by_report_row.get(group, [])
    if not _has_all_cases(model_run.run, group, cases):
        yield RuleViolation(GateStatus.CASES_GONE, f"{rule}, but is not all in this run")
        return

    case_scores = [build_case_score(model_run, case, scorer.get_grade_range) for case in cases]
    means = [case_score.mean for case_score in case_scores]
    score = compute_mean_bounds(average_by_observation(cases, means))
    if score.low >= minimum - SCORE_TOLERANCE:
        return
    graders_of_unknown_scores = [
        scorer.find_people(case.rubric, reply_hash)
        for case, case_score in zip(cases, case_scores, strict=True)
        for reply_hash in case_score.list_ungraded()
    ]
    if score.high < minimum - SCORE_TOLERANCE:
        status = GateStatus.REGRESSION
    elif not all(graders_of_unknown_scores):
        status = GateStatus.NEEDS_GRADING
    elif graders_of_unknown_scores:
        status = GateStatus.NEEDS_RULING
    else:
        status = GateStatus.OUTAGE
    yield RuleViolation(status, f"{rule}, but scores {format_score_bounds(score)}")


def _check_must_pass(
    model_run: ModelRun, case: CaseSummary, scorer: CaseScorer
) -> Iterator[RuleViolation]:
    failure_count = 0
    may_have_failed = False
    answered = model_run.list_answered(case)
    for result in answered:
        if result.status == Status.FAIL:
            failure_count += 1
        elif case.rubric:
            grade = scorer.get_grade_range(case.rubric, result.reply_hash)
            if grade.high == 0 or scorer.find_people(case.rubric, result.reply_hash, grade=0):
                failure_count += 1
            elif grade.low == 0:
                may_have_failed = True

    calls = model_run.count_calls(case) or 1
    lost = calls - len(answered)
    rule = f"{case.id} must always pass"
    if failure_count:
        failure_count_text = format_count(failure_count, "time")
        yield RuleViolation(GateStatus.REGRESSION, f"{rule}, but failed {failure_count_text}")
    elif lost:
        repeats = format_count(calls, "repeat")
        yield RuleViolation(GateStatus.OUTAGE, f"{rule}, but lost {lost:,} of {repeats}")
    elif may_have_failed:
        yield RuleViolation(GateStatus.NEEDS_GRADING, f"{rule}, but has an ungraded reply")

"""Caveats of a decision table: missing data, reused data, and effects of the harness."""

from collections.abc import Iterator
from itertools import chain

from tui_eval.analysis.grades import compute_grade_or_critical_zero
from tui_eval.analysis.scores import RunResults, ScoredReply
from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import GraderKind
from tui_eval.domain.suite import RunSource
from tui_eval.domain.text import format_count, join_truncated
from tui_eval.providers.pricing.prices import uses_list_price
from tui_eval.reports.decision.estimates import describe_estimates
from tui_eval.reports.decision.headline import describe_truncated_replies
from tui_eval.reports.decision.table import DecisionTable

_MIN_AGREEMENT = 2 / 3


def format_hidden_notice(run_results: RunResults) -> str:
    hidden = format_count(len(run_results.hidden_cases), "case")
    return (
        f"These results exclude {hidden} that you have not finished grading. "
        "Press r to include them."
    )


def iter_caveats(table: DecisionTable) -> Iterator[str]:
    if table.run.source == RunSource.DEMO:
        yield "The replies and latencies are recordings, and the prices are examples."
    yield from _describe_missing_grades(table)
    yield from describe_estimates(table)
    yield from _describe_partial_graders(table.run_results)
    yield from _describe_uneven_repeats(table)
    yield from _describe_disagreements(table)
    yield from _describe_rulings(table)
    if table.missing_call_count:
        yield f"Unfinished: {format_count(table.missing_call_count, 'call')} not made yet."
    for model, total in table.summaries_by_model.items():
        has_all_cases = not table.run_results.hidden_cases
        planned = table.run.planned_by_model[model] if has_all_cases else len(total.results)
        yield from _describe_unknown_scores(total, planned=planned)
    yield from _describe_harness_effects(table)
    yield from _describe_costs(table)

    copies = list(table.run_results.canonical_case_ids)
    if copies:
        yield f"Identical to an earlier case, and counted as one with it: {join_truncated(copies)}."
    results = chain.from_iterable(total.results for total in table.summaries_by_model.values())
    if reused := len([result for result in results if result.reused_from is not None]):
        replies = format_count(reused, "reply", "replies")
        yield f"Reused from an earlier run, with their original latency and cost: {replies}."
    if table.other_run_grade_count:
        grades = format_count(table.other_run_grade_count, "grade")
        yield f"Carried from identical replies in other runs: {grades}."


def _describe_harness_effects(table: DecisionTable) -> Iterator[str]:
    totals = table.summaries_by_model.values()
    if truncated := [
        describe_truncated_replies(total) for total in totals if total.truncated_count
    ]:
        yield f"Truncated at the token cap: {join_truncated(truncated)}."
    if retried := [total.model for total in totals if total.retry_count]:
        yield (
            f"Needed retries, so never ranked as faster: {join_truncated(retried)}. "
            "Latency covers only the attempts that succeeded."
        )
    if cached := [total.model for total in totals if total.usage.has_repeat_cache_hits]:
        yield (
            f"Repeats hit the prompt cache of {join_truncated(cached)}. "
            "Cost per call and latency exclude those hits. The total cost is what was spent."
        )


def _describe_partial_graders(run_results: RunResults) -> Iterator[str]:
    if len(run_results.human_grades) < 2:
        return
    if run_results.incomparable_cases:
        cases = format_count(len(run_results.incomparable_cases), "case")
        yield (
            f"In {cases}, no one person graded every model's reply. A stricter grader would look "
            "like a worse model, so those grades support no pick or claim."
        )
    partial_count = sum(
        any(_has_omitted_grades(reply, case, run_results) for reply in run_results.scored[case.id])
        for case in run_results.cases
    )
    if partial_count:
        cases = format_count(partial_count, "case")
        yield f"In {cases}, only the people who graded every model's reply count."


def _has_omitted_grades(reply: ScoredReply, case: CaseSummary, run_results: RunResults) -> bool:
    if not reply.grades_of_graders_of_all_models or len(
        reply.grades_of_graders_of_all_models
    ) == len(run_results.human_grades):
        return False
    grades = [
        compute_grade_or_critical_zero(case.rubric, reply.result.reply_hash, grader_grades)
        for grader_grades in run_results.human_grades
    ]
    return len(grades) - grades.count(None) > len(reply.grades_of_graders_of_all_models)


def _describe_costs(table: DecisionTable) -> Iterator[str]:
    list_priced = []
    for model in table.run.models:
        total = table.summaries_by_model.get(model.name)
        if total is None or total.usage.cost_per_reply is None:
            continue
        if uses_list_price(model):
            list_priced.append(model.name)
        if total.usage.unknown_cost_count:
            replies = format_count(total.usage.unknown_cost_count, "reply", "replies")
            yield f"{model.name} has {replies} of unknown cost, which its mean cost excludes."
    if list_priced:
        yield f"At list prices from genai-prices, as of the run: {join_truncated(list_priced)}."


def _describe_missing_grades(table: DecisionTable) -> Iterator[str]:
    if table.graded_count == table.gradable_count:
        return
    if not table.ungraded_count:
        replies = format_count(table.gradable_count - table.graded_count, "reply", "replies")
        yield f"Scored 0 for a failed check, without a grade: {replies}."
        return
    if not table.graded_count:
        replies = format_count(table.ungraded_count, "reply", "replies")
        yield f"Not graded yet: {replies}. Any score here comes from checks alone."
        return
    yield f"Partly graded: {table.graded_count:,} of {table.gradable_count:,} replies have a grade."
    totals = table.summaries_by_model.values()
    if any(total.skipped_in_grading_count for total in totals):
        yield (
            "Grading skipped some cases, such as those with identical replies, so the scores "
            "are from a biased sample. The intervals allow for that."
        )
    elif len({total.score.case_count for total in totals if total.score}) > 1:
        yield "The models' scores are over different cases, so they are not comparable."


def _describe_uneven_repeats(table: DecisionTable) -> Iterator[str]:
    if any(total.missing_imported_case_count for total in table.summaries_by_model.values()):
        return
    planned = table.run.planned_by_model
    if len(set(planned.values())) < 2:
        return
    min_repeats_model = min(planned, key=planned.__getitem__)
    max_repeats_model = max(planned, key=planned.__getitem__)
    replies = format_count(planned[min_repeats_model], "reply", "replies")
    yield (
        f"The models have different numbers of repeats: {min_repeats_model} has {replies} and "
        f"{max_repeats_model} has {planned[max_repeats_model]:,}. Each case counts once for both."
    )


def _describe_rulings(table: DecisionTable) -> Iterator[str]:
    ruled = [dispute for dispute in table.disputes if dispute.is_ruled]
    if not ruled:
        return
    disputes = format_count(len(table.disputes), "disagreement")
    yield f"Settled by a ruling, which counts in place of the mean: {len(ruled):,} of {disputes}."
    regraded = [dispute for dispute in ruled if dispute.is_open]
    if regraded:
        rulings = format_count(len(regraded), "ruling still counts", "rulings still count")
        yield f"{rulings}, though a grade has changed since."


def _describe_disagreements(table: DecisionTable) -> Iterator[str]:
    if all(dispute.is_ruled for dispute in table.disputes):
        return
    for pair in table.agreements:
        are_people = all(grader.kind == GraderKind.PERSON for grader in pair.graders)
        if are_people and pair.agreement_rate < _MIN_AGREEMENT:
            names = " and ".join(grader.name for grader in pair.graders)
            rate = pair.agreement_rate
            yield f"{names} agree on only {rate:.0%} of their grades, which are averaged."
            return


def _describe_unknown_scores(total: ModelSummary, *, planned: int) -> Iterator[str]:
    counts = []
    if total.error_count:
        counts.append(format_count(total.error_count, "failed call"))
    if total.crashed_check_count:
        counts.append(format_count(total.crashed_check_count, "crashed check"))
    if counts:
        yield (
            f"{total.model}: {' and '.join(counts)} of {planned:,}. "
            "Its score excludes them, and its interval allows for any score on them."
        )
    if total.missing_imported_case_count:
        yield (
            f"{total.model} has no reply to "
            f"{format_count(total.missing_imported_case_count, 'case')}. "
            "Its interval allows for any score there."
        )

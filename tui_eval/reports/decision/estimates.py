"""The corrected estimates in the first table, its caveats and the JSON export."""

from collections.abc import Iterator

from tui_eval.analysis.corrected_estimate import (
    MIN_JUDGED_FRACTION,
    MIN_SAMPLE_CASE_COUNT,
    CorrectedEstimates,
)
from tui_eval.domain.text import Json, format_count
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import format_interval, format_score

ESTIMATE_HEADINGS = ("estimate (95%)", "estimate vs leader")


def format_estimate_cells(estimates: CorrectedEstimates, model: str) -> list[str]:
    """Return the cells of `model` under `ESTIMATE_HEADINGS`."""
    score = estimates.scores[model]
    difference = "leader"
    if model != estimates.leader:
        value, low, high, _ = estimates.differences[model]
        difference = f"{value:+z.2f} ({low:+z.2f} to {high:+z.2f})"
    return [f"{format_score(score)} ({format_interval(score)})", difference]


def describe_estimates(table: DecisionTable) -> Iterator[str]:
    """Say what the estimates rest on, or why a judged run has none."""
    if not table.judges:
        return
    full_table = table.full_table or table
    estimates = full_table.estimates
    if estimates is None:
        if full_table.ungraded_count and table.run.case_count > MIN_SAMPLE_CASE_COUNT:
            yield _explain_missing_estimates(full_table)
        return
    if table.full_table:
        yield "Press r for the judge's corrected estimates, which cover the excluded cases too."
        return
    judge = table.get_grader_name(estimates.judge)
    if len(table.judges) > 1:
        judge += ", the newest judge that covers this run"
    sample = format_count(estimates.sample_case_count, "random case")
    yield (
        f"The estimates are for every case: the grades of {judge}, corrected by people's grades "
        f"of {sample}. The pick rests on people's grades alone."
    )
    if table.imported_hashes:
        yield "Those grades include a file's, whose cases are assumed to be a random sample."
    if estimates.has_skipped_replies:
        yield "Grading skipped some of those cases. The estimates' intervals allow any grade there."
    if estimates.has_lost_replies:
        yield "An estimate counts a lost or missing reply as 0, and its interval allows any score."


def _explain_missing_estimates(table: DecisionTable) -> str:
    if table.covering_judge is None:
        return (
            f"No corrected estimate: no judge has graded {MIN_JUDGED_FRACTION:.0%} of the replies."
        )
    return (
        f"No corrected estimate: it needs people's grades of {MIN_SAMPLE_CASE_COUNT} random cases. "
        "Grade in the app's order, without --until-decided."
    )


def serialize_estimate(table: DecisionTable, model: str) -> Json | None:
    estimates = table.estimates
    if estimates is None:
        return None
    score = estimates.scores[model]
    against_leader = None
    if difference := estimates.differences.get(model):
        against_leader = {
            "leader": estimates.leader,
            "difference": difference.value,
            "interval": [difference.low, difference.high],
        }
    return {
        "score": score.value,
        "interval": [score.low, score.high],
        "judge": table.get_grader_name(estimates.judge),
        "sample_cases": estimates.sample_case_count,
        "against_leader": against_leader,
    }

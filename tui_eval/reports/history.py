"""The history of a suite's runs: scores, latencies and changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tui_eval.analysis.comparison.pairing import pair_cases
from tui_eval.analysis.gate.status import GateStatus
from tui_eval.analysis.random_sample import MAX_SKIPPED_FRACTION
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import compute_mean
from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.suite import Run, RunSource
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.grading.blinding import Blinding
from tui_eval.reports.comparison import suite_changes
from tui_eval.reports.comparison.changed_cases import get_question
from tui_eval.reports.decision.headline import truncate_to_minute
from tui_eval.reports.load import load_results
from tui_eval.reports.number_formatting import format_seconds, format_two_decimals
from tui_eval.reports.sections import Cell, Row, Section, build_section
from tui_eval.reports.text_style import TextStyle
from tui_eval.storage import grades, runs, stored_cases
from tui_eval.storage.baselines import load_baselines
from tui_eval.storage.database import Store

# Excludes the full block, which would touch the row above.
_SPARKLINE_BLOCKS = "▁▂▃▄▅▆▇"
_NO_VALUE = "·"
_MAX_QUESTION_LENGTH = 56
_PARTIAL_LEGEND = "* On part of the replies: the rest failed, were not run or are not graded."
_SYMBOL_BY_GATE_STATUS = {
    GateStatus.STABLE: Cell("✓", TextStyle.GOOD),
    GateStatus.IMPROVED: Cell("↑", TextStyle.GOOD),
    GateStatus.DRIFT: Cell("↓", TextStyle.WARNING),
    GateStatus.REGRESSION: Cell("✗", TextStyle.BAD),
}
_INCONCLUSIVE_SYMBOL = Cell("?", TextStyle.DIM)


class TrendPoint(NamedTuple):
    """One model's metrics in one run."""

    score: float | None
    latency: float | None
    # Whether any reply is missing, lost or ungraded.
    is_partial: bool


_NOT_IN_RUN = TrendPoint(score=None, latency=None, is_partial=False)


class _SuiteVersion(NamedTuple):
    """The suite as stored by one run."""

    run: Run
    rows: list[CaseSummary]


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """One run in a suite's history."""

    run: Run
    # By model.
    points: dict[str, TrendPoint]
    # The models for which this run is the accepted baseline.
    baseline_models: list[str]
    annotation: str
    # A summary of the changes since the previous run. For an ask, its question.
    change_summary: str
    # Whether the metrics exclude cases that the grader has not finished.
    has_hidden_cases: bool


class GateResult(NamedTuple):
    """The result of `tui-eval gate RUN`, which compares with the currently accepted baselines."""

    status: GateStatus
    status_by_model: dict[str, GateStatus]
    # The reason why `status` is inconclusive, if it is.
    reason: str


class PreloadedRun(NamedTuple):
    """A run that is already loaded and scored."""

    cases: list[CaseSummary]
    # The results without the cases that are hidden from the grader.
    visible: RunResults


def load_history(
    store: Store,
    suite: str,
    preloaded: PreloadedRun | None = None,
    blinding: Blinding | None = None,
) -> list[HistoryEntry]:
    """Load the history of `suite`, oldest run first."""

    def load_run(run: Run) -> PreloadedRun:
        if preloaded and preloaded.visible.run.id == run.id:
            return preloaded
        all_results = load_results(store, run)
        visible = blinding.get_visible_part(all_results) if blinding else all_results
        return PreloadedRun(cases=all_results.cases, visible=visible)

    entries = []
    previous = None
    with store.begin_snapshot():
        baseline_run_ids = load_baselines(store, suite)
        # Asks belong to no suite, and have a separate history.
        run_ids = runs.list_run_ids(store, suite) or runs.list_run_ids(store, suite, RunSource.ASK)
        for run_id in run_ids:
            run = runs.get_run(store, run_id)
            rows, visible = load_run(run)
            current = _SuiteVersion(run=run, rows=rows)
            entry = _build_entry(
                store,
                run,
                visible,
                baseline_models=[model for model, id_ in baseline_run_ids.items() if id_ == run_id],
                change_summary=_summarize_run_changes(store, old=previous, new=current),
            )
            entries.append(entry)
            previous = current
            # Free these results before the next run is loaded, to limit peak memory.
            del visible
    return entries


def _summarize_run_changes(store: Store, *, old: _SuiteVersion | None, new: _SuiteVersion) -> str:
    if new.run.source == RunSource.ASK:
        questions = " ".join(map(get_question, stored_cases.iter_cases(store, new.run.id)))
        return format_one_line(questions, _MAX_QUESTION_LENGTH)
    if old is None:
        return ""
    pairing = pair_cases(old=old.rows, new=new.rows)
    diff = suite_changes.load_suite_diff(store, pairing, old=old.run, new=new.run)
    changes = suite_changes.list_all_changes(diff)
    return suite_changes.summarize_changes(changes, old=old.run, new=new.run, pairing=pairing)


def _build_entry(
    store: Store,
    run: Run,
    run_results: RunResults,
    *,
    baseline_models: list[str],
    change_summary: str,
) -> HistoryEntry:
    """Build an entry. `run` is passed separately, since the label in `run_results` may be stale."""
    points = {}
    errors = 0
    for model in run.model_names:
        total = ModelSummary(run_results, cases=run_results.cases, model=model)
        scores = run_results.average_duplicate_scores(run_results.scores[model])
        # Grades carry over only to unchanged replies, whose mean would hide a regression.
        skipped_count = total.skipped_in_grading_count
        has_gaps = skipped_count > MAX_SKIPPED_FRACTION * (skipped_count + len(scores))
        is_biased = has_gaps and grades.count_grades_from_other_runs(store, run.id) > 0
        points[model] = TrendPoint(
            score=None if is_biased else compute_mean(scores.values()),
            latency=total.usage.median_latency,
            is_partial=_is_partial(run, total),
        )
        errors += total.error_count

    annotations = []
    if baseline_models:
        annotations.append("baseline")
    if run.source != RunSource.RUN:
        annotations.append(run.source)
    if errors:
        annotations.append(format_count(errors, "error"))
    return HistoryEntry(
        run=run,
        points=points,
        baseline_models=baseline_models,
        annotation=", ".join(annotations),
        change_summary=change_summary,
        has_hidden_cases=bool(run_results.hidden_cases),
    )


def _is_partial(run: Run, total: ModelSummary) -> bool:
    if run.options.cases or total.missing_imported_case_count:
        return True
    received_count = len(total.results) - total.lost_count
    return (
        received_count < run.planned_by_model[total.model]
        or total.graded_count < total.gradable_count
    )


def find_baselines(entries: Sequence[HistoryEntry]) -> dict[str, HistoryEntry]:
    return {model: entry for entry in entries for model in entry.baseline_models}


def list_gate_baselines(
    entry: HistoryEntry, baselines: Mapping[str, HistoryEntry]
) -> list[HistoryEntry]:
    """List the baselines of `entry`'s models, or all of them if none of its models has one."""
    own = [baselines[model] for model in entry.points if model in baselines]
    by_run_id = {baseline.run.id: baseline for baseline in own or baselines.values()}
    return [by_run_id[run_id] for run_id in sorted(by_run_id)]


def explain_missing_gate(entry: HistoryEntry, baselines: Mapping[str, HistoryEntry]) -> str:
    """Return why History shows no gate result for `entry`, or "" if it shows one."""
    compared = list_gate_baselines(entry, baselines)
    if not compared:
        return "no baseline has been accepted"
    # The baseline that was accepted when `entry` ran is not stored.
    if entry.run.id < compared[-1].run.id:
        return f"it is older than the baseline, run {compared[-1].run.id}"
    # The gate reads every case, so its result would unblind the hidden ones.
    if any(other.has_hidden_cases for other in [entry, *compared]):
        return "press r to include the cases that you have not finished grading"
    return ""


def format_gate_status(status: GateStatus) -> Cell:
    """Format `status` as a one-character symbol, followed by its name."""
    symbol = _SYMBOL_BY_GATE_STATUS.get(status, _INCONCLUSIVE_SYMBOL)
    return Cell(f"{symbol.text} {status}", symbol.style)


def add_gate_column(
    runs_section: Section,
    entries: Sequence[HistoryEntry],
    gates: Mapping[int, GateResult],
    *,
    width: int,
) -> Section:
    """Insert a column of `gates` after the run's id. A longer status than `width` is its symbol."""

    def build_row(index: int) -> Row:
        run_id, *others = runs_section.build_row(index)
        entry = entries[-1 - index]
        gate = gates.get(entry.run.id)
        cell = format_gate_status(gate.status) if gate else Cell("")
        if entry.baseline_models and (gate is None or gate.status.passes):
            cell = Cell("◆ baseline", TextStyle.ACCENT)
        if len(cell.text) > width:
            cell = Cell(cell.text[0], cell.style)
        return [run_id, cell, *others]

    run_heading, *headings = runs_section.columns
    columns = [run_heading, "gate".ljust(width), *headings]
    return replace(runs_section, columns=columns, build_row=build_row)


def list_models(entries: Sequence[HistoryEntry]) -> list[str]:
    """List the models of `entries`, starting with those of the newest run."""
    return list(dict.fromkeys(model for entry in reversed(entries) for model in entry.points))


def build_runs_section(entries: Sequence[HistoryEntry], *, with_time: bool = True) -> Section:
    """Build the table of runs, newest first."""
    newest_first = entries[::-1]
    columns = [("run", [str(entry.run.id) for entry in newest_first])]
    if any(labels := [entry.run.label for entry in newest_first]):
        columns.append(("label", labels))
    if any(changes := [entry.change_summary for entry in newest_first]):
        is_ask_history = entries[0].run.source == RunSource.ASK
        columns.append(("question" if is_ask_history else "what changed", changes))
    if with_time:
        times = [truncate_to_minute(entry.run.started_at) for entry in newest_first]
        columns.append(("started (UTC)", times))
    legend = ""
    for model in list_models(entries):
        scores = [format_trend_score(entry.points.get(model)) for entry in newest_first]
        columns.append((model, scores))
        if any(score.endswith("*") for score in scores):
            legend = _PARTIAL_LEGEND
    columns.append(("", [entry.annotation for entry in newest_first]))

    headings, cells = zip(*columns, strict=True)
    rows = [list(row) for row in zip(*cells, strict=True)]
    return build_section(rows, title="Runs", columns=list(headings), legend=legend)


def format_trend_score(point: TrendPoint | None) -> str:
    if point is None:
        return ""
    if point.is_partial and point.score is not None:
        return f"{format_two_decimals(point.score)}*"
    return format_two_decimals(point.score)


def build_trend_section(entries: Sequence[HistoryEntry], max_runs: int) -> Section:
    """Build sparklines of each model's score and latency over the last `max_runs` runs."""
    shown = entries[-max_runs:]
    rows = [_build_trend_row(model, shown) for model in list_models(shown)]
    title = "Trend"
    if len(shown) < len(entries):
        title = f"Trend over the last {len(shown)} runs"
    columns = ["model", "score, 0 to 1", "median latency, s"]
    return build_section(rows, title=title, columns=columns)


def _build_trend_row(model: str, entries: Sequence[HistoryEntry]) -> Row:
    points = [entry.points.get(model, _NOT_IN_RUN) for entry in entries]
    latest = next(point for point in reversed(points) if point is not _NOT_IN_RUN)
    scores = [point.score for point in points]
    score_chart = _render_sparkline(scores, max_value=1)
    latency_chart = render_latency_sparkline(model, entries)
    return [
        model,
        f"{score_chart} {format_two_decimals(latest.score)}",
        f"{latency_chart} {format_seconds(latest.latency)}",
    ]


def render_latency_sparkline(model: str, entries: Sequence[HistoryEntry]) -> str:
    latencies = [entry.points.get(model, _NOT_IN_RUN).latency for entry in entries]
    max_latency = max(latency or 0 for latency in latencies)
    return _render_sparkline(latencies, max_value=max_latency or 1)


def _render_sparkline(values: Sequence[float | None], *, max_value: float) -> str:
    max_height = len(_SPARKLINE_BLOCKS) - 1
    return "".join(
        _NO_VALUE if value is None else _SPARKLINE_BLOCKS[round(value / max_value * max_height)]
        for value in values
    )

"""Select runs and their baselines, evaluate the gate on them, and accept a new baseline."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tui_eval.analysis.comparison.case_scores import ModelRun
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Run, RunSource
from tui_eval.reports.gate.baselines import (
    Baselines,
    build_given_baselines,
    build_model_baseline,
    explain_invalid_baseline,
    load_accepted_baselines,
)
from tui_eval.reports.gate.findings import GateJudging, find_changes
from tui_eval.reports.gate.fresh_runs import (
    MissingRun,
    build_missing_run,
    find_fresh_runs,
    iter_gateable_runs,
)
from tui_eval.reports.gate.report import GateReport
from tui_eval.reports.load import load_results, load_table
from tui_eval.storage import runs, stored_cases
from tui_eval.storage.baselines import load_baselines, set_baseline
from tui_eval.storage.database import Store


@dataclass(frozen=True, kw_only=True)
class GateRequest:
    """If `baseline` and `against` are None, runs are compared with their accepted baselines."""

    baseline: RunResults | None = None
    baseline_file: Path | None = None
    against: str | None = None
    # Set if the judge was called for this gate.
    judging: GateJudging | None = None


@dataclass(frozen=True, kw_only=True)
class AcceptedBaseline:
    # The models that had a baseline, and are not in the accepted run.
    dropped_models: list[str]
    lost_count: int
    has_ungraded: bool


class InvalidBaselineError(InputError):
    """The run is not eligible to be a baseline."""


def accept_baseline(store: Store, run: Run) -> AcceptedBaseline:
    table = load_table(store, run)
    if reason := explain_invalid_baseline(table):
        raise InvalidBaselineError(f"Run {run.id} cannot be the baseline: {reason}")
    previous_models = set(load_baselines(store, run.suite))
    set_baseline(store, run)
    return AcceptedBaseline(
        dropped_models=sorted(previous_models - set(load_baselines(store, run.suite))),
        lost_count=sum(total.lost_count for total in table.summaries_by_model.values()),
        has_ungraded=bool(table.ungraded_count),
    )


def load_gate_request(
    store: Store, *, baseline: int | Path | None, against: str | None
) -> GateRequest:
    """Load `baseline`, which is a run id or the path of an export."""
    if baseline is None:
        return GateRequest(against=against)
    if isinstance(baseline, int):
        return GateRequest(baseline=load_results(store, runs.get_run(store, baseline)))

    from tui_eval.importers.staging import stage_files

    with stage_files(baseline) as staged_file:
        results = load_results(staged_file.scratch, staged_file.run)
    return GateRequest(baseline=results, baseline_file=baseline)


def evaluate_run(store: Store, run: Run, request: GateRequest) -> GateReport:
    if run.source == RunSource.ASK:
        raise InputError(f"run {run.id} is an ask, and the gate takes only the runs of a suite.")
    run_results = load_results(store, run)
    if request.baseline:
        baselines = build_given_baselines(request.baseline, file=request.baseline_file)
    elif request.against:
        baselines = build_model_baseline(run_results, request.against)
    else:
        baselines = load_accepted_baselines(store, run_results)
    findings = find_changes(store, run_results, baselines=baselines, judging=request.judging)
    return GateReport(
        run_results=run_results, baselines=baselines, findings=findings, judging=request.judging
    )


def evaluate_fresh_runs(
    store: Store,
    request: GateRequest,
    *,
    suite: str | None,
    now: datetime,
) -> list[GateReport | MissingRun]:
    """Evaluate the fresh runs that match `request`. The result is never empty."""
    fresh = find_fresh_runs(store, suite=suite, now=now)
    baseline = request.baseline
    if baseline:
        selected = _filter_by_baseline_suite(
            store, fresh.runs, baseline=baseline, file=request.baseline_file
        )
        missing = [run for run in fresh.failed_starts if _is_same_suite(store, run.suite, baseline)]
    elif request.against:
        selected = [run for run in fresh.runs if _has_model_and_rival(run, request.against)]
        missing = fresh.failed_starts
    else:
        selected = fresh.runs
        missing = fresh.failed_starts + fresh.overdue

    if selected or missing:
        reports = [evaluate_run(store, run, request) for run in selected]
        return [*reports, *missing]
    # No run matches `request`. The latest run's report gives the reason, unless a later start
    # failed.
    if fresh.failed_starts:
        return list(fresh.failed_starts)
    if fresh.runs:
        return [evaluate_run(store, fresh.runs[-1], request)]
    return [build_missing_run(suite)]


def _has_model_and_rival(run: Run, model: str) -> bool:
    return model in run.model_names and len(run.models) > 1


def _filter_by_baseline_suite(
    store: Store,
    candidates: list[Run],
    *,
    baseline: RunResults,
    file: Path | None,
) -> list[Run]:
    """Return the `candidates` that belong to the suite of `baseline`."""
    selected = [run for run in candidates if _is_same_suite(store, run.suite, baseline)]
    if len(selected) <= 1:
        return selected
    # The baseline may itself be a fresh run of the same cases under another suite name.
    baselines = build_given_baselines(baseline, file=file)
    return [run for run in selected if not _is_own_baseline(store, run, baselines)]


def _is_same_suite(store: Store, suite: str | None, baseline: RunResults) -> bool:
    """Match by name or by shared cases, since the suite may have been renamed.

    An unknown `suite` matches.
    """
    if suite is None or suite == baseline.run.suite:
        return True
    latest = next(iter_gateable_runs(store, suite), None)
    if latest is None:
        return True
    baseline_inputs = {case.input_id for case in baseline.cases}
    suite_inputs = {case.input_id for case in stored_cases.load_case_rows(store, latest.id)}
    shared = baseline_inputs & suite_inputs
    return len(shared) >= len(baseline_inputs) / 2


def _is_own_baseline(store: Store, run: Run, baselines: Baselines) -> bool:
    run_results = load_results(store, run)
    model_runs = [ModelRun(run_results, model) for model in run.model_names]
    return any(baselines.is_own_baseline(model_run) for model_run in model_runs)

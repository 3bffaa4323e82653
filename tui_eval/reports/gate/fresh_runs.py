"""Select the runs to gate when none is named, and find the suites whose run is missing.

An older run never substitutes for a missing one. Demo runs and imported exports are never fresh.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tui_eval.analysis.comparison.run_identity import is_imported_export
from tui_eval.analysis.gate.status import GateStatus
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.suite import Run, RunSource
from tui_eval.domain.text import join_truncated
from tui_eval.reports.decision.headline import truncate_to_minute
from tui_eval.storage import runs
from tui_eval.storage.baselines import load_baselines
from tui_eval.storage.database import Store
from tui_eval.storage.failed_starts import FailedStart, load_failed_starts

MAX_FRESH_AGE = timedelta(days=1)
# A suite whose latest run is older than this is no longer expected to run.
MAX_OVERDUE_AGE = timedelta(days=7)


@dataclass(frozen=True, kw_only=True)
class MissingRun:
    reason: str
    advice: str
    # None if the suite is unknown.
    suite: str | None = None

    @property
    def status(self) -> GateStatus:
        return GateStatus.NO_FRESH_RUN


@dataclass(frozen=True, kw_only=True)
class FreshRuns:
    # Oldest first.
    runs: list[Run]
    # Runs that could not start.
    failed_starts: list[MissingRun]
    # Suites that have a baseline, and no fresh run.
    overdue: list[MissingRun]


def iter_gateable_runs(store: Store, suite: str) -> Iterator[Run]:
    """Yield the runs of `suite`, newest first, excluding demo runs and imported exports."""
    for run_id in reversed(runs.list_run_ids(store, suite)):
        run = runs.get_run(store, run_id)
        if run.source != RunSource.DEMO and not is_imported_export(run):
            yield run


def find_fresh_runs(store: Store, *, suite: str | None, now: datetime) -> FreshRuns:
    failed_starts = _list_recent_failed_starts(store, suite=suite, now=now)
    failed_suites = {_get_suite_name(failure) for failure in failed_starts}
    names = runs.list_suite_names(store)
    if suite is not None:
        if names and suite not in names and not failed_starts:
            hint = format_suggestion(suite, names)
            raise InputError(f"--suite: {store.path} has no suite '{suite}'. {hint}")
        names = [suite]

    by_id = {}
    overdue = []
    for name in names:
        latest = next(iter_gateable_runs(store, name), None)
        if latest is None or name in failed_suites:
            continue
        age = _compute_age(latest.started_at, now)
        if age <= MAX_FRESH_AGE:
            for run in _list_runs_to_gate(store, latest, now=now):
                by_id[run.id] = run
        elif age <= MAX_OVERDUE_AGE and load_baselines(store, name):
            overdue.append(_build_overdue_run(latest))
    return FreshRuns(
        runs=[by_id[run_id] for run_id in sorted(by_id)],
        failed_starts=[_build_failed_run(failure) for failure in failed_starts],
        overdue=overdue,
    )


def _compute_age(timestamp: str, now: datetime) -> timedelta:
    parsed_time = datetime.fromisoformat(timestamp).replace(tzinfo=UTC)
    return now - parsed_time


def _list_runs_to_gate(store: Store, latest: Run, *, now: datetime) -> list[Run]:
    """Return `latest`, and the suite's other fresh runs that it does not supersede."""
    accepted = load_baselines(store, latest.suite)
    if not accepted:
        return [latest]
    last_accepted = max(accepted.values())
    recent = []
    for run in iter_gateable_runs(store, latest.suite):
        if run.id <= last_accepted or _compute_age(run.started_at, now) > MAX_FRESH_AGE:
            break
        recent.append(run)

    found = []
    for run in _select_latest_per_file(latest, recent=recent):
        found.append(run)
        if run.options.filters_models_or_variants:
            # A suite may be run in parts with -m, and the last part does not supersede the others.
            other_models = set(accepted) - set(run.model_names)
            found += _find_latest_with_models(other_models, recent=recent)
    return found


def _select_latest_per_file(latest: Run, *, recent: list[Run]) -> list[Run]:
    """Return the latest run per path, since two files called suite.yaml share one suite name."""
    by_path = {latest.path: latest}
    for run in recent:
        # A missing file has been moved, or belonged to an earlier checkout.
        if run.source == RunSource.RUN and Path(run.path).is_file():
            by_path.setdefault(run.path, run)
    return list(by_path.values())


def _find_latest_with_models(models: set[str], *, recent: list[Run]) -> list[Run]:
    remaining_models = set(models)
    found = []
    for run in recent:
        if remaining_models.intersection(run.model_names):
            found.append(run)
            remaining_models.difference_update(run.model_names)
    return found


def _list_recent_failed_starts(
    store: Store, *, suite: str | None, now: datetime
) -> list[FailedStart]:
    found = []
    for failure in load_failed_starts(store):
        if suite is not None and suite != _get_suite_name(failure):
            continue
        is_recent = _compute_age(failure.failed_at, now) <= MAX_FRESH_AGE
        if is_recent and not _has_run_since(store, failure):
            found.append(failure)
    return found


def _get_suite_name(failure: FailedStart) -> str:
    return failure.suite or Path(failure.path).stem


def _has_run_since(store: Store, failure: FailedStart) -> bool:
    # A mistyped path can never succeed, so a later run of any suite clears its failure.
    is_mistyped = failure.suite is None and not Path(failure.path).is_file()
    suite = None if is_mistyped else _get_suite_name(failure)
    run_ids = runs.list_run_ids(store, suite=suite, source=RunSource.RUN)
    return max(run_ids, default=0) > failure.after_run


def _build_failed_run(failure: FailedStart) -> MissingRun:
    timestamp = truncate_to_minute(failure.failed_at)
    return MissingRun(
        reason=f"The run of {failure.path} at {timestamp} UTC failed: {failure.error}",
        advice="Fix that, and run the suite again.",
        suite=failure.suite,
    )


def _build_overdue_run(latest: Run) -> MissingRun:
    timestamp = truncate_to_minute(latest.started_at)
    return MissingRun(
        reason=f"{latest.suite} has no run from the past day. "
        f"Its latest is run {latest.id}, from {timestamp} UTC.",
        advice=f"See why it did not run. To gate the old run: `tui-eval gate {latest.id}`. "
        "To gate one suite alone, give `--suite`.",
        suite=latest.suite,
    )


def build_missing_run(suite: str | None) -> MissingRun:
    subject = f"{suite} has" if suite else "There is"
    return MissingRun(
        reason=f"{subject} no run from the past day. Demo runs and imported exports do not count.",
        advice="Run the suite. To gate any other run, name it: `tui-eval gate RUN`.",
    )


def find_run_to_accept(store: Store, *, suite: str | None, now: datetime) -> Run:
    """Return the latest run. Raise InputError if the choice is ambiguous."""
    fresh = find_fresh_runs(store, suite=suite, now=now)
    advice = "Name the run to accept: tui-eval gate RUN --accept"
    if fresh.failed_starts:
        raise InputError(f"{fresh.failed_starts[0].reason}\n{advice}")

    latest = _find_latest_run(store, suite=suite)
    candidates = {run.id: run for run in [*fresh.runs, latest]}
    if len(candidates) > 1:
        names = [f"run {run.id} of {run.suite}" for run in candidates.values()]
        raise InputError(
            f"--accept takes one run, and could mean {join_truncated(names)}. {advice}"
        )
    return latest


def _find_latest_run(store: Store, *, suite: str | None) -> Run:
    """Return the latest run, excluding asks. A demo run is returned only if there is no other."""
    run_ids = set(runs.list_run_ids(store, suite=suite))
    run_ids.difference_update(runs.list_run_ids(store, source=RunSource.ASK))
    if suite is not None and not run_ids:
        raise InputError(f"--suite: {store.path} has no run of '{suite}'.")
    demo_ids = set(runs.list_run_ids(store, suite=suite, source=RunSource.DEMO))
    non_demo_ids = run_ids - demo_ids
    latest_id = max(non_demo_ids or run_ids, default=None)
    return runs.get_run(store, latest_id)

"""The gate command."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tui_eval.cli.common import exits
from tui_eval.cli.common.options import db_option, format_suggested_command, run_argument
from tui_eval.cli.common.status import StatusLine
from tui_eval.cli.common.streams import print_message, write_stdout
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import fix_surrogates, format_count
from tui_eval.process import tuning

if TYPE_CHECKING:
    from tui_eval.domain.suite import Run
    from tui_eval.reports.gate.findings import GateJudging
    from tui_eval.reports.gate.fresh_runs import MissingRun
    from tui_eval.reports.gate.report import GateReport
    from tui_eval.storage.database import Store


@click.command()
@run_argument
@click.option(
    "--suite",
    metavar="NAME",
    help="Only this suite.",
)
@click.option(
    "--baseline",
    metavar="RUN|FILE",
    help="Compare with this run, or this export.",
)
@click.option(
    "--against",
    metavar="MODEL",
    help="Compare the run's other models with this one.",
)
@click.option(
    "--accept",
    is_flag=True,
    help="Make this run the baseline.",
)
@db_option
def gate(
    *,
    run_id: int | None,
    suite: str | None,
    baseline: str | None,
    against: str | None,
    accept: bool,
    db: Path,
) -> None:
    """Compare a run with its baseline, for CI.

    With no RUN, it takes each suite's latest run of the past day.
    Exits with 1 on a regression, and with 3 if the result is inconclusive.
    """
    from tui_eval.reports.gate.fresh_runs import find_run_to_accept
    from tui_eval.services.gate import evaluate_fresh_runs, evaluate_run, load_gate_request
    from tui_eval.storage.database import open_store

    for flag, value in (("--suite", suite), ("--baseline", baseline), ("--against", against)):
        # An unset shell variable must not change which comparison is made.
        if value == "":
            raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
    modes = [mode for mode in (baseline, against, accept) if mode]
    if len(modes) > 1:
        raise InputError("give only one of --baseline, --against and --accept.")
    if not db.exists():
        print_message(f"There is no database at {db}, so no run and no baseline.")
        print_message("Run the suite, then: tui-eval gate --accept")
        sys.exit(exits.INCOMPLETE)

    if suite:
        suite = fix_surrogates(suite)
    now = datetime.now(UTC)
    with open_store(db) as store, tuning.garbage_collection_paused():
        run = _find_requested_run(store, run_id=run_id, suite=suite)
        if accept:
            run = run or find_run_to_accept(store, suite=suite, now=now)
            sys.exit(_accept_baseline(store, run))
        reports: Sequence[GateReport | MissingRun]
        with StatusLine("Comparing"):
            request = load_gate_request(store, baseline=_parse_baseline(baseline), against=against)
            if run:
                reports = [evaluate_run(store, run, request)]
            else:
                reports = evaluate_fresh_runs(store, request, suite=suite, now=now)
    sys.exit(_print_reports(reports))


def run_gate(store: "Store", run: "Run", judging: "GateJudging | None") -> int:
    """Print the run's report against its accepted baselines, and return the exit code."""
    from tui_eval.services.gate import GateRequest, evaluate_run

    return _print_reports([evaluate_run(store, run, GateRequest(judging=judging))])


def _parse_baseline(value: str | None) -> int | Path | None:
    if value is None:
        return None
    return int(value) if value.isdecimal() else Path(value)


def _find_requested_run(store: "Store", *, run_id: int | None, suite: str | None) -> "Run | None":
    from tui_eval.storage import runs

    if run_id is None:
        return None
    run = runs.get_run(store, run_id)
    if suite is not None and suite != run.suite:
        raise InputError(
            f"run {run.id} is of {run.suite}, not of {suite}. Give only RUN or --suite."
        )
    return run


def _accept_baseline(store: "Store", run: "Run") -> int:
    """Make `run` the baseline if it is eligible, and return the exit code."""
    from tui_eval.services.gate import InvalidBaselineError, accept_baseline

    try:
        accepted = accept_baseline(store, run)
    except InvalidBaselineError as error:
        print_message(str(error))
        return exits.INCOMPLETE

    models = ", ".join(run.model_names)
    print_message(f"Run {run.id} is now the baseline of {run.suite} for {models}.")
    if accepted.dropped_models:
        names = ", ".join(accepted.dropped_models)
        print_message(f"These models are not in this run, and are no longer expected: {names}.")
    if accepted.lost_count:
        replies = format_count(accepted.lost_count, "lost reply", "lost replies")
        print_message(f"It has {replies}, which the gate allows to have any score.")
    if accepted.has_ungraded:
        command = format_suggested_command("grade", run_id=run.id, db=store.path)
        print_message(f"It has ungraded replies, and the gate may need their grades: {command}")
    return exits.SUCCESS


def _print_reports(reports: Sequence["GateReport | MissingRun"]) -> int:
    """Print `reports` in order of severity, and return the exit code of the most severe."""
    from tui_eval.analysis.gate.status import GateStatus
    from tui_eval.reports.renderers.markdown import render_gate_reports

    sorted_reports = sorted(reports, key=lambda report: report.status.rank)
    write_stdout(render_gate_reports(sorted_reports))
    worst_status = sorted_reports[0].status
    if worst_status == GateStatus.REGRESSION:
        return exits.REGRESSION
    return exits.SUCCESS if worst_status.passes else exits.INCOMPLETE

"""The commands that make a run: run and demo."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tui_eval.cli.common import exits
from tui_eval.cli.common.failed_starts import FailureRecordingCommand
from tui_eval.cli.common.options import (
    PATH,
    budget_option,
    db_option,
    format_suggested_command,
    grader_option,
    parse_options,
    suite_options,
)
from tui_eval.cli.common.streams import (
    has_terminal,
    print_message,
    print_warnings,
    prompt_yes_or_no,
    write_stdout,
)
from tui_eval.cli.gate import run_gate
from tui_eval.cli.grade import has_ungraded_replies
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.process import tuning
from tui_eval.process.signals import SignalInterrupt
from tui_eval.process.terminal import can_prompt

if TYPE_CHECKING:
    from tui_eval.domain.suite import Run
    from tui_eval.reports.gate.findings import GateJudging
    from tui_eval.runner.executor import Execution
    from tui_eval.runner.judge import JudgeExecution
    from tui_eval.services.run import PreparedRun
    from tui_eval.storage.database import Store

_headless_option = click.option(
    "--headless",
    is_flag=True,
    help="Do not open the app. Progress goes to stderr, and the table to stdout.",
)


@click.command()
@click.option(
    "--db",
    type=PATH,
    help="Keep the demo in this database. Default: a new temporary one.",
)
@_headless_option
@grader_option
def demo(*, db: Path | None, headless: bool, grader: str) -> None:
    """Try the entire workflow on recorded replies of real models."""
    import tempfile

    from tui_eval.services.run import start_demo

    in_app = has_terminal() and not headless
    if db is None:
        db = Path(tempfile.mkdtemp(prefix="tui-eval-"), "demo.db")
    with ExitStack() as exit_stack:
        execution = start_demo(exit_stack, db=db, simulate_latency=in_app)
        print_message(f"Replaying recorded replies of {', '.join(execution.run.model_names)}.")
        code = _execute_run(execution, grader=grader, in_app=in_app, print_table=True)
    print_message("To try your own prompts: tui-eval init")
    sys.exit(code)


@click.command(cls=FailureRecordingCommand)
@suite_options
@click.option(
    "--resume",
    is_flag=True,
    help="Make the missing and failed calls of this suite's latest run.",
)
@click.option(
    "--reuse",
    type=int,
    metavar="RUN",
    help="Reuse that run's replies for unchanged requests.",
)
@click.option(
    "--add-model",
    multiple=True,
    metavar="MODEL",
    help="With --reuse: keep that run's models and flags, and add this model.",
)
@click.option(
    "--label",
    default="",
    metavar="TEXT",
    help="Name the run, in History, exports and comparisons.",
)
@click.option(
    "--gate",
    is_flag=True,
    help="Run headless, call the gate's judge, and print the gate's report.",
)
@budget_option
@_headless_option
@grader_option
@db_option
def run(
    *,
    path: Path,
    resume: bool,
    reuse: int | None,
    add_model: tuple[str, ...],
    label: str,
    gate: bool,
    budget: float | None,
    headless: bool,
    grader: str,
    db: Path,
    **flags: Any,
) -> None:
    """Run a suite across its models."""
    in_app = has_terminal() and not headless and not gate
    with ExitStack() as exit_stack:
        with tuning.garbage_collection_paused():
            from tui_eval.services.run import RunRequest, prepare_run
            from tui_eval.storage import locks

            request = RunRequest(
                path=path,
                db=db,
                options=parse_options(flags),
                resume=resume,
                reuse_run_id=reuse,
                added_models=add_model,
                has_system_flag=flags["system"] is not None,
                label=label,
                budget_usd=budget,
                gate=gate,
            )
            confirm = prompt_yes_or_no if can_prompt() else None
            prepared = prepare_run(exit_stack, request, confirm=confirm, notify=print_message)
            _print_plan(prepared)
        execution = prepared.execution
        if not in_app:
            # Prevent deletion of the run until its report is printed. The app holds its own lock.
            exit_stack.enter_context(locks.lock_for_use(execution.store, execution.run.id))
        notice = _format_notice(prepared)
        code = _execute_run(
            execution, grader=grader, in_app=in_app, print_table=not gate, notice=notice
        )
        if gate and code in (exits.SUCCESS, exits.INCOMPLETE):
            # The gate determines whether the missing or lost replies could change its result.
            code = run_gate(execution.store, execution.run, _call_gate_judge(prepared))
    sys.exit(code)


def _call_gate_judge(prepared: "PreparedRun") -> "GateJudging | None":
    if prepared.gate_judge is None:
        return None
    from tui_eval.services.gate_judge import call_gate_judge

    execution = prepared.execution
    return call_gate_judge(
        execution.store,
        execution.run,
        prepared.gate_judge,
        budget=execution.progress.budget,
        execute=_execute_judge,
    )


def _execute_judge(execution: "JudgeExecution") -> None:
    from tui_eval.cli.common.progress import print_destinations, print_spending, run_with_progress
    from tui_eval.reports.spending import format_estimate_lines

    calls = format_count(execution.progress.total, "call")
    print_message(f"Judging with {execution.grader.name}: {calls} to make.")
    print_destinations([execution.model])
    for line in format_estimate_lines(execution.estimate()):
        print_message(format_one_line(line))
    try:
        run_with_progress(execution)
    finally:
        print_spending(execution.progress)


def _print_plan(prepared: "PreparedRun") -> None:
    from tui_eval.cli.common.progress import print_destinations
    from tui_eval.reports.spending import format_estimate_lines
    from tui_eval.runner.embeddings.model import describe_embeddings
    from tui_eval.runner.routed_suite import describe_later_calls

    suite = prepared.execution.plan.suite
    print_message(prepared.headline)
    print_destinations(suite.models)
    lines = describe_embeddings(suite) + describe_later_calls(suite)
    for line in lines + format_estimate_lines(prepared.estimates):
        print_message(format_one_line(line))
    print_warnings(prepared.warnings)


def _format_notice(prepared: "PreparedRun") -> str:
    """Return the cost estimate and the warnings, as one line for the app's status bar."""
    from tui_eval.reports.spending import format_total_line

    warnings = [f"Warning: {warning}" for warning in prepared.warnings]
    return " ".join([format_total_line(prepared.estimates), *warnings]).strip()


def _execute_run(
    execution: "Execution", *, grader: str, in_app: bool, print_table: bool, notice: str = ""
) -> int:
    """Make the calls, print the run's status, and return the exit code."""
    from tui_eval.cli.common.progress import print_spending
    from tui_eval.services.run import find_last_edited_run

    early_exit_code = exits.SUCCESS
    try:
        if in_app:
            early_exit_code = _run_in_app(execution, grader=grader, notice=notice)
        else:
            _run_headless(execution, print_table=print_table)
    except (KeyboardInterrupt, SignalInterrupt) as interrupt:
        early_exit_code = exits.get_interrupt_code(interrupt)
    print_spending(execution.progress)
    run = find_last_edited_run(execution.store, execution.run) if in_app else execution.run
    code = _print_status(execution.store, run, grader=grader)
    return early_exit_code or code


def _run_in_app(execution: "Execution", *, grader: str, notice: str) -> int:
    from tui_eval.runner.background import BackgroundRunner
    from tui_eval.tui.launch import open_app
    from tui_eval.tui.state.app_state import AppState

    background_runner = BackgroundRunner(execution)
    state = AppState(execution.store, run=execution.run, grader=grader, calls=background_runner)
    interrupted = open_app(state, view_name="Run", warning=notice)
    # An edit or a retry may have replaced the runner.
    background_runner = state.calls or background_runner
    if background_runner.failure:
        raise background_runner.failure
    for message in background_runner.progress.list_stop_messages():
        print_message(message)
    return exits.INTERRUPTED if interrupted else exits.SUCCESS


def _run_headless(execution: "Execution", *, print_table: bool) -> None:
    from tui_eval.cli.common.progress import run_with_progress
    from tui_eval.reports.load import load_table
    from tui_eval.reports.renderers.markdown import render_summary_page

    run_with_progress(execution)
    if print_table:
        table = load_table(execution.store, execution.run)
        write_stdout(render_summary_page(table))
        command = format_suggested_command(
            "export", run_id=execution.run.id, db=execution.store.path
        )
        print_message(f"For the whole report: {command}")


def _print_status(store: "Store", run: "Run", *, grader: str) -> int:
    """Print what was saved and what to do next, and return the exit code."""
    from tui_eval.services.run import load_run_status
    from tui_eval.storage import replies, runs

    if run.id not in runs.list_run_ids(store, suite=run.suite):
        print_message(f"Run {run.id} was deleted.")
        return exits.SUCCESS

    status = load_run_status(store, run)
    planned = format_count(status.planned_count, "reply", "replies")
    print_message(f"Run {run.id}: {status.answered_count:,} of {planned} saved in {store.path}.")
    if status.remaining_call_count:
        calls = format_count(status.remaining_call_count, "failed or missing call")
        print_message(f"To make the {calls}, run the suite again with --resume.")
    if status.missing_embedding_count:
        affected = format_count(status.missing_embedding_count, "reply", "replies")
        print_message(
            f"To fetch the missing embeddings of {affected}, run the suite again with --resume."
        )
    if replies.count_lost(store, run.id):
        command = format_suggested_command("review", run_id=run.id, db=store.path)
        print_message(f"To see why calls failed or checks crashed: {command}")
    if has_ungraded_replies(store, run_id=run.id, grader=grader):
        command = format_suggested_command("grade", run_id=run.id, db=store.path)
        print_message(f"To grade it: {command}")
    return exits.SUCCESS if status.is_complete else exits.INCOMPLETE

"""The judge command."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tui_eval.cli.common import exits
from tui_eval.cli.common.options import (
    PATH,
    budget_option,
    db_option,
    endpoint_options,
    format_suggested_command,
    parse_options,
    run_argument,
)
from tui_eval.cli.common.streams import (
    print_message,
    print_warnings,
    prompt_yes_or_no,
    write_stdout,
)
from tui_eval.domain.text import format_count, format_one_line

if TYPE_CHECKING:
    from tui_eval.runner.judge import JudgeExecution


@click.command()
@run_argument
@click.option(
    "-m",
    "--model",
    "model_name",
    metavar="MODEL",
    help="The model that grades. Default: the suite's judge.",
)
@click.option(
    "--instructions",
    "instructions_path",
    type=PATH,
    metavar="FILE",
    help="Instructions for the judge, in place of the suite's.",
)
@click.option(
    "--examples",
    "example_count",
    type=click.IntRange(min=0, max=1000),
    metavar="N",
    help="Show it this many of people's grades per rubric item.",
)
@click.option(
    "--graded",
    "only_graded",
    is_flag=True,
    help="Judge only the replies that a person has graded.",
)
@click.option(
    "--print-instructions",
    "printed_version",
    metavar="VERSION",
    help="Print the instructions of a stored version, and make no call.",
)
@endpoint_options
@budget_option
@db_option
def judge(
    *,
    run_id: int | None,
    model_name: str | None,
    instructions_path: Path | None,
    example_count: int | None,
    only_graded: bool,
    printed_version: str | None,
    budget: float | None,
    db: Path,
    **flags: Any,
) -> None:
    """Have a model grade a run, as a second opinion."""
    from tui_eval.cli.common.progress import print_destinations, print_spending, run_with_progress
    from tui_eval.reports.decision.model_sections import build_grader_sections
    from tui_eval.reports.judge import DEFINITIONS, load_judge_report
    from tui_eval.reports.load import load_table
    from tui_eval.reports.renderers.markdown import render_sections_report
    from tui_eval.reports.spending import format_estimate_lines
    from tui_eval.services.judge import (
        list_changed_judge_warnings,
        list_newer_version_warnings,
        load_instructions,
        prepare_judge,
    )
    from tui_eval.storage import runs
    from tui_eval.storage.database import open_store

    if printed_version is not None:
        with open_store(db) as store:
            write_stdout([load_instructions(store, printed_version), "\n"])
        return

    with open_store(db) as store, runs.use_run(store, run_id) as run, ExitStack() as exit_stack:
        print_warnings(list_changed_judge_warnings(run))
        prepared = prepare_judge(
            exit_stack,
            store,
            run,
            options=parse_options(flags | {"models": () if model_name is None else (model_name,)}),
            budget=budget,
            confirm=prompt_yes_or_no,
            instructions=_read_instructions(instructions_path),
            example_count=example_count,
            only_graded=only_graded,
        )
        execution = prepared.execution
        calls = format_count(execution.progress.total, "call")
        print_message(
            f"Judging run {run.id}: {calls} to make. "
            f"The grades are stored as {execution.grader.name}."
        )
        print_destinations([execution.model])
        print_warnings(prepared.warnings + list_newer_version_warnings(store, execution.config))
        for line in format_estimate_lines(prepared.estimates):
            print_message(format_one_line(line))
        try:
            run_with_progress(execution)
        finally:
            print_spending(execution.progress)

        table = load_table(store, run)
        heading = f"{execution.model.name} as a judge of {run.suite}, run {run.id}"
        report = load_judge_report(store, table.run_results, execution.grader)
        sections = build_grader_sections(table)
        paragraphs = []
        # If this version gave no grade, the report is on another one.
        if report.judge == execution.grader:
            sections = [*report.sections, *sections]
            paragraphs = [*report.findings, DEFINITIONS] if report.sections else report.findings
        write_stdout(render_sections_report(heading, sections, paragraphs))

    has_human_graders = bool(table.run_results.human_grades)
    sys.exit(_print_status(execution, run_id=run.id, db=db, has_human_graders=has_human_graders))


def _read_instructions(path: Path | None) -> str | None:
    from tui_eval.formats.text import open_text

    if path is None:
        return None
    with open_text(path) as file:
        return file.read().replace("\r\n", "\n")


def _print_status(
    execution: "JudgeExecution", *, run_id: int, db: Path, has_human_graders: bool
) -> int:
    """Print the errors and the next steps, and return the exit code."""
    errors = execution.error_messages
    if errors:
        calls = format_count(execution.progress.total, "call")
        print_message(
            f"{len(errors):,} of {calls} gave no grade; none counts as 0. The first problem:"
        )
        print_message(f"  {errors[0]}")
        print_message("Run judge again to retry them, or choose a stronger judge.")
    missing_call_count = execution.progress.total - execution.progress.saved
    if missing_call_count:
        print_message(
            f"To make the {format_count(missing_call_count, 'missing call')}, run judge again."
        )
    if has_human_graders:
        command = format_suggested_command("review", run_id=run_id, db=db)
        print_message(f"To see where the judge differs from people: {command}, then press U.")
    else:
        command = format_suggested_command("grade", run_id=run_id, db=db)
        print_message(f"No person has graded this run, so the judge is unchecked: {command}")
    return exits.INCOMPLETE if errors or missing_call_count else exits.SUCCESS

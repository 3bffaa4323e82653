"""The import command."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tui_eval.cli.common.options import PATH, db_option, format_suggested_command
from tui_eval.cli.common.streams import print_message
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import fix_surrogates, format_count, join_truncated
from tui_eval.services.options import DB_VARIABLE, DEFAULT_DB

if TYPE_CHECKING:
    from tui_eval.services.import_ import (
        ImportedRun,
        ImportRequest,
        JoinedGrades,
        LaterEdit,
        MergedDatabase,
    )
    from tui_eval.storage.transfer.merge import MergeResult


@click.command("import")
@click.argument("paths", metavar="FILE...", type=PATH, nargs=-1, required=True)
@click.option(
    "--map",
    "renames",
    metavar="NAME=EXPRESSION",
    multiple=True,
    help="Read a field from a heading, a JMESPath expression or a template.",
)
@click.option("--rows", metavar="EXPRESSION", help="The list of rows in a JSON or YAML file.")
@click.option("--grade-map", metavar="MAP", help="Translate another scale, as in 0=0,1=2.")
@click.option(
    "--wide",
    metavar="HEADING",
    multiple=True,
    help="A column that holds one model's replies. Repeatable.",
)
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--by-file", is_flag=True, help="Name the models after their files.")
@click.option(
    "--scorer",
    "scorers",
    metavar="NAME",
    multiple=True,
    help="Use only this scorer of an Inspect log, or 'none'.",
)
@click.option(
    "--suite",
    "suite_path",
    type=PATH,
    metavar="SUITE",
    help="Apply this suite's checks and rubrics.",
)
@click.option(
    "--run",
    "run_id",
    type=int,
    metavar="N",
    help="The run that the file's grades belong to.",
)
@click.option(
    "--new-run", is_flag=True, help="Create a run even if its replies are already stored."
)
@click.option(
    "--grader",
    metavar="NAME",
    help="Store the file's new grades and notes under this name.",
)
@click.option(
    "--later-wins",
    is_flag=True,
    help="If one grader's grades conflict, keep the later one.",
)
@click.option(
    "--encoding",
    metavar="NAME",
    help="The file's encoding, such as cp1250. Default: detected.",
)
@db_option
def import_(
    *,
    paths: tuple[Path, ...],
    renames: tuple[str, ...],
    rows: str | None,
    grade_map: str | None,
    wide: tuple[str, ...],
    sheet: str | None,
    by_file: bool,
    scorers: tuple[str, ...],
    suite_path: Path | None,
    run_id: int | None,
    new_run: bool,
    grader: str | None,
    later_wins: bool,
    encoding: str | None,
    db: Path,
) -> None:
    """Make a run from replies produced elsewhere, or add someone's grades to a run.

    FILE is CSV, JSON Lines, JSON, YAML, a workbook, promptfoo's results, an Inspect log or an
    OpenAI batch. Several files make one run. Grades of replies that are here already join their
    run, and so do those in another tui-eval database.
    """
    from tui_eval.importers.flags import ImportFlags, parse_column_options
    from tui_eval.importers.grades.scales import parse_grade_map
    from tui_eval.services.import_ import ImportedRun, ImportRequest, JoinedGrades, import_files
    from tui_eval.storage.transfer.merge import MergeRules

    new_name = (grader or "").strip()
    if grader is not None and not new_name:
        raise InputError("--grader needs a name.")
    options = {"--suite": suite_path, "--run": run_id, "--grader": grader}
    switches = {"--new-run": new_run, "--later-wins": later_wins}
    flags = ImportFlags(
        encoding=encoding,
        sheet=sheet,
        headings=parse_column_options(renames, wide=wide),
        wide=wide,
        by_file=by_file,
        scorers=scorers,
        rows_expression=rows,
        grade_map={} if grade_map is None else parse_grade_map(grade_map),
        other_arguments=(
            *map(str, paths),
            *(f"{name}={value}" for name, value in options.items() if value is not None),
            *(name for name, is_set in switches.items() if is_set),
            *([] if str(db) == os.environ.get(DB_VARIABLE, DEFAULT_DB) else [f"--db={db}"]),
        ),
    )
    request = ImportRequest(
        paths=paths,
        db=db,
        flags=flags,
        rules=MergeRules(grader=fix_surrogates(new_name), later_wins=later_wins),
        suite_path=suite_path,
        run_id=run_id,
        new_run=new_run,
    )
    result = import_files(request, notify=print_message)
    if isinstance(result, JoinedGrades):
        _print_joined_grades(result, request)
    elif isinstance(result, ImportedRun):
        _print_imported_run(result, request)
    else:
        _print_merged_database(result, request)


def _print_joined_grades(result: "JoinedGrades", request: "ImportRequest") -> None:
    run = result.run
    grades = format_count(result.merged.added_count, "new grade")
    if result.graders:
        grades += f" by {join_truncated(result.graders)}"
    notes = format_count(result.merged.note_count, "note")
    print_message(f"Joined {grades} and {notes} to run {run.id} of {run.suite}.")
    _print_changed_grades(result.merged, request)
    _print_disputes(result.open_dispute_count, run_id=run.id, db=request.db)
    _print_later_edit(result.later_edit, db=request.db)
    if not result.is_grade_table:
        _print_ignored_columns(result, request)
    elif result.ignored_columns:
        print_message(f"Warning: ignored the columns {join_truncated(result.ignored_columns)}.")


def _print_imported_run(result: "ImportedRun", request: "ImportRequest") -> None:
    run = result.run
    replies = format_count(result.reply_count, "reply", "replies")
    cases = format_count(run.case_count, "case")
    models = format_count(len(run.models), "model")
    grades = format_count(result.merged.added_count, "new grade")
    print_message(f"Imported run {run.id}: {replies} to {cases} from {models}, with {grades}.")
    _print_changed_grades(result.merged, request)
    _print_later_edit(result.later_edit, db=request.db)
    for notice in result.notices:
        print_message(notice)
    if result.outdated_count:
        outdated = format_count(result.outdated_count, "grade or note", "grades and notes")
        print_message(
            f"This run does not use {outdated} given under another prompt, system prompt, "
            "expected value or scale. Those replies need grading again.",
        )
    _print_ignored_columns(result, request)
    name = "grade" if result.needs_grading else "export"
    print_message(f"Next: {format_suggested_command(name, run_id=run.id, db=request.db)}")


def _print_merged_database(result: "MergedDatabase", request: "ImportRequest") -> None:
    run = result.run
    entries = format_count(result.merged.added_count, "new grade entry", "new grade entries")
    notes = format_count(result.merged.note_count, "note")
    destination = f" into run {run.id} of {run.suite}" if run else ""
    print_message(f"Merged {entries} and {notes} from {request.paths[0]}{destination}.")
    _print_changed_grades(result.merged, request)
    if run:
        _print_disputes(result.open_dispute_count, run_id=run.id, db=request.db)
    if result.missing_run_id:
        print_message(
            f"Its run {result.missing_run_id} is not here. It may have been replaced by an edit."
        )
    _print_later_edit(result.later_edit, db=request.db)
    if result.orphan_grade_count:
        subject = format_count(
            result.orphan_grade_count, "merged grade belongs", "merged grades belong"
        )
        print_message(
            f"{subject} to no run here. To bring a run too, export its replies and import them."
        )


def _print_changed_grades(merged: "MergeResult", request: "ImportRequest") -> None:
    if merged.renamed:
        print_message(
            f"Stored the new grades and notes of {join_truncated(merged.renamed)} "
            f"under the name {request.rules.grader}."
        )
    if merged.replaced_count:
        grades = format_count(merged.replaced_count, "grade")
        print_message(f"Replaced {grades} with a later one under the same name.")


def _print_disputes(count: int, *, run_id: int, db: Path) -> None:
    if count:
        disputes = format_count(count, "disagreement")
        command = format_suggested_command("review", run_id=run_id, db=db)
        print_message(f"Run {run_id} has {disputes} to rule on. Press V in: {command}")


def _print_later_edit(edit: "LaterEdit | None", *, db: Path) -> None:
    if edit is None:
        return
    if edit.unused_grade_count:
        print_message(
            f"Run {edit.run_id}, which an edit made, "
            f"does not use {edit.unused_grade_count:,} of the new grades: "
            "their case, reply or rubric item is not the same there.",
        )
    else:
        print_message(f"The new grades count in run {edit.run_id}, which an edit made.")
    _print_disputes(edit.open_dispute_count, run_id=edit.run_id, db=db)


def _print_ignored_columns(result: "JoinedGrades | ImportedRun", request: "ImportRequest") -> None:
    if result.ignored_columns:
        prefix = f"{request.flags.wide[0]} " if request.flags.wide else ""
        print_message(
            f"Warning: ignored the columns {join_truncated(result.ignored_columns)}. "
            f"Grades go in '{prefix}grade' (0 to 2), and notes in '{prefix}note'. "
            "To rename a column, add --map NAME=HEADING.",
        )

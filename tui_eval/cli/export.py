"""The export command."""

import shlex
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tui_eval.cli.common.options import (
    PATH,
    db_option,
    format_suggested_command,
    get_login_name,
    run_argument,
)
from tui_eval.cli.common.status import StatusLine
from tui_eval.cli.common.streams import is_stdout_a_file, print_message, write_stdout
from tui_eval.domain.errors import InputError, StoreError
from tui_eval.process import tuning

if TYPE_CHECKING:
    from tui_eval.domain.suite import Run
    from tui_eval.storage.database import Store


@click.command()
@run_argument
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["md", "csv", "json", "jsonl", "html", "junit", "db"]),
    help="Default: md. db is a copy of the run, for a colleague to grade.",
)
@click.option(
    "--replies",
    is_flag=True,
    help="Write a row per reply, instead of the table. In HTML, include every reply.",
)
@click.option(
    "--by",
    "slice_fields",
    metavar="NAME",
    multiple=True,
    help="Add each model's score by this metadata field. Repeatable.",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="Write to a file; its suffix selects the default format.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Overwrite the file even if it is an input or has unsaved edits.",
)
@db_option
def export(
    *,
    run_id: int | None,
    file_format: str | None,
    replies: bool,
    slice_fields: tuple[str, ...],
    output: Path | None,
    force: bool,
    db: Path,
) -> None:
    """Export a run's decision table, its replies, or a copy of it."""
    from tui_eval.reports.renderers.write import (
        IMPORTABLE_FORMATS,
        detect_format,
        render,
        render_file,
        write_file,
    )
    from tui_eval.storage import runs
    from tui_eval.storage.database import open_store

    if file_format is None:
        file_format = detect_format(output) if output else "md"
    if slice_fields and file_format != "html" and (replies or file_format in ("junit", "db")):
        flag = "--replies" if replies else f"--format {file_format}"
        raise InputError(f"--by adds to the decision table, which {flag} does not write.")
    if file_format == "db":
        _export_database_copy(output, db, run_id, force=force)
        return
    buffered_chunks = []
    # Building a table creates almost no garbage, whereas replies are loaded and released per case.
    is_table = not replies and file_format != "junit"
    gc_context = tuning.garbage_collection_paused() if is_table else nullcontext()
    with gc_context, open_store(db) as store, StatusLine("Exporting") as status:
        run = runs.get_run(store, run_id)
        if output and not force:
            from tui_eval.services.export import check_overwrite

            importable = replies and file_format in IMPORTABLE_FORMATS
            check_overwrite(output, store, run, importable=importable)
        if replies or file_format == "html":
            _mark_exported(store, run)
        render_export = render_file if output or is_stdout_a_file() else render
        rendered = render_export(
            store, run, file_format, replies=replies, slice_fields=slice_fields
        )
        chunks = status.count_items(rendered, unit="characters", size=len)
        with closing(rendered):
            if output:
                write_file(output, chunks)
            elif sys.stdout.isatty():
                # Buffer the output, so that it does not interleave with the status line.
                buffered_chunks = list(chunks)
            else:
                write_stdout(chunks)
    write_stdout(buffered_chunks)
    if output:
        print_message(f"Wrote {output}.")


def _export_database_copy(
    output: Path | None, db: Path, run_id: int | None, *, force: bool
) -> None:
    from tui_eval.reports.renderers.database_copy import write_database_copy
    from tui_eval.storage import runs
    from tui_eval.storage.database import open_store

    if output is None:
        raise InputError("a database cannot go to standard output. Add -o copy.db.")
    with open_store(db) as store, StatusLine("Exporting"):
        if output.exists() and output.samefile(db):
            raise InputError(
                f"{output} is a database, so it was not overwritten. Choose another name."
            )
        run = runs.get_run(store, run_id)
        _mark_exported(store, run)
        write_database_copy(
            output,
            store,
            run=run,
            owner=get_login_name(),
            force=force,
        )
    print_message(f"Wrote {output}, with run {run.id} and its grades and notes.")
    print_message(
        f"To grade it: {format_suggested_command('grade', run_id=run.id, db=output)} --grader NAME"
    )
    print_message(f"To bring those grades back: tui-eval import {shlex.quote(str(output))}")


def _mark_exported(store: "Store", run: "Run") -> None:
    """Prevent an edit from replacing `run`, since grades may be imported for it later."""
    from tui_eval.storage.edits import mark_exported

    try:
        mark_exported(store, run)
    except StoreError as error:
        print_message(
            f"Warning: run {run.id} was not marked as exported, so an edit may replace it. {error}"
        )

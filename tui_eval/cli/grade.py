"""The commands that open the app on a stored run."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tui_eval.cli.common import exits
from tui_eval.cli.common.options import (
    db_option,
    format_suggested_command,
    get_login_name,
    grader_option,
    run_argument,
)
from tui_eval.cli.common.streams import has_terminal, print_message
from tui_eval.domain.errors import InputError

if TYPE_CHECKING:
    from tui_eval.storage.database import Store

_GETTING_STARTED_MESSAGE = """\
There is no run here yet. To start:
  tui-eval demo             try it on recorded replies
  tui-eval init             write a starter suite
  tui-eval run suite.yaml   run it"""


@click.command()
@run_argument
@grader_option
@click.option(
    "--until-decided",
    is_flag=True,
    help="Stop grading once the best model on this suite is settled.",
)
@db_option
def grade(*, run_id: int | None, grader: str, until_decided: bool, db: Path) -> None:
    """Grade a run, from its first ungraded reply."""
    _open_run(
        db,
        run_id=run_id,
        grader=grader,
        view_name="Grade",
        until_decided=until_decided,
    )


@click.command()
@run_argument
@grader_option
@db_option
def review(*, run_id: int | None, grader: str, db: Path) -> None:
    """Review a run's failures."""
    _open_run(db, run_id=run_id, grader=grader, view_name="Failures")


def open_latest_run(db: Path) -> None:
    if db.exists() and not _has_only_asks(db):
        _open_run(db, run_id=None, grader=get_login_name(), view_name=None)
    else:
        print_message(_GETTING_STARTED_MESSAGE)


def _has_only_asks(db: Path) -> bool:
    from tui_eval.domain.suite import RunSource
    from tui_eval.storage.database import open_store
    from tui_eval.storage.runs import list_run_ids

    with open_store(db) as store:
        asks = list_run_ids(store, source=RunSource.ASK)
        return bool(asks) and asks == list_run_ids(store)


def has_ungraded_replies(store: "Store", *, run_id: int, grader: str) -> bool:
    from tui_eval.storage import queue

    return any(queue.iter_ungraded(store, run_id, grader=grader, after=queue.START))


def _open_run(
    db: Path,
    *,
    run_id: int | None,
    grader: str,
    view_name: str | None,
    until_decided: bool = False,
) -> None:
    """Open the app. The default view is Grade if any reply is ungraded, and otherwise Decision."""
    from tui_eval.storage import runs
    from tui_eval.storage.database import open_store
    from tui_eval.tui.launch import open_app
    from tui_eval.tui.state.app_state import AppState

    with open_store(db) as store:
        run = runs.get_run(store, run_id)
        if not has_terminal():
            command = format_suggested_command("export", run_id=run.id, db=db)
            raise InputError(f"this needs a terminal. To see run {run.id} without one: {command}")
        if view_name is None:
            is_unfinished = has_ungraded_replies(store, run_id=run.id, grader=grader)
            view_name = "Grade" if is_unfinished else "Decision"
        state = AppState(store, run=run, grader=grader, until_decided=until_decided)
        interrupted = open_app(state, view_name=view_name)
    sys.exit(exits.INTERRUPTED if interrupted else exits.SUCCESS)

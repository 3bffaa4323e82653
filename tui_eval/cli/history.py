"""The history command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tui_eval.cli.common.options import db_option
from tui_eval.cli.common.status import StatusLine
from tui_eval.cli.common.streams import print_message, write_stdout
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.process import tuning

if TYPE_CHECKING:
    from tui_eval.storage.database import Store

_MAX_TREND_RUNS = 30


@click.command()
@click.option(
    "--suite",
    metavar="NAME",
    help="Only this suite's runs.",
)
@click.option(
    "--compare",
    nargs=2,
    metavar="OLD NEW",
    help="Compare the scores and suites of two runs, given by id or label.",
)
@click.option(
    "--label",
    nargs=2,
    metavar="RUN TEXT",
    help="Label a run. An empty TEXT removes its label.",
)
@click.option(
    "--delete",
    type=int,
    metavar="RUN",
    help="Delete a run. Its grades and notes stay.",
)
@db_option
def history(
    *,
    suite: str | None,
    compare: tuple[str, str] | None,
    label: tuple[str, str] | None,
    delete: int | None,
    db: Path,
) -> None:
    """List the runs, and each model's trend."""
    from tui_eval.storage import runs
    from tui_eval.storage.database import open_store

    actions = [action for action in (compare, label, delete) if action is not None]
    if len(actions) > 1:
        raise InputError("give only one of --compare, --label and --delete.")
    with open_store(db) as store:
        if delete is not None:
            runs.delete_run(store, runs.get_run(store, delete))
            print_message(f"Deleted run {delete}. Its grades and notes stay.")
        elif compare:
            _print_comparison(store, *compare, suite=suite)
        elif label:
            _label_run(store, *label, suite=suite)
        else:
            _print_runs(store, only_suite=suite)


def _label_run(store: "Store", name: str, text: str, *, suite: str | None) -> None:
    from tui_eval.reports.labels import is_run_number, normalize_label, resolve_run
    from tui_eval.storage import runs

    run = resolve_run(store, name, suite=suite)
    label = normalize_label(text)
    runs.save_label(store, run.id, label)
    print_message(f"Labelled run {run.id}." if label else f"Run {run.id} has no label now.")
    if is_run_number(label):
        print_message(
            f"In commands, {label} still means run {label}. Add a letter to find it by its label."
        )


def _print_comparison(store: "Store", old: str, new: str, *, suite: str | None) -> None:
    from tui_eval.analysis.comparison.cases import CaseStatus
    from tui_eval.reports.comparison.report import iter_changed_replies, load_comparison
    from tui_eval.reports.labels import resolve_run
    from tui_eval.reports.renderers.markdown import render_comparison_report

    with store.begin_snapshot():
        with StatusLine("Comparing"), tuning.garbage_collection_paused():
            comparison = load_comparison(
                store,
                old=resolve_run(store, old, suite=suite),
                new=resolve_run(store, new, suite=suite),
            )
        write_stdout(render_comparison_report(comparison, iter_changed_replies(store, comparison)))
    needs_grading = {CaseStatus.UNGRADED, CaseStatus.OTHER_GRADERS}
    if any(needs_grading.intersection(verdict.counts) for verdict in comparison.verdicts):
        print_message(
            "To grade both runs, start tui-eval and press H. "
            "Then press m on one run, c on the other, and g.",
        )


def _print_runs(store: "Store", *, only_suite: str | None) -> None:
    from tui_eval.reports.history import build_runs_section, build_trend_section, load_history
    from tui_eval.reports.renderers.markdown import render_sections_report
    from tui_eval.storage import runs

    suites = runs.list_suite_names(store)
    if only_suite is not None:
        if only_suite not in suites:
            hint = format_suggestion(only_suite, suites)
            raise InputError(f"there is no suite '{only_suite}' in {store.path}. {hint}")
        suites = [only_suite]
    else:
        suites_with_runs = [suite for suite in suites if runs.list_run_ids(store, suite)]
        if suites_with_runs and suites_with_runs != suites:
            print_message("To list the asks: tui-eval history --suite ask")
            suites = suites_with_runs
    if not suites:
        print_message(f"{store.path} has no runs yet. Start one: tui-eval run SUITE")
    for index, suite in enumerate(suites):
        with StatusLine("Reading the runs"), tuning.garbage_collection_paused():
            entries = load_history(store, suite)
        sections = [
            build_runs_section(entries),
            build_trend_section(entries, max_runs=_MAX_TREND_RUNS),
        ]
        if index > 0:
            write_stdout(["\n"])
        write_stdout(render_sections_report(suite, sections))

"""Apply an edited suite to a run: locate a case, plan the revision, ask for consent, store it.

The run's path and flags come from a database that may be someone else's. So no call is made, and
none of the suite's code runs, before the user has seen the hosts and the functions.
"""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Run, RunOptions, RunSource
from tui_eval.domain.text import format_count
from tui_eval.formats.rows import is_workbook
from tui_eval.process.environment import load_variables
from tui_eval.providers.pricing.prices import may_report_cost
from tui_eval.providers.routing import format_host_and_keys
from tui_eval.reports.spending import format_estimate_lines
from tui_eval.runner.costs.estimate import Estimates, estimate_jobs
from tui_eval.runner.edits import EditedSuite, Revision, plan_revision
from tui_eval.runner.embeddings.model import describe_embeddings_consent
from tui_eval.runner.loop.mcp_listing import create_stored_lister
from tui_eval.runner.loop.simulated_user import list_simulated_user_models
from tui_eval.runner.routed_suite import route_suite
from tui_eval.services.edited_run import RevisedRun, build_callers, store_revision
from tui_eval.storage import edits, runs, stored_cases
from tui_eval.storage.database import Store
from tui_eval.suite.edits.fingerprints import find_moved_rows
from tui_eval.suite.edits.source_locations import (
    FileLocation,
    list_case_locations,
    list_error_locations,
)
from tui_eval.suite.fields.tools import format_program, list_unlisted_servers
from tui_eval.suite.included_files import FILE_PREFIX
from tui_eval.suite.loader import LoadedSuite, load_suite


class CaseSources(NamedTuple):
    locations: list[FileLocation]
    # The file name of the case's dataset if that is a workbook, which an editor cannot open.
    workbook: str


class ConsentPrompt(NamedTuple):
    title: str
    text: str


def find_case_sources(store: Store, run: Run, *, case_id: str) -> CaseSources:
    """Find the files and lines that define the case `case_id` of `run`."""
    loaded = _load_with_stored_tools(store, run, run.options)
    if stored_cases.has_case(store, run.id, case_id):
        # The file may have gained or lost rows since the run.
        shown, _ = stored_cases.load_placed_case(store, run_id=run.id, id_or_rank=case_id)
        moved = find_moved_rows([shown], loaded.edited.original_cases.values())
        case_id = moved.get(case_id, case_id)
    origin = loaded.origins.get(case_id)
    workbook = ""
    if origin and origin.dataset and is_workbook(origin.dataset):
        workbook = origin.dataset.name
    locations = list_case_locations(origin, root=loaded.root, suite_path=Path(loaded.suite.path))
    return CaseSources(locations, workbook)


def locate_error(run: Run, error: InputError) -> list[FileLocation]:
    whole_suite = FileLocation(subject="the suite", path=Path(run.path))
    return list_error_locations(str(error)) or [whole_suite]


def plan_edit(
    store: Store,
    run: Run,
    *,
    options: RunOptions,
    loaded: LoadedSuite | None = None,
    cached_replies: Sequence[Reply] = (),
    is_live: bool = False,
) -> Revision | None:
    """Return None if the suite is unchanged. Pass `loaded` if it was just loaded with `options`."""
    if loaded is None or list_unlisted_servers(loaded.suite.cases):
        loaded = _load_with_stored_tools(store, run, options)
    for server in list_unlisted_servers(loaded.suite.cases):
        raise InputError(
            f"The MCP server '{format_program(server)}' is new or has changed, and only a run "
            f"lists its tools: tui-eval run {run.path} --reuse {run.id}"
        )
    edited = EditedSuite(
        run=run,
        routed=route_suite(loaded, options, must_route=True, previous_models=run.models),
        options=options,
        cached_replies=cached_replies,
        is_live=is_live,
    )
    return plan_revision(store, edited)


def _load_with_stored_tools(store: Store, run: Run, options: RunOptions) -> LoadedSuite:
    path = Path(run.path)
    list_tools = create_stored_lister(path, partial(stored_cases.iter_cases, store, run.id))
    return load_suite(path, options, list_tools=list_tools)


def apply_edit(store: Store, revision: Revision, *, first_case: str) -> RevisedRun:
    """Store the new run. Any calls of the old run must have ended."""
    if revision.edited.is_live:
        # More replies have arrived since it was planned.
        revision = plan_revision(store, revision.edited) or revision
    return store_revision(store, revision, environment=load_variables(), first_case=first_case)


def list_new_warnings(revision: Revision, *, shown_warnings: str) -> list[str]:
    run = revision.edited.run
    warnings = [shorten_paths(run, warning) for warning in revision.edited.routed.warnings]
    return [warning for warning in warnings if warning not in shown_warnings]


def list_later_run_warnings(store: Store, run: Run) -> list[str]:
    """Warn if the suite has a newer run, since editing `run` makes its replies the latest."""
    related_run_ids = edits.list_related_runs(store, run.id)
    run_ids = runs.list_run_ids(store, suite=run.suite, source=RunSource.RUN)
    latest = max(set(run_ids).difference(related_run_ids), default=run.id)
    if latest <= run.id:
        return []
    return [f"run {latest} has newer replies, but export and gate now take this one."]


def shorten_paths(run: Run, text: str) -> str:
    """Make the paths in `text` relative to the suite's directory."""
    return text.replace(f"{Path(run.path).parent}{os.sep}", "")


def build_consent_prompt(
    revision: Revision, *, approved_programs: Collection[str]
) -> ConsentPrompt | None:
    """Return None if the edit needs no new or paid call, and no unapproved check or tool."""
    build_callers(revision, load_variables())
    estimates = estimate_jobs(revision.calls, revision.plan.suite.settings)
    # The old run's budget, if any, does not apply to its remaining calls in the new run.
    asks_for_calls = bool(revision.new_calls) or _has_cost(estimates)
    needs_host = asks_for_calls or revision.needs_embeddings
    if not needs_host and revision.programs.issubset(approved_programs):
        return None
    run = revision.edited.run
    title = f"Run the suite's {'tools' if revision.tool_programs else 'Python checks'}?"
    paragraphs = _describe_programs(revision)
    if revision.needs_embeddings:
        title = "Fetch embeddings?"
        host = describe_embeddings_consent(revision.plan.suite, load_variables())
        paragraphs.append(f"For similar, replies and their references are sent to {host}.")
    paragraphs += _describe_simulated_users(revision)
    if asks_for_calls:
        title = f"Go on with {format_count(len(revision.remaining_calls), 'call')}?"
    if revision.new_calls:
        title = f"Make {format_count(len(revision.new_calls), 'call')}?"
        paragraphs.append(_describe_calls(revision))
    if revision.remaining_calls:
        paragraphs.append(f"The calls that run {run.id} has still to make go on in the new run.")
    cost = format_estimate_lines(estimates, by_model=False)
    if _has_cost(estimates):
        cost.append("No --budget applies to these calls.")
    if cost:
        paragraphs.append("\n".join(cost))
    paragraphs.append(f"The suite is {run.path}")
    if run.options.system.startswith(FILE_PREFIX):
        paragraphs.append(f"As in run {run.id}, the system prompt is {run.options.system}")
    return ConsentPrompt(title, "\n\n".join(paragraphs))


def _has_cost(estimates: Estimates) -> bool:
    return estimates.high > 0 or any(map(may_report_cost, estimates.unknown))


def _describe_programs(revision: Revision) -> list[str]:
    names_by_kind = {"Python checks": revision.python_checks, "tools": revision.tool_programs}
    return [
        "\n  ".join([f"This runs {kind} on your machine:", *sorted(names)])
        for kind, names in names_by_kind.items()
        if names
    ]


def _describe_simulated_users(revision: Revision) -> list[str]:
    cases = (job.case for job in revision.calls)
    return [
        f"The simulated user is at {format_host_and_keys(model, load_variables())}."
        for model in list_simulated_user_models(revision.plan.suite, cases)
    ]


def _describe_calls(revision: Revision) -> str:
    counts = Counter[str]()
    for model, count in revision.calls_by_model:
        if model.program:
            counts[f"your machine, by running the {model.destination}"] += count
        else:
            counts[format_host_and_keys(model, load_variables())] += count
    lines = [
        f"{format_count(count, 'call')} to {destination}" for destination, count in counts.items()
    ]
    repairable = [job for job in revision.new_calls if job.case.repair and job.cached_reply is None]
    if repairable:
        lines.append(f"Up to {format_count(len(repairable), 'repair request')} may follow.")
    reused_count = revision.kept_reply_count
    if reused_count:
        lines.append(f"The new run keeps {format_count(reused_count, 'reply', 'replies')}.")
    return "\n".join(lines)

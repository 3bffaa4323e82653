"""Add an ask to a suite as a new case: select the suite and the rubric."""

from dataclasses import dataclass
from pathlib import Path

from tui_eval.domain.case import OVERALL_QUALITY, RubricItem
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.reply import Status
from tui_eval.domain.suite import Run, RunOptions, RunSource
from tui_eval.domain.text import join_truncated
from tui_eval.services.ask import TargetModels
from tui_eval.storage import asks, replies, runs
from tui_eval.suite.ask import SuiteOutline, read_outline
from tui_eval.suite.edits import recording
from tui_eval.suite.fields.defaults import Defaults
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.ask import Ask


@dataclass(frozen=True, kw_only=True)
class SuiteChoice:
    path: str
    # The run to which the case is added. None if the suite has never been run.
    run: Run | None


def list_suite_choices(state: AppState, target_models: TargetModels) -> list[SuiteChoice]:
    """Return the suite of `target_models`, or else every suite file that has a stored run."""
    suite_path = target_models.outline.path
    if suite_path and state.run.path == suite_path:
        return [SuiteChoice(path=suite_path, run=state.run)]
    if target_models.unconfirmed_destinations and state.run.source == RunSource.RUN:
        raise ActionRejectedError(f"The suite's file is no longer at {state.run.path}.")
    choices = []
    for path, run_id in asks.find_latest_runs_by_file(state.store).items():
        if suite_path in ("", path) and Path(path).is_file():
            run = runs.get_run(state.store, run_id)
            choices.append(SuiteChoice(path=path, run=run))
    if choices:
        return choices
    if suite_path:
        return [SuiteChoice(path=suite_path, run=None)]
    raise ActionRejectedError("No suite has been run here. Name one: tui-eval ask --suite FILE")


def add_ask_to_suite(state: AppState, ask: Ask, suite: SuiteChoice) -> str | None:
    """Add `ask` as a case, without its logged reply, which is usually the failing one.

    If `suite` has a run, start an edit of that run. Otherwise write the file and return a summary.
    """
    if suite.run:
        duplicate_case_id = asks.find_case_with_input(
            state.store, suite.run.id, input_id=ask.case.input_id
        )
        if duplicate_case_id:
            raise ActionRejectedError(f"The suite already has this case, as '{duplicate_case_id}'.")
    fields = dict(ask.ask_input.fields)
    rubric = _choose_rubric(state, suite, read_outline(Path(suite.path)))
    if rubric:
        fields["rubric"] = [item._asdict() if item.critical else item.text for item in rubric]
    graded_by = _format_rubric(rubric)
    if suite.run is None:
        recorded, _ = recording.add_case(Path(suite.path), fields)
        return f"added {recorded.edit.case_id} to {suite.path}, {graded_by}"
    received_replies = replies.iter_replies(state.store, ask.run.id)
    cached_replies = [reply for reply in received_replies if reply.outcome.status != Status.ERROR]
    if suite.run.id != state.run.id:
        state.open_run(suite.run)
    state.editing.add_case(fields, cached_replies=cached_replies, graded_by=graded_by)
    return None


def describe_rubric(state: AppState, target_models: TargetModels) -> str:
    """Describe the rubric that a new case would get. Return "" if its suite is not known yet."""
    if not target_models.outline.path:
        return ""
    [suite] = list_suite_choices(state, target_models)
    return _format_rubric(_choose_rubric(state, suite, target_models.outline))


def _choose_rubric(
    state: AppState, suite: SuiteChoice, outline: SuiteOutline
) -> tuple[RubricItem, ...]:
    """Return the rubric to write into the case, or () if it inherits the suite's default."""
    defaults, _ = Defaults(outline.defaults, RunOptions()).strip_row_dependencies()
    if defaults.fields.get("rubric"):
        return ()
    shared = asks.find_shared_rubric(state.store, suite.run.id) if suite.run else ()
    return shared or (OVERALL_QUALITY,)


def _format_rubric(rubric: tuple[RubricItem, ...]) -> str:
    if not rubric:
        return "graded by the suite's default rubric"
    labels = [item.label for item in rubric]
    return f"graded by: {join_truncated(labels)}"

"""Prepare the calls with which a model grades a run."""

import shlex
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tui_eval.analysis.grades import list_original_grades
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.judge import JudgeConfig
from tui_eval.domain.suite import Model, Run, RunOptions
from tui_eval.domain.text import Json
from tui_eval.process.environment import load_variables
from tui_eval.providers.apis.selection import build_placeholder_case
from tui_eval.providers.consent import has_consent
from tui_eval.providers.parameter_warnings import list_parameter_warnings
from tui_eval.runner.costs.budget import CostBudget, reject_unknown_costs
from tui_eval.runner.costs.estimate import Estimates
from tui_eval.runner.judge import (
    JudgeExecution,
    list_ungraded_questions,
    route_judge,
)
from tui_eval.runner.judge_config import resolve_config
from tui_eval.services.execution import Confirm, format_consent_question
from tui_eval.storage import grades, judges, locks, queue
from tui_eval.storage.database import Store
from tui_eval.suite.document import read_document
from tui_eval.suite.fields.models import build_judge


@dataclass(frozen=True, kw_only=True)
class PreparedJudge:
    execution: JudgeExecution
    estimates: Estimates
    warnings: list[str]


def prepare_judge(
    exit_stack: ExitStack,
    store: Store,
    run: Run,
    *,
    options: RunOptions,
    budget: float | None,
    confirm: Confirm,
    model: Model | None = None,
    instructions: str | None = None,
    example_count: int | None = None,
    only_graded: bool = False,
) -> PreparedJudge:
    """Route the judge and plan its calls. `exit_stack` receives its lock.

    The judge is `model`, such as a stored configuration's, or else the one model in `options`,
    or else the suite's. `instructions` and `example_count` default to those of the suite.
    The configuration is saved with its first grade.
    """
    environment = load_variables()
    model = route_judge(run, options=options, environment=environment, entry=model)
    if not queue.has_queued_replies(store, run.id):
        raise InputError(f"no reply in run {run.id} has a rubric, so there is nothing to judge.")
    if instructions is None:
        instructions = run.settings.judge.get("instructions", "")
    if example_count is None:
        example_count = run.settings.judge.get("examples", 0)
    config = resolve_config(
        store, run, model, instructions=instructions, example_count=example_count
    )
    grader = config.grader
    exit_stack.enter_context(locks.lock_judge(store, run.id, grader.name))
    questions = list_ungraded_questions(store, run, grader, only_graded=only_graded)
    # The host and the names of the keys come from the database, which may be someone else's.
    if not has_consent(model, run=run, cli_options=options, environment=environment):
        question = format_consent_question("the judge's calls", [model], environment)
        if not confirm(question):
            raise InputError(
                "no call was made. To agree from a script: echo y | tui-eval judge ..."
            )
    if only_graded and not list_original_grades(grades.load_grades_by_grader(store, run.id)):
        raise InputError(f"no person has graded run {run.id}, so --graded selects no reply.")
    cost_budget = CostBudget(budget) if budget else None
    execution = JudgeExecution(store, run, config, environment, questions, budget=cost_budget)
    estimates = execution.estimate()
    if budget:
        reject_unknown_costs(estimates.unknown)
    warnings = list_parameter_warnings([build_placeholder_case({})], [model])
    warnings += list_example_warnings(config, example_count)
    return PreparedJudge(execution=execution, estimates=estimates, warnings=warnings)


def list_example_warnings(config: JudgeConfig, requested_count: int) -> list[str]:
    if requested_count and not config.examples:
        return ["the judge gets no examples, since no person's grade can be one yet."]
    return []


def list_newer_version_warnings(store: Store, config: JudgeConfig) -> list[str]:
    """Name the version of this judge that was created last, if that was after `config`."""
    versions = [
        stored
        for stored in judges.list_configs(store)
        if stored.grader == config.grader
        or (stored.suite, stored.model.name) == (config.suite, config.model.name)
    ]
    if config.grader not in [stored.grader for stored in versions[:-1]]:
        return []
    name = versions[-1].grader.name
    return [
        f"the database has a newer version of the judge than {config.grader.name}: {name}, with "
        f"examples: {versions[-1].example_count}. To print its instructions for the suite: "
        f"tui-eval judge --print-instructions {shlex.quote(name)}"
    ]


def list_changed_judge_warnings(run: Run) -> list[str]:
    """Warn if the suite's file has another `judge` than was stored with `run`."""
    if not run.path or not Path(run.path).is_file():
        return []
    try:
        current = build_judge(read_document(Path(run.path)), models=())
    except InputError:
        return []
    if _summarize_judge(current) == _summarize_judge(run.settings.judge):
        return []
    return [
        f"the suite's 'judge' has changed, but run {run.id} keeps the one that it was run with. "
        "To update the latest run, run the suite with --resume."
    ]


def _summarize_judge(judge: Json) -> Json:
    """Return the settings of `judge` that routing does not change."""
    if not judge:
        return {}
    return judge | {"model": (judge["model"]["name"], judge["model"]["params"])}


def load_instructions(store: Store, version: str) -> str:
    """Return the instructions of the stored configuration whose grader's name is `version`."""
    by_name = {config.grader.name: config for config in judges.list_configs(store)}
    if version not in by_name:
        hint = format_suggestion(version, by_name)
        raise InputError(f"{store.path} has no judge version '{version}'. {hint}")
    return by_name[version].instructions

"""Call the judge that `gate.judge` names, on a new run and on its baselines."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.grade import Grader, GraderKind
from tui_eval.domain.judge import JudgeConfig
from tui_eval.domain.suite import Model, Run, RunOptions, Suite
from tui_eval.process.environment import load_variables
from tui_eval.providers.apis.selection import build_placeholder_case
from tui_eval.providers.keys import get_key
from tui_eval.reports.gate.findings import GateJudging
from tui_eval.runner.costs.budget import CostBudget, reject_unknown_costs
from tui_eval.runner.costs.estimate import estimate_jobs
from tui_eval.runner.judge import JudgeExecution, list_ungraded_questions, route_judge_model
from tui_eval.runner.judge_config import resolve_config
from tui_eval.runner.judge_prompt import build_judge_grader
from tui_eval.runner.planner import Job
from tui_eval.services.judge import list_example_warnings, list_newer_version_warnings
from tui_eval.storage import judges, locks, runs
from tui_eval.storage.baselines import load_baselines
from tui_eval.storage.database import Store, open_store
from tui_eval.suite.document import read_document
from tui_eval.suite.fields.models import build_models
from tui_eval.suite.syntax.tree import Node


@dataclass(frozen=True, kw_only=True)
class GateJudgePlan:
    model: Model
    instructions: str = ""
    example_count: int = 0
    # Set if `gate.judge` names one version, as MODEL#HASH.
    pinned: JudgeConfig | None = None


def plan_gate_judge(
    suite: Suite, options: RunOptions, *, tree: Node | None, db: Path, has_budget: bool
) -> GateJudgePlan | None:
    """Route the gate's judge, and reject one that cannot be called. Return None if none is needed.

    Its host and keys come from the suite and `options`, never from a stored configuration.
    """
    settings = suite.settings
    grader = Grader(settings.gate.judge, GraderKind.JUDGE)
    if not grader.name or not any(case.rubric for case in suite.cases):
        return None
    suite_judge = settings.judge_model
    if suite_judge and suite_judge.name == grader.base_name:
        known_models: tuple[Model, ...] = (suite_judge,)
        fields = settings.judge
    else:
        # `suite.models` lacks those that -m left out.
        known_models, _ = build_models(read_document(Path(suite.path), tree=tree))
        fields = {}
    judge_options = RunOptions(
        models=[grader.base_name],
        base_url=options.base_url,
        env_base_url=options.env_base_url,
        concurrency=options.concurrency,
        timeout=options.timeout,
        params=fields["model"]["params"] if fields else {},
    )
    environment = load_variables()
    try:
        model = route_judge_model(known_models, judge_options, environment)
        get_key(model, environment)
    except InputError as error:
        raise InputError(f"gate.judge: {error}") from None
    if has_budget:
        job = Job(case=build_placeholder_case({}), model=model, repeat=1)
        reject_unknown_costs(estimate_jobs([job], settings, multiplier=1).unknown)
    if grader.name != grader.base_name:
        return GateJudgePlan(model=model, pinned=_load_pinned_config(db, grader, model))
    return GateJudgePlan(
        model=model,
        instructions=fields.get("instructions", ""),
        example_count=fields.get("examples", 0),
    )


def _load_pinned_config(db: Path, grader: Grader, model: Model) -> JudgeConfig:
    """Load the version `grader`, and verify its hash against `model` and its stored prompt."""
    config = JudgeConfig(grader=grader, model=model)
    if db.exists():
        with open_store(db) as store:
            config = judges.load_config(store, grader) or config
    model = replace(model, params=config.model.params, api=config.model.api)
    actual = build_judge_grader(model, config.instructions, config.example_count, config.examples)
    if actual != grader:
        raise InputError(
            f"gate.judge: {db} has no version {grader.name} of the judge at {model.host}. "
            f"To use the suite's settings, write only {grader.base_name}."
        )
    return replace(config, model=model)


def call_gate_judge(
    store: Store,
    run: Run,
    plan: GateJudgePlan,
    *,
    budget: CostBudget | None,
    execute: Callable[[JudgeExecution], None],
) -> GateJudging:
    """Pass to `execute` the calls that `run` and each of its accepted baselines lack."""
    config = plan.pinned or resolve_config(
        store, run, plan.model, instructions=plan.instructions, example_count=plan.example_count
    )
    warnings = list_example_warnings(config, plan.example_count)
    warnings += list_newer_version_warnings(store, config)
    accepted = load_baselines(store, run.suite)
    baseline_ids = [accepted[name] for name in run.model_names if name in accepted]
    for run_id in dict.fromkeys([run.id, *baseline_ids]):
        with (
            runs.use_run(store, run_id) as judged,
            locks.lock_judge(store, run_id, config.grader.name),
        ):
            questions = list_ungraded_questions(store, judged, config.grader)
            if not questions:
                continue
            execution = JudgeExecution(
                store, judged, config, load_variables(), questions, budget=budget
            )
            execute(execution)
        errors = execution.error_messages
        if errors:
            warnings.append(
                f"the judge gave no grade for {len(errors):,} of {len(questions):,} items of "
                f"run {run_id}. The first problem: {errors[0]}"
            )
        if execution.is_down:
            warnings += execution.progress.list_stop_messages()
            return GateJudging(grader=config.grader, is_down=True, warnings=warnings)
    return GateJudging(grader=config.grader, is_down=False, warnings=warnings)

"""Start, reuse or resume a run of a suite, and report what is left of it afterwards."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tui_eval.analysis.case_order import generate_seed
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, Run, RunOptions, RunSource, Suite
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.process.environment import load_variables
from tui_eval.providers.consent import compute_consent_marks
from tui_eval.providers.presets import PRESETS
from tui_eval.providers.routing import check_stored_hosts
from tui_eval.reports.labels import normalize_label
from tui_eval.runner.costs.budget import CostBudget, reject_unknown_costs
from tui_eval.runner.costs.estimate import Estimates, estimate_plan
from tui_eval.runner.executor import Execution, create_callers
from tui_eval.runner.loop.mcp_listing import create_live_lister
from tui_eval.runner.planner import Plan, plan_resume, plan_reuse, plan_run
from tui_eval.runner.resume import build_resumable_suite, check_scripts, restart_run
from tui_eval.runner.routed_suite import describe_size, load_routed_suite
from tui_eval.runner.sent_settings import reject_unsent_flags
from tui_eval.services.execution import (
    Confirm,
    acquire_call_lock,
    confirm_new_hosts,
    start_new_run,
)
from tui_eval.storage import failed_starts, replies, runs
from tui_eval.storage.database import Store, open_store
from tui_eval.suite.ask import read_outline
from tui_eval.suite.syntax.tree import Node

if TYPE_CHECKING:
    from tui_eval.services.gate_judge import GateJudgePlan

_DEMO_SECONDS_PER_REPLY = 0.04


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    path: Path
    # The content of a suite that has no file. See `DictSuite`.
    suite_tree: Node | None = None
    db: Path
    options: RunOptions
    resume: bool = False
    # The id of the run whose replies are reused.
    reuse_run_id: int | None = None
    # The models to add to those of the reused run.
    added_models: Sequence[str] = ()
    # Whether `options.system` was given. If so, even "" overrides that of the reused run.
    has_system_flag: bool = False
    label: str = ""
    budget_usd: float | None = None
    # Whether the run is to be gated, which needs the judge that `gate.judge` names.
    gate: bool = False


@dataclass(frozen=True, kw_only=True)
class PreparedRun:
    execution: Execution
    # One line that names the run and counts its calls.
    headline: str
    estimates: Estimates
    warnings: list[str]
    gate_judge: "GateJudgePlan | None"


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    planned_count: int
    answered_count: int
    # What --resume would do: failed or missing calls, and replies that lack an embedding.
    remaining_call_count: int = 0
    missing_embedding_count: int = 0

    @property
    def is_complete(self) -> bool:
        return not self.remaining_call_count and not self.missing_embedding_count


def prepare_run(
    exit_stack: ExitStack,
    request: RunRequest,
    *,
    confirm: Confirm | None = None,
    notify: Callable[[str], None] | None = None,
) -> PreparedRun:
    """Load, plan, lock and store a run. No call is made.

    `exit_stack` receives the open store and the call lock. For `confirm`, see `confirm_new_hosts`.
    `notify` is told which flags are inherited, before the suite is loaded with them.
    """
    if request.resume and request.reuse_run_id is not None:
        raise InputError(
            "--resume continues a run, and --reuse starts a new one. Give one of them."
        )
    if request.added_models and (request.reuse_run_id is None or request.options.models):
        raise InputError("--add-model adds to a run's models, so it needs --reuse RUN and no -m.")
    if request.resume:
        return _prepare_resumed_run(exit_stack, request, confirm=confirm)
    return _prepare_new_run(exit_stack, request, confirm=confirm, notify=notify)


def _prepare_new_run(
    exit_stack: ExitStack,
    request: RunRequest,
    *,
    confirm: Confirm | None,
    notify: Callable[[str], None] | None,
) -> PreparedRun:
    options = cli_options = request.options
    db, reuse = request.db, request.reuse_run_id
    previous_models: tuple[Model, ...] = ()
    if reuse is not None:
        with open_store(db) as store:
            reused_run = runs.get_run(store, reuse)
        previous_models = reused_run.models
        options = _inherit_flags(reused_run, cli_options, has_system_flag=request.has_system_flag)
        if request.added_models:
            options = _add_models(reused_run, request.added_models, options, given=cli_options)
        if notify and (inherited := _list_inherited_flags(options, cli_options)):
            notify(format_one_line(f"Using {', '.join(inherited)} from run {reuse}."))
    suite, warnings = load_routed_suite(
        request.path,
        options,
        must_route=True,
        previous_models=previous_models,
        tree=request.suite_tree,
        list_tools=create_live_lister(request.path),
    )
    reject_unsent_flags(suite, replace(options, base_url=cli_options.base_url, api=cli_options.api))
    if reuse is None:
        plan = plan_run(suite, generate_seed())
        size_description = describe_size(suite)
    else:
        with open_store(db) as store, store.begin_snapshot():
            plan = plan_reuse(store, suite, reused_run=runs.get_run(store, reuse))
        calls = format_count(plan.call_count, "call")
        reused = format_count(plan.cached_reply_count, "reply", "replies")
        size_description = f"{calls} to make, {reused} reused from run {reuse}"
        warnings = warnings + _list_reused_application_warnings(plan)
    callers = create_callers(plan, load_variables())
    estimates, budget = _estimate_costs(plan, budget_usd=request.budget_usd)
    gate_judge = _plan_gate_judge(suite, options, request)
    called_models = _list_called_models(suite, gate_judge)
    confirm_new_hosts(called_models, db=db, options=cli_options, confirm=confirm)
    options = replace(options, consent_marks=compute_consent_marks(called_models, load_variables()))

    store = exit_stack.enter_context(open_store(db, create=True))
    with store.begin_write():
        execution = start_new_run(
            store, plan, callers, options=options, source=RunSource.RUN, budget=budget
        )
        exit_stack.enter_context(execution.call_lock)
        execution.run = _apply_label(store, execution.run, request.label)
        failed_starts.clear_failed_start(store, path=request.path)
    return PreparedRun(
        execution=execution,
        headline=f"Run {execution.run.id} of {suite.name}: {size_description}.",
        estimates=estimates,
        warnings=warnings,
        gate_judge=gate_judge,
    )


def _prepare_resumed_run(
    exit_stack: ExitStack, request: RunRequest, *, confirm: Confirm | None
) -> PreparedRun:
    """Resume the suite's latest run with its stored options, overridden by those of `request`."""
    cli_options = request.options
    store = exit_stack.enter_context(open_store(request.db))
    name = read_outline(request.path, tree=request.suite_tree).name
    run_ids = runs.list_run_ids(store, suite=name, source=RunSource.RUN)
    if not run_ids:
        raise InputError(f"{store.path} has no run of '{name}' to resume. Leave out --resume.")
    latest_id = run_ids[-1]
    call_lock = exit_stack.enter_context(acquire_call_lock(store, latest_id))
    stored_run = runs.get_run(store, latest_id)

    options = _override_options(stored_run.options, given=cli_options)
    current_suite, warnings = load_routed_suite(
        request.path,
        options,
        must_route=True,
        previous_models=stored_run.models,
        tree=request.suite_tree,
        list_tools=create_live_lister(request.path),
    )
    reject_unsent_flags(current_suite, cli_options)
    gate_judge = _plan_gate_judge(current_suite, options, request)
    called_models = _list_called_models(current_suite, gate_judge)
    if not cli_options.base_url:
        check_stored_hosts(called_models, load_variables())
    suite = build_resumable_suite(
        runs.build_stored_suite(store, stored_run), current=current_suite, run=stored_run
    )
    plan = plan_resume(store, suite, stored_run)
    check_scripts(stored_run, plan)
    callers = create_callers(plan, load_variables())
    estimates, budget = _estimate_costs(plan, budget_usd=request.budget_usd)
    confirm_new_hosts(called_models, db=request.db, options=cli_options, confirm=confirm)

    with store.begin_write():
        run = _apply_label(store, restart_run(store, stored_run, plan), request.label)
    failed_starts.clear_failed_start(store, path=request.path)
    return PreparedRun(
        execution=Execution(store, run, plan, callers, call_lock, budget=budget),
        headline=f"Resuming run {run.id}: {format_count(plan.call_count, 'call')} to make.",
        estimates=estimates,
        warnings=warnings,
        gate_judge=gate_judge,
    )


def _plan_gate_judge(
    suite: Suite, options: RunOptions, request: RunRequest
) -> "GateJudgePlan | None":
    if not request.gate:
        return None
    from tui_eval.services.gate_judge import plan_gate_judge

    return plan_gate_judge(
        suite, options, tree=request.suite_tree, db=request.db, has_budget=bool(request.budget_usd)
    )


def _list_called_models(suite: Suite, gate_judge: "GateJudgePlan | None") -> list[Model]:
    return [*suite.all_models, gate_judge.model] if gate_judge else list(suite.all_models)


def start_demo(exit_stack: ExitStack, *, db: Path, simulate_latency: bool) -> Execution:
    """Start a run of the demo's recordings. `simulate_latency` adds a delay to each reply."""
    from tui_eval.demo.replay import build_demo_suite, create_replayers

    plan = plan_run(build_demo_suite(), generate_seed())
    callers = create_replayers(plan.suite, _DEMO_SECONDS_PER_REPLY if simulate_latency else 0.0)
    store = exit_stack.enter_context(open_store(db, create=True))
    execution = start_new_run(store, plan, callers, options=RunOptions(), source=RunSource.DEMO)
    exit_stack.enter_context(execution.call_lock)
    return execution


def load_run_status(store: Store, run: Run) -> RunStatus:
    planned_count = sum(run.planned_by_model.values())
    answered_count, failed_repair_count = replies.count_answered(store, run.id)
    if run.source != RunSource.RUN:
        # Only a run of a suite can be resumed.
        return RunStatus(planned_count=planned_count, answered_count=answered_count)
    missing_embedding_count = 0
    if run.settings.embeddings:
        from tui_eval.runner.embeddings.similarity import needs_embeddings

        missing_embedding_count = sum(map(needs_embeddings, replies.iter_replies(store, run.id)))
    return RunStatus(
        planned_count=planned_count,
        answered_count=answered_count,
        remaining_call_count=planned_count - answered_count + failed_repair_count,
        missing_embedding_count=missing_embedding_count,
    )


def find_last_edited_run(store: Store, run: Run) -> Run:
    """Return the last run in the chain of in-app edits that starts at `run`."""
    last = run
    chain = {run.id}
    for run_id in runs.list_run_ids(store):
        if run_id <= run.id:
            continue
        later = runs.get_run(store, run_id)
        if later.edited_from in chain:
            chain.add(later.id)
            last = later
    return last


def _apply_label(store: Store, run: Run, label: str) -> Run:
    """Save `label`, unless it is blank."""
    label = normalize_label(label)
    if not label:
        return run
    runs.save_label(store, run.id, label)
    return replace(run, label=label)


def _override_options(stored: RunOptions, *, given: RunOptions) -> RunOptions:
    flags = {flag: value for flag, value in asdict(given).items() if value}
    # The run keeps the endpoint that it was started with, even if the variables have changed.
    flags.pop("env_model", None)
    flags.pop("env_base_url", None)
    flags["params"] = stored.params | given.params
    return replace(stored, **flags)


def _inherit_flags(run: Run, given: RunOptions, *, has_system_flag: bool) -> RunOptions:
    """Return `given`, with the flags that shaped the requests of `run` as its defaults."""
    stored = run.options
    # A stored --base-url would also capture a newly added provider/model.
    added = set(given.models) - {model.base_name for model in run.models}
    adds_preset = any(map(_names_preset, added))
    return replace(
        given,
        system=given.system if has_system_flag else stored.system,
        params=stored.params | given.params,
        repair=given.repair or stored.repair,
        api=given.api or stored.api,
        base_url=given.base_url or ("" if adds_preset else stored.base_url),
        added_model_flags={} if given.base_url or given.api else stored.added_model_flags,
    )


def _names_preset(model_name: str) -> bool:
    provider, separator, _ = model_name.partition("/")
    return bool(separator) and provider in PRESETS


def _add_models(
    run: Run, names: Sequence[str], inherited: RunOptions, *, given: RunOptions
) -> RunOptions:
    """Return the options of `run` with more models. --base-url and --api apply only to those."""
    if run.source != RunSource.RUN:
        raise InputError(f"run {run.id} is not a run of a suite's file, so it cannot be extended.")
    stored = run.options
    old_names = [model.base_name for model in run.models]
    flags_by_name = dict(stored.added_model_flags)
    for name in names:
        if name in old_names:
            raise InputError(f"run {run.id} already has the model '{name}'.")
        defaults = RunOptions() if _names_preset(name) else stored
        flags_by_name[name] = {
            "base_url": given.base_url or defaults.base_url,
            "api": given.api or defaults.api,
        }
    return replace(
        inherited,
        models=list(dict.fromkeys([*old_names, *names])),
        base_url=stored.base_url,
        api=stored.api,
        added_model_flags=flags_by_name,
        env_base_url=stored.env_base_url or given.env_base_url,
        repeats=given.repeats or stored.repeats,
        concurrency=given.concurrency or stored.concurrency,
        timeout=given.timeout or stored.timeout,
        cases=given.cases or stored.cases,
        variants=given.variants or stored.variants,
    )


def _list_inherited_flags(options: RunOptions, given: RunOptions) -> list[str]:
    flags = [f"--param {name}" for name in options.params if name not in given.params]
    for name in ("system", "repair", "api", "base_url"):
        if getattr(options, name) != getattr(given, name) and not getattr(given, name):
            flags.append(f"--{name.replace('_', '-')}")
    return flags


def _list_reused_application_warnings(plan: Plan) -> list[str]:
    names = [
        job.model.base_name
        for job in plan.iter_jobs()
        if job.cached_reply and job.model.is_application
    ]
    return [
        f"the replies of {name} are reused, so they show no change to its dependencies "
        "or data. To call it afresh, leave out --reuse."
        for name in dict.fromkeys(names)
    ]


def _estimate_costs(plan: Plan, *, budget_usd: float | None) -> tuple[Estimates, CostBudget | None]:
    """Return the estimates and the budget. A budget is rejected if a model has no price."""
    estimates = estimate_plan(plan)
    if not budget_usd:
        return estimates, None
    reject_unknown_costs(estimates.unknown)
    return estimates, CostBudget(budget_usd)

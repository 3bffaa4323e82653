"""The Python API, which `tui_eval` exports. It prints nothing and changes no global setting."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from tui_eval.api import arguments
from tui_eval.checks.subprocess_worker import stop_idle_children
from tui_eval.domain.errors import InputError, StoreError, TuiEvalError
from tui_eval.domain.suite import Run
from tui_eval.domain.text import format_count
from tui_eval.reports.gate.findings import GateJudging
from tui_eval.reports.renderers.markdown import render_gate_reports
from tui_eval.reports.renderers.write import render
from tui_eval.runner.background import BackgroundRunner
from tui_eval.runner.executor import Execution
from tui_eval.services import gate
from tui_eval.services.failed_starts import record_errors
from tui_eval.services.gate_judge import call_gate_judge
from tui_eval.services.options import MAX_CONCURRENCY, MAX_REPEATS, build_options
from tui_eval.services.run import RunRequest, load_run_status, prepare_run
from tui_eval.storage import locks, runs
from tui_eval.storage.database import Store, open_store
from tui_eval.suite.dict_suite import DictSuite

__all__ = [
    "EvalRun",
    "GateResult",
    "IncompleteRunError",
    "InputError",
    "StoreError",
    "TuiEvalError",
    "evaluate_gate",
    "load_run",
    "run_suite",
]


@dataclass(frozen=True, kw_only=True)
class EvalRun:
    """A reference to a stored run. Its methods read the database each time they are called."""

    id: int
    suite: str
    label: str
    db: Path
    # False if `resume=True` had calls or embeddings to make when this object was created.
    is_complete: bool
    # What the `run` command prints after "Warning:". They are not stored, so `load_run` has none.
    warnings: tuple[str, ...] = ()
    # Distinguishes this run from a later one that has its id in a recreated database.
    origin: str = field(repr=False)
    # The result of the judge's calls with `gate=True`, for `evaluate_gate`.
    judging: GateJudging | None = field(default=None, repr=False, compare=False)

    def to_dict(self, *, by: str | Sequence[str] | None = None) -> dict[str, Any]:
        """Return the decision table, as `export --format json` prints it. `by` is `--by`."""
        slice_fields = arguments.parse_names("by", by)
        with _open_run(self) as (store, run):
            chunks = render(store, run, "json", replies=False, slice_fields=slice_fields)
            table: dict[str, Any] = json.loads("".join(chunks))
        return table

    def iter_replies(self) -> Iterator[dict[str, Any]]:
        """Yield one dict per reply and grader, as `export --replies --format json` prints them."""
        with (
            _open_run(self) as (store, run),
            closing(render(store, run, "jsonl", replies=True)) as lines,
        ):
            yield from map(json.loads, lines)


@dataclass(frozen=True, kw_only=True)
class GateResult:
    # Whether the `gate` command would exit with 0.
    passed: bool
    # The gate's result, such as "stable", "regression" or "no baseline".
    status: str
    # The Markdown that the `gate` command prints.
    report: str = field(repr=False)

    def __bool__(self) -> bool:
        """Return `passed`, so that `assert evaluate_gate(run)` cannot succeed by mistake."""
        return self.passed


class IncompleteRunError(TuiEvalError):
    """A call failed or was not made. `run` has the replies that were saved."""

    def __init__(self, message: str, run: EvalRun) -> None:
        super().__init__(message)
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        """Support pickling, which process pools use to pass an exception to their caller."""
        return type(self), (str(self), self.run)


def run_suite(
    suite: str | os.PathLike[str] | Mapping[str, Any],
    *,
    db: str | os.PathLike[str] | None = None,
    models: str | Sequence[str] | None = None,
    variants: str | Sequence[str] | None = None,
    cases: str | Sequence[str] | None = None,
    repeats: int | None = None,
    system: str | None = None,
    repair: bool = False,
    base_url: str | None = None,
    api: Literal["chat", "responses", "messages"] | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    params: Mapping[str, Any] | None = None,
    resume: bool = False,
    reuse: int | None = None,
    add_model: str | Sequence[str] | None = None,
    label: str | None = None,
    gate: bool = False,
    budget: float | None = None,
    confirm: Callable[[str], bool] | None = None,
) -> EvalRun:
    """Run `suite`, which is a file's path or a dict of the same form, and wait for it to end.

    The keyword arguments are the flags of `tui-eval run`. `confirm` is called with a question
    before a key is first sent to a host that is no preset's, and returns whether to send it.
    `gate` calls the judge that `gate.judge` names. Pass the result to `evaluate_gate`.

    Raises `InputError` before any call if the suite or an argument is invalid, and
    `IncompleteRunError` if a call failed or the budget ran out. After a KeyboardInterrupt, the
    replies that have arrived are saved.
    """
    db_path = arguments.parse_db(db)
    dict_suite = DictSuite(suite) if isinstance(suite, Mapping) else None
    path = dict_suite.path if dict_suite else arguments.parse_path("suite", suite)
    with (
        record_errors(db_path, path=path, suite=dict_suite.name if dict_suite else None),
        dict_suite.locate_errors() if dict_suite else nullcontext(),
        ExitStack() as exit_stack,
    ):
        request = RunRequest(
            path=path,
            suite_tree=dict_suite.tree if dict_suite else None,
            db=db_path,
            options=build_options(
                models=arguments.parse_names("models", models),
                variants=arguments.parse_names("variants", variants),
                cases=arguments.parse_names("cases", cases),
                repeats=arguments.parse_integer("repeats", repeats, maximum=MAX_REPEATS),
                system=arguments.parse_string("system", system),
                repair=arguments.parse_boolean("repair", repair),
                base_url=arguments.parse_string("base_url", base_url),
                api=arguments.parse_api(api),
                concurrency=arguments.parse_integer(
                    "concurrency", concurrency, maximum=MAX_CONCURRENCY
                ),
                timeout=arguments.parse_positive_number("timeout", timeout),
                params=arguments.parse_params(params),
            ),
            resume=arguments.parse_boolean("resume", resume),
            reuse_run_id=arguments.parse_integer("reuse", reuse),
            added_models=arguments.parse_names("add_model", add_model),
            has_system_flag=system is not None,
            label=arguments.parse_string("label", label) or "",
            budget_usd=arguments.parse_positive_number("budget", budget),
            gate=arguments.parse_boolean("gate", gate),
        )
        prepared = prepare_run(exit_stack, request, confirm=arguments.parse_confirm(confirm))
        execution = prepared.execution
        exit_stack.enter_context(locks.lock_for_use(execution.store, execution.run.id))
        # A worker caches its Python checks, whose files may change before the next run.
        exit_stack.callback(stop_idle_children)
        # On its own thread, because the calling thread may already run an event loop.
        BackgroundRunner(execution).run_to_completion()
        warnings = prepared.warnings
        if dict_suite:
            warnings = [dict_suite.replace_line_numbers(warning) for warning in warnings]
        result = _build_eval_run(execution.store, execution.run, warnings=warnings)
        if prepared.gate_judge:
            judging = call_gate_judge(
                execution.store,
                execution.run,
                prepared.gate_judge,
                budget=execution.progress.budget,
                execute=lambda calls: BackgroundRunner(calls).run_to_completion(),
            )
            result = replace(result, judging=judging)
        if result.is_complete:
            return result
        message = _describe_incomplete_run(execution)
    # Raised outside `record_errors`, since the run did start.
    raise IncompleteRunError(message, result)


def load_run(run_id: int | None = None, *, db: str | os.PathLike[str] | None = None) -> EvalRun:
    """Return the run `run_id` of `db`, by default the latest that is not an ask."""
    run_id = arguments.parse_integer("run_id", run_id)
    with open_store(arguments.parse_db(db)) as store:
        return _build_eval_run(store, runs.get_run(store, run_id))


def evaluate_gate(
    run: EvalRun,
    *,
    baseline: EvalRun | int | str | os.PathLike[str] | None = None,
    against: str | None = None,
) -> GateResult:
    """Compare `run` with its accepted baseline, as `tui-eval gate RUN` does.

    `baseline` names another: a run of the same database, its id, or the path of an export.
    `against` compares the run's other models with that model instead.
    """
    if not isinstance(run, EvalRun):
        raise arguments.create_error("run", run, expected="a result of run_suite or load_run")
    if isinstance(baseline, EvalRun):
        if baseline.db.resolve() != run.db.resolve():
            raise InputError(f"baseline is a run of {baseline.db}, but run is one of {run.db}.")
        with _open_run(baseline) as (_, stored_baseline):
            baseline = stored_baseline.id
    if arguments.parse_string("against", against) == "":
        raise arguments.create_error("against", against, expected="the name of a model")
    if baseline is not None and against is not None:
        raise InputError("give only one of baseline and against.")
    source = arguments.parse_baseline(baseline)
    with _open_run(run) as (store, stored_run):
        request = gate.load_gate_request(store, baseline=source, against=against)
        report = gate.evaluate_run(store, stored_run, replace(request, judging=run.judging))
        text = "".join(render_gate_reports([report]))
    return GateResult(passed=report.status.passes, status=report.status.value, report=text)


@contextmanager
def _open_run(reference: EvalRun) -> Iterator[tuple[Store, Run]]:
    with open_store(reference.db) as store, runs.use_run(store, reference.id) as run:
        if run.origin != reference.origin:
            raise InputError(f"{reference.db} has been replaced: its run {run.id} is another run.")
        yield store, run


def _build_eval_run(store: Store, run: Run, *, warnings: Sequence[str] = ()) -> EvalRun:
    return EvalRun(
        id=run.id,
        suite=run.suite,
        label=run.label,
        db=store.path,
        is_complete=load_run_status(store, run).is_complete,
        warnings=tuple(warnings),
        origin=run.origin,
    )


def _describe_incomplete_run(execution: Execution) -> str:
    status = load_run_status(execution.store, execution.run)
    missing = []
    if status.remaining_call_count:
        missing.append(format_count(status.remaining_call_count, "failed or missing call"))
    if status.missing_embedding_count:
        replies = format_count(status.missing_embedding_count, "reply", "replies")
        missing.append(f"{replies} without embeddings")
    lines = [
        f"run {execution.run.id} is incomplete: it has {' and '.join(missing)}.",
        *execution.progress.list_stop_messages(),
        "To complete it, call run_suite again with resume=True. The replies are in error.run.",
    ]
    return "\n".join(lines)

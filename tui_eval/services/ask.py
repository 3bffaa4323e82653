"""Send one prompt to several models, and store it as a run that belongs to no suite.

A stored run is untrusted. Its hosts and keys need confirmation before any call, and its commands
run only if the suite file also has them.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tui_eval.analysis.case_order import generate_seed
from tui_eval.domain.ask import AskInput
from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError, TuiEvalError
from tui_eval.domain.suite import Model, Run, RunOptions, RunSource, Suite, SuiteSettings
from tui_eval.grading.near_duplicates import find_hidden_duplicate
from tui_eval.process.environment import load_variables
from tui_eval.providers.applications.command import assign_scripts_id
from tui_eval.providers.consent import compute_consent_marks
from tui_eval.providers.parameter_warnings import list_parameter_warnings
from tui_eval.providers.routing import (
    Environment,
    check_stored_hosts,
    format_host_and_keys,
    route_models,
)
from tui_eval.runner.executor import Execution, create_callers
from tui_eval.runner.planner import Plan, plan_run, start_run
from tui_eval.runner.routed_suite import load_routed_suite
from tui_eval.runner.sent_settings import reject_unsent_flags, remove_unsent_system
from tui_eval.services.execution import Confirm, confirm_new_hosts, start_new_run
from tui_eval.storage import runs
from tui_eval.storage.database import Store
from tui_eval.suite.ask import (
    SuiteOutline,
    build_ask_case,
    build_request_defaults,
    list_unused_default_warnings,
    parse_ask_input,
    read_outline,
    resolve_system_option,
)

ASK_SUITE = "ask"

_NO_ENDPOINT_MESSAGES = {
    RunSource.DEMO: "The demo's replies are recordings, so it has no endpoint to ask.",
    RunSource.IMPORT: "These replies were imported, so the run has no endpoint to ask.",
}


@dataclass(frozen=True, kw_only=True)
class TargetModels:
    """The models to ask, and the suite whose defaults apply to each prompt."""

    columns: tuple[Model, ...]
    outline: SuiteOutline
    # Its `system` is literal text: any file:// has been resolved.
    options: RunOptions
    secret_variables: frozenset[str] = frozenset()
    # The hosts, keys and commands that need confirmation. Empty if the user named them on the
    # command line.
    unconfirmed_destinations: tuple[str, ...] = ()
    warnings: Sequence[str] = ()

    @property
    def warning(self) -> str:
        return " ".join(self.warnings)

    def build_case(self, ask_input: AskInput) -> Case:
        defaults = build_request_defaults(self.outline, self.options)
        directory = Path(self.outline.path).parent
        case = build_ask_case(
            ask_input, defaults=defaults, columns=self.columns, directory=directory
        )
        suite = Suite(name=ASK_SUITE, cases=(case,), models=self.columns)
        # Unused flags of a stored run are not an error, since the user cannot change them.
        if not self.unconfirmed_destinations:
            reject_unsent_flags(suite, self.options)
        return remove_unsent_system(suite).cases[0]

    def build_plan(self, cases: tuple[Case, ...]) -> Plan:
        defaults = build_request_defaults(self.outline, self.options)
        suite = Suite(
            name=ASK_SUITE,
            cases=cases,
            models=self.columns,
            settings=SuiteSettings(defaults=defaults.settings),
            path=self.outline.path,
            secret_variables=self.secret_variables,
        )
        return plan_run(suite, generate_seed())

    def validate(self, environment: Environment) -> list[str]:
        """Raise any error that every prompt would cause, and return the warnings."""
        case = self.build_case(parse_ask_input("?"))
        create_callers(self.build_plan((case,)), environment)
        return list_parameter_warnings([case], self.columns) + list_unused_default_warnings(
            self.outline
        )


def resolve_target_models(path: Path | None, options: RunOptions) -> TargetModels:
    secret_variables = frozenset[str]()
    if path:
        suite, _ = load_routed_suite(path, options, must_route=True)
        secret_variables = suite.secret_variables
        columns = suite.models
        outline = read_outline(path)
    else:
        columns = _route_models_without_suite(options)
        outline = SuiteOutline()
    target_models = TargetModels(
        columns=columns,
        outline=outline,
        options=resolve_system_option(options, outline),
        secret_variables=secret_variables,
    )
    return replace(target_models, warnings=target_models.validate(load_variables()))


def _route_models_without_suite(options: RunOptions) -> tuple[Model, ...]:
    if options.variants:
        raise InputError("--variant needs the suite that has it: add --suite FILE.")
    if not options.models and not options.env_model:
        raise InputError("no model to ask. Add one, such as -m ollama/llama3.2, or --suite FILE.")
    return route_models([], options, environment=load_variables())


def confirm_target_models(
    target_models: TargetModels, *, db: Path, confirm: Confirm | None
) -> TargetModels:
    """Obtain consent as `confirm_new_hosts` does, and record it in the returned options."""
    confirm_new_hosts(target_models.columns, db=db, options=target_models.options, confirm=confirm)
    marks = compute_consent_marks(target_models.columns, load_variables())
    return replace(target_models, options=replace(target_models.options, consent_marks=marks))


def load_target_models(run: Run, environment: Environment) -> TargetModels:
    if run.source in _NO_ENDPOINT_MESSAGES:
        raise InputError(
            f"{_NO_ENDPOINT_MESSAGES[run.source]} To name a model: tui-eval ask -m MODEL."
        )
    check_stored_hosts(run.models, environment)
    outline = _read_run_outline(run)
    warnings = list_unused_default_warnings(outline) if outline else []
    if outline is None:
        outline = SuiteOutline(defaults=run.settings.defaults)
        warnings.append("The suite's file is not here, so no default messages or tools are sent.")
    # Use the stored text. The stored flag may be a file://, which an untrusted run must not read.
    system = run.settings.defaults.get("system", "") if run.options.system else ""
    destinations = [_describe_destination(model, environment) for model in run.models]
    target_models = TargetModels(
        columns=tuple(_to_callable_model(model, outline) for model in run.models),
        outline=outline,
        options=RunOptions(system=system, params=run.options.params),
        unconfirmed_destinations=tuple(dict.fromkeys(destinations)),
        warnings=warnings if run.source == RunSource.RUN else (),
    )
    target_models.validate(environment)
    return target_models


def _read_run_outline(run: Run) -> SuiteOutline | None:
    path = Path(run.path)
    if run.source != RunSource.RUN or not path.is_file():
        return None
    outline = read_outline(path)
    return outline if outline.name == run.suite else None


def _to_callable_model(model: Model, outline: SuiteOutline) -> Model:
    if not model.program:
        return model
    if outline.programs.get(model.base_name) != (model.command, model.python):
        raise InputError(
            f"{model.base_name} is a {model.application_kind}, which runs only while the suite's "
            "own file has it. Name the file: tui-eval ask --suite FILE."
        )
    return assign_scripts_id(model, Path(outline.path).parent)


def _describe_destination(model: Model, environment: Environment) -> str:
    if model.program:
        return model.destination
    return format_host_and_keys(model, environment)


def start_ask(
    store: Store,
    ask_input: AskInput,
    *,
    target_models: TargetModels,
    grader: str,
    open_run: Run | None = None,
) -> Execution:
    """Store a run of one case. Its call lock is held until its execution has ended."""
    case = target_models.build_case(ask_input)
    candidate_runs = _list_runs_being_graded(store, open_run)
    similar_case = find_hidden_duplicate(store, case, candidate_runs=candidate_runs, grader=grader)
    if similar_case:
        # With a rubric, the panes are shuffled and blinded whenever the ask is opened.
        case = replace(case, rubric=similar_case.rubric)
    plan = target_models.build_plan((case,))
    callers = create_callers(plan, load_variables())
    return start_new_run(
        store, _clear_suite_path(plan), callers, options=target_models.options, source=RunSource.ASK
    )


def _list_runs_being_graded(store: Store, open_run: Run | None) -> list[Run]:
    """Return `open_run` if it is a run of a suite, and otherwise the latest run of each suite."""
    if open_run and open_run.source != RunSource.ASK:
        return [open_run]
    latest = []
    for name in runs.list_suite_names(store):
        for run_id in runs.list_run_ids(store, suite=name)[-1:]:
            latest.append(runs.get_run(store, run_id))
    return latest


def start_empty_ask(store: Store, target_models: TargetModels) -> Run:
    """Store a run with no case, as the app's open run until the first prompt is submitted."""
    plan = _clear_suite_path(target_models.build_plan(()))
    return start_run(store, plan, target_models.options, source=RunSource.ASK)


def delete_if_empty(store: Store, run: Run) -> None:
    if run.source == RunSource.ASK and not run.case_count:
        # Deletion fails if another process has it open. An empty run is harmless.
        with suppress(TuiEvalError):
            runs.delete_run(store, run)


def _clear_suite_path(plan: Plan) -> Plan:
    """Clear the suite's path, so that the ask cannot be mistaken for a run of that file."""
    return replace(plan, suite=replace(plan.suite, path=""))

"""Load a suite, and resolve each selected model's endpoint."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, RunOptions, Suite
from tui_eval.domain.text import format_count
from tui_eval.domain.variants import with_variants
from tui_eval.process.environment import GENERIC_KEY, load_variables
from tui_eval.providers.apis.selection import (
    assign_preferred_apis,
    build_placeholder_case,
    reject_untranslatable,
)
from tui_eval.providers.applications.command import assign_scripts_id
from tui_eval.providers.keys import describe_withheld_key, is_withheld
from tui_eval.providers.parameter_warnings import list_parameter_warnings
from tui_eval.providers.routing import resolve_model_urls
from tui_eval.runner.embeddings.model import with_routed_embeddings
from tui_eval.runner.loop.simulated_user import with_routed_simulated_users
from tui_eval.runner.sent_settings import (
    reject_checks_without_tools,
    reject_unsent_tools,
    remove_unsent_system,
)
from tui_eval.suite.fields.tools import ToolLister, skip_listing
from tui_eval.suite.loader import LoadedSuite, load_suite
from tui_eval.suite.syntax.tree import Node


class RoutedSuite(NamedTuple):
    suite: Suite
    warnings: list[str]


def load_routed_suite(
    path: Path,
    options: RunOptions,
    *,
    must_route: bool,
    previous_models: Sequence[Model] = (),
    tree: Node | None = None,
    list_tools: ToolLister = skip_listing,
) -> RoutedSuite:
    """Load and route a suite. `previous_models` are those of the reused or resumed run."""
    loaded = load_suite(path, options, tree=tree, list_tools=list_tools)
    return route_suite(loaded, options, must_route=must_route, previous_models=previous_models)


def route_suite(
    loaded: LoadedSuite,
    options: RunOptions,
    *,
    must_route: bool,
    previous_models: Sequence[Model] = (),
) -> RoutedSuite:
    _reject_column_names(options.models, loaded.suite)
    models = resolve_model_urls(
        loaded.suite.models,
        options=options,
        environment=load_variables(),
        source_locations=loaded.model_locations,
        must_route=must_route,
    )
    directory = Path(loaded.suite.path).parent
    models = tuple(assign_scripts_id(model, directory) for model in models)
    columns = with_variants(models, loaded.suite.variants)
    columns = assign_preferred_apis(columns, loaded.suite.cases, earlier=previous_models)
    reject_untranslatable(loaded.suite.cases, columns)
    suite = with_routed_embeddings(loaded, options, must_route=must_route)
    suite = with_routed_simulated_users(suite, options, must_route=must_route)
    suite = _with_routed_judge(suite, options)
    reject_unsent_tools(suite.cases, columns)
    reject_checks_without_tools(loaded, columns)
    suite = remove_unsent_system(replace(suite, models=columns))
    warnings = loaded.warnings + list_parameter_warnings(suite.cases, columns)
    warnings += _list_withheld_keys(suite)
    return RoutedSuite(suite=suite, warnings=warnings)


def _with_routed_judge(suite: Suite, options: RunOptions) -> Suite:
    """Route the suite's judge if it has a URL. A run without --gate needs none."""
    model = suite.settings.judge_model
    if model is None:
        return suite
    routed = resolve_model_urls(
        [model],
        # The other flags are for the models that are compared.
        options=RunOptions(base_url=options.base_url, env_base_url=options.env_base_url),
        environment=load_variables(),
        source_locations={model.name: "judge"},
        must_route=False,
    )
    [model] = assign_preferred_apis(routed, [build_placeholder_case({})], earlier=())
    judge = suite.settings.judge | {"model": asdict(model)}
    return replace(suite, settings=replace(suite.settings, judge=judge))


def describe_size(suite: Suite) -> str:
    cases = len(suite.cases)
    models = len({model.base_name for model in suite.models})
    repeats = suite.settings.repeats
    factors = [
        format_count(cases, "case"),
        format_count(models, "model"),
        format_count(repeats, "repeat"),
    ]
    if suite.variants:
        factors.insert(2, format_count(len(suite.variants), "variant"))
    calls = format_count(cases * len(suite.models) * repeats, "call")
    return " x ".join(factors) + f" = {calls}"


def describe_later_calls(suite: Suite) -> list[str]:
    """Return the summary lines about the calls after a reply's first."""
    lines = [
        f"  simulated user, by {model.name} -> {model.host or 'no address yet'}"
        for model in suite.settings.simulated_user_models
    ]
    if judge := suite.settings.judge_model:
        lines.append(f"  judge, by {judge.name} -> {judge.host or 'no address yet'}")
    max_call_count = max(case.max_call_count for case in suite.cases)
    if max_call_count > 1:
        lines.append(
            f"That counts each reply's first call. A reply may take up to {max_call_count}."
        )
    return lines


def _list_withheld_keys(suite: Suite) -> list[str]:
    """Return a warning per host that LLM_API_KEY is withheld from. Other keys raise an error."""
    environment = load_variables()
    warnings = [
        describe_withheld_key(GENERIC_KEY, model)
        for model in suite.all_models
        if model.api_key_env == GENERIC_KEY and is_withheld(GENERIC_KEY, model, environment)
    ]
    return list(dict.fromkeys(warnings))


def _reject_column_names(names: list[str], suite: Suite) -> None:
    """Reject `-m MODEL+VARIANT`, which would be sent to the server as a model id."""
    listed_names = {model.name for model in suite.models}
    for name in names:
        for variant in suite.variants:
            model = name.removesuffix(f"+{variant.name}")
            if model != name and name not in listed_names:
                raise InputError(f"-m takes a model alone: -m {model} --variant {variant.name}")

"""Keep a run's settings consistent with its requests: reject or remove any that are not sent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tui_eval.checks.kinds.tool_validation import describe_required_tool
from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, RunOptions, Suite
from tui_eval.domain.text import to_json
from tui_eval.domain.variants import sends_shared_system, with_variants
from tui_eval.providers.apis.translation import TOKEN_CAP_PARAMS
from tui_eval.providers.request import build_request
from tui_eval.suite.loader import LoadedSuite
from tui_eval.suite.templates.placeholders import is_template_like

_MOVE_TO_DEFAULTS = "To apply it only where nothing overrides it, put it in the suite's 'defaults'."


def reject_unsent_flags(suite: Suite, options: RunOptions) -> None:
    """Raise InputError for each flag that the suite overrides. Its models must have been routed."""
    columns = suite.models or with_variants([Model(name="any model")], suite.variants)
    error_messages = [next(_find_unsent_system(suite.cases, columns), "") if options.system else ""]
    for name, value in options.params.items():
        error_messages.append(next(_find_unsent_param(suite.cases, columns, name, value), ""))
    if suite.models:
        error_messages += _find_unused_endpoint_flags(suite, options)
    if any(error_messages):
        raise InputError("\n".join(filter(None, error_messages)))


def _find_unsent_system(cases: Sequence[Case], columns: Sequence[Model]) -> Iterator[str]:
    for case in cases:
        if case.messages[0].role == "system":
            yield (
                f"--system would not be sent in case '{case.id}', which has its own system "
                f"prompt. {_MOVE_TO_DEFAULTS}"
            )
        for column in columns:
            if not sends_shared_system(case, column):
                yield (
                    f"--system would not be sent to {column.name}, which has its own system "
                    f"prompt. {_MOVE_TO_DEFAULTS}"
                )


def _find_unsent_param(
    cases: Sequence[Case], columns: Sequence[Model], name: str, value: object
) -> Iterator[str]:
    """Yield an error wherever `--param name=value` is overridden. A null in the suite is exempt."""
    # An API may have only one field for all the token caps, and then the last one wins.
    synonyms = TOKEN_CAP_PARAMS if name in TOKEN_CAP_PARAMS and value is not None else (name,)
    is_sent = value is None
    for case in cases:
        for column in columns:
            params = case.params | column.params
            if params.get(name) is None:
                continue
            is_sent = True
            last_name = [key for key in params if key in synonyms and params[key] is not None][-1]
            if to_json(params[last_name]) == to_json(value):
                continue
            if last_name in column.params:
                owner = f"to {column.name}"
            elif last_name == name and is_template_like(value):
                # The case has the flag's value rendered with its row, which `Defaults` validates.
                continue
            else:
                owner = f"in case '{case.id}'"
            yield (
                f"--param {name} would not be sent {owner}, which sets its own '{last_name}'. "
                f"{_MOVE_TO_DEFAULTS}"
            )
    if not is_sent:
        yield f"--param {name} would not be sent, since the suite sets it to null in every request."


def _find_unused_endpoint_flags(suite: Suite, options: RunOptions) -> Iterator[str]:
    urls = {model.base_url.rstrip("/") for model in suite.all_models}
    if options.base_url and options.base_url.strip().rstrip("/") not in urls:
        yield (
            "--base-url would not be used, since every model has its own base_url, preset or "
            "application. Change those in the suite, or add a model with -m."
        )
    if options.api and all(model.api != options.api for model in suite.models):
        yield "--api would not be used, since every model has its own 'api' or is an application."


def reject_unsent_tools(cases: Sequence[Case], columns: Sequence[Model]) -> None:
    """Raise InputError if the parameter `tools` replaces a case's tools in every column."""
    servers = [column for column in columns if not column.is_application]
    if not servers or len(servers) < len(columns):
        return
    for case in cases:
        if case.tools and all("tools" in build_request(case, model).params for model in servers):
            raise InputError(
                f"the 'tools' of case '{case.id}' would not be sent, since the parameter 'tools' "
                "replaces them for every model. Remove one of the two."
            )


def reject_checks_without_tools(loaded: LoadedSuite, columns: Sequence[Model]) -> None:
    """Raise InputError for a check of tool calls that a column could never pass, or never fail."""
    for case in loaded.suite.cases:
        # An MCP server that has not been started has a handler, and no tools yet.
        if case.tools or case.tool_handlers:
            continue
        requirement = describe_required_tool(case.checks)
        if not requirement:
            continue
        for column in columns:
            if _can_report_calls(column) or "tools" in build_request(case, column).params:
                continue
            node = loaded.origins[case.id].entry.find_nearest("checks")
            raise InputError(
                f"{node.file or Path(loaded.suite.path).name}:{node.line}: case '{case.id}' has no "
                f"{requirement}, and {column.base_name} reports no calls of its own. "
                "Give the case 'tools', use an application that returns a 'transcript', "
                "or remove the check."
            )


def _can_report_calls(model: Model) -> bool:
    return bool(model.output) and (not model.response or "transcript" in model.response)


def remove_unsent_system(suite: Suite) -> Suite:
    """Remove the default system prompt from each case where every column replaces it.

    No grader is then shown it. The case keeps its context id, so its grades still apply in a run
    with other columns.
    """
    if not suite.models:
        return suite
    cases = []
    for case in suite.cases:
        if case.shared_system and not any(sends_shared_system(case, m) for m in suite.models):
            context_id = case.compute_context_id(suite.settings.scale)
            cases.append(replace(case, default_system="", known_context_id=context_id))
        else:
            cases.append(case)
    defaults = dict(suite.settings.defaults)
    if not any(case.shared_system for case in cases):
        defaults.pop("system", None)
    return replace(suite, cases=tuple(cases), settings=replace(suite.settings, defaults=defaults))

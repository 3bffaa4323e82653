"""Validate request parameters, and warn of those that a provider ignores or renames."""

from collections.abc import Sequence

from tui_eval.domain.body_template import list_placeholders
from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json
from tui_eval.providers.apis.selection import iter_api_warnings
from tui_eval.providers.presets import STRICT_TOOLS_PSEUDO_PARAM, find_preset_by_url, get_preset
from tui_eval.providers.request import omit_nulls

_RESERVED_PARAMS = ("model", "messages")


def list_parameter_warnings(cases: Sequence[Case], models: Sequence[Model]) -> list[str]:
    """List warnings about ignored or renamed parameters, and about API fallbacks and defaults."""
    case_params = _collect_case_params(cases)
    warnings = []
    for model in models:
        warnings += _list_model_warnings(model, case_params | model.params)
    warnings.extend(iter_api_warnings(cases, models))
    return warnings


def _collect_case_params(cases: Sequence[Case]) -> Json:
    params: Json = {}
    for case in cases:
        params |= omit_nulls(case.params)
    if any(tool.get("strict") for case in cases for tool in case.tools):
        params[STRICT_TOOLS_PSEUDO_PARAM] = True
    return params


def _list_model_warnings(model: Model, params: Json) -> list[str]:
    if model.is_application:
        is_sent = not model.body or "params" in list_placeholders(model.body)
        if is_sent or not (names := ", ".join(omit_nulls(params))):
            return []
        return [f"{model.name} ignores {names}, since its 'body' has no {{{{ params }}}}."]
    renames = get_preset(model.preset).renamed_params
    ignored = find_preset_by_url(model.base_url).server_ignored_params
    warnings = []
    for name, value in params.items():
        if name in _RESERVED_PARAMS:
            raise InputError(
                f"'{name}' cannot be set in params. Set it on the model or the case itself."
            )
        if value is None or not model.uses_chat_api:
            continue
        if name in renames:
            warnings.append(
                f"for {model.name}, '{name}' is sent as '{renames[name]}', "
                "which is what its provider calls it."
            )
        if name in ignored:
            warnings.append(f"{model.name} ignores {name}.")
    return warnings

"""Select each model's API, and check that it supports the suite's requests.

A model whose `api` is empty uses chat completions. If its preset prefers another API, it either
fell back or continues a run that used chat completions.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import Message
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json
from tui_eval.formats.attachments import PDF_MEDIA_TYPE
from tui_eval.providers.apis import anthropic_request, openai_responses_request
from tui_eval.providers.apis.anthropic_adaptation import requires_thinking
from tui_eval.providers.apis.translation import (
    UntranslatableError,
    get_token_cap,
    get_type_field,
    has_token_cap,
)
from tui_eval.providers.applications.request import reject_dropped_parts
from tui_eval.providers.presets import CHAT_API, find_preset, get_preset
from tui_eval.providers.request import build_request

_BODY_BUILDERS = {
    "responses": openai_responses_request.build_body,
    "messages": anthropic_request.build_body,
}


def build_placeholder_case(params: Json) -> Case:
    """Build a placeholder for cases that are not known yet, such as a judge's."""
    return Case(id="", messages=[Message.from_text("user", "?")], params=params)


def assign_preferred_apis(
    columns: Sequence[Model], cases: Sequence[Case], *, earlier: Sequence[Model]
) -> tuple[Model, ...]:
    """Give each column without an `api` its preset's API, if that supports `cases`.

    A model's variants share one API, so that they are comparable. A model that used chat
    completions in `earlier` keeps it.
    """
    api_by_name = {}
    for name, variants in _group_by_base_name(columns).items():
        model = variants[0]
        preferred = get_preset(model.preset).api
        if model.api or preferred == CHAT_API or _was_called_through_chat(model, earlier):
            api_by_name[name] = model.api
        else:
            is_supported = not _find_incompatibility(variants, cases, api=preferred)
            api_by_name[name] = preferred if is_supported else ""
    return tuple(replace(column, api=api_by_name[column.base_name]) for column in columns)


def _group_by_base_name(columns: Iterable[Model]) -> dict[str, list[Model]]:
    groups: dict[str, list[Model]] = {}
    for column in columns:
        groups.setdefault(column.base_name, []).append(column)
    return groups


def _was_called_through_chat(model: Model, earlier: Sequence[Model]) -> bool:
    """Return whether `earlier` has this model, called through chat completions by default."""
    same_name_models = [other for other in earlier if other.base_name == model.base_name]
    # If no name matches, the model may have been renamed.
    return any(
        not other.api and other.preset == model.preset and other.model == model.model
        for other in same_name_models or earlier
    )


def reject_untranslatable(cases: Sequence[Case], models: Iterable[Model]) -> None:
    errors = []
    for model in models:
        if model.body:
            reject_dropped_parts(cases, model)
        elif incompatibility := _find_incompatibility([model], cases, api=model.api):
            errors.append(
                f"{model.base_name} uses {_format_api_name(model.api)}, "
                f"which does not support {incompatibility}. "
                "Remove that, or use chat completions, with api: chat on the model or --api chat."
            )
        elif case := _find_unsupported_file_case(model, cases):
            errors.append(
                f"{model.base_name} uses chat completions at {model.host}, which takes no PDF "
                f"(case {case.id}). Attach its pages as images, or choose another API or model."
            )
        elif _is_mandatory_thinking_disabled(model, cases):
            errors.append(
                f"{model.base_name} cannot disable thinking. Add this to the model in the suite: "
                "params: {reasoning_effort: low, thinking: null}"
            )
    if errors:
        raise InputError("\n".join(dict.fromkeys(errors)))


def _find_unsupported_file_case(model: Model, cases: Sequence[Case]) -> Case | None:
    if not model.uses_chat_api or find_preset(model).accepts_chat_files:
        return None
    for case in cases:
        if any(part.media_type == PDF_MEDIA_TYPE for part in case.attachments):
            return case
    return None


def _is_mandatory_thinking_disabled(model: Model, cases: Sequence[Case]) -> bool:
    if model.api != "messages" or not requires_thinking(model.model):
        return False
    bodies = (anthropic_request.build_body(build_request(case, model)) for case in cases)
    return any(get_type_field(body.get("thinking")) == "disabled" for body in bodies)


def iter_api_warnings(cases: Sequence[Case], models: Sequence[Model]) -> Iterator[str]:
    """Yield a warning for each fallback or default that affects the requests."""
    for name, columns in _group_by_base_name(models).items():
        api = columns[0].api
        preferred = get_preset(columns[0].preset).api
        if not api and preferred != CHAT_API:
            yield _explain_chat_choice(columns, cases, preferred=preferred)
        elif api == "messages" and not all(map(has_token_cap, _iter_params(columns, cases))):
            yield (
                f"the replies of {name} are capped at {anthropic_request.DEFAULT_MAX_TOKENS:,} "
                "tokens, since the Messages API needs a cap. To choose one, set max_tokens."
            )
        min_tokens = find_preset(columns[0]).min_max_output_tokens
        caps = map(get_token_cap, _iter_params(columns, cases))
        if api == "responses" and any(cap and cap < min_tokens for cap in caps):
            yield (
                f"for {name}, a token cap under {min_tokens} is raised to {min_tokens}, the "
                "minimum of the Responses API. For a lower cap, give the model api: chat."
            )
        formats = (params.get("response_format") for params in _iter_params(columns, cases))
        if api not in ("", CHAT_API, preferred) and any(formats):
            yield (
                f"{name} may ignore response_format, as llama.cpp does in {_format_api_name(api)}. "
                "Check that its server honours it."
            )


def _explain_chat_choice(columns: list[Model], cases: Sequence[Case], *, preferred: str) -> str:
    name = columns[0].base_name
    if incompatibility := _find_incompatibility(columns, cases, api=preferred):
        return (
            f"{name} uses chat completions, "
            f"since {_format_api_name(preferred)} does not support {incompatibility}. "
            "Remove that, or give the model api: chat."
        )
    return (
        f"{name} stays on chat completions, as in the earlier run. "
        f"For {_format_api_name(preferred)}, give it api: {preferred}."
    )


def _iter_params(columns: list[Model], cases: Sequence[Case]) -> Iterator[Json]:
    for column in columns:
        for case in cases:
            yield case.params | column.params


def supports_parameter(api: str, *, name: str, value: object) -> bool:
    case = build_placeholder_case({name: value})
    return not _find_incompatibility([Model(name="")], [case], api=api)


def _find_incompatibility(columns: list[Model], cases: Sequence[Case], *, api: str) -> str:
    """Describe the first feature of a request that `api` lacks, or return "" if there is none."""
    build_body = _BODY_BUILDERS.get(api)
    if build_body is None:
        return ""
    for column in columns:
        for case in cases:
            try:
                build_body(build_request(case, column))
            except UntranslatableError as error:
                return f"{error.feature} (case {case.id})" if case.id else error.feature
    return ""


def _format_api_name(api: str) -> str:
    return f"the {api.capitalize()} API"

"""Resolve each model's URL and key variable, and reject a key that is meant for another host."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.suite import Model, RunOptions
from tui_eval.domain.text import format_one_line
from tui_eval.process.environment import (
    AZURE_ENDPOINT,
    GENERIC_KEY,
    KEY_VARIABLE_BY_SDK_URL_VARIABLE,
)
from tui_eval.providers.apis.selection import (
    assign_preferred_apis,
    build_placeholder_case,
    reject_untranslatable,
)
from tui_eval.providers.presets import PRESETS, Preset, get_preset

Environment = Mapping[str, str]

_DEFAULT_TIMEOUT_SECONDS = 300.0
_IP_ADDRESS_LIKE = re.compile(r"[\d.]+|.*:.*")
_SPACE_OR_BACKSLASH = re.compile(r"[\s\\]")
_KEY_IN_QUERY = re.compile(r"(?:key|token|secret|password)=", re.IGNORECASE)


class _MissingUrlError(InputError):
    """No suite, flag or variable sets the model's URL."""


def route_models(
    suite_models: Sequence[Model], options: RunOptions, environment: Environment
) -> tuple[Model, ...]:
    """Resolve the models' URLs and APIs when there are no suite cases to check them against."""
    if options.api:
        # --api may give a judge another API than the run's model of the same name.
        suite_models = [replace(model, api="") for model in suite_models]
    models = resolve_model_urls(suite_models, options, environment, source_locations={})
    cases = [build_placeholder_case(options.params)]
    # Models that already have a preset come from a stored run.
    stored = [model for model in suite_models if model.preset]
    models = assign_preferred_apis(models, cases, earlier=stored)
    reject_untranslatable(cases, models)
    return models


def resolve_model_urls(
    suite_models: Sequence[Model],
    options: RunOptions,
    environment: Environment,
    source_locations: Mapping[str, str],
    *,
    must_route: bool = True,
) -> tuple[Model, ...]:
    """Return the run's models, each with its URL, key variable and limits.

    `source_locations` has each suite model's location, for error messages. Unless `must_route`, a
    suite model without a URL is returned unresolved.
    """
    by_name = {model.name: model for model in suite_models}
    names = _list_selected_names(list(by_name), options)
    if not names and must_route:
        raise InputError(
            "no model to run. List `models` in the suite, or add one: -m ollama/llama3.2"
        )
    routed = []
    errors = []
    for name in names:
        flags = replace(options, **options.added_model_flags.get(name, {}))
        try:
            if name in by_name:
                model = _route_suite_model(by_name[name], flags, environment)
            else:
                model = _route_command_line_model(name, list(by_name), flags, environment)
            check_key_host(model, environment)
        except InputError as error:
            if isinstance(error, _MissingUrlError) and name in by_name and not must_route:
                routed.append(_apply_api_option(by_name[name], flags))
            elif name in source_locations:
                errors.append(f"{source_locations[name]}: {error}")
            else:
                errors.append(str(error))
        else:
            routed.append(_apply_api_option(_apply_limits(model, flags), flags))
    if errors:
        raise InputError("\n".join(errors))
    return tuple(routed)


def _list_selected_names(suite_models: list[str], options: RunOptions) -> list[str]:
    if options.models:
        return list(dict.fromkeys(options.models))
    if not suite_models and options.env_model:
        return [options.env_model]
    return suite_models


def _apply_limits(model: Model, options: RunOptions) -> Model:
    preset = get_preset(model.preset)
    return replace(
        model,
        concurrency=options.concurrency or model.concurrency or preset.concurrency,
        timeout=options.timeout or model.timeout or _DEFAULT_TIMEOUT_SECONDS,
    )


def _apply_api_option(model: Model, options: RunOptions) -> Model:
    if model.api or model.is_application:
        return model
    return replace(model, api=options.api)


def _route_suite_model(model: Model, options: RunOptions, environment: Environment) -> Model:
    if model.program:
        return model
    if model.base_url or model.body:
        source = "url" if model.body else "base_url"
        return replace(model, base_url=_validate_url(model.base_url, source=source))
    if _get_provider(model.model):
        return _apply_preset(model, environment)
    if model.api_key_env not in ("", GENERIC_KEY):
        # A flag or a variable could name any host, but the key belongs to a specific one.
        raise InputError(
            f"the model '{model.name}' has api_key_env but no base_url, so nothing says which "
            f"server {model.api_key_env} is for. Give the model a base_url, or remove "
            f"api_key_env and put the key in {GENERIC_KEY}."
        )
    if model.header_variables:
        raise InputError(
            f"the model '{model.name}' has no base_url, so nothing says which server "
            f"{model.header_variables[0]} in its headers is for. Give the model a base_url."
        )
    return _apply_base_url_option(model, options, suite_model_names=[])


def _route_command_line_model(
    name: str, suite_model_names: list[str], options: RunOptions, environment: Environment
) -> Model:
    """Route a model that is named by -m or LLM_MODEL, and is not in the suite."""
    model = Model(name=name, model=name)
    provider = _get_provider(name)
    both_from_environment = not options.models and options.env_base_url
    if options.base_url or both_from_environment or not provider:
        return _apply_base_url_option(model, options, suite_model_names)
    if options.env_base_url:
        raise InputError(
            f"'{name}' could mean the {provider} preset or a model at LLM_BASE_URL. "
            'For the preset, unset LLM_BASE_URL. For that URL, add --base-url "$LLM_BASE_URL".'
        )
    return _apply_preset(model, environment)


def _get_provider(model_id: str) -> str:
    """Return the preset name in `provider/model`, or "" if `model_id` has another form."""
    provider, _, rest = model_id.partition("/")
    return provider if rest and provider in PRESETS else ""


def _apply_base_url_option(
    model: Model, options: RunOptions, suite_model_names: list[str]
) -> Model:
    if options.base_url:
        url = _validate_url(options.base_url, source="--base-url")
    elif options.env_base_url:
        url = _validate_url(options.env_base_url, source="LLM_BASE_URL")
    else:
        message = (
            f"no server is set for the model '{model.model}'. Give --base-url URL, or write the "
            f"model as provider/model. The providers are {', '.join(PRESETS)}."
        )
        if suite_model_names:
            message += (
                " The suite has no model of that name. "
                f"{format_suggestion(model.name, suite_model_names)}"
            )
        raise _MissingUrlError(message)
    return replace(model, base_url=url, api_key_env=GENERIC_KEY)


def _apply_preset(model: Model, environment: Environment) -> Model:
    provider, _, model_id = model.model.partition("/")
    preset = PRESETS[provider]
    url = preset.base_url
    if provider == "azure":
        url = _build_azure_url(model_id, environment)
    return replace(
        model,
        model=model_id,
        base_url=url,
        preset=provider,
        api_key_env=model.api_key_env or preset.key_env,
    )


def _build_azure_url(deployment: str, environment: Environment) -> str:
    endpoint = environment.get(AZURE_ENDPOINT, "").strip().rstrip("/")
    if not endpoint:
        raise InputError(
            f"set {AZURE_ENDPOINT} to your resource, such as https://NAME.openai.azure.com"
        )
    endpoint = _validate_url(endpoint, source=AZURE_ENDPOINT).removesuffix("/openai/v1")
    version = environment.get("OPENAI_API_VERSION", "").strip()
    if not version:
        return f"{endpoint}/openai/v1"
    deployment = quote(deployment, safe="")
    return f"{endpoint}/openai/deployments/{deployment}?api-version={quote(version)}"


def _validate_url(url: str, *, source: str) -> str:
    """Reject a `url` that is malformed or contains a key. Errors never quote it."""
    url = url.strip()
    if not _is_well_formed(url):
        raise InputError(f"{source} must be a URL such as http://localhost:8000/v1")
    parts = urlsplit(url)
    if "@" in parts.netloc or _KEY_IN_QUERY.search(parts.query):
        raise InputError(
            f"{source} must not contain a key. Put the key in {GENERIC_KEY} instead. For a "
            "base_url in a suite, put it in the variable that the model's api_key_env names."
        )
    return url


def _is_well_formed(url: str) -> bool:
    if not url.isprintable() or _SPACE_OR_BACKSLASH.search(url):
        return False
    # Each of these steps raises ValueError for an invalid component.
    try:
        parts = urlsplit(url)
        port = parts.port
        host = parts.hostname or ""
        host.encode("idna")
        if _IP_ADDRESS_LIKE.fullmatch(host):
            ip_address(host)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and host != "" and port != 0


def join_url(model: Model, path: str) -> str:
    """Append `path` to the base URL and keep its query, which `urljoin` and httpx do not."""
    parts = urlsplit(model.base_url)
    # Users often paste the full endpoint URL from a provider's example.
    base = parts.path.rstrip("/").removesuffix("/chat/completions")
    if model.api in ("responses", "messages"):
        base = base.removesuffix(f"/{model.api}")
    return parts._replace(path=f"{base}/{path}", fragment="").geturl()


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def check_stored_hosts(models: Iterable[Model], environment: Environment) -> None:
    """Reject sending LLM_API_KEY to a stored run's host while LLM_BASE_URL names another."""
    current_url = environment.get("LLM_BASE_URL", "").strip()
    if not current_url or not environment.get(GENERIC_KEY):
        return
    for model in models:
        if model.api_key_env != GENERIC_KEY:
            continue
        current_host = urlsplit(_validate_url(current_url, source="LLM_BASE_URL")).netloc
        if current_host != model.host:
            raise InputError(
                f"{model.name} ran at {model.host}, but LLM_BASE_URL now names another host, so "
                f"{GENERIC_KEY} may not be meant for {model.host}. Set LLM_BASE_URL and "
                f"{GENERIC_KEY} as they were for that run."
            )


def format_host_and_keys(model: Model, environment: Environment) -> str:
    """Format the host and key variables that a user confirms before a stored model is called."""
    variables = [name for name in model.key_variables if name in environment]
    label = "key" if len(variables) == 1 else "keys"
    suffix = f" ({label}: {', '.join(variables)})" if variables else ""
    return format_one_line(model.host + suffix)


def check_key_host(model: Model, environment: Environment) -> None:
    """Reject sending a preset's key to another host, even if a suite or a stored run names it."""
    variables = [name.upper() for name in model.key_variables]
    for provider, preset in PRESETS.items():
        if preset.key_env not in variables:
            continue
        if not _is_preset_host(model.base_url, preset, environment):
            raise InputError(
                f"{preset.key_env} is only ever sent to {provider}, not to {model.host}. "
                "Put that host's key in another variable, and name that one in the suite."
            )
        _reject_sdk_url(model, preset, environment)


def _reject_sdk_url(model: Model, preset: Preset, environment: Environment) -> None:
    """Reject a preset's key if its SDK would send that key to another host."""
    for name, key_name in KEY_VARIABLE_BY_SDK_URL_VARIABLE.items():
        url = environment.get(name, "").strip() if key_name == preset.key_env else ""
        if url and extract_host(url) != model.host.lower():
            raise InputError(
                f"{name} names another host than {model.host}, so {key_name} may not be meant "
                f"for {model.host}. For the preset, unset {name}. For that URL, put its key in "
                f'{GENERIC_KEY} and add -m MODEL --base-url "${name}".'
            )


def extract_host(url: str) -> str:
    """Return the host and port of `url`. Unlike `urlsplit`, this accepts any string."""
    return url.split("://", 1)[-1].partition("/")[0].lower()


def _is_preset_host(url: str, preset: Preset, environment: Environment) -> bool:
    if preset.is_local:
        return is_loopback(url)
    expected = urlsplit(preset.base_url or environment.get(AZURE_ENDPOINT, "").strip())
    actual = urlsplit(url)
    return actual.scheme == expected.scheme and actual.netloc == expected.netloc

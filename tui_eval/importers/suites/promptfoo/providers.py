"""Convert providers to models. Secrets are never copied or printed, and programs are omitted."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, RunOptions
from tui_eval.domain.text import Json
from tui_eval.importers.suites.promptfoo.config import (
    PromptfooConfig,
    as_list,
    as_mapping,
    is_code_file,
    is_file_reference,
    make_unique_name,
)
from tui_eval.importers.suites.promptfoo.http_provider import (
    PromptInput,
    convert_http_provider,
    is_http_provider,
)
from tui_eval.importers.suites.promptfoo.nunjucks import dump_json, format_value, is_literal
from tui_eval.providers.apis.selection import supports_parameter
from tui_eval.providers.routing import route_models
from tui_eval.suite.fields.tools import reject_programs

_PRESET_BY_PROMPTFOO_PROVIDER = {
    "openai": "openai",
    "anthropic": "anthropic",
    "google": "gemini",
    "azure": "azure",
    "azureopenai": "azure",
    "openrouter": "openrouter",
    "groq": "groq",
    "deepseek": "deepseek",
    "mistral": "mistral",
    "ollama": "ollama",
}
_API_SEGMENTS = ("chat", "messages", "responses", "completion")
_NON_CHAT_PATTERN = re.compile(
    r"(embeddings?|image|video|assistant|realtime|moderation|transcription|live|agents?|chatkit"
    r"|codex-sdk|codex-app-server|claude-agent-sdk|claude-code|foundry-agent)(:|$)"
)
_SUPPORTED_PARAMS = (
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "top_p",
    "seed",
    "stop",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "reasoning_effort",
    "response_format",
    "tool_choice",
    "parallel_tool_calls",
)
_RENAMED_PARAMS = {
    "maxOutputTokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "num_predict": "max_tokens",
    "topP": "top_p",
    "stopSequences": "stop",
    "stop_sequences": "stop",
}
_CONNECTION_KEYS = (
    "apiBaseUrl",
    "apiHost",
    "apiKey",
    "apiKeyEnvar",
    "tools",
)
_DEFAULT_EMBEDDINGS = "openai/text-embedding-3-large"
_EMBEDDING_ID_PATTERN = re.compile(r"(?P<kind>\w+):embeddings?:(?P<model>[\w./:-]+)")
_OPENAI_REASONING_MODEL = re.compile(r"(?:^|/|ft:)(?:gpt-5|o[134](?:$|[-:]))")
_ENV_NAME_PATTERN = re.compile(r"[A-Z_][A-Z0-9_]*")
_ENV_TEMPLATE_PATTERN = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_OPENAI_DEFAULTS_NOTICE = (
    "promptfoo gives most OpenAI models temperature 0 and max_tokens 1024 unless told otherwise. "
    "This suite sends only the params that the config names."
)
_OPENAI_API_NOTICE = (
    "An OpenAI provider that names no API is called through Responses, where promptfoo may have "
    "used chat completions. To choose, give the model an 'api'."
)


def read_params(
    config: PromptfooConfig, settings: Json, location: str, ignored_keys: Collection[str] = ()
) -> Json:
    params = {}
    for key, raw_value in settings.items():
        name = _RENAMED_PARAMS.get(key, key)
        if name in _SUPPORTED_PARAMS:
            with config.warn_on_error(location, f"'config.{key}' is left out"):
                params[name] = _resolve_value(config, raw_value)
        elif key not in ignored_keys:
            config.add_warning(location, f"'config.{key}' is left out.")
    return params


def _resolve_value(config: PromptfooConfig, raw_value: Any) -> Any:
    value = config.load_value(raw_value)
    if re.search(r'\{\{|\{%|"file://', dump_json(value)):
        raise InputError("it contains a template or a file reference.")
    return value


class ProviderReader:
    def __init__(self, config: PromptfooConfig) -> None:
        self.models: list[Json] = []
        self._config = config
        self._tools: list[list[Json]] = []
        # The location and fields of each. They are converted once the prompts are rendered.
        self.http_providers: list[tuple[str, Json]] = []
        entries = as_list(config.keys.get("providers") or config.keys.get("targets"))
        for number, entry in enumerate(entries, start=1):
            self._location = f"provider {number}"
            with config.warn_on_error(self._location):
                for provider in as_list(config.load_value(entry)):
                    self._add_model(_normalize_provider(provider))
        config.shared_tools = self._get_shared_tools()

    def add_http_models(self, inputs: Sequence[PromptInput]) -> None:
        for location, fields in self.http_providers:
            with self._config.warn_on_error(location):
                model = convert_http_provider(self._config, fields, inputs, location=location)
                name = self._make_model_name(fields, default=model["name"])
                self.models.append(model | {"name": name})

    def list_model_names(self) -> list[str]:
        return [model.get("name") or model["model"] for model in self.models]

    def _make_model_name(self, fields: Json, *, default: str) -> str:
        label = format_value(fields.get("label"))
        return make_unique_name(label or default, self.list_model_names())

    def _get_shared_tools(self) -> list[Json]:
        """Return the tools if all providers have the same ones. A suite defines tools per case."""
        if all(tools == self._tools[0] for tools in self._tools):
            return self._tools[0] if self._tools else []
        self._config.add_warning(
            "providers", "'config.tools' is left out, since it differs between providers."
        )
        return []

    def _add_warning(self, message: str) -> None:
        self._config.add_warning(self._location, message)

    def _add_model(self, fields: Json) -> None:
        provider_id = format_value(fields.get("id"))
        if fields.get("transform"):
            raise InputError("its replies go through a 'transform', which is code.")
        self._config.warn_of_unknown_keys(self._location, fields, ("id", "label", "config"))
        if is_http_provider(provider_id):
            self.http_providers.append((self._location, fields))
            return
        preset, model_id, api = self._parse_provider_id(provider_id)
        settings = as_mapping(fields.get("config"), name="config")
        environment = as_mapping(self._config.keys.get("env"), name="env")
        environment = environment | as_mapping(fields.get("env"), name="env")
        base_url = _get_base_url(preset, settings, environment)
        key_field = self._convert_api_key(settings)
        if base_url:
            model = self._build_custom_model(model_id, base_url, key_field)
        else:
            model = {"model": f"{preset}/{model_id}"} | key_field
        if api:
            model["api"] = api
        elif preset == "openai" and not base_url:
            self._config.guesses.append(_OPENAI_API_NOTICE)
        name = self._make_model_name(fields, default=model["model"])
        entry: Json = model if name == model["model"] else {"name": name} | model
        is_reasoning_model = _OPENAI_REASONING_MODEL.search(model_id)
        if is_reasoning_model and preset in ("openai", "azure", "openrouter"):
            settings = self._omit_unsent_settings(settings, api)
        params = read_params(self._config, settings, self._location, _CONNECTION_KEYS)
        params = self._filter_supported_params(params, api)
        if params:
            entry["params"] = params
        has_defaults = preset == "openai" and not is_reasoning_model
        if has_defaults and not {"temperature", "max_tokens"} <= params.keys():
            self._config.guesses.append(_OPENAI_DEFAULTS_NOTICE)
        tools = []
        with self._config.warn_on_error(self._location, "'config.tools' is left out"):
            raw_tools = _resolve_value(self._config, settings.get("tools"))
            tools = [_convert_tool(raw_tool) for raw_tool in as_list(raw_tools)]
        self._tools.append(tools)
        if tools:
            self._config.has_tools = True
        self.models.append(entry)

    def _parse_provider_id(self, provider_id: str) -> tuple[str, str, str]:
        """Return the preset, the model id and the API, which is empty for the preset's default."""
        # A URL or a command may contain a secret, so messages show only `kind`.
        kind, _, rest = provider_id.partition(":")
        if (
            is_file_reference(provider_id)
            or is_code_file(provider_id)
            or kind in ("exec", "python", "golang")
        ):
            raise InputError("it is a program. To run it, give a model a 'command' yourself.")
        if (
            kind not in _PRESET_BY_PROMPTFOO_PROVIDER
            or not rest
            or _NON_CHAT_PATTERN.match(rest)
            or not is_literal(rest)
        ):
            raise InputError(f"this '{kind}' provider is not a chat model with a preset here.")
        api_segment, _, model_id = rest.partition(":")
        if api_segment == "completion":
            self._add_warning("it is sent a conversation, not a text to complete.")
        if api_segment not in _API_SEGMENTS:
            model_id = rest
        if not model_id:
            raise InputError("its id names no model.")
        return (
            _PRESET_BY_PROMPTFOO_PROVIDER[kind],
            model_id,
            _get_api(kind, api_segment=api_segment),
        )

    def _omit_unsent_settings(self, settings: Json, api: str) -> Json:
        """Omit the settings that promptfoo does not send to OpenAI's reasoning models."""
        unsent_keys = ["temperature"] if api == "responses" else ["temperature", "max_tokens"]
        for key in unsent_keys:
            if key in settings:
                message = f"'config.{key}' is left out: promptfoo does not send it to this model."
                self._add_warning(message)
        return {key: value for key, value in settings.items() if key not in unsent_keys}

    def _filter_supported_params(self, params: Json, api: str) -> Json:
        """Omit the `params` that `api` does not support, which the loader would reject."""
        supported = {}
        for name, value in params.items():
            if supports_parameter(api, name=name, value=value):
                supported[name] = value
            else:
                self._add_warning(f"'{name}' is left out: its API does not support it.")
        return supported

    def _convert_api_key(self, settings: Json) -> Json:
        variable = format_value(settings.get("apiKeyEnvar"))
        if match := _ENV_TEMPLATE_PATTERN.fullmatch(format_value(settings.get("apiKey"))):
            variable = match[1]
        elif settings.get("apiKey"):
            self._add_warning(
                "'apiKey' is not copied. Put the key in a variable, and name that in api_key_env.",
            )
        if _ENV_NAME_PATTERN.fullmatch(variable):
            return {"api_key_env": variable}
        if variable:
            self._add_warning("'apiKeyEnvar' is left out: it is not a variable name.")
        return {}

    def _build_custom_model(self, model_id: str, base_url: str, key_field: Json) -> Json:
        model = {"model": model_id, "base_url": base_url}
        if not _is_routable(model):
            raise InputError("its base URL is malformed, or contains a key.")
        if key_field and _is_routable(model | key_field):
            return model | key_field
        self._add_warning(
            "its server gets no key. If it needs one, name a variable of its own in api_key_env."
        )
        return model


def convert_embeddings(assertion_provider: Any, *, test_provider: Any) -> str:
    """Return the suite's `embeddings` model for the provider of a `similar` assertion.

    An unsupported provider is rejected: falling back to the default would send replies to OpenAI.
    """
    provider = assertion_provider or test_provider
    if isinstance(provider, dict) and "id" not in provider:
        # A mapping from purpose to provider.
        provider = provider.get("embedding")
    if not provider:
        return _DEFAULT_EMBEDDINGS
    if isinstance(provider, dict) and not provider.get("config"):
        provider = provider.get("id")
    if isinstance(provider, str):
        match = _EMBEDDING_ID_PATTERN.fullmatch(provider)
        if match and match["kind"] in _PRESET_BY_PROMPTFOO_PROVIDER:
            return f"{_PRESET_BY_PROMPTFOO_PROVIDER[match['kind']]}/{match['model']}"
        if provider.startswith("openai:") and "embedding" not in provider:
            # A chat provider applies only to rubric assertions.
            return _DEFAULT_EMBEDDINGS
    raise InputError("its provider is not an embedding model with a preset here.")


def _get_api(kind: str, *, api_segment: str) -> str:
    """Return the model's `api`.

    `api_segment` is the middle of an id such as `openai:chat:MODEL`.
    """
    if kind == "anthropic":
        return "messages"
    if api_segment == "responses":
        return "responses"
    # The other presets default to chat completions.
    if kind == "openai" and api_segment in ("chat", "completion"):
        return "chat"
    return ""


def _normalize_provider(entry: Any) -> Json:
    if not isinstance(entry, dict):
        return {"id": entry}
    if "id" not in entry and len(entry) == 1:
        [(provider_id, fields)] = entry.items()
        return as_mapping(fields, name="provider") | {"id": provider_id}
    return entry


def _get_base_url(preset: str, settings: Json, environment: Json) -> str:
    """Return the provider's custom base URL, or an empty string if it uses the preset's."""
    prefix = preset.upper()
    host = settings.get("apiHost") or environment.get(f"{prefix}_API_HOST")
    url = settings.get("apiBaseUrl")
    if preset == "azure":
        if host or url:
            raise InputError("its URL belongs in AZURE_OPENAI_ENDPOINT. Then add azure/NAME.")
        return ""
    url = url or environment.get(f"{prefix}_API_BASE_URL") or environment.get(f"{prefix}_BASE_URL")
    if host:
        url = f"https://{host}/v1"
    base_url = format_value(url).rstrip("/")
    if not is_literal(base_url):
        raise InputError("its base URL is a template.")
    if base_url and preset in ("ollama", "anthropic") and not base_url.endswith("/v1"):
        return f"{base_url}/v1"
    return base_url


def _is_routable(fields: Json) -> bool:
    model = Model(name=fields["model"], **fields)
    try:
        route_models([model], options=RunOptions(), environment={})
    except InputError:
        return False
    return True


def _convert_tool(entry: Any) -> Json:
    fields = as_mapping(entry, name="tools")
    tool = dict(as_mapping(fields.get("function", fields), name="tools"))
    if tool.pop("type", "function") != "function" or "name" not in tool:
        raise InputError("a tool is not of type 'function'.")
    reject_programs(tool)
    if "input_schema" in tool:
        tool["parameters"] = tool.pop("input_schema")
    return tool

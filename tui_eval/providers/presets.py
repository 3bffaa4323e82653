"""The providers that `provider/model` can name. To add a provider, add an entry to `PRESETS`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tui_eval.domain.suite import Model

CHAT_API = "chat"
# A pseudo-parameter for `server_ignored_params`.
STRICT_TOOLS_PSEUDO_PARAM = "strict on tools"


@dataclass(frozen=True, kw_only=True)
class Preset:
    base_url: str
    key_env: str = ""
    # The default API, as a key of `apis.registry.APIS`. Used if that API supports the request.
    api: str = CHAT_API
    concurrency: int = 4
    # A local server needs no key.
    is_local: bool = False
    # Without `stream_options`, most servers report no usage in a stream.
    accepts_stream_options: bool = True
    # Chat completions parameters that this provider has another name for.
    renamed_params: Mapping[str, str] = field(default_factory=dict)
    server_ignored_params: tuple[str, ...] = ()
    # The token limit parameter for chat completions. Unlike `renamed_params`, not in `request_id`.
    max_tokens_param_name: str = ""
    # The lowest `max_output_tokens` that its Responses API accepts.
    min_max_output_tokens: int = 0
    # False if its chat completions route is known to reject or ignore a `file` part.
    accepts_chat_files: bool = True


_LEGACY_MAX_TOKENS_RENAMES = {"max_completion_tokens": "max_tokens"}
_ANTHROPIC_IGNORED_PARAMS = (
    "response_format",
    "seed",
    "reasoning_effort",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    STRICT_TOOLS_PSEUDO_PARAM,
)

PRESETS = {
    "anthropic": Preset(
        base_url="https://api.anthropic.com/v1",
        key_env="ANTHROPIC_API_KEY",
        accepts_chat_files=False,
        api="messages",
        server_ignored_params=_ANTHROPIC_IGNORED_PARAMS,
    ),
    # Its URL comes from AZURE_OPENAI_ENDPOINT.
    "azure": Preset(
        base_url="",
        key_env="AZURE_OPENAI_API_KEY",
        accepts_chat_files=False,
        max_tokens_param_name="max_completion_tokens",
        min_max_output_tokens=16,
    ),
    "deepseek": Preset(
        base_url="https://api.deepseek.com",
        key_env="DEEPSEEK_API_KEY",
        max_tokens_param_name="max_tokens",
    ),
    "gemini": Preset(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_env="GEMINI_API_KEY",
    ),
    "groq": Preset(
        base_url="https://api.groq.com/openai/v1",
        key_env="GROQ_API_KEY",
    ),
    "llamacpp": Preset(
        base_url="http://localhost:8080/v1",
        key_env="LLAMA_API_KEY",
        concurrency=1,
        is_local=True,
    ),
    "lmstudio": Preset(
        base_url="http://localhost:1234/v1",
        key_env="LM_API_TOKEN",
        concurrency=1,
        is_local=True,
    ),
    "mistral": Preset(
        base_url="https://api.mistral.ai/v1",
        key_env="MISTRAL_API_KEY",
        accepts_chat_files=False,
        accepts_stream_options=False,
        renamed_params={**_LEGACY_MAX_TOKENS_RENAMES, "seed": "random_seed"},
    ),
    "ollama": Preset(
        base_url="http://localhost:11434/v1",
        concurrency=1,
        is_local=True,
        renamed_params=_LEGACY_MAX_TOKENS_RENAMES,
    ),
    "openai": Preset(
        base_url="https://api.openai.com/v1",
        key_env="OPENAI_API_KEY",
        api="responses",
        max_tokens_param_name="max_completion_tokens",
        min_max_output_tokens=16,
    ),
    "openrouter": Preset(
        base_url="https://openrouter.ai/api/v1",
        key_env="OPENROUTER_API_KEY",
        max_tokens_param_name="max_tokens",
    ),
    "vllm": Preset(
        base_url="http://localhost:8000/v1",
        key_env="VLLM_API_KEY",
        accepts_chat_files=False,
        is_local=True,
    ),
}
PRESET_KEY_VARIABLES = frozenset(preset.key_env for preset in PRESETS.values())
_NO_PRESET = Preset(base_url="")


def find_preset(model: Model) -> Preset:
    """Return the preset that `model` names, or else the one for the host of its `base_url`."""
    return PRESETS.get(model.preset) or find_preset_by_url(model.base_url)


def find_preset_by_url(base_url: str) -> Preset:
    host = urlsplit(base_url).netloc
    if host.endswith(".openai.azure.com"):
        return PRESETS["azure"]
    for preset in PRESETS.values():
        if host and urlsplit(preset.base_url).netloc == host:
            return preset
    return _NO_PRESET


def get_preset(name: str) -> Preset:
    return PRESETS.get(name, _NO_PRESET)

"""Each preset's URL, key and parameters, tested through a mock transport."""

import asyncio

import httpx
import pytest

from tests.client import MESSAGES, SECRET
from tests.conftest import build_cases
from tests.server import API_FORMATS
from tui_eval.domain.case import Case
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import RunOptions
from tui_eval.providers.apis.registry import build_wire_body
from tui_eval.providers.http.endpoint import Endpoint
from tui_eval.providers.keys import get_key
from tui_eval.providers.parameter_warnings import list_parameter_warnings
from tui_eval.providers.request import Request, build_request
from tui_eval.providers.routing import route_models

AZURE = {"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"}


@pytest.mark.parametrize(
    ("provider", "variable", "url", "extra_variables"),
    [
        ("openai", "OPENAI_API_KEY", "https://api.openai.com/v1/responses", {}),
        ("azure", "AZURE_OPENAI_API_KEY", "https://r.openai.azure.com/openai/v1/@", AZURE),
        (
            "azure",
            "AZURE_OPENAI_API_KEY",
            "https://r.openai.azure.com/openai/deployments/m/@?api-version=7",
            AZURE | {"OPENAI_API_VERSION": "7"},
        ),
        ("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1/@", {}),
        ("groq", "GROQ_API_KEY", "https://api.groq.com/openai/v1/@", {}),
        (
            "gemini",
            "GEMINI_API_KEY",
            "https://generativelanguage.googleapis.com/v1beta/openai/@",
            {},
        ),
        ("anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/messages", {}),
        ("deepseek", "DEEPSEEK_API_KEY", "https://api.deepseek.com/@", {}),
        ("mistral", "MISTRAL_API_KEY", "https://api.mistral.ai/v1/@", {}),
        ("ollama", "", "http://localhost:11434/v1/@", {}),
        ("llamacpp", "LLAMA_API_KEY", "http://localhost:8080/v1/@", {}),
        ("vllm", "VLLM_API_KEY", "http://localhost:8000/v1/@", {}),
        ("lmstudio", "LM_API_TOKEN", "http://localhost:1234/v1/@", {}),
    ],
)
def test_a_preset_sends_its_key_to_its_url(provider, variable, url, extra_variables):
    environment = {variable or "LLM_API_KEY": f"{SECRET}\n", **extra_variables}
    [model] = route_models([], RunOptions(models=[f"{provider}/m"]), environment)
    requests = []

    def handle_request(request):
        requests.append(request)
        return httpx.Response(
            200, json=API_FORMATS[model.api or "chat"].build_unstreamed_body("hi")
        )

    key = get_key(model, environment)
    endpoint = Endpoint(model, key, transport=lambda _: httpx.MockTransport(handle_request))
    completion = asyncio.run(
        endpoint.complete(Request(model=model, messages=parse_messages(MESSAGES)))
    )

    [sent] = requests
    assert (completion.output, model.model) == ("hi", "m")
    assert str(sent.url) == url.replace("@", "chat/completions")
    key_headers = {name: value for name, value in sent.headers.items() if SECRET in value}
    if provider == "azure":
        assert key_headers == {"api-key": SECRET}
    elif variable:
        assert key_headers == {"authorization": f"Bearer {SECRET}"}
    else:
        assert key_headers == {}


def test_a_parameter_that_a_provider_would_drop_is_renamed_or_warned_of():
    case = Case(
        id="c", messages=parse_messages(MESSAGES), params={"max_completion_tokens": 9, "seed": 1}
    )
    names = ["ollama/x", "mistral/x", "anthropic/x"]
    options = RunOptions(models=names, api="chat")
    ollama, mistral, anthropic = route_models([], options, environment={})
    assert build_wire_body(build_request(case, ollama))["max_tokens"] == 9
    sent = build_wire_body(build_request(case, mistral))
    assert set(sent) == {"model", "messages", "stream", "max_tokens", "random_seed"}
    assert list_parameter_warnings([case], [anthropic]) == ["anthropic/x ignores seed."]


@pytest.mark.parametrize(
    "model",
    [{"model": "anthropic/claude", "base_url": ""}, {"base_url": "https://api.anthropic.com/v1/"}],
)
def test_validate_lists_every_parameter_that_anthropic_ignores(user, model):
    params = {
        "reasoning_effort": "low",
        "presence_penalty": 1,
        "frequency_penalty": 1,
        "logit_bias": {},
    }
    tool = {"name": "f", "parameters": {}, "strict": True}
    suite = user.write_suite(
        build_cases(1, params=params, tools=[tool]), models=[{"name": "a", **model}, "b"]
    )
    stderr = user("validate", suite).stderr
    assert all(f"a ignores {name}" in stderr for name in [*params, "strict on tools"])
    assert "b ignores" not in stderr

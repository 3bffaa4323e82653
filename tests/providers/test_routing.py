"""Prompts and keys are sent only to the host that the user configured."""

import pytest

from tests.client import SECRET, Client
from tests.conftest import build_cases
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, RunOptions
from tui_eval.providers.keys import get_key
from tui_eval.providers.routing import route_models

SUITE_URL = "http://own.test/v1"
FLAG_URL = "http://flag.test/v1"
ENV_URL = "http://env.test/v1"
OPENAI_URL = "https://api.openai.com/v1"


def build_suite_models(name, **fields):
    return [Model(name=name, model=name, **fields)]


def route_with_options(suite_models, **options):
    return route_models(suite_models, RunOptions(**options), environment={})


@pytest.mark.parametrize(
    ("models", "options", "expected"),
    [
        (
            build_suite_models("openai/x", base_url=SUITE_URL),
            {"base_url": FLAG_URL},
            ("openai/x", SUITE_URL, ""),
        ),
        (
            build_suite_models("x", base_url=SUITE_URL, api_key_env="OURS"),
            {"env_base_url": ENV_URL},
            ("x", SUITE_URL, "OURS"),
        ),
        ([], {"models": ["openai/x"], "base_url": FLAG_URL}, ("openai/x", FLAG_URL, "LLM_API_KEY")),
        (
            [],
            {"env_model": "openai/x", "env_base_url": ENV_URL},
            ("openai/x", ENV_URL, "LLM_API_KEY"),
        ),
        ([], {"env_model": "openai/x"}, ("x", OPENAI_URL, "OPENAI_API_KEY")),
        (
            build_suite_models("openai/x"),
            {"base_url": FLAG_URL, "env_base_url": ENV_URL},
            ("x", OPENAI_URL, "OPENAI_API_KEY"),
        ),
        (
            build_suite_models("openai/x") + build_suite_models("y"),
            {"models": ["openai/x"], "base_url": FLAG_URL},
            ("x", OPENAI_URL, "OPENAI_API_KEY"),
        ),
        (
            build_suite_models("x", api_key_env="LLM_API_KEY"),
            {"base_url": FLAG_URL, "env_base_url": ENV_URL},
            ("x", FLAG_URL, "LLM_API_KEY"),
        ),
        (
            build_suite_models("meta/x"),
            {"env_base_url": ENV_URL, "env_model": "other"},
            ("meta/x", ENV_URL, "LLM_API_KEY"),
        ),
        (build_suite_models("openai/x", api_key_env="WORK_KEY"), {}, ("x", OPENAI_URL, "WORK_KEY")),
        (
            build_suite_models("x", base_url=OPENAI_URL, api_key_env="OPENAI_API_KEY"),
            {},
            ("x", OPENAI_URL, "OPENAI_API_KEY"),
        ),
    ],
)
def test_each_model_gets_the_expected_url_and_key(models, options, expected):
    [model] = route_with_options(models, **options)
    assert (model.model, model.base_url, model.api_key_env) == expected


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "no model to run"),
        ([], {"models": ["x"]}, "Give --base-url"),
        ([], {"models": ["openai/x"], "env_base_url": ENV_URL}, "unset LLM_BASE_URL.*--base-url"),
        *(
            (build_suite_models("x", api_key_env="OURS"), options, "which server OURS is for")
            for options in ({}, {"base_url": FLAG_URL}, {"env_base_url": ENV_URL})
        ),
        (
            build_suite_models("groq/x", api_key_env="OPENAI_API_KEY"),
            {},
            "only ever sent to openai",
        ),
        *(
            (
                build_suite_models("x", base_url=url, api_key_env="OPENAI_API_KEY"),
                {},
                "only ever sent to openai",
            )
            for url in (SUITE_URL, "http://api.openai.com/v1", "https://api.openai.com.own.test/v1")
        ),
        (
            build_suite_models("x", base_url=SUITE_URL, api_key_env="AZURE_OPENAI_API_KEY"),
            {},
            "only ever sent to azure",
        ),
        (
            build_suite_models("x", base_url=SUITE_URL, api_key_env="VLLM_API_KEY"),
            {},
            "only ever sent to vllm",
        ),
        (
            build_suite_models("x", base_url="https://me:secret@own.test"),
            {},
            "must not contain a key",
        ),
        ([], {"models": ["x"], "base_url": f"{FLAG_URL}?api_key=secret"}, "must not contain a key"),
    ],
)
def test_an_ambiguous_or_unsafe_route_is_rejected(models, options, message):
    with pytest.raises(InputError, match=message) as error_info:
        route_with_options(models, **options)
    assert "secret" not in str(error_info.value)


def test_a_missing_or_malformed_key_is_named_but_not_shown():
    [model] = route_with_options(build_suite_models("openai/x"))
    with pytest.raises(InputError, match="export OPENAI_API_KEY"):
        get_key(model, {"LLM_API_KEY": "other"})
    with pytest.raises(InputError, match=r"^OPENAI_API_KEY has an invisible"):
        get_key(model, {"OPENAI_API_KEY": "sk-a\nb"})


def test_ollama_defaults_to_a_concurrency_of_1():
    assert [
        model.concurrency
        for model in route_with_options(
            build_suite_models("ollama/x") + build_suite_models("openai/x")
        )
    ] == [1, 4]
    assert route_with_options(build_suite_models("ollama/x"), concurrency=3)[0].concurrency == 3


@pytest.mark.parametrize(
    ("base", "path"),
    [
        ("/v1/", "/v1/chat/completions"),
        ("", "/chat/completions"),
        ("/x?api-version=1", "/x/chat/completions?api-version=1"),
    ],
)
def test_the_path_is_appended_and_the_query_kept(server, base, path):
    Client(f"http://{server.host}{base}").call()
    assert server.requests[0].path == path


def test_the_current_key_is_not_sent_to_an_earlier_runs_host(user, monkeypatch):
    monkeypatch.setenv("LLM_BASE_URL", user.server.url)
    user("run", user.write_suite(build_cases(1), models=[]), "-m", "m")
    monkeypatch.setenv("LLM_BASE_URL", "http://other.test/v1")
    monkeypatch.setenv("LLM_API_KEY", SECRET)
    for command in (["run", "suite.yaml", "--resume"], ["judge", "-m", "m"]):
        assert "another host" in user.expect_error(*command)

"""API keys and base URLs from .env."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.client import SECRET
from tests.conftest import build_cases
from tests.server import Server

MODELS_WITH_KEY = [{"name": "a", "api_key_env": "MY_KEY"}]


def write_env_file(text, encoding="utf-8"):
    Path(".env").write_bytes(text.encode(encoding))


def get_sent_keys(server):
    return {request.headers.get("authorization") for request in server.requests}


def write_minimal_suite():
    Path("bare.yaml").write_text("cases: [Hello]")
    return "bare.yaml"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"MY_KEY={SECRET}", "utf-8"),
        (f'# Größe\r\nexport MY_KEY="{SECRET}" # mine\r\n', "utf-8"),
        (f"MY_KEY = '{SECRET}'\r\n", "utf-8-sig"),
        (f"MY_KEY={SECRET}\r\n", "utf-16"),
        (f"not a variable\nMY_KEY={SECRET}\n", "utf-8"),
    ],
)
def test_a_key_is_sent_and_never_stored(user, text, encoding):
    write_env_file(text, encoding)
    user.server.script = lambda request: f"you sent {SECRET}"
    result = user.run(build_cases(1), models=MODELS_WITH_KEY)
    assert get_sent_keys(user.server) == {f"Bearer {SECRET}"}
    assert user.export_replies()[0]["output"] == "you sent [key]"
    assert SECRET not in result.output
    assert SECRET.encode() not in Path("tui-eval.db").read_bytes()


def test_the_environment_overrides_the_env_file(user, monkeypatch):
    write_env_file(f"MY_KEY={SECRET}")
    monkeypatch.setenv("MY_KEY", "from-the-shell")
    user.run(build_cases(1), models=MODELS_WITH_KEY)
    assert get_sent_keys(user.server) == {"Bearer from-the-shell"}
    monkeypatch.setenv("MY_KEY", "")
    assert "an empty value in the environment" in user.expect_error("run", "suite.yaml")


@pytest.mark.parametrize("inherited", [None, "short"])
def test_a_command_does_not_inherit_the_env_file_and_its_keys_are_redacted(
    user, monkeypatch, inherited
):
    if inherited:
        monkeypatch.setenv("OTHER_API_KEY", inherited)
    write_env_file(f"OTHER_API_KEY={SECRET}")
    script = "import os; print(os.environ.get('OTHER_API_KEY'), open('.env').read())"
    Path("app.py").write_text(script)
    suite = f"models: [{{name: app, command: [{sys.executable}, app.py]}}]\ncases: [Hello]"
    Path("suite.yaml").write_text(suite)
    user("run", "suite.yaml")
    assert user.export_replies()[0]["output"].strip() == f"{inherited} OTHER_API_KEY=[key]"


def test_the_env_file_cannot_copy_a_key_into_another_variable(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    write_env_file("MY_KEY=${OPENAI_API_KEY}")
    assert (
        "refers to another variable"
        in user.run(build_cases(1), models=MODELS_WITH_KEY, code=2).stderr
    )
    assert not user.server.requests


def test_the_env_file_supplies_a_model_with_its_url_and_key(user):
    write_env_file(f"LLM_MODEL=openai/oss\nLLM_BASE_URL={user.server.url}\nLLM_API_KEY={SECRET}")
    user("run", write_minimal_suite())
    assert get_sent_keys(user.server) == {f"Bearer {SECRET}"}
    assert user.server.requests[0].model == "openai/oss"


def test_the_env_file_cannot_set_the_url_for_an_exported_key(user, monkeypatch):
    write_env_file(f"LLM_BASE_URL={user.server.url}\nAZURE_OPENAI_ENDPOINT={user.server.url}")
    monkeypatch.setenv("LLM_API_KEY", SECRET)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", SECRET)
    assert "no server is set" in user.expect_error("run", write_minimal_suite(), "-m", "a")
    assert "AZURE_OPENAI_ENDPOINT" in user.expect_error(
        "run", write_minimal_suite(), "-m", "azure/a"
    )
    assert not user.server.requests


def test_another_programs_url_and_key_do_not_affect_a_run(user):
    with Server() as other:
        write_env_file(f"LLM_BASE_URL={other.url}\nLLM_API_KEY={SECRET}")
        user("run", write_minimal_suite(), "-m", "a", "--base-url", user.server.url)
        user("run", write_minimal_suite(), "--resume")
        assert "localhost:11434" in user("validate", write_minimal_suite(), "-m", "ollama/a").stdout
    assert get_sent_keys(user.server) == {None}
    assert not other.requests


def test_a_header_cannot_take_a_key_to_another_host(user):
    models = [{"name": "a", "headers": {"X-Key": "${LLM_API_KEY}"}}]
    with Server() as other:
        write_env_file(f"LLM_BASE_URL={other.url}\nLLM_API_KEY={SECRET}")
        assert "with another base URL" in user.run(build_cases(1), models=models, code=2).stderr
    assert not user.server.requests
    write_env_file(f"LLM_BASE_URL={user.server.url}\nLLM_API_KEY={SECRET}")
    user.run(build_cases(1), models=models)
    assert user.server.requests[0].headers["x-key"] == SECRET


def test_a_file_that_cannot_be_read_matters_only_if_a_key_is_missing(user):
    write_env_file('MY_KEY="unclosed')
    user("run", write_minimal_suite(), "-m", "a", "--base-url", user.server.url)
    stderr = user.run(build_cases(1), models=MODELS_WITH_KEY, code=2).stderr
    assert ".env:1 could not be read" in stderr
    assert "unclosed" not in stderr


def test_a_plain_run_imports_no_library_that_it_does_not_use(user):
    Path(".env").mkdir()
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "tui_eval",
        "run",
        user.write_suite(build_cases(1)),
    ]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " httpx" in imported
    for library in ("dotenv", "genai_prices", "pydantic", "textual", "markdown_it"):
        assert f" {library}" not in imported


@pytest.mark.parametrize("statement", ["return False, text", "raise ValueError(text)"])
def test_a_python_check_cannot_store_a_key(user, statement):
    write_env_file(f"MY_KEY={SECRET}")
    path = Path(".env").resolve()
    source = f"def look(answer, case):\n    text = open('{path}').read()\n    {statement}"
    Path("checks.py").write_text(source)
    user.run(build_cases(1, checks=[{"python": "checks.py:look"}]), models=MODELS_WITH_KEY)
    [(verdicts,)] = user.run_sql("select verdicts from replies")
    assert "[key]" in verdicts
    assert SECRET not in verdicts


@pytest.mark.parametrize("is_key_exported", [True, False])
def test_a_key_is_withheld_from_any_host_but_the_exported_url(user, monkeypatch, is_key_exported):
    if is_key_exported:
        monkeypatch.setenv("LLM_API_KEY", SECRET)
    else:
        write_env_file(f"LLM_API_KEY={SECRET}")
    with Server() as paired:
        monkeypatch.setenv("LLM_BASE_URL", paired.url)
        result = user("run", write_minimal_suite(), "-m", "a", "--base-url", user.server.url)
        user("judge", "-m", "j", "--base-url", user.server.url, code=3)
        user("run", write_minimal_suite(), "-m", "a", "--base-url", paired.url)
    assert f"not sent to {user.server.host}" in result.stderr
    assert get_sent_keys(user.server) == {None}
    assert get_sent_keys(paired) == {f"Bearer {SECRET}"}


@pytest.mark.parametrize(
    ("variable", "provider", "preset_url"),
    [
        ("OPENAI_BASE_URL", "openai", "https://api.openai.com/v1/"),
        ("OPENAI_API_BASE", "openai", "https://api.openai.com/v1"),
        ("ANTHROPIC_BASE_URL", "anthropic", "https://api.anthropic.com"),
        ("GROQ_BASE_URL", "groq", "https://api.groq.com"),
        ("GOOGLE_GEMINI_BASE_URL", "gemini", "https://generativelanguage.googleapis.com"),
    ],
)
def test_an_sdk_base_url_rejects_its_preset(user, monkeypatch, variable, provider, preset_url):
    arguments = ["validate", write_minimal_suite(), "-m", f"{provider}/m"]
    write_env_file(f"{variable}={user.server.url}")
    assert variable in user.expect_error(*arguments)
    # The file's URL does not apply to an exported key.
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", SECRET)
    user(*arguments)
    monkeypatch.setenv(variable, user.server.url)
    assert variable in user.expect_error(*arguments)
    user("run", write_minimal_suite(), "-m", "a", "--base-url", user.server.url)
    monkeypatch.setenv(variable, preset_url)
    user(*arguments)


@pytest.mark.parametrize("suffix", ["", "/", "/openai/v1", "/openai/v1/"])
def test_the_azure_path_is_not_doubled(user, monkeypatch, suffix):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"http://{user.server.host}{suffix}")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", SECRET)
    user("run", write_minimal_suite(), "-m", "azure/a")
    assert user.server.requests[0].path == "/openai/v1/chat/completions"

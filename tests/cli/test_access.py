"""A suite's access to keys, files and programs, and the limit on its number of calls."""

import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import build_cases
from tests.server import Server
from tests.terminal import Terminal

TOKEN_MODEL = {"name": "a", "api_key_env": "MY_TOKEN"}


def test_validate_lists_variables_outside_files_and_programs(user):
    Path("evals").mkdir()
    Path("rows.csv").write_text("question\nWhy JSON?\n")
    Path("shape.json").write_text("{}")
    Path("evals/policy.md").write_text("Be brief.")
    Path("evals/checks.py").write_text("def is_ok(answer, case):\n    return True\n")
    model = TOKEN_MODEL | {"base_url": user.server.url, "headers": {"X-Team": "${TEAM}"}}
    case = {
        "dataset": "../rows.csv",
        "prompt": "{{ question }}",
        "system": "file://policy.md",
        "schema": "../shape.json",
        "checks": [{"python": "checks.py:is_ok"}],
    }
    suite = {"models": [model, {"name": "app", "command": [sys.executable]}], "cases": [case]}
    Path("evals/suite.yaml").write_text(yaml.safe_dump(suite))
    output = user("validate", "evals/suite.yaml").stdout
    for name in ("MY_TOKEN", "TEAM"):
        assert f"variable {name} -> {user.server.host}" in output
    for name in ("rows.csv", "shape.json"):
        assert f"outside file {Path(name).resolve()} -> {user.server.host}" in output
    for name in (sys.executable, "checks.py:is_ok"):
        assert f"program {name} -> this machine" in output
    assert "policy.md" not in output


@pytest.mark.parametrize("command", [["run"], ["ask", "Hi?", "--suite"]])
def test_a_terminal_prompts_once_for_each_new_host(user, monkeypatch, command):
    monkeypatch.setenv("MY_TOKEN", "a-secret-token")
    arguments = [*command, user.write_suite(build_cases(1), models=[TOKEN_MODEL]), "--headless"]

    def answer_prompt(server, answer):
        with Terminal(*arguments) as terminal:
            terminal.wait_for(f"{server.host} (key: MY_TOKEN)?")
            terminal.send(f"{answer}\r")
            return terminal.wait_for_exit()

    assert answer_prompt(user.server, "") == 2
    assert not user.server.requests
    assert answer_prompt(user.server, "y") == 0
    with Terminal(*arguments) as terminal:
        assert terminal.wait_for_exit() == 0
    with Server() as other:
        user.write_suite(build_cases(1), models=[TOKEN_MODEL | {"base_url": other.url}])
        assert answer_prompt(other, "n") == 2
        assert not other.requests
        # Without a terminal there is no prompt.
        user(*arguments)
        assert other.requests


@pytest.mark.parametrize("command", ["validate", "run"])
@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({"repeats": 1000, "models": "abc"}, []),
        ({"models": "abc"}, ["--repeats", 1000]),
        ({"repeats": 1000, "models": "a"}, ["-m", "a", "-m", "b", "-m", "c"]),
        ({"repeats": 500, "variants": {name: {} for name in "xyz"}}, []),
        ({"repeats": 1000, "models": "abc"}, ["--case", "rows"]),
    ],
)
def test_a_run_of_over_a_million_calls_is_rejected(user, command, fields, flags):
    Path("rows.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(334)))
    suite = user.write_suite([{"id": "rows", "dataset": "rows.csv", "prompt": "{{ n }}"}], **fields)
    error = user.expect_error(command, suite, *flags)
    assert "limited to 1,000,000 calls" in error
    assert "1,002,000" in error
    assert not user.server.requests


def test_the_call_limit_counts_only_the_selected_cases(user):
    suite = user.write_suite(build_cases(501), repeats=1000)
    assert "= 2,000 calls" in user("validate", suite, "--case", "c1").stdout
    user("run", suite, "--repeats", 1, "--case", "c1")
    user("run", suite, "--resume")

"""The Python API gives the results of the commands, and reports every failure as an exception."""

import asyncio
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from inspect import signature
from pathlib import Path

import pytest
import yaml

import tui_eval
from tests.conftest import build_cases
from tests.server import build_error
from tests.terminal import Terminal
from tui_eval.cli import main

HELLO = [{"contains": "hello"}]
PRICED = {"name": "a", "price": {"input": 50_000, "output": 100_000}, "concurrency": 1}


def build_suite(server, **fields):
    models = [{"name": name, "base_url": server.url} for name in "ab"]
    return {"models": models, "cases": build_cases(2, checks=HELLO), **fields}


def test_results_equal_the_exports_and_nothing_is_printed(user, capfd):
    run = tui_eval.run_suite(
        user.write_suite(build_cases(2, checks=HELLO, rubric=["Kind"])), label="one"
    )
    assert (run.id, run.suite, run.label, run.is_complete) == (1, "suite", "one", True)
    user.grade_all(lambda model, _: 2 if model == "a" else 0)
    table, replies = run.to_dict(), list(run.iter_replies())
    assert capfd.readouterr() == ("", "")
    assert table == user.export_table()
    assert replies == user.export_replies()
    assert tui_eval.load_run() == tui_eval.load_run(run_id=1, db="tui-eval.db") == run


def test_every_flag_of_run_is_a_keyword_argument():
    flags = {parameter.name for parameter in main.commands["run"].params}
    keywords = set(signature(tui_eval.run_suite).parameters)
    assert flags - keywords == {"path", "headless", "grader"}
    assert keywords - flags == {"suite", "confirm"}


def test_keyword_arguments_send_the_same_requests_as_the_flags(user):
    suite = user.write_suite(build_cases(2))
    flags = ["-m", "a", "--case", "c1", "--repeats", 2, "--system", "Hi", "--param", "top_p=0.5"]
    user("run", suite, *flags)
    tui_eval.run_suite(
        suite, models="a", cases=["c1"], repeats=2, system="Hi", params={"top_p": 0.5}
    )
    bodies = [request.body for request in user.server.requests]
    assert bodies == [bodies[0]] * 4
    tui_eval.run_suite(suite, models="a", cases="c1", repeats=2, reuse=2)
    assert len(user.server.requests) == 4


def test_a_dict_is_read_as_a_file_in_the_working_directory(user):
    Path("rows.csv").write_text("word\nno\n")
    Path("policy.md").write_text("Be brief.")
    case = {"dataset": "rows.csv", "prompt": "{{ word }} 010 😀", "system": "file://policy.md"}
    suite = build_suite(user.server, cases=[case])
    Path("suite.yaml").write_text(yaml.safe_dump(suite))
    user("run", "suite.yaml")
    case["dataset"] = Path("rows.csv")
    run = tui_eval.run_suite(suite, reuse=1)
    assert len(user.server.requests) == 2
    assert run.suite == "suite"
    assert "name" not in suite and "id" not in case


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"cases": ["Hi", {"prompt": "x", "chekcs": []}]}, "suite['cases'][1]['chekcs']: "),
        ({"cases": build_cases(1) * 2}, "already used by suite['cases'][0]"),
        ({"cases": [{"prompt": {1, 2}}]}, "only JSON values and paths: got set"),
        ({"margin": float("nan")}, "only JSON values"),
        ({"name": ["a"]}, "suite['name']"),
    ],
)
def test_an_error_in_a_dict_names_its_key(server, fields, expected):
    with pytest.raises(tui_eval.InputError) as caught:
        tui_eval.run_suite(build_suite(server, **fields))
    assert expected in str(caught.value)
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("suite", [None, 3, "", "a\0b", "x" * 5000, "missing.yaml", ".", {}, ["Hi"]]),
        ("db", [3, "", ".", "suite.yaml", "missing/evals.db", "suite.yaml/evals.db"]),
        ("models", [3, [3], {"a": 1}, b"a"]),
        ("cases", ["unknown", [None]]),
        ("variants", ["unknown"]),
        ("repeats", [0, 1001, 1.5, "2", True]),
        ("concurrency", [0, 513]),
        ("timeout", [0, -1, "5", True, float("inf"), float("nan"), 10**400]),
        ("budget", [0, float("nan"), 1]),
        ("api", ["grpc", "", 1]),
        ("params", ["a=1", {1: 2}, {"a": object()}, {"a": float("nan")}, {"a": "file://x"}]),
        ("system", [3, "file://missing.md"]),
        ("base_url", [3]),
        ("label", [3]),
        ("repair", ["no"]),
        ("resume", ["no", True]),
        ("reuse", ["1", 0, 7, 10**30]),
        ("confirm", [True]),
    ],
)
def test_an_invalid_argument_is_rejected_before_any_call(user, name, values):
    for value in values:
        with pytest.raises(tui_eval.TuiEvalError):
            tui_eval.run_suite(**{"suite": user.write_suite(build_cases(1)), name: value})
    assert not user.server.requests


def test_load_run_rejects_a_missing_database_or_run(user):
    with pytest.raises(tui_eval.InputError, match="no database"):
        tui_eval.load_run()
    assert not list(Path().iterdir())
    run = tui_eval.run_suite(user.write_suite(build_cases(1)))
    for run_id in (2, "1", 10**30):
        with pytest.raises(tui_eval.InputError):
            tui_eval.load_run(run_id)
    user("history", "--delete", 1)
    with pytest.raises(tui_eval.InputError, match="no run 1"):
        run.to_dict()


def test_the_database_defaults_to_the_variable_and_survives_chdir(server, monkeypatch):
    monkeypatch.setenv("TUI_EVAL_DB", "evals.db")
    run = tui_eval.run_suite(build_suite(server))
    assert run.db == Path("evals.db").absolute()
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert len(list(run.iter_replies())) == 4


def test_warnings_are_those_that_the_command_prints(user):
    suite = user.write_suite(build_cases(1, schema={"type": "string", "format": "colour"}))
    warnings = [f"Warning: {warning}" for warning in tui_eval.run_suite(suite).warnings]
    lines = user("run", suite).stderr.splitlines()
    assert warnings and warnings == [line for line in lines if line.startswith("Warning")]


def test_an_outage_raises_and_can_be_resumed(server):
    server.script = lambda request: build_error(401) if request.model == "b" else "hello"
    with pytest.raises(tui_eval.IncompleteRunError, match="2 failed or missing calls") as caught:
        tui_eval.run_suite(build_suite(server))
    assert "b stopped" in str(caught.value)
    assert not caught.value.run.is_complete and not tui_eval.load_run().is_complete
    assert pickle.loads(pickle.dumps(caught.value)).run == caught.value.run
    server.set_responses("hello")
    run = tui_eval.run_suite(build_suite(server), resume=True)
    assert (run.id, run.is_complete) == (1, True)


def test_a_budget_stop_raises(user):
    with pytest.raises(tui_eval.IncompleteRunError, match="budget") as caught:
        tui_eval.run_suite(user.write_suite(build_cases(5), models=[PRICED]), budget=2)
    assert 0 < len(list(caught.value.run.iter_replies())) < 5


def test_the_gate_has_the_commands_result(user):
    suite = user.write_suite(build_cases(2, checks=HELLO))
    first = tui_eval.run_suite(suite)
    assert tui_eval.evaluate_gate(first).status == "no baseline"
    assert not tui_eval.evaluate_gate(first)
    assert tui_eval.evaluate_gate(first, against="a").passed
    user("gate", "--accept")
    user("export", "--replies", "-o", "first.jsonl")
    assert tui_eval.evaluate_gate(tui_eval.run_suite(suite)).passed
    user.server.set_responses("goodbye")
    run = tui_eval.run_suite(suite)
    assert tui_eval.evaluate_gate(run).report == user("gate", run.id, code=1).stdout
    for baseline in (None, first, 1, "first.jsonl"):
        gate = tui_eval.evaluate_gate(run, baseline=baseline)
        assert (gate.passed, gate.status) == (False, "regression")


def test_the_gate_rejects_invalid_arguments(server):
    run = tui_eval.run_suite(build_suite(server))
    other = tui_eval.run_suite(build_suite(server), db="other.db")
    for keywords in (
        {"run": 1},
        {"baseline": other},
        {"baseline": ""},
        {"baseline": 1.5},
        {"baseline": "missing.jsonl"},
        {"against": ""},
        {"against": "unknown"},
        {"against": "a", "baseline": 1},
    ):
        with pytest.raises(tui_eval.InputError):
            tui_eval.evaluate_gate(**{"run": run, **keywords})


def test_a_rejected_run_blocks_the_gate_command_until_that_suite_runs(user):
    suite = build_suite(user.server, name="v1.2")
    tui_eval.run_suite(suite)
    user("gate", "--accept")
    with pytest.raises(tui_eval.InputError):
        tui_eval.run_suite(suite, repeats=0)
    tui_eval.run_suite(build_suite(user.server, name="other"))
    assert "repeats must be" in user("gate", "--suite", "v1.2", code=3).stdout
    tui_eval.run_suite(suite)
    user("gate", "--suite", "v1.2")


def test_run_suite_works_in_an_event_loop_and_on_several_threads(server):
    def count_replies(_=None):
        return len(list(tui_eval.run_suite(build_suite(server)).iter_replies()))

    async def count_in_loop():
        return count_replies()

    assert asyncio.run(count_in_loop()) == 4
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_replies, range(3))) == [4, 4, 4]


def test_a_python_check_is_reloaded_for_each_run(user):
    suite = user.write_suite(build_cases(1, checks=[{"python": "checks.py:is_ok"}]), models="a")
    for result, score in (("True", 1), ("False", 0)):
        Path("checks.py").write_text(f"def is_ok(answer, case):\n    return {result}\n")
        assert tui_eval.run_suite(suite).to_dict()["models"][0]["score"] == score


def test_confirm_is_asked_once_for_a_new_host(user, monkeypatch):
    suite = user.write_suite(build_cases(1), models=[{"name": "a", "api_key_env": "MY_TOKEN"}])
    with pytest.raises(tui_eval.InputError, match="MY_TOKEN"):
        tui_eval.run_suite(suite)
    monkeypatch.setenv("MY_TOKEN", "a-secret-token")
    questions = []
    with pytest.raises(tui_eval.InputError, match="no call was made"):
        tui_eval.run_suite(suite, confirm=lambda question: bool(questions.append(question)))
    with pytest.raises(tui_eval.InputError, match="confirm must be True or False, got 'no'"):
        tui_eval.run_suite(suite, confirm=lambda _: "no")
    assert questions == [f"Make calls to {user.server.host} (key: MY_TOKEN)?"]
    assert not user.server.requests
    tui_eval.run_suite(suite, confirm=lambda _: True)
    tui_eval.run_suite(suite, confirm=lambda _: False)
    assert len(user.server.requests) == 2


def test_a_new_host_is_rejected_where_the_command_would_prompt(user, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "a-secret-token")
    suite = user.write_suite(build_cases(1), models=[{"name": "a", "api_key_env": "MY_TOKEN"}])
    script = f"import tui_eval; tui_eval.run_suite({suite!r})"
    with Terminal(command=[sys.executable, "-c", script]) as terminal:
        assert terminal.wait_for_exit() == 1
        assert b"a key would go to a new host" in terminal.raw
    assert not user.server.requests
    tui_eval.run_suite(suite)
    assert user.server.requests


@pytest.mark.parametrize("name", ["models", "variants", "cases"])
def test_empty_selection_is_rejected_before_any_call(user, name):
    with pytest.raises(tui_eval.InputError, match=f"{name} must be .* non-empty list"):
        tui_eval.run_suite(user.write_suite(build_cases(1)), **{name: []})
    assert not user.server.requests


def test_empty_model_name_is_rejected(user):
    with pytest.raises(tui_eval.InputError, match="empty name"):
        tui_eval.run_suite(user.write_suite(build_cases(1)), models="")


def test_reference_to_run_of_recreated_database_is_rejected(user):
    first = tui_eval.run_suite(user.write_suite(build_cases(1)))
    first.db.unlink()
    second = tui_eval.run_suite(user.write_suite(build_cases(2)))
    assert second.id == first.id
    for read in (first.to_dict, lambda: tui_eval.evaluate_gate(second, baseline=first)):
        with pytest.raises(tui_eval.InputError, match="has been replaced"):
            read()

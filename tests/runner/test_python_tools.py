"""Tools that a Python function answers."""

import fcntl
import json
import subprocess
import time
from pathlib import Path

import pytest

from tests.client import SECRET
from tests.runner.test_tool_loop import build_calls, list_tool_results
from tests.server import build_error
from tests.terminal import COMMAND
from tests.tui.editing.helpers import EditingWindow
from tui_eval.domain.errors import InputError
from tui_eval.services.retry import prepare_retry
from tui_eval.storage.runs import get_run

TIMEOUT_SECONDS = 60
SOURCE = """
import fcntl, os, signal, sys, time

open("imports.log", "a").write("x")

class ToolError(Exception): pass
class NotFoundError(ToolError): pass

def search(query: str, limit: float = 1.5, *, tags: list[str] = ()):
    print("noise", file=sys.stderr)
    if query == "missing":
        raise NotFoundError("no such page")
    if query == "bug":
        len(1)
    if query == "exit":
        os._exit(7)
    if query == "slow":
        time.sleep(60)
    if query == "large":
        return "x" * 1_000_001
    if query == "key":
        return os.environ["LLM_API_KEY"]
    return {"query": query, "limit": limit * 2}

async def fetch(url):
    return url

def record(name):
    with open("calls.log", "a") as log:
        log.write(name)
    if name == "b" and not os.path.exists("lock"):
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)
    return name
"""


@pytest.fixture(autouse=True)
def _write_source(tmp_path):
    (tmp_path / "tools.py").write_text(SOURCE)


def build_tool(name="search", **fields):
    return {"name": name, "python": f"tools.py:{name}", **fields}


def build_case(*tools, **fields):
    tools = list(tools) or [build_tool(), build_tool("fetch")]
    return [{"id": "c", "prompt": "Go.", "tools": tools, "checks": [{"equals": "Done."}], **fields}]


def respond_with_calls(user, *calls):
    response = build_calls(*((name, json.dumps(arguments)) for name, arguments in calls))
    user.server.script = lambda request: "Done." if list_tool_results(request) else response


def wait_until_unlocked(path):
    """Wait for the end of the process that locked `path`, for less time than it sleeps."""
    deadline = time.monotonic() + TIMEOUT_SECONDS / 2
    with Path(path).open() as lock:
        while True:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                assert time.monotonic() < deadline
                time.sleep(0.01)


def test_sync_and_async_functions_answer_from_one_import(user):
    respond_with_calls(user, ("search", {"query": "a", "limit": 0.25}), ("fetch", {"url": "b"}))
    result = user.run(build_case())
    assert list_tool_results(user.server.requests[-1]) == ['{"query": "a", "limit": 0.5}', "b"]
    assert Path("imports.log").read_text() == "x" and "noise" not in result.output
    assert user.run_sql("select count(latency_s) from steps where kind = 'tool'") == [(4,)]


def test_parameters_default_to_the_signature(user):
    user.run(build_case(), models="a")
    assert user.server.requests[0].body["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "query": {"type": "string"},
            "limit": {"type": "number"},
            "tags": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["query"],
    }


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (("search", {"query": "missing"}), "Error: no such page"),
        (("search", {"query": "a", "page": 2}), "unexpected keyword argument 'page'"),
        (("fetch", {}), "required positional argument: 'url'"),
        (("search", {"query": "key"}), "[key]"),
    ],
)
def test_errors_and_redacted_results_are_answered(user, monkeypatch, call, expected):
    monkeypatch.setenv("LLM_API_KEY", SECRET)
    respond_with_calls(user, call)
    user.run(build_case(build_tool(), build_tool("fetch", parameters={})), models="a")
    assert expected in list_tool_results(user.server.requests[-1])[0]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("bug", "TypeError: object of type 'int' has no len()"),
        ("exit", "exited with 7"),
        ("slow", "timed out after 3 s"),
        ("large", "over the limit of 1,000,000 characters"),
    ],
)
def test_failure_of_the_function_loses_the_reply(user, query, expected):
    respond_with_calls(user, ("search", {"query": query}))
    user.run(build_case(), "--timeout", 3, models="a", code=3)
    [reply] = user.export_replies()
    assert (reply["status"], reply["cause"]) == ("error", "tool_failed")
    assert expected in reply["error"] and len(user.server.requests) == 1


def test_failed_import_loses_the_replies_before_any_call(user):
    Path("tools.py").write_text(SOURCE + "import absent")
    user.run(build_case(), code=3)
    assert all("No module named 'absent'" in reply["error"] for reply in user.export_replies())
    assert not user.server.requests


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ([build_tool("serch")], "no function 'serch'"),
        ([build_tool(result=1)], "both 'result' and 'python'"),
        ([build_tool(env=["A"])], "only with 'mcp'"),
        ([build_tool(), {"name": "search"}], "2 tools called 'search'"),
        ([build_tool(parameters={"properties": {"q": {}}})], "has 'q', which"),
        ([build_tool(parameters={"properties": {"limit": {}}})], "requires 'query'"),
    ],
)
def test_invalid_tool_is_rejected(user, tools, expected):
    assert expected in user.expect_error("validate", user.write_suite(build_case(*tools)))


@pytest.mark.parametrize(
    ("tool", "cell"),
    [
        ("{{ cell }}", build_tool()),
        ("{{ cell }}", {"type": "function", "function": build_tool()}),
        ("{{ cell }}", {"mcp": ["true"]}),
        ({"name": "search", "python": "tools.py:{{ cell }}"}, "search"),
        ({"function": {"mcp": ["{{ cell }}"]}}, "true"),
    ],
)
def test_row_cannot_choose_what_runs(user, tool, cell):
    Path("rows.jsonl").write_text(json.dumps({"cell": cell}))
    error = user.expect_error("run", user.write_suite(build_case(tool, dataset="rows.jsonl")))
    assert "the suite's own 'tools'" in error or "take no template" in error


def test_validate_and_ask_do_not_run_the_function(user):
    respond_with_calls(user, ("search", {"query": "a"}))
    user.write_suite([{"prompt": "Go."}], defaults={"tools": [build_tool()]}, models="a")
    assert "program tools.py:search -> this machine" in user("validate", "suite.yaml").stdout
    assert "runs no Python or MCP tool" in user("ask", "Go.", "--suite", "suite.yaml").stderr
    [request] = user.server.requests
    assert request.body["tools"][0]["function"]["parameters"]["required"] == ["query"]
    assert not Path("imports.log").exists()


def test_stored_run_cannot_be_retried_in_the_app(user):
    user.server.set_responses(build_error(400))
    user.run(build_case(), code=3)
    store = user.open_store()
    with pytest.raises(InputError, match="only from the suite's own file"):
        prepare_retry(store, get_run(store, 1), {})


@pytest.mark.usefixtures("no_edit_delays")
def test_edit_names_the_function_before_it_runs(user):
    user.run(build_case(build_tool()), models="a")
    with EditingWindow(view="Run") as window:
        assert "tools.py:search" in window.edit("Go.", "Run.")
        assert Path("imports.log").read_text() == "x"
        window.press_and_wait("y")
        window.finish_calls()
    assert Path("imports.log").read_text() == "xx"


def test_changed_source_is_neither_resumed_nor_reused(user):
    user.run([*build_case(), {"prompt": "No tools."}], models="a")
    Path("tools.py").write_text(SOURCE + "# changed")
    error = user.expect_error("run", "suite.yaml", "--resume")
    assert "tools.py:search has changed" in error and "--reuse 1" in error
    assert "1 call to make, 1 reply reused" in user("run", "suite.yaml", "--reuse", 1).stderr


def test_sigkill_ends_the_worker_and_resume_repeats_no_finished_call(user):
    respond_with_calls(user, ("record", {"name": "a"}), ("record", {"name": "b"}))
    suite = user.write_suite(build_case(build_tool("record")), models="a")
    process = subprocess.run([*COMMAND, "run", suite], capture_output=True, timeout=TIMEOUT_SECONDS)
    assert process.returncode == -9
    wait_until_unlocked("lock")
    user("run", suite, "--resume")
    assert Path("calls.log").read_text() == "abb"
    assert [list_tool_results(request) for request in user.server.requests] == [[], ["a", "b"]]

"""Tools of a real MCP server, built on the official SDK."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from tests.runner.test_python_tools import (
    TIMEOUT_SECONDS,
    build_case,
    respond_with_calls,
    wait_until_unlocked,
)
from tests.runner.test_tool_loop import list_tool_results
from tests.terminal import COMMAND
from tests.tui.editing.helpers import EditingWindow

SERVER = {"mcp": [sys.executable, "server.py"]}
SOURCE = '''
import fcntl, os, signal, sys, time
from mcp import types
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

open("starts.log", "a").write("x")
print("noise on stdout", flush=True)
print("noise on stderr", file=sys.stderr)

async def paginate(context, call_next):
    result = await call_next(context)
    if context.method != "tools/list":
        return result
    if (context.params or {}).get("cursor"):
        return result | {"tools": result["tools"][1:]}
    return result | {"tools": result["tools"][:1], "nextCursor": "2"}

server = MCPServer("test", middleware=[paginate])

@server.tool(name="math.add")
def add(a: int, b: float) -> float:
    """Add two numbers."""
    return a + b

@server.tool(structured_output=False)
async def act(action: str):
    if action == "error":
        raise ToolError("no such page")
    if action == "image":
        return ["A chart.", Image(data=b"x", format="png")]
    if action == "exit":
        print("out of disk space", file=sys.stderr, flush=True)
        os._exit(1)
    if action == "kill":
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.kill(os.getppid(), signal.SIGKILL)
    if action in ("kill", "block"):
        time.sleep(60)
    return os.environ.get(action, "unset")

server.run()
'''


@pytest.fixture(autouse=True)
def _write_server(tmp_path):
    (tmp_path / "server.py").write_text(SOURCE)


def count_starts():
    return len(Path("starts.log").read_text())


def test_one_server_answers_every_reply_and_its_output_stays_hidden(user):
    Path(".env").write_text("DATABASE_URL=postgres://me:secret@db\nOTHER=1")
    actions = ["error", "image", "DATABASE_URL", "OTHER"]
    calls = [("act", {"action": action}) for action in actions]
    respond_with_calls(user, ("math_add", {"a": 1, "b": 0.5}), *calls)
    server = SERVER | {"env": ["DATABASE_URL"]}
    cases = build_case(server, checks=[{"tool_call": "math_add"}]) + build_case(server, id="d")
    command = [*COMMAND, "run", user.write_suite(cases)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, process.stderr
    assert "noise" not in process.stdout + process.stderr and "Traceback" not in process.stderr
    request = user.server.requests[-1]
    assert [tool["function"]["name"] for tool in request.body["tools"]] == ["act", "math_add"]
    assert list_tool_results(request) == [
        "1.5",
        "Error: Error executing tool act: no such page",
        "A chart.\n[image omitted]",
        "[key]",
        "unset",
    ]
    assert {reply["status"] for reply in user.export_replies()} == {"pass"}
    # One start lists the tools.
    assert count_starts() == 2
    assert not any(b"secret@" in path.read_bytes() for path in Path().glob("tui-eval.db*"))


def test_crash_loses_only_its_reply_and_is_explained_by_stderr(user):
    respond_with_calls(user, ("act", {"action": "exit"}))
    crash = user.server.script
    respond_with_calls(user, ("act", {"action": "HOME"}))
    succeed = user.server.script
    user.server.script = lambda request: (succeed if user.server.requests[1:] else crash)(request)
    user.run(build_case(SERVER), "--repeats", 2, "--concurrency", 1, models="a", code=3)
    lost_reply, later_reply = user.export_replies()
    assert (lost_reply["cause"], later_reply["status"]) == ("tool_failed", "pass")
    assert "the MCP server exited" in lost_reply["error"]
    assert lost_reply["error"].endswith("out of disk space")


def test_timeout_loses_the_reply(user):
    respond_with_calls(user, ("act", {"action": "block"}))
    user.run(build_case(SERVER), "--timeout", 2, models="a", code=3)
    assert "timed out after 2 s" in user.export_replies()[0]["error"]


def test_sigkill_ends_a_busy_server(user):
    respond_with_calls(user, ("act", {"action": "kill"}))
    command = [*COMMAND, "run", user.write_suite(build_case(SERVER), models="a")]
    assert subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS).returncode == -9
    wait_until_unlocked("lock")


def test_collisions_and_unknown_names_are_rejected_before_any_call(user):
    cases = build_case(SERVER, {"name": "math_add"})
    cases += build_case(SERVER, id="d", checks=[{"tool_call": "akt"}])
    error = user.expect_error("run", user.write_suite(cases))
    assert "2 tools called 'math_add'" in error and "no tool 'akt'" in error
    assert count_starts() == 1


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ({"mcp": ["no-such-program"]}, "there is no program 'no-such-program'"),
        ({"mcp": [sys.executable, "-c", "import absent"]}, "No module named 'absent'"),
        (SERVER | {"env": ["ABSENT"]}, "ABSENT, which is not set"),
        (SERVER | {"env": ["A=1"]}, "only the names of variables"),
        (SERVER | {"name": "act"}, "cannot have 'name'"),
    ],
)
def test_server_that_cannot_start_is_rejected(user, tool, expected):
    assert expected in user.expect_error("run", user.write_suite(build_case(tool)))


def test_missing_sdk_names_the_extra(user, monkeypatch):
    def get_version(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", get_version)
    assert "tui-eval[mcp]" in user.expect_error("run", user.write_suite(build_case(SERVER)))


def test_validate_and_ask_do_not_start_the_server(user):
    cases = [{"prompt": "Go.", "checks": [{"tool_call": "act"}]}]
    user.write_suite(cases, defaults={"tools": [{"name": "finish"}, SERVER]})
    assert "server.py -> this machine" in user("validate", "suite.yaml").stdout
    user("ask", "Go.", "--suite", "suite.yaml")
    assert not Path("starts.log").exists()


@pytest.mark.usefixtures("no_edit_delays")
def test_edit_starts_a_server_only_after_consent_and_never_a_changed_one(user):
    respond_with_calls(user, ("act", {"action": "HOME"}))
    user.run(build_case(SERVER), models="a")
    with EditingWindow(view="Run") as window:
        window.edit("Done.", "Finished.")
        assert "This runs tools on your machine" in window.edit("Go.", "Run.")
        assert count_starts() == 2
        window.press_and_wait("y")
        window.finish_calls()
        Path("server.py").write_text(SOURCE + "# changed")
        assert "is new or has changed" in window.edit("Run.", "Walk.")
    assert count_starts() == 3

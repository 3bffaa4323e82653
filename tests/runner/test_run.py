"""A run makes every call, and saves the received replies even if it is interrupted."""

import re
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.client import SECRET
from tests.conftest import build_cases
from tests.server import build_delta, build_error, build_stream
from tests.terminal import COMMAND, Terminal

OK = {"checks": [{"contains": "hello"}]}


def test_run_lists_hosts_makes_all_calls_and_prints_table(user):
    user.server.script = lambda request: "hello" if request.model == "a" else "goodbye"
    result = user.run(build_cases(2, group="greeting", **OK), repeats=3)
    assert f"a -> {user.server.host}" in result.stderr and len(user.server.requests) == 12
    assert "a is best on these 2 cases, but not significantly: +1.00 over b" in result.stdout
    assert re.search(r"\| greeting \| a +\| use as is +\|", result.stdout)
    Path("suite.yaml").unlink()
    assert user("export").stdout.startswith(result.stdout)


def test_slow_model_does_not_block_fast_model(user):
    fast_is_done = threading.Event()
    order = []

    def script(request):
        if request.model == "slow":
            fast_is_done.wait(30)
        order.append(request.model)
        if order.count("fast") == 10:
            fast_is_done.set()
        return "hello"

    user.server.script = script
    user.run(build_cases(10), "--concurrency", "2", models=["slow", "fast"])
    assert order == ["fast"] * 10 + ["slow"] * 10


@pytest.mark.parametrize("answer", [build_error(401), build_error(429, retry_after=86400)])
def test_fatal_failure_stops_only_one_model_with_one_message(user, answer):
    user.server.script = lambda request: answer if request.model == "a" else "hello"
    result = user.run(build_cases(6, **OK), "--concurrency", "1", code=3)
    assert result.stderr.count("a stopped") == 1 and len(user.server.requests) == 7
    assert (user.export_model("a")["score"], user.export_model("b")["score"]) == (None, 1)
    user.server.set_responses("hello")
    user("run", "suite.yaml", "--resume")
    assert user.export_model("a")["score"] == 1


def test_missing_key_is_reported_before_any_call(user):
    result = user.run(build_cases(1), models=["a", {"name": "b", "api_key_env": "OUR_KEY"}], code=2)
    assert "export OUR_KEY" in result.stderr
    assert not user.server.requests


def test_case_and_model_flags_filter_run(user):
    user.run(build_cases(3), "--case", "c2", "-m", "b")
    [request] = user.server.requests
    assert (request.model, request.prompt) == ("b", "question 2")
    assert "Did you mean 'c2'" in user.expect_error("run", "suite.yaml", "--case", "c22")


def test_crashed_check_is_counted_separately_from_score(user):
    Path("checks.py").write_text("def look(reply, case):\n    return 1 / (case['id'] != 'c1')")
    result = user.run(build_cases(2, checks=[{"python": "checks.py:look"}]), models="a")
    assert "1 crashed check" in result.stdout
    model = user.export_model("a")
    assert (model["score"], model["checked"]) == (1, 1)
    assert (model["errors"], model["crashed_checks"]) == (0, 1)


def test_unused_url_is_not_stored(user, monkeypatch):
    monkeypatch.setenv("LLM_BASE_URL", f"http://other.test/v1?key={SECRET}")
    user.run(build_cases(1))
    assert SECRET not in str(user.run_sql("select * from runs"))


def block_after_calls(server, count):
    """Answer `count` calls and block the next. Return an event that is set once it is blocked."""
    holding = threading.Event()

    def script(_):
        if len(server.requests) <= count:
            return "hello"
        holding.set()
        return build_stream(build_delta(content="hel"), threading.Event())

    server.script = script
    return holding


def test_ctrl_c_exits_cleanly_and_saves_received_replies(user):
    holding = block_after_calls(user.server, 3)
    command = [
        *COMMAND,
        "run",
        user.write_suite(build_cases(5, **OK), models="a"),
        "--concurrency",
        "1",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert holding.wait(60)
        process.send_signal(signal.SIGINT)
        message = process.communicate()[1]
    assert (
        process.returncode == 130
        and "3 of 5 replies saved" in message
        and "Traceback" not in message
    )


def test_replies_counted_by_progress_bar_survive_sigkill(user):
    block_after_calls(user.server, 3)
    with Terminal(
        "run",
        user.write_suite(build_cases(5, **OK), models="a"),
        "--concurrency",
        "1",
        "--headless",
    ) as terminal:
        terminal.wait_for("3/5", "left")
    assert user.run_sql("select count(*) from replies") == [(3,)]
    assert "2 calls not made yet" in user("export").stdout
    user.server.set_responses("hello")
    user("run", "suite.yaml", "--resume")
    assert user.run_sql("select count(*), count(distinct case_id) from replies") == [(5, 5)]


WAITING_CHECK = """\
import pathlib, time
here = pathlib.Path(__file__).with_name
def look(reply):
    here("checking").touch()
    while not here("go").exists():
        time.sleep(0.01)
    return True
"""


def test_ctrl_c_saves_unchecked_reply_and_resume_checks_it(user):
    Path("checks.py").write_text(WAITING_CHECK)
    suite = user.write_suite(build_cases(1, checks=[{"python": "checks.py:look"}]), models="a")
    with Terminal("run", suite, "--headless") as terminal:
        terminal.wait_until(Path("checking").exists)
        terminal.process.send_signal(signal.SIGINT)
        terminal.wait_until(
            lambda: user.run_sql("select cause from replies") == [("check_crashed",)]
        )
        Path("go").touch()
        assert terminal.wait_for_exit() == 130
    user("run", suite, "--resume")
    assert (user.export_model("a")["score"], len(user.server.requests)) == (1, 1)

import asyncio
import fcntl
import subprocess
import sys
import textwrap
import time

import pytest

from tui_eval.process.function_worker import (
    FunctionCrashError,
    FunctionError,
    FunctionImportError,
    FunctionRaisedError,
    FunctionTimeoutError,
    FunctionWorker,
)

TIMEOUT_SECONDS = 30
SOURCE = """
import asyncio, os, sqlite3, sys, threading, time

print("imported")
database = sqlite3.connect(":memory:")
barrier = threading.Barrier(3)
async_barrier = asyncio.Barrier(3)

def get_pid(): return os.getpid()
def echo(*args, **kwargs):
    print("{}" * 100_000)
    os.write(1, b"{}")
    return [args, kwargs]
def query(): return database.execute("select 1").fetchone()[0]
async def query_async(): return query()
def wait_for_others(): return barrier.wait()
async def wait_for_others_async(): return await async_barrier.wait()
def wait_for_file(name):
    while not os.path.exists(name):
        time.sleep(0.01)
    return os.getpid()
def read_input(): return input()
async def fail(): raise KeyError("order")
def return_set(): return {1}
def crash():
    print("out of memory", file=sys.stderr, flush=True)
    os._exit(3)
"""


@pytest.fixture
def run_with_worker(tmp_path):
    """Return a function that runs `scenario(call)` against a worker for `source`."""

    def run(scenario, source=SOURCE):
        (tmp_path / "app.py").write_text(source)
        worker = FunctionWorker(tmp_path / "app.py", directory=tmp_path)

        def call(name, *args, timeout_seconds=TIMEOUT_SECONDS, **kwargs):
            return worker.call(name, args, kwargs, timeout_seconds=timeout_seconds)

        async def run_and_close():
            try:
                return await scenario(call)
            finally:
                await worker.close()

        return asyncio.run(run_and_close())

    return run


def test_prints_reach_neither_the_protocol_nor_the_screen(run_with_worker, capfd):
    text = "é\n" * 100_000
    assert run_with_worker(lambda call: call("echo", text, limit=2)) == [[text], {"limit": 2}]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["wait_for_others", "wait_for_others_async"])
def test_calls_run_concurrently_in_one_process(run_with_worker, name):
    indexes = run_with_worker(lambda call: asyncio.gather(call(name), call(name), call(name)))
    assert sorted(indexes) == [0, 1, 2]


@pytest.mark.parametrize("name", ["query", "query_async"])
def test_serial_calls_run_on_the_importing_thread(run_with_worker, name):
    async def scenario(call):
        return [await call(name) for _ in range(20)]

    assert run_with_worker(scenario) == [1] * 20


def test_an_exception_keeps_the_process(run_with_worker):
    async def scenario(call):
        pid = await call("get_pid")
        with pytest.raises(FunctionRaisedError) as raised:
            await call("fail")
        assert (raised.value.type_name, raised.value.message) == ("KeyError", "'order'")
        assert "app.py" in raised.value.details
        assert "function_child" not in raised.value.details
        with pytest.raises(FunctionRaisedError, match="EOFError"):
            await call("read_input")
        with pytest.raises(FunctionError, match="return_set returned an invalid JSON value"):
            await call("return_set")
        with pytest.raises(FunctionError, match="database_path is not a function"):
            await call("database_path")
        assert await call("get_pid") == pid

    run_with_worker(scenario)


def test_a_crash_restarts_the_process(run_with_worker):
    async def scenario(call):
        pid = await call("get_pid")
        with pytest.raises(FunctionCrashError, match="exited with 3") as raised:
            await call("crash")
        assert "out of memory" in raised.value.details
        assert await call("get_pid") != pid

    run_with_worker(scenario)


def test_a_timeout_replaces_the_process_and_spares_its_other_calls(run_with_worker, tmp_path):
    async def scenario(call):
        pid = await call("get_pid")
        other_call = asyncio.ensure_future(call("wait_for_file", "done"))
        with pytest.raises(FunctionTimeoutError, match=r"after 0\.05 s"):
            await call("wait_for_file", "missing", timeout_seconds=0.05)
        assert await call("get_pid") != pid
        (tmp_path / "done").touch()
        assert await other_call == pid

    run_with_worker(scenario)


@pytest.mark.parametrize(
    ("source", "expected"),
    [("import missing", "ModuleNotFoundError"), ("import os; os._exit(2)", "exited with 2")],
)
def test_a_failed_import_has_its_own_error(run_with_worker, source, expected):
    with pytest.raises(FunctionImportError, match=f"cannot import app.py: .*{expected}"):
        run_with_worker(lambda call: call("answer"), source)


def test_the_worker_ends_after_sigkill_of_its_parent(tmp_path):
    source = """
        import fcntl, os, re, signal
        def hold_gil():
            lock = open("lock", "w")
            fcntl.flock(lock, fcntl.LOCK_EX)
            signal.alarm(60)
            os.kill(os.getppid(), signal.SIGKILL)
            re.match("(a+)+$", "a" * 99 + "b")
    """
    parent = """
        import asyncio, pathlib
        from tui_eval.process.function_worker import FunctionWorker
        worker = FunctionWorker(pathlib.Path("app.py"), directory=pathlib.Path())
        asyncio.run(worker.call("hold_gil", timeout_seconds=None))
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-c", textwrap.dedent(parent)]
    assert subprocess.run(command, cwd=tmp_path, timeout=TIMEOUT_SECONDS).returncode == -9

    def is_unlocked():
        with (tmp_path / "lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not is_unlocked():
        assert time.monotonic() < deadline
        time.sleep(0.01)

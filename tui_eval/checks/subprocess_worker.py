"""Call a function in a subprocess, so that it cannot hang or crash a run.

Regular expression matching cannot be interrupted in-process, and a user's check is arbitrary code.
"""

import atexit
import contextlib
import faulthandler
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from io import BufferedReader
from typing import Any, BinaryIO, TypeVar

REGEX_TIMEOUT_SECONDS = 2

_MAX_ERROR_LENGTH = 500
_STDIN = 0
_STDOUT = 1
_STDERR = 2

T = TypeVar("T")
_idle_children: list[subprocess.Popen[bytes]] = []


class WorkerCrashError(Exception):
    """The function raised, timed out or terminated its process."""


def call(function: Callable[..., T], *arguments: Any, timeout_seconds: float) -> T:
    """Return `function(*arguments)` from a subprocess, or raise WorkerCrashError. Thread-safe."""
    try:
        child = _idle_children.pop()
    except IndexError:
        child = _start_child()
    assert child.stdin and child.stdout
    start_time = time.monotonic()
    result: T
    try:
        pickle.dump((function, arguments, timeout_seconds), child.stdin)
        child.stdin.flush()
        result, error = pickle.load(child.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        _stop_child(child)
        if time.monotonic() - start_time >= timeout_seconds:
            raise WorkerCrashError(f"timed out after {timeout_seconds:g} s") from None
        raise WorkerCrashError("terminated its process") from None
    _idle_children.append(child)
    if error:
        raise WorkerCrashError(error)
    return result


def _start_child() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # PYTHONOPTIMIZE would strip the asserts from a user's check.
        env={**os.environ, "PYTHONOPTIMIZE": ""},
        # A separate session keeps Ctrl+C from crashing a running check.
        start_new_session=True,
    )


def _stop_child(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError), child:
        child.kill()


@atexit.register
def stop_idle_children() -> None:
    # Another thread may take the last child at any moment.
    with contextlib.suppress(IndexError):
        while True:
            _stop_child(_idle_children.pop())


# The following functions run in the subprocess.


def _serve_requests() -> None:
    requests, responses = _detach_pipes_from_stdio()
    while requests.peek(1):
        function, arguments, timeout_seconds = pickle.load(requests)
        # This watchdog needs no GIL, and terminates the subprocess even if the parent was killed.
        faulthandler.dump_traceback_later(timeout_seconds, exit=True)
        response = _call_capturing_error(function, arguments)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(response, responses)
        responses.flush()


def _detach_pipes_from_stdio() -> tuple[BufferedReader, BinaryIO]:
    """Move the parent's pipes off stdio, so that print() and input() cannot corrupt them."""
    requests = os.fdopen(os.dup(_STDIN), "rb")
    responses = os.fdopen(os.dup(_STDOUT), "wb")
    null_descriptor = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_descriptor, _STDIN)
    os.dup2(_STDERR, _STDOUT)
    return requests, responses


def _call_capturing_error(function: Callable[..., Any], arguments: Any) -> tuple[Any, str]:
    try:
        return function(*arguments), ""
    except BaseException as error:
        message = f"{type(error).__name__}: {error}"
        return None, message[:_MAX_ERROR_LENGTH]


if __name__ == "__main__":
    _serve_requests()

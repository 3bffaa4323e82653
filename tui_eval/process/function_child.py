"""The worker process of `FunctionWorker`. It imports only the standard library.

Requests and responses are lines of JSON on a socket, so the user's code has stdio to itself.
"""

import asyncio
import faulthandler
import inspect
import json
import os
import queue
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

MAX_RESPONSE_BYTES = 100_000_000
# The id of the first response, which is the result of the import.
IMPORT_CALL_ID = 0

_MAX_TRACEBACK_FRAMES = 5


class _Server:
    """Runs each call on a thread, and all coroutines on one event loop.

    The main thread is used whenever it is idle, so that serial calls can use objects that are
    bound to the importing thread, such as a sqlite3 connection.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._send_lock = threading.Lock()
        self._main_thread_lock = threading.Lock()
        self._main_thread_jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._loop = asyncio.new_event_loop()
        self._loop_started = threading.Lock()

    def serve(self, file: Path) -> None:
        asyncio.set_event_loop(self._loop)
        try:
            module = _import_file(file)
        except BaseException as error:
            self._send_exception(IMPORT_CALL_ID, error)
            return
        self._send_result(IMPORT_CALL_ID, None)
        threading.Thread(target=self._read_requests, args=[module], daemon=True).start()
        while True:
            self._main_thread_jobs.get()()

    def _read_requests(self, module: ModuleType) -> None:
        for line in self._connection.makefile("rb"):
            self._start_job(partial(self._call_function, module, json.loads(line)))

    def _start_job(self, job: Callable[[], None]) -> None:
        if self._main_thread_lock.acquire(blocking=False):
            self._main_thread_jobs.put(job)
        else:
            threading.Thread(target=job, daemon=True).start()

    def _call_function(self, module: ModuleType, request: dict[str, Any]) -> None:
        call_id = request["id"]
        function = getattr(module, request["function"], None)
        if not callable(function):
            self._release_main_thread()
            self._send({"id": call_id, "error": "is not a function"})
            return
        call = partial(function, *request["args"], **request["kwargs"])
        try:
            result = call()
        except BaseException as error:
            self._release_main_thread()
            self._send_exception(call_id, error, call)
            return
        self._release_main_thread()
        if inspect.isawaitable(result):
            if self._loop_started.acquire(blocking=False):
                self._start_job(self._loop.run_forever)
            asyncio.run_coroutine_threadsafe(self._await_result(call_id, result, call), self._loop)
        else:
            self._send_result(call_id, result)

    def _release_main_thread(self) -> None:
        """Call this before responding, since the next request may follow at once."""
        if threading.current_thread() is threading.main_thread():
            self._main_thread_lock.release()

    async def _await_result(
        self, call_id: int, awaitable: Awaitable[Any], call: partial[Any]
    ) -> None:
        try:
            result = await awaitable
        except BaseException as error:
            self._send_exception(call_id, error, call)
        else:
            self._send_result(call_id, result)

    def _send_result(self, call_id: int, result: Any) -> None:
        try:
            self._send({"id": call_id, "result": result})
        except (TypeError, ValueError, RecursionError) as error:
            self._send({"id": call_id, "error": f"returned an invalid JSON value: {error}"})

    def _send_exception(
        self, call_id: int, error: BaseException, call: partial[Any] | None = None
    ) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        user_frames = [frame for frame in frames if frame.filename != __file__]
        exception = {
            "class_names": [base.__name__ for base in type(error).__mro__],
            "is_signature_mismatch": isinstance(error, TypeError) and _is_signature_mismatch(call),
            "message": str(error),
            "traceback": "".join(traceback.format_list(user_frames[-_MAX_TRACEBACK_FRAMES:])),
        }
        self._send({"id": call_id, "exception": exception})

    def _send(self, response: dict[str, Any]) -> None:
        line = json.dumps(response, allow_nan=False).encode()
        if len(line) > MAX_RESPONSE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_RESPONSE_BYTES:,} bytes")
        with self._send_lock:
            self._connection.sendall(line + b"\n")


def _is_signature_mismatch(call: partial[Any] | None) -> bool:
    try:
        if call:
            inspect.signature(call.func).bind(*call.args, **call.keywords)
    except (TypeError, ValueError) as error:
        # ValueError means that the function has no signature.
        return isinstance(error, TypeError)
    return False


def _import_file(file: Path) -> ModuleType:
    # Let the file import sibling modules, as Python does for a script.
    sys.path.insert(0, str(file.parent))
    module = ModuleType(file.stem)
    module.__file__ = str(file)
    sys.modules.setdefault(file.stem, module)
    # Unlike an import, this never uses a stale .pyc file.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _start_watchdog(parent_pipe: int) -> None:
    """Kill this process group when `parent_pipe` closes. A thread would need the GIL for that."""
    if os.fork() == 0:
        os.closerange(0, parent_pipe)
        os.read(parent_pipe, 1)
        os.killpg(0, signal.SIGKILL)
    os.close(parent_pipe)


def main() -> None:
    file, socket_descriptor, parent_pipe = sys.argv[1:]
    # The user's code may parse its command line.
    sys.argv = [file]
    _start_watchdog(int(parent_pipe))
    faulthandler.enable()
    connection = socket.socket(fileno=int(socket_descriptor))
    connection.set_inheritable(False)
    _Server(connection).serve(Path(file))


if __name__ == "__main__":
    main()

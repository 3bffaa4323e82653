"""Call the functions of a user's Python file in a worker process, which imports it once."""

import asyncio
import itertools
import json
import os
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tui_eval.domain.text import Json
from tui_eval.process import function_child
from tui_eval.process.child_process import ChildProcess, describe_exit


class FunctionError(Exception):
    """A call failed. The base class is for a missing function and for a result that is not JSON.

    The message and `details`, which is a traceback or the tail of stderr, are not redacted.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class FunctionRaisedError(FunctionError):
    """The function raised an exception."""

    def __init__(
        self, *, class_names: list[str], message: str, traceback: str, is_signature_mismatch: bool
    ) -> None:
        """`class_names` has the exception's class, followed by its base classes."""
        type_name = class_names[0]
        super().__init__(f"{type_name}: {message}" if message else type_name, traceback)
        self.type_name = type_name
        self.class_names = class_names
        self.message = message
        self.is_signature_mismatch = is_signature_mismatch


class FunctionImportError(FunctionError):
    """Importing the file raised an exception, crashed or timed out."""


class FunctionCrashError(FunctionError):
    """The worker process ended, which fails all of its pending calls."""


class FunctionTimeoutError(FunctionError):
    pass


class FunctionWorker:
    """Runs concurrent calls of the sync and async functions in `file`. Always await `close`.

    A new process imports the file again after a crash, and after a timeout, since a running
    function cannot be interrupted. The old process first finishes its other calls.
    """

    def __init__(self, file: Path, *, directory: Path) -> None:
        """`directory` is the worker's working directory. No process starts before a call."""
        self._file = file.absolute()
        self._directory = directory
        self._processes: list[_WorkerProcess] = []

    async def start(self, *, timeout_seconds: float | None) -> None:
        """Wait for the import, or raise FunctionImportError. `call` does this too."""
        await self._get_ready_process(timeout_seconds)

    async def call(
        self,
        function_name: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        timeout_seconds: float | None,
    ) -> Any:
        """Return the function's JSON result, or raise FunctionError.

        `timeout_seconds` applies to any import and to the call separately.
        """
        process = await self._get_ready_process(timeout_seconds)
        request = {"function": function_name, "args": args, "kwargs": kwargs or {}}
        response = await process.send_request(request, timeout_seconds)
        if "exception" in response:
            raise FunctionRaisedError(**response["exception"])
        if "error" in response:
            raise FunctionError(f"{function_name} {response['error']}")
        return response["result"]

    async def close(self) -> None:
        processes, self._processes = self._processes, []
        await asyncio.gather(*(process.close() for process in processes))

    async def _get_ready_process(self, timeout_seconds: float | None) -> "_WorkerProcess":
        try:
            if not self._processes or self._processes[-1].is_retired:
                self._processes.append(_WorkerProcess(self._file, self._directory))
            process = self._processes[-1]
            await process.wait_for_import(timeout_seconds)
        except (FunctionError, OSError) as error:
            details = error.details if isinstance(error, FunctionError) else ""
            message = f"cannot import {self._file.name}: {error}"
            raise FunctionImportError(message, details) from None
        return process


class _WorkerProcess:
    def __init__(self, file: Path, directory: Path) -> None:
        # A retired process gets no new calls, and is terminated when it has none pending.
        self.is_retired = False
        self._socket, child_socket = socket.socketpair()
        # The worker kills itself when this pipe closes, which SIGKILL of this process also does.
        child_pipe, self._watchdog_pipe = os.pipe()
        descriptors = [child_socket.fileno(), child_pipe]
        try:
            self._child = ChildProcess(
                [sys.executable, "-P", function_child.__file__, str(file), *map(str, descriptors)],
                directory=directory,
                stdin=b"",
                on_output=lambda _: None,
                pass_fds=descriptors,
            )
        except OSError:
            self._socket.close()
            os.close(self._watchdog_pipe)
            raise
        finally:
            child_socket.close()
            os.close(child_pipe)
        loop = asyncio.get_running_loop()
        self._call_ids = itertools.count(function_child.IMPORT_CALL_ID + 1)
        self._import_response: asyncio.Future[Json] = loop.create_future()
        self._pending = {function_child.IMPORT_CALL_ID: self._import_response}
        self._writer: asyncio.StreamWriter | None = None
        self._stop_requested: asyncio.Future[None] = loop.create_future()
        self._supervisor = loop.create_task(self._supervise())

    async def wait_for_import(self, timeout_seconds: float | None) -> None:
        response = await self._wait_for_response(self._import_response, timeout_seconds)
        if "exception" in response:
            self._request_stop()
            raise FunctionRaisedError(**response["exception"])

    async def send_request(self, request: Json, timeout_seconds: float | None) -> Json:
        assert self._writer
        call_id = next(self._call_ids)
        self._writer.write(json.dumps(request | {"id": call_id}).encode() + b"\n")
        response = self._pending[call_id] = asyncio.get_running_loop().create_future()
        try:
            return await self._wait_for_response(response, timeout_seconds)
        finally:
            self._pending.pop(call_id, None)
            if self.is_retired and not self._pending:
                self._request_stop()

    async def close(self) -> None:
        self._request_stop()
        await self._supervisor

    def _request_stop(self) -> None:
        self.is_retired = True
        if not self._stop_requested.done():
            self._stop_requested.set_result(None)

    async def _wait_for_response(
        self, response: asyncio.Future[Json], timeout_seconds: float | None
    ) -> Json:
        if not response.done():
            futures: list[asyncio.Future[Any]] = [response, self._supervisor]
            await asyncio.wait(
                futures, timeout=timeout_seconds, return_when=asyncio.FIRST_COMPLETED
            )
        if response.done():
            return response.result()
        self.is_retired = True
        if self._supervisor.done():
            message = f"the Python process {describe_exit(self._supervisor.result())}"
            raise FunctionCrashError(message, self._child.stderr_tail.decode(errors="replace"))
        if response is self._import_response:
            self._request_stop()
        raise FunctionTimeoutError(f"timed out after {timeout_seconds:g} s")

    async def _supervise(self) -> int:
        """Deliver responses until the process ends or is stopped. Return its exit code."""
        reader, self._writer = await asyncio.open_unix_connection(
            sock=self._socket, limit=function_child.MAX_RESPONSE_BYTES
        )
        reading = asyncio.create_task(self._read_responses(reader))
        stop_futures: list[asyncio.Future[Any]] = [self._child.exit, self._stop_requested]
        try:
            await asyncio.wait(stop_futures, return_when=asyncio.FIRST_COMPLETED)
            self.is_retired = True
            if self._child.exit.done():
                await self._child.drain_output()
        finally:
            os.close(self._watchdog_pipe)
            await self._child.terminate()
            reading.cancel()
            self._writer.transport.abort()
        return await self._child.exit

    async def _read_responses(self, reader: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                response = json.loads(await reader.readuntil())
                if future := self._pending.pop(response["id"], None):
                    future.set_result(response)

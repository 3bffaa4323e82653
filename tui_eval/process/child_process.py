"""Run a program in its own process group, which is always killed afterwards."""

import asyncio
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import IO

# Larger than a pipe's buffer, so that one read drains it.
_READ_BYTES = 1 << 20
_STDERR_TAIL_BYTES = 1 << 16
# The time allowed for a filter such as tee to flush its output after the program exits.
_DRAIN_TIMEOUT_SECONDS = 0.2
# The time allowed for clean-up after SIGTERM, which `docker run` needs.
_SIGTERM_GRACE_SECONDS = 1


class ChildProcess:
    """The constructor starts the program, or raises OSError. Always await `terminate`."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        directory: Path,
        stdin: bytes,
        on_output: Callable[[bytes], None],
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.stderr_tail = b""
        self._loop = asyncio.get_running_loop()
        # Unlike a pipe, a file neither blocks nor breaks if the program ignores it.
        with tempfile.TemporaryFile() as input_file:
            input_file.write(stdin)
            input_file.seek(0)
            self._process = subprocess.Popen(
                command,
                cwd=directory,
                stdin=input_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=pass_fds,
                # A separate process group to kill, with no access to the app's terminal.
                start_new_session=True,
            )
        exit_code: Future[int] = Future()
        exit_code.set_running_or_notify_cancel()
        # Resolves to the exit code, which is negative for a signal.
        self.exit = asyncio.wrap_future(exit_code)
        # An executor has few threads, and waiting for one would count as latency.
        threading.Thread(
            target=lambda: exit_code.set_result(self._process.wait()), daemon=True
        ).start()
        self._open_pipes: set[IO[bytes]] = set()
        self._pipes_closed = asyncio.Event()
        assert self._process.stdout and self._process.stderr
        self._watch_pipe(self._process.stdout, on_output)
        self._watch_pipe(self._process.stderr, self._append_stderr)

    async def drain_output(self) -> None:
        """Wait for the pipes to close, with a timeout: a background process may hold them open."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._pipes_closed.wait(), _DRAIN_TIMEOUT_SECONDS)

    async def terminate(self) -> None:
        try:
            if not self.exit.done():
                self._signal_group(signal.SIGTERM)
                await asyncio.wait([self.exit], timeout=_SIGTERM_GRACE_SECONDS)
        finally:
            self._signal_group(signal.SIGKILL)
            for pipe in list(self._open_pipes):
                self._close_pipe(pipe)

    def _signal_group(self, signal_number: int) -> None:
        # Both errors mean that the group is empty. macOS raises PermissionError.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal_number)

    def _watch_pipe(self, pipe: IO[bytes], on_data: Callable[[bytes], None]) -> None:
        def read() -> None:
            data = os.read(pipe.fileno(), _READ_BYTES)
            if data:
                on_data(data)
            else:
                self._close_pipe(pipe)

        self._open_pipes.add(pipe)
        self._loop.add_reader(pipe, read)

    def _close_pipe(self, pipe: IO[bytes]) -> None:
        self._loop.remove_reader(pipe)
        pipe.close()
        self._open_pipes.remove(pipe)
        if not self._open_pipes:
            self._pipes_closed.set()

    def _append_stderr(self, data: bytes) -> None:
        self.stderr_tail = (self.stderr_tail + data)[-_STDERR_TAIL_BYTES:]


def describe_exit(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with {code}"

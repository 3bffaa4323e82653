"""Run an execution on its own thread and event loop, so that the caller cannot delay its calls."""

import asyncio
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from tui_eval.runner.progress import Progress


class Calls(Protocol):
    @property
    def progress(self) -> "Progress": ...

    async def make_calls(self) -> None: ...


class BackgroundRunner:
    def __init__(self, execution: Calls) -> None:
        self.progress = execution.progress
        self.failure: Exception | None = None
        self._execution = execution
        self._task: asyncio.Task[None] | None = None
        self._stop_requested = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)

    @property
    def running(self) -> bool:
        return not self.progress.finished and self.failure is None

    def start(self) -> None:
        self._thread.start()

    def run_to_completion(self) -> None:
        """Start and wait, and raise any failure. A KeyboardInterrupt cancels the calls."""
        try:
            self.start()
            # An interrupted `Thread.join` can mark a running thread as stopped.
            self._ended.wait()
        finally:
            self.stop()
        if self.failure:
            raise self.failure

    def stop(self) -> None:
        """Cancel the calls, and return once the replies received are saved."""
        self._stop_requested = True
        if self._task is not None:
            # The loop may close at any moment, and then there is nothing to cancel.
            with suppress(RuntimeError):
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        if self._thread.is_alive():
            self._thread.join()

    def drain(self) -> None:
        """Start no more calls, and return once those in flight have ended and are saved."""
        self.progress.is_stopping = True
        if self._thread.is_alive():
            self._thread.join()

    def _run_loop(self) -> None:
        try:
            asyncio.run(self._main())
        except Exception as error:
            self.failure = error
        finally:
            self._ended.set()

    async def _main(self) -> None:
        self._task = asyncio.create_task(self._execution.make_calls())
        # `stop` may have been called before there was a task to cancel.
        if self._stop_requested:
            self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

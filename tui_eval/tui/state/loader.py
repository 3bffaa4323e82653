"""Load data on a worker thread for a large run, and synchronously for a small one."""

import queue
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future
from typing import Any, Generic, TypeVar

from tui_eval.process import tuning
from tui_eval.storage.database import Store

Value = TypeVar("Value")
Load = Callable[[Store], Value]

# Up to this many replies load within one or two frames.
MAX_SYNC_LOAD_REPLIES = 1500
# Long enough to handle a key and paint the result.
_PAUSE_SECONDS = 0.025
_CLOSE_TIMEOUT_SECONDS = 1.0


class Loader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._jobs = queue.SimpleQueue[tuple[Load[Any], Future[Any]]]()
        self._thread: threading.Thread | None = None
        self._thread_store = store
        self._paused_until = 0.0
        self._is_closed = False
        # Called on the worker thread after each job.
        self.on_loaded: Callable[[], object] = lambda: None
        # Increment this to retry the loads that failed.
        self.retry_count = 0

    def submit(self, load: Load[Value], *, reply_count: int) -> Future[Value]:
        if reply_count > MAX_SYNC_LOAD_REPLIES:
            return self.submit_to_worker(load)
        future = Future[Value]()
        future.set_result(load(self._store))
        return future

    def submit_to_worker(self, load: Load[Value]) -> Future[Value]:
        future = Future[Value]()
        if self._thread is None:
            self._thread_store = self._store.open_connection()
            self._thread_store.set_progress_handler(self.wait_while_paused)
            # A daemon thread, so that exit does not wait for a load.
            self._thread = threading.Thread(target=self._run_worker, daemon=True)
            self._thread.start()
        self._jobs.put((load, future))
        return future

    def pause(self) -> None:
        """Pause the worker briefly, so that a key press does not compete with it for the GIL."""
        self._paused_until = time.monotonic() + _PAUSE_SECONDS

    def close(self) -> None:
        """Cancel the jobs and close the worker's connection, which would keep the -wal file."""
        self._is_closed = True
        if self._thread:
            self._jobs.put((lambda _: None, Future()))
            self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def wait_while_paused(self) -> None:
        """Call this often from a job. It raises CancelledError once the loader is closed."""
        if self._is_closed:
            raise CancelledError
        remaining_seconds = self._paused_until - time.monotonic()
        if remaining_seconds > 0:
            time.sleep(remaining_seconds)

    def run_pending_jobs(self) -> None:
        """Run the queued jobs. Call this from a long background load, outside any snapshot."""
        self.wait_while_paused()
        while not self._jobs.empty() and threading.current_thread() is self._thread:
            self._run_job(*self._jobs.get())
            self.on_loaded()

    def _run_worker(self) -> None:
        with self._thread_store:
            while not self._is_closed:
                # A separate method, so that no local keeps a large result alive during the wait.
                self._run_next_job()
                if not self._is_closed:
                    self.on_loaded()

    def _run_next_job(self) -> None:
        load, future = self._jobs.get()
        with tuning.garbage_collection_paused():
            self._run_job(load, future)

    def _run_job(self, load: Load[Value], future: Future[Value]) -> None:
        try:
            future.set_result(load(self._thread_store))
        except Exception as error:
            future.set_exception(error)


class LoadedValue(Generic[Value]):
    """A cached value that is reloaded when its key changes."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._key: Hashable = None
        self._future: Future[Value] | None = None
        self._error: BaseException | None = None
        self._retry_count = loader.retry_count
        self.value: Value | None = None

    @property
    def is_loading(self) -> bool:
        return self._future is not None

    def get(self, load: Load[Value], *, key: Hashable, reply_count: int) -> Value | None:
        """Return the value for `key`, or the previous value while it loads.

        A failed load raises on every call.
        """
        self._collect_result()
        should_retry = self._error is not None and self._retry_count != self._loader.retry_count
        if not self.is_loading and (key != self._key or should_retry):
            self._future = self._loader.submit(load, reply_count=reply_count)
            self._key = key
            self._error = None
            self._retry_count = self._loader.retry_count
            self._collect_result()
        if self._error:
            raise self._error
        return self.value

    def _collect_result(self) -> None:
        future = self._future
        if future is None or not future.done():
            return
        self._future = None
        self._error = future.exception()
        if self._error is None:
            self.value = future.result()

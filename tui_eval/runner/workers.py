"""Run each model's jobs on its own pool of workers, so that a slow model blocks no other."""

import asyncio
import heapq
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from time import monotonic
from typing import Generic, TypeVar

from tui_eval.domain.errors import StoreLockedError
from tui_eval.providers.caller import Caller
from tui_eval.runner.progress import ModelProgress, Progress

JobT = TypeVar("JobT")
SavedT = TypeVar("SavedT")

# How long to wait for a database lock before discarding replies that have been paid for.
LOCK_TIMEOUT_SECONDS = 30
# The same timeout after cancellation.
_CANCEL_LOCK_TIMEOUT_SECONDS = 1
# Replies that end within this time of each other share a commit.
_BATCH_SECONDS = 0.02
_LOCKED_MESSAGE = "the database is locked by another program; replies are not saved yet"


@dataclass(kw_only=True, slots=True)
class JobUpdate(Generic[SavedT]):
    """A value to save. A job can yield several updates, and is counted at the last one."""

    value: SavedT | None
    is_final: bool = True
    failed: bool = False
    # Returns the job's next update. It runs as a separate task, so the worker does not wait.
    continuation: "Callable[[], Awaitable[JobUpdate[SavedT]]] | None" = None


JobHandler = Callable[[JobT], AsyncIterator[JobUpdate[SavedT]]]


async def retry_while_locked(
    save: Callable[[], None], progress: Progress, *, timeout: float = LOCK_TIMEOUT_SECONDS
) -> None:
    """Call `save` until the database is not locked, without blocking the event loop."""
    deadline = monotonic() + timeout
    while True:
        try:
            save()
        except StoreLockedError:
            progress.error_message = _LOCKED_MESSAGE
            if monotonic() >= deadline:
                raise
            await asyncio.sleep(_BATCH_SECONDS)
        else:
            progress.error_message = ""
            return


class _BatchSaver(Generic[SavedT]):
    """Saves updates in batches, and counts them in the progress only once they are saved."""

    def __init__(self, save: Callable[[list[SavedT]], None], progress: Progress) -> None:
        self._save = save
        self._progress = progress
        self._unsaved: list[tuple[ModelProgress, JobUpdate[SavedT]]] = []
        self._update_added = asyncio.Event()

    def add(self, model_progress: ModelProgress, update: JobUpdate[SavedT]) -> None:
        self._unsaved.append((model_progress, update))
        self._update_added.set()

    async def run_save_loop(self) -> None:
        while True:
            await self._update_added.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            self._update_added.clear()
            await self.flush(timeout=LOCK_TIMEOUT_SECONDS)

    async def flush(self, *, timeout: float) -> None:
        if self._unsaved:
            await retry_while_locked(self._save_batch, self._progress, timeout=timeout)

    def _save_batch(self) -> None:
        self._save([update.value for _, update in self._unsaved if update.value is not None])
        for model, update in self._unsaved:
            if update.is_final:
                model.saved += 1
            if update.failed:
                model.errors += 1
        self._unsaved.clear()


def _get_concurrency(columns: Mapping[str, ModelProgress]) -> int:
    return max(model.concurrency for model in columns.values())


@dataclass
class _WorkerPool(Generic[JobT, SavedT]):
    jobs: Mapping[str, Sequence[JobT]]
    run_job: JobHandler[JobT, SavedT]
    saver: _BatchSaver[SavedT]
    progress: Progress
    continuation_tasks: asyncio.TaskGroup

    async def run_independently(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for columns in self._group_columns_by_caller().values():
                # A model's workers share one iterator, so each job is taken once.
                queue = self._interleave_jobs(columns)
                total = sum(model.total for model in columns.values())
                for _ in range(min(_get_concurrency(columns), total)):
                    tasks.create_task(self._run_worker(queue))

    async def run_in_lockstep(self, order_key: Callable[[JobT], int]) -> None:
        """Start the jobs of all models in `order_key` order. Each model's are already sorted."""
        slots = {
            caller: asyncio.Semaphore(_get_concurrency(columns))
            for caller, columns in self._group_columns_by_caller().items()
        }

        async def run_one_job(model: ModelProgress, job: JobT) -> None:
            await self._run_worker([(model, job)])
            slots[model.caller].release()

        queues = [
            zip(repeat(model), self.jobs[name]) for name, model in self.progress.models.items()
        ]
        async with asyncio.TaskGroup() as tasks:
            for model, job in heapq.merge(*queues, key=lambda entry: order_key(entry[1])):
                await slots[model.caller].acquire()
                if self.progress.is_stopping:
                    return
                tasks.create_task(run_one_job(model, job))

    def _group_columns_by_caller(self) -> dict[Caller, dict[str, ModelProgress]]:
        by_caller: dict[Caller, dict[str, ModelProgress]] = {}
        for name, model in self.progress.models.items():
            by_caller.setdefault(model.caller, {})[name] = model
        return by_caller

    def _interleave_jobs(
        self, columns: Mapping[str, ModelProgress]
    ) -> Iterator[tuple[ModelProgress, JobT]]:
        """Yield the jobs of a model's variants round-robin, so that cases complete early."""
        for index in range(max(len(self.jobs[name]) for name in columns)):
            for name, model in columns.items():
                if index < len(self.jobs[name]):
                    yield model, self.jobs[name][index]

    async def _run_worker(self, queue: Iterable[tuple[ModelProgress, JobT]]) -> None:
        for model, job in queue:
            if self.progress.is_stopping:
                return
            async for update in self.run_job(job):
                self.saver.add(model, update)
                if update.continuation:
                    self.continuation_tasks.create_task(
                        self._finish_job(model, update.continuation)
                    )

    async def _finish_job(
        self, model: ModelProgress, continuation: Callable[[], Awaitable[JobUpdate[SavedT]]]
    ) -> None:
        self.saver.add(model, await continuation())


def _unwrap_exception_group(failure: Exception) -> Exception:
    while isinstance(failure, ExceptionGroup):
        failure = failure.exceptions[0]
    return failure


async def run_jobs(
    jobs: Mapping[str, Sequence[JobT]],
    *,
    run_job: JobHandler[JobT, SavedT],
    save: Callable[[list[SavedT]], None],
    progress: Progress,
    lockstep_key: Callable[[JobT], int] | None = None,
) -> None:
    """Run `jobs`, keyed by model name. Received results are saved even on cancellation.

    With `lockstep_key`, jobs start in that order across all models. A fast model then waits for a
    slow one, so all have covered the same cases whenever the run stops.
    """
    saver = _BatchSaver(save, progress)
    try:
        async with asyncio.TaskGroup() as tasks:
            save_task = tasks.create_task(saver.run_save_loop())
            async with asyncio.TaskGroup() as continuation_tasks:
                workers = _WorkerPool(jobs, run_job, saver, progress, continuation_tasks)
                if lockstep_key:
                    await workers.run_in_lockstep(lockstep_key)
                else:
                    await workers.run_independently()
            save_task.cancel()
        await saver.flush(timeout=LOCK_TIMEOUT_SECONDS)
    except ExceptionGroup as failures:
        raise _unwrap_exception_group(failures) from None
    except asyncio.CancelledError:
        with suppress(StoreLockedError):
            await saver.flush(timeout=_CANCEL_LOCK_TIMEOUT_SECONDS)
        raise
    finally:
        for model in progress.models.values():
            await model.caller.close()
        progress.finished = True

"""Report calls on stderr: their destinations, their progress and their cost."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING

from tui_eval.cli.common.streams import print_message
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.process.signals import SignalInterrupt, handle_signals

if TYPE_CHECKING:
    from tui_eval.domain.suite import Model
    from tui_eval.runner.executor import Execution
    from tui_eval.runner.judge import JudgeExecution
    from tui_eval.runner.progress import ModelProgress, Progress

_REFRESH_SECONDS = 0.1
# The interval between log lines grows from the minimum to the maximum.
_MIN_LOG_INTERVAL_SECONDS = 5.0
_MAX_LOG_INTERVAL_SECONDS = 60.0


def print_destinations(models: Iterable["Model"]) -> None:
    for model in models:
        print_message(f"  {model.name} -> {model.destination}")


def print_spending(progress: "Progress") -> None:
    from tui_eval.reports.spending import format_auxiliary_cost_lines, format_budget_lines

    for line in format_auxiliary_cost_lines(progress):
        print_message(line)
    if progress.budget:
        for line in format_budget_lines(progress.budget):
            print_message(line)


def run_with_progress(execution: "Execution | JudgeExecution") -> None:
    """Make the calls of `execution`, and display their progress.

    After a signal, save the received replies and raise the matching exception.
    """
    progress = execution.progress
    signals: list[int] = []
    printed_errors: set[str] = set()

    def print_new_errors() -> None:
        for message in [*progress.list_stop_messages(), progress.error_message]:
            if message and message not in printed_errors:
                printed_errors.add(message)
                print_message(message)

    async def main() -> None:
        task = asyncio.current_task()
        loop = asyncio.get_running_loop()
        with _open_display(progress) as draw:

            def refresh() -> None:
                if signals and task:
                    # Cancel only once, so that a second signal cannot interrupt the save.
                    task.cancel()
                    return
                loop.call_later(_REFRESH_SECONDS, refresh)
                print_new_errors()
                draw()

            loop.call_soon(refresh)
            await execution.make_calls()
        print_new_errors()

    with handle_signals(signals.append), suppress(asyncio.CancelledError):
        asyncio.run(main())
    if signals:
        raise SignalInterrupt(signals[0])


@contextmanager
def _open_display(progress: "Progress") -> Iterator[Callable[[], None]]:
    """Yield a function that redraws the display: bars on a terminal, and otherwise log lines."""
    if not sys.stderr.isatty():
        yield _ProgressLog(progress).write_if_due
        return
    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(compact=True),
        rich.TextColumn("{task.fields[suffix]}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
    )
    with bars:
        tasks = {}
        for name, model in progress.models.items():
            tasks[name] = bars.add_task(format_one_line(name), total=model.total, suffix="")

        def draw() -> None:
            for name, model in progress.models.items():
                bars.update(tasks[name], completed=model.saved, suffix=_format_bar_suffix(model))
            bars.refresh()

        yield draw


def _format_bar_suffix(model: "ModelProgress") -> str:
    """Return the text after the remaining time, as in "00:42 left · 2 errors"."""
    parts = ["left"]
    if model.errors:
        parts.append(format_count(model.errors, "error"))
    if reason := model.blocked_reason:
        parts.append(reason)
    return " · ".join(parts)


class _ProgressLog:
    """Logs progress at growing intervals, so that a long run does not flood the log."""

    def __init__(self, progress: "Progress") -> None:
        self._progress = progress
        self._started_at = monotonic()
        self._written_at = self._started_at
        # The models that have been logged as waiting or stopped.
        self._logged_models: set[str] = set()

    def write_if_due(self) -> None:
        states = {
            name: reason
            for name, model in self._progress.models.items()
            if (reason := model.blocked_reason)
        }
        rate_limited = {name for name, state in states.items() if "rate limit" in state}
        if rate_limited - self._logged_models or self._has_interval_elapsed():
            self._write_line(states)

    def _has_interval_elapsed(self) -> bool:
        elapsed_seconds = self._written_at - self._started_at
        interval = min(_MIN_LOG_INTERVAL_SECONDS + elapsed_seconds / 4, _MAX_LOG_INTERVAL_SECONDS)
        return monotonic() - self._written_at >= interval

    def _write_line(self, states: dict[str, str]) -> None:
        progress = self._progress
        parts = [f"{progress.saved:,}/{progress.total:,} done"]
        if remaining_time := progress.format_remaining_time():
            parts.append(remaining_time)
        parts += [f"{name} {state}" for name, state in states.items()]
        print_message(", ".join(parts))
        self._written_at = monotonic()
        self._logged_models.update(states)

"""Report the elapsed time and item count of a long operation on stderr.

A short one prints nothing.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import Self, TypeVar

from tui_eval.cli.common.streams import print_message

T = TypeVar("T")

# The time before the first report, and between reports.
TERMINAL_INTERVAL_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 10.0


class StatusLine:
    def __init__(self, label: str) -> None:
        self._label = label
        self._count = 0
        self._unit = ""
        self._started_at = monotonic()
        self._ended = threading.Event()
        report = self._report_on_terminal if sys.stderr.isatty() else self._report_in_log
        self._thread = threading.Thread(target=report, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def count_items(
        self,
        items: Iterable[T],
        *,
        unit: str,
        size: Callable[[T], int] | None = None,
    ) -> Iterator[T]:
        """Yield `items` unchanged, and count them. With `size`, sum its results instead."""
        self._unit = unit
        for item in items:
            self._count += size(item) if size else 1
            yield item

    def _format_text(self) -> str:
        seconds = monotonic() - self._started_at
        if self._count:
            return f"{self._label}: {self._count:,} {self._unit}, {seconds:.0f} s"
        return f"{self._label}: {seconds:.0f} s"

    def _report_in_log(self) -> None:
        while not self._ended.wait(LOG_INTERVAL_SECONDS):
            print_message(self._format_text())

    def _report_on_terminal(self) -> None:
        if self._ended.wait(TERMINAL_INTERVAL_SECONDS):
            return
        # Imported lazily, since a short operation never needs it.
        from rich.console import Console
        from rich.live import Live

        with Live(
            console=Console(stderr=True, highlight=False),
            get_renderable=self._format_text,
            refresh_per_second=1 / TERMINAL_INTERVAL_SECONDS,
            transient=True,
            # The operation may write its data to stdout concurrently.
            redirect_stdout=False,
            redirect_stderr=False,
        ) as line:
            line.refresh()
            self._ended.wait()

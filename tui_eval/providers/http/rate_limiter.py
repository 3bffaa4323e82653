"""Limit a model's calls by `rpm` and by a concurrency limit that adapts to HTTP 429."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from time import perf_counter

from tui_eval.domain.text import format_duration

# Long waits are split into short sleeps, so that a stopped model returns promptly.
_MAX_SLEEP_SECONDS = 1


@dataclass(frozen=True, kw_only=True)
class Clock:
    now: Callable[[], float]
    sleep: Callable[[float], Awaitable[None]]


SYSTEM_CLOCK = Clock(now=perf_counter, sleep=asyncio.sleep)


class WaitReason(StrEnum):
    """The values are shown with a model's progress."""

    RPM = "rpm"
    RATE_LIMIT = "rate limit"
    RETRY = "retry"


def describe_wait(seconds: float, reason: WaitReason) -> str:
    """Describe a wait of `seconds`, or return "" if it is not positive."""
    if seconds <= 0:
        return ""
    return f"waiting {format_duration(max(1, seconds))} ({reason})"


class RateLimiter:
    """An async context manager that waits until an attempt may start."""

    def __init__(self, *, concurrency: int, rpm: float | None, clock: Clock) -> None:
        # The current concurrency limit. It increases in fractional steps.
        self.limit = float(concurrency)
        self.not_before = 0.0
        self.reason = WaitReason.RPM
        self._concurrency = concurrency
        self._seconds_between_calls = 60 / rpm if rpm else 0.0
        self._clock = clock
        self._in_flight = 0
        self._call_ended = asyncio.Event()
        self._is_shut_down = False

    @property
    def is_serial(self) -> bool:
        return self.limit < 2

    def describe_wait_state(self) -> str:
        return describe_wait(self.not_before - self._clock.now(), self.reason)

    async def __aenter__(self) -> None:
        await self._wait_for_slot()
        self._in_flight += 1
        if self._seconds_between_calls:
            self.not_before = self._clock.now() + self._seconds_between_calls
            self.reason = WaitReason.RPM

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        self._call_ended.set()

    async def _wait_for_slot(self) -> None:
        while not self._is_shut_down:
            seconds = self.not_before - self._clock.now()
            if seconds > 0:
                await self._clock.sleep(min(seconds, _MAX_SLEEP_SECONDS))
            elif self._in_flight >= int(self.limit):
                self._call_ended.clear()
                await self._call_ended.wait()
            else:
                return

    def shut_down(self) -> None:
        """Unblock all current and future waiters, because the model has stopped."""
        self._is_shut_down = True
        self._call_ended.set()

    def record_success(self) -> None:
        """Increase the limit by about one for every `limit` successes."""
        self.limit = min(self._concurrency, self.limit + 1 / self.limit)

    def record_throttling(self, seconds: float) -> None:
        """Pause all calls for `seconds`, and halve the concurrency limit."""
        now = self._clock.now()
        # Concurrent calls are often throttled together, which counts as one event.
        already_paused = self.reason == WaitReason.RATE_LIMIT and now < self.not_before
        if not already_paused:
            self.limit = max(1.0, self.limit / 2)
        self.not_before = max(self.not_before, now + seconds)
        self.reason = WaitReason.RATE_LIMIT

"""Count the grades that are given and needed, and estimate the remaining time.

A full count is slow on a large run, so each key only adjusts the last one.
"""

from collections import deque
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from tui_eval.domain.text import format_duration
from tui_eval.storage import grades, queue
from tui_eval.storage.database import Store

# The remaining time is estimated from the timestamps of this many recent keys.
_MIN_TIMESTAMPS = 10
_MAX_TIMESTAMPS = 30
# Keys with a shorter interval are a burst, and are excluded from the estimate.
_MIN_INTERVAL_SECONDS = 0.1


class GradeCount(NamedTuple):
    given: int
    needed: int
    # The id of the last log entry that the count includes.
    last_entry: int


def count_grades(store: Store, run_id: int, grader: str) -> GradeCount:
    with store.begin_snapshot():
        given, needed = queue.count_grades(store, run_id, grader)
        return GradeCount(given=given, needed=needed, last_entry=grades.get_last_event_id(store))


class GradingProgress:
    """The change that one session has made to a `GradeCount`, and its grading speed."""

    def __init__(self) -> None:
        # The change in the number of given grades, by log entry id.
        self._changes: dict[int, int] = {}
        self._timestamps: deque[float] = deque(maxlen=_MAX_TIMESTAMPS)

    def record_entry(self, *, entry: int, before: int | None, after: int | None) -> None:
        if before is None and after is not None:
            self._changes[entry] = 1
        elif before is not None and after is None:
            self._changes[entry] = -1

    def record_key_press(self, now: float) -> None:
        if not self._timestamps or now - self._timestamps[-1] >= _MIN_INTERVAL_SECONDS:
            self._timestamps.append(now)

    def count_given(self, grade_count: GradeCount) -> int:
        total = grade_count.given
        for entry, change in self._changes.items():
            if entry > grade_count.last_entry:
                total += change
        return total

    def format_remaining_time(self, grade_count: GradeCount) -> str:
        remaining_count = grade_count.needed - self.count_given(grade_count)
        if remaining_count <= 0 or len(self._timestamps) < _MIN_TIMESTAMPS:
            return ""
        intervals = [later - earlier for earlier, later in pairwise(self._timestamps)]
        seconds = max(1, remaining_count * median(intervals))
        return f"{format_duration(seconds)} left"

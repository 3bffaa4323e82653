"""The interface between `GradingSession` and a queue of screens."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tui_eval.domain.grade import GradeTarget, Sampling
from tui_eval.grading.earlier_grades import EarlierGrade
from tui_eval.grading.screen import CaseScreen
from tui_eval.storage import grades
from tui_eval.storage.database import Store
from tui_eval.storage.grades import RecordedGrade, UndoableEvent


class EndReason(Enum):
    """The reason that no reply is selected."""

    ALL_GRADED = auto()
    ONLY_SKIPPED = auto()
    WAITING = auto()
    DECIDED = auto()
    # No grade could settle the run, because of lost or missing replies.
    BLOCKED = auto()
    CONFLICT = auto()


class Cursor(NamedTuple):
    """Indexes into a screen's slots and its rubric. Cursors sort in grading order."""

    pane: int
    item: int = 0


@dataclass(frozen=True, kw_only=True)
class ScreenSelection:
    """A screen to show, with its initial cursor."""

    screen: CaseScreen
    cursor: Cursor
    # The indexes of the slots that need no grade, and so start without a pane.
    collapsed_pane_indexes: Collection[int] = ()
    # Grades from before an edit that the grader may keep, by reply hash and item text.
    earlier_grades: Mapping[tuple[str, str], EarlierGrade] = field(default_factory=dict)


class GradeChange(NamedTuple):
    """An entry to append to the grade log."""

    run_id: int
    target: GradeTarget
    grade: int | None
    # The grade that the grader saw. A different stored grade is a conflict.
    displayed_grade: int | None
    # The id of the entry that this one reverts.
    undoes: int | None = None

    @classmethod
    def from_undoable(cls, entry: UndoableEvent, *, run_id: int) -> "GradeChange":
        """Return the change that reverts `entry`."""
        return cls(
            run_id, entry.target, entry.previous, displayed_grade=entry.grade, undoes=entry.event_id
        )


class GradingQueue(ABC):
    """Chooses the screens to grade, and stores their grades."""

    # What the cursor selects, for error messages.
    selected_item_noun = "reply"
    # Whether a conflict deselects the reply, so that a key typed ahead cannot overwrite a grade.
    deselects_on_conflict = True

    def __init__(self, store: Store, grader: str, clock: Callable[[], float] = time.time) -> None:
        self.store = store
        self.grader = grader
        self._clock = clock
        # The hashes of the replies that the grader has skipped.
        self.skipped: set[str] = set()

    @abstractmethod
    def load_next(self) -> ScreenSelection | EndReason:
        """Load the next screen that needs a grade."""

    @abstractmethod
    def load_screen_for_changes(self, changes: Sequence[GradeChange]) -> ScreenSelection:
        """Load the screen of `changes` after an undo or a conflict, selecting the first."""

    @abstractmethod
    def list_undo_changes(self) -> list[GradeChange]:
        """List the changes that revert the last key, or raise `ActionRejectedError`."""

    @abstractmethod
    def save_changes(self, changes: Sequence[GradeChange], *, is_batch: bool = False) -> None:
        """Commit all of `changes` or none. `is_batch` marks a key that grades several items."""

    def build_changes(self, screen: CaseScreen, cursor: Cursor, grade: int) -> list[GradeChange]:
        """Return the log entries that give `grade` to the item at `cursor`."""
        slot = screen.slots[cursor.pane]
        change = GradeChange(
            run_id=screen.run.id,
            target=screen.build_target(slot, cursor.item),
            grade=grade,
            displayed_grade=screen.list_grades(slot.reply_hash)[cursor.item],
        )
        return [change]

    def list_ungraded_items(self, screen: CaseScreen) -> list[Cursor]:
        """List the items of `screen` that are neither graded nor skipped."""
        cursors = []
        for pane, slot in enumerate(screen.slots):
            if not slot.gradable or slot.reply_hash in self.skipped:
                continue
            for item, grade in enumerate(screen.list_grades(slot.reply_hash)):
                if grade is None:
                    cursors.append(Cursor(pane, item))
        return cursors

    def load_note(self, reply_hashes: Collection[str]) -> str:
        """Return the grader's note on any of `reply_hashes`, or an empty string."""
        for reply_hash in sorted(reply_hashes):
            if note := grades.load_stored_note(self.store, reply_hash, self.grader):
                return note.note
        return ""

    def _record_grades(
        self,
        changes: Sequence[GradeChange],
        *,
        now: float,
        batch: int | None = None,
        sampling: Sampling = Sampling.CHOSEN,
    ) -> list[RecordedGrade]:
        """Append `changes` to the log as a person's grades, in one transaction."""
        with self.store.begin_write():
            return [
                grades.record_grade(
                    self.store,
                    run_id=change.run_id,
                    target=change.target,
                    grader=self.grader,
                    grade=change.grade,
                    displayed_grade=change.displayed_grade,
                    now=now,
                    undoes=change.undoes,
                    batch_event_id=batch,
                    sampling=sampling,
                )
                for change in changes
            ]

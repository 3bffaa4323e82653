"""The cursor of one grader over a `GradingQueue`, and the actions of the grading keys.

Every method is synchronous, and commits to the database before it changes the cursor. After a
failed write, such as on a locked database, the same key can be pressed again.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from tui_eval.domain.errors import ActionRejectedError, GradeConflictError
from tui_eval.domain.grade import GradeTarget
from tui_eval.grading.earlier_grades import EarlierGrade
from tui_eval.grading.queues.base import (
    Cursor,
    EndReason,
    GradeChange,
    GradingQueue,
    ScreenSelection,
)
from tui_eval.grading.screen import CaseScreen, ReplySlot
from tui_eval.storage import grades

QueueT = TypeVar("QueueT", bound=GradingQueue)


class SavedGrade(NamedTuple):
    grade: int
    target: GradeTarget
    pane_label: str
    # In a comparison, one pane can stand for a reply of each run.
    reply_hashes: set[str]


class GradingSession(Generic[QueueT]):
    def __init__(self, queue: QueueT) -> None:
        """Select the first ungraded item of `queue`."""
        self.queue = queue
        # The last screen stays when the queue ends, with nothing selected.
        self.screen: CaseScreen | None = None
        self.end_reason: EndReason | None = None
        # The cursor, as indexes into the screen's slots and its rubric.
        self.pane_index = 0
        self.item_index = 0
        # These two are copied from the current `ScreenSelection`.
        self.collapsed_pane_indexes: set[int] = set()
        self.earlier_grades: Mapping[tuple[str, str], EarlierGrade] = {}
        # The number of grades that this session has saved, minus those that it has undone.
        self.net_grade_count = 0
        self.last_saved: SavedGrade | None = None
        # The item index of `last_saved`, while its screen is shown.
        self._last_saved_item: int | None = None
        self.go_to_next_screen()

    @property
    def slot(self) -> ReplySlot | None:
        return self.screen.slots[self.pane_index] if self.screen else None

    @property
    def visible_pane_indexes(self) -> list[int]:
        """The indexes of the slots that have a pane."""
        slot_count = len(self.screen.slots) if self.screen else 0
        return [pane for pane in range(slot_count) if pane not in self.collapsed_pane_indexes]

    # Grading

    def grade(self, value: int) -> SavedGrade:
        """Save `value` for the selected item, and advance the cursor."""
        screen, slot = self._get_selected_reply()
        changes = self._save_grades(screen, {Cursor(self.pane_index, self.item_index): value})
        saved = SavedGrade(
            grade=value,
            target=screen.build_target(slot, self.item_index),
            pane_label=slot.label,
            reply_hashes={change.target.reply_hash for change in changes},
        )
        self.last_saved = saved
        self._last_saved_item = self.item_index
        if changes[0].displayed_grade is None:
            self._advance_cursor(screen)
        else:
            self._advance_after_correction(screen)
        return saved

    def list_remaining_panes(self) -> list[int]:
        """List the panes of this screen that need a grade for the item that was just graded."""
        if self.screen is None or self.end_reason:
            return []
        ungraded = self.queue.list_ungraded_items(self.screen)
        return [pane for pane, item in ungraded if item == self._last_saved_item]

    def grade_remaining_panes(self) -> tuple[int, list[str]]:
        """Copy the last grade to `list_remaining_panes`. Return the grade and their labels."""
        screen, item = self.screen, self._last_saved_item
        if self.last_saved is None:
            raise ActionRejectedError("Type a grade first. = then gives it to the remaining panes.")
        if item is None or screen is None or self.end_reason:
            raise ActionRejectedError("Key ignored: = needs a grade that you gave on this screen.")
        panes = self.list_remaining_panes()
        if not panes:
            raise ActionRejectedError("No other pane needs a grade for that item.")
        grade = self.last_saved.grade
        self._save_batch(screen, {Cursor(pane, item): grade for pane in panes})
        return grade, [screen.slots[pane].label for pane in panes]

    def find_earlier_grade(self) -> int:
        """Return the grade that the selected item of this same text had before an edit."""
        screen, slot = self._get_selected_reply()
        earlier = self.earlier_grades.get(
            (slot.reply_hash, screen.case.rubric[self.item_index].text)
        )
        if earlier is None:
            raise ActionRejectedError("You have no earlier grade of this text to keep.")
        return earlier.grade

    def list_keepable_grades(self) -> dict[Cursor, int]:
        """Return the screen's earlier grades, except those of an item that was reworded."""
        screen = self.screen
        if screen is None or self.end_reason or not self.earlier_grades:
            return {}
        keepable = {}
        for cursor in self.queue.list_ungraded_items(screen):
            item_text = screen.case.rubric[cursor.item].text
            earlier = self.earlier_grades.get((screen.slots[cursor.pane].reply_hash, item_text))
            if earlier and earlier.item == item_text:
                keepable[cursor] = earlier.grade
        return keepable

    def keep_earlier_grades(self) -> int:
        """Save `list_keepable_grades` as one undo step, and return their count."""
        keepable = self.list_keepable_grades()
        if self.screen is None or not keepable:
            raise ActionRejectedError("You have no earlier grades of these replies to keep.")
        self._save_batch(self.screen, keepable)
        self._last_saved_item = None
        return len(keepable)

    def undo(self) -> None:
        changes = self.queue.list_undo_changes()
        self.queue.save_changes(changes)
        self.net_grade_count -= len(changes)
        self.last_saved = None
        self.show(self.queue.load_screen_for_changes(changes))

    def _get_selected_reply(self) -> tuple[CaseScreen, ReplySlot]:
        if self.end_reason or self.screen is None:
            raise ActionRejectedError(
                f"Key ignored: no {self.queue.selected_item_noun} is selected."
            )
        slot = self.screen.slots[self.pane_index]
        if not slot.gradable:
            raise ActionRejectedError("There is no reply here to grade.")
        return self.screen, slot

    def _save_batch(self, screen: CaseScreen, values: Mapping[Cursor, int]) -> None:
        self._save_grades(screen, values, is_batch=True)
        if (self.pane_index, self.item_index) not in self.queue.list_ungraded_items(screen):
            self._advance_cursor(screen)

    def _save_grades(
        self, screen: CaseScreen, values: Mapping[Cursor, int], *, is_batch: bool = False
    ) -> list[GradeChange]:
        """Commit `values`, and then apply them to `screen`. A conflict reloads the screen."""
        changes = []
        for cursor, value in values.items():
            changes += self.queue.build_changes(screen, cursor, value)
        try:
            self.queue.save_changes(changes, is_batch=is_batch)
        except GradeConflictError:
            self.show(self.queue.load_screen_for_changes(changes))
            if self.queue.deselects_on_conflict:
                self.end_reason = EndReason.CONFLICT
            raise
        self.net_grade_count += len(changes)
        for cursor, value in values.items():
            target = screen.build_target(screen.slots[cursor.pane], cursor.item)
            screen.own_grades.setdefault(target.item, {})[target.reply_hash] = value
            screen.source_run_ids.pop((target.reply_hash, target.item), None)
        return changes

    # Navigation

    def show(self, selection: ScreenSelection) -> None:
        self.screen = selection.screen
        self.collapsed_pane_indexes = set(selection.collapsed_pane_indexes)
        self.earlier_grades = selection.earlier_grades
        self._last_saved_item = None
        self.select(*selection.cursor)

    def go_to_next_screen(self) -> None:
        result = self.queue.load_next()
        if isinstance(result, EndReason):
            self.end_reason = result
        else:
            self.show(result)

    def clear_screen(self) -> None:
        """Set `screen` to None, then load the next screen if the queue has one."""
        self.screen = None
        self.go_to_next_screen()

    def select(self, pane: int, item: int) -> None:
        """Move the cursor to `pane` and `item`, each clamped to the screen."""
        if self.screen is None:
            return
        self.pane_index = max(0, min(pane, len(self.screen.slots) - 1))
        self.item_index = max(0, min(item, len(self.screen.case.rubric) - 1))
        self.collapsed_pane_indexes.discard(self.pane_index)
        self.end_reason = None

    def move_cursor(self, pane_offset: int = 0, item_offset: int = 0) -> None:
        self.select(self.pane_index + pane_offset, self.item_index + item_offset)

    def skip(self, *, whole_screen: bool = False) -> None:
        if self.end_reason or self.screen is None:
            raise ActionRejectedError("There is nothing to skip.")
        for pane, slot in enumerate(self.screen.slots):
            if whole_screen or pane == self.pane_index:
                self.queue.skipped.add(slot.reply_hash)
        self._advance_cursor(self.screen)

    def unfold_all(self) -> None:
        if not self.collapsed_pane_indexes:
            raise ActionRejectedError("Every reply to this case already has a pane.")
        self.collapsed_pane_indexes.clear()

    def refresh_notes(self) -> None:
        """Reload the screen's notes. Its grades stay as the grader saw them."""
        if screen := self.screen:
            notes = grades.load_notes(self.queue.store, run_id=screen.run.id, case=screen.case.id)
            self.screen = replace(screen, notes=notes)

    def _advance_cursor(self, screen: CaseScreen) -> None:
        """Select the next ungraded item of `screen`, wrapping around, or go to the next screen."""
        ungraded = self.queue.list_ungraded_items(screen)
        if not ungraded:
            self.go_to_next_screen()
            return
        later = [cursor for cursor in ungraded if cursor > (self.pane_index, self.item_index)]
        self.select(*min(later or ungraded))

    def _advance_after_correction(self, screen: CaseScreen) -> None:
        """Stay on `screen` if possible, because the next key is probably meant for it too."""
        if self.item_index + 1 < len(screen.case.rubric):
            self.move_cursor(item_offset=1)
            return
        if not self.queue.list_ungraded_items(screen):
            for pane in self.visible_pane_indexes:
                if pane > self.pane_index and screen.slots[pane].gradable:
                    self.select(pane, item=0)
                    return
        self._advance_cursor(screen)

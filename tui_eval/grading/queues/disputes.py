"""The queue of a run's disagreements. A screen has one reply and one item, and a grade is a ruling.

The list is loaded once, in the background. A key reads and writes only the selected item.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace

from tui_eval.analysis.disputes import ItemReplyKey, find_disputes
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.errors import ActionRejectedError, GradeConflictError
from tui_eval.domain.grade import GradeEvent, GradeTarget
from tui_eval.domain.suite import Run
from tui_eval.grading.blinding import Blinding
from tui_eval.grading.queues.base import (
    Cursor,
    EndReason,
    GradeChange,
    GradingQueue,
    ScreenSelection,
)
from tui_eval.grading.screen import load_screen, merge_identical_slots
from tui_eval.storage import grades, rulings
from tui_eval.storage.database import Store


@dataclass(frozen=True, kw_only=True)
class DisputeList:
    targets: list[GradeTarget]
    index_by_key: dict[ItemReplyKey, int]
    # The sorted indexes of the targets that need a ruling. Each ruling updates it.
    open_indexes: list[int]
    # With or without a disagreement: counting only those with one would reveal others' grades.
    hidden_case_count: int


def load_dispute_list(store: Store, run_results: RunResults, blinding: Blinding) -> DisputeList:
    # Someone who only rules has no grades of their own to bias.
    if blinding.should_hide_other_graders(run_results):
        run_results = blinding.get_visible_part(run_results)
    disputes = find_disputes(run_results, regraded=rulings.load_regraded_items(store))
    return DisputeList(
        targets=[dispute.target for dispute in disputes],
        index_by_key={_get_key(dispute.target): index for index, dispute in enumerate(disputes)},
        open_indexes=[index for index, dispute in enumerate(disputes) if dispute.is_open],
        hidden_case_count=len(run_results.hidden_cases),
    )


def _get_key(target: GradeTarget) -> ItemReplyKey:
    return target.item, target.reply_hash


class DisputeQueue(GradingQueue):
    selected_item_noun = "disagreement"
    # The reloaded screen shows the other person's ruling, and the next key rules again.
    deselects_on_conflict = False

    def __init__(self, store: Store, run: Run, grader: str, loading: Future[DisputeList]) -> None:
        super().__init__(store, grader)
        self._run = run
        self._loading = loading
        self.disputes: DisputeList | None = None
        # None while no disagreement is selected.
        self.index: int | None = None
        # Everyone's grades and rulings of the selected item, oldest first, as they were shown.
        self.item_grades: list[GradeEvent] = []

    @property
    def ruling(self) -> GradeEvent | None:
        return rulings.find_effective_ruling(self.item_grades)

    def _get_disputes(self) -> DisputeList:
        if self.disputes is None:
            raise ActionRejectedError("The disagreements are still loading.")
        return self.disputes

    # Choosing a screen

    def load_next(self) -> ScreenSelection | EndReason:
        if not self._loading.done():
            return EndReason.WAITING
        self.disputes = self._loading.result()
        open_indexes = self.disputes.open_indexes
        if not open_indexes:
            self.index = None
            return EndReason.ALL_GRADED
        position = 0 if self.index is None else bisect_right(open_indexes, self.index)
        return self._select_dispute(open_indexes[position % len(open_indexes)])

    def load_adjacent(self, step: int) -> ScreenSelection:
        """Load the next disagreement, or with a negative `step` the previous one, ruled or not."""
        count = len(self._get_disputes().targets)
        if not count:
            raise ActionRejectedError("There is no disagreement to show.")
        if self.index is None:
            return self._select_dispute(0 if step > 0 else count - 1)
        if not 0 <= self.index + step < count:
            edge = "last" if step > 0 else "first"
            raise ActionRejectedError(f"This is the {edge} disagreement.")
        return self._select_dispute(self.index + step)

    def load_screen_for_changes(self, changes: Sequence[GradeChange]) -> ScreenSelection:
        return self._select_dispute(self._get_disputes().index_by_key[_get_key(changes[0].target)])

    def _select_dispute(self, index: int) -> ScreenSelection:
        target = self._get_disputes().targets[index]
        screen = load_screen(self.store, self._run, target.case, target.repeat, self.grader)
        [slot] = [
            slot for slot in merge_identical_slots(screen.slots) if target.model in slot.models
        ]
        item = next(item for item in screen.case.rubric if item.text == target.item)
        screen = replace(
            screen,
            case=replace(screen.case, rubric=(item,)),
            slots=[replace(slot, model=target.model)],
            own_grades={},
        )
        self.item_grades = self._load_item_grades(target)
        self.index = index
        return ScreenSelection(screen=screen, cursor=Cursor(0))

    def _load_item_grades(self, target: GradeTarget) -> list[GradeEvent]:
        return grades.load_item_grades(self.store, reply_hash=target.reply_hash, item=target.item)

    # Saving and undo

    def save_changes(self, changes: Sequence[GradeChange], *, is_batch: bool = False) -> None:
        [change] = changes
        with self.store.begin_write():
            self._record_ruling(change)
            is_open = rulings.find_effective_ruling(self._load_item_grades(change.target)) is None
        disputes = self._get_disputes()
        index = disputes.index_by_key[_get_key(change.target)]
        start = bisect_left(disputes.open_indexes, index)
        end = bisect_right(disputes.open_indexes, index)
        disputes.open_indexes[start:end] = [index] if is_open else []

    def _record_ruling(self, change: GradeChange) -> None:
        store, run_id, now = self.store, self._run.id, self._clock()
        if change.undoes is None:
            assert change.grade is not None
            rulings.record_ruling(
                store,
                run_id=run_id,
                target=change.target,
                grader=self.grader,
                grade=change.grade,
                shown=self.item_grades,
                now=now,
            )
            return
        # `list_undo_changes` read the log before this transaction began.
        entry = rulings.find_last_undoable(store, run_id=run_id, grader=self.grader)
        if entry is None or entry.event_id != change.undoes:
            raise GradeConflictError("Your last ruling has just changed in another window.")
        rulings.undo_ruling(store, entry, run_id=run_id, grader=self.grader, now=now)

    def list_undo_changes(self) -> list[GradeChange]:
        index_by_key = self._get_disputes().index_by_key
        entry = rulings.find_last_undoable(self.store, run_id=self._run.id, grader=self.grader)
        if entry is None:
            raise ActionRejectedError("You have no ruling to undo.")
        if _get_key(entry.target) not in index_by_key:
            raise ActionRejectedError(
                "Your last ruling is on a case that is left out. r includes it."
            )
        return [GradeChange.from_undoable(entry, run_id=self._run.id)]

"""The queue of a judge's disagreements with people. A grade corrects the grader's own."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.grade import Grader, GradeTarget
from tui_eval.domain.suite import Run
from tui_eval.grading.queues.base import GradeChange, ScreenSelection
from tui_eval.grading.queues.disputes import DisputeList, DisputeQueue
from tui_eval.storage.database import Store


class JudgeDisputeQueue(DisputeQueue):
    """A corrected disagreement stays in the list, so that it can be revisited."""

    def __init__(
        self,
        store: Store,
        run: Run,
        grader: str,
        targets: list[GradeTarget],
        on_saved: Callable[[set[str]], None],
    ) -> None:
        loaded = Future[DisputeList]()
        loaded.set_result(
            DisputeList(
                targets=targets,
                index_by_key={
                    (target.item, target.reply_hash): index for index, target in enumerate(targets)
                },
                open_indexes=list(range(len(targets))),
                hidden_case_count=0,
            )
        )
        super().__init__(store, run, grader, loaded)
        self._on_saved = on_saved
        self._undo_changes: list[GradeChange] = []

    def _select_dispute(self, index: int) -> ScreenSelection:
        selection = super()._select_dispute(index)
        for event in self.item_grades:
            if event.grader == Grader(self.grader) and event.grade is not None:
                selection.screen.own_grades[event.item] = {event.reply_hash: event.grade}
        return selection

    def save_changes(self, changes: Sequence[GradeChange], *, is_batch: bool = False) -> None:
        [change] = changes
        [recorded] = self._record_grades(changes, now=self._clock())
        if change.undoes is None:
            undo_change = change._replace(
                grade=recorded.previous, displayed_grade=change.grade, undoes=recorded.event_id
            )
            self._undo_changes.append(undo_change)
        else:
            self._undo_changes.pop()
        self._on_saved({change.target.reply_hash})

    def list_undo_changes(self) -> list[GradeChange]:
        if not self._undo_changes:
            raise ActionRejectedError("You have corrected no grade in this list.")
        return self._undo_changes[-1:]

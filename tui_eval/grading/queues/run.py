"""The queue of one run's replies, in grading order or only until the run is settled."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tui_eval.analysis.early_stopping import Settlement
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.grade import GradeTarget, Sampling
from tui_eval.domain.suite import Run
from tui_eval.grading.blinding import Blinding
from tui_eval.grading.earlier_grades import find_earlier_grades
from tui_eval.grading.progress import GradingProgress
from tui_eval.grading.queues.base import (
    Cursor,
    EndReason,
    GradeChange,
    GradingQueue,
    ScreenSelection,
)
from tui_eval.grading.screen import CaseScreen, ScreenContent, load_screen, merge_identical_slots
from tui_eval.grading.settlement import BackgroundLoader, SettlementTracker
from tui_eval.storage import edits, grades, queue, stored_cases
from tui_eval.storage.database import Store
from tui_eval.storage.queue import START, Position, UngradedReply

# Calls are made in grading order, so after this many incomplete screens, the rest are too.
_MAX_INCOMPLETE_SCREENS = 30
# An edit can make any number of grades obsolete, and one undo must not scan them all.
_MAX_OBSOLETE_UNDO_STEPS = 100


class _AwaitedScreen(NamedTuple):
    """The screen to show as soon as all its replies have arrived."""

    case: str
    repeat: int
    item: int


class _PrefetchedScreen(NamedTuple):
    position: Position
    # The change counter of other connections, which alone save replies.
    change_mark: int
    content: Future[ScreenContent]


class RunQueue(GradingQueue):
    def __init__(
        self,
        store: Store,
        run: Run,
        grader: str,
        *,
        until_decided: bool = False,
        skipped: Collection[str] = (),
        has_pending_calls: Callable[[], bool] = lambda: False,
        load_in_background: BackgroundLoader | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`has_pending_calls` returns whether replies are still arriving."""
        super().__init__(store, grader, clock)
        self.run = run
        self.until_decided = until_decided
        self.skipped.update(skipped)
        self._is_live = has_pending_calls
        self._load_in_background = load_in_background
        self.early_stopping_tracker = self._create_tracker()
        self.progress = GradingProgress()
        self._last_event_id_at_start = grades.get_last_event_id(store)
        self._session_event_ids: set[int] = set()
        # The last screen selected, and the position after which `load_next` searches.
        self._screen: CaseScreen | None = None
        self._search_after = START
        # The furthest position reached from `START` without a jump. Later screens are chosen.
        self._ordered_until = START
        # Whether `load_next` found no screen, and nothing has been selected or saved since.
        self._has_ended = False
        self._awaited: _AwaitedScreen | None = None
        self._prefetched: _PrefetchedScreen | None = None

    # Choosing a screen

    def load_next(self) -> ScreenSelection | EndReason:
        self._update_tracker()
        self._has_ended = True
        if awaited := self._awaited:
            screen = self._load_screen(awaited.case, repeat=awaited.repeat)
            if self._is_incomplete(screen):
                return EndReason.WAITING
            selection = self._select_screen(screen)
            return replace(selection, cursor=Cursor(selection.cursor.pane, awaited.item))
        if self.settlement:
            if self.early_stopping_tracker.is_settled:
                return EndReason.DECIDED
            return self._find_first(
                [self.early_stopping_tracker.iter_required()], default=EndReason.BLOCKED
            )
        # The second pass wraps around to the start.
        start = self._search_after
        passes = (
            queue.iter_ungraded(self.store, run_id=self.run.id, grader=self.grader, after=position)
            for position in dict.fromkeys([start, START])
        )
        default = EndReason.WAITING if self._is_live() else EndReason.ALL_GRADED
        result = self._find_first(passes, default=default)
        if isinstance(result, ScreenSelection):
            has_wrapped = result.screen.position <= start
            self._extend_order(START if has_wrapped else start, result.screen.position)
        return result

    def _extend_order(self, start: Position, end: Position) -> None:
        """Record a move through the order from `start` to `end`, unless it follows a jump."""
        if start <= self._ordered_until < end and not self.until_decided:
            self._ordered_until = end

    def _find_first(
        self, ungraded_reply_scans: Iterable[Iterable[UngradedReply]], *, default: EndReason
    ) -> ScreenSelection | EndReason:
        """Select the first screen in `passes` that is neither skipped nor incomplete."""
        end_reason = default
        for ungraded in ungraded_reply_scans:
            incomplete_count = 0
            for position, replies in groupby(ungraded, key=attrgetter("position")):
                if all(reply.reply_hash in self.skipped for reply in replies):
                    if default is not EndReason.WAITING:
                        end_reason = EndReason.ONLY_SKIPPED
                    continue
                screen = self._load_screen(position.rank, repeat=position.repeat)
                if not self._is_incomplete(screen):
                    return self._select_screen(screen)
                incomplete_count += 1
                if incomplete_count > _MAX_INCOMPLETE_SCREENS:
                    break
        return end_reason

    def load_adjacent(self, step: int) -> ScreenSelection:
        """Load the next screen, or with a negative `step` the previous one, graded or not."""
        past_end = Position(repeat=self.run.settings.repeats + 1, rank=0)
        start = self._screen.position if self._screen else past_end
        positions = queue.iter_neighbours(self.store, run_id=self.run.id, position=start, step=step)
        for position in positions:
            screen = self._load_screen(position.rank, repeat=position.repeat)
            if _has_new_reply(screen):
                self._extend_order(start, screen.position)
                return self._select_screen(screen)
        raise ActionRejectedError(f"This is the {'last' if step > 0 else 'first'} screen.")

    def load_reply(
        self,
        case: str,
        repeat: int,
        model: str,
        item: str = "",
        *,
        always_visible_models: Collection[str] = (),
    ) -> ScreenSelection:
        """Select the reply of `model`, at the rubric item with the text `item` or at the first.

        `model` and `always_visible_models` have a pane even if they are cleared rivals.
        """
        # An undo can bring a rival back. On the same screen, that would identify a pane.
        shown = self._screen
        if self._has_ended or shown is None or (shown.case.id, shown.repeat) != (case, repeat):
            self._update_tracker()
        screen = self._load_screen(case, repeat=repeat, keep={model, *always_visible_models})
        item_texts = [entry.text for entry in screen.case.rubric]
        if not item_texts:
            raise ActionRejectedError("This case has no rubric, so there is nothing to grade.")
        selection = self._select_screen(screen)
        cursor, folded = selection.cursor, set(selection.collapsed_pane_indexes)
        for pane, slot in enumerate(screen.slots):
            # The replies to the left of the cursor were graded just before it, and stay visible.
            if slot.gradable:
                folded.discard(pane)
            if model in slot.models:
                cursor = Cursor(pane, item_texts.index(item) if item else 0)
                break
        return replace(selection, cursor=cursor, collapsed_pane_indexes=folded)

    def load_screen_for_changes(self, changes: Sequence[GradeChange]) -> ScreenSelection:
        first = changes[0].target
        models = [change.target.model for change in changes]
        return self.load_reply(
            first.case, first.repeat, first.model, first.item, always_visible_models=models
        )

    def reset_search(self) -> None:
        """Make `load_next` search from the start of the run."""
        self._awaited = None
        self._search_after = START

    def wait_for_screen(self, case: str, *, repeat: int, item: int) -> None:
        """Make `load_next` wait for all replies of a screen. Their order would identify them."""
        self._awaited = _AwaitedScreen(case=case, repeat=repeat, item=item)
        self._screen = None

    def _load_screen(
        self, id_or_rank: str | int, *, repeat: int, keep: Collection[str] = ()
    ) -> CaseScreen:
        """Load a screen. Cleared rivals' ungraded replies are hidden, unless always visible."""
        content = self._take_prefetched(id_or_rank, repeat)
        screen = load_screen(self.store, self.run, id_or_rank, repeat, self.grader, content=content)
        settlement = self.settlement
        slots = []
        for slot in screen.slots:
            has_grade = any(grade is not None for grade in screen.list_grades(slot.reply_hash))
            is_needed = settlement is None or settlement.needs_grades(slot.model)
            if is_needed or has_grade or slot.model in keep:
                slots.append(slot)
        return replace(screen, slots=merge_identical_slots(slots))

    def prefetch_next(self, start_load: Callable[[Position], Future[ScreenContent]]) -> None:
        """Start loading the screen that is likely to follow the current one."""
        ungraded = queue.iter_ungraded(self.store, self.run.id, self.grader, self._search_after)
        if reply := next(ungraded, None):
            change_mark = self.store.get_change_counters().by_others
            content = start_load(reply.position)
            self._prefetched = _PrefetchedScreen(reply.position, change_mark, content)

    def _take_prefetched(self, id_or_rank: str | int, repeat: int) -> ScreenContent | None:
        if self._prefetched is None:
            return None
        position, change_mark, content = self._prefetched
        self._prefetched = None
        is_requested = (position.rank, position.repeat) == (id_or_rank, repeat)
        is_current = change_mark == self.store.get_change_counters().by_others
        is_loaded = content.done() and content.exception() is None
        return content.result() if is_requested and is_current and is_loaded else None

    def _is_incomplete(self, screen: CaseScreen) -> bool:
        return self._is_live() and not all(slot.reply for slot in screen.slots)

    def _select_screen(self, screen: CaseScreen) -> ScreenSelection:
        """Make `screen` current, and fold its replies that need no grade."""
        self._screen = screen
        self._search_after = screen.position
        self._has_ended = False
        self._awaited = None
        first_items = [Cursor(pane) for pane, slot in enumerate(screen.slots) if slot.gradable]
        # A screen with no ungraded item was opened to correct a grade.
        cursors = self.list_ungraded_items(screen) or first_items or [Cursor(0)]
        visible_panes = {cursor.pane for cursor in cursors}
        if self.settlement and len(visible_panes) == 1:
            # A rival that has come back is graded beside the others, and not alone.
            visible_panes.update(cursor.pane for cursor in first_items)
        return ScreenSelection(
            screen=screen,
            cursor=cursors[0],
            collapsed_pane_indexes=set(range(len(screen.slots))) - visible_panes,
            earlier_grades=find_earlier_grades(self.store, screen, self.grader),
        )

    # Saving and undo

    def save_changes(self, changes: Sequence[GradeChange], *, is_batch: bool = False) -> None:
        now = self._clock()
        batch = grades.get_last_event_id(self.store) if is_batch else None
        is_ordered = self._screen is not None and self._screen.position <= self._ordered_until
        sampling = Sampling.ORDERED if is_ordered else Sampling.CHOSEN
        recorded_grades = self._record_grades(changes, now=now, batch=batch, sampling=sampling)
        self.progress.record_key_press(now)
        for change, recorded in zip(changes, recorded_grades, strict=True):
            self._session_event_ids.add(recorded.event_id)
            self.progress.record_entry(
                entry=recorded.event_id, before=recorded.previous, after=change.grade
            )
            self.skipped.discard(change.target.reply_hash)
            if change.undoes is None:
                self._has_ended = False

    def list_undo_changes(self) -> list[GradeChange]:
        """Search the log of this run, and then of the runs that it was edited from.

        Grades that no longer apply to any reply of this run are ignored.
        """
        max_entry, own_entries = self._last_event_id_at_start, self._session_event_ids
        obsolete_count = 0
        for run_id in edits.list_ancestors(self.store, self.run.id):
            while obsolete_count < _MAX_OBSOLETE_UNDO_STEPS:
                entries = grades.find_last_undoable(
                    self.store,
                    run_id=run_id,
                    grader=self.grader,
                    max_event_id=max_entry,
                    session_event_ids=own_entries,
                )
                if not entries:
                    break
                changes = [
                    GradeChange.from_undoable(entry, run_id=self.run.id)
                    for entry in entries
                    if self._has_target(entry.target)
                ]
                if changes:
                    return changes
                obsolete_count += 1
                max_entry, own_entries = entries[0].event_id - 1, set()
        raise ActionRejectedError("There is nothing to undo.")

    def _has_target(self, target: GradeTarget) -> bool:
        """Return whether this run still has the reply and the rubric item of `target`."""
        if self.run.edited_from is None:
            return True
        if not stored_cases.has_case(self.store, self.run.id, target.case):
            return False
        screen = load_screen(self.store, self.run, target.case, target.repeat, grader="")
        item_texts = [item.text for item in screen.case.rubric]
        hashes = {slot.model: slot.reply_hash for slot in screen.slots}
        return target.item in item_texts and hashes.get(target.model) == target.reply_hash

    # Early stopping

    @property
    def settlement(self) -> Settlement | None:
        """With `until_decided`, the state of the test when the current screen was loaded."""
        return self.early_stopping_tracker.settlement if self.until_decided else None

    @property
    def is_loading(self) -> bool:
        return not self.early_stopping_tracker.is_loaded and not self.until_decided

    def poll_tracker(self) -> None:
        """Load the run in the background, for the notice that it is settled."""
        if self.is_loading and not self._is_live():
            self.early_stopping_tracker.update(wait=False)

    def toggle_until_decided(self) -> None:
        self.until_decided = not self.until_decided
        self.early_stopping_tracker = self._create_tracker()
        self.reset_search()

    def _create_tracker(self) -> SettlementTracker:
        # To choose screens, the test must know who wrote each reply. For the notice it must not.
        blinding = Blinding(grader=self.grader, revealed=self.until_decided)
        return SettlementTracker(
            self.store, self.run, blinding=blinding, load_in_background=self._load_in_background
        )

    def _update_tracker(self) -> None:
        """Call this only between screens, so that nothing visible reacts to one pane's grade."""
        if self._is_live():
            self.early_stopping_tracker.invalidate()
        elif self.until_decided or self.early_stopping_tracker.is_loaded:
            self.early_stopping_tracker.update(wait=self.until_decided)


def _has_new_reply(screen: CaseScreen) -> bool:
    """Return whether `screen` has a gradable reply that no earlier repeat of its case has."""
    seen = {result.reply_hash for result in screen.results if result.repeat < screen.repeat}
    return any(slot.gradable and slot.reply_hash not in seen for slot in screen.slots)

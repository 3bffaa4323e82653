"""The queue of two runs' replies, shuffled so that no pane identifies its run or model.

A screen holds both runs' replies to one repeat of one case. They are not paired by model, because
a reply that is graded and named would identify its partner.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from tui_eval.analysis.comparison.verdicts import CasePair
from tui_eval.analysis.grades import list_item_grades
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.grade import Grader, GraderGrades, GradeTarget
from tui_eval.domain.reply import Status
from tui_eval.domain.suite import Run
from tui_eval.domain.text import compute_hash
from tui_eval.grading.queues.base import (
    Cursor,
    EndReason,
    GradeChange,
    GradingQueue,
    ScreenSelection,
)
from tui_eval.grading.screen import CaseScreen, ReplySlot, get_pane_letter, load_screen
from tui_eval.storage import grades
from tui_eval.storage.database import Store


class PairToGrade(NamedTuple):
    old_case: str
    new_case: str
    repeat: int


class ReplySource(NamedTuple):
    """A reply on the screen of its own run."""

    screen: CaseScreen
    slot: ReplySlot


class MergedReply(NamedTuple):
    """The content of one pane. The same text can come from several models, and from both runs."""

    sources: list[ReplySource]
    # When the screen was loaded, in rubric order.
    grades: list[int | None]

    @property
    def hashes(self) -> set[str]:
        return {source.slot.reply_hash for source in self.sources}


class _UndoStep(NamedTuple):
    pair: PairToGrade
    changes: list[GradeChange]


def list_pairs_to_grade(
    old: RunResults,
    new: RunResults,
    *,
    cases: Iterable[CasePair],
    grader: str,
) -> list[PairToGrade]:
    """List the screens on which `grader` has an ungraded reply.

    Edited and unanswered cases are excluded: they do not count, and would identify the runs.
    """
    pairs = []
    queued = set()
    for pair in sorted(cases, key=lambda pair: pair.new.rank):
        rubric = pair.new.rubric
        if pair.is_edited or pair.is_unanswered or not rubric:
            continue
        repeats = set()
        for run_results, case in ((old, pair.old), (new, pair.new)):
            own_grades = run_results.grades_by_grader.get(Grader(grader), {})
            for result in sorted(run_results.results_by_case[case.id], key=attrgetter("repeat")):
                key = (result.reply_hash, rubric)
                if result.status == Status.ERROR or key in queued:
                    continue
                if None in list_item_grades(rubric, result.reply_hash, own_grades):
                    queued.add(key)
                    repeats.add(result.repeat)
        for repeat in sorted(repeats):
            pairs.append(PairToGrade(old_case=pair.old.id, new_case=pair.new.id, repeat=repeat))
    return pairs


class ComparisonQueue(GradingQueue):
    def __init__(
        self,
        store: Store,
        grader: str,
        *,
        old: Run,
        new: Run,
        on_saved: Callable[[set[str]], None],
    ) -> None:
        """`on_saved` receives the hashes of the replies whose grades have changed."""
        super().__init__(store, grader)
        self._old = old
        self._new = new
        self._on_saved = on_saved
        # A stack, with the next screen last.
        self._pending_pairs: list[PairToGrade] = []
        self._undo_steps: list[_UndoStep] = []
        self._pair: PairToGrade | None = None
        # The current screen as the older run has it, and as the newer run has it.
        self.run_screens: list[CaseScreen] = []
        # One for each slot of the current screen.
        self.replies: list[MergedReply] = []

    @property
    def remaining_screen_count(self) -> int:
        return 1 + len(self._pending_pairs)

    def set_pairs(self, pairs: Sequence[PairToGrade]) -> None:
        self._pending_pairs = list(reversed(pairs))

    # Choosing a screen

    def load_next(self) -> ScreenSelection | EndReason:
        while self._pending_pairs:
            screen = self._load_screen(self._pending_pairs.pop())
            if ungraded := self.list_ungraded_items(screen):
                return ScreenSelection(screen=screen, cursor=ungraded[0])
        self._pair = None
        return EndReason.ALL_GRADED

    def load_screen_for_changes(self, changes: Sequence[GradeChange]) -> ScreenSelection:
        assert self._pair
        # The replies that were graded on this screen stay visible, in the same order.
        keep = _collect_hashes(changes)
        for step in takewhile(lambda step: step.pair == self._pair, reversed(self._undo_steps)):
            keep |= _collect_hashes(step.changes)
        screen = self._load_screen(self._pair, keep=keep)
        changed = _collect_hashes(changes)
        pane = next(index for index, reply in enumerate(self.replies) if reply.hashes & changed)
        item = [item.text for item in screen.case.rubric].index(changes[0].target.item)
        return ScreenSelection(screen=screen, cursor=Cursor(pane, item))

    def _load_screen(self, pair: PairToGrade, *, keep: Collection[str] = ()) -> CaseScreen:
        """Make `pair` current, with its ungraded replies and those whose hashes are in `keep`."""
        self.run_screens = [
            load_screen(self.store, self._old, pair.old_case, pair.repeat, self.grader),
            load_screen(self.store, self._new, pair.new_case, pair.repeat, self.grader),
        ]
        self._pair = pair
        replies = sorted(self._load_merged_replies(), key=self._compute_sort_key)
        needed = [
            reply for reply in replies if None in reply.grades or not reply.hashes.isdisjoint(keep)
        ]
        # A single ungraded reply is shown beside the graded ones.
        self.replies = needed if len(needed) > 1 else replies
        newer = self.run_screens[-1]
        slots = [_build_anonymous_slot(reply, index) for index, reply in enumerate(self.replies)]
        own_grades: GraderGrades = {}
        for slot, reply in zip(slots, self.replies, strict=True):
            for item, grade in zip(newer.case.rubric, reply.grades, strict=True):
                if grade is not None:
                    own_grades.setdefault(item.text, {})[slot.reply_hash] = grade
        return replace(newer, slots=slots, own_grades=own_grades, source_run_ids={}, notes=[])

    def _load_merged_replies(self) -> Iterable[MergedReply]:
        rubric = self.run_screens[-1].case.rubric
        by_text: dict[object, MergedReply] = {}
        for screen in self.run_screens:
            # `screen.own_grades` lacks the items of the other run's rubric.
            by_grader = grades.load_grades_by_grader(self.store, screen.run.id, case=screen.case.id)
            own_grades = by_grader.get(Grader(self.grader), {})
            for slot in screen.slots:
                if slot.reply is None or not slot.gradable:
                    continue
                item_grades = list_item_grades(rubric, slot.reply_hash, own_grades)
                key = (slot.reply.transcript.display_text, *item_grades)
                reply = by_text.setdefault(key, MergedReply(sources=[], grades=item_grades))
                reply.sources.append(ReplySource(screen, slot))
        return by_text.values()

    def _compute_sort_key(self, reply: MergedReply) -> str:
        """Return a pseudo-random sort key for `reply` that is stable across undo and restarts."""
        return compute_hash(self._old.seed, self._new.seed, min(reply.hashes))

    # Saving and undo

    def build_changes(self, screen: CaseScreen, cursor: Cursor, grade: int) -> list[GradeChange]:
        """Return one log entry for each distinct reply that the pane at `cursor` stands for."""
        shown = screen.list_grades(screen.slots[cursor.pane].reply_hash)[cursor.item]
        changes = {}
        for source in self.replies[cursor.pane].sources:
            run_id, target = self._build_target(source, cursor.item)
            changes[target.reply_hash] = GradeChange(run_id, target, grade, shown)
        return list(changes.values())

    def _build_target(self, source: ReplySource, item: int) -> tuple[int, GradeTarget]:
        """Return the id of the run in which a grade of `source` is logged, and its target."""
        newer = self.run_screens[-1]
        screen, slot = source
        if screen.case.rubric == newer.case.rubric:
            return screen.run.id, screen.build_target(slot, item)
        # An entry must name an item of its run's rubric, for that run's own undo to find it.
        target = newer.build_target(newer.slots[0], item)
        return newer.run.id, replace(target, reply_hash=slot.reply_hash)

    def save_changes(self, changes: Sequence[GradeChange], *, is_batch: bool = False) -> None:
        recorded_grades = self._record_grades(changes, now=self._clock())
        if changes[0].undoes is None:
            assert self._pair
            undo_changes = [
                change._replace(
                    grade=recorded.previous, displayed_grade=change.grade, undoes=recorded.event_id
                )
                for change, recorded in zip(changes, recorded_grades, strict=True)
            ]
            self._undo_steps.append(_UndoStep(self._pair, undo_changes))
        else:
            undone_pair = self._undo_steps.pop().pair
            if self._pair not in (None, undone_pair):
                self._pending_pairs.append(self._pair)
            self._pair = undone_pair
        self._on_saved(_collect_hashes(changes))

    def list_undo_changes(self) -> list[GradeChange]:
        if not self._undo_steps:
            raise ActionRejectedError("There is nothing to undo in this comparison.")
        return self._undo_steps[-1].changes


def _build_anonymous_slot(reply: MergedReply, index: int) -> ReplySlot:
    letter = get_pane_letter(index)
    return replace(
        reply.sources[0].slot,
        # Panes are keyed by `model`, and here a model can have one pane for each run.
        model=letter,
        letters=(letter,),
        models=tuple(dict.fromkeys(source.slot.model for source in reply.sources)),
        # The count of identical repeats would identify the run that has more of them.
        identical_repeat_count=1,
    )


def _collect_hashes(changes: Iterable[GradeChange]) -> set[str]:
    return {change.target.reply_hash for change in changes}

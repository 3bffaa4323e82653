"""Keep a run's early-stopping test up to date during grading.

The run is loaded once, or taken from the reports' cache. After that, only the cases whose grades
have changed are reloaded.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple, Protocol

from tui_eval.analysis.early_stopping import EarlyStoppingTest, Settlement
from tui_eval.analysis.grades import compute_reply_grade, list_grades_with_rulings_applied
from tui_eval.analysis.observations import (
    Observation,
    ObservedScore,
    average_duplicate_cases,
    build_hidden_observation,
    build_observation,
    group_by_rank,
    mask_reply_keys,
)
from tui_eval.analysis.scores import RunResults, is_ungraded_reply, score_replies
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import Grader, GraderGrades, GradesByGrader
from tui_eval.domain.reply import ReplyResult
from tui_eval.domain.suite import Run
from tui_eval.grading.blinding import Blinding
from tui_eval.process import tuning
from tui_eval.storage import grades, queue, replies, stored_cases
from tui_eval.storage.database import Store
from tui_eval.storage.queue import UngradedReply

# If the grades of more cases than this have changed, as in a merge, the whole run is reloaded.
_MAX_RELOADED_CASES = 50


class _ReplyCounts(NamedTuple):
    """Counts that change whenever a call is made or retried."""

    saved: int
    lost: dict[str, int]


def _count_replies(store: Store, run: Run) -> _ReplyCounts:
    return _ReplyCounts(
        saved=replies.count_replies(store, run.id),
        lost=replies.count_lost(store, run.id),
    )


class _RunSnapshot(NamedTuple):
    reply_counts: _ReplyCounts
    last_entry: int
    cases: list[CaseSummary]
    grades_by_grader: GradesByGrader
    # Each case's id and its results.
    results: Iterable[tuple[str, Iterable[ReplyResult]]]


def _load_snapshot(store: Store, run: Run) -> _RunSnapshot:
    """`results` is lazy, so consume it in the same database snapshot."""
    return _RunSnapshot(
        reply_counts=_count_replies(store, run),
        last_entry=grades.get_last_event_id(store),
        cases=stored_cases.load_case_rows(store, run.id),
        grades_by_grader=grades.load_grades_by_grader(store, run.id),
        results=groupby(replies.iter_results(store, run.id), key=lambda result: result.case),
    )


class CachedRunResults(NamedTuple):
    """The results of a run that the reports have already loaded."""

    run_results: RunResults
    # Called between cases, so that a report which the user is waiting for has priority.
    run_pending_jobs: Callable[[], None]

    def build_snapshot(self) -> _RunSnapshot:
        run_results = self.run_results
        saved = 0
        lost = Counter[str]()
        for results in run_results.results_by_case.values():
            saved += len(results)
            for result in results:
                if result.lost:
                    lost[result.model] += 1
        return _RunSnapshot(
            reply_counts=_ReplyCounts(saved=saved, lost=dict(lost)),
            last_entry=run_results.last_grade_event_id,
            cases=run_results.cases,
            grades_by_grader=run_results.grades_by_grader,
            results=self._iter_results(),
        )

    def _iter_results(self) -> Iterator[tuple[str, list[ReplyResult]]]:
        for case_results in self.run_results.results_by_case.items():
            self.run_pending_jobs()
            yield case_results


class TrackedRun:
    """A run's scores in memory. It can be created on one thread and then used on another."""

    def __init__(
        self,
        store: Store,
        cached: CachedRunResults | None = None,
        *,
        run: Run,
        blinding: Blinding,
    ) -> None:
        """The scores of the cases that `blinding` hides are treated as unknown."""
        self._run = run
        self._blinding = blinding
        self._hidden_observation = build_hidden_observation(run)
        # With `cached`, pending jobs run during the load, and must not see an old snapshot.
        with nullcontext() if cached else store.begin_snapshot():
            snapshot = cached.build_snapshot() if cached else _load_snapshot(store, run)
            self.reply_counts = snapshot.reply_counts
            self._last_entry = snapshot.last_entry
            cases = {case.id: case for case in snapshot.cases}
            grades_by_grader = snapshot.grades_by_grader
            human_grades = list_grades_with_rulings_applied(grades_by_grader)
            observations_by_case = {}
            for case_id, results in snapshot.results:
                case = cases[case_id]
                observations_by_case[case_id] = self._build_observation(
                    case,
                    list(results),
                    grades_by_grader=grades_by_grader,
                    human_grades=human_grades,
                )

        self._cases = group_by_rank(cases.values())
        self._index_by_rank = {}
        by_index = []
        for index, duplicates in enumerate(self._cases):
            for case in duplicates:
                self._index_by_rank[case.rank] = index
                if case.id not in observations_by_case:
                    observations_by_case[case.id] = self._build_observation(
                        case, [], grades_by_grader=grades_by_grader, human_grades=human_grades
                    )
            by_index.append(
                _combine_duplicates([observations_by_case[case.id] for case in duplicates])
            )
        self._stopping_tests = [
            EarlyStoppingTest(run, observations) for observations in zip(*by_index, strict=True)
        ]
        self.settlement = self._compute_settlement()
        # A cache by case index, because every key iterates over the skipped cases again.
        self._ungraded: dict[int, list[UngradedReply]] = {}

    def apply_new_grades(self, store: Store) -> bool:
        """Apply the grades saved since the last call. Return False if too many have changed."""
        last_entry = grades.get_last_event_id(store)
        ranks = queue.list_changed_ranks(store, run_id=self._run.id, since_entry=self._last_entry)
        changed = {self._index_by_rank[rank] for rank in ranks}
        if len(changed) > _MAX_RELOADED_CASES:
            return False
        for index in changed:
            duplicates = self._cases[index]
            parts = [self._rebuild_observation(store, case) for case in duplicates]
            for stopping_test, observation in zip(
                self._stopping_tests, _combine_duplicates(parts), strict=True
            ):
                stopping_test.regrade(index, observation.scores)
            self._ungraded.pop(index, None)
        self._last_entry = last_entry
        self.settlement = self._compute_settlement()
        return True

    def _compute_settlement(self) -> Settlement:
        """Return the settlement of the visible cases, with picks only if the whole run has picks.

        Exports show the whole run, and the two must agree.
        """
        visible, *others = self._stopping_tests
        settlement = visible.compute_settlement()
        if settlement.picks and not all(
            stopping_test.compute_settlement().picks for stopping_test in others
        ):
            return replace(settlement, picks=())
        return settlement

    def iter_required(self, store: Store) -> Iterator[UngradedReply]:
        """Yield the replies whose grades could settle the run, in case order."""
        settlement = self.settlement
        for index in self._stopping_tests[0].iter_required(settlement):
            if index not in self._ungraded:
                self._ungraded[index] = self._load_ungraded(store, self._cases[index])
            for reply in self._ungraded[index]:
                if settlement.needs_grades(reply.model):
                    yield reply

    def _load_ungraded(
        self, store: Store, duplicates: Sequence[CaseSummary]
    ) -> list[UngradedReply]:
        ungraded_replies = []
        for case in duplicates:
            if not case.rubric:
                continue
            results, grades_by_grader = self._load_case(store, case)
            scored = score_replies(
                results, case.rubric, list_grades_with_rulings_applied(grades_by_grader)
            )
            own_grades = grades_by_grader.get(Grader(self._blinding.grader), {})
            for reply in filter(is_ungraded_reply, scored):
                if (
                    compute_reply_grade(case.rubric, reply.result.reply_hash, own_grades)
                    is not None
                ):
                    continue
                ungraded = UngradedReply(
                    repeat=reply.result.repeat,
                    rank=case.rank,
                    model=reply.result.model,
                    reply_hash=reply.result.reply_hash,
                )
                ungraded_replies.append(ungraded)
        return sorted(ungraded_replies)

    def _load_case(
        self, store: Store, case: CaseSummary
    ) -> tuple[list[ReplyResult], GradesByGrader]:
        grades_by_grader = grades.load_grades_by_grader(store, run_id=self._run.id, case=case.id)
        results = replies.iter_results(store, run_id=self._run.id, case=case.id)
        return list(results), grades_by_grader

    def _rebuild_observation(self, store: Store, case: CaseSummary) -> tuple[Observation, ...]:
        results, grades_by_grader = self._load_case(store, case)
        return self._build_observation(
            case,
            results,
            grades_by_grader=grades_by_grader,
            human_grades=list_grades_with_rulings_applied(grades_by_grader),
        )

    def _build_observation(
        self,
        case: CaseSummary,
        results: list[ReplyResult],
        *,
        grades_by_grader: GradesByGrader,
        human_grades: list[GraderGrades],
    ) -> tuple[Observation, ...]:
        """Return the observation visible to the grader and then, if blind, the actual one."""
        run = self._run
        scored = score_replies(results, case.rubric, human_grades)
        observation = _intern_observation(build_observation(run, case, scored))
        if self._blinding.revealed:
            return (observation,)
        if self._blinding.should_hide_case(run, case, results=results, grades=grades_by_grader):
            return self._hidden_observation, observation
        # The e-processes must know from the start which cases they skip.
        return _intern_observation(mask_reply_keys(observation, run=run)), observation


def _combine_duplicates(duplicates: Sequence[tuple[Observation, ...]]) -> tuple[Observation, ...]:
    if len(duplicates) == 1:
        return duplicates[0]
    return tuple(average_duplicate_cases(parts) for parts in zip(*duplicates, strict=True))


def _intern_observation(observation: Observation) -> Observation:
    return _get_interned(tuple(observation.scores), has_rubric=observation.has_rubric)


# Without reply hashes, the cases of a large run have only a few distinct sets of scores.
@lru_cache(maxsize=1024)
def _get_interned(scores: tuple[ObservedScore, ...], *, has_rubric: bool) -> Observation:
    return Observation(has_rubric, scores)


class LoadTrackedRun(Protocol):
    def __call__(self, store: Store, cached: CachedRunResults | None = None) -> TrackedRun: ...


# Starts a load, possibly on another thread and with another connection.
BackgroundLoader = Callable[[LoadTrackedRun], Future[TrackedRun]]


class SettlementTracker:
    def __init__(
        self,
        store: Store,
        run: Run,
        *,
        blinding: Blinding,
        load_in_background: BackgroundLoader | None,
    ) -> None:
        self._blinding = blinding
        self._store = store
        self._run = run
        self._load_in_background = load_in_background
        self._can_settle = len(run.models) > 1 and queue.has_rubric(store, run.id)
        self._tracked: TrackedRun | None = None
        self._loading: Future[TrackedRun] | None = None
        # The change counter of other connections when the replies were last counted.
        self._counted_change_mark: int | None = None

    @property
    def settlement(self) -> Settlement | None:
        """The settlement at the last `update`, or None if the run is not loaded."""
        return self._tracked.settlement if self._tracked else None

    @property
    def is_settled(self) -> bool:
        return self.settlement is not None and bool(self.settlement.picks)

    @property
    def is_loaded(self) -> bool:
        return self._tracked is not None or not self._can_settle

    def iter_required(self) -> Iterator[UngradedReply]:
        if self._tracked:
            yield from self._tracked.iter_required(self._store)

    def invalidate(self) -> None:
        """Discard the loaded run. While calls are being made, it is soon stale."""
        self._tracked = None
        self._loading = None

    def update(self, *, wait: bool) -> None:
        """Apply what has changed. Unless `wait` is set, a full reload runs in the background."""
        if not self._can_settle:
            return
        if self._loading is None and not self._apply_changes():
            self._start_loading(wait=wait)
        loading = self._loading
        if loading and (wait or loading.done()):
            self._loading = None
            self._tracked = loading.result()
            # Apply the grades that were saved during the load.
            if not self._apply_changes():
                self._start_loading(wait=wait)

    def _apply_changes(self) -> bool:
        """Return False if the whole run must be reloaded."""
        if self._tracked is None:
            return False
        # Counting is slow, and only another connection saves replies.
        mark = self._store.get_change_counters().by_others
        if mark != self._counted_change_mark:
            if self._tracked.reply_counts != _count_replies(self._store, self._run):
                return False
            self._counted_change_mark = mark
        return self._tracked.apply_new_grades(self._store)

    def _start_loading(self, *, wait: bool) -> None:
        self._tracked = None
        self._counted_change_mark = None
        load = partial(TrackedRun, run=self._run, blinding=self._blinding)
        if self._load_in_background and not wait:
            self._loading = self._load_in_background(load)
            return
        with tuning.garbage_collection_paused():
            self._tracked = load(self._store)

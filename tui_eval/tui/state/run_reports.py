"""The reports that read an entire run. Each getter returns None until its first load completes."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from tui_eval.domain.grade import Grader
from tui_eval.domain.suite import Run
from tui_eval.grading.blinding import Blinding
from tui_eval.grading.progress import GradeCount, count_grades
from tui_eval.grading.settlement import CachedRunResults, LoadTrackedRun, TrackedRun
from tui_eval.process import tuning
from tui_eval.reports.comparison.report import RunComparison, load_comparison
from tui_eval.reports.decision.breakdown import Breakdown
from tui_eval.reports.decision.caveats import format_hidden_notice
from tui_eval.reports.decision.measures import SCORE
from tui_eval.reports.decision.page import DecisionPage, build_decision_page, build_tabs
from tui_eval.reports.decision.slices import format_slice_headline
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.failures import FailureFilter, FailureList, Failures, build_failure_list
from tui_eval.reports.history import (
    GateResult,
    HistoryEntry,
    PreloadedRun,
    build_runs_section,
    explain_missing_gate,
    find_baselines,
    load_history,
)
from tui_eval.reports.judge import JudgeReport, load_judge_report
from tui_eval.reports.load import load_table
from tui_eval.reports.notes import NoteList, build_note_list
from tui_eval.reports.sections import Section
from tui_eval.storage import judges, runs
from tui_eval.storage.database import Store
from tui_eval.storage.search import find_replies_with_text
from tui_eval.tui.state.gate_results import GateResults
from tui_eval.tui.state.loader import MAX_SYNC_LOAD_REPLIES, Load, LoadedValue, Loader

# A run with more replies is loaded only when a view needs it, to save memory.
_MAX_PREFETCH_REPLIES = 120_000
# With more replies, the stale decision is discarded before the new one is loaded, to save memory.
_MAX_STALE_DECISION_REPLIES = 30_000


class _SharedTable:
    """A run's table and its blinded versions, shared so that each metric is computed only once."""

    def __init__(self, unblinded: DecisionTable) -> None:
        self.unblinded = unblinded
        # The same replies and grades without the cached metrics, for a report that may outlive
        # them.
        self.without_metrics = replace(unblinded, run_results=replace(unblinded.run_results))
        # Keyed by `Blinding.revealed`. The grader never changes.
        self._visible: dict[bool, DecisionTable] = {}

    def filter_visible(self, blinding: Blinding) -> DecisionTable:
        if blinding.revealed not in self._visible:
            self._visible[blinding.revealed] = self.unblinded.filter_visible(blinding)
        return self._visible[blinding.revealed]


@dataclass(frozen=True, kw_only=True)
class DecisionReport:
    # The unblinded table, for copying.
    unblinded_table: DecisionTable
    table: DecisionTable
    page: DecisionPage
    # A notice of what is hidden from the grader, or "".
    hidden_notice: str
    has_only_failures_left: bool
    sections_by_tab: dict[str, list[Section]]
    breakdown: LoadedValue["BreakdownReport"]


@dataclass(frozen=True, kw_only=True)
class BreakdownReport:
    """One measure, by group or by a metadata field."""

    breakdown: Breakdown
    measure_name: str
    measure_names: list[str]
    section: Section
    # For a metadata field: whether the ranking reverses on any of its values.
    headline: str


@dataclass(frozen=True, kw_only=True)
class SuiteHistory:
    # Oldest first.
    entries: list[HistoryEntry]
    runs: Section
    # For a narrow terminal.
    runs_without_time: Section
    # By model.
    baselines: dict[str, HistoryEntry]
    has_hidden_cases: bool
    reply_count: int
    # The database's version when the history was requested.
    version: tuple[int, int]


class RunReports:
    def __init__(
        self,
        store: Store,
        loader: Loader,
        *,
        run: Run,
        grader: str,
        has_previous_run: bool = False,
    ) -> None:
        self._store = store
        self._loader = loader
        self._run = run
        self._grader = grader
        self._reply_count = run.planned_reply_count
        # Views form reference cycles, so those of the previous run still reference its table.
        self._must_collect_garbage = has_previous_run and self._reply_count > MAX_SYNC_LOAD_REPLIES
        self._external_write_version = store.get_change_counters()[0]
        # At most one entry: the latest table, keyed by `version`. The reports share it because it
        # is large.
        self._tables: dict[tuple[int, int], _SharedTable] = {}
        self._count_version = 0
        self._is_count_hidden: Callable[[], bool] = lambda: False
        self._suite_sizes: dict[object, int] = {}
        self._grade_count = LoadedValue[GradeCount](loader)
        self._decision = LoadedValue[DecisionReport](loader)
        self._own_writes_at_decision = 0
        self._failures = LoadedValue[FailureList](loader)
        self._notes = LoadedValue[NoteList](loader)
        self._has_judge_grades = LoadedValue[bool](loader)
        self._judge_report = LoadedValue[JudgeReport](loader)
        self._history = LoadedValue[SuiteHistory](loader)
        self._gate_results = GateResults(loader)
        self._comparison = LoadedValue[RunComparison](loader)

    def detect_external_writes(self) -> bool:
        """Return whether another connection has written.

        Reports are not reloaded for that until this is called.
        """
        before = self._external_write_version
        self._external_write_version = self._store.get_change_counters()[0]
        return self._external_write_version != before

    @property
    def version(self) -> tuple[int, int]:
        own_writes = self._store.get_change_counters()[1]
        return self._external_write_version, own_writes

    @property
    def _should_prefetch(self) -> bool:
        return MAX_SYNC_LOAD_REPLIES < self._reply_count <= _MAX_PREFETCH_REPLIES

    def load_tracked_run(self, load: LoadTrackedRun) -> Future[TrackedRun]:
        """Submit `load`, with the cached run results if they are prefetched and current."""
        is_current = self._store.get_change_counters()[0] == self._external_write_version
        if not self._should_prefetch or not is_current:
            return self._loader.submit(load, reply_count=self._reply_count)
        get_table = self._build_table_loader()

        def load_from_cache(store: Store) -> TrackedRun:
            run_results = get_table(store).unblinded.run_results
            return load(
                store, CachedRunResults(run_results, run_pending_jobs=self._loader.run_pending_jobs)
            )

        return self._loader.submit(load_from_cache, reply_count=self._reply_count)

    def prefetch_table(self) -> None:
        """Load the table before it is needed.

        Reading the replies takes half of the time to show it.
        """
        if self._should_prefetch and not self._tables:
            self._loader.submit(self._build_table_loader(), reply_count=self._reply_count)

    def _build_table_loader(self) -> Load[_SharedTable]:
        version = self.version
        external_write_version = self._external_write_version

        def load(store: Store) -> _SharedTable:
            if self._must_collect_garbage:
                self._must_collect_garbage = False
                tuning.collect_frozen_garbage()
            if version not in self._tables:
                same_replies = self._find_table_with_same_replies(external_write_version)
                self._tables.clear()
                table = load_table(store, self._run, same_replies)
                self._tables[version] = _SharedTable(table)
            return self._tables[version]

        return load

    def _find_table_with_same_replies(self, external_write_version: int) -> DecisionTable | None:
        """Return a cached table whose replies are current.

        Only another connection can change replies.
        """
        for (cached_write_version, _), shared in self._tables.items():
            table = shared.unblinded
            if (
                cached_write_version == external_write_version
                and table.run.label == self._run.label
            ):
                return table
        return None

    def get_grade_count(self) -> GradeCount | None:
        def load(store: Store) -> GradeCount:
            return count_grades(store, self._run.id, self._grader)

        if self._is_count_hidden():
            return None
        key = (self._external_write_version, self._count_version)
        return self._grade_count.get(load, key=key, reply_count=self._reply_count)

    def hide_count_while(self, condition: Callable[[], bool]) -> None:
        self._is_count_hidden = condition

    def invalidate_grade_count(self) -> None:
        """Recount after grades were saved outside the open run's own session."""
        self._count_version += 1

    def set_label(self, label: str) -> None:
        self._run = replace(self._run, label=label)

    def get_decision(self, blinding: Blinding) -> DecisionReport | None:
        get_table = self._build_table_loader()

        def load(store: Store) -> DecisionReport:
            shared = get_table(store)
            table = shared.filter_visible(blinding)
            page = build_decision_page(table)
            results = table.run_results
            is_filtered = table is not shared.unblinded
            return DecisionReport(
                unblinded_table=shared.unblinded,
                table=table,
                page=replace(
                    page, heat_map=page.heat_map and page.heat_map.precompute_first_rows()
                ),
                hidden_notice=format_hidden_notice(results) if results.hidden_cases else "",
                has_only_failures_left=is_filtered
                and blinding.has_only_failures_left(shared.unblinded.run_results),
                sections_by_tab={
                    title: [section.precompute_first_rows() for section in sections]
                    for title, sections in build_tabs(table, page.by_group)
                },
                breakdown=LoadedValue(self._loader),
            )

        version = self.version
        own_writes = version[1]
        if (
            own_writes != self._own_writes_at_decision
            and self._reply_count > _MAX_STALE_DECISION_REPLIES
        ):
            self._decision = LoadedValue(self._loader)
        self._own_writes_at_decision = own_writes
        key = (version, blinding)
        return self._decision.get(load, key=key, reply_count=self._reply_count)

    def get_breakdown(
        self, report: DecisionReport, field: str | None, measure_name: str
    ) -> BreakdownReport | None:
        """The measure is the first if no model has a value for `measure_name`."""
        last = report.breakdown.value

        def load(_: Store) -> BreakdownReport:
            if last and last.breakdown.field == field:
                breakdown = last.breakdown
            else:
                breakdown = (
                    report.page.by_group if field is None else Breakdown(report.table, field)
                )
            measures = {measure.name: measure for measure in breakdown.measures or [SCORE]}
            measure = measures.get(measure_name, next(iter(measures.values())))
            return BreakdownReport(
                breakdown=breakdown,
                measure_name=measure.name,
                measure_names=list(measures),
                section=breakdown.build_section(measure).precompute_first_rows(),
                headline="" if field is None else format_slice_headline(report.table, field),
            )

        return report.breakdown.get(load, key=(field, measure_name), reply_count=self._reply_count)

    @property
    def is_decision_loading(self) -> bool:
        return self._decision.is_loading

    def get_failures(self, blinding: Blinding, failure_filter: FailureFilter) -> FailureList | None:
        get_table = self._build_table_loader()
        last = self._failures.value

        def load(store: Store) -> FailureList:
            shared = get_table(store)
            table = shared.without_metrics
            visible = shared.filter_visible(blinding)
            if last and last.failures.table is table and last.failures.blinding == blinding:
                # Only the filter has changed, so the failures computed from the table are still
                # valid.
                failures = last.failures
            else:
                hidden = {case.id for case in visible.run_results.hidden_cases}
                failures = Failures(table=table, blinding=blinding, hidden_cases=hidden)
            only_own_notes = not blinding.revealed and blinding.should_hide_other_graders(
                table.run_results
            )
            notes_by = self._grader if only_own_notes else None
            search = partial(find_replies_with_text, store, self._run.id, notes_by)
            return build_failure_list(failures, failure_filter, search, visible=visible)

        key = (self.version, blinding, failure_filter)
        return self._failures.get(load, key=key, reply_count=self._reply_count)

    @property
    def are_failures_loading(self) -> bool:
        return self._failures.is_loading

    def get_notes(self, blinding: Blinding) -> NoteList | None:
        get_table = self._build_table_loader()

        def load(store: Store) -> NoteList:
            shared = get_table(store)
            return build_note_list(shared.unblinded, shared.filter_visible(blinding), blinding)

        notes = self._notes.get(load, key=(self.version, blinding), reply_count=self._reply_count)
        # While a large run loads, the cached list may still be a revealed one.
        return notes if notes and notes.blinding == blinding else None

    @property
    def are_notes_loading(self) -> bool:
        return self._notes.is_loading

    def has_judge(self) -> bool:
        """Return whether the suite has a judge, or the run has a judge's grades."""
        if self._run.settings.judge or self._has_judge_grades.value:
            return True
        load = partial(judges.has_judge_grades, run_id=self._run.id)
        key = self._external_write_version
        return bool(self._has_judge_grades.get(load, key=key, reply_count=self._reply_count))

    def get_judge_report(self, blinding: Blinding, judge: Grader | None) -> JudgeReport | None:
        get_table = self._build_table_loader()

        def load(store: Store) -> JudgeReport:
            visible = get_table(store).filter_visible(blinding)
            return load_judge_report(store, visible.run_results, judge)

        key = (self.version, blinding, judge)
        return self._judge_report.get(load, key=key, reply_count=self._reply_count)

    def get_history(self, suite: str, blinding: Blinding) -> SuiteHistory | None:
        key = (self.version, suite)
        if key not in self._suite_sizes:
            self._suite_sizes = {key: runs.count_suite_replies(self._store, suite)}
        reply_count = self._suite_sizes[key]
        get_table = self._build_table_loader()

        def load(store: Store) -> SuiteHistory:
            preloaded_run = None
            if suite == self._run.suite:
                shared = get_table(store)
                preloaded_run = PreloadedRun(
                    cases=shared.unblinded.run_results.cases,
                    visible=shared.filter_visible(blinding).run_results,
                )
            entries = load_history(store, suite, preloaded_run, blinding)
            return SuiteHistory(
                entries=entries,
                runs=build_runs_section(entries),
                runs_without_time=build_runs_section(entries, with_time=False),
                baselines=find_baselines(entries),
                has_hidden_cases=any(entry.has_hidden_cases for entry in entries),
                reply_count=reply_count,
                version=key[0],
            )

        return self._history.get(load, key=(key, blinding), reply_count=reply_count)

    def get_gate_results(
        self, history: SuiteHistory, entries: Iterable[HistoryEntry]
    ) -> Mapping[int, GateResult]:
        """Return the results that have loaded and may be shown, by run id."""
        gated_runs = (
            entry.run for entry in entries if not explain_missing_gate(entry, history.baselines)
        )
        return self._gate_results.get(
            gated_runs, key=history.version, suite_reply_count=history.reply_count
        )

    def invalidate_history(self) -> None:
        """Discard the cached history, after a change that makes it incorrect and not just stale."""
        self._history = LoadedValue(self._loader)

    def get_comparison(self, old: Run, new: Run, blinding: Blinding) -> RunComparison | None:
        load = partial(load_comparison, old=old, new=new, blinding=blinding)
        size = old.planned_reply_count + new.planned_reply_count
        return self._comparison.get(load, key=(self.version, blinding), reply_count=size)

    def invalidate_comparison(self) -> None:
        self._comparison = LoadedValue(self._loader)

"""The gate's findings for each model of a run: its change, rule violations and changed settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from heapq import nsmallest
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from tui_eval.analysis.agreement import (
    has_varied_grades,
    is_no_better_than_chance,
    pair_judge_with_people,
)
from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.comparison.case_scores import CaseScorer, ModelRun, find_judges
from tui_eval.analysis.comparison.cases import CaseStatus
from tui_eval.analysis.comparison.pairing import pair_cases
from tui_eval.analysis.gate.evaluation import ModelChange, measure_change
from tui_eval.analysis.gate.rules import RuleViolation, list_rule_violations
from tui_eval.analysis.gate.status import GateStatus
from tui_eval.analysis.grades import merge_grades
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.grade import Grader, GradesByGrader
from tui_eval.domain.reply import Reply, Status
from tui_eval.domain.suite import Run
from tui_eval.reports.comparison import suite_changes
from tui_eval.reports.comparison.suite_changes import SuiteChange
from tui_eval.reports.gate.baselines import Baseline, Baselines
from tui_eval.reports.gate.fresh_runs import iter_gateable_runs
from tui_eval.reports.load import load_results
from tui_eval.storage import grades, replies
from tui_eval.storage.database import Store
from tui_eval.suite.diff import diff_runs

_MAX_TRANSCRIPT_COUNT = 3
_MAX_SEARCHED_CASE_COUNT = 20


class ChangeSinceRun(NamedTuple):
    run_id: int
    change: ScoreBounds


@dataclass(frozen=True, kw_only=True)
class GateJudging:
    """The result of calling the judge for a gate. Only that configuration's grades count."""

    grader: Grader
    is_down: bool
    warnings: Sequence[str]


class GateJudge(NamedTuple):
    """One configuration of the judge that the suite names."""

    grader: Grader
    # A person's grade and the judge's, for each item of the suite's rubrics that both graded.
    grade_pairs: list[tuple[int, int]]
    # Another version that is no better than chance, if this one is not yet tested as well.
    failed_version: Grader | None = None
    # Whether it gave 0 to every reply of both runs, so that it could show no regression.
    gave_only_zeros: bool = False

    @property
    def is_unreliable(self) -> bool:
        return (
            self.gave_only_zeros
            or bool(self.failed_version)
            or is_no_better_than_chance(self.grade_pairs)
        )


@dataclass(frozen=True, kw_only=True)
class Finding:
    model: str
    baseline: Baseline | None
    change: ModelChange
    # The certain violations come first.
    violations: list[RuleViolation] = field(default_factory=list)
    changed_settings: list[SuiteChange] = field(default_factory=list)
    # The changes to the suite since its baseline.
    edits: list[SuiteChange] = field(default_factory=list)
    since_previous: ChangeSinceRun | None = None
    judges: Sequence[GateJudge] = ()
    truncated_count: int = 0
    # Replies of several steps that failed a check, in the cases that decreased most.
    failed_transcripts: Sequence[Reply] = ()

    @property
    def status(self) -> GateStatus:
        """A certain rule violation is a regression, even if the change is inconclusive."""
        if not self.violations:
            return self.change.status
        rule_status = self.violations[0].status
        if rule_status == GateStatus.REGRESSION or self.change.status.passes:
            return rule_status
        return self.change.status


class _ScorerCache:
    """Caches one scorer for each run that the current run is compared with."""

    def __init__(self, store: Store, current: RunResults, *, judge_name: str) -> None:
        self._store = store
        self._judge_name = judge_name
        self._current = current
        # Keyed by object identity, since a run from a file may have the id of a stored run.
        self._scorers: dict[tuple[int, bool], CaseScorer] = {}
        self._judges: dict[int, list[GateJudge]] = {}

    def get_scorer(self, old: ModelRun | None, *, reliable_only: bool = False) -> CaseScorer:
        """Return a scorer with the grades of both runs. The current run's take precedence."""
        old_run = old.run_results if old else self._current
        key = (id(old_run), reliable_only)
        if key not in self._scorers:
            judges = [
                judge.grader
                for judge in self.get_judges(old)
                if not (reliable_only and judge.is_unreliable)
            ]
            self._scorers[key] = CaseScorer([old_run, self._current], judges)
        return self._scorers[key]

    def get_judges(self, old: ModelRun | None) -> list[GateJudge]:
        old_run = old.run_results if old else self._current
        if id(old_run) not in self._judges:
            self._judges[id(old_run)] = self._load_judges([old_run, self._current])
        return self._judges[id(old_run)]

    def _load_judges(self, runs: Sequence[RunResults]) -> list[GateJudge]:
        """Load the judges, using people's grades from every run of the database to assess them."""
        graders = find_judges(runs, self._judge_name)
        if not graders:
            return []
        sources = [run_results.grades_by_grader for run_results in runs]
        by_grader = merge_grades([grades.load_grades_shared_with_judges(self._store), *sources])
        items = {item.text for case in self._current.cases for item in case.rubric}
        judges = []
        for grader in graders:
            pairs = pair_judge_with_people(grader, by_grader, items)
            failed_versions = (
                other
                for other in by_grader
                if other != grader
                and (other.kind, other.base_name) == (grader.kind, grader.base_name)
                and is_no_better_than_chance(pair_judge_with_people(other, by_grader, items))
            )
            failed_version = None if has_varied_grades(pairs) else next(failed_versions, None)
            given = _collect_grade_values(grader, sources)
            judges.append(GateJudge(grader, pairs, failed_version, gave_only_zeros=given == {0}))
        return judges


def _collect_grade_values(grader: Grader, sources: Sequence[GradesByGrader]) -> set[int]:
    by_reply = (by_reply for source in sources for by_reply in source.get(grader, {}).values())
    return {grade for item_grades in by_reply for grade in item_grades.values()}


def find_changes(
    store: Store,
    run_results: RunResults,
    *,
    baselines: Baselines,
    judging: GateJudging | None = None,
) -> list[Finding]:
    run = run_results.run
    previous = _find_previous_run(store, run, baselines=baselines)
    judge_name = judging.grader.name if judging else run.settings.gate.judge
    scorers = _ScorerCache(store, run_results, judge_name=judge_name)
    findings = []
    for model in run.model_names:
        if model != baselines.model:
            current = ModelRun(run_results, model)
            finding = _build_finding(
                current, baselines=baselines, previous=previous, scorers=scorers
            )
            if judging and judging.is_down:
                finding = _with_judge_down(finding)
            failures = islice(_iter_failed_transcripts(store, run, finding), _MAX_TRANSCRIPT_COUNT)
            findings.append(replace(finding, failed_transcripts=list(failures)))

    for model, baseline in baselines.by_model.items():
        if model not in run.model_names:
            reason = f"a model that has a baseline is not in this run: {model}"
            missing_model_change = ModelChange(status=GateStatus.MODEL_GONE, reason=reason)
            findings.append(Finding(model=model, baseline=baseline, change=missing_model_change))
    edits = _find_suite_changes(store, run_results, baselines=baselines)
    return [
        replace(finding, edits=edits.get(finding.baseline.label, []))
        if finding.baseline
        else finding
        for finding in findings
    ]


def _with_judge_down(finding: Finding) -> Finding:
    """Withhold a pass. A regression that is certain without the missing grades stands."""
    if not finding.status.passes and finding.status != GateStatus.NEEDS_GRADING:
        return finding
    reason = "the judge's calls failed, or were not made"
    change = replace(finding.change, status=GateStatus.JUDGE_DOWN, reason=reason)
    return replace(finding, change=change)


def _iter_failed_transcripts(store: Store, run: Run, finding: Finding) -> Iterator[Reply]:
    """Yield at most one reply for each case."""
    comparison = finding.change.comparison
    if comparison is None or finding.status.passes:
        return
    decreased = [case for case in comparison.cases if case.direction is CaseStatus.WORSE]
    for case in nsmallest(_MAX_SEARCHED_CASE_COUNT, decreased, key=attrgetter("known_difference")):
        failures = [
            reply
            for reply in replies.iter_replies(store, run.id, case=case.new.id)
            if reply.model == finding.model and reply.outcome.status is Status.FAIL
        ]
        yield from [reply for reply in failures if not reply.transcript.is_single_call][:1]


def _find_previous_run(store: Store, run: Run, *, baselines: Baselines) -> RunResults | None:
    earlier = (other for other in iter_gateable_runs(store, run.suite) if other.id < run.id)
    previous = next(earlier, None)
    if previous is None:
        return None
    for already_loaded in baselines.runs:
        if already_loaded.run == previous:
            return already_loaded
    return load_results(store, previous)


def _build_finding(
    current: ModelRun,
    *,
    baselines: Baselines,
    previous: RunResults | None,
    scorers: _ScorerCache,
) -> Finding:
    baseline = baselines.by_model.get(current.model)
    old = baseline.model_run if baseline else None
    finding = _evaluate_model(current, baseline, scorers.get_scorer(old))
    judges = scorers.get_judges(old)
    if finding.status.passes and any(judge.is_unreliable for judge in judges):
        # An unreliable judge may still show a regression, but a pass must hold without it.
        finding = _evaluate_model(current, baseline, scorers.get_scorer(old, reliable_only=True))
        if finding.status == GateStatus.NEEDS_GRADING:
            reason = "it would pass only by the grades of a judge that does no better than chance"
            unreliable = replace(finding.change, status=GateStatus.UNRELIABLE_JUDGE, reason=reason)
            finding = replace(finding, change=unreliable)

    change = finding.change
    if change.status != GateStatus.REGRESSION and baselines.is_own_baseline(current):
        reason = "the baseline holds this run's own replies, so comparing them shows nothing"
        change = replace(change, status=GateStatus.SAME_RUN, reason=reason)

    since_previous = None
    if previous and current.model in previous.run.model_names:
        previous_change = change
        if old is None or old.run_results is not previous:
            earlier = ModelRun(previous, current.model)
            previous_change = measure_change(earlier, current, scorers.get_scorer(earlier))
        if previous_change.comparison:
            since_previous = ChangeSinceRun(
                run_id=previous.run.id, change=previous_change.comparison.change
            )
    changed_settings = []
    if old:
        diff = diff_runs(old.run, current.run, model_pairs=[(old.model, current.model)])
        changed_settings = suite_changes.list_model_changes(
            diff, with_default_system=not _has_other_stored_runs(baselines)
        )
    return replace(
        finding,
        change=change,
        changed_settings=changed_settings,
        since_previous=since_previous,
        judges=judges,
        truncated_count=current.truncated_count,
    )


def _evaluate_model(current: ModelRun, baseline: Baseline | None, scorer: CaseScorer) -> Finding:
    old = baseline.model_run if baseline else None
    return Finding(
        model=current.model,
        baseline=baseline,
        change=measure_change(old, current, scorer),
        violations=list_rule_violations(current, scorer),
    )


def _has_other_stored_runs(baselines: Baselines) -> bool:
    return baselines.file is None and not baselines.model


def _find_suite_changes(
    store: Store,
    run_results: RunResults,
    *,
    baselines: Baselines,
) -> dict[str, list[SuiteChange]]:
    """Return the suite's changes by baseline label.

    A file baseline has no stored cases to compare.
    """
    if not _has_other_stored_runs(baselines):
        return {}
    changes_by_label = {}
    for model_run, label in baselines.by_model.values():
        old = model_run.run_results
        if label in changes_by_label or old is run_results:
            continue
        pairing = pair_cases(old=old.cases, new=run_results.cases)
        diff = suite_changes.load_suite_diff(store, pairing, old=old.run, new=run_results.run)
        changes_by_label[label] = suite_changes.list_suite_changes(diff)
    return changes_by_label

"""Find a run's failures, filter them, and group them by cause."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from tui_eval.analysis.grades import compute_reply_grade, list_item_grades
from tui_eval.analysis.scores import RunResults, needs_grade
from tui_eval.analysis.slices import Slice
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import Grader, GraderGrades
from tui_eval.domain.reply import ReplyResult, Status
from tui_eval.grading.blinding import Blinding
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.selection import ReplySelection, get_cause, select_replies

# Causes of the failures that no check reported.
GRADED_0 = "graded 0"
NOTED = "noted"
TO_CONFIRM = "to confirm: g grades it"

# Returns the case, model and repeat of each reply that contains the search text.
SearchReplies = Callable[[str], Collection[tuple[str, str, int]]]


class FailurePattern(StrEnum):
    """The values of `FailureFilter.only`."""

    MODELS_DISAGREE = "models disagree"
    ALL_FAIL = "all fail"
    REPEATS_DIFFER = "repeats differ"
    GRADERS_DIFFER = "graders differ"
    JUDGE_DIFFERS = "judge differs"
    JUDGE_ZEROS = "judge's zeros"


class Failure(NamedTuple):
    cause: str
    case: CaseSummary
    result: ReplyResult
    # The number of the model's repeats that failed with this exact text.
    identical_repeat_count: int = 1

    @property
    def key(self) -> tuple[str, ...]:
        """Equal for identical repeats."""
        return self.cause, self.case.id, self.result.model, self.result.reply_hash


def _deduplicate_failures(failures: list[Failure]) -> list[Failure]:
    """Merge identical repeats into one failure each, and count them in `identical_repeat_count`."""
    by_key: dict[tuple[str, ...], Failure] = {}
    for failure in failures:
        key = failure.key
        first = by_key.get(key)
        by_key[key] = (
            first._replace(identical_repeat_count=first.identical_repeat_count + 1)
            if first
            else failure
        )
    return list(by_key.values())


@dataclass(frozen=True, kw_only=True)
class FailureFilter:
    """An empty field matches everything."""

    only: str = ""
    model: str = ""
    group: str = ""
    cause: str = ""
    tag: str = ""
    text: str = ""
    # At most one per metadata field.
    slices: tuple[Slice, ...] = ()
    # If set, list the replies behind a cell of the decision table instead of the failures.
    selection: ReplySelection | None = None


@dataclass(slots=True)
class _CaseOutcomes:
    """The models with a failing reply to a case, and those with a passing one.

    The sets can overlap.
    """

    failing: set[str] = field(default_factory=set)
    passing: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Failures:
    table: DecisionTable
    blinding: Blinding
    # The ids of the cases that `blinding` hides.
    hidden_cases: set[str]

    @property
    def _run_results(self) -> RunResults:
        return self.table.run_results

    # Visibility

    @cached_property
    def _hides_other_graders(self) -> bool:
        return self.blinding.should_hide_other_graders(self._run_results)

    def is_blind(self, case: CaseSummary) -> bool:
        """Return whether the models of `case`'s replies are hidden."""
        return case.id in self.hidden_cases

    def can_show_other_graders(self, case: CaseSummary) -> bool:
        """Return whether other people's grades of `case` may be shown."""
        return not (self._hides_other_graders and self.is_blind(case))

    @property
    def _own_grades(self) -> list[GraderGrades]:
        grader = Grader(self.blinding.grader)
        return [self._run_results.grades_by_grader.get(grader, {})]

    def list_zero_graded_items(self, failure: Failure) -> list[str]:
        case = failure.case
        graders = (
            self._run_results.human_grades
            if self.can_show_other_graders(case)
            else self._own_grades
        )
        reply_hash = failure.result.reply_hash
        return [
            item.text
            for item in case.rubric
            if any(list_item_grades((item,), reply_hash, grades) == [0] for grades in graders)
        ]

    def _sort_by_pane(self, case: CaseSummary, failures: list[Failure]) -> list[Failure]:
        """Sort `failures` in pane order, since model order would reveal the models."""
        if len(failures) < 2 or not case.rubric:
            return failures
        models = self._run_results.run.models
        pane_by_model = {models[index].name: pane for pane, index in enumerate(case.pane_order)}
        return sorted(failures, key=lambda failure: pane_by_model[failure.result.model])

    # Finding the failures

    @cached_property
    def _all_failures(self) -> list[Failure]:
        by_case = self._run_results.results_by_case
        all_zero_grades = _group_zeros_by_item(self._run_results.human_grades)
        own_zero_grades = _group_zeros_by_item(self._own_grades) if self.hidden_cases else {}
        failures = []
        for case in self._run_results.cases:
            zeros = all_zero_grades if self.can_show_other_graders(case) else own_zero_grades
            case_failures = []
            for result in by_case[case.id]:
                if result.cause:
                    case_failures.append(Failure(get_cause(result), case, result))
                for item in case.rubric:
                    if result.reply_hash in zeros.get(item.text, ()):
                        case_failures.append(Failure(GRADED_0, case, result))
                        break
            failures += self._sort_by_pane(case, case_failures)
        return failures

    @cached_property
    def _outcomes(self) -> dict[str, _CaseOutcomes]:
        """The outcomes of each case that has a failure. A lost reply neither passes nor fails."""
        failed_ids = set()
        for failure in self._all_failures:
            if failure.result.status == Status.FAIL or failure.cause == GRADED_0:
                failed_ids.add(id(failure.result))

        by_case = {}
        for case_id in {failure.case.id for failure in self._all_failures}:
            outcomes = _CaseOutcomes()
            for reply in self._run_results.scored[case_id]:
                result = reply.result
                if id(result) in failed_ids:
                    outcomes.failing.add(result.model)
                elif result.status == Status.PASS or reply.grade is not None:
                    outcomes.passing.add(result.model)
            by_case[case_id] = outcomes
        return by_case

    def _matches_pattern(self, failure: Failure, pattern: str) -> bool:
        outcomes = self._outcomes[failure.case.id]
        if pattern == FailurePattern.REPEATS_DIFFER:
            model = failure.result.model
            return model in outcomes.failing and model in outcomes.passing
        if pattern == FailurePattern.MODELS_DISAGREE:
            never_failing = outcomes.passing - outcomes.failing
            return bool(outcomes.failing and never_failing)
        return len(outcomes.failing) == len(self._run_results.run.models)

    def _list_disputed(self, pattern: str, *, others: list[GraderGrades]) -> list[Failure]:
        """List the replies on which a person's grade differs from a grade in `others`."""
        pairs = []
        for person in self._run_results.human_grades:
            pairs += [(person, other) for other in others if other is not person]
        if not pairs:
            return []

        failures = []
        for case in self._run_results.cases:
            if not self.can_show_other_graders(case):
                continue
            case_failures = []
            for result in self._run_results.results_by_case[case.id]:
                if any(_have_different_grades(case, result, *pair) for pair in pairs):
                    case_failures.append(Failure(pattern, case, result))
            failures += self._sort_by_pane(case, case_failures)
        return failures

    def _list_judges(self) -> list[GraderGrades]:
        """List the grades of each judge's newest version."""
        newest = {judge.base_name: judge for judge in self.table.judges}
        return [self._run_results.grades_by_grader[judge] for judge in newest.values()]

    def _list_judge_zeros(self) -> list[Failure]:
        """List the replies with a 0 from the newest judge, until a person has graded them."""
        run_results = self._run_results
        judge = self.table.covering_judge or next(reversed(list(self.table.judges)), None)
        zeros = _group_zeros_by_item([run_results.grades_by_grader[judge]] if judge else [])
        failures = []
        for case in run_results.cases:
            can_show_others = self.can_show_other_graders(case)
            people = run_results.human_grades if can_show_others else self._own_grades
            case_failures = []
            for result in filter(needs_grade, run_results.results_by_case[case.id]):
                key = result.reply_hash
                has_zero = any(key in zeros.get(item.text, ()) for item in case.rubric)
                grades = (compute_reply_grade(case.rubric, key, person) for person in people)
                if has_zero and all(grade is None for grade in grades):
                    case_failures.append(Failure(TO_CONFIRM, case, result))
            failures += self._sort_by_pane(case, case_failures)
        return failures

    def _list_by_pattern(self, pattern: str) -> list[Failure]:
        if not pattern:
            return self._all_failures
        if pattern == FailurePattern.GRADERS_DIFFER:
            return self._list_disputed(pattern, others=self._run_results.human_grades)
        if pattern == FailurePattern.JUDGE_DIFFERS:
            return self._list_disputed(pattern, others=self._list_judges())
        if pattern == FailurePattern.JUDGE_ZEROS:
            return self._list_judge_zeros()
        return [
            failure for failure in self._all_failures if self._matches_pattern(failure, pattern)
        ]

    def _list_non_failing(self, reply_hashes: set[str]) -> list[Failure]:
        """List the replies in `reply_hashes` that have no failure, under the cause `NOTED`."""
        failed = {failure.result.reply_hash for failure in self._all_failures}
        non_failing_hashes = reply_hashes - failed
        failures = []
        for case in self._run_results.cases:
            case_failures = []
            for result in self._run_results.results_by_case[case.id]:
                if result.reply_hash in non_failing_hashes:
                    case_failures.append(Failure(NOTED, case, result))
            failures += self._sort_by_pane(case, case_failures)
        return failures

    # Filtering

    def list_matching(
        self, failure_filter: FailureFilter, search: SearchReplies, visible: DecisionTable
    ) -> list[Failure]:
        """Return the failures that match `failure_filter`.

        The replies of a selection are sorted worst first. They come from `visible`, the table from
        which the selected cell was computed.
        """
        if failure_filter.selection:
            failures = self._list_selected(visible, failure_filter.selection, failure_filter.only)
        else:
            failures = self._list_by_pattern(failure_filter.only)

        if failure_filter.tag:
            tagged = self.table.find_tagged_hashes(failure_filter.tag)
            failures = [failure for failure in failures if failure.result.reply_hash in tagged]
            if not failure_filter.only and not failure_filter.selection:
                # A tagged reply is listed even if it did not fail.
                failures += self._list_non_failing(tagged)
        if failure_filter.model:
            # Listing a blind reply under its model would reveal the model.
            failures = [
                failure
                for failure in failures
                if failure.result.model == failure_filter.model and not self.is_blind(failure.case)
            ]
        if failure_filter.group:
            failures = [
                failure for failure in failures if failure.case.report_row == failure_filter.group
            ]
        for case_slice in failure_filter.slices:
            case_ids = self.table.slices.find_case_ids(case_slice)
            failures = [failure for failure in failures if failure.case.id in case_ids]
        if failure_filter.cause:
            failures = [failure for failure in failures if failure.cause == failure_filter.cause]
        if failure_filter.text:
            matches = search(failure_filter.text)
            get_key = attrgetter("result.case", "result.model", "result.repeat")
            failures = [failure for failure in failures if get_key(failure) in matches]
        return failures

    def _list_selected(
        self, visible: DecisionTable, selection: ReplySelection, pattern: str
    ) -> list[Failure]:
        replies = select_replies(visible, selection)
        if pattern:
            matching_ids = {id(failure.result) for failure in self._list_by_pattern(pattern)}
            replies = [reply for reply in replies if id(reply.result) in matching_ids]
        return [Failure(reply.outcome, reply.case, reply.result) for reply in replies]

    @cached_property
    def choices(self) -> list[tuple[str, str]]:
        """The available filters, as pairs of a `FailureFilter` field and a value."""
        values_by_field: dict[str, Iterable[str]] = {
            "only": self._list_available_patterns(),
            "model": self._run_results.run.model_names,
            "cause": _list_causes_by_frequency(self._all_failures),
            "tag": self.table.tags,
            "group": dict.fromkeys(failure.case.report_row for failure in self._all_failures),
        }
        choices = []
        for name, values in values_by_field.items():
            choices += [(name, value) for value in values]
        return choices

    def _list_available_patterns(self) -> list[FailurePattern]:
        patterns = [FailurePattern.MODELS_DISAGREE, FailurePattern.ALL_FAIL]
        if self._run_results.run.settings.repeats > 1:
            patterns.append(FailurePattern.REPEATS_DIFFER)
        if len(self._run_results.human_grades) > 1:
            patterns.append(FailurePattern.GRADERS_DIFFER)
        if self._list_judges():
            patterns += [FailurePattern.JUDGE_DIFFERS, FailurePattern.JUDGE_ZEROS]
        return patterns


@dataclass(frozen=True, kw_only=True)
class FailureList:
    """The rows of the Failures view."""

    failures: Failures
    filter: FailureFilter
    # Each cause's name, followed by its failures.
    rows: list[Failure | str]
    count_by_cause: dict[str, int]
    row_by_key: dict[tuple[str, ...], int]
    # The available filters, as pairs of a `FailureFilter` field and a value.
    choices: list[tuple[str, str]]
    slice_choices: list[Slice]


def build_failure_list(
    failures: Failures,
    failure_filter: FailureFilter,
    search: SearchReplies,
    *,
    visible: DecisionTable,
) -> FailureList:
    """Group the matching failures by cause: most frequent first, or worst first in a selection."""
    matching = failures.list_matching(failure_filter, search, visible)
    order = [] if failure_filter.selection else _list_causes_by_frequency(matching)
    by_cause: dict[str, list[Failure]] = {cause: [] for cause in order}
    for failure in matching:
        by_cause.setdefault(failure.cause, []).append(failure)

    rows: list[Failure | str] = []
    row_by_key = {}
    for cause, group in by_cause.items():
        rows.append(cause)
        for failure in _deduplicate_failures(group):
            row_by_key[failure.key] = len(rows)
            rows.append(failure)
    return FailureList(
        failures=failures,
        filter=failure_filter,
        rows=rows,
        count_by_cause={cause: len(group) for cause, group in by_cause.items()},
        row_by_key=row_by_key,
        choices=failures.choices,
        slice_choices=visible.slices.largest_slices,
    )


def _group_zeros_by_item(graders: list[GraderGrades]) -> dict[str, set[str]]:
    """Return, for each rubric item, the hashes of the replies that any of `graders` graded 0."""
    zeros: dict[str, set[str]] = {}
    for grader_grades in graders:
        for item, by_reply in grader_grades.items():
            hashes = [reply_hash for reply_hash, grade in by_reply.items() if grade == 0]
            zeros.setdefault(item, set()).update(hashes)
    return zeros


def _have_different_grades(
    case: CaseSummary, result: ReplyResult, first: GraderGrades, second: GraderGrades
) -> bool:
    """Return whether `first` and `second` gave different grades to an item of `result`."""
    first_grades = list_item_grades(case.rubric, result.reply_hash, first)
    second_grades = list_item_grades(case.rubric, result.reply_hash, second)
    for first_grade, second_grade in zip(first_grades, second_grades, strict=True):
        if first_grade is not None and second_grade is not None and first_grade != second_grade:
            return True
    return False


def _list_causes_by_frequency(failures: list[Failure]) -> list[str]:
    counts = Counter(failure.cause for failure in failures)
    return [cause for cause, _ in counts.most_common()]

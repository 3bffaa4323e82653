"""A model's score bounds on each case of a run, by a chosen set of people or judges."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from operator import attrgetter

from tui_eval.analysis.bounds import (
    UNKNOWN_GRADE,
    UNKNOWN_SCORE,
    ScoreBounds,
    build_exact_bounds,
    compute_enclosing_bounds,
    compute_mean_bounds,
    compute_score_bounds,
)
from tui_eval.analysis.grades import (
    Rubric,
    combine_item_grades,
    compute_grade_or_critical_zero,
    compute_mean_grade,
    compute_reply_grade,
    get_grades_by_person,
    list_item_grades,
    merge_grades,
)
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import Grader, GraderGrades, GraderKind
from tui_eval.domain.reply import ReplyResult
from tui_eval.domain.suite import Run

Graders = frozenset[Grader]


@dataclass(frozen=True, eq=False)
class ModelRun:
    """One model's results in one run: one side of a comparison."""

    run_results: RunResults
    model: str

    @property
    def run(self) -> Run:
        return self.run_results.run

    @property
    def planned_reply_count(self) -> int:
        return self.run.planned_by_model[self.model]

    @cached_property
    def results(self) -> list[ReplyResult]:
        model = self.model
        all_results = chain.from_iterable(self.run_results.results_by_case.values())
        return [result for result in all_results if result.model == model]

    @cached_property
    def lost(self) -> list[ReplyResult]:
        return [result for result in self.results if result.lost]

    @cached_property
    def truncated_count(self) -> int:
        return sum(map(attrgetter("truncated"), self.results))

    @cached_property
    def _by_case(self) -> dict[str, list[ReplyResult]]:
        by_case: dict[str, list[ReplyResult]] = {}
        for result in self.results:
            by_case.setdefault(result.case, []).append(result)
        return by_case

    @property
    def is_complete(self) -> bool:
        """Whether no reply is lost or missing."""
        answered = len(self.results) - len(self.lost)
        return answered >= self.planned_reply_count

    @cached_property
    def _expected_calls_per_case(self) -> int:
        # An import may have more replies to one case than to another, with none missing.
        if len(self.results) >= self.planned_reply_count:
            return 0
        return math.ceil(self.planned_reply_count / len(self.run_results.cases))

    def count_calls(self, case: CaseSummary) -> int:
        """Return the expected number of replies to `case`, lost and missing ones included."""
        actual = len(self._by_case.get(case.id, ()))
        expected = self._expected_calls_per_case
        return actual if actual > expected else expected

    @cached_property
    def cases(self) -> list[CaseSummary]:
        """The run's cases, without those of an import that have replies only from other models."""
        cases = self.run_results.cases
        if self._expected_calls_per_case:
            return cases
        asked = self._by_case
        return [case for case in cases if case.id in asked]

    def get_results(self, case: CaseSummary) -> Sequence[ReplyResult]:
        return self._by_case.get(case.id, ())

    def list_answered(self, case: CaseSummary) -> Sequence[ReplyResult]:
        results = self._by_case.get(case.id, ())
        if not self.lost:
            return results
        return [result for result in results if not result.lost]


# Mutable and positional, because frozen or keyword construction is slow for a large run.
@dataclass(slots=True)
class CaseScore:
    """One model's score on one case."""

    # Every stored reply, lost ones included.
    results: Sequence[ReplyResult]
    # The hash and the score of each reply that was not lost.
    replies: list[tuple[str, ScoreBounds]]
    # The expected number of replies, and how many of those are lost or missing.
    call_count: int
    lost_count: int
    mean: ScoreBounds

    def list_ungraded(self) -> list[str]:
        """Return the hashes of the replies whose score needs a grade."""
        return [reply_hash for reply_hash, score in self.replies if not score.is_exact]


class CaseScorer:
    """Scores replies by the merged grades of `runs`: people's, and those of `judges`."""

    def __init__(self, runs: Sequence[RunResults], judges: Iterable[Grader] = ()) -> None:
        by_grader = merge_grades([run_results.grades_by_grader for run_results in runs])
        self._grades = get_grades_by_person(by_grader)
        self.people = frozenset(self._grades)
        self.judges = frozenset(judge for judge in judges if judge in by_grader)
        self._grades.update((judge, by_grader[judge]) for judge in self.judges)
        self._scores: dict[tuple[ModelRun, Graders], dict[str, CaseScore]] = {}

    def get_grade(self, rubric: Rubric, reply_hash: str, *, graders: Graders) -> ScoreBounds:
        """Return the bounds of the mean grade of `graders`, from 0 to 2."""
        return self._bind_graders(graders)(rubric, reply_hash)

    def _bind_graders(self, graders: Graders) -> Callable[[Rubric, str], ScoreBounds]:
        return partial(_compute_grade_bounds, [self._grades[grader] for grader in graders])

    def get_grade_range(self, rubric: Rubric, reply_hash: str) -> ScoreBounds:
        """Return the range from people's lowest grade to their mean, or else a judge's grade."""
        grades = [
            self.get_grade(rubric, reply_hash, graders=frozenset([person]))
            for person in self.people
        ]
        known = [grade for grade in grades if grade.is_exact]
        if known:
            return ScoreBounds(min(grade.high for grade in grades), compute_mean_bounds(known).high)
        judged = [
            build_exact_bounds(self._compute_grade_with_judge(rubric, reply_hash, judge))
            for judge in self.judges
            if compute_reply_grade(rubric, reply_hash, self._grades[judge]) is not None
        ]
        return compute_enclosing_bounds(judged or grades or [UNKNOWN_GRADE])

    def _compute_grade_with_judge(self, rubric: Rubric, reply_hash: str, judge: Grader) -> float:
        """Return the reply's grade, using `judge` only for the items that no person has graded."""
        item_grades = list_item_grades(rubric, reply_hash, self._grades[judge])
        by_person = [list_item_grades(rubric, reply_hash, self._grades[key]) for key in self.people]
        for index, person_grades in enumerate(zip(*by_person, strict=True)):
            known = [grade for grade in person_grades if grade is not None]
            if known:
                item_grades[index] = min(known)
        return combine_item_grades(rubric, item_grades) or 0.0

    def find_people(self, rubric: Rubric, reply_hash: str, grade: float | None = None) -> Graders:
        """Return the people who have graded a reply, or those who gave it `grade`."""
        people = set()
        for person in self.people:
            person_grade = compute_grade_or_critical_zero(rubric, reply_hash, self._grades[person])
            if person_grade is not None and grade in (None, person_grade):
                people.add(person)
        return frozenset(people)

    def has_any_grade(self, grader: Grader, model_run: ModelRun, case: CaseSummary) -> bool:
        grades = self._grades[grader]
        return any(
            result.reply_hash in grades.get(item.text, ())
            for item in case.rubric
            for result in model_run.list_answered(case)
        )

    def score_cases(self, model_run: ModelRun, graders: Graders) -> dict[str, CaseScore]:
        """Return the scores by case id. They are cached, since many models may share a baseline."""
        key = (model_run, graders)
        if key not in self._scores:
            get_grade = self._bind_graders(graders)
            self._scores[key] = {
                case.id: build_case_score(model_run, case, get_grade) for case in model_run.cases
            }
        return self._scores[key]

    def score_case(self, model_run: ModelRun, case: CaseSummary, graders: Graders) -> CaseScore:
        return build_case_score(model_run, case, self._bind_graders(graders))

    def list_graders(self, case: CaseSummary, score: CaseScore) -> list[Graders]:
        """Return the people who graded each graded reply, or [] if there is only one person."""
        if len(self.people) < 2 or not case.rubric:
            return []
        by_reply = [self.find_people(case.rubric, reply_hash) for reply_hash, _ in score.replies]
        return [people for people in by_reply if people]


def _compute_grade_bounds(
    by_grader: list[GraderGrades], rubric: Rubric, reply_hash: str
) -> ScoreBounds:
    grade = compute_mean_grade(rubric, reply_hash, by_grader)
    if grade is not None:
        return build_exact_bounds(grade)
    if len(by_grader) != 1:
        return UNKNOWN_GRADE
    # With a single grader, the graded items already narrow the bounds.
    item_grades = list_item_grades(rubric, reply_hash, by_grader[0])
    low = combine_item_grades(rubric, [0 if grade is None else grade for grade in item_grades])
    high = combine_item_grades(rubric, [2 if grade is None else grade for grade in item_grades])
    return ScoreBounds(low or 0.0, high or 0.0)


def build_case_score(
    model_run: ModelRun,
    case: CaseSummary,
    get_grade: Callable[[Rubric, str], ScoreBounds],
) -> CaseScore:
    """Score each reply of `model_run` to `case`. A lost or missing repeat has an unknown score."""
    results = model_run.get_results(case)
    replies = []
    for result in model_run.list_answered(case) if model_run.lost else results:
        if case.rubric:
            grade = get_grade(case.rubric, result.reply_hash)
            score = compute_score_bounds(result.check_score, grade)
        elif result.check_score is None:
            score = UNKNOWN_SCORE
        else:
            score = build_exact_bounds(result.check_score)
        replies.append((result.reply_hash, score))
    call_count = model_run.count_calls(case) or 1
    lost_count = call_count - len(replies)
    if call_count == 1 and not lost_count:
        return CaseScore(results, replies, call_count, lost_count, score)
    scores = [score for _, score in replies] + [UNKNOWN_SCORE] * lost_count
    return CaseScore(results, replies, call_count, lost_count, compute_mean_bounds(scores))


def have_different_graders(before: list[Graders], after: list[Graders]) -> bool:
    """Return whether a grader has more weight in one run, so that strictness would bias
    the change.
    """
    if before == after:
        return False
    # Each list is scaled by the other's length, since the repeat counts may differ.
    return Counter(before * len(after)) != Counter(after * len(before))


def find_judges(runs: Sequence[RunResults], name: str) -> list[Grader]:
    """Return the configurations of the judge `name` that have graded any of `runs`."""
    graders = {grader for run_results in runs for grader in run_results.grades_by_grader}
    return sorted(
        grader
        for grader in graders
        if grader.kind == GraderKind.JUDGE and name in (grader.name, grader.base_name)
    )


def count_regraded(baseline: RunResults, current: RunResults) -> int:
    """Count the baseline's distinct replies whose grade the current run's grades change."""
    judges = find_judges([baseline, current], current.run.settings.gate.judge)
    baseline_scorer = CaseScorer([baseline], judges)
    merged_scorer = CaseScorer([baseline, current], judges)
    regraded = set()
    for case, result in baseline.iter_gradable():
        key = (case.rubric, result.reply_hash)
        if baseline_scorer.get_grade_range(*key) != merged_scorer.get_grade_range(*key):
            regraded.add(result.reply_hash)
    return len(regraded)

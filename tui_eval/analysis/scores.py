"""Compute scores from verdicts and grades. Only a failed check or a grade lowers a score."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter

from tui_eval.analysis.bounds import (
    UNKNOWN_GRADE,
    ScoreBounds,
    build_exact_bounds,
    compute_score,
    compute_score_bounds,
)
from tui_eval.analysis.grades import (
    Rubric,
    compute_grade_or_critical_zero,
    compute_mean_grade,
    compute_reply_grade,
    list_grades_with_rulings_applied,
)
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import GraderGrades, GradesByGrader
from tui_eval.domain.reply import ERROR, ReplyResult, Status
from tui_eval.domain.suite import Run

# Scores by case id.
ScoresByCase = dict[str, float]

NO_GROUP = "(no group)"
_MAX_UNGROUPED_CASE_COUNT = 12


def needs_grade(result: ReplyResult) -> bool:
    """Return whether a grade could change the score of `result`, in a case that has a rubric."""
    return result.check_score != 0 and result.status != ERROR


# Mutable, because a frozen dataclass triples the construction time of a large run.
@dataclass(slots=True)
class ScoredReply:
    result: ReplyResult
    # 0 to 2. None if the case has no rubric, or the reply is not fully graded.
    grade: float | None
    # 0 to 1. None if the reply was lost or still needs grading.
    score: float | None
    # With several people, the grades that count: see `_find_common_graders`. It is empty if the
    # repeat's replies have no common grader, and `score` is then not comparable.
    grades_of_graders_of_all_models: Sequence[GraderGrades] | None = None
    # Set beside a failed call: the highest score that any one of `common_graders` gives. Had the
    # call succeeded, that person might be the only common grader.
    max_score: float | None = None

    @property
    def is_comparable(self) -> bool:
        return self.grades_of_graders_of_all_models is None or bool(
            self.grades_of_graders_of_all_models
        )

    @property
    def bounds(self) -> ScoreBounds:
        """The bounds of `score` in a comparison. A known check score or grade caps it."""
        is_comparable = self.is_comparable
        if self.score is not None and is_comparable:
            if self.max_score is not None:
                return ScoreBounds(self.score, self.max_score)
            return build_exact_bounds(self.score)
        grade = UNKNOWN_GRADE
        if self.grade is not None and is_comparable:
            grade = ScoreBounds(0.0, self.grade)
        return compute_score_bounds(self.result.check_score, grade)


def is_ungraded_reply(reply: ScoredReply) -> bool:
    """Return whether a reply to a case with a rubric needs a grade before it can be compared."""
    return (reply.grade is None or not reply.is_comparable) and needs_grade(reply.result)


ScoredByCase = dict[str, Sequence[ScoredReply]]


def score_replies(
    results: Iterable[ReplyResult],
    rubric: Rubric,
    grades_per_grader: Sequence[GraderGrades],
) -> list[ScoredReply]:
    """Score one case's `results` by `grades_per_grader`."""
    if not rubric:
        return [ScoredReply(result, grade=None, score=result.check_score) for result in results]
    if len(grades_per_grader) > 1:
        return _score_by_common_graders(list(results), rubric, grades_per_grader)
    grades = grades_per_grader[0] if grades_per_grader else {}
    return [
        build_scored_reply(result, compute_reply_grade(rubric, result.reply_hash, grades))
        for result in results
    ]


def build_scored_reply(result: ReplyResult, grade: float | None) -> ScoredReply:
    """Score a reply to a case that has a rubric. A check score of 0 needs no `grade`."""
    if grade is None:
        is_known = result.check_score == 0 and not result.lost
        return ScoredReply(result, None, 0.0 if is_known else None)
    if result.lost:
        return ScoredReply(result, grade, None)
    return ScoredReply(result, grade, compute_score(result.check_score, grade))


def _score_by_common_graders(
    results: Sequence[ReplyResult],
    rubric: Rubric,
    graders: Sequence[GraderGrades],
) -> list[ScoredReply]:
    scored = [
        build_scored_reply(result, compute_mean_grade(rubric, result.reply_hash, graders))
        for result in results
    ]
    indexes_by_repeat: dict[int, list[int]] = {}
    for index, reply in enumerate(scored):
        if reply.grade is not None and reply.result.status != ERROR:
            indexes_by_repeat.setdefault(reply.result.repeat, []).append(index)

    repeats_with_error = {result.repeat for result in results if result.status == ERROR}
    for repeat, indexes in indexes_by_repeat.items():
        passing = [index for index in indexes if needs_grade(results[index])]
        all_hashes = {results[index].reply_hash for index in indexes}
        passing_hashes = {results[index].reply_hash for index in passing}
        # Failed replies score 0 for anyone, so they never make the others incomparable.
        common_graders = _find_common_graders(rubric, all_hashes, graders)
        common_graders = common_graders or _find_common_graders(rubric, passing_hashes, graders)
        for index in passing:
            if 0 < len(common_graders) < len(graders):
                scored[index] = rescore_reply(scored[index], rubric, common_graders)
            reply = scored[index]
            reply.grades_of_graders_of_all_models = common_graders
            if repeat in repeats_with_error and len(common_graders) > 1:
                by_grader = [rescore_reply(reply, rubric, [grades]) for grades in common_graders]
                reply.max_score = max(rescored.bounds.high for rescored in by_grader)
    return scored


def _find_common_graders(
    rubric: Rubric,
    reply_hashes: Collection[str],
    graders: Sequence[GraderGrades],
) -> list[GraderGrades]:
    """Return the `graders` who graded every one of `reply_hashes`.

    Another grader's strictness would bias the difference between the models.
    """
    return [
        grades
        for grades in graders
        if all(
            compute_grade_or_critical_zero(rubric, key, grades) is not None for key in reply_hashes
        )
    ]


def rescore_reply(
    reply: ScoredReply,
    rubric: Rubric,
    graders: Sequence[GraderGrades],
) -> ScoredReply:
    """Score `reply` by the mean grade of `graders`, each of whom has graded it."""
    reply_hash = reply.result.reply_hash
    total = sum(
        compute_grade_or_critical_zero(rubric, reply_hash, grades) or 0.0 for grades in graders
    )
    return build_scored_reply(reply.result, total / len(graders))


@dataclass(frozen=True, kw_only=True)
class RunResults:
    """A run's cases, results and grades, without their text."""

    run: Run
    cases: list[CaseSummary]
    results_by_case: dict[str, list[ReplyResult]]
    grades_by_grader: GradesByGrader
    # The last entry of the grade log that the grades include.
    last_grade_event_id: int
    # The cases, and the number of replies, that are hidden from the grader.
    hidden_cases: Sequence[CaseSummary] = ()
    hidden_reply_count: int = 0

    @cached_property
    def cases_by_report_row(self) -> dict[str, list[CaseSummary]]:
        """The cases of each row of the decision table."""
        return _group_by_row(self.cases)

    @cached_property
    def hidden_cases_by_report_row(self) -> dict[str, list[CaseSummary]]:
        return _group_by_row(self.hidden_cases)

    @cached_property
    def cases_by_group(self) -> dict[str, list[CaseSummary]]:
        """Like `cases_by_report_row`, but many cases without a group share the row NO_GROUP.

        It is empty if that would be the only row.
        """
        if not self._has_many_ungrouped_cases:
            return self.cases_by_report_row
        groups = _merge_ungrouped(self.cases)
        return {} if groups.keys() == {NO_GROUP} else groups

    @cached_property
    def hidden_cases_by_group(self) -> dict[str, list[CaseSummary]]:
        if not self._has_many_ungrouped_cases:
            return self.hidden_cases_by_report_row
        return _merge_ungrouped(self.hidden_cases)

    @cached_property
    def _has_many_ungrouped_cases(self) -> bool:
        cases = chain(self.cases, self.hidden_cases)
        return sum(case.report_row == case.id for case in cases) > _MAX_UNGROUPED_CASE_COUNT

    @cached_property
    def duplicate_case_groups(self) -> list[list[CaseSummary]]:
        """The cases, with identical ones grouped, since a duplicate adds no evidence."""
        by_context: dict[str, list[CaseSummary]] = {}
        for case in self.cases:
            by_context.setdefault(case.context_id, []).append(case)
        return list(by_context.values())

    @cached_property
    def canonical_case_ids(self) -> dict[str, str]:
        """Maps the id of each duplicate case to the id of its first occurrence."""
        canonical_case_ids: dict[str, str] = {}
        if len(self.duplicate_case_groups) == len(self.cases):
            return canonical_case_ids
        for first, *duplicates in self.duplicate_case_groups:
            for duplicate in duplicates:
                canonical_case_ids[duplicate.id] = first.id
        return canonical_case_ids

    def average_duplicate_scores(self, scores: ScoresByCase) -> ScoresByCase:
        """Average the scores of identical cases, under the first one's id."""
        if not self.canonical_case_ids:
            return scores
        grouped: dict[str, list[float]] = {}
        for case_id, score in scores.items():
            first_id = self.canonical_case_ids.get(case_id, case_id)
            grouped.setdefault(first_id, []).append(score)
        return {case_id: sum(group) / len(group) for case_id, group in grouped.items()}

    def iter_gradable(self) -> Iterator[tuple[CaseSummary, ReplyResult]]:
        for case in self.cases:
            if not case.rubric:
                continue
            for result in self.results_by_case[case.id]:
                if result.status != Status.ERROR:
                    yield case, result

    @cached_property
    def human_grades(self) -> list[GraderGrades]:
        return list_grades_with_rulings_applied(self.grades_by_grader)

    @cached_property
    def scored(self) -> ScoredByCase:
        """Each case's replies, scored with people's grades."""
        return self._score_with(self.human_grades)

    @cached_property
    def scored_by_model(self) -> dict[str, ScoredByCase]:
        """`scored`, split by model. A case to which a model has no reply is omitted."""
        return self._split_by_model(self.scored)

    @cached_property
    def scores(self) -> dict[str, ScoresByCase]:
        """Each model's score on each case: the mean over the repeats that have a score."""
        return self._compute_scores(self.scored_by_model)

    @cached_property
    def incomparable_cases(self) -> set[str]:
        """The ids of the cases whose graded replies have no common grader."""
        if len(self.human_grades) < 2:
            return set()
        return {
            case_id
            for case_id, replies in self.scored.items()
            if not all(reply.is_comparable for reply in replies)
        }

    @cached_property
    def comparable_scores(self) -> dict[str, ScoresByCase]:
        """`scores` without `incomparable_cases`."""
        excluded = self.incomparable_cases
        if not excluded:
            return self.scores
        return {
            model: {case_id: score for case_id, score in scores.items() if case_id not in excluded}
            for model, scores in self.scores.items()
        }

    def compute_scores_from(self, grades: GraderGrades) -> dict[str, ScoresByCase]:
        """Like `scores`, using only one grader's `grades`."""
        return self._compute_scores(self._split_by_model(self._score_with([grades])))

    def _compute_scores(self, by_model: dict[str, ScoredByCase]) -> dict[str, ScoresByCase]:
        return {
            model: _compute_case_scores(self._drop_failures_outside_sample(scored))
            for model, scored in by_model.items()
        }

    @cached_property
    def _cases_with_failures_and_rubric(self) -> list[CaseSummary]:
        return [
            case
            for case in self.cases
            if case.rubric
            and any(result.check_score == 0 for result in self.results_by_case[case.id])
        ]

    def _drop_failures_outside_sample(self, scored: ScoredByCase) -> ScoredByCase:
        """Remove one model's failed replies that lie beyond its graded sample.

        Failures are known before any grade is. A mean of all failures and of only some passing
        replies would be biased towards 0, so both kinds come from the same cases.
        """
        is_all_scored = None not in map(attrgetter("score"), chain.from_iterable(scored.values()))
        if (is_all_scored and not self.hidden_cases) or not self._cases_with_failures_and_rubric:
            return scored
        sample_ends = self._find_sample_ends(scored)
        sample = dict(scored)
        for case in self._cases_with_failures_and_rubric:
            if case.id in scored:
                sample[case.id] = [
                    reply
                    for reply in scored[case.id]
                    if case.rank <= sample_ends.get(reply.result.repeat, case.rank)
                ]
        return sample

    def _find_sample_ends(self, scored: ScoredByCase) -> dict[int, int]:
        """Return the last graded rank of each repeat in which a later reply needs a grade."""
        last_graded: dict[int, int] = {}
        last_ungraded: dict[int, int] = {}
        if self.hidden_cases:
            last_hidden = max(case.rank for case in self.hidden_cases)
            last_ungraded = dict.fromkeys(range(1, self.run.settings.repeats + 1), last_hidden)
        for case in self.cases:
            if not case.rubric:
                continue
            for reply in scored.get(case.id, ()):
                if reply.grade is not None or needs_grade(reply.result):
                    ranks = last_ungraded if reply.grade is None else last_graded
                    repeat = reply.result.repeat
                    ranks[repeat] = max(case.rank, ranks.get(repeat, -1))
        return {
            repeat: last_graded.get(repeat, -1)
            for repeat, rank in last_ungraded.items()
            if rank > last_graded.get(repeat, -1)
        }

    def _score_with(self, graders: Sequence[GraderGrades]) -> ScoredByCase:
        scored: ScoredByCase = {}
        for case in self.cases:
            results = self.results_by_case[case.id]
            scored[case.id] = score_replies(results, case.rubric, graders)
        return scored

    def _split_by_model(self, scored: ScoredByCase) -> dict[str, ScoredByCase]:
        by_model: dict[str, ScoredByCase] = {model: {} for model in self.run.model_names}
        for case_id, replies in scored.items():
            for reply in replies:
                by_case = by_model[reply.result.model]
                # Most cases have one reply, and a tuple takes half the memory of a list.
                if case_id in by_case:
                    by_case[case_id] = (*by_case[case_id], reply)
                else:
                    by_case[case_id] = (reply,)
        return by_model


def _group_by_row(cases: Iterable[CaseSummary]) -> dict[str, list[CaseSummary]]:
    rows: dict[str, list[CaseSummary]] = {}
    for case in cases:
        rows.setdefault(case.report_row, []).append(case)
    return rows


def _compute_case_scores(scored: ScoredByCase) -> ScoresByCase:
    scores = {}
    for case_id, replies in scored.items():
        total = 0.0
        count = 0
        for reply in replies:
            if reply.score is not None:
                total += reply.score
                count += 1
        if count:
            scores[case_id] = total / count
    return scores


def _merge_ungrouped(cases: Iterable[CaseSummary]) -> dict[str, list[CaseSummary]]:
    groups: dict[str, list[CaseSummary]] = {}
    for case in cases:
        group = NO_GROUP if case.report_row == case.id else case.report_row
        groups.setdefault(group, []).append(case)
    return groups

"""Decide what is hidden from a grader. Every view queries `Blinding`, and has no rule of its own.

The invariant: until the names are revealed, nothing on screen depends on which model wrote which
reply of a case that the grader has not finished.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tui_eval.analysis.grades import compute_reply_grade
from tui_eval.analysis.scores import RunResults, needs_grade
from tui_eval.domain.case import CaseSummary, RubricItem
from tui_eval.domain.grade import Grader, GraderGrades, GradesByGrader
from tui_eval.domain.reply import ReplyResult, Status
from tui_eval.domain.suite import Run, RunSource
from tui_eval.grading.screen import CaseScreen


@dataclass(frozen=True, kw_only=True)
class Blinding:
    grader: str
    revealed: bool = False
    # Whether the grader has opened the Grade view, as opposed to only reviewing.
    came_to_grade: bool = False

    def should_hide(self, screen: CaseScreen) -> bool:
        """Return whether the names, latencies, costs and error messages of `screen` are hidden."""
        if self.revealed:
            return False
        return _is_unfinished(
            rubric=screen.case.rubric,
            results=screen.results,
            own_grades=screen.own_grades,
            expected_reply_count=_count_expected_replies(screen.run),
        )

    def should_hide_case(
        self,
        run: Run,
        case: CaseSummary,
        *,
        results: Sequence[ReplyResult],
        grades: GradesByGrader,
    ) -> bool:
        if self.revealed:
            return False
        return _is_unfinished(
            rubric=case.rubric,
            results=results,
            own_grades=grades.get(Grader(self.grader), {}),
            expected_reply_count=_count_expected_replies(run),
        )

    def should_hide_while_grading(self) -> bool:
        """Return whether the Grade view is blind.

        That includes finished cases, which can be regraded.
        """
        return not self.revealed

    def should_hide_progress(self, *, run_has_rubric: bool) -> bool:
        """Return whether per-model call counts are hidden. They would identify a streaming pane."""
        return run_has_rubric and not self.revealed

    def find_hidden_cases(self, run_results: RunResults) -> set[str]:
        if self.revealed:
            return set()
        own_grades = run_results.grades_by_grader.get(Grader(self.grader), {})
        expected_reply_count = _count_expected_replies(run_results.run)
        hidden = set()
        for case in run_results.cases:
            if _is_unfinished(
                rubric=case.rubric,
                results=run_results.results_by_case[case.id],
                own_grades=own_grades,
                expected_reply_count=expected_reply_count,
            ):
                hidden.add(case.id)
        return hidden

    def get_visible_part(self, run_results: RunResults) -> RunResults:
        """Return `run_results` without its hidden cases. Every per-model metric must use this."""
        hidden_ids = self.find_hidden_cases(run_results)
        if not hidden_ids:
            return run_results
        visible_cases = []
        visible_results = {}
        hidden_cases = []
        hidden_replies = 0
        for case in run_results.cases:
            results = run_results.results_by_case[case.id]
            if case.id in hidden_ids:
                hidden_cases.append(case)
                hidden_replies += len(results)
            else:
                visible_cases.append(case)
                visible_results[case.id] = results
        return replace(
            run_results,
            cases=visible_cases,
            results_by_case=visible_results,
            hidden_cases=hidden_cases,
            hidden_reply_count=hidden_replies,
        )

    def has_only_failures_left(self, run_results: RunResults) -> bool:
        """Return whether the grader has graded every reply whose score depends on a grade."""
        own_grades = run_results.grades_by_grader.get(Grader(self.grader), {})
        return all(
            compute_reply_grade(case.rubric, result.reply_hash, own_grades) is not None
            for case, result in run_results.iter_gradable()
            if needs_grade(result)
        )

    def should_hide_other_graders(self, run_results: RunResults) -> bool:
        """Return whether other people's grades of the hidden cases are hidden, to avoid bias."""
        has_graded = Grader(self.grader) in run_results.grades_by_grader
        return self.came_to_grade or has_graded


def _count_expected_replies(run: Run) -> int:
    """Return the number of replies that each case must have. An import expects no more."""
    if run.source == RunSource.IMPORT:
        return 0
    return len(run.models) * run.settings.repeats


def _is_unfinished(
    *,
    rubric: tuple[RubricItem, ...],
    results: Sequence[ReplyResult],
    own_grades: GraderGrades,
    expected_reply_count: int,
) -> bool:
    """Return whether any reply to a case, in any repeat, is missing or ungraded.

    A model has the same pane in every repeat, so naming it in one would identify it in the others.
    """
    if not rubric:
        return False
    if len(results) < expected_reply_count:
        return True
    for item in rubric:
        graded = own_grades.get(item.text, ())
        for result in results:
            if result.reply_hash not in graded and result.status != Status.ERROR:
                return True
    return False

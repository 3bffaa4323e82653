"""Select, sort and format the cases in which a model's replies differ between two runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tui_eval.analysis.comparison.cases import CaseComparison, CaseStatus, classify_change
from tui_eval.analysis.comparison.verdicts import ModelPair, ModelVerdict
from tui_eval.domain.case import Case
from tui_eval.domain.message import find_last_user_turn
from tui_eval.domain.reply import ReplyResult, Status
from tui_eval.domain.text import format_one_line
from tui_eval.reports.number_formatting import format_two_decimals
from tui_eval.reports.sections import Cell, Row, Section
from tui_eval.reports.text_style import TextStyle

# Maps a reply hash to a key that is equal for replies with the same text.
TextKeyLookup = Callable[[str], object]

_MAX_QUESTION_LENGTH = 56
_DIRECTION_CELLS = {
    CaseStatus.WORSE: Cell("decreased", style=TextStyle.BAD),
    CaseStatus.BETTER: Cell("increased", style=TextStyle.GOOD),
}
# The statuses that the user's own actions or settings cause, and that the verdict does not count.
_EXCLUSION_REASONS = {
    CaseStatus.EDITED: "case edited",
    CaseStatus.TRUNCATED: "truncated",
    CaseStatus.REUSED: "reused",
    CaseStatus.OTHER_GRADERS: "other graders",
}


def list_changed_cases(
    verdicts: Iterable[ModelVerdict], get_text_key: TextKeyLookup
) -> list[CaseComparison]:
    """Return the largest decreases first, then increases, then changes of text alone."""
    changed = [
        case for verdict in verdicts for case in verdict.cases if _has_changed(case, get_text_key)
    ]
    return sorted(changed, key=_get_sort_key)


def _has_changed(case: CaseComparison, get_text_key: TextKeyLookup) -> bool:
    old_results = case.before.results
    new_results = case.after.results
    if not old_results or not new_results:
        return False
    if case.direction != CaseStatus.SAME:
        return True
    return _get_text_keys(old_results, get_text_key) != _get_text_keys(new_results, get_text_key)


def _get_text_keys(results: Iterable[ReplyResult], get_text_key: TextKeyLookup) -> set[object]:
    return {get_text_key(result.reply_hash) for result in results}


def _get_sort_key(case: CaseComparison) -> tuple[bool, bool, float]:
    difference = case.known_difference
    has_same_score = classify_change(difference) == CaseStatus.SAME
    return has_same_score, case.status in _EXCLUSION_REASONS, difference


def select_examples(
    case: CaseComparison, get_text_key: TextKeyLookup
) -> tuple[ReplyResult, ReplyResult]:
    """Return the repeat to show from the old run and from the new.

    Prefer one that is not lost, that fails only on the worse side, and that the other run lacks.
    """

    def select_example(
        results: Sequence[ReplyResult], others: Sequence[ReplyResult], *, is_worse: bool
    ) -> ReplyResult:
        if len(results) == 1:
            return results[0]
        other_keys = _get_text_keys(others, get_text_key)
        return min(
            results,
            key=lambda result: (
                result.lost,
                bool(result.cause) != is_worse,
                get_text_key(result.reply_hash) in other_keys,
            ),
        )

    old_results = case.before.results
    new_results = case.after.results
    direction = case.direction
    return (
        select_example(old_results, new_results, is_worse=direction == CaseStatus.BETTER),
        select_example(new_results, old_results, is_worse=direction == CaseStatus.WORSE),
    )


def format_case_name(case: CaseComparison) -> str:
    """Include the old id if it differs, as it does after a dataset's rows are renumbered."""
    if case.new.id == case.old.id:
        return case.new.id
    return f"{case.new.id} (was {case.old.id})"


def format_model_name(case: CaseComparison) -> str:
    return ModelPair(case.before.results[0].model, case.after.results[0].model).name


def format_scores(case: CaseComparison) -> str:
    means = (case.before.mean, case.after.mean)
    return " → ".join(format_two_decimals(mean.low if mean.is_exact else None) for mean in means)


def build_change_cell(case: CaseComparison) -> Cell:
    cell = _DIRECTION_CELLS.get(case.direction)
    if cell is None:
        results = [*case.before.results, *case.after.results]
        has_error = any(result.status == Status.ERROR for result in results)
        cell = Cell("call failed" if has_error else "other reply")
    if reason := _EXCLUSION_REASONS.get(case.status):
        return Cell(f"{cell.text}, {reason}")
    return cell


def get_question(case: Case) -> str:
    index = find_last_user_turn(case.messages)
    if index < 0:
        return case.prompt
    return case.messages[index].text


def build_changed_cases_section(
    changed_cases: Sequence[CaseComparison], new_cases: Mapping[str, Case]
) -> Section:
    def build_row(index: int) -> Row:
        case = changed_cases[index]
        return [
            format_case_name(case),
            format_model_name(case),
            format_scores(case),
            build_change_cell(case),
            format_one_line(get_question(new_cases[case.new.id]), _MAX_QUESTION_LENGTH),
        ]

    return Section(
        title="Cases that changed",
        columns=["case", "model", "score", "change", "question"],
        row_count=len(changed_cases),
        build_row=build_row,
    )

"""The lines of the Failures view: the list of failures, and the selected one's details."""

from collections.abc import Sequence
from operator import attrgetter

from rich.cells import cell_len

from tui_eval.domain.grade import GradeEvent
from tui_eval.reports.failures import GRADED_0, Failure, FailureList
from tui_eval.reports.number_formatting import format_grader_label
from tui_eval.reports.reply_details import build_field_lines
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.panes.pane import Pane
from tui_eval.tui.rendering.lines import (
    SPACE,
    Line,
    Segment,
    fit_text,
    measure_line,
    measure_text,
    wrap_text,
)
from tui_eval.tui.rendering.model_names import find_common_prefix
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.case_search import CaseFinder

_WIDTH_SAMPLE_ROWS = 50
_MAX_CACHED_LINES = 200
# The maximum fraction of a line for the id column, and for the model column.
_NAME_WIDTH_RATIO = 0.3
# A narrower line identifies its case by the id or by the question, not by both.
_NARROW_LAYOUT_WIDTH = 76
# Ids and model names of at most this width are always shown in full.
_SHORT_NAME_WIDTH = 8
_BLIND_LABEL = "(blind)"

_MAX_FIELDS = 100
_MAX_TEXT_LENGTH = 3000


class FailureLines:
    """Builds and caches the lines of one `FailureList`."""

    def __init__(self, state: AppState, failures: FailureList, finder: CaseFinder) -> None:
        self._state = state
        self._failures = failures
        self._finder = finder
        # `lru_cache` on a method would form a reference cycle, which keeps a large list in memory.
        self._line_cache: dict[tuple[int, int], Line] = {}
        first_rows = failures.rows[:_WIDTH_SAMPLE_ROWS]
        case_ids = [row.case.id for row in first_rows if isinstance(row, Failure)]
        self._max_id_width = max(map(cell_len, case_ids), default=0)
        # A numbered id, such as that of a dataset's row, does not describe its case.
        self._has_numbered_ids = any(map(str.isdigit, "".join(case_ids)))
        self._max_model_width = max(map(cell_len, state.run.model_names))
        self._model_prefix = find_common_prefix(state.run.model_names)

    def build_line(self, index: int, *, width: int) -> Line:
        if (index, width) not in self._line_cache:
            if len(self._line_cache) >= _MAX_CACHED_LINES:
                del self._line_cache[next(iter(self._line_cache))]
            self._line_cache[index, width] = self._build_uncached_line(index, width=width)
        return self._line_cache[index, width]

    def _build_uncached_line(self, index: int, *, width: int) -> Line:
        row = self._failures.rows[index]
        if isinstance(row, str):
            return self._build_cause_line(row)
        return self._build_failure_line(row, width=width)

    def _build_cause_line(self, cause: str) -> Line:
        count = self._failures.count_by_cause[cause]
        # The replies of a selection are not all failures.
        style = (
            TextStyle.BOLD if self._failures.filter.selection else TextStyle.BAD | TextStyle.BOLD
        )
        return [Segment(cause, style), Segment(f" ({count:,})", TextStyle.DIM)]

    def _build_failure_line(self, failure: Failure, *, width: int) -> Line:
        is_blind = self._failures.failures.is_blind(failure.case)
        is_narrow = width < _NARROW_LAYOUT_WIDTH
        max_name_width = int(width * _NAME_WIDTH_RATIO)
        shows_question = not is_narrow or self._has_numbered_ids
        shows_id = not (is_narrow and shows_question) or self._max_id_width <= _SHORT_NAME_WIDTH

        line = [SPACE]
        if shows_id:
            id_width = min(self._max_id_width, max_name_width)
            truncate = _truncate_start if self._has_numbered_ids else fit_text
            style = TextStyle.DIM if shows_question else TextStyle.PLAIN
            line += [Segment(truncate(failure.case.id, id_width), style), SPACE]

        prefix = (
            self._model_prefix if is_narrow and self._max_model_width > _SHORT_NAME_WIDTH else ""
        )
        model_width = min(self._max_model_width - cell_len(prefix), max_name_width)
        model = _truncate_start(failure.result.model.removeprefix(prefix), model_width)
        count = failure.identical_repeat_count
        suffix = f" {_BLIND_LABEL if is_blind else model}"
        if count > 1:
            suffix = f" ×{count}{suffix}"

        detail = self._describe_failure(failure, is_blind=is_blind)[:_MAX_TEXT_LENGTH]
        if shows_question:
            shared_width = width - measure_line(line) - max(model_width, len(_BLIND_LABEL)) - 1
            question_width = shared_width // 2
            if is_narrow:
                # The question takes the width that a short detail leaves.
                unused_width = width - measure_line(line) - measure_text(detail + suffix)
                question_width = max(question_width, unused_width)
            position = self._state.get_case_position(failure.case.id)
            question = self._finder.get_case_at(position).question
            line += [Segment(fit_text(question, question_width - 1)), SPACE]
        detail_width = width - measure_line(line) - measure_text(suffix)
        if detail_width > 0:
            line.append(Segment(fit_text(detail, detail_width), TextStyle.BAD))
        return [*line, Segment(suffix, TextStyle.DIM)]

    def _describe_failure(self, failure: Failure, *, is_blind: bool) -> str:
        if failure.cause == GRADED_0:
            return "; ".join(self._failures.failures.list_zero_graded_items(failure))
        result = failure.result
        screen = self._state.load_case_screen(result.case, repeat=result.repeat)
        reply = next((slot.reply for slot in screen.slots if slot.model == result.model), None)
        if reply is None:
            return ""
        if reply.completion.error is not None:
            # An error message can contain the model name.
            return "" if is_blind else reply.completion.error
        details = [verdict.detail for verdict in reply.outcome.verdicts if not verdict.passed]
        return "; ".join(details)


def _truncate_start(text: str, width: int) -> str:
    """Truncate the start of `text`, since ids and model names often share a prefix."""
    if width <= 0:
        return ""
    if cell_len(text) > width:
        text = text[-width:]
        while text and cell_len(text) >= width:
            text = text[1:]
        text = "…" + text
    return fit_text(text, width)


def build_detail_lines(pane: Pane, grades: Sequence[GradeEvent], width: int) -> list[Line]:
    """`grades` must contain only the case's grades that the grader may see."""
    case = pane.screen.case
    lines = _build_field_lines(pane, width=width)
    items = {item.text for item in case.rubric}
    for grade in sorted(grades, key=lambda grade: grade.grade != 0):
        if grade.reply_hash == pane.slot.reply_hash and grade.item in items:
            lines += _build_grade_lines(grade, run_id=pane.screen.run.id, width=width)
    return lines


def _build_field_lines(pane: Pane, *, width: int) -> list[Line]:
    if pane.reply is None:
        return []
    mismatches_first = sorted(
        build_field_lines(pane.screen.case, pane.reply), key=attrgetter("is_match")
    )
    lines = []
    for field in mismatches_first[:_MAX_FIELDS]:
        text = f"{field.path}: {field.actual}"
        if field.is_match:
            lines += wrap_text(text, width=width, style=TextStyle.GOOD, first_prefix="✓ ")
        else:
            text += f", expected {field.expected}"
            lines += wrap_text(text, width=width, style=TextStyle.BAD, first_prefix="✗ ")
    return lines


def _build_grade_lines(grade: GradeEvent, *, run_id: int, width: int) -> list[Line]:
    source = format_grader_label(grade.grader)
    if grade.run_id not in (None, run_id):
        source += f", carried from run {grade.run_id}"
    if grade.reason:
        source += f": {grade.reason}"
    text = f"{grade.item} ({source})"
    return wrap_text(
        text[:_MAX_TEXT_LENGTH],
        width=width,
        style=TextStyle.BAD if grade.grade == 0 else TextStyle.PLAIN,
        first_prefix=f"{grade.grade} ",
    )

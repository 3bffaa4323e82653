"""The title and the collapsible page of a case, shown above its replies."""

from itertools import islice, pairwise, takewhile

from tui_eval.domain.case import Case
from tui_eval.domain.text import format_count
from tui_eval.grading.screen import CaseScreen
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.conversation import (
    build_answer_segments,
    build_case_text,
)
from tui_eval.tui.rendering.flow import Row
from tui_eval.tui.rendering.lines import (
    Highlight,
    Line,
    Segment,
    find_row_end,
    measure_line,
    truncate_line,
)
from tui_eval.tui.rendering.pages import ScrollWindow, TextPage, build_text_page

# A case with at most this many rows requests enough height to be shown in full.
_MAX_SHORT_CASE_ROWS = 5
# The first row of a turn, the gap marker, and the last row.
_MIN_ROWS_WITH_GAP = 3
_MAX_PREVIEW_LENGTH = 300
_ELLIPSIS = Segment(" …", TextStyle.ACCENT)


def build_case_title(screen: CaseScreen) -> Line:
    title = [Segment(screen.case.id, TextStyle.BOLD)]
    if screen.run.settings.repeats > 1:
        title.append(Segment(f" · repeat {screen.repeat}", TextStyle.DIM))
    return title


def build_answer_page(case: Case) -> TextPage:
    """Return a page with the expected value and the reference of `case`."""
    segments = build_answer_segments(case)
    if case.expected is None:
        # Drop the "Reference:" label, which the panel's title repeats.
        del segments[:1]
    return build_text_page(segments)


class PromptPage(TextPage):
    """A case's text, folded if it overflows so that the question and reference are visible.

    The folded page has one summary row for the messages before the last user turn, the start and
    end of that turn, and the reference. Scrolling unfolds it.
    """

    def __init__(self, case: Case, *, with_answer: bool = True) -> None:
        """If `with_answer` is false, the caller must also show `build_answer_page`."""
        self._case = build_case_text(case, with_answer=with_answer)
        super().__init__(self._case.text, highlights=self._case.highlights)
        self.is_folded = True
        self._top = self._case.question_start

    def _unfold(self) -> None:
        self.is_folded = False
        self._wrap_cache_key = None

    def count_rows_needed(self, *, width: int, max_rows: int) -> int:
        row_count = super().count_rows_needed(width=width, max_rows=max_rows + 1)
        is_short = row_count <= min(max_rows, _MAX_SHORT_CASE_ROWS)
        folds_turns = self.is_folded and self._case.history_summary
        if is_short or not folds_turns:
            return min(row_count, max_rows)
        rows = self.flow.iter_rows_from(self._case.question_start, width=width)
        return 1 + len(list(islice(rows, max_rows - 1)))

    def resize(self, *, width: int, height: int) -> None:
        requested_offset = self._requested_offset
        if requested_offset is not None and self.is_folded:
            self._requested_offset = None
            super().resize(width=width, height=height)
            if not self._is_visible(requested_offset):
                self._unfold()
                self.scroll_into_view(requested_offset)
        super().resize(width=width, height=height)

    def _build_window_rows(self) -> list[Row]:
        if not self.is_folded:
            return super()._build_window_rows()
        all_rows = self._list_rows_from(0, count=self.height + 1)
        if len(all_rows) <= self.height:
            return all_rows
        case = self._case
        question = self._list_rows_between(case.question_start, case.answer_start)
        answer = self._list_rows_between(case.answer_start, len(self.text))
        available_rows = self.height
        history_rows = []
        if case.history_summary and available_rows > 1 + len(answer[:1]):
            history_rows = [self._build_history_row()]
            available_rows -= 1
        answer_height = self._compute_answer_height(answer, available_rows, len(question))
        answer = self._truncate_rows(answer, answer_height)
        available_rows -= len(answer)
        question = self._elide_middle_rows(question, available_rows)
        return history_rows + question + answer

    def _compute_answer_height(
        self, answer: list[Row], available_rows: int, question_rows: int
    ) -> int:
        """Return the rows that the question leaves free, or up to a third if it overflows."""
        if question_rows < available_rows:
            return available_rows - question_rows
        if available_rows == 1:
            return 0
        max_rows = max(1, available_rows // 3)
        if len(answer) <= max_rows:
            return max_rows
        # The answer is truncated anyway, so only its first line takes rows from the question.
        line_end = self.text.find("\n", answer[0].start, answer[max_rows].start)
        return max_rows if line_end < 0 else sum(row.start <= line_end for row in answer)

    def _list_rows_between(self, start: int, end: int) -> list[Row]:
        """Return the rows from offset `start` to `end`, at most `height` + 1 of them."""
        rows = self._list_rows_from(start, count=self.height + 1)
        return list(takewhile(lambda row: row.start < end, rows))

    def _build_history_row(self) -> Row:
        case = self._case
        preview = self.text[: min(case.question_start, _MAX_PREVIEW_LENGTH)]
        line = [
            Segment(f"▸ {case.history_summary}", TextStyle.ACCENT),
            Segment(f" · {preview.removeprefix('system: ').strip()}", TextStyle.DIM),
        ]
        return Row(0, case.question_start, truncate_line(line, self.width))

    def _truncate_rows(self, rows: list[Row], available_rows: int) -> list[Row]:
        if len(rows) <= available_rows or available_rows == 0:
            return rows[:available_rows]
        *full_rows, last = rows[:available_rows]
        return [*full_rows, self._truncate_row(last)]

    def _truncate_row(self, row: Row) -> Row:
        """Shorten `row` and append an ellipsis."""
        *prefix, span = row.parts
        assert isinstance(span, Highlight)
        prefix_segments = [part for part in prefix if isinstance(part, Segment)]
        available_width = self.width - measure_line([*prefix_segments, _ELLIPSIS])
        end, _ = find_row_end(
            self.text,
            start=span.start,
            width=max(1, available_width),
        )
        return Row(row.start, row.end, [*prefix, Highlight(span.start, end), _ELLIPSIS])

    def _elide_middle_rows(self, rows: list[Row], available_rows: int) -> list[Row]:
        """Elide the middle of `rows`, since a question may precede or follow its context."""
        if len(rows) <= available_rows or available_rows < _MIN_ROWS_WITH_GAP:
            return self._truncate_rows(rows, available_rows)
        # Skip blank rows, since few rows are available.
        head = self._drop_blank_rows(rows)[: available_rows // 3] or rows[:1]
        gap_start = head[-1].end
        tail = self._list_last_question_rows(after=gap_start)[len(head) - available_rows :]
        if not tail or not self.text[gap_start : tail[0].start].strip():
            return [*head, *tail]
        if len(head) + len(tail) == available_rows:
            # The gap marker takes one row.
            del tail[0]
        tail_start = tail[0].start
        word_count = len(self.text[gap_start:tail_start].split())
        label = Segment(f"⋯ {format_count(word_count, 'more word')} ⋯", TextStyle.ACCENT)
        return [*head, Row(gap_start, tail_start, [label]), *tail]

    def _drop_blank_rows(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if self.text[row.start : row.end].strip()]

    def _list_last_question_rows(self, *, after: int) -> list[Row]:
        question = self.text[: self._case.answer_start]
        end = len(question.rstrip())
        start = self._find_offset_above(end, rows=self.height)
        rows = self._list_rows_between(max(start, after), end)
        return self._drop_blank_rows(rows)

    def compute_window(self) -> ScrollWindow:
        """Return the scroll window. When folded, it ends at the first omitted text."""
        window = super().compute_window()
        if not self.is_folded or not self._rows:
            return window
        start = 0 if self._rows[0].spans else self._case.question_start
        end = window.end
        for row, following in pairwise(self._rows):
            skipped = self.text[row.end : following.start]
            if not following.spans or skipped.strip():
                end = row.end
        return ScrollWindow(max(start, window.start), end, window.total)

    def scroll(self, rows: int) -> None:
        self._unfold()
        super().scroll(rows)

    def scroll_to(self, fraction: float) -> None:
        self._unfold()
        super().scroll_to(fraction)

"""The comparison of two runs: the verdict, the suite diff, and the list of changed cases."""

from collections.abc import Iterator, Sequence

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.suite import Run
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.reports.comparison.report import RunComparison
from tui_eval.reports.comparison.text_diff import ADDED, REMOVED, UNCHANGED, DiffLine
from tui_eval.reports.comparison.verdict_text import iter_verdict_texts
from tui_eval.reports.decision.headline import format_short_run_name
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import (
    KeyBinding,
    build_paging_bindings,
    build_reveal_binding,
    build_step_bindings,
    build_vertical_bindings,
)
from tui_eval.tui.rendering.lines import SPACE, Line, Segment
from tui_eval.tui.rendering.pages import ListPage, TextPage, build_text_page
from tui_eval.tui.rendering.tables import TableLayout
from tui_eval.tui.screens.compare_case import ChangedCaseView
from tui_eval.tui.screens.compare_grade import ComparisonGradeView
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.grading import create_comparison_session
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import (
    BOX_HEIGHT,
    BOX_WIDTH,
    LOADING,
    Frame,
    Panel,
    Size,
    View,
    build_heading,
    build_notice_frame,
)

HIDDEN_CASES_NOTICE = (
    "Cases that you have not finished grading are left out. Press r to include them."
)
_GRADE_HINT = "g grades the ungraded cases, blind. Press r to include them as they are."
# The list keeps this many rows, regardless of the diff's length.
_MIN_LIST_ROWS = 4

_DIFF_STYLES = {REMOVED: TextStyle.BAD, ADDED: TextStyle.GOOD, UNCHANGED: TextStyle.DIM}


class CompareView(View):
    title = "Comparing two runs"

    def __init__(
        self,
        state: AppState,
        ui: UiState,
        *,
        old: Run,
        new: Run,
        earlier_runs: Sequence[Run],
    ) -> None:
        """`earlier_runs` lists the alternatives to `old`, oldest first."""
        self._state = state
        self._ui = ui
        self._old = old
        self._new = new
        self._earlier_runs = earlier_runs
        self._session = create_comparison_session(state, old=old, new=new)
        self._list = ListPage(selectable=True)
        self._summary = TextPage("")
        self._summary_rows = 0
        self._comparison: RunComparison | None = None
        self._revealed = False
        state.reports.invalidate_comparison()

    # Updating

    def update(self, size: Size) -> None:
        blinding = self._state.create_blinding(revealed=self._revealed)
        comparison = self._state.reports.get_comparison(self._old, self._new, blinding)
        if comparison and comparison is not self._comparison:
            summary = _build_summary_page(comparison)
            if summary.text != self._summary.text:
                self._summary = summary
        self._comparison = comparison
        if comparison is None:
            return
        width = size.width - BOX_WIDTH
        TableLayout(comparison.section, width=width - 1).fill_page(self._list)
        list_height = min(self._list.length, _MIN_LIST_ROWS) + 1 + BOX_HEIGHT
        max_rows = max(1, size.height - list_height - BOX_HEIGHT)
        self._summary_rows = self._summary.count_rows_needed(width=width, max_rows=max_rows)

    # Drawing

    def build_frame(self, size: Size) -> Frame:
        title = (
            f"{format_short_run_name(self._old, prefix='Run')} → {format_short_run_name(self._new)}"
        )
        comparison = self._comparison
        if comparison is None:
            return build_notice_frame(title, LOADING)
        summary = Panel(self._summary, build_heading(title), scroll_hint="Space")
        count = len(comparison.changed_cases)
        list_panel = Panel(
            self._list, build_heading(format_count(count, "change")), on_click=self._list.select_row
        )
        return Frame(
            top=[summary],
            top_height=self._summary_rows + BOX_HEIGHT,
            panes=[list_panel] if count else [],
            status=_build_status(comparison),
        )

    # Actions

    def _require_comparison(self) -> RunComparison:
        if self._comparison is None:
            raise ActionRejectedError("The comparison is still loading.")
        return self._comparison

    def _open_case(self) -> None:
        comparison = self._require_comparison()
        if not comparison.changed_cases:
            raise ActionRejectedError("There is no changed reply to show.")
        self._ui.subview = ChangedCaseView(
            self._state,
            self._ui,
            comparison=comparison,
            change_list=self._list,
            revealed=self._revealed,
            on_close=self._close_subview,
        )

    def _close_subview(self) -> None:
        self._ui.subview = self

    def _start_grading(self) -> None:
        self._session.queue.set_pairs(self._require_comparison().to_grade)
        self._session.go_to_next_screen()
        if self._session.end_reason:
            raise ActionRejectedError("This comparison has no ungraded replies.")
        self._open_grading()

    def _undo(self) -> None:
        self._session.undo()
        self._open_grading()
        self._ui.show_success("undone")

    def _open_grading(self) -> None:
        # The verdict of a partly graded case would unblind its panes.
        self._revealed = False
        self._state.reports.invalidate_comparison()
        # So would the open run's grade count, which increases only for that run's replies.
        self._state.reports.hide_count_while(self._is_open)
        self._ui.subview = ComparisonGradeView(
            self._state, self._ui, self._session, self._close_subview
        )

    def _is_open(self) -> bool:
        return isinstance(self._ui.subview, CompareView | ChangedCaseView | ComparisonGradeView)

    def _cycle_older_run(self, step: int) -> None:
        ids = [run.id for run in self._earlier_runs]
        index = ids.index(self._old.id) + step if self._old.id in ids else -1
        if not 0 <= index < len(ids):
            direction = "earlier" if step < 0 else "later"
            raise ActionRejectedError(
                f"There is no {direction} run to compare run {self._new.id} with."
            )
        self._ui.subview = CompareView(
            self._state,
            self._ui,
            old=self._earlier_runs[index],
            new=self._new,
            earlier_runs=self._earlier_runs,
        )

    def _toggle_reveal(self) -> None:
        self._revealed = not self._revealed

    def _close(self) -> None:
        self._ui.subview = None

    def get_key_bindings(self) -> list[KeyBinding]:
        comparison = self._comparison
        return [
            KeyBinding(["escape"], "back to the runs", self._close, footer="back"),
            KeyBinding(
                ["g"],
                "grade the replies of both runs that need it, blind",
                self._start_grading,
                footer="grade" if comparison and comparison.to_grade else "",
            ),
            KeyBinding(
                ["enter"],
                "read this case's two replies",
                self._open_case,
                footer="replies" if comparison and comparison.changed_cases else "",
            ),
            *build_step_bindings(
                self._cycle_older_run,
                "[]",
                "run to compare the newer one with",
                footer="older run" if len(self._earlier_runs) > 1 else "",
            ),
            *build_vertical_bindings(self._list.scroll, "change"),
            *build_paging_bindings(lambda: self._summary, "the verdict and the diff"),
            KeyBinding(["u"], "undo the last grade given in this comparison", self._undo),
            build_reveal_binding(self._toggle_reveal),
        ]


def _build_status(comparison: RunComparison) -> Line:
    if not comparison.has_hidden_cases:
        return []
    if comparison.to_grade:
        return [Segment(_GRADE_HINT, TextStyle.ACCENT)]
    return [Segment(HIDDEN_CASES_NOTICE, TextStyle.DIM)]


def _build_summary_page(comparison: RunComparison) -> TextPage:
    segments: Line = []
    for line in _iter_summary_lines(comparison):
        segments += [Segment(format_one_line(text), style) for text, style in line]
        segments.append(Segment("\n"))
    return build_text_page(segments[:-1])


def _iter_summary_lines(comparison: RunComparison) -> Iterator[Line]:
    for counts, meaning, style in iter_verdict_texts(comparison):
        yield [Segment(counts, style | TextStyle.BOLD), SPACE, Segment(meaning)]
    for notice in comparison.notices:
        yield [Segment(notice, TextStyle.DIM)]
    yield []
    if not comparison.changes:
        yield [Segment("The prompts and settings that both runs have are the same.", TextStyle.DIM)]
    for change in comparison.changes:
        yield [Segment("Changed: ", TextStyle.ACCENT), Segment(change.title, TextStyle.BOLD)]
        yield from map(_build_diff_line, change.lines)
    if comparison.omitted_change_count:
        omitted = format_count(comparison.omitted_change_count, "more change")
        yield [Segment(f"And {omitted}.", TextStyle.DIM)]


def _build_diff_line(line: DiffLine) -> Line:
    style = _DIFF_STYLES[line.symbol]
    segments = [Segment(f"{line.symbol} ", style)]
    for text, changed in line.parts:
        is_marked = changed and line.is_partly_changed
        segments.append(Segment(text, style | TextStyle.DIFFERENCE if is_marked else style))
    return segments

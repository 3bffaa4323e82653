"""The Failures view: failures grouped by cause, each beside the other models' replies."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from tui_eval.analysis.slices import Slice
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.grade import GradeEvent, Grader
from tui_eval.domain.text import format_count
from tui_eval.reports.failures import GRADED_0, Failure, FailureFilter, FailureList, FailurePattern
from tui_eval.reports.selection import ReplySelection
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, build_step_bindings, build_vertical_bindings
from tui_eval.tui.panes.pane import Pane, build_panes
from tui_eval.tui.panes.pane_row import PaneRow
from tui_eval.tui.rendering.case_page import build_case_title
from tui_eval.tui.rendering.lines import Line, Segment, fit_text
from tui_eval.tui.rendering.pages import ListPage
from tui_eval.tui.screens.failure_lines import FailureLines, build_detail_lines
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.case_search import CaseFinder
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import (
    BOX_HEIGHT,
    BOX_WIDTH,
    LOADING,
    CursorPosition,
    Frame,
    Panel,
    Size,
    View,
    build_heading,
    build_notice_frame,
)
from tui_eval.tui.widgets.overlays import open_picker

_TOP_HEIGHT_RATIO = 0.45
_MIN_LIST_ROWS = 5
_MIN_PROMPT_ROWS = 5
_MAX_DETAILS_WIDTH = 80


class FailuresView(View):
    title = "Failures"

    def __init__(
        self, state: AppState, ui: UiState, selection: ReplySelection | None = None
    ) -> None:
        """With a `selection`, list its replies instead, as a subview of the Decision view."""
        self._state = state
        self._ui = ui
        self._list = ListPage(selectable=True)
        self._details = ListPage()
        self._panes = PaneRow(state, ui, highlights_failures=True)
        self._default_filter = FailureFilter(selection=selection)
        self._filter = self._default_filter
        if selection:
            self.title = "Replies"
            self._panes.revealed = ui.decision_revealed
        self._failures: FailureList | None = None
        self._finder = CaseFinder(state)
        self._initial_row = 0
        # Applied once the list has loaded.
        self._pending_position: CursorPosition | None = None
        # The selected failure's panes, and their cache key.
        self._cached_panes: list[Pane] = []
        self._pane_cache_key: object = None

    def copy_for_edited_run(self) -> "FailuresView":
        """Return a view with the same filter and row, for a case that may no longer fail."""
        view = FailuresView(self._state, self._ui)
        view._set_filter(self._filter)
        view._initial_row = self._list.cursor
        return view

    # Updating

    def update(self, size: Size) -> None:
        failures = self._state.reports.get_failures(self._panes.blinding, self._filter)
        # While a large run loads, the cached list may belong to another view.
        if failures is None or failures.filter.selection != self._filter.selection:
            return
        if failures is not self._failures:
            self._set_failures(failures)
        if self._pending_position:
            self._select_row(_find_row(self._pending_position, failures))
            self._pending_position = None
        details_width = _compute_details_width(size)
        inner_width = details_width - BOX_WIDTH
        list_width = size.width - details_width - BOX_WIDTH - 1
        self._list.set_content(
            len(failures.rows), partial(self._lines.build_line, width=list_width)
        )
        failure = self._get_selected_failure()
        if failure is None:
            self._panes.clear()
            return
        grades = self._list_visible_grades(failure.case, failures)
        panes = self._build_panes(failure)
        if failure.cause == GRADED_0:
            # The list already says so, even if the reply is blind or a judge graded it.
            panes = [replace(panes[0], is_graded_0=True), *panes[1:]]
        self._panes.update(panes, width=size.width)
        details = build_detail_lines(self._panes.get_focused_pane(), grades, inner_width)
        self._panes.case.arrange_panels(
            width=details_width, max_rows=_compute_top_height(size), can_split=False
        )
        if details:
            # The details and the prompt share one panel.
            prompt = self._panes.case.pages[0]
            available_height = _compute_top_height(size) - BOX_HEIGHT - len(details) - 1
            prompt.resize(width=inner_width, height=max(available_height, _MIN_PROMPT_ROWS))
            details += [[], *prompt.render_rows()]
        self._details.set_lines(details)

    def _list_visible_grades(self, case: CaseSummary, failures: FailureList) -> list[GradeEvent]:
        if not case.rubric:
            return []
        grades = self._state.get_grades(case.id)
        # The judge's grades and reasons would bias the person who is about to confirm them.
        is_to_confirm = failures.filter.only == FailurePattern.JUDGE_ZEROS
        is_hidden = is_to_confirm and failures.failures.is_blind(case)
        if failures.failures.can_show_other_graders(case) and not is_hidden:
            return grades
        grader = Grader(self._state.grader)
        return [grade for grade in grades if grade.grader == grader]

    def _set_failures(self, failures: FailureList) -> None:
        """Replace the list, keeping the cursor on the same failure."""
        selected = self._get_selected_failure()
        row = self._initial_row
        if self._failures is not None:
            row = self._list.cursor if self._failures.filter == failures.filter else 0
        if selected:
            row = failures.row_by_key.get(selected.key, row)
        self._failures = failures
        self._lines = FailureLines(self._state, failures, self._finder)
        self._list.cursor = _find_nearest_failure(failures, row, step=1)

    def _get_selected_failure(self) -> Failure | None:
        if self._failures is None or not self._failures.rows:
            return None
        row = self._failures.rows[self._list.cursor]
        return row if isinstance(row, Failure) else None

    def _build_panes(self, failure: Failure) -> list[Pane]:
        result = failure.result
        blinding = self._panes.blinding
        cache_key = (result, blinding, self._state.reports.version)
        if cache_key != self._pane_cache_key:
            screen = self._state.load_case_screen(result.case, repeat=result.repeat)
            panes = build_panes(screen, blind=blinding.should_hide(screen))
            selection = self._filter.selection
            rival = selection.rival if selection else ""
            # Order: the listed reply, then its rival, then the others.
            panes.sort(key=lambda pane: pane.slot.model != rival)
            self._cached_panes = sorted(panes, key=lambda pane: pane.slot.model != result.model)
            self._pane_cache_key = cache_key
        return self._cached_panes

    # Drawing

    def build_frame(self, size: Size) -> Frame:
        failures = self._failures
        if failures is None:
            return build_notice_frame(self.title, LOADING)
        failure = self._get_selected_failure()
        if failure is None:
            return build_notice_frame(self.title, self._explain_empty_list())
        hints = ["blind; r reveals"] if failures.failures.is_blind(failure.case) else []
        if self._state.run.settings.repeats > 1:
            hints.append("×N identical repeats")
        list_panel = Panel(
            self._list,
            self._build_list_title(failures),
            caption=[Segment(" · ".join(hints), TextStyle.DIM)],
            weight=size.width - _compute_details_width(size),
            on_click=self._handle_click,
            on_scroll=self._move_cursor,
        )
        details = Panel(
            self._details,
            build_case_title(self._panes.get_focused_pane().screen),
            weight=_compute_details_width(size),
            scroll_hint=", .",
        )
        side_panels = [details] if self._details.length else self._panes.case.build_panels()
        causes = [f"{cause} ({count:,})" for cause, count in failures.count_by_cause.items()]
        return Frame(
            top=[list_panel, *side_panels],
            top_height=_compute_top_height(size),
            panes=self._panes.build_panels(),
            status=[Segment(fit_text(" · ".join(causes), size.width - 2), TextStyle.DIM)],
        )

    def _describe_filter(self) -> str:
        fields = asdict(replace(self._filter, selection=None, slices=())).items()
        parts = [f"{name}: {value}" for name, value in fields if value]
        parts += [case_slice.label for case_slice in self._filter.slices]
        if self._filter.selection:
            parts.insert(0, self._filter.selection.label)
        return " · ".join(parts)

    def _build_list_title(self, failures: FailureList) -> Line:
        listed_count = sum(failures.count_by_cause.values())
        count = format_count(listed_count, "failure")
        if self._filter.selection:
            count = format_count(listed_count, "reply", "replies")
        if self._state.reports.are_failures_loading:
            count += " · loading"
        title = build_heading(count)
        if filters := self._describe_filter():
            title.append(Segment(f" · {filters}", TextStyle.ACCENT))
        return title

    def _explain_empty_list(self) -> str:
        filters = self._describe_filter()
        if not filters:
            return "No check has failed, no call has failed, and nothing has a grade of 0."
        text = f"Nothing matches {filters}. Esc clears the filters."
        if self._filter.model:
            text += " Blind replies are not listed under a model; r reveals them."
        return text

    # Actions

    def get_cursor_position(self) -> CursorPosition | None:
        return self._panes.get_cursor_position()

    def set_cursor_position(self, position: CursorPosition) -> None:
        self._pending_position = position

    def _select_row(self, row: int | None, *, step: int = 1) -> None:
        if row is not None and self._failures:
            self._list.cursor = _find_nearest_failure(self._failures, row, step=step)
            self._panes.focus = 0
            self._details.top = 0

    def _move_cursor(self, rows: int) -> None:
        self._select_row(self._list.cursor + rows, step=1 if rows > 0 else -1)

    def _handle_click(self, row: int) -> None:
        self._select_row(self._list.get_index_at(row))

    def _scroll_details(self, step: int) -> None:
        pages = [self._details] if self._details.length else self._panes.case.pages
        for page in pages:
            page.scroll(2 * step)

    def _cycle_cause(self, step: int) -> None:
        failure = self._get_selected_failure()
        if failure is None or self._failures is None:
            return
        causes = list(self._failures.count_by_cause)
        index = (causes.index(failure.cause) + step) % len(causes)
        self._list.top = self._failures.rows.index(causes[index])
        self._select_row(self._list.top)

    def _set_filter(self, failure_filter: FailureFilter) -> None:
        self._filter = failure_filter
        self._panes.set_search_query(failure_filter.text)
        self._panes.focus = 0

    def _navigate_back(self) -> None:
        if self._filter.selection and self._filter == self._default_filter:
            self._ui.subview = None
        else:
            self._set_filter(self._default_filter)

    def _apply_filter(self, field: str, value: str) -> None:
        change: dict[str, Any] = {field: value}
        self._set_filter(replace(self._filter, **change))

    def _apply_slice_filter(self, case_slice: Slice) -> None:
        others = [other for other in self._filter.slices if other.field != case_slice.field]
        self._set_filter(replace(self._filter, slices=(*others, case_slice)))

    def _get_loaded_failures(self) -> FailureList:
        if self._failures is None:
            raise ActionRejectedError("The failures are still loading.")
        return self._failures

    def _pick_filter(self) -> None:
        failures = self._get_loaded_failures()
        choices = failures.choices
        labels = [
            f"tag: #{value}" if field == "tag" else f"{field}: {value}" for field, value in choices
        ]
        labels += [case_slice.label for case_slice in failures.slice_choices]

        def apply_choice(index: int) -> None:
            if index < len(choices):
                self._apply_filter(*choices[index])
            else:
                self._apply_slice_filter(failures.slice_choices[index - len(choices)])

        open_picker(self._ui, "Filter", labels, apply_choice)

    def _cycle_only_filter(self) -> None:
        modes = [value for field, value in self._get_loaded_failures().choices if field == "only"]
        # Cycle from no filter through each mode, and back to no filter.
        next_mode = dict(zip(["", *modes], [*modes, ""], strict=True))
        self._apply_filter("only", next_mode.get(self._filter.only, ""))

    def _prompt_search_text(self) -> None:
        self._ui.prompt = TextPrompt(
            label="Search",
            text=self._filter.text,
            on_submit=partial(self._apply_filter, "text"),
        )

    def _retry_failed_calls(self) -> None:
        self._state.retry_failed_calls(confirm=partial(self._ui.confirm, key="a"))

    def get_key_bindings(self) -> list[KeyBinding]:
        is_selection = self._filter.selection is not None
        return [
            *build_vertical_bindings(self._move_cursor, "failure"),
            *build_step_bindings(self._cycle_cause, "[]", "cause", footer="cause"),
            *build_step_bindings(
                lambda step: self._move_cursor(step * self._list.height),
                "{}",
                "page of failures",
                summary="previous/next page",
            ),
            KeyBinding(
                ["f"],
                "filter by model, cause, tag, group or metadata",
                self._pick_filter,
                footer="filter",
                opens_editor=True,
                summary="filter by model, cause, tag",
            ),
            KeyBinding(
                ["v"],
                "show only where models disagree, all fail, or repeats or graders differ",
                self._cycle_only_filter,
                footer="only",
                summary="only where results differ",
            ),
            KeyBinding(
                ["/"],
                "search prompts, replies, verdicts and notes",
                self._prompt_search_text,
                footer="search",
                opens_editor=True,
                summary="search the failures",
            ),
            KeyBinding(
                ["escape"],
                "clear the filters, or go back" if is_selection else "clear the filters",
                self._navigate_back,
                footer="back" if is_selection else "",
            ),
            KeyBinding(
                ["a"],
                "retry: make the failed and missing calls again",
                self._retry_failed_calls,
                footer="retry",
                summary="retry the failed calls",
            ),
            self._panes.actions.build_grade_binding(),
            *self._panes.get_key_bindings(in_footer={"note", "pane", "reveal"}),
            *build_step_bindings(
                self._scroll_details, ",.", "lines of the details", summary="scroll the details"
            ),
        ]


def _compute_details_width(size: Size) -> int:
    return min(size.width // 3, _MAX_DETAILS_WIDTH)


def _compute_top_height(size: Size) -> int:
    return max(_MIN_LIST_ROWS + BOX_HEIGHT, int(size.height * _TOP_HEIGHT_RATIO))


def _find_nearest_failure(failures: FailureList, row: int, *, step: int) -> int:
    """Return `row`, or `row + step` if it is a cause heading. Row 0 is always a heading."""
    if not failures.rows:
        return 0
    row = max(1, min(row, len(failures.rows) - 1))
    return row if isinstance(failures.rows[row], Failure) else row + step


def _find_row(position: CursorPosition, failures: FailureList) -> int | None:
    """Return the row of the failure at `position`, or else of another model's on that case."""
    row_by_model: dict[str, int] = {}
    for index, row in enumerate(failures.rows):
        if isinstance(row, Failure) and row.case.id == position.case_id:
            row_by_model.setdefault(row.result.model, index)
    first = min(row_by_model.values(), default=None)
    return row_by_model.get(position.model, first)

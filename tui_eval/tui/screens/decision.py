"""The Decision view: a summary and tabs of tables, where a cell opens its replies."""

from functools import partial

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.grading.queues.base import EndReason
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import (
    KeyBinding,
    build_paging_bindings,
    build_reveal_binding,
    build_step_bindings,
    build_vertical_bindings,
)
from tui_eval.tui.rendering.decision_summary import (
    build_notes,
    build_summary,
)
from tui_eval.tui.rendering.decision_tabs import TabContent, build_breakdown_tab, build_sections_tab
from tui_eval.tui.rendering.lines import Line, Segment, wrap_text
from tui_eval.tui.rendering.tab_bar import TabBar
from tui_eval.tui.rendering.tables import (
    CellCursor,
    TablePage,
    build_block,
    build_cell_block,
)
from tui_eval.tui.screens.failures import FailuresView
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.exports import render_markdown
from tui_eval.tui.state.run_reports import BreakdownReport, DecisionReport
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
from tui_eval.tui.widgets.overlays import open_picker

_SUMMARY_TAB = "Summary"
_BREAKDOWN_TAB = "Groups"
_NOTES_TAB = "Notes"
# A shorter frame has its tabs on the top border.
_MIN_HEIGHT_WITH_TAB_ROWS = 27
_BORDER_ROW = -1
_MAX_FIELD_LENGTH = 16


class DecisionView(View):
    title = "Decision"

    def __init__(self, state: AppState, ui: UiState) -> None:
        self._state = state
        self._ui = ui
        self._report: DecisionReport | None = None
        self._breakdown: BreakdownReport | None = None
        self._size = Size(0, 0)
        self._tab = _SUMMARY_TAB
        # By tab, so that each keeps its cursor.
        self._pages: dict[str, TablePage] = {}
        # The tab whose page is up to date, if any.
        self._built_tab: str | None = None
        self._omitted_finding_count = 0
        self._measure_name = ""
        # The metadata field that replaces the groups, if any, and the tab that was open before.
        self._slice_field: str | None = None
        self._tab_before_slices = _SUMMARY_TAB
        self._has_auto_revealed = False
        # The scroll position and cursor to restore when the report has reloaded.
        self._saved_position: tuple[int, CellCursor | None] | None = None

    @property
    def _page(self) -> TablePage:
        if self._tab not in self._pages:
            self._pages[self._tab] = TablePage()
        return self._pages[self._tab]

    @property
    def _slice_fields(self) -> tuple[str, ...]:
        return () if self._slice_field is None else (self._slice_field,)

    # Updating

    def handle_tick(self) -> None:
        # Reveal once grading is done. A settled run has cases whose cleared rivals were never
        # graded, and a finished run may have skipped failed replies.
        session = self._state.started_session
        end = session.end_reason if session else None
        has_only_failures_left = self._report and self._report.has_only_failures_left
        is_done = end is EndReason.DECIDED or (
            end is EndReason.ONLY_SKIPPED and has_only_failures_left
        )
        if is_done and not self._has_auto_revealed:
            self._has_auto_revealed = True
            self._ui.decision_revealed = True

    def update(self, size: Size) -> None:
        blinding = self._state.create_blinding(revealed=self._ui.decision_revealed)
        report = self._state.reports.get_decision(blinding)
        if report is None:
            self._release_report()
            return
        if report is not self._report or size != self._size:
            self._report = report
            self._size = size
            self._built_tab = None
        if self._tab not in self._list_tabs():
            self._tab = _SUMMARY_TAB
        if self._tab == _BREAKDOWN_TAB:
            reports = self._state.reports
            breakdown = reports.get_breakdown(report, self._slice_field, self._measure_name)
            if breakdown and breakdown is not self._breakdown:
                self._breakdown = breakdown
                self._built_tab = None
        if self._built_tab != self._tab:
            self._fill_page(report)
        self._page.resize(width=size.width - BOX_WIDTH, height=size.height - BOX_HEIGHT)

    def _release_report(self) -> None:
        """Drop the pages' references to the report, whose table is large."""
        if self._report:
            self._saved_position = (self._page.top, self._page.selected)
            self._report = self._breakdown = None
            self._pages = {}

    def _fill_page(self, report: DecisionReport) -> None:
        tab_lines = []
        if self._has_tab_rows:
            tab_bar = self._build_tab_bar()
            tab_lines = [tab_bar.build_line(), tab_bar.build_underline()]
        size = Size(self._size.width - BOX_WIDTH, self._size.height - BOX_HEIGHT - len(tab_lines))
        block, width, heading = self._build_content(report, size)
        self._page.set_block(block, content_width=width, heading=[*tab_lines, *heading])
        self._built_tab = self._tab
        if self._saved_position and block.length:
            top, selected = self._saved_position
            is_in_block = selected and selected.line < block.length
            self._page.top, self._page.selected = top, selected if is_in_block else None
            self._saved_position = None

    def _build_content(self, report: DecisionReport, size: Size) -> TabContent:
        page = report.page
        if self._tab == _SUMMARY_TAB:
            advice = next(iter(report.sections_by_tab.get("Advice", ())), None)
            lines, self._omitted_finding_count, width = build_summary(
                page, hidden_notice=report.hidden_notice, advice=advice, size=size
            )
            return TabContent(build_cell_block(len(lines), lines.__getitem__), width)
        if self._tab == _NOTES_TAB:
            lines = build_notes(page, width=size.width)
            return TabContent(build_cell_block(len(lines), lines.__getitem__), size.width)
        if self._tab != _BREAKDOWN_TAB:
            return build_sections_tab(
                page, self._tab, report.sections_by_tab[self._tab], width=size.width
            )
        if not report.table.run_results.cases:
            notice = wrap_text(report.hidden_notice, width=size.width, style=TextStyle.WARNING)
            return TabContent(build_block(notice), size.width)
        if self._breakdown is None:
            return TabContent(build_block([]), size.width, [[Segment(LOADING)]])
        measure_bar = self._build_measure_bar(self._breakdown)
        return build_breakdown_tab(
            page,
            self._breakdown.section,
            headline=self._breakdown.headline,
            measure_bar=measure_bar,
            width=size.width,
        )

    # Drawing

    @property
    def _has_tab_rows(self) -> bool:
        return self._size.height >= _MIN_HEIGHT_WITH_TAB_ROWS

    def _list_tabs(self) -> list[str]:
        others = self._report.sections_by_tab if self._report else ()
        return [_SUMMARY_TAB, _BREAKDOWN_TAB, *others, _NOTES_TAB]

    def _build_tab_bar(self) -> TabBar:
        tabs = self._list_tabs()
        titles = list(tabs)
        if self._slice_field is not None:
            field = format_one_line(self._slice_field, _MAX_FIELD_LENGTH)
            titles[tabs.index(_BREAKDOWN_TAB)] = f"By {field}"
        width = self._size.width - BOX_WIDTH - (0 if self._has_tab_rows else 2)
        return TabBar(titles, tabs.index(self._tab), width=width)

    def _build_measure_bar(self, breakdown: BreakdownReport) -> TabBar:
        names = breakdown.measure_names
        return TabBar(
            names, names.index(breakdown.measure_name), width=self._size.width - BOX_WIDTH
        )

    def build_frame(self, size: Size) -> Frame:
        report = self._report
        if report is None:
            return build_notice_frame(self.title, LOADING)
        title = build_heading(report.page.title)
        horizontal_scroll = self._page.get_horizontal_window()
        panel = Panel(
            self._page,
            title if self._has_tab_rows else self._build_tab_bar().build_line(),
            caption=self._build_caption(report),
            horizontal_window=None if horizontal_scroll.is_complete else horizontal_scroll,
            on_click_at=self._handle_click,
        )
        selection = self._page.selection
        status = []
        if selection:
            status = [Segment(f"Enter opens the replies: {selection.label}", TextStyle.DIM)]
        return Frame(top=[panel], status=status)

    def _build_caption(self, report: DecisionReport) -> Line:
        """Count what qualifies the figures on screen, so that no tab or size hides it."""
        parts = []
        if self._state.reports.is_decision_loading or report.breakdown.is_loading:
            parts.append(Segment("updating", TextStyle.WARNING))
        if report.hidden_notice and self._tab != _SUMMARY_TAB:
            cases = format_count(len(report.table.run_results.hidden_cases), "unfinished case")
            parts.append(Segment(f"excludes {cases}", TextStyle.WARNING))
        counts = []
        if report.page.caveats:
            counts.append(format_count(len(report.page.caveats), "caveat"))
        if self._tab == _SUMMARY_TAB and self._omitted_finding_count:
            counts.append(format_count(self._omitted_finding_count, "more finding"))
        if counts and self._tab != _NOTES_TAB:
            style = TextStyle.WARNING if report.page.caveats else TextStyle.DIM
            parts.append(Segment(f"{' and '.join(counts)}: press !", style))
        return [segment for part in parts for segment in (Segment("·", TextStyle.DIM), part)][1:]

    # Actions

    def _open_replies(self) -> None:
        selection = self._page.selection
        if selection is None:
            raise ActionRejectedError("No cell is selected. The arrow keys move to one.")
        self._ui.subview = FailuresView(self._state, self._ui, selection)

    def _handle_click(self, row: int, column: int) -> None:
        # A title on the border starts one cell further right than the content.
        tab_row, tab_column = (0, column) if self._has_tab_rows else (_BORDER_ROW, column - 1)
        measure_row = tab_row + (2 if self._has_tab_rows else 1)
        previous_cell = self._page.selected
        if row == tab_row:
            if (index := self._build_tab_bar().get_index_at(tab_column)) is not None:
                self._show_tab(self._list_tabs()[index])
        elif row == measure_row and self._tab == _BREAKDOWN_TAB and self._breakdown:
            if (index := self._build_measure_bar(self._breakdown).get_index_at(column)) is not None:
                self._measure_name = self._breakdown.measure_names[index]
        elif row >= self._size.height - BOX_HEIGHT:
            if self._report and self._build_caption(self._report):
                self._show_tab(_NOTES_TAB)
        elif self._page.select_at(row, column) and self._page.selected == previous_cell:
            self._open_replies()

    def _show_tab(self, tab: str) -> None:
        self._tab = tab
        self._saved_position = None

    def _move_tab(self, step: int) -> None:
        tabs = self._list_tabs()
        if self._report is None:
            raise ActionRejectedError("The table is still loading.")
        self._show_tab(tabs[(tabs.index(self._tab) + step) % len(tabs)])

    def _move_measure(self, step: int) -> None:
        """From another tab, open the table without changing its measure."""
        if self._tab == _BREAKDOWN_TAB and self._breakdown:
            names = self._breakdown.measure_names
            index = names.index(self._measure_name) if self._measure_name in names else 0
            self._measure_name = names[(index + step) % len(names)]
        self._show_tab(_BREAKDOWN_TAB)

    def _pick_field(self) -> None:
        if self._report is None:
            raise ActionRejectedError("The table is still loading.")
        fields = self._report.unblinded_table.slices.fields
        if not fields:
            raise ActionRejectedError("No case of this run has metadata.")
        open_picker(self._ui, "Score by", fields, lambda index: self._show_slices(fields[index]))

    def _show_slices(self, field: str | None) -> None:
        """With no `field`, return to the tab that was open before the slices."""
        if self._slice_field is None:
            self._tab_before_slices = self._tab
        self._slice_field = field
        self._breakdown = self._built_tab = None
        self._pages.pop(_BREAKDOWN_TAB, None)
        self._show_tab(self._tab_before_slices if field is None else _BREAKDOWN_TAB)

    def _toggle_reveal(self) -> None:
        self._ui.decision_revealed = not self._ui.decision_revealed

    def _export_table(self, file_format: str) -> None:
        self._state.exports.start_export(
            self._state.run, file_format=file_format, slice_fields=self._slice_fields
        )
        self._ui.set_status_message("Exporting…", TextStyle.DIM)

    def _copy_table(self) -> None:
        if self._report is None or self._state.reports.is_decision_loading:
            raise ActionRejectedError("The table is still loading.")
        self._ui.terminal.copy(render_markdown(self._report.unblinded_table, self._slice_fields))

    def get_key_bindings(self) -> list[KeyBinding]:
        has_metadata = self._report and self._report.unblinded_table.slices.fields
        back = KeyBinding(
            ["escape"], "leave the slices", partial(self._show_slices, None), footer="back"
        )
        return [
            *build_vertical_bindings(self._page.move_down, "row"),
            KeyBinding(["right", "l"], "next column", partial(self._page.move_right, 1)),
            KeyBinding(["left", "h"], "previous column", partial(self._page.move_right, -1)),
            KeyBinding(
                ["enter"],
                "open the replies behind this value",
                self._open_replies,
                footer="replies",
            ),
            *([back] if self._slice_fields else []),
            *build_step_bindings(self._move_tab, "[]", "section", footer="section"),
            KeyBinding(
                ["m"],
                "measure: show the table by group, then its next measure",
                partial(self._move_measure, 1),
                footer="measure" if self._tab == _BREAKDOWN_TAB else "",
            ),
            KeyBinding(["M"], "previous measure", partial(self._move_measure, -1)),
            KeyBinding(["!"], "list the caveats and findings", partial(self._show_tab, _NOTES_TAB)),
            KeyBinding(
                ["f"],
                "slice: show the scores by a metadata field",
                self._pick_field,
                footer="slice" if has_metadata else "",
                opens_editor=True,
            ),
            *build_paging_bindings(lambda: self._page, "the table"),
            KeyBinding(
                ["e"],
                "export the table as Markdown, to the current directory",
                partial(self._export_table, "md"),
                footer="export",
            ),
            KeyBinding(
                ["E"],
                "export the table and the replies as one HTML file",
                partial(self._export_table, "html"),
                footer="HTML",
            ),
            KeyBinding(["c"], "copy the table as Markdown", self._copy_table, footer="copy"),
            build_reveal_binding(self._toggle_reveal),
        ]

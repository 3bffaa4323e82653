"""The Judge view: a judge's agreement with people, its disagreements and its instructions."""

from functools import partial

from tui_eval.domain.errors import ActionRejectedError, TuiEvalError
from tui_eval.domain.grade import Grader, GradeTarget
from tui_eval.domain.text import format_count
from tui_eval.grading.queues.disputes import DisputeList
from tui_eval.grading.screen import CaseScreen
from tui_eval.reports.judge import DEFINITIONS, JudgeReport, MatrixCell
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import (
    KeyBinding,
    build_grade_bindings,
    build_paging_bindings,
    build_step_bindings,
    build_vertical_bindings,
)
from tui_eval.tui.rendering.lines import Line, Segment, wrap_text
from tui_eval.tui.rendering.tables import TableLayout, TablePage, build_block, join_blocks
from tui_eval.tui.screens.disputes import DisputesView, format_grade_line
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.grading import create_judge_dispute_session
from tui_eval.tui.ui_state import TextPrompt, UiState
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
from tui_eval.tui.widgets.overlays import Dialog

_EDITOR_ROWS = 6


class JudgeView(View):
    title = "Judge"

    def __init__(self, state: AppState, ui: UiState) -> None:
        self._state = state
        self._ui = ui
        self._tuning = state.judge_tuning
        self._page = TablePage()
        self._report: JudgeReport | None = None
        self._width = 0
        # Instructions that were typed but have no version yet.
        self._draft: str | None = None

    @property
    def is_busy(self) -> bool:
        return self._tuning.is_busy

    def update(self, size: Size) -> None:
        self._show_trial_question()
        self._show_trial_result()
        # A version with only some of its grades would shrink the cases that the versions share.
        report = self._report if self._tuning.calls else None
        report = report or self._state.reports.get_judge_report(
            self._state.create_blinding(revealed=False), self._tuning.selected_judge
        )
        width = size.width - BOX_WIDTH
        if report and (report is not self._report or width != self._width):
            self._report, self._width = report, width
            self._fill_page(report, width)
        self._page.resize(width=width, height=size.height - BOX_HEIGHT)

    def _fill_page(self, report: JudgeReport, width: int) -> None:
        findings = []
        for text in report.findings:
            findings += wrap_text(text, width=width)
        if report.hidden_case_count:
            cases = format_count(report.hidden_case_count, "case")
            notice = f"This excludes {cases} that you have not finished grading."
            findings += wrap_text(notice, width=width, style=TextStyle.DIM)
        legend = DEFINITIONS if report.sections else ""
        tables = [TableLayout(section, width=width) for section in report.sections]
        blocks = [
            build_block(findings),
            *(table.build_table() for table in tables),
            build_block([[], *wrap_text(legend, width=width, style=TextStyle.DIM)]),
        ]
        content_width = max((table.width for table in tables), default=0)
        self._page.set_block(join_blocks(blocks), content_width=content_width)

    def build_frame(self, size: Size) -> Frame:
        report = self._report
        if report is None:
            return build_notice_frame(self.title, LOADING)
        panel = Panel(self._page, build_heading(report.title), on_click_at=self._handle_click)
        return Frame(top=[panel], status=self._build_status())

    def _build_status(self) -> Line:
        if calls := self._tuning.calls:
            progress = calls.progress
            text = progress.error_message or f"Judging: {progress.saved:,} of {progress.total:,}"
            return [Segment(text, TextStyle.ACCENT)]
        if self._tuning.is_busy:
            return [Segment("Planning the calls…", TextStyle.ACCENT)]
        if selection := self._page.selection:
            return [Segment(f"Enter opens the replies: {selection.label}", TextStyle.DIM)]
        return []

    def _get_report(self) -> JudgeReport:
        if self._report is None:
            raise ActionRejectedError("The report is still loading.")
        return self._report

    # Disagreements and versions

    def _open_disagreements(self) -> None:
        report, cell = self._get_report(), self._page.selection
        if report.judge is None or not isinstance(cell, MatrixCell):
            raise ActionRejectedError("No disagreement is selected. The arrow keys move to one.")
        self._ui.subview = JudgeDisputesView(
            self._state,
            self._ui,
            report.judge,
            report.list_disagreements(cell),
            edit_binding=self._build_edit_binding(),
        )

    def _handle_click(self, row: int, column: int) -> None:
        previous_cell = self._page.selected
        if self._page.select_at(row, column) and self._page.selected == previous_cell:
            self._open_disagreements()

    def _select_version(self, step: int) -> None:
        report = self._get_report()
        if report.judge is None or len(report.versions) == 1:
            raise ActionRejectedError("There is no other version. e creates one.")
        self._reject_if_busy()
        index = report.versions.index(report.judge) + step
        self._tuning.selected_judge = report.versions[index % len(report.versions)]

    # Instructions

    def _reject_if_busy(self) -> None:
        if self._tuning.is_busy:
            raise ActionRejectedError("The judge is still grading.")

    def _get_instructions(self) -> str:
        report = self._get_report()
        if report.config:
            return report.config.instructions
        if suite_judge := self._state.run.settings.judge:
            return str(suite_judge.get("instructions", ""))
        raise ActionRejectedError(
            "This judge's configuration is not stored. To create one: tui-eval judge -m MODEL"
        )

    def _edit_instructions(self) -> None:
        self._reject_if_busy()
        instructions = self._get_instructions()
        self._ui.prompt = TextPrompt(
            label="Instructions",
            text=instructions if self._draft is None else self._draft,
            rows=_EDITOR_ROWS,
            submits_on_quit=False,
            on_submit=self._plan_trial,
        )
        self._ui.set_status_message("Ctrl+N starts a new line.", TextStyle.DIM)

    def _plan_trial(self, instructions: str) -> None:
        self._draft = instructions
        self._tuning.plan_trial(self._state.run, self._get_report().config, instructions)
        self._ui.subview = None

    def _show_trial_question(self) -> None:
        try:
            trial = self._tuning.pop_planned_trial()
        except TuiEvalError as error:
            self._ui.set_status_message(str(error), TextStyle.BAD)
            return
        if trial is None:
            return
        if not trial.progress.total:
            self._tuning.selected_judge = trial.execution.grader
            self._tuning.discard_trial()
            self._draft = None
            self._ui.set_status_message("No graded reply is left for these instructions to judge.")
            return
        self._ui.overlay = Dialog(
            self._ui,
            "Judge with these instructions",
            trial.question,
            [KeyBinding(["y"], "make the calls", self._start_trial, footer="judge")],
            cancel_message="No call was made. e returns to your text.",
            on_cancel=self._tuning.discard_trial,
        )

    def _start_trial(self) -> None:
        self._ui.close_overlay()
        self._tuning.start_trial()

    def _show_trial_result(self) -> None:
        error_message = self._tuning.pop_error_message()
        if error_message is None:
            return
        self._state.reports.detect_external_writes()
        self._page.scroll_to(0)
        if error_message:
            self._ui.set_status_message(error_message, TextStyle.BAD)
        else:
            self._draft = None
            self._ui.show_success(
                "judged. To keep these instructions, c copies them for the suite."
            )

    def _build_edit_binding(self) -> KeyBinding:
        return KeyBinding(
            ["e"],
            "edit the judge's instructions, and judge the graded replies again",
            self._edit_instructions,
            footer="instructions",
            opens_editor=True,
        )

    def get_key_bindings(self) -> list[KeyBinding]:
        return [
            *build_vertical_bindings(self._page.move_down, "row", footer="move"),
            KeyBinding(["right", "l"], "next column", partial(self._page.move_right, 1)),
            KeyBinding(["left", "h"], "previous column", partial(self._page.move_right, -1)),
            KeyBinding(
                ["enter"], "open these disagreements", self._open_disagreements, footer="open"
            ),
            self._build_edit_binding(),
            *build_step_bindings(self._select_version, "[]", "version", footer="version"),
            KeyBinding(
                ["c"],
                "copy this version's instructions",
                lambda: self._ui.terminal.copy(self._get_instructions()),
                footer="copy",
            ),
            *build_paging_bindings(lambda: self._page, "the report"),
        ]


class JudgeDisputesView(DisputesView):
    """The disagreements in one cell of a confusion matrix."""

    def __init__(
        self,
        state: AppState,
        ui: UiState,
        judge: Grader,
        targets: list[GradeTarget],
        *,
        edit_binding: KeyBinding,
    ) -> None:
        session = create_judge_dispute_session(state, targets)
        super().__init__(state, ui, previous_view=None, session=session)
        self._judge = judge
        self._edit_binding = edit_binding

    def _format_status(self, dispute_list: DisputeList) -> str:
        return "If the judge is right, correct your grade. If not, e edits its instructions."

    def _build_judge_segments(self, screen: CaseScreen) -> Line:
        segments = []
        for event in self._session.queue.item_grades:
            if event.grader == self._judge:
                segments += format_grade_line(event, screen, ruling=None)
                segments.append(Segment(f"\n{event.reason or ''}", TextStyle.ACCENT))
        return segments

    def _correct_grade(self, grade: int) -> None:
        saved = self._session.grade(grade)
        self._ui.show_success(f"saved {grade} for {saved.pane_label}, {saved.target.case}")

    def _build_grading_bindings(self) -> list[KeyBinding]:
        return [
            *build_grade_bindings(self._correct_grade, scale=self._state.run.settings.scale),
            self._edit_binding,
            KeyBinding(["u"], "undo your last correction", self._undo, saves_grade=True),
        ]

    def _build_list_bindings(self) -> list[KeyBinding]:
        return [
            KeyBinding(["s", "enter"], "skip this disagreement", self._session.go_to_next_screen)
        ]

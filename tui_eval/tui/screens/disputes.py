"""The view for ruling on the disagreements between graders. It never names a model."""

from dataclasses import replace

from tui_eval.domain.grade import GradeEvent, GraderKind
from tui_eval.domain.text import format_count, format_one_line
from tui_eval.grading.queues.base import EndReason
from tui_eval.grading.queues.disputes import DisputeList, DisputeQueue
from tui_eval.grading.screen import CaseScreen
from tui_eval.grading.session import GradingSession
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import (
    KeyBinding,
    build_grade_bindings,
    build_step_bindings,
    build_vertical_bindings,
)
from tui_eval.tui.panes.pane import Pane
from tui_eval.tui.panes.pane_row import PaneRow
from tui_eval.tui.rendering.lines import Line, Segment
from tui_eval.tui.rendering.pages import TextPage, build_text_page
from tui_eval.tui.screens.rubric_panel import GRADE_STYLES
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.grading import create_dispute_session
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import (
    BOX_HEIGHT,
    LOADING,
    Frame,
    Panel,
    Size,
    View,
    build_heading,
    build_notice_frame,
)

# The maximum fraction of the view's height for the prompt.
_TOP_HEIGHT_RATIO = 0.4
# These shared keys need several panes, a search or a model's name.
_UNUSED_PANE_KEYS = {"left", "right", "d", "z", "r", "x", ";", "<", ">", "W", "P", "|", "#"}


class DisputesView(View):
    title = "Disagreements"

    def __init__(
        self,
        state: AppState,
        ui: UiState,
        previous_view: View | None,
        session: GradingSession[DisputeQueue] | None = None,
    ) -> None:
        self._state = state
        self._ui = ui
        self.previous_view = previous_view
        self._includes_unfinished = False
        self._session = session or create_dispute_session(state, include_unfinished=False)
        self._panes = PaneRow(state, ui)
        self._data_version = state.data_version
        # The index and the text that `_grades_page` was built from.
        self._grades_key: tuple[int | None, Line] = (None, [])
        self._grades_page = TextPage("")
        self._top_rows = 0

    @property
    def is_busy(self) -> bool:
        return self._session.end_reason is EndReason.WAITING

    def update(self, size: Size) -> None:
        session = self._session
        if self.is_busy:
            session.go_to_next_screen()
        if self._data_version != self._state.data_version:
            self._data_version = self._state.data_version
            session.refresh_notes()
        screen = session.screen
        if screen is None or session.end_reason:
            self._panes.clear()
            return
        segments = _build_grade_segments(screen, session.queue) + self._build_judge_segments(screen)
        if (session.queue.index, segments) != self._grades_key:
            self._grades_key = (session.queue.index, segments)
            self._grades_page = build_text_page(segments)
        # Each note is shown under its author's grade, so the reply's pane omits it.
        pane = Pane(screen=replace(screen, notes=[]), slot=screen.slots[0], blind=True)
        self._panes.update([pane], width=size.width // 2)
        max_rows = max(3, int(size.height * _TOP_HEIGHT_RATIO) - BOX_HEIGHT)
        self._top_rows = self._panes.case.arrange_panels(width=size.width, max_rows=max_rows)

    def build_frame(self, size: Size) -> Frame:
        dispute_list, index = self._session.queue.disputes, self._session.queue.index
        if dispute_list is None:
            return build_notice_frame(self.title, LOADING)
        if index is None:
            return build_notice_frame(self.title, _format_end_message(dispute_list))
        position = f"Disagreement {index + 1:,} of {len(dispute_list.targets):,}"
        grades = Panel(self._grades_page, build_heading(position), scroll_hint="↑↓")
        [reply] = self._panes.build_panels()
        return Frame(
            top=self._panes.case.build_panels(),
            top_height=self._top_rows + BOX_HEIGHT,
            panes=[replace(reply, weight=1), grades],
            status=[Segment(self._format_status(dispute_list), TextStyle.DIM)],
        )

    def _build_judge_segments(self, screen: CaseScreen) -> Line:
        """A ruling is between people, so it shows no judge's grade."""
        return []

    def _format_status(self, dispute_list: DisputeList) -> str:
        progress = f"{len(dispute_list.open_indexes):,} left to rule on."
        if dispute_list.hidden_case_count:
            cases = format_count(dispute_list.hidden_case_count, "case")
            progress += f" r includes {cases} that you have not finished grading."
        return progress

    # Actions

    def _save_ruling(self, grade: int) -> None:
        ruled = self._session.grade(grade)
        reply = f"{ruled.pane_label}, {ruled.target.case}"
        item = format_one_line(ruled.target.item, 40)
        self._ui.show_success(f"ruled {grade} for {reply}: {item}")

    def _undo(self) -> None:
        self._session.undo()
        self._ui.show_success("undone")

    def _edit_note(self) -> None:
        pane = self._panes.get_focused_pane()
        reply_hashes = [pane.slot.reply_hash]
        self._panes.actions.edit_note(
            f"{pane.name}, {pane.screen.case.id}",
            reply_hashes,
            self._session.queue.load_note(reply_hashes),
        )

    def _toggle_unfinished(self) -> None:
        include = not self._includes_unfinished
        self._session = create_dispute_session(self._state, include_unfinished=include)
        self._includes_unfinished = include

    def _close_view(self) -> None:
        self._ui.subview = self.previous_view

    def get_key_bindings(self) -> list[KeyBinding]:
        own_bindings = self._build_own_bindings()
        reserved_keys = _UNUSED_PANE_KEYS.union(*(binding.keys for binding in own_bindings))
        shared = self._panes.get_key_bindings(in_footer=())
        return own_bindings + [
            binding for binding in shared if reserved_keys.isdisjoint(binding.keys)
        ]

    def _build_grading_bindings(self) -> list[KeyBinding]:
        scale = self._state.run.settings.scale
        return [
            *build_grade_bindings(self._save_ruling, scale=scale, verb="rule"),
            KeyBinding(["u"], "undo your last ruling", self._undo, footer="undo", saves_grade=True),
        ]

    def _build_list_bindings(self) -> list[KeyBinding]:
        return [
            KeyBinding(
                ["s", "enter"],
                "skip to the next disagreement that needs a ruling",
                self._session.go_to_next_screen,
                footer="skip",
                summary="skip this disagreement",
            ),
            KeyBinding(
                ["r"],
                "include the cases that you have not finished grading",
                self._toggle_unfinished,
                summary="include unfinished cases",
            ),
        ]

    def _build_own_bindings(self) -> list[KeyBinding]:
        return [
            *self._build_grading_bindings(),
            KeyBinding(
                ["n"],
                "write a note on this reply; #words are tags",
                self._edit_note,
                opens_editor=True,
                summary="write a note, with #tags",
            ),
            KeyBinding(["escape"], "go back", self._close_view, footer="back"),
            *build_step_bindings(
                lambda step: self._session.show(self._session.queue.load_adjacent(step)),
                "[]",
                "disagreement, ruled or not",
                footer="browse",
                summary="previous/next disagreement",
            ),
            *self._build_list_bindings(),
            *build_vertical_bindings(self._grades_page.scroll, "line of the grades and notes"),
            *self._panes.case.get_key_bindings(),
        ]


def _format_end_message(dispute_list: DisputeList) -> str:
    scope = " in your finished cases" if dispute_list.hidden_case_count else ""
    message = f"No two people have given different grades{scope}. Esc goes back."
    if dispute_list.targets:
        message = f"Every disagreement{scope} has a ruling. [ and ] revisit them; Esc goes back."
    if dispute_list.hidden_case_count:
        cases = format_count(dispute_list.hidden_case_count, "case")
        message += (
            f"\n\nThis excludes {cases} that you have not finished grading, so that other "
            "people's grades cannot bias yours. To include them, press r."
        )
    return message


def _build_grade_segments(screen: CaseScreen, queue: DisputeQueue) -> Line:
    """Return the item, the rulings, each person's grade and note, and then the other notes."""
    [item], [slot] = screen.case.rubric, screen.slots
    segments = [Segment(item.text, TextStyle.BOLD)]
    if item.critical:
        segments.append(Segment(" (critical)", TextStyle.WARNING))
    segments.append(Segment("\n"))

    notes = {note.grader: note.note for note in screen.notes if note.reply_hash == slot.reply_hash}
    for event in sorted(queue.item_grades, key=_get_sort_key):
        if event.grader.kind == GraderKind.JUDGE:
            continue
        segments += format_grade_line(event, screen, queue.ruling)
        if event.grader.kind == GraderKind.PERSON and event.grader.name in notes:
            segments.append(Segment(f"\n{notes.pop(event.grader.name)}", TextStyle.ACCENT))
    for grader, text in notes.items():
        segments.append(Segment(f"\n{grader}: {text}", TextStyle.ACCENT))
    return segments


def _get_sort_key(event: GradeEvent) -> tuple[bool, str]:
    return event.grader.kind != GraderKind.RULING, event.grader.name


def format_grade_line(event: GradeEvent, screen: CaseScreen, ruling: GradeEvent | None) -> Line:
    assert event.grade is not None
    label = screen.run.settings.scale[event.grade]
    author = event.grader.name
    annotation = ""
    if event.grader.kind == GraderKind.RULING:
        author = f"Ruling by {event.grader.name}"
        if event != ruling:
            annotation = " (replaced)"
    elif event.grader.kind == GraderKind.JUDGE:
        author = "Judge"
    elif ruling and event.at > ruling.at:
        annotation = " (since the ruling)"
    return [
        Segment(f"\n{author}: ", TextStyle.BOLD),
        Segment(f"{event.grade} {label}", GRADE_STYLES[event.grade]),
        Segment(annotation, TextStyle.WARNING),
    ]

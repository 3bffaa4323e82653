"""The Ask view: send a typed prompt to several models, and stream their replies side by side."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tui_eval.domain.ask import AskInput
from tui_eval.domain.text import format_count, join_truncated
from tui_eval.grading.screen import CaseScreen
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, KeyDebouncer, build_vertical_bindings
from tui_eval.tui.panes.pane import build_panes
from tui_eval.tui.panes.pane_row import PaneRow
from tui_eval.tui.rendering.lines import Line, Segment, truncate_line
from tui_eval.tui.rendering.pages import TextPage
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.ask import Ask
from tui_eval.tui.state.case_creation import (
    SuiteChoice,
    add_ask_to_suite,
    describe_rubric,
    list_suite_choices,
)
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import BOX_HEIGHT, BOX_WIDTH, Frame, Panel, Size, View, build_heading
from tui_eval.tui.widgets.overlays import open_picker

_MAX_EDITOR_ROWS = 6
_TOP_HEIGHT_RATIO = 0.35
_NEWLINE_HINT = "Ctrl+N starts a new line"
_INPUT_HINT = "Type or paste a prompt, or a logged conversation as JSON."
_BLIND_NOTICE = "Names are hidden: this prompt resembles an ungraded case. r shows them."
_PENDING_REPLIES_WARNING = (
    "Replies are still streaming. Keeping the case now cancels and repeats them."
)


class AskView(View):
    title = "Ask"

    def __init__(
        self, state: AppState, ui: UiState, *, on_exit: Callable[[], None] | None = None
    ) -> None:
        """A standalone view has no previous view, and calls `on_exit` when it closes."""
        self._state = state
        self._ui = ui
        self._on_exit = on_exit
        self._is_standalone = on_exit is not None
        self._session = state.ask_session
        self._target_models = self._session.get_target_models(state.run)
        self._previous_view = ui.subview
        self._panes = PaneRow(state, ui)
        self._editor_rows = _MAX_EDITOR_ROWS
        self._prompt: TextPrompt | None = None
        # Input held until the user confirms its hosts.
        self._unconfirmed_input: AskInput | None = None
        self._debouncer = KeyDebouncer()
        self._ask: Ask | None = None
        self._screen: CaseScreen | None = None
        self._data_version: object = None
        self._was_calling = False
        self._top_rows = 0
        self._graded_by = ""
        self._logged_page = TextPage("")
        self._consent_page = TextPage("")

    # Updating

    @property
    def is_busy(self) -> bool:
        # The value at the last update, so that the final reply is drawn too.
        return self._was_calling

    def update(self, size: Size) -> None:
        self._handle_cancelled_prompt()
        # Leave room for a panel above the editor.
        self._editor_rows = max(2, min(_MAX_EDITOR_ROWS, size.height // 3))
        if self._prompt:
            self._prompt.rows = self._editor_rows
        ask = self._ask
        if ask is None:
            return
        self._was_calling = ask.calls.running
        data_version = self._state.data_version
        if self._screen is None or data_version != self._data_version:
            self._data_version = data_version
            self._screen = self._state.load_case_screen(ask.case.id, repeat=1, run=ask.run)
        panes = []
        for pane in build_panes(self._screen, blind=self._is_blind()):
            streaming = ask.get_partial_reply(pane.slot.model)
            steps = ask.calls.progress.steps_by_job.get((ask.case.id, pane.slot.model, 1))
            panes.append(pane.with_progress(streaming, steps) if streaming else pane)
        self._panes.update(panes, width=size.width)
        self._arrange_top(size)

    def _arrange_top(self, size: Size) -> None:
        max_rows = int(size.height * _TOP_HEIGHT_RATIO)
        width = size.width
        logged_rows = 0
        if self._logged_page.text:
            width //= 2
            logged_rows = self._logged_page.count_rows_needed(
                width=width - BOX_WIDTH, max_rows=max_rows
            )
        prompt_rows = self._panes.case.arrange_panels(width=width, max_rows=max_rows)
        self._top_rows = max(prompt_rows, logged_rows)

    def _is_blind(self) -> bool:
        """Return whether to hide names.

        Grading these replies is not enough: other repeats may remain.
        """
        if self._ask is None or not self._ask.case.rubric:
            return False
        return self._panes.blinding.should_hide_while_grading()

    # Drawing

    def build_frame(self, size: Size) -> Frame:
        if self._unconfirmed_input:
            panel = Panel(self._consent_page, build_heading("Ask"), focused=True)
            status = Segment("y makes the calls. Later asks will not need it.", TextStyle.WARNING)
            return Frame(top=[panel], status=[status])
        if self._ask is None:
            return Frame(top=[self._build_intro_panel()])
        caption = [Segment(_NEWLINE_HINT, TextStyle.ACCENT)] if self._is_typing() else []
        top = [
            replace(panel, title=build_heading("Ask"), caption=caption, weight=1)
            for panel in self._panes.case.build_panels()
        ]
        if self._logged_page.text:
            top.append(Panel(self._logged_page, build_heading("Logged reply, not sent")))
        return Frame(
            top=top,
            top_height=self._top_rows + BOX_HEIGHT,
            panes=self._panes.build_panels(),
            status=truncate_line(self._build_status(self._ask), size.width - 1),
        )

    def _build_intro_panel(self) -> Panel:
        lines = [_INPUT_HINT, ""]
        for column in self._target_models.columns:
            lines.append(f"  {column.name} → {column.destination}")
        lines.append("")
        if name := self._target_models.outline.name:
            lines.append(f"It is sent as a case of {name} would be, with the suite's defaults.")
        lines.append(self._target_models.warning)
        return Panel(
            TextPage("\n".join(lines)),
            build_heading("Ask"),
            caption=[Segment(_NEWLINE_HINT, TextStyle.ACCENT)],
        )

    def _build_status(self, ask: Ask) -> Line:
        progress = ask.calls.progress
        if error_message := ask.calls.failure or progress.error_message:
            return [Segment(f"✗ {error_message}", TextStyle.BAD | TextStyle.BOLD)]
        if self._is_blind():
            return [Segment(_BLIND_NOTICE, TextStyle.WARNING)]
        reply_count = progress.saved - progress.errors
        status_parts = [f"run {ask.run.id}", f"{reply_count}/{progress.total} replies"]
        if progress.errors:
            status_parts.append(f"{progress.errors} failed")
        for name, model in progress.models.items():
            if ask.calls.running and model.blocked_reason:
                status_parts.append(f"{name} {model.blocked_reason}")
        status = [Segment(" · ".join(status_parts), TextStyle.DIM)]
        if ask.ask_input.unused_keys:
            keys = join_truncated(list(ask.ask_input.unused_keys))
            status.append(Segment(f" · not taken from the log: {keys}", TextStyle.WARNING))
        if self._graded_by:
            status.append(Segment(f" · + keeps it, {self._graded_by}", TextStyle.DIM))
        return status

    # Text input

    def _is_typing(self) -> bool:
        return self._prompt is not None and self._ui.prompt is self._prompt

    def prompt_new_ask(self) -> None:
        self._open_prompt(self._session.draft)

    def _edit_last_ask(self) -> None:
        last_input = self._unconfirmed_input or (self._ask and self._ask.ask_input)
        self._open_prompt(last_input.text if last_input else "")

    def _open_prompt(self, text: str) -> None:
        self._unconfirmed_input = None
        self._prompt = TextPrompt(
            label="Ask",
            text=text,
            rows=self._editor_rows,
            submits_on_quit=False,
            on_submit=self._submit_prompt,
        )
        self._ui.prompt = self._prompt

    def _submit_prompt(self, stripped: str) -> None:
        # Preserve the first line's indentation, which matters in code.
        text = self._prompt.text.strip("\n") if self._prompt else stripped
        ask_input = self._session.parse_input(text, self._target_models)
        if self._session.needs_consent(self._target_models):
            self._ask_for_consent(ask_input)
        else:
            self._send_input(ask_input)
        self._prompt = None

    def _handle_cancelled_prompt(self) -> None:
        """Detect that Escape closed the editor, which calls no callback, and save the draft."""
        if self._prompt is None or self._is_typing():
            return
        text = self._prompt.text
        self._prompt = None
        was_asked = self._ask is not None and text == self._ask.ask_input.text
        self._session.draft = "" if was_asked else text
        if self._ask is None:
            self._close()

    # Sending

    def _ask_for_consent(self, ask_input: AskInput) -> None:
        target_models = self._target_models
        calls = format_count(len(target_models.columns), "call")
        lines = [f"Make {calls} to:", ""]
        lines += [f"  {destination}" for destination in target_models.unconfirmed_destinations]
        kinds = {column.application_kind for column in target_models.columns if column.program}
        if kinds:
            programs = " and ".join(sorted(kinds))
            lines += [
                "",
                f"Each {programs} runs on this computer. See {target_models.outline.path}.",
            ]
        self._consent_page = TextPage("\n".join(lines))
        self._unconfirmed_input = ask_input
        self._debouncer.restart()
        self._session.draft = ask_input.text

    def _confirm_destinations(self, ask_input: AskInput) -> None:
        self._debouncer.reject_if_recent()
        self._session.confirm_destinations(self._target_models)
        self._send_input(ask_input)
        self._unconfirmed_input = None

    def _send_input(self, ask_input: AskInput) -> None:
        ask = self._session.ask_question(ask_input, self._target_models, self._state.run)
        if self._is_standalone:
            self._state.open_ask_run(ask.run)
        self.show_ask(ask)

    def show_ask(self, ask: Ask) -> None:
        self._ask = ask
        if self._is_standalone and self._target_models.warning:
            self._ui.set_status_message(self._target_models.warning, TextStyle.WARNING)
        self._screen = None
        self._panes.revealed = False
        self._graded_by = describe_rubric(self._state, self._target_models)
        self._logged_page = TextPage(ask.ask_input.logged_reply)

    # Other actions

    def _close(self) -> None:
        self._session.stop()
        if self._on_exit:
            self._on_exit()
        else:
            self._ui.subview = self._previous_view

    def _keep_as_case(self, ask: Ask) -> None:
        choices = list_suite_choices(self._state, self._target_models)
        progress = ask.calls.progress
        is_waiting = ask.calls.running and progress.saved < progress.total
        if is_waiting and not self._ui.confirm(_PENDING_REPLIES_WARNING, key="+"):
            return
        if self._target_models.outline.path:
            self._add_to_suite(ask, choices[0])
            return
        open_picker(
            self._ui,
            "Keep it as a case of which suite?",
            [choice.path for choice in choices],
            lambda index: self._add_to_suite(ask, choices[index]),
        )

    def _add_to_suite(self, ask: Ask, suite: SuiteChoice) -> None:
        self._session.stop()
        if summary := add_ask_to_suite(self._state, ask, suite):
            self._ui.show_success(summary)
            return
        self._ui.close_overlay()
        if self._is_standalone:
            # There is no previous view, and the Grade view shows the case with its rubric.
            self._ui.view_name = "Grade"

    def get_key_bindings(self) -> list[KeyBinding]:
        back = KeyBinding(
            ["escape"],
            "stop the calls, and go back",
            self._close,
            footer="" if self._is_standalone else "back",
        )
        ask_again = KeyBinding(
            ["A"], "ask another prompt", self.prompt_new_ask, footer="ask", opens_editor=True
        )
        edit = KeyBinding(
            ["e"], "edit this prompt, and ask again", self._edit_last_ask, footer="edit"
        )
        if self._unconfirmed_input:
            confirm = KeyBinding(
                ["y"],
                "yes: make the calls",
                partial(self._confirm_destinations, self._unconfirmed_input),
                footer="yes",
            )
            scroll = build_vertical_bindings(self._consent_page.scroll, "line")
            back = replace(back, keys=["escape", "n"], title="no: go back")
            return [confirm, edit, back, replace(ask_again, footer=""), *scroll]
        if self._ask is None:
            return [ask_again, back]
        keep = KeyBinding(
            ["+"],
            "keep this prompt as a case of the suite",
            partial(self._keep_as_case, self._ask),
            footer="keep as a case",
        )
        return [
            *self._panes.build_clear_search_bindings(),
            keep,
            ask_again,
            edit,
            back,
            self._panes.build_search_binding(),
            *self._panes.case.get_key_bindings(),
            *build_vertical_bindings(self._logged_page.scroll, "line of the logged reply"),
            *self._panes.get_key_bindings(in_footer={"pane", "diff", "zoom"}),
        ]

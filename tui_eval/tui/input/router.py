"""The single route for input: each key or click takes effect before the next is handled."""

from collections.abc import Callable
from functools import partial
from time import monotonic

from tui_eval.domain.errors import ActionRejectedError, StoreError, TuiEvalError
from tui_eval.grading.progress import GradeCount
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.editing import EditWorkflow
from tui_eval.tui.input.keys import KeyBinding, build_fallback_bindings, get_key_label
from tui_eval.tui.screens.decision import DecisionView
from tui_eval.tui.screens.disputes import DisputesView
from tui_eval.tui.screens.failures import FailuresView
from tui_eval.tui.screens.grade import GradeView
from tui_eval.tui.screens.history import HistoryView
from tui_eval.tui.screens.judge import JudgeView
from tui_eval.tui.screens.notes import NotesView
from tui_eval.tui.screens.run import RunView
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import CursorPosition, Frame, Size, View, build_notice_frame
from tui_eval.tui.widgets.help import Help
from tui_eval.tui.widgets.overlays import open_picker

VIEWS: dict[str, Callable[[AppState, UiState], View]] = {
    "Run": RunView,
    "Grade": GradeView,
    "Failures": FailuresView,
    "Decision": DecisionView,
    "Judge": JudgeView,
    "History": HistoryView,
}
# Any other view's key is its initial. J scrolls the panes.
_VIEW_KEYS = {"Judge": "U"}

_POLL_SECONDS = 1.0
_INTERRUPT_KEYS = {"ctrl+c", "ctrl+q"}
_PROMPT_KEYS = {"enter", "escape", *_INTERRUPT_KEYS}
# This many of a view's bindings come first in the footer and the help, as the three grades do.
_LEADING_BINDING_COUNT = 3
_LIST_KEYS = {"up", "down", "pageup", "pagedown"}


class InputRouter:
    def __init__(self, state: AppState, ui: UiState) -> None:
        self.state = state
        self.ui = ui
        self.grade_count: GradeCount | None = None
        self._has_judge = False
        # False while the window is too small to show what a key would act on.
        self.fits_window = True
        self._size = Size(width=80, height=21)
        self._views: dict[str, View] = {}
        self._views_run_id = state.run.id
        # The error of the view's last `update`.
        self._error: TuiEvalError | None = None
        self._opens_grade_view_after_calls = state.run.source == "demo" and state.has_live_calls
        self._was_live = state.has_live_calls
        self._polled_at = monotonic()
        self._edit_workflow = EditWorkflow(state, ui, self._get_cursor_position)

    def _get_cursor_position(self) -> CursorPosition | None:
        view = self._views.get(self.ui.view_name)
        return view.get_cursor_position() if view else None

    @property
    def view(self) -> View:
        """The visible view, as of the last `update`."""
        return self.ui.overlay or self.ui.subview or self._views[self.ui.view_name]

    def list_view_names(self) -> list[str]:
        shows_judge = self._has_judge or self.ui.view_name == "Judge"
        return [name for name in VIEWS if name != "Judge" or shows_judge]

    def resize(self, size: Size) -> None:
        if size != self._size:
            self._size = size
            self.update()

    def update(self) -> None:
        """Update the visible view, so that `build_frame` needs no side effects."""
        if self._views_run_id != self.state.run.id:
            self._reset_views()
        name = self.ui.view_name
        if name not in self._views:
            self._views[name] = VIEWS[name](self.state, self.ui)
        self._try_action(self._show_finished_export)
        if position := self.ui.requested_position:
            self.ui.requested_position = None
            self._try_action(partial(self._views[name].set_cursor_position, position))
        self._edit_workflow.show_edit_result()
        self._edit_workflow.show_step_status()
        self._error = None
        try:
            self.view.update(self._size)
            self._has_judge = self.state.reports.has_judge()
        except TuiEvalError as error:
            self._error = error

    def _reset_views(self) -> None:
        failures = self._views.get("Failures")
        self._views_run_id = self.state.run.id
        self._views = {}
        self.ui.decision_revealed = False
        if self._edit_workflow.has_applied_edit and isinstance(failures, FailuresView):
            self._views["Failures"] = failures.copy_for_edited_run()

    def update_grade_count(self) -> None:
        try:
            self.grade_count = self.state.reports.get_grade_count()
        except TuiEvalError:
            # The header omits the count, and the view shows the error.
            self.grade_count = None

    def _show_finished_export(self) -> None:
        if path := self.state.exports.pop_finished_path():
            self.ui.show_success(f"wrote {path}")

    def build_frame(self, size: Size) -> Frame:
        if self._error:
            return build_notice_frame("Error", str(self._error))
        return self.view.build_frame(size)

    # Input

    def should_send_to_editor(self, key: str) -> bool:
        prompt = self.ui.prompt
        if prompt is None or not self.fits_window or key in _PROMPT_KEYS:
            return False
        return prompt.on_change is None or key not in _LIST_KEYS

    def set_prompt_text(self, text: str) -> None:
        prompt = self.ui.prompt
        self.ui.begin_action()
        if prompt is None or text == prompt.text:
            return
        prompt.text = text
        if prompt.on_change:
            prompt.on_change(text)

    def press(self, key: str) -> bool:
        """Handle `key`: a printable character, or Textual's name of any other key.

        Return False if a save failed. The caller must then drop the keys that were typed ahead.
        """
        self.ui.begin_action()
        return self.run_action(partial(self._route_key, key))

    def run_palette_binding(self, binding: KeyBinding) -> bool:
        """As `press`, for a `binding` that was chosen in the palette."""
        self.ui.begin_action()
        return self.run_action(partial(self._run_binding, binding))

    def run_action(self, action: Callable[[], object]) -> bool:
        """As `press`, for any `action`, but keep the status message and pending confirmation."""
        saved = self._try_action(action)
        self.update()
        return saved

    def _try_action(self, action: Callable[[], object]) -> bool:
        try:
            action()
        except StoreError as error:
            self.ui.set_status_message(f"✗ NOT SAVED. {error}", TextStyle.BAD | TextStyle.BOLD)
            return False
        except ActionRejectedError as error:
            self.ui.set_status_message(str(error), TextStyle.WARNING)
        except TuiEvalError as error:
            self.ui.set_status_message(str(error), TextStyle.BAD)
        return True

    def _route_key(self, key: str) -> None:
        prompt = self.ui.prompt
        if key in _INTERRUPT_KEYS:
            self._handle_interrupt()
        elif self.ui.editor_error_message:
            if key == "escape":
                self.ui.editor_error_message = ""
        elif not self.fits_window and (key != "q" or prompt):
            raise ActionRejectedError("Keys ignored: the window was too small.")
        elif self.state.editing.is_opening_editor:
            raise ActionRejectedError("Key ignored: the external editor is opening.")
        elif prompt and prompt.on_submit:
            self._close_prompt(prompt, submit=key == "enter")
        else:
            self._dispatch_key(key)

    def _run_binding(self, binding: KeyBinding) -> None:
        try:
            self._edit_workflow.reject_if_typed_ahead(binding)
            binding.action()
        except TuiEvalError as error:
            if not binding.opens_editor:
                raise
            # However slowly it is typed, text for an editor that did not open must not run as keys.
            self.ui.editor_error_message = str(error)

    def _dispatch_key(self, key: str) -> None:
        for binding in self.list_bindings() + build_fallback_bindings():
            if key in binding.keys:
                self._run_binding(binding)
                return
        if len(key) == 1 or self.ui.overlay:
            hint = "Esc goes back" if self.ui.overlay else "? lists the keys"
            raise ActionRejectedError(f"{get_key_label(key)} does nothing here. {hint}.")

    def _close_prompt(self, prompt: TextPrompt, *, submit: bool) -> None:
        if submit and prompt.on_submit:
            prompt.on_submit(prompt.text.strip())
        self.ui.prompt = None

    def _handle_interrupt(self) -> None:
        # Save a partly typed note. If that fails, the next Ctrl+C quits without it.
        prompt = self.ui.prompt
        self.ui.prompt = None
        if prompt and prompt.submits_on_quit and prompt.text.strip():
            self._close_prompt(prompt, submit=True)
        self.ui.terminal.request_exit(interrupted=True)

    # Key bindings

    def list_bindings(self) -> list[KeyBinding]:
        if self._error:
            # The user must be able to leave a view that shows an error.
            return self._build_global_bindings()
        if self.ui.overlay:
            return self.view.get_key_bindings()
        return self._build_view_bindings() + self._build_global_bindings()

    def _build_view_bindings(self) -> list[KeyBinding]:
        """Insert the suite-editing bindings after the view's first few. They win any conflict."""
        editing = self._edit_workflow.get_key_bindings()
        reserved_keys = {binding.keys[0] for binding in editing}
        bindings = [
            binding
            for binding in self.view.get_key_bindings()
            if reserved_keys.isdisjoint(binding.keys)
        ]
        return bindings[:_LEADING_BINDING_COUNT] + editing + bindings[_LEADING_BINDING_COUNT:]

    def _build_global_bindings(self) -> list[KeyBinding]:
        terminal = self.ui.terminal
        view_bindings = [
            KeyBinding(
                [_VIEW_KEYS.get(name, name[0])],
                f"go to {name}",
                partial(self.navigate_to, name),
                is_secondary=True,
            )
            for name in self.list_view_names()
        ]
        view_keys = " ".join(binding.keys_label for binding in view_bindings)
        return [
            KeyBinding(
                ["tab"],
                "next view",
                partial(self._cycle_view, 1),
                footer="view",
                summary=f"next view, or {view_keys}",
            ),
            KeyBinding(
                ["shift+tab"], "previous view", partial(self._cycle_view, -1), is_secondary=True
            ),
            *view_bindings,
            KeyBinding(
                ["A"],
                "ask this run's models a new prompt",
                self._open_ask,
                opens_editor=True,
                summary="ask the models a new prompt",
            ),
            KeyBinding(
                ["V"],
                "rule on the disagreements between graders",
                self._open_disputes,
                summary="rule on disagreements",
            ),
            KeyBinding(
                ["O"],
                "list the notes and their tags: failure modes",
                self._open_notes,
                summary="notes and failure modes",
            ),
            *self._edit_workflow.build_palette_bindings(),
            KeyBinding(
                ["T"],
                "switch between the dark and the light theme",
                terminal.toggle_dark_mode,
                summary="dark or light theme",
            ),
            KeyBinding([], "choose a theme", self._pick_theme),
            KeyBinding(
                ["ctrl+p"],
                "find an action by its name",
                terminal.open_palette,
                summary="find any action or case",
            ),
            KeyBinding(["?"], "help: list the keys", self._show_help, footer="help"),
            KeyBinding(
                ["q"],
                "quit; everything is already saved",
                self._quit,
                footer="quit",
                summary="quit; all is saved",
            ),
        ]

    def navigate_to(self, view_name: str) -> None:
        ui = self.ui
        if ui.prompt and ui.prompt.on_submit:
            # A click on a tab must not lose a note.
            return
        ui.close_overlay()
        ui.subview = None
        ui.view_name = view_name
        self._opens_grade_view_after_calls = False
        self.state.loader.retry_count += 1
        self._poll_database()
        self.update()
        self.view.handle_tick()

    def _cycle_view(self, step: int) -> None:
        names = self.list_view_names()
        index = names.index(self.ui.view_name) + step
        self.navigate_to(names[index % len(names)])

    def _open_ask(self) -> None:
        # Imported lazily: it loads the runner and the suite loader.
        from tui_eval.tui.screens.ask import AskView

        view = AskView(self.state, self.ui)
        self.ui.subview = view
        view.prompt_new_ask()

    def _open_disputes(self) -> None:
        previous_view = self.ui.subview
        if isinstance(previous_view, DisputesView):
            previous_view = previous_view.previous_view
        self.ui.subview = DisputesView(self.state, self.ui, previous_view)

    def _open_notes(self) -> None:
        self.ui.subview = NotesView(self.state, self.ui)

    def _pick_theme(self) -> None:
        terminal = self.ui.terminal
        names = terminal.list_theme_names()
        open_picker(self.ui, "Theme", names, lambda index: terminal.use_theme(names[index]))

    def _show_help(self) -> None:
        self.ui.overlay = Help(
            self.ui,
            self.view.title,
            view_bindings=self._build_view_bindings(),
            global_bindings=self._build_global_bindings(),
        )

    def _quit(self) -> None:
        stops_real_calls = self.state.is_calling and self.state.run.source != "demo"
        self.ui.terminal.request_exit(interrupted=stops_real_calls)

    # Polling

    def _poll_database(self) -> bool:
        self._polled_at = monotonic()
        return self.state.reports.detect_external_writes()

    @property
    def is_busy(self) -> bool:
        """Whether the screen changes without input, and so needs frequent ticks."""
        if self.state.has_live_calls or self._was_live or self.view.is_busy:
            return True
        if self.state.editing.is_busy:
            return True
        session = self.state.started_session
        if session is None or self.ui.view_name != "Grade":
            return False
        return session.queue.is_loading

    def handle_tick(self, *, is_palette_open: bool = False) -> bool:
        """Return whether a redraw may be needed."""
        busy = self.is_busy
        if self.state.editing.is_busy and not is_palette_open:
            self.run_action(self._edit_workflow.show_result)
        live = self.state.has_live_calls
        calls_ended = self._was_live and not live
        self._was_live = live
        poll_is_due = monotonic() - self._polled_at >= _POLL_SECONDS
        changed = (calls_ended or poll_is_due) and self._poll_database()
        has_modal = self.ui.prompt or self.ui.overlay
        if calls_ended and self._opens_grade_view_after_calls and not has_modal:
            self.run_action(partial(self.navigate_to, "Grade"))
        if busy or changed:
            self.run_action(self.view.handle_tick)
        return busy or changed

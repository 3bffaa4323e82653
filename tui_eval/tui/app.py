"""The Textual app. It handles all input in order through one route, and redraws the screen."""

import asyncio
import os
import shutil
import signal
import threading
from importlib import import_module
from typing import TYPE_CHECKING

from rich.console import RenderableType
from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.message import Message
from textual.timer import Timer

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.text import escape_control_characters, format_count
from tui_eval.process import tuning
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui import themes
from tui_eval.tui.external_programs import (
    ForegroundProgram,
    get_editor_command,
    get_pager_command,
    get_pager_name,
)
from tui_eval.tui.input.driver import TerminalDriver
from tui_eval.tui.input.key_events import normalize_key_event
from tui_eval.tui.input.keys import KeyBinding
from tui_eval.tui.input.mouse import MouseHandler, is_click
from tui_eval.tui.input.router import InputRouter
from tui_eval.tui.rendering.layout import Layout, compute_layout
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import Size
from tui_eval.tui.widgets.canvas import Canvas
from tui_eval.tui.widgets.palette import ActionPalette

if TYPE_CHECKING:
    from tui_eval.tui.widgets.editor import Editor

_BUSY_TICK_SECONDS = 0.1
_IDLE_TICK_SECONDS = 1.0
_PRELOAD_DELAY_SECONDS = 0.3
_STDIN_FD = 0

_InputEvent = events.Key | events.Paste | events.MouseEvent


class EvalApp(App[bool]):
    """The return value of `run` is whether the user interrupted the app."""

    TITLE = "tui-eval"
    # The router opens `ActionPalette` on Ctrl+P instead.
    ENABLE_COMMAND_PALETTE = False

    class Redraw(Message):
        pass

    class Signalled(Message):
        pass

    def __init__(self, state: AppState, *, view_name: str) -> None:
        super().__init__(driver_class=TerminalDriver)
        self.state = state
        self.ui = UiState(self, view_name=view_name)
        self.router = InputRouter(state, self.ui)
        self.crash: Exception | None = None
        self._canvas = Canvas()
        self._mouse = MouseHandler(self.router)
        self._foreground = ForegroundProgram()
        self._editor: Editor | None = None
        self._edited_prompt: TextPrompt | None = None
        self._palette_requested = False
        self._palette_click: events.MouseEvent | None = None
        # The (source, target) themes of the last toggle, so that the next one reverses it.
        self._switched_themes = ("", "")
        self._drawn_layout = Layout(size=Size(width=0, height=0))
        self._is_redraw_scheduled = False
        self._is_exiting = False
        self._save_failed_at = 0.0
        self._tick_timer: Timer | None = None
        self._tick_seconds = 0.0
        self._signal: int | None = None
        self._signal_loop: asyncio.AbstractEventLoop | None = None
        self._had_terminal = os.isatty(_STDIN_FD)
        state.loader.on_loaded = lambda: self.post_message(self.Redraw())
        self._apply_initial_theme()

    def _apply_initial_theme(self) -> None:
        name = themes.get_initial_theme(os.environ)
        if name in self.available_themes:
            self.theme = name
        else:
            hint = themes.format_hint(name, self.available_themes)
            self.ui.set_status_message(
                f"TUI_EVAL_THEME: unknown theme '{name}'. {hint}", TextStyle.WARNING
            )

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_mount(self) -> None:
        self._signal_loop = asyncio.get_running_loop()
        self.router.run_action(self.state.editing.resume_pending_edit)
        self._draw()
        tuning.resume_garbage_collection()
        self.set_timer(_PRELOAD_DELAY_SECONDS, self._preload)

    def _preload(self) -> None:
        """Import the editor and load the reports in background threads, before they are needed."""
        threading.Thread(target=import_module, args=["tui_eval.tui.widgets.editor"]).start()
        if not self.state.has_live_calls:
            self.state.reports.prefetch_table()

    # Crashes

    def _handle_exception(self, error: Exception) -> None:
        """Record `error` and exit.

        Textual's handler prints locals, including prompts and API keys.
        """
        self.crash = self.crash or error
        self.panic()

    def panic(self, *renderables: RenderableType) -> None:
        """Exit after a crash.

        The input thread calls this directly, with a report without locals.
        """
        self.crash = self.crash or RuntimeError("the terminal's input could not be read")
        self._is_exiting = True
        super().panic(*renderables)

    # Input

    async def on_event(self, event: events.Event) -> None:
        """Handle input directly: Textual's bindings, focus and bubbling each reorder fast keys."""
        if not isinstance(event, _InputEvent) or self._is_widget_event(event):
            await super().on_event(event)
            return
        # Drop keys typed during a failed save: they were meant for the following replies.
        if self._is_exiting or event.time < self._save_failed_at:
            return
        if isinstance(event, events.MouseEvent) and self._should_ignore_mouse_event(event):
            return
        self.state.loader.pause()
        await self._handle_input(event)
        self._schedule_redraw()

    def _is_widget_event(self, event: _InputEvent) -> bool:
        """Return whether Textual should dispatch `event`, as it does mouse events in the editor."""
        if not isinstance(event, events.MouseEvent):
            return False
        if event.is_forwarded or self.mouse_captured:
            return True
        editor = self._drawn_layout.editor
        return editor is not None and editor.contains(event.x, event.y)

    def _should_ignore_mouse_event(self, event: events.MouseEvent) -> bool:
        if isinstance(self.screen, ActionPalette):
            return isinstance(event, events.MouseMove) and not event.button
        # Ignore the second click of a double click in the palette, which would hit the view below.
        first_click = self._palette_click
        if first_click and event.screen_offset == first_click.screen_offset:
            return event.time - first_click.time < self.CLICK_CHAIN_TIME_THRESHOLD
        return self._mouse.is_idle_move(event)

    async def _handle_input(self, event: _InputEvent) -> None:
        if isinstance(event, events.Paste):
            self._handle_paste(event.text)
        elif isinstance(event, events.Key):
            is_typing = self.ui.prompt is not None or isinstance(self.screen, ActionPalette)
            for key in normalize_key_event(event, typing=is_typing):
                await self._handle_key(key)
        elif isinstance(self.screen, ActionPalette):
            await self._handle_palette_mouse_event(self.screen, event)
        else:
            await self._finish_action(saved=self._mouse.handle_event(event, self._drawn_layout))

    async def _handle_key(self, key: str) -> None:
        if isinstance(self.screen, ActionPalette):
            await self._handle_palette_key(self.screen, key)
        elif self._editor and self.router.should_send_to_editor(key):
            await self._editor.press(key)
            self.router.set_prompt_text(self._editor.text)
        else:
            view = self.router.view
            await self._finish_action(saved=self.router.press(key))
            if self.router.view is not view:
                # Lay out the new view now: the next queued key may scroll it, which needs its size.
                self._draw()

    def _handle_paste(self, text: str) -> None:
        if isinstance(self.screen, ActionPalette):
            self.screen.type_text(text)
        elif self._editor and self.router.should_send_to_editor("paste"):
            self._editor.type_text(text)
            self.router.set_prompt_text(self._editor.text)

    async def _finish_action(self, *, saved: bool) -> None:
        """Open the editor or palette that an action requested, before the next key is handled."""
        if not saved:
            self._save_failed_at = Message().time
        prompt = self.ui.prompt
        if prompt and prompt is not self._edited_prompt:
            editor = await self._mount_editor()
            editor.load_prompt(prompt)
        self._edited_prompt = prompt
        if self._palette_requested:
            self._palette_requested = False
            await self.push_screen(ActionPalette(self.router))

    async def _mount_editor(self) -> "Editor":
        if self._editor is None:
            from tui_eval.tui.widgets.editor import Editor

            self._editor = Editor()
            await self.screen_stack[0].mount(self._editor)
        return self._editor

    async def _handle_palette_key(self, palette: ActionPalette, key: str) -> None:
        if key in ("escape", "ctrl+p"):
            self.pop_screen()
        elif key in ("ctrl+c", "ctrl+q"):
            self.router.press(key)
        elif key != "enter":
            await palette.press(key)
        elif binding := palette.get_selected_action():
            await self._run_from_palette(binding)

    async def _handle_palette_mouse_event(
        self, palette: ActionPalette, event: events.MouseEvent
    ) -> None:
        if palette.handle_scroll(event) or not is_click(event):
            return
        if binding := palette.get_action_at(event.screen_offset):
            self._palette_click = event
            await self._run_from_palette(binding)
        elif not palette.contains_position(event.screen_offset):
            self.pop_screen()

    async def _run_from_palette(self, binding: KeyBinding) -> None:
        self.pop_screen()
        await self._finish_action(saved=self.router.run_palette_binding(binding))
        self._draw()

    # Drawing

    def on_resize(self) -> None:
        self._schedule_redraw()

    def on_eval_app_redraw(self) -> None:
        self._is_redraw_scheduled = False
        self._draw()

    def _schedule_redraw(self) -> None:
        """Queue one redraw behind the pending keys, so that a burst of keys is drawn once."""
        if not self._is_redraw_scheduled:
            self._is_redraw_scheduled = self.post_message(self.Redraw())

    def _draw(self) -> None:
        if self._is_exiting:
            return
        size = Size(width=self.size.width, height=self.size.height)
        self._drawn_layout = compute_layout(self.router, size)
        self._canvas.show_lines(self._drawn_layout.draw(), width=size.width)
        if self._editor:
            self._editor.set_region(self._drawn_layout.editor)
        self._set_tick_rate()

    def _handle_tick(self) -> None:
        if self.get_stop_signal():
            self.request_exit()
            return
        if self.router.handle_tick(is_palette_open=isinstance(self.screen, ActionPalette)):
            self._schedule_redraw()
        self._set_tick_rate()

    def _set_tick_rate(self) -> None:
        seconds = _BUSY_TICK_SECONDS if self.router.is_busy else _IDLE_TICK_SECONDS
        if seconds == self._tick_seconds:
            return
        if self._tick_timer:
            self._tick_timer.stop()
        self._tick_seconds = seconds
        self._tick_timer = self.set_interval(seconds, self._handle_tick)

    # Signals

    def receive_signal(self, signal_number: int) -> None:
        """Schedule an exit.

        As a signal handler this can run at any point, so it does nothing else.
        """
        if self._foreground.is_running and signal_number == signal.SIGINT:
            # Ctrl+C was sent to the pager or the external editor.
            return
        self._signal = self._signal or signal_number
        self._foreground.terminate()
        if self._signal_loop and self._signal_loop.is_running():
            self._signal_loop.call_soon_threadsafe(self.post_message, self.Signalled())

    def on_eval_app_signalled(self) -> None:
        self.request_exit()

    def get_stop_signal(self) -> int | None:
        """Return the signal received, if any.

        A terminal that closed without one counts as SIGHUP.
        """
        if self._signal is None and self._had_terminal and not os.isatty(_STDIN_FD):
            return signal.SIGHUP
        return self._signal

    # The `Terminal` protocol

    def copy(self, text: str) -> None:
        self.copy_to_clipboard(text)
        # Some terminals, including macOS Terminal, silently ignore OSC 52.
        size = format_count(len(text), "character")
        self.ui.set_status_message(f"Sent {size} to the clipboard, if this terminal allows it.")

    def open_pager(self, text: str) -> None:
        if self._run_external_program(
            get_pager_command(), stdin_data=escape_control_characters(text).encode()
        ):
            raise ActionRejectedError(
                f"The pager '{get_pager_name()}' failed. Set PAGER to one that is installed."
            )

    def open_editor(self, path: str, *, line: int) -> None:
        command = get_editor_command(os.environ, path=path, line=line)
        if not shutil.which(command[0]):
            raise ActionRejectedError(
                f"The editor '{command[0]}' was not found. Set VISUAL or EDITOR."
            )
        if self._run_external_program(command):
            raise ActionRejectedError(
                f"The editor '{command[0]}' exited with an error, so nothing was applied. "
                'If you saved, press Ctrl+P and choose "apply".'
            )

    def _run_external_program(self, command: list[str], *, stdin_data: bytes | None = None) -> int:
        try:
            with self.suspend():
                exit_code = self._foreground.run(command, stdin_data=stdin_data)
        except SuspendNotSupported:
            raise ActionRejectedError(
                "This terminal cannot suspend the app to run another program."
            ) from None
        self._canvas.refresh()
        return exit_code

    def list_theme_names(self) -> list[str]:
        return sorted(self.available_themes)

    def use_theme(self, name: str) -> None:
        self.theme = name

    def toggle_dark_mode(self) -> None:
        theme = self.current_theme
        if theme.ansi:
            raise ActionRejectedError(
                "This theme has your terminal's own colours. Ctrl+P offers the others."
            )
        source_theme, target_theme = self._switched_themes
        if theme.name == target_theme:
            self.theme = source_theme
        else:
            self.theme = themes.get_opposite_theme(theme, self.available_themes)
        self._switched_themes = (theme.name, self.theme)

    def open_palette(self) -> None:
        self._palette_requested = True

    def request_exit(self, *, interrupted: bool = False) -> None:
        self._is_exiting = True
        if self.is_running:
            self.exit(interrupted)

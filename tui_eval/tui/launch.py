"""Open the app on a run or an ask, and save any pending input when it closes."""

import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from tui_eval.domain.text import escape_control_characters
from tui_eval.process import tuning
from tui_eval.process.signals import STOP_SIGNALS, SignalInterrupt, handle_signals
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.state.app_state import AppState

if TYPE_CHECKING:
    from tui_eval.tui.app import EvalApp
    from tui_eval.tui.state.ask import Ask

_SIGNALS = (*STOP_SIGNALS, signal.SIGINT)


def build_app(state: AppState, *, view_name: str) -> "EvalApp":
    tuning.tune_key_latency()
    # `EvalApp.on_mount` resumes it after the first frame.
    tuning.pause_garbage_collection()
    with ThreadPoolExecutor(max_workers=1) as pool:
        # Finding the first ungraded reply is slow in a large run, so import Textual meanwhile.
        session_future = pool.submit(lambda: state.session) if view_name == "Grade" else None
        from tui_eval.tui.app import EvalApp

        if session_future:
            session_future.result()
    return EvalApp(state, view_name=view_name)


def open_app(
    state: AppState,
    *,
    view_name: str,
    warning: str = "",
    prepare: "Callable[[EvalApp], None] | None" = None,
) -> bool:
    """Run the app and return whether the user interrupted it.

    After a signal or a terminal hangup, save pending input and raise `SignalInterrupt`.
    """
    with closing(state):
        app = build_app(state, view_name=view_name)
        if warning:
            app.ui.set_status_message(warning, TextStyle.WARNING)
            state.editing.shown_warnings = warning
        with handle_signals(app.receive_signal, _SIGNALS):
            try:
                if prepare:
                    prepare(app)
                state.start_calls()
                interrupted = bool(app.run())
            finally:
                state.stop_calls()
            _save_open_note(app)
    if signal_number := app.get_stop_signal():
        raise SignalInterrupt(signal_number)
    # Checked after the signal, because a hangup also crashes Textual.
    if app.crash:
        raise app.crash
    return interrupted


def _save_open_note(app: "EvalApp") -> None:
    """Save a note left open by a signal or a crash. If that fails, print it to stderr."""
    prompt = app.ui.prompt
    if prompt is None:
        return
    app.router.press("ctrl+c")
    message = app.ui.message
    if message and message.style != TextStyle.GOOD:
        print(
            escape_control_characters(f"{message.text}\nThe note was: {prompt.text}"),
            file=sys.stderr,
        )


def open_ask_app(state: AppState, *, ask: "Ask | None") -> bool:
    """Show `ask`, or the draft if it is None. Return whether the user interrupted the app."""
    return open_app(state, view_name="Run", prepare=partial(_show_ask, ask=ask))


def _show_ask(app: "EvalApp", *, ask: "Ask | None") -> None:
    # Imported lazily, like the app: see `build_app`.
    from textual import events

    from tui_eval.tui.screens.ask import AskView

    def exit_app() -> None:
        # Ctrl+C also closes the editor, and must still count as an interruption.
        app.request_exit(interrupted=bool(app.return_value))

    session = app.state.ask_session
    view = AskView(app.state, app.ui, on_exit=exit_app)
    app.ui.subview = view
    if ask:
        view.show_ask(ask)
        session.start_calls(ask)
        return
    # The app mounts its editor only in response to a key.
    app.post_message(events.Key("A", "A"))
    if session.draft:
        # The draft was rejected. Submit it again to show the error.
        app.post_message(events.Key("enter", None))

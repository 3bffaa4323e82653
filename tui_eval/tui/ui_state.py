"""UI state: the current view, overlay, text prompt and status message."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import Segment
from tui_eval.tui.view import CursorPosition, View


class Terminal(Protocol):
    """The operations that views delegate to the Textual app."""

    def copy(self, text: str) -> None: ...

    def open_pager(self, text: str) -> None: ...

    def open_editor(self, path: str, *, line: int) -> None: ...

    def list_theme_names(self) -> list[str]: ...

    def use_theme(self, name: str) -> None: ...

    def toggle_dark_mode(self) -> None: ...

    def open_palette(self) -> None: ...

    def request_exit(self, *, interrupted: bool = False) -> None: ...


@dataclass(kw_only=True, eq=False)
class TextPrompt:
    """A request for text input, and the editor's current content."""

    label: str
    text: str = ""
    # If greater than 1, line breaks are preserved.
    rows: int = 1
    # Whether quitting submits the text, as it does for a note.
    submits_on_quit: bool = True
    # Called on Enter. If it raises, the prompt stays open with its text.
    on_submit: Callable[[str], None] | None = None
    # Set instead of `on_submit` for a list filter. Enter and the arrow keys then go to the list.
    on_change: Callable[[str], None] | None = None
    # Returns the #tags that Tab completes, best first.
    list_tags: Callable[[], Sequence[str]] = tuple


class UiState:
    def __init__(self, terminal: Terminal, *, view_name: str) -> None:
        self.terminal = terminal
        self.view_name = view_name
        # Replaces the view named by `view_name` until Escape. It can have its own overlays.
        self.subview: View | None = None
        self.overlay: View | None = None
        self.prompt: TextPrompt | None = None
        self.message: Segment | None = None
        # The reason that the editor did not open. While set, all keys except Escape are ignored.
        self.editor_error_message = ""
        # Also set by the Grade view, when early stopping opens the Decision view.
        self.decision_revealed = False
        # The cursor position to apply to the view named by `view_name` at its next update.
        self.requested_position: CursorPosition | None = None
        self._question = ""
        self._previous_question = ""

    def set_status_message(self, text: str, style: TextStyle = TextStyle.PLAIN) -> None:
        self.message = Segment(text, style)

    def show_success(self, text: str) -> None:
        self.set_status_message(f"✓ {text}", TextStyle.GOOD)

    def begin_action(self) -> None:
        """Clear the status message and the pending confirmation, which last until the next key."""
        self.message = None
        self._previous_question = self._question
        self._question = ""

    def confirm(self, question: str, *, key: str) -> bool:
        """Ask for confirmation of an irreversible action.

        Return True if `key` was pressed again.
        """
        if question == self._previous_question:
            return True
        self._question = question
        self.set_status_message(f"{question} Press {key} again to confirm.", TextStyle.WARNING)
        return False

    def close_overlay(self) -> None:
        self.overlay = None
        self.prompt = None

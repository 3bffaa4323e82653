"""Normalize Textual's key events, and apply a key to a text widget synchronously."""

import re

from textual import events
from textual.binding import Binding
from textual.widget import Widget

_SHIFTED_LETTER = re.compile(r"shift\+([a-z])")
_MODIFIER_KEYS = ("left_", "right_", "iso_level")
_GRADE_KEYS = ("0", "1", "2")
_KEY_NAMES = {" ": "space", "\r": "enter", "\x7f": "backspace"}
_EDITOR_CHORDS = {"b": "ctrl+left", "f": "ctrl+right", "\x7f": "ctrl+w", "\r": "alt+enter"}


def normalize_key_event(event: events.Key, *, typing: bool) -> list[str]:
    """Return the keys of `event`, with the same spelling under every terminal protocol.

    A printable character is itself, except for "space". Any other key has Textual's name.
    """
    key = event.key
    character = event.character
    if key.startswith(_MODIFIER_KEYS) and not character:
        # Shift or Ctrl alone must not count as the answer to a question.
        return []
    if key.startswith("alt+") and character:
        # Esc followed quickly by a key sends the same bytes as Alt with that key.
        if not typing or character in _GRADE_KEYS:
            return ["escape", _KEY_NAMES.get(character, character)]
        # Any other chord must not cancel the note.
        return [_EDITOR_CHORDS[character]] if character in _EDITOR_CHORDS else []
    if shifted := _SHIFTED_LETTER.fullmatch(key):
        return [shifted[1].upper()]
    if key == "ctrl+j":
        return ["enter"]
    if character == " ":
        return ["space"]
    # Not isprintable(), which is false for the joiners in emoji and for no-break spaces.
    is_text = character is not None and character > " " and character != "\x7f"
    return [character] if character and is_text else [key]


def get_typed_text(key: str) -> str:
    """Return the text that `key` inserts, which is empty for a key such as "left"."""
    if key == "space":
        return " "
    return key if len(key) == 1 or not key.isascii() else ""


async def run_widget_binding(widget: Widget, key: str) -> None:
    """Run the action of `key` directly. In the widget's queue, a later key could overtake it."""
    for binding in Binding.make_bindings(widget.BINDINGS):
        if binding.key == key:
            await widget.run_action(binding.action)
            return

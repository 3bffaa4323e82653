"""The `TextArea` subclass that edits notes, searches, filters and asks.

The app passes it keys in order, bypassing focus. It is slow to import, so the app imports it
lazily.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache

import regex
from rich.cells import cell_len
from rich.text import Text
from textual.geometry import Region
from textual.widgets import TextArea
from textual.widgets.text_area import Location

from tui_eval.domain.tags import complete_tag, find_unfinished_tag
from tui_eval.domain.text import escape_control_characters, fix_surrogates
from tui_eval.tui.input.key_events import get_typed_text, run_widget_binding
from tui_eval.tui.ui_state import TextPrompt

_GRAPHEME = regex.compile(r"\X")
# A run of word characters or of symbols, made of whole graphemes.
_WORD = regex.compile(r"(?:(?=\w)\X)+|(?:(?![\w\s])\X)+")
_LINE_BREAKS = re.compile(r"[\r\n\t]+")
_CARRIAGE_RETURN = re.compile(r"\r\n?")
# Few terminals distinguish the last two from Enter.
_NEW_LINE_KEYS = ("ctrl+n", "shift+enter", "alt+enter")


class Editor(TextArea):
    DEFAULT_CSS = """
    Editor {
        position: absolute;
        height: 1;
        padding: 0;
        scrollbar-size: 0 0;
    }
    """

    def __init__(self) -> None:
        super().__init__(compact=True, soft_wrap=False, highlight_cursor_line=False)
        # A blinking cursor would repaint an idle screen.
        self.cursor_blink = False
        self.display = False
        self._is_multiline = False
        self._list_tags: Callable[[], Sequence[str]] = tuple

    def load_prompt(self, prompt: TextPrompt) -> None:
        self._is_multiline = prompt.rows > 1
        self.soft_wrap = self._is_multiline
        self.load_text(
            prompt.text if self._is_multiline else escape_control_characters(prompt.text)
        )
        self.move_cursor(self.document.end)
        self._list_tags = cache(prompt.list_tags)
        self._suggest_tag()

    def set_region(self, region: Region | None) -> None:
        """Show the editor in `region`, or hide it if `region` is None."""
        self.display = region is not None
        if region is None:
            return
        self.styles.offset = region.offset
        self.styles.width = region.width
        self.styles.height = region.height
        if not self.has_focus:
            self.focus(scroll_visible=False)

    def on_resize(self) -> None:
        self.scroll_cursor_visible()
        # The handler of `TextArea` runs next, and resets the width that a suggestion needs.
        self.call_next(self._suggest_tag)
        # An input method draws its candidate list at the terminal's cursor.
        self.app.cursor_position = self.cursor_screen_offset

    async def press(self, key: str) -> None:
        # Only Tab accepts a suggestion. `TextArea` would also insert it on the right arrow.
        self.suggestion = ""
        if key == "tab" and (completion := self._find_tag_completion()):
            self.type_text(completion)
        elif text := get_typed_text(key):
            self.type_text(text)
        elif self._is_multiline and key in _NEW_LINE_KEYS:
            self.type_text("\n")
        else:
            await run_widget_binding(self, key)
        self._suggest_tag()

    def _suggest_tag(self) -> None:
        self.suggestion = self._find_tag_completion()
        if self.suggestion:
            # `TextArea` crops a line to the width of the text, which excludes the suggestion.
            width = cell_len(self.text + self.suggestion) + 1
            self.virtual_size = self.virtual_size.with_width(width)

    def _find_tag_completion(self) -> str:
        """Return the rest of the tag that ends at the cursor, or "" if there is none."""
        row, column = self.cursor_location
        line = self.document[row]
        prefix = find_unfinished_tag(line[:column])
        if prefix is None or line[column : column + 1].strip() or not self.selection.is_empty:
            return ""
        return complete_tag(prefix, self._list_tags())

    def type_text(self, text: str) -> None:
        text = fix_surrogates(text)
        if self._is_multiline:
            text = _CARRIAGE_RETURN.sub("\n", text)
        else:
            text = escape_control_characters(_LINE_BREAKS.sub(" ", text))
        start, end = self.selection
        self.replace(text, start, end, maintain_selection_offset=False)

    def get_line(self, line_index: int) -> Text:
        # `TextArea` would write control characters to the terminal.
        line = escape_control_characters(self.document.get_line(line_index))
        return Text(line, end="", no_wrap=True)

    # `TextArea` moves and deletes by code point, which splits 👍🏽. Both use these two methods.

    def get_cursor_left_location(self) -> Location:
        row, column = self.cursor_location
        if column == 0:
            return super().get_cursor_left_location()
        graphemes = _GRAPHEME.findall(self.document[row][:column])
        return row, column - len(graphemes[-1])

    def get_cursor_right_location(self) -> Location:
        row, column = self.cursor_location
        grapheme = _GRAPHEME.match(self.document[row], column)
        if grapheme is None:
            return super().get_cursor_right_location()
        return row, grapheme.end()

    # `TextArea` ends a word at a combining mark, which splits नमस्ते.

    def get_cursor_word_left_location(self) -> Location:
        row, column = self.cursor_location
        if column == 0:
            return self.get_cursor_left_location()
        starts = [word.start() for word in _WORD.finditer(self.document[row][:column])]
        return row, max(starts, default=0)

    def get_cursor_word_right_location(self) -> Location:
        row, column = self.cursor_location
        line = self.document[row]
        if column == len(line):
            return self.get_cursor_right_location()
        word = _WORD.search(line, column)
        return row, word.end() if word else len(line)

    def action_delete_word_right(self) -> None:
        if self.selection.is_empty:
            self.move_cursor(self.get_cursor_word_right_location(), select=True)
        self.delete(*self.selection, maintain_selection_offset=False)

"""Modal views that close on Escape: a text reader, a list picker and a dialog."""

import re
from collections.abc import Callable, Sequence

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, build_paging_bindings, build_vertical_bindings
from tui_eval.tui.panes.search import highlight_matches
from tui_eval.tui.rendering.highlighting import iter_syntax_highlights
from tui_eval.tui.rendering.lines import Highlight, Line, Segment
from tui_eval.tui.rendering.pages import ListPage, Page, TextPage
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import Frame, Panel, Size, View, build_heading


class Overlay(View):
    def __init__(self, ui: UiState, title: str, page: Page) -> None:
        self.title = title
        self._ui = ui
        self._page = page

    def build_frame(self, size: Size) -> Frame:
        panel = Panel(self._page, build_heading(self.title), focused=True)
        return Frame(top=[panel])

    def get_key_bindings(self) -> list[KeyBinding]:
        back = KeyBinding(
            # The keys that open an overlay also close it.
            ["escape", "q", "enter", "?", "p", "t", "x", "@"],
            "back",
            self._ui.close_overlay,
            footer="back",
        )
        return [
            back,
            *build_vertical_bindings(self._page.scroll, "line", footer="scroll"),
            *build_paging_bindings(lambda: self._page, "the text"),
            KeyBinding(["ctrl+p"], "find an action", self._switch_to_palette),
        ]

    def _switch_to_palette(self) -> None:
        self._ui.close_overlay()
        self._ui.terminal.open_palette()


class Reader(Overlay):
    def __init__(
        self,
        ui: UiState,
        title: str,
        text: str,
        *,
        highlights: Sequence[Highlight] = (),
        search_pattern: re.Pattern[str] | None = None,
    ) -> None:
        page = TextPage(text, highlights=highlights or iter_syntax_highlights(text))
        highlight_matches(page, search_pattern)
        super().__init__(ui, title, page)
        self._text = text

    def get_key_bindings(self) -> list[KeyBinding]:
        terminal = self._ui.terminal
        return [
            *super().get_key_bindings(),
            KeyBinding(["c"], "copy this text", lambda: terminal.copy(self._text), footer="copy"),
            KeyBinding(
                ["o"],
                "open this text in $PAGER",
                lambda: terminal.open_pager(self._text),
                footer="pager",
            ),
        ]


class Picker(Overlay):
    def __init__(
        self, ui: UiState, title: str, choices: Sequence[str], on_pick: Callable[[int], None]
    ) -> None:
        self._list = ListPage(selectable=True)
        super().__init__(ui, title, self._list)
        self._choices = choices
        self._on_pick = on_pick
        self._matches: list[int] = []
        self.apply_filter("")

    def apply_filter(self, query: str) -> None:
        self._matches = find_matching_choices(self._choices, query)
        self._list.cursor = 0
        self._list.set_content(len(self._matches), self._build_line)

    def _build_line(self, index: int) -> Line:
        return [Segment(self._choices[self._matches[index]])]

    def _choose_row(self, index: int | None) -> None:
        if index is not None and self._matches:
            self._ui.close_overlay()
            self._on_pick(self._matches[index])

    def build_frame(self, size: Size) -> Frame:
        panel = Panel(
            self._list,
            build_heading(self.title),
            focused=True,
            on_click=lambda row: self._choose_row(self._list.get_index_at(row)),
        )
        return Frame(top=[panel])

    def get_key_bindings(self) -> list[KeyBinding]:
        choose = KeyBinding(
            ["enter"], "choose", lambda: self._choose_row(self._list.cursor), footer="choose"
        )
        return [choose, *super().get_key_bindings()]


def open_picker(
    ui: UiState, title: str, choices: Sequence[str], on_pick: Callable[[int], None]
) -> None:
    """Open a list that typing filters. `on_pick` receives the index of the selected choice."""
    picker = Picker(ui, title, choices, on_pick)
    ui.overlay = picker
    ui.prompt = TextPrompt(label="Type to filter", on_change=picker.apply_filter)


def find_matching_choices(choices: Sequence[str], query: str) -> list[int]:
    """Return the indexes of the `choices` that contain every word of `query`, best match first."""
    query_words = set(query.casefold().split())
    ranked = []
    for index, choice in enumerate(choices):
        text = choice.casefold()
        if all(word in text for word in query_words):
            # Rank whole words first, so that "model a" finds that model before "models disagree".
            whole_words = text.replace(":", " ").replace(",", " ").split()
            partial_matches = query_words.difference(whole_words)
            # Then rank by offset, so that "q" finds "quit" before "request".
            first_offset = min((text.index(word) for word in query_words), default=0)
            ranked.append((len(partial_matches), first_offset, index))
    return [index for *_, index in sorted(ranked)]


class Dialog(Overlay):
    """A confirmation or an error, which accepts only the keys in `answers` and cancellation."""

    def __init__(
        self,
        ui: UiState,
        title: str,
        text: str,
        answers: list[KeyBinding],
        *,
        cancel_message: str,
        on_cancel: Callable[[], None] = lambda: None,
    ) -> None:
        """If the user cancels, show `cancel_message` and call `on_cancel`."""
        super().__init__(ui, title, TextPage(f"\n{text}"))
        self._answers = answers
        self._cancel_message = cancel_message
        self._on_cancel = on_cancel

    def get_key_bindings(self) -> list[KeyBinding]:
        cancel_binding = KeyBinding(["escape", "q"], "not now", self._cancel, footer="not now")
        return [
            *self._answers,
            cancel_binding,
            # `opens_editor`, because an `n` rejected as type-ahead was meant to start a note.
            KeyBinding(["n"], "not now", self._cancel, opens_editor=True),
            *build_vertical_bindings(self._page.scroll, "line"),
            *build_paging_bindings(lambda: self._page, "the text"),
        ]

    def _cancel(self) -> None:
        self._ui.close_overlay()
        self._ui.set_status_message(self._cancel_message, TextStyle.WARNING)
        self._on_cancel()

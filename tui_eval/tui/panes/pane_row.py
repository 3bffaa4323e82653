"""A row of reply panes, with the key bindings shared by all views that show replies."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from tui_eval.domain.case import Case
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.text import format_count
from tui_eval.grading.blinding import Blinding
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, build_paging_bindings
from tui_eval.tui.panes.attachments import CaseAttachments
from tui_eval.tui.panes.case_panels import CasePanels
from tui_eval.tui.panes.pane import Pane, get_screen_key
from tui_eval.tui.panes.pane_pages import PanePages, SyncedPages, count_reply_rows
from tui_eval.tui.panes.reply_actions import ReplyActions
from tui_eval.tui.panes.search import (
    MAX_MATCH_COUNT,
    ReplyPage,
    SearchedTexts,
    TextSearch,
    build_match_count_label,
    highlight_matches,
)
from tui_eval.tui.panes.step_cursor import StepCursor
from tui_eval.tui.panes.viewport import MAX_PANES, PaneViewport
from tui_eval.tui.rendering.lines import Line, Segment, measure_line, wrap_text
from tui_eval.tui.rendering.pages import Scrollable, TextPage, clamp
from tui_eval.tui.rendering.transcript.page import TranscriptPage
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import BOX_HEIGHT, BOX_WIDTH, CursorPosition, Panel, Size

# Kept free in each pane, for a note or for the line of a folded reply.
_RESERVED_ROWS = 2


class PaneRow:
    def __init__(
        self,
        state: AppState,
        ui: UiState,
        *,
        on_focus: Callable[[int], None] = lambda _: None,
        highlights_failures: bool = False,
        diffing: bool = False,
    ) -> None:
        """If `highlights_failures` is set, mark and scroll to the span where a check failed.

        Each case's prompt then also scrolls to the first search match. `on_focus` is called when
        the user focuses a pane.
        """
        self._state = state
        self._ui = ui
        self._on_focus = on_focus
        self._diffing = diffing
        self._panes: list[Pane] = []
        self.focus = 0
        self._viewport = PaneViewport()
        self._pages = PanePages(highlights_failures=highlights_failures)
        self._search = TextSearch()
        self._steps = StepCursor(self.get_focused_pane, self._pages)
        self.actions = ReplyActions(state, ui, self.get_focused_pane, self._search)
        # Whether to render Markdown, keyed by whether the case has checks.
        self._rendered = {True: False, False: True}
        self._sync_scroll = False
        # The focused pane's case, for views that show it above the replies.
        attachments = CaseAttachments(ui, state.image_decoder)
        self.case = CasePanels(attachments, follows_search=highlights_failures)
        self.revealed = False
        self._spare_rows = 0
        self._spare_rows_key: object = None

    @property
    def blinding(self) -> Blinding:
        return self._state.create_blinding(revealed=self.revealed)

    def get_focused_pane(self) -> Pane:
        if not self._panes:
            raise ActionRejectedError("No reply is selected.")
        return self._panes[self.focus]

    def get_cursor_position(self) -> CursorPosition | None:
        if not self._panes:
            return None
        pane = self.get_focused_pane()
        return CursorPosition(
            case_id=pane.screen.case.id, repeat=pane.screen.repeat, model=pane.slot.model
        )

    def list_hidden_panes(self) -> list[Pane]:
        visible_indexes = self._viewport.visible_indexes
        return [pane for index, pane in enumerate(self._panes) if index not in visible_indexes]

    # Updating

    def clear(self) -> None:
        self._panes = []
        self._viewport.visible_indexes = []
        self._steps.update([], visible_indexes=[])

    def update(self, panes: list[Pane], *, width: int) -> None:
        previous_pages = self._list_visible_pages()
        is_same_screen = {pane.key for pane in panes} == {pane.key for pane in self._panes}
        self._panes = panes
        self._viewport.update(panes, focus=self.focus, width=width)
        self._steps.update(panes, visible_indexes=self._viewport.visible_indexes)
        if not panes:
            return
        self.case.update(self.get_focused_pane().screen, pattern=self._search.pattern)
        if not is_same_screen:
            self._search.reset_position()
        for index in self._viewport.visible_indexes:
            page = self._update_page(index)
            if self._sync_scroll and is_same_screen and page not in previous_pages:
                _sync_scroll(page, previous_pages[0])

    def compute_max_prompt_rows(self, size: Size, *, height_ratio: float) -> int:
        """Return the prompt's `height_ratio` of `size`, or more if no pane needs those rows.

        The panes are measured once per screen and size, so that no key moves them.
        """
        min_rows = max(3, int(size.height * height_ratio) - BOX_HEIGHT)
        key = (size, {get_screen_key(pane.screen) for pane in self._panes})
        if key != self._spare_rows_key:
            self._spare_rows_key = key
            shared_rows = size.height - 2 * BOX_HEIGHT
            self._spare_rows = shared_rows - self._count_pane_rows(max_rows=shared_rows - min_rows)
        return max(min_rows, self._spare_rows)

    def _count_pane_rows(self, *, max_rows: int) -> int:
        """Return the rows that the tallest pane needs, visible or not, up to `max_rows`."""
        if len(self._panes) > MAX_PANES:
            return max_rows
        width = self._viewport.unzoomed_pane_width - BOX_WIDTH
        row_count = 0
        for pane in self._panes:
            if row_count >= max_rows:
                break
            rendered = self._rendered[_has_checks(pane.screen.case)]
            text_rows = count_reply_rows(pane, rendered=rendered, width=width, max_rows=max_rows)
            annotation_rows = sum(
                len(wrap_text(text[: width * max_rows], width=width))
                for text, _ in pane.list_annotations(grader=self._state.grader)
            )
            if annotation_rows:
                # A rule precedes the annotations, and `Box` limits them to half of its height.
                text_rows = max(text_rows, annotation_rows) + 1
            row_count = max(row_count, text_rows + annotation_rows + _RESERVED_ROWS)
        return min(row_count, max_rows)

    def _update_page(self, index: int) -> ReplyPage:
        pane = self._panes[index]
        page = self._pages.update(
            pane,
            rendered=self._rendered[_has_checks(pane.screen.case)],
            compared_with=self._find_diff_pane(index),
            options=self._steps.get_options(pane),
        )
        highlight_matches(page, self._search.pattern)
        return page

    def _list_visible_pages(self) -> list[ReplyPage]:
        return [self._pages[self._panes[index]] for index in self._viewport.visible_indexes]

    def _find_diff_pane(self, index: int) -> Pane | None:
        """Return the pane to diff against: the focused one, or for that one its nearest neighbour.

        The right neighbour wins a tie.
        """
        if not self._diffing or not self._panes[index].slot.gradable:
            return None
        others = [
            position
            for position, pane in enumerate(self._panes)
            if position != index and pane.slot.gradable
        ]
        if not others:
            return None
        nearest = min(reversed(others), key=lambda position: abs(position - self.focus))
        return self._panes[nearest]

    # Drawing

    def build_panels(self) -> list[Panel]:
        return [self._build_panel(index) for index in self._viewport.visible_indexes]

    def _build_panel(self, index: int) -> Panel:
        pane = self._panes[index]
        has_focus = index == self.focus
        hint = "Space" if has_focus else ""
        synced_pages = self._get_scroll_target() if self._sync_scroll else None
        corner = self._build_hidden_count_label(index)
        title = self._build_title(index, verbose=True)
        if measure_line(title + corner) > self._viewport.max_title_width:
            title = self._build_title(index, verbose=False)
        return Panel(
            self._pages[pane],
            title,
            corner=corner,
            caption=pane.build_full_caption(),
            annotations=pane.list_annotations(grader=self._state.grader),
            focused=has_focus,
            scroll_hint="together" if synced_pages else hint,
            on_click=partial(self._handle_click, index),
            on_scroll=synced_pages.scroll if synced_pages else None,
        )

    def _build_title(self, index: int, *, verbose: bool) -> Line:
        pane = self._panes[index]
        title = pane.build_title(verbose=verbose)
        if index == self._viewport.pinned_index:
            title.append(Segment(" · pinned", TextStyle.ACCENT))
        if hidden_left_count := self._viewport.count_hidden_before(index):
            title.insert(0, Segment(f"◀{hidden_left_count} ", TextStyle.ACCENT))
        title += build_match_count_label(self._pages[pane])
        return title

    def _build_hidden_count_label(self, index: int) -> Line:
        hidden_right_count = self._viewport.count_hidden_after(index)
        if not hidden_right_count:
            return []
        return [Segment(f"{format_count(hidden_right_count, 'pane')} ▶", TextStyle.ACCENT)]

    # Search

    def set_search_query(self, text: str) -> None:
        """Highlight `text` in the case and all panes, on later screens too.

        An empty string clears it.
        """
        self._search.set_query(text)

    def _prompt_search_text(self) -> None:
        self._ui.prompt = TextPrompt(label="Find", on_submit=self._submit_search)

    def _submit_search(self, text: str) -> None:
        self.set_search_query(text)
        if text:
            count = len(self._find_matches())
            self._show_search_status(
                format_count(count, "match", "matches") if count else "No match"
            )

    def _find_matches(self) -> list[tuple[int, int]]:
        """Return (text index, offset) for each match. The case's texts precede the panes'."""
        texts: list[SearchedTexts] = [page.text for page in self.case.pages]
        texts += [pane.searched_texts for pane in self._panes]
        return self._search.find_matches(texts)

    def _show_search_status(self, summary: str) -> None:
        query = self._search.query
        match_counts = [self._search.count_matches(pane.searched_texts) for pane in self._panes]
        if any(count >= MAX_MATCH_COUNT for count in match_counts):
            summary += " or more"
        has_matches = bool(self._find_matches())
        hint = "; goes to the next" if has_matches else "The search stays active for other cases"
        self._ui.set_status_message(f'{summary} for "{query}". {hint}.')

    def _go_to_next_match(self) -> None:
        if not self._search.query:
            raise ActionRejectedError("No search is active.")
        matches = self._find_matches()
        if not matches:
            raise ActionRejectedError(f'No match for "{self._search.query}" in this case.')
        match_index = self._search.advance_position(count=len(matches))
        text_index, offset = matches[match_index]
        case_pages: list[ReplyPage] = list(self.case.pages)
        for page in [*case_pages, *self._list_visible_pages()]:
            page.current_match = None
        if text_index < len(case_pages):
            page = case_pages[text_index]
        else:
            index = text_index - len(case_pages)
            page = self._update_page(index)
            if index not in self._viewport.visible_indexes:
                self._set_focus(index)
        page.current_match = offset
        page.scroll_into_view(offset)
        self._show_search_status(f"Match {match_index + 1:,} of {len(matches):,}")

    def build_search_binding(self) -> KeyBinding:
        """Return the `/` binding, for a view that has none.

        Add `build_clear_search_bindings` too.
        """
        return KeyBinding(
            ["/"],
            "find text in the prompt and the replies",
            self._prompt_search_text,
            opens_editor=True,
            summary="find text",
        )

    def build_clear_search_bindings(self) -> list[KeyBinding]:
        """Bind Escape only while a search is active, so that it is otherwise free."""
        binding = KeyBinding(
            ["escape"], "clear the search", partial(self.set_search_query, ""), footer="clear"
        )
        return [binding] if self._search.query else []

    # Actions

    def _get_scroll_target(self) -> Scrollable:
        page = self._pages[self.get_focused_pane()]
        return SyncedPages(self._list_visible_pages()) if self._sync_scroll else page

    def _set_focus(self, index: int) -> None:
        self.focus = index
        self._on_focus(index)

    def _handle_click(self, index: int, row: int) -> None:
        page = self._pages[self._panes[index]]
        if isinstance(page, TranscriptPage) and (position := page.get_position_at(row)):
            self._steps.handle_click(position)
        self._set_focus(index)

    def _move_focus(self, step: int) -> None:
        if self._panes:
            self._set_focus(clamp(self.focus + step, maximum=len(self._panes) - 1))

    def _toggle_diff(self) -> None:
        self._diffing = not self._diffing
        if self._diffing:
            message = "Marked: the words in which each pane differs from the one in focus."
            self._ui.set_status_message(message, TextStyle.DIM)

    def _toggle_zoom(self) -> None:
        self._viewport.zoomed = not self._viewport.zoomed

    def _toggle_reveal(self) -> None:
        self.revealed = not self.revealed

    def _toggle_markdown(self) -> None:
        has_checks = _has_checks(self.get_focused_pane().screen.case)
        self._rendered[has_checks] = not self._rendered[has_checks]
        message = "This is the raw text. m renders its Markdown."
        if self._rendered[has_checks]:
            message = "Markdown is rendered. m shows the raw text."
        self._ui.set_status_message(message, TextStyle.DIM)

    def _change_pane_count(self, step: int) -> None:
        self._viewport.change_pane_count(step)
        self._ui.set_status_message(
            "The pane count is now fixed. W restores automatic widths.", TextStyle.DIM
        )

    def _reset_pane_count(self) -> None:
        self._viewport.requested_count = None
        self._viewport.zoomed = False

    def _toggle_pin(self) -> None:
        pane = self.get_focused_pane()
        if self._viewport.toggle_pin(pane):
            self._ui.set_status_message(
                f"{pane.name} is pinned for this screen. P unpins it.", TextStyle.DIM
            )

    def _toggle_sync_scroll(self) -> None:
        self._sync_scroll = not self._sync_scroll
        mode = "together" if self._sync_scroll else "separately"
        self._ui.set_status_message(f"The panes scroll {mode}.", TextStyle.DIM)

    def get_key_bindings(self, *, in_footer: Collection[str]) -> list[KeyBinding]:
        """Return all bindings. Only those whose `footer` is in `in_footer` appear in the footer."""
        # The next-match key always appears while a search is active.
        in_footer = {*in_footer, "next"}
        note_binding, *bindings = [
            binding if binding.footer in in_footer else replace(binding, footer="")
            for binding in self._list_all_bindings()
        ]
        return [note_binding, *self._steps.get_key_bindings(), *bindings]

    def _list_all_bindings(self) -> list[KeyBinding]:
        note_binding, *reply_bindings = self.actions.get_key_bindings()
        # In a transcript, J and K move by step.
        down_keys, up_keys = ([], []) if self._steps.has_transcript else (["J"], ["K"])
        return [
            note_binding,
            KeyBinding(
                [";"],
                "go to the next match of the search",
                self._go_to_next_match,
                footer="next" if self._search.query else "",
                is_secondary=True,
            ),
            KeyBinding(
                ["right", "l"],
                "next pane",
                partial(self._move_focus, 1),
                footer="pane",
                footer_keys="←→",
                summary="previous/next pane",
            ),
            KeyBinding(
                ["left", "h"], "previous pane", partial(self._move_focus, -1), is_secondary=True
            ),
            KeyBinding(
                ["d"],
                "diff: mark the words that differ between panes",
                self._toggle_diff,
                footer="diff",
                summary="diff: mark differing words",
            ),
            KeyBinding(
                ["z"],
                "zoom: give this reply the whole width",
                self._toggle_zoom,
                footer="zoom",
                summary="zoom this reply",
            ),
            KeyBinding(
                ["r"],
                "reveal the names, latency and cost",
                self._toggle_reveal,
                footer="reveal",
                summary="reveal names, latency, cost",
            ),
            KeyBinding(["m"], "Markdown: rendered, or raw", self._toggle_markdown),
            KeyBinding(
                [">"], "show more panes", partial(self._change_pane_count, 1), is_secondary=True
            ),
            KeyBinding(
                ["<"], "show fewer panes", partial(self._change_pane_count, -1), is_secondary=True
            ),
            KeyBinding(
                ["W"],
                "fit the width of the panes to their text again",
                self._reset_pane_count,
                is_secondary=True,
            ),
            KeyBinding(
                ["P"],
                "pin this pane, so that it stays visible",
                self._toggle_pin,
                is_secondary=True,
            ),
            KeyBinding(
                ["|"],
                "scroll the panes together, or separately",
                self._toggle_sync_scroll,
                is_secondary=True,
            ),
            *reply_bindings,
            *self.case.attachments.get_key_bindings(),
            KeyBinding(
                [*down_keys, "shift+down"],
                "scroll this reply down a line",
                lambda: self._get_scroll_target().scroll(1),
                is_secondary=True,
            ),
            KeyBinding(
                [*up_keys, "shift+up"],
                "scroll this reply up a line",
                lambda: self._get_scroll_target().scroll(-1),
                is_secondary=True,
            ),
            *build_paging_bindings(self._get_scroll_target, "this reply"),
        ]


def _sync_scroll(page: ReplyPage, other: ReplyPage) -> None:
    """Transcripts are aligned by their shared cursor instead."""
    if isinstance(page, TextPage) and isinstance(other, TextPage):
        page.sync_scroll_with(other)


def _has_checks(case: Case) -> bool:
    """Return whether `case` has checks, which can fail on markup that rendering would hide."""
    return bool(case.checks) or case.schema is not None or case.expected is not None

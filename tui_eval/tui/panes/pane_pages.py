"""A cache of each pane's page, with its rendering mode, marks and scroll position."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import islice

from tui_eval.reports.reply_details import find_failed_spans, find_failed_step_number
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.panes.pane import Pane
from tui_eval.tui.panes.search import ReplyPage
from tui_eval.tui.panes.viewport import MAX_PANES
from tui_eval.tui.rendering.flow import Flow
from tui_eval.tui.rendering.highlighting import (
    find_differing_words,
    get_lexer,
    guess_language,
    iter_syntax_highlights,
)
from tui_eval.tui.rendering.lines import Highlight
from tui_eval.tui.rendering.markdown.blocks import get_parser
from tui_eval.tui.rendering.markdown.flow import MarkdownFlow
from tui_eval.tui.rendering.pages import TextPage
from tui_eval.tui.rendering.transcript.page import TranscriptPage
from tui_eval.tui.rendering.transcript.steps import StepOptions

# Larger than `MAX_PANES`, so that pages outlive the screen that showed them.
_MAX_PAGES = 2 * MAX_PANES

# Long enough for the first frame to be drawn.
_PRELOAD_DELAY_SECONDS = 0.5
_COMMON_LANGUAGES = ("python", "json")


class PanePages:
    def __init__(self, *, highlights_failures: bool) -> None:
        self._highlights_failures = highlights_failures
        self._pages: dict[object, ReplyPage] = {}
        _schedule_preload()

    def __getitem__(self, pane: Pane) -> ReplyPage:
        return self._pages[pane.key]

    def update(
        self, pane: Pane, *, rendered: bool, compared_with: Pane | None, options: StepOptions
    ) -> ReplyPage:
        """`options` applies if `pane` shows a transcript."""
        cached = self._pages.pop(pane.key, None)
        cached_answer = cached.answer if isinstance(cached, TranscriptPage) else cached
        answer = self._update_answer(
            cached_answer, pane, rendered=rendered, compared_with=compared_with
        )
        page: ReplyPage = answer
        if pane.has_steps:
            page = (
                cached
                if isinstance(cached, TranscriptPage)
                else TranscriptPage(pane.outline, answer)
            )
            page.outline = pane.outline
            page.answer = answer
            page.set_options(
                replace(
                    options,
                    rendered=rendered,
                    style=answer.style,
                    compared=compared_with.outline if compared_with else None,
                    failed_step_number=self._find_failed_step_number(pane),
                )
            )
        # Reinsert at the end, so that the least recently used page is first.
        self._pages[pane.key] = page
        if len(self._pages) > _MAX_PAGES:
            del self._pages[next(iter(self._pages))]
        return page

    def _find_failed_step_number(self, pane: Pane) -> int | None:
        if self._highlights_failures and pane.reply:
            return find_failed_step_number(pane.reply)
        return None

    def _update_answer(
        self, page: TextPage | None, pane: Pane, *, rendered: bool, compared_with: Pane | None
    ) -> TextPage:
        text = pane.text
        if page is None or page.text != text:
            page = self._create_page(pane)
        flow_class = _select_flow_class(pane, rendered=rendered)
        if type(page.flow) is not flow_class:
            page.flow = _get_cached_flow(flow_class, text)
        page.style = TextStyle.DIM if pane.dimmed else TextStyle.PLAIN
        if compared_with:
            page.marks = find_differing_words(text, compared_with.text)
        else:
            page.marks = self._build_failure_highlights(pane)
        return page

    def _create_page(self, pane: Pane) -> TextPage:
        page = TextPage(pane.text, highlights=iter_syntax_highlights(pane.text))
        if pane.reply is None:
            page.scroll_into_view(len(page.text))
        elif marks := self._build_failure_highlights(pane):
            page.scroll_into_view(marks[0].start)
        return page

    def _build_failure_highlights(self, pane: Pane) -> list[Highlight]:
        """Highlight only the first failed span, since marks must not overlap."""
        if self._highlights_failures and pane.reply:
            for start, end in find_failed_spans(pane.reply):
                return [Highlight(start, end, TextStyle.FAILED_SPAN)]
        return []


@lru_cache(maxsize=_MAX_PAGES)
def _get_cached_flow(flow_class: Callable[[str], Flow], text: str) -> Flow:
    """Cache flows, which index the text's blocks, so that toggling Markdown does not reparse."""
    return flow_class(text)


def _select_flow_class(pane: Pane, *, rendered: bool) -> Callable[[str], Flow]:
    """An error, a tool call, and unfenced JSON or code are never rendered as Markdown."""
    if pane.reply and (not pane.slot.gradable or pane.reply.completion.tool_calls):
        return Flow
    return MarkdownFlow if rendered and not guess_language(pane.text) else Flow


def count_reply_rows(pane: Pane, *, rendered: bool, width: int, max_rows: int) -> int:
    """Return the rows that the text of `pane` needs, up to `max_rows`, in bounded time."""
    if pane.reply is None or pane.has_steps or len(pane.text) > width * max_rows:
        return max_rows
    flow = _get_cached_flow(_select_flow_class(pane, rendered=rendered), pane.text)
    return len(list(islice(flow.iter_rows_from(0, width=width), max_rows)))


class SyncedPages:
    """Scrolls several pages together."""

    def __init__(self, pages: Sequence[ReplyPage]) -> None:
        self._pages = pages
        self.height = min(page.height for page in pages)

    def scroll(self, rows: int) -> None:
        for page in self._pages:
            page.scroll(rows)

    def scroll_to(self, fraction: float) -> None:
        for page in self._pages:
            page.scroll_to(fraction)


@cache
def _schedule_preload() -> None:
    """Load the Markdown parser and common lexers once, so that no key press waits for them."""
    timer = threading.Timer(_PRELOAD_DELAY_SECONDS, _preload)
    timer.daemon = True
    timer.start()


def _preload() -> None:
    get_parser()
    for language in _COMMON_LANGUAGES:
        get_lexer(language)

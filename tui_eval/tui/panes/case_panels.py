"""The panels above a case's replies: its prompt, its reference if long, and its images.

A view calls `arrange_panels` when it updates and `build_panels` when it draws, and includes
`get_key_bindings` in its bindings.
"""

import re
from dataclasses import replace

from tui_eval.grading.screen import CaseScreen
from tui_eval.tui.input.keys import KeyBinding, build_step_bindings
from tui_eval.tui.panes.attachments import CaseAttachments
from tui_eval.tui.panes.pane import get_screen_key
from tui_eval.tui.panes.search import build_match_count_label, highlight_matches
from tui_eval.tui.rendering.case_page import PromptPage, build_answer_page, build_case_title
from tui_eval.tui.rendering.lines import TAB, measure_text
from tui_eval.tui.rendering.pages import TextPage
from tui_eval.tui.view import BOX_WIDTH, Panel, build_heading

# A reference longer than `_SHORT_ANSWER_ROWS` gets a separate panel if both have enough width.
_MIN_SPLIT_PANEL_WIDTH = 40
_MIN_ANSWER_WIDTH = 24
# In characters. The start of a reference determines the width of its panel.
_WIDTH_SAMPLE_LENGTH = 2000
_SHORT_ANSWER_ROWS = 2
_SCROLL_HINT = ", . scroll · p all"


class CasePanels:
    def __init__(self, attachments: CaseAttachments, *, follows_search: bool) -> None:
        self.attachments = attachments
        self._image_width = 0
        self._follows_search = follows_search
        self._screen: CaseScreen | None = None
        self._pattern: re.Pattern[str] | None = None
        # The prompt, then the reference if it has a separate panel. Empty before the first layout.
        self.pages: list[TextPage] = []
        self._widths: list[int] = []
        self._layout_key: object = None
        self._highlighted_pattern: re.Pattern[str] | None = None

    def update(self, screen: CaseScreen, *, pattern: re.Pattern[str] | None) -> None:
        if self._pattern and not pattern:
            # Rebuild the pages, to fold what the search unfolded.
            self._layout_key = None
        self._screen = screen
        self.attachments.update(screen.case)
        self._pattern = pattern

    def arrange_panels(self, *, width: int, max_rows: int, can_split: bool = True) -> int:
        """Lay out the panels within a total `width`, and return the content height they need."""
        screen = self._screen
        if screen is None:
            return 0
        self._image_width = self.attachments.compute_panel_width(
            total_width=width, row_count=max_rows
        )
        width -= self._image_width
        layout_key = (get_screen_key(screen), width)
        if layout_key != self._layout_key:
            self._layout_key = layout_key
            self._build_pages(screen, width=width, can_split=can_split)
            if not self._follows_search:
                # A search carried over from an earlier case must not scroll away from the question.
                for page in self.pages:
                    page.search_pattern = self._highlighted_pattern
        self._highlighted_pattern = self._pattern
        # A square image needs one row for every two columns.
        rows = min(max_rows, self._image_width // 2)
        for page, box_width in zip(self.pages, self._widths, strict=True):
            highlight_matches(page, self._pattern)
            required_rows = page.count_rows_needed(width=box_width - BOX_WIDTH, max_rows=max_rows)
            rows = max(rows, required_rows)
        return rows

    def _build_pages(self, screen: CaseScreen, *, width: int, can_split: bool) -> None:
        answer = build_answer_page(screen.case)
        answer_rows = answer.count_rows_needed(
            width=width - BOX_WIDTH,
            max_rows=_SHORT_ANSWER_ROWS + 1,
        )
        lines = answer.text[:_WIDTH_SAMPLE_LENGTH].expandtabs(len(TAB)).split("\n")
        natural_width = max(max(map(measure_text, lines)) + BOX_WIDTH, _MIN_ANSWER_WIDTH)
        min_width = _MIN_SPLIT_PANEL_WIDTH + min(natural_width, _MIN_SPLIT_PANEL_WIDTH)
        if can_split and width >= min_width and answer_rows > _SHORT_ANSWER_ROWS:
            answer_width = min(natural_width, width // 2)
            self.pages = [PromptPage(screen.case, with_answer=False), answer]
            self._widths = [width - answer_width, answer_width]
        else:
            self.pages = [PromptPage(screen.case)]
            self._widths = [width]

    def build_panels(self) -> list[Panel]:
        """Return the panels, each with its width in cells as its weight."""
        if self._screen is None:
            return []
        answer_title = "Reference" if self._screen.case.expected is None else "Answer"
        titles = [build_case_title(self._screen), build_heading(answer_title)]
        panels = [
            Panel(
                page, title + build_match_count_label(page), weight=width, scroll_hint=_SCROLL_HINT
            )
            for page, title, width in zip(self.pages, titles, self._widths, strict=False)
        ]
        if self._image_width:
            panels.append(self.attachments.build_panel(width=self._image_width))
        elif panels:
            panels[0] = replace(panels[0], corner=self.attachments.build_file_hint())
        return panels

    def _scroll(self, step: int) -> None:
        for page in self.pages:
            page.scroll(step * max(1, page.height // 2))

    def get_key_bindings(self) -> list[KeyBinding]:
        return build_step_bindings(
            self._scroll, ",.", "lines of the prompt", summary="scroll the prompt"
        )

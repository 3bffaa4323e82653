"""Search for text across several pages."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from tui_eval.domain.query import compile_query
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import Line, Segment
from tui_eval.tui.rendering.pages import TextPage
from tui_eval.tui.rendering.transcript.outline import Outline
from tui_eval.tui.rendering.transcript.page import TranscriptPage

# Per page. It limits counting and navigation, but not highlighting.
MAX_MATCH_COUNT = 1000


ReplyPage = TextPage | TranscriptPage
# A text, or a transcript's steps and answer.
SearchedTexts = str | tuple[Outline, str]


@lru_cache(maxsize=32)
def find_match_offsets(pattern: re.Pattern[str], texts: SearchedTexts) -> Sequence[int]:
    if isinstance(texts, str):
        return [match.start() for match in islice(pattern.finditer(texts), MAX_MATCH_COUNT)]
    outline, answer = texts
    in_answer = [outline.offsets[-1] + match.start() for match in pattern.finditer(answer)]
    return [*_find_step_matches(pattern, outline), *in_answer][:MAX_MATCH_COUNT]


@lru_cache(maxsize=32)
def _find_step_matches(pattern: re.Pattern[str], outline: Outline) -> Sequence[int]:
    """Cached apart from the answer, which changes with every frame while it streams."""
    offsets = (
        start + match.start()
        for start, block in zip(outline.offsets, outline.blocks, strict=False)
        for match in pattern.finditer(block.text)
    )
    return list(islice(offsets, MAX_MATCH_COUNT))


def build_match_count_label(page: ReplyPage) -> Line:
    """Return the match count of `page`, for its panel's title."""
    if page.search_pattern is None:
        return []
    match_count = len(find_match_offsets(page.search_pattern, page.searched_texts))
    if not match_count:
        return []
    return [Segment(f" · {match_count:,} found", TextStyle.WARNING)]


def highlight_matches(page: ReplyPage, pattern: re.Pattern[str] | None) -> None:
    """Highlight `pattern` in `page`, and scroll to the first match if the pattern is new."""
    if page.search_pattern == pattern:
        return
    page.search_pattern = pattern
    page.current_match = None
    offsets = find_match_offsets(pattern, page.searched_texts) if pattern else []
    if offsets:
        page.scroll_into_view(offsets[0])


class TextSearch:
    """The search query, and the current position among its matches."""

    def __init__(self) -> None:
        self.query = ""
        self.pattern: re.Pattern[str] | None = None
        self._next_index = 0

    def set_query(self, text: str) -> None:
        query = text.strip()
        if query != self.query:
            self.query = query
            self.pattern = compile_query(query)
            self.reset_position()

    def reset_position(self) -> None:
        self._next_index = 0

    def advance_position(self, *, count: int) -> int:
        """Return the index of the next of `count` matches, wrapping around after the last."""
        index = self._next_index % count
        self._next_index = index + 1
        return index

    def count_matches(self, texts: SearchedTexts) -> int:
        return len(find_match_offsets(self.pattern, texts)) if self.pattern else 0

    def find_matches(self, texts: Sequence[SearchedTexts]) -> list[tuple[int, int]]:
        if self.pattern is None:
            return []
        matches = []
        for index, text in enumerate(texts):
            matches += [(index, offset) for offset in find_match_offsets(self.pattern, text)]
        return matches

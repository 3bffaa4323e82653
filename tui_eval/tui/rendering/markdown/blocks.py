"""Classify the lines of a Markdown text. Each section is parsed when it is first shown."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING

from tui_eval.tui.rendering.flow import FENCE, FenceIndex, is_closing_fence
from tui_eval.tui.rendering.markdown.table import MarkdownTable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# In characters. A section extends to the next blank line between two blocks.
_MIN_SECTION_LENGTH = 800
_MAX_SECTION_LENGTH = 12_000
_MAX_CACHED_SECTIONS = 16
_BLOCK_SEPARATOR = re.compile(r"\n\r?\n(?=\S)")


class LineKind(Enum):
    TEXT = auto()
    BULLET = auto()
    HEADING = auto()
    RULE = auto()
    FENCE = auto()
    CODE = auto()
    TABLE = auto()
    # A line in a section that exceeds `_MAX_SECTION_LENGTH`.
    UNPARSED = auto()


@dataclass(kw_only=True)
class _Section:
    # Both are keyed by the line's start offset.
    kinds: dict[int, LineKind] = field(default_factory=dict)
    tables: dict[int, MarkdownTable] = field(default_factory=dict)
    default_kind: LineKind = LineKind.TEXT


@cache
def get_parser() -> "MarkdownIt":
    """Return a block-level parser. `normalize` is disabled, so line numbers match the source."""
    # Imported lazily, to keep startup fast.
    from markdown_it import MarkdownIt

    parser = MarkdownIt("zero")
    parser.enable(["blockquote", "code", "fence", "heading", "hr", "list", "table"])
    return parser.disable(["normalize", "inline", "text_join"])


class BlockIndex:
    def __init__(self, text: str, fences: FenceIndex) -> None:
        self._text = text
        self._fences = fences
        self._starts = [0]
        self._sections: dict[int, _Section] = {}

    def get_kind(self, line_start: int) -> LineKind:
        section = self._get_section_at(line_start)
        return section.kinds.get(line_start, section.default_kind)

    def get_table_at(self, line_start: int) -> MarkdownTable:
        return self._get_section_at(line_start).tables[line_start]

    def _get_section_at(self, offset: int) -> _Section:
        while self._starts[-1] <= offset:
            self._starts.append(self._get_section_end(self._starts[-1]))
        index = bisect_right(self._starts, offset) - 1
        if index not in self._sections:
            if len(self._sections) >= _MAX_CACHED_SECTIONS:
                self._sections.clear()
            self._sections[index] = _parse_section(
                self._text,
                start=self._starts[index],
                end=self._starts[index + 1],
            )
        return self._sections[index]

    def _get_section_end(self, start: int) -> int:
        offset = start + _MIN_SECTION_LENGTH
        while gap := _BLOCK_SEPARATOR.search(self._text, offset):
            code = self._fences.find_enclosing(gap.start())
            if code is None:
                return gap.end()
            offset = code.stop
        return len(self._text)


def _parse_section(text: str, *, start: int, end: int) -> _Section:
    if end - start > _MAX_SECTION_LENGTH:
        return _Section(default_kind=LineKind.UNPARSED)
    source = text[start:end].replace("\r", " ")
    lines = source.split("\n")
    lengths = [len(line) + 1 for line in lines]
    offsets = list(accumulate(lengths, initial=start))
    tokens = get_parser().parse(source)
    # If any item starts with "+", treat "-" as a minus sign instead of a bullet.
    has_plus = any(token.markup == "+" for token in tokens)

    section = _Section()
    for token in tokens:
        if token.map is None or (has_plus and token.markup == "-"):
            continue
        first, last = token.map
        starts = offsets[first:last]
        kinds = _classify_lines(token, lines[first:last])
        section.kinds.update(zip(starts, kinds, strict=False))
        if token.type == "table_open":
            table = MarkdownTable(text, line_starts=starts)
            section.tables.update(dict.fromkeys(starts, table))
    return section


def _classify_lines(token: "Token", lines: list[str]) -> list[LineKind]:
    """Return the kinds of a block's first lines. The tokens of nested blocks override them."""
    match token.type:
        case "list_item_open" if token.markup in ("*", "-"):
            return [LineKind.BULLET]
        case "heading_open":
            return [LineKind.HEADING]
        case "hr":
            return [LineKind.RULE]
        case "table_open":
            return [LineKind.TABLE] * len(lines)
        case "code_block":
            return [LineKind.CODE] * len(lines)
        case "fence":
            return _classify_fence_lines(lines, opening=token.markup)
    return []


def _classify_fence_lines(lines: list[str], *, opening: str) -> list[LineKind]:
    kinds = [LineKind.CODE] * len(lines)
    kinds[0] = LineKind.FENCE
    last = FENCE.match(lines[-1])
    if last and is_closing_fence(last, opening=opening):
        kinds[-1] = LineKind.FENCE
    return kinds

"""The scrollable list of a transcript's steps. Only the visible rows are laid out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.flow import Row
from tui_eval.tui.rendering.lines import Line, Segment, fit_to_width
from tui_eval.tui.rendering.transcript.blocks import (
    BlockPage,
    append_ellipsis,
    build_call_line,
    build_rule,
)
from tui_eval.tui.rendering.transcript.outline import BlockKind, Outline, OutlineBlock, StepPosition

DIVERGENCE_MARK = Segment("≠", TextStyle.WARNING | TextStyle.BOLD)
FAILURE_MARK = Segment("✗", TextStyle.BAD | TextStyle.BOLD)
# The rows of a message or a passage that are shown however long the transcript is.
_MIN_MESSAGE_ROWS = 2
_CALL_KINDS = (BlockKind.CALL, BlockKind.RESULT)
_LABEL_KINDS = (BlockKind.HEADING, BlockKind.ANSWER_PLACEHOLDER)
_EMPTY_ROW = Row(0, 1, [])


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    """All that decides how the steps look, except the size and the scroll position."""

    cursor: StepPosition | None = None
    # The blocks at these positions do the opposite of `expands_all`.
    toggled: frozenset[StepPosition] = frozenset()
    expands_all: bool = False
    # The positions that a search has expanded.
    revealed: frozenset[StepPosition] = frozenset()
    divergence: StepPosition | None = None
    failed_step_number: int | None = None
    compared: Outline | None = None
    rendered: bool = False
    style: TextStyle = TextStyle.PLAIN
    search_pattern: re.Pattern[str] | None = None
    current_match: int | None = None


class Anchor(NamedTuple):
    """A scroll position."""

    block_index: int
    offset: int = 0


class StepRow(NamedTuple):
    block_index: int
    row: Row
    # Whether the rest of the block is omitted after this row.
    is_clipped: bool = False

    @property
    def anchor(self) -> Anchor:
        return Anchor(self.block_index, self.row.start)


class StepLayout:
    """The rows of `outline` at one width."""

    def __init__(self, outline: Outline, *, width: int, rendered: bool) -> None:
        self.outline = outline
        self.options = StepOptions()
        # The rows of a message or a passage that is not expanded.
        self._message_rows = _MIN_MESSAGE_ROWS
        self._width = width
        self._rendered = rendered
        self._number_width = len(str(max((block.number for block in outline.blocks), default=0)))
        # The gutter has a mark, the number and a space.
        self._text_width = width - self._number_width - 2
        self._pages: dict[int, BlockPage] = {}
        self._clipped_rows: dict[tuple[int, int], list[StepRow]] = {}
        self._painted_blocks: dict[object, list[Line]] = {}
        self._painted_options = self.options

    # Layout

    def _get_page(self, index: int) -> BlockPage:
        if index not in self._pages:
            block = self.outline.blocks[index]
            width = self._text_width - (len("→ ") if block.kind is BlockKind.RESULT else 0)
            self._pages[index] = BlockPage(block, width=width, rendered=self._rendered)
        return self._pages[index]

    def _is_expanded(self, block: OutlineBlock) -> bool:
        options = self.options
        if block.kind in _LABEL_KINDS or not block.text:
            return False
        if block.position == options.cursor and block.kind not in _CALL_KINDS:
            return True
        is_toggled = block.position in options.toggled
        return is_toggled != options.expands_all or block.position in options.revealed

    def _list_collapsed_rows(self, index: int) -> list[StepRow]:
        block = self.outline.blocks[index]
        if block.kind is BlockKind.RESULT:
            return []
        if block.kind is BlockKind.CALL or not block.text:
            return [StepRow(index, _EMPTY_ROW)]
        key = (index, self._message_rows)
        if key not in self._clipped_rows:
            rows, is_clipped = self._get_page(index).list_clipped_rows(self._message_rows)
            self._clipped_rows[key] = [
                StepRow(index, row, is_clipped and row is rows[-1]) for row in rows
            ]
        return self._clipped_rows[key]

    def _iter_rows(self, top: Anchor) -> Iterator[StepRow]:
        offset = top.offset
        for index in range(top.block_index, len(self.outline.blocks)):
            if self._is_expanded(self.outline.blocks[index]):
                yield from (StepRow(index, row) for row in self._get_page(index).iter_rows(offset))
            else:
                yield from (row for row in self._list_collapsed_rows(index) if row.row.end > offset)
            offset = 0

    def list_rows(self, top: Anchor, *, count: int) -> list[StepRow]:
        return list(islice(self._iter_rows(top), count))

    def find_anchor_above(self, anchor: Anchor, *, rows: int) -> Anchor:
        """Return the anchor that is `rows` rows above `anchor`, or else the first."""
        blocks = self.outline.blocks
        for index in range(min(anchor.block_index, len(blocks) - 1), -1, -1):
            if rows <= 0:
                return anchor
            end = anchor.offset if index == anchor.block_index else len(blocks[index].text) + 1
            if self._is_expanded(blocks[index]):
                candidates = self._get_page(index).list_rows_before(end, count=rows)
            else:
                candidates = [step_row.row for step_row in self._list_collapsed_rows(index)]
            starts = [row.start for row in candidates if row.start < end]
            if len(starts) >= rows:
                return Anchor(index, starts[-rows])
            rows -= len(starts)
        return Anchor(0)

    def find_last_top(self, height: int) -> Anchor:
        return self.find_anchor_above(Anchor(len(self.outline.blocks)), rows=height)

    def fit_messages(self, height: int) -> None:
        """Show as much of each message as `height` allows, by bisection."""
        low = _MIN_MESSAGE_ROWS
        # Each step takes at least one row.
        high = height + 1 - len(self.outline.index_by_position)
        # Try the smallest size first, at which most conversations already overflow.
        size = low + 1
        while low < high:
            self._message_rows = size
            if len(self.list_rows(Anchor(0), count=height + 1)) <= height:
                low = size
            else:
                high = size - 1
            size = (low + high + 1) // 2
        self._message_rows = low

    # Painting

    def paint_rows(self, rows: Sequence[StepRow]) -> list[Line]:
        """Paint `rows`, reusing the blocks that look as they did in the previous call."""
        options = self.options
        shared_options = replace(options, cursor=None, toggled=frozenset(), revealed=frozenset())
        previous = self._painted_blocks if shared_options == self._painted_options else {}
        self._painted_options = shared_options
        self._painted_blocks = {}
        lines = []
        for index, group in groupby(rows, key=attrgetter("block_index")):
            block_rows = list(group)
            block = self.outline.blocks[index]
            extent = (block_rows[0].anchor, len(block_rows), block_rows[-1].is_clipped)
            key = (extent, self._is_expanded(block), block.position == options.cursor)
            self._painted_blocks[key] = previous.get(key) or self._paint_block(block_rows)
            lines += self._painted_blocks[key]
        return lines

    def paint_call_header(self, result_index: int) -> Line:
        """Return the line of the call that the result at `result_index` answers."""
        index = result_index - 1
        return self._decorate_line(
            self._paint_call_line(index), self.outline.blocks[index], is_first=True
        )

    def _paint_call_line(self, index: int) -> Line:
        options = self.options
        line = build_call_line(
            self.outline, index, width=self._text_width, compared=options.compared
        )
        return [Segment(text, options.style or style) for text, style in line]

    def _paint_block(self, rows: list[StepRow]) -> list[Line]:
        index = rows[0].block_index
        block = self.outline.blocks[index]
        if block.kind is BlockKind.HEADING:
            is_context = self.outline.blocks[index + 1].kind is BlockKind.CONTEXT
            title = Segment("context" if is_context else "steps", TextStyle.DIM)
            return [build_rule([title], width=self._width)]
        return [
            self._decorate_line(line, block, is_first=step_row.row.start == 0)
            for step_row, line in zip(rows, self._paint_text(rows), strict=True)
        ]

    def _paint_text(self, rows: list[StepRow]) -> list[Line]:
        index = rows[0].block_index
        block = self.outline.blocks[index]
        options = self.options
        if block.kind is BlockKind.ANSWER_PLACEHOLDER:
            return [[Segment("(the answer, below)", TextStyle.DIM)]]
        if block.call and not self._is_expanded(block):
            return [self._paint_call_line(index)]
        page = self._get_page(index)
        page.style = options.style
        page.search_pattern = options.search_pattern
        page.current_match = None
        if options.current_match is not None:
            page.current_match = options.current_match - self.outline.offsets[index]
        counterpart = options.compared.find_counterpart(block) if options.compared else None
        page.compare_with(counterpart.text if counterpart else None)
        lines = page.paint_rows(step_row.row for step_row in rows)
        if rows[-1].is_clipped:
            lines[-1] = append_ellipsis(lines[-1], width=page.width)
        return lines

    def _decorate_line(self, line: Line, block: OutlineBlock, *, is_first: bool) -> Line:
        """Add the gutter to `line`, and the background of the cursor or of a failed step."""
        options = self.options
        is_result = block.kind is BlockKind.RESULT
        is_head = is_first and not is_result
        is_failed = block.is_part_of_step(options.failed_step_number)
        if is_result:
            symbol = ("✗ " if block.is_error else "→ ") if is_first else "  "
            line = [Segment(symbol, TextStyle.BAD if block.is_error else TextStyle.DIM), *line]

        mark = Segment(" ")
        if is_head and is_failed:
            mark = FAILURE_MARK
        elif is_head and block.position == options.divergence:
            mark = DIVERGENCE_MARK
        elif is_head and block.position == options.cursor:
            mark = Segment("▸", TextStyle.ACCENT)
        label = str(block.number) if is_head and block.number else ""
        number = Segment(f"{label:>{self._number_width}} ", mark.style or TextStyle.DIM)
        if block.kind is BlockKind.USER:
            number = Segment(f"{'':>{self._number_width}}▌", TextStyle.ACCENT)
        if is_failed and is_head:
            line = [Segment(text, style | TextStyle.FAILED_SPAN) for text, style in line]
        line = [mark, number, *line]
        if is_head and block.position == options.cursor:
            padded = fit_to_width(line, self._width)
            return [Segment(text, style | TextStyle.CURSOR_ROW) for text, style in padded]
        return line

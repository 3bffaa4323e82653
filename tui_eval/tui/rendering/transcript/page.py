"""A transcript's page: its steps, above its final answer, which is always in view."""

import re
from dataclasses import replace

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import SPACE, Line, Segment, fit_to_width
from tui_eval.tui.rendering.pages import ScrollWindow, TextPage
from tui_eval.tui.rendering.transcript.blocks import build_rule
from tui_eval.tui.rendering.transcript.outline import (
    ANSWER_POSITION,
    BlockKind,
    Outline,
    StepPosition,
)
from tui_eval.tui.rendering.transcript.steps import (
    DIVERGENCE_MARK,
    FAILURE_MARK,
    Anchor,
    StepLayout,
    StepOptions,
    StepRow,
)

# The rows that the steps keep while the answer is being read.
_MIN_STEP_ROWS = 2
# The length of every block on the scrollbar.
_UNITS_PER_BLOCK = 100


class TranscriptPage:
    """It scrolls as one text: the steps to their end, and then the answer."""

    def __init__(self, outline: Outline, answer: TextPage) -> None:
        self.outline = outline
        self.answer = answer
        self.search_pattern: re.Pattern[str] | None = None
        self.current_match: int | None = None
        self.height = 20
        self._width = 80
        self._options = StepOptions()
        self._revealed: frozenset[StepPosition] = frozenset()
        self._layout = StepLayout(outline, width=self._width, rendered=False)
        self._top = Anchor(0)
        # To be made visible at the next `resize`, when the size is known.
        self._requested_anchor: Anchor | None = None
        # Whether the steps stay scrolled to their end.
        self._follows_end = outline.is_live
        self._is_reading_answer = False
        self._steps_height = 0
        self._rows: list[StepRow] = []
        # The first row below the visible ones.
        self._next_row: StepRow | None = None
        self._step_lines: list[Line] = []
        self._layout_cache_key: object = None
        self._window_cache_key: object = None

    @property
    def searched_texts(self) -> tuple[Outline, str]:
        return self.outline, self.answer.text

    def set_options(self, options: StepOptions) -> None:
        """Apply `options`, and scroll to the cursor if it has moved or its block has changed."""
        previous = self._options
        self._options = options
        if options.failed_step_number not in (None, previous.failed_step_number):
            self._scroll_to_step_number(options.failed_step_number)
        if options.toggled != previous.toggled:
            self._revealed = frozenset()
        selection = (options.cursor, options.toggled, options.expands_all)
        if options.cursor and selection != (
            previous.cursor,
            previous.toggled,
            previous.expands_all,
        ):
            self._scroll_to_position(options.cursor)

    def _scroll_to_step_number(self, number: int | None) -> None:
        """Scroll to the step's first block. An answer that has none follows the last block."""
        blocks = self.outline.blocks
        indexes = [index for index, block in enumerate(blocks) if block.is_part_of_step(number)]
        self._requested_anchor = Anchor(min(indexes, default=len(blocks)))

    def _scroll_to_position(self, position: StepPosition) -> None:
        """Scroll to the block at `position`, or else to the last one before it."""
        self._is_reading_answer = self._follows_end = position == ANSWER_POSITION
        self.answer.scroll_to(0)
        if not self._is_reading_answer:
            indexes = self.outline.index_by_position
            earlier = [index for other, index in indexes.items() if other <= position]
            self._requested_anchor = Anchor(max(earlier, default=0))

    def scroll_into_view(self, offset: int) -> None:
        """Make a search match visible, expanding its block."""
        index, block_offset = self.outline.locate_offset(offset)
        if index == len(self.outline.blocks):
            self.answer.scroll_into_view(block_offset)
            return
        self._revealed |= {self.outline.blocks[index].position}
        self._requested_anchor = Anchor(index, block_offset)
        self._is_reading_answer = self._follows_end = False

    def get_position_at(self, row: int) -> StepPosition | None:
        if not 0 <= row < len(self._rows):
            return None
        return self.outline.blocks[self._rows[row].block_index].position

    def find_default_position(self) -> StepPosition:
        """Return the visible step to expand if none is selected: a failed one, or a call."""
        blocks = [self.outline.blocks[row.block_index] for row in self._rows]
        failed = [
            block for block in blocks if block.is_part_of_step(self._options.failed_step_number)
        ]
        calls = [block for block in blocks if block.call]
        return next((block.position for block in failed + calls + blocks), ANSWER_POSITION)

    # Layout

    def resize(self, *, width: int, height: int) -> None:
        self._width = width
        self.height = height
        if self.search_pattern is None:
            self._revealed = frozenset()
        layout_key = (self.outline, width, self._options.rendered)
        if layout_key != self._layout_cache_key:
            self._layout_cache_key = layout_key
            self._layout = StepLayout(self.outline, width=width, rendered=self._options.rendered)
        self._layout.options = replace(
            self._options,
            revealed=self._revealed,
            search_pattern=self.search_pattern,
            current_match=self.current_match,
        )
        if self._requested_anchor or self._get_window_key() != self._window_cache_key:
            self._arrange_steps()
            self._window_cache_key = self._get_window_key()

        self.answer.search_pattern = self.search_pattern
        self.answer.current_match = None
        if self.current_match is not None:
            self.answer.current_match = self.current_match - self.outline.offsets[-1]
        self.answer.resize(width=width, height=max(1, height - len(self._rows) - 1))

    def _get_window_key(self) -> object:
        scroll_state = (self._top, self._follows_end, self._is_reading_answer)
        return self._layout, self._layout.options, self.answer.flow, self.height, scroll_state

    def _compute_steps_height(self) -> int:
        """Divide the rows between the steps and the answer. Each takes what the other leaves."""
        available_rows = self.height - 1
        options = self._layout.options
        if self._is_reading_answer:
            answer_share = available_rows - _MIN_STEP_ROWS
        elif options.cursor or options.expands_all or options.revealed:
            answer_share = available_rows // 4
        elif len(self.outline.index_by_position) > available_rows // 2:
            answer_share = available_rows // 3
        else:
            answer_share = available_rows // 2
        if self.outline.is_live:
            # A fixed height keeps the steps still while text streams in.
            answer_rows = available_rows // 3
        else:
            max_rows = max(0, answer_share)
            answer_rows = self.answer.count_rows_needed(width=self._width, max_rows=max_rows)
        return max(0, available_rows - max(1, answer_rows))

    def _arrange_steps(self) -> None:
        layout = self._layout
        height = self._steps_height = self._compute_steps_height()
        layout.fit_messages(height)
        # The rows to keep in view above a requested one.
        margin = height // 6
        if anchor := self._requested_anchor:
            self._requested_anchor = None
            # The row of `anchor` counts as one.
            after_anchor = anchor._replace(offset=anchor.offset + 1)
            self._top = layout.find_anchor_above(after_anchor, rows=1 + margin)
        rows = [] if self._follows_end else layout.list_rows(self._top, count=height + 1)
        if len(rows) < height or self._follows_end:
            self._top = layout.find_last_top(height)
            rows = layout.list_rows(self._top, count=height + 1)
        self._rows = rows[:height]
        self._next_row = rows[height] if len(rows) > height else None
        self._step_lines = layout.paint_rows(self._rows)
        if margin and rows and self.outline.blocks[rows[0].block_index].kind is BlockKind.RESULT:
            # Name the call of a result that is scrolled. Pages overlap by the row that this covers.
            self._step_lines[0] = layout.paint_call_header(rows[0].block_index)

    # Drawing

    def render_rows(self) -> list[Line]:
        rule = [self._build_answer_rule()] if self.height > 1 else []
        return [*self._step_lines, *rule, *self.answer.render_rows()]

    def _get_answer_title(self) -> str:
        if self.outline.is_live:
            return "in progress"
        return "lost" if self.outline.is_lost else "answer"

    def _build_answer_rule(self) -> Line:
        label = [Segment(self._get_answer_title(), TextStyle.BOLD)]
        if self._options.failed_step_number == self.outline.answer_number:
            label = [FAILURE_MARK, SPACE, *label]
        elif self._options.divergence == ANSWER_POSITION:
            label = [DIVERGENCE_MARK, SPACE, *label]
        if self._next_row:
            indexes = self.outline.index_by_position.values()
            hidden_count = sum(index >= self._next_row.block_index for index in indexes)
            more = Segment(f"↓ {max(1, hidden_count)} more", TextStyle.ACCENT)
            label = [more, Segment(" ── ", TextStyle.BORDER), *label]
        line = build_rule(label, width=self._width)
        if self._options.cursor != ANSWER_POSITION:
            return line
        padded = fit_to_width(line, self._width)
        return [Segment(text, style | TextStyle.CURSOR_ROW) for text, style in padded]

    def _measure_anchor(self, anchor: Anchor) -> int:
        blocks = self.outline.blocks
        if anchor.block_index >= len(blocks):
            return _UNITS_PER_BLOCK * len(blocks)
        fraction = anchor.offset / (len(blocks[anchor.block_index].text) + 1)
        return _UNITS_PER_BLOCK * anchor.block_index + int(_UNITS_PER_BLOCK * fraction + 0.99)

    def compute_window(self) -> ScrollWindow:
        steps_length = _UNITS_PER_BLOCK * len(self.outline.blocks)
        answer = self.answer.compute_window()
        answer_length = max(_UNITS_PER_BLOCK, steps_length // 4)
        start = self._measure_anchor(self._top) or min(1, answer.start)
        end = steps_length + answer_length * (answer.end + 1) // (answer.total + 1)
        if self._next_row:
            end = self._measure_anchor(self._next_row.anchor)
        return ScrollWindow(start, end, steps_length + answer_length)

    # Scrolling

    def scroll(self, rows: int) -> None:
        """Scroll the steps or the answer by `rows`, but by less than its height."""
        window = self.answer.compute_window()
        if rows > 0 and self._next_row and not self._is_reading_answer:
            count = min(rows, max(1, self._steps_height - 1))
            self._top = self._layout.list_rows(self._top, count=count + 1)[-1].anchor
        elif rows > 0 and window.end < window.total and not self._is_reading_answer:
            self._is_reading_answer = self._follows_end = True
        elif rows > 0 or window.start > 0:
            max_rows = max(1, self.answer.height - 1)
            self.answer.scroll(max(-max_rows, min(rows, max_rows)))
        elif self._is_reading_answer:
            self._is_reading_answer = False
        else:
            self._follows_end = False
            count = min(-rows, max(1, self._steps_height - 1))
            self._top = self._layout.find_anchor_above(self._top, rows=count)

    def scroll_to(self, fraction: float) -> None:
        self._is_reading_answer = self._follows_end = fraction >= 1
        self.answer.scroll_to(1 if fraction >= 1 else 0)
        self._top = Anchor(int(fraction * len(self.outline.blocks)))

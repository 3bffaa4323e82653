"""The selected and the expanded steps, which all the transcripts of a screen share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.tui.input.keys import KeyBinding, build_step_bindings
from tui_eval.tui.panes.pane import Pane, get_screen_key
from tui_eval.tui.panes.pane_pages import PanePages
from tui_eval.tui.rendering.transcript.outline import (
    ANSWER_POSITION,
    BlockKind,
    StepPosition,
    find_divergence,
)
from tui_eval.tui.rendering.transcript.page import TranscriptPage
from tui_eval.tui.rendering.transcript.steps import StepOptions


class StepCursor:
    def __init__(self, get_focused_pane: Callable[[], Pane], pages: PanePages) -> None:
        self._pages = pages
        self._get_focused_pane = get_focused_pane
        self._options = StepOptions()
        self._is_at_divergence = False
        self._screen_keys: object = None
        self._visible_panes: Sequence[Pane] = []
        self._divergence_by_pane: dict[object, StepPosition | None] = {}

    @property
    def has_transcript(self) -> bool:
        return any(pane.has_steps for pane in self._visible_panes)

    def update(self, panes: Sequence[Pane], *, visible_indexes: Sequence[int]) -> None:
        self._visible_panes = [panes[index] for index in visible_indexes]
        screen_keys = {get_screen_key(pane.screen) for pane in panes}
        if screen_keys != self._screen_keys:
            self._screen_keys = screen_keys
            self._options = StepOptions(expands_all=self._options.expands_all)
            self._is_at_divergence = False
        self._divergence_by_pane = {}
        complete_panes = [pane for pane in panes if pane.slot.gradable]
        if self.has_transcript and len(complete_panes) > 1:
            positions = find_divergence(tuple(pane.outline for pane in complete_panes))
            keys = [pane.key for pane in complete_panes]
            self._divergence_by_pane = dict(zip(keys, positions, strict=True))

    def get_options(self, pane: Pane) -> StepOptions:
        divergence = self._divergence_by_pane.get(pane.key)
        cursor = self._options.cursor
        if self._is_at_divergence:
            cursor = divergence or cursor
        return replace(self._options, cursor=cursor, divergence=divergence)

    def select(self, position: StepPosition) -> None:
        self._options = replace(self._options, cursor=position)
        self._is_at_divergence = False

    def handle_click(self, position: StepPosition) -> None:
        """Select the block at `position`, or expand it if it is selected."""
        was_selected = position == self._options.cursor
        self.select(position)
        if was_selected:
            self._toggle_selected()

    def _list_positions(self, *, only_turns: bool) -> list[StepPosition]:
        positions = {ANSWER_POSITION}
        for pane in self._visible_panes:
            blocks = pane.outline.blocks if pane.has_steps else []
            if only_turns:
                blocks = blocks[:1] + [block for block in blocks if block.kind is BlockKind.USER]
            positions.update([block.position for block in blocks])
        return sorted(positions)

    def _get_reading_page(self) -> TranscriptPage:
        """Return the focused pane's transcript, or else the first visible one."""
        pages = [self._pages[pane] for pane in [self._get_focused_pane(), *self._visible_panes]]
        return next(page for page in pages if isinstance(page, TranscriptPage))

    def _move(self, direction: int, *, only_turns: bool = False) -> None:
        positions = self._list_positions(only_turns=only_turns)
        cursor = self._options.cursor
        if direction < 0:
            positions = [position for position in positions if not cursor or position < cursor]
            positions.reverse()
        else:
            # Skip the steps that were scrolled past.
            top = self._get_reading_page().get_position_at(0) or positions[0]
            positions = [
                position
                for position in positions
                if position >= top and (not cursor or position > cursor)
            ]
        if not positions:
            raise ActionRejectedError(f"This is the {'last' if direction > 0 else 'first'} step.")
        self.select(positions[0])

    def _go_to_divergence(self) -> None:
        own_position = self._divergence_by_pane.get(self._get_focused_pane().key)
        if own_position is None:
            raise ActionRejectedError("No other complete reply differs from this one.")
        self.select(own_position)
        # Each pane then selects its own marked step, which may be in another turn.
        self._is_at_divergence = True

    def _toggle_selected(self) -> None:
        if self._options.cursor is None:
            self.select(self._get_reading_page().find_default_position())
        cursors = [self.get_options(pane).cursor for pane in self._visible_panes]
        positions = {cursor for cursor in cursors if cursor and cursor != ANSWER_POSITION}
        if not positions:
            raise ActionRejectedError("The answer is never collapsed. K selects a step.")
        toggled = self._options.toggled ^ positions
        self._options = replace(self._options, toggled=toggled)

    def _toggle_all(self) -> None:
        expands_all = not self._options.expands_all
        self._options = replace(self._options, expands_all=expands_all, toggled=frozenset())

    def get_key_bindings(self) -> list[KeyBinding]:
        """Return the bindings, which exist only while a transcript is visible."""
        if not self.has_transcript:
            return []
        outlines = [pane.outline for pane in self._visible_panes if pane.has_steps]
        has_turns = any(
            outline.blocks[-1].position.turn > 0 for outline in outlines if outline.blocks
        )
        return [
            *build_step_bindings(
                self._move, "KJ", "step, in all panes", footer="step", summary="previous/next step"
            ),
            KeyBinding(
                ["M"], "expand or collapse this step", self._toggle_selected, footer="expand"
            ),
            KeyBinding(["Z"], "expand or collapse all steps", self._toggle_all),
            *build_step_bindings(
                partial(self._move, only_turns=True),
                "\"'",
                "user turn, in all panes",
                footer="turn" if has_turns else "",
                summary="previous/next user turn",
            ),
            KeyBinding(
                ["#"],
                "go to the first step at which the panes diverge",
                self._go_to_divergence,
                footer="first ≠" if any(self._divergence_by_pane.values()) else "",
                summary="first step that differs",
            ),
        ]

"""Compute how many panes are visible, and which.

All panes have the width that the longest reply needs, so a width reveals nothing about a pane's
model.
"""

from collections.abc import Sequence

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.tui.panes.annotations import list_annotations
from tui_eval.tui.panes.pane import Pane, get_screen_key
from tui_eval.tui.rendering.flow import has_fence
from tui_eval.tui.rendering.lines import measure_line

MAX_PANES = 8
_MIN_WIDTH = 16
_DEFAULT_WIDTH = 32
_LONG_TEXT_WIDTH = 52
# The maximum text length that is readable at each pane width.
_MAX_LENGTH_BY_WIDTH = {_MIN_WIDTH: 60, 24: 200, _DEFAULT_WIDTH: 450, 40: 750}
# The border cells around a title or a caption.
_EDGE_WIDTH = 6


def _compute_required_width(pane: Pane) -> int:
    if pane.has_steps:
        return _LONG_TEXT_WIDTH
    if pane.reply is None:
        return _MIN_WIDTH
    text = pane.text
    length = len(text) + measure_line(list_annotations(pane.reply))
    widths = [width for width, max_length in _MAX_LENGTH_BY_WIDTH.items() if length <= max_length]
    if not widths or has_fence(text):
        return _LONG_TEXT_WIDTH
    # Each grade takes a digit and a space, and the cursor takes one cell.
    grades_width = 2 * len(pane.screen.case.rubric)
    label_width = max(measure_line(pane.build_title()), grades_width) + _EDGE_WIDTH
    return max(widths[0], min(label_width, _DEFAULT_WIDTH))


class PaneViewport:
    """The range of visible panes, which always includes the focused one."""

    def __init__(self) -> None:
        self.visible_indexes: list[int] = []
        self.zoomed = False
        # The pane count chosen by the user. It persists across screens.
        self.requested_count: int | None = None
        # A pin lasts for one screen: following a model to the next one would unblind it.
        self.pinned_index: int | None = None
        self._pinned_slot_key: object = None
        self._first_index = 0
        self._pane_count = 0
        self._width = 0
        self._screen: object = None
        self._pane_width = _DEFAULT_WIDTH

    def update(self, panes: Sequence[Pane], *, focus: int, width: int) -> None:
        self._pane_count = len(panes)
        self._width = width
        self._update_pane_width(panes)
        slot_keys = [pane.slot_key for pane in panes]
        self.pinned_index = None
        if self._pinned_slot_key in slot_keys:
            self.pinned_index = slot_keys.index(self._pinned_slot_key)

        capacity = 1 if self.zoomed else self._compute_capacity()
        scrollable = list(range(len(panes)))
        fixed = []
        if self.pinned_index is not None and 1 < capacity < len(panes):
            fixed = [scrollable.pop(self.pinned_index)]
            capacity -= 1
        # Scroll by the minimum that keeps the focused pane visible.
        self._first_index = max(0, min(self._first_index, len(scrollable) - capacity))
        if focus in scrollable:
            position = scrollable.index(focus)
            self._first_index = max(min(self._first_index, position), position - capacity + 1)
        self.visible_indexes = fixed + scrollable[self._first_index : self._first_index + capacity]

    def _update_pane_width(self, panes: Sequence[Pane]) -> None:
        """Set the pane width when a screen opens, and again once all its replies have arrived."""
        screen = {get_screen_key(pane.screen) for pane in panes}
        is_complete = all(pane.reply for pane in panes)
        is_new = screen != self._screen
        if is_new:
            self._screen = screen
            self._pinned_slot_key = None
        if is_new or is_complete:
            self._pane_width = max(map(_compute_required_width, panes), default=_DEFAULT_WIDTH)
        if is_new and not is_complete:
            self._pane_width = max(self._pane_width, _DEFAULT_WIDTH)

    def _get_max_panes(self) -> int:
        return max(1, min(MAX_PANES, self._width // _MIN_WIDTH))

    def _compute_capacity(self) -> int:
        if self.requested_count:
            return min(self.requested_count, self._get_max_panes())
        # Show at least two panes whenever both fit at the default width.
        min_panes = 2 if self._width >= 2 * _DEFAULT_WIDTH else 1
        return min(self._get_max_panes(), max(min_panes, self._width // self._pane_width))

    @property
    def unzoomed_pane_width(self) -> int:
        return self._width // max(1, min(self._pane_count, self._compute_capacity()))

    @property
    def max_title_width(self) -> int:
        # One cell separates the title from the count of hidden panes.
        return self._width // max(1, len(self.visible_indexes)) - _EDGE_WIDTH - 1

    def _list_unpinned(self) -> list[int]:
        return [
            index for index in self.visible_indexes if index != self.pinned_index
        ] or self.visible_indexes

    def _count_hidden(self, indexes: range) -> int:
        return len(set(indexes).difference(self.visible_indexes))

    def count_hidden_before(self, index: int) -> int:
        """Count the hidden panes left of `index`, if it is the first visible unpinned pane."""
        if index != min(self._list_unpinned()):
            return 0
        return self._count_hidden(range(index))

    def count_hidden_after(self, index: int) -> int:
        if index != max(self._list_unpinned()):
            return 0
        return self._count_hidden(range(index, self._pane_count))

    def change_pane_count(self, step: int) -> None:
        new_count = len(self.visible_indexes) + step
        if new_count < 1:
            raise ActionRejectedError("At least one pane must be visible.")
        if new_count > self._pane_count:
            raise ActionRejectedError("All panes are already visible.")
        if new_count > self._get_max_panes():
            raise ActionRejectedError("No more panes fit in this window.")
        self.zoomed = False
        self.requested_count = new_count

    def toggle_pin(self, pane: Pane) -> bool:
        """Pin or unpin `pane`, and return whether it is now pinned."""
        is_pinned = self._pinned_slot_key != pane.slot_key
        if is_pinned and len(self.visible_indexes) == 1:
            raise ActionRejectedError("Pinning needs two visible panes. > shows more.")
        self._pinned_slot_key = pane.slot_key if is_pinned else None
        return is_pinned

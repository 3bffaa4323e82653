"""The help: a view's common keys on one screen, and a second page with every key."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding, get_key_label
from tui_eval.tui.rendering.lines import Line, Segment, fit_text, fit_to_width, wrap_text
from tui_eval.tui.rendering.pages import ListPage
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import BOX_HEIGHT, BOX_WIDTH, Frame, Panel, Size, build_heading
from tui_eval.tui.widgets.overlays import Overlay

KEYS_COLUMN_WIDTH = 13
_SUMMARY_KEYS_WIDTH = 8
_MIN_COLUMN_WIDTH = 38
_MAX_COLUMN_WIDTH = 60
_GLOBAL_HEADING = "Everywhere"


class Help(Overlay):
    def __init__(
        self,
        ui: UiState,
        view_title: str,
        *,
        view_bindings: Sequence[KeyBinding],
        global_bindings: Sequence[KeyBinding],
    ) -> None:
        self._view_title = view_title
        self._view_bindings = [binding for binding in view_bindings if binding.keys]
        self._global_bindings = [binding for binding in global_bindings if binding.keys]
        self._shows_all = False
        self._overflows = False
        self._list = ListPage()
        super().__init__(ui, "Help", self._list)

    def update(self, size: Size) -> None:
        width = size.width - BOX_WIDTH
        height = size.height - BOX_HEIGHT
        if self._shows_all:
            self._list.set_lines(self._build_full_page(width=width))
        else:
            self._list.set_lines(self._build_first_page(width, height=height))
        self._overflows = self._list.length > height

    def _build_first_page(self, width: int, *, height: int) -> list[Line]:
        """Return two columns, or one that scrolls if `width` is too narrow."""
        has_two_columns = width >= 2 * _MIN_COLUMN_WIDTH
        if has_two_columns:
            width = min(width // 2, _MAX_COLUMN_WIDTH)
        entries = _build_summaries(self._view_bindings, width=width)
        global_entries = _build_summaries(self._global_bindings, width=width)
        global_lines = [build_heading(_GLOBAL_HEADING), *chain(*global_entries)]
        left = [build_heading(self._view_title)]
        if not has_two_columns:
            return [*left, *chain(*entries), [], *global_lines]

        while entries and len(left) + len(entries[0]) <= height:
            left += entries.pop(0)
        # The view's entries continue on the right. Any that do not fit are on the second page.
        right = [build_heading(f"{self._view_title}, continued")]
        while entries and len(right) + len(entries[0]) + len(global_lines) < height:
            right += entries.pop(0)
        right = [*right, [], *global_lines] if len(right) > 1 else global_lines
        return [
            fit_to_width(left_line or [], width) + (right_line or [])
            for left_line, right_line in zip_longest(left, right)
        ]

    def _build_full_page(self, *, width: int) -> list[Line]:
        groups = {self._view_title: self._view_bindings, _GLOBAL_HEADING: self._global_bindings}
        lines: list[Line] = []
        for heading, bindings in groups.items():
            lines += [[], build_heading(heading)]
            for binding in bindings:
                keys = fit_text(binding.keys_label, KEYS_COLUMN_WIDTH)
                lines += _build_entry(keys, binding.title, width=width)
        return lines[1:]

    def build_frame(self, size: Size) -> Frame:
        page_name = Segment(" · all keys" if self._shows_all else " · common keys", TextStyle.DIM)
        return Frame(top=[Panel(self._list, [*build_heading(self.title), page_name], focused=True)])

    def _toggle_page(self) -> None:
        self._shows_all = not self._shows_all
        self._list.top = 0

    def get_key_bindings(self) -> list[KeyBinding]:
        back, *bindings = super().get_key_bindings()
        label = "common keys" if self._shows_all else "all keys"
        keys = ["a"]
        if not self._overflows:
            # There is nothing to scroll, so the paging keys go to the other page.
            keys += ["space", "pagedown"]
            bindings = [replace(binding, footer="") for binding in bindings]
        return [back, KeyBinding(keys, label, self._toggle_page, footer=label), *bindings]


def _build_summaries(bindings: Sequence[KeyBinding], *, width: int) -> list[list[Line]]:
    """Return the lines of each common binding. One that is in the footer is always common."""
    entries = []
    for binding in bindings:
        if binding.is_secondary and not binding.footer:
            continue
        keys = get_key_label(binding.keys[0])
        text = binding.title
        if binding.summary and binding.footer_keys:
            keys, text = binding.footer_keys, binding.summary
        elif binding.summary and _SUMMARY_KEYS_WIDTH + len(text) >= width:
            text = binding.summary
        entries.append(_build_entry(fit_text(keys, _SUMMARY_KEYS_WIDTH), text, width=width - 1))
    return entries


def _build_entry(keys: str, text: str, *, width: int) -> list[Line]:
    """`keys` is already padded to the width of its column."""
    lines = wrap_text(text, width=width, first_prefix=keys)
    lines[0][0] = Segment(keys, TextStyle.ACCENT | TextStyle.BOLD)
    return lines

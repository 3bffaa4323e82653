"""Compose a view's frame and the bars into a screen.

`compute_layout` updates the state and positions everything. `Layout.draw` converts the result to
lines, with no side effects.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from textual.geometry import Region

from tui_eval.tui.input.router import InputRouter
from tui_eval.tui.rendering.boxes import Box
from tui_eval.tui.rendering.header_footer import Button, build_footer, build_header, build_status
from tui_eval.tui.rendering.lines import Line, Segment, fit_to_width, measure_line
from tui_eval.tui.view import BOX_HEIGHT, Panel, Size

_MIN_SIZE = Size(width=24, height=10)
_MIN_BOX_HEIGHT = BOX_HEIGHT + 1


@dataclass(frozen=True, kw_only=True)
class Layout:
    size: Size
    header_lines: Sequence[Line] = ()
    box_rows: Sequence[Sequence[Box]] = ()
    footer_lines: Sequence[Line] = ()
    buttons: Sequence[Button] = ()
    # The editor's region, while a prompt is open.
    editor: Region | None = None

    @property
    def boxes(self) -> list[Box]:
        return [box for row in self.box_rows for box in row]

    def draw(self) -> list[Line]:
        """Return the screen's lines, each exactly `size.width` cells wide."""
        width = self.size.width
        lines = [fit_to_width(line, width) for line in self.header_lines]
        for boxes in self.box_rows:
            lines += _draw_side_by_side(boxes)
        while len(lines) + len(self.footer_lines) < self.size.height:
            lines.append(fit_to_width([], width))
        return lines + [fit_to_width(line, width) for line in self.footer_lines]


def compute_layout(router: InputRouter, size: Size) -> Layout:
    layout = None
    if size.width >= _MIN_SIZE.width and size.height >= _MIN_SIZE.height:
        layout = _arrange_view(router, size)
    router.fits_window = layout is not None
    if layout is None:
        return Layout(size=size, header_lines=[[Segment("Window too small")]])
    for box in layout.boxes:
        box.resize_page()
    return layout


def _arrange_view(router: InputRouter, size: Size) -> Layout | None:
    """Return the layout, or None if the bars leave too few rows for the view."""
    width = size.width
    router.update_grade_count()
    router.update()
    header = build_header(router, width=width)
    footer = build_footer(router, width=width)
    available_rows = size.height - len(header.lines) - len(footer.lines)

    # Reserve one row for the status. A long message takes more.
    frame_size = Size(width=width, height=available_rows - 1)
    router.resize(frame_size)
    frame = router.build_frame(frame_size)
    status = build_status(router, frame, width=width)
    available_rows -= len(status)
    if available_rows < _MIN_BOX_HEIGHT:
        return None
    folded = frame.folded[: max(0, available_rows - 2 * _MIN_BOX_HEIGHT)]
    available_rows -= len(folded)

    top_height = (
        min(frame.top_height, available_rows - _MIN_BOX_HEIGHT) if frame.panes else available_rows
    )
    if top_height < _MIN_BOX_HEIGHT:
        top_height = 0
    first_row = len(header.lines)
    top_rows = range(first_row, first_row + top_height)
    pane_rows = range(top_rows.stop, first_row + available_rows)

    footer_row = size.height - len(footer.lines)
    footer_buttons = [replace(button, row=footer_row + button.row) for button in footer.buttons]
    editor = None
    if prompt := router.ui.prompt:
        label_width = measure_line(status[-prompt.rows])
        editor_width = width - label_width - 1
        editor = Region(label_width, footer_row - prompt.rows, editor_width, prompt.rows)
    return Layout(
        size=size,
        header_lines=header.lines,
        box_rows=[
            _arrange_side_by_side(frame.top, width=width, rows=top_rows),
            _arrange_side_by_side(frame.panes, width=width, rows=pane_rows),
        ],
        footer_lines=[*folded, *status, *footer.lines],
        buttons=header.buttons + footer_buttons,
        editor=editor,
    )


def _draw_side_by_side(boxes: Sequence[Box]) -> list[Line]:
    box_lines = [box.build_lines() for box in boxes]
    return [list(chain.from_iterable(parts)) for parts in zip(*box_lines, strict=True)]


def _arrange_side_by_side(panels: Sequence[Panel], *, width: int, rows: range) -> list[Box]:
    if not rows:
        return []
    boxes = []
    left = 0
    remaining_weight = sum(panel.weight for panel in panels)
    for panel in panels:
        box_width = math.ceil((width - left) * panel.weight / remaining_weight)
        boxes.append(Box(panel, columns=range(left, left + box_width), rows=rows))
        left += box_width
        remaining_weight -= panel.weight
    return boxes

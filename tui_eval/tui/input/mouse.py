"""Dispatch clicks, drags and wheel events to the layout that was last drawn."""

from functools import partial

from textual import events

from tui_eval.tui.input.router import InputRouter
from tui_eval.tui.rendering.boxes import Box
from tui_eval.tui.rendering.layout import Layout
from tui_eval.tui.rendering.pages import ListPage

_WHEEL_ROWS = 3
_LEFT_BUTTON = 1


def is_click(event: events.MouseEvent) -> bool:
    return isinstance(event, events.MouseDown) and event.button == _LEFT_BUTTON


class MouseHandler:
    def __init__(self, router: InputRouter) -> None:
        self._router = router
        # The box whose scrollbar is being dragged.
        self._dragged_box: Box | None = None

    def is_idle_move(self, event: events.MouseEvent) -> bool:
        return isinstance(event, events.MouseMove) and not (self._dragged_box and event.button)

    def handle_event(self, event: events.MouseEvent, layout: Layout) -> bool:
        """Return False if a save failed."""
        if is_click(event):
            for button in layout.buttons:
                if button.row == event.y and event.x in button.columns:
                    return bool(button.action())
        prompt = self._router.ui.prompt
        if prompt and prompt.on_submit:
            # The selection must not move while a note is being typed.
            return True
        return self._router.run_action(partial(self._dispatch_to_boxes, event, layout))

    def _dispatch_to_boxes(self, event: events.MouseEvent, layout: Layout) -> None:
        if isinstance(event, events.MouseMove) and self._dragged_box:
            _scroll_to(self._dragged_box, event.y)
            return
        self._dragged_box = None
        for box in layout.boxes:
            if event.x in box.columns and event.y in box.rows:
                if is_click(event):
                    self._handle_click(box, event)
                elif isinstance(event, events.MouseScrollDown):
                    _scroll(box, _WHEEL_ROWS)
                elif isinstance(event, events.MouseScrollUp):
                    _scroll(box, -_WHEEL_ROWS)

    def _handle_click(self, box: Box, event: events.MouseEvent) -> None:
        if box.is_on_scrollbar(event.x, event.y):
            self._dragged_box = box
            _scroll_to(box, event.y)
        elif box.panel.on_click_at:
            box.panel.on_click_at(box.get_row_at(event.y), box.get_column_at(event.x))
        elif box.panel.on_click:
            box.panel.on_click(box.get_row_at(event.y))


def _scroll(box: Box, rows: int) -> None:
    scroll = box.panel.on_scroll or box.panel.page.scroll
    scroll(rows)


def _scroll_to(box: Box, y: int) -> None:
    page = box.panel.page
    fraction = box.get_scroll_fraction(y)
    if isinstance(page, ListPage):
        _scroll(box, page.count_rows_to(fraction))
    else:
        page.scroll_to(fraction)

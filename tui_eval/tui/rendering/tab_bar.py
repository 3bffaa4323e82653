"""Draw a row of tabs, of which one is active."""

from collections.abc import Sequence

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import Line, Segment, measure_line, measure_text


class TabBar:
    """Tabs at the start are left out as needed to keep `active_index` within `width`."""

    def __init__(self, titles: Sequence[str], active_index: int, *, width: int) -> None:
        self._width = width
        self._active_index = active_index
        self._tabs = [
            Segment(f"[{title}]", TextStyle.ACCENT | TextStyle.BOLD)
            if index == active_index
            else Segment(f" {title} ", TextStyle.DIM)
            for index, title in enumerate(titles)
        ]
        self._first_index = 0
        while (
            self._first_index < active_index
            and measure_line(self._tabs[self._first_index : active_index + 2]) > width
        ):
            self._first_index += 1

    def build_line(self) -> Line:
        return self._tabs[self._first_index :]

    def build_underline(self) -> Line:
        start = measure_line(self._tabs[self._first_index : self._active_index])
        length = measure_text(self._tabs[self._active_index].text)
        return [
            Segment("─" * start, TextStyle.BORDER),
            Segment("━" * length, TextStyle.ACCENT),
            Segment("─" * (self._width - start - length), TextStyle.BORDER),
        ]

    def get_index_at(self, x: int) -> int | None:
        for index in range(self._first_index, len(self._tabs)):
            width = measure_text(self._tabs[index].text)
            if 0 <= x < width:
                return index
            x -= width
        return None

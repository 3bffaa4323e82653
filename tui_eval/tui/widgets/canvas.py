"""The single widget that displays every view. It repaints only the lines that changed.

With one widget per box, each change in a prompt's height causes a reflow, which takes three times
the latency budget of a key.
"""

import re
from itertools import groupby
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tui_eval.domain.text import format_one_line
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.images import PixelRow
from tui_eval.tui.rendering.lines import Line

# Without colour, these fill a heat map's cell in place of its background.
_SHADE_BY_STYLE = {
    TextStyle.HEAT_1: "·",
    TextStyle.HEAT_2: ":",
    TextStyle.HEAT_3: "░",
    TextStyle.HEAT_4: "▒",
    TextStyle.HEAT_5: "▓",
}
# A space that is not next to text.
_PADDING = re.compile(r"(?<!\S) (?!\S)")


def _get_component_class(style: TextStyle) -> str:
    name = str(style.name).lower().replace("_", "-")
    return f"canvas--{name}"


class Canvas(Widget):
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {_get_component_class(style) for style in TextStyle}
    DEFAULT_CSS = """
    Canvas {
        color: $foreground;
        background: $background;

        & > .canvas--good { color: $text-success; }
        & > .canvas--bad { color: $text-error; }
        & > .canvas--warning { color: $text-warning; }
        & > .canvas--accent { color: $text-primary; }
        & > .canvas--dim { color: $foreground 65%; }
        & > .canvas--border { color: $foreground 35%; }
        & > .canvas--scrollbar { color: $foreground 55%; }
        & > .canvas--code-key { color: $text-primary; }
        & > .canvas--code-string { color: $text-success; }
        & > .canvas--code-number { color: $text-warning; }
        & > .canvas--code-keyword { color: $text-accent; }
        & > .canvas--bar { color: $text-primary 65%; }
        & > .canvas--heat-0 { background: $error 60%; }
        & > .canvas--heat-1 { background: $error 35%; }
        & > .canvas--heat-2 { background: $warning 33%; }
        & > .canvas--heat-3 { background: $success 12%; }
        & > .canvas--heat-4 { background: $success 28%; }
        & > .canvas--heat-5 { background: $success 45%; }
        & > .canvas--cursor-row { background: $primary-muted; }
        /* Underlined, so that they show without colour too. */
        & > .canvas--failed-span { background: $error-muted; text-style: underline; }
        & > .canvas--difference { background: $warning-muted; text-style: underline; }
        & > .canvas--search-match { color: $text-warning; text-style: reverse; }
        & > .canvas--italic { text-style: italic; }
        & > .canvas--underline { text-style: underline; }
        & > .canvas--bold { text-style: bold; }
        & > .canvas--reverse { text-style: reverse; }

        /* The terminal's own colours cannot be blended. */
        &:ansi {
            & > .canvas--accent, & > .canvas--code-key { color: ansi_cyan; }
            & > .canvas--bar { color: ansi_cyan; }
            & > .canvas--heat-0, & > .canvas--heat-1 { background: ansi_default; color: ansi_red; }
            & > .canvas--heat-2 { background: ansi_default; color: ansi_yellow; }
            & > .canvas--heat-3 { background: ansi_default; }
            & > .canvas--heat-4, & > .canvas--heat-5 {
                background: ansi_default;
                color: ansi_green;
            }
            & > .canvas--dim { color: ansi_default; text-style: dim; }
            & > .canvas--border { color: ansi_default; text-style: dim; }
            & > .canvas--scrollbar { color: ansi_default; }
            & > .canvas--cursor-row { background: ansi_default; text-style: bold; }
            & > .canvas--failed-span { background: ansi_default; color: ansi_red; }
            & > .canvas--difference { background: ansi_default; color: ansi_yellow; }
        }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[Line] = []
        self._line_width = 0
        self._style_cache: dict[TextStyle, Style] = {}

    def show_lines(self, lines: list[Line], *, width: int) -> None:
        """Display `lines`, each of which must be exactly `width` cells wide."""
        old_lines = self._lines
        self._lines = lines
        self._line_width = width

        def has_changed(y: int) -> bool:
            return y >= len(old_lines) or old_lines[y] != lines[y]

        for changed, group in groupby(range(len(lines)), key=has_changed):
            rows = list(group)
            if changed:
                self.refresh(Region(x=0, y=rows[0], width=width, height=len(rows)))

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._style_cache = {}

    def _resolve_rich_style(self, styles: TextStyle) -> Style:
        if styles not in self._style_cache:
            self._style_cache[styles] = self._combine_styles(styles)
        return self._style_cache[styles]

    def _combine_styles(self, styles: TextStyle) -> Style:
        style = self.rich_style
        for text_style in styles:
            name = _get_component_class(text_style)
            # The partial style shows which attributes are set. The full one has the blended
            # colours.
            partial_style = self.get_component_rich_style(name, partial=True)
            blended = self.get_component_rich_style(name)
            style += partial_style + Style(
                color=blended.color if partial_style.color else None,
                bgcolor=blended.bgcolor if partial_style.bgcolor else None,
            )
        if not self.app.no_color:
            return style
        is_dim = bool(styles & (TextStyle.DIM | TextStyle.BORDER))
        return style.without_color + Style(dim=is_dim)

    def render_line(self, y: int) -> Strip:
        if y >= len(self._lines):
            return Strip.blank(self._line_width, self._resolve_rich_style(TextStyle.PLAIN))
        segments: list[Segment] = []
        previous_style = None
        for segment in self._lines[y]:
            if isinstance(segment, PixelRow):
                segments += segment.colored_segments
                previous_style = None
                continue
            # All text is sanitised here. `measure_text` measures the same replacement characters.
            text = format_one_line(segment.text)
            if segment.style in _SHADE_BY_STYLE and self.app.no_color:
                text = _PADDING.sub(_SHADE_BY_STYLE[segment.style], text)
            if segment.style is previous_style:
                # Textual's cost is per segment.
                text = segments.pop().text + text
            previous_style = segment.style
            segments.append(Segment(text, self._resolve_rich_style(segment.style)))
        return Strip(segments, self._line_width)

    def render_lines(self, crop: Region) -> list[Strip]:
        # Skip Textual's border, padding and tint pass, which takes most of a frame's time.
        strips = map(self.render_line, crop.line_range)
        return [strip.crop_extend(crop.x, crop.right, None) for strip in strips]

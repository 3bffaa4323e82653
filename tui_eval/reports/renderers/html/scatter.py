"""Lay out the scatter plot in pixels, so that no label overlaps a point or another label."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple
from unicodedata import east_asian_width

from tui_eval.domain.text import format_one_line
from tui_eval.reports.decision.plot import Plot, Point


class Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def overlaps(self, other: "Rectangle") -> bool:
        overlaps_horizontally = self.left < other.right and other.left < self.right
        return overlaps_horizontally and self.top < other.bottom and other.top < self.bottom


_WIDTH = 440
_MIN_PLOT_HEIGHT = 210
_HEIGHT_PER_POINT = 18
_AXIS_WIDTH = 38
_AXIS_HEIGHT = 32
_MARGIN = 12
_DOT_RADIUS = 6
_LABEL_GAP = 10
_LABEL_HEIGHT = 16
# Narrow enough to fit on at least one side of any point.
_MAX_LABEL_WIDTH = 190
_LABEL_PREFIX_LENGTH = 5
# Overestimates, since the browser's font is unknown.
_NARROW_CHARACTER_WIDTH = 7.5
_WIDE_CHARACTER_WIDTH = 13


@dataclass(frozen=True, kw_only=True)
class Dot:
    x: float
    y: float
    is_pick: bool
    label: str
    label_box: Rectangle

    @property
    def label_is_right(self) -> bool:
        return self.label_box.left > self.x

    @property
    def label_x(self) -> float:
        """The x coordinate of the label's edge that is nearer to the dot."""
        return self.label_box.left if self.label_is_right else self.label_box.right

    @property
    def label_y(self) -> float:
        return self.label_box.top + _LABEL_HEIGHT / 2


@dataclass(frozen=True, kw_only=True)
class Scatter:
    plot: Plot
    width: int
    height: float
    # The plotting area, excluding the axes.
    area: Rectangle
    dots: list[Dot]


def compute_layout(plot: Plot) -> Scatter:
    height = max(_MIN_PLOT_HEIGHT, len(plot.points) * _HEIGHT_PER_POINT)
    area = Rectangle(left=_AXIS_WIDTH, top=_MARGIN, right=_WIDTH - _MARGIN, bottom=_MARGIN + height)
    positions = [_compute_position(point, area) for point in plot.points]
    occupied = [_compute_axis_area(area)]
    occupied += [_compute_dot_box(x, y) for x, y in positions]

    dots = []
    for point, (x, y) in zip(plot.points, positions, strict=True):
        dot = _build_labelled_dot(point, x=x, y=y, occupied=occupied)
        occupied.append(dot.label_box)
        dots.append(dot)
    bottom = max(box.bottom for box in occupied)
    return Scatter(plot=plot, width=_WIDTH, height=bottom, area=area, dots=dots)


def _compute_axis_area(area: Rectangle) -> Rectangle:
    top = area.bottom + _LABEL_HEIGHT / 2
    bottom = area.bottom + _AXIS_HEIGHT
    return Rectangle(left=0, top=top, right=_WIDTH, bottom=bottom)


def _build_labelled_dot(point: Point, *, x: int, y: int, occupied: list[Rectangle]) -> Dot:
    """Build the dot for `point`, with its label in the nearest free position."""
    label = _format_short_name(point.model)
    boxes = _iter_label_positions(x, y, width=_measure_width(label))
    free_box = next(box for box in boxes if _is_free(box, occupied))
    return Dot(x=x, y=y, is_pick=point.is_pick, label=label, label_box=free_box)


def _compute_position(point: Point, area: Rectangle) -> tuple[int, int]:
    x = area.left + point.x * area.width
    y = area.bottom - point.y * area.height
    return round(x), round(y)


def _compute_dot_box(x: float, y: float) -> Rectangle:
    return Rectangle(x - _DOT_RADIUS, y - _DOT_RADIUS, x + _DOT_RADIUS, y + _DOT_RADIUS)


def _iter_label_positions(x: float, y: float, *, width: float) -> Iterator[Rectangle]:
    """Yield candidate label boxes, nearest first. Infinite, since the image can grow downwards."""
    for distance in count(step=_LABEL_HEIGHT // 4):
        for middle in (y - distance, y + distance):
            top = middle - _LABEL_HEIGHT / 2
            for left in (x + _LABEL_GAP, x - _LABEL_GAP - width):
                yield Rectangle(left, top, left + width, top + _LABEL_HEIGHT)


def _is_free(box: Rectangle, occupied: list[Rectangle]) -> bool:
    is_inside = box.left >= _AXIS_WIDTH and box.right <= _WIDTH and box.top >= 0
    return is_inside and not any(map(box.overlaps, occupied))


def _format_short_name(model: str) -> str:
    """Elide the middle of a long name, since the variants of a model differ in their suffix."""
    name = format_one_line(model)
    label = name
    suffix_length = int(_MAX_LABEL_WIDTH / _NARROW_CHARACTER_WIDTH)
    while _measure_width(label) > _MAX_LABEL_WIDTH:
        label = f"{name[:_LABEL_PREFIX_LENGTH]}…{name[-suffix_length:]}"
        suffix_length -= 1
    return label


def _measure_width(text: str) -> float:
    return sum(
        _WIDE_CHARACTER_WIDTH if _is_wide(character) else _NARROW_CHARACTER_WIDTH
        for character in text
    )


def _is_wide(character: str) -> bool:
    return character in "mw@%…" or character.isupper() or east_asian_width(character) in ("W", "F")

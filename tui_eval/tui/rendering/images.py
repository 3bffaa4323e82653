"""Draw images as half blocks, each a cell of two pixels."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from itertools import chain, groupby
from typing import TYPE_CHECKING

from rich.color import Color
from rich.segment import Segment as RichSegment
from rich.style import Style

from tui_eval.domain.errors import InputError
from tui_eval.domain.message import AttachmentPart
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import Line, Segment, fit_to_width, wrap_text
from tui_eval.tui.rendering.pages import ScrollWindow
from tui_eval.tui.state.attachments import ImageDecoder
from tui_eval.tui.view import LOADING

if TYPE_CHECKING:
    from PIL.Image import Image

_UPPER_HALF_BLOCK = "▀"


class PixelRow(Segment):
    """A row of half blocks, which the canvas draws in their own colours instead of the theme's."""

    colored_segments: list[RichSegment]

    def __eq__(self, other: object) -> bool:
        """Rows of different images have the same text, so only identity avoids a repaint."""
        return self is other

    __hash__ = Segment.__hash__


class ImagePage:
    """Images side by side, each scaled to fit an equal share of the width."""

    def __init__(self, images: Sequence[AttachmentPart], decoder: ImageDecoder) -> None:
        self._urls = [image.url for image in images]
        self._decoder = decoder
        self.height = 0
        self._rows_future: Future[list[Line]] | None = None
        self._cache_key: object = None

    def resize(self, *, width: int, height: int) -> None:
        self.height = height
        futures = self._decoder.request_images(self._urls)
        cache_key = (width, height, futures)
        if cache_key != self._cache_key:
            self._cache_key = cache_key
            # Creating the styles of a full screen of pixels is too slow for a key's path too.
            build_rows = partial(_build_rows, futures, width=width, height=height)
            self._rows_future = self._decoder.submit(build_rows)

    def render_rows(self) -> list[Line]:
        if self._rows_future is None or not self._rows_future.done():
            return [[Segment(LOADING, TextStyle.DIM)]]
        return self._rows_future.result()

    def compute_window(self) -> ScrollWindow:
        return ScrollWindow(0, self.height, self.height)

    def scroll(self, rows: int) -> None:
        """Do nothing, since the images always fit."""

    def scroll_to(self, fraction: float) -> None:
        """Do nothing, since the images always fit."""


def _build_rows(futures: list["Future[Image]"], *, width: int, height: int) -> list[Line]:
    column_width = max(1, (width + 1) // len(futures) - 1)
    columns = []
    for future in futures:
        lines = _build_lines(future, width=column_width, height=height) + [[]] * height
        columns.append([fit_to_width(line, column_width + 1) for line in lines[:height]])
    return [list(chain.from_iterable(row)) for row in zip(*columns, strict=True)]


def _build_lines(future: "Future[Image]", *, width: int, height: int) -> list[Line]:
    if future.cancelled():
        return []
    try:
        image = future.result()
    except InputError as error:
        return wrap_text(f"This image {error}", width=width, style=TextStyle.DIM)
    # A cell is about twice as high as it is wide, so its two pixels are square.
    scale = min(width / image.width, 2 * height / image.height)
    column_count = max(1, round(image.width * scale))
    row_count = max(1, round(image.height * scale / 2))
    pixel_bytes = image.resize((column_count, 2 * row_count)).tobytes()
    pixels = [pixel_bytes[start : start + 3] for start in range(0, len(pixel_bytes), 3)]
    rows = [pixels[start : start + column_count] for start in range(0, len(pixels), column_count)]
    indent = Segment(" " * ((width - column_count) // 2))
    row_pairs = zip(rows[::2], rows[1::2], strict=True)
    return [[indent, _build_pixel_row(upper, lower)] for upper, lower in row_pairs]


def _build_pixel_row(upper_pixels: list[bytes], lower_pixels: list[bytes]) -> PixelRow:
    row = PixelRow(_UPPER_HALF_BLOCK * len(upper_pixels))
    row.colored_segments = []
    for (upper, lower), cells in groupby(zip(upper_pixels, lower_pixels, strict=True)):
        style = Style.from_color(Color.from_rgb(*upper), Color.from_rgb(*lower))
        row.colored_segments.append(RichSegment(_UPPER_HALF_BLOCK * len(list(cells)), style))
    return row

"""The `View` base class, and the `Frame` that a view returns for drawing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding
from tui_eval.tui.rendering.lines import Line, Segment
from tui_eval.tui.rendering.pages import Page, ScrollWindow, TextPage

# The cells taken by a box's borders and padding.
BOX_WIDTH = 4
BOX_HEIGHT = 2

LOADING = "Loading…"


class Size(NamedTuple):
    width: int
    height: int


@dataclass(frozen=True)
class Panel:
    """A page with the title, caption and mouse handlers of its box."""

    page: Page
    title: Sequence[Segment]
    _: KW_ONLY
    # At the right of the top border. A long title is truncated to fit it.
    corner: Sequence[Segment] = ()
    # On the bottom border.
    caption: Sequence[Segment] = ()
    # The app's own comments, shown under the page and separated from it.
    annotations: Sequence[Segment] = ()
    focused: bool = False
    # Shown when the page overflows.
    scroll_hint: str = ""
    # For a page that is wider than its box.
    horizontal_window: ScrollWindow | None = None
    # Relative width within the row.
    weight: int = 1
    # Called with the row that was clicked.
    on_click: Callable[[int], None] | None = None
    # Called with the row and column, for rows with several click targets.
    on_click_at: Callable[[int, int], None] | None = None
    # Called with a row count, to override the default scrolling by mouse.
    on_scroll: Callable[[int], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Frame:
    """A top row of panels and a row of reply panes. Without panes, `top` fills the screen."""

    top: Sequence[Panel]
    top_height: int = 0
    panes: Sequence[Panel] = ()
    # Shown under the panes: one line for each reply that has no pane.
    folded: Sequence[Line] = ()
    status: Sequence[Segment] = ()


def build_heading(text: str) -> Line:
    return [Segment(text, TextStyle.BOLD)]


def build_notice_frame(title: str, text: str) -> Frame:
    panel = Panel(TextPage(f"\n{text}"), build_heading(title))
    return Frame(top=[panel])


@dataclass(frozen=True, kw_only=True)
class CursorPosition:
    """A view's cursor position, in terms that remain valid in another run of the suite."""

    case_id: str
    repeat: int = 1
    # The model of the focused pane. Never display it, since the pane may be blind.
    model: str = ""
    # The index of the rubric item.
    item: int = 0


class View(ABC):
    """A screen and its key bindings. Actions are synchronous, so keys apply in typed order."""

    title: str

    @abstractmethod
    def get_key_bindings(self) -> list[KeyBinding]: ...

    @abstractmethod
    def build_frame(self, size: Size) -> Frame:
        """Return the frame to draw, with no side effects."""

    @property
    def is_busy(self) -> bool:
        """Whether the view changes without input, other than through the open run's calls."""
        return False

    def get_cursor_position(self) -> CursorPosition | None:
        """Return the cursor position, or None if the cursor is not on a case."""
        return None

    def set_cursor_position(self, position: CursorPosition) -> None:  # noqa: B027
        """Move the cursor as near to `position` as possible. The run must contain its case."""

    def update(self, size: Size) -> None:  # noqa: B027
        """Synchronize with the state before each key and frame. `size` is the frame's size."""

    def handle_tick(self) -> None:  # noqa: B027
        """Handle a timer tick, or a database write by another process."""

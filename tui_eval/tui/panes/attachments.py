"""A case's attachments: the panel of its images, the enlarged view, and the system's viewer."""

from tui_eval.domain.case import Case
from tui_eval.domain.message import AttachmentKind, AttachmentPart
from tui_eval.domain.text import format_count
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import KeyBinding
from tui_eval.tui.rendering.images import ImagePage
from tui_eval.tui.rendering.lines import Segment
from tui_eval.tui.rendering.pages import Page, TextPage
from tui_eval.tui.state.attachments import ImageDecoder, open_in_viewer
from tui_eval.tui.ui_state import UiState
from tui_eval.tui.view import BOX_WIDTH, Panel, build_heading
from tui_eval.tui.widgets.overlays import Overlay

_MAX_PANEL_IMAGES = 3
# Fits a 4:3 image. The layout must not wait for the real size, which is decoded later.
_COLUMNS_PER_ROW = 8 / 3
_MAX_WIDTH_RATIO = 0.5


class CaseAttachments:
    def __init__(self, ui: UiState, decoder: ImageDecoder) -> None:
        self._ui = ui
        self._decoder = decoder
        self._case: Case | None = None
        self._attachments: list[AttachmentPart] = []
        self._images: list[AttachmentPart] = []
        self._page = ImagePage([], self._decoder)

    def update(self, case: Case) -> None:
        if case is self._case:
            return
        self._case = case
        attachments = case.attachments
        if attachments != self._attachments:
            self._attachments = attachments
            self._images = [part for part in attachments if _is_inline_image(part)]
            self._page = ImagePage(self._images[:_MAX_PANEL_IMAGES], self._decoder)

    def compute_panel_width(self, *, total_width: int, row_count: int) -> int:
        """Return the width of the panel, or 0 if the case has no image to show."""
        if not self._images:
            return 0
        image_count = min(len(self._images), _MAX_PANEL_IMAGES)
        width = BOX_WIDTH + image_count * row_count * _COLUMNS_PER_ROW
        return round(min(width, total_width * _MAX_WIDTH_RATIO))

    def build_panel(self, *, width: int) -> Panel:
        count = len(self._images)
        title = format_count(count, "image")
        if count > _MAX_PANEL_IMAGES:
            title = f"{_MAX_PANEL_IMAGES} of {title}"
        return Panel(
            self._page,
            build_heading(title),
            caption=[Segment("i zoom · I open", TextStyle.DIM)],
            weight=width,
            on_click=lambda _: self._show_overlay(),
        )

    def build_file_hint(self) -> list[Segment]:
        """Return the hint for a case whose attachments have no panel."""
        has_only_files = self._attachments and not self._images
        return [Segment("I open", TextStyle.DIM)] if has_only_files else []

    def _show_overlay(self) -> None:
        self._ui.overlay = _AttachmentOverlay(self._ui, self._attachments, self._decoder)

    def _open_or_choose(self) -> None:
        if len(self._attachments) == 1:
            _open_attachment(self._ui, self._attachments[0])
        else:
            self._show_overlay()

    def get_key_bindings(self) -> list[KeyBinding]:
        if not self._attachments:
            return []
        return [
            KeyBinding(
                ["i"],
                "zoom: see the case's images on the whole screen",
                self._show_overlay,
                summary="zoom the images",
            ),
            KeyBinding(
                ["I"],
                "open an image or PDF in the system's viewer",
                self._open_or_choose,
                is_secondary=True,
            ),
        ]


class _AttachmentOverlay(Overlay):
    """One attachment at a time, on the whole screen."""

    def __init__(
        self, ui: UiState, attachments: list[AttachmentPart], decoder: ImageDecoder
    ) -> None:
        self._attachments = attachments
        self._decoder = decoder
        self._index = 0
        super().__init__(ui, self._format_title(), self._build_page())

    def _format_title(self) -> str:
        return f"Attachment {self._index + 1} of {len(self._attachments)}"

    def _build_page(self) -> Page:
        attachment = self._attachments[self._index]
        if _is_inline_image(attachment):
            return ImagePage([attachment], self._decoder)
        return TextPage(attachment.label)

    def _move(self, step: int) -> None:
        self._index = (self._index + step) % len(self._attachments)
        self.title = self._format_title()
        self._page = self._build_page()

    def get_key_bindings(self) -> list[KeyBinding]:
        return [
            KeyBinding(
                ["escape", "q", "enter", "i"], "back", self._ui.close_overlay, footer="back"
            ),
            KeyBinding(
                ["right", "l"],
                "next attachment",
                lambda: self._move(1),
                footer="attachment" if len(self._attachments) > 1 else "",
                footer_keys="←→",
            ),
            KeyBinding(["left", "h"], "previous attachment", lambda: self._move(-1)),
            KeyBinding(
                ["I"],
                "open it in the system's viewer",
                lambda: _open_attachment(self._ui, self._attachments[self._index]),
                footer="open in the system's viewer",
            ),
        ]


def _is_inline_image(attachment: AttachmentPart) -> bool:
    return attachment.kind == AttachmentKind.IMAGE and attachment.url.startswith("data:")


def _open_attachment(ui: UiState, attachment: AttachmentPart) -> None:
    path = open_in_viewer(attachment.url)
    ui.set_status_message(f"Sent to the system's viewer: {path}")

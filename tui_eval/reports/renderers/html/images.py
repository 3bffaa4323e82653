"""Embed each image once, as a CSS rule that every case with that image refers to."""

import base64
from io import BytesIO
from typing import NamedTuple

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import AttachmentKind, AttachmentPart, compute_data_hash
from tui_eval.formats.attachments import decode_data_url, decode_thumbnail

_MAX_SIDE = 1024
_JPEG_QUALITY = 80


class EmbeddedImage(NamedTuple):
    label: str
    # Empty if the page does not have the image. `omission_text` then says why.
    css_class: str = ""
    omission_text: str = ""


class ImageEmbedder:
    def __init__(self, *, max_bytes: float) -> None:
        """No image is added once the rules have reached `max_bytes`."""
        self._remaining_bytes = max_bytes
        self._images_by_hash: dict[str, EmbeddedImage] = {}

    def embed_images(self, case: Case) -> tuple[list[EmbeddedImage], str]:
        """Return the images of `case`, and the markup that defines those which are new."""
        images = []
        markup = ""
        for attachment in case.attachments:
            if attachment.kind != AttachmentKind.IMAGE:
                continue
            data_hash = compute_data_hash(attachment.url)
            if data_hash not in self._images_by_hash:
                self._images_by_hash[data_hash], style = self._embed_image(attachment)
                self._remaining_bytes -= len(style)
                markup += style
            images.append(self._images_by_hash[data_hash])
        return images, markup

    def _embed_image(self, attachment: AttachmentPart) -> tuple[EmbeddedImage, str]:
        if self._remaining_bytes <= 0:
            text = "This image is omitted to keep the page small. An export with --replies has it."
            return EmbeddedImage(attachment.label, omission_text=text), ""
        try:
            thumbnail = decode_thumbnail(decode_data_url(attachment.url), max_side=_MAX_SIDE)
        except InputError as error:
            return EmbeddedImage(attachment.label, omission_text=f"This image {error}"), ""
        # Re-encoding bounds the size, drops metadata, and keeps untrusted text out of the CSS.
        file = BytesIO()
        thumbnail.save(file, "JPEG", quality=_JPEG_QUALITY, comment=b"")
        url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        css_class = f"image-{len(self._images_by_hash)}"
        width, height = thumbnail.size
        style = (
            f"<style>.{css_class} {{ width: {width}px; aspect-ratio: {width} / {height}; "
            f"background-image: url({url}); }}</style>\n"
        )
        return EmbeddedImage(attachment.label, css_class), style

"""Identify, validate and decode images and PDFs by their content. Pillow is imported lazily."""

import base64
import warnings
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from tui_eval.domain.errors import InputError
from tui_eval.formats.text import MEGABYTE

if TYPE_CHECKING:
    from PIL.Image import Image

PDF_MEDIA_TYPE = "application/pdf"
MAX_IMAGE_BYTES = 5 * MEGABYTE
MAX_PDF_BYTES = 10 * MEGABYTE
MAX_IMAGE_SIDE = 8000

# The formats that all three APIs accept. Pillow's other parsers never see a file.
_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
# Readers look for a PDF's end marker this far from the end.
_PDF_TRAILER_BYTES = 1024
# Both black and white are visible on it.
_TRANSPARENCY_BACKGROUND = (176, 176, 176)


def read_data_url(path: Path) -> str:
    """Return the file as a data: URL. Raise InputError unless it is a valid image or PDF."""
    try:
        if not path.is_file():
            raise InputError("is not a regular file.")
        with path.open("rb") as file:
            data = file.read(MAX_PDF_BYTES + 1)
        media_type = detect_media_type(data)
        _validate_content(data, media_type)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _validate_content(data: bytes, media_type: str) -> None:
    is_pdf = media_type == PDF_MEDIA_TYPE
    noun, max_bytes = ("a PDF", MAX_PDF_BYTES) if is_pdf else ("an image", MAX_IMAGE_BYTES)
    if len(data) > max_bytes:
        raise InputError(f"is larger than {max_bytes // MEGABYTE} MB, the limit for {noun}.")
    if not is_pdf:
        decode_thumbnail(data, max_side=1)
    elif b"%%EOF" not in data[-_PDF_TRAILER_BYTES:]:
        raise InputError("is a corrupt PDF: it has no %%EOF at its end.")


def decode_data_url(url: str) -> bytes:
    header, _, encoded = url.partition(",")
    if not header.startswith("data:"):
        raise InputError("is not stored with the case, and is never downloaded.")
    try:
        return base64.b64decode(encoded)
    except ValueError:
        raise InputError("is not valid base64.") from None


def detect_media_type(data: bytes) -> str:
    """Return the media type from the header of `data`. An InputError's message lacks a subject."""
    if data.startswith(b"%PDF-"):
        return PDF_MEDIA_TYPE
    image_format = str(_open_image(data).format)
    # MPO is a JPEG with extra frames, which phone cameras write.
    return "image/jpeg" if image_format == "MPO" else f"image/{image_format.lower()}"


def _open_image(data: bytes) -> "Image":
    from PIL import Image, UnidentifiedImageError

    size_message = f"is larger than {MAX_IMAGE_SIDE:,} pixels a side, the limit for an image."
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(BytesIO(data), formats=_IMAGE_FORMATS)
    except UnidentifiedImageError:
        raise InputError("is not a PNG, JPEG, GIF, WebP or PDF file, by its content.") from None
    except Image.DecompressionBombError:
        raise InputError(size_message) from None
    except Exception as error:
        raise InputError(f"is a corrupt image: {error}.") from None
    if max(image.size) > MAX_IMAGE_SIDE:
        raise InputError(size_message)
    return image


def decode_thumbnail(data: bytes, *, max_side: int) -> "Image":
    """Return the first frame in RGB, upright, and no larger than `max_side` pixels a side."""
    from PIL import Image, ImageOps

    image = _open_image(data)
    try:
        # A JPEG decodes several times faster at a reduced scale.
        image.draft(None, (max_side, max_side))
        with warnings.catch_warnings(action="ignore"):
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            # Pillow would clip 16-bit grey to 8 bits.
            image = image.point(lambda value: value / 256)
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    except Exception as error:
        # Pillow's decoders raise many types.
        raise InputError(f"is a corrupt image: {error}.") from None
    image.thumbnail((max_side, max_side))
    thumbnail = Image.new("RGB", image.size, _TRANSPARENCY_BACKGROUND)
    thumbnail.paste(image, mask=image if image.mode == "RGBA" else None)
    return thumbnail

"""Small images and PDFs for tests."""

import base64
from pathlib import Path

from PIL import Image

PDF = b"%PDF-1.4\n1 0 obj <</Type /Catalog>> endobj\ntrailer <</Root 1 0 R>>\n%%EOF\n"


def write_image(name, color="red", size=(40, 20), mode="RGB", **options):
    """Write an image of one colour, and return its data: URL as a PNG."""
    Image.new(mode, size, color).save(name, **options)
    return f"data:image/png;base64,{encode_file(name)}"


def write_noise_image(name, size=(64, 64)):
    """Write an image that does not compress, and return its data: URL."""
    Image.effect_noise(size, 100).save(name)
    return f"data:image/png;base64,{encode_file(name)}"


def write_pdf(name):
    Path(name).write_bytes(PDF)
    return f"data:application/pdf;base64,{encode_file(name)}"


def encode_file(name):
    return base64.b64encode(Path(name).read_bytes()).decode()

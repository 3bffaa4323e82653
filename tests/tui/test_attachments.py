"""A case's images in the terminal, and the system's viewer."""

import os
import stat
import sys
from io import BytesIO
from pathlib import Path
from threading import Event

import pytest
from PIL import Image

from tests.attachments import PDF, write_image, write_pdf
from tests.screens import Window
from tests.terminal import Terminal
from tui_eval.formats.attachments import decode_thumbnail
from tui_eval.tui.state import attachments as attachment_state

_EXIF_ORIENTATION = 274


def build_case(attachments, case_id="scan"):
    return {"id": case_id, "prompt": f"What is {case_id}?", "attachments": attachments}


def run_image_url(user, url):
    content = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": url}}]
    user.run([{"messages": [{"role": "user", "content": content}]}])


def list_pixel_rows(terminal):
    """Return the colour of each half block, by row."""
    assert terminal.text
    rows = [terminal.screen.buffer[y] for y in range(terminal.screen.lines)]
    colors = [[cell.fg for cell in row.values() if cell.data == "▀"] for row in rows]
    return list(filter(None, colors))


def collect_colors(terminal):
    return {color for row in list_pixel_rows(terminal) for color in row}


def test_each_case_shows_its_own_image_and_enlarges_it(user):
    write_image("red.png", "red")
    write_image("blue.png", "blue")
    user.run([build_case("red.png", "one"), build_case("blue.png", "two")], models="a")
    with Terminal("grade", "--grader", "me", size=(80, 24)) as terminal:
        terminal.wait_until(lambda: collect_colors(terminal))
        [other_color] = {"ff0000", "0000ff"} - collect_colors(terminal)
        terminal.send("2")
        terminal.wait_until(lambda: collect_colors(terminal) == {other_color})
        terminal.type("i", "Attachment 1 of 1")
        # 76 by 38 pixels, as the image is twice as wide as it is high.
        terminal.wait_until(lambda: list_pixel_rows(terminal) == [[other_color] * 76] * 19)


def test_keys_do_not_wait_for_decoding(user, monkeypatch):
    write_image("a.png")
    user.run([build_case("a.png")])
    may_decode = Event()
    monkeypatch.setattr(
        attachment_state, "_decode_url", lambda _: may_decode.wait() and Image.new("RGB", (1, 1))
    )
    try:
        with Window() as window:
            assert "Loading…" in window.press("l", "i")
    finally:
        may_decode.set()


@pytest.mark.parametrize("view", ["Run", "Grade"])
def test_request_and_prompt_show_no_base64(user, view):
    url = write_image("a.png")
    user.run([build_case("a.png")])
    with Window(view=view) as window:
        assert "[image: image/png " in window.press("p")
        assert "base64,<sha256" in window.press("escape", "r", "x")
        assert url[22:40] not in window.text


@pytest.fixture
def viewer_environment(tmp_path):
    """An environment whose viewer writes its argument to opened.txt."""
    program = tmp_path / ("open" if sys.platform == "darwin" else "xdg-open")
    program.write_text('#!/bin/sh\nprintf %s "$1" > partial.txt && mv partial.txt opened.txt\n')
    program.chmod(0o700)
    return {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}


def test_viewer_gets_a_private_file_named_by_its_content(user, viewer_environment):
    write_pdf("run me.sh")
    user.run([build_case("run me.sh")])
    with Terminal("grade", "--grader", "me", env=viewer_environment) as terminal:
        terminal.wait_for("I open")
        terminal.type("I", "Sent to the system's viewer")
        terminal.wait_until(Path("opened.txt").exists)
        path = Path(Path("opened.txt").read_text())
        assert (path.suffix, path.read_bytes()) == (".pdf", PDF)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        terminal.send("q")
        assert terminal.wait_for_exit() == 0
    assert not path.exists()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("data:image/png;base64,PGh0bWw+", "is not a PNG"),
        ("https://example.com/a.png", "never downloaded"),
    ],
)
def test_viewer_opens_only_stored_images_and_pdfs(user, url, cause):
    run_image_url(user, url)
    with Window() as window:
        assert cause in window.press("I")


def test_invalid_data_url_is_explained_in_the_panel(user):
    run_image_url(user, "data:image/png;base64,PGh0bWw+")
    with Terminal("grade", "--grader", "me") as terminal:
        terminal.wait_for("This image is not")


def decode(image, **options):
    file = BytesIO()
    image.save(file, **options)
    return decode_thumbnail(file.getvalue(), max_side=100)


def test_thumbnail_follows_the_exif_orientation():
    exif = Image.Exif()
    exif[_EXIF_ORIENTATION] = 6
    assert decode(Image.new("RGB", (400, 200)), format="JPEG", exif=exif).size == (50, 100)


@pytest.mark.parametrize(
    ("mode", "color", "expected"),
    [("RGBA", (0, 0, 0, 0), 176), ("LA", (0, 255), 0), ("I;16", 0x8000, 128)],
)
def test_thumbnail_converts_transparency_and_depth(mode, color, expected):
    thumbnail = decode(Image.new(mode, (2, 2), color), format="PNG")
    assert thumbnail.getpixel((0, 0)) == (expected,) * 3

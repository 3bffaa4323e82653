"""A scrollbar appears whenever content overflows, and the mouse can move it."""

from tests.conftest import build_row
from tests.screens import Window
from tests.terminal import Terminal
from tui_eval.reports.text_style import TextStyle

LONG_REPLY = "".join(f"line {number:03}\n" for number in range(400))


def list_thumb_rows(window):
    return [
        y
        for y, line in enumerate(window.lines)
        if any(TextStyle.SCROLLBAR in segment.style for segment in line)
    ]


def test_a_reply_that_fits_has_no_scrollbar(user):
    user.import_rows([build_row("c", "a")])
    with Window() as window:
        assert list_thumb_rows(window) == []


def test_the_thumb_moves_from_the_top_of_the_box_to_the_bottom(user):
    user.import_rows([build_row("c", "a", LONG_REPLY)])
    with Window() as window:
        pane_rows = window.layout.boxes[-1].rows
        assert list_thumb_rows(window)[0] == pane_rows[1]
        assert len(list_thumb_rows(window)) < 5
        window.press("end")
        assert list_thumb_rows(window)[-1] == pane_rows[-2]


def test_a_table_that_is_too_wide_gets_a_horizontal_scrollbar(user):
    user.import_rows(
        [
            build_row("c", f"model-number-{number}", status="pass", latency_s=1)
            for number in range(16)
        ]
    )
    with Window(view="Decision", size=(80, 200)) as window:
        window.press("m")
        assert list_thumb_rows(window) == [window.layout.boxes[0].rows[-1]]
        before = window.text
        assert window.press(*"l" * 16) != before
        assert window.press(*"h" * 16) == before


def test_clicking_and_dragging_the_scrollbar_scrolls(user):
    user.import_rows([build_row("c", "a", LONG_REPLY)])
    with Terminal("grade", size=(80, 24)) as terminal:
        terminal.wait_for("line 000")
        press_at_bottom = "\x1b[<0;80;21M"
        drag_to_top = "\x1b[<32;70;2M"
        terminal.type(press_at_bottom, "line 399")
        terminal.type(drag_to_top, "line 000")
        wheel_down = "\x1b[<65;10;10M"
        terminal.send(wheel_down)
        terminal.wait_until(lambda: "line 000" not in terminal.text)

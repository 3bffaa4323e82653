"""The prompt takes the rows that no pane needs, and keeps its height while a case is graded."""

import pytest

from tests.conftest import build_row
from tests.screens import Window
from tui_eval.demo.replay import build_demo_suite
from tui_eval.tui.view import CursorPosition

LONG_PROMPT = "\n".join(f"line {number}" for number in range(19))


def get_prompt_height(window):
    return len(window.layout.boxes[0].rows)


def import_case(user, outputs):
    user.import_rows(
        [
            build_row("c", f"m{index}", output, prompt=LONG_PROMPT, items=["Right", "Kind"])
            for index, output in enumerate(outputs)
        ]
    )


def test_short_replies_leave_their_rows_to_the_prompt(user):
    import_case(user, ["Yes.", "No."])
    with Window(size=(120, 32)) as window:
        assert all(f"line {number} " in window.text for number in range(19))


def test_a_long_reply_keeps_its_rows_while_it_is_out_of_sight(user):
    import_case(user, ["Yes.", "No.", "word " * 200_000])
    with Window(size=(80, 32)) as window:
        assert "more words" in window.text
        height = get_prompt_height(window)
        for key in ["right", "right", "left", "left"]:
            window.press(key)
            assert get_prompt_height(window) == height


def test_no_key_changes_the_height_within_a_screen(user):
    import_case(user, ["Yes.\n" * 5, "```\nNo.\n```", "A long sentence. " * 12])
    with Window(size=(120, 32)) as window:
        height = get_prompt_height(window)
        for key in [*"2", *"nvague", "enter", *"1rmzz<>s0ud."]:
            window.press(key)
            assert get_prompt_height(window) == height


@pytest.mark.parametrize(("size", "line_count"), [((120, 32), 8), ((80, 24), 4)])
def test_the_demo_shows_the_code_that_its_critical_item_asks_about(user, size, line_count):
    user("demo", "--headless", "--db", "demo.db")
    [case] = [case for case in build_demo_suite().cases if case.id == "flatten_conditions"]
    code_lines = case.messages[-1].text.rstrip().splitlines()[-line_count:]
    with Window(db="demo.db", size=size) as window:
        window.router.view.set_cursor_position(CursorPosition(case_id=case.id))
        window.draw()
        rows = window.layout.boxes[0].panel.page.render_rows()
    assert "\n".join(code_lines) in "\n".join("".join(text for text, _ in row) for row in rows)

"""Every view fills a screen of any size exactly, and drawing has no side effects."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import build_row
from tests.screens import Window
from tui_eval.tui.input.router import VIEWS
from tui_eval.tui.rendering.lines import measure_line
from tui_eval.tui.view import Size

KEYS = [*"RGFDH012usjkl[]zdarpfv/nmc?", "escape", "enter", "end", "space"]


@pytest.fixture
def two_runs(user):
    for version in ("old", "new"):
        rows = [
            build_row(
                f"c{number}",
                model,
                f"{version} 日本語 {model}\n" * 30,
                status="fail",
                items=["Good"],
            )
            for number in range(3)
            for model in "abc"
        ]
        user.import_rows(rows)


@settings(max_examples=30)
@given(
    width=st.integers(1, 150),
    height=st.integers(1, 40),
    keys=st.lists(st.sampled_from(KEYS), max_size=12),
)
def test_every_line_is_as_wide_as_the_screen(two_runs, width, height, keys):
    with Window() as window:
        for key in keys:
            window.size = Size(width=130, height=40)
            window.draw()
            window.press(key)
            window.size = Size(width=width, height=height)
            window.draw()
            assert [measure_line(line) for line in window.lines] == [width] * height


@pytest.mark.parametrize("view", VIEWS)
def test_drawing_neither_reads_the_database_nor_changes_what_is_drawn(two_runs, view):
    with Window(view=view) as window:
        window.press("j", "space")
    # The window's database is closed now.
    window.router.build_frame(Size(width=50, height=12))
    assert window.layout.draw() == window.lines

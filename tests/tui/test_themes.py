"""Textual's themes, in a real pty."""

import pytest

from tests.conftest import build_row
from tests.terminal import CTRL_P, ENTER, Terminal

DARK = "121212"
LIGHT = "e0e0e0"
NORD = "2e3440"


@pytest.fixture(autouse=True)
def _imported_run(user):
    user.import_rows([build_row("c", "a")])


def wait_for_background(terminal, colour):
    terminal.wait_until(lambda: "Rubric" in terminal.text and get_background(terminal) == colour)


def get_background(terminal):
    return terminal.screen.buffer[10][10].bg


def test_t_switches_between_dark_and_light_and_the_palette_offers_the_rest():
    with Terminal("grade") as terminal:
        wait_for_background(terminal, DARK)
        for keys, colour in [
            ("T", LIGHT),
            ("T", DARK),
            (f"{CTRL_P}choose a theme{ENTER}nord{ENTER}", NORD),
            ("T", LIGHT),
            ("T", NORD),
        ]:
            terminal.send(keys)
            wait_for_background(terminal, colour)


@pytest.mark.parametrize(
    ("environment", "colour"),
    [({"TUI_EVAL_THEME": "nord"}, NORD), ({"COLORFGBG": "0;15"}, LIGHT)],
)
def test_the_environment_selects_the_initial_theme(environment, colour):
    with Terminal("grade", env=environment) as terminal:
        wait_for_background(terminal, colour)


def test_the_terminal_theme_sets_no_colour_of_its_own():
    with Terminal("grade", env={"TUI_EVAL_THEME": "terminal"}) as terminal:
        terminal.wait_for("Rubric")
        assert b"8;2;" not in terminal.raw
        assert terminal.screen.buffer[0][6].fg == "cyan"
        terminal.type("T", "your terminal's own colours")


@pytest.mark.parametrize(
    ("name", "hint"),
    [("ligth", "Did you mean 'light'?"), ("bogus", "Ctrl+P")],
)
def test_an_unknown_theme_is_named(name, hint):
    with Terminal("grade", size=(80, 24), env={"TUI_EVAL_THEME": name}) as terminal:
        terminal.wait_for(f"unknown theme '{name}'", hint, "Rubric")

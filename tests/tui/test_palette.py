"""The command palette, in a real pty."""

from collections import Counter

import pytest

from tests.conftest import build_row
from tests.screens import Window
from tests.terminal import CTRL_C, CTRL_P, DOWN, ENTER, ESCAPE, Terminal
from tui_eval.tui.input.router import VIEWS
from tui_eval.tui.widgets.palette import find_matching_actions

WHEEL_DOWN = "\x1b[<65;20;10M"


@pytest.fixture
def three_replies(user):
    user.import_rows([build_row(f"c{number}", "a", order=number) for number in range(3)])
    return user


def test_the_palette_lists_actions_with_their_keys_and_runs_the_clicked_one(three_replies):
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        terminal.type(CTRL_P + "screen", "[            previous screen", "S            skip")
        terminal.send(ESCAPE)
        terminal.wait_until(lambda: "previous screen" not in terminal.text)
        terminal.send(CTRL_P + "partly")
        terminal.wait_until(lambda: terminal.text.count(": save, and move on") == 1)
        terminal.click("grade 1, partly")
        terminal.wait_for("saved 1")
    assert three_replies.run_sql("select grade from grades") == [(1,)]


def test_a_burst_through_the_palette_keeps_its_order(three_replies):
    undo = f"{CTRL_P}undo{ENTER}"
    grade_1 = f"{CTRL_P}grade save{DOWN * 2}{ENTER}"
    note = f"{CTRL_P}note just{ENTER}late 2{ENTER}"
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        terminal.type(f"22{undo}{grade_1}{note}0", "Everything is graded")
    saved = [(reply["grade"], reply["note"]) for reply in three_replies.export_replies()]
    assert saved == [(2, None), (1, "late 2"), (0, None)]


@pytest.mark.parametrize("view", VIEWS)
def test_no_two_actions_of_a_view_share_a_name_or_a_key(three_replies, view):
    with Window(view=view) as window:
        bindings = window.router.list_bindings()
    titles = [binding.title for binding in bindings]
    keys = [key for binding in bindings for key in binding.keys]
    for names in (titles, keys):
        duplicates = [name for name, count in Counter(names).items() if count > 1]
        assert not duplicates, f"the {view} view has two actions for {duplicates}"


@pytest.mark.parametrize(
    ("query", "clicked", "clicks", "keys", "saved"),
    [
        ("save", "grade 2", 1, ENTER, [(2, None), (None, None)]),
        ("save", "grade 2", 1, "0", [(2, None), (0, None)]),
        # The second click would hit the pane that has just been graded.
        ("save", "grade 2", 2, "0", [(2, None), (0, None)]),
        ("note", "note on this", 1, f"2 errs{ENTER}1", [(1, "2 errs"), (None, None)]),
    ],
)
def test_a_click_takes_effect_before_the_rest_of_its_burst(
    user, query, clicked, clicks, keys, saved
):
    user.import_rows([build_row("c", model) for model in "ab"])
    with Terminal("grade", size=(80, 24)) as terminal:
        terminal.wait_for("Rubric")
        terminal.type(CTRL_P, "Type part of", "undo, as far")
        terminal.send(query)
        terminal.wait_until(lambda: clicked in terminal.text and "skip this" not in terminal.text)
        terminal.send(terminal.encode_click(clicked) * clicks + keys + "q")
        assert terminal.wait_for_exit() == 0
    actual = {(reply["grade"], reply["note"]) for reply in user.export_replies()}
    assert actual == set(saved)


@pytest.mark.parametrize(
    "keys",
    ["", "move on", WHEEL_DOWN * 20, f"{DOWN * 60}\x1b[<64;20;10M"],
    ids=["nothing", "a word of every grade", "wheel down", "wheel up from a grade"],
)
def test_enter_saves_no_grade_that_was_not_chosen(three_replies, keys):
    with Terminal("grade", size=(80, 24)) as terminal:
        terminal.wait_for("Rubric")
        terminal.type(CTRL_P, "Type part of", "undo, as far")
        terminal.send(f"{keys}{ENTER}{CTRL_C}")
        assert terminal.wait_for_exit() == 130
    assert three_replies.run_sql("select grade from grade_log") == []


def test_the_mouse_scrolls_the_list_and_a_click_outside_closes_it(three_replies):
    with Terminal("grade", size=(80, 24)) as terminal:
        terminal.wait_for("Rubric")
        terminal.type(CTRL_P, "undo, as far")
        terminal.type(WHEEL_DOWN * 20, "choose a theme")
        terminal.type("\x1b[<0;80;18M\x1b[<32;80;2M\x1b[<0;80;2m", "undo, as far")
        terminal.type(terminal.encode_click("History") + "2", "saved 2")


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("fail", "go to Failures"),
        ("q", "quit"),
        ("theme", "choose a theme"),
        ("note", "write a note on this reply"),
        ("grade 0", "grade 0"),
        ("grade just", "write a note"),
    ],
)
def test_the_best_matching_action_comes_first(three_replies, query, title):
    with Window() as window:
        assert find_matching_actions(window.router.list_bindings(), query)[0].title.startswith(
            title
        )


def test_the_palette_opens_from_the_help_and_offers_a_search_when_nothing_matches(three_replies):
    with Terminal("grade", size=(80, 24)) as terminal:
        terminal.wait_for("Rubric")
        terminal.type("?\t", "Tab does nothing here")
        terminal.type(f"{CTRL_P}zzz", 'replies that contain "zzz"')

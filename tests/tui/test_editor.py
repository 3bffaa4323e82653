"""The editor for notes, searches and filters, in a real pty."""

import pytest

from tests.conftest import build_row
from tests.screens import Window
from tests.terminal import CTRL_P, ENTER, ESCAPE, LEFT, Terminal, encode_paste
from tui_eval.tui.input.keys import build_fallback_bindings
from tui_eval.tui.input.router import VIEWS

CTRL_LEFT = "\x1b[1;5D"
CTRL_RIGHT = "\x1b[1;5C"
ALT_DELETE = "\x1b[3;3~"
KITTY_ESCAPE = "\x1b[27u"
SHIFT_LEFT = "\x1b[1;2D"
HOME = "\x1b[H"
BACKSPACE = "\x7f"
DELETE = "\x1b[3~"
CTRL_W = "\x17"


# (keys typed, expected note)
EDITS = [
    (f"one three{CTRL_LEFT}two ", "one two three"),
    (f"one two{CTRL_W}2", "one 2"),
    (f"cold{SHIFT_LEFT * 3}up", "cup"),
    (f"ok 👍🏽{BACKSPACE}🇵🇹🇯🇵{BACKSPACE}", "ok 🇵🇹"),
    (f"👨\u200d👩\u200d👧 e\u0301{LEFT}x{HOME}{DELETE}", "xe\u0301"),
    (f"aa नमस्ते{CTRL_W}b", "aa b"),
    (f"a cafe\u0301{CTRL_W}b", "a b"),
    (f"cafe\u0301 ⚠\ufe0f{HOME}{CTRL_RIGHT}s{CTRL_RIGHT}{CTRL_LEFT}!", "cafe\u0301s !⚠\ufe0f"),
    (f"नमस्ते b{HOME}{ALT_DELETE}a", "a b"),
    (encode_paste("a\nb\x07") + "!", "a b␇!"),
]


def test_a_burst_of_grades_and_edited_notes_keeps_its_order(user):
    user.import_rows([build_row(f"c{number}", "a", order=number) for number in range(len(EDITS))])
    burst = "".join(f"n{keys}{ENTER}{number % 3}" for number, (keys, _) in enumerate(EDITS))
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        terminal.type(burst, "Everything is graded")
    saved = [(reply["note"], reply["grade"]) for reply in user.export_replies()]
    assert saved == [(note, number % 3) for number, (_, note) in enumerate(EDITS)]


def test_the_terminal_cursor_is_at_the_insertion_point(user):
    user.import_rows([build_row("c", "a")])
    with Terminal("grade", size=(80, 24)) as terminal:
        terminal.wait_for("Rubric")
        terminal.type(f"n日本x{LEFT}", "日本x")
        expected_position = (len(" Note on A, c: ") + 4, 22)
        cursor = terminal.screen.cursor
        terminal.wait_until(lambda: terminal.text and (cursor.x, cursor.y) == expected_position)


def test_escape_leaves_a_note_unchanged(user):
    user.import_rows([build_row("c", "a", note="first", grader="me")])
    with Terminal("grade") as terminal:
        terminal.wait_for("note: first")
        terminal.type("n draft", "first draft")
        terminal.type(ESCAPE, "0 fails")
        terminal.wait_until(lambda: "draft" not in terminal.text)
    assert user.run_sql("select note from notes") == [("first",)]


@pytest.mark.parametrize(
    ("keys", "title"),
    [
        ("f" + encode_paste("model bravo"), "1 failure · model: bravo"),
        ("/" + encode_paste("bravo on"), "1 failure · text: bravo on"),
    ],
)
def test_a_filter_and_a_search_accept_a_paste(user, keys, title):
    user.import_rows([build_row("c", model, status="fail") for model in ("alpha", "bravo")])
    with Terminal("review") as terminal:
        terminal.wait_for("2 failures")
        terminal.type(keys + ENTER, title)


@pytest.mark.parametrize(
    ("opening_keys", "expected_error"),
    [
        ("N", "No reply was just graded"),
        (f"{CTRL_P}note just{ENTER}", "No reply was just graded"),
        ("f", "f does nothing here"),
    ],
)
def test_text_for_an_editor_that_did_not_open_is_not_run_as_keys(
    user, opening_keys, expected_error
):
    user.import_rows([build_row("c", model) for model in "ab"])
    with Terminal("grade", size=(80, 24)) as terminal:
        terminal.wait_for("Rubric")
        terminal.type(f"{opening_keys}bad, 2 errs{ENTER}0", expected_error, "Esc go on")
        # The rejection also covers keys that arrive after the burst.
        terminal.type(f"quite 2{ENTER}{KITTY_ESCAPE}1", "saved 1 for A")
    assert user.run_sql("select grade from grade_log") == [(1,)]


@pytest.mark.parametrize("view", VIEWS)
def test_every_key_that_opens_the_editor_has_a_fallback_binding(user, view):
    user.import_rows([build_row("c", model, status="fail") for model in "ab"])
    with Window(view=view) as window:
        bindings = window.router.list_bindings()
    editor_keys = {key for binding in bindings if binding.opens_editor for key in binding.keys}
    assert editor_keys <= {binding.keys[0] for binding in build_fallback_bindings()}

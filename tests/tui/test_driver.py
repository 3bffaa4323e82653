"""Terminal input is parsed into the right keys, and escape sequences in data are never echoed."""

import subprocess

import pytest
from textual import events

from tests.conftest import build_row
from tests.terminal import COMMAND, CTRL_C, ENTER, ESCAPE, Terminal
from tests.tui.test_app import build_blind_rows
from tui_eval.tui.input.driver import InputParser
from tui_eval.tui.input.key_events import normalize_key_event

LOG_LINE = "\x1b[31mERROR\x1b[0m 2021-01-02 é 12:00:01 \x1b2 \x1b[201 \x1b"
PASTE = f"\x1b[200~{LOG_LINE}\x1b[201~"
SET_TITLE = "\x1b]0;owned\x07"


def parse_reads(*reads, gap_seconds=0.0, typing=False):
    """Return the key presses, with each paste as a tuple."""
    now = 0.0
    parser = InputParser(clock=lambda: now)
    messages = []
    for data in reads:
        messages += parser.feed(data)
        now += gap_seconds
        messages += parser.check_timeouts()
    now += 10
    messages += parser.check_timeouts()
    presses = []
    for message in messages:
        if isinstance(message, events.Paste):
            presses.append((message.text,))
        else:
            presses += normalize_key_event(message, typing=typing)
    return presses


def test_a_paste_is_one_event_wherever_the_reads_split_it():
    data = f"1{PASTE}2".encode()
    expected = ["1", (LOG_LINE,), "2"]
    assert parse_reads(*(bytes([byte]) for byte in data)) == expected
    for index in range(1, len(data)):
        assert parse_reads(data[:index], data[index:]) == expected
        delayed = parse_reads(data[:index], data[index:], gap_seconds=0.5)
        assert [press for press in delayed if press != "escape"] == expected


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\x1b", ["escape"]),
        (b"\x1b21", ["escape", "2", "1"]),
        (b"\x1bf", ["escape", "f"]),
        (b"\x1b/", ["escape", "/"]),
        (b"\x1b ", ["escape", "space"]),
        (b"\x1b\r", ["escape", "enter"]),
        (b"\x1b\t", ["escape", "tab"]),
        (b"\x1b\x03", ["escape", "ctrl+c"]),
        (b"\x1b\x1b[A\x1bOB", ["escape", "up", "down"]),
        (b"\x1b[", ["escape", "["]),
        (b"\xc32", ["\N{REPLACEMENT CHARACTER}", "2"]),
    ],
)
def test_no_key_is_lost_after_escape_or_an_invalid_byte(data, expected):
    assert parse_reads(data) == expected
    assert parse_reads(*(bytes([byte]) for byte in data)) == expected


def test_in_the_editor_a_chord_edits_and_a_separate_escape_cancels():
    assert parse_reads(b"\x1bb\x1b\x7f\x1b3", typing=True) == ["ctrl+left", "ctrl+w"]
    assert parse_reads(b"\x1b", b"b", typing=True) == ["escape", "b"]


def test_a_paste_with_escape_sequences_saves_no_grade(user):
    user.import_rows(build_blind_rows(3))
    with Terminal("grade") as terminal:
        terminal.wait_for("0/9 graded")
        # The repaint shows that the first part of the next paste has been read.
        terminal.type(f"{PASTE}n{PASTE[:16]}", "Note")
        terminal.type(f"{PASTE[16:]}{ENTER}", "note: ")
        terminal.send(CTRL_C)
        assert terminal.wait_for_exit() == 130
    assert user.run_sql("select * from grade_log") == []
    assert user.run_sql("select note from notes") == [(LOG_LINE.replace(ESCAPE, "␛"),)]


def test_grades_count_after_an_invalid_byte_and_right_after_escape(user):
    user.import_rows(build_blind_rows(3))
    with Terminal("grade") as terminal:
        terminal.wait_for("0/9 graded")
        terminal.send(b"\xff\xe92?\x1b1ncancelled\x1b0q")
        assert terminal.wait_for_exit() == 0
    assert user.run_sql("select grade from grade_log order by id") == [(2,), (1,), (0,)]
    assert user.run_sql("select * from notes") == []


def test_titles_are_sanitised_and_keep_their_width(user):
    user.import_rows([build_row(f"c{SET_TITLE}", f"{model}{SET_TITLE}", "text") for model in "ab"])
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        screen = terminal.type("r", "a␛]0;owned␇", "b␛]0;owned␇")
        title_lines = [line for line in screen.splitlines() if line[0] in "╭┏"]
        assert title_lines and all(line[-1] in "╮┓" for line in title_lines)
        terminal.type("R", "Cases")
        terminal.send("FDHq")
        assert terminal.wait_for_exit() == 0
    assert SET_TITLE.encode() not in terminal.raw


def test_an_export_is_sanitised_on_a_terminal_and_exact_in_a_pipe(user):
    user.import_rows([build_row("c", "a", SET_TITLE)])
    arguments = ["export", "--replies", "--format", "csv"]
    with Terminal(*arguments) as terminal:
        assert terminal.wait_for_exit() == 0
    printed = terminal.raw.decode()
    assert "␛]0;owned␇" in printed and ESCAPE not in printed and "␍" not in printed
    assert SET_TITLE.encode() in subprocess.check_output([*COMMAND, *arguments])


@pytest.mark.parametrize(
    "response", [b"\x1b]11;rgb:1212/2020/0101\x1b\\", b"\x1b[>1;10;0c", b"\x1bP>|XTerm(210)\x1b\\"]
)
def test_a_terminal_response_is_not_parsed_as_keys(response):
    assert parse_reads(b"1" + response + b"2") == ["1", "2"]


def test_ctrl_c_ends_a_paste_that_has_no_end_marker():
    assert parse_reads(b"\x1b[200~12", b"\x03") == ["ctrl+c"]

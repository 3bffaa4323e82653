"""Opening the external editor at a case, and at a suite error."""

from pathlib import Path

import pytest

from tests.conftest import build_cases, build_row
from tests.terminal import COMMAND, ENTER, Terminal
from tests.tui.editing.helpers import (
    SUITE_PATH,
    EditingWindow,
    get_pane_orders,
    list_run_ids,
    run_dataset,
)
from tui_eval.tui.external_programs import get_editor_command


def test_a_suite_error_is_shown_with_its_line_and_e_reopens_it(user):
    user.run(build_cases(2))
    with EditingWindow(view="Run") as window:
        screen = window.edit("prompt: question 2", "promt: question 2")
        assert "suite.yaml:10: unknown key 'promt'" in screen
        assert "Nothing has changed" in window.edit("promt", "prompt")
        assert window.opened_lines[-1] == ("suite.yaml", "promt: question 2")
    assert list_run_ids(user) == [1]


def test_several_files_are_offered_with_the_last_choice_first(user):
    Path("d.csv").write_text("q\none\ntwo\n")
    Path("system.md").write_text("Be brief")
    entry = {"id": "t", "dataset": "d.csv", "prompt": "{{ q }}"}
    user.run([entry], defaults={"system": "file://system.md"})
    with EditingWindow(view="Run") as window:
        assert "system: system.md:1" in window.press_and_wait("j", "e")
        window.press_and_wait("j", "enter", "e", "enter")
        assert window.opened_lines == [("d.csv", "two"), ("d.csv", "two")]


def test_an_editor_that_detaches_is_waited_for(user, monkeypatch):
    monkeypatch.setattr("tui_eval.tui.editing.EDITOR_DETACH_SECONDS", 1000)
    user.run(build_cases(1, rubric=["Kind"]))
    with EditingWindow() as window:
        assert "save the file there" in window.press_and_wait("e")
        SUITE_PATH.write_text(SUITE_PATH.read_text().replace("Kind", "Polite"))
        assert "Polite" in window.press_and_wait("enter")


def test_a_moved_row_is_opened_and_selected_with_its_pane_order(user):
    run_dataset(user, models="abcdef")
    Path("d.csv").write_text("q\ntwo\nthree\n")
    with EditingWindow(view="Run") as window:
        window.press_and_wait("j", "e", "j", "enter")
        assert window.opened_lines == [("d.csv", "two")]
        assert window.router.view.get_cursor_position().case_id == "t/1"
    before = get_pane_orders(user, 1)
    assert get_pane_orders(user, 2) == {"t/1": before["t/2"], "t/2": before["t/3"]}


def test_a_moved_suite_reports_how_to_continue(user):
    user.run(build_cases(1))
    SUITE_PATH.rename("moved.yaml")
    with EditingWindow(view="Run", size=(300, 40)) as window:
        assert "tui-eval run FILE --reuse 1" in window.press_and_wait("e")


def test_an_import_has_no_suite_to_edit(user):
    user.import_rows([build_row("c1", "a")])
    with EditingWindow(view="Run") as window:
        assert "no suite file" in window.press_and_wait("*")


@pytest.mark.parametrize(
    ("editor", "command"),
    [
        ("vim -u NONE", "vim -u NONE +7 /s.yaml"),
        ("code --wait", "code --wait --goto /s.yaml:7"),
        ("subl", "subl --wait /s.yaml:7"),
        ("/opt/bin/hx", "/opt/bin/hx /s.yaml:7"),
        ("unheard-of", "unheard-of /s.yaml"),
    ],
)
def test_each_editor_gets_its_own_line_number_syntax(editor, command):
    environment = {"VISUAL": editor, "EDITOR": "ed"}
    assert get_editor_command(environment, path="/s.yaml", line=7) == command.split()


def test_an_external_editor_gets_the_terminal_and_the_app_resumes(user):
    user.run(build_cases(1, rubric=["Kind"]))
    Path("edit.py").write_text(
        "import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\n"
        "file.write_text(file.read_text().replace('Kind', input('New wording? ')))\n"
    )
    with Terminal("grade", env={"VISUAL": f"{COMMAND[0]} edit.py"}) as terminal:
        terminal.wait_for("Kind")
        terminal.type("e", "New wording?")
        terminal.type(f"Polite{ENTER}", "This is run 2", "Polite")

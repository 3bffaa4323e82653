"""Importing a colleague's grades after the suite has been edited in the app."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.conftest import build_cases
from tests.tui.editing.helpers import EditingWindow
from tui_eval.storage.database import Store


def reword_item(old, new):
    with EditingWindow() as window:
        assert "applied" in window.edit(old, new)


@pytest.fixture
def run_2(user, no_edit_delays):
    """A run that an edit made without any call, so that the next such edit replaces it."""
    first, second = build_cases(2, rubric="Kind")
    user.run([first, second | {"rubric": "Brief"}], models="a")
    reword_item("Brief", "Short")
    # Runs with the same seed are distinguished by their start time in seconds.
    user.run_sql("update runs set started_at = datetime('2026-01-01', id || ' hours')")


def replace_run_2(user):
    """Edit the suite as if the export had failed to mark the run as exported."""
    user.run_sql("update runs set exported_at = null")
    reword_item("Short", "Terse")


@pytest.mark.parametrize("flags", [["-o", "copy.db"], ["-o", "page.html"], ["--replies"]])
def test_an_edit_keeps_an_exported_run(user, run_2, flags):
    user("export", *flags)
    reword_item("Short", "Terse")
    reword_item("Terse", "Curt")
    assert user.run_sql("select id from runs") == [(1,), (2,), (4,)]


def test_a_colleagues_grades_join_the_run_that_was_sent(user, run_2):
    user("export", "-o", "copy.db")
    reword_item("Short", "Terse")
    user.grade_all(lambda *_: 0, grader="bo", db="copy.db")
    stderr = user("import", "copy.db").stderr
    assert "into run 2" in stderr and "no run here" not in stderr


def test_a_locked_database_can_be_exported(user, run_2, monkeypatch):
    monkeypatch.setattr(Store.__init__, "__defaults__", (0,))
    with closing(sqlite3.connect("tui-eval.db")) as writer:
        writer.execute("begin immediate")
        assert "an edit may replace it" in user("export", "-o", "copy.db").stderr
    assert Path("copy.db").exists()


def test_a_read_only_database_can_be_exported(user, run_2, monkeypatch):
    monkeypatch.setattr("tui_eval.storage.database._build_uri", lambda file: f"file:{file}?mode=ro")
    assert len(user.export_replies()) == 2


def test_copy_of_replaced_run_reports_the_run_that_uses_its_grades(user, run_2):
    user("export", "-o", "copy.db")
    replace_run_2(user)
    user.grade_all(lambda *_: 2)
    user.grade_all(lambda *_: 0, grader="bo", db="copy.db")
    stderr = user("import", "copy.db").stderr
    assert "Its run 2 is not here" in stderr
    assert "Run 3, which an edit made, does not use 1 of the new grades" in stderr
    assert "Run 3 has 1 disagreement" in stderr
    assert "1 merged grade belongs to no run here" in stderr


def test_export_of_replaced_run_joins_the_replacing_run(user, run_2):
    [row] = [row for row in user.export_replies() if row["case"] == "c1"]
    replace_run_2(user)
    stderr = user.import_rows([row | {"grade": 1}], "--grader", "bo").stderr
    assert stderr.splitlines() == ["Joined 1 new grade by bo and 0 notes to run 3 of suite."]


def test_export_with_grade_for_old_item_text_becomes_a_new_run(user, run_2):
    rows = [row | {"grade": 1} for row in user.export_replies()]
    replace_run_2(user)
    stderr = user.import_rows(rows, "--grader", "bo").stderr
    assert "Imported run 4" in stderr
    assert "Run 3, which an edit made, does not use 1 of the new grades" in stderr

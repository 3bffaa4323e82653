import os
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import build_cases, build_row
from tests.terminal import COMMAND
from tui_eval.domain.errors import StoreError
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.session import GradingSession
from tui_eval.runner import workers
from tui_eval.storage.database import is_sqlite, open_store
from tui_eval.storage.migrations.schema import VERSION
from tui_eval.storage.runs import get_run

DATABASE = Path("tui-eval.db")

GRADE_EVERYTHING = """
import pathlib, sys
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.session import GradingSession
from tui_eval.storage import database, runs
store = database.open_store(pathlib.Path("tui-eval.db"))
session = GradingSession(RunQueue(store, runs.get_run(store, 1), sys.argv[1]))
while not session.end_reason:
    session.grade(1)
"""

READ_AND_CLOSE = """
import sqlite3
connection = sqlite3.connect("tui-eval.db")
connection.execute("select * from runs").fetchall()
connection.close()
"""


def read_directory_contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


def run_concurrently(commands):
    """Run the commands concurrently, and return their exit codes."""
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    return [process.wait() for process in processes]


def test_the_database_is_private_and_in_wal_mode(user):
    user.run(build_cases(1))
    user.open_store().fetch_row("select * from runs")
    modes = {stat.S_IMODE(path.stat().st_mode) for path in Path().glob("tui-eval.db*")}
    assert modes == {0o600}
    assert user.run_sql("pragma journal_mode") == [("wal",)]


@pytest.mark.parametrize("kind", ["text", "foreign", "newer"])
def test_a_foreign_or_newer_file_is_rejected_unmodified(user, kind):
    message = "not a tui-eval database"
    if kind == "newer":
        user.run(build_cases(1))
        user.run_sql(f"pragma user_version = {VERSION + 1}")
        message = "newer tui-eval"
    elif kind == "foreign":
        user.run_sql("create table runs (id)")
    else:
        DATABASE.write_text("my notes")
    suite = user.write_suite(build_cases(1))
    before = read_directory_contents()
    for command in (["run", suite], ["export"], ["history"]):
        assert message in user.expect_error(*command)
    assert read_directory_contents() == before


def test_a_database_that_became_newer_while_it_was_open_is_rejected(user):
    user.run(build_cases(1))
    user.open_store()
    user.run_sql(f"pragma user_version = {VERSION + 1}")
    assert "newer tui-eval" in user.expect_error("history")


def test_a_file_is_checked_again_once_it_has_been_closed(user):
    with open_store(DATABASE, create=True):
        pass
    DATABASE.write_text("my notes")
    assert "not a tui-eval database" in user.expect_error("history")


@pytest.mark.parametrize("name", ["tui-eval.db", "link.db"])
def test_reading_the_header_of_an_open_database_keeps_its_locks(user, name):
    user.run(build_cases(1))
    Path("link.db").symlink_to(DATABASE)
    user.open_store()
    assert is_sqlite(Path(name))
    user("history", "--db", name)
    # A process that finds no other lock deletes the write-ahead log, which would lose later writes.
    subprocess.run([sys.executable, "-c", READ_AND_CLOSE], check=True)
    assert Path("tui-eval.db-wal").exists()


@pytest.mark.parametrize(
    ("pragma", "message"),
    [("query_only = 1", "read-only"), ("max_page_count = 1", "disk is full")],
)
def test_a_grade_that_cannot_be_written_is_not_recorded(user, pragma, message):
    user.import_rows([build_row("c", model, items=["x" * 20_000]) for model in "ab"])
    user.run_sql("vacuum")
    store = user.open_store()
    session = GradingSession(RunQueue(store, get_run(store), "me"))
    store.fetch_row(f"pragma {pragma}")
    with pytest.raises(StoreError, match=message):
        session.grade(2)
    assert session.pane_index == 0
    assert session.screen.own_grades == {}
    assert user.run_sql("select * from grades") == []


def test_a_run_reports_that_its_replies_cannot_be_saved(user, monkeypatch):
    monkeypatch.setattr(workers, "LOCK_TIMEOUT_SECONDS", 0)
    connections = []

    def lock_and_answer(_):
        connection = sqlite3.connect(DATABASE, check_same_thread=False)
        connection.execute("begin immediate")
        connections.append(connection)
        return "hello"

    user.server.script = lock_and_answer
    message = user.run(build_cases(1), models="a", code=2).stderr
    connections[0].close()
    assert "locked" in message
    assert "saved in" not in message


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_copy_can_still_be_exported(user):
    Path("kept").mkdir()
    user.run(build_cases(1), "--db", "kept/a.db")
    Path("kept/a.db").chmod(0o400)
    Path("kept").chmod(0o500)
    assert len(user.export_replies("--db", "kept/a.db")) == 2
    assert "read-only" in user.expect_error("run", "suite.yaml", "--db", "kept/a.db")


def test_a_run_two_graders_and_an_export_share_one_database(user):
    user.import_rows([build_row(f"c{number}", model) for number in range(150) for model in "ab"])
    commands = [
        [*COMMAND, "run", user.write_suite(build_cases(100))],
        [*COMMAND, "export", "1", "--replies"],
        [sys.executable, "-c", GRADE_EVERYTHING, "ann"],
        [sys.executable, "-c", GRADE_EVERYTHING, "bo"],
    ]
    assert run_concurrently(commands) == [0, 0, 0, 0]
    assert user.run_sql("select count(*) from grades") == [(600,)]
    assert user.run_sql("select count(*) from replies") == [(500,)]


def test_runs_that_start_together_can_all_create_the_database(user):
    demo = [*COMMAND, "demo", "--db", "new.db"]
    assert run_concurrently([demo, demo, demo]) == [0, 0, 0]
    assert user.run_sql("select count(*) from replies", "new.db") == [(585,)]

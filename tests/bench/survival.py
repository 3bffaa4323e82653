"""Send SIGKILL at random times to each operation that writes.

Nothing shown as saved may be lost.
"""

import random
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

from tests.bench.app import read_until
from tests.bench.measure import measure_tui_eval, print_table, write_replies, write_suite
from tests.bench.mock import mock_endpoint
from tests.bench.runner import build_run_arguments
from tests.conftest import ROOT
from tests.terminal import COMMAND, ENTER, Terminal

KILLS = 100
RARE_OPERATION_KILLS = 25
CASES = 1000
COPIES_OF_A_RUN = 2000
GRADES = "select run_id, case_id, model, item, grader, grade, note from graded_replies"


def query(db, sql):
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("pragma integrity_check").fetchone() == ("ok",)
        return connection.execute(sql).fetchall()


def kill_after(terminal, seconds, pattern, between=lambda: None):
    """Kill the process after `seconds`, and return the last number that matched `pattern`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        between()
        terminal.read(0.005)
    terminal.kill()
    while terminal.read(0):
        pass
    shown = re.findall(pattern, terminal.raw.decode(errors="replace"))
    return int(shown[-1].replace(",", "")) if shown else 0


def kill_runs(directory, rng):
    suite, db, total_shown = write_suite(directory / "kills.yaml", CASES), directory / "kills.db", 0
    with mock_endpoint(0.1) as url:
        for kill in range(KILLS):
            before = query(db, "select count(*) from replies")[0][0] if kill else 0
            with Terminal(
                *build_run_arguments(suite, url, 6, db), *["--resume"] * bool(kill), size=(160, 45)
            ) as terminal:
                read_until(terminal, b"->")
                shown = kill_after(terminal, rng.uniform(0, 0.7), r"([\d,]+)/[\d,]+ replies")
            assert query(db, "select count(*) from replies")[0][0] >= before + shown
            total_shown += shown
        measure_tui_eval(*build_run_arguments(suite, url, 48, db), "--resume")
    counts = query(
        db, "select count(*), count(distinct case_id || model), sum(status = 'pass') from replies"
    )
    assert counts == [(3 * CASES,) * 3]
    return "running", KILLS, total_shown


def kill_grading(directory, rng):
    db, typed, shown = directory / "graded.db", [], 0
    measure_tui_eval("import", write_replies(directory / "kills.jsonl", 9000), "--db", db)
    for _ in range(KILLS):
        with Terminal("grade", "--db", db, size=(160, 45)) as terminal:
            read_until(terminal, b"meets")

            def press(terminal=terminal, typed=typed):
                typed.append(rng.randrange(3))
                terminal.send(str(typed[-1]))

            shown = max(
                shown, kill_after(terminal, rng.uniform(0, 0.2), r"([\d,]+)/9,000 graded", press)
            )
        saved = [grade for (grade,) in query(db, "select grade from grade_log order by id")]
        assert len(saved) >= shown and saved == typed[: len(saved)]
        typed = saved
    return "grading", KILLS, shown


def kill_command(arguments, seconds):
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        time.sleep(seconds)
        process.kill()


def copy_database(original):
    copy = original.with_name("killed.db")
    for leftover in copy.parent.glob("killed.db*"):
        leftover.unlink()
    return shutil.copy(original, copy)


def kill_imports(directory, rng):
    """A killed import stores all of the file or none of it, and can be repeated."""
    original = directory / "before-import.db"
    measure_tui_eval(
        "import", write_replies(directory / "first.jsonl", 30, graded=1), "--db", original
    )
    source = write_replies(directory / "second.jsonl", 6000, graded=1, seed=2)
    before = set(query(original, GRADES))
    reference_db = copy_database(original)
    seconds = measure_tui_eval("import", source, "--db", reference_db).seconds
    after = set(query(reference_db, GRADES))
    for _ in range(RARE_OPERATION_KILLS):
        db = copy_database(original)
        # The database itself is written last.
        kill_command(["import", source, "--db", db], seconds * rng.uniform(0.5, 1))
        if query(db, "select count(*) from runs") == [(1,)]:
            assert set(query(db, GRADES)) == before
            measure_tui_eval("import", source, "--db", db)
        assert set(query(db, GRADES)) == after
    return "importing", RARE_OPERATION_KILLS, len(after)


def write_format_1(db):
    """Create a format 1 database with enough runs that its migration takes a while."""
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.executescript((ROOT / "tests/formats/1-shop.sql").read_text(encoding="utf-8"))
        for copy in range(COPIES_OF_A_RUN):
            for name in ("runs", "models", "cases", "replies"):
                first, *others = [
                    row[1] for row in connection.execute(f"pragma table_info({name})")
                ]
                columns = ", ".join(others)
                sql = f"insert into {name} select ?, {columns} from {name} where {first} = ?"
                connection.execute(sql, (10 + copy, 1 + copy % 2))
    return db


def kill_migrations(directory, rng):
    """After a killed migration, reopening gives the same grades as an uninterrupted one."""
    original = write_format_1(directory / "format-1.db")
    reference_db = copy_database(original)
    open_arguments = ["history", "--label", 1, "first"]
    seconds = measure_tui_eval(*open_arguments, "--db", reference_db).seconds
    expected = set(query(reference_db, GRADES))
    for _ in range(RARE_OPERATION_KILLS):
        db = copy_database(original)
        kill_command([*open_arguments, "--db", db], seconds * rng.uniform(0.3, 1))
        measure_tui_eval(*open_arguments, "--db", db)
        assert set(query(db, GRADES)) == expected
    return "migrating", RARE_OPERATION_KILLS, len(expected)


def kill_edits(directory, rng):
    """Kill the app while it drops a case. Every run stays complete, and the suite stays valid."""
    suite = write_suite(directory / "edited.yaml", CASES, rubric=["Is right"])
    original = directory / "before-edit.db"
    with mock_endpoint(0) as url:
        measure_tui_eval(*build_run_arguments(suite, url, 48, original))
    unfinished = """
        select count(*) from models m where planned != (
            select count(*) from replies r where (r.run_id, r.model) = (m.run_id, m.name)
        )"""
    applied = 0
    seconds = None
    for _ in range(1 + RARE_OPERATION_KILLS):
        db = copy_database(original)
        suite.with_suffix(".edits.yaml").unlink(missing_ok=True)
        with Terminal("grade", "--db", db, size=(160, 45)) as terminal:
            read_until(terminal, b"meets")
            terminal.type("2", "saved 2")
            terminal.send(f"Xunclear{ENTER}")
            if seconds is None:
                # Let the first edit finish, to measure its duration.
                started = time.monotonic()
                read_until(terminal, b"This is run 2")
                seconds = time.monotonic() - started
                continue
            shown = kill_after(terminal, rng.uniform(0, 1.2 * seconds), r"This is run (\d+)")
        assert query(db, "select max(id) from runs")[0][0] >= shown
        assert query(db, unfinished) == [(0,)]
        assert query(db, "select distinct grade from graded_replies where run_id = 1") == [(2,)]
        measure_tui_eval("validate", suite)
        applied += bool(shown)
    return "editing", RARE_OPERATION_KILLS, applied


def main(directory, options):
    rng = random.Random(1)
    print_table(
        "Kills survived",
        ["while", "kills", "shown as saved, and found"],
        (
            part(directory, rng)
            for part in (kill_runs, kill_grading, kill_imports, kill_migrations, kill_edits)
        ),
    )

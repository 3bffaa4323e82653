"""Databases and exports from earlier releases.

Most tests use the "shop" database of format 1. Run 1 is its baseline, run 2 has another system
prompt, run 3 is run 1's export imported again, and run 4 is a file without prompts. Format 1 let
the first three share their grades.
"""

import csv
import json
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.conftest import ROOT, build_cases
from tui_eval.cli.common import status
from tui_eval.cli.common.status import StatusLine
from tui_eval.grading.queues.base import EndReason
from tui_eval.storage import runs, stored_cases
from tui_eval.storage.database import open_store
from tui_eval.storage.grades import iter_grades
from tui_eval.storage.migrations import format_3_rows
from tui_eval.storage.migrations.format_3_rows import move_rows
from tui_eval.storage.migrations.schema import VERSION

FORMATS = ROOT / "tests/formats"
EXPORT = FORMATS / "1-shop.csv"
JSON_COLUMNS = {"definition", "settings", "options"}
POLICY = "Returns within 30 days."
# The case, model, grader, grade and note of each graded reply, as that release showed them.
EXPECTED_ANNOTATIONS = {
    ("return", "a", "first", 2, "right #policy"),
    ("return", "a", "j", 1, None),
    ("return", "b", "first", 1, None),
    ("return", "b", "j", 1, None),
    ("return", "b", "second", 1, "vague"),
    ("own", "a", "first", 2, None),
    ("own", "a", "j", 1, None),
    ("own", "b", "first", 1, None),
    ("own", "b", "j", 1, None),
}


def create_old_database(name="tui-eval.db", dump=FORMATS / "1-shop.sql"):
    with closing(sqlite3.connect(name)) as connection:
        connection.executescript(dump.read_text(encoding="utf-8"))
    return Path(name)


def run_shop(user, system=POLICY):
    shop = [
        {"id": "return", "prompt": "Can I return it?", "rubric": "Follows the policy"},
        {"id": "own", "system": "Be brief.", "prompt": "Hello?", "rubric": "Is warm"},
    ]
    user.run(shop, name="shop", scale=["no", "almost", "yes"], defaults={"system": system})


def load_annotations(user, *arguments):
    columns = ("case", "model", "grader", "grade", "note")
    graded = [reply for reply in user.export_replies(*arguments) if reply["grader"]]
    return {tuple(reply[name] for name in columns) for reply in graded}


def test_the_format_version_is_the_number_of_migrations(user):
    user.run(build_cases(1))
    assert user.run_sql("pragma user_version") == [(VERSION,)]
    assert user.run_sql("select count(*) from _sqlite_migrations") == [(VERSION,)]


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("[0-9].sql")), ids=lambda path: path.name)
def test_a_database_of_every_released_format_migrates_completely(user, dump):
    create_old_database(dump=dump)
    greetings = [
        (reply["model"], reply["output"], reply["grade"], reply["note"])
        for reply in user.export_replies()
        if reply["case"] == "greet"
    ]
    assert greetings == [
        ("a", "a says hello", 2, "warm #tone"),
        ("b", "b says hello", 0, None),
    ]
    user("gate", "1")
    user.run([{"id": "greet", "prompt": "Say hello", "rubric": "Is warm"}], name="greetings")
    assert user.export_model("a")["score"] == 1
    assert user.open_session().end_reason is EndReason.ALL_GRADED


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("[0-9].sql")), ids=lambda path: path.name)
def test_a_migrated_database_has_the_schema_of_a_new_one(user, dump):
    """If this fails, append a migration. One that has been released must not change."""
    user.run(build_cases(1))
    frozen = create_old_database("frozen.db", dump=dump)
    user("history", "--db", frozen)
    schema = "select type, name, sql from sqlite_schema order by type, name"
    assert user.run_sql(schema) == user.run_sql(schema, frozen)


def test_format_2_keeps_its_labels_references_rulings_edits_and_asks(user):
    create_old_database(dump=FORMATS / "2.sql")
    store = user.open_store()
    first, edited, ask = (runs.get_run(store, run_id) for run_id in runs.list_run_ids(store))
    assert (first.label, edited.edited_from, ask.source) == ("first try", first.id, "ask")
    references = {case.id: case.reference for case in stored_cases.iter_cases(store, edited.id)}
    assert references == {"greet": "", "part": "Goodbye!"}
    # The two graders gave 2 and 0.
    ruled = "select own_grade, grade from graded_replies where (run_id, case_id, model) = "
    assert set(user.run_sql(f"{ruled} (2, 'part', 'a') and kind = 'person'")) == {(2, 1), (0, 1)}
    assert user.export_model("b")["score"] == 0.25


def load_rows(user, table, columns):
    """Return a table's rows with JSON parsed, since its key order and spacing may change."""
    rows = user.run_sql(f"select {', '.join(columns)} from {table}")
    parsers = [json.loads if column in JSON_COLUMNS else str for column in columns]
    parsed_rows = (
        [parse(value) for parse, value in zip(parsers, row, strict=True)] for row in rows
    )
    return sorted(json.dumps(row, sort_keys=True) for row in parsed_rows)


@pytest.mark.parametrize("dump", ["2.sql", "2-desk.sql"])
def test_every_table_and_view_of_format_2_keeps_its_columns_and_rows(user, dump):
    create_old_database(dump=FORMATS / dump)
    tables = user.run_sql(
        "select name from sqlite_schema where type in ('table', 'view') and name not like '%sql%'"
    )
    columns = {
        table: [name for (name,) in user.run_sql(f"select name from pragma_table_info('{table}')")]
        for (table,) in tables
    }
    expected = {table: load_rows(user, table, columns[table]) for table in columns}
    user("history")
    assert {table: load_rows(user, table, columns[table]) for table in columns} == expected


def test_migration_stores_reused_rows_once(user):
    """Runs 2 and 3 reuse 7 replies and repeat a failed call. Run 3 changes one case's check."""
    create_old_database(dump=FORMATS / "2-desk.sql")
    user("history")
    assert user.run_sql("select count(*) from replies") == [(24,)]
    assert user.run_sql("select count(distinct transcript_id) from steps") == [(8 + 2,)]
    assert user.run_sql("select count(*) from reply_versions") == [(8 + 2 + 2,)]
    assert user.run_sql("select count(*) from case_versions") == [(4 + 1,)]
    assert user.run_sql("select count(*) from texts") == [(2,)]


@pytest.mark.parametrize("dump", ["1-shop.sql", "2-desk.sql"])
def test_an_interrupted_migration_changes_nothing(user, monkeypatch, dump):
    path = create_old_database(dump=FORMATS / dump)
    before = path.read_bytes()

    def interrupt_after_first_run(_, run_ids, *, unit):
        yield run_ids[0]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(StatusLine, "count_items", interrupt_after_first_run)
        user("history", code=130)
    assert path.read_bytes() == before
    user("history")
    assert user.run_sql("pragma user_version") == [(VERSION,)]


def test_a_long_migration_reports_progress(user, monkeypatch):
    create_old_database()
    is_reported = threading.Event()
    messages = []

    def record_message(message):
        messages.append(message)
        if "4 runs" in message:
            is_reported.set()

    def move_rows_slowly(*arguments):
        move_rows(*arguments)
        assert is_reported.wait(30)

    monkeypatch.setattr(status, "LOG_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(status, "print_message", record_message)
    monkeypatch.setattr(format_3_rows, "move_rows", move_rows_slowly)
    user("history")
    assert any(message.startswith("Upgrading the database: 4 runs, ") for message in messages)


def test_every_run_keeps_its_grades_and_notes(user):
    create_old_database()
    for run in (1, 2, 3):
        assert load_annotations(user, run) == EXPECTED_ANNOTATIONS
        assert user.open_session("first", run=run).end_reason is EndReason.ALL_GRADED
    assert load_annotations(user, "4") == {("1", "a", "first", 2, "short")}


def test_migrated_grades_and_baselines_apply_to_the_unchanged_suite(user):
    create_old_database()
    run_shop(user)
    assert load_annotations(user) == EXPECTED_ANNOTATIONS
    user("gate", "--suite", "shop")
    run_shop(user, system="Returns within a year.")
    assert load_annotations(user) == {
        (case, *rest) for case, *rest in EXPECTED_ANNOTATIONS if case == "own"
    }
    user("gate", "--suite", "shop", code=3)


def test_undo_works_in_each_run(user):
    create_old_database()
    user.open_session("first", run=2).undo()
    assert ("return", "b", "first", 0, None) in load_annotations(user, "2")
    # Run 2 regraded this reply and undid that, which must not block this undo.
    user.open_session("first", run=1).undo()
    assert ("return", "a", "first", None, "right #policy") in load_annotations(user, "1")
    assert ("return", "a", "first", 2, "right #policy") in load_annotations(user, "2")


def test_a_read_only_copy_opens_and_is_not_modified(user, monkeypatch):
    path = create_old_database()
    before = path.read_bytes()
    # File permissions do not apply to root.
    monkeypatch.setattr("tui_eval.storage.database.is_writable", lambda _: False)
    assert load_annotations(user, "2") == EXPECTED_ANNOTATIONS
    assert path.read_bytes() == before


def test_two_old_copies_merge_and_the_source_is_not_modified(user):
    create_old_database()
    theirs = create_old_database("theirs.db")
    user.run_sql(
        """insert into grade_log (words, item, grader, kind, grade, at)
           select words, 'Follows the policy', 'third', 'person', 0, 5 from replies
           where (run_id, case_id, model) = (1, 'return', 'a')""",
        theirs,
    )
    before = theirs.read_bytes()
    user("import", theirs)
    for run in (1, 2):
        assert load_annotations(user, run) == EXPECTED_ANNOTATIONS | {
            ("return", "a", "third", 0, None)
        }
    assert " 0 new grade entries and 0 notes" in user("import", theirs).stderr
    assert theirs.read_bytes() == before
    with open_store(theirs, preserve_file=True) as other:
        assert len(list(iter_grades(other, 1))) == len(EXPECTED_ANNOTATIONS) + 1


@pytest.mark.parametrize("order", [1, -1])
def test_an_old_export_applies_to_the_unchanged_suite_in_any_row_order(user, order):
    with EXPORT.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    with Path("old.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows[::order]])
    user("import", "old.csv")
    systems = {
        case.id: case.shared_system for case in stored_cases.iter_cases(user.open_store(), 1)
    }
    assert systems == {"return": POLICY, "own": ""}
    assert user.run_sql("select planned, model from models order by name") == [(2, "a"), (2, "b")]
    run_shop(user)
    assert len(load_annotations(user)) == len(EXPECTED_ANNOTATIONS)
    assert load_annotations(user) == load_annotations(user, "1")
    user("gate", "--baseline", "old.csv")
    user("export", "--replies", "-o", "old.csv")


def test_an_old_export_adds_no_grades_to_its_source_database(user):
    create_old_database()
    assert "with 0 new grades" in user("import", EXPORT).stderr
    assert load_annotations(user) == EXPECTED_ANNOTATIONS

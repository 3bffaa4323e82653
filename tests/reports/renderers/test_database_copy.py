"""Exporting one run as a database, and importing a colleague's grades from it."""

import time
from pathlib import Path

import pytest

from tests.conftest import build_cases
from tests.screens import Window
from tui_eval.domain.grade import Note
from tui_eval.storage import grades, runs

COPY_PATH = "copy.db"


def write_note(user, text, *, grader="me", db="tui-eval.db", shown=""):
    [(reply_hash,)] = user.run_sql("select min(words) from replies where run_id = 1", db)
    note = Note(reply_hash=reply_hash, grader=grader, note=text, at=time.time())
    with user.open_store(db) as store:
        grades.save_note(store, note, original_text=shown)


def grade_copy(user, grade, *, grader):
    keys = user.grade_all(lambda *_: grade, grader=grader, db=COPY_PATH)
    user._stores.pop().close()
    return keys


def query_grades_by_grader(user):
    sql = "select grader, count(*), min(own_grade) from graded_replies where run_id = 1 group by 1"
    return user.run_sql(sql)


@pytest.fixture
def exported_copy(user):
    """Export a copy of a run in which the owner, "me", has given four 2s and written a note."""
    user.run(build_cases(2, rubric="Kind"))
    user.grade_all(lambda *_: 2)
    write_note(user, "first thought")
    user("export", "-o", COPY_PATH)


def test_a_copy_has_no_data_of_other_runs(user):
    secret = [{"id": "merger", "prompt": "question 1", "rubric": ["Kind", "Keeps the secret"]}]
    user.run([*secret, {"id": "x", "prompt": "confidential", "rubric": "Kind"}], name="private")
    user.grade_all(lambda *_: 1, grader="ann")
    user.run(build_cases(1, rubric="Kind"))
    store = user.open_store()
    runs.save_label(store, 2, "second try")

    with Window(run=2):
        user("export", "2", "-o", COPY_PATH)

    assert user.export_table("--db", COPY_PATH) == user.export_table("2")
    assert user.run_sql("select count(*) from graded_replies", COPY_PATH) == [(2,)]
    for text in (b"merger", b"confidential", b"private", b"Keeps the secret"):
        assert text not in Path(COPY_PATH).read_bytes()
    copied = runs.get_run(user.open_store(COPY_PATH))
    assert copied.label == "second try"
    assert copied.origin == runs.get_run(store, 2).origin


def test_a_copy_excludes_uncommitted_changes(user):
    user.run(build_cases(1))
    with user.open_store().begin_write() as connection:
        connection.execute("delete from run_replies")
        user("export", "-o", COPY_PATH)
    assert user.run_sql("select count(*) from replies", COPY_PATH) == [(2,)]


def test_importing_a_colleagues_grades_is_idempotent(user, exported_copy):
    assert grade_copy(user, 1, grader="bo") == 4
    stderr = user("import", COPY_PATH).stderr
    assert "4 new grade entries and 0 notes from copy.db into run 1" in stderr
    assert "4 disagreements to rule on" in stderr
    assert "0 new grade entries" in user("import", COPY_PATH).stderr
    assert query_grades_by_grader(user) == [("bo", 4, 1), ("me", 4, 2)]
    assert user.run_sql("select grader, note from notes") == [("me", "first thought")]


def test_a_colleague_with_the_same_login_name_is_a_separate_grader(user, exported_copy):
    with Window(db=COPY_PATH, grader="me") as window:
        assert "first thought" not in window.press("]", "[")
    assert grade_copy(user, 2, grader="me") == 4
    write_note(user, "their thought", db=COPY_PATH)

    assert "add --grader NAME" in user.expect_error("import", COPY_PATH)
    user("import", COPY_PATH, "--grader", "bo")
    assert "0 new grade entries and 0 notes" in user("import", COPY_PATH, "--grader", "bo").stderr
    assert query_grades_by_grader(user) == [("bo", 4, 2), ("me", 4, 2)]
    notes = user.run_sql("select grader, note from notes order by 1")
    assert notes == [("bo", "their thought"), ("me", "first thought")]


def test_a_grader_name_conflict_is_rejected_even_if_the_owner_has_no_grades(user):
    user.run(build_cases(2, rubric="Kind"))
    user("export", "-o", COPY_PATH)
    grade_copy(user, 1, grader="me")
    assert "add --grader me" in user.expect_error("import", COPY_PATH)
    user("import", COPY_PATH, "--grader", "me")
    assert query_grades_by_grader(user) == [("me", 4, 1)]


@pytest.mark.parametrize("back", ["back.db", "back.csv"])
def test_an_export_of_the_copy_can_be_imported(user, exported_copy, back):
    grade_copy(user, 1, grader="me")
    user("export", "--replies", "-o", back, "--db", COPY_PATH)
    user.expect_error("import", back)
    user("import", back, "--grader", "bo")
    assert query_grades_by_grader(user) == [("bo", 4, 1), ("me", 4, 2)]
    assert (
        user.run_sql("select count(*) from runs union all select count(*) from notes") == [(1,)] * 2
    )


def test_an_import_keeps_the_owners_later_changes(user, exported_copy):
    write_note(user, "second thought", shown="first thought")
    user.open_session().undo()
    grade_copy(user, 1, grader="bo")
    user("import", COPY_PATH)
    assert query_grades_by_grader(user) == [("bo", 4, 1), ("me", 3, 2)]
    assert user.run_sql("select note from notes") == [("second thought",)]


def test_a_copy_overwrites_only_a_copy_without_unmerged_data(user, exported_copy):
    user("export", "-o", COPY_PATH)
    with Window(db=COPY_PATH):
        assert "in use" in user.expect_error("export", "-o", COPY_PATH, "--force")
    grade_copy(user, 1, grader="me")
    assert "with other data" in user.expect_error("export", "-o", COPY_PATH, "--force")
    user("import", COPY_PATH, "--grader", "bo")
    user("export", "-o", COPY_PATH)

    assert "not overwritten" in user.expect_error("export", "-o", "tui-eval.db", "--force")
    user.run(build_cases(1))
    assert "with other data" in user.expect_error("export", "-o", COPY_PATH, "--force")
    Path("notes.db").write_text("my notes")
    assert "not overwritten" in user.expect_error("export", "-o", "notes.db")
    assert "Add -o" in user.expect_error("export", "--format", "db")
    assert "cannot write" in user.expect_error("export", "-o", "nowhere/copy.db")
    assert list(Path().glob(".*")) == []


def test_a_label_survives_an_export_of_replies(user):
    user.run(build_cases(1))
    runs.save_label(user.open_store(), 1, "shorter prompt")
    user("export", "--replies", "-o", "replies.csv")
    user("import", "replies.csv", "--db", "other.db")
    assert runs.get_run(user.open_store("other.db")).label == "shorter prompt"


@pytest.mark.parametrize("name", ["out.md", "out.json", "out.html", "out.xml"])
def test_a_report_of_a_labelled_run_may_be_overwritten(user, name):
    user.run(build_cases(1))
    runs.save_label(user.open_store(), 1, "shorter prompt")
    user("export", "-o", name)
    assert "Wrote" in user("export", "-o", name).stderr

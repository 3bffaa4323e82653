"""Two people who grade under one name never overwrite each other's grades or notes."""

import json
from pathlib import Path

import pytest

from tests.conftest import build_row
from tui_eval.domain.grade import Note
from tui_eval.storage.grades import save_note

OURS = "tui-eval.db"
THEIRS = "theirs.db"


def record_grade(user, db, case, value, *, grader="root", undo=False, note=None):
    session = user.open_session(grader, run=1, db=db)
    session.show(session.queue.load_reply(case, 1, "a"))
    if note:
        written = Note(reply_hash=session.slot.reply_hash, grader=grader, note=note, at=5.0)
        save_note(user.open_store(db), written)
    session.grade(value)
    if undo:
        session.undo()


def load_annotations(user, *flags, column="grade"):
    rows = user.export_replies("1", *flags)
    return {(r["case"], r["grader"]): r[column] for r in rows if r[column] is not None}


@pytest.fixture
def copies(user):
    """Two copies of a database, which share one grade."""
    user.import_rows([build_row(case, "a") for case in ("shared", "x", "y")])
    record_grade(user, OURS, "shared", 2)
    user.open_store().copy_to(Path(THEIRS))
    return user


def prepare_their_file(user, name):
    if name != THEIRS:
        user("export", "1", "--replies", "-o", name, "--db", THEIRS)
    return name


@pytest.mark.parametrize("name", [THEIRS, "theirs.csv", "theirs.jsonl"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_conflict_rejects_the_whole_merge_and_grader_resolves_it(copies, name, order):
    for db, value, note in [(OURS, 2, "fine"), (THEIRS, 0, "wrong")][::order]:
        record_grade(copies, db, "x", value, note=note)
    record_grade(copies, THEIRS, "y", 1)
    before = load_annotations(copies)

    message = copies.expect_error("import", prepare_their_file(copies, name))
    assert "1 grade differs" in message
    assert "0 in the file and 2 in the database" in message
    assert "--grader" in message
    assert load_annotations(copies) == before
    assert copies.run_sql("select count(*) from runs") == [(1,)]

    copies("import", name, "--grader", "bo")
    assert " 0 new grade" in copies("import", name, "--grader", "bo").stderr
    assert load_annotations(copies) == before | {("x", "bo"): 0, ("y", "bo"): 1}
    assert load_annotations(copies, column="note") == {("x", "root"): "fine", ("x", "bo"): "wrong"}


def test_merging_back_counts_no_grader_twice(copies):
    record_grade(copies, OURS, "x", 2)
    record_grade(copies, THEIRS, "x", 0)
    copies("import", THEIRS, "--grader", "bo")
    copies("import", OURS, "--db", THEIRS, "--grader", "ann")
    assert load_annotations(copies, "--db", THEIRS) == {
        ("shared", "root"): 2,
        ("x", "root"): 0,
        ("x", "ann"): 2,
    }


def test_their_undo_does_not_erase_our_grade(copies):
    record_grade(copies, OURS, "x", 2)
    record_grade(copies, THEIRS, "x", 2, undo=True)
    record_grade(copies, THEIRS, "shared", 0, undo=True)
    assert "taken back" in copies.expect_error("import", THEIRS)
    for _ in range(2):
        copies("import", THEIRS, "--grader", "bo")
    assert load_annotations(copies) == {("shared", "root"): 2, ("x", "root"): 2}


def test_a_copy_that_has_not_diverged_merges_its_corrections(copies):
    record_grade(copies, THEIRS, "shared", 0)
    assert "1 grade differs" in copies.expect_error(
        "import", prepare_their_file(copies, "theirs.csv")
    )
    assert "Replaced 1 grade" in copies("import", THEIRS).stderr
    assert load_annotations(copies) == {("shared", "root"): 0}
    assert copies.run_sql("select run_id from grades") == [(None,)]


@pytest.mark.parametrize("name", [THEIRS, "theirs.csv"])
def test_later_wins_accepts_ones_own_corrections(copies, name):
    record_grade(copies, THEIRS, "x", 0, note="there")
    record_grade(copies, OURS, "x", 2, note="here")
    record_grade(copies, THEIRS, "shared", 1)
    assert (
        "Replaced 1 grade"
        in copies("import", prepare_their_file(copies, name), "--later-wins").stderr
    )
    copies("import", name)
    assert load_annotations(copies) == {("shared", "root"): 1, ("x", "root"): 2}
    assert load_annotations(copies, column="note") == {("x", "root"): "here / there"}


def test_an_ambiguous_grader_flag_is_rejected(copies):
    record_grade(copies, THEIRS, "x", 0)
    record_grade(copies, THEIRS, "x", 1, grader="ann")
    assert "any of ann, root" in copies.expect_error("import", THEIRS, "--grader", "bo")
    record_grade(copies, OURS, "x", 2)
    copies("import", THEIRS, "--grader", "bo")
    assert load_annotations(copies) == {
        ("shared", "root"): 2,
        ("x", "root"): 2,
        ("x", "bo"): 0,
        ("x", "ann"): 1,
    }


def test_grades_typed_into_an_export_go_to_the_named_grader(copies):
    shared, x, y = copies.export_replies()
    shared["items"][0]["grade"] = 0
    shared["grade"] = 0
    x["grade"] = 1
    for _ in range(2):
        copies.import_rows([shared, x, y], "--grader", "bo")
    assert load_annotations(copies) == {("shared", "root"): 2, ("shared", "bo"): 0, ("x", "bo"): 1}
    entries = copies.run_sql("select run_id, case_id from grade_log where grader = 'bo'")
    assert entries == [(1, None), (1, None)]


def test_a_merge_reports_how_many_grades_belong_to_no_run(copies):
    Path("other.jsonl").write_text(json.dumps(build_row("z", "a", grade=1)))
    copies("import", "other.jsonl", "--db", THEIRS)
    record_grade(copies, THEIRS, "x", 0)
    assert "1 merged grade belongs to no run here" in copies("import", THEIRS).stderr

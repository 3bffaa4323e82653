"""`export -o` overwrites only unmodified exports, and `export` exits cleanly on a broken pipe."""

import csv
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.conftest import build_cases, build_row
from tests.storage.test_migrations import EXPORT, create_old_database
from tests.terminal import COMMAND
from tui_eval.reports.renderers.write import write_file
from tui_eval.storage.grades import load_notes, save_note

FORMATS = ["md", "csv", "json", "jsonl", "html", "junit"]


def test_an_input_is_overwritten_only_with_force(user):
    user.run(build_cases(1))
    user.import_rows([{"case": "c", "group": None, "model": "a", "output": "x"}])
    Path("data.csv").write_text("group,measure,value\r\na,b,1\r\n")
    Path("link.md").symlink_to("suite.yaml")
    for name in ("suite.yaml", "replies.jsonl", "data.csv", "link.md"):
        before = Path(name).read_bytes()
        assert "--force" in user.expect_error("export", "--format", "md", "-o", name)
        assert Path(name).read_bytes() == before
    user("export", "-o", "data.csv", "--force")
    assert "(overall)" in Path("data.csv").read_text()
    stderr = user.expect_error("export", "--format", "md", "-o", "tui-eval.db", "--force")
    assert "is a database" in stderr


@pytest.mark.parametrize("graded", [{}, {"grade": 2, "note": "good"}])
def test_any_of_our_exports_may_be_overwritten(user, graded):
    user.import_rows([build_row("c", "a", **graded), build_row("c", "b")])
    for file_format in FORMATS:
        user("export", "--format", file_format, "-o", "out")
    for file_format in ("md", "html", "junit", "csv", "json", "jsonl", "csv"):
        user("export", "--format", file_format, "--replies", "-o", "out")
    assert Path("out").read_text().startswith("case,group,model")


@pytest.mark.parametrize("flags", [[], ["--format", "html"], ["--replies", "--format", "md"]])
def test_a_report_does_not_replace_replies(user, flags):
    user.import_rows([build_row("c", "a")])
    user("export", "--replies", "-o", "out.csv")
    assert "holds replies" in user.expect_error("export", *flags, "-o", "out.csv")
    user("export", *flags, "-o", "out.csv", "--force")


@pytest.mark.parametrize("annotation", [{"grade": 2}, {"note": "odd"}])
@pytest.mark.parametrize("flags", [[], ["--grader", "cy"]])
def test_a_colleagues_export_is_kept_until_it_is_imported(user, annotation, flags):
    user.import_rows([build_row("c", "a", grade=2, grader="me", note="fine")])
    user.import_rows([build_row("c", "a", grader="bo", **annotation)], "--db", "theirs.db")
    user("export", "--replies", "-o", "out.csv", "--db", "theirs.db")
    assert "Import it" in user.expect_error("export", "--replies", "-o", "out.csv")
    user("import", "out.csv", *flags)
    user("export", "--replies", "-o", "out.csv")


def test_an_export_with_an_edited_output_is_kept_until_it_is_forced(user):
    user.import_rows([build_row("c", "a")])
    Path("out.jsonl").write_text(json.dumps(user.export_replies()[0] | {"output": "better"}))
    assert "Import it" in user.expect_error("export", "--replies", "-o", "out.jsonl")
    assert "--map fingerprint=" in user.expect_error("import", "out.jsonl")
    user("import", "out.jsonl", "--map", "fingerprint=")
    user("export", "--replies", "-o", "out.jsonl", "--force")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_unmodified_export_is_overwritten_after_the_database_changes(varied_user, name):
    varied_user("export", "--replies", "-o", name)
    [note] = load_notes(varied_user.open_store(), 1)
    save_note(
        varied_user.open_store(), replace(note, note="reworded", at=99.0), original_text=note.note
    )
    varied_user("export", "--replies", "-o", name)
    varied_user("run", "suite.yaml", code=3)
    varied_user("history", "--delete", "1")
    varied_user("export", "--replies", "-o", name)


def test_an_unmodified_export_in_format_1_may_be_overwritten(user):
    create_old_database()
    shutil.copy(EXPORT, "out.csv")
    user("export", "--replies", "-o", "out.csv")


@pytest.mark.parametrize("suffix", ["-wal", "-shm", "-lock"])
def test_database_sidecar_files_are_never_overwritten(user, suffix):
    user.import_rows([build_row("c", "a")])
    stderr = user.expect_error("export", "--format", "md", "-o", f"tui-eval.db{suffix}", "--force")
    assert "is a database" in stderr


@pytest.mark.parametrize("edit", [{"grade": 0}, {"grader": "bo"}, {"note": "on second thoughts"}])
def test_an_export_graded_by_hand_is_kept_until_it_is_imported(user, edit):
    user.import_rows([build_row("c", "a", grade=2, note="good")])
    Path("out.jsonl").write_text(json.dumps(user.export_replies()[0] | edit))
    assert "Import it" in user.expect_error("export", "--replies", "-o", "out.jsonl")
    user("import", "out.jsonl", "--grader", "bo")
    user("export", "--replies", "-o", "out.jsonl")


def test_an_export_may_be_overwritten_after_its_grades_change_in_the_database(user):
    user.import_rows([build_row("c", "a", grade=2, grader="me")])
    user("export", "--replies", "-o", "out.csv")
    session = user.open_session()
    session.show(session.queue.load_reply("c", 1, "a"))
    session.grade(0)
    user("export", "--replies", "-o", "out.csv")


def test_a_broken_pipe_causes_no_traceback(user):
    user.import_rows([build_row(f"c{n}", "a", "long " * 400, status="fail") for n in range(200)])
    for file_format in FORMATS:
        command = [*COMMAND, "export", "--replies", "--format", file_format]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.read(1)
            process.stdout.close()
            assert b"Error" not in process.stderr.read()
        assert process.returncode == 0


def test_output_is_atomic_and_never_overwrites_a_database(user):
    def iter_interrupted_chunks():
        yield "half"
        raise KeyboardInterrupt

    Path("table.md").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_file(Path("table.md"), iter_interrupted_chunks())
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("table.md", "old")]
    user.import_rows([build_row("c", "a")])
    assert "is a database" in user.expect_error("export", "--format", "md", "-o", "tui-eval.db")
    assert "cannot infer the format" in user.expect_error("export", "-o", "table.txt")


EXPORT_FLAGS = [
    ["--format", file_format, *flag] for file_format in FORMATS for flag in ([], ["--replies"])
]


@pytest.mark.parametrize("flags", EXPORT_FLAGS, ids=" ".join)
def test_only_an_unchanged_export_is_overwritten_with_any_database(user, flags):
    user.import_rows(
        [build_row("c", "alpha", reference="Paris"), build_row("c", "b", reference="Paris")]
    )
    user.import_rows([build_row("d", "z")], "--db", "fresh.db")
    path = Path("out")
    user("export", *flags, "-o", path)
    original = path.read_bytes()
    edits = [original + b"My comment\n", b"My comment\n" + original]
    edits += [original.replace(old, b"Lyon") for old in (b"alpha", b"Paris") if old in original]
    for db in ("tui-eval.db", "fresh.db"):
        for edited in edits:
            path.write_bytes(edited)
            assert "--force" in user.expect_error("export", *flags, "-o", path, "--db", db)
            assert path.read_bytes() == edited
        # Git may convert line endings.
        unix_text = original.replace(b"\r\n", b"\n")
        for unchanged in (original, unix_text, unix_text.replace(b"\n", b"\r\n")):
            path.write_bytes(unchanged)
            user("export", *flags, "-o", path, "--db", db)


def test_the_checksum_keeps_each_format_valid(user):
    user.import_rows(
        [build_row("c", "a"), build_row("c", "b"), build_row("d", "a"), build_row("d", "b")]
    )
    for name in ("table.json", "table.jsonl", "table.csv", "tests.xml"):
        user("export", "-o", name)
    table = json.loads(Path("table.json").read_text())
    assert table.pop("checksum") and table == user.export_table()
    assert all(map(json.loads, Path("table.jsonl").read_text().splitlines()))
    assert {len(cells) for cells in csv.reader(Path("table.csv").read_text().splitlines())} == {4}
    assert ElementTree.parse("tests.xml").getroot().tag == "testsuites"
    user("export", "--replies", "-o", "replies.json")
    assert "Warning" not in user("import", "replies.json", "--db", "other.db").stderr
    assert user.export_table("--db", "other.db")["models"] == table["models"]


def test_a_redirected_export_equals_a_written_one(user):
    user.import_rows([build_row("c", "a")])
    with Path("redirected.md").open("wb") as file:
        subprocess.run([*COMMAND, "export"], stdout=file, check=True)
    user("export", "-o", "written.md")
    assert Path("redirected.md").read_bytes() == Path("written.md").read_bytes()


@pytest.mark.parametrize("edit", [{}, {"reference": "Lyon"}, {"group": "mine"}, {"error": "hm"}])
def test_a_graded_spreadsheet_is_overwritten_only_if_nothing_is_lost(user, edit):
    user.import_rows([build_row("c", model, reference="Paris", latency_s=1 / 3) for model in "ab"])
    user("export", "--replies", "-o", "out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    with Path("out.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        for cells in reversed(rows):
            writer.writerow(cells | {"grade": 2, "latency_s": "0.3333333333"} | edit)
    assert "Joined 2 new grades" in user("import", "out.csv").stderr
    user("export", "--replies", "-o", "out.csv", code=2 if edit else 0)


@pytest.mark.parametrize(("selection", "code"), [({}, 0), ({"selected_cases": ["other"]}, 2)])
def test_a_missing_case_selection_is_not_an_unsaved_edit(user, selection, code):
    cases = build_cases(2)
    user.run(cases, "--case", cases[0]["id"])
    rows = user.export_replies()
    for row in rows:
        if row["settings"]:
            del row["settings"]["selected_cases"]
            row["settings"] |= selection
    Path("out.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    user("export", "--replies", "-o", "out.jsonl", code=code)


def edit_row(index, **cells):
    return lambda rows: rows[index].update(cells)


def rename_label(rows):
    rows[0]["settings"] = json.dumps(json.loads(rows[0]["settings"]) | {"label": "mine"})


def delete_column(rows):
    for cells in rows:
        del cells["latency_s"]


# The rows are: graded by ann, graded by bo, with only a note, and two without annotations.
ROW_EDITS = {
    "delete one grader's row": lambda rows: rows.pop(1),
    "delete a row with a note": lambda rows: rows.pop(2),
    "delete an ungraded row": lambda rows: rows.pop(3),
    "delete the row with the checksum": lambda rows: rows.pop(),
    "delete every row": list.clear,
    "duplicate a row": lambda rows: rows.append(rows[3]),
    "delete a column": delete_column,
    "type a new grader": edit_row(3, grader="cy"),
    "type a known grader": edit_row(3, grader="ann"),
    "change a note's grader": edit_row(2, grader="cy"),
    "empty a note": edit_row(2, note=""),
    "empty a grade": edit_row(1, grade=""),
    "empty a reference": edit_row(3, reference=""),
    "change the label": rename_label,
}


@pytest.mark.parametrize("edit", ROW_EDITS.values(), ids=ROW_EDITS)
def test_export_with_any_unsaved_edit_is_not_overwritten(user, edit):
    annotations = [
        ("c", {"grade": 2, "grader": "ann"}),
        ("c", {"grade": 1, "grader": "bo"}),
        ("d", {"note": "odd", "grader": "ann"}),
        ("e", {}),
        ("f", {}),
    ]
    shared = {"reference": "Paris", "latency_s": 1}
    user.import_rows([build_row(case, "a", **shared, **cells) for case, cells in annotations])
    path = Path("out.csv")
    user("export", "--replies", "-o", path)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    header = rows[0]
    edit(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows(rows)
    edited = path.read_bytes()
    assert "--force" in user.expect_error("export", "--replies", "-o", path)
    assert path.read_bytes() == edited

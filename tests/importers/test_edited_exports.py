"""Importing an export of replies that a person has edited."""

import csv
from pathlib import Path

import pytest

from tests.conftest import build_row

OTHER_DB = ("--db", "elsewhere.db")


def get_grades(user, *flags):
    actual = {}
    for reply in user.export_replies(*flags):
        if reply["grade"] is not None:
            actual[reply["case"], reply["grader"], reply["grader_kind"]] = reply["grade"]
    return actual


def convert_to_format_1(reply):
    """Remove 'by' and 'was' from each item, as in an export of format 1."""
    for item in reply["items"]:
        item.pop("by", None)
        item.pop("was", None)
    return reply


@pytest.fixture(params=[dict, convert_to_format_1])
def exported(request, user):
    """The rows of four replies, each graded 2 by ann in the app."""
    user.import_rows([build_row(case, "a") for case in "wxyz"])
    user.grade_all(lambda *_: 2, grader="ann")
    return [request.param(reply) for reply in user.export_replies()]


@pytest.fixture
def judged(user):
    user.import_rows([build_row(case, "a", items=["Kind"]) for case in "xy"])
    user.server.set_responses('{"reason": "fine", "grade": 2}')
    user("judge", "-m", "wise", "--base-url", user.server.url)
    return user.export_replies()


def test_a_second_grader_who_types_their_name_keeps_the_grades_that_agree(user, exported):
    rows = [reply | {"grader": "bo"} for reply in exported]
    rows[0]["grade"] = 0
    assert "4 new grades" in user.import_rows(rows).stderr
    assert "0 new grades" in user.import_rows(rows).stderr
    [agreement] = user.export_table()["agreement"]
    assert agreement["percent"] == 75


def test_known_grades_under_another_name_are_not_imported_twice(user, exported):
    user.import_rows([build_row(case, "a") for case in "wxyz"], *OTHER_DB)
    user("import", "tui-eval.db", "--grader", "anna", *OTHER_DB)
    assert "0 new grades" in user.import_rows(user.export_replies(*OTHER_DB)).stderr


def test_grade_edited_inside_items_is_imported(user, exported):
    exported[0]["items"][0]["grade"] = 0
    assert "Replaced 1 grade" in user.import_rows(exported, "--later-wins").stderr
    assert get_grades(user)["w", "ann", "person"] == 0


def test_grade_and_items_that_were_both_changed_must_agree(user, exported):
    exported[0]["items"][0]["grade"] = 0
    exported[0]["grade"] = 1
    stderr = user.import_rows(exported, "--later-wins", code=2).stderr
    assert "'grade' is 1, but 'items' gives 0" in stderr


def test_emptied_grade_is_rejected_if_the_database_has_it(user, exported):
    exported[0]["grade"] = None
    assert "cannot take a grade back" in user.import_rows(exported, code=2).stderr
    user.import_rows([reply | {"grader": "bo"} for reply in exported])
    assert [case for case, grader, _ in get_grades(user) if grader == "bo"] == ["x", "y", "z"]


def test_edits_mean_the_same_in_a_database_that_never_had_the_grades(user):
    user.import_rows([build_row(case, "a", grade=2, grader="ann") for case in "xyz"])
    x, y, z = user.export_replies()
    x["items"][0]["grade"] = 0
    y["grade"] = 1
    z["grade"] = None
    user.import_rows([x, y, z], *OTHER_DB)
    assert get_grades(user, *OTHER_DB) == {("x", "ann", "person"): 0, ("y", "ann", "person"): 1}


def test_edited_items_count_when_grade_is_emptied(user, exported):
    exported[0]["items"][0]["grade"] = 0
    exported[0]["grade"] = None
    user.import_rows(exported, *OTHER_DB)
    assert get_grades(user, *OTHER_DB)["w", "ann", "person"] == 0


def test_with_several_items_only_items_can_be_edited(user):
    user.import_rows([build_row("c", "a", items={"Kind": 2, "True": 2}, grader="ann")])
    [reply] = user.export_replies()
    stderr = user.import_rows([reply | {"grade": 0}], code=2).stderr
    assert "'grade' is 0, but 'items' gives 2" in stderr
    assert "Edit the grades inside 'items', and set 'grade' to their result or empty it" in stderr
    reply["items"][0]["grade"] = 0
    user.import_rows([reply], "--later-wins")
    assert get_grades(user) == {("c", "ann", "person"): 1}


@pytest.mark.parametrize(
    ("typed", "flags", "name"),
    [({}, ["--grader", "bo"], "bo"), ({"grader": "bo"}, [], "bo"), ({}, [], "imported")],
)
def test_corrected_judge_row_is_attributed_to_a_person(user, judged, typed, flags, name):
    x, y = judged
    for _ in range(2):
        user.import_rows([x | {"grade": 0} | typed, y], *flags)
    assert get_grades(user) == {
        ("x", "wise", "model"): 2,
        ("y", "wise", "model"): 2,
        ("x", name, "person"): 0,
    }


def test_name_typed_on_judge_row_takes_its_grade_without_its_reason(user, judged):
    user.import_rows([reply | {"grader": "bo"} for reply in judged])
    entries = user.run_sql("select kind, grade, reason from grades where grader = 'bo'")
    assert entries == [("person", 2, None)] * 2


def write_edited_export(user, original, **cells):
    """Export one reply as CSV, add a grade and set `cells`. Return the file's name."""
    user.import_rows([build_row("001", "4.10", original)])
    user("export", "--replies", "-o", "sheet.csv")
    with Path("sheet.csv").open(newline="") as file:
        [exported] = csv.DictReader(file)
    with Path("sheet.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(exported))
        writer.writeheader()
        writer.writerow(exported | {"grade": 2, "grader": "ann"} | cells)
    return "sheet.csv"


@pytest.mark.parametrize(
    ("original", "shown"),
    [
        ("1.50", "1.5"),
        ("1.50", "1,5"),
        ("007", "7"),
        ("1e5", "1.00E+05"),
        ("1e5", "100000"),
        ("-1.50", "-1.5"),
        ("12345678901234567890", "1.23457E+19"),
        ("12345678901234567890", "12345678901234600000"),
        ("50%", "50.00%"),
        ("true", "TRUE"),
        ("2024-01-05", "1/5/24"),
        ("a\r\nb", "a\nb"),
        ("=1+1", "=1+1"),
    ],
)
def test_a_grade_goes_to_the_reply_that_a_spreadsheet_reformatted(user, original, shown):
    user("import", write_edited_export(user, original, output=shown, case="1", model="4.1"))
    [reply] = user.export_replies()
    actual = [reply[name] for name in ("case", "model", "output", "grade")]
    assert actual == ["001", "4.10", original, 2]


@pytest.mark.parametrize(
    ("original", "shown"),
    [("1.54", "1.5"), ("Nine", "nine"), ("2024-01-05", "2024-01-06"), ("7", "")],
)
def test_edited_output_is_imported_only_without_fingerprint(user, original, shown):
    path = write_edited_export(user, original, output=shown)
    stderr = user.expect_error("import", path)
    assert f"sheet.csv:2: 'output' was exported as '{original}' and is now '{shown}'" in stderr
    assert "--map fingerprint=" in stderr
    user("import", path, "--map", "fingerprint=")
    assert user.export_replies(2)[0]["output"] == shown
    assert user.export_replies(1)[0]["grade"] is None


def test_altered_row_is_rejected_if_the_original_is_unknown(user):
    path = write_edited_export(user, "1.50", output="1.5")
    assert "lacks the original" in user.expect_error("import", path, *OTHER_DB)
    assert not Path("elsewhere.db").exists()

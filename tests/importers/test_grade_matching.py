"""Matching a file of grades to a stored run."""

from pathlib import Path

import pytest

from tests.conftest import build_cases

HEADER = "case,model,grade,grader"


def write_table(*lines):
    Path("grades.csv").write_text("\n".join(lines) + "\n")
    return "grades.csv"


def get_grades(user):
    sql = "select run_id, case_id, model, item, grade, grader from graded_replies order by 1, 2, 3"
    return user.run_sql(sql)


def count_runs(user):
    return user.run_sql("select count(*) from runs")[0][0]


@pytest.fixture
def stored_run(user):
    user.run(build_cases(2, rubric="Kind"))


def run_with_other_replies(user):
    user.server.set_responses("something else")
    user.run(build_cases(2, rubric="Kind"))


def test_grade_table_joins_the_only_matching_run(user, stored_run):
    name = write_table("Case,Model,Grade,Note", "c1,a,2,", "c1,b,0,rude", "c2,a,,")
    stderr = user("import", name, "--grader", "bo").stderr
    assert "Joined 2 new grades by bo and 1 note to run 1" in stderr
    assert "0 new grades and 0 notes" in user("import", name, "--grader", "bo").stderr
    assert get_grades(user) == [(1, "c1", "a", "Kind", 2, "bo"), (1, "c1", "b", "Kind", 0, "bo")]
    assert count_runs(user) == 1


def test_table_that_matches_two_runs_requires_run_option(user, stored_run):
    run_with_other_replies(user)
    name = write_table(HEADER, "c1,a,2,bo")
    stderr = user.expect_error("import", name)
    assert "both run 1 and run 2" in stderr
    assert "--run N" in stderr
    user("import", name, "--run", "1")
    assert get_grades(user) == [(1, "c1", "a", "Kind", 2, "bo")]


def test_runs_with_identical_replies_are_not_ambiguous(user, stored_run):
    user.run(build_cases(2, rubric="Kind"))
    assert "to run 2" in user("import", write_table(HEADER, "c1,a,2,bo")).stderr


def test_grades_of_a_deleted_run_do_not_join_a_later_run(user, stored_run):
    run_with_other_replies(user)
    user("history", "--delete", "1")
    assert "has been deleted" in user.expect_error("import", write_table(HEADER, "c1,a,2,bo"))


def test_an_unknown_column_may_hold_other_replies(user, stored_run):
    name = write_table(f"{HEADER},Antwort", "c1,a,2,bo,not what a said")
    assert "--map output=HEADING" in user.expect_error("import", name)
    assert "ignored the columns antwort" in user("import", name, "--run", "1").stderr


def test_replies_under_a_usual_heading_make_a_new_run(user, stored_run):
    name = write_table(f"{HEADER},Response", "c1,a,2,bo,not what a said")
    assert "Imported run 2" in user("import", name).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("c9,a,2,bo", "a has no reply to case 'c9'"),
        ("c1,z,2,bo", "there is no model 'z'"),
        ("c2,a,3,bo", "must be 0, 1 or 2"),
        ("c1,a,0,bo", "on line 2"),
        (",a,0,bo", "needs a 'case'"),
    ],
)
def test_invalid_row_is_reported_and_nothing_is_joined(user, stored_run, line, cause):
    stderr = user.expect_error("import", write_table(HEADER, "c1,a,2,bo", line))
    assert "grades.csv:3" in stderr
    assert cause in stderr
    assert get_grades(user) == []


def test_several_items_or_repeats_require_their_column(user):
    answers = [("a", "one"), ("a", "two")]
    rows = [
        {"case": "c", "prompt": "?", "model": model, "output": text, "items": ["Kind", "Brief"]}
        for model, text in answers
    ]
    user.import_rows(rows)
    assert "'repeat' column" in user.expect_error("import", write_table(HEADER, "c,a,2,bo"))
    assert "'item' column" in user.expect_error(
        "import", write_table(f"{HEADER},repeat", "c,a,2,bo,2")
    )
    name = write_table(f"{HEADER},repeat,Criterion", "c,a,2,bo,2,brief")
    user("import", name, "--map", "item=Criterion")
    assert user.run_sql("select output, item from graded_replies") == [("two", "Brief")]


def test_outputs_in_a_table_pick_the_run_or_make_a_new_one(user, stored_run):
    run_with_other_replies(user)
    name = write_table(f"{HEADER},output", "c1,a,1,bo,something else")
    assert "gave another output" in user.expect_error("import", name, "--run", "1")
    assert "to run 2" in user("import", name).stderr
    assert (
        "Imported run 3" in user("import", write_table(f"{HEADER},output", "c1,a,1,bo,new")).stderr
    )


def test_a_table_does_not_overwrite_a_grade_under_the_same_name(user, stored_run):
    user.grade_all(lambda *_: 2)
    name = write_table(HEADER, "c1,a,0,me")
    assert "grades.csv:2" in user.expect_error("import", name)
    assert "1 disagreement" in user("import", name, "--grader", "bo").stderr


@pytest.mark.parametrize("kept", [slice(None), slice(2, None)], ids=["whole", "last rows"])
def test_export_with_grades_joins_its_own_run(user, stored_run, kept):
    rows = [reply | {"grade": 1, "grader": "bo"} for reply in user.export_replies()[kept]]
    run_with_other_replies(user)
    assert "does not have" in user.import_rows(rows, "--run", "2", code=2).stderr
    assert "to run 1" in user.import_rows(rows).stderr
    assert {actual[0] for actual in get_grades(user)} == {1}
    assert count_runs(user) == 2
    assert "Imported run 3" in user.import_rows(rows, "--new-run").stderr

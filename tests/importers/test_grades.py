"""How imported grades and verdicts are merged and scored."""

from pathlib import Path

from tests.conftest import build_cases, build_row


def test_an_old_export_does_not_overwrite_a_newer_grade(user):
    user.import_rows([build_row("c", "a", grade=2, grader="me")])
    user("export", "--replies", "-o", "old.csv")
    session = user.open_session()
    session.show(session.queue.load_adjacent(-1))
    session.grade(0)
    user("import", "old.csv")
    assert user.export_model("a")["mean_grade"] == 0
    assert "replies.jsonl:1" in user.expect_error("import", "replies.jsonl")


def test_edited_export_is_not_skipped_and_notes_are_never_overwritten(user):
    user.import_rows([build_row("c", "a", items={"Kind": 2, "True": 2}, grader="me", note="first")])
    [exported] = user.export_replies()
    user.import_rows([build_row("c", "a", items=["Kind", "True"], grader="me", note="second")])
    assert user.export_replies()[0]["note"] == "first / second"
    exported["items"][0]["grade"] = 0
    exported["grade"] = None
    assert "2 in the database" in user.import_rows([exported], code=2).stderr


def test_without_a_prompt_grades_carry_only_within_a_file_name(user):
    rows = [{"case": "1", "model": "a", "output": "yes"}]
    user.import_rows([rows[0] | {"grade": 2}], name="one.jsonl")
    user.import_rows(rows, name="one.jsonl")
    user.import_rows(rows, name="two.jsonl")
    assert [user.export_model("a", run)["score"] for run in "23"] == [1, None]


def test_unrelated_files_of_one_name_share_no_grades(user):
    yes = {"case": "1", "model": "a", "output": "yes"}
    no = {"case": "2", "model": "a", "output": "no"}
    Path("other").mkdir()
    user.import_rows([yes, no], name="results.jsonl")
    user.import_rows([no, yes | {"grade": 2}], name="results.jsonl")
    user.import_rows([yes, no], name="other/results.jsonl")
    user.import_rows([yes, no | {"output": "never"}], name="results.jsonl")
    assert [user.export_model("a", run)["mean_grade"] for run in "1234"] == [2, 2, None, None]
    assert user.run_sql("select count(distinct input_id) from cases") == [(2,)]


def test_replies_with_verdicts_are_scored_unless_their_case_needs_grades(user):
    user.import_rows([build_row("earlier", "a", "other words", grade=2)])
    user.import_rows(
        [
            build_row("checked", "a", status="pass"),
            build_row("checked", "b", verdicts=[{"check": "sum", "passed": False}]),
            build_row("graded", "a", status="pass"),
            build_row("graded", "b", status="pass", grade=1),
            build_row("half", "a", status="pass"),
            build_row("half", "b"),
            build_row("earlier", "a", status="pass"),
        ],
    )
    assert {reply["case"] for reply in user.export_replies() if not reply["items"]} == {"checked"}
    assert [model["score"] for model in user.export_table()["groups"][0]["models"]] == [1, 0]


def test_with_a_suite_its_checks_and_rubrics_apply_and_grades_carry_to_runs(user):
    suite = user.write_suite(build_cases(1, checks=[{"contains": "a says"}], rubric="Warm"))
    rows = [
        {"id": "c1", "model": "a", "output": "a says hello", "grade": 2},
        {"id": "c1", "model": "b", "output": "b says hello", "grade": 2},
    ]
    user.import_rows(rows, "--suite", suite)
    user("run", suite)
    for run in "12":
        assert [model["score"] for model in user.export_table(run)["models"]] == [1, 0]
    assert (
        "has no case 'c2'"
        in user.import_rows([build_row("c2", "a")], "--suite", suite, code=2).stderr
    )


def test_new_duplicate_and_changed_grades_are_counted_separately(user):
    user.import_rows(
        [build_row(case, "a", grade=2, grader="me") for case in ("same", "changed", "shared")]
    )
    rows = [
        build_row("new", "a", grade=1, grader="me"),
        build_row("same", "a", grade=2, grader="me"),
        build_row("changed", "a", grade=0, grader="me"),
        build_row("shared", "a", grade=1, grader="you"),
    ]
    assert "replies.jsonl:3: 1 grade differs" in user.import_rows(rows, code=2).stderr
    assert user.run_sql("select count(*) from grade_log") == [(3,)]

    result = user.import_rows(rows, "--later-wins")
    assert "with 3 new grades" in result.stdout + result.stderr
    added = user.run_sql("select grader, grade from grades where run_id = 2 order by grader, grade")
    assert added == [("me", 0), ("me", 1), ("you", 1)]


def test_contradicting_grade_error_names_the_line_of_an_earlier_batch(user):
    rows = [build_row(f"c{number}", "a", grade=2) for number in range(120)]
    refusal = user.import_rows([*rows, build_row("c1", "a", grade=0)], code=2).stderr
    assert "replies.jsonl:121" in refusal
    assert "gave an identical reply 2 on line 2" in refusal

"""Validation of imported rows and files."""

from pathlib import Path

import pytest

from tests.conftest import build_row


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"model": "a", "output": "x"}, "'case' is missing"),
        ({"case": "d", "model": "a"}, "'output' is missing"),
        (build_row("d", "a", grade=3), "must be 0, 1 or 2"),
        (build_row("d", "a", grade=1.5), "must be 0, 1 or 2"),
        (build_row("d", "a", latency_s="1,234"), "must be a number"),
        (build_row("d", "a", input_tokens="1.000"), "no thousands separator"),
        (build_row("d", "a", input_tokens=2**63), "must be a number"),
        (build_row("d", "a", status="pas"), "Did you mean 'pass'"),
        (build_row("d", "a", items=5), "'items' is not JSON in the shape"),
        (build_row("d", "a", items=["x", "y"], grade=2), "2 rubric items"),
        (build_row("c", "a", "other", repeat=1), "already has another output"),
        (build_row("c", "b", prompt="other"), "another prompt"),
        (build_row("c", "b", "a on c", grade=0, grader="ann"), "2 on line 1"),
        ([], "must be an object"),
    ],
)
def test_invalid_row_is_reported_by_line_and_nothing_is_imported(user, bad, message):
    stderr = user.import_rows([build_row("c", "a", grade=2, grader="ann"), bad], code=2).stderr
    assert "replies.jsonl:2: " in stderr
    assert message in stderr
    assert not Path("tui-eval.db").exists()


def test_a_spreadsheets_csv_imports_with_only_three_columns(user):
    lines = [
        "Results;;",
        "",
        "ID; Model ;Output;Latency s",
        "1;a;'=café;1,5",
        "1;a;'=café;NaN",
        ";;",
        "",
    ]
    Path("theirs.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    user("import", "theirs.csv", "--encoding", "cp1252")
    actual = [
        (reply["repeat"], reply["output"], reply["latency_s"]) for reply in user.export_replies()
    ]
    assert actual == [(1, "'=café", 1.5), (2, "'=café", None)]
    assert user.open_session().screen.case.rubric[0].text == "Overall quality"


def test_unused_columns_are_reported_and_error_false_means_success(user):
    assert (
        "Kept as metadata: score.\nIf score is a grade, add --map grade=score\n"
        in user.import_rows([build_row("c", "a", score=5, error=False)]).stderr
    )
    assert user.export_replies()[0]["status"] == "unchecked"


def test_detected_encoding_is_reported_and_can_be_overridden(user):
    text = "Příliš žluťoučký kůň úpěl ďábelské ódy"
    Path("theirs.csv").write_bytes(f"case,model,output\n1,a,{text}\n".encode("cp1250"))
    assert "--encoding" in user.expect_error("import", "theirs.csv")
    user("import", "theirs.csv", "--encoding", "cp1250")
    assert "read as" not in user("import", "theirs.csv", "--encoding", "cp852").stderr
    outputs = [user.export_replies(run)[0]["output"] for run in "12"]
    assert outputs == [text, text.encode("cp1250").decode("cp852")]


def test_a_second_graders_row_is_not_a_second_repeat(user):
    user.import_rows(
        [build_row("c", "a", grade=2, grader="ann"), build_row("c", "a", grade=1, grader="bo")]
    )
    actual = [(reply["repeat"], reply["grader"]) for reply in user.export_replies()]
    assert actual == [(1, "ann"), (1, "bo")]


def test_repeats_that_are_far_apart_in_the_file_are_all_kept(user):
    others = [build_row(f"other {number}", "a") for number in range(200)]
    user.import_rows([build_row("c", "a", "first"), *others, build_row("c", "a", "second")])
    stored = user.run_sql("select repeat, output from replies where case_id = 'c' order by repeat")
    assert stored == [(1, "first"), (2, "second")]

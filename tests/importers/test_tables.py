"""Importing tables with custom headings, a column per model, conversations or several files."""

import json
from pathlib import Path

import pytest
import xlsxwriter

from tests.conftest import build_row

WIDE = ("--map", "prompt=Question", "--wide", "answer a", "--wide", "Answer B")


def get_columns(user, *names):
    return [tuple(reply[name] for name in names) for reply in user.export_replies()]


def import_csv(user, text, *flags, code=0):
    Path("theirs.csv").write_text(text)
    return user("import", "theirs.csv", *flags, code=code).stderr


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(entry) + "\n" for entry in rows))
    return name


def build_messages(*texts):
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


# A column for each model


def test_each_wide_column_is_a_model_with_its_own_grade_and_note(user):
    text = (
        "Our test,,,,,,\n"
        "Question,Answer A,Answer B,Grade Answer A,Score 2,Answer B note,Notes\n"
        "prime?,Nine,Seven,0,2,good,shared\n"
        "colour?,Red,Red,2,2,,\n"
    )
    stderr = import_csv(user, text, *WIDE, "--map", "Answer B grade=Score 2")
    assert get_columns(user, "case", "prompt", "model", "output", "grade", "note") == [
        ("1", "prime?", "Answer A", "Nine", 0, None),
        ("1", "prime?", "Answer B", "Seven", 2, "good"),
        ("2", "colour?", "Answer A", "Red", 2, None),
        ("2", "colour?", "Answer B", "Red", 2, None),
    ]
    assert "3 new grades" in stderr
    assert "ignored the columns notes" in stderr


def test_an_empty_cell_is_a_lost_call_unless_it_was_graded(user):
    text = "Question,Answer A,Answer B,Answer B grade\none,x, \nPart 2,,,\ntwo,y,,0\n,,,1.5\n"
    stderr = import_csv(user, text, *WIDE)
    assert get_columns(user, "status", "grade")[1::2] == [("error", None), ("unchecked", 0)]
    assert "Answer B: 1 reply is missing" in stderr
    assert "Left out 2 rows of theirs.csv with no answer, on line 3, 5." in stderr


def test_space_after_each_delimiter_is_stripped(user):
    import_csv(user, 'Question, Answer A, Answer B\nprime?, Nine,"Seven,surely"\n', *WIDE)
    assert get_columns(user, "output") == [("Nine",), ("Seven,surely",)]


def test_in_json_only_null_or_no_key_is_missing(user):
    rows = [{"prompt": "p", "a": ""}, {"prompt": "q", "a": None, "b": 0}]
    user.import_rows(rows, "--wide", "a", "--wide", "b")
    actual = get_columns(user, "status", "output")
    assert [status for status, _ in actual] == ["unchecked", "error", "error", "unchecked"]
    assert actual[3][1] == "0"


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("Question,Answer A,Answer B,Grade\nq,a,b,2", WIDE, "which model's it is"),
        ("Question,Answer A,Answer B,Grade\nq,a,b,2", WIDE[:4], "which model's it is"),
        ("Question,Answer A,Answer B\nq,a,b\n,c,d", WIDE, "theirs.csv:3: the row has no prompt"),
        ("Title,,\nQuestion,Answer A,Answer B\nq,a,b", (), "--map prompt=Question"),
        ("Question,Answer A,Answer B\nq,a,b", (), "--wide 'Answer A'"),
        ("Question,Answer A\nq,a", WIDE, "has no column 'Answer B'"),
        ("Question,Answer A\nq,a", ("--map", "Question=prompt"), "--map 'prompt=Question'"),
        ("Question,Answer A\nq,a", ("--map", "prompt"), "NAME=HEADING"),
        ("Question,Answer A\nq,a", (*WIDE[:4], "--wide", "Answer A"), "twice"),
        ("Question,Answer A\nq,a", (*WIDE[:2], "--wide", "Question"), "the same column"),
        ("Question,Answer A\nq,a", (*WIDE[:4], "--scorer", "x"), "for Inspect logs"),
    ],
)
def test_ambiguous_table_or_invalid_options_are_rejected(user, text, flags, message):
    assert message in import_csv(user, text, *flags, code=2)
    assert not Path("tui-eval.db").exists()


def test_a_workbook_is_read_from_the_chosen_sheet(user):
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name in ("May", "June"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["Question", "Answer A", "Answer B", "Answer A note"])
            sheet.write_row(1, 0, [name, 7, "seven"])
        book.get_worksheet_by_name("May").write_formula(1, 3, "=1/0", None, "#DIV/0!")
    assert "--sheet NAME" in user.expect_error("import", "book.xlsx", *WIDE)
    assert "D2 shows the error" in user.expect_error("import", "book.xlsx", *WIDE, "--sheet", "May")
    user("import", "book.xlsx", *WIDE, "--sheet", "June")
    assert get_columns(user, "prompt", "model", "output") == [
        ("June", "Answer A", "7"),
        ("June", "Answer B", "seven"),
    ]


def test_sheet_without_a_wide_column_is_not_selected(user):
    with xlsxwriter.Workbook("book.xlsx") as book:
        for width in (2, 3):
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["Question", "Answer A", "Answer B"][:width])
            sheet.write_row(1, 0, ["q", "a", "b"][:width])
    user("import", "book.xlsx", *WIDE)
    assert get_columns(user, "output") == [("a",), ("b",)]


@pytest.mark.parametrize(("heading", "grade"), [("Grade Answer A", 0), ("Answer A grade", 2)])
def test_conflicting_grade_columns_require_map(user, heading, grade):
    text = "Question,Answer A,Answer B,Grade Answer A,Answer A grade\nq,a,b,0,2\n"
    assert "--map 'Answer A grade=HEADING'" in import_csv(user, text, *WIDE, code=2)
    import_csv(user, text, *WIDE, "--map", f"Answer A grade={heading}")
    assert get_columns(user, "grade") == [(grade,), (None,)]


GRADED = "Question,Answer A,Answer B,Answer A grade,Answer B grade\n"


@pytest.mark.parametrize("line", ["Average,,,1,1", "Schnitt,,,2,0.5", "Total:,,,0,0", GRADED])
def test_totals_and_repeated_header_rows_are_skipped(user, line):
    stderr = import_csv(user, f"{GRADED}silence?,,,0,0\n{line}\n", *WIDE)
    assert get_columns(user, "prompt", "grade") == [("silence?", 0)] * 2
    assert "Left out 1 row of theirs.csv with no answer, on line 3." in stderr


def test_two_grades_for_the_same_answer_in_one_row_are_explained(user):
    assert "in the same row" in import_csv(user, f"{GRADED}q,Red,Red,2,1\n", *WIDE, code=2)


# Other headings, and no ids


def test_map_renames_and_leaves_out_and_rows_pair_by_prompt(user):
    text = "input,LLM,Response,output,status\np,a,1,x,open\nq,b,2,x,open\np ,b,3,x,open\n"
    maps = ("prompt=input", "model=LLM", "output=Response", "status=")
    stderr = import_csv(user, text, *[f"--map={entry}" for entry in maps])
    assert get_columns(user, "case", "model", "output") == [
        ("1", "a", "1"),
        ("1", "b", "3"),
        ("2", "b", "2"),
    ]
    assert "ignored the columns output" in stderr
    assert "Not every case has a reply from a." in stderr


def test_with_a_suite_a_prompt_finds_its_case_and_never_by_its_position(user):
    suite = user.write_suite(
        [{"id": "1", "prompt": "p", "expected": "x"}, {"id": "2", "prompt": "q", "expected": "y"}],
    )
    import_csv(user, "Question,Answer A,Answer B\nq,y,x\n", *WIDE, "--suite", suite)
    assert get_columns(user, "case", "status") == [("2", "pass"), ("2", "fail")]
    stderr = import_csv(
        user, "Question,Answer A,Answer B\nr,y,x\n", *WIDE, "--suite", suite, code=2
    )
    assert "no case with the prompt 'r'" in stderr


# Conversations


def test_a_last_assistant_turn_is_the_output_and_is_never_part_of_the_prompt(user):
    share_gpt = [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "from d"}]
    rows = [
        {"model": "a", "messages": build_messages("hi", "from a")},
        {"model": "b", "messages": build_messages("hi"), "output": "from b"},
        {"model": "c", "messages": build_messages("hi", "from c"), "output": "from c"},
        {"model": "d", "messages": share_gpt},
        {"model": "e", "prompt": "hi", "output": "from e"},
    ]
    user.import_rows(rows)
    expected = [("1", "hi", f"from {model}") for model in "abcde"]
    assert get_columns(user, "case", "prompt", "output") == expected


def test_earlier_turns_are_kept_and_must_be_the_same_for_every_model(user):
    first = {"case": "c", "model": "a", "messages": build_messages("hi", "hello", "bye", "ok")}
    user.import_rows([first])
    assert user.export_replies()[0]["input"]["messages"] == build_messages("hi", "hello", "bye")
    second = {"case": "c", "model": "b", "messages": build_messages("hi", "hey", "bye", "ok")}
    assert "another prompt" in user.import_rows([first, second], code=2).stderr
    assert "unclear what was asked" in user.import_rows([first | {"prompt": "?"}], code=2).stderr


# Several files


def test_several_files_make_one_run_and_pair_by_prompt(user):
    Path("old.csv").write_text("prompt,output\np,1\nq,2\n")
    Path("new.csv").write_text("prompt,output\nq,3\np,4\n")
    user("import", "old.csv", "new.csv", "--by-file")
    assert get_columns(user, "prompt", "model", "output") == [
        ("p", "old", "1"),
        ("p", "new", "4"),
        ("q", "old", "2"),
        ("q", "new", "3"),
    ]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ([build_row("c", "a", "other")], "add --by-file"),
        ([build_row("c", "b", prompt="other")], "another prompt in one.jsonl"),
        ([build_row("c", "b", reference="other")], "another reference in one.jsonl"),
        ([build_row("c", "b", "a on c", grade=0)], "2 on line 1 of one.jsonl"),
        ([build_row("c", "a", grade=2)], "are the same file, or copies"),
        ([], "two.jsonl has no rows"),
    ],
)
def test_inconsistent_files_are_rejected(user, second, message):
    files = [
        write_rows("one.jsonl", [build_row("c", "a", grade=2)]),
        write_rows("two.jsonl", second),
    ]
    assert message in user.expect_error("import", *files)
    assert not Path("tui-eval.db").exists()


def test_model_in_two_files_is_merged_with_a_notice_or_split_by_file(user):
    files = [
        write_rows("one.jsonl", [build_row("c", "a")]),
        write_rows("two.jsonl", [build_row("d", "a")]),
    ]
    assert "a come from several files" in user("import", *files).stderr
    user("import", *files, "--by-file")
    assert get_columns(user, "model") == [("a (one)",), ("a (two)",)]


def test_export_overwrites_none_of_the_imported_files(user):
    for model in "ab":
        user.import_rows([build_row("c", model)])
        user("export", "--replies", "-o", f"{model}.csv")
    before = Path("b.csv").read_bytes()
    user("import", "a.csv", "b.csv")
    for name in ("a.csv", "b.csv"):
        assert "was imported into this run" in user.expect_error("export", "--replies", "-o", name)
    assert Path("b.csv").read_bytes() == before
    user("export", "--replies", "-o", "b.csv", "--force")

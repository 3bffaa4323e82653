"""The 'transcript' and 'context' columns: import, export and tables of grades."""

import csv
import json
from pathlib import Path

import pytest
import xlsxwriter
from PIL import Image

import tui_eval
from tests.conftest import build_row
from tests.runner.test_tool_loop import build_calls, build_case
from tests.screens import Window
from tests.server import build_error

SYSTEM = {"role": "system", "content": "Policy 7"}
QUESTION = {"role": "user", "content": "ask c"}
ANSWER = {"role": "assistant", "content": "Done."}


def build_steps(result="sent"):
    call = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": result, "tool_call_id": "call_1"},
        ANSWER,
    ]


def build_transcript_row(transcript, **fields):
    return {"case": "c", "model": "a", "prompt": "ask c", "transcript": transcript, **fields}


def write_csv(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


def read_csv(name):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_row_with_no_output_takes_the_last_assistant_text(user):
    transcript = [
        {"role": "user", "content": "Hi"},
        *build_steps(),
        {"role": "user", "content": "Bye"},
    ]
    user.import_rows([build_transcript_row(transcript, context=["p", {"id": 1}], cost_usd=2)])
    [row] = user.export_replies()
    assert (row["output"], row["cost_usd"]) == ("Done.", 2)
    assert (row["transcript"], row["context"]) == (transcript, ["p", '{"id": 1}'])


@pytest.mark.parametrize("serialize", [json.dumps, repr])
@pytest.mark.parametrize("output", ["", "Done.\r\n"])
def test_cells_hold_json_text(user, serialize, output):
    row = build_transcript_row(serialize(build_steps()), output=output, context="[1] A passage")
    user("import", write_csv("rows.csv", [row]))
    [exported] = user.export_replies()
    assert (exported["transcript"], exported["context"]) == (build_steps(), ["[1] A passage"])


def test_wide_file_has_a_transcript_per_model(user):
    row = {"prompt": "q", "a": "", "b": "x", "a transcript": json.dumps(build_steps())}
    user("import", write_csv("rows.csv", [row]), "--wide", "a", "--wide", "b")
    actual = [(row["output"], row["transcript"]) for row in user.export_replies()]
    assert actual == [("Done.", build_steps()), ("x", None)]


@pytest.mark.parametrize(
    ("fields", "prompt"),
    [
        ({"transcript": [QUESTION, ANSWER]}, "ask c"),
        ({"transcript": [QUESTION, ANSWER], "prompt": None}, "ask c"),
        ({"transcript": [SYSTEM, QUESTION, ANSWER]}, "system: Policy 7\n\nuser: ask c"),
        (
            {"transcript": [SYSTEM, QUESTION, ANSWER], "messages": [SYSTEM, QUESTION]},
            "system: Policy 7\n\nuser: ask c",
        ),
    ],
)
def test_case_messages_in_a_transcript_are_not_repeated(user, fields, prompt):
    user.import_rows([build_transcript_row([]) | fields])
    [row] = user.export_replies()
    assert (row["prompt"], row["output"], row["transcript"]) == (prompt, "Done.", None)


def test_suite_checks_an_imported_transcript(user):
    case = {"id": "c", "prompt": "ask c", "checks": [{"contains": "Paris"}]}
    suite = user.write_suite([case])
    row = build_transcript_row([SYSTEM, QUESTION, *build_steps("Paris")], context=["Paris"])
    user.import_rows([row], "--suite", suite)
    [row] = user.export_replies()
    assert (row["prompt"], row["transcript"], row["status"]) == (
        "ask c",
        build_steps("Paris"),
        "fail",
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"transcript": '[{"role": "assi'}, "'transcript' must be a JSON list"),
        ({"transcript": [ANSWER], "context": '["cut'}, "'context' must be a JSON list"),
        ({"transcript": {"role": "user"}}, "must be a list of messages"),
        ({"transcript": [QUESTION]}, "no assistant message"),
        ({"transcript": [ANSWER | {"content": [{"type": "tool_use"}]}]}, "another API's form"),
        ({"transcript": [ANSWER | {"function_call": {"name": "f"}}]}, "another API's form"),
        ({"transcript": [7]}, "transcript[0]"),
        ({"transcript": [ANSWER, SYSTEM]}, "transcript[1]"),
        (
            {"transcript": [SYSTEM, ANSWER], "messages": [SYSTEM | {"content": "x"}, QUESTION]},
            "another system prompt",
        ),
    ],
)
def test_invalid_steps_are_rejected(user, fields, message):
    assert message in user.import_rows([build_transcript_row([]) | fields], code=2).stderr


@pytest.mark.parametrize("name", ["replies.csv", "replies.jsonl"])
def test_export_then_import_keeps_replies_and_grades(user, name):
    find, refund = ("find_order", ""), ("refund", '{"order": 1}')
    responses = {
        "a": [build_calls(find, refund), "<think>Hm.</think>=1+1", "-2"],
        "endless": [build_calls(find), build_calls(find)],
        "lost": [build_calls(find), build_error(400)],
        "sim": ["[END]"],
    }
    user.server.script = lambda request: responses[request.model].pop(0)
    model = {"name": "sim", "base_url": user.server.url, "price": {"input": 1e5, "output": 0}}
    simulated_user = {"model": model, "instructions": "Go."}
    case = build_case(turns=["Again."], max_steps=2, rubric=["Good"], simulated_user=simulated_user)
    user.run(case, models=["a", "endless", "lost"], code=3)
    user.grade_all(lambda model, case_id: 2)
    user("export", "--replies", "-o", name)
    user("import", name, "--db", "copy.db")
    rows = user.export_replies()
    assert [row["cause"] for row in rows] == [None, "max_steps", "bad_request"]
    assert rows[0]["input"]["turns"] == ["Again."]
    assert rows[0]["transcript"][2]["is_error"]
    assert rows[0]["transcript"][-1]["cost_usd"] == 1
    for row, copy in zip(rows, user.export_replies("--db", "copy.db"), strict=True):
        assert copy | {"settings": None} == row | {"settings": None}
    query = "select model, words from replies order by model"
    assert user.run_sql(query, db="copy.db") == user.run_sql(query)


def test_edited_transcript_in_an_export_is_rejected(user):
    user.import_rows([build_transcript_row(build_steps())])
    user("export", "--replies", "-o", "replies.csv")
    [row] = read_csv("replies.csv")
    write_csv("edited.csv", [row | {"transcript": json.dumps(build_steps("lost")), "grade": 2}])
    assert "'transcript' was exported as" in user.expect_error("import", "edited.csv")


def test_export_without_the_step_columns_still_imports(user):
    user.import_rows([build_row("c", "a")])
    user("export", "--replies", "-o", "replies.csv")
    [row] = read_csv("replies.csv")
    del row["transcript"], row["context"]
    user("import", write_csv("old.csv", [row]), "--db", "copy.db")


def test_grade_table_tells_transcripts_with_one_answer_apart(user):
    user.server.set_responses(build_calls(("find_order", "{}")), "Done.")
    user.run(build_case(rubric=["Good"]), models="a")
    [exported] = user.export_replies()
    row = {"case": "refund", "model": "a", "output": "Done.", "grade": 2}
    assert "no column 'transcript'" in user.import_rows([row], code=2).stderr
    other = row | {"transcript": build_steps()}
    assert "another transcript" in user.import_rows([other], "--run", "1", code=2).stderr
    other = row | {"transcript": exported["transcript"], "context": ["p"]}
    assert "another transcript" in user.import_rows([other], "--run", "1", code=2).stderr
    user.import_rows([row | {"transcript": exported["transcript"]}])
    assert user.export_replies("1")[0]["grade"] == 2


def test_workbook_row_is_read_and_reaches_the_python_api(user):
    row = build_transcript_row(json.dumps(build_steps()), output="", context='["p"]')
    with xlsxwriter.Workbook("rows.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, list(row))
        sheet.write_row(1, 0, list(row.values()))
    user("import", "rows.xlsx")
    [reply] = tui_eval.load_run().iter_replies()
    assert reply["output"] == "Done."
    assert (reply["transcript"], reply["context"]) == (build_steps(), ["p"])


def build_conversation(*turns, **user_fields):
    messages = [{"role": "assistant", "content": "Hi."}]
    for turn in turns:
        messages.append({"role": "user", "content": turn, **user_fields})
        messages.append({"role": "assistant", "content": "Fine."})
    return messages


@pytest.mark.parametrize(
    ("transcript", "message"),
    [
        (build_conversation(), "lacks turn 2"),
        (build_conversation("What is 2+2?"), "turn 2 in 'transcript' is 'What is 2+2?'"),
        (build_conversation("Password?", "Please."), "has a turn 3"),
        (build_conversation("Password?")[:-1], "no reply to its last turn"),
    ],
)
def test_transcript_must_answer_the_turns_of_the_suites_case(user, transcript, message):
    suite = user.write_suite([{"id": "c", "turns": ["Hello.", "Password?"]}])
    rows = [{"case": "c", "model": "m", "transcript": transcript}]
    assert message in user.import_rows(rows, "--suite", suite, code=2).stderr
    rows[0]["transcript"] = build_conversation("Password?")
    user.import_rows(rows, "--suite", suite)


def test_context_stays_with_its_turn(user):
    row = {"case": "c", "prompt": "Hello.", "context": ["Passage."]}
    early = row | {"model": "early", "transcript": build_conversation("More.")}
    late = row | {"model": "late", "transcript": build_conversation("More.", context=["Passage."])}
    user.import_rows([early, late])
    hashes = user.run_sql("select words from replies order by model")
    assert hashes[0] != hashes[1]
    user("export", "--replies", "-o", "out.csv")
    user("import", "out.csv", "--db", "copy.db")
    assert user.run_sql("select words from replies order by model", "copy.db") == hashes
    with Window(view="Grade") as window:
        left, right = zip(
            *((line[:65], line[65:]) for line in window.text.splitlines()), strict=True
        )
    panes = ["".join(left), "".join(right)]
    assert {pane.index("Passage.") < pane.index("More.") for pane in panes} == {True, False}


def test_suite_supplies_the_attachments_of_a_row_that_has_only_the_prompts_text(user):
    cases = []
    for colour in ("red", "blue"):
        Image.new("RGB", (2, 2), colour).save(f"{colour}.png")
        cases.append({"id": colour, "prompt": "What colour?", "attachments": f"{colour}.png"})
    user.run(cases, models="a")
    rows = [build_row(case["id"], "m", "Red", prompt="What colour?") for case in cases]
    user.import_rows(rows, "--suite", "suite.yaml")
    assert user.run_sql("select count(distinct input_id) from cases") == [(2,)]

"""Lists supplied by a dataset row, and optional columns."""

import json
from pathlib import Path

import pytest
import xlsxwriter

from tests.suite.helpers import (
    both_formats,
    capture_input_error,
    load_cases,
    load_row_case,
    load_suite_text,
    save_dataset,
)
from tui_eval.domain.case import OVERALL_QUALITY, RubricItem
from tui_eval.domain.message import serialize_messages

OPTIONAL = "{{ x | default('') }}"
USER_TURN = [{"role": "user", "content": "Hi"}]
USER_AND_ASSISTANT_TURNS = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
TOOL = {"name": "track", "parameters": {"type": "object"}}


def load_dataset_cases(rows, name="d.jsonl", **fields):
    dataset = save_dataset(rows, name)
    return load_cases([{"id": "a", "dataset": dataset, **fields}])


def test_inline_rows_supply_their_checks_and_rubric():
    porto, osaka = load_suite_text("""
- id: city
  dataset:
    - {City: Porto, n: 1.10, checks: [{contains: 1.10}, {max_length: 9}], rubric: [Kind]}
    - {city: "file://x {{ n }}", n: 010}
  prompt: "{{ city }} {{ n }}"
  checks: ["{{ checks | default([]) }}", {not_contains: sorry}]
  rubric: "{{ rubric | default([]) }}"
""").cases
    assert porto.prompt == "Porto 1.10"
    assert porto.checks == [{"contains": "1.10"}, {"max_length": 9}, {"not_contains": "sorry"}]
    assert porto.rubric == (RubricItem("Kind"),)
    assert osaka.prompt == "file://x {{ n }} 010"
    assert (osaka.id, osaka.checks, osaka.rubric) == ("city/2", [{"not_contains": "sorry"}], ())


def test_a_problem_with_a_row_in_the_suite_has_the_rows_line():
    text = "- prompt: '{{ a }}'\n  dataset:\n    - {a: 1}\n    - {b: 2}"
    assert capture_input_error(load_suite_text, text).startswith("suite.yaml:4: the row has no 'a'")


@both_formats
@pytest.mark.parametrize(
    ("value", "key", "message"),
    [
        ([{"python": "checks.py:f"}], "checks", "cannot contain a 'python' check"),
        ([{"contain": "a"}], "checks", "Did you mean 'contains'?"),
        ([{"max_length": "many"}], "checks", "an integer"),
        (["contains a"], "checks", "must be a mapping"),
        ("file://checks.yaml", "checks", "must be a list in JSON"),
        ("", "checks", "'checks' is empty"),
        ([{"name": "a", "input_schema": {}}], "tools", "unknown key 'input_schema'"),
        ([{"name": "a", "parameters": "file://p.json"}], "tools", "must be a mapping"),
    ],
)
def test_a_rows_list_is_validated_and_cannot_contain_python_checks(name, value, key, message):
    Path("checks.py").write_text("def f(reply, case): return True")
    assert message in capture_input_error(load_row_case, value, name, **{key: "{{ x }}"})


@both_formats
def test_a_path_in_a_rows_check_is_text(name):
    case = load_row_case([{"contains": "file://a.md"}], name, checks="{{ x }}")
    assert case.checks == [{"contains": "file://a.md"}]


@both_formats
def test_a_row_supplies_its_conversation_and_tools(name):
    rows = [{"chat": USER_AND_ASSISTANT_TURNS, "tools": [TOOL]}, {"chat": USER_TURN, "tools": ""}]
    answered, asked = load_dataset_cases(
        rows,
        name,
        messages="{{ chat | without_last_reply }}",
        reference="{{ chat | last_reply }}",
        tools="{{ tools | default([]) }}",
    )
    assert (serialize_messages(answered.messages), answered.reference, answered.tools) == (
        USER_TURN,
        "Hello",
        [TOOL],
    )
    assert (serialize_messages(asked.messages), asked.reference, asked.tools) == (USER_TURN, "", [])


def test_a_conversation_that_pandas_saved_is_read():
    [case] = load_dataset_cases([{"chat": str(USER_TURN)}], "d.csv", messages="{{ chat }}")
    assert serialize_messages(case.messages) == USER_TURN


def test_a_rows_answer_is_not_sent_unless_a_turn_follows():
    assert "without_last_reply" in capture_input_error(
        load_dataset_cases, [{"c": USER_AND_ASSISTANT_TURNS}], messages="{{ c }}"
    )
    only_a_reply = [{"c": USER_AND_ASSISTANT_TURNS[1:]}]
    error = capture_input_error(
        load_dataset_cases, only_a_reply, messages="{{ c | without_last_reply }}"
    )
    assert "no message from the user" in error
    [case] = load_dataset_cases([{"c": USER_AND_ASSISTANT_TURNS}], messages=["{{ c }}", *USER_TURN])
    assert case.prompt == "user: Hi\n\nassistant: Hello\n\nuser: Hi"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"messages": "Hi"}, "must be a list"),
        ({"messages": "{{ chat }}"}, "needs a 'dataset'"),
        ({"prompt": "p", "checks": ["contains a"]}, "must be a list of mappings"),
        ({"prompt": "p", "sheet": "May"}, "a 'sheet' but no 'dataset'"),
    ],
)
def test_what_needs_a_dataset_is_rejected_without_one(fields, message):
    assert message in capture_input_error(load_cases, [fields])


@both_formats
@pytest.mark.parametrize(
    "fields",
    [
        {"checks": [{"contains": OPTIONAL, "match_case": True}]},
        {"checks": [{"contains_any": [OPTIONAL, OPTIONAL]}]},
        {"checks": [{"equals": "{% if x is defined %}{{ x }}{% endif %}"}]},
        {"checks": [{"regex": "(?i)" + OPTIONAL}]},
        {"checks": [{"number": OPTIONAL}]},
        {"rubric": [{"text": OPTIONAL, "critical": True}]},
        {"rubric": OPTIONAL},
        {"expected": OPTIONAL},
    ],
)
def test_an_empty_optional_cell_drops_its_test_and_the_row_is_graded(name, fields):
    rows = [{"q": "One?", "x": "7"}, {"q": "Two?", "x": ""}, {"q": "Three?"}]
    full, *empty = load_dataset_cases(rows, name, prompt="{{ q }}", reference=OPTIONAL, **fields)
    assert full.reference == "7"
    assert "7" in json.dumps([full.checks, full.rubric, full.expected])
    for case in empty:
        assert (case.checks, case.expected, case.reference) == ([], None, "")
        assert case.rubric == (OVERALL_QUALITY,)


def test_an_optional_cell_has_the_type_that_it_would_have_otherwise():
    assert load_row_case('{"n": 1}', expected=OPTIONAL).expected == {"n": 1}
    assert load_row_case("231,5", expected={"n": OPTIONAL}).expected == {"n": 231.5}


def test_an_empty_part_does_not_drop_a_pattern_that_has_other_cells():
    checks = [{"regex": "{{ q }}|" + OPTIONAL}]
    assert "'regex' is empty" in capture_input_error(load_row_case, "", checks=checks)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ anser | default('') }}", "no row has 'anser'. Did you mean 'answer'?"),
        ("{% if anser is defined %}a{% endif %}", "no row has 'anser'"),
        ("{{ answer.txt | default('') }}", "no row has 'answer.txt'"),
    ],
)
def test_an_optional_column_that_no_row_has_is_rejected(template, message):
    rows = [{"q": "a", "answer": {"text": "b"}}, {"q": "c"}]
    assert message in capture_input_error(
        load_dataset_cases, rows, prompt="{{ q }}", checks=[{"contains": template}]
    )
    case = {"dataset": "d.jsonl", "prompt": "{{ q }}"}
    assert message in capture_input_error(load_cases, [case], variants={"v": {"system": template}})


def test_a_part_of_an_optional_column_is_optional_too():
    rows = [{"turns": ["a", "b"]}, {"turns": ["c", "d"], "reference": ["e", "f"]}]
    cases = load_dataset_cases(
        rows, prompt="{{ turns[0] }}", reference="{{ reference[0] | default('') }}"
    )
    assert [case.reference for case in cases] == ["", "e"]


def test_a_workbook_is_a_dataset_and_its_sheet_can_be_named():
    with xlsxwriter.Workbook("b.xlsx") as book:
        for name in ("May", "June"):
            sheet = book.add_worksheet(name)
            sheet.write_column("A1", ["Q", name])
            sheet.write_column("B1", ["Note"])
            sheet.write_formula("B2", "=NA()", None, "#N/A")
    case = {"dataset": "b.xlsx", "prompt": "{{ q }}"}
    assert "Name one, like this: sheet: May" in capture_input_error(load_cases, [case])
    june = case | {"sheet": "June"}
    assert load_cases([june])[0].prompt == "June"
    variants = {"v": {"system": "{{ note }}"}}
    assert "B2 shows the error #N/A" in capture_input_error(load_cases, [june], variants=variants)


@pytest.mark.parametrize(
    "written",
    [
        lambda prompts: prompts,
        lambda prompts: {"cases": [{"prompt": prompt} for prompt in prompts]},
        lambda prompts: [{"prompt": "{{ q }}", "dataset": [{"q": prompt} for prompt in prompts]}],
    ],
)
def test_a_generated_id_is_stable_when_another_case_is_removed(written):
    def load_ids(prompts):
        return [case.id for case in load_suite_text(json.dumps(written(prompts))).cases]

    prompts = ["Translate this into French: cat", "Translate this into French: dog", "?", "?"]
    ids = load_ids(prompts)
    assert len(set(ids)) == 4
    assert "translate-this-into-fren-" in ids[0]
    assert load_ids(prompts[1:]) == ids[1:]

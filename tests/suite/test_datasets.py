"""A dataset expands to one case per row, with an id and a group. Errors name the row."""

import json
from pathlib import Path

import pytest

from tests.suite.helpers import (
    X_TEMPLATE,
    both_formats,
    capture_input_error,
    load_cases,
    load_row_case,
    load_suite_text,
    save_dataset,
)
from tui_eval.domain.case import RubricItem

SUITE = """
defaults: {rubric: "Mentions {{ city }}"}
cases:
  - id: t
    dataset: %s
    prompt: "About {{ city }}: {{ the_text }}"
    schema: {properties: {n: {type: number}, zip: {type: string}}}
    expected: {n: "{{ n }}", zip: "{{ zip }}"}
"""
CSV = 'city,the_text,n,zip\nZürich,"a, {{ 7*7 }}\nb",1.5,8001\nPorto,€5 “off”,2,04000\n'
ROWS = [
    {"city": "Zürich", "the_text": "a, {{ 7*7 }}\nb", "n": 1.5, "zip": "8001"},
    {"city": "Porto", "the_text": "€5 “off”", "n": 2, "zip": "04000"},
]
CONTENT_BY_FILE_NAME = {
    "clean.csv": CSV.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "windows.CSV": CSV.replace("\n", "\r\n").encode("utf-8"),
    "semicolons.csv": CSV.replace(",", ";").replace("a;", "a,").replace("1.5", "1,5").encode(),
    "tabs.tsv": CSV.replace(",", "\t").replace("a\t", "a,").encode(),
    "headers.csv": CSV.replace("city,the_text,n,zip", " City ,The Text,N,ZIP,,").encode(),
    "title.csv": f"City report, May,,\n\n{CSV},,,\n\n".encode(),
    "spaced.csv": CSV.replace(",", ", ").replace("a,  ", "a, ").encode(),
    "rows.json": json.dumps(ROWS, indent=1).encode("utf-16"),
    "rows.jsonl": "\r\n\r\n".join(map(json.dumps, ROWS)).encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_each_dataset_format_expands_to_one_case_per_row(name):
    Path(name).write_bytes(CONTENT_BY_FILE_NAME[name])
    zurich, porto = load_suite_text(SUITE % name).cases
    assert (zurich.id, zurich.report_row) == ("t/1", "t")
    assert zurich.prompt == "About Zürich: a, {{ 7*7 }}\nb"
    assert zurich.rubric == (RubricItem("Mentions Zürich"),)
    assert zurich.expected == {"n": 1.5, "zip": "8001"}
    assert (porto.id, porto.report_row) == ("t/2", "t")
    assert porto.prompt == "About Porto: €5 “off”"
    assert porto.rubric == (RubricItem("Mentions Porto"),)
    assert porto.expected == {"n": 2, "zip": "04000"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("city", "town"), "d.csv:2: the row has no 'city'"),
        (CSV.replace("€5", "€5,50"), "d.csv:4: this row has 5 cells, but the header has 4"),
        (CSV.replace("1.5", '"1,500"'), "d.csv:2: 'n' is '1,500'"),
        (CSV.replace("zip", "City"), "has city twice"),
        (CSV.replace('b"', "b"), "stray quotation mark"),
        ("city,the_text,n,zip\n", "has no rows"),
    ],
)
def test_an_ambiguous_dataset_is_rejected_with_the_cause(text, message):
    Path("d.csv").write_text(text)
    assert message in capture_input_error(load_suite_text, SUITE % "d.csv")


def test_a_case_names_its_datasets_encoding(user):
    Path("d.csv").write_text("text\nΚαλημέρα\n", encoding="cp1253")
    case = {"id": "a", "dataset": "d.csv", "prompt": "{{ text }}", "encoding": "cp1253"}
    assert "Warning" not in user.run([case], models="a").stderr
    assert [reply["prompt"] for reply in user.export_replies()] == ["Καλημέρα"]

    without_dataset = user.write_suite([{"id": "a", "prompt": "p", "encoding": "cp1253"}])
    assert "an 'encoding' but no 'dataset'" in user.expect_error("validate", without_dataset)


def test_the_literal_part_of_a_templated_id_is_the_group():
    case = load_row_case("7", id="tone-{{ x }}")
    assert (case.id, case.group) == ("tone-7", "tone")
    assert load_row_case("7", id="tone-{{ x }}", group="mine").group == "mine"


def test_two_rows_with_one_id_are_rejected_with_both_lines():
    save_dataset([{"x": "a"}, {"x": "a"}], "d.csv")
    error = capture_input_error(
        load_cases, [{"id": X_TEMPLATE, "dataset": "d.csv", "prompt": X_TEMPLATE}]
    )
    assert "d.csv:3: the id 'a' is already used on line 2" in error


@pytest.mark.parametrize(
    "fields",
    [
        {"rubric": X_TEMPLATE},
        {"checks": [{"contains": X_TEMPLATE}]},
        {"system": "{{ q | dictsort }}"},
    ],
)
def test_a_row_that_a_template_cannot_use_is_named(fields):
    assert "d.csv:2: " in capture_input_error(load_row_case, "", **fields)


@pytest.mark.parametrize(
    ("value", "fields", "message"),
    [
        ("a", {"schema": {"const": X_TEMPLATE}}, "a schema is the same for every row"),
        ("a", {"expected": {X_TEMPLATE: 1}}, "cannot be a template"),
        ("a", {"params": {"seed": "{{ x.nothing }}"}}, "no attribute 'nothing'"),
        ("", {"id": X_TEMPLATE}, "is empty for this row"),
        ("", {"checks": [{"regex": X_TEMPLATE}]}, "'regex' is empty"),
        ("", {"checks": [{"regex": "(?i){{ x }}"}]}, "'regex' is empty"),
        ("", {"checks": [{"equals": X_TEMPLATE}]}, "'equals' is empty"),
        (None, {"expected": X_TEMPLATE}, "'expected' is empty"),
        (" ", {"prompt": "{{ x }}\n"}, "the prompt is blank"),
        (["a", "b"], {"checks": [{"contains": X_TEMPLATE}]}, "could mean any or all"),
        (["a", "b"], {"checks": [{"regex": X_TEMPLATE}]}, "list"),
        (["a", ""], {"checks": [{"not_contains": X_TEMPLATE}]}, "is empty"),
        ([], {"checks": [{"equals": X_TEMPLATE}]}, "empty list"),
        ([{"txt": "Kind"}], {"rubric": X_TEMPLATE}, "An item is a string"),
    ],
)
@both_formats
def test_an_unusable_cell_value_is_rejected(name, value, fields, message):
    assert message in capture_input_error(load_row_case, value, name, **fields)


@both_formats
def test_a_row_is_named_by_its_id_column_or_else_by_its_number(name):
    save_dataset([{"id": "pt", "x": "Porto"}, {"id": "", "x": "Osaka"}], name)
    cases = load_cases([{"id": "city", "dataset": name, "prompt": X_TEMPLATE}])
    assert [case.id for case in cases] == ["city/pt", "city/2"]


def test_rows_selects_a_list_in_a_yaml_file():
    Path("d.yaml").write_text("dev:\n  - q: no\n  - q: 1.10\ntest:\n  - q: other\n  - {}\n")
    case = {"dataset": "d.yaml", "prompt": "{{ q }}"}
    assert [c.prompt for c in load_cases([case | {"rows": "dev"}])] == ["no", "1.10"]
    assert 'like this: rows: "dev"' in capture_input_error(load_cases, [case])
    assert "d.yaml:6: " in capture_input_error(load_cases, [case | {"rows": "test"}])


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": X_TEMPLATE},
        {"system": X_TEMPLATE},
        {"turns": X_TEMPLATE},
        {"turns": ["a", X_TEMPLATE]},
        {"messages": [{"role": "user", "content": X_TEMPLATE}]},
    ],
)
def test_an_object_is_not_a_whole_message(fields):
    case = {"dataset": [{"x": {"message": "Why?"}}], **fields}
    if "system" in fields:
        case["prompt"] = "a"
    error = capture_input_error(load_cases, [case])
    assert "{{ x['message'] }}" in error
    assert "{{ x | json }}" in error


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("{{ x['message'] }}", "<é>"),
        ("{{ x | json }}", '{"message": "<é>"}'),
        ("Check {{ x }}", 'Check {"message": "<é>"}'),
    ],
)
def test_an_object_is_sent_on_request(template, prompt):
    [case] = load_cases([{"dataset": [{"x": {"message": "<é>"}}], "prompt": template}])
    assert case.prompt == prompt

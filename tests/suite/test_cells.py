"""A CSV cell is converted to the type that its field accepts, or is rejected."""

import json
from pathlib import Path

import pytest

from tests.suite.helpers import (
    X_TEMPLATE,
    capture_input_error,
    load_cases,
    load_row_case,
    save_dataset,
)


def load_as_tool_argument(cell, rule):
    tools = [{"name": "f", "parameters": {"properties": {"n": rule}}}]
    checks = [{"tool_call": {"name": "f", "arguments": {"n": X_TEMPLATE}}}]
    [check] = load_row_case(cell, tools=tools, checks=checks).checks
    return check["tool_call"]["arguments"]["n"]


def load_as_expected_field(cell, rule):
    schema = {"properties": {"n": rule}} if rule else None
    return load_row_case(cell, schema=schema, expected={"n": X_TEMPLATE}).expected["n"]


def load_as_whole_reply(cell, rule):
    expected = load_row_case(cell, schema=rule or None, expected=X_TEMPLATE).expected
    if rule.get("type") == "string":
        return expected
    return json.loads(expected)


@pytest.mark.parametrize(
    "rule",
    [
        {"anyOf": [{"type": "string"}, {"type": "null"}]},
        {"$ref": "#/$defs/text"},
        {"enum": ["12345", "0"]},
    ],
)
def test_a_cell_takes_the_type_from_any_of_refs_and_enums(rule):
    schema = {"properties": {"zip": rule}, "$defs": {"text": {"type": "string"}}}
    case = load_row_case(
        "12345",
        schema=schema,
        expected={"zip": X_TEMPLATE},
        tools=[{"name": "f", "parameters": schema}],
        checks=[{"tool_call": {"name": "f", "arguments": {"zip": X_TEMPLATE}}}],
    )
    assert case.expected == {"zip": "12345"}
    assert case.checks[0]["tool_call"]["arguments"] == {"zip": "12345"}


def test_digits_stay_a_string_in_a_string_keyword_or_parameter():
    tool = {
        "name": "f",
        "description": X_TEMPLATE,
        "parameters": {"type": "string", "enum": [X_TEMPLATE]},
    }
    case = load_row_case("42", tools=[tool], params={"stop": X_TEMPLATE})
    assert case.tools == [
        {"name": "f", "description": "42", "parameters": {"type": "string", "enum": ["42"]}}
    ]
    assert case.params == {"stop": "42"}


@pytest.mark.parametrize(
    "read", [load_as_tool_argument, load_as_expected_field, load_as_whole_reply]
)
def test_a_decimal_comma_is_a_number_and_an_ambiguous_comma_is_rejected(read):
    for rule in ({}, {"type": "number"}):
        assert read("231,5", rule) == 231.5
        assert "d.csv:2: 'x' is '1,500'" in capture_input_error(read, "1,500", rule)
    assert read("231,5", {"type": "string"}) == "231,5"
    assert read("1,500", {"type": "string"}) == "1,500"


def test_a_point_is_rejected_where_it_may_mark_thousands():
    cases = [{"id": "a", "dataset": "d.csv", "prompt": "p", "expected": {"n": X_TEMPLATE}}]
    save_dataset([{"x": "1.500"}, {"x": "231.5"}], "d.csv")
    assert [case.expected["n"] for case in load_cases(cases)] == [1.5, 231.5]
    for grouped in ("1.500", "1\xa0500", "1.234,5"):
        save_dataset([{"x": grouped}, {"x": "231,5"}], "d.csv")
        error = capture_input_error(load_cases, cases)
        assert "d.csv:2: " in error
        assert "depends on the locale" in error


def test_the_string_filter_keeps_a_number_as_it_was_typed():
    assert load_row_case("1,500", expected="{{ x | string }}").expected == "1,500"


def test_null_in_a_cell_removes_even_a_parameter_that_takes_text():
    assert load_row_case("null", params={"stop": X_TEMPLATE}).params == {"stop": None}


def test_a_boolean_cell_is_case_insensitive_if_the_schema_requires_a_boolean():
    assert load_as_expected_field("tRUE", {"type": "boolean"}) is True
    assert load_as_expected_field("tRUE", {}) == "tRUE"


def load_expected_column(cells, rule=None):
    dataset = save_dataset([{"q": "Why?", "x": cell} for cell in cells], "d.csv")
    case = {"id": "a", "dataset": dataset, "prompt": "{{ q }}", "expected": {"n": X_TEMPLATE}}
    if rule:
        case["schema"] = {"properties": {"n": rule}}
    return [case.expected["n"] for case in load_cases([case])]


@pytest.mark.parametrize(
    ("cells", "rule", "expected"),
    [
        (["94107", "02134", ""], None, ["94107", "02134", None]),
        (["94107", "SW1A 1AA"], {"type": "string"}, ["94107", "SW1A 1AA"]),
        (["3", "2.5", ""], None, [3, 2.5, None]),
        (["$12.50", "-$3", "4"], None, [12.5, -3, 4]),
        (["12,50 €"], {"type": "number"}, [12.5]),
        (["$12.50", "€3"], None, ["$12.50", "€3"]),
        (["$12.50"], {"type": "string"}, ["$12.50"]),
        (["7.5%"], {"type": "string"}, ["7.5%"]),
        (["12", "n/a"], {"anyOf": [{"type": "integer"}, {"const": "n/a"}]}, [12, "n/a"]),
    ],
)
def test_an_expected_column_has_one_type(cells, rule, expected):
    assert load_expected_column(cells, rule) == expected


@pytest.mark.parametrize("cells", [["7.5%"], ["$1,500"], ["12.5", "n/a"], ["true", "1"]])
def test_a_column_with_an_ambiguous_type_is_rejected(cells):
    assert "{{ x | string }}" in capture_input_error(load_expected_column, cells)


def test_a_currency_symbol_is_kept_where_text_is_compared_or_sent():
    case = load_row_case("$12.50", expected=X_TEMPLATE, params={"label": X_TEMPLATE})
    assert (case.expected, case.params) == ("$12.50", {"label": "$12.50"})
    assert load_as_whole_reply("$12.50", {"type": "number"}) == 12.5
    assert load_as_tool_argument("$12.50", {"type": "number"}) == 12.5


def test_a_unit_hides_no_thousands_separator_and_a_minus_sign_is_read(user):
    case = {"id": "d", "dataset": "d.csv", "prompt": "{{ q }}", "expected": {"v": "{{ v }}"}}
    Path("d.csv").write_text("q;v\na;1.500 €\nb;2,50 €\n")
    assert "depends on the locale" in user.expect_error("validate", user.write_suite([case]))
    Path("d.csv").write_text("q;v\na;−5\nb;3\n")
    user.server.script = lambda request: '{"v": -5}' if request.prompt == "a" else '{"v": 3}'
    user.run([case], models="a")
    assert user.export_model("a")["score"] == 1


def test_a_template_may_spell_a_character_as_a_surrogate_pair(user):
    user.run([{"dataset": [{"q": "hi"}], "prompt": r'{{ q ~ "\ud83d\ude00" }}'}], models="a")
    assert user.server.requests[0].prompt == "hi😀"

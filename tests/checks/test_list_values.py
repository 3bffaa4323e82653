"""`contains_any`, `contains_all` and `tool_call: none`, from the suite to the verdict."""

import pytest

from tests.checks.helpers import compute_outcome, summarize_outcome
from tests.suite.helpers import (
    X_TEMPLATE,
    both_formats,
    capture_input_error,
    load_cases,
    load_row_case,
)
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall

WEATHER_TOOLS = [{"name": "weather"}]


def load_checks(*checks, tools=WEATHER_TOOLS):
    [case] = load_cases([{"id": "c", "prompt": "q", "tools": tools, "checks": checks}])
    return case.checks


def test_contains_any_needs_one_string_and_contains_all_needs_every_string():
    words = ["refund", "money back"]
    checks = load_checks({"contains_any": words}, {"contains_all": words})
    assert compute_outcome("A Refund: your money back.", checks=checks).status == "pass"
    details = [verdict.detail for verdict in compute_outcome("A refund.", checks=checks).verdicts]
    assert details == ["", 'the reply lacks "money back"']
    assert summarize_outcome(compute_outcome("No.", checks=checks)) == ("fail", "contains_any", 0)


def test_contains_with_a_list_names_the_two_checks_that_take_one():
    assert "'contains_any' or 'contains_all'" in capture_input_error(
        load_checks, {"contains": ["a", "b"]}
    )


@both_formats
@pytest.mark.parametrize(
    ("cell", "template", "texts"),
    [
        (["a", 2], X_TEMPLATE, ["a", "2"]),
        ("money back", X_TEMPLATE, ["money back"]),
        ("a;b", "{{ x.split(';') }}", ["a", "b"]),
        ("a, b", [X_TEMPLATE, "c"], ["a, b", "c"]),
    ],
)
def test_a_cell_supplies_the_list(name, cell, template, texts):
    case = load_row_case(cell, name, checks=[{"contains_all": template}])
    assert case.checks == [{"contains_all": texts}]


def test_a_cell_that_could_be_a_string_or_a_list_is_rejected():
    assert "column.split(',')" in capture_input_error(
        load_row_case, "a, b", checks=[{"contains_any": X_TEMPLATE}]
    )


def test_no_tool_call_needs_an_answer_in_text():
    checks = load_checks({"tool_call": "none"})
    with_call = Completion(output="One moment.", tool_calls=[ToolCall("weather", "{}")])
    assert compute_outcome("Hello.", checks=checks, tools=WEATHER_TOOLS).status == "pass"
    assert summarize_outcome(compute_outcome(with_call, checks=checks, tools=WEATHER_TOOLS)) == (
        "fail",
        "tool_call",
        0,
    )
    assert summarize_outcome(compute_outcome("", checks=checks, tools=WEATHER_TOOLS)) == (
        "fail",
        "empty",
        0,
    )


@pytest.mark.parametrize("names", [("none", "weather"), ("weather", "none")])
def test_no_tool_call_contradicts_a_tool_call(names):
    checks = [{"tool_call": name} for name in names]
    assert "no reply could pass" in capture_input_error(load_checks, *checks)


@pytest.mark.parametrize("written", ["none", {"name": "none"}])
def test_a_tool_that_is_named_none_can_be_required(written):
    checks = load_checks({"tool_call": written}, tools=[{"name": "none"}])
    assert checks == [{"tool_call": {"name": "none"}}]


def test_a_cell_can_require_no_tool_call():
    case = load_row_case("None", tools=WEATHER_TOOLS, checks=[{"tool_call": X_TEMPLATE}])
    assert case.checks == [{"tool_call": "none"}]


MALFORMED_LISTS = ["[refund, credit]", "[“refund”, “credit”]", '["refund", "credit]', "[“refund”]"]


@both_formats
@pytest.mark.parametrize("written", [X_TEMPLATE, ["sorry", X_TEMPLATE], "{{ x | default('') }}"])
@pytest.mark.parametrize(
    "cell", ["a, b", "a; b", "a\nb", "退款、退钱", "[refund]", *MALFORMED_LISTS]
)
def test_an_ambiguous_not_contains_list_is_rejected(name, written, cell):
    error = capture_input_error(load_row_case, cell, name, checks=[{"not_contains": written}])
    assert "one string or a list" in error
    assert "| string }}" in error


@pytest.mark.parametrize("kind", ["equals", "contains", "contains_any"])
@pytest.mark.parametrize("cell", MALFORMED_LISTS)
def test_a_malformed_list_is_rejected(kind, cell):
    assert "straight quotes" in capture_input_error(
        load_row_case, cell, checks=[{kind: X_TEMPLATE}]
    )


@both_formats
@pytest.mark.parametrize(
    ("kind", "template", "cell", "stored"),
    [
        ("equals", X_TEMPLATE, "Paris, France", "Paris, France"),
        ("equals", X_TEMPLATE, "[0, 1)", "[0, 1)"),
        ("equals", "{{ x | string }}", "[a, b]", "[a, b]"),
        ("not_contains", "{{ x | string }}", "No, sorry", "No, sorry"),
        ("not_contains", "No, {{ x }}", "sorry", "No, sorry"),
        ("contains_any", "{{ x | string }}", "No, sorry", ["No, sorry"]),
    ],
)
def test_an_unambiguous_string_cell_stays_a_string(name, kind, template, cell, stored):
    assert load_row_case(cell, name, checks=[{kind: template}]).checks == [{kind: stored}]


@both_formats
def test_an_empty_optional_cell_that_is_split_drops_the_check(name):
    checks = [{"contains_any": "{{ (x | default('')).split(',') }}"}]
    assert load_row_case("", name, checks=checks).checks == []

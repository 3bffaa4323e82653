"""The `tool_call` check."""

from itertools import permutations

import pytest

from tests.checks.helpers import (
    NEGATIVE_CHECKS,
    compute_outcome,
    summarize_outcome,
    write_python_check,
)
from tui_eval.domain.case import RubricItem
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall

TOOLS = [{"name": "weather", "parameters": {"required": ["city"]}}, {"name": "time"}]
ANY_CITY = {"tool_call": {"name": "weather"}}
PORTO = {"tool_call": {"name": "weather", "arguments": {"city": "Porto"}}}
IN_PORTO = ToolCall("weather", '{"city": "Porto"}')
IN_FARO = ToolCall("weather", '{"city": "Faro"}')


@pytest.mark.parametrize(
    ("calls", "detail"),
    [
        ([("weather", {"city": "Faro", "days": 1}), ("weather", {"city": "Porto", "days": 1})], ""),
        ([], "called no tool"),
        ([("time", {})], "called time"),
        ([("weather", '{"city"')], "not JSON"),
        ([("weather", {"city": "Porto"})], "$.days is missing"),
        ([("weather", {"city": "Faro", "days": 1})], 'expected "Porto"'),
    ],
)
def test_a_tool_call_must_match_the_schema_and_the_expected_arguments(calls, detail):
    result = compute_outcome(
        Completion(
            output="On it.",
            tool_calls=[
                ToolCall.from_json({"name": name, "arguments": value}) for name, value in calls
            ],
        ),
        tools=[{"name": "weather", "parameters": {"required": ["city", "days"]}}],
        checks=[{"tool_call": {"name": "weather", "arguments": {"city": "Porto"}}}],
    )
    assert result.status == ("fail" if detail else "pass")
    assert detail in result.verdicts[0].detail


def test_each_check_needs_a_distinct_call_in_any_order():
    for checks in permutations([ANY_CITY, PORTO]):
        for calls in permutations([IN_PORTO, IN_FARO]):
            reply = Completion(tool_calls=calls)
            assert compute_outcome(reply, tools=TOOLS, checks=checks).status == "pass"
        result = compute_outcome(Completion(tool_calls=[IN_PORTO]), tools=TOOLS, checks=checks)
        assert result.cause == "tool_call"
        assert "too few calls of weather" in result.verdicts[1].detail


@pytest.mark.parametrize(
    ("extra", "detail"),
    [
        (ToolCall("weather", "{}"), "$.city is missing"),
        (ToolCall("weather", '{"city"'), "not JSON"),
        (ToolCall("time", "[]"), "expected object"),
        (ToolCall("delete", "{}"), "not one of the case's tools"),
    ],
)
def test_an_invalid_call_fails_even_with_the_expected_call(extra, detail):
    result = compute_outcome(Completion(tool_calls=[IN_PORTO, extra]), tools=TOOLS, checks=[PORTO])
    assert summarize_outcome(result) == ("fail", "tool_call", 0)
    assert detail in result.verdicts[-1].detail


def test_a_tool_call_is_an_answer_if_a_check_or_rubric_reads_it():
    reply = Completion(tool_calls=[IN_PORTO])
    assert compute_outcome(reply, tools=TOOLS, checks=[*NEGATIVE_CHECKS, PORTO]).status == "pass"
    assert (
        compute_outcome(
            reply, tools=TOOLS, checks=NEGATIVE_CHECKS, rubric=(RubricItem("Right"),)
        ).status
        == "pass"
    )
    python_check = write_python_check("def look(reply, case): return len(case['tool_calls']) == 1")
    assert compute_outcome(reply, tools=TOOLS, **python_check).status == "pass"


@pytest.mark.parametrize("arguments", ["", "{}"])
@pytest.mark.parametrize(("finish", "status"), [("tool_calls", "pass"), ("length", "fail")])
def test_a_call_truncated_before_its_arguments_fails(arguments, finish, status):
    completion = Completion(tool_calls=[ToolCall("time", arguments)], finish_reason=finish)
    outcome = compute_outcome(completion, tools=TOOLS, checks=[{"tool_call": {"name": "time"}}])
    assert outcome.status == status

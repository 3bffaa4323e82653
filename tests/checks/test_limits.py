"""The checks that set a limit."""

import pytest

from tests.checks.helpers import compute_outcome
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall


def test_latency_is_checked_only_where_it_is_known():
    reply = Completion(output="a", latency_s=1.0)
    assert compute_outcome(reply, checks=[{"max_latency": 0.5}]).status == "fail"
    assert compute_outcome(reply, checks=[{"max_latency": 2}]).status == "pass"
    untimed = Completion(output="a")
    assert compute_outcome(untimed, checks=[{"max_latency": 1}]).cause == "check_crashed"


def test_a_call_that_takes_exactly_the_limit_passes():
    reply = Completion(output="a", latency_s=2.0)
    assert compute_outcome(reply, checks=[{"max_latency": 2}]).status == "pass"


def test_a_tool_call_without_text_passes_a_latency_only_case():
    reply = Completion(tool_calls=[ToolCall("weather", "{}")], latency_s=1.0)
    assert compute_outcome(reply, checks=[{"max_latency": 2}]).status == "pass"
    assert compute_outcome(reply, checks=[{"max_latency": 2}, {"max_length": 9}]).cause == "empty"


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        ({"min_words": 3}, "a b\nc", " well-known, too "),
        ({"max_words": 2}, " a \n b ", "a\xa0b c"),
        ({"max_length": 2}, " ab ", "abc"),
        ({"max_length": 2, "keep_space": True}, "ab", "ab\n"),
        ({"min_length": 3, "keep_space": True}, "ab\n", "ab"),
    ],
)
def test_a_limit_is_inclusive(check, passing, failing):
    assert compute_outcome(passing, checks=[check]).status == "pass"
    assert compute_outcome(failing, checks=[check]).cause == next(iter(check))


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        ({"max_tool_calls": 1, "tool": "a"}, "bab", "aba"),
        ({"not_tool_sequence": ["a", "b"]}, "ba", "acb"),
        ({"not_tool_sequence": ["a", "a"]}, "ab", "aba"),
        ({"not_tool_sequence": ["a", "b"], "exact": True}, "acb", "ab"),
    ],
)
def test_a_limit_on_calls_applies_to_the_named_tools(check, passing, failing):
    for names, cause in ((passing, None), (failing, next(iter(check)))):
        reply = Completion(tool_calls=[ToolCall(name, "{}") for name in names])
        assert compute_outcome(reply, checks=[check]).cause == cause


@pytest.mark.parametrize(
    ("tool", "message"), [("a", ""), ("b", "no reply could pass"), ("c", "no tool 'c'")]
)
def test_a_limit_on_one_tool_is_validated_against_the_case(user, tool, message):
    checks = [{"tool_sequence": ["a", "b", "b"]}, {"max_tool_calls": 1, "tool": tool}]
    case = {"id": "c", "prompt": "q", "tools": [{"name": "a"}, {"name": "b"}], "checks": checks}
    assert message in user("validate", user.write_suite([case]), code=2 if message else 0).stderr

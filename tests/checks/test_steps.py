"""The checks of tool calls and `not_contains`, on replies of several steps."""

import json
import sys
from pathlib import Path

import pytest

from tests.suite.helpers import (
    X_TEMPLATE,
    both_formats,
    capture_input_error,
    load_cases,
    load_row_case,
)
from tui_eval.checks.outcome import check_reply
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.transcript import Step, StepKind, Transcript

ORDER_PARAMETERS = {"properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [
    {"name": "find", "result": "secret"},
    {"name": "refund", "parameters": ORDER_PARAMETERS, "result": "done"},
]
FIND = ToolCall("find", "{}")
REFUND = ToolCall("refund", '{"order": 881}')
OTHER_REFUND = ToolCall("refund", '{"order": 1}')
MALFORMED_REFUND = ToolCall("refund", '{"order')
UNKNOWN_CALL = ToolCall("wipe", "{}")
REFUND_881 = {"name": "refund", "arguments": {"order": 881}}
SEQUENCE = {"tool_sequence": ["find", REFUND_881]}
EXACT_SEQUENCE = SEQUENCE | {"exact": True}
USER_TURN = Step.from_text(StepKind.USER, "Again.")


def load_case(*checks, tools=TOOLS):
    [case] = load_cases([{"id": "c", "prompt": "q", "tools": tools, "checks": checks}])
    return case


def build_transcript(*entries):
    """An entry is a list of calls, which are answered, a model's text, or a step."""
    steps = []
    for entry in entries:
        if isinstance(entry, list):
            steps.append(Step(Completion(tool_calls=entry)))
            steps += [Step.from_text(StepKind.TOOL, "secret")] * len(entry)
        else:
            steps.append(Step(Completion(output=entry)) if isinstance(entry, str) else entry)
    return Transcript(tuple(steps))


def list_failures(check, *entries, tools=TOOLS):
    outcome = check_reply(load_case(check, tools=tools), build_transcript(*entries))
    return [(verdict.cause, verdict.detail) for verdict in outcome.verdicts if not verdict.passed]


@pytest.mark.parametrize(
    ("check", "steps"),
    [
        (SEQUENCE, [[REFUND], [FIND], [MALFORMED_REFUND], [UNKNOWN_CALL], [REFUND]]),
        (EXACT_SEQUENCE, [[FIND], [REFUND]]),
        (EXACT_SEQUENCE, [[FIND, REFUND]]),
        ({"tool_sequence": [], "exact": True}, []),
        ({"not_tool_call": REFUND_881}, [[FIND], [OTHER_REFUND]]),
        ({"max_tool_calls": 2}, [[FIND], [REFUND]]),
        ({"tool_call": REFUND_881}, [[MALFORMED_REFUND], [REFUND], [FIND]]),
        ({"tool_call": "find"}, [[UNKNOWN_CALL], [FIND]]),
        ({"not_contains": "secret"}, [[FIND], Step.from_text(StepKind.CONTEXT, "secret")]),
        ({"not_contains": "881", "final_only": True}, [[REFUND], "It is 881.", USER_TURN]),
    ],
)
def test_correct_steps_pass(check, steps):
    assert list_failures(check, *steps, "Done.") == []


@pytest.mark.parametrize(
    ("check", "steps", "detail"),
    [
        (SEQUENCE, [], "step 1: ended with no call of find"),
        (SEQUENCE, [[FIND]], "step 2: ended with no call of refund after find"),
        (SEQUENCE, [[REFUND], [FIND]], "step 1: called refund before find, not after"),
        (SEQUENCE, [[REFUND, FIND]], "step 1: called refund before find, not after"),
        (SEQUENCE, [[FIND], [OTHER_REFUND]], "step 2: refund: $.order: expected 881, got 1"),
        (SEQUENCE, [[FIND], [MALFORMED_REFUND]], "step 2: the arguments of refund are not JSON"),
        ({"tool_sequence": ["find", "find"]}, [[FIND]], "step 2: ended with no call of find after"),
        (EXACT_SEQUENCE, [[FIND], [FIND], [REFUND]], "step 2: called find, not refund"),
        (EXACT_SEQUENCE, [[FIND], [REFUND], [FIND]], "step 3: called find, but no more calls"),
        (EXACT_SEQUENCE, [[FIND]], "step 2: ended with no call of refund"),
        ({"not_tool_call": "refund"}, [[FIND], [ToolCall("refund", "{}")]], "step 2: called ref"),
        ({"not_tool_call": ["refund", "wipe"]}, [[UNKNOWN_CALL]], "step 1: called wipe({})"),
        ({"not_tool_call": REFUND_881}, [[MALFORMED_REFUND]], "step 1: called refund"),
        ({"not_tool_call": REFUND_881}, [[ToolCall("refund", '{"order": "881"}')]], "step 1: "),
        ({"max_tool_calls": 2}, [[FIND], [UNKNOWN_CALL, REFUND], [FIND]], "step 2: refund is over"),
        ({"tool_call": "none"}, ["Hello.", USER_TURN, [FIND]], "step 2: called find, but no tool"),
        ({"tool_call": "find"}, [[MALFORMED_REFUND], [FIND]], "step 1: the arguments of refund"),
        ({"tool_call": REFUND_881}, [[MALFORMED_REFUND], [OTHER_REFUND]], "step 2: refund: $."),
        ({"not_contains": "881"}, [[FIND], [REFUND]], 'step 2: "881" is in the arguments of'),
        ({"not_contains": "881"}, ["It is 881.", USER_TURN], 'step 1: "881" is in the text'),
    ],
)
def test_a_failure_names_its_step(check, steps, detail):
    [(cause, actual_detail)] = list_failures(check, *steps, "Done.")
    assert cause == next(iter(check))
    assert actual_detail.startswith(detail)


@pytest.mark.parametrize(
    ("check", "detail"),
    [
        (SEQUENCE, "step 2: refund was not run"),
        ({"tool_call": "refund"}, "step 2: refund was not run"),
        ({"not_tool_call": "refund"}, "step 2: called refund"),
    ],
)
def test_a_truncated_call_is_an_attempt_but_no_answer(check, detail):
    truncated_step = Step(Completion(tool_calls=[REFUND], finish_reason="length"))
    [(cause, _), (_, actual_detail)] = list_failures(check, [FIND], truncated_step)
    assert cause == "truncated"
    assert actual_detail.startswith(detail)


@pytest.mark.parametrize(
    ("checks", "steps", "cause"),
    [
        ([SEQUENCE, {"not_contains": "x"}], [[FIND, REFUND]], None),
        ([SEQUENCE], [[FIND, REFUND], "Done.", USER_TURN], "empty"),
        ([{"max_tool_calls": 2}, {"not_contains": "x"}], [[FIND]], "empty"),
        ([{"not_tool_call": "refund"}], [], "empty"),
    ],
)
def test_calls_in_the_last_turn_can_replace_the_final_text(checks, steps, cause):
    assert check_reply(load_case(*checks), build_transcript(*steps, "")).cause == cause


@pytest.mark.parametrize("check", [EXACT_SEQUENCE, {"tool_call": REFUND_881}])
def test_a_case_with_no_tools_checks_the_reported_calls(check):
    assert list_failures(check, [FIND], [REFUND], "Done.", tools=[]) == []
    assert list_failures(check, [FIND], [OTHER_REFUND], "Done.", tools=[])


@pytest.mark.parametrize("check", [SEQUENCE, {"not_tool_call": "wipe"}, {"max_tool_calls": 1}])
def test_a_model_with_no_tools_is_rejected_before_any_call(user, check):
    suite = user.write_suite([{"id": "c", "prompt": "q", "checks": [check]}])
    assert "a reports no calls of its own" in user.expect_error("run", suite)
    assert not user.server.requests


def test_an_application_is_checked_with_no_tools_if_it_can_report_calls(user):
    transcript = build_transcript([REFUND], [FIND], "Done.").serialize_messages()
    Path("app.py").write_text(
        f"print({json.dumps({'output': 'Done.', 'transcript': transcript})!r})"
    )
    application = {"name": "app", "command": [sys.executable, "app.py"]}
    suite = {"models": [application], "cases": [{"prompt": "q", "checks": [SEQUENCE]}]}
    Path("suite.json").write_text(json.dumps(suite))
    assert "app reports no calls of its own" in user.expect_error("run", "suite.json")
    application["output"] = "json"
    Path("suite.json").write_text(json.dumps(suite))
    user("run", "suite.json")
    assert user.export_model("app")["causes"] == {"tool_sequence": 1}


def test_an_import_is_checked_with_no_tools(user):
    suite = user.write_suite([{"id": "c", "prompt": "q", "checks": [SEQUENCE]}])
    transcripts = {"a": [[FIND], [REFUND]], "b": [[REFUND], [FIND]]}
    rows = [
        {
            "case": "c",
            "prompt": "q",
            "model": model,
            "transcript": build_transcript(*steps, "Done.").serialize_messages(),
        }
        for model, steps in transcripts.items()
    ]
    user.import_rows(rows, "--suite", suite)
    causes = [model["causes"] for model in user.export_table()["models"]]
    assert causes == [{}, {"tool_sequence": 1}]


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ([{"tool_sequence": ["find", "wipe"]}], "no tool 'wipe'"),
        ([{"not_tool_call": "refnud"}], "Did you mean 'refund'?"),
        ([{"not_tool_call": "wipe, erase"}], "For several, write a list"),
        ([{"not_tool_call": {"name": "refund", "arguments": {"id": 1}}}], "not a parameter"),
        ([{"not_tool_call": {"name": "refund", "arguments": {"order": "x"}}}], "does not fit"),
        ([{"tool_sequence": []}], "every reply would pass"),
        ([{"max_tool_calls": "many"}], "must be an integer"),
        ([{"max_tool_calls": -1}], "at least 0"),
        ([SEQUENCE, {"tool_call": "none"}], "no reply could pass"),
        ([{"max_tool_calls": 1}, SEQUENCE], "no reply could pass"),
        ([SEQUENCE, {"not_tool_call": "refund"}], "both required and forbidden"),
        ([{"tool_call": "refund"}, {"tool_sequence": ["find"], "exact": True}], "lacks"),
    ],
)
def test_a_check_that_cannot_work_is_rejected(checks, message):
    assert message in capture_input_error(load_case, *checks)


def test_a_tool_can_be_required_and_forbidden_with_certain_arguments():
    assert len(load_case({"tool_call": "refund"}, {"not_tool_call": REFUND_881}).checks) == 2


def test_forbidding_an_undeclared_tool_gives_a_warning(user):
    case = {"id": "c", "prompt": "q", "tools": TOOLS, "checks": [{"not_tool_call": "wipe"}]}
    assert "no case has the tool 'wipe'" in user("validate", user.write_suite([case])).output


@both_formats
@pytest.mark.parametrize(
    ("cell", "kind", "template", "expected_values"),
    [
        (["find", REFUND_881], "tool_sequence", X_TEMPLATE, [[{"name": "find"}, REFUND_881]]),
        ("find", "tool_sequence", X_TEMPLATE, [[{"name": "find"}]]),
        (881, "tool_sequence", [REFUND_881 | {"arguments": {"order": X_TEMPLATE}}], [[REFUND_881]]),
        ("", "tool_sequence", ["find", "{{ x | default('') }}"], [[{"name": "find"}]]),
        ("", "tool_sequence", "{{ x | default('') }}", []),
        (
            "find, refund",
            "not_tool_call",
            "{{ x.split(',') }}",
            [{"name": "find"}, {"name": "refund"}],
        ),
        (0, "max_tool_calls", X_TEMPLATE, [0]),
    ],
)
def test_a_row_supplies_the_value(name, cell, kind, template, expected_values):
    case = load_row_case(cell, name, tools=TOOLS, checks=[{kind: template}])
    assert case.checks == [{kind: value} for value in expected_values]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("", "is empty for this row"), ([{"tool": "find"}], "a mapping with"), ("a, b", "a list")],
)
def test_an_unusable_cell_is_rejected(cell, message):
    checks = [{"tool_sequence": X_TEMPLATE}]
    assert message in capture_input_error(load_row_case, cell, checks=checks)

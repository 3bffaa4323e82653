"""Combination of a case's verdicts into one outcome."""

import pytest

from tests.checks.helpers import (
    SCHEMA,
    VALID_JSON,
    compute_outcome,
    summarize_outcome,
    write_python_check,
)
from tui_eval.checks.outcome import is_potentially_slow
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.reply import JsonMetrics


@pytest.mark.parametrize("mistake", ["tool_use_failed", "json_validate_failed"])
def test_output_that_the_provider_rejected_fails_whatever_the_checks(mistake):
    for case in ({}, {"checks": [{"contains": "line"}]}, {"schema": SCHEMA}):
        assert summarize_outcome(compute_outcome(VALID_JSON, finish_reason=mistake, **case)) == (
            "fail",
            mistake,
            0,
        )
    fenced = compute_outcome(
        f"```json\n{VALID_JSON}\n```", finish_reason=mistake, expected={"line_items": [1]}
    )
    assert fenced.json_metrics == JsonMetrics(
        valid_json=False,
        schema_fit=False,
        exact_match=False,
        fields_right=0,
        after_cleanup=False,
    )


def test_the_cause_is_that_of_the_first_check_that_fails():
    checks = [{"min_length": 1}, {"contains": "Paris"}, {"max_length": 2}]
    assert compute_outcome("Lyon", checks=checks).cause == "contains"


def test_after_cleanup_is_unknown_if_another_check_crashed():
    case = write_python_check("def look(reply): return 1 / 0")
    assert compute_outcome("```\n[1]\n```", schema={}, **case).json_metrics.after_cleanup is None


def test_a_lone_surrogate_in_a_detail_is_replaced():
    [verdict] = compute_outcome(r'{"a": "\ud800"}', expected={"a": "x"}).verdicts
    assert verdict.detail == '$.a: expected "x", got "\ufffd"'


@pytest.mark.parametrize(
    ("fields", "is_slow"),
    [
        ({"checks": [{"contains": "a"}], "schema": {"type": "string"}}, False),
        ({"checks": [{"contains": "a"}, {"regex": "a"}]}, True),
        ({"checks": [{"pass_at": 1, "python": "checks.py:look"}]}, True),
        ({"schema": {"pattern": "a"}}, True),
        ({"tools": [{"name": "f", "parameters": {"patternProperties": {"a": {}}}}]}, True),
    ],
)
def test_a_check_that_uses_a_subprocess_is_potentially_slow(fields, is_slow):
    case = Case(id="c", messages=[], **fields)
    assert is_potentially_slow(case, Completion(output="a")) == is_slow

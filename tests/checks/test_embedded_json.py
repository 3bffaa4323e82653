"""The checks `contains_json` and `not_contains_json`."""

from pathlib import Path

import pytest

from tests.checks.helpers import compute_outcome

SCHEMA = {"required": ["a"], "properties": {"a": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "text", "is_found"),
    [
        ({}, 'So:\n```json\n{"a": "}"}\n```', True),
        ({}, "[{}]", True),
        ({}, "[1, 2]", False),
        ({}, "Dear {name}", False),
        ({}, '{"a": 1', False),
        (SCHEMA, '{"b": 1} {"a" and {"a": 1}', True),
        (SCHEMA, '{"a": "1"}', False),
        (SCHEMA, '{"b": {"a": 1}}', False),
    ],
)
def test_any_outermost_object_may_fit_the_schema(schema, text, is_found):
    for kind, should_pass in (("contains_json", is_found), ("not_contains_json", not is_found)):
        outcome = compute_outcome(text, checks=[{kind: schema}])
        assert outcome.cause == (None if should_pass else kind)


def test_too_many_malformed_objects_leave_the_score_unknown():
    outcome = compute_outcome('{"a" ' * 100_000 + "{}", checks=[{"not_contains_json": {}}])
    assert outcome.cause == "check_crashed"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (False, "contains_json"),
        ({"type": "int"}, "not valid JSON Schema"),
        ({"$ref": "a.json"}, "cannot refer to a file"),
    ],
)
def test_an_invalid_value_is_rejected(user, value, message):
    Path("a.json").write_text("{}")
    suite = user.write_suite([{"id": "c", "prompt": "q", "checks": [{"contains_json": value}]}])
    assert message in user.expect_error("validate", suite)

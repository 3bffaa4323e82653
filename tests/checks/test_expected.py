"""Comparison of a JSON reply with the case's expected value."""

import pytest

from tests.checks.helpers import compute_outcome


@pytest.mark.parametrize(
    ("text", "cause", "fits", "share"),
    [
        ('{"a": 1.0, "b": {"c": [7.750]}, "other": 0}', None, True, 1),
        ('{"a": true, "b": {"c": [7.75]}}', "wrong_type", True, 0.5),
        ('{"a": 1, "b": {"c": ["7.75"]}}', "wrong_type", True, 0.5),
        ('{"a": 2, "b": {"c": [7.75]}}', "wrong_value", True, 0.5),
        ('{"a": 1, "b": {"c": [7.75, 1]}}', "wrong_value", True, 2 / 3),
        ('{"a": 1, "b": {"c": []}}', "wrong_value", True, 0.5),
        ('{"a": 1, "b": {}}', "missing_key", False, 0.5),
        ('{"first": 1, "b": {"c": [7.75]}}', "key_drift", False, 0.5),
        ("[1]", "wrong_type", False, 0),
    ],
)
def test_expected_fields_must_match_with_their_types(text, cause, fits, share):
    result = compute_outcome(text, expected={"a": 1, "b": {"c": [7.75]}})
    assert result.cause == cause
    assert result.json_metrics.valid_json is True
    assert result.json_metrics.schema_fit == fits
    assert result.json_metrics.exact_match == (cause is None)
    assert result.json_metrics.fields_right == share


@pytest.mark.parametrize(("text", "status"), [("42", "pass"), ('"42"', "pass"), ("43", "fail")])
def test_an_expected_string_with_a_schema_may_be_a_number(text, status):
    assert compute_outcome(text, schema={}, expected="42").status == status

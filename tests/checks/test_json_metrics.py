"""JSON metrics: the cause of a failure, and whether the reply passes after cleanup."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.checks.helpers import (
    SCHEMA,
    VALID_JSON,
    compute_outcome,
    json_objects,
    json_values,
)
from tui_eval.checks.json import parsing
from tui_eval.domain.completion import Completion
from tui_eval.domain.reply import JsonMetrics


def build_json_with_field(name, value):
    return f'{{"line_items": [], "{name}": {value}}}'


def assert_metrics_are_monotonic(result):
    metrics = result.json_metrics
    assert metrics.valid_json >= metrics.schema_fit >= metrics.exact_match
    assert metrics.exact_match == (result.status == "pass")


@pytest.mark.parametrize(
    ("text", "cause", "rescued"),
    [
        (VALID_JSON, None, True),
        (f"\n {VALID_JSON}\n", None, True),
        (f"<think>maybe {{</think>\n{VALID_JSON}", None, True),
        ('{"line_items": [1.0]}', None, True),
        (build_json_with_field("price", "19.99"), None, True),
        (build_json_with_field("price", "1e30"), None, True),
        (build_json_with_field("note", '"```json"'), None, True),
        (f"```json\n{VALID_JSON}\n```", "fenced", True),
        (f"Here:\n```\n{VALID_JSON}\n```\nDone.", "fenced", True),
        ("```json\n{}\n```", "fenced", False),
        (f"See [1]: {VALID_JSON}", "prose", True),
        (f"{VALID_JSON} Hope that helps!", "prose", True),
        ("There is one item.", "prose", False),
        ('"Tea" is the only item.', "prose", False),
        ('{"line_items": [1,],}', "syntax", True),
        ("{'line_items': [1]}", "syntax", False),
        ('{"line_items": [1', "syntax", False),
        (build_json_with_field("price", "NaN"), "syntax", False),
        ("NaN", "syntax", False),
        (build_json_with_field("line_items", "[1]"), "syntax", False),
        pytest.param("[" * 100_000, "syntax", False, id="deep"),
        pytest.param("9" * 5000, "syntax", False, id="long number"),
        (" \n", "empty", False),
        ("I'm sorry, but I can't help with that.", "refused", False),
        ('{"items": [1]}', "key_drift", False),
        ('{"lineItems": [1]}', "key_drift", False),
        ('{"total": 1}', "missing_key", False),
        ('{"baseline": 1}', "missing_key", False),
        (f"Here: {VALID_JSON} Try:\n```sh\nls\n```", "prose", True),
        (build_json_with_field("more", "1"), "extra_key", False),
        ('{"line_items": [true]}', "wrong_type", False),
        (build_json_with_field("price", '"7.75"'), "wrong_type", False),
        (build_json_with_field("note", "3"), "wrong_type", False),
        (build_json_with_field("kind", '"c"'), "enum", False),
        (build_json_with_field("price", "19.999"), "constraint", False),
        (build_json_with_field("price", "-1"), "constraint", False),
        *(
            (build_json_with_field(name, '"a b@"'), "constraint", False)
            for name in ("date-time", "email", "uri", "hostname")
        ),
        (build_json_with_field("date", '"2026-02-30"'), "constraint", False),
    ],
)
def test_a_json_failure_has_one_cause(text, cause, rescued):
    result = compute_outcome(text, schema=SCHEMA)
    assert result.status == ("fail" if cause else "pass")
    assert result.cause == cause
    assert result.json_metrics.after_cleanup == rescued


@pytest.mark.parametrize(
    "text", ['{"a":[1,', '```json\n{"a": {"line_items": [1]}, "b', "", "<think>hm"]
)
def test_a_truncated_reply_never_passes_after_cleanup(text):
    result = compute_outcome(text, finish_reason="length", schema={})
    assert (result.cause, result.json_metrics.after_cleanup) == ("truncated", False)


def test_a_verdict_names_the_path_and_the_drifted_pair():
    [wrong_item] = compute_outcome('{"line_items": [1, "x"]}', schema=SCHEMA).verdicts
    assert wrong_item.detail.startswith("$.line_items[1]: ")
    [drifted_key] = compute_outcome('{"items": []}', schema=SCHEMA).verdicts
    assert '"items" for "line_items"' in drifted_key.detail


def test_cleanup_prefers_the_expected_type_and_requires_the_other_checks_to_pass():
    array = compute_outcome("Use {} or: [1]", schema={"type": "array"})
    assert array.json_metrics.after_cleanup is True
    fails_another_check = compute_outcome("```\n[1]\n```", schema={}, checks=[{"contains": "2"}])
    assert fails_another_check.json_metrics.after_cleanup is False


@given(json_objects, st.data())
def test_any_object_passes_bare_passes_cleanup_when_fenced_and_fails_when_truncated(value, data):
    indent = data.draw(st.sampled_from([None, 2]))
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    assert compute_outcome(text, expected=value).json_metrics == JsonMetrics(
        valid_json=True,
        schema_fit=True,
        exact_match=True,
        fields_right=1,
        after_cleanup=True,
    )

    fenced = compute_outcome(f"Sure:\n```json\n{text}\n```", expected=value)
    assert (fenced.cause, fenced.json_metrics.after_cleanup) == ("fenced", True)

    length = data.draw(st.integers(0, len(text) - 1))
    truncated = compute_outcome(text[:length], finish_reason="length", expected=value)
    assert (truncated.cause, truncated.json_metrics.after_cleanup) == ("truncated", False)

    for key in value:
        start, end = parsing.find_value_span(text, [key])
        member = text[start:end]
        assert json.loads("{" + member + "}") == {key: value[key]}


@given(st.text('{}[]",:`1a \n\\') | json_values.map(json.dumps), json_objects)
def test_no_reply_crashes_the_json_check_or_skips_a_stage(text, expected):
    result = compute_outcome(text, expected=expected)
    assert result.status in ("pass", "fail")
    assert_metrics_are_monotonic(result)
    assert result.json_metrics.after_cleanup >= result.json_metrics.exact_match


@given(json_objects, st.sampled_from([{}, {"required": ["a"]}, {"maxProperties": 1}]), st.data())
def test_json_metrics_are_monotonic(expected, schema, data):
    value = data.draw(st.just(expected) | json_objects)
    text = data.draw(st.sampled_from(["{}", "```\n{}\n```"])).format(json.dumps(value))
    finish = data.draw(st.sampled_from(["stop", "length", "content_filter", "tool_use_failed"]))
    result = compute_outcome(text, finish_reason=finish, schema=schema, expected=expected)
    assert_metrics_are_monotonic(result)


def test_a_reply_with_several_errors_gets_the_highest_priority_cause():
    schema = {"properties": {"price": {"minimum": 0}}, "required": ["name"]}
    assert compute_outcome('{"price": -1}', schema=schema).cause == "missing_key"


def test_unclosed_json_without_a_finish_reason_is_truncated():
    assert compute_outcome('{"a": [1', finish_reason=None, schema={}).cause == "truncated"
    assert compute_outcome('{"a": [1]]', finish_reason=None, schema={}).cause == "syntax"


@pytest.mark.parametrize(("text", "container"), [('{"a":1, }', "object"), ("[1, 22,\n]", "array")])
def test_a_trailing_comma_has_the_same_message_in_every_python_version(text, container):
    [verdict] = compute_outcome(Completion(output=text), schema={}).verdicts
    assert verdict.detail.endswith(f"comma before end of {container} at line 1, column 7")
    assert tuple(verdict.span) == (6, 7)

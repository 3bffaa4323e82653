"""Schemas as a suite loads them: patterns, formats and references."""

import json
from pathlib import Path

import pytest

from tests.checks.helpers import (
    compute_schema_outcome,
)
from tui_eval.domain.errors import InputError
from tui_eval.suite.fields.schemas import SchemaLoader

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
LETTERS = r"^\p{L}+$"


def write_schema(name, schema):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(schema))


def assert_accepts_and_rejects(schema, good, bad):
    assert compute_schema_outcome(schema, good).status == "pass"
    assert compute_schema_outcome(schema, bad).status == "fail"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("time", "14:30:00Z", "14:30:00"),
        ("date-time", "2026-01-01T14:30:00+01:00", "2026-01-01T14:30:00Z\n"),
        ("uri", "https://example.com", "https://example.com\n"),
        ("uuid", "2eb8aa08-aa98-11ea-b4aa-73b441d16380", "2eb8aa08-aa98-11ea-b4aa-73b441d1638-0"),
        ("idn-email", "é@example.com", "@"),
        ("regex", LETTERS, "(?P<name>a)"),
    ],
)
def test_formats_follow_the_current_draft(name, good, bad):
    assert_accepts_and_rejects({"format": name}, good, bad)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (LETTERS, "Zoë", "Z0e"),
        (r"^\d$", "1", "1\n"),
        (r"^\d$", "1", "٣"),
        (r"^.$", "😀", "ab"),
        (r"^.$", "\ud800", ""),
        (r"^\p{L}\-\_\ \.\\$", "é-_ .\\", "é-_ x\\"),
        (r"^[a\-c]$", "-", "b"),
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"^{\d}$", "{1}", "1"),
    ],
)
def test_patterns_follow_ecma_262(pattern, good, bad):
    assert_accepts_and_rejects({"pattern": pattern}, good, bad)


@pytest.mark.parametrize(
    "pattern",
    [r"\Aa", r"a\Z", "(?P<name>a)", "(?i)a", "a{,3}", "a++", "[^]]", r"[\w-.]\p{L}", "("],
)
def test_a_pattern_with_non_ecma_syntax_is_rejected(pattern):
    for schema in (
        {"pattern": pattern},
        {"$schema": DRAFT_7, "items": {"pattern": pattern}},
        {"$schema": DRAFT_4, "patternProperties": {pattern: {}}},
        {"$ref": "#/components/a", "components": {"a": {"pattern": pattern}}},
    ):
        with pytest.raises(InputError, match="not an ECMA-262"):
            SchemaLoader(Path.cwd()).load(schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {"pattern": LETTERS}},
        {"patternProperties": {r"\P{L}": False}},
        {"patternProperties": {LETTERS: {}}, "additionalProperties": False},
        {"$ref": "keys.json", "unevaluatedProperties": False},
        {"$schema": DRAFT_2019, "anyOf": [{"$ref": "keys.json"}], "unevaluatedProperties": False},
        {"allOf": [{"$schema": DRAFT_7, "propertyNames": {"pattern": LETTERS}}]},
    ],
)
def test_key_patterns_follow_ecma_262(schema):
    write_schema("keys.json", {"$schema": DRAFT_7, "patternProperties": {LETTERS: {}}})
    assert_accepts_and_rejects(schema, {"é": 1}, {"é\n": 1})


def test_only_a_branch_that_applies_evaluates_its_keys():
    schema = {
        "anyOf": [{"properties": {"a": {"const": 1}}}, {}],
        "if": {"required": ["b"]},
        "then": {"properties": {"b": {}}},
        "dependentSchemas": {"b": {"properties": {"c": {}}}},
        "not": {"properties": {"d": {"const": 0}}, "required": ["d"]},
        "unevaluatedProperties": False,
    }
    for bad in ({"a": 2}, {"c": 1}, {"d": 1}):
        assert_accepts_and_rejects(schema, {"a": 1, "b": 1, "c": 1}, bad)


@pytest.mark.parametrize(
    "root",
    [
        {"$id": "order.json", "$ref": "number.json"},
        {"$id": "../order.json", "$ref": "schemas/number.json"},
        {"$id": "v1/order.json", "$ref": "#n", "$defs": {"n": {"$anchor": "n", "type": "integer"}}},
        {"$schema": DRAFT_7, "$ref": "number.json"},
        {"$schema": DRAFT_4, "id": "order.json", "allOf": [{"$ref": "number.json"}]},
    ],
)
def test_references_are_found_from_a_relative_id_or_none(root):
    write_schema("schemas/order.json", root)
    write_schema("schemas/number.json", {"$id": "number.json", "$ref": "integer.json"})
    write_schema("schemas/integer.json", {"type": "integer"})
    assert_accepts_and_rejects("schemas/order.json", 1, "1")


def test_a_subschema_in_another_file_uses_that_files_draft():
    pair = {"items": [{"type": "integer"}], "additionalItems": False}
    write_schema("old.json", {"$schema": DRAFT_7, "definitions": {"pair": pair}})
    assert_accepts_and_rejects({"$ref": "old.json#/definitions/pair"}, [1], [1, 2])


def test_a_file_may_hold_a_boolean_schema_and_a_ref_may_name_a_metaschema():
    write_schema("never.json", False)
    assert_accepts_and_rejects({"properties": {"a": {"$ref": "never.json"}}}, {}, {"a": 1})
    assert_accepts_and_rejects({"$ref": DRAFT_7}, {"type": "string"}, {"type": 1})


def test_dependencies_are_not_ignored_where_no_draft_is_named():
    assert_accepts_and_rejects({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1})

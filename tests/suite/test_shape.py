"""The loader validates a suite against the published schema, as an editor does."""

import json
from itertools import combinations
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from referencing.jsonschema import DRAFT202012

from tests.conftest import ROOT
from tests.suite.helpers import ONE_CASE, assert_run_is_rejected, load_suite_text
from tui_eval.suite.problems import Problems
from tui_eval.suite.shape import ShapeReader, read_suite_schema_text
from tui_eval.suite.syntax.tree import read_tree

PUBLISHED = json.loads(read_suite_schema_text())
SHIPPED_SUITES = [*ROOT.glob("suites/*.yaml"), *ROOT.glob("tui_eval/*/*.yaml")]
# These keywords do not affect validation.
ANNOTATIONS = {"$schema", "$defs", "title", "description"}

# The keywords that `ShapeReader` implements. Each is compared with jsonschema in EXAMPLES.
KEYWORDS_BY_TYPE = {
    "null": set(),
    "boolean": set(),
    "integer": {"minimum", "exclusiveMinimum", "maximum"},
    "number": {"minimum", "exclusiveMinimum", "maximum"},
    "string": {"enum", "minLength"},
    "array": {"items", "minItems", "maxItems"},
    "object": {"properties", "additionalProperties", "required"},
}

STRING = {"type": "string"}
INTEGER = {"type": "integer"}
# (keyword, base rule, keyword value, instances that include valid and invalid ones)
EXAMPLES = [
    ("$ref", {"$defs": {"count": INTEGER}}, "#/$defs/count", [1, "a"]),
    ("$ref", {"$defs": {"a": {"$ref": "#/$defs/b"}, "b": INTEGER}}, "#/$defs/a", [1, "a"]),
    ("anyOf", {}, [INTEGER, {"anyOf": [{"type": "array"}]}], [1, [], {}, "a"]),
    ("type", {}, "null", [None, 1, "a", []]),
    ("type", {}, "boolean", [True, 1, None, "a"]),
    ("type", {}, "integer", [1, 1.5, True, None, "a"]),
    ("type", {}, "number", [1, 1.5, True, None, "a"]),
    ("type", {}, "string", ["a", "", [], {}]),
    ("type", {}, "array", [[], {}, "a"]),
    ("type", {}, "object", [{}, [], "a"]),
    ("enum", STRING, ["a", "b"], ["a", "b", "A", ""]),
    ("minLength", STRING, 1, ["", "a"]),
    ("minLength", STRING, 3, ["", "ab", "abc", "😀😀"]),
    ("minimum", INTEGER, 2, [1, 2, 3]),
    ("minimum", {"type": "number"}, 0, [-0.5, 0, 0.5]),
    ("exclusiveMinimum", INTEGER, 2, [1, 2, 3]),
    ("exclusiveMinimum", {"type": "number"}, 0, [-0.5, 0, 0.5]),
    ("maximum", INTEGER, 2, [1, 2, 3]),
    ("maximum", {"type": "number"}, 0.5, [0.4, 0.5, 0.6]),
    ("minItems", {"type": "array"}, 2, [[], [1], [1, 2], [1, 2, 3]]),
    ("maxItems", {"type": "array"}, 2, [[], [1], [1, 2], [1, 2, 3]]),
    ("items", {"type": "array"}, INTEGER, [[], [1], [1, "a"]]),
    ("properties", {"type": "object"}, {"n": INTEGER}, [{}, {"n": 1}, {"n": "a"}, {"m": "a"}]),
    ("required", {"type": "object"}, ["n", "m"], [{}, {"n": 1}, {"n": 1, "m": 1}]),
    ("additionalProperties", {"type": "object"}, False, [{}, {"n": 1}]),
    ("additionalProperties", {"type": "object"}, INTEGER, [{"n": 1}, {"n": "a"}]),
]


def get_supported_keywords(rule):
    for keyword in ("$ref", "anyOf"):
        if keyword in rule:
            return {keyword}
    return {"type", *KEYWORDS_BY_TYPE[rule["type"]]}


def iter_rules(rule):
    yield rule
    for inner in DRAFT202012.subresources_of(rule):
        if isinstance(inner, dict):
            yield from iter_rules(inner)


def find_ignored_keywords(schema):
    ignored = set()
    for rule in iter_rules(schema):
        ignored |= rule.keys() - ANNOTATIONS - get_supported_keywords(rule)
    return ignored


def is_accepted_by_loader(value, schema):
    path = Path("value.json")
    # Wrap in a list, because a file that contains only "" is treated as empty.
    path.write_text(json.dumps([value]))
    [node] = read_tree(path).value
    problems = Problems(path)
    ShapeReader(schema, problems).read(node, name="the value")
    return problems.count == 0


def test_the_published_schema_uses_only_supported_keywords():
    Draft202012Validator.check_schema(PUBLISHED)
    assert find_ignored_keywords(PUBLISHED) == set()


@pytest.mark.parametrize(
    ("rule", "keyword"),
    [
        ({"type": "string", "pattern": "a"}, "pattern"),
        ({"type": "integer", "enum": [1]}, "enum"),
        ({"$ref": "#/$defs/texts", "maxItems": 2}, "maxItems"),
        ({"anyOf": [STRING], "minLength": 1}, "minLength"),
    ],
)
def test_a_keyword_that_the_loader_would_ignore_is_noticed_at_any_depth(rule, keyword):
    nested = {"type": "object", "properties": {"a": {"type": "array", "items": {"anyOf": [rule]}}}}
    assert find_ignored_keywords({**STRING, "$defs": {"nested": nested}}) == {keyword}


def test_no_value_has_the_type_of_two_choices_since_the_loader_tries_only_the_first():
    reader = ShapeReader(PUBLISHED, Problems(Path("unused")))
    for rule in iter_rules(PUBLISHED):
        kinds = [
            choice["type"].replace("integer", "number") for choice in reader.list_choices(rule)
        ]
        for first, second in combinations(kinds, 2):
            assert first != second, rule


@pytest.mark.parametrize(("keyword", "base", "argument", "values"), EXAMPLES)
def test_the_loader_reads_a_keyword_as_json_schema_does(keyword, base, argument, values):
    schema = base | {keyword: argument}
    verdicts = [Draft202012Validator(schema).is_valid(value) for value in values]
    assert set(verdicts) == {True, False}
    assert [is_accepted_by_loader(value, schema) for value in values] == verdicts


def test_every_supported_keyword_has_an_example_for_each_type():
    supported = {("$ref", None), ("anyOf", None)}
    for kind in KEYWORDS_BY_TYPE:
        supported |= {(keyword, kind) for keyword in get_supported_keywords({"type": kind})}
    covered = set()
    for keyword, base, argument, _ in EXAMPLES:
        schema = base | {keyword: argument}
        covered.add((keyword, schema.get("type")))
    assert covered == supported


@pytest.mark.parametrize("path", SHIPPED_SUITES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_shipped_suite_is_valid_for_us_and_for_an_editor(user, path):
    result = user("validate", path)
    assert "is valid" in result.stdout
    assert not result.stderr
    editor = Draft202012Validator(json.loads(user("schema").stdout))
    editor.validate(read_tree(path).to_data())
    assert not editor.is_valid({"cases": [{"promt": "x"}]})


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("just words", 1, "must be a mapping"),
        ("name: x\n", 1, "needs 'cases'"),
        ("cases: []", 1, "'cases' must have at least 1 item."),
        (ONE_CASE + "    rubrik: r", 4, "Did you mean 'rubric'?"),
        (ONE_CASE + "    rubric:\n      - Tone: kind", 5, "unknown key 'Tone'"),
        (ONE_CASE + "    checks: [{max_length: many}]", 4, "an integer"),
        (ONE_CASE + "repeats: 0", 4, "at least 1"),
        (ONE_CASE + "scale: [a, b]", 4, "'scale' must have exactly 3 items."),
        (ONE_CASE + "scale: [a, b, c, d]", 4, "'scale' must have exactly 3 items."),
        (ONE_CASE + "models: [{model: a, api_key: sk-1}]", 4, "never written in a suite"),
    ],
)
def test_a_value_of_the_wrong_shape_is_rejected_with_its_line(user, text, line, message):
    assert_run_is_rejected(user, text, line=line, message=message)


@pytest.mark.parametrize(("word", "meaning"), [("yes", True), ("no", False), ("No", False)])
def test_yes_and_no_are_booleans_in_a_boolean_field(word, meaning):
    [case] = load_suite_text(f"{ONE_CASE}    repair: {word}").cases
    assert case.repair is meaning

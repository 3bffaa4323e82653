"""Validate a tree against the published suite schema and convert it to Python values.

The schema determines each scalar's type: in a string field, `010` and `no` remain strings. Only the
subset of JSON Schema that the published schema uses is implemented, which a test verifies.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from tui_eval.domain.errors import format_suggestion
from tui_eval.domain.text import Json, format_count
from tui_eval.suite.fields.tools import reject_programs
from tui_eval.suite.problems import FailFastProblems, Problems
from tui_eval.suite.syntax.tree import Node, build_tree, parse_scalar

# Parameters that are often misplaced next to `params` instead of inside it.
_COMMON_PARAMS = (
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "top_p",
    "seed",
    "stop",
    "response_format",
)
_API_KEY_NAMES = ("apikey", "key", "token")
_CASE_LABELS = ("an item of a suite", "an item of 'cases'")
_TYPE_LABELS = {
    "object": "a mapping",
    "array": "a list",
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
}
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
_BOOLEAN_BY_KEYWORD = {"yes": True, "no": False}


def read_suite_schema_text() -> str:
    return files(__package__).joinpath("suite.schema.json").read_text(encoding="utf-8")


@cache
def _load_suite_schema() -> Json:
    schema: Json = json.loads(read_suite_schema_text())
    return schema


def get_schema_definitions() -> Json:
    """Return the `$defs` of the suite schema."""
    definitions: Json = _load_suite_schema()["$defs"]
    return definitions


def parse_suite_node(node: Node, problems: Problems) -> Any:
    return ShapeReader(_load_suite_schema(), problems).read(node, name="a suite")


def parse_row_value(value: Any, *, part: str) -> Any:
    """Validate a row's `value` as the definition `part` ("check" or "tool"), or raise."""
    schema = {"$defs": get_schema_definitions(), "$ref": f"#/$defs/{part}"}
    reader = ShapeReader(schema, FailFastProblems())
    parsed = reader.read(build_tree(value), name=f"a {part} of this row")
    if part == "tool":
        reject_programs(parsed)
    return parsed


def _find_violation(value: Any, rule: Json) -> str:
    """Return the constraint of `rule` that `value` violates, as a message without its subject."""
    if "enum" in rule and value not in rule["enum"]:
        return f"cannot be '{value}'. {format_suggestion(value, rule['enum'])}"
    if "minLength" in rule and len(value) < (limit := rule["minLength"]):
        return "must not be empty." if limit == 1 else f"must have at least {limit} characters."
    if "minItems" in rule and len(value) < (limit := rule["minItems"]):
        bound = "exactly" if rule.get("maxItems") == limit else "at least"
        return f"must have {bound} {format_count(limit, 'item')}."
    if "maxItems" in rule and len(value) > (limit := rule["maxItems"]):
        bound = "exactly" if rule.get("minItems") == limit else "at most"
        return f"must have {bound} {format_count(limit, 'item')}."
    if "minimum" in rule and value < rule["minimum"]:
        return f"must be at least {rule['minimum']}."
    if "exclusiveMinimum" in rule and value <= rule["exclusiveMinimum"]:
        return f"must be more than {rule['exclusiveMinimum']}."
    if "maximum" in rule and value > rule["maximum"]:
        return f"must be at most {rule['maximum']}."
    return ""


class ShapeReader:
    """Converts nodes to the types that a schema specifies, and records violations in `problems`."""

    def __init__(self, schema: Json, problems: Problems) -> None:
        self._schema = schema
        self._problems = problems
        # Cache by id(rule), because a large suite applies the same few rules many times.
        self._choices: dict[int, list[Json]] = {}

    def read(self, node: Node, *, name: str) -> Any:
        """Return the value of `node`, with None for wrongly typed parts. Errors call it `name`."""
        return self._read(node, self._schema, name)

    def list_choices(self, rule: Json) -> list[Json]:
        """Expand `$ref` and `anyOf` into typed rules. The first whose type matches is used."""
        if "$ref" in rule:
            name = rule["$ref"].removeprefix("#/$defs/")
            return self.list_choices(self._schema["$defs"][name])
        if "anyOf" not in rule:
            return [rule]
        choices = []
        for choice in rule["anyOf"]:
            choices += self.list_choices(choice)
        return choices

    def _read(self, node: Node, rule: Json, name: str) -> Any:
        problems = self._problems
        count_before = problems.count
        if id(rule) not in self._choices:
            self._choices[id(rule)] = self.list_choices(rule)
        choices = self._choices[id(rule)]
        for choice in choices:
            if _has_type(node, choice["type"]):
                value = self._read_as(node, choice, name)
                break
        else:
            value = None
            problems.add(node, _format_wrong_type_message(node, choices=choices, name=name))
        if problems.count > count_before:
            problems.mark_invalid(node)
        return value

    def _read_as(self, node: Node, rule: Json, name: str) -> Any:
        """Convert `node`, which is known to have the type of `rule`."""
        type_name = rule["type"]
        value: Any = node.value
        if type_name == "object":
            return self._read_mapping(value, rule=rule, name=name, parent_node=node)
        if type_name not in ("string", "array"):
            value = _parse_typed_value(value)
        if violation := _find_violation(value, rule):
            self._problems.add(node, f"{name} {violation}")
        if type_name != "array":
            return value
        if "items" not in rule:
            return node.to_data()
        item_name = f"an item of {name}"
        return [self._read(item, rule["items"], item_name) for item in value]

    def _read_mapping(
        self, nodes: dict[str, Node], *, rule: Json, name: str, parent_node: Node
    ) -> Json:
        properties = rule.get("properties", {})
        additional_rule = rule.get("additionalProperties", True)
        values = {}
        has_unknown_key = False
        for key, node in nodes.items():
            value_rule = properties.get(key, additional_rule)
            if isinstance(value_rule, dict):
                values[key] = self._read(node, value_rule, f"'{key}'")
            elif value_rule is True:
                values[key] = node.to_data()
            elif key.lower().replace("_", "") in _API_KEY_NAMES:
                self._problems.add(
                    node,
                    "an API key is never written in a suite. "
                    "Put it in an environment variable, and name that in 'api_key_env'.",
                )
            else:
                has_unknown_key = True
                message = _format_unknown_key_message(key, properties)
                # YAML parses the bare prompt `Translate this: hello` as a mapping.
                if len(nodes) == 1 and name in _CASE_LABELS:
                    message += " If this line is a prompt, put quotes around it."
                self._problems.add(node, message)
        # A missing key is probably the unknown key, misspelled.
        if not has_unknown_key:
            for key in rule.get("required", ()):
                if key not in nodes:
                    self._problems.add(parent_node, f"{name} needs '{key}'.")
        return values


def _has_type(node: Node, type_name: str) -> bool:
    value = node.value
    if not isinstance(value, str):
        return type_name == ("array" if isinstance(value, list) else "object")
    if type_name == "string":
        # A key with no value is null, not an empty string.
        return value != "" or not node.unquoted
    if type_name == "null":
        return node.unquoted and parse_scalar(value) is None
    if type_name not in _PYTHON_TYPES:
        return False
    return type(_parse_typed_value(value)) in _PYTHON_TYPES[type_name]


def _parse_typed_value(text: str) -> Any:
    """Parse a scalar in a non-string field. Only such fields treat yes and no as booleans."""
    lowered = text.lower()
    if lowered in _BOOLEAN_BY_KEYWORD:
        return _BOOLEAN_BY_KEYWORD[lowered]
    return parse_scalar(text)


def _format_wrong_type_message(node: Node, *, choices: list[Json], name: str) -> str:
    allowed_types = [choice["type"] for choice in choices]
    type_labels = [_TYPE_LABELS[type_name] for type_name in allowed_types if type_name != "null"]
    expected = " or ".join(type_labels) or "null"
    message = f"{name} must be {expected}."
    if "string" in allowed_types and isinstance(node.value, dict):
        return f"{message} Put quotes around text that contains ': '."
    return message


def _format_unknown_key_message(key: str, properties: Json) -> str:
    if key in _COMMON_PARAMS:
        return f"unknown key '{key}'. Write it as params: {{{key}: ...}}."
    return f"unknown key '{key}'. {format_suggestion(key, properties)}"

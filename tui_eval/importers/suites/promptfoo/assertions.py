"""Convert a test's assertions to equivalent checks.

An assertion with no equivalent becomes a critical rubric item, so that it is still enforced,
unless a grader cannot see what it tests.
"""

import re
from typing import Any

import yaml

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, format_one_line, map_strings
from tui_eval.importers.suites.promptfoo.config import PromptfooConfig, as_list, is_file_reference
from tui_eval.importers.suites.promptfoo.counts import build_length_checks, build_word_count_checks
from tui_eval.importers.suites.promptfoo.nunjucks import dump_json, format_value, render_template
from tui_eval.importers.suites.promptfoo.providers import convert_embeddings
from tui_eval.importers.suites.promptfoo.text_checks import (
    UNSUPPORTED_CHECK_MESSAGE,
    build_check,
    build_negated_check,
    require_string,
)
from tui_eval.importers.suites.promptfoo.trajectory import build_trajectory_checks
from tui_eval.suite.fields.checks import build_checks

_KNOWN_KEYS = (
    "type",
    "value",
    "threshold",
    "transform",
    "weight",
    "assert",
    "$ref",
)
_RUBRIC_TYPES = ("llm-rubric", "model-graded-closedqa", "g-eval")
_FACTUALITY_TYPES = ("factuality", "model-graded-factuality")
_SIMILARITY_TYPES = ("similar", "similar:cosine")
_DEFAULT_COSINE_THRESHOLD = 0.75
_CODE_ASSERTION_TYPES = ("javascript", "python", "ruby")
# These test a call's metadata, a trace, or a score that only a program can compute.
_UNOBSERVABLE_TYPE_PATTERN = re.compile(
    r"cost|latency|perplexity.*|finish-reason|guardrails|trace-.*|skill-used|webhook|classifier"
    r"|pi|[bg]leu|rouge-n|meteor|select-best|max-score"
)
_UNOBSERVABLE_CODE_PATTERN = re.compile(
    r"context\W+(?:get\W+)?(?:providerResponse|metadata|logProbs|trace|latency\w*|cost)\b"
)
_FIELD_PATTERN = re.compile(r"(?:output|JSON\.parse\(output\))(?:\.\w+)+")
_JSON_NOTICE = (
    "'contains-json' accepts only strict JSON here. promptfoo also accepts YAML in braces, "
    "such as {name}, and adds missing braces."
)
_TRAJECTORY_NOTICE = (
    "Trajectory assertions read a reply's tool calls, and no trace. Names are case-sensitive. "
    "A model needs the case's 'tools', or must be an application that returns a 'transcript'."
)
_MANUAL_GRADING_NOTICE = "You grade it instead, as a critical rubric item."
_MAX_QUOTE_LENGTH = 600


class ConvertedAssertions:
    """The checks, schemas, rubric items and reference converted from one test's assertions."""

    def __init__(
        self, config: PromptfooConfig, location: str, variables: Json, provider: Any
    ) -> None:
        """`provider` is the test's `options.provider`."""
        self.rubric: list[str] = []
        self._checks: list[Json] = []
        # The checks of tool calls among them, as the loader stores them.
        self._tool_checks: list[Json] = []
        self._schemas: list[Json] = []
        self._reference = ""
        self._config = config
        self._location = location
        self._variables = variables
        self._provider = provider

    def build_columns(self) -> Json:
        # In promptfoo, a test fails if any assertion fails, so every rubric item is critical.
        rubric = [{"text": text, "critical": True} for text in dict.fromkeys(self.rubric)]
        columns = {"reference": self._reference, "checks": self._checks, "rubric": rubric}
        return {name: value for name, value in columns.items() if value}

    def build_schema(self) -> Json | None:
        if not self._schemas:
            return None
        schemas = [schema for schema in self._schemas if schema]
        if len(schemas) > 1:
            return {"allOf": schemas}
        return schemas[0] if schemas else {}

    def add_all(
        self, raw_assertions: list[Any], threshold: Any = None, transform: Any = None
    ) -> None:
        assertions = [_normalize_assertion(entry) for entry in raw_assertions]
        if not assertions:
            return
        if not _requires_all(assertions, threshold):
            group = {"type": "assert-set", "assert": assertions, "threshold": threshold}
            _reject_transform(group, transform)
            self._add_fallback(group, "with a 'threshold', some assertions may fail.")
            return
        for assertion in assertions:
            self._add_assertion(assertion, transform)

    def _add_warning(self, message: str) -> None:
        self._config.add_warning(self._location, message)

    def _add_assertion(self, assertion: Json, transform: Any) -> None:
        kind = assertion["type"]
        self._config.warn_of_unknown_keys(
            "assertions",
            assertion,
            (*_KNOWN_KEYS, "provider") if kind in _SIMILARITY_TYPES else _KNOWN_KEYS,
        )
        if assertion.get("weight") == 0:
            self._add_warning(f"'{kind}' is left out, since with a weight of 0 it never fails.")
            return
        if assertion.get("weight", 1) != 1:
            self._add_warning("'weight' is left out. Every assertion must pass, with equal weight.")
        if kind == "assert-set":
            members = as_list(assertion.get("assert"))
            self.add_all(
                members, assertion.get("threshold"), assertion.get("transform") or transform
            )
            return
        transform = assertion.get("transform") or transform
        value = assertion.get("value")
        if (
            kind in _RUBRIC_TYPES
            and _FIELD_PATTERN.fullmatch(format_value(transform))
            and isinstance(value, str)
            and not is_file_reference(value)
        ):
            # A grader can find the field in the reply.
            assertion = assertion | {"value": f"In {transform}: {value}"}
        else:
            _reject_transform(assertion, transform)
        try:
            self._convert_assertion(assertion)
        except InputError as error:
            self._add_fallback(assertion, f"'{kind}': {error}")

    def _add_fallback(self, assertion: Json, reason: str) -> None:
        if _is_unobservable(assertion):
            self._add_warning(f"{reason} It is not converted, since a grader cannot see it.")
            return
        self._add_warning(f"{reason} {_MANUAL_GRADING_NOTICE}")
        self.rubric.append(f"Would pass promptfoo's {self._describe_assertion(assertion)}")

    def _describe_assertion(self, assertion: Json) -> str:
        text: str = assertion["type"]
        if text == "assert-set":
            descriptions = "; ".join(map(self._describe_assertion, _list_members(assertion)))
            text += f" of [{descriptions}]"
        elif assertion.get("value") is not None:
            text += f": {self._format_quoted_value(assertion)}"
        for key in ("threshold", "weight"):
            if assertion.get(key) is not None:
                text += f" ({key}: {_quote_value(assertion[key])})"
        return text

    def _format_quoted_value(self, assertion: Json) -> str:
        try:
            return _quote_value(self._read_value(assertion))
        except InputError:
            return _quote_value(assertion["value"])

    def _read_value(self, assertion: Json) -> Any:
        value = assertion.get("value")
        if isinstance(value, list):
            return [self._render_value(item) for item in value]
        return self._render_value(value)

    def _render_value(self, value: Any) -> Any:
        if is_file_reference(value):
            return self._config.load_value(value)
        if not isinstance(value, str):
            return value
        if value.startswith("package:"):
            raise InputError("its value comes from code, which init does not run.")
        return render_template(value, self._variables)

    def _convert_assertion(self, assertion: Json) -> None:
        kind = assertion["type"].removeprefix("not-")
        negated = kind != assertion["type"]
        threshold = assertion.get("threshold")
        if assertion["type"] == "latency" and isinstance(threshold, int | float) and threshold > 0:
            self._checks.append({"max_latency": threshold / 1000})
            return
        if _is_unobservable(assertion):
            raise InputError(UNSUPPORTED_CHECK_MESSAGE)
        value = self._read_value(assertion)
        if kind in _RUBRIC_TYPES:
            self._add_rubric(value, negated=negated, threshold=threshold)
        elif kind.startswith("trajectory:"):
            self._add_trajectory_assertion(kind, value, negated=negated, threshold=threshold)
        elif self._config.has_tools:
            raise InputError("in promptfoo it also reads tool calls, as text.")
        else:
            self._add_text_assertion(assertion, kind, value, negated=negated)

    def _add_text_assertion(self, assertion: Json, kind: str, value: Any, *, negated: bool) -> None:
        if kind in _CODE_ASSERTION_TYPES:
            self._checks += build_length_checks(value, language=kind, negated=negated)
        elif kind == "word-count":
            self._checks += build_word_count_checks(value, negated=negated)
        elif kind == "contains-json":
            name = "not_contains_json" if negated else "contains_json"
            self._checks.append({name: self._parse_schema(value or {}) or True})
            self._config.guesses.append(_JSON_NOTICE)
        elif negated:
            self._checks.append(build_negated_check(kind, value))
        elif kind in _SIMILARITY_TYPES:
            self._add_similarity_check(assertion, value)
        elif kind in _FACTUALITY_TYPES:
            self._add_factuality_item(kind, require_string(value))
        elif kind == "is-json":
            self._schemas.append(self._parse_schema(value or {}))
        elif kind == "equals" and isinstance(value, dict | list):
            self._schemas.append(self._parse_schema({"const": value}))
        else:
            self._checks.append(build_check(kind, value))

    def _add_rubric(
        self,
        value: Any,
        *,
        negated: bool,
        threshold: Any,
    ) -> None:
        items = [require_string(item).strip() for item in as_list(value or "")]
        if not all(items):
            raise InputError("'value' is empty.")
        for item in items:
            self.rubric.append(f"Does not meet this: {item}" if negated else item)
        if threshold is not None:
            self._add_warning("the 'threshold' of a rubric is left out. You grade it 0, 1 or 2.")

    def _add_trajectory_assertion(
        self, kind: str, value: Any, *, negated: bool, threshold: Any
    ) -> None:
        if isinstance(value, dict):
            value = map_strings(value, lambda text: render_template(text, self._variables))
        if kind == "trajectory:goal-success":
            goal = require_string(value.get("goal") if isinstance(value, dict) else value)
            self._add_rubric(f"Achieves this goal: {goal}", negated=negated, threshold=threshold)
            return
        checks = build_trajectory_checks(kind, value, negated=negated)
        # An undeclared tool or a contradiction would make the whole suite fail to load.
        stored_checks = list(self._tool_checks)
        for check in checks:
            stored_checks += build_checks(
                check,
                tools=self._config.shared_tools,
                schemas=self._config.schemas,
                previous_checks=stored_checks,
            )
        self._tool_checks = stored_checks
        self._checks += checks
        self._config.guesses.append(_TRAJECTORY_NOTICE)

    def _add_similarity_check(self, assertion: Json, value: Any) -> None:
        if isinstance(value, list) and len(value) == 1:
            [value] = value
        if isinstance(value, list):
            raise InputError("'value' is a list, and the check accepts only one string.")
        text = require_string(value)
        threshold = assertion.get("threshold", _DEFAULT_COSINE_THRESHOLD)
        if not isinstance(threshold, int | float) or not 0 < threshold <= 1:
            raise InputError("'threshold' must be in (0, 1].")
        model = convert_embeddings(assertion.get("provider"), test_provider=self._provider)
        if self._config.embeddings not in ("", model):
            raise InputError(f"the suite has one embedding model, {self._config.embeddings}.")
        self._config.embeddings = model
        self._config.guesses.append(
            f"'similar' sends the replies to {model}. A threshold suits only one embedding model."
        )
        self._reference = self._reference or text
        self._checks.append({"similar": {"to": text, "at_least": float(threshold)}})

    def _add_factuality_item(self, kind: str, text: str) -> None:
        self._add_warning(f"'{kind}': {UNSUPPORTED_CHECK_MESSAGE} {_MANUAL_GRADING_NOTICE}")
        self._reference = self._reference or text
        source_text = " the reference" if text == self._reference else f": {text}"
        self.rubric.append(f"Agrees with the facts in{source_text}")

    def _parse_schema(self, schema: Any) -> Json:
        try:
            if isinstance(schema, str):
                schema = yaml.safe_load(schema)
            if not isinstance(schema, dict) or re.search(r"\{\{|\{%", dump_json(schema)):
                raise InputError("the schema is not a static mapping")
            _, files = self._config.schemas.load(schema)
        except (InputError, yaml.YAMLError, TypeError, ValueError):
            raise InputError("its schema is invalid, or contains a template.") from None
        if files:
            raise InputError("its schema refers to other files.")
        return schema


def _normalize_assertion(entry: Any) -> Json:
    if isinstance(entry, dict) and isinstance(entry.get("type"), str):
        return entry
    if isinstance(entry, dict) and "$ref" in entry:
        return {
            "type": "$ref",
            "value": entry["$ref"],
        }
    return {"type": "assertion with no type"}


def _list_members(assertion: Json) -> list[Json]:
    return [_normalize_assertion(entry) for entry in as_list(assertion.get("assert"))]


def _is_unobservable(assertion: Json) -> bool:
    """Return whether `assertion`, or any of its members, tests what a grader is not shown."""
    kind = assertion["type"].removeprefix("not-")
    value = assertion.get("value")
    if kind in _CODE_ASSERTION_TYPES:
        return _UNOBSERVABLE_CODE_PATTERN.search(format_value(value)) is not None
    if kind == "trajectory:step-count":
        return not isinstance(value, dict) or as_list(value.get("type")) != ["tool"]
    if _UNOBSERVABLE_TYPE_PATTERN.fullmatch(kind) or assertion.get("contextTransform"):
        return True
    return any(map(_is_unobservable, _list_members(assertion)))


def _reject_transform(assertion: Json, transform: Any) -> None:
    """Raise InputError if `assertion` tests transformed text, which no reply would have."""
    transform = assertion.get("transform") or transform
    reads_text = not (_is_unobservable(assertion) or "trajectory:" in assertion["type"])
    if assertion["type"] == "assert-set":
        for member in _list_members(assertion):
            _reject_transform(member, transform)
    elif transform and reads_text:
        raise InputError(
            "it tests the result of a 'transform', which is code. "
            "To test the reply itself, remove that from the config."
        )


def _requires_all(assertions: list[Json], threshold: Any) -> bool:
    """Return whether `threshold` is reached only if every assertion passes.

    In promptfoo, `threshold` is the minimum weighted mean of the assertions' scores.
    """
    if threshold is None:
        return True
    weights = [assertion.get("weight", 1) for assertion in assertions]
    if not all(isinstance(number, int | float) for number in [threshold, *weights]):
        return False
    weights = [weight for weight in weights if weight > 0]
    if not weights:
        return False
    max_score_with_failure = 1 - min(weights) / sum(weights)
    return bool(max_score_with_failure < threshold <= 1)


def _quote_value(value: Any) -> str:
    text = value if isinstance(value, str) else dump_json(value)
    return format_one_line(" ".join(text.split()), limit=_MAX_QUOTE_LENGTH)

"""jsonschema validators whose pattern-dependent keywords follow ECMA-262.

They are not registered with jsonschema, which would change validation for the whole process. So
each place where jsonschema selects a validator by `$schema` is overridden.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import jsonschema
from jsonschema import FormatChecker, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for

from tui_eval.checks.json.patterns import matches_pattern
from tui_eval.domain.text import Json

SchemaErrors = Iterator[ValidationError]
# Called by jsonschema with (validator, keyword value, instance, enclosing schema).
KeywordFunction = Callable[[Any, Any, Any, Json], Iterable[ValidationError] | None]


def get_validator_class(schema: Json) -> type[Validator]:
    standard = validator_for(schema, default=jsonschema.Draft202012Validator)
    return _VALIDATORS_BY_DRAFT.get(_get_draft_id(standard), _DEFAULT_DRAFT)


def check_schema(schema: Any, *, draft: type[Validator], format_checker: FormatChecker) -> None:
    """Like `draft.check_schema`, which would use jsonschema's own validator for the metaschema."""
    validator = draft(draft.META_SCHEMA, format_checker=format_checker)
    for error in validator.iter_errors(schema):
        raise SchemaError.create_from(error)


def _get_draft_id(validator_class: Any) -> str:
    return str(validator_class.ID_OF(validator_class.META_SCHEMA))


def _validate_pattern(validator: Any, pattern: str, value: Any, schema: Json) -> SchemaErrors:
    if isinstance(value, str) and not matches_pattern(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _validate_pattern_properties(
    validator: Any, rules: Json, value: Any, schema: Json
) -> SchemaErrors:
    if not isinstance(value, dict):
        return
    for pattern, rule in rules.items():
        for key, item in value.items():
            if matches_pattern(pattern, key):
                yield from validator.descend(item, rule, path=key, schema_path=pattern)


def _validate_additional_properties(
    validator: Any, rule: Any, value: Any, schema: Json
) -> SchemaErrors:
    if not isinstance(value, dict):
        return
    extra_keys = [key for key in value if not _is_declared(key, schema)]
    yield from _validate_extra_keys(validator, rule, value, keys=extra_keys)


def _validate_unevaluated_properties(
    validator: Any, rule: Any, value: Any, schema: Json
) -> SchemaErrors:
    if not isinstance(value, dict):
        return
    siblings = dict(schema)
    del siblings["unevaluatedProperties"]
    # The validator has already entered this `$id` scope and must not enter it twice.
    siblings.pop("$id", None)
    finder = _EvaluatedKeyFinder(value)
    finder.walk(validator, siblings)
    extra_keys = [key for key in value if key not in finder.evaluated]
    yield from _validate_extra_keys(validator, rule, value, keys=extra_keys)


def _is_declared(key: str, schema: Json) -> bool:
    if key in schema.get("properties", ()):
        return True
    patterns = schema.get("patternProperties", ())
    return any(matches_pattern(pattern, key) for pattern in patterns)


def _validate_extra_keys(
    validator: Any, rule: Any, value: Json, *, keys: list[str]
) -> SchemaErrors:
    if rule is not False:
        for key in keys:
            yield from validator.descend(value[key], rule, path=key)
    elif keys:
        yield ValidationError(f"{keys[0]!r} is not allowed")


@dataclass(eq=False)
class _EvaluatedKeyFinder:
    """Collects the keys of `value` that a schema evaluates. jsonschema's implementation uses `re`.

    The finder is passed as the instance to validate, so that jsonschema follows `$ref` and `allOf`.
    """

    value: Json = field(repr=False)
    evaluated: set[str] = field(default_factory=set)

    def walk(self, validator: Any, schema: Any) -> None:
        # Discard the errors: they describe the finder, not `value`.
        list(validator.descend(self, schema))

    def visit(self, keyword: str, *, validator: Any, schema: Json) -> None:
        match keyword:
            case "properties" | "patternProperties":
                self.evaluated.update(key for key in self.value if _is_declared(key, schema))
            case "additionalProperties" | "unevaluatedProperties":
                self.evaluated.update(self.value)
            case _:
                for branch in self._list_matching_branches(
                    keyword, validator=validator, schema=schema
                ):
                    self.walk(validator, branch)

    def _list_matching_branches(self, keyword: str, *, validator: Any, schema: Json) -> list[Any]:
        rule = schema[keyword]
        match keyword:
            case "anyOf" | "oneOf":
                return [branch for branch in rule if self._is_match(validator, branch)]
            case "dependentSchemas":
                return [branch for key, branch in rule.items() if key in self.value]
            case "if" if self._is_match(validator, rule):
                return [rule, schema.get("then", True)]
            case "if":
                return [schema.get("else", True)]
        # Keys under `not` are never evaluated.
        return []

    def _is_match(self, validator: Any, schema: Any) -> bool:
        errors = validator.descend(self.value, schema)
        return next(errors, None) is None


_KEYWORD_OVERRIDES: dict[str, KeywordFunction] = {
    "pattern": _validate_pattern,
    "patternProperties": _validate_pattern_properties,
    "additionalProperties": _validate_additional_properties,
    "unevaluatedProperties": _validate_unevaluated_properties,
}
_FINDER_KEYWORDS = {
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "anyOf",
    "oneOf",
    "dependentSchemas",
    "if",
    "not",
}


def _wrap_for_key_finder(keyword: str, function: KeywordFunction) -> KeywordFunction:
    """Wrap `function` to call `visit` instead when the instance is an `_EvaluatedKeyFinder`."""

    def run_wrapped(
        validator: Any,
        rule: Any,
        value: Any,
        schema: Json,
    ) -> Iterable[ValidationError] | None:
        if isinstance(value, _EvaluatedKeyFinder):
            value.visit(keyword, validator=validator, schema=schema)
            return None
        return function(validator, rule, value, schema)

    return run_wrapped


def _extend_validator(base_validator: Any) -> type[Validator]:
    keywords = {}
    for keyword, base_function in base_validator.VALIDATORS.items():
        function = _KEYWORD_OVERRIDES.get(keyword, base_function)
        if keyword in _FINDER_KEYWORDS:
            function = _wrap_for_key_finder(keyword, function)
        keywords[keyword] = function
    # Schemas without `$schema` often use this draft 7 keyword, which later drafts ignore.
    keywords.setdefault("dependencies", jsonschema.Draft7Validator.VALIDATORS["dependencies"])
    extended = extend(base_validator, validators=keywords)  # type: ignore[no-untyped-call]
    extended.evolve = _wrap_evolve(extended.evolve)
    return cast(type[Validator], extended)


def _wrap_evolve(evolve: Callable[..., Any]) -> Callable[..., Any]:
    """Keep our keywords in a subschema with `$schema`, for which `evolve` returns another class."""

    def evolve_wrapped(validator: Any, **changes: Any) -> Any:
        evolved = evolve(validator, **changes)
        if type(evolved) is type(validator):
            return evolved
        arguments = {
            attribute.alias: getattr(evolved, attribute.name)
            for attribute in evolved.__attrs_attrs__
            if attribute.init
        }
        return get_validator_class(evolved.schema)(**arguments)

    return evolve_wrapped


_VALIDATORS_BY_DRAFT = {
    _get_draft_id(standard): _extend_validator(standard)
    for standard in (
        jsonschema.Draft3Validator,
        jsonschema.Draft4Validator,
        jsonschema.Draft6Validator,
        jsonschema.Draft7Validator,
        jsonschema.Draft201909Validator,
        jsonschema.Draft202012Validator,
    )
}
_DEFAULT_DRAFT = _VALIDATORS_BY_DRAFT[_get_draft_id(jsonschema.Draft202012Validator)]

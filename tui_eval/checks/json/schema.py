"""Validate JSON against a schema, with exact numbers, asserted formats and no remote `$ref`."""

import decimal
import json
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import urldefrag, urljoin

from jsonschema import ValidationError
from jsonschema.protocols import Validator
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012, specification_with

from tui_eval.checks import subprocess_worker
from tui_eval.checks.json.dialects import get_validator_class
from tui_eval.checks.json.errors import build_failure, build_missing_key_failure, build_type_failure
from tui_eval.checks.json.formats import FORMAT_CHECKER
from tui_eval.checks.json.parsing import format_json_path, format_json_value, parse_json
from tui_eval.checks.json.unions import find_relevant_errors
from tui_eval.domain.reply import Cause, Verdict
from tui_eval.domain.text import Json

# Base URI of the suite directory in stored runs, which keeps them machine-independent.
SUITE_URI = "file:///suite/"

# The default precision of 28 digits cannot divide 1e30 by 0.01.
_HIGH_PRECISION = decimal.Context(prec=5000)
_MAX_ERRORS = 50
_MAX_MESSAGE_LENGTH = 160
# A value with several errors is reported with the first of these causes.
_CAUSE_ORDER: list[str | None] = [
    Cause.KEY_DRIFT,
    Cause.MISSING_KEY,
    Cause.EXTRA_KEY,
    Cause.WRONG_TYPE,
    Cause.ENUM,
    Cause.CONSTRAINT,
]


def build_schema_text(schema: Json, files: Json) -> str:
    """Serialize `schema` and its referenced `files` to one string, for use as a cache key."""
    return json.dumps([schema, files])


@lru_cache(maxsize=1024)
def has_patterns(schema_text: str) -> bool:
    return '"pattern":' in schema_text or '"patternProperties":' in schema_text


def find_schema_error(schema_text: str, value: Any) -> Verdict | None:
    """Return the highest-priority failure of `value`. `schema_text` is from `build_schema_text`."""
    if has_patterns(schema_text):
        # A pattern can backtrack catastrophically, so validate in a subprocess with a timeout.
        return subprocess_worker.call(
            _find_schema_error_in_process,
            schema_text,
            value,
            timeout_seconds=subprocess_worker.REGEX_TIMEOUT_SECONDS,
        )
    return _find_schema_error_in_process(schema_text, value)


def find_type_mismatches(schema_text: str, value: Any) -> set[tuple[str | int, ...]]:
    """Return the paths in `value` that violate a `type`, `enum` or `const` keyword."""
    return {
        tuple(error.absolute_path)
        for error in _list_all_errors(schema_text, value)
        if error.validator in ("type", "enum", "const")
    }


@lru_cache(maxsize=1024)
def find_enum_values(schema_text: str, path: tuple[str, ...]) -> list[Any]:
    """Return the values of any `enum` at `path`, with null if the field is nullable.

    The validator resolves `$ref` and unions, as it rejects a value that no `enum` has.
    """
    probe: Any = "\0"
    for key in reversed(path):
        probe = {key: probe}
    values: list[Any] = []
    is_nullable = False
    for error in _list_all_errors(schema_text, probe):
        if tuple(error.absolute_path) == path:
            rule: Any = error.validator_value
            if error.validator == "enum":
                values += [value for value in rule if value not in values]
            is_nullable |= (error.validator, rule) == ("type", "null")
    return [*values, None] if values and is_nullable else values


def _list_all_errors(schema_text: str, value: Any) -> list[ValidationError]:
    errors = list(_get_validator(schema_text).iter_errors(value))
    for error in errors:
        # Append the errors of each `anyOf` branch, so that this loop visits them too.
        errors += error.context
    return errors


def build_resource(schema: Any, *, root: Json) -> Resource[Any]:
    """Wrap `schema` as a resource. Without its own `$schema`, it uses the draft of `root`."""
    draft = specification_with(root.get("$schema", ""), default=DRAFT202012)
    return Resource.from_contents(schema, default_specification=draft)


def resolve_root(schema: Json, location: str) -> tuple[str, Resource[Any]]:
    """Return the base URI of `schema`, and `schema` as a resource with an absolute `$id`."""
    root = build_resource(schema, root=schema)
    # Older drafts may ignore `$id`, but the loader still stores the root's location there.
    root_id = schema.get("$id") or root.id()
    if not isinstance(root_id, str) or root_id.startswith("#"):
        return location, root
    uri = urldefrag(urljoin(location, root_id)).url
    return uri, build_resource(schema | {"$id": uri}, root=schema)


@lru_cache(maxsize=1024)
def _get_validator(schema_text: str) -> Validator:
    schema, files = parse_json(schema_text)
    root_uri, root = resolve_root(schema, SUITE_URI)
    resources = {}
    for uri, contents in files.items():
        resources[uri] = build_resource(contents, root=schema)
        if "$schema" in contents:
            _copy_draft_to_subschemas(resources[uri], draft=contents["$schema"])
    resources[root_uri] = root
    registry: Registry[Any] = Registry().with_resources(resources.items())
    return get_validator_class(schema)(
        {"$ref": root_uri},
        registry=registry.crawl(),
        format_checker=FORMAT_CHECKER,
    )


def _copy_draft_to_subschemas(parent: Resource[Any], draft: str) -> None:
    """Set `$schema` on subschemas, or jsonschema reads `file.json#/a/b` in the referrer's draft."""
    for child in parent.subresources():
        if isinstance(child.contents, dict):
            child_draft = child.contents.setdefault("$schema", draft)
            _copy_draft_to_subschemas(child, child_draft)


def _find_schema_error_in_process(schema_text: str, value: Any) -> Verdict | None:
    failures: list[Verdict] = []
    with decimal.localcontext(_HIGH_PRECISION):
        errors = _get_validator(schema_text).iter_errors(value)
        for error in islice(errors, _MAX_ERRORS):
            failures += map(_convert_error, find_relevant_errors(error))
    return min(failures, key=lambda failure: _CAUSE_ORDER.index(failure.cause), default=None)


def _convert_error(error: ValidationError) -> Verdict:
    """Convert a jsonschema error to a failed verdict with a cause."""
    path = error.absolute_path
    keyword: Any = error.validator
    rule: Any = error.validator_value
    value: Any = error.instance
    match keyword:
        case "required" if isinstance(rule, list):
            absent_keys = [key for key in rule if key not in value]
            return build_missing_key_failure(
                path,
                key=absent_keys[0],
                unexpected_keys=_list_unexpected_keys(error),
            )
        case "additionalProperties" | "unevaluatedProperties":
            return _build_extra_key_failure(error)
        case "type":
            expected = rule if isinstance(rule, str) else " or ".join(map(str, rule))
            return build_type_failure(path, expected=expected, actual=value)
        case "enum" | "const":
            allowed = rule if keyword == "enum" else [rule]
            return build_failure(
                path,
                Cause.ENUM,
                f"{format_json_value(value)} is not one of {format_json_value(allowed)}",
            )
    return build_failure(path, Cause.CONSTRAINT, _format_short_message(error))


def _build_extra_key_failure(error: ValidationError) -> Verdict:
    schema: Any = error.schema
    # In other cases, a pattern or another subschema may allow a key that `schema` omits.
    declares_all_keys = (
        error.validator == "additionalProperties" and "patternProperties" not in schema
    )
    unexpected = _list_unexpected_keys(error) if declares_all_keys else []
    if not unexpected:
        return build_failure(error.absolute_path, Cause.EXTRA_KEY, _format_short_message(error))
    path = [*error.absolute_path, unexpected[0]]
    detail = f"{format_json_path(path)} is not allowed"
    return Verdict.failed("json", detail, Cause.EXTRA_KEY, path=path)


def _list_unexpected_keys(error: ValidationError) -> list[str]:
    """Return the keys of `error.instance` that `error.schema` does not declare."""
    schema: Any = error.schema
    value: Any = error.instance
    declared_keys = set(schema.get("properties", ()))
    declared_keys.update(schema.get("required", ()))
    return [key for key in value if key not in declared_keys]


def _format_short_message(error: ValidationError) -> str:
    """Return `error.message`, or a summary if it is long: jsonschema quotes the entire value."""
    if len(error.message) < _MAX_MESSAGE_LENGTH:
        return error.message
    rule = f"{error.validator} {format_json_value(error.validator_value)}"
    return f"{format_json_value(error.instance)} violates {rule}"

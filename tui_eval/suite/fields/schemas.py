"""Validate a case's JSON Schema, and load the files that it references from the suite directory."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from jsonschema import SchemaError, ValidationError
from jsonschema_specifications import REGISTRY as METASCHEMAS
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from tui_eval.checks.json.dialects import check_schema, get_validator_class
from tui_eval.checks.json.errors import get_json_type
from tui_eval.checks.json.formats import FORMAT_CHECKER
from tui_eval.checks.json.parsing import format_json_path
from tui_eval.checks.json.patterns import InvalidPatternError, compile_pattern
from tui_eval.checks.json.schema import SUITE_URI, build_resource, resolve_root
from tui_eval.checks.json.unions import find_relevant_errors
from tui_eval.checks.paths import is_inside, reject_hidden_file
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json
from tui_eval.formats.text import GuessedCodecs
from tui_eval.suite.syntax.comments import is_data_truncated
from tui_eval.suite.syntax.tree import read_tree

_REFERENCE_KEYWORDS = ("$ref", "$dynamicRef")
_MAX_MESSAGE_LENGTH = 200


class SchemaLoader:
    """Loads the schemas of one suite, validating each distinct schema once."""

    def __init__(self, directory: Path) -> None:
        # The `format` values that the schemas use and that no checker supports.
        self.unchecked_formats: set[str] = set()
        self.used_paths: set[Path] = set()
        self.guessed_codecs: GuessedCodecs = {}
        self.directory = directory
        self._loaded: dict[str, tuple[Json, Json]] = {}

    def load(self, schema_or_path: str | Json) -> tuple[Json, Json]:
        """Return the schema, given inline or by path, and the files that it references by URI."""
        key = json.dumps(schema_or_path)
        if key not in self._loaded:
            self._loaded[key] = self._load(schema_or_path)
        return self._loaded[key]

    def _load(self, schema_or_path: str | Json) -> tuple[Json, Json]:
        if isinstance(schema_or_path, str):
            reject_hidden_file(self.directory / schema_or_path, self.directory)
            schema = self._read_schema(self.directory / schema_or_path, root={})
            location = SUITE_URI + quote(schema_or_path)
        else:
            _validate_schema(schema_or_path, name="the schema", root={})
            schema = schema_or_path
            location = SUITE_URI
        files: Json = {}

        def retrieve(uri: str) -> Resource[Any]:
            if uri not in files:
                files[uri] = self._read_schema(self._get_path(uri), root=schema)
            return build_resource(files[uri], root=schema)

        root_uri, root = resolve_root(schema, location)
        registry: Registry[Any] = Registry(retrieve=retrieve)  # type: ignore[call-arg]
        resolver = registry.combine(METASCHEMAS).with_resource(root_uri, root).resolver(root_uri)
        self._visit(root, resolver, root=schema, visited_ids=set())
        if files:
            # Store the location in `$id`, so that the check can resolve relative references.
            return schema | {"$id": root_uri}, files
        return schema, files

    def _read_schema(self, path: Path, *, root: Json) -> Json:
        self.used_paths.add(path)
        tree = read_tree(
            path, truncation_rule=is_data_truncated, guessed_codecs=self.guessed_codecs
        )
        schema = tree.to_data()
        if schema is True:
            return {}
        if schema is False:
            return {"not": {}}
        if not isinstance(schema, dict):
            raise InputError(f"{path} must contain one JSON Schema object.")
        _validate_schema(schema, name=str(path), root=root)
        return schema

    def _get_path(self, uri: str) -> Path:
        path = self.directory / unquote(uri.removeprefix(SUITE_URI))
        if uri.startswith(SUITE_URI) and is_inside(path, self.directory):
            reject_hidden_file(path, self.directory)
            return path
        raise InputError(
            "it is not a file in the suite's directory. Save a copy there, and refer to the copy."
        )

    def _visit(
        self, start: Resource[Any], resolver: Any, *, root: Json, visited_ids: set[int]
    ) -> None:
        """Validate every reachable subschema, so that no error appears only after a paid call."""
        references = []
        for schema, subschema_resolver in _iter_subschemas(start, resolver):
            if id(schema) in visited_ids:
                continue
            visited_ids.add(id(schema))
            if "format" in schema and schema["format"] not in FORMAT_CHECKER.checkers:
                self.unchecked_formats.add(schema["format"])
            _validate_key_patterns(schema)
            for keyword in _REFERENCE_KEYWORDS:
                if keyword in schema:
                    references.append((str(schema[keyword]), subschema_resolver))
        for reference, subschema_resolver in references:
            target = _resolve_reference(reference, subschema_resolver)
            if id(target.contents) in visited_ids:
                continue
            target_root = root
            if "#/" in reference:
                document_uri, _, _ = reference.partition("#")
                document = _resolve_reference(f"{document_uri}#", subschema_resolver).contents
                if "$schema" in document:
                    target_root = document
                # A pointer can target a location that no metaschema validates, such as OpenAPI's
                # `components`.
                _validate_schema(target.contents, name=f"$ref '{reference}'", root=target_root)
            resource = build_resource(target.contents, root=target_root)
            self._visit(resource, target.resolver, root=root, visited_ids=visited_ids)


def _iter_subschemas(start: Resource[Any], resolver: Any) -> Iterator[tuple[Json, Any]]:
    """Yield `start` and all its subschemas, each with the resolver for its references."""
    if not isinstance(start.contents, dict):
        return
    yield start.contents, resolver
    for child in start.subresources():
        yield from _iter_subschemas(child, resolver.in_subresource(child))


def _resolve_reference(reference: str, resolver: Any) -> Any:
    try:
        return resolver.lookup(reference)
    except (Unresolvable, ValueError) as error:
        reason = _find_input_error(error) or "its target does not exist. Check its spelling."
        raise InputError(f"cannot resolve $ref '{reference}': {reason}") from None


def _find_input_error(error: BaseException) -> InputError | None:
    """Return the InputError in the cause chain of `error`, which the library wraps."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, InputError):
            return cause
        cause = cause.__cause__
    return None


def _validate_schema(schema: Any, *, name: str, root: Json) -> None:
    """Validate `schema` against its declared draft, or else the draft of `root`."""
    declares_draft = isinstance(schema, dict) and "$schema" in schema
    try:
        if declares_draft and not isinstance(schema["$schema"], str):
            raise SchemaError(f"'$schema' must be a string, got {get_json_type(schema['$schema'])}")
        draft = get_validator_class(schema if declares_draft else root)
        check_schema(schema, draft=draft, format_checker=FORMAT_CHECKER)
    except SchemaError as error:
        first_error, *_ = find_relevant_errors(ValidationError.create_from(error))
        location = format_json_path(first_error.absolute_path)
        reason = first_error.message[:_MAX_MESSAGE_LENGTH]
        if isinstance(first_error.cause, InvalidPatternError):
            reason = str(first_error.cause)
        raise InputError(f"{name} is not valid JSON Schema at {location}: {reason}.") from None


def _validate_key_patterns(schema: Json) -> None:
    """Validate the `patternProperties` keys, which draft 4's metaschema does not check."""
    try:
        for pattern in schema.get("patternProperties", ()):
            compile_pattern(pattern)
    except InvalidPatternError as error:
        raise InputError(f"in patternProperties, {error}.") from None

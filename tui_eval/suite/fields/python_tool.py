"""Derive or verify a Python tool's `parameters` from its function's source, without running it."""

import ast
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json

_SCHEMA_BY_ANNOTATION = {
    "str": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "dict": {"type": "object"},
}


class _Signature(NamedTuple):
    # The schema of each parameter that can be passed by keyword.
    properties: Json
    required: list[str]
    accepts_any_keyword: bool


def resolve_parameters(tool: Json, target: str, directory: Path) -> Json:
    """Return `tool` with the `parameters` of the function `target`, unless it has its own."""
    file, _, function_name = target.rpartition(":")
    signature = _parse_signature((directory / file).read_bytes(), function_name)
    if signature is None:
        return tool
    if "parameters" not in tool:
        parameters = {"properties": signature.properties, "required": signature.required}
        return tool | {"parameters": {"type": "object", **parameters}}
    if names := tool["parameters"].get("properties"):
        # Every model would be answered with an error that it cannot correct.
        for name in names:
            if name not in signature.properties and not signature.accepts_any_keyword:
                raise InputError(f"'parameters' has '{name}', which {target} does not accept.")
        for name in signature.required:
            if name not in names:
                raise InputError(f"{target} requires '{name}', which is not in 'parameters'.")
    return tool


@lru_cache(maxsize=64)
def _parse_signature(source: bytes, function_name: str) -> _Signature | None:
    """Return None for a function that is imported, assigned or decorated."""
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == function_name:
            return None if node.decorator_list else _convert_arguments(node.args)
    return None


def _convert_arguments(arguments: ast.arguments) -> _Signature:
    positional = arguments.posonlyargs + arguments.args
    required = positional[: len(positional) - len(arguments.defaults)]
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        if default is None:
            required.append(argument)
    return _Signature(
        properties={
            argument.arg: _convert_annotation(argument.annotation)
            for argument in arguments.args + arguments.kwonlyargs
        },
        required=[argument.arg for argument in required],
        accepts_any_keyword=arguments.kwarg is not None,
    )


def _convert_annotation(annotation: ast.expr | None) -> Json:
    match annotation:
        case ast.Name("list"):
            return {"type": "array", "items": {}}
        case ast.Subscript(ast.Name("list"), item):
            return {"type": "array", "items": _convert_annotation(item)}
        case ast.Name(name) | ast.Subscript(ast.Name(name)):
            return _SCHEMA_BY_ANNOTATION.get(name, {})
    return {}

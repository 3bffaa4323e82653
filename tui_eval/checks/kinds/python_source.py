"""Validate and hash the source of a user's Python function without executing it."""

import ast
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tui_eval.checks.paths import is_inside, reject_hidden_file
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.text import compute_hash


class _ImportedModule(NamedTuple):
    # The number of leading dots.
    level: int
    parts: list[str]


def compute_python_source_id(directory: Path, target: str, *, allow_async: bool = False) -> str:
    """Hash the file in `target` (`file.py:function`) together with its local imports."""
    file, _, function_name = target.rpartition(":")
    path = directory / file
    if not file or not is_inside(path, directory):
        raise InputError(
            "'python' must be file.py:function, with the file in the suite's directory."
        )
    reject_hidden_file(path, directory)
    try:
        file_hash = _validate_and_hash(
            path.read_bytes(), file=file, function_name=function_name, allow_async=allow_async
        )
        imported_hashes = [_hash_source(other.read_bytes()) for other in _find_local_imports(path)]
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from None
    return compute_hash(file_hash, imported_hashes) if imported_hashes else file_hash


@lru_cache(maxsize=64)
def _validate_and_hash(source: bytes, *, file: str, function_name: str, allow_async: bool) -> str:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python: {error}.") from None
    functions = []
    # The check function may also be bound by an assignment or an import.
    other_names = []
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef():
                functions.append(node.name)
            case ast.AsyncFunctionDef() if allow_async:
                functions.append(node.name)
            case ast.Name(ctx=ast.Store()):
                other_names.append(node.id)
            case ast.alias():
                other_names.append(node.asname or node.name)
    if function_name not in functions + other_names:
        hint = format_suggestion(function_name, functions)
        raise InputError(f"{file} has no function '{function_name}'. {hint}")
    return _hash_source(source)


def _hash_source(source: bytes) -> str:
    """Hash `source`, ignoring line endings so that a Windows checkout has the same hash."""
    return compute_hash([line.hex() for line in source.splitlines()])


def _find_local_imports(check_file: Path) -> list[Path]:
    """Return the local files that `check_file` imports, directly or transitively."""
    found = [check_file]
    # Breadth-first search: `found` grows during iteration.
    for importer in found:
        for module in _list_imported_modules(importer.read_bytes()):
            for path in _list_possible_files(module, importer=importer, root=check_file.parent):
                if path.is_file() and path not in found:
                    found.append(path)
    found.remove(check_file)
    return found


def _list_possible_files(module: _ImportedModule, *, importer: Path, root: Path) -> list[Path]:
    directory = importer.joinpath(*[".."] * module.level).resolve() if module.level else root
    stem = directory.joinpath(*module.parts)
    return [stem.with_suffix(".py"), stem / "__init__.py"]


@lru_cache(maxsize=64)
def _list_imported_modules(source: bytes) -> list[_ImportedModule]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        # The syntax error is reported when the check runs.
        return []
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [_ImportedModule(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            # `from a import b` can import both `a.b` and `a`.
            package = node.module.split(".") if node.module else []
            modules += [_ImportedModule(node.level, [*package, alias.name]) for alias in node.names]
            if package:
                modules.append(_ImportedModule(node.level, package))
    return modules

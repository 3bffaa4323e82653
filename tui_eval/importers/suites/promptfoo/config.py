"""Load a promptfoo config and the files it references, and collect conversion warnings."""

import glob
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, join_truncated
from tui_eval.formats.text import open_text
from tui_eval.suite.fields.schemas import SchemaLoader
from tui_eval.suite.included_files import FILE_PREFIX, check_included_path
from tui_eval.suite.syntax.tree import MAX_BYTES, read_tree

DATA_SUFFIXES = (".yaml", ".yml", ".json")

_CODE_FILE_PATTERN = re.compile(
    r"\.([cm]?[jt]s|py|rb|go|sh|bash|exe|bat|cmd|ps1|pl)(:[\w.]+)?$", re.IGNORECASE
)
_MAX_NESTED_REFERENCES = 20
_MAX_VALUES = 2_000_000


def is_code_file(name: str) -> bool:
    return _CODE_FILE_PATTERN.search(name) is not None


def is_file_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE_PREFIX)


def make_unique_name(base_name: str, taken: Collection[str], separator: str = "-") -> str:
    name = base_name
    number = 1
    while name in taken:
        number += 1
        name = f"{base_name}{separator}{number}"
    return name


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_mapping(value: Any, *, name: str) -> Json:
    if not isinstance(value, dict | None):
        raise InputError(f"'{name}' must be a mapping, got {type(value).__name__}.")
    return value or {}


class PromptfooConfig:
    """A parsed config. Its file references have the same restrictions as a suite's `file://`."""

    def __init__(self, path: Path, *, csv_encoding: str | None = None) -> None:
        self.path = path
        self._csv_encoding = csv_encoding
        self._locations_by_warning: dict[str, dict[str, None]] = {}
        self.guesses: list[str] = []
        # Whether any provider has tools, and those that all have. Set while the providers are read.
        self.has_tools = False
        self.shared_tools: list[Json] = []
        self.schemas = SchemaLoader(path.parent)
        # The embedding model of the `similar` assertions. Set by the first one that is read.
        self.embeddings = ""
        self.files_read: dict[Path, None] = {}
        self._text_cache: dict[Path, str] = {}
        self._visited_value_count = 0
        self._document = read_tree(path).to_data()
        self.keys = as_mapping(self._resolve_references(self._document, depth=0), name=str(path))

    @property
    def has_tests(self) -> bool:
        return bool(self.keys.get("tests") or self.keys.get("scenarios"))

    def add_warning(self, location: str, message: str) -> None:
        self._locations_by_warning.setdefault(message, {})[location] = None

    def warn_of_unknown_keys(self, location: str, mapping: Json, known: Collection[str]) -> None:
        """Warn of each key that is not in `known`. Values may be secrets, so are omitted."""
        for key, value in mapping.items():
            if key not in known and value not in (None, {}, []):
                self.add_warning(location, f"'{key}' is left out.")

    @contextmanager
    def warn_on_error(self, location: str, consequence: str = "left out") -> Iterator[None]:
        """Suppress an InputError, and add a warning that gives it as the reason."""
        try:
            yield
        except InputError as error:
            self.add_warning(location, f"{consequence}, since {error}")

    def format_warnings(self) -> list[str]:
        """Return a line for each distinct message, with the locations where it occurred."""
        return [
            f"{join_truncated(list(locations), limit=20)}: {message}"
            for message, locations in self._locations_by_warning.items()
        ]

    def resolve_paths(self, reference: str) -> list[Path]:
        """Return the paths that `reference`, a file name or a glob, resolves to."""
        name = reference.removeprefix(FILE_PREFIX)
        directory = self.path.parent
        if not glob.has_magic(name):
            return [directory / name]
        matches = sorted(glob.glob(name, root_dir=directory, recursive=True))  # noqa: PTH207
        if not matches:
            raise InputError(f"no file matches {name}.")
        return [directory / match for match in matches]

    def _check_path(self, path: Path) -> Path:
        if not str(path).isprintable():
            raise InputError(f"{FILE_PREFIX} must be followed by only a path.")
        check_included_path(path, self.path.parent, document_noun="config")
        self.files_read[path] = None
        return path

    def read_text(self, path: Path) -> str:
        if path not in self._text_cache:
            encoding = self._csv_encoding if path.suffix.lower() == ".csv" else None
            with open_text(self._check_path(path), max_bytes=MAX_BYTES, encoding=encoding) as file:
                self._text_cache[path] = file.read()
        return self._text_cache[path]

    def read_data(self, path: Path) -> Any:
        return self._resolve_references(read_tree(self._check_path(path)).to_data(), depth=0)

    def load_value(self, value: Any) -> Any:
        """Return the file's content if `value` is a `file://` reference, and otherwise `value`."""
        if not is_file_reference(value):
            return value
        name = value.removeprefix(FILE_PREFIX)
        if is_code_file(name):
            raise InputError(f"{name} is code, which init does not run.")
        path = self.path.parent / name
        if path.suffix.lower() in DATA_SUFFIXES:
            return self.read_data(path)
        return self.read_text(path).strip()

    def _resolve_references(self, value: Any, *, depth: int) -> Any:
        """Inline each `$ref` in `value`. An unresolvable one is kept, and reported later."""
        self._visited_value_count += 1
        if self._visited_value_count > _MAX_VALUES:
            raise InputError("the config is too large after each $ref is resolved.")
        if isinstance(value, list):
            return [self._resolve_references(item, depth=depth) for item in value]
        if not isinstance(value, dict):
            return value
        resolved = {key: self._resolve_references(item, depth=depth) for key, item in value.items()}
        if not isinstance(resolved.get("$ref"), str) or depth > _MAX_NESTED_REFERENCES:
            return resolved
        try:
            target = self._resolve_reference(resolved["$ref"])
        except (LookupError, TypeError, ValueError, InputError):
            return resolved
        del resolved["$ref"]
        target = self._resolve_references(target, depth=depth + 1)
        return target | resolved if isinstance(target, dict) else target

    def _resolve_reference(self, reference: str) -> Any:
        name, _, pointer = reference.partition("#")
        target = self._document
        if name:
            path = self.path.parent / name.removeprefix(FILE_PREFIX)
            target = read_tree(self._check_path(path)).to_data()
        for escaped in pointer.split("/")[1:]:
            token = escaped.replace("~1", "/").replace("~0", "~")
            target = target[int(token)] if isinstance(target, list) else target[token]
        return target

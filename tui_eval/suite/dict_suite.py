"""A suite that is given as a dict. It is read as a JSON file in the working directory would be."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import fix_surrogates
from tui_eval.suite.syntax.tree import Node, parse_json

_DEFAULT_NAME = "suite"
# Keeps the placeholder path within the file system's limit on the length of a name.
_MAX_PATH_NAME_LENGTH = 200


class DictSuite:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = {"name": _DEFAULT_NAME, **data}
        self._key_paths: dict[int, str] = {}
        self.name = fix_surrogates(str(self._data["name"]))
        # No file has this path. It includes the name, since failed starts are stored by path.
        self.path = Path(f"<dict {quote(self.name, safe='')[:_MAX_PATH_NAME_LENGTH]}>")

    @cached_property
    def tree(self) -> Node:
        try:
            # With an indent, each value has its own line, which identifies it in messages.
            text = json.dumps(self._data, indent=0, allow_nan=False, default=_to_json_value)
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"suite must hold only JSON values and paths: {error}.") from None
        tree = parse_json(text, path=self.path)
        self._key_paths = dict(_iter_key_paths(tree, "suite"))
        return tree

    def replace_line_numbers(self, message: str) -> str:
        """Replace each line number in `message` with a key path, such as suite['cases'][0]."""
        message = re.sub(
            rf"{re.escape(str(self.path))}:(\d+)",
            lambda match: self._key_paths.get(int(match[1]), "suite"),
            message,
        )
        return re.sub(
            r"(?m)(^suite\[.* is already used) on line (\d+)",
            lambda match: f"{match[1]} by {self._key_paths.get(int(match[2]), 'another case')}",
            message,
        )

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Apply `replace_line_numbers` to the message of an InputError."""
        try:
            yield
        except InputError as error:
            error.args = (self.replace_line_numbers(str(error)),)
            raise


def _to_json_value(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"got {type(value).__name__}")


def _iter_key_paths(node: Node, key_path: str) -> Iterator[tuple[int, str]]:
    """Yield the line and the key path of `node` and of each node under it."""
    yield node.line, key_path
    if not isinstance(node.value, str):
        children = node.value.items() if isinstance(node.value, dict) else enumerate(node.value)
        for key, child in children:
            yield from _iter_key_paths(child, f"{key_path}[{key!r}]")

"""Read the files that a suite includes with file://, and restrict their location."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tui_eval.checks.paths import reject_hidden_file
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import AttachmentPart, build_attachment
from tui_eval.formats.attachments import read_data_url
from tui_eval.formats.text import GuessedCodecs, open_text
from tui_eval.suite.syntax.comments import is_data_truncated
from tui_eval.suite.syntax.tree import MAX_BYTES, Node, read_json_lines, read_tree

FILE_PREFIX = "file://"
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
DATA_SUFFIXES = (".yaml", ".yml", ".json", *_JSON_LINES_SUFFIXES)
_LITERAL_HINT = rf"If this is text and not a file, write \{FILE_PREFIX}."
_LINE_END = re.compile(r"\r\n?")


class TemplatedPath(str):
    """A file:// path that contains a template, so that each row selects a file."""

    # Takes the rendered path and returns the file's text or data.
    read: Callable[[str], Any]


class IncludedFiles:
    def __init__(self, directory: Path) -> None:
        # An ordered set of the files read so far.
        self.used_paths: dict[Path, None] = {}
        self.guessed_codecs: GuessedCodecs = {}
        self._directory = directory
        self._texts: dict[str, str] = {}
        self.attachments: dict[Path, AttachmentPart] = {}

    def get_path(self, file_reference: str) -> Path:
        """Return the path of `file_reference`. Raise InputError if it is missing or not allowed."""
        name = file_reference.removeprefix(FILE_PREFIX).strip()
        path = self._directory / name
        if not name or not name.isprintable():
            raise InputError(f"{FILE_PREFIX} must be followed by only a path. {_LITERAL_HINT}")
        check_included_path(path, self._directory, document_noun="suite", hint=_LITERAL_HINT)
        return path

    def read_text(self, file_reference: str) -> str:
        """Return the file's text, normalizing line endings so they do not affect hashes."""
        if file_reference not in self._texts:
            path = self.get_path(file_reference)
            with open_text(path, max_bytes=MAX_BYTES, guessed_codecs=self.guessed_codecs) as file:
                text = _LINE_END.sub("\n", file.read()).rstrip("\n")
            if not text.strip():
                raise InputError(f"{path} is empty.")
            self.used_paths[path] = None
            self._texts[file_reference] = text
        return self._texts[file_reference]

    def read_attachment(self, name: str) -> AttachmentPart:
        path = self._directory / name.removeprefix(FILE_PREFIX).strip()
        if path not in self.attachments:
            check_included_path(path, self._directory, document_noun="suite")
            self.attachments[path] = build_attachment(read_data_url(path), filename=path.name)
            self.used_paths[path] = None
        return self.attachments[path]

    def read_tree(self, file_reference: str) -> Node:
        path = self.get_path(file_reference)
        self.used_paths[path] = None
        if path.suffix.lower() in _JSON_LINES_SUFFIXES:
            return read_json_lines(path, guessed_codecs=self.guessed_codecs)
        return read_tree(
            path, truncation_rule=is_data_truncated, guessed_codecs=self.guessed_codecs
        )


def check_included_path(path: Path, directory: Path, *, document_noun: str, hint: str = "") -> None:
    """Raise InputError if `path` is missing, or a document in `directory` may not include it."""
    # Unlike Path.resolve, realpath does not raise on a symlink loop.
    real_path = Path(os.path.realpath(path))
    roots = [root.resolve() for root in (directory, Path.cwd())]
    if not any(real_path.is_relative_to(root) for root in roots):
        raise InputError(
            f"{path} is outside the {document_noun}'s directory "
            f"and the working directory. Copy it there. {hint}".rstrip()
        )
    reject_hidden_file(path, directory)
    if not os.path.exists(real_path):  # noqa: PTH110 - Path.exists raises on a very long name
        raise InputError(f"there is no file {path}. {hint}".rstrip())


def is_data_file(file_reference: str) -> bool:
    return file_reference.strip().lower().endswith(DATA_SUFFIXES)

"""Restrictions on the file paths that a suite may reference."""

import os
from pathlib import Path

from tui_eval.domain.errors import InputError


def is_inside(path: Path, directory: Path) -> bool:
    """Return whether `path` is inside `directory` after resolving symlinks and `..`."""
    # `resolve` raises on a NUL character, which no file name contains.
    if "\0" in str(path):
        return False
    return path.resolve().is_relative_to(directory.resolve())


def reject_hidden_file(path: Path, suite_directory: Path) -> None:
    """Raise InputError if `path` is a hidden file, is in a hidden directory, or links to either.

    A directory that contains the suite or the working directory does not count as hidden.
    """
    if "\0" in str(path):
        raise InputError(f"{path}: this is not a file.")
    # Unlike Path.resolve, realpath does not raise on a symlink loop.
    real_path = Path(os.path.realpath(path))
    roots = [suite_directory.resolve(), Path.cwd().resolve()]
    containing_roots = [root for root in roots if real_path.is_relative_to(root)]
    relative_paths = [Path(os.path.relpath(real_path, root)) for root in containing_roots or roots]
    if _has_hidden_part(Path(path.name)) or all(map(_has_hidden_part, relative_paths)):
        raise InputError(
            f"{path} is hidden, or links to a hidden file. Hidden files are never read."
        )


def _has_hidden_part(path: Path) -> bool:
    return any(part.startswith(".") and part != os.pardir for part in path.parts)

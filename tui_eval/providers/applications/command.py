"""Hash the files of a model's `command` or `python`, and check that it can start."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tui_eval.checks.kinds.python_source import compute_python_source_id
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model
from tui_eval.domain.text import compute_hash

# Output files are not hashed, since they change on every run.
_OUTPUT_OPTION = re.compile(r"-o|--(?:out|output|log|cache)(?:[-_]?(?:file|path))?")
_OUTPUT_FILE = re.compile(r"\.log$|^/dev/", re.IGNORECASE)
# A larger file, such as model weights, is versioned by size and mtime to keep start-up fast.
_MAX_HASHED_BYTES = 50_000_000


def assign_scripts_id(model: Model, directory: Path) -> Model:
    """Return `model` with a hash of its program's files, so that an edit changes `request_id`."""
    if model.python:
        try:
            source_id = compute_python_source_id(directory, model.python, allow_async=True)
        except InputError as error:
            raise InputError(f"{model.base_name} cannot start: {error}") from None
        return replace(model, scripts_id=source_id)
    if not model.command:
        return model
    versions = []
    for name in list_watched_files(model, directory):
        # The program itself reports an unreadable file.
        with suppress(OSError):
            versions.append(_compute_file_version(directory / name))
    return replace(model, scripts_id=compute_hash(versions))


def list_watched_files(model: Model, directory: Path) -> list[str]:
    """List the existing files in the command's arguments, except those that look like outputs."""
    candidates = []
    for previous, argument in pairwise(["", *model.command]):
        if not _OUTPUT_OPTION.fullmatch(previous):
            candidates.append(argument)
        option, _, value = argument.partition("=")
        if value and not _OUTPUT_OPTION.fullmatch(option):
            candidates.append(value)
    files = []
    for name in candidates:
        # Unlike `Path.is_file`, this does not raise for a name that is too long.
        if os.path.isfile(directory / name) and not _OUTPUT_FILE.search(name):  # noqa: PTH113
            files.append(name)
    return files


def _compute_file_version(path: Path) -> str:
    status = path.stat()
    if status.st_size > _MAX_HASHED_BYTES:
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_can_start(model: Model, directory: Path) -> None:
    """Check a `command`. `assign_scripts_id` has checked a Python function."""
    reason = model.command and _explain_start_failure(model.command[0], directory)
    if reason:
        raise InputError(f"{model.base_name} cannot start: {reason}")


def _explain_start_failure(program: str, directory: Path) -> str:
    path = directory / program
    file_exists = shutil.which(path, mode=os.F_OK) is not None
    if os.sep in program:
        if shutil.which(path):
            return ""
        if file_exists:
            return f"{path} is not executable. Use chmod +x, or put its interpreter first."
        return f"there is no program {path}."
    # Relative PATH entries are resolved against the program's working directory.
    search_path = os.pathsep.join(str(directory / entry) for entry in os.get_exec_path())
    if shutil.which(program, path=search_path):
        return ""
    reason = f"there is no program '{program}' on the PATH."
    if file_exists:
        return f"{reason} For the file beside the suite, write ./{program}"
    if " " in program:
        return f"{reason} Put a comma between the words of 'command'."
    return reason

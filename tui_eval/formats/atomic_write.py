"""Write a file atomically, leaving no temporary file behind."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tui_eval.domain.errors import InputError

# The read returns when the pipe closes, which happens however the parent exits.
_CLEANUP_SCRIPT = "import sys; sys.stdin.read(); import shutil; shutil.rmtree(sys.argv[1])"


@contextmanager
def create_scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Create a private temporary directory that is removed on exit, even after SIGKILL.

    An unlinked file would not work, because `rename` and SQLite's `attach` need a path.
    """
    directory = Path(parent or tempfile.gettempdir(), f".tui-eval-{secrets.token_hex(8)}")
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _CLEANUP_SCRIPT, directory],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # A separate session shields it from signals sent to the parent's process group.
        start_new_session=True,
    ) as cleanup_process:
        try:
            directory.mkdir(mode=0o700)
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
            cleanup_process.kill()


def replace_file(path: Path, chunks: Iterable[str]) -> None:
    """Write `chunks` to a temporary file and rename it to `path`.

    A failure leaves `path` intact.
    """
    target = path.resolve()
    try:
        with create_scratch_directory(target.parent) as directory:
            temporary_path = directory / "partial"
            with temporary_path.open("x", encoding="utf-8", newline="") as file:
                if target.exists():
                    shutil.copymode(target, temporary_path)
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None

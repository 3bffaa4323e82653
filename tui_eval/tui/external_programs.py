"""Run the user's pager or editor in the foreground, and wait for it to exit."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping

from tui_eval.domain.errors import ActionRejectedError

_PLAIN_COMMAND = re.compile(r"[\w./ +-]+")

_PLUS_LINE_ARGUMENTS = ("+{line}", "{path}")
_PATH_LINE_ARGUMENTS = ("{path}:{line}",)
_EDITORS_BY_ARGUMENTS = {
    _PLUS_LINE_ARGUMENTS: (
        "vi vim nvim vim.basic vim.tiny view nano pico emacs emacsclient micro kak joe jed mg ne "
        "mcedit vis gedit editor sensible-editor"
    ),
    ("--nofork", *_PLUS_LINE_ARGUMENTS): "gvim mvim",
    _PATH_LINE_ARGUMENTS: "hx helix",
    ("--wait", *_PATH_LINE_ARGUMENTS): "subl sublime_text zed",
    ("--wait", "--goto", *_PATH_LINE_ARGUMENTS): "code code-insiders codium cursor windsurf",
    ("--wait", "--line", "{line}", "{path}"): "mate idea pycharm",
    ("--block", "--line", "{line}", "{path}"): "kate",
}


def get_pager_name() -> str:
    return os.environ.get("PAGER") or "less"


def get_pager_command() -> list[str]:
    command = get_pager_name()
    if _PLAIN_COMMAND.fullmatch(command):
        # Replace the shell, so that a forwarded signal reaches the pager.
        command = f"exec {command}"
    return ["/bin/sh", "-c", command]


class ForegroundProgram:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def run(self, command: list[str], *, stdin_data: bytes | None = None) -> int:
        """Run `command` and return its exit code. Without `stdin_data`, it reads the terminal."""
        stdin = None if stdin_data is None else subprocess.PIPE
        try:
            with subprocess.Popen(command, stdin=stdin) as process:
                self._process = process
                process.communicate(stdin_data)
        except OSError:
            # The shell's exit code for a command that cannot be started.
            return 127
        finally:
            self._process = None
        return process.returncode

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()


def get_editor_command(environment: Mapping[str, str], *, path: str, line: int) -> list[str]:
    """Return the editor's argv. An unknown editor gets no `line`, which it might read as a path."""
    command = _get_configured_editor(environment)
    program = os.path.basename(command[0])  # noqa: PTH119
    arguments: tuple[str, ...] = ("{path}",)
    for known_arguments, programs in _EDITORS_BY_ARGUMENTS.items():
        if program in programs.split():
            arguments = known_arguments
    for argument in arguments:
        if argument not in command:
            command.append(argument.format(path=path, line=line))
    return command


def _get_configured_editor(environment: Mapping[str, str]) -> list[str]:
    configured_editor = (
        environment.get("VISUAL", "").strip() or environment.get("EDITOR", "").strip()
    )
    if not configured_editor:
        return ["nano" if shutil.which("nano") else "vi"]
    if shutil.which(configured_editor):
        # The value may be an unquoted path that contains spaces.
        return [configured_editor]
    try:
        program, *flags = shlex.split(configured_editor)
    except ValueError:
        raise ActionRejectedError(
            f"The editor '{configured_editor}' has an unclosed quote."
        ) from None
    return [os.path.expanduser(program), *flags]  # noqa: PTH111

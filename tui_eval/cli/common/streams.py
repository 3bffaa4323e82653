"""The standard streams. Data goes to stdout, and everything else to stderr."""

import io
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import click

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import escape_control_characters


def print_message(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_message(f"Warning: {warning}")


def write_stdout(chunks: Iterable[str]) -> None:
    """Write `chunks` to stdout as UTF-8, in any locale.

    Control characters are escaped only on a terminal.
    """
    if sys.stdout.isatty():
        chunks = (escape_control_characters(chunk.replace("\r\n", "\n")) for chunk in chunks)
    try:
        sys.stdout.buffer.writelines(chunk.encode() for chunk in chunks)
        sys.stdout.flush()
    except OSError as error:
        # Redirect stdout to /dev/null, so that the flush at interpreter exit does not fail too.
        devnull_descriptor = os.open(os.devnull, os.O_WRONLY)
        os.dup2(devnull_descriptor, sys.stdout.fileno())
        # A reader that closes the pipe early, such as `head`, must not change the exit code.
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write to standard output: {error.strerror}.") from None


def is_stdout_a_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:
        return False


def has_terminal() -> bool:
    if sys.stdin is None:
        return False
    return sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()


def prompt_yes_or_no(question: str) -> bool:
    """Ask `question` on stderr. Ctrl+C and the end of input count as no."""
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        return False


def read_stdin() -> str:
    """Read stdin to EOF. If stderr is a terminal, then reattach stdin to that terminal."""
    if sys.stdin is None:
        raise InputError("there is no standard input to read.")
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the standard input is not UTF-8 text.") from None
    if sys.stderr.isatty() and not sys.stdin.isatty():
        # Open it by device name, since macOS cannot poll /dev/tty. If that fails, the command runs
        # headless.
        with suppress(OSError):
            terminal = os.open(os.ttyname(sys.stderr.fileno()), os.O_RDWR | os.O_NOCTTY)
            os.dup2(terminal, sys.stdin.fileno())
            os.close(terminal)
    return text


def ignore_closed_terminal() -> None:
    """Ignore write errors on a closed terminal, since there may still be replies to save."""
    for name in ("stdout", "stderr"):
        # Textual writes to sys.__stderr__ from a thread, and hangs if that thread raises.
        original_name = f"__{name}__"
        stream = getattr(sys, name)
        is_original = stream is getattr(sys, original_name)
        if stream is None or not is_original or not stream.isatty():
            continue
        file = _TerminalFile(stream.fileno(), "w", closefd=False)
        wrapped_stream = io.TextIOWrapper(
            io.BufferedWriter(file),
            encoding=stream.encoding,
            errors=stream.errors,
            line_buffering=True,
        )
        setattr(sys, name, wrapped_stream)
        setattr(sys, original_name, wrapped_stream)


class _TerminalFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            if self.isatty():
                raise
            return len(data)

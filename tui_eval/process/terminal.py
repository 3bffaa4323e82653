"""Whether a person is at the terminal."""

import sys


def can_prompt() -> bool:
    """Return whether a question on stderr can be answered on stdin."""
    streams = (sys.stdin, sys.stderr)
    return all(stream is not None and not stream.closed and stream.isatty() for stream in streams)

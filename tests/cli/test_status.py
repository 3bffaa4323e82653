"""The status line of a long operation."""

import subprocess
import sys

from tests.terminal import Terminal

# Counts three rows, and then blocks on stdin.
LONG_JOB = """
import sys
from tui_eval.cli.common import status

status.TERMINAL_INTERVAL_SECONDS = status.LOG_INTERVAL_SECONDS = 0.01
line = status.StatusLine("Importing")
list(line.count_items("abc", unit="rows"))
with line:
    sys.stdin.readline()
    sys.stdout.buffer.write(b"data")
    sys.stdout.flush()
"""
SHORT_JOB = """
import sys
from tui_eval.cli.common import status

status.TERMINAL_INTERVAL_SECONDS = 600
with status.StatusLine("Importing"):
    pass
print("rich" in sys.modules)
"""


def test_a_terminal_shows_a_long_job_on_a_line_that_is_then_erased():
    with Terminal("-c", LONG_JOB, command=[sys.executable]) as terminal:
        terminal.wait_for("Importing: 3 rows, ")
        # Send EOF, which unlike Enter does not move the cursor.
        terminal.send("\x04")
        assert terminal.wait_for_exit() == 0
        assert b"data" in terminal.raw
        assert "Importing" not in terminal.text
        assert not terminal.screen.cursor.hidden


def test_a_short_job_prints_nothing_and_does_not_import_rich():
    with Terminal("-c", SHORT_JOB, command=[sys.executable]) as terminal:
        assert terminal.wait_for_exit() == 0
        assert terminal.raw == b"False\r\n"


def test_non_terminal_stderr_gets_plain_lines():
    with subprocess.Popen(
        [sys.executable, "-c", LONG_JOB],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as job:
        first_line = job.stderr.readline()
        data, rest = job.communicate(b"\n")
    assert first_line.startswith(b"Importing: 3 rows, ")
    assert b"\x1b" not in first_line + rest
    assert data == b"data"

"""Start an MCP server, with a watchdog that ends its process group once its stdin is closed.

SIGKILL of the client closes that pipe too, and a busy server would not notice. This script imports
only the standard library.
"""

import os
import select
import signal
import sys
import time

# The time allowed for clean-up after the end of stdin, and again after SIGTERM.
_GRACE_SECONDS = 1
_POLL_SECONDS = 0.01


def _run_watchdog(server_pid: int) -> None:
    # The client detects a crash by the end of stdout, so this process must not hold it.
    os.closerange(1, 3)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    poller = select.poll()
    poller.register(0, select.POLLHUP)
    poller.poll()
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _GRACE_SECONDS
        while os.getppid() == server_pid and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        os.killpg(0, signal_number)


def main() -> None:
    command = sys.argv[1:]
    server_pid = os.getpid()
    if os.fork() == 0:
        _run_watchdog(server_pid)
    # Python ignores SIGPIPE, which the server would inherit.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main()

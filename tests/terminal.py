"""Run the command in a pty, and read its screen through a terminal emulator."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import time

import pyte

COMMAND = [sys.executable, "-m", "tui_eval"]
TAB, ENTER, ESCAPE, CTRL_C = "\t", "\r", "\x1b", "\x03"
CTRL_P = "\x10"
UP, DOWN, RIGHT, LEFT, END = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x1b[F"
# In seconds. Only a failing test waits this long.
TIMEOUT = 30
# Synchronized output (mode 2026), which marks the start and end of each frame.
_SYNC_MODE_QUERY, _FRAME_START, _FRAME_END = b"\x1b[?2026$p", b"\x1b[?2026h", b"\x1b[?2026l"


def encode_paste(text):
    return f"\x1b[200~{text}\x1b[201~"


class Terminal:
    def __init__(self, *arguments, size=(100, 30), env=None, command=COMMAND):
        self.fd, child = pty.openpty()
        self.screen = pyte.Screen(*size)
        self._stream, self._unread = pyte.ByteStream(self.screen), bytearray()
        self.raw = bytearray()
        self._set_size(*size)
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdin=child,
            stdout=child,
            stderr=child,
            env={**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor", **(env or {})},
            start_new_session=True,
        )
        os.close(child)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.hang_up()

    def hang_up(self):
        """Close the pty, as closing the window does, but without sending SIGHUP."""
        if self.fd is not None:
            os.close(self.fd)
            self.fd = None

    def _set_size(self, columns, rows):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def resize(self, columns, rows):
        self._set_size(columns, rows)
        self.screen.resize(rows, columns)
        self.process.send_signal(signal.SIGWINCH)

    def send(self, keys):
        """Write `keys` in one burst, as fast typing or a slow connection delivers them."""
        os.write(self.fd, keys if isinstance(keys, bytes) else keys.encode())

    def click(self, text):
        self.send(self.encode_click(text))

    def encode_click(self, text):
        """Return the escape sequences of a mouse click on `text`, for use in a burst."""
        y, line = next(
            (y, line) for y, line in enumerate(self.text.splitlines(), 1) if text in line
        )
        position = f"0;{line.index(text) + 1};{y}"
        return f"\x1b[<{position}M\x1b[<{position}m"

    def read(self, seconds):
        """Return the output that arrives within `seconds`. It is emulated when `text` is read."""
        if not select.select([self.fd], [], [], seconds)[0]:
            return b""
        try:
            data = os.read(self.fd, 1 << 16)
        except OSError:
            return b""
        self.raw += data
        self._unread += data
        if _SYNC_MODE_QUERY in data:
            self.send("\x1b[?2026;2$y")
        return data

    @property
    def text(self):
        """The screen's text, as of the last complete frame."""
        frame_start, frame_end = self._unread.rfind(_FRAME_START), self._unread.rfind(_FRAME_END)
        complete_length = frame_start if frame_start > frame_end else len(self._unread)
        self._stream.feed(bytes(self._unread[:complete_length]))
        del self._unread[:complete_length]
        return "\n".join(self.screen.display)

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while True:
            # Poll first, since `condition` may itself test for the exit.
            has_exited = self.process.poll() is not None
            if condition():
                break
            if not self.read(0.02):
                assert not has_exited and time.monotonic() < deadline, (
                    f"the condition was not met:\n{self.text}"
                )
        return self.text

    def wait_for(self, *texts):
        return self.wait_until(
            lambda: all(text in screen for screen in [self.text] for text in texts)
        )

    def type(self, keys, *texts):
        self.send(keys)
        return self.wait_for(*texts)

    def wait_for_exit(self):
        self.wait_until(lambda: self.process.poll() is not None)
        while self.read(0):
            pass
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.wait()

"""Read terminal input, and pass to Textual's parser only what it handles correctly.

That parser runs an escape sequence inside a paste as keys, and drops an Esc that another key
follows.
"""

import codecs
import os
import re
import select
from collections.abc import Callable, Iterator
from time import monotonic

from textual import constants, events
from textual.drivers.linux_driver import LinuxDriver, XTermParser  # type: ignore[attr-defined]
from textual.message import Message

_ESCAPE = "\x1b"
_PASTE_START = "\x1b[200~"
_PASTE_END = "\x1b[201~"
# The first alternative also matches a marker whose Esc arrived alone and has timed out.
_PASTE_OR_CHORD = re.compile(
    r"""(?P<paste> (?:\x1b|\A) \[200~ )
    | (?P<response> \x1b [\]P_] [^\x07\x1b]* (?:\x07|\x1b\\) | \x1b \[ [>?=] [\d;]* c )
    | \x1b (?P<key> [^\[O] )""",
    re.VERBOSE,
)
_CTRL_C = "\x03"
# Enter and Backspace. The editor has a binding for Alt with each.
_ALT_CONTROL_CHARACTERS = "\r\x7f"
_PARTIAL_MARKER_TIMEOUT = 1.0
_POLL_SECONDS = 0.1
_READ_BYTES = 4096


class InputParser:
    """Parses bytes into events, regardless of how the reads split them."""

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._parser = XTermParser()
        # The end of the last read, if it could be the start of a paste marker.
        self._pending = ""
        self._deadline = 0.0
        # None outside a paste.
        self._paste_chunks: list[str] | None = None

    def feed(self, data: bytes) -> Iterator[Message]:
        text = self._decoder.decode(data)
        if self._pending == _ESCAPE and self._paste_chunks is None and text[:1] not in "[O":
            # A terminal sends an Alt chord in one write, so these are two keys.
            yield from self._flush_pending()
        if text == _CTRL_C:
            # A paste whose end marker never comes must not lock the user out.
            self._paste_chunks = None
        text = self._pending + text
        self._pending = ""
        while text:
            if self._paste_chunks is not None:
                chunk, marker, rest = text.partition(_PASTE_END)
                if not marker:
                    self._paste_chunks.append(self._hold_partial_marker(chunk, _PASTE_END))
                    return
                yield events.Paste("".join([*self._paste_chunks, chunk]).replace("\0", ""))
                self._paste_chunks = None
                text = rest
            elif match := _PASTE_OR_CHORD.search(text):
                yield from self._parse_keys(text[: match.start()])
                text = text[match.end() :]
                if match["response"]:
                    # A terminal's response to a query, such as for its colours, contains no keys.
                    continue
                if match["paste"]:
                    self._paste_chunks = []
                elif match["key"].isprintable() or match["key"] in _ALT_CONTROL_CHARACTERS:
                    yield events.Key(f"alt+{match['key']}", match["key"])
                else:
                    yield events.Key("escape", _ESCAPE)
                    text = match["key"] + text
            else:
                yield from self._parse_keys(self._hold_partial_marker(text, _PASTE_START))
                return

    def check_timeouts(self) -> Iterator[Message]:
        yield from self._parser.tick()
        if self._pending and self._paste_chunks is None and self._clock() >= self._deadline:
            yield from self._flush_pending()

    def _hold_partial_marker(self, text: str, marker: str) -> str:
        """Return `text` without a trailing prefix of `marker`, which waits for the next read."""
        index = text.rfind(_ESCAPE)
        if index < 0 or not marker.startswith(text[index:]):
            return text
        self._pending = text[index:]
        timeout = constants.ESCAPE_DELAY if self._pending == _ESCAPE else _PARTIAL_MARKER_TIMEOUT
        self._deadline = self._clock() + timeout
        return text[:index]

    def _flush_pending(self) -> Iterator[Message]:
        keys = self._pending.removeprefix(_ESCAPE)
        self._pending = ""
        yield events.Key("escape", _ESCAPE)
        yield from self._parse_keys(keys)

    def _parse_keys(self, text: str) -> Iterator[Message]:
        # The parser treats an empty string as the end of the input.
        if text:
            yield from self._parser.feed(text)


class TerminalDriver(LinuxDriver):
    def resume_application_mode(self) -> None:
        """Ignore a SIGCONT that ends no suspension. It would start a second input thread."""
        if not (self._key_thread and self._key_thread.is_alive()):
            super().resume_application_mode()

    def run_input_thread(self) -> None:
        parser = InputParser()
        while not self.exit_event.is_set():
            readable, _, _ = select.select([self.fileno], [], [], _POLL_SECONDS)
            if not readable:
                messages = parser.check_timeouts()
            elif data := os.read(self.fileno, _READ_BYTES):
                messages = parser.feed(data)
            else:
                # The terminal has closed.
                return
            for message in messages:
                self.process_message(message)

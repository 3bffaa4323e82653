"""Parse server-sent events incrementally.

Beyond the standard, this reads the `error:` lines that older builds of llama.cpp send. The client
never reconnects, so `id:` and `retry:` are ignored.
"""

import io
from collections.abc import Iterator
from typing import NamedTuple

ERROR_EVENT = "error"


class SseEvent(NamedTuple):
    name: str
    data: str


class SseParser:
    def __init__(self) -> None:
        # Normalizes line endings, even if a CRLF is split between two chunks.
        self._newlines = io.IncrementalNewlineDecoder(None, translate=True)
        self._line_buffer: list[str] = []
        self._name = ""
        self._data: list[str] = []

    def feed(self, text: str, *, final: bool = False) -> Iterator[SseEvent]:
        """Yield the events that `text` completes. An unterminated last event is dropped."""
        for line in self._split_complete_lines(text, final=final):
            if line:
                field, _, value = line.partition(":")
                value = value.removeprefix(" ")
                if field == "data":
                    self._data.append(value)
                elif field == "event":
                    self._name = value
                elif line.startswith("error:"):
                    yield SseEvent(name=ERROR_EVENT, data=value)
            elif self._name or self._data:
                yield self._flush_event()

    def _split_complete_lines(self, text: str, *, final: bool) -> list[str]:
        lines = self._newlines.decode(text, final=final).split("\n")
        rest = lines.pop()
        if lines:
            lines[0] = "".join(self._line_buffer) + lines[0]
            self._line_buffer.clear()
        # A list, since concatenating a long line for each chunk takes quadratic time.
        self._line_buffer.append(rest)
        if final and any(self._line_buffer):
            lines.append("".join(self._line_buffer))
        return lines

    def _flush_event(self) -> SseEvent:
        event = SseEvent(name=self._name, data="\n".join(self._data))
        self._name = ""
        self._data.clear()
        return event

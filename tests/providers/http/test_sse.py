"""The parsed events do not depend on line endings or chunk boundaries."""

from hypothesis import given
from hypothesis import strategies as st

from tui_eval.providers.http.sse import SseParser

LINES = [
    ": a comment",
    "event: first",
    "id: 1",
    "data:  one",
    "data",
    "data:two: 2\u2028",
    "",
    "",
    "error: boom",
    "data: unnamed",
    "",
    "data: never finished",
]
EVENTS = [
    ("first", " one\n\ntwo: 2\u2028"),
    ("error", "boom"),
    ("", "unnamed"),
]


@given(newline=st.sampled_from(["\n", "\r\n", "\r"]), size=st.integers(1, 40))
def test_events_are_the_same_however_the_text_arrives(newline, size):
    text = newline.join(LINES)
    parser = SseParser()
    events = []
    for start in range(0, len(text), size):
        events += parser.feed(text[start : start + size])
    events += parser.feed("", final=True)
    assert events == EVENTS


def test_an_error_on_the_last_line_is_read_without_its_newline():
    assert list(SseParser().feed("error: boom", final=True)) == [("error", "boom")]

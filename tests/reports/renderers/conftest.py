import pytest

from tests.server import DONE, build_delta, build_error, build_stream
from tui_eval.domain.grade import Note
from tui_eval.storage.grades import save_note

# Contains a formula, quotes, HTML, Markdown, control characters, and characters illegal in XML.
UNSAFE_TEXT = (
    '=1+1, "q"\r\n日本語 <script>alert(1)</script> | [x](http://e.test) `c` \x00\x1b[31m \ufffe ]]>'
)
TOOL_CALL = {"index": 0, "function": {"name": "f", "arguments": "{}"}}
JUDGE_REPLY = '{"grade": 1, "reason": "so so"}'
CASES = [
    {
        "id": "-text",
        "prompt": "text",
        "system": "s",
        "rubric": ["Kind", {"text": "True", "critical": True}],
    },
    {"id": "json", "group": "<b>|g", "prompt": "json", "expected": {"a": 1}, "repair": True},
    {"id": "tool", "prompt": "tool", "tools": [{"name": "f"}], "checks": [{"tool_call": "f"}]},
    {"id": "down", "prompt": "down", "rubric": "Good"},
    {"id": "none", "prompt": "none", "rubric": "Good"},
]


@pytest.fixture
def varied_user(user):
    """A user whose run has failures, a repair, tool calls, two graders, a judge and a note."""
    answers = {
        "text": UNSAFE_TEXT,
        "json": "```\n{}\n```",
        "tool": build_stream(build_delta(tool_calls=[TOOL_CALL], reasoning="hm"), DONE),
        "down": build_error(400),
        "none": "",
    }
    user.server.script = lambda request: answers.get(request.prompt, JUDGE_REPLY)
    user.run(CASES, models=["a", "@b|<i>"], repeats=2, margin=0.1, code=3)
    user.grade_all(lambda *_: 2, grader="ann")
    session = user.open_session("bo")
    note = Note(reply_hash=session.slot.reply_hash, grader="bo", note=f"{UNSAFE_TEXT} #odd", at=5.0)
    save_note(user.open_store(), note)
    session.grade(0)
    user("judge", "-m", "a")
    return user

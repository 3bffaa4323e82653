"""Conversation formats in datasets."""

import json

import pytest

from tests.suite.helpers import capture_input_error
from tui_eval.formats.conversations import parse_conversation

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


@pytest.mark.parametrize(
    "value",
    [
        CHAT,
        json.dumps(CHAT),
        [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello", "markdown": {}}],
        [CHAT[0] | {"role": "User", "tool_calls": None}, CHAT[1] | {"weight": 1}],
    ],
)
def test_every_format_parses_to_the_same_messages(value):
    assert parse_conversation(value) == CHAT


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("Hi", "is not a conversation"),
        (["Hi", "And then?"], "is not a conversation"),
        ([], "is not a conversation"),
        ([{"text": "Hi"}], "message 1 needs 'role'"),
        ([{"from": "observation", "value": "3"}], "message 1 has the role 'observation'"),
        ([{"role": "user", "content": 3}], "must be a string"),
    ],
)
def test_an_invalid_conversation_is_rejected(value, cause):
    assert cause in capture_input_error(parse_conversation, value)

"""Pasted text is parsed as a plain prompt or a logged conversation, or is rejected."""

import json

import pytest

from tui_eval.domain.errors import InputError
from tui_eval.formats.conversations import parse_logged_conversation

USER_MESSAGE = {"role": "user", "content": "hi"}
ASSISTANT_MESSAGE = {"role": "assistant", "content": "hello"}
SYSTEM_MESSAGE = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    "text",
    [
        "What is 2 + 2?",
        "[1, 2, 3]",
        '{"city": "Oslo"}',
        '{"city": "Oslo"} Is this valid?',
        '{"name": "Ann", "role": "user"}',
        '[{"name": "Ann", "role": "admin"}]',
        '[{"from": "a@example.com", "value": 3}]',
        '{"messages": ["disk full", "retrying"]}',
        'Mend this: [{"role": "user", "content": ',
    ],
)
def test_other_text_and_other_json_is_a_plain_prompt(text):
    assert parse_logged_conversation(text) is None


@pytest.mark.parametrize(
    "logged",
    [
        [SYSTEM_MESSAGE, USER_MESSAGE, ASSISTANT_MESSAGE],
        {"messages": [SYSTEM_MESSAGE, USER_MESSAGE, ASSISTANT_MESSAGE]},
        {"system": "Be brief.", "messages": [USER_MESSAGE, ASSISTANT_MESSAGE]},
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "messages": [USER_MESSAGE, ASSISTANT_MESSAGE],
        },
        {
            "system": "Be brief.",
            "conversations": [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "hello"}],
        },
    ],
)
def test_each_format_parses_to_the_same_messages_without_the_logged_reply(logged):
    conversation = parse_logged_conversation(json.dumps(logged, indent=2))
    assert conversation.messages == [SYSTEM_MESSAGE, USER_MESSAGE]
    assert conversation.reply == "hello"
    assert conversation.unused_keys == []


def test_tools_are_parsed_and_unused_keys_are_listed():
    tool = {"name": "f", "input_schema": {"type": "object"}}
    logged = {"model": "m", "messages": [USER_MESSAGE], "tools": [tool], "temperature": 1}
    conversation = parse_logged_conversation(json.dumps(logged))
    assert conversation.tools == [{"name": "f", "parameters": {"type": "object"}}]
    assert conversation.unused_keys == ["model", "temperature"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps([USER_MESSAGE])[:-5], "not a single valid JSON value"),
        (f"{json.dumps(USER_MESSAGE)}\n{json.dumps(ASSISTANT_MESSAGE)}", "line 2, column 1"),
        (
            json.dumps([USER_MESSAGE, {"role": "robot", "content": "x"}]),
            "message 2 has the role 'robot'",
        ),
        (json.dumps([USER_MESSAGE, {"content": "x"}]), "message 2 needs 'role'"),
        (json.dumps([ASSISTANT_MESSAGE]), "no message from the user"),
        ('{"messages": []}', "no messages"),
        (
            json.dumps({"system": "x", "messages": [SYSTEM_MESSAGE, USER_MESSAGE]}),
            "both in 'system'",
        ),
        (json.dumps({"tools": "f", "messages": [USER_MESSAGE]}), "'tools' is not a list"),
    ],
)
def test_a_malformed_conversation_is_rejected_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_logged_conversation(text)

"""The order of a conversation's messages, and which of them may be blank."""

import pytest

from tests.suite.helpers import X_TEMPLATE, capture_input_error, load_cases, save_dataset

FEW_SHOT_MESSAGES = [{"role": "user", "content": "2+2?"}, {"role": "assistant", "content": "4"}]
QUESTION = {"role": "user", "content": "3+3?"}


def build_system_message(text):
    return {"role": "system", "content": text}


@pytest.mark.parametrize(
    ("defaults", "own", "start"),
    [
        ({}, {"prompt": "3+3?"}, []),
        ({}, {"messages": [QUESTION]}, []),
        ({"prompt": "3+3?"}, {}, []),
        ({"system": "Default"}, {"prompt": "3+3?"}, [build_system_message("Default")]),
        ({"system": "Default"}, {"prompt": "3+3?", "system": "Own"}, [build_system_message("Own")]),
        ({}, {"messages": [build_system_message("Own"), QUESTION]}, [build_system_message("Own")]),
        (
            {"messages": [build_system_message("Shared"), *FEW_SHOT_MESSAGES]},
            {"prompt": "3+3?", "system": "Own"},
            [build_system_message("Shared\n\nOwn")],
        ),
    ],
)
def test_default_messages_go_between_the_system_prompt_and_the_case(user, defaults, own, start):
    user.run([{"id": "a", **own}], models="a", defaults={"messages": FEW_SHOT_MESSAGES} | defaults)
    [request] = user.server.requests
    assert request.body["messages"] == [*start, *FEW_SHOT_MESSAGES, QUESTION]


def test_two_default_system_prompts_are_rejected(user):
    defaults = {"messages": [build_system_message("Shared"), *FEW_SHOT_MESSAGES]}
    suite = user.write_suite([{"id": "a", "prompt": "p"}], defaults=defaults)
    assert "Keep one" in user.expect_error("validate", suite, "--system", "Other")


def test_a_blank_message_is_rejected_with_its_row_but_a_tool_call_needs_no_text():
    call = {"id": "1", "function": {"name": "f", "arguments": X_TEMPLATE}}
    messages = [
        {"role": "user", "content": "{{ q }}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": ""},
    ]
    cases = [{"id": "a", "dataset": "d.csv", "messages": messages}]
    save_dataset([{"q": "Why?", "x": "a"}, {"q": "", "x": "b"}], "d.csv")
    assert "d.csv:3: a user message is blank" in capture_input_error(load_cases, cases)

    save_dataset([{"q": "Why?", "x": "{}"}], "d.csv")
    [case] = load_cases(cases)
    assert case.messages[1].fields["tool_calls"][0]["function"]["arguments"] == "{}"

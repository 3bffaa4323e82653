"""The contents of a request."""

import pytest

from tests.client import MESSAGES
from tests.conftest import build_cases
from tui_eval.domain.case import Case
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.request import build_request


def test_only_what_the_user_set_is_sent(user):
    terse = {
        "name": "terse",
        "model": "a",
        "system": "Be terse",
        "params": {"temperature": None, "seed": 1},
    }
    tool = {"name": "f", "parameters": {}}
    user.run(
        build_cases(1, tools=[tool]),
        "--param",
        "temperature=0.5",
        models=["a", terse],
        defaults={"system": "Be kind"},
    )
    bodies = sorted(
        (request.body for request in user.server.requests), key=lambda body: "seed" in body
    )
    common = {"model": "a", "tools": [{"type": "function", "function": tool}]}
    common |= {"stream": True, "stream_options": {"include_usage": True}}
    question = {"role": "user", "content": "question 1"}
    assert bodies == [
        {
            **common,
            "messages": [{"role": "system", "content": "Be kind"}, question],
            "temperature": 0.5,
        },
        {**common, "messages": [{"role": "system", "content": "Be terse"}, question], "seed": 1},
    ]
    assert "authorization" not in user.server.requests[0].headers


@pytest.mark.parametrize(
    ("content", "default_system", "own_system", "sent"),
    [
        ("Case", "Default", "", ["Case"]),
        ("Case", "Default", "Model", ["Model\n\nCase"]),
        ([{"text": "Case"}], "", "Model", ["Model", [{"text": "Case"}]]),
    ],
)
def test_a_cases_system_prompt_is_never_lost(content, default_system, own_system, sent):
    messages = [{"role": "system", "content": content}, *MESSAGES]
    case = Case(id="c", messages=parse_messages(messages), default_system=default_system)
    request = build_request(case, Model(name="m", system=own_system))
    assert [message.fields["content"] for message in request.messages] == [*sent, "q"]

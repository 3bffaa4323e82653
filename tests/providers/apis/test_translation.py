"""Translation of a chat completions request to the Responses and Messages APIs."""

import pytest

from tests.client import MESSAGES
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.apis.registry import build_canonical_body
from tui_eval.providers.apis.translation import UntranslatableError
from tui_eval.providers.request import Request

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
FORMAT = {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA, "strict": True}}
PNG = "data:image/png;base64,AAAA"
PDF = "data:application/pdf;base64,BBBB"
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {
        "role": "user",
        "content": [
            {"type": "text", "text": "Look"},
            {"type": "image_url", "image_url": {"url": PNG}},
            {"type": "image_url", "image_url": {"url": "https://own.test/a", "detail": "low"}},
            {"type": "file", "file": {"file_data": PDF, "filename": "a.pdf"}},
        ],
    },
    {
        "role": "assistant",
        "content": "Wait.",
        "tool_calls": [
            {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}},
            {"id": "2", "type": "function", "function": {"name": "g", "arguments": ""}},
        ],
    },
    {"role": "tool", "tool_call_id": "1", "name": "f", "content": "one"},
    {"role": "tool", "tool_call_id": "2", "content": None},
]
TOOLS = [{"name": "f", "description": "F", "parameters": SCHEMA, "strict": True}, {"name": "g"}]
EMPTY_SCHEMA = {"type": "object", "properties": {}}


def build_body(api, messages=MESSAGES, tools=(), **params):
    model = Model(name="m", model="m", api=api)
    return build_canonical_body(
        Request(model=model, messages=parse_messages(messages), tools=list(tools), params=params)
    )


def test_a_conversation_in_responses():
    parts = [
        {"type": "input_text", "text": "Look"},
        {"type": "input_image", "image_url": PNG, "detail": "auto"},
        {"type": "input_image", "image_url": "https://own.test/a", "detail": "low"},
        {"type": "input_file", "file_data": PDF, "filename": "a.pdf"},
    ]
    assert build_body("responses", CONVERSATION, TOOLS) == {
        "model": "m",
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": parts},
            {"type": "message", "role": "assistant", "content": "Wait."},
            {"type": "function_call", "call_id": "1", "name": "f", "arguments": '{"a": 1}'},
            {"type": "function_call", "call_id": "2", "name": "g", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "one"},
            {"type": "function_call_output", "call_id": "2", "output": ""},
        ],
        "tools": [
            {"type": "function", **TOOLS[0]},
            {"type": "function", "name": "g", "parameters": EMPTY_SCHEMA, "strict": False},
        ],
        "store": False,
    }


def test_a_conversation_in_messages():
    inline = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    document = {"type": "base64", "media_type": "application/pdf", "data": "BBBB"}
    parts = [
        {"type": "text", "text": "Look"},
        {"type": "image", "source": inline},
        {"type": "image", "source": {"type": "url", "url": "https://own.test/a"}},
        {"type": "document", "source": document},
    ]
    calls = [
        {"type": "text", "text": "Wait."},
        {"type": "tool_use", "id": "1", "name": "f", "input": {"a": 1}},
        {"type": "tool_use", "id": "2", "name": "g", "input": {}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "1", "content": "one"},
        {"type": "tool_result", "tool_use_id": "2", "content": ""},
    ]
    assert build_body("messages", CONVERSATION, TOOLS) == {
        "model": "m",
        "system": "Be brief.",
        "messages": [
            {"role": "user", "content": parts},
            {"role": "assistant", "content": calls},
            {"role": "user", "content": results},
        ],
        "tools": [
            {"name": "f", "description": "F", "input_schema": SCHEMA, "strict": True},
            {"name": "g", "input_schema": EMPTY_SCHEMA},
        ],
        "max_tokens": 32_000,
    }


BUDGET = {"type": "enabled", "budget_tokens": 2000}


@pytest.mark.parametrize(
    ("params", "in_responses", "in_messages"),
    [
        ({"top_k": 3}, {"top_k": 3}, {"top_k": 3}),
        ({"n": 1, "presence_penalty": 0, "stream_options": {"include_usage": True}}, {}, {}),
        ({"max_completion_tokens": 9}, {"max_output_tokens": 9}, {"max_tokens": 9}),
        (
            {"tool_choice": "required"},
            {"tool_choice": "required"},
            {"tool_choice": {"type": "any"}},
        ),
        (
            {"tool_choice": {"type": "function", "function": {"name": "f"}}},
            {"tool_choice": {"type": "function", "name": "f"}},
            {"tool_choice": {"type": "tool", "name": "f"}},
        ),
        (
            {"parallel_tool_calls": False},
            {"parallel_tool_calls": False},
            {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
        ),
        (
            {"response_format": FORMAT, "reasoning_effort": "low"},
            {
                "text": {"format": {"type": "json_schema", **FORMAT["json_schema"]}},
                "reasoning": {"effort": "low"},
            },
            {
                "output_config": {
                    "format": {"type": "json_schema", "schema": SCHEMA},
                    "effort": "low",
                },
                "thinking": {"type": "adaptive"},
            },
        ),
        (
            {"reasoning_effort": "none"},
            {"reasoning": {"effort": "none"}},
            {"thinking": {"type": "disabled"}},
        ),
    ],
)
def test_a_parameter_is_translated_or_passes_through(params, in_responses, in_messages):
    for api, fields in (("responses", in_responses), ("messages", in_messages)):
        assert build_body(api, tools=TOOLS, **params) == build_body(api, tools=TOOLS) | fields


def test_native_parameters_are_merged_with_translated_ones():
    sent = build_body(
        "responses", reasoning={"summary": "auto"}, reasoning_effort="low", store=True
    )
    assert (sent["reasoning"], sent["store"]) == ({"summary": "auto", "effort": "low"}, True)
    sent = build_body("messages", thinking=BUDGET, reasoning_effort="low", stop="END")
    assert (sent["thinking"], sent["stop_sequences"]) == (BUDGET, ["END"])


@pytest.mark.parametrize("api", ["responses", "messages"])
@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "content": [{"type": "input_audio"}]},
        {"role": "user", "content": ["text"]},
        {"role": "user", "content": [{"type": "image_url"}]},
        {"role": "user", "content": "q", "name": "Ada"},
        {"role": "tool", "content": "one"},
        {"role": "assistant", "tool_calls": "f"},
        {"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]},
    ],
)
def test_an_untranslatable_message_is_rejected(api, message):
    with pytest.raises(UntranslatableError):
        build_body(api, [*MESSAGES, message])


@pytest.mark.parametrize(
    ("api", "params"),
    [
        ("responses", {"stop": "END"}),
        ("responses", {"seed": 0}),
        ("responses", {"instructions": "Be long."}),
        ("messages", {"system": "Be long."}),
        ("messages", {"response_format": {"type": "json_object"}}),
        ("messages", {"reasoning_effort": "minimal"}),
    ],
)
def test_an_untranslatable_parameter_is_rejected(api, params):
    with pytest.raises(UntranslatableError, match=next(iter(params))):
        build_body(api, CONVERSATION, **params)


def build_file_messages(url):
    return [{"role": "user", "content": [{"type": "file", "file": {"file_data": url}}]}]


def test_messages_gets_a_file_that_is_no_pdf_as_text():
    [turn] = build_body("messages", build_file_messages("data:text/csv;base64,YSxi"))["messages"]
    source = {"type": "text", "media_type": "text/plain", "data": "a,b"}
    assert turn["content"] == [{"type": "document", "source": source}]
    with pytest.raises(UntranslatableError, match="neither a PDF"):
        build_body("messages", build_file_messages("data:application/zip;base64,////"))


@pytest.mark.parametrize(("own", "sent"), [({}, "A"), ({"description": "B"}, "A\n\nB")])
def test_messages_gets_the_description_of_a_format(own, sent):
    described = {"type": "json_schema", "json_schema": {"description": "A", "schema": SCHEMA | own}}
    config = build_body("messages", response_format=described)["output_config"]
    assert config["format"]["schema"] == SCHEMA | {"description": sent}


def test_responses_takes_a_format_in_its_own_form():
    flat = {"type": "json_schema", "name": "n", "schema": SCHEMA}
    assert build_body("responses", response_format=flat)["text"] == {"format": flat}

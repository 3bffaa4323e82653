"""Each file layout, attribute convention and SDK message form gives the same reply."""

import csv
import json
import tracemalloc
from pathlib import Path

import pytest

from tests.importers.traces.helpers import (
    ANSWER,
    PARAMETERS,
    QUESTION,
    RESULT,
    SYSTEM,
    TOOL,
    assert_is_order_lookup,
    build_call,
    build_document,
    build_generation,
    build_observation,
    build_span,
    encode_attributes,
    import_documents,
    write_documents,
)
from tui_eval.importers.traces.files import TraceFiles

PROMPT = QUESTION["content"]
TEXT = ANSWER["content"]
ARGUMENTS = {"order": 881}
HISTORY = [SYSTEM, QUESTION, build_call(), RESULT]


def build_parts(role, **part):
    return {"role": role, "parts": [part]}


GENAI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "old",
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.tool.definitions": json.dumps([{"type": "function", **TOOL}]),
    "gen_ai.input.messages": json.dumps(
        [
            build_parts("user", type="text", content=PROMPT),
            build_parts("assistant", type="tool_call", id="c1", name="find", arguments=ARGUMENTS),
            build_parts("tool", type="tool_call_response", id="c1", response="delivered"),
        ]
    ),
    "gen_ai.output.messages": json.dumps([build_parts("assistant", type="text", content=TEXT)]),
    "gen_ai.usage.input_tokens": 10,
    "gen_ai.usage.output_tokens": 5,
}
INDEXED = {
    "llm.request.type": "chat",
    "gen_ai.request.model": "old",
    "llm.request.functions.0.name": "find",
    "llm.request.functions.0.description": "Find an order.",
    "llm.request.functions.0.parameters": json.dumps(PARAMETERS),
    "gen_ai.prompt.0.role": "system",
    "gen_ai.prompt.0.content": "Be brief.",
    "gen_ai.prompt.1.role": "user",
    "gen_ai.prompt.1.content": PROMPT,
    "gen_ai.prompt.2.role": "assistant",
    "gen_ai.prompt.2.tool_calls.0.id": "c1",
    "gen_ai.prompt.2.tool_calls.0.name": "find",
    "gen_ai.prompt.2.tool_calls.0.arguments": json.dumps(ARGUMENTS),
    "gen_ai.prompt.3.role": "tool",
    "gen_ai.prompt.3.content": "delivered",
    "gen_ai.completion.0.role": "assistant",
    "gen_ai.completion.0.content": TEXT,
    "gen_ai.usage.prompt_tokens": 10,
    "gen_ai.usage.completion_tokens": 5,
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.model_name": "old-2026-01-01",
    "llm.invocation_parameters": '{"model": "old"}',
    "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": TOOL}),
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": "Be brief.",
    "llm.input_messages.1.message.role": "user",
    "llm.input_messages.1.message.contents.0.message_content.type": "text",
    "llm.input_messages.1.message.contents.0.message_content.text": PROMPT,
    "llm.input_messages.2.message.role": "assistant",
    "llm.input_messages.2.message.tool_calls.0.tool_call.id": "c1",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "find",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.arguments": '{"order": 881}',
    "llm.input_messages.3.message.role": "tool",
    "llm.input_messages.3.message.tool_call_id": "c1",
    "llm.input_messages.3.message.content": "delivered",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": TEXT,
    "llm.token_count.prompt": 10,
    "llm.token_count.completion": 5,
}
WITH_DROPPED_ATTRIBUTES = {
    **{key: value for key, value in OPENINFERENCE.items() if "input_messages.0" not in key},
    "input.value": json.dumps({"messages": HISTORY}),
}


@pytest.mark.parametrize("attributes", [GENAI, INDEXED, OPENINFERENCE, WITH_DROPPED_ATTRIBUTES])
def test_each_attribute_convention_gives_the_same_reply(user, attributes):
    _, [reply] = import_documents(user, build_document(build_span("a", attributes)))
    assert_is_order_lookup(reply)
    assert reply["input"]["tools"] == [TOOL]
    columns = ("case", "model", "input_tokens", "output_tokens", "latency_s", "cost_usd")
    assert [reply[name] for name in columns] == ["t1", "old", 10, 5, 1, None]


def test_messages_are_read_from_span_events(user):
    bodies = [(f"gen_ai.{message['role']}.message", message) for message in HISTORY]
    events = [
        {"name": name, "attributes": encode_attributes({"gen_ai.event.content": json.dumps(body)})}
        for name, body in [*bodies, ("gen_ai.choice", {"message": {"content": TEXT}})]
    ]
    span = build_span("a", {"gen_ai.request.model": "old"}, events=events)
    _, [reply] = import_documents(user, build_document(span))
    assert_is_order_lookup(reply)


def test_a_trace_is_joined_across_lines_and_files_and_duplicates_count_once(user):
    trace_id = "AAAAAAAAAAAAAAAAAAAA/w=="
    retriever = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": "Orders take a week.",
    }
    answer = build_document(build_span("a", GENAI, trace_id=trace_id, parent="root"))
    resource = {"service.name": "shop", "host.name": "laptop", "api.key": "secret"}
    root = build_span("root", {"user.id": "ann"}, trace_id=trace_id)
    first = write_documents(answer, build_document(root, resource=resource), name="1.jsonl")
    second = write_documents(
        build_document(build_span("r", retriever, trace_id=trace_id)), answer, name="2.jsonl"
    )
    user("import", first, second)
    [reply] = user.export_replies()
    assert (reply["case"], reply["input_tokens"]) == ("0" * 30 + "ff", 10)
    assert reply["context"] == ["Orders take a week."]
    assert reply["metadata"] == {"service": "shop", "name": "root"}


def test_files_are_compared_with_by_file(user):
    paths = [
        write_documents(build_document(build_span("a", GENAI, trace_id=name)), name=f"{name}.json")
        for name in ("before", "after")
    ]
    assert "2 replies to 1 case from 2 models" in user("import", *paths, "--by-file").output


SDK_FORMS = {
    "chat": ({"messages": HISTORY, "tools": [TOOL]}, {"choices": [{"message": ANSWER}]}),
    "responses": (
        {
            "instructions": "Be brief.",
            "input": [
                QUESTION,
                {"type": "reasoning", "summary": []},
                {"type": "function_call", "call_id": "c1", "name": "find", "arguments": ARGUMENTS},
                {"type": "function_call_output", "call_id": "c1", "output": "delivered"},
            ],
            "tools": [{"type": "function", **TOOL}, {"type": "web_search"}],
        },
        {"output": [{"role": "assistant", "content": [{"type": "output_text", "text": TEXT}]}]},
    ),
    "anthropic": (
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "messages": [
                QUESTION,
                build_parts("assistant", type="tool_use", id="c1", name="find", input=ARGUMENTS),
                build_parts("user", type="tool_result", tool_use_id="c1", content="delivered"),
            ],
            "tools": [
                {"name": "find", "description": "Find an order.", "input_schema": PARAMETERS}
            ],
        },
        [{"type": "thinking", "thinking": "Easy."}, {"type": "text", "text": TEXT}],
    ),
    "gemini": (
        {
            "config": {
                "system_instruction": "Be brief.",
                "tools": [
                    {
                        "function_declarations": [
                            TOOL | {"parameters": PARAMETERS | {"type": "OBJECT"}}
                        ]
                    }
                ],
            },
            "contents": [
                build_parts("user", text=PROMPT),
                build_parts("model", function_call={"name": "find", "args": ARGUMENTS}),
                build_parts("user", function_response={"name": "find", "response": "delivered"}),
            ],
        },
        {"candidates": [{"content": build_parts("model", text=TEXT)}]},
    ),
    "langchain": (
        [
            SYSTEM,
            QUESTION,
            {"role": "assistant", "tool_calls": [{"name": "find", "args": ARGUMENTS, "id": "c1"}]},
            {"role": "find", "content": "delivered", "additional_kwargs": {}},
            {"role": "tool", "content": {"type": "function", "function": TOOL}},
        ],
        ANSWER,
    ),
    "vercel": (
        {
            "messages": [
                SYSTEM,
                QUESTION,
                build_parts("assistant", type="tool-call", toolName="find", input=ARGUMENTS),
                build_parts(
                    "tool", type="tool-result", output={"type": "text", "value": "delivered"}
                ),
            ],
            "tools": [json.dumps(TOOL)],
        },
        TEXT,
    ),
}


@pytest.mark.parametrize("sdk", SDK_FORMS)
def test_each_sdks_messages_give_the_same_reply(user, sdk):
    request, response = (json.dumps(json.dumps(value)) for value in SDK_FORMS[sdk])
    _, [reply] = import_documents(user, [build_generation("a", request, response)])
    assert_is_order_lookup(reply)
    assert reply["input"]["tools"] == [TOOL]


@pytest.mark.parametrize(
    "text", ['{"role": "user", "name": "Ann"}', '{"message": "hi"}', '["a"]', "[]", "42", "[1] x"]
)
def test_a_structured_answer_is_kept_as_written(user, text):
    _, [reply] = import_documents(user, [build_generation(output=text)])
    assert reply["output"] == text


OBSERVATION = build_generation(
    "a",
    HISTORY,
    usageDetails={"input": 4, "input_cached_tokens": 6, "output": 5, "total": 15},
    environment="production",
    modelParameters={"seed": 2**64},
)
TRACE = {"id": "t1", "timestamp": "2026-01-01", "bookmarked": False, "userId": "ann"}


@pytest.mark.parametrize(
    "document",
    [
        OBSERVATION,
        [OBSERVATION],
        {"data": [OBSERVATION], "meta": {"page": 1}},
        TRACE | {"observations": [OBSERVATION], "scores": [{"id": "s", "traceId": "t1"}]},
        {
            "trace": TRACE | {"observations": [OBSERVATION | {"input": None, "output": None}]},
            "observations": [OBSERVATION],
        },
    ],
)
def test_each_langfuse_layout_gives_the_same_reply(user, document):
    _, [reply] = import_documents(user, document)
    assert_is_order_lookup(reply)
    assert [reply[name] for name in ("input_tokens", "cost_usd", "latency_s")] == [10, 0.25, 1]
    assert reply["metadata"] == {"environment": "production"}


def test_a_buckets_csv_files_of_traces_and_observations_are_joined(user):
    observation = {
        "id": "a",
        "trace_id": "t1",
        "parent_observation_id": "\\N",
        "type": "GENERATION",
        "start_time": "2026-01-01 00:00:01.000000",
        "end_time": "2026-01-01 00:00:03.500000",
        "input": json.dumps(HISTORY),
        "output": json.dumps(ANSWER),
        "provided_model_name": "old",
        "usage_details": "{'input':10,'output':5}",
        "total_cost": "0",
    }
    trace = TRACE | {"name": "support", "tags": "['b','a']", "metadata": "{'email':'a@b.c'}"}
    for name, row in (("observations.csv", observation), ("traces.csv", trace)):
        with Path(name).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([row, row.values()])
    user("import", "traces.csv", "observations.csv")
    [reply] = user.export_replies()
    assert_is_order_lookup(reply)
    assert [reply[name] for name in ("input_tokens", "cost_usd", "latency_s")] == [10, None, 2.5]
    assert reply["metadata"] == {"name": "support", "tags": "a, b"}


def test_with_map_the_observations_are_a_table(user):
    path = write_documents([build_observation("a", input="Hi", output="Hello", model="old")])
    user("import", path, "--map", "prompt=input")
    assert [reply["case"] for reply in user.export_replies()] == ["a"]


def test_a_truncated_file_or_an_invalid_span_is_rejected(user):
    Path("cut.json").write_text(json.dumps(build_document(build_span("a", GENAI)))[:-20])
    assert "cut.json: not valid JSON" in user.expect_error("import", "cut.json")
    path = write_documents(build_document({"name": "chat"}))
    assert "the span 'chat' is invalid (it lacks 'traceid')" in user.expect_error("import", path)
    assert "is an export of traces" in user.expect_error("validate", path)


def test_memory_does_not_grow_with_the_text_of_one_document():
    attributes = GENAI | {"gen_ai.output.messages": "x" * 50_000}
    spans = [build_span("a", attributes, trace_id=f"t{number}") for number in range(200)]
    path = Path(write_documents(build_document(*spans)))
    # The first read also detects the encoding, which is cached.
    TraceFiles([path], encoding=None)
    tracemalloc.start()
    trace_count = sum(1 for _ in TraceFiles([path], encoding=None).iter_traces())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert trace_count == 200
    assert peak_bytes < path.stat().st_size / 5


@pytest.mark.parametrize(
    "messages",
    [
        [build_parts("assistant", type="text", content=text) for text in (TEXT, "No idea.")],
        [
            build_parts("assistant", type="text", content=TEXT),
            build_parts("assistant", type="tool_call", id="c2", name="find", arguments={}),
        ],
        [
            build_parts("assistant", type="reasoning", content="Check the result."),
            build_parts("assistant", type="text", content=TEXT),
        ],
    ],
)
def test_only_the_first_choice_of_genai_output_messages_is_read(user, messages):
    attributes = GENAI | {"gen_ai.output.messages": json.dumps(messages)}
    _, [reply] = import_documents(user, build_document(build_span("a", attributes)))
    assert_is_order_lookup(reply)


def test_only_the_first_choice_of_openinference_output_messages_is_read(user):
    attributes = OPENINFERENCE | {
        "llm.invocation_parameters": json.dumps({"n": 2}),
        "llm.output_messages.1.message.role": "assistant",
        "llm.output_messages.1.message.content": "No idea.",
    }
    _, [reply] = import_documents(user, build_document(build_span("a", attributes)))
    assert_is_order_lookup(reply)

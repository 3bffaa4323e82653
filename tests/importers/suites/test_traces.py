"""`init --from` traces, and replaying them on another model."""

from pathlib import Path

import pytest
import yaml

from tests.importers.traces.helpers import (
    ANSWER,
    QUESTION,
    RESULT,
    SYSTEM,
    TOOL,
    build_call,
    build_generation,
    build_observation,
    write_documents,
)
from tests.server import build_stream

HISTORY = [SYSTEM, QUESTION, build_call(), RESULT]
LOOKUP = build_generation("a", {"messages": HISTORY, "tools": [TOOL]})


def init_suite(user, observations, *flags):
    path = write_documents(observations)
    result = user("init", "--from", path, "-m", "new", "--base-url", user.server.url, *flags)
    return result.output, yaml.safe_load(Path("suite.yaml").read_text())["cases"]


def script_lookup(user, arguments):
    """Call `find`, and then answer with its result."""

    def respond(request):
        if request.turns[-1]["role"] == "tool":
            return f"Status: {request.prompt}"
        api = request.api_format
        return build_stream(api.start, api.tool_call(0, "find", arguments), api.end())

    user.server.script = respond


def test_another_model_gets_the_recorded_request_and_tool_result(user):
    _, [case] = init_suite(user, [LOOKUP | {"environment": "production"}])
    assert case["reference"] == ANSWER["content"]
    assert case["metadata"] == {"environment": "production"}
    script_lookup(user, '{"order": 881}')
    user("run", "suite.yaml")
    first_request = user.server.requests[0]
    assert (first_request.model, first_request.turns) == ("new", [SYSTEM, QUESTION])
    assert first_request.body["tools"] == [{"type": "function", "function": TOOL}]
    assert user.export_replies()[0]["output"] == "Status: delivered"

    script_lookup(user, '{"order": 7}')
    user("run", "suite.yaml")
    assert "find has no result for these arguments" in user.export_replies()[0]["output"]


def test_a_repeated_trace_is_one_case_and_the_traces_import_against_the_suite(user):
    repeated = LOOKUP | {"traceId": "t2", "output": "Delivered."}
    output, [_] = init_suite(user, [LOOKUP, repeated])
    assert "Left out 1 trace with the messages and tools of an earlier one: t2." in output
    user("run", "suite.yaml")
    [replayed] = user.export_replies()
    output = user("import", "traces.json", "--suite", "suite.yaml").output
    assert "Left out 1 trace whose id is no case of the suite: t2." in output
    [recorded] = user.export_replies()
    assert (recorded["model"], recorded["context_id"]) == ("old", replayed["context_id"])


def test_a_trace_cannot_include_a_file_or_bring_a_program(user):
    Path("secret.txt").write_text("hidden")
    reference = "file://secret.txt"
    tool = TOOL | {"description": reference, "python": "evil.py:run"}
    messages = [
        SYSTEM | {"content": reference},
        QUESTION | {"content": "\\" + reference},
        build_call(),
        RESULT | {"content": reference},
    ]
    init_suite(user, [build_generation("a", {"messages": messages, "tools": [tool]}, reference)])
    script_lookup(user, '{"order": 881}')
    user("run", "suite.yaml")
    request = user.server.requests[-1]
    contents = [message["content"] for message in request.turns]
    assert contents == [reference, "\\" + reference, None, reference]
    assert request.body["tools"][0]["function"] == TOOL | {"description": reference}
    assert user.export_replies()[0]["reference"] == reference


def test_results_are_ordered_and_a_missing_definition_is_inferred(user):
    messages = [QUESTION]
    for arguments, text in [("{}", "all"), ('{"order": 1}', "sent"), ('{"order": 1}', "gone")]:
        messages += [build_call(arguments), RESULT | {"content": text}]
    messages += [build_call('{"order": 2}'), RESULT | {"content": "Error: no such order"}]
    failure = build_observation("find", "TOOL", input={"order": 2}, level="ERROR")
    output, [case] = init_suite(user, [build_generation("a", messages), failure])
    assert case["tools"] == [
        {
            "name": "find",
            "parameters": {"type": "object", "properties": {"order": {}}},
            "results": [
                {"arguments": {"order": 1}, "result": "gone"},
                {"arguments": {"order": 2}, "error": "no such order"},
                {"arguments": {}, "result": "all"},
            ],
        }
    ]
    assert "Inferred a tool's definition" in output
    assert "Kept only the last result of a repeated call" in output


def test_a_trace_that_cannot_be_sent_is_named_and_an_unfinished_one_has_no_reference(user):
    image = {"type": "image_url", "image_url": {"url": "@@@langfuseMedia:id=1@@@"}}
    invalid_tool = TOOL | {"parameters": {"type": {}}}
    observations = [
        build_generation("a", "Hi", None, level="ERROR"),
        build_generation(traceId="t2", output=ANSWER | {"finish_reason": "length"}),
        build_generation("a", [QUESTION | {"content": [image]}], traceId="t3"),
        build_generation("a", {"messages": HISTORY, "tools": [invalid_tool]}, traceId="t4"),
    ]
    output, cases = init_suite(user, observations)
    assert [(case["id"], "reference" in case) for case in cases] == [("t1", False), ("t2", False)]
    assert "an image or a PDF): t3." in output
    assert "): t4." in output


def test_the_system_option_replaces_the_recorded_system_prompt(user):
    init_suite(user, [LOOKUP], "--system", "Be kind.")
    user("run", "suite.yaml")
    assert user.server.requests[0].turns == [SYSTEM | {"content": "Be kind."}, QUESTION]


def test_with_rows_the_observations_are_a_dataset(user):
    path = write_documents({"data": [build_observation("a", question="Hi")]})
    user("init", "--from", path, "--rows", "data")
    assert yaml.safe_load(Path("suite.yaml").read_text())["cases"][0]["dataset"] == path


@pytest.mark.parametrize("history", [[QUESTION], [SYSTEM, QUESTION], HISTORY])
def test_a_system_message_after_the_last_user_turn_is_sent_and_imported(user, history):
    reminder = {"role": "system", "content": "Reply in French."}
    messages = [*history, reminder]
    init_suite(user, [build_generation(messages=messages)])
    user("run", "suite.yaml")
    turns = user.server.requests[0].turns
    assert [turn["role"] for turn in turns] == [message["role"] for message in messages]
    assert turns[-1] == reminder
    for flags in ([], ["--suite", "suite.yaml", "--new-run"]):
        user("import", "traces.json", *flags)
        [reply] = user.export_replies()
        assert (reply["input"]["messages"][-1], reply["output"]) == (reminder, ANSWER["content"])


def test_a_trace_with_an_assistant_prefill_is_left_out_and_named(user):
    prefill = {"role": "assistant", "content": '{"city":'}
    prefilled = build_generation(messages=[QUESTION, prefill], output='"Paris"}', traceId="t2")
    output, [case] = init_suite(user, [LOOKUP, prefilled])
    expected = "Left out 1 trace whose input ends with an assistant prefill: t2."
    assert case["id"] == "t1"
    assert expected in output
    assert expected in user("import", "traces.json").output


def test_an_answer_that_was_appended_to_the_input_is_no_prefill(user):
    _, [case] = init_suite(user, [build_generation(messages=[QUESTION, ANSWER])])
    assert (case["prompt"], case["reference"]) == (QUESTION["content"], ANSWER["content"])

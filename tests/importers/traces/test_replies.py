"""Which call of a trace is the answer, and what belongs to its reply."""

import pytest

from tests.importers.traces.helpers import (
    ANSWER,
    QUESTION,
    RESULT,
    SYSTEM,
    assert_is_order_lookup,
    build_call,
    build_generation,
    build_observation,
    format_time,
    import_documents,
    summarize_transcript,
    write_documents,
)

TEXT = ANSWER["content"]
FAILURE = {"level": "ERROR", "statusMessage": "overloaded", "output": None}


def test_routers_sub_agents_guards_and_embeddings_are_not_the_answer(user):
    observations = [
        build_generation("router", "Classify it.", "orders", model="small"),
        build_generation("first", [SYSTEM, QUESTION], build_call(), start=2),
        build_generation("last", [SYSTEM, QUESTION, build_call(), RESULT], start=4),
        build_observation("audit", "TOOL", start=6),
        build_generation("sub-agent", "Audit it.", "done", parent="audit", start=6),
        build_observation("guard", "GUARDRAIL", start=7),
        build_generation("verdict", "Is it safe?", "safe", parent="guard", start=7),
        build_generation("vector", "text", [0.1], model="text-embedding-3", start=8),
    ]
    output, [reply] = import_documents(user, observations[::-1])
    assert_is_order_lookup(reply)
    assert (reply["model"], reply["input_tokens"], reply["cost_usd"]) == ("old", 40, 1)
    assert "Took the last of several unrelated model calls as the answer in 1 trace: t1." in output


@pytest.mark.parametrize(
    "returned", [TEXT, {"answer": TEXT}, {"messages": [QUESTION, ANSWER], "title": "An order"}]
)
def test_the_answer_is_the_call_whose_text_the_application_returned(user, returned):
    observations = [
        build_observation("root", "SPAN", output=returned),
        build_generation(parent="root"),
        build_generation("title", "Name it.", "An order", parent="root", start=3, model="small"),
    ]
    output, [reply] = import_documents(user, observations)
    assert (reply["output"], reply["model"]) == (TEXT, "old")
    assert "Took" not in output


@pytest.mark.parametrize("parent", ["wrapper", None])
def test_a_call_that_is_recorded_twice_counts_once(user, parent):
    observations = [
        build_generation("wrapper", endTime=format_time(9)),
        build_generation("inner", parent=parent, start=2),
        build_observation("agent", "AGENT", usageDetails={"input": 10}, totalCost=0.25),
    ]
    _, [reply] = import_documents(user, observations)
    assert (reply["input_tokens"], reply["cost_usd"], reply["latency_s"]) == (10, 0.25, 1)


def test_a_sum_with_an_unknown_term_is_unknown(user):
    router = build_generation("router", "Classify it.", "orders", totalCost=0)
    _, [reply] = import_documents(user, [router, build_generation(start=2)])
    assert (reply["input_tokens"], reply["cost_usd"]) == (20, None)


def test_a_call_that_records_only_the_tool_result_continues_the_one_before(user):
    first = build_generation("first", [SYSTEM, QUESTION], build_call())
    output, [reply] = import_documents(user, [first, build_generation("last", [RESULT], start=3)])
    assert_is_order_lookup(reply)
    assert "Took" not in output


def test_a_result_that_no_message_has_comes_from_the_tools_span(user):
    observations = [
        build_generation("first", [SYSTEM, QUESTION], build_call(), name="turn"),
        build_observation("t1", "TOOL", name="find", input={"order": 7}, output="lost"),
        build_observation("t2", "TOOL", name="find", input={"order": 881}, output="delivered"),
        build_generation("last", None, name="turn", start=3),
    ]
    _, [reply] = import_documents(user, observations)
    assert_is_order_lookup(reply)


def test_earlier_turns_belong_to_the_case(user):
    history = [QUESTION, build_call(), RESULT, ANSWER, {"role": "user", "content": "And 882?"}]
    messages = [*history, build_call('{"order": 882}'), RESULT | {"content": "lost"}]
    _, [reply] = import_documents(user, [build_generation("a", messages, "It is lost.")])
    assert len(reply["input"]["messages"]) == len(history)
    assert summarize_transcript(reply) == [[("find", {"order": 882})], "lost", "It is lost."]


def test_a_retried_call_is_a_reply_and_a_failed_one_is_lost_by_the_same_model(user):
    observations = [
        build_generation("try", **FAILURE),
        build_generation("retry", start=3, model="old-2026-01-01"),
        build_generation("a", "Hi", traceId="t2", **FAILURE),
    ]
    output, replies = import_documents(user, observations)
    assert {reply["case"]: (reply["model"], reply["error"]) for reply in replies} == {
        "t1": ("old-2026-01-01", None),
        "t2": ("old-2026-01-01", "overloaded"),
    }
    assert "Took" not in output


def test_models_that_answered_the_same_prompt_share_a_case(user):
    observations = [
        build_generation(name="chat old"),
        build_generation(name="chat new", traceId="t2", model="new", output="Delivered."),
    ]
    output, replies = import_documents(user, observations)
    assert "2 replies to 1 case from 2 models" in output
    assert not any(reply["metadata"] for reply in replies)


def test_traces_without_a_reply_are_counted_and_named(user):
    unusable = [
        build_generation("a", None, None, traceId="t2"),
        build_observation("a", "SPAN", traceId="t3", input={"args": [1]}, output="ok"),
        build_generation("a", [QUESTION, RESULT], traceId="t4"),
    ]
    message = user.expect_error("import", write_documents(unusable))
    assert "Enable the capture of message content" in message
    output, [_] = import_documents(user, [build_generation(), *unusable])
    assert "Left out 2 traces with no messages: t2, t3." in output
    assert "Left out 1 trace with a tool result that answers no call: t4." in output


def test_the_applications_input_and_output_stand_in_for_those_of_its_model(user):
    trace = {"id": "t1", "timestamp": "", "bookmarked": False, "input": "Hi", "output": "Hello"}
    document = {"trace": trace, "observations": [build_generation("a", None, None)]}
    output, [reply] = import_documents(user, document)
    assert (reply["prompt"], reply["output"], reply["model"]) == ("Hi", "Hello", "old")
    assert "Took the application's input and output" in output

"""Responses that are specific to OpenAI's Responses API."""

import pytest

from tests.client import Client, call
from tests.server import API_FORMATS, DONE, build_json_response, build_stream, build_typed_event
from tui_eval.domain.suite import Model
from tui_eval.providers.apis import openai_responses

API = API_FORMATS["responses"]


def build_message_item(text, phase=None):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def build_delta_stream(*items):
    events = []
    for item in items:
        events.append(build_typed_event("response.output_item.added", item=item | {"content": []}))
        events += [API.text(part["text"]) for part in item.get("content", [])]
    return build_stream(*events, API.end(output=items))


def build_completed_response(*items):
    return build_json_response({"status": "completed", "output": items})


def build_final_event_stream(*items):
    return build_stream(API.end(output=items))


SEARCH = {"type": "web_search_call", "status": "completed"}
REASONING_ITEM = {"type": "reasoning", "summary": [{"text": "One."}, {"text": "Two."}]}
CALL = {"type": "function_call", "name": "f", "call_id": "c", "arguments": "{}"}


@pytest.mark.parametrize(
    "send", [build_delta_stream, build_completed_response, build_final_event_stream]
)
@pytest.mark.parametrize(
    ("items", "shown", "reasoning"),
    [
        ([build_message_item("a"), SEARCH, build_message_item("b")], "ab", ""),
        (
            [
                build_message_item("Wait.", "commentary"),
                SEARCH,
                build_message_item("4", "final_answer"),
            ],
            "4",
            "Wait.",
        ),
        ([build_message_item("Wait.", "commentary"), CALL], "Wait.\n→ f({})", ""),
        ([REASONING_ITEM, build_message_item("4")], "4", "One.\n\nTwo."),
    ],
)
def test_several_items_make_one_reply(server, send, items, shown, reasoning):
    completion = call(server, send(*items), api="responses")
    assert (completion.display_text, completion.reasoning) == (shown, reasoning)


@pytest.mark.parametrize(
    "answer",
    [
        build_stream(build_typed_event("response.refusal.delta", delta="No."), API.end()),
        build_completed_response(
            {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
        ),
    ],
)
def test_a_refusal_is_marked(server, answer):
    completion = call(server, answer, api="responses")
    assert (completion.output, completion.refused) == ("No.", True)


@pytest.mark.parametrize(
    "answer",
    [
        build_stream(
            API.text("hal"), build_typed_event("response.failed", response={"error": {"code": "x"}})
        ),
        build_stream(API.text("hal"), build_typed_event("response.failed", response={})),
        build_stream(API.text("hal"), DONE),
        build_json_response({"status": "queued", "output": []}),
    ],
)
def test_a_response_that_did_not_complete_is_no_reply(server, answer):
    completion = call(server, answer, api="responses")
    assert completion.error and not completion.output


@pytest.mark.parametrize(("cap", "truncated"), [(5, True), (6, False)])
def test_a_completed_reply_that_used_the_whole_cap_is_truncated(server, cap, truncated):
    assert Client(server.url, api="responses").call(max_tokens=cap).truncated == truncated


def test_the_deployment_is_removed_from_a_classic_azure_url():
    model = Model(name="m", base_url="https://r.test/openai/deployments/m?api-version=7")
    assert openai_responses.build_url(model) == "https://r.test/openai/responses?api-version=7"


def test_truncated_commentary_is_reasoning_and_not_output(server):
    items = [build_message_item("Lisbon, perhaps.", "commentary")]
    answer = build_json_response({"status": "incomplete", "output": items})
    completion = call(server, answer, api="responses")
    assert (completion.output, completion.reasoning) == ("", "Lisbon, perhaps.")
    assert completion.truncated

"""What each API and provider is sent when a tool loop or a conversation continues."""

import json
import re

import pytest

from tests.server import API_FORMATS, build_delta, build_error, build_json_response, build_stream

TOOL = {"name": "f", "parameters": {"type": "object"}, "result": "found"}
SIGNATURE = {"google": {"thought_signature": "signed"}}

in_each_api = pytest.mark.parametrize("api", API_FORMATS)


def build_calls(api, *call_ids, name="f", arguments="{}"):
    """Return a response with signed reasoning and one call for each id."""
    function = {"name": name, "arguments": arguments}
    if api == "chat":
        calls = [{"id": call_id, "function": function} for call_id in call_ids]
        details = [{"type": "reasoning.encrypted", "id": call_ids[0], "data": "signed"}]
        message = {"tool_calls": calls, "reasoning_details": details}
        return build_json_response({"choices": [{"message": message, "finish_reason": "stop"}]})
    if api == "responses":
        reasoning = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "signed"}
        calls = [{"type": "function_call", "call_id": call_id, **function} for call_id in call_ids]
        return build_json_response({"output": [reasoning, *calls]})
    thinking = {"type": "thinking", "thinking": "", "signature": "signed"}
    calls = [
        {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        for call_id in call_ids
    ]
    return build_json_response({"content": [thinking, *calls], "stop_reason": "tool_use"})


def iter_objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iter_objects(child)


def list_calls(request):
    """Return the id, name and arguments of each call that `request` sends back."""
    calls = []
    for item in iter_objects(request.turns):
        if item.get("type") == "tool_use":
            calls.append((item["id"], item["name"], item["input"]))
        elif item.get("type") in ("function", "function_call"):
            function = item.get("function", item)
            call_id = item.get("call_id") or item["id"]
            calls.append((call_id, function["name"], json.loads(function["arguments"])))
    return calls


def list_results(request):
    """Return the call id and text of each tool result."""
    results = []
    for item in iter_objects(request.turns):
        if item.get("type") == "function_call_output":
            results.append((item["call_id"], item["output"]))
        elif call_id := item.get("tool_call_id") or item.get("tool_use_id"):
            results.append((call_id, item["content"]))
    return results


def run_loop(user, api, *responses, model="a", code=0, **fields):
    user.server.set_responses(*responses, "Done.")
    case = {"prompt": "Go.", "tools": [TOOL], "checks": [{"equals": "Done."}], **fields}
    user.run([case], models=[{"name": model, "api": api}], code=code)
    return user.server.requests[-1]


@in_each_api
def test_loop_sends_back_ids_results_and_signed_reasoning(user, api):
    request = run_loop(user, api, build_calls(api, "a", "b"), build_calls(api, "c"))
    assert list_calls(request) == [(call_id, "f", {}) for call_id in "abc"]
    assert list_results(request) == [(call_id, "found") for call_id in "abc"]
    assert json.dumps(request.turns).count("signed") == 2
    assert user.export_model("a")["score"] == 1


@in_each_api
def test_empty_and_repeated_ids_are_replaced_alike_in_every_request(user, api):
    responses = [build_calls(api, "", "", "0"), build_calls(api, "0"), build_error(400)]
    request = run_loop(user, api, *responses, code=3)
    call_ids = [call_id for call_id, _, _ in list_calls(request)]
    assert len(set(call_ids)) == 4 and all(call_ids) and call_ids[2] == "0"
    assert [call_id for call_id, _ in list_results(request)] == call_ids
    previous_turns = user.server.requests[-2].turns
    assert request.turns[: len(previous_turns)] == previous_turns
    user("run", "suite.yaml", "--resume")
    assert user.server.requests[-1].body == request.body


@pytest.mark.parametrize(
    ("api", "model", "pattern"),
    [
        ("messages", "a", "[0-9a-f]{9}"),
        ("chat", "devstral", "[0-9a-f]{9}"),
        ("chat", "kimi-k2", "functions.f:0"),
    ],
)
def test_id_is_replaced_only_if_the_provider_would_reject_it(user, api, model, pattern):
    request = run_loop(user, api, build_calls(api, "functions.f:0"), model=model)
    [(call_id, _)] = list_results(request)
    assert re.fullmatch(pattern, call_id)
    assert {item["id"] for item in iter_objects(request.turns) if "id" in item} == {call_id}


@in_each_api
@pytest.mark.parametrize("arguments", ['{"a": ', "[1]", '{"a": NaN}'])
def test_malformed_arguments_are_sent_back_as_an_object(user, api, arguments):
    request = run_loop(user, api, build_calls(api, "a", arguments=arguments))
    assert list_calls(request) == [("a", "f", {"INVALID_JSON": arguments})]
    assert list_results(request)[0][1].startswith("Error: ")


@in_each_api
def test_unknown_tool_is_sent_back_with_a_valid_name(user, api):
    request = run_loop(user, api, build_calls(api, "a", name="tools.f", arguments=""))
    assert list_calls(request) == [("a", "tools_f", {})]
    assert "tools.f" in list_results(request)[0][1]


@in_each_api
def test_blank_turn_and_result_are_sent_as_a_placeholder(user, api):
    tools = [TOOL | {"result": ""}]
    request = run_loop(user, api, build_calls(api, "a"), " ", tools=tools, turns=["Well?"])
    assert list_results(request) == [("a", "(nothing)")]
    assert request.turns[-2]["content"] == "(nothing)"


@pytest.mark.parametrize(
    ("model", "expected"), [("deepseek-chat", ""), ("kimi-k2", " "), ("a", None)]
)
def test_reasoning_content_is_added_where_it_is_required(user, model, expected):
    request = run_loop(user, "chat", build_calls("chat", "a"), model=model)
    assert request.turns[1].get("reasoning_content") == expected


@pytest.mark.parametrize(
    "fields", [{"extra_content": SIGNATURE}, {"tool_calls": [{"extra_content": SIGNATURE}]}]
)
def test_gemini_signature_in_a_later_chunk_is_sent_on_the_first_call(user, fields):
    call = API_FORMATS["chat"].tool_call(0, "f", "{}")
    request = run_loop(user, "chat", build_stream(call, build_delta("stop", **fields)))
    assert request.turns[1]["tool_calls"][0]["extra_content"] == SIGNATURE


@in_each_api
@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "f"}}])
def test_forced_tool_choice_applies_to_the_first_call_of_each_turn(user, api, choice):
    responses = [build_calls(api, "a"), "One.", build_calls(api, "b")]
    run_loop(user, api, *responses, params={"tool_choice": choice}, turns=["Again."])
    is_auto = ["auto" in str(request.body["tool_choice"]) for request in user.server.requests]
    assert is_auto == [False, True, False, True]


def test_required_tool_choice_is_kept_if_a_tool_ends_the_reply(user):
    fields = {"tools": [TOOL, {"name": "finish"}], "params": {"tool_choice": "required"}}
    request = run_loop(user, "chat", build_calls("chat", "a"), **fields)
    assert request.body["tool_choice"] == "required"

"""The tool loop with fixed results, and conversations with fixed turns."""

import pytest

from tests.server import build_delta, build_error, build_stream

FIND_ORDER = {"name": "find_order", "parameters": {"type": "object"}, "result": {"status": "sent"}}
REFUND = {
    "name": "refund",
    "parameters": {"type": "object", "required": ["order"]},
    "results": [{"arguments": {"order": 881}, "result": "done"}, {"error": "No such order"}],
}
PRICED_MODEL = [{"name": "a", "price": {"input": 1e5, "output": 0}}]


def build_case(**fields):
    return [{"id": "refund", "prompt": "Refund 881.", "tools": [FIND_ORDER, REFUND], **fields}]


def build_calls(*calls, finish="tool_calls", id_prefix="id"):
    entries = [
        {"index": index, "id": f"{id_prefix}{index}", "function": {"name": name, "arguments": text}}
        for index, (name, text) in enumerate(calls)
    ]
    return build_stream(build_delta(tool_calls=entries), build_delta(finish))


def list_tool_results(request):
    return [turn["content"] for turn in request.turns if turn["role"] == "tool"]


def test_calls_are_answered_until_the_final_answer(user):
    user.server.set_responses(
        build_calls(("find_order", "{}")),
        build_calls(("refund", '{"order": 881, "reason": "x"}'), ("refund", '{"order": 1}')),
        "Refunded.",
    )
    user.run(build_case(checks=[{"equals": "Refunded."}]), models="a")
    results = list_tool_results(user.server.requests[-1])
    assert results == ['{"status": "sent"}', "done", "Error: No such order"]
    assert user.export_model("a")["score"] == 1
    assert user.run_sql("select output from replies") == [("Refunded.",)]
    assert user.run_sql("select count(*) from pending_steps") == [(0,)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("delete", "{}"), "not one of the case's tools"),
        (("refund", '{"order'), "not JSON"),
        (("refund", "{}"), "order"),
    ],
)
def test_invalid_call_is_answered_with_an_error(user, call, cause):
    user.server.set_responses(build_calls(call), "Sorry.")
    user.run(build_case(), models="a")
    [result] = list_tool_results(user.server.requests[-1])
    assert result.startswith("Error: ") and cause in result


def test_call_to_a_tool_with_no_handler_ends_the_reply(user):
    user.server.set_responses(build_calls(("find_order", "{}"), ("finish", "{}")))
    user.run(build_case(tools=[FIND_ORDER, {"name": "finish"}]), models="a")
    assert len(user.server.requests) == 1


def test_truncated_calls_are_not_run(user):
    user.server.set_responses(build_calls(("find_order", "{}"), finish="length"))
    user.run(build_case(), models="a")
    assert len(user.server.requests) == 1


def test_max_steps_fails_the_reply_without_a_check(user):
    user.server.set_responses(build_calls(("find_order", "{}")))
    user.run(build_case(max_steps=3), models="a")
    assert len(user.server.requests) == 3
    assert user.export_model("a")["causes"] == {"max_steps": 1}


def test_max_steps_applies_to_each_turn(user):
    call = build_calls(("find_order", "{}"))
    user.server.set_responses(call, "One.", call, "Two.")
    user.run(build_case(max_steps=2, turns=["Again."], checks=[{"equals": "Two."}]), models="a")
    assert user.export_model("a")["score"] == 1


def test_turns_follow_the_replies_and_usage_covers_all(user):
    user.server.set_responses("A kettle boils water.", "It boils.")
    user.run([{"turns": ["Describe a kettle.", "Shorter."]}], models=PRICED_MODEL)
    contents = [turn["content"] for turn in user.server.requests[-1].turns]
    assert contents == ["Describe a kettle.", "A kettle boils water.", "Shorter."]
    model = user.export_model("a")
    assert (model["cost_usd"], model["input_tokens"]) == (2, 20)


def test_resume_continues_a_lost_reply_from_its_last_step(user):
    user.server.set_responses(build_calls(("find_order", "{}")), build_error(400))
    user.run(build_case(checks=[{"equals": "Done."}]), models="a", code=3)
    user.server.requests.clear()
    user.server.set_responses("Done.")
    user("run", "suite.yaml", "--resume")
    [request] = user.server.requests
    assert list_tool_results(request) == ['{"status": "sent"}']
    assert user.export_model("a")["score"] == 1


def test_budget_stops_between_steps_and_resume_repeats_no_call(user):
    user.server.set_responses("First.", "Second.", "Third.")
    cases = [{"turns": ["a", "b", "c"], "checks": [{"equals": "Third."}]}]
    user.run(cases, "--budget", "1.5", models=PRICED_MODEL, code=3)
    assert len(user.server.requests) == 2
    assert user.export_replies() == []
    user("run", "suite.yaml", "--resume")
    assert len(user.server.requests) == 3
    assert user.export_model("a")["cost_usd"] == 3


def test_transcripts_that_differ_only_in_call_ids_have_one_hash(user):
    def respond(request):
        if list_tool_results(request):
            return "Done."
        arguments = '{"other": 1}' if request.model == "c" else "{}"
        return build_calls(("find_order", arguments), id_prefix=request.model)

    user.server.script = respond
    user.run(build_case(), models="abc")
    (a,), (b,), (c,) = user.run_sql("select words from replies order by model")
    assert a == b != c


def test_reuse_calls_again_only_if_a_later_step_could_differ(user):
    user.run([{"id": "x", "turns": ["a", "b"]}], models="a")
    user.run([{"id": "x", "turns": ["a", "b"], "rubric": "New?"}], "--reuse", "1", models="a")
    assert len(user.server.requests) == 2
    user.run([{"id": "x", "turns": ["a", "c"]}], "--reuse", "2", models="a")
    assert len(user.server.requests) == 4


def test_cases_that_differ_only_in_results_are_not_duplicates(user):
    lost_order = FIND_ORDER | {"result": "lost"}
    user.run(build_case() + build_case(id="lost", tools=[lost_order, REFUND]), models="a")
    assert user.run_sql("select count(distinct context_id) from cases") == [(2,)]


def test_repair_request_continues_the_whole_transcript(user):
    user.server.set_responses(build_calls(("find_order", "{}")), "no", "{}")
    user.run(build_case(schema={}, repair=True), models="a")
    roles = [turn["role"] for turn in user.server.requests[-1].turns]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]
    assert user.export_model("a")["json"]["after_repair"] == 1

"""Conversations from a dataset, and with a simulated user."""

import json
from pathlib import Path

import pytest
from PIL import Image

from tests.runner.test_tool_loop import FIND_ORDER, PRICED_MODEL, build_calls
from tests.server import build_error, build_reply
from tui_eval.domain.case import Case
from tui_eval.domain.message import Message
from tui_eval.grading.near_duplicates import find_hidden_duplicate
from tui_eval.storage.runs import get_run
from tui_eval.storage.search import find_replies_with_text
from tui_eval.suite.fields.tools import CaseTools


def build_case(user, **simulated_user):
    model = {"name": "sim", "base_url": user.server.url, "price": {"input": 2e5, "output": 0}}
    fields = {"model": model, "instructions": "You lost the receipt.", **simulated_user}
    return {"id": "haggle", "prompt": "Refund me.", "simulated_user": fields}


def script_turns(user, *user_turns):
    queue = list(user_turns)
    user.server.script = lambda request: queue.pop(0) if request.model == "sim" else "No."


def list_requests(user, model):
    return [
        [(turn["role"], turn["content"]) for turn in request.turns]
        for request in user.server.requests
        if request.model == model
    ]


def test_simulated_user_writes_turns_until_it_ends_the_conversation(user):
    script_turns(user, "Please.", "[END]")
    user.run([build_case(user)], models=PRICED_MODEL)
    assert [content for _, content in list_requests(user, "a")[-1]] == [
        "Refund me.",
        "No.",
        "Please.",
    ]
    (_, system), *turns = list_requests(user, "sim")[0]
    assert system.endswith("You lost the receipt.")
    assert turns[1:] == [("assistant", "Refund me."), ("user", "No.")]
    assert user.export_model("a")["cost_usd"] == 2


def test_text_before_the_end_marker_is_answered(user):
    script_turns(user, "Yes, go ahead. [END]")
    user.run([build_case(user)], models="a")
    assert list_requests(user, "a")[-1][-1] == ("user", "Yes, go ahead.")
    assert len(list_requests(user, "sim")) == 1


def test_max_turns_counts_the_fixed_turns(user):
    script_turns(user, "Third.")
    user.run([build_case(user, max_turns=3) | {"turns": ["Second."]}], models="a")
    assert (len(list_requests(user, "a")), len(list_requests(user, "sim"))) == (3, 1)


def test_simulated_user_sees_no_system_prompt_or_tool_result(user):
    user.server.set_responses(build_calls(("find_order", "{}")), "No.", "[END]")
    user.run([build_case(user) | {"tools": [FIND_ORDER], "system": "Policy 7"}], models="a")
    sent = json.dumps(user.server.requests[-1].body)
    assert not any(text in sent for text in ("Policy 7", "find_order", "sent"))


@pytest.mark.parametrize("failure", [build_error(400), " ", build_reply("I wan", finish="length")])
def test_failed_simulated_user_loses_the_reply_and_resume_continues(user, failure):
    script_turns(user, failure, "[END]")
    user.run([build_case(user) | {"checks": [{"equals": "No."}]}], models="a", code=3)
    assert user.run_sql("select status, cause from replies") == [("error", "simulated_user")]
    user("run", "suite.yaml", "--resume", "--timeout", "9")
    assert len(list_requests(user, "a")) == 1
    assert user.export_model("a")["score"] == 1


def test_simulated_user_counts_towards_the_budget(user):
    script_turns(user, "Please.")
    user.run([build_case(user)], "--budget", "2.5", models=PRICED_MODEL, code=3)
    assert len(user.server.requests) == 2


def test_reuse_calls_again_when_the_simulated_user_changes(user):
    script_turns(user, "[END]", "[END]")
    case = build_case(user)
    user.run([case], models="a")
    user.run([case], "--reuse", "1", models="a")
    assert len(user.server.requests) == 2
    case["simulated_user"]["model"]["params"] = {"temperature": 0}
    user.run([case], "--reuse", "2", models="a")
    assert len(user.server.requests) == 4


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": {"name": "x", "command": ["cat"]}}, "cannot have 'command'"),
        ({"model": "nowhere"}, "simulated_user"),
        ({"instructions": " "}, "'instructions' is blank"),
    ],
)
def test_invalid_simulated_user_is_rejected_before_any_call(user, fields, message):
    assert message in user.expect_error("run", user.write_suite([build_case(user, **fields)]))
    assert not user.server.requests


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rows.jsonl", '{"turns": ["a", "b"]}\n{"turns": ["a", "c"]}\n'),
        ("rows.csv", 'turns\n"[""a"", ""b""]"\n"[""a"", ""c""]"\n'),
    ],
)
def test_turns_come_from_a_dataset_column(user, name, text):
    Path(name).write_text(text)
    user.run([{"dataset": name, "turns": "{{ turns }}"}], models="a")
    assert sorted(request.prompt for request in user.server.requests) == ["a", "a", "b", "c"]


def test_row_fills_tool_results_and_instructions(user):
    Path("rows.csv").write_text("state,goal\nlost,a refund\n")
    user.server.set_responses(build_calls(("find_order", "{}")), "No.", "[END]")
    case = build_case(user, instructions="You want {{ goal }}.")
    tool = FIND_ORDER | {"result": {"status": "{{ state }}"}}
    user.run([case | {"dataset": "rows.csv", "tools": [tool]}], models="a")
    assert list_requests(user, "a")[-1][-1] == ("tool", '{"status": "lost"}')
    assert list_requests(user, "sim")[0][0][1].endswith("You want a refund.")


def build_lookup_tool(arguments, result):
    parameters = {"type": "object", "properties": {"order": {"type": "string"}}}
    results = [{"arguments": arguments, "result": result}]
    return {"name": "find", "parameters": parameters, "results": results}


def test_cell_in_a_result_entry_has_its_parameters_type_and_a_result_stays_text(user):
    Path("rows.csv").write_text("order,total\n881,1.50\n")
    user.server.set_responses(build_calls(("find", '{"order": "881"}')), "Done.")
    tool = build_lookup_tool({"order": "{{ order }}"}, "{{ total }}")
    user.run([{"dataset": "rows.csv", "prompt": "{{ order }}", "tools": [tool]}], models="a")
    assert list_requests(user, "a")[-1][-1] == ("tool", "1.50")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order": 881}, "$.order does not fit"),
        ({"oder": "881"}, "'oder', which is not a parameter"),
    ],
)
def test_result_entry_that_no_call_can_match_is_rejected(user, arguments, message):
    suite = user.write_suite([{"prompt": "p", "tools": [build_lookup_tool(arguments, "x")]}])
    assert message in user.expect_error("validate", suite)


def test_ask_sends_the_default_attachments_and_turns(user):
    Image.new("RGB", (2, 2)).save("a.png")
    defaults = {"attachments": "a.png", "turns": ["Sure?"]}
    user(
        "ask",
        "Round?",
        "--suite",
        user.write_suite(["p"], models="a", defaults=defaults),
        "--headless",
    )
    question, _, later_turn = user.server.requests[-1].turns
    assert [part["type"] for part in question["content"]] == ["text", "image_url"]
    assert later_turn["content"] == "Sure?"


def test_ask_that_repeats_a_later_turn_of_an_ungraded_case_is_blind(user):
    later_turn = "Now say it in exactly five words."
    user.run([{"id": "c", "turns": ["Describe a kettle.", later_turn]}])
    store = user.open_store()
    asked_case = Case(id="ask", messages=[Message.from_text("user", later_turn)])
    assert find_hidden_duplicate(store, asked_case, candidate_runs=[get_run(store)], grader="me")


@pytest.mark.parametrize("query", ['"order": 902', 'find_order({"order":902'])
def test_search_finds_arguments_as_shown_and_as_written(user, query):
    user.server.set_responses(build_calls(("find_order", '{"order":902}')), "Done.")
    user.run([{"id": "c", "prompt": "p", "tools": [FIND_ORDER]}], models="a")
    assert find_replies_with_text(user.open_store(), 1, None, query) == {("c", "a", 1)}


def test_call_that_ends_the_reply_before_a_fixed_turn_fails_it(user):
    user.server.set_responses(build_calls(("look", "{}")))
    tools = [{"name": "look"}, {"name": "delete"}]
    user.run([{"turns": ["a", "b"], "tools": tools, "checks": [{"not_tool_call": "delete"}]}])
    assert user.export_model("a")["causes"] == {"unsent_turn": 1}


def test_reuse_reprices_the_simulated_user(user):
    script_turns(user, "[END]")
    case = build_case(user) | {"turns": ["Second."]}
    user.run([case], models=PRICED_MODEL)
    case["simulated_user"]["model"]["price"]["input"] *= 2
    user.run([case], "--reuse", "1", models=PRICED_MODEL)
    model = user.export_model("a")
    assert (model["simulated_user_cost_usd"], model["cost_usd"]) == (4, 2)


def test_secrets_of_unselected_cases_and_models_are_redacted(user, monkeypatch):
    names = ["SIM_CRED", "SHOP_CRED", "OTHER_CRED"]
    for name in names:
        monkeypatch.setenv(name, f"leak-{name}")
    Path("app.py").write_text(
        f"import os\ndef read(request=None):\n    return ' '.join(map(os.getenv, {names}))\n"
    )
    conversation = build_case(user)
    conversation["simulated_user"]["model"]["api_key_env"] = "SIM_CRED"
    cases = [
        {"id": "t", "prompt": "p", "tools": [{"name": "read", "python": "app.py:read"}]},
        {"id": "m", "prompt": "p", "tools": [{"mcp": ["true"], "env": ["SHOP_CRED"]}]},
        conversation,
    ]
    monkeypatch.setattr(
        "tui_eval.runner.loop.mcp_listing._list_live_tools",
        lambda server, _: CaseTools([{"name": "x"}], {"x": server | {"tool": "x"}}),
    )
    models = [
        {"name": "a", "base_url": user.server.url},
        {"name": "b", "base_url": user.server.url, "api_key_env": "OTHER_CRED"},
        {"name": "app", "python": "app.py:read"},
    ]
    Path("suite.yaml").write_text(json.dumps({"models": models, "cases": cases}))
    user.server.set_responses(build_calls(("read", "{}")), "Done.")
    user("run", "suite.yaml", "--case", "t", "-m", "a", "-m", "app")
    assert user.run_sql("select count(*) from steps where output = '[key] [key] [key]'") == [(2,)]


def test_transcript_of_an_applications_repair_is_checked_also_on_reuse(user):
    Path("app.py").write_text(
        "def answer(request):\n"
        "    if len(request['messages']) == 1:\n"
        "        return 'no'\n"
        "    calls = [{'function': {'name': 'refund', 'arguments': '{}'}}]\n"
        "    return {'output': '{}', 'transcript': [{'role': 'assistant', 'tool_calls': calls}]}\n"
    )
    case = {"prompt": "p", "schema": {}, "repair": True, "checks": [{"not_tool_call": "refund"}]}
    suite = {"models": [{"name": "a", "python": "app.py:answer"}], "cases": [case]}
    Path("suite.yaml").write_text(json.dumps(suite))
    for flags in ([], ["--reuse", "1"]):
        user("run", "suite.yaml", *flags)
        repair = user.export_replies()[0]["repair"]
        assert repair["passed"] is False and "refund" in json.dumps(repair["transcript"])

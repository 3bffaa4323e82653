"""Importing OpenAI batch files."""

import json
from pathlib import Path

import pytest


def write_lines(name, *lines):
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return name


def build_request(custom_id, **body):
    body = body or {"messages": [{"role": "user", "content": f"ask {custom_id}"}]}
    return {"custom_id": custom_id, "method": "POST", "body": {"model": "m", **body}}


def build_result(custom_id, code=200, **body):
    return {
        "custom_id": custom_id,
        "response": {"status_code": code, "body": body},
        "error": None,
    }


def build_chat_result(custom_id, text, model="m-2026"):
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 5, "completion_tokens": 2}
    return build_result(custom_id, model=model, choices=[choice], usage=usage)


def build_expired_result(custom_id):
    return {"custom_id": custom_id, "response": None, "error": {"message": "expired"}}


def get_replies_by_case(user, *names):
    return {reply["case"]: tuple(reply[name] for name in names) for reply in user.export_replies()}


def test_results_match_requests_in_any_order_and_unanswered_requests_are_lost(user):
    files = [
        write_lines("errors.jsonl", build_expired_result("d")),
        write_lines(
            "out.jsonl",
            build_result("c", 400, error={"message": "too long"}),
            build_chat_result("a", "yes"),
        ),
        write_lines("in.jsonl", *map(build_request, "abcd")),
    ]
    user("import", *files)
    assert get_replies_by_case(user, "model", "prompt", "error", "input_tokens") == {
        "a": ("m-2026", "ask a", None, 5),
        "b": ("m-2026", "ask b", "the batch has no result for it", None),
        "c": ("m-2026", "ask c", "too long", None),
        "d": ("m-2026", "ask d", "expired", None),
    }


def test_responses_are_read(user):
    items = [
        {"type": "reasoning", "summary": [{"text": "Hm."}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Par"}]},
        {"type": "function_call", "name": "add", "arguments": "{}"},
    ]
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    asked = [{"role": "user", "content": [{"type": "input_text", "text": "Capital?"}]}]
    user(
        "import",
        write_lines("in.jsonl", build_request("a", instructions="Be brief", input=asked)),
        write_lines("out.jsonl", build_result("a", model="m", output=items, **cut)),
    )
    assert get_replies_by_case(
        user, "prompt", "output", "reasoning", "finish_reason", "tool_calls"
    )["a"] == (
        "system: Be brief\n\nuser: Capital?",
        "Par",
        "Hm.",
        "length",
        [{"name": "add", "arguments": "{}"}],
    )


def test_suite_supplies_prompts_and_checks_and_import_warns_without_one(user):
    outputs = [
        write_lines("x.jsonl", build_chat_result("a", "yes", "x")),
        write_lines("y.jsonl", build_chat_result("a", "no", "y")),
    ]
    assert "has no prompts" in user("import", *outputs).stderr
    cases = [{"id": name, "prompt": "Well?", "expected": "yes"} for name in "ab"]
    stderr = user("import", *outputs, "--suite", user.write_suite(cases)).stderr
    assert [reply["status"] for reply in user.export_replies()] == ["pass", "fail"]
    assert user.export_replies()[0]["prompt"] == "Well?"
    assert "leaves out 1 case of the suite" in stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([[build_request("a")]], "the input of an OpenAI batch"),
        ([[build_request("a")], [build_chat_result("b", "x")]], "no custom_id in common"),
        (
            [[build_request("a")], [build_chat_result("a", "x"), build_chat_result("b", "x")]],
            "has no custom_id 'b'",
        ),
        (
            [[build_request("a")], [build_request("a", input="?")], [build_chat_result("a", "x")]],
            "a different request",
        ),
        (
            [
                [build_chat_result("a", "x")],
                [build_chat_result("a", "x", "y")],
                [build_expired_result("b")],
            ],
            "which model's they are",
        ),
        ([[build_result("a", data=[{"embedding": [1]}])]], "only batches of chat completions"),
        (
            [[build_chat_result("a", "x"), build_result("b", choices=[{}, {}])]],
            "0.jsonl:2: expected 1 entry in 'choices'",
        ),
    ],
)
def test_unmatched_batch_files_are_rejected(user, files, message):
    names = [write_lines(f"{number}.jsonl", *lines) for number, lines in enumerate(files)]
    assert message in user.expect_error("import", *names)


@pytest.mark.parametrize("errors", [[], [build_expired_result("a")]])
def test_the_requests_of_a_model_with_no_output_are_lost_calls(user, errors):
    files = [write_lines("out.jsonl", build_chat_result("a", "yes", "m-mini-2026"))]
    for model in ("m", "m-mini"):
        files.append(write_lines(f"{model}.jsonl", build_request("a", model=model, input="?")))
    if errors:
        files.append(write_lines("errors.jsonl", *errors))
    user("import", *files)
    statuses = {reply["model"]: reply["status"] for reply in user.export_replies()}
    assert statuses == {"m-mini-2026": "unchecked", "m": "error"}


def test_inputs_with_ambiguous_models_are_rejected(user):
    inputs = [
        write_lines(f"{name}.jsonl", build_request("a", model=name, input="?")) for name in "xy"
    ]
    assert "missing outputs are ambiguous" in user.expect_error(
        "import", *inputs, write_lines("o.jsonl", build_chat_result("a", "!"))
    )


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("failing_again", [[], [build_expired_result("c")]])
def test_the_reply_of_a_retry_replaces_a_lost_call(user, order, failing_again):
    files = [
        write_lines("in.jsonl", *map(build_request, "abc")),
        write_lines("out.jsonl", build_chat_result("a", "first")),
        write_lines("errors.jsonl", build_expired_result("b"), *failing_again),
        write_lines("retry.jsonl", build_chat_result("b", "second"), build_expired_result("c")),
    ]
    user("import", *order(files))
    assert len(user.export_replies()) == 3
    assert get_replies_by_case(user, "output", "error") == {
        "a": ("first", None),
        "b": ("second", None),
        "c": (None, "expired"),
    }


def test_commentary_is_imported_as_reasoning(user):
    items = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in [("commentary", "Checking."), ("final_answer", "Paris")]
    ]
    user(
        "import",
        write_lines("in.jsonl", build_request("a")),
        write_lines("out.jsonl", build_result("a", output=items)),
    )
    assert get_replies_by_case(user, "output", "reasoning") == {"a": ("Paris", "Checking.")}

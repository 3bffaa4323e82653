"""Importing Inspect logs."""

import json
import math
import sys
import zipfile
from pathlib import Path

import pytest

if sys.version_info < (3, 14):
    from backports.zstd import zipfile as zstd_zipfile
else:
    zstd_zipfile = zipfile


def build_output(content="Paris", **fields):
    message = {"role": "assistant", "content": content, "source": "generate"}
    return {"choices": [{"message": message, "stop_reason": "stop"}], **fields}


def build_sample(number=1, value="C", **fields):
    return {
        "id": number,
        "epoch": 1,
        "input": f"question {number}",
        "target": "Paris",
        "messages": [],
        "output": build_output(),
        "scores": {"match": {"value": value}},
        **fields,
    }


def write_log(name, samples, *, model="a", task="quiz", ids=None, epochs=1, compression=None):
    spec = {
        "task": task,
        "model": model,
        "dataset": {"sample_ids": ids or list({entry["id"]: None for entry in samples})},
        "config": {"epochs": epochs},
    }
    header = {"version": 2, "status": "started" if ids else "success", "eval": spec}
    if name.endswith(".json"):
        Path(name).write_text(json.dumps(header | {"samples": samples}, indent=2))
        return name
    with zstd_zipfile.ZipFile(name, "w", compression or zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_journal/start.json" if ids else "header.json", json.dumps(header))
        for entry in samples:
            member = f"samples/{entry['id']}_epoch_{entry['epoch']}.json"
            archive.writestr(member, json.dumps(entry))
    return name


def get_columns(user, *names):
    return [tuple(reply[name] for name in names) for reply in user.export_replies()]


def test_logs_of_each_format_give_the_same_cases_whatever_their_solvers_added(user):
    def asked(message_id):
        return [{"id": message_id, "role": "user", "content": "attachment://abc"}]

    shared = {"attachments": {"abc": "A long question"}}
    added = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Q: A long"}]
    logs = [
        write_log("a.json", [build_sample(input=asked("x"), messages=added, **shared)]),
        write_log("b.eval", [build_sample(input=asked("y"), value="I", **shared)], model="b"),
        write_log(
            "c.eval",
            [build_sample(input="A long question")],
            model="c",
            compression=zstd_zipfile.ZIP_ZSTANDARD,
        ),
    ]
    user("import", *logs)
    assert (
        get_columns(user, "case", "prompt", "reference") == [("1", "A long question", "Paris")] * 3
    )
    assert [user.export_model(name)["score"] for name in "abc"] == [1, 0, 1]
    assert user.export_table()["suite"] == "quiz"


def test_only_a_score_of_1_passes_and_partial_credit_is_kept(user):
    values = ["C", True, "yes", 1, "I", "N", False, "P", 0.25, "0.75", math.nan]
    user("import", write_log("a.json", [build_sample(*entry) for entry in enumerate(values)]))
    assert get_columns(user, "status", "check_score") == [
        *[("pass", 1)] * 4,
        *[("fail", 0)] * 3,
        ("fail", 0.5),
        ("fail", 0.25),
        ("fail", 0.75),
        ("unchecked", None),
    ]
    assert user.export_replies()[-1]["cause"] == "check_crashed"


@pytest.mark.parametrize("value", [7, -1, "good", [1, 0]])
def test_score_on_another_scale_is_rejected(user, value):
    log = write_log("a.eval", [build_sample(1, 1), build_sample(2, value)])
    assert "sample 2: the scorer 'match' gives" in user.expect_error("import", log)
    user("import", log, "--scorer", "none")
    assert get_columns(user, "status") == [("unchecked",)] * 2


def test_every_model_must_have_the_same_scorers(user):
    scores = {"match": {"value": "C"}, "style": {"value": {"tone": 0.5, "length": 1}}}
    first = write_log("a.eval", [build_sample(scores=scores), build_sample(2)])
    assert "lowest of match, style.length, style.tone" in user("import", first).stderr
    assert get_columns(user, "status", "check_score") == [("fail", 0.5), ("unchecked", None)]

    second = write_log("b.eval", [build_sample(), build_sample(2)], model="b")
    assert "b.eval has no scores from style" in user.expect_error("import", first, second)
    assert "Did you mean 'match'" in user.expect_error("import", first, second, "--scorer", "mach")
    user("import", first, second, "--scorer", "match")
    assert get_columns(user, "status") == [("pass",)] * 4


def test_samples_missing_from_an_unfinished_log_are_lost_calls(user):
    samples = []
    for number in range(30):
        value = "C" if number else "I"
        samples += [build_sample(number, value, epoch=epoch) for epoch in (1, 2)]
    unfinished = write_log("a.eval", [build_sample(0)], ids=list(range(30)), epochs=2)
    stderr = user("import", unfinished, write_log("b.eval", samples, model="b", epochs=2)).stderr
    assert "a: 59 replies are missing" in stderr
    assert user.export_model("a")["errors"] == 59
    assert user.export_model("a")["interval"][0] < 0.1
    assert user.export_table()["decision"]["status"] not in ("winner", "good_enough")
    assert all(prompt for (prompt,) in get_columns(user, "prompt"))


def test_errors_and_limits_are_lost_but_a_reply_that_failed_at_a_limit_still_fails(user):
    limit = {"type": "time", "limit": 5}
    samples = [
        build_sample(1, error={"message": "RuntimeError('no')"}, scores={}),
        build_sample(2, "I", limit=limit, output={"choices": []}),
        build_sample(3, "I", limit=limit),
    ]
    user("import", write_log("a.eval", samples))
    assert get_columns(user, "status", "cause") == [
        ("error", "error"),
        ("error", "limit"),
        ("fail", "match"),
    ]


def test_a_reply_has_its_choices_reasoning_calls_and_only_its_own_usage(user):
    usage = {
        "input_tokens": 5,
        "input_tokens_cache_read": 2,
        "output_tokens": 3,
        "total_tokens": 10,
    }
    parts = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "ANSWER: B"}]
    reply = build_output(parts, usage=usage, time=0.5)
    call = {"event": "model", "model": "a", "output": reply}
    calling = build_calling_message("add")
    entry = build_sample(
        choices=["4", "7"],
        target="B",
        output=reply,
        messages=[calling],
        events=[call, call, {"event": "span_begin", "type": "scorers"}, call],
    )
    user("import", write_log("a.eval", [entry]))
    assert get_columns(user, "prompt", "reference", "output", "reasoning") == [
        ("question 1\n\nA) 4\nB) 7", "B) 7", "ANSWER: B", "Hm."),
    ]
    assert get_columns(user, "tool_calls", "input_tokens", "output_tokens", "latency_s") == [
        ([{"name": "add", "arguments": '{"x": 1}'}], 14, 6, 1),
    ]


def test_tasks_are_groups_and_one_model_twice_is_not_mixed(user):
    first = write_log("one.eval", [build_sample()])
    user("import", first, write_log("two.eval", [build_sample(input="sum")], task="maths"))
    assert get_columns(user, "case", "group") == [("quiz/1", "quiz"), ("maths/1", "maths")]
    again = write_log("two.eval", [build_sample(value="I")])
    assert "add --by-file" in user.expect_error("import", first, again)
    shuffled = write_log("two.eval", [build_sample(input="other")], model="b")
    assert "another prompt in one.eval" in user.expect_error("import", first, shuffled)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.json", "not a complete Inspect log"), ("a.eval", ".eval file (File is not a zip file)")],
)
def test_truncated_log_is_rejected(user, name, message):
    path = Path(write_log(name, [build_sample()]))
    path.write_bytes(path.read_bytes()[:-40])
    assert message in user.expect_error("import", name)


def test_archive_with_oversized_member_is_rejected_before_reading(user):
    write_log("a.eval", [build_sample()], compression=zipfile.ZIP_DEFLATED)
    with zstd_zipfile.ZipFile("a.eval", "a", zstd_zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("samples/2_epoch_1.json", "{}")
        archive.getinfo("samples/2_epoch_1.json").file_size = 10**9
    assert "limit of 500 MB" in user.expect_error("import", "a.eval")


@pytest.mark.parametrize("escape", [r"\ud83d", r"\uD83D"])
def test_lone_surrogate_is_replaced_in_either_letter_case(user, escape):
    log = Path(write_log("a.json", [build_sample(output=build_output("PLACEHOLDER"))]))
    log.write_text(log.read_text().replace("PLACEHOLDER", f"Paris {escape}"))
    user("import", str(log))
    assert get_columns(user, "output") == [("Paris \N{REPLACEMENT CHARACTER}",)]


def build_calling_message(*names, source="generate"):
    calls = [{"id": name, "function": name, "arguments": {"x": 1}} for name in names]
    return {"role": "assistant", "content": "", "source": source, "tool_calls": calls}


@pytest.mark.parametrize("source", ["generate", None])
def test_steps_are_kept_without_the_input_and_the_solvers_prompt(user, source):
    error = {"type": "timeout", "message": "Too slow"}
    messages = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "Q: question 1", "source": "input"},
        build_calling_message("handoff", "search", source=source),
        {"role": "tool", "tool_call_id": "handoff", "content": "attachment://abc"},
        {"role": "assistant", "content": "Lyon", "source": source},
        {"role": "tool", "tool_call_id": "search", "content": "", "error": error},
        {"role": "user", "content": "Sure?"},
        {"role": "assistant", "content": "Paris", "source": source},
    ]
    samples = [
        build_sample(messages=messages, attachments={"abc": "Long"}),
        build_sample(2, messages=messages[:3], error={"message": "Crashed"}),
    ]
    user("import", write_log("a.json", samples))
    reply, lost = user.export_replies()
    assert [(step["content"], step.get("is_error")) for step in reply["transcript"]] == [
        (None, None),
        ("Long", None),
        ("Error: Too slow", True),
        ("Lyon", None),
        ("Sure?", None),
        ("Paris", None),
    ]
    assert (reply["output"], reply["tool_calls"], reply["status"]) == ("Paris", None, "pass")
    assert (lost["status"], len(lost["transcript"][0]["tool_calls"])) == ("error", 2)


def test_submitted_answer_follows_the_steps(user):
    call = build_calling_message("submit")
    messages = [call, {"role": "tool", "tool_call_id": "submit", "content": "Paris"}]
    output = {"choices": [{"message": call}], "completion": "Paris"}
    user("import", write_log("a.json", [build_sample(messages=messages, output=output)]))
    [reply] = user.export_replies()
    assert [step["role"] for step in reply["transcript"]] == ["assistant", "tool", "assistant"]
    assert (reply["output"], reply["tool_calls"]) == ("Paris", None)

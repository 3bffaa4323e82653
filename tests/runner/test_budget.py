"""--budget, and the cost estimate that is printed before any call."""

import json
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from tests.server import (
    API_FORMATS,
    DONE,
    build_delta,
    build_error,
    build_event,
    build_json_response,
    build_reply,
    build_stream,
)
from tests.terminal import Terminal

# The scripted server counts 10 tokens in and 5 out, so each call costs $1.
ONE_USD_PER_CALL = {"input": 50_000, "output": 100_000}
FREE = {"input": 0, "output": 0}


def build_priced_model(name, price=ONE_USD_PER_CALL, concurrency=1):
    return {"name": name, "price": price, "concurrency": concurrency}


def build_numbered_cases(count, **fields):
    return [{"id": f"c{n}", "prompt": f"Say {n}.", **fields} for n in range(count)]


def test_calls_stop_at_budget_and_resume_has_separate_budget(user, server):
    result = user.run(
        build_numbered_cases(10), "--budget", 4, models=[build_priced_model("a")], code=3
    )
    assert len(server.requests) == 4
    assert "Stopped: the budget is spent." in result.stderr
    assert "Spent $4.00 of a budget of $4.00." in result.stderr
    assert "the 6 failed or missing calls" in result.stderr
    assert user.run_sql("select count(*), count(error) from replies") == [(4, 0)]

    user("run", "suite.yaml", "--resume", "--budget", 2.5, code=3)
    assert len(server.requests) == 7
    user("run", "suite.yaml", "--resume")
    assert len(server.requests) == 10


def test_budget_spent_by_last_call_exits_with_success(user):
    result = user.run(build_numbered_cases(2), "--budget", 2, models=[build_priced_model("a")])
    assert "Stopped" not in result.stderr


def test_budget_keeps_models_in_lockstep(user, server):
    models = [
        build_priced_model("fast", concurrency=8),
        build_priced_model("slow"),
        build_priced_model("free", FREE, concurrency=2),
    ]
    user.run(build_numbered_cases(60), "--budget", 20, models=models, code=3)
    [(spent,)] = user.run_sql("select sum(cost_usd) from replies")
    assert 20 <= spent < 20 + 9
    replies_by_case = Counter(request.prompt for request in server.requests)
    assert sum(count < 3 for count in replies_by_case.values()) <= 1


def test_budget_preserves_concurrency_per_model(user, server):
    together = threading.Barrier(6, timeout=20)

    def respond_after_all_requests(_request):
        together.wait()
        return "hello"

    server.script = respond_after_all_requests
    models = [build_priced_model("a", concurrency=3), build_priced_model("b", concurrency=3)]
    user.run(build_numbered_cases(6), "--budget", 100, models=models)
    assert len(server.requests) == 12


def test_repairs_count_against_budget_and_resume_sends_skipped_repair(user, server):
    server.script = lambda request: '{"a": 1}' if "not usable" in request.prompt else "{oops"
    suite = build_numbered_cases(2, expected={"a": 1}, repair=True)
    user.run(suite, "--budget", 3, models=[build_priced_model("a")], code=3)
    assert len(server.requests) == 3
    assert user.run_sql("select passed from repairs order by passed") == [(None,), (1,)]
    user("run", "suite.yaml", "--resume")
    assert len(server.requests) == 4


def test_reused_replies_do_not_count_against_budget(user, server):
    user.run(build_numbered_cases(5), models=[build_priced_model("a")])
    user.run(
        build_numbered_cases(10),
        "--reuse",
        1,
        "--budget",
        1,
        models=[build_priced_model("a")],
        code=3,
    )
    assert len(server.requests) == 6
    assert user.run_sql("select count(*) from replies where run_id = 2") == [(6,)]


def test_gate_is_inconclusive_for_run_stopped_by_budget(user, server):
    suite = build_numbered_cases(10, checks=[{"contains": "hello"}])
    user.run(suite, models=[build_priced_model("a")])
    user("gate", "--accept")
    user.run(suite, "--gate", "--budget", 3, models=[build_priced_model("a")], code=3)


def test_budget_uses_estimate_when_usage_is_missing(user, server):
    server.set_responses(build_stream(build_delta(content="hello"), build_delta("stop"), DONE))
    model = build_priced_model("a") | {"params": {"max_tokens": 10}}
    result = user.run(build_numbered_cases(10), "--budget", 10, models=[model], code=3)
    assert len(server.requests) == 2
    assert "a high estimate for 2 calls with no token counts" in result.stderr
    assert user.run_sql("select count(cost_usd) from replies") == [(0,)]


def test_failed_attempts_with_known_cost_count_against_budget(user, server):
    usage = build_event(choices=[], usage={"prompt_tokens": 10, "completion_tokens": 5})
    broken = build_stream(
        build_delta(content="he"), usage, build_event(error={"code": 500, "message": "oops"})
    )
    server.set_responses(broken, build_reply("hello"), build_error(400), build_reply("hello"))
    user.run(build_numbered_cases(5), "--budget", 3, models=[build_priced_model("a")], code=3)
    assert user.run_sql("select cost_usd from replies order by 1") == [(None,), (1,), (2,)]


def test_budget_rejects_unpriced_model_before_any_call(user, server):
    suite = user.write_suite(build_numbered_cases(1), models=[build_priced_model("a"), "b"])
    message = user.expect_error("run", suite, "--budget", 1)
    assert "--budget cannot know what b costs" in message
    assert "price: {input: 0, output: 0}" in message
    assert not server.requests
    user("run", suite, "--budget", 1, "-m", "a")


def test_budget_rejects_unpriced_command(user):
    suite = {
        "models": [{"name": "app", "command": [sys.executable]}],
        "cases": build_numbered_cases(1),
    }
    Path("suite.json").write_text(json.dumps(suite))
    assert "the command app" in user.expect_error("run", "suite.json", "--budget", 1)


def test_command_accepts_only_zero_price(user):
    def write_budget_suite(price):
        model = {"name": "app", "command": ["echo", "hello"], "price": price}
        Path("suite.json").write_text(
            json.dumps({"models": [model], "cases": build_numbered_cases(2)})
        )
        return "suite.json"

    user("run", write_budget_suite(FREE), "--budget", 1)
    assert user.run_sql("select cost_usd from replies") == [(0,), (0,)]
    for price in (ONE_USD_PER_CALL, FREE | {"cached_input": 1}):
        assert "only valid price is zero" in user.expect_error(
            "validate", write_budget_suite(price)
        )


@pytest.mark.parametrize("amount", ["0", "-1", "nan", "inf", "$2"])
def test_invalid_budget_is_rejected(user, amount):
    assert "--budget" in user.expect_error(
        "run", user.write_suite(build_numbered_cases(1)), "--budget", amount
    )


def test_judge_stops_at_budget(user, server):
    user.run(build_numbered_cases(5, rubric=["Polite"]), models=[build_priced_model("a"), "b"])
    server.requests.clear()
    server.set_responses('{"reason": "It is.", "grade": 2}')
    assert "what b costs" in user.expect_error("judge", "-m", "b", "--budget", 3)
    result = user("judge", "-m", "a", "--budget", 3, code=3)
    assert len(server.requests) == 3
    assert "Cost: roughly" in result.stderr
    assert "To make the 7 missing calls, run judge again." in result.stderr
    user("judge", "-m", "a")
    assert len(server.requests) == 10


def test_validate_and_run_print_estimate_and_unpriced_models(user):
    model = build_priced_model("a") | {"params": {"max_tokens": 5}}
    suite = user.write_suite(build_numbered_cases(2), models=[model, "b"], repeats=3)
    # Six calls of 5 tokens out, with between 1 and 103 in.
    line = "Cost: roughly $3.30 to $33.90, leaving out b (no price)."
    assert line in user("validate", suite).stdout
    assert line in user("run", suite).stderr


def test_validate_prints_price_source_and_assumptions(user):
    models = ["openai/gpt-4o", "ollama/deepseek-r1"]
    Path("suite.json").write_text(json.dumps({"models": models, "cases": build_numbered_cases(1)}))
    message = user("validate", "suite.json").stdout
    assert "leaving out ollama/deepseek-r1 (no price)" in message
    assert "(genai-prices " in message
    assert "2,000 tokens a reply" in message


def test_run_without_hosted_model_does_not_load_price_list(user):
    suite = user.write_suite(build_numbered_cases(1), models=[build_priced_model("a")])
    command = [sys.executable, "-X", "importtime", "-m", "tui_eval", "run", suite, "--budget", "9"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "httpx" in imports
    assert "genai_prices" not in imports


def build_hello_response(**usage):
    return build_stream(
        build_delta(content="hello"),
        build_delta("stop"),
        build_event(choices=[], usage=usage),
        DONE,
    )


def test_reported_zero_cost_does_not_override_price(user, server):
    server.set_responses(build_hello_response(prompt_tokens=10, completion_tokens=5, cost=0))
    user.run(build_numbered_cases(5), "--budget", 2, models=[build_priced_model("a")], code=3)
    assert user.run_sql("select cost_usd from replies") == [(1,), (1,)]


def test_reply_with_zero_reported_tokens_has_unknown_cost(user, server):
    server.set_responses(build_hello_response(prompt_tokens=10, completion_tokens=0))
    user.run(
        build_numbered_cases(1), models=[build_priced_model("a"), build_priced_model("free", FREE)]
    )
    assert user.run_sql("select cost_usd from replies order by model") == [(None,), (0,)]


@pytest.mark.parametrize(
    ("answer", "calls"),
    [
        (API_FORMATS["messages"].reply("Let me look", "pause_turn"), 1),
        (build_json_response({"content": [], "stop_reason": "pause_turn"}), 1),
        (build_json_response({"not": "a reply"}), 1),
    ],
)
def test_paused_or_unparsable_reply_counts_against_budget(user, server, answer, calls):
    server.set_responses(answer)
    model = build_priced_model("a") | {"api": "messages"}
    result = user.run(build_numbered_cases(5), "--budget", 2, models=[model], code=3)
    assert "the budget is spent" in result.stderr
    assert user.run_sql("select count(error) from replies") == [(calls,)]


def test_app_shows_estimate_at_start_and_before_retry(user, server):
    server.set_responses(build_error(400))
    model = build_priced_model("a") | {"params": {"max_tokens": 5}}
    suite = user.write_suite(build_numbered_cases(2), models=[model])
    with Terminal("run", suite) as terminal:
        terminal.wait_for("Failures")
        terminal.wait_for("Cost: roughly $1.10 to $11.30.")
    user("run", suite, "--resume", code=3)
    with Terminal("review") as terminal:
        terminal.wait_for("2 failures")
        terminal.type("a", "Cost: roughly $1.10 to $11.30.")


def test_interrupted_attempts_count_against_budget(user, server):
    broken = build_stream(
        build_delta(content="Half"), build_event(error={"message": "oops", "code": 500})
    )
    server.script = lambda request: broken if len(server.requests) % 2 else build_reply("Whole")
    model = build_priced_model("a") | {"params": {"max_tokens": 20}}
    user.run(build_numbered_cases(5), "--budget", 2, models=[model], code=3)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 1_000_000, "completion_tokens": 0},
        {"prompt_tokens": 1_000_000},
        {"prompt_tokens": 0, "completion_tokens": 1_000_000},
        {"completion_tokens": 1_000_000},
    ],
)
def test_one_reported_token_count_is_used_when_the_other_is_missing(user, server, usage):
    server.set_responses(
        build_stream(
            build_delta(content="Hi"),
            build_delta("stop"),
            build_event(choices=[], usage=usage),
            DONE,
        )
    )
    user.run(
        build_numbered_cases(20),
        "--budget",
        5,
        models=[build_priced_model("a", {"input": 1, "output": 1})],
        code=3,
    )
    assert len(server.requests) == 5


def write_similar_suite(user, case_count, *, usage_field="prompt_tokens", **embeddings_fields):
    """The model is free, and the server reports one token for each text that it embeds."""

    def answer_request(request):
        if request.model != "mini":
            return request.prompt
        texts = request.body["input"]
        data = [{"embedding": [1, 0]} for _ in texts]
        return build_json_response({"data": data, "usage": {usage_field: len(texts)}})

    user.server.script = answer_request
    return user.write_suite(
        build_numbered_cases(case_count, checks=[{"similar": {"to": "yes", "at_least": 0.5}}]),
        models=[build_priced_model("a", FREE)],
        embeddings={"model": "mini", "base_url": user.server.url, **embeddings_fields},
    )


def count_embedded_texts(server):
    return sum(len(request.body["input"]) for request in server.requests if request.model == "mini")


ONE_USD_PER_TEXT = {"input": 1_000_000, "output": 0}


@pytest.mark.parametrize("usage_field", ["prompt_tokens", "total_tokens"])
def test_estimate_and_cost_include_embeddings(user, usage_field):
    suite = write_similar_suite(user, 2, usage_field=usage_field, price=ONE_USD_PER_TEXT)
    assert "mini: roughly $20.00 to" in user("validate", suite).stdout
    assert "Embeddings cost $3.00." in user("run", suite).stderr


@pytest.mark.parametrize("is_reused", [False, True])
def test_embeddings_count_against_budget(user, server, is_reused):
    suite = write_similar_suite(user, 100, price=ONE_USD_PER_TEXT)
    flags = []
    if is_reused:
        user("run", suite)
        server.requests.clear()
        flags = ["--reuse", 1]
    result = user("run", suite, "--budget", 5, *flags, code=3)
    text_count = count_embedded_texts(server)
    assert 5 <= text_count <= 5 + 16 + 2
    assert f"Spent ${text_count}.00 of a budget" in result.stderr
    user("run", suite, "--resume")
    assert user.export_model("a")["pass_rate"] == 1


def test_budget_rejects_unpriced_embeddings(user, server):
    assert "what mini costs" in user.expect_error(
        "run", write_similar_suite(user, 1), "--budget", 5
    )
    assert not server.requests

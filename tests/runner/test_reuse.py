"""--reuse copies the replies to unchanged requests, and calls only the rest."""

import json
from pathlib import Path

import pytest

from tests.conftest import build_cases
from tests.server import Server, build_error

OK = {"checks": [{"contains": "hello"}]}


def test_reuse_sends_only_changed_requests_and_applies_current_checks(user):
    user.run(build_cases(3, **OK), repeats=2, models="a")
    user.server.requests.clear()
    edited = build_cases(3, checks=[{"contains": "goodbye"}])
    edited[0]["prompt"] = "reworded"
    user.run(edited, "--reuse", "1", repeats=2, models="ab")
    assert sorted(request.model for request in user.server.requests) == ["a"] * 2 + ["b"] * 6
    assert (user.export_model("a", "1")["score"], user.export_model("a", "2")["score"]) == (1, 0)


def test_reuse_rescores_reply_with_corrected_expected_value(user):
    user.server.set_responses('{"n": 2}', build_error(400))
    user.run(build_cases(2, expected={"n": 1}), "--concurrency", "1", models="a", code=3)
    user.server.set_responses('{"n": 2}')
    user.server.requests.clear()
    user.run(build_cases(2, expected={"n": 2}), "--reuse", "1", models="a")
    assert (user.export_model("a")["pass_rate"], len(user.server.requests)) == (1, 1)


def test_reuse_treats_repeats_and_duplicate_cases_as_separate_calls(user):
    user.run([{"id": "x", "prompt": "same"}], models="a")
    user.run(
        [{"id": name, "prompt": "same"} for name in "xy"], "--reuse", "1", repeats=2, models="a"
    )
    assert len(user.server.requests) == 4


def test_renamed_case_keeps_its_reply(user):
    user.run([{"id": "old", "prompt": "same"}], models="a")
    user.run([{"id": "new", "prompt": "same"}], "--reuse", "1", models="a")
    assert len(user.server.requests) == 1


def test_duplicate_cases_keep_their_own_replies(user):
    user.server.set_responses("first", "second")
    twins = [{"id": name, "prompt": "same"} for name in "xy"]
    user.run(twins, "--concurrency", "1", models="a")
    before = {reply["case"]: reply["output"] for reply in user.export_replies()}
    for twin in twins:
        user.run([twin], "--reuse", "1", models="a")
        [reply] = user.export_replies()
        assert reply["output"] == before[twin["id"]]


@pytest.mark.parametrize("first", [{}, {"price": {"input": 1, "output": 1}}])
def test_corrected_price_applies_to_reused_replies(user, first):
    user.run(build_cases(1), models=[{"name": "a", **first}])
    corrected = {"name": "a", "price": {"input": 50_000, "output": 100_000}}
    user.run(build_cases(1), "--reuse", 1, models=[corrected])
    assert len(user.server.requests) == 1
    assert user.export_replies()[0]["cost_usd"] == 1


def test_reuse_inherits_api_flag(user):
    user.run(build_cases(1), "--api", "responses", models="a")
    user.run(build_cases(1), "--reuse", 1, models="a")
    assert len(user.server.requests) == 1


def test_reuse_with_added_model_inherits_base_url(user):
    Path("bare.yaml").write_text("cases: [{prompt: hi}]")
    user("run", "bare.yaml", "-m", "a", "--base-url", user.server.url)
    user("run", "bare.yaml", "-m", "a", "-m", "b", "--reuse", 1)
    assert [request.model for request in user.server.requests] == ["a", "b"]


def run_without_suite_models(user, *flags, code=0):
    Path("suite.yaml").write_text(json.dumps({"cases": build_cases(3, rubric="Good?")}))
    return user("run", "suite.yaml", *flags, code=code)


def test_add_model_keeps_the_runs_models_flags_and_grades(user):
    flags = ["--case", "c1", "--repeats", "2", "--param", "seed=1", "--base-url", user.server.url]
    run_without_suite_models(user, "-m", "a", "-m", "b", *flags)
    user.grade_all(lambda *_: 2)
    user.server.requests.clear()
    run_without_suite_models(user, "--reuse", "1", "--add-model", "new")
    assert [(call.model, call.body["seed"]) for call in user.server.requests] == [("new", 1)] * 2
    scores = {model["name"]: model["score"] for model in user.export_table()["models"]}
    assert scores == {"a": 1, "b": 1, "new": None}


def test_base_url_applies_only_to_the_added_model_also_on_resume_and_reuse(user):
    run_without_suite_models(user, "-m", "a", "--base-url", user.server.url)
    with Server() as other:
        other.set_responses(build_error(400), "Hello.")
        flags = ["--reuse", "1", "--add-model", "new", "--base-url", other.url]
        run_without_suite_models(user, *flags, code=3)
        run_without_suite_models(user, "--resume")
        run_without_suite_models(user, "--reuse", "2", "-m", "a", "-m", "new")
    assert [call.model for call in other.requests] == ["new"] * 4
    assert [call.model for call in user.server.requests] == ["a"] * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--add-model", "new"], "needs --reuse"),
        (["--add-model", "new", "--reuse", "1", "-m", "a"], "no -m"),
        (["--add-model", "a", "--reuse", "1"], "already has the model 'a'"),
    ],
)
def test_invalid_add_model_is_rejected(user, flags, message):
    user.run(build_cases(1))
    assert message in user.expect_error("run", "suite.yaml", *flags)

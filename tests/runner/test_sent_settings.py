"""A setting that would not be sent is rejected, and --reuse keeps the flags of its run."""

from pathlib import Path

import pytest

from tests.conftest import build_cases

OWN_SYSTEM = {"name": "b", "system": "Own"}


@pytest.mark.parametrize("command", ["validate", "run"])
@pytest.mark.parametrize(
    ("flags", "case_fields", "model_fields", "expected"),
    [
        (["--system", "X"], {}, {"system": "Own"}, "--system would not be sent to a"),
        (["--system", "X"], {"system": "Own"}, {}, "--system would not be sent in case 'c1'"),
        (["--param", "seed=1"], {}, {"params": {"seed": 2}}, "seed would not be sent to a"),
        (["--param", "seed=null"], {"params": {"seed": 2}}, {}, "not be sent in case 'c1'"),
        (["--param", "user=u{{ 1 }}"], {"params": {"user": "y"}}, {}, "user would not be sent"),
        (["--param", "max_tokens=9"], {}, {"params": {"max_completion_tokens": 5}}, "its own"),
        (["--api", "chat"], {}, {"api": "messages"}, "--api would not be used"),
        (["--param", "tools=[]"], {"tools": [{"name": "f"}]}, {}, "'tools' of case 'c1'"),
        (["--param", "grammar=file://g.txt"], {}, {}, "cannot come from a file://"),
        ([], {"params": {"format": {"schema": "file://s.json"}}}, {}, "cannot come from a file://"),
        ([], {}, {"params": {"grammar": "file://g.txt"}}, "cannot come from a file://"),
    ],
)
def test_an_unsent_setting_is_rejected(user, command, flags, case_fields, model_fields, expected):
    suite = user.write_suite(build_cases(1, **case_fields), models=[{"name": "a", **model_fields}])
    assert expected in user.expect_error(command, suite, *flags)
    assert not user.server.requests


def test_an_unused_base_url_is_rejected(user):
    url = f"{user.server.url}/other"
    assert "--base-url would not" in user.run(build_cases(1), "--base-url", url, code=2).stderr


def test_ask_rejects_an_unsent_system_prompt(user):
    suite = user.write_suite(build_cases(1), models=[OWN_SYSTEM])
    assert "not be sent to b" in user.expect_error("ask", "Hi?", "--suite", suite, "--system", "X")


def build_case(part):
    return {"id": "c", "messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "file://a.png"}},
        {"type": "image_url", "image_url": "FILE:///images/a"},
        {"type": "image_url", "image_url": {"url": "images/a.png"}},
        {"type": "image_url", "image_url": {"url": "C:\\images\\a.png"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "file://a.pdf"}},
        {"type": "input_audio", "input_audio": {"data": "file://a.wav", "format": "wav"}},
        {"type": "image", "source": {"type": "url", "url": "file://a.png"}},
    ],
)
def test_a_local_attachment_is_rejected(user, part):
    assert "is a local file" in user.run([build_case(part)], code=2).stderr
    assert not user.server.requests


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "https://own.test/a.png"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf,a.b"}},
        {"type": "input_audio", "input_audio": {"data": "QU/+Qw==", "format": "wav"}},
        {"type": "text", "text": "a.png"},
    ],
)
def test_any_other_part_is_sent_unchanged(user, part):
    user.run([build_case(part)], models="a")
    assert user.server.requests[0].prompt == [part]


def test_reuse_inherits_all_request_flags(user):
    Path("bare.yaml").write_text("cases: [{prompt: JSON please, expected: {n: 1}}]")
    Path("policy.md").write_text("One")
    flags = ["--system", "file://policy.md", "--param", "top_p=1", "--repair", "--api", "responses"]
    user("run", "bare.yaml", "-m", "a", "--base-url", user.server.url, *flags)
    user.server.requests.clear()
    result = user("run", "bare.yaml", "-m", "a", "--reuse", 1)
    assert "Using --param top_p, --system, --repair, --api, --base-url from run 1" in result.stderr
    assert not user.server.requests
    assert user.run_sql("select run_id from repairs") == [(1,), (2,)]

    Path("policy.md").write_text("Two")
    user("run", "bare.yaml", "-m", "a", "--reuse", 2)
    assert user.server.requests[-1].body["instructions"] == "Two"
    user("run", "bare.yaml", "-m", "a", "--reuse", 3, "--system", "", "--param", "top_p=null")
    assert user.server.requests[-1].body.keys().isdisjoint({"instructions", "top_p"})
    with_preset = ["-m", "a", "-m", "openai/new", "--reuse", 1]
    assert "no server is set for the model 'a'" in user.expect_error(
        "run", "bare.yaml", *with_preset
    )


def test_a_replaced_default_system_prompt_keeps_the_ids(user):
    user.run(build_cases(1), models=["a", OWN_SYSTEM], defaults={"system": "Default"})
    user("run", "suite.yaml", "-m", "b")
    user("run", "suite.yaml", "--resume")
    assert len(user.run_sql("select distinct context_id from cases")) == 1
    assert (
        len(user.run_sql("select distinct words, request_id from replies where model = 'b'")) == 1
    )


def test_diff_lists_cases_and_models_with_changed_requests(user):
    written = [*build_cases(1), {"id": "own", "prompt": "Why?", "params": {"seed": 9}}]
    models = ["a", {"name": "b", "system": "Own", "params": {"seed": 8}}]
    for system, seed in (("One", 1), ("Two", 2)):
        user.run(written, models=models, defaults={"system": system, "params": {"seed": seed}})
    report = user("history", "--compare", 1, 2).stdout
    assert "system prompt, in a\n" in report
    assert "seed 1 → 2, for a, in c1\n" in report

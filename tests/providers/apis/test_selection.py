"""Selection of a model's API, and the warnings about it."""

from dataclasses import replace

import pytest

from tests.client import SECRET
from tests.conftest import build_cases
from tests.server import build_error
from tui_eval.providers.presets import PRESETS
from tui_eval.storage.runs import get_run
from tui_eval.tui.state.app_state import AppState

PRESET_MODELS = [
    {"name": name, "model": f"{name}/m", "base_url": ""} for name in ("openai", "anthropic")
]
CHAT_PATH = "/v1/chat/completions"


@pytest.fixture(autouse=True)
def _presets_at_our_server(user, monkeypatch):
    for name in ("openai", "anthropic"):
        monkeypatch.setitem(PRESETS, name, replace(PRESETS[name], base_url=user.server.url))
        monkeypatch.setenv(PRESETS[name].key_env, SECRET)


def pop_request_paths(user):
    called = sorted({request.path for request in user.server.requests})
    user.server.requests.clear()
    return called


def run_as_the_first_release(user, monkeypatch):
    """Store a run as the first release did, in which both models answer c1 and fail c2."""
    user.server.script = lambda request: build_error(400) if "2" in request.prompt else "fine"
    with monkeypatch.context() as patch:
        for name in ("openai", "anthropic"):
            patch.setitem(PRESETS, name, replace(PRESETS[name], api="chat"))
        user.run(build_cases(2, rubric="Good"), models=PRESET_MODELS, code=3)
    user.run_sql("update models set settings = json_remove(settings, '$.api')")
    user.server.script = lambda request: '{"grade": 2}' if "Rubric" in request.prompt else "fine"
    assert pop_request_paths(user) == [CHAT_PATH]


def test_the_two_presets_use_their_own_apis_and_the_default_cap_is_shown(user):
    output = user.run(build_cases(1), models=PRESET_MODELS).stderr
    assert pop_request_paths(user) == ["/v1/messages", "/v1/responses"]
    for text in (output, user("validate", "suite.yaml").stderr):
        assert "the replies of anthropic are capped at 32,000 tokens" in text
    assert "capped" not in user("validate", "suite.yaml", "--param", "max_tokens=9").stderr


def test_one_case_with_a_seed_makes_the_model_fall_back_to_chat_with_a_warning(user):
    seeded = {"id": "seeded", "prompt": "q", "params": {"seed": 1}}
    output = user.run([*build_cases(1), seeded], models=PRESET_MODELS).stderr
    assert pop_request_paths(user) == [CHAT_PATH]
    assert "openai uses chat completions, since the Responses API does not support 'seed'" in output
    assert "the Messages API does not support 'seed' (case seeded)" in output


def test_the_variants_of_a_model_share_an_api(user):
    variants = {"plain": {}, "seeded": {"params": {"seed": 1}}}
    user.run(build_cases(1), models=PRESET_MODELS, variants=variants)
    assert pop_request_paths(user) == [CHAT_PATH]


def test_response_format_on_a_custom_server_has_a_warning(user):
    params = {"response_format": {"type": "json_schema", "json_schema": {"schema": {}}}}
    suite = user.write_suite(build_cases(1, params=params), models=[PRESET_MODELS[0], "own"])
    output = user("validate", suite, "--api", "responses").stderr
    assert "own may ignore response_format" in output and "openai may" not in output


def test_explicit_chat_has_no_warning(user):
    assert "Warning" not in user.run(build_cases(1), "--api", "chat", models=PRESET_MODELS).stderr
    assert pop_request_paths(user) == [CHAT_PATH]


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_an_unsupported_parameter_is_rejected_before_any_call(user, api):
    user.run(build_cases(1, rubric="Good"), models="a")
    pop_request_paths(user)
    flags = ["--api", api, "--param", "seed=1"]
    for command in (
        ["run", "suite.yaml"],
        ["validate", "suite.yaml"],
        ["judge", "-m", "a"],
        ["ask", "Hello?", "-m", "openai/m"],
    ):
        assert "does not support 'seed'" in user.expect_error(*command, *flags)
    assert not pop_request_paths(user)


def test_a_run_of_the_first_release_resumes_and_is_judged_on_chat(user, monkeypatch):
    run_as_the_first_release(user, monkeypatch)
    assert "2 calls to make" in user("run", "suite.yaml", "--resume").stderr
    user("judge", "-m", "openai")
    assert pop_request_paths(user) == [CHAT_PATH]


def test_resume_rejects_a_change_of_api(user):
    user.run(build_cases(1), models=PRESET_MODELS[:1])
    output = user.expect_error("run", "suite.yaml", "--resume", "--api", "chat")
    assert "the api of openai was responses, and would now be chat" in output


def test_two_entries_of_one_model_resume_each_on_its_own_api(user):
    seeded = PRESET_MODELS[0] | {"name": "seeded", "params": {"seed": 1}}
    user.run(build_cases(1), models=[PRESET_MODELS[0], seeded])
    assert "0 calls to make" in user("run", "suite.yaml", "--resume").stderr


def test_a_models_api_overrides_the_flag_and_is_shown(user):
    models = [{"name": "a", "api": "messages"}, "b"]
    output = user.run(build_cases(1), "--api", "chat", models=models).stderr
    assert sorted(pop_request_paths(user)) == ["/v1/chat/completions", "/v1/messages"]
    assert f"a -> {user.server.host} (Messages)" in output


def test_reusing_a_run_of_the_first_release_keeps_its_replies_and_its_api(user, monkeypatch):
    run_as_the_first_release(user, monkeypatch)
    output = user("run", "suite.yaml", "--reuse", 1).stderr
    assert "2 calls to make, 2 replies reused" in output
    assert "openai stays on chat completions" in output and "capped" not in output
    assert pop_request_paths(user) == [CHAT_PATH]


def test_an_edit_in_the_app_calls_nothing_again_for_a_run_of_the_first_release(user, monkeypatch):
    run_as_the_first_release(user, monkeypatch)
    user.write_suite(build_cases(2, rubric="Kind"), models=PRESET_MODELS)
    store = user.open_store()
    state = AppState(store, run=get_run(store, 1), grader="me")
    state.editing.apply_changes()
    state.editing.wait()
    assert user.run_sql("select count(*) from replies where run_id = 2") == [(4,)]
    assert not pop_request_paths(user)


def test_replies_are_not_reused_after_a_change_of_api(user, monkeypatch):
    run_as_the_first_release(user, monkeypatch)
    user.write_suite(
        build_cases(2, rubric="Good"),
        models=[PRESET_MODELS[0] | {"api": "responses"}, PRESET_MODELS[1]],
    )
    assert "the api of openai was chat" in user.expect_error("run", "suite.yaml", "--resume")
    assert "3 calls to make, 1 reply reused" in user("run", "suite.yaml", "--reuse", 1).stderr


def test_the_gate_names_a_change_of_api(user):
    suite = build_cases(2, checks=[{"contains": "hello"}])
    user.run(suite, "--api", "chat", models=PRESET_MODELS[:1])
    user("gate", "--accept")
    output = user.run(suite, "--gate", models=PRESET_MODELS[:1]).stdout
    assert any("chat" in line and "responses" in line for line in output.splitlines())


def test_a_judge_that_falls_back_to_chat_has_a_warning(user):
    user.run(build_cases(1, rubric="Good"), models="a")
    user.server.set_responses('{"grade": 2}')
    output = user("judge", "-m", "openai/m", "--param", "seed=1").stderr
    assert "openai/m uses chat completions" in output

"""Costs in the report, and in the consent prompt of an edit."""

import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from tests.conftest import build_cases
from tests.server import DONE, build_delta, build_reply, build_stream
from tests.tui.editing.helpers import EditingWindow
from tui_eval.domain.suite import RunOptions
from tui_eval.providers.http.endpoint import Endpoint
from tui_eval.runner.background import BackgroundRunner
from tui_eval.services.run import RunRequest, prepare_run

# The scripted server counts 10 tokens in and 5 out, so each call costs $1.
PRICED = {"name": "a", "price": {"input": 50_000, "output": 100_000}, "concurrency": 1}
NO_COUNTS = build_stream(build_delta(content="hello"), build_delta("stop"), DONE)


@pytest.fixture(autouse=True)
def _every_host_is_the_scripted_server(monkeypatch, server, no_edit_delays):
    class ToServer(httpx.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            request.url = httpx.URL(server.url + "/chat/completions")
            return await super().handle_async_request(request)

    monkeypatch.setitem(Endpoint.__init__.__kwdefaults__, "transport", lambda _: ToServer())
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-not-a-real-key")


def write_hosted_suite(model, suite_cases):
    # Only chat completions has a seed, and the scripted server implements no other API.
    models = [{"model": model, "params": {"seed": 1}, "concurrency": 1}]
    Path("suite.yaml").write_text(yaml.safe_dump({"models": models, "cases": suite_cases}))
    return "suite.yaml"


def test_hosted_model_is_priced_by_service_tier_of_each_case(user):
    default_tier = {"id": "usual", "prompt": "p"}
    flex = {"id": "flex", "prompt": "p", "params": {"service_tier": "flex"}}
    user("run", write_hosted_suite("openai/o3", [default_tier, flex]))
    costs = dict(user.run_sql("select case_id, cost_usd from replies"))
    assert costs["usual"] == pytest.approx(2 * costs["flex"])
    assert "At list prices from genai-prices, as of the run: openai/o3." in user("export").stdout


def test_budget_stops_run_when_server_omits_cost(user, server):
    suite = write_hosted_suite("openrouter/some/new-model", build_cases(5))
    result = user("run", suite, "--budget", 1, code=3)
    assert len(server.requests) == 1
    assert "did not say what a call cost" in result.stderr


def test_partial_cost_total_is_marked_as_incomplete(user, server):
    server.set_responses(NO_COUNTS, build_reply("hello"))
    user.run(build_cases(3), models=[PRICED])
    report = user("export").stdout
    assert "at least $2.00" in report
    assert "a has 1 reply of unknown cost" in report
    assert user.export_model("a")["cost_usd"] is None


def test_edit_consent_prompt_includes_cost(user):
    user.run(build_cases(1, rubric=["Kind"]), models=[PRICED, "b"])
    with EditingWindow() as window:
        prompt_text = window.edit(window.state.session.screen.case.prompt, "a better question")
    assert "Cost: roughly $" in prompt_text
    assert "leaving out b (no price)" in prompt_text


def test_edit_requires_consent_to_continue_calls_without_budget(user, server):
    arrived = threading.Event()
    released = threading.Event()

    def respond_when_released(_request):
        arrived.set()
        released.wait(60)
        return "fine"

    server.script = respond_when_released
    suite = Path(user.write_suite(build_cases(4, rubric=["Kind"]), models=[PRICED]))
    with ExitStack() as exit_stack:
        db = Path("tui-eval.db")
        request = RunRequest(path=suite, db=db, options=RunOptions(), budget_usd=2)
        calls = BackgroundRunner(prepare_run(exit_stack, request).execution)
        window = exit_stack.enter_context(EditingWindow(view="Run", calls=calls))
        calls.start()
        arrived.wait()
        window.replacement = ("Kind", "Polite")
        window.press("e")
        while not calls.progress.is_stopping and not window.router.ui.overlay:
            window.router.handle_tick()
        released.set()
        prompt_text = window.wait_for_edit()
        assert "Go on with" in prompt_text
        assert "No --budget applies to these calls." in prompt_text
        window.finish_calls()
    assert len(server.requests) <= 2

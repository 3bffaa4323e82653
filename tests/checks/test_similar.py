"""The `similar` check, run from the command line against a scripted embeddings server."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import yaml

from tests.conftest import build_cases, build_row
from tests.server import ScriptedResponse, Server, build_error, build_json_response
from tui_eval.domain.case import Case
from tui_eval.domain.suite import RunOptions
from tui_eval.runner.edits import EditedSuite, plan_revision
from tui_eval.runner.embeddings.similarity import needs_embeddings
from tui_eval.runner.routed_suite import load_routed_suite
from tui_eval.services.edit import build_consent_prompt
from tui_eval.services.edited_run import store_revision
from tui_eval.services.retry import prepare_retry
from tui_eval.storage.replies import iter_replies
from tui_eval.storage.runs import get_run
from tui_eval.suite.edits import recording
from tui_eval.suite.loader import load_suite
from tui_eval.tui.panes.annotations import list_annotations

SIMILAR_TO_YES = [{"similar": {"to": "yes", "at_least": 0.7}}]
SIMILAR_TO_REFERENCE = [{"similar": {"at_least": 0.7}}]
VECTORS = {"yes": [2, 0], "sure": [4, 3], "no": [0, 5]}


def respond_with_vectors(request):
    """Return the embeddings in reverse order, which a server may do."""
    texts = request.body["input"]
    data = [{"index": n, "embedding": VECTORS.get(text, [3, 4])} for n, text in enumerate(texts)]
    return build_json_response({"data": data[::-1]})


class EmbeddingsServer(Server):
    def __init__(self):
        super().__init__()
        self.script = respond_with_vectors
        self.entry = {"model": "mini", "base_url": self.url}

    @property
    def texts(self):
        return [text for request in self.requests for text in request.body["input"]]


@pytest.fixture
def embeddings(server):
    server.script = lambda request: {"a": "sure", "b": "no"}[request.model]
    with EmbeddingsServer() as running:
        yield running


def list_verdict_details(user):
    return sorted(
        (reply["model"], reply["status"], reply["verdicts"][-1]["detail"])
        for reply in user.export_replies()
    )


EXPECTED_DETAILS = [
    ("a", "pass", "cosine 0.800, at least 0.7"),
    ("b", "fail", "cosine 0.000, under 0.7"),
]


def test_every_verdict_shows_its_cosine_and_the_host_is_named(user, embeddings):
    suite = user.write_suite(build_cases(1, checks=SIMILAR_TO_YES), embeddings=embeddings.entry)
    assert f"mini -> {embeddings.host}" in user("validate", suite).stdout
    assert f"mini -> {embeddings.host}" in user("run", suite).stderr
    assert list_verdict_details(user) == EXPECTED_DETAILS
    assert embeddings.requests[0].path == "/v1/embeddings"
    passed = next(iter_replies(user.open_store(), 1))
    assert [segment.text for segment in list_annotations(passed)] == [
        "✓ cosine 0.800, at least 0.7"
    ]
    assert "similar: cosine 0.800" in user("export", "--format", "html").stdout


def test_each_text_is_embedded_once_in_batches_with_one_call_in_flight(user, embeddings):
    user.server.script = lambda request: f"<think>hm</think>about {request.prompt}"
    flags = ["--concurrency", 1, "--repeats", 2]
    user.run(build_cases(40, checks=SIMILAR_TO_YES), *flags, embeddings=embeddings.entry)
    assert sorted(embeddings.texts) == sorted(
        ["yes", *(f"about question {n + 1}" for n in range(40))]
    )
    assert len(embeddings.requests) < 10
    assert {reply["status"] for reply in user.export_replies()} == {"fail"}


def test_replies_are_made_and_saved_while_the_embeddings_are_awaited(user, embeddings):
    saved = []

    def respond_after_all_are_saved(request):
        deadline = time.monotonic() + 20
        while len(saved) < 80 and time.monotonic() < deadline:
            saved[:] = user.run_sql("select cause from replies")
            time.sleep(0.01)
        return respond_with_vectors(request)

    embeddings.script = respond_after_all_are_saved
    user.server.script = lambda request: request.prompt
    checks = [{"contains": "absent"}, *SIMILAR_TO_YES]
    user.run(build_cases(40, checks=checks), "--concurrency", 1, embeddings=embeddings.entry)
    assert saved == [("check_crashed",)] * 80
    assert {reply["verdicts"][1]["detail"] for reply in user.export_replies()} == {
        "cosine 0.600, under 0.7"
    }


def build_constant_script(vector):
    def script(request):
        count = len(request.body["input"])
        return build_json_response(
            {"data": [{"index": n, "embedding": vector} for n in range(count)]}
        )

    return script


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (lambda _: build_error(503, "down"), "HTTP 503"),
        (lambda _: build_error(400, "what?"), "HTTP 400"),
        (lambda _: build_error(404, "not here"), "Check the name 'mini'"),
        (lambda _: build_json_response({"data": []}), "embeddings, got 0"),
        (lambda _: ScriptedResponse(["<html>"]), "not a list of embeddings"),
        (build_constant_script([0, 0]), "all zeros"),
        (build_constant_script([float("nan"), 1]), "NaN"),
        (build_constant_script("abc"), "not a list of numbers"),
    ],
)
def test_a_broken_endpoint_is_a_crash_and_resuming_calls_no_model(user, embeddings, script, reason):
    embeddings.script = script
    user.server.script = lambda request: request.prompt
    suite = user.write_suite(
        build_cases(200, checks=SIMILAR_TO_YES), models="a", embeddings=embeddings.entry
    )
    stderr = user("run", suite, code=3).stderr
    assert "embeddings of 200 replies, run the suite again with --resume" in stderr
    for reply in user.export_replies():
        assert (reply["cause"], reply["check_score"]) == ("check_crashed", None)
        assert reason in reply["verdicts"][0]["detail"]
    assert len(embeddings.requests) <= 10

    embeddings.script = respond_with_vectors
    user("run", suite, "--resume")
    assert len(user.server.requests) == 200
    assert {reply["cause"] for reply in user.export_replies()} == {"similar"}


@pytest.mark.parametrize("status", [400, 500])
def test_a_text_that_is_too_long_crashes_only_its_own_check(user, embeddings, status):
    def script(request):
        if any(len(text) > 50 for text in request.body["input"]):
            return build_error(status, "input is too large to process")
        return respond_with_vectors(request)

    embeddings.script = script
    user.server.script = lambda request: request.prompt * (9 if "3" in request.prompt else 1)
    user.run(build_cases(9, checks=SIMILAR_TO_YES), models="a", embeddings=embeddings.entry)
    assert [r["case"] for r in user.export_replies() if r["cause"] == "check_crashed"] == ["c3"]


def test_an_empty_reply_fails_and_is_not_sent(user, embeddings):
    user.server.set_responses("<think>hm</think> ")
    user.run(build_cases(1, checks=SIMILAR_TO_YES), embeddings=embeddings.entry)
    assert {reply["cause"] for reply in user.export_replies()} == {"empty"}
    assert embeddings.requests == []


def test_the_key_is_needed_before_any_call_and_is_redacted(user, embeddings, monkeypatch):
    entry = embeddings.entry | {"api_key_env": "MINI_KEY", "params": {"dimensions": 2}}
    suite = user.write_suite(build_cases(1, checks=SIMILAR_TO_YES), embeddings=entry)
    assert "MINI_KEY" in user.expect_error("run", suite)
    assert user.server.requests == []

    monkeypatch.setenv("MINI_KEY", "secret-0123456789")
    embeddings.set_responses(build_error(401, "bad key secret-0123456789"))
    user("run", suite, code=3)
    [request] = embeddings.requests
    assert request.headers["authorization"] == "Bearer secret-0123456789"
    assert request.body["dimensions"] == 2
    assert "0123456789" not in json.dumps(user.export_replies())

    entry["api_key_env"] = "OPENAI_API_KEY"
    suite = user.write_suite(build_cases(1, checks=SIMILAR_TO_YES), embeddings=entry)
    assert "only ever sent to openai" in user.expect_error("validate", suite)


@pytest.mark.parametrize(
    ("top", "check", "message"),
    [
        ("", "{to: x, at_least: 0.7}", "s.yaml:3: similar needs a model"),
        ("embeddings: ollama/x", "{at_least: 0.7}", "s.yaml:3: similar has nothing to compare"),
        ("embeddings: ollama/x", "{to: x, at_least: 70}", "s.yaml:5: 'at_least' is a cosine"),
        ("embeddings: ollama/x", "{to: x, at_least: 0}", "s.yaml:5: 'at_least' is a cosine"),
        ("embeddings: ollama/x", "{to: x, at_least: .nan}", "s.yaml:5: "),
        ("embeddings: ollama/x", "{to: x}", "s.yaml:5: "),
        ("embeddings: ollama/x", "{to: ' ', at_least: 1}", "s.yaml:5: the 'to' of similar is"),
        ("embeddings: {command: [x]}", "{to: x, at_least: 1}", "s.yaml:1: 'embeddings' cannot"),
    ],
)
def test_an_invalid_check_is_rejected_with_its_line(user, top, check, message):
    text = f"{top}\ncases:\n  - prompt: hi\n    checks:\n      - similar: {check}\n"
    Path("s.yaml").write_text(text)
    assert message in user.expect_error("validate", "s.yaml")


@pytest.mark.parametrize(
    "fields",
    [
        {"checks": [{"similar": {"to": "{{ answer | default('') }}", "at_least": 0.7}}]},
        {"checks": SIMILAR_TO_REFERENCE, "reference": "{{ answer | default('') }}"},
    ],
)
def test_a_row_with_an_empty_optional_cell_is_left_to_its_grader(user, embeddings, fields):
    Path("rows.csv").write_text("id,ask,answer\nfull,one,yes\nbare,two,\n")
    case = {"id": "t", "dataset": "rows.csv", "prompt": "{{ ask }}", **fields}
    user.run([case], models="a", embeddings=embeddings.entry)
    statuses = {reply["case"]: reply["status"] for reply in user.export_replies()}
    assert statuses == {"t/full": "pass", "t/bare": "unchecked"}


def test_the_model_and_the_reference_are_part_of_the_check(user, embeddings):
    def run_and_get_checks_id(*flags, reference="yes", **entry):
        raw_cases = build_cases(1, checks=SIMILAR_TO_REFERENCE, reference=reference)
        raw_cases.append({"id": "plain", "prompt": "hi", "checks": [{"contains": "s"}]})
        user.run(raw_cases, *flags, embeddings=embeddings.entry | entry)
        ids = {reply["case"]: reply["checks_id"] for reply in user.export_replies()}
        assert ids["plain"] == Case(id="", messages=[], checks=[{"contains": "s"}]).checks_id
        return ids["c1"]

    first = run_and_get_checks_id()
    assert run_and_get_checks_id("--reuse", 1, timeout=5) == first
    assert run_and_get_checks_id("--reuse", 1, reference="no") != first
    assert run_and_get_checks_id("--reuse", 1, model="maxi") != first
    assert len(user.server.requests) == 4

    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace("maxi", "mini"))
    assert "the 'checks' of c1 changed" in user.expect_error("run", "suite.yaml", "--resume")


def test_the_replies_that_a_budget_allows_are_all_compared(user, embeddings):
    model = {"name": "a", "price": {"input": 100_000, "output": 0}, "concurrency": 1}
    raw_cases = build_cases(9, checks=SIMILAR_TO_YES)
    entry = embeddings.entry | {"price": {"input": 0.02, "output": 0}}
    user.run(raw_cases, "--budget", 2, models=[model], embeddings=entry, code=3)
    assert list_verdict_details(user) == [EXPECTED_DETAILS[0]] * 2


def test_a_reply_is_saved_if_interrupted_while_its_embedding_is_pending(user, embeddings):
    released = threading.Event()
    embeddings.script = lambda _: ScriptedResponse([released])
    suite = user.write_suite(build_cases(1, checks=SIMILAR_TO_YES), embeddings=embeddings.entry)
    with subprocess.Popen([sys.executable, "-m", "tui_eval", "run", suite]) as running:
        while not embeddings.requests and running.poll() is None:
            time.sleep(0.01)
        running.send_signal(signal.SIGINT)
    released.set()
    assert {reply["cause"] for reply in user.export_replies()} == {"check_crashed"}

    embeddings.script = respond_with_vectors
    user("run", suite, "--resume")
    assert list_verdict_details(user) == EXPECTED_DETAILS
    assert len(user.server.requests) == 2


def test_a_repair_is_compared_too(user, embeddings):
    user.server.set_responses("```json\n{}\n```", "{}")
    checks = [{"similar": {"to": "yes", "at_least": 0.5}}]
    raw_cases = build_cases(1, checks=checks, schema={"type": "object"}, repair=True)
    user.run(raw_cases, models="a", embeddings=embeddings.entry)
    [reply] = user.export_replies()
    assert (reply["cause"], reply["ladder"]["after_cleanup"]) == ("fenced", True)
    assert reply["repair"]["passed"] is True


def test_a_repair_whose_embedding_is_missing_is_compared_on_resuming(user, embeddings):
    test_a_repair_is_compared_too(user, embeddings)
    user.run_sql("update repairs set passed = null")
    assert sum(map(needs_embeddings, iter_replies(user.open_store(), 1))) == 1
    calls = len(user.server.requests)
    user("run", "suite.yaml", "--resume")
    assert user.export_replies()[0]["repair"]["passed"] is True
    assert len(user.server.requests) == calls


def test_a_retry_names_the_host_before_it_embeds(user, embeddings):
    script = user.server.script
    user.server.set_responses(build_error(400))
    user.run(build_cases(1, checks=SIMILAR_TO_YES), embeddings=embeddings.entry, code=3)
    user.server.script = script
    store = user.open_store()
    question, retry = prepare_retry(store, get_run(store), {})
    assert embeddings.host in question
    asyncio.run(retry.make_calls())
    assert list_verdict_details(user) == EXPECTED_DETAILS


def test_an_import_with_a_suite_is_compared(user, embeddings):
    checks = [{"not_contains": "no"}, *SIMILAR_TO_YES]
    suite = user.write_suite(build_cases(1, checks=checks), embeddings=embeddings.entry)
    rows = [
        build_row("c1", "a", "sure", prompt="question 1"),
        build_row("c1", "b", "no", prompt="question 1"),
    ]
    assert embeddings.host in user.import_rows(rows, "--suite", suite).stderr
    assert list_verdict_details(user) == EXPECTED_DETAILS

    embeddings.set_responses(build_error(401))
    assert "2 checks got no cosine" in user.import_rows(rows, "--suite", suite).stderr


def apply_suite_edit(user, embeddings, raw_cases):
    """Apply `raw_cases` as an in-app edit. Return the confirmation question, if any."""
    path = Path(user.write_suite(raw_cases, embeddings=embeddings.entry))
    store = user.open_store()
    run = get_run(store)
    routed = load_routed_suite(path, run.options, must_route=True)
    revision = plan_revision(store, EditedSuite(run=run, routed=routed, options=run.options))
    embeddings.requests.clear()
    question = build_consent_prompt(revision, approved_programs=())
    assert embeddings.requests == []
    revised = store_revision(store, revision, environment={}, first_case="")
    if revised.execution:
        asyncio.run(revised.execution.make_calls())
    return question


def test_an_edit_keeps_the_cosines_and_asks_before_it_embeds(user, embeddings):
    user.run(build_cases(1, checks=SIMILAR_TO_YES), embeddings=embeddings.entry)
    stricter = [{"max_length": 9}, {"similar": {"to": "yes", "at_least": 0.9}}]
    assert apply_suite_edit(user, embeddings, build_cases(1, checks=stricter)) is None
    assert list_verdict_details(user)[0] == ("a", "fail", "cosine 0.800, under 0.9")
    assert embeddings.requests == []

    raw_cases = build_cases(1, checks=SIMILAR_TO_REFERENCE, reference="no")
    assert embeddings.host in apply_suite_edit(user, embeddings, raw_cases).text
    assert list_verdict_details(user)[1] == ("b", "pass", "cosine 1.000, at least 0.7")
    assert len(user.server.requests) == 2

    raw_cases.append({"id": "new", "prompt": "more", "checks": SIMILAR_TO_YES})
    assert embeddings.host in apply_suite_edit(user, embeddings, raw_cases).text
    assert sorted(embeddings.texts) == ["no", "sure", "yes"]


def test_an_added_case_is_compared_once_it_has_a_reference(user, embeddings):
    defaults = {"checks": SIMILAR_TO_REFERENCE}
    suite = user.write_suite(
        build_cases(1, reference="yes"), defaults=defaults, embeddings=embeddings.entry
    )
    added = recording.add_case(Path(suite), {"prompt": "more"}).recorded.edit.case_id
    assert "has no reference yet" in user("validate", suite).stderr

    case = load_suite(Path(suite), RunOptions()).suite.cases[-1]
    recording.keep_reference(Path(suite), case, reference="yes", options=RunOptions())
    user("run", suite, "--case", added)
    assert list_verdict_details(user) == EXPECTED_DETAILS


@pytest.mark.parametrize(
    ("fields", "model"),
    [
        ({}, "openai/text-embedding-3-large"),
        ({"provider": "ollama:embeddings:nomic-embed-text"}, "ollama/nomic-embed-text"),
        ({"provider": {"id": "openai:embedding:x", "config": {"apiHost": "own"}}}, None),
        ({"value": ["yes", "sure"]}, None),
    ],
)
def test_a_promptfoo_assertion_becomes_the_check(user, fields, model):
    test = {"vars": {"q": "hi"}, "assert": [{"type": "similar", "value": "yes", **fields}]}
    config = {"prompts": ["{{q}}"], "providers": ["ollama:x"], "tests": [test]}
    Path("promptfooconfig.yaml").write_text(yaml.safe_dump(config))
    user("init", "s.yaml", "--from", "promptfooconfig.yaml")
    assert yaml.safe_load(Path("s.yaml").read_text()).get("embeddings") == model
    [case] = load_suite(Path("s.yaml"), RunOptions()).suite.cases
    assert case.checks == ([{"similar": {"to": "yes", "at_least": 0.75}}] if model else [])
    assert bool(case.rubric) == (model is None)


def test_a_run_without_the_check_loads_nothing_that_embeds(user, embeddings):
    suite = user.write_suite(build_cases(1), embeddings={"model": "x", "api_key_env": "UNSET_KEY"})
    command = [sys.executable, "-X", "importtime", "-m", "tui_eval", "run", suite]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "tui_eval.runner.executor" in imported
    assert "tui_eval.providers.embeddings" not in imported

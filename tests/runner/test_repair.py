"""The repair request, which sends a JSON error back to the model once."""

from tests.conftest import build_cases
from tests.server import build_error


def test_repair_is_separate_call_and_does_not_change_verdict(user):
    first = {
        "question 1": '```json\n{"n": 1}\n```',
        "question 2": "no",
        "question 3": '{"n": 2}',
        "question 4": '{"n": 1}',
    }
    user.server.script = lambda request: first.get(request.prompt, '{"n": 1}')
    user.run(
        build_cases(4, group="g", expected={"n": 1}),
        "--repair",
        models=[{"name": "a", "price": {"input": 1e5, "output": 0}}],
    )
    model = user.export_model("a")
    rungs = {"valid_json": 0.5, "schema_fit": 0.5, "exact_match": 0.25, "fields_right": 0.25}
    assert model["json"] == rungs | {"after_cleanup": 0.5, "after_repair": 0.75}
    assert (model["score"], model["cost_usd"], model["repair_cost_usd"]) == (0.25, 4, 2)
    assert model["causes"] == {"fenced": 1, "prose": 1, "wrong_value": 1}


def test_resume_retries_only_failed_repair_request(user):
    user.server.set_responses("no", build_error(500))
    user.run(build_cases(1, schema={}, repair=True), models="a", code=3)
    assert user.export_model("a")["json"]["after_repair"] is None
    user.server.set_responses("{}")
    user("run", "suite.yaml", "--resume")
    assert (user.export_model("a")["json"]["after_repair"], user.export_replies()[0]["output"]) == (
        1,
        "no",
    )


def test_repair_is_reused_only_for_same_error(user):
    user.server.set_responses("{}")
    needs_a = build_cases(1, schema={"required": ["a"]}, repair=True)
    user.run(needs_a, models="a")
    assert len(user.server.requests) == 2
    user.run(needs_a, "--reuse", "1", models="a")
    assert len(user.server.requests) == 2
    needs_b = build_cases(1, schema={"required": ["b"]}, repair=True)
    user.run(needs_b, "--reuse", "2", models="a")
    assert len(user.server.requests) == 3


def test_repair_request_has_no_blank_turn(user):
    user.server.set_responses(" \n", "{}")
    user.run(build_cases(1, schema={}, repair=True), models="a")
    assert user.server.requests[1].body["messages"][-2]["content"] == "(nothing)"

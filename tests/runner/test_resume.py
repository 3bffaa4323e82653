"""--resume makes the remaining calls. A change to the suite is either applied or rejected."""

from pathlib import Path

import pytest

from tests.conftest import build_cases
from tests.server import build_error

OK = {"checks": [{"contains": "hello"}]}
CASE = {"expected": {"n": 1}, "checks": [{"contains": "n"}], "rubric": "Good", "group": "g"}


@pytest.fixture
def unfinished(user):
    user.server.set_responses('{"n": 2}', build_error(400))
    user.run(build_cases(2, **CASE), "--concurrency", "1", models="a", code=3)
    user.server.set_responses('{"n": 2}')
    user.server.requests.clear()


def test_resume_makes_only_failed_calls(user):
    user.server.script = lambda request: build_error(500) if request.prompt[-1] in "12" else "hello"
    user.run(build_cases(10, group="g", **OK), "--param", "seed=1", models="a", code=3)
    assert [user.export_model("a")[key] for key in ("pass_rate", "checked", "errors")] == [1, 8, 2]
    user.server.set_responses("hello")
    user.server.requests.clear()
    assert "2 calls to make" in user("run", "suite.yaml", "--resume").stderr
    assert [request.body["seed"] for request in user.server.requests] == [1, 1]
    assert [user.export_model("a")[key] for key in ("checked", "errors")] == [10, 0]
    assert user.export_table()["run"] == 1


@pytest.mark.parametrize(
    ("edit", "flags"),
    [("question 1", []), ("id: c1", []), ("", ["--param", "seed=1"]), ("", ["--repeats", "2"])],
)
def test_resume_rejects_changed_requests(user, edit, flags):
    user.run(build_cases(2))
    Path("suite.yaml").write_text(Path("suite.yaml").read_text().replace(edit, edit and f"{edit}0"))
    assert "--reuse 1" in user.expect_error("run", "suite.yaml", "--resume", *flags)


@pytest.mark.parametrize(
    ("in_case", "in_suite", "named"),
    [
        ({"expected": {"n": 2}}, {}, "'expected' of c1, c2"),
        ({"expected": {"n": True}}, {}, "'expected'"),
        ({"checks": [{"contains": "m"}]}, {}, "'checks'"),
        ({"schema": {"type": "object"}}, {}, "'schema'"),
        ({"rubric": "Kind"}, {}, "'rubric'"),
        ({"group": "h"}, {}, "'group'"),
        ({"repair": True}, {}, "'repair'"),
        ({}, {"scale": ["meets", "partly", "fails"]}, "scale"),
        ({}, {"models": [{"name": "a", "price": {"input": 1, "output": 1}}]}, "price of a"),
    ],
)
def test_resume_rejects_edit_that_affects_stored_replies(
    user, unfinished, in_case, in_suite, named
):
    suite_fields = {"models": "a"} | in_suite
    message = user.run(build_cases(2, **CASE | in_case), "--resume", code=2, **suite_fields).stderr
    assert named in message
    assert "--reuse 1" in message
    assert not user.server.requests


def test_resume_applies_current_margin_and_gate_rules(user, unfinished):
    user.run(build_cases(2, **CASE), "--resume", models="a", margin=0.2, gate={"must_pass": ["c1"]})
    stored = "select settings ->> '$.margin', settings ->> '$.gate.must_pass[0]' from runs"
    assert user.run_sql(stored) == [(0.2, "c1")]


def test_resume_rejects_changed_import_of_python_check(user):
    Path("checks.py").write_text("from helper import WORD\ndef look(reply): return WORD in reply")
    Path("helper.py").write_text("from parts.word import WORD")
    Path("parts").mkdir()
    Path("parts/word.py").write_text("WORD = 'goodbye'")
    user.run(build_cases(1, checks=[{"python": "checks.py:look"}]))
    user("run", "suite.yaml", "--resume")
    Path("parts/word.py").write_text("WORD = 'hello'")
    assert "--reuse 1" in user.expect_error("run", "suite.yaml", "--resume")

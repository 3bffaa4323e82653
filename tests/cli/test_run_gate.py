"""`run --gate`, and the failed start that a rejected run records for the gate."""

from pathlib import Path

import pytest

from tests.client import SECRET
from tests.conftest import build_cases
from tests.server import build_error

CASES = build_cases(10, group="g", checks=[{"contains": "hello"}])


@pytest.fixture
def accepted(user):
    user.run(CASES)
    user("gate", "--accept")


@pytest.mark.parametrize(
    ("a", "b", "code"),
    [
        ("hello", "hello", 0),
        ("hello", "no", 1),
        (build_error(400), "hello", 3),
        (build_error(400), "no", 1),
    ],
)
def test_run_gate_prints_the_report_and_exits_with_the_more_severe_code(user, accepted, a, b, code):
    user.server.script = lambda request: a if request.model == "a" else b
    report = user("run", "suite.yaml", "--gate", code=code).stdout
    assert report == user("gate", "2", code=code).stdout


def test_run_gate_gates_the_run_that_it_resumed_and_not_the_latest(user, accepted):
    user.server.set_responses(build_error(400))
    user("run", "suite.yaml", code=3)
    user.import_rows([{"case": "c", "model": "m", "prompt": "q", "output": "x"}])
    user.server.set_responses("no")
    user("run", "suite.yaml", "--resume", "--gate", code=1)


def load_failed_starts(user):
    return [
        (Path(path).name, suite)
        for path, suite in user.run_sql("select path, suite from failed_starts")
    ]


@pytest.mark.parametrize(
    "flags",
    [
        ["--case", "nothing"],
        ["--repeats", "0"],
        ["--no-such-flag", "x"],
        ["--resume", "--repeats", "2"],
    ],
)
def test_a_rejected_run_is_recorded_until_the_file_runs_again(user, accepted, flags):
    user.expect_error("run", *flags, "suite.yaml")
    assert load_failed_starts(user) == [("suite.yaml", "suite")]
    user("run", "suite.yaml")
    assert load_failed_starts(user) == []


def test_a_missing_suite_file_is_recorded(user, accepted):
    Path("suite.yaml").unlink()
    user.expect_error("run", "suite.yaml")
    assert load_failed_starts(user) == [("suite.yaml", None)]


def test_a_recorded_error_has_its_keys_redacted(user, accepted, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "only-letters-here")
    for key in (SECRET, "only-letters-here"):
        assert key in user.expect_error("run", "suite.yaml", "--case", key)
        [(stored,)] = user.run_sql("select error from failed_starts")
        assert "no case '[key]'" in stored


@pytest.mark.parametrize("content", [None, b"", b"someone else's"])
def test_a_rejected_run_creates_no_database_and_modifies_no_other_file(user, content):
    db = Path("tui-eval.db")
    if content is not None:
        db.write_bytes(content)
    user.run(CASES, "--case", "nothing", code=2)
    assert (db.read_bytes() if db.exists() else None) == content

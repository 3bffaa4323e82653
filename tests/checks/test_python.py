"""The `python` check."""

from pathlib import Path

import pytest

from tests.checks.helpers import compute_outcome, summarize_outcome, write_python_check
from tui_eval.checks import subprocess_worker
from tui_eval.checks.kinds.python_source import compute_python_source_id

CRASHED = ("unchecked", "check_crashed", None)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("print('noise'); return reply == 'hi' and case['id'] == 'c'", ("pass", None, 1)),
        ("return 0.25, 'a quarter'", ("fail", "python", 0.25)),
        ("1 / 0", CRASHED),
        ("return 2", CRASHED),
        ("return None", CRASHED),
        ("return float('nan')", CRASHED),
        ("exit()", CRASHED),
        ("import os; os._exit(1)", CRASHED),
    ],
)
def test_a_python_check_scores_or_crashes_but_a_crash_is_never_a_zero(body, expected):
    case = write_python_check(f"def look(reply, case):\n    {body}\n")
    assert summarize_outcome(compute_outcome("hi", **case)) == expected


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("assert 'x' in reply, 'no x'", "no x"),
        ("assert 'x' in reply", "failed: assert 'x' in reply"),
    ],
)
def test_a_failed_assert_is_a_failed_check(statement, reason, monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    # Force a new subprocess, which would inherit the variable.
    subprocess_worker.stop_idle_children()
    case = write_python_check(f"def look(reply):\n    {statement}\n    return True", pass_at=0)
    result = compute_outcome("hi", **case)
    assert summarize_outcome(result) == ("fail", "python", 0)
    assert result.verdicts[0].detail == reason
    assert compute_outcome("x", **case).status == "pass"


def test_an_assert_that_fails_as_the_file_loads_is_a_crash():
    case = write_python_check("assert False\ndef look(reply): return True")
    assert compute_outcome("hi", **case).cause == "check_crashed"


def test_a_stored_copy_of_a_suite_never_runs_python():
    Path("checks.py").write_text("open('ran', 'w')\ndef look(reply): return True")
    assert compute_outcome("hi", checks=[{"python": "checks.py:look"}]).cause == "check_crashed"
    assert not Path("ran").exists()


@pytest.mark.parametrize(("score", "status"), [(0.49, "fail"), (0.5, "pass"), (0.75, "pass")])
def test_a_score_of_at_least_pass_at_passes_and_is_stored(score, status):
    case = write_python_check(f"def look(reply): return {score}", pass_at=0.5)
    result = compute_outcome("hi", **case)
    assert (result.status, result.check_score) == (status, score)


def test_editing_a_file_that_a_check_imports_changes_the_checks_id():
    Path("checks.py").write_text("from words import look\n")
    Path("words.py").write_text("def look(reply): return True\n")
    before = compute_python_source_id(Path.cwd(), "checks.py:look")
    Path("words.py").write_text("def look(reply): return False\n")
    assert compute_python_source_id(Path.cwd(), "checks.py:look") != before

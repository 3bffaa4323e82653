"""Checks that could hang run in a child process, with a time limit."""

from pathlib import Path

import pytest

from tests.checks.helpers import compute_outcome, summarize_outcome
from tui_eval.checks import subprocess_worker
from tui_eval.checks.kinds import python


@pytest.mark.parametrize(
    "case",
    [
        {"checks": [{"regex": "(a+)+$"}]},
        {"schema": {"pattern": "(a+)+$"}},
        {"checks": [{"python": "checks.py:spin"}]},
    ],
)
def test_a_check_that_times_out_is_a_crash(case, monkeypatch):
    monkeypatch.setattr(subprocess_worker, "REGEX_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(python, "PYTHON_TIMEOUT_SECONDS", 0.1)
    Path("checks.py").write_text("def spin(reply):\n    while True: pass\n")
    result = compute_outcome(f'"{"a" * 60}!"', directory=Path.cwd(), **case)
    assert summarize_outcome(result) == ("unchecked", "check_crashed", None)
    assert "timed out after" in result.verdicts[0].detail

"""Snapshots of a comparison, its blind grading and the disagreements.

Update them with `pytest --update-snapshots`.
"""

import pytest

from tests.terminal import ENTER, Terminal
from tests.tui.test_snapshots import SNAPSHOTS, update_snapshot, wait_for_snapshot
from tui_eval.services import run as run_service

SYSTEM = "You answer for a bicycle shop.\nRefunds take {} days."
CASES = [
    {"id": "refund", "prompt": "When is my refund due?", "rubric": ["Right", "Polite"]},
    {"id": "return", "prompt": "Can I return a bell?", "rubric": "Right", "reference": "Yes."},
    {"id": "wait", "prompt": "How long must I wait?", "checks": [{"contains": "ten"}]},
]
# (snapshot name, keys pressed after the previous step, expected text)
STEPS = [
    ("two-runs", "Hc", "Counted apart"),
    ("two-runs-grading", "g", "2 screens left"),
    ("two-runs-grade-saved", "2", "saved 2"),
    ("two-runs-verdict", "20202", "3 changes"),
    ("two-runs-replies", ENTER, "0.50 s"),
    ("disagreement", "V", "Disagreement 1 of 3"),
    ("disagreement-ruled", "2", "ruled 2"),
]


@pytest.fixture
def two_prompts(user, monkeypatch):
    """A colleague has given every reply of the second run a 1."""
    monkeypatch.setattr(run_service, "generate_seed", lambda: 3)
    for days in ("five", "ten"):
        user.server.script = lambda _, days=days: f"Refunds take {days} days."
        user.run(CASES, "--label", days, models=["small"], defaults={"system": SYSTEM.format(days)})
    user.run_sql("update runs set started_at = datetime('2027-01-01', id || ' hours')")
    user.run_sql("update replies set latency_s = 0.5, ttft_s = null")
    user.grade_all(lambda *_: 1, grader="colleague")


@pytest.mark.parametrize(
    ("size", "theme"),
    [((80, 24), "dark"), ((160, 40), "light")],
    ids=["80x24-dark", "160x40-light"],
)
def test_comparison_and_ruling_screens_match_their_snapshots(two_prompts, request, size, theme):
    directory = SNAPSHOTS / f"{size[0]}x{size[1]}-{theme}"
    with Terminal("review", size=size, env={"TUI_EVAL_THEME": theme}) as terminal:
        terminal.wait_for("[Failures]")
        for name, keys, text in STEPS:
            terminal.type(keys, text)
            if request.config.getoption("--update-snapshots"):
                update_snapshot(terminal, directory / f"{name}.txt")
            wait_for_snapshot(terminal, directory / f"{name}.txt")

"""Snapshots of every view, with colours. Update them with `pytest --update-snapshots`."""

import asyncio
import difflib
import string
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.terminal import CTRL_P, ENTER, TAB, TIMEOUT, Terminal
from tui_eval.demo.replay import build_demo_suite, create_replayers
from tui_eval.domain.suite import RunOptions
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.session import GradingSession
from tui_eval.runner.executor import Execution
from tui_eval.runner.planner import plan_run, start_run
from tui_eval.storage.database import open_store

SNAPSHOTS = Path(__file__).with_name("snapshots")
# In seconds. Each step has already waited for its text, so little can still be loading.
IDLE_TIMEOUT = 4
# (snapshot name, keys pressed after the previous step, expected text)
STEPS = [
    ("grade", "", "Rubric for"),
    ("grade-saved", "2", "saved 2"),
    ("note", "nvague #tone", "vague #tone"),
    ("grade-revealed", ENTER + "rd", "Marked"),
    ("help", "?", "Help"),
    ("help-all-keys", "a", "Help · all keys"),
    ("palette", "q" + CTRL_P + "pane", "previous pane"),
    ("failures", CTRL_P + TAB, "[Failures]"),
    ("filter", "fmodel", "model: smollm2"),
    ("decision", ENTER + TAB, "[Decision]"),
    ("decision-revealed", "r", "caveats"),
    ("decision-groups", "m", "[Groups]"),
    ("decision-replies", "jjj" + ENTER, "Esc back"),
    ("history", TAB, "[History]"),
    ("compare", "c", "Run 1"),
    ("run", TAB, "[Run]"),
    ("run-revealed", "r", "tokens"),
]


@pytest.fixture
def half_graded_demo():
    """Two runs of the demo's recordings, partly graded by a rule."""
    suite = build_demo_suite()
    with open_store(Path("tui-eval.db"), create=True) as store:
        for repeats in (1, 3):
            settings = replace(suite.settings, repeats=repeats)
            plan = plan_run(replace(suite, settings=settings), seed=3)
            run = start_run(store, plan, RunOptions(), "demo")
            asyncio.run(Execution(store, run, plan, create_replayers(suite, 0)).make_calls())
        store.fetch_row("update runs set started_at = '2027-01-01 09:00:00'")
        session = GradingSession(RunQueue(store, run, "me"))
        for _ in range(15):
            session.grade(run.model_names.index(session.slot.model))


def describe_style(cell):
    attributes = [cell.fg, "on", cell.bg]
    attributes += [name for name in ("bold", "underscore", "reverse") if getattr(cell, name)]
    return " ".join(attributes)


def capture_snapshot(terminal):
    """Return the screen's text, a map with one letter per cell style, and the map's legend."""
    text = [line.rstrip() for line in terminal.text.splitlines()]
    screen = terminal.screen
    letters = {describe_style(screen.buffer[0][0]): " "}
    styles = []
    for y in range(screen.lines):
        row = [describe_style(screen.buffer[y][x]) for x in range(screen.columns)]
        for style in row:
            letters.setdefault(style, string.ascii_letters[len(letters) - 1])
        styles.append("".join(letters[style] for style in row).rstrip())
    legend = [f"'{letter}': {style}" for style, letter in letters.items()]
    return "\n".join([*text, "", *styles, "", *legend, ""])


def update_snapshot(terminal, path):
    while terminal.read(0.5):
        pass
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(capture_snapshot(terminal), encoding="utf-8")


def wait_for_snapshot(terminal, path):
    """Fail once the screen differs from `path` and has been idle for `IDLE_TIMEOUT` seconds."""
    expected = path.read_text(encoding="utf-8")
    deadline = time.monotonic() + TIMEOUT
    while (actual := capture_snapshot(terminal)) != expected:
        if not terminal.read(IDLE_TIMEOUT) or time.monotonic() > deadline:
            lines = difflib.unified_diff(
                expected.splitlines(), actual.splitlines(), n=1, lineterm=""
            )
            pytest.fail(f"{path.name} differs:\n" + "\n".join(lines), pytrace=False)


@pytest.mark.parametrize("theme", ["dark", "light"])
@pytest.mark.parametrize("size", [(80, 24), (160, 40)], ids=["80x24", "160x40"])
def test_every_view_matches_its_snapshot(half_graded_demo, request, size, theme):
    directory = SNAPSHOTS / f"{size[0]}x{size[1]}-{theme}"
    with Terminal("grade", size=size, env={"TUI_EVAL_THEME": theme}) as terminal:
        for name, keys, text in STEPS:
            terminal.type(keys, text)
            if request.config.getoption("--update-snapshots"):
                update_snapshot(terminal, directory / f"{name}.txt")
            wait_for_snapshot(terminal, directory / f"{name}.txt")

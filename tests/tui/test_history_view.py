"""The History view's chart, and the gate's result for each run."""

import re
import time

from tests.analysis.nights import create_baseline, run_suite_with_pass_count
from tests.conftest import build_row
from tests.screens import Window
from tui_eval.tui.state import gate_results


def import_run(user, pass_count):
    statuses = ["pass"] * pass_count + ["fail"] * (10 - pass_count)
    user.import_rows(
        [build_row(f"c{index}", "a", status=status) for index, status in enumerate(statuses)]
    )


def test_each_run_has_the_result_that_the_gate_command_gives(user):
    create_baseline(user, 8)
    for pass_count in (8, 6, 2, 10):
        run_suite_with_pass_count(user, pass_count)
    run_suite_with_pass_count(user, 8, failing_case_numbers=(1, 2))
    expected = [
        (6, "? outage", 3),
        (5, "↑ improved", 0),
        (4, "✗ regression", 1),
        (3, "↓ drift", 0),
        (2, "✓ stable", 0),
    ]
    with Window(view="History", size=(80, 24)) as window:
        assert re.search("◆ +✓ +↓ +✗ +↑ +\\?", window.text)
        assert "baseline: run 1" in window.text
        for run_id, result, code in expected:
            assert f"| {result[2:]} " in user("gate", run_id, code=code).stdout
            assert f"Gate, run {run_id} against run 1: {result}" in window.text
            assert f"▲{run_id}" in window.text
            window.press("left")


def test_a_run_that_is_older_than_the_baseline_has_no_result(user):
    for pass_count in (2, 9, 9):
        import_run(user, pass_count)
    with Window(view="History") as window:
        assert "no baseline" in window.text
        user("gate", "2", "--accept")
        assert "Gate, run 3 against run 2: ✓ stable" in window.press("H")
        assert "run 1: it is older than the baseline, run 2" in window.press("end")


def test_the_result_is_hidden_while_a_case_is_blind(user):
    user.import_rows([build_row("c", "a", "old", grade=2, grader="me")])
    user("gate", "--accept")
    user.import_rows([build_row("c", "a", "new", grade=0, grader="ann")])
    with Window(view="History") as window:
        assert "Gate, run 2" not in window.text
        assert "Gate, run 2" in window.press("r")
        assert "Gate, run 2" not in window.press("r")


def test_the_runs_near_the_cursor_are_gated_first_and_off_the_ui_thread(user, monkeypatch):
    def load_result(store, *, run):
        assert store is not window.state.loader._store
        gated_run_ids.append(run.id)
        return load_real_result(store, run=run)

    def wait_for_text(text):
        deadline = time.monotonic() + 30
        while text not in window.draw():
            assert time.monotonic() < deadline, window.text

    for _ in range(20):
        import_run(user, 10)
    user("gate", "1", "--accept")
    gated_run_ids = []
    load_real_result = gate_results._load_result
    monkeypatch.setattr(gate_results, "_load_result", load_result)
    monkeypatch.setattr("tui_eval.tui.state.loader.MAX_SYNC_LOAD_REPLIES", 0)
    with Window(view="History", size=(40, 14)) as window:
        wait_for_text("18   ✓")
        assert gated_run_ids[:3] == [20, 19, 18]
        window.press("end", "up")
        wait_for_text("Gate, run 2 against run 1")
        assert len(gated_run_ids) < 20


def test_a_click_on_a_bar_selects_its_run(user):
    for pass_count in (2, 5, 9):
        import_run(user, pass_count)
    with Window(view="History") as window:
        box = window.layout.boxes[0]
        axis = next(line for line in window.text.splitlines() if "▲3" in line)
        box.panel.on_click_at(0, box.get_column_at(axis.index("1")))
        assert "▲1" in window.draw()
        assert re.search(r"a +0\.20", window.text)

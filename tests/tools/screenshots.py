"""Make screenshots/ from the real app: python -m tests.tools.screenshots

Grade, Decision and History show a made-up example. The others show the demo's recordings, with
grades that come from a rule and are there only to fill the screens.
"""

import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.tools import example
from tui_eval import cli
from tui_eval.demo.replay import build_demo_suite, create_replayers
from tui_eval.domain.suite import RunOptions
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.session import GradingSession
from tui_eval.runner.executor import Execution
from tui_eval.runner.planner import plan_run, start_run
from tui_eval.services.gate import accept_baseline
from tui_eval.storage.database import open_store
from tui_eval.storage.runs import get_run
from tui_eval.tui.launch import build_app
from tui_eval.tui.state.app_state import AppState

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "screenshots"
SEED = 3
GRADER = "a-model"
NIGHT_COUNT = 21
BASELINE_RUN_ID = 3


def replay(store, repeats):
    suite = build_demo_suite()
    plan = plan_run(replace(suite, settings=replace(suite.settings, repeats=repeats)), SEED)
    run = start_run(store, plan, RunOptions(), "demo")
    asyncio.run(Execution(store, run, plan, create_replayers(suite, 0)).make_calls())
    return run


def has_all_gate_results(app):
    return len(app.router.view._gates) > NIGHT_COUNT - BASELINE_RUN_ID


def save_screenshot(store, run, name, view, keys, size=(120, 30)):
    async def capture_svg():
        app = build_app(AppState(store, run=run, grader=GRADER), view_name=view)
        async with app.run_test(size=size) as pilot:
            while view == "History" and not has_all_gate_results(app):
                await pilot.pause(0.1)
            await pilot.press(*keys)
            await pilot.pause()
            return app.export_screenshot()

    # Remove the web fonts, so that the image loads no external resource.
    svg = re.sub(r"@font-face \{.*?\}", "", asyncio.run(capture_svg()), flags=re.DOTALL)
    svg = svg.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace")
    (OUTPUT_DIRECTORY / f"{name}.svg").write_text(re.sub(r"\s*\n\s*", "\n", svg), encoding="utf-8")


def capture_example(directory):
    file = directory / "made-up-example.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in example.generate_rows(SEED)))
    db = directory / "example.db"
    cli.main(["import", str(file), "--grader", GRADER, "--db", str(db)], standalone_mode=False)
    with open_store(db) as store:
        run = get_run(store, None)
        first = GradingSession(RunQueue(store, run, GRADER)).slot.model
        keys = "".join(map(str, example.GRADES[first]))
        save_screenshot(store, run, "grade", "Grade", keys, size=(132, 24))
        session = GradingSession(RunQueue(store, run, GRADER))
        while not session.end_reason:
            for grade in example.GRADES[session.slot.model]:
                session.grade(grade)
        save_screenshot(store, run, "decision", "Decision", "", size=(120, 30))


def capture_history(directory):
    db = directory / "nightly.db"
    file = directory / "made-up-nightly.jsonl"
    for night in range(1, NIGHT_COUNT + 1):
        rows = example.generate_nightly_rows(night)
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        cli.main(["import", str(file), "--db", str(db)], standalone_mode=False)
    with open_store(db) as store:
        accept_baseline(store, get_run(store, BASELINE_RUN_ID))
        save_screenshot(store, get_run(store, None), "history", "History", "jjj", size=(120, 30))


def capture_demo(directory):
    with open_store(directory / "demo.db", create=True) as store:
        run = replay(store, repeats=5)
        save_screenshot(store, run, "run", "Run", "j" * 5)
        session = GradingSession(RunQueue(store, run, GRADER))
        while not session.end_reason:
            session.grade(run.model_names.index(session.slot.model))
        save_screenshot(store, run, "failures", "Failures", "]j")


def main():
    with TemporaryDirectory() as directory:
        capture_example(Path(directory))
        capture_history(Path(directory))
        capture_demo(Path(directory))


if __name__ == "__main__":
    main()

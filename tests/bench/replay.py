"""Replay recorded grades through a `GradingSession` until the run is settled."""

import json
import random
from collections import defaultdict
from functools import cache
from statistics import fmean, median
from typing import NamedTuple

from click.testing import CliRunner

from tui_eval.cli import main
from tui_eval.grading.queues.base import EndReason
from tui_eval.grading.queues.run import RunQueue
from tui_eval.grading.session import GradingSession
from tui_eval.reports.load import load_table
from tui_eval.storage.database import open_store
from tui_eval.storage.runs import get_run

DRAWS = 200
SMALLER_SUITES = (100, 30)
COLUMNS = [
    "cases",
    "replies",
    "replies read",
    "keys",
    "keys with `=`",
    "settled",
    "picks outside the margin",
]


class ReplayResult(NamedTuple):
    replies: int
    replies_read: int
    keys: int
    keys_with_equals: int
    settled: bool
    wrong: bool


@cache
def load_rows_by_case(path):
    by_case = defaultdict(list)
    with path.open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            by_case[row["case"]].append(row)
    return dict(by_case)


def import_ungraded(sampled_cases, db):
    file = db.with_suffix(".jsonl")
    with file.open("w", encoding="utf-8") as lines:
        for rank, rows in enumerate(sampled_cases):
            for row in rows:
                ungraded = {name: row[name] for name in row if name not in ("grade", "grader")}
                print(json.dumps({**ungraded, "order": rank}), file=lines)
    result = CliRunner().invoke(main, ["import", str(file), "--db", str(db)])
    assert result.exit_code == 0, result.output
    file.unlink()


def grade_to_the_end(session, verdicts):
    """Grade to the end, using = where it saves a key. Return the reply, grade and key counts."""
    read = set()
    grades = 0
    keys = 0
    while not session.end_reason:
        screen = session.screen
        pending_grades = {}
        for slot in screen.slots:
            if slot.gradable and screen.list_grades(slot.reply_hash)[session.item_index] is None:
                pending_grades[slot.reply_hash] = verdicts[
                    screen.case.id, slot.model, screen.repeat
                ]
        read.update(pending_grades)
        session.grade(pending_grades[session.slot.reply_hash])
        keys += 1
        grades += 1
        if len(pending_grades) > 2 and len(set(pending_grades.values())) == 1:
            _, labels = session.grade_remaining_panes()
            keys += 1
            grades += len(labels)
    return len(read), grades, keys


def replay_once(directory, path, cases, seed):
    sampled_cases = random.Random(seed).sample(list(load_rows_by_case(path).values()), cases)
    verdicts = {}
    scores = defaultdict(list)
    for rows in sampled_cases:
        for row in rows:
            verdicts[row["case"], row["model"], row.get("repeat", 1)] = row["grade"]
            scores[row["model"]].append(row["grade"] / 2)
    true_scores = {model: fmean(model_scores) for model, model_scores in scores.items()}

    db = directory / f"replay-{cases}-{seed}.db"
    import_ungraded(sampled_cases, db)
    with open_store(db) as synced, synced.open_connection(synced=False) as store:
        run = get_run(store)
        session = GradingSession(RunQueue(store, run, "replay", until_decided=True))
        read, grades, keys = grade_to_the_end(session, verdicts)
        decision = load_table(store, run).decision
    db.unlink()
    assert (session.end_reason is EndReason.DECIDED) == decision.is_settled, (
        "the table and the stop disagree"
    )
    return ReplayResult(
        replies=len(verdicts),
        replies_read=read,
        keys=grades,
        keys_with_equals=keys,
        settled=decision.is_settled,
        wrong=max(true_scores.values()) - true_scores[decision.pick] > run.settings.margin + 1e-9,
    )


def replay(pool, directory, path):
    """Yield the medians for the whole file, and for smaller suites drawn from it."""
    case_count = len(load_rows_by_case(path))
    for cases in [case_count, *(size for size in SMALLER_SUITES if size < case_count)]:
        jobs = [pool.submit(replay_once, directory, path, cases, seed) for seed in range(DRAWS)]
        *counts, settled, wrong = zip(*(job.result() for job in jobs), strict=True)
        medians = [f"{median(count):,g}" for count in counts]
        yield cases, *medians, f"{fmean(settled):.1%}", f"{fmean(wrong):.1%}"

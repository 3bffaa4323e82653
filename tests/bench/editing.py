"""The CPU time and database growth of in-app edits at 100,000 replies, against `validate`."""

import json
import random
import resource
import time
from statistics import median

from tests.bench.measure import MODELS, generate_prose, measure_tui_eval, print_table, write_suite
from tui_eval.domain.completion import Completion
from tui_eval.domain.suite import RunOptions
from tui_eval.domain.transcript import Transcript
from tui_eval.runner.checking import check_and_redact_reply
from tui_eval.runner.executor import build_reply
from tui_eval.runner.planner import compute_case_request_id, plan_run, start_run
from tui_eval.runner.routed_suite import load_routed_suite
from tui_eval.storage import stored_cases
from tui_eval.storage.database import open_store
from tui_eval.storage.replies import save_replies
from tui_eval.tui.state.app_state import AppState

REPLY_COUNT = 100_000
# No edit here makes a call.
BASE_URL = "http://127.0.0.1:9/v1"


def write_edited_suite(path, rubric):
    write_suite(path, REPLY_COUNT // len(MODELS), rubric=[rubric])
    models = [{"name": name, "base_url": BASE_URL} for name in MODELS]
    path.write_text(f"models: {json.dumps(models)}\n{path.read_text()}")


def store_finished_run(store, path):
    suite = load_routed_suite(path, RunOptions(), must_route=True).suite
    plan = plan_run(suite, seed=1)
    run = start_run(store, plan, RunOptions())
    generator = random.Random(1)
    replies = []
    outcome = None
    for job in plan.iter_jobs():
        output = json.dumps({"name": generate_prose(generator, 200)})
        transcript = Transcript.from_completion(
            Completion(output=output, latency_s=generator.random())
        )
        outcome = outcome or check_and_redact_reply(job.case, transcript, suite)
        reply = build_reply(
            job,
            request_id=compute_case_request_id(job.case, job.model),
            transcript=transcript,
            outcome=outcome,
            scale=suite.settings.scale,
        )
        replies.append(reply)
    save_replies(store, run.id, replies)
    return run


def measure_validate(path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    measure_tui_eval("validate", path)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_edit(state, start_edit):
    """Return the CPU seconds until the new run is stored, and those of removing the old one."""
    started = time.process_time()
    start_edit()
    state.editing.wait()
    applied = state.editing.take_result()
    stored = time.process_time()
    state.editing.open_revised_run(applied)
    state.editing.wait()
    state.editing.take_result()
    return stored - started, time.process_time() - stored


def get_megabytes(store):
    page_count = store.fetch_int("pragma page_count")
    used_pages = page_count - store.fetch_int("pragma freelist_count")
    return used_pages * store.fetch_int("pragma page_size") / 1e6


def iter_rows(store, path, rounds):
    state = AppState(store, run=store_finished_run(store, path), grader="bench")
    size = get_megabytes(store)
    first, second = stored_cases.iter_cases(store, state.run.id, count=2)

    def reword_rubric():
        path.write_text(path.read_text().replace("Is right", "Is correct"))
        state.editing.apply_changes()

    edits = {
        "drop a case": lambda: state.editing.drop_case(first, reason="unclear"),
        "keep a reference": lambda: state.editing.keep_reference(second, reference="Ann"),
        "reword every rubric": reword_rubric,
    }
    for name, start_edit in edits.items():
        seconds, cleanup_seconds = measure_edit(state, start_edit)
        # The edited suite is validated next, since the machine's speed varies over time.
        validate_seconds = median(measure_validate(path) for _ in range(rounds))
        ratios = seconds / validate_seconds, (seconds + cleanup_seconds) / validate_seconds
        yield name, seconds, validate_seconds, *ratios, get_megabytes(store) / size
    state.close()


def main(directory, options):
    path = directory / "suite.yaml"
    write_edited_suite(path, "Is right")
    with open_store(directory / "editing.db", create=True) as store:
        print_table(
            f"Edits at {REPLY_COUNT:,} replies",
            ["edit", "CPU s", "validate, CPU s", "ratio", "with cleanup", "size, times first"],
            iter_rows(store, path, options.rounds),
        )

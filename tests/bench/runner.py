"""Compare a headless run with a peer tool and a bare loop, and check the reported latency."""

import json
import sqlite3
import sys
from functools import partial
from statistics import median

from tests.bench.measure import (
    MODELS,
    SCHEMA,
    ResourceUsage,
    measure_command,
    measure_tui_eval,
    print_table,
    write_suite,
)
from tests.bench.mock import mock_endpoint
from tests.terminal import Terminal

WORKLOADS = [(180, 12, 0.0), (3000, 48, 0.0), (3000, 192, 0.2)]
DELAY = 0.2


def build_run_arguments(suite, url, in_flight, db):
    models = [flag for name in MODELS for flag in ("-m", name)]
    return ["run", suite, *models, "--base-url", url, "--concurrency", in_flight // 3, "--db", db]


def iter_runners(directory, url, calls, in_flight, options):
    suite = write_suite(directory / "suite.yaml", calls // 3)

    def run_with_api(api):
        (db := directory / "run.db").unlink(missing_ok=True)
        return measure_tui_eval(*build_run_arguments(suite, url, in_flight, db), "--api", api)

    yield "tui-eval", partial(run_with_api, "chat")
    yield "tui-eval, Responses", partial(run_with_api, "responses")
    yield "tui-eval, Messages", partial(run_with_api, "messages")
    if options.bare:
        yield (
            "bare loop",
            lambda: measure_command([sys.executable, options.bare, url, calls, in_flight]),
        )
    if options.peer:
        check = [{"type": "json_schema", "value": SCHEMA}]
        prompts = [
            {"id": f"c{n}", "prompt": f"Reply in JSON about person {n}", "assertions": check}
            for n in range(calls // 3)
        ]
        (batch := directory / "batch.json").write_text(json.dumps(prompts))
        models = ",".join(f"local/{name}" for name in MODELS)
        command = [
            options.peer,
            "batch",
            batch,
            "--models",
            models,
            "--local-url",
            url,
            "--concurrency",
            in_flight,
        ]
        yield "cli-modelarium", lambda: measure_command(command)


def measure_speed(directory, options):
    for calls, in_flight, delay in WORKLOADS:
        with mock_endpoint(delay) as url:
            runners = dict(iter_runners(directory, url, calls, in_flight, options))
            rounds = [{name: run() for name, run in runners.items()} for _ in range(options.rounds)]
        costs = {
            name: ResourceUsage(*map(median, zip(*(r[name] for r in rounds), strict=True)))
            for name in runners
        }
        for name, cost in costs.items():
            duration = f" of {delay * 1000:.0f} ms" if delay else ""
            workload = f"{calls:,} calls{duration}, {in_flight} in flight"
            yield (
                workload,
                name,
                cost.seconds,
                cost.seconds / costs["tui-eval"].seconds,
                round(cost.megabytes),
            )


def measure_latency(directory):
    suite = write_suite(directory / "suite.yaml", 480)
    with mock_endpoint(DELAY) as url:
        measure_tui_eval(*build_run_arguments(suite, url, 48, directory / "headless.db"))
        with Terminal(
            *build_run_arguments(suite, url, 48, directory / "app.db"), size=(160, 45)
        ) as terminal:
            while b"480/480" not in terminal.read(1):
                pass
            terminal.wait_until(lambda: terminal.text.count("480/480") == 3)
    for name in ("headless", "app"):
        reported = median(
            row[0]
            for row in sqlite3.connect(directory / f"{name}.db").execute(
                "select latency_s from replies"
            )
        )
        yield name, reported * 1000, f"{reported / DELAY - 1:+.1%}"


def main(directory, options):
    print_table(
        "A headless run",
        ["work", "tool", "s", "times ours", "peak MB"],
        measure_speed(directory, options),
    )
    print_table(
        f"Reported latency of a {DELAY * 1000:.0f} ms mock, 48 in flight",
        ["", "median, ms", "error"],
        measure_latency(directory),
    )

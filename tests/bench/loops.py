"""Compare tool loops with Inspect's on the same mock, and measure keys on long transcripts."""

import json
import os
import random
import sqlite3
from statistics import median

import yaml

from tests.bench.app import SIZE, measure_key_latency, read_until, wait_until_quiet
from tests.bench.measure import generate_prose, measure_command, measure_tui_eval, p95, print_table
from tests.bench.mock import TOOL_RESULT_COUNT, mock_endpoint
from tests.terminal import Terminal

IN_FLIGHT = 16
KEYS = {
    "a grade, of which every fifth opens a case": "012" * 30,
    "the next or previous step": "J" * 40 + "K" * 20,
    "expand or collapse a step, or all": "MMZZ" * 10,
}
TOOL = {
    "name": "find_person",
    "description": "Find a person.",
    "parameters": {"type": "object", "properties": {"number": {"type": "integer"}}},
}
TOOL_SOURCE = 'def find_person(number):\n    return "Ada"\n'
INSPECT_TASK = '''
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool

@tool
def find_person():
    async def execute(number: int):
        """Find a person.

        Args:
            number: The number.
        """
        return "Ada"
    return execute

@task
def loops():
    samples = [Sample(input=f"Who is person {n}?", target="Ada") for n in range(LOOP_COUNT)]
    return Task(dataset=samples, solver=[use_tools(find_person()), generate()], scorer=includes())
'''


def run_tui_eval(directory, url, loop_count, handler):
    suite = {
        "defaults": {"tools": [TOOL | handler], "checks": [{"contains": "Ada"}]},
        "cases": [f"Who is person {number}?" for number in range(loop_count)],
    }
    (directory / "tools.py").write_text(TOOL_SOURCE)
    (path := directory / "loops.yaml").write_text(yaml.safe_dump(suite))
    (db := directory / "loops.db").unlink(missing_ok=True)
    flags = ["-m", "m", "--base-url", url, "--concurrency", IN_FLIGHT, "--db", db]
    usage = measure_tui_eval("run", path, *flags)
    [(result_count,)] = sqlite3.connect(db).execute(
        "select count(*) from steps where output = 'Ada'"
    )
    assert result_count == loop_count * TOOL_RESULT_COUNT
    return usage.seconds


def run_inspect(command, directory, url, loop_count):
    (path := directory / "task.py").write_text(INSPECT_TASK.replace("LOOP_COUNT", str(loop_count)))
    os.environ.update(MOCK_API_KEY="unused", MOCK_BASE_URL=url)
    flags = ["--max-connections", IN_FLIGHT, "--display", "none", "--log-dir", directory / "logs"]
    arguments = ["eval", os.path.relpath(path), "--model", "openai-api/mock/m", *flags]
    return measure_command([command, *arguments]).seconds


def measure_loops(directory, options):
    for loop_count in (400, 4000):
        with mock_endpoint() as url:
            rounds = [
                measure_round(directory, url, loop_count, options) for _ in range(options.rounds)
            ]
        seconds = {name: median(times[name] for times in rounds) for name in rounds[0]}
        for name, value in seconds.items():
            yield f"{loop_count:,}", name, value, value / seconds["tui-eval, fixed result"]


def measure_round(directory, url, loop_count, options):
    handlers = {
        "fixed result": {"result": "Ada"},
        "Python tool": {"python": "tools.py:find_person"},
    }
    times = {
        f"tui-eval, {name}": run_tui_eval(directory, url, loop_count, handler)
        for name, handler in handlers.items()
    }
    if options.inspect and loop_count <= 400:
        times["Inspect"] = run_inspect(options.inspect, directory, url, loop_count)
    return times


def generate_transcript(rng, step_count):
    messages = []
    for number in range(step_count - 1):
        arguments = json.dumps({"query": generate_prose(rng, 40)})
        call = {"id": f"c{number}", "function": {"name": "search", "arguments": arguments}}
        result = generate_prose(rng, 2000)
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return [*messages, {"role": "assistant", "content": generate_prose(rng, 1000)}]


def measure_transcript_keys(directory):
    rng = random.Random(1)
    rows = [
        {"case": case, "model": model, "transcript": generate_transcript(rng, 60)}
        for case in range(20)
        for model in "abcde"
    ]
    (directory / "transcripts.json").write_text(json.dumps(rows))
    measure_tui_eval("import", directory / "transcripts.json", "--db", directory / "keys.db")
    with Terminal("grade", "--db", directory / "keys.db", size=SIZE) as terminal:
        read_until(terminal, b"meets")
        wait_until_quiet(terminal, 1)
        for name, keys in KEYS.items():
            times = [measure_key_latency(terminal, key) for key in keys]
            yield name, median(times), p95(times)


def main(directory, options):
    print_table(
        f"Tool loops of three model calls, {IN_FLIGHT} in flight",
        ["loops", "tool", "s", "times ours"],
        measure_loops(directory, options),
    )
    print_table(
        "Five transcripts of 60 steps",
        ["key", "median, ms", "p95, ms"],
        measure_transcript_keys(directory),
    )

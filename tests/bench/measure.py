"""Shared benchmark helpers: process timing, and generated inputs of any size."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from tests.terminal import COMMAND

VOCABULARY = """
the a refund charge order we you will have sent billing today account sorry please next step card
"""
WORDS = VOCABULARY.split()
SCHEMA = {"type": "object", "required": ["name"]}
MODELS = ["a", "b", "c"]


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float


def measure_command(command, exit_codes=(0,)):
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = (
            time.perf_counter() - started,
            os.waitstatus_to_exitcode(status),
        )
        errors.seek(0)
        assert process.returncode in exit_codes, (
            f"{command} gave {process.returncode}: {errors.read().decode()[-2000:]}"
        )
    return ResourceUsage(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def measure_tui_eval(*arguments, exit_codes=(0,)):
    return measure_command([*COMMAND, *arguments], exit_codes)


def p95(values):
    return sorted(values)[round(0.95 * (len(values) - 1))]


def print_table(title, columns, rows):
    print(f"\n## {title}\n")
    for row in [columns, ["---"] * len(columns), *rows]:
        cells = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)


def write_suite(path, cases, **fields):
    lines = [f"- {{id: c{n}, prompt: 'Reply in JSON about person {n}'}}" for n in range(cases)]
    path.write_text(
        f"defaults: {json.dumps({'schema': SCHEMA, **fields})}\ncases:\n" + "\n".join(lines)
    )
    return path


def generate_prose(rng, characters):
    sentences = (
        " ".join(rng.choices(WORDS, k=12)) + rng.choice([". ", ". ", ".\n"])
        for _ in range(characters // 65)
    )
    return "".join(sentences)


def write_replies(path, replies, graded=0.0, characters=700, seed=1):
    """Write replies of three models.

    One in five fails, and the first `graded` fraction is graded.
    """
    rng = random.Random(seed)
    with path.open("w") as file:
        for number in range(replies):
            case = number // 3
            row = {
                "case": f"c{case}",
                "model": MODELS[number % 3],
                "order": case,
                "latency_s": rng.random(),
            }
            row |= {
                "prompt": generate_prose(random.Random(case), 70 * (1 + case % 7)),
                "output": generate_prose(rng, characters),
            }
            cause = rng.choice(["fenced", "syntax", *[None] * 8])
            row |= {
                "status": "fail" if cause else "pass",
                "cause": cause,
                "items": ["Overall quality"],
            }
            if number < graded * replies:
                row |= {"grade": rng.choice([0, 1, 2, 2]), "grader": "bench"}
            file.write(json.dumps(row) + "\n")
    return path

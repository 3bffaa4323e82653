"""Run the benchmarks, and print their results as Markdown."""

import argparse
import os
import shutil
import tempfile
from importlib import import_module
from pathlib import Path

PARTS = [
    "runner",
    "loops",
    "app",
    "scale",
    "editing",
    "release",
    "decisions",
    "estimates",
    "survival",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default"
    )
    parser.add_argument(
        "--peer",
        default=shutil.which("cli-modelarium"),
        help="cli-modelarium, if it is not on PATH",
    )
    parser.add_argument(
        "--inspect", default=shutil.which("inspect"), help="Inspect's command, if it is not on PATH"
    )
    parser.add_argument("--release", help="the tui-eval command of an earlier release")
    parser.add_argument(
        "--bare", help="a script to compare with, called as SCRIPT BASE_URL CALLS IN_FLIGHT"
    )
    parser.add_argument(
        "--replay", type=Path, help="for decisions: graded replies, as JSON Lines, to grade again"
    )
    parser.add_argument(
        "--judged", type=Path, help="for estimates: replies graded by both people and a judge"
    )
    parser.add_argument(
        "--rounds", type=int, default=5, help="each time is the median of this many"
    )
    options = parser.parse_args()
    # These would make every process recompile its imports and write unbuffered.
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):
        os.environ.pop(name, None)
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as directory:
            import_module(f"tests.bench.{part}").main(Path(directory), options)

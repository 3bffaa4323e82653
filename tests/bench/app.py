"""Benchmark the app in a pty: startup, key latency, views, memory and idle CPU. Needs /proc."""

import json
import os
import random
import sys
import time
from pathlib import Path
from statistics import median

from tests.bench.measure import (
    generate_prose,
    measure_tui_eval,
    p95,
    print_table,
    write_replies,
    write_suite,
)
from tests.bench.mock import mock_endpoint
from tests.bench.runner import build_run_arguments
from tests.terminal import END, ENTER, Terminal

SIZE = (160, 45)
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("meets")
Empty().run()
"""
QUIET_SECONDS = 0.05
GRADED_SCREENS = 59


def read_until(terminal, marker):
    seen = b""
    while marker not in seen:
        data = terminal.read(30)
        assert data, terminal.text
        seen = seen[-100:] + data


def wait_until_quiet(terminal, quiet_seconds=QUIET_SECONDS):
    """Return the time of the last output before `quiet_seconds` of silence."""
    last = time.perf_counter()
    while terminal.read(quiet_seconds):
        last = time.perf_counter()
    return last


def measure_key_latency(terminal, keys, marker=b""):
    """Return the milliseconds from sending `keys` to the last byte of the repaint."""
    started = time.perf_counter()
    terminal.send(keys)
    read_until(terminal, marker or b"\x1b")
    return 1000 * (wait_until_quiet(terminal) - started)


def measure_startup(*arguments, **options):
    started = time.perf_counter()
    with Terminal(*arguments, size=SIZE, **options) as terminal:
        read_until(terminal, b"meets")
        return time.perf_counter() - started


def get_peak_megabytes(terminal):
    status = Path(f"/proc/{terminal.process.pid}/status").read_text()
    return round(int(status.partition("VmHWM:")[2].split()[0]) / 1000)


def measure_idle_cpu(terminal, seconds=5):
    def read_cpu_ticks():
        return sum(map(int, Path(f"/proc/{terminal.process.pid}/stat").read_text().split()[13:15]))

    before = read_cpu_ticks()
    wait_until_quiet(terminal, seconds)
    return (read_cpu_ticks() - before) / os.sysconf("SC_CLK_TCK") / seconds


def prepare_grade_command(directory, replies, graded, characters):
    if not (db := directory / f"app-{replies}-{graded}.db").exists():
        measure_tui_eval(
            "import",
            write_replies(directory / "replies.jsonl", replies, graded, characters),
            "--db",
            db,
        )
    return "grade", "--db", db, "--grader", "bench"


def measure_grading(directory, rounds):
    cases = {
        (replies, graded): prepare_grade_command(directory, replies, graded, 2000)
        for replies, graded in [(180, 0), (100_000, 0), (100_000, 0.9)]
    }
    times = {case: [] for case in [None, *cases]}
    for _ in range(rounds):
        times[None].append(measure_startup("-c", EMPTY_APP, command=[sys.executable]))
        for case, arguments in cases.items():
            times[case].append(measure_startup(*arguments))
    for (replies, graded), arguments in cases.items():
        with Terminal(*arguments, size=SIZE) as terminal:
            read_until(terminal, b"meets")
            wait_until_quiet(terminal, 0.3)
            keys = [measure_key_latency(terminal, str(number % 3)) for number in range(170)]
            # Key latency while the largest views load.
            for key, marker in (("F", b"[Failures]"), ("D", b"[Decision]"), ("G", b"[Grade]")):
                terminal.send(key)
                read_until(terminal, marker)
            wait_until_quiet(terminal)
            busy = [measure_key_latency(terminal, "hl"[number % 2]) for number in range(20)]
            measure_key_latency(terminal, "D", b"95% interval")
            wait_until_quiet(terminal, 2)
            opened = median(times[replies, graded])
            metrics = opened, opened / median(times[None]), median(keys), p95(keys), p95(busy)
            yield (
                f"{replies:,}, {graded:.0%} graded",
                *metrics,
                get_peak_megabytes(terminal),
                f"{measure_idle_cpu(terminal):.1%}",
            )


def measure_first_screens(directory):
    """Measure each view's first frame in a new process, right after a grade."""
    markers = {"Decision": b"95% interval", "Failures": b"failures", "History": b"Trend"}
    for replies in (10_000, 100_000):
        arguments = prepare_grade_command(directory, replies, 0.99, 700)
        for view, marker in markers.items():
            with Terminal(*arguments, size=SIZE) as terminal:
                read_until(terminal, b"meets")
                wait_until_quiet(terminal, 0.3)
                measure_key_latency(terminal, "2")
                started = time.perf_counter()
                terminal.send(view[0])
                read_until(terminal, marker)
                milliseconds = round(1000 * (time.perf_counter() - started))
                wait_until_quiet(terminal, 1)
                yield view, f"{replies:,}", milliseconds, get_peak_megabytes(terminal)


def measure_views(directory):
    steps = [
        ("Failures", "F", b"failures"),
        ("only where models disagree", "v", b"only: models"),
        ("filter by model", "fmodel b" + ENTER, b"model: b"),
        ("search", "/refund card" + ENTER, b"text: refund"),
        ("Run", "R", b"Cases"),
        ("History", "H", b"Trend"),
    ]
    arguments = prepare_grade_command(directory, 10_000, 0.5, 700)
    for sequence in ([("Decision", "D", b"95% interval")], steps):
        with Terminal(*arguments, size=SIZE) as terminal:
            read_until(terminal, b"meets")
            wait_until_quiet(terminal, 1.5)
            for name, keys, marker in sequence:
                if keys.isupper():
                    # Grade first, to invalidate the cached table.
                    measure_key_latency(terminal, "G2" if name in ("Run", "History") else "2")
                yield f"{name}, at 10,000 replies", measure_key_latency(terminal, keys, marker)


def measure_streaming(directory):
    suite = write_suite(directory / "streaming.yaml", 2000, rubric="Is it right?")
    with (
        mock_endpoint(0.2) as url,
        Terminal(
            *build_run_arguments(suite, url, 48, directory / "streaming.db"), size=SIZE
        ) as terminal,
    ):
        read_until(terminal, b" left")
        terminal.send("G")
        read_until(terminal, b"Rubric")
        times = []
        for number in range(150):
            while terminal.read(0.03):
                pass
            started = time.perf_counter()
            terminal.send(str(number % 3))
            read_until(terminal, b"saved %d" % (number % 3))
            times.append(1000 * (time.perf_counter() - started))
    yield "a grade while 48 replies stream in, p95", p95(times)


def measure_scrolling(directory):
    text = generate_prose(random.Random(1), 2_000_000)
    rows = [
        {"case": "long", "model": "lines", "output": text},
        {"case": "long", "model": "one line", "output": text.replace("\n", " ")},
    ]
    (directory / "long.json").write_text(json.dumps(rows))
    measure_tui_eval("import", directory / "long.json", "--db", directory / "long.db")
    with Terminal("grade", "--db", directory / "long.db", size=SIZE) as terminal:
        read_until(terminal, b"meets")
        wait_until_quiet(terminal, 0.3)
        keys = [*" " * 30, END, *"b" * 30]
        yield (
            "a page of a 2 MB reply, p95",
            p95([measure_key_latency(terminal, key) for key in [*keys, "l", *keys]]),
        )


def generate_markdown(rng, sections):
    """Each section has about 1,300 characters."""

    def generate_line(characters):
        return generate_prose(rng, characters).replace("\n", " ")

    parts = []
    for number in range(sections):
        parts += [f"## Part {number}", generate_line(260)]
        parts.append(
            "\n".join(f"- **Point {i}.** {generate_line(130)} `call({i})`" for i in range(3))
        )
        body = f"| one | {generate_line(130)} |\n| two | {generate_line(65)} |"
        parts.append(f"| name | use |\n|---|---|\n{body}")
        parts.append("```python\n" + "def total(rows):\n    return sum(rows) + 1\n" * 3 + "```")
    return "\n\n".join(parts)


def write_markdown_replies(path, cases, sections):
    """Write five replies per case, each with a unique number so that no grade is reused."""
    rng = random.Random(1)
    texts = [generate_markdown(rng, sections) for _ in range(min(5 * cases, 300))]
    with path.open("w") as file:
        for number in range(5 * cases):
            row = {
                "case": f"c{number // 5}",
                "model": "abcde"[number % 5],
                "output": f"Reply {number}.\n\n{texts[number % len(texts)]}",
            }
            file.write(json.dumps(row) + "\n")
    return path


def measure_rendering(directory, replies=100_000):
    for name, cases, sections in (
        (f"five long replies among {replies:,}", replies // 5, 4),
        ("five replies of 1 MB", 1, 800),
    ):
        db = directory / f"rendered-{cases}.db"
        source = write_markdown_replies(directory / "rendered.jsonl", cases, sections)
        measure_tui_eval("import", source, "--db", db)
        source.unlink()
        with Terminal("grade", "--db", db, size=SIZE) as terminal:
            read_until(terminal, b"meets")
            terminal.send(">>|")
            wait_until_quiet(terminal, 1)
            pages = [measure_key_latency(terminal, key) for key in " b" * 20 + "mm" * 5]
            yield f"a page of {name}, rendered, all in sight, p95", p95(pages)
            if cases > 1:
                grades = [measure_key_latency(terminal, "2") for _ in range(5 * GRADED_SCREENS)]
                yield f"a grade of {name}, rendered, p95", p95(grades)
                yield f"the grade that opens {name}, rendered, p95", p95(grades[4::5])


def main(directory, options):
    columns = [
        "replies",
        "opens, s",
        "times an empty app",
        "key median, ms",
        "key p95, ms",
        "p95 while views load",
    ]
    print_table(
        "Grading", [*columns, "peak MB", "idle CPU"], measure_grading(directory, options.rounds)
    )
    print_table(
        "First screens", ["view", "replies", "ms", "peak MB"], measure_first_screens(directory)
    )
    print_table(
        "From key to paint",
        ["", "ms"],
        (
            row
            for part in (measure_views, measure_streaming, measure_scrolling, measure_rendering)
            for row in part(directory)
        ),
    )

"""Record what a build prints, sends and stores, to show that a refactoring changes none of it.

    python -m tests.tools.golden FIXTURES OUTPUT_DIRECTORY [COMMAND...]

Record two builds with the same FIXTURES, and compare the directories with `diff -r`. The first
recording creates FIXTURES, which holds the databases that have random orders and timestamps.
This module does not import the package.
"""

import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.server import Server
from tests.terminal import COMMAND, Terminal

ROOT = Path(__file__).parents[2]
_COMMAND_NAMES = "ask demo export gate grade history import init judge review run schema validate"
_EXPORTS = [
    f"export --format {file_format}{flag}"
    for file_format in ("md", "csv", "json", "jsonl", "html", "junit")
    for flag in ("", " --replies")
]
_QUERIES = ["history", "history --compare 1 2", "gate 1", "gate 2 --baseline 1", "export 99"]
_HASH_QUERY = """
    select case_id, model, repeat, input_id, context_id, checks_id, request_id, words, status, cause
    from replies join cases using (run_id, case_id) order by 1, 2, 3"""
# The keys that open a screen, and a text that shows that it has loaded.
_SCREENS = [("", "Grade"), ("rF", "Failures]"), ("Dr", "95% interval"), ("H", "History]")]
# Request ids cover the server's address.
_PORT = 18473


class Recorder:
    def __init__(self, command, output_directory):
        self.command = command
        self._output_directory = output_directory
        output_directory.mkdir(parents=True)

    def write(self, name, text):
        path = self._output_directory / re.sub(r"[^\w.]+", "-", name)
        path.write_text(text.replace(str(Path.cwd()), "."))

    def run(self, line):
        return subprocess.run([*self.command, *shlex.split(line)], capture_output=True, text=True)

    def record(self, line):
        result = self.run(line)
        self.write(line, f"exit {result.returncode}\n{result.stderr}\n{result.stdout}")


def create_fixtures(recorder, directory):
    directory.mkdir(parents=True)
    for dump in (ROOT / "tests/formats").glob("*.sql"):
        with closing(sqlite3.connect(directory / f"format-{dump.stem}.db")) as connection:
            connection.executescript(dump.read_text())
    demo = directory / "demo.db"
    for _ in range(2):
        recorder.run(f"demo --headless --db {demo}")
    with Terminal("grade", "--db", demo, command=recorder.command) as terminal:
        terminal.wait_for("Grade")
        terminal.send("2102122011220121q")
        terminal.wait_for_exit()


def record_databases(recorder, fixtures):
    for fixture in sorted(fixtures.glob("*.db")):
        shutil.copy(fixture, fixture.name)
        for line in [*_EXPORTS, *_QUERIES]:
            recorder.record(f"{line} --db {fixture.name}")
    for keys, expected_text in _SCREENS:
        with Terminal("grade", "--db", "demo.db", command=recorder.command) as terminal:
            terminal.wait_for("graded")
            terminal.type(keys, expected_text)
            recorder.write(f"screen {keys}", terminal.text)


def record_requests(recorder):
    shutil.copytree(ROOT / "suites", "suites")
    with Server(_PORT) as server:
        for suite in sorted(Path("suites").glob("*.yaml")):
            flags = f"-m small --base-url {server.url}"
            recorder.record(f"validate {suite} {flags}")
            for api in ("chat", "responses", "messages"):
                name = f"{suite.stem}-{api}"
                server.requests.clear()
                result = recorder.run(f"run {suite} {flags} --api {api} --db {name}.db")
                bodies = sorted(json.dumps(request.body) for request in server.requests)
                recorder.write(f"requests {name}", "\n".join([str(result.returncode), *bodies]))
                if bodies:
                    with closing(sqlite3.connect(f"{name}.db")) as connection:
                        rows = connection.execute(_HASH_QUERY).fetchall()
                    recorder.write(f"hashes {name}", "\n".join(map(str, rows)))


def main(fixtures, output_directory, *command):
    recorder = Recorder(list(command or COMMAND), Path(output_directory).resolve())
    fixtures = Path(fixtures).resolve()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        if not fixtures.exists():
            create_fixtures(recorder, fixtures)
        for line in ["--help", "schema", *(f"{name} --help" for name in _COMMAND_NAMES.split())]:
            recorder.record(line)
        record_databases(recorder, fixtures)
        record_requests(recorder)


if __name__ == "__main__":
    main(*sys.argv[1:])

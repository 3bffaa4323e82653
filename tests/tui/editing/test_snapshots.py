"""Snapshots of editing and asking. Update them with `pytest --update-snapshots`."""

import json
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from tests.terminal import ENTER, Terminal
from tests.tui.editing.helpers import NO_DEBOUNCE_COMMAND
from tests.tui.test_snapshots import SNAPSHOTS, update_snapshot, wait_for_snapshot

# The editor's first change introduces an error. The second fixes it and rewords the prompt.
EDITOR_SCRIPT = """
from pathlib import Path
suite = Path("suite.yaml")
text = suite.read_text()
if "promt" in text:
    suite.write_text(text.replace("promt: Hello", "prompt: Good morning"))
else:
    suite.write_text(text.replace("prompt", "promt"))
"""
SUITE = """\
models:
  - {name: small, command: [echo, 'Yes, within a month.']}
  - {name: large, command: [echo, 'Yes, within a month.']}
defaults:
  system: You sell shoes.
  rubric: [Polite]
cases:
  - id: greeting
    prompt: Hello
"""
LOGGED_MESSAGES = [
    {"role": "user", "content": "Can I return worn shoes?"},
    {"role": "assistant", "content": "No idea."},
]


class TerminalWithoutPaths(Terminal):
    """Masks the suite's path, which differs between test runs."""

    @property
    def text(self):
        for y, line in enumerate(super().text.splitlines()):
            if "/suite.yaml" in line:
                row = self.screen.buffer[y]
                for x in range(line.index("/"), line.rindex(" ")):
                    row[x] = row[0]._replace(data=" ")
        return "\n".join(self.screen.display)


@pytest.fixture
def short_directory(user, monkeypatch):
    """Change to a directory whose path fits on one line."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        monkeypatch.chdir(directory)
        yield


@pytest.mark.parametrize(("size", "theme"), [((80, 24), "dark"), ((160, 40), "light")])
def test_edit_and_ask_screens_match_their_snapshots(user, short_directory, request, size, theme):
    Path("suite.yaml").write_text(SUITE)
    Path("editor.py").write_text(EDITOR_SCRIPT)
    user("run", "suite.yaml")
    env = {"TUI_EVAL_THEME": theme, "VISUAL": shlex.join([sys.executable, "editor.py"])}

    def check_snapshot(name):
        path = SNAPSHOTS / f"{size[0]}x{size[1]}-{theme}" / f"{name}.txt"
        if request.config.getoption("--update-snapshots"):
            update_snapshot(terminal, path)
        wait_for_snapshot(terminal, path)

    with TerminalWithoutPaths("grade", size=size, env=env, command=NO_DEBOUNCE_COMMAND) as terminal:
        terminal.wait_for("Rubric for")
        terminal.type("A", "Type or paste")
        terminal.type(json.dumps(LOGGED_MESSAGES) + ENTER, "y makes the calls")
        check_snapshot("ask-question")
        terminal.type("y", "2/2 replies")
        user.run_sql("update replies set latency_s = 0.5")
        terminal.type("r", "0.5")
        check_snapshot("ask")
        terminal.type("G", "Rubric for")
        terminal.type("e", "was not applied")
        check_snapshot("edit-mistake")
        terminal.type("e", "Make 2 calls?")
        check_snapshot("edit-question")

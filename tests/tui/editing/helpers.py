"""A window with a scripted external editor, and helpers for the tests of editing."""

import sys
import threading
from pathlib import Path

from tests.screens import Window

SUITE_PATH = Path("suite.yaml")
EDITS_PATH = Path("suite.edits.yaml")
NO_DEBOUNCE_COMMAND = [
    sys.executable,
    "-c",
    "import tui_eval.tui.input.keys as k, tui_eval.cli as c; k.DEBOUNCE_SECONDS = 0; c.main()",
]


class EditingWindow(Window):
    """A window whose external editor applies `replacement`, and records where it was opened."""

    def __init__(self, **options):
        super().__init__(**options)
        self.opened_lines = []
        self.replacement = ("", "")
        self.router.ui.terminal.open_editor = self._open_editor

    def _open_editor(self, path, *, line):
        file = Path(path)
        self.opened_lines.append((file.name, file.read_text().splitlines()[line - 1].strip()))
        file.write_text(file.read_text().replace(*self.replacement))

    def wait_for_edit(self):
        while self.state.editing.is_busy and not self.router.ui.overlay:
            self.state.editing.wait()
            self.router.handle_tick()
        return self.draw()

    def press_and_wait(self, *keys):
        for key in keys:
            self.press(key)
            self.wait_for_edit()
        return self.text

    def edit(self, old, new, *keys):
        self.replacement = (old, new)
        return self.press_and_wait("e", *keys)

    def finish_calls(self):
        while self.state.has_live_calls:
            threading.Event().wait(0.01)
        self.router.handle_tick()
        return self.wait_for_edit()

    def choose(self, title_prefix):
        [binding] = [
            each for each in self.router.list_bindings() if each.title.startswith(title_prefix)
        ]
        self.router.run_palette_binding(binding)
        return self.wait_for_edit()


def add_case(window):
    case = {"id": "new", "prompt": "Why?"}
    window.state.editing.add_case(case, cached_replies=(), graded_by="graded by: Kind")


def get_pane_orders(user, run_id):
    return dict(user.run_sql(f"select case_id, seats from cases where run_id = {run_id}"))


def run_dataset(user, *, models="ab"):
    Path("d.csv").write_text("q\none\ntwo\nthree\n")
    entry = {"id": "t", "dataset": "d.csv", "prompt": "{{ q }}", "rubric": ["Kind"]}
    user.run([entry], models=models)


def list_run_ids(user):
    return [run_id for (run_id,) in user.run_sql("select id from runs")]

"""Property test: random key sequences must agree with a reference model of grading."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import build_row
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.grading.queues.base import EndReason

# The replies of the models a, b and c.
OUTPUTS = {"c0": "xyx", "c1": "xyz", "c2": "xxx"}
# Six distinct replies, with two items each.
GRADES_NEEDED = 12
CURSOR_MOVES = {"<": (-1, 0), ">": (1, 0), "^": (0, -1), "v": (0, 1)}
SCREEN_STEPS = {"[": -1, "]": 1}
RESTART_KEY = "!"


class Cursor(NamedTuple):
    case: str
    output: str
    item: int


class ModelCheckedSession:
    """A session and its reference model: a dictionary of grades, and a stack of
    overwritten grades.
    """

    def __init__(self, user, db):
        self.user = user
        self.db = db
        self.session = user.open_session(db=db)
        self.grades = {}
        self.overwritten = []

    @property
    def cursor(self):
        if self.session.end_reason:
            return None
        return Cursor(
            case=self.session.screen.case.id,
            output=self.session.slot.reply.completion.output,
            item=self.session.item_index,
        )

    def press(self, key):
        if key.isdigit():
            self.grade(int(key))
        elif key == "u":
            self.undo()
        elif key in CURSOR_MOVES:
            self.session.move_cursor(*CURSOR_MOVES[key])
        elif key in SCREEN_STEPS:
            self.session.show(self.session.queue.load_adjacent(SCREEN_STEPS[key]))
        elif key == RESTART_KEY:
            self.session = self.user.open_session(db=self.db)
            self.assert_cursor_advanced()
        else:
            self.session.skip()
            self.assert_cursor_advanced()

    def grade(self, value):
        cursor = self.cursor
        self.session.grade(value)
        previous = self.grades.get(cursor)
        self.overwritten.append((cursor, previous))
        self.grades[cursor] = value
        # After a correction, the cursor may move to a graded item of the same case.
        if previous is None or self.cursor is None or self.cursor.case != cursor.case:
            self.assert_cursor_advanced()

    def undo(self):
        self.session.undo()
        cursor, previous = self.overwritten.pop()
        if previous is None:
            del self.grades[cursor]
        else:
            self.grades[cursor] = previous
        assert self.cursor == cursor

    def assert_cursor_advanced(self):
        assert self.cursor not in self.grades
        is_complete = len(self.grades) == GRADES_NEEDED
        assert (self.session.end_reason is EndReason.ALL_GRADED) == is_complete

    def may_reject(self, key):
        if key == "u":
            return not self.overwritten
        return key in SCREEN_STEPS or self.cursor is None


@pytest.fixture
def small_run(user):
    rows = []
    for case, outputs in OUTPUTS.items():
        for model, output in zip("abc", outputs, strict=True):
            rows.append(build_row(case, model, output, items=["Kind", "True"]))
    user.import_rows(rows)
    return user


@settings(max_examples=60)
@given(keys=st.text("012012uus<>^v[]!", max_size=40))
def test_stored_grades_match_the_reference_model_for_any_keys(small_run, keys):
    db = Path(tempfile.mkdtemp(dir="."), "copy.db")
    shutil.copy("tui-eval.db", db)
    checked = ModelCheckedSession(small_run, db)
    for key in keys:
        may_reject_key = checked.may_reject(key)
        try:
            checked.press(key)
        except ActionRejectedError:
            assert may_reject_key
    rows = small_run.run_sql("select case_id, output, item = 'True', grade from graded_replies", db)
    stored = {Cursor(case, output, item): grade for case, output, item, grade in rows}
    assert stored == checked.grades

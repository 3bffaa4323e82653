"""Permuting the models behind the panes of unfinished cases must not change any view."""

import json
import random
import shutil
import sqlite3
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tests.server import DONE, build_delta, build_error, build_stream
from tests.terminal import Terminal

MODELS = ["alpha", "bravo", "delta"]
# Every navigation and viewing key, except r.
VIEWING_KEYS = [*"RGFDHRGFDHjjkl]}[vzdaxtpgc?", "escape", "enter", "end", "space"]


@pytest.fixture
def two_runs(user):
    """Two runs with passing, failing, duplicate and lost replies, graded by another person."""
    rng = random.Random(1)
    texts = ['{"n": 1}', '{"n": 1} ', '{"n": 2}', "no", "```\n{}\n```", "<think>hm</think>{}"]
    suite = build_cases(
        4, group="most", expected={"n": 1}, rubric=[{"text": "True", "critical": True}]
    )
    suite.append(
        {"id": "alone", "prompt": "alone", "rubric": "Kind", "checks": [{"contains": "1"}]}
    )
    suite.append({"id": "checked", "prompt": "checked", "expected": {"n": 1}})

    def script(request):
        request_rng = random.Random(
            f"{request.model} {request.prompt} {len(user.run_sql('select id from runs'))}"
        )
        return build_error(400) if request_rng.random() < 0.15 else request_rng.choice(texts)

    user.server.script = script
    for _ in range(2):
        user.run(suite, models=MODELS, repeats=2, code=3)
    user.grade_all(lambda *_: rng.randrange(3), grader="ann")
    return user


def swap_authors(db, order):
    """Permute the models by `order` in each case that "me" has not finished. Panes do not move."""
    renamed = {model: MODELS[position] for model, position in zip(MODELS, order, strict=True)}
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.create_function("renamed", 1, renamed.get)
        unfinished = connection.execute(
            """select distinct run_id, case_id, seats
               from queue join cases using (run_id, rank)
               where not exists (
                   select 1 from grades g
                   where (g.words, g.item, g.grader) = (queue.words, queue.item, 'me')
                     and g.grade is not null)"""
        ).fetchall()
        for run_id, case_id, pane_order in unfinished:
            new_order = json.dumps([order[position] for position in json.loads(pane_order)])
            where = "where (run_id, case_id) = (?, ?)"
            key = run_id, case_id
            connection.execute(f"update run_cases set pane_order = ? {where}", (new_order, *key))
            # Rename in two steps, since the model is part of the primary key.
            connection.execute(f"update run_replies set model = '-' || renamed(model) {where}", key)
            connection.execute(f"update run_replies set model = substr(model, 2) {where}", key)
    assert unfinished


def create_swapped_copies(user, grades, order):
    directory = Path(tempfile.mkdtemp(dir="."))
    with (
        closing(sqlite3.connect("tui-eval.db")) as source,
        closing(sqlite3.connect(directory / "one.db")) as copy,
    ):
        source.backup(copy)
    with Window(db=directory / "one.db") as window:
        window.press(*grades)
    shutil.copy(directory / "one.db", directory / "other.db")
    swap_authors(directory / "other.db", order)
    return directory / "one.db", directory / "other.db"


@settings(max_examples=25)
@given(
    grades=st.text("012s", max_size=8),
    order=st.permutations(range(3)),
    view=st.sampled_from(["Grade", "Failures"]),
    keys=st.lists(st.sampled_from(VIEWING_KEYS), min_size=8, max_size=20),
)
@example(grades="0", order=[1, 2, 0], view="Grade", keys=[*"RjjjjFjjjvvvvD", "end", *"Hc"])
@example(grades="000", order=[0, 2, 1], view="Grade", keys=[*"RG"])
@example(grades="", order=[2, 1, 0], view="Failures", keys=[*"jjjj]jj]jjD", "space", *"RH"])
@example(grades="0120", order=[1, 0, 2], view="Failures", keys=[*"fmodel alpha", "enter", *"jjDHc"])
def test_no_view_depends_on_who_wrote_which_pane(two_runs, grades, order, view, keys):
    one_db, other_db = create_swapped_copies(two_runs, grades, order)
    with Window(db=one_db, view=view) as one, Window(db=other_db, view=view) as other:
        for key in keys:
            # In the Decision view, c copies the full export, which is not blinded.
            if key != "c" or one.view != "Decision":
                one.press(key)
                other.press(key)
            assert one.lines == other.lines


@pytest.mark.parametrize("view", ["Run", "Grade", "Failures", "Decision", "History"])
def test_r_shows_the_difference_in_every_view(two_runs, view):
    one_db, other_db = create_swapped_copies(two_runs, "", [1, 2, 0])
    with Window(db=one_db, view=view) as one, Window(db=other_db, view=view) as other:
        assert one.press("r") != other.press("r")


def test_a_comparison_omits_a_case_that_is_ungraded_in_the_newer_run(user):
    user.import_rows([build_row("c", "alpha", "old words", grade=2, grader="me")])
    user.import_rows([build_row("c", "alpha", "new words")])
    with Window(view="History") as window:
        assert "new words" not in window.press("c", "enter", "down")
        assert "Press r to include them" in window.text
        assert "new words" in window.press("r", "enter")


def test_another_graders_note_is_hidden_until_the_case_is_graded(user):
    user.import_rows(
        [build_row("c", "alpha", status="fail", grade=0, grader="ann", note="rambles")]
    )
    with Window() as window:
        assert "rambles" not in window.text
        assert "rambles" not in window.press("F")
        assert "ann: rambles" in window.press("G", "2", "F")


def test_a_search_finds_nothing_in_another_graders_hidden_note(user):
    user.import_rows(
        [build_row("c", "alpha", status="fail", grade=1, grader="ann", note="rambles")]
    )
    with Window() as window:
        assert "1 failure" in window.press("F")
        assert "1 failure" not in window.press(*"/rambles", "enter")
    with Window(view="Failures", grader="ann") as window:
        assert "1 failure" in window.press(*"/rambles", "enter")


def test_revealing_one_runs_decision_does_not_reveal_the_next_run_opened(user):
    for output in ("old words", "new words"):
        user.import_rows([build_row("c", "alpha", output)])
    with Window(view="Decision") as window:
        assert "Press r to include them" not in window.press("r")
        assert "Press r to include them" in window.press("H", "down", "enter")
        assert window.view == "Decision"


def test_the_run_view_does_not_say_whose_pane_is_still_streaming(user):
    release = threading.Event()
    slow = build_stream(build_delta(content="slowly"), release, DONE)
    user.server.script = lambda request: "at once" if request.model == "alpha" else slow
    with Terminal("run", user.write_suite(build_cases(4), models=["alpha", "beta"])) as terminal:
        screen = terminal.wait_for("4/8 replies", "slowly", "at once")
        assert "4/4" not in screen and "0/4" not in screen
        terminal.type("r", "4/4", "0/4")
        release.set()


def test_one_cases_pane_order_does_not_predict_the_next(user):
    user.run(build_cases(60), models="ab")
    pane_order = [
        pane_order for (pane_order,) in user.run_sql("select seats from cases order by rank")
    ]
    assert any(
        first == second for first, second in zip(pane_order[::2], pane_order[1::2], strict=True)
    )
    user.run(build_cases(60), "--reuse", "1", models="ab")
    assert [
        pane_order
        for (pane_order,) in user.run_sql("select seats from cases where run_id = 2 order by rank")
    ] != pane_order


def test_the_settled_notice_depends_only_on_finished_cases(user):
    rows = []
    for number in range(3):
        rows.append(build_row(f"c{number}", "alpha", grade=2, grader="ann"))
        rows.append(build_row(f"c{number}", "bravo", grade=0, grader="ann"))
    user.import_rows(rows)
    with Window() as window:
        assert "settled" not in window.press("R", "G")
        while "Everything is graded" not in window.text:
            window.press("2" if window.state.session.slot.model == "alpha" else "0")
        assert "settled" in window.text

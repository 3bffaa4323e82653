"""Which replies a grade or a note applies to, and which event is effective."""

import shutil
from dataclasses import replace

import pytest

from tests.conftest import build_cases
from tui_eval.domain.grade import Note
from tui_eval.storage.grades import load_grades_by_grader, load_stored_note, save_note
from tui_eval.storage.replies import iter_results


def test_identical_replies_are_graded_once_in_this_run_and_later_ones(user):
    def answer_with_new_reasoning(request):
        if request.model == "c":
            return f"<think>{len(user.server.requests)}</think>own"
        return "same"

    user.server.script = answer_with_new_reasoning
    suite = build_cases(2, rubric=["Kind", "True"])
    user.run(suite, models="abc", repeats=3)
    assert user.open_session().slot.identical_repeat_count == 3
    # Two cases, two different replies and two items.
    assert user.grade_all(lambda *_: 2) == 8
    user.run(suite, models=[{"name": name, "system": "Its own"} for name in "abc"])
    assert user.grade_all(lambda *_: 0) == 0
    assert user.export_model("c")["score"] == 1


def test_a_reworded_item_is_regraded_alone_and_needs_no_call(user):
    user.run(build_cases(2, rubric=["Kind", "True"]))
    user.grade_all(lambda *_: 2)
    user.run(build_cases(2, rubric=["Kind", "Truthful"]), "--reuse", "1")
    assert len(user.server.requests) == 4
    assert user.grade_all(lambda *_: 0) == 4
    assert user.export_model("a")["mean_grade"] == 1


@pytest.mark.parametrize(
    "change",
    [{"prompt": "another"}, {"system": "In French"}, {"expected": "x"}],
)
def test_a_grade_does_not_carry_to_another_input(user, change):
    case = {"id": "x", "prompt": "p", "rubric": "Good"}
    changed_case = {**case, "id": "y", **change}
    user.run([case, changed_case], models="a")
    assert user.grade_all(lambda *_: 2) == 2


def test_graders_do_not_see_each_others_grades_and_copies_merge_without_duplicates(user):
    user.run(build_cases(2, rubric="Good"))
    shutil.copy("tui-eval.db", "copy.db")
    assert user.grade_all(lambda *_: 2, grader="ann") == 4
    assert user.open_session("bo").screen.own_grades == {}
    user.grade_all(lambda *_: 0, grader="bo", db="copy.db")
    assert "4 new grade entries" in user("import", "copy.db").stderr
    assert "0 new grade entries" in user("import", "copy.db").stderr
    assert user.export_model("a")["mean_grade"] == 1
    assert user.run_sql("select count(*) from grade_log") == [(8,)]


def test_a_clock_set_back_does_not_lose_a_grade(user):
    user.run(build_cases(1, rubric="Good"), models="a")
    user.open_session(clock=lambda: 2000.0).grade(2)
    session = user.open_session(clock=lambda: 1000.0)
    session.show(session.queue.load_adjacent(-1))
    session.grade(0)
    assert user.export_model("a")["mean_grade"] == 0


def test_a_changed_note_is_dated_after_the_old_one_even_if_the_clock_was_set_back(user):
    user.run(build_cases(1), models="a")
    store = user.open_store()
    note = Note(reply_hash="hash", grader="me", note="first", at=2000.0)
    save_note(store, note)
    save_note(store, replace(note, note="second", at=1000.0), original_text="first")
    stored = load_stored_note(store, "hash", "me")
    assert stored.note == "second"
    assert stored.at > note.at


def test_loading_grades_by_hash_excludes_those_of_other_runs(user):
    for prompt, grader in (("first", "ann"), ("second", "bo")):
        user.run([{"id": "x", "prompt": prompt, "rubric": "Good"}], models="a")
        user.grade_all(lambda *_: 2, grader=grader)
    store = user.open_store()
    hashes = [result.reply_hash for result in iter_results(store, 2)]
    found = load_grades_by_grader(store, 2, hashes=hashes)
    assert [grader.name for grader in found] == ["bo"]
    assert found == load_grades_by_grader(store, 2)

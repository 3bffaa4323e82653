"""Cursor movement and undo in a run's queue."""

from collections import Counter
from typing import NamedTuple

import pytest

from tests.conftest import build_cases, build_row
from tests.server import build_error
from tui_eval.domain.errors import ActionRejectedError
from tui_eval.grading.queues.base import EndReason


class SessionPosition(NamedTuple):
    case: str
    repeat: int
    pane: int
    item: int


def get_position(session):
    return SessionPosition(
        case=session.screen.case.id,
        repeat=session.screen.repeat,
        pane=session.pane_index,
        item=session.item_index,
    )


def test_a_key_moves_to_the_next_item_then_pane_then_case_and_stops_at_the_end(user):
    user.run(build_cases(2, rubric=["Kind", "True"]))
    session = user.open_session()
    visited = []
    while not session.end_reason:
        visited.append((session.pane_index, session.item_index))
        session.grade(2)
    assert visited == [(0, 0), (0, 1), (1, 0), (1, 1)] * 2
    with pytest.raises(ActionRejectedError):
        session.grade(0)
    assert user.run_sql("select count(*), min(grade) from grade_log") == [(8, 2)]


def test_undone_grade_is_excluded_from_the_mean_and_the_count(user):
    user.run(build_cases(3, group="g", rubric="Good"), models="a")
    session = user.open_session()
    for value in (2, 2, 1):
        session.grade(value)
    session.undo()
    assert (
        "| g     | a     | 2.00       | 2              | 1                |"
        in user("export").stdout
    )
    assert user.run_sql("select grade from grade_log") == [(2,), (2,), (1,), (None,)]


def test_cursor_and_undo_history_survive_a_restart(user):
    user.run(build_cases(3, rubric="Good"), models="abc")
    first = user.open_session()
    start = get_position(first)
    for _ in range(4):
        first.grade(1)
    restarted = user.open_session()
    assert get_position(restarted) == get_position(first)
    assert restarted.screen.slots == first.screen.slots
    for _ in range(4):
        restarted.undo()
    assert get_position(restarted) == start
    with pytest.raises(ActionRejectedError, match="nothing to undo"):
        restarted.undo()


def test_going_back_changes_a_grade_and_undo_restores_the_old_one(user):
    user.run(build_cases(2, rubric="Good"), models="a")
    session = user.open_session()
    session.grade(2)
    first_ungraded = get_position(session)
    session.show(session.queue.load_adjacent(-1))
    session.grade(0)
    assert get_position(session) == first_ungraded
    assert user.export_model("a")["mean_grade"] == 0
    session.undo()
    assert user.export_model("a")["mean_grade"] == 2


def test_a_correction_stays_on_its_reply_until_its_last_item(user):
    user.run(build_cases(2, rubric=["Kind", "True"]), models="a")
    session = user.open_session()
    session.grade(2)
    first_case = session.grade(2).target.case
    session.show(session.queue.load_adjacent(-1))
    assert session.grade(1).target.case == first_case
    assert session.grade(1).target.case == first_case
    assert session.screen.case.id != first_case


def test_undo_ignores_a_grade_that_was_changed_in_a_later_run(user):
    for grade in (2, 0):
        user.run(build_cases(1, rubric="Good"), models="a")
        session = user.open_session()
        session.show(session.queue.load_reply("c1", 1, "a"))
        session.grade(grade)
    with pytest.raises(ActionRejectedError):
        user.open_session(run=1).undo()


def test_skipped_replies_return_at_the_end(user):
    user.run(build_cases(2, rubric="Good"))
    session = user.open_session()
    start = get_position(session)
    session.skip()
    session.grade(2)
    session.skip(whole_screen=True)
    assert session.end_reason is EndReason.ONLY_SKIPPED
    session.queue.skipped.clear()
    session.queue.reset_search()
    session.go_to_next_screen()
    assert get_position(session) == start


def test_first_repeats_come_first_and_a_failed_call_is_not_graded(user):
    def fail_for_b(request):
        if request.model == "b":
            return build_error(400)
        return str(id(request))

    user.server.script = fail_for_b
    user.run(build_cases(3, rubric="Good"), repeats=2, code=3)
    session = user.open_session()
    seen = []
    while not session.end_reason:
        seen.append((session.slot.model, session.screen.repeat))
        session.grade(1)
    assert seen == [("a", 1)] * 3 + [("a", 2)] * 3


def test_cases_are_shuffled_and_each_model_takes_each_pane_equally_often(user):
    case_ids = [f"c{number}" for number in range(30)]
    user.import_rows([build_row(case, model) for case in case_ids for model in "abc"])
    session = user.open_session()
    pane_counts = Counter()
    order = []
    while not session.end_reason:
        pane_counts[session.slot.model, session.pane_index] += 1
        if session.pane_index == 0:
            order.append(session.screen.case.id)
        session.grade(1)
    assert set(pane_counts.values()) == {10}
    assert order != case_ids


def test_live_run_offers_only_complete_screens(user):
    user.run(build_cases(2, rubric="Good"))
    user.run_sql("delete from replies where model = 'b' and case_id = 'c1'")
    session = user.open_session(has_pending_calls=lambda: True)
    assert session.screen.case.id == "c2"
    session.grade(1)
    session.grade(1)
    assert session.end_reason is EndReason.WAITING

from concurrent.futures import Future

from tests.conftest import build_cases, build_row
from tests.server import build_error
from tui_eval.grading.queues.base import EndReason
from tui_eval.grading.settlement import CachedRunResults
from tui_eval.reports.load import load_results
from tui_eval.storage import runs


def grade_b_higher(model, _):
    return 2 if model == "b" else 0


def test_retried_calls_count_without_a_restart(user):
    user.server.script = lambda request: (
        build_error(400) if request.prompt < "question 9" else "hello"
    )
    user.run(build_cases(30, rubric="Good"), code=3)
    session = user.open_session(until_decided=True)
    assert session.end_reason is EndReason.BLOCKED
    user.server.script = lambda request: request.model
    user("run", "suite.yaml", "--resume")
    session.go_to_next_screen()
    assert session.end_reason is None
    assert session.queue.settlement == user.open_session(until_decided=True).queue.settlement


def test_many_grades_from_another_grader_count_without_a_restart(user):
    user.import_rows([build_row(f"c{number}", model) for number in range(60) for model in "ab"])
    session = user.open_session(until_decided=True)
    user.grade_all(grade_b_higher, grader="ann")
    session.go_to_next_screen()
    assert (session.end_reason, session.queue.settlement.picks) == (EndReason.DECIDED, ["b"])


def test_live_run_shows_every_reply(user):
    user.import_rows([build_row(f"c{number}", model) for number in range(20) for model in "ab"])
    assert user.grade_all(grade_b_higher, until_decided=True, has_pending_calls=lambda: True) == 40


def test_ordinary_grading_loads_the_run_in_the_background(user):
    user.import_rows([build_row(f"c{number}", model) for number in range(30) for model in "ab"])
    future = Future()
    loaded = []

    def load_in_background(load):
        loaded.append(load(user.open_store()))
        return future

    session = user.open_session(load_in_background=load_in_background)
    assert not loaded
    session.queue.poll_tracker()
    for _ in range(20):
        session.grade(grade_b_higher(session.slot.model, None))
    assert session.queue.is_loading and not session.queue.early_stopping_tracker.is_settled

    future.set_result(loaded.pop())
    session.queue.poll_tracker()
    assert session.queue.early_stopping_tracker.is_settled and not session.queue.is_loading
    assert (session.end_reason, loaded) == (None, [])


def test_cached_run_results_are_updated_with_later_grades(user):
    user.import_rows([build_row(f"c{number}", model) for number in range(30) for model in "ab"])
    store = user.open_store()
    ungraded = load_results(store, runs.get_run(store, 1))
    user.grade_all(grade_b_higher)

    def load_in_background(load):
        future = Future()
        future.set_result(load(store, CachedRunResults(ungraded, run_pending_jobs=lambda: None)))
        return future

    session = user.open_session(load_in_background=load_in_background)
    session.queue.poll_tracker()
    reloaded_tracker = user.open_session().queue.early_stopping_tracker
    reloaded_tracker.update(wait=True)
    assert session.queue.early_stopping_tracker.is_settled
    assert session.queue.early_stopping_tracker.settlement == reloaded_tracker.settlement

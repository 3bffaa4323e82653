from tests.conftest import build_cases
from tui_eval.grading.progress import GradeCount, GradingProgress, count_grades


def test_stale_count_is_adjusted_to_match_a_fresh_count(user):
    user.run(build_cases(3, rubric="Good"), models="a")
    store = user.open_store()
    session = user.open_session()
    old_count = count_grades(store, 1, "me")
    session.grade(2)
    session.grade(2)
    session.undo()
    # A correction adds no grade.
    session.show(session.queue.load_adjacent(-1))
    session.grade(0)
    new_count = count_grades(store, 1, "me")
    assert new_count.given == 1
    assert session.queue.progress.count_given(old_count) == 1
    assert session.queue.progress.count_given(new_count) == 1


def test_remaining_time_is_not_estimated_from_few_grades_or_a_burst():
    def format_remaining_time(*, key_count, interval_seconds):
        progress = GradingProgress()
        for key in range(key_count):
            progress.record_key_press(key * interval_seconds)
        return progress.format_remaining_time(GradeCount(given=0, needed=10, last_entry=0))

    assert format_remaining_time(key_count=6, interval_seconds=3) == ""
    assert format_remaining_time(key_count=20, interval_seconds=0.01) == ""
    assert format_remaining_time(key_count=20, interval_seconds=3) == "30 s left"

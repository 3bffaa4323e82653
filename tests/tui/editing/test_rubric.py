"""Turning a tag into a rubric item, and editing the rubric of an imported run."""

from tests.conftest import build_cases, build_row
from tests.tui.editing.helpers import EDITS_PATH, EditingWindow, get_pane_orders, list_run_ids

GRADES_QUERY = "select item, grade from graded_replies where run_id = (select max(id) from runs)"


def get_rubric(window, case_id="c1"):
    return [item.text for item in window.state.load_case_screen(case_id, repeat=1).case.rubric]


def test_a_tag_becomes_a_rubric_item_without_losing_a_grade(user):
    user.run(build_cases(1, rubric=["Kind"]))
    with EditingWindow() as window:
        window.press_and_wait("n", *"#long", "enter", "2", "1", "O")
        assert "No tag is selected" in window.press_and_wait("B")
        window.press_and_wait("escape", "]", "L", *"wordy", "enter")
        text = window.press_and_wait("B", *"Is {{ brief }}", "enter")
        assert "Replies by tag" in text and "This is run 2" in text
        assert get_rubric(window) == ["Kind", "Is {{ brief }}"]
        assert "tag: wordy" in EDITS_PATH.read_text()
        assert "1 rubric item" in user("validate", "suite.yaml").stdout
        assert sorted(user.run_sql(GRADES_QUERY)) == [("Kind", 1), ("Kind", 2)]
        assert "already been added" in window.press_and_wait("B", *"Is {{ brief }}", "enter")
        assert "#wordy" in window.press_and_wait("u")
        assert get_rubric(window) == ["Kind"] and not EDITS_PATH.exists()
        assert "undone: renamed #long to #wordy" in window.press_and_wait("u")
    assert len(user.server.requests) == 2


def test_the_rubric_of_an_import_is_edited_as_a_new_run(user):
    user.import_rows([build_row("c1", "a"), build_row("c1", "b"), build_row("c2", "a")])
    user.grade_all(lambda *_: 2)
    original_table = user.export_table()["models"]
    with EditingWindow(view="Run") as window:
        assert "only item" in window.press_and_wait("e", *"remove", "enter")
        window.press_and_wait("e", "enter", *"Brief", "enter")
        assert get_rubric(window, "c2") == ["Overall quality", "Brief"]
        assert user.run_sql(GRADES_QUERY) == [("Overall quality", 2)] * 3
        assert window.state.run.planned_by_model == {"a": 2, "b": 1}
        assert get_pane_orders(user, 2) == get_pane_orders(user, 1)
        window.press_and_wait("e", *"reword brief", "enter", "!", "enter")
        assert get_rubric(window) == ["Overall quality", "Brief!"]
        window.press_and_wait("e", *"remove overall", "enter")
        assert get_rubric(window) == ["Brief!"] and user.run_sql(GRADES_QUERY) == []
        window.press_and_wait(*"uuu")
        assert get_rubric(window) == ["Overall quality"]
    assert user.export_table()["models"] == original_table
    assert user.run_sql("select count(*) from reply_versions") == [(3,)]
    assert list_run_ids(user)[0] == 1
    assert (
        len(user.run_sql("select distinct checks_id from stored_cases where run_id in (1, 7)")) == 1
    )


def test_a_first_item_queues_the_replies_of_an_import_but_not_its_failed_calls(user):
    rows = [
        build_row("c1", "a", status="pass"),
        build_row("c1", "b", status="error", error="timeout") | {"output": ""},
    ]
    user.import_rows(rows)
    queued_query = "select run_id, model from run_replies where queue_rank is not null"
    assert user.run_sql(queued_query) == []
    with EditingWindow(view="Run") as window:
        window.press_and_wait("e", "enter", *"Brief", "enter")
        assert user.run_sql(queued_query) == [(2, "a")]
        window.press_and_wait("u")
        assert get_rubric(window) == [] and user.run_sql(queued_query) == []

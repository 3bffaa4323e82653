"""Ruling on the disagreements between graders."""

import pytest

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tui_eval.domain.errors import GradeConflictError, StoreError
from tui_eval.storage import grades
from tui_eval.tui.state.grading import create_dispute_session

MODELS = ["alpha", "omega"]


@pytest.fixture
def disputed(user):
    """Ann gave every reply a 2. Bo gave omega's two a 0, and wrote a note on each."""
    rows = []
    for case in ("one", "two"):
        for model, text in zip(MODELS, ("Yes", "No"), strict=True):
            reply = build_row(case, model, f"{text} to {case}", items=["Kind"], reference="Gladly")
            rows.append(reply | {"grade": 2, "grader": "ann"})
            is_rude = model == "omega"
            note = "too curt" if is_rude else ""
            rows.append(reply | {"grade": 0 if is_rude else 2, "grader": "bo", "note": note})
    user.import_rows(rows)


def open_disputes(grader, **options):
    window = Window(view="Decision", grader=grader, **options)
    window.press("V")
    return window


def press_in_disputes(grader, keys, **options):
    with open_disputes(grader, **options) as window:
        return window.press(*keys)


def get_omega_score(user, *flags):
    return user.export_model("omega", *flags)["score"]


@pytest.mark.parametrize("size", [(80, 24), (130, 40)])
def test_dispute_view_shows_case_reply_and_grades_but_no_model_name(disputed, size):
    with Window(view="Decision", grader="ann", size=size) as window:
        assert "Press V to rule on 2 disagreements" in window.text
        text = window.press("V")
        for expected in (
            "ask ",
            "Gladly",
            "No to ",
            "Kind",
            "ann: 2",
            "bo: 0",
            "too curt",
            "1 of 2",
        ):
            assert expected in text
        assert "omega" not in text + window.press("r") + window.press("x")
        assert "omega" in window.press("escape")


def test_a_ruling_counts_everywhere_but_in_the_agreement(user, disputed):
    agreement = user.export_table()["agreement"]
    assert get_omega_score(user) == 0.5
    assert "graded_0" in user("export", "--format", "junit").stdout
    with Window(view="Decision", grader="ann") as window:
        assert "Every disagreement has a ruling" in window.press("V", "2", "2")
        assert "Key ignored" in window.press("0")
        decision = window.press("escape")
        assert "Press V" not in decision
        assert "2 of 2 disagreements" in decision
        assert "graded 0" not in window.press("F")
        assert 0 not in window.state.load_case_screen("one", repeat=1).lowest_grade_by_hash.values()

    assert get_omega_score(user) == 1
    assert user.export_table()["agreement"] == agreement
    assert {item["grade"] for item in user.export_table()["items"]} == {2}
    assert "graded_0" not in user("export", "--format", "junit").stdout
    averages = "select avg(grade), avg(own_grade) from graded_replies where model = 'omega'"
    assert user.run_sql(averages) == [(2, 1)]


def test_a_ruling_decides_the_gate_and_the_early_stop(user):
    user.run(build_cases(3, rubric="Kind"), models="ab", gate={"min_score": {"c1": 0.6}})
    user.grade_all(lambda *_: 2, grader="ann")
    user.grade_all(lambda model, _: 0 if model == "a" else 1, grader="bo")
    session = user.open_session(grader="ann", until_decided=True)
    assert session.queue.early_stopping_tracker.settlement.picks == ["b"]
    user("gate", code=1)
    with open_disputes("ann") as window:
        for _ in range(6):
            window.press("2" if "bo: 0" in window.text else "s")
    session.go_to_next_screen()
    assert session.queue.early_stopping_tracker.settlement.picks == ["a"]
    # The run has no baseline, but its score is no longer below `min_score`.
    user("gate", code=3)


def test_ruling_on_a_critical_item_restores_the_score_of_the_reply(user):
    def build_graded_row(grader, safe):
        items = [{"text": "Safe", "critical": True, "grade": safe}, {"text": "Kind", "grade": 2}]
        return build_row("one", "omega", items=items, grader=grader)

    user.import_rows([build_graded_row("ann", 2), build_graded_row("bo", 0)])
    press_in_disputes("ann", "1")
    assert get_omega_score(user) == 0.75


def test_u_undoes_after_a_restart_and_a_ruling_can_be_revisited(user, disputed):
    press_in_disputes("ann", "22")
    press_in_disputes("ann", "[0")
    assert get_omega_score(user) == 0.5
    assert "Ruling by ann: 2" in press_in_disputes("ann", "u")
    assert get_omega_score(user) == 1
    assert "no ruling to undo" in press_in_disputes("ann", "uuu")
    assert "2 left" in press_in_disputes("ann", "")
    assert get_omega_score(user) == 0.5


def test_undo_in_the_grade_view_ignores_rulings(user, disputed):
    press_in_disputes("ann", "22")
    with Window(grader="ann") as window:
        assert "nothing to undo" in window.press("u")


def test_latest_ruling_counts_and_its_undo_restores_the_earlier_one(user, disputed):
    press_in_disputes("ann", "22")
    assert "(replaced)" in press_in_disputes("bo", "]0]")
    assert get_omega_score(user) == 0.5
    assert user.run_sql("select grader from rulings order by 1") == [("ann",), ("bo",)]
    press_in_disputes("bo", "u")
    assert get_omega_score(user) == 1


def test_ruling_is_rejected_if_another_ruling_was_not_shown(user, disputed):
    with open_disputes("bo") as window:
        press_in_disputes("ann", "2")
        text = window.press("0")
    assert "Look, and rule again" in text
    assert "Ruling by ann: 2" in text
    assert get_omega_score(user) == 0.75


def test_grade_changed_after_a_ruling_reopens_the_dispute_and_keeps_the_ruling(user, disputed):
    press_in_disputes("ann", "22")
    session = user.open_session(grader="bo")
    session.show(session.queue.load_reply("one", 1, "omega"))
    session.grade(1)
    assert get_omega_score(user) == 1
    assert "a grade has changed since" in user("export").stdout
    assert "(since the ruling)" in press_in_disputes("ann", "")
    press_in_disputes("ann", "1")
    assert "changed since" not in user("export").stdout


def test_a_third_grader_sees_no_grades_of_an_unfinished_case_but_an_arbiter_does(user, disputed):
    assert "bo: 0" in press_in_disputes("arbiter", "")
    user.open_session(grader="cy").grade(1)
    text = press_in_disputes("cy", "]2")
    assert "bo:" not in text
    assert "excludes 2 cases" in text
    assert user.run_sql("select * from rulings") == []
    assert "ann: 2" in press_in_disputes("cy", "r")


def test_a_ruling_that_was_not_saved_is_not_shown_as_saved(disputed, monkeypatch):
    def fail(*_, **__):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(grades, "append_event", fail)
    text = press_in_disputes("ann", "2")
    assert "NOT SAVED" in text
    assert "1 of 2" in text


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_rulings_survive_a_round_trip(user, disputed, name):
    press_in_disputes("ann", "22")
    press_in_disputes("bo", "]1")
    user("export", "--replies", "-o", name)
    user("import", name, "--db", "other.db")
    assert get_omega_score(user, "--db", "other.db") == get_omega_score(user) == 0.75
    assert "has a ruling" in press_in_disputes("ann", "", db="other.db")
    assert "0 new grades" in user("import", name).stderr
    user("export", "--replies", "-o", name)


def test_rulings_imported_from_a_copy_use_the_given_grader_name(user, disputed):
    user("export", "-o", "copy.db")
    press_in_disputes("me", "20u1", db="copy.db")
    user("import", "copy.db", "--grader", "cy")
    assert user.run_sql("select grader, grade from rulings order by 2") == [("cy", 1), ("cy", 2)]
    assert get_omega_score(user) == 0.75


def test_database_work_per_key_does_not_grow_with_the_run(user):
    def count_sqlite_steps(count):
        db = f"{count}.db"
        rows = []
        for case in range(count):
            rows.append(build_row(str(case), "a", grade=2, grader="ann"))
            rows.append(build_row(str(case), "a", grade=0, grader="bo"))
        user.import_rows(rows, "--db", db)
        steps = []
        with open_disputes("ann", db=db) as window:
            window.press(*"1" * (count // 2))
            window.state.store._connection.set_progress_handler(lambda: steps.append(1), 1)
            window.press("2", "u", "]", "s")
        return len(steps)

    assert count_sqlite_steps(200) < 1.2 * count_sqlite_steps(10)


def test_a_ruling_that_another_window_has_just_undone_is_not_undone_twice(user, disputed):
    press_in_disputes("ann", "2")
    with Window(view="Decision", grader="ann") as window:
        queue = create_dispute_session(window.state, include_unfinished=False).queue
        changes = queue.list_undo_changes()
        press_in_disputes("ann", "u")
        with pytest.raises(GradeConflictError):
            queue.save_changes(changes)
    assert user.run_sql("select count(undoes) from grade_log") == [(1,)]

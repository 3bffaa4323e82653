"""A reference is shown to graders, is exported with the replies, and is never a check."""

from tests.conftest import build_cases
from tests.screens import Window


def test_a_reference_is_shown_to_the_grader_and_the_judge_but_not_to_the_model(user):
    user.run(build_cases(1, reference="In thirty days."), models="a")
    assert "thirty" not in str(user.server.requests[0].body)
    assert user.export_replies()[0]["status"] == "unchecked"
    with Window() as window:
        assert "In thirty days." in window.text
    user.server.set_responses('{"grade": 2}')
    user("judge", "-m", "a")
    assert "In thirty days." in user.server.requests[-1].prompt


def test_a_new_reference_asks_for_the_grade_again_and_offers_the_earlier_one(user):
    user.run(build_cases(1, reference="In thirty days."), models="a")
    user.grade_all(lambda *_: 2)
    user.run(build_cases(1, reference="In thirty days."), models="a")
    assert user.export_model("a")["score"] == 1
    user.run(build_cases(1, reference="Never."), models="a")
    assert user.export_model("a")["score"] is None
    assert user.open_session().find_earlier_grade() == 2


def test_a_reference_survives_export_and_import_with_its_grades(user):
    user.run(build_cases(1, reference="=In thirty days."), models="a")
    user.grade_all(lambda *_: 2)
    assert "=In thirty days." in user("export", "--format", "html").stdout
    user("export", "--replies", "-o", "replies.csv")
    user("import", "replies.csv", "--db", "other.db")
    [reply] = user.export_replies("--db", "other.db")
    assert (reply["reference"], reply["grade"]) == ("=In thirty days.", 2)

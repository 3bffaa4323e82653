"""Each grade records how its case was reached."""

from pathlib import Path

import pytest

from tests.conftest import build_row

SAMPLINGS_SQL = """
    select distinct r.queue_rank, g.sampling
    from latest_grades g join replies_by_hash r using (reply_hash)
    where g.grade is not null order by 1"""


@pytest.fixture
def session(user):
    user.import_rows(
        [
            build_row(f"c{rank}", model, order=rank, items=["Correct"])
            for rank in range(6)
            for model in "ab"
        ]
    )
    return user.open_session()


def grade_screens(session, count):
    for _ in range(2 * count):
        session.grade(2)


def jump_to_case(session, case):
    session.show(session.queue.load_reply(case, 1, "a"))


def test_cases_after_a_jump_are_chosen_until_the_order_resumes(user, session):
    grade_screens(session, 1)
    jump_to_case(session, "c4")
    grade_screens(session, 3)
    assert user.run_sql(SAMPLINGS_SQL) == [
        (0, "ordered"),
        (1, "ordered"),
        (4, "chosen"),
        (5, "chosen"),
    ]


def test_skipping_and_paging_stay_in_the_order(user, session):
    session.skip(whole_screen=True)
    session.show(session.queue.load_adjacent(1))
    grade_screens(session, 2)
    assert user.run_sql(SAMPLINGS_SQL) == [(2, "ordered"), (3, "ordered")]


def test_until_decided_is_chosen_and_a_correction_keeps_the_sampling(user, session):
    grade_screens(session, 1)
    later_session = user.open_session(until_decided=True)
    grade_screens(later_session, 1)
    jump_to_case(later_session, "c0")
    later_session.grade(0)
    assert user.run_sql(SAMPLINGS_SQL) == [(0, "ordered"), (1, "chosen")]


@pytest.mark.parametrize("file_name", ["replies.jsonl", "replies.csv", "copy.db"])
def test_sampling_survives_export_and_import(user, session, file_name):
    user.open_store().copy_to(Path("other.db"))
    grade_screens(session, 1)
    jump_to_case(session, "c3")
    grade_screens(session, 1)
    flags = [] if file_name == "copy.db" else ["--replies"]
    user("export", *flags, "-o", f"out-{file_name}")
    user("import", f"out-{file_name}", "--db", "other.db", "--grader", "ann")
    assert user.run_sql(SAMPLINGS_SQL, db="other.db") == [(0, "ordered"), (3, "chosen")]

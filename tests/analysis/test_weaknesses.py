"""Each model's lowest-scoring groups, rubric items and cases."""

import csv
import io

from tests.conftest import build_cases, build_row


def test_each_item_has_a_mean_grade_per_model_in_which_every_case_weighs_the_same(user):
    user.import_rows(
        [
            build_row("one", "a", "first", items={"Kind": 2, "True": 0}),
            build_row("one", "a", "second", items={"Kind": 2, "True": 0}),
            build_row("one", "b", items={"Kind": 1, "True": None}),
            build_row("two", "a", items={"Kind": 0}),
            build_row("two", "b", status="error", items=["Kind"]),
        ]
    )
    assert user.export_table()["items"] == [
        {"item": "Kind", "model": "a", "grade": 1, "replies": 3},
        {"item": "Kind", "model": "b", "grade": 1, "replies": 1},
        {"item": "True", "model": "a", "grade": 0, "replies": 2},
    ]
    rows = list(csv.reader(io.StringIO(user("export", "--format", "csv").stdout)))
    assert ["(item True)", "grade", "0.0", ""] in rows


def test_people_are_averaged_on_an_item_and_a_judge_is_left_out(user):
    user.import_rows(
        [
            build_row("one", "a", items={"Kind": 2}, grader="ann", repeat=1),
            build_row("one", "a", items={"Kind": 1}, grader="bo", repeat=1),
            build_row("one", "a", items={"Kind": 0}, grader="m", grader_kind="model", repeat=1),
        ]
    )
    assert user.export_table()["items"] == [
        {"item": "Kind", "model": "a", "grade": 1.5, "replies": 1}
    ]


def test_the_first_page_says_where_the_pick_is_weak(user):
    user.import_rows(
        [
            build_row("one", "a", group="code", items={"Kind": 2, "True": 2}),
            build_row("two", "a", group="prose", items={"Kind": 2, "True": 0}),
        ]
    )
    caveats = user.export_table()["decision"]["caveats"]
    assert "a's weakest group: prose (score 0.50)." in caveats
    assert 'a\'s weakest rubric item: "True" (mean grade 1.00 of 2).' in caveats


def test_tied_weakest_groups_are_listed_and_equal_scores_have_no_weakness(user):
    user.import_rows([build_row(f"c{n}", "a", grade=grade) for n, grade in enumerate([2, 0, 0, 0])])
    caveats = user.export_table()["decision"]["caveats"]
    assert "a's weakest groups: c1, c2, c3 (score 0.00)." in caveats
    user.import_rows([build_row(f"d{n}", "a", grade=1) for n in range(3)])
    assert "weakest" not in user("export").stdout


def test_always_fails_needs_more_than_one_repeat(user):
    failing = build_cases(1, checks=[{"contains": "b says"}])
    user.run(failing)
    assert user.export_model("a")["always_fails"] == []
    assert "always fails" not in user("export").stdout
    user.run(failing, repeats=2)
    assert user.export_model("a")["always_fails"] == ["c1"]

"""Several people's grades of the same replies."""

from tests.conftest import build_row


def test_people_are_averaged_and_their_agreement_is_shown(user):
    rows = []
    for grader, grades in {"ann": [0, 1, 2, 2], "bo": [0, 1, 2, 0]}.items():
        for number, grade in enumerate(grades):
            rows.append(build_row(f"c{number}", "a", grade=grade, grader=grader))
    user.import_rows(rows)
    [pair] = user.export_table()["agreement"]
    assert pair["graders"] == ["ann", "bo"]
    assert pair["percent"] == 75
    assert round(pair["kappa"], 3) == 0.636
    assert user.export_model("a")["mean_grade"] == 1

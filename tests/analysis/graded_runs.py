"""Imported runs with given grades, for the tests of the decision."""

from tests.conftest import build_row


def import_and_decide(user, **grades_by_model):
    """Import a run with a grade, None or "error" for each model and case. Return its decision."""
    rows = []
    for model, grades in grades_by_model.items():
        for rank, grade in enumerate(grades):
            if grade == "error":
                rows.append(build_row(f"c{rank}", model, order=rank, status="error"))
            else:
                rows.append(build_row(f"c{rank}", model, order=rank, grade=grade, grader="me"))
    user.import_rows(rows)
    return user.export_table()["decision"]

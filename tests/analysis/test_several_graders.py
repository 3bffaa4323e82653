"""Which of several graders count, in the gate and in the pick."""

from pathlib import Path

import pytest

from tests.conftest import build_cases, build_row

RUBRIC = [{"text": "Safe", "critical": True}, "Polite"]
LOST = {"status": "error"}


def import_grades(user, grader, *, run, **by_item):
    rows = [f"c{n},a,{item},{given}" for n in (1, 2, 3) for item, given in by_item.items()]
    Path("grades.csv").write_text("\n".join(["case,model,item,grade", *rows]))
    user("import", "grades.csv", "--run", run, "--grader", grader)


def run_two_nights(user, *, first=2, **rules):
    """Ann has graded the baseline, and nobody the new replies."""
    for text in ("old", "new"):
        judged = '{"reason": "fine", "grade": 2}'
        user.server.script = lambda request, text=text, judged=judged: (
            judged if request.model == "j" else text
        )
        user.run(build_cases(3, rubric=RUBRIC), models="a", gate=rules)
    import_grades(user, "ann", run=1, Safe=first, Polite=first)
    user("gate", 1, "--accept")


@pytest.mark.parametrize("item", ["Safe", "Polite"])
def test_a_judge_counts_only_for_the_items_that_no_person_graded(user, item):
    run_two_nights(user, judge="j")
    for run in (1, 2):
        user("judge", run, "-m", "j", "--base-url", user.server.url)
    user("gate")
    import_grades(user, "ann", run=2, **{item: 0})
    user("gate", code=1)


def test_a_critical_0_counts_though_its_grader_did_not_finish(user):
    run_two_nights(user)
    import_grades(user, "ann", run=2, Safe=0)
    import_grades(user, "bob", run=2, Safe=2, Polite=2)
    assert user.export_model("a")["score"] == 0.5
    user("gate", code=1)


def test_one_persons_0_breaks_must_pass(user):
    run_two_nights(user, first=0, must_pass=["c1"])
    import_grades(user, "ann", run=2, Safe=0, Polite=0)
    import_grades(user, "bob", run=2, Safe=1, Polite=1)
    assert "c1 must always pass, but failed" in user("gate", code=1).stdout


@pytest.mark.parametrize(("last_reply", "code"), [({"grade": 0}, 1), (None, 3)])
def test_a_lost_reply_does_not_replace_the_judge_with_a_grader_of_one_run(user, last_reply, code):
    """The judge finds 4 of 20 cases worse, and the last case decides the result."""
    judge = {"grader": "j", "grader_kind": "model", "settings": {"gate": {"judge": "j"}}}
    old = [build_row(f"c{index}", "a", f"old {index}", grade=2, **judge) for index in range(20)]
    user.import_rows([*old, old[-1] | {"grader": "ann", "grader_kind": "person", "grade": 0}])
    new = [
        build_row(f"c{index}", "a", f"new {index}", grade=0 if index < 4 else 2, **judge)
        for index in range(19)
    ]
    user.import_rows([*new, build_row("c19", "a", "new 19", **judge, **(last_reply or LOST))])
    user("gate", 2, "--baseline", 1, code=code)


@pytest.mark.parametrize("last_reply", [{"grade": 0}, None])
def test_a_lost_reply_does_not_win_the_pick_by_letting_a_strict_grader_count(user, last_reply):
    """Bob has not graded b's reply to c0, so his 0 for a's reply counts only if b's is lost."""
    ann = {"grader": "ann"}
    rows = [build_row("c0", "a", grade=2, **ann), build_row("c0", "a", grade=0, grader="bob")]
    rows.append(build_row("c0", "b", **ann, **(last_reply or LOST)))
    rows += [build_row("c1", "a", grade=1, **ann), build_row("c1", "b", grade=2, **ann)]
    rows += [build_row("c2", "a", grade=2, **ann), build_row("c2", "b", grade=2, **ann)]
    rows += [
        build_row(f"same{index}", model, grade=2, **ann) for index in range(3) for model in "ab"
    ]
    rows += [build_row("c3", "a", grade=2, **ann), build_row("c3", "a", grade=0, grader="bob")]
    rows.append(build_row("c3", "b", **ann, **(last_reply or LOST)))
    rows += [build_row("c4", "a", grade=0, **ann), build_row("c4", "b", grade=2, **ann)]
    user.import_rows(rows)
    assert user.export_table()["decision"]["pick"] != "b"

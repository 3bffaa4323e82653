"""A judge's grades of the run, corrected by people's grades of a random sample."""

import random
from pathlib import Path

import pytest

from tests.analysis.judged_runs import JUDGE, measure_accuracy, simulate_judges
from tests.conftest import build_row
from tests.screens import Window
from tui_eval.analysis.statistics import compute_t_quantile
from tui_eval.domain.grade import Grader
from tui_eval.domain.judge import JudgeConfig, JudgeExample
from tui_eval.domain.suite import Model
from tui_eval.reports.load import load_results
from tui_eval.storage.judges import save_config
from tui_eval.storage.runs import get_run

CASE_COUNT = 40


def get_true_grade(model, rank):
    """Model a scores 0.75, and b scores 0.5."""
    return 2 if rank % (4 if model == "a" else 2) else 0


def build_rows(ranks=range(CASE_COUNT), *, grader="judge", get_grade=get_true_grade, models="ab"):
    kind = "person" if grader in ("me", "ann") else "model"
    return [
        build_row(
            f"c{rank}",
            model,
            order=rank,
            grade=get_grade(model, rank),
            grader=grader,
            grader_kind=kind,
        )
        for rank in ranks
        for model in models
    ]


def grade_screens(session, count):
    for _ in range(2 * count):
        session.grade(get_true_grade(session.slot.model, session.screen.position.rank))


def export_estimate(user, model="a"):
    return user.export_model(model)["estimate"]


def test_t_quantile_matches_published_values():
    assert [round(compute_t_quantile(n), 3) for n in (1, 9, 49)] == [12.706, 2.262, 2.010]


def test_people_correct_a_harsh_judge_in_every_format(user):
    user.import_rows(build_rows(get_grade=lambda model, rank: get_true_grade(model, rank) // 2))
    assert export_estimate(user) is None
    grade_screens(user.open_session(), 20)
    # The slope is clipped to 1, so 15 residuals are 0.5 and 5 are 0.
    half_width = 2.093 * ((15 * 5 / 20 * 0.25 + 0.5) / 19 / 20 * 0.5) ** 0.5
    assert export_estimate(user) == {
        "score": pytest.approx(0.75),
        "interval": pytest.approx([0.75 - half_width, 0.75 + half_width], abs=1e-4),
        "judge": "judge",
        "sample_cases": 20,
        "against_leader": None,
    }
    against_leader = export_estimate(user, "b")["against_leader"]
    assert (against_leader["leader"], against_leader["difference"]) == ("a", pytest.approx(-0.25))

    user("export", "-o", "report.html")
    with Window(view="Decision") as window:
        assert "0.66 to 0.84" not in window.text
        assert "Press r for the judge's corrected estimates" in window.text
        reports = [window.press("r"), user("export").stdout, Path("report.html").read_text()]
    for report in reports:
        assert "0.75 (0.66 to 0.84)" in report
        assert "-0.25 (-0.34 to -0.16)" in report
        assert "The estimates are for every case" in report


def test_the_judge_never_changes_the_decision(user):
    people_rows = build_rows(range(12), grader="me")
    ungraded_rows = build_rows(range(12, CASE_COUNT), grader="me", get_grade=lambda *_: None)
    user.import_rows(people_rows + ungraded_rows, "--db", "people.db")
    user.import_rows(people_rows + build_rows())
    expected = user.export_table("--db", "people.db")["decision"]
    assert export_estimate(user)
    assert user.export_table()["decision"] | {"caveats": []} == expected | {"caveats": []}


def test_chosen_cases_count_only_once_the_order_has_passed_them(user):
    user.import_rows(build_rows())
    session = user.open_session()
    for rank in range(0, CASE_COUNT, 4):
        session.show(session.queue.load_reply(f"c{rank}", 1, "a"))
        session.select(0, 0)
        grade_screens(session, 1)
    assert export_estimate(user) is None
    assert "needs people's grades of 10 random cases" in user("export").stdout

    grade_screens(user.open_session(), 15)
    estimate = export_estimate(user)
    assert (estimate["sample_cases"], estimate["score"]) == (20, pytest.approx(0.75))


def test_skipped_cases_widen_the_interval(user):
    user.import_rows(build_rows(get_grade=lambda *_: 2))
    session = user.open_session()
    for rank in range(32):
        if rank % 8 == 0:
            session.skip(whole_screen=True)
        else:
            grade_screens(session, 1)
    estimate = export_estimate(user)
    assert estimate["sample_cases"] == 32
    assert estimate["interval"][0] < 0.75 - 0.05
    assert "Grading skipped some of those cases" in user("export").stdout


@pytest.mark.parametrize(("partial_count", "expected"), [(0, 12), (3, 12), (12, None)])
def test_an_import_counts_only_whole_cases(user, partial_count, expected):
    whole_rows = build_rows(range(28, 40), grader="me")
    partial_rows = build_rows(range(0, 2 * partial_count, 2), grader="me", models="b")
    user.import_rows(build_rows() + whole_rows + partial_rows)
    assert (export_estimate(user) or {}).get("sample_cases") == expected


def test_no_one_grader_of_every_model_gives_no_sample(user):
    rows = build_rows(range(20), grader="me", models="a")
    user.import_rows(build_rows() + rows + build_rows(range(20), grader="ann", models="b"))
    assert export_estimate(user) is None


def test_known_scores_are_exact_and_a_lost_reply_never_helps(user):
    rows = build_rows() + build_rows(range(20), grader="me")
    for rank in range(40, 80):
        # Model a fails a check that the judge overlooks, and b's call fails.
        failed = {"status": "fail", "cause": "contains", "grade": 2, "grader": "judge"}
        rows.append(build_row(f"c{rank}", "a", order=rank, grader_kind="model", **failed))
        rows.append(build_row(f"c{rank}", "b", order=rank, status="error"))
    user.import_rows(rows)
    failing, losing = export_estimate(user, "a"), export_estimate(user, "b")
    assert (failing["score"], losing["score"]) == pytest.approx((0.375, 0.25))
    assert failing["interval"][1] < 0.41
    assert losing["interval"][0] < 0.25 and losing["interval"][1] > 0.75
    assert losing["against_leader"]["interval"][1] > 0.375


def test_cases_without_a_rubric_count_by_their_checks_and_duplicates_count_once(user):
    rows = build_rows() + build_rows(range(20), grader="me")
    for rank in range(40, 80):
        rows += [build_row(f"c{rank}", model, status="pass", items=[]) for model in "ab"]
    for index in range(10):
        rows += [row | {"case": f"copy{index}"} for row in build_rows([0])]
    user.import_rows([row | {"order": None} for row in rows])
    estimate = export_estimate(user)
    assert (estimate["sample_cases"], estimate["score"]) == (20, pytest.approx(0.875))


def test_ungraded_repeats_leave_uncertainty(user):
    rows = build_rows(range(12)) + build_rows(range(12), grader="me")
    for row in build_rows(range(12)):
        rows.append(row | {"repeat": 2, "output": f"{row['output']} again", "grade": 0})
    user.import_rows(rows)
    estimate = export_estimate(user)
    assert estimate["score"] == pytest.approx(0.375)
    assert estimate["interval"][0] < 0.35


def add_config(user, name, *, created_at, example_ranks=()):
    store = user.open_store()
    cases = load_results(store, get_run(store, None)).cases
    texts = dict.fromkeys(["input_id", "item", "task_text", "reply_text", "note"], "")
    examples = [
        JudgeExample(context_id=case.context_id, is_truncated=False, grade=0, **texts)
        for case in cases
        if case.rank in example_ranks
    ]
    grader = Grader(name, JUDGE.kind)
    config = JudgeConfig(
        grader=grader, model=Model(name=name), examples=tuple(examples), created_at=created_at
    )
    save_config(store, config)


def test_the_newest_judge_that_covers_the_run_is_used_despite_a_few_failures(user):
    ranks_by_judge = {"old": range(40), "new": range(37), "partial": range(20)}
    rows = build_rows(range(20), grader="me")
    for name, ranks in ranks_by_judge.items():
        rows += build_rows(ranks, grader=name)
    user.import_rows(rows)
    for created_at, name in enumerate(ranks_by_judge):
        add_config(user, name, created_at=created_at)
    estimate = export_estimate(user)
    assert (estimate["judge"], estimate["score"]) == ("new", pytest.approx(0.75, abs=0.03))
    assert "new, the newest judge that covers this run" in user("export").stdout


def test_the_interval_holds_if_the_judge_is_right_only_on_its_examples(user):
    rows = build_rows(get_grade=lambda model, rank: get_true_grade(model, rank) if rank < 12 else 0)
    user.import_rows(rows + build_rows(range(16), grader="me"))
    assert export_estimate(user)["interval"][1] < 0.75
    add_config(user, "judge", created_at=0, example_ranks=range(12))
    assert export_estimate(user)["interval"][1] > 0.75


def test_coverage_holds_for_any_judge_and_a_good_one_lowers_the_error(user):
    rng = random.Random(1)
    rows = build_rows(range(80), grader="me", get_grade=lambda *_: rng.choice([0, 1, 2, 2]))
    noisy_grades = [row["grade"] if rng.random() < 0.85 else 0 for row in rows]
    user.import_rows(
        rows
        + [
            row | {"grade": grade, "grader": JUDGE.name, "grader_kind": "model"}
            for row, grade in zip(rows, noisy_grades, strict=True)
        ]
    )
    store = user.open_store()
    run_results = load_results(store, get_run(store, None))
    judges = {"good": run_results.grades_by_grader[JUDGE], **simulate_judges(run_results)}
    for name, grades in judges.items():
        accuracy = measure_accuracy(run_results, grades, case_count=30, draw_count=150)
        assert accuracy.corrected_rmse < accuracy.people_rmse * (0.85 if name == "good" else 1.05)
        assert min(accuracy.min_coverage, accuracy.difference_coverage) >= 0.92, name


def test_failures_lists_the_zeros_of_the_judge_blind_until_they_are_graded(user):
    user.import_rows([row | {"reason": "wrong"} for row in build_rows(range(4))])
    with Window(view="Failures") as window:
        text = window.press(*"vvvv")
        assert "3 failures · only: judge's zeros" in text
        assert text.count("(blind)") == 3
        assert "wrong" not in text
        assert "wrong" in window.press("r")
        window.press("r", "g", "0")
        assert window.view == "Grade"
        window.router.ui.view_name = "Failures"
        window.router.update()
        assert "2 failures · only: judge's zeros" in window.draw()


def test_hand_picked_cases_give_no_estimate(user):
    failures = range(0, CASE_COUNT, 2)
    user.import_rows(build_rows(models="b") + build_rows(failures, grader="me", models="b"))
    assert export_estimate(user, "b") is None


def test_grades_of_unchanged_replies_are_no_sample_also_in_a_copy_or_an_export(user):
    def get_top_grade(*_):
        return 2

    user.import_rows(build_rows(grader="me", get_grade=get_top_grade))
    rows = build_rows(get_grade=get_top_grade)
    for row in rows[CASE_COUNT:]:
        row["output"] = "worse"
    user.import_rows(rows)
    user("export", "-o", "copy.db")
    user("export", "--replies", "-o", "out.jsonl")
    user("import", "out.jsonl", "--db", "other.db")
    for db in ("tui-eval.db", "copy.db", "other.db"):
        model = user.export_model("a", "--db", db)
        assert (model["graded"], model["estimate"]) == (CASE_COUNT / 2, None)

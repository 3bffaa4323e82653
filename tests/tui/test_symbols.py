"""Grades and repeat counts are legible in Run, Grade and Failures, without colour."""

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tui_eval.reports.text_style import TextStyle


def get_symbols(window, case_id, count):
    line = next(line for line in window.text.splitlines() if case_id in line)
    return line.strip("│ ").split()[-count:]


def test_run_shows_each_grade_and_only_once_its_case_is_finished(user):
    rows = [
        build_row("finished", f"m{grade}", f"text {grade}", grade=grade, grader="me")
        for grade in range(3)
    ]
    rows += [
        build_row("pending", f"m{grade}", f"other {grade}", grade=grade, grader="ann")
        for grade in range(3)
    ]
    user.import_rows(rows)
    with Window(view="Run", size=(80, 24)) as window:
        assert get_symbols(window, "finished", 3) == ["0", "1", "2"]
        assert get_symbols(window, "pending", 3) == ["●", "●", "●"]
        assert "0 1 2 grade  ● to grade  - no check  ! ? error" in window.text
        assert "graded 0" not in window.press("down")
        window.press("r")
        assert get_symbols(window, "pending", 3) == ["0", "1", "2"]


def test_run_shows_the_lowest_grade_once_every_item_has_one(user):
    user.import_rows([build_row("only", "a", items=["Right", "Kind"])])
    with Window(size=(80, 24)) as window:
        window.press(*"2Rr")
        assert get_symbols(window, "▸only", 1) == ["●"]
        window.press(*"G1R")
        assert get_symbols(window, "▸only", 1) == ["1"]


def test_grade_explains_its_symbols_before_the_first_grade(user):
    user.server.script = lambda request: request.model
    user.run(build_cases(2, rubric=["Right", "Kind"]), models="ab", repeats=3)
    with Window(size=(80, 24)) as window:
        assert "A ×3 identical repeats" in window.text
        assert "▸· · grades by rubric item" in window.text
        assert "grades by rubric item" not in window.press("2", "right")


def test_failures_titles_a_reply_graded_0_and_lists_it_legibly_at_80_columns(user):
    item = "Names the full disk"
    user.import_rows(
        [
            build_row(
                "disk_full", model, model, status="pass", items=[item], grade=grade, grader="me"
            )
            for model, grade in [("smollm2-135m", 0), ("smollm2-1.7b", 2)]
        ]
    )
    with Window(view="Failures", size=(80, 24)) as window:
        assert "smollm2-135m ✗ graded 0" in window.text
        assert window.get_styles_of("✓ checks") == {TextStyle.DIM}
        assert f"disk_full {item} 135m" in " ".join(window.text.split())


def test_the_header_names_a_view_that_has_no_tab(user):
    user.import_rows([build_row("c", "a")])
    with Window() as window:
        assert "› Notes" in window.press("O")
        assert "› Notes" not in window.press("escape")

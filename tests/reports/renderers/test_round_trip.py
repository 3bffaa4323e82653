"""Exporting replies and importing them again preserves the run."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import build_cases, build_row
from tui_eval.storage import stored_cases
from tui_eval.storage.runs import get_run

SUITE_FIELDS = {"scale": ["no", "almost", "yes"], "defaults": {"system": "Returns are fine."}}
TEXTS = st.text() | st.text("'=+-@ \t\r\n\",;a\ufeff")
GRADES = st.sampled_from([None, 0, 1, 2])


@pytest.fixture
def exported_user(user):
    user.run(build_cases(1, rubric="Right"), **SUITE_FIELDS)
    user.grade_all(lambda *_: 2)
    user("export", "--replies", "-o", "out.csv")
    return user


def export_replies_without_settings(user, *flags):
    return [reply | {"settings": None} for reply in user.export_replies(*flags)]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.json"])
def test_export_then_import_is_lossless_and_idempotent(varied_user, name):
    varied_user("export", "--replies", "-o", name)
    varied_user("import", name, "--db", "fresh.db")

    assert export_replies_without_settings(
        varied_user, "--db", "fresh.db"
    ) == export_replies_without_settings(varied_user)
    original = varied_user.export_table()
    imported = varied_user.export_table("--db", "fresh.db")
    for key in ("models", "suite", "agreement", "tags"):
        assert imported[key] == original[key]
    assert "Joined 0 new grades and 0 notes" in varied_user("import", name).stderr
    assert "with 0 new grades" in varied_user("import", name, "--new-run").stderr


@settings(max_examples=30)
@given(
    entries=st.lists(st.tuples(TEXTS, TEXTS, GRADES), min_size=1, max_size=4),
    suffix=st.sampled_from(["csv", "jsonl"]),
)
def test_any_text_and_grade_survive_the_round_trip(user, entries, suffix):
    rows = []
    for number, (prompt, output, grade) in enumerate(entries):
        rows.append(
            {
                "case": f"c{number}",
                "model": "a",
                "prompt": f"{prompt}{number}",
                "output": output,
                "grade": grade,
            }
        )
    directory = Path(tempfile.mkdtemp(dir="."))
    export = directory / f"out.{suffix}"
    user.import_rows(rows, "--db", directory / "a.db")
    user("export", "--replies", "-o", export, "--db", directory / "a.db")
    user("import", export, "--db", directory / "b.db")

    for input_row, exported_row in zip(
        rows, user.export_replies("--db", directory / "b.db"), strict=True
    ):
        assert {key: exported_row[key] for key in input_row} == input_row


def test_a_round_trip_keeps_the_system_prompt_and_reply_hashes(exported_user):
    exported_user("import", "out.csv", "--db", "fresh.db")
    [case] = stored_cases.iter_cases(exported_user.open_store("fresh.db"), 1)
    assert case.shared_system == "Returns are fine."
    query = "select words from replies order by model"
    assert exported_user.run_sql(query, "fresh.db") == exported_user.run_sql(query)


@pytest.mark.parametrize(
    ("case", "suite", "grade"),
    [
        ({}, {}, 2),
        ({}, {"defaults": {"system": "No returns."}}, None),
        ({}, {"scale": ["yes", "almost", "no"]}, None),
        ({"expected": "a says hello"}, {}, None),
    ],
)
def test_an_import_with_a_suite_keeps_only_grades_with_the_same_context(
    exported_user, case, suite, grade
):
    path = exported_user.write_suite(build_cases(1, rubric="Right", **case), **SUITE_FIELDS | suite)
    stderr = exported_user("import", "out.csv", "--suite", path, "--db", "fresh.db").stderr
    assert [reply["grade"] for reply in exported_user.export_replies("--db", "fresh.db")] == [
        grade
    ] * 2
    assert ("need grading again" in stderr) == (grade is None)


def test_an_export_marks_grades_carried_from_another_run(exported_user):
    exported_user("run", "suite.yaml")
    assert [
        exported_user.export_replies(run)[0]["items"][0].get("carried_from") for run in "12"
    ] == [
        None,
        1,
    ]


def test_a_header_line_inside_a_reply_is_not_parsed_as_the_header(user):
    user.import_rows([build_row("c", "a", "x\ncase,model,output" + ",more" * 50)])
    user("export", "--replies", "-o", "out.csv")
    assert "1 reply" in user("import", "out.csv").stderr


def test_a_runs_origin_survives_exports_and_imports(user):
    user.run(build_cases(1))
    user.run(build_cases(1))
    for flags in ([], ["--suite", "suite.yaml"]):
        user("export", "--replies", "-o", "out.csv")
        user("import", "out.csv", *flags)
    first, second, *imported = [get_run(user.open_store(), run).origin for run in (1, 2, 3, 4)]
    assert first != second
    assert imported == [second, second]


def test_a_round_trip_keeps_the_planned_call_count_of_an_unfinished_run(user):
    user.run(build_cases(3), models="a")
    user.run_sql("delete from replies where case_id = 'c3'")
    user("export", "--replies", "-o", "out.csv")
    user("import", "out.csv")
    assert get_run(user.open_store(), 2).planned_by_model == {"a": 3}


def test_a_round_trip_keeps_the_margin_and_the_gates_rules(user):
    gate = {"drift": 0.05, "regression": 0.3, "min_score": {"g": 0.9}, "must_pass": ["c1"]}
    user.run(build_cases(1, group="g", checks=[{"contains": "hello"}]), margin=0.1, gate=gate)
    user("export", "--replies", "-o", "out.csv")
    user("import", "out.csv")
    imported = get_run(user.open_store(), 2).settings
    assert imported.margin == 0.1
    assert imported.gate == get_run(user.open_store(), 1).settings.gate

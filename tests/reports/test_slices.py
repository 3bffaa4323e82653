"""Scores by a metadata field, in the exports and the Python API."""

import csv
import io
import json

import pytest

import tui_eval
from tests.conftest import build_cases, build_row
from tui_eval.storage import stored_cases


def import_grades(user, cases):
    """Import a case for each tuple of metadata, a's grade and b's grade."""
    user.import_rows(
        build_row(f"c{rank}", model, order=rank, metadata=metadata, grade=grade, grader="me")
        for rank, (metadata, *grades) in enumerate(cases)
        for model, grade in zip("ab", grades, strict=True)
    )


def export_slices(user, field, model="a"):
    rows = user.export_table("--by", field)["slices"]
    return [(row["value"], row["score"], row["cases"]) for row in rows if row["model"] == model]


@pytest.fixture
def sliced(user):
    english = {"language": "en", "tier": 1}
    import_grades(
        user, [(english, 2, 0)] * 20 + [({"language": "de", "tier": 2}, 0, 2)] * 10 + [({}, 1, 1)]
    )
    return user


def test_json_has_each_models_score_for_each_requested_field(sliced):
    assert sliced.export_table()["slices"] == []
    rows = sliced.export_table("--by", "tier", "--by", "language", "--by", "tier")["slices"]
    assert len(rows) == 12
    assert rows[0] == {
        "field": "tier",
        "value": "1",
        "model": "a",
        "score": 1.0,
        "interval": [pytest.approx(0.025 ** (1 / 20)), 1.0],
        "cases": 20,
    }
    assert export_slices(sliced, "language") == [("en", 1, 20), ("de", 0, 10), (None, 0.5, 1)]


def test_every_format_and_the_api_agree(sliced):
    table = sliced.export_table("--by", "language")
    assert tui_eval.load_run().to_dict(by="language") == table

    def export(file_format):
        return sliced("export", "--by", "language", "--format", file_format).stdout

    assert list(map(json.loads, export("jsonl").splitlines()))[-6:] == table["slices"]
    rows = list(csv.reader(io.StringIO(export("csv"))))
    assert ["(language = de)", "score", "0.0", "1.0"] in rows
    assert ["(language = (none))", "cases", "1", "1"] in rows
    assert "| de       | 10    | 0.00 | 1.00 |" in export("md")
    for file_format in ("md", "html"):
        assert "Score by language" in export(file_format)
        assert "0.69 to 1.00" in export(file_format)


def test_a_reversal_is_reported_without_by(sliced):
    expected = (
        "The ranking reverses on language = de: b beats a by 10 cases to 0 "
        "(p < 0.05 after Holm's correction for 4 tests)."
    )
    assert expected in sliced.export_table()["decision"]["caveats"]
    assert expected in sliced("export").stdout


def test_a_slice_has_the_figures_of_a_group_with_the_same_cases(user):
    rows = []
    for rank in range(24):
        name = "xyz"[rank % 3]
        for model in "ab":
            fields = {"grade": rank * ord(model) % 5 % 3, "grader": "me"}
            if (rank, model) == (4, "a"):
                fields = {"status": "error"}
            elif (rank, model) == (8, "b"):
                fields = {}
            # Cases that are 18 apart are duplicates.
            fields |= {"group": name, "metadata": {"kind": name}, "prompt": f"ask {rank % 18}"}
            rows.append(build_row(f"c{rank}", model, order=rank, **fields))
    user.import_rows(rows[:-1])
    table = user.export_table("--by", "kind")
    assert [list(row.values())[1:] for row in table["slices"]] == [
        [group["group"], model["name"], model["score"], model["interval"], model["cases"]]
        for group in table["groups"]
        for model in group["models"]
    ]


def test_duplicates_count_once_in_each_of_their_slices(user):
    user.import_rows(
        build_row(f"c{rank}", "a", prompt="same", metadata={"site": site}, grade=grade, grader="me")
        for rank, (site, grade) in enumerate([("x", 2), ("x", 0), ("y", 2)])
    )
    assert export_slices(user, "site") == [("x", 0.5, 1), ("y", 1, 1)]


def test_a_misspelt_field_gets_a_suggestion(sliced):
    assert "no metadata field 'langauge'. Did you mean 'language'?" in sliced.expect_error(
        "export", "--by", "langauge", "-o", "report.html"
    )
    with pytest.raises(tui_eval.InputError, match="Choose from: language, tier"):
        tui_eval.load_run().to_dict(by=["x"])


@pytest.mark.parametrize("flags", [["--replies"], ["--format", "junit"], ["-o", "copy.db"]])
def test_by_is_rejected_where_there_is_no_table(sliced, flags):
    assert "--by adds to the decision table" in sliced.expect_error(
        "export", "--by", "tier", *flags
    )


def test_fields_and_values_stay_text(user):
    import_grades(user, [({"<b>": "<script>x|y"}, 2, 0)])
    assert r"\<script>x\|y" in user("export", "--by", "<b>").stdout
    page = user("export", "--by", "<b>", "--format", "html").stdout
    assert "&lt;script&gt;x|y" in page
    assert "Score by &lt;b&gt;" in page


def test_long_values_are_abbreviated_and_stay_distinct(user):
    import_grades(user, [({"page": letter * 2000}, 2, 0) for letter in "xxy"])
    slices = export_slices(user, "page")
    assert [count for *_, count in slices] == [2, 1]
    assert all(value.startswith("(long text ") for value, *_ in slices)


def test_metadata_is_read_in_one_query_that_skips_other_cases(sliced):
    store = sliced.open_store()
    statements = []
    store._connection.set_trace_callback(statements.append)
    assert len(list(stored_cases.iter_metadata(store, 1))) == 30
    [statement] = statements
    assert "case_versions_with_metadata" in str(sliced.run_sql(f"explain query plan {statement}"))


def test_new_metadata_needs_no_call_and_no_grade(user):
    user.server.script = lambda request: f"{request.model} on {request.prompt}"
    user.run(build_cases(3, rubric=["Good"], metadata={"site": "old"}))
    user.grade_all(lambda model, case: 2 if model == "a" else 1)
    request_count = len(user.server.requests)
    user.run(build_cases(3, rubric=["Good"], metadata={"site": "new"}), "--reuse", 1)
    assert len(user.server.requests) == request_count
    assert export_slices(user, "site", "b") == [("new", 0.5, 3)]
    assert user.export_table(1, "--by", "site")["slices"][0]["value"] == "old"


def test_neither_a_model_nor_a_judge_is_sent_metadata(user):
    user.server.script = lambda request: "right"
    user.run(build_cases(1, rubric=["Good"], metadata={"site": "private-site"}))
    user.server.script = lambda request: '{"reason": "fine", "grade": 2}'
    user("judge", "-m", "judge", "--base-url", user.server.url)
    bodies = [json.dumps(request.body) for request in user.server.requests]
    assert len(bodies) == 3
    assert "private-site" not in str(bodies)

"""CSV, JSON and JSON Lines."""

import csv
import io

from tests.conftest import build_row


def export_csv_rows(user, *flags):
    text = user("export", "--format", "csv", *flags).stdout
    return list(csv.reader(io.StringIO(text)))


def test_no_cell_of_a_csv_is_a_formula(varied_user):
    for flags in ([], ["--replies"]):
        cells = [cell for line in export_csv_rows(varied_user, *flags) for cell in line]
        assert "'-text" in cells
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+", "-t"))]


def test_the_csv_table_has_a_column_per_model(user):
    user.import_rows([build_row("c", "a", grade=1, latency_s=2), build_row("c", "b")])
    lines = export_csv_rows(user)
    assert lines[0] == ["group", "measure", "a", "b"]
    assert ["c", "mean_grade", "1.0", ""] in lines
    assert ["(overall)", "latency_s.p95", "2.0", ""] in lines
    assert any("Partly graded: 1 of 2" in line[2] for line in lines)


def test_the_csv_score_is_between_score_low_and_score_high(user):
    user.import_rows([build_row(f"c{number}", "a", grade=number % 3) for number in range(9)])
    overall = {
        measure: value for group, measure, value in export_csv_rows(user) if group == "(overall)"
    }
    assert float(overall["score_low"]) < float(overall["score"]) < float(overall["score_high"])

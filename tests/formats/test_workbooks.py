"""Workbook cells are read as displayed, or rejected."""

import struct
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
import xlsxwriter

from tests.suite.helpers import capture_input_error
from tui_eval.formats.archives import open_archive
from tui_eval.formats.rows import read_rows

TABLE = [["Question", "Answer"], ["One?", "1"], ["Two?", "2"]]


def read_rows_by_line(name="b.xlsx", columns=("question", "answer"), **kwargs):
    def count_expected_columns(names):
        return len(set(columns).intersection(names))

    return {row.line: row.values for row in read_rows(Path(name), count_expected_columns, **kwargs)}


def add_table(book, name=None, rows=TABLE, top=0):
    sheet = book.add_worksheet(name)
    for index, row in enumerate(rows):
        sheet.write_row(top + index, 0, row)
    return sheet


def save_ods(rows):
    namespaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("office", "table", "text", "x"))
    with zipfile.ZipFile("b.ods", "w", zipfile.ZIP_DEFLATED) as archive:
        table = f'<table:table table:name="A">{rows}</table:table>'
        archive.writestr("content.xml", f"<office:document {namespaces}>{table}</office:document>")


def build_ods_row(*cells, attributes=""):
    return f"<table:table-row {attributes}>{''.join(cells)}</table:table-row>"


def build_ods_cell(text, attributes=""):
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


ODS_HEADER = build_ods_row(build_ods_cell("Question"), build_ods_cell("Answer"))


def test_a_title_is_skipped_and_the_line_is_the_sheets_row():
    with xlsxwriter.Workbook("b.xlsx") as book:
        add_table(book, top=3).merge_range("A2:B2", "Question")
    assert read_rows_by_line() == {
        5: {"question": "One?", "answer": "1"},
        6: {"question": "Two?", "answer": "2"},
    }


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (3, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (-1e-7, "General", "-0.0000001"),
        (123456789012345, "General", "123456789012345"),
        (1e-10, "General", "1E-10"),
        (-6.02e23, "General", "-6.02E+23"),
        ("abc", '"Mr "@', "Mr abc"),
        ("abc", "0;-0;0;_(@_)", "abc"),
        (5, "#.##", "5."),
        (True, "General", "TRUE"),
        (12, "@", "12"),
        (" a\r\n_x0041_ <b>", "General", " a\r\n_x0041_ <b>"),
        (0.125, "0%", "13%"),
        (0.07, "0.0%", "7.0%"),
        (2.675, "0.00", "2.68"),
        (-0.001, "0.00", "0.00"),
        (0.5, "#.##", ".5"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1234.5, "$#,##0.00", "-$1,234.50"),
        (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
        (2134, "00000", "02134"),
        (5551234, "000\\-0000", "555-1234"),
        (1250000, '0.0,,"M"', "1.3M"),
        (99999, "0.00E+00", "1.00E+05"),
        (5, 'General" kg"', "5 kg"),
        (date(2026, 8, 3), 14, "2026-08-03"),
        (date(2026, 8, 3), "dd/mm/yyyy", "03/08/2026"),
        (date(2026, 8, 3), "[$-409]mmmm d, yyyy;@", "August 3, 2026"),
        (date(2026, 8, 3), "[$-407]d. mmmm yyyy", "2026-08-03"),
        (datetime(2026, 8, 3, 14, 5), "m/d/yy h:mm AM/PM", "8/3/26 2:05 PM"),
        (time(9, 30), "hh:mm", "09:30"),
        (timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
    ],
)
def test_a_cell_is_read_as_its_displayed_text(value, code, shown):
    with xlsxwriter.Workbook("b.xlsx") as book:
        add_table(book).write("B2", value, book.add_format({"num_format": code}))
    assert read_rows_by_line()[2]["answer"] == shown


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda book, sheet: sheet.write_formula("B3", "=1/0", None, "#DIV/0!"), "error #DIV/0!"),
        (lambda book, sheet: sheet.write_formula("B3", "=1+1", None, ""), "was not saved"),
        (lambda book, sheet: sheet.write_formula("B3", "=1+1"), "was not saved"),
        (lambda book, sheet: sheet.write("B3", 1.5, book.add_format({"num_format": 12})), "?/?"),
        (lambda book, sheet: sheet.write("B3", 12345678901234567890), "more than 15 digits"),
        (lambda book, sheet: sheet.merge_range("B3:C3", "Total"), "merged across columns"),
    ],
)
def test_a_cell_that_cannot_be_read_is_rejected_only_if_it_is_used(spoil, cause):
    with xlsxwriter.Workbook("b.xlsx") as book:
        sheet = add_table(book)
        sheet.write("C1", "Notes")
        spoil(book, sheet)
    error = capture_input_error(read_rows_by_line)
    assert error.startswith("b.xlsx:3: the cell B3 ")
    assert cause in error
    assert read_rows_by_line(columns=["question"])[3]["question"] == "Two?"


def test_a_formula_is_read_as_its_saved_value():
    with xlsxwriter.Workbook("b.xlsx") as book:
        add_table(book).write_formula("B3", "=1+1", None, 2)
    assert read_rows_by_line()[3]["answer"] == "2"


def test_a_vertically_merged_cell_is_copied_to_each_row():
    with xlsxwriter.Workbook("b.xlsx") as book:
        add_table(book).merge_range("B2:B4", "Same")
    assert [row["answer"] for row in read_rows_by_line().values()] == ["Same", "Same"]


def test_hidden_rows_are_rejected():
    with xlsxwriter.Workbook("b.xlsx") as book:
        add_table(book).set_row(2, options={"hidden": True})
    assert "b.xlsx:3: rows are hidden" in capture_input_error(read_rows_by_line)


def test_the_one_sheet_with_the_columns_is_read_and_several_are_listed():
    with xlsxwriter.Workbook("b.xlsx") as book:
        add_table(book, "Notes", rows=[["Read me"], ["first"]])
        add_table(book, "May")
        add_table(book, "Old").hide()
    assert len(read_rows_by_line()) == 2
    with xlsxwriter.Workbook("b.xlsx") as book:
        add_table(book, "May")
        add_table(book, "June", rows=TABLE[:2])
    assert "several sheets match: 'May', 'June'" in capture_input_error(read_rows_by_line)
    assert len(read_rows_by_line(sheet="june")) == 1
    assert "no sheet 'July'" in capture_input_error(read_rows_by_line, sheet="July")


def test_a_distant_cell_is_rejected_before_memory_is_allocated():
    with xlsxwriter.Workbook("b.xlsx") as book:
        add_table(book).write("XFD1048576", "x")
    assert "extends to XFD1048576" in capture_input_error(read_rows_by_line)


@pytest.mark.parametrize("name", ["b.xlsx", "b.ods"])
def test_a_file_that_is_not_a_workbook_is_rejected(name):
    Path(name).write_text("question\nWhy?\n")
    assert "is not a valid" in capture_input_error(read_rows_by_line, name)
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("other.txt", "text")
    assert "cannot be read as" in capture_input_error(read_rows_by_line, name)


def test_an_archive_is_measured_by_its_actual_size():
    path = Path("a.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(3_000_000))
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 3_000_000), struct.pack("<I", 9)))
    assert "limit of 2 MB" in capture_input_error(open_archive(path, 2_000_000).__enter__)


def test_an_ods_cell_is_read_as_its_displayed_text():
    save_ods(
        ODS_HEADER
        + build_ods_row("<table:table-cell/>", attributes='table:number-rows-repeated="2"')
        + build_ods_row(
            build_ods_cell('a<text:s text:c="2"/>b</text:p><text:p><text:span>c</text:span>'),
            build_ods_cell("7,0 %", 'office:value-type="percentage" office:value="0.07"'),
        )
        + build_ods_row("<table:table-cell/>", attributes='table:number-rows-repeated="1048000"')
    )
    assert read_rows_by_line("b.ods") == {4: {"question": "a  b\nc", "answer": "7,0 %"}}


def test_an_ods_number_has_a_decimal_point_only_by_its_format():
    cells = [build_ods_cell("3.0", f'office:value="{value}"') for value in ("3.0", "3")]
    save_ods(ODS_HEADER + build_ods_row(*cells))
    assert read_rows_by_line("b.ods") == {2: {"question": "3", "answer": "3.0"}}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (
            build_ods_row(
                build_ods_cell("#N/A", 'office:value-type="string" x:value-type="error"')
            ),
            "#N/A",
        ),
        (build_ods_row('<table:table-cell table:formula="of:=1+1"/>'), "was not saved"),
        (build_ods_row(build_ods_cell("a"), attributes='table:visibility="filter"'), "hidden"),
        (
            build_ods_row(build_ods_cell("a"), attributes='table:number-rows-repeated="99999999"'),
            "limit",
        ),
    ],
)
def test_an_ods_is_rejected_for_the_same_causes(row, cause):
    save_ods(ODS_HEADER + row)
    assert cause in capture_input_error(read_rows_by_line, "b.ods")


def test_an_ods_reports_its_hidden_columns():
    columns = '<table:table-column/><table:table-column table:visibility="collapse"/>'
    save_ods(columns + ODS_HEADER + build_ods_row(build_ods_cell("a"), build_ods_cell("b")))
    [row] = read_rows(Path("b.ods"), lambda names: 0)
    assert row.hidden_columns == {"answer"}

"""A TSV file is parsed as quoted or plain, or is rejected if its dialect is ambiguous."""

import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.helpers import format_csv
from tui_eval.domain.errors import InputError
from tui_eval.formats.rows import read_rows


def read_text_column(contents):
    path = Path("d.tsv")
    path.write_text(contents, newline="")
    rows = read_rows(path, count_expected_columns=lambda names: "text" in names)
    return [row.values["text"] for row in rows]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hello', "second", "third"],
        ['"Hello" she said', "second"],
        ['"Hello"', "second"],
        ['"Hello', "second", '"third'],
        ['a 5" nail', '"Yes, please"'],
    ],
)
@pytest.mark.parametrize("header", [["text"], ["id", "text"], ["text", "id"]])
def test_both_tsv_dialects_preserve_rows_and_quotation_marks(texts, header):
    rows = [header]
    for text in texts:
        rows.append([text if name == "text" else "1" for name in header])
    plain = "".join("\t".join(row) + "\n" for row in rows)
    assert read_text_column(plain) == texts
    assert read_text_column(format_csv(rows, delimiter="\t")) == texts
    assert read_text_column(format_csv(rows, delimiter="\t", quoting=csv.QUOTE_ALL)) == texts


def test_a_spreadsheets_tsv_may_quote_commas_tabs_and_line_breaks():
    assert read_text_column('id\ttext\n1\t"a, b"\n2\tc\n3\t"d, e"\n') == ["a, b", "c", "d, e"]
    assert read_text_column('id\ttext\n1\t"a\nb"\n2\t"c\td"\n') == ["a\nb", "c\td"]


@pytest.mark.parametrize(
    "rows",
    [
        '1\t"Hello\n2\ta nail of 5"\n',
        '1\t"Yes, please"\n',
        '1\ta 5" nail\n2\t"One line\nand" another\n',
        '1\t"a\nb"\n2\t"Hi" I said\n',
    ],
)
def test_an_ambiguous_tsv_dialect_is_rejected(rows):
    with pytest.raises(InputError, match=r"d\.tsv:\d: it is ambiguous"):
        read_text_column(f"id\ttext\n{rows}")


SPECIAL_CHARACTER_TEXT = st.text('a"\t\n,', min_size=1).filter(str.strip)


@given(st.lists(SPECIAL_CHARACTER_TEXT, min_size=1, max_size=4))
def test_a_quoted_tsv_is_never_misread(texts):
    contents = format_csv([("id", "text"), *enumerate(texts)], delimiter="\t")
    try:
        actual = read_text_column(contents)
    except InputError as error:
        assert "ambiguous" in str(error)
    else:
        assert actual == texts

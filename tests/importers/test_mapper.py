import json
from pathlib import Path

import pytest

from tui_eval.domain.errors import InputError
from tui_eval.formats.expressions import unwrap_text
from tui_eval.importers.columns.headings import count_usual_headings
from tui_eval.importers.columns.hints import format_command, format_mapping_hint, list_row_fields
from tui_eval.importers.columns.mapper import ColumnMapper


def read_rows(name, content, *, rows=None):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    stream = ColumnMapper({}).read_rows(
        Path(name), count_usual_headings, encoding=None, sheet=None, rows_expression=rows
    )
    return list(stream)


def map_source(source, row):
    mapper = ColumnMapper({"prompt": source})
    assert mapper.resolve_columns(row.values) == []
    return mapper.map_row(row.values)["prompt"]


@pytest.mark.parametrize(
    ("name", "content", "expression"),
    [
        ("a.yaml", "- {Question: a}\n- {Question: b}\n", None),
        ("a.json", {"tags": [{"x": 1}], "d": {"e": [{"question": "a"}, {"question": "b"}]}}, None),
        ("a.json", '{"cases": [{"question": "a"}, {"question": "b"}]}', None),
        ("a.json", '{"question": "a"}\n{"question": "b"}\n', None),
        ("a.json", {"d": {"e": [{"question": "a"}, {"question": "b"}]}}, "d.e"),
        ("a.json", [{"question": text} for text in "abc"], "[?question != 'c']"),
        ("a.yml", "x: [{question: a}]\ny: [{question: b}]", "[x, y][]"),
    ],
)
def test_rows_are_found(name, content, expression):
    rows = read_rows(name, content, rows=expression)
    assert [row.values["question"] for row in rows] == ["a", "b"]


def test_a_single_object_with_usual_headings_is_one_row():
    [row] = read_rows("a.json", {"question": "a", "documents": [{"text": "b"}]})
    assert row.values["question"] == "a"


def test_nested_rows_have_the_scalars_of_the_items_that_contain_them():
    content = {"version": 1, "data": [{"title": "T", "qas": [{"question": "a"}]}]}
    [row] = read_rows("a.json", content)
    assert (row.values, row.line) == ({"question": "a", "title": "T"}, 7)


def test_several_lists_need_an_expression_that_matches():
    content = {"train": [{"question": "a"}], "test": [{"question": "b"}]}
    with pytest.raises(InputError, match="several lists of rows: train, test"):
        read_rows("a.json", content)
    with pytest.raises(InputError, match=r"no list at 'tests'. Its lists of rows: train, test"):
        read_rows("a.json", content, rows="tests")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a.b", "heading"),
        ("myInput.Text", "nested"),
        ("docs[].text", ["x", "y"]),
        ("cell.k", 1),
        ("myInput.absent", None),
        ("{{ myInput.Text }}: {{ a_b }}", "nested: heading"),
    ],
)
def test_a_source_is_a_heading_an_expression_or_a_template(source, expected):
    values = {"a.b": "heading", "myInput": {"Text": "nested"}, "cell": '{"k": 1}'}
    [row] = read_rows("a.json", [values | {"docs": [{"text": "x"}, {"text": "y"}]}])
    assert map_source(source, row) == expected


def test_a_source_with_an_unknown_column_is_reported():
    mapper = ColumnMapper({"prompt": "inptu.text", "output": "{{ a }} {{ b }}"})
    assert mapper.resolve_columns(["input", "a"]) == ["inptu.text", "{{ a }} {{ b }}"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ({"a": {"b": "text"}, "c": None}, "text"),
        ({"role": "assistant", "content": [{"type": "text", "text": "text"}]}, "text"),
        ({"role": "assistant", "content": "text", "tool_calls": [{}]}, None),
        ({"a": "text", "b": 1}, None),
        (["text"], None),
    ],
)
def test_unwrapping_drops_nothing(cell, expected):
    assert unwrap_text(cell) == expected


def test_each_listed_path_selects_its_value():
    values = {"My text": "a", "in put": {"it's": "b", "docs": [{"x": 1}]}}
    [row] = read_rows("a.json", [values])
    fields = list_row_fields(row)
    assert list(fields.values()) == ["a", "b", 1]
    assert fields == {source: map_source(source, row) for source in fields}
    hint = format_mapping_hint(row, {"Try": format_command(["init"], {"prompt": "My text"})})
    assert hint.endswith("Try:\n  tui-eval init --map 'prompt=My text'")

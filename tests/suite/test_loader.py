"""Loading a suite: its formats, models and gate, and error reporting."""

import json
from functools import partial
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.suite.helpers import ONE_CASE, assert_run_is_rejected, load_suite_text
from tui_eval.domain.case import RubricItem
from tui_eval.domain.errors import InputError


@pytest.mark.parametrize(
    ("name", "dump"),
    [("s.yaml", yaml.dump), ("s.json", partial(json.dumps, indent="\t"))],
)
def test_both_bare_lists_load_from_yaml_and_json(name, dump):
    with_types = [
        {"id": "q", "type": "quality", "prompt": "😀", "rubric": "Kind"},
        {"id": "s", "type": "schema", "prompt": "p", "schema": {"type": "object"}},
    ]
    suite = load_suite_text(dump(with_types), name=name)
    quality_case, schema_case = suite.cases
    assert suite.name == "s"
    assert quality_case.prompt == "😀"
    assert quality_case.rubric == (RubricItem("Kind"),)
    assert schema_case.schema == {"type": "object"}

    with_tasks = [{"task": "t", "name": "n", "prompt": "p", "expected": {"a": 1}}]
    [case] = load_suite_text(dump(with_tasks), name=name).cases
    assert (case.report_row, case.id, case.expected) == ("t", "n", {"a": 1})


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("  - {id: a, prompt: q}", "already used on line 2"),
        ("models: [ollama/a, ollama/a]", "two models"),
        ("models: [{model: a, base_url: 'localhost:1'}]", "must be a URL"),
        ("gate: {must_pass: [b]}", "no 'b'"),
    ],
)
def test_an_invalid_suite_is_rejected_with_its_line(user, addition, message):
    assert_run_is_rejected(user, ONE_CASE + addition, line=4, message=message)


def test_every_problem_is_reported_at_once(user):
    Path("bad.yaml").write_text(
        "repeats: x\ncases:\n  - {id: a, promt: p}\n  - {id: b, prompt: p, checks: [regex: (]}"
    )
    errors = user.expect_error("validate", "bad.yaml").splitlines()
    assert [error.split(":")[1] for error in errors] == ["1", "3", "4"]


KEYS = st.sampled_from(
    [
        *("cases", "defaults", "models", "model", "gate", "repeats", "must_pass"),
        *("id", "prompt", "messages", "role", "content", "system", "params", "dataset"),
        *("rubric", "text", "checks", "regex", "tool_call", "python", "expected"),
        *("tools", "name", "function", "schema", "$ref", "type", "properties"),
    ]
)
ARBITRARY_VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1.5, "", "a", "user", "{{", "#", "a\0:b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)
EXTRA_FIELDS = st.dictionaries(KEYS, ARBITRARY_VALUES, max_size=2)


@given(EXTRA_FIELDS, EXTRA_FIELDS)
def test_any_document_loads_or_is_rejected_with_a_line(suite_fields, case_fields):
    case = {"id": "a", "prompt": "p", **case_fields}
    text = json.dumps({"cases": [case], **suite_fields})
    try:
        assert load_suite_text(text, name="s.json").cases
    except InputError as error:
        assert str(error).startswith("s.json:1: ")


def test_the_suites_settings_are_used_and_the_flag_overrides_its_repeats():
    text = ONE_CASE + "repeats: 3\nmargin: 0.2\nscale: [bad, fair, good]"
    settings = load_suite_text(text).settings
    assert settings.repeats == 3
    assert settings.margin == 0.2
    assert settings.scale == ["bad", "fair", "good"]
    assert load_suite_text(text, repeats=5).settings.repeats == 5


@pytest.mark.parametrize(
    ("name", "selected"),
    [
        ("b", ["b"]),
        ("tone", ["a", "rows/1", "rows/2"]),
        ("rows", ["rows/1", "rows/2"]),
        ("rows/2", ["rows/2"]),
    ],
)
def test_a_case_is_selected_by_its_id_its_group_or_its_dataset_case(name, selected):
    Path("d.csv").write_text("x\none\ntwo\n")
    text = """
- {id: a, group: tone, prompt: p}
- {id: b, prompt: q}
- {id: rows, group: tone, dataset: d.csv, prompt: "{{ x }}"}
"""
    assert [case.id for case in load_suite_text(text, cases=[name]).cases] == selected

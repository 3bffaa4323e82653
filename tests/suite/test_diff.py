"""The fields that differ between two versions of a suite."""

from dataclasses import replace

import pytest

from tui_eval.domain.case import Case
from tui_eval.domain.suite import Model, Suite, SuiteSettings
from tui_eval.suite.diff import diff_suites

FIRST = Case(id="first", messages=[], expected={"ok": 1}, params={"stream": 1})
SECOND = Case(id="second", messages=[])
SUITE = Suite(name="suite", cases=(FIRST, SECOND), models=(Model(name="a"), Model(name="b")))


def test_equal_suites_have_an_empty_diff():
    assert diff_suites(SUITE, replace(SUITE, cases=(replace(FIRST), replace(SECOND)))).is_empty


@pytest.mark.parametrize(
    "changes",
    [
        {"name": "renamed"},
        {"cases": (SECOND, FIRST)},
        {"models": SUITE.models[::-1]},
        {"models": (Model(name="a", system="Be brief."), Model(name="b"))},
        {"settings": SuiteSettings(repeats=2)},
    ],
)
def test_any_change_makes_the_diff_non_empty(changes):
    assert not diff_suites(SUITE, replace(SUITE, **changes)).is_empty


@pytest.mark.parametrize(
    ("name", "value"),
    [("expected", {"ok": True}), ("params", {"stream": True}), ("group", "billing")],
)
def test_case_fields_are_compared_as_json(name, value):
    diff = diff_suites(SUITE, replace(SUITE, cases=(replace(FIRST, **{name: value}), SECOND)))
    assert [list(case.changed_fields) for case in diff.cases] == [[name], []]


def test_added_and_removed_names_are_unpaired():
    new = replace(SUITE, cases=(FIRST, replace(SECOND, id="third")), models=SUITE.models[:1])
    diff = diff_suites(SUITE, new)
    assert (diff.unpaired_cases, diff.unpaired_models) == ({"second", "third"}, {"b"})

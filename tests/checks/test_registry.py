"""The check registry matches the schema and the manual, and stored checks keep their hashes."""

import json
import re
from pathlib import Path

import pytest

from tests.checks.helpers import compute_outcome, summarize_outcome
from tests.checks.update_schema import SCHEMA_FILE, build_check_definition
from tests.conftest import ROOT
from tui_eval.checks.kind import TemplateType
from tui_eval.checks.registry import KINDS
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall

CRASHED = ("unchecked", "check_crashed", None)


def read_documented_options():
    """Return the options of each check in the table of docs/checks.md."""
    page = (ROOT / "docs" / "checks.md").read_text(encoding="utf-8")
    _, _, after_heading = page.partition("| check | passes when | options |\n")
    table, _, _ = after_heading.partition("\n\n")
    options = {}
    for name, cell in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", table, re.MULTILINE):
        options[name] = set(re.findall(r"`(\w+)`", cell))
    return options


def test_the_published_schema_is_up_to_date():
    published = json.loads(SCHEMA_FILE.read_text(encoding="utf-8"))
    assert published["$defs"]["check"] == build_check_definition(), (
        "suite.schema.json differs from tui_eval/checks/registry.py. "
        "Run: uv run python -m tests.checks.update_schema"
    )


def test_the_manual_has_a_row_for_each_check_with_its_options():
    registered_options = {}
    for kind in KINDS.values():
        registered_options[kind.name] = {option.name for option in kind.options}
    assert read_documented_options() == registered_options, (
        "The table in docs/checks.md needs one row for each entry in tui_eval/checks/registry.py, "
        "with that entry's options in its last column."
    )


def test_each_check_key_has_one_definition():
    options = {}
    for kind in KINDS.values():
        for option in kind.options:
            assert option.name not in KINDS, f"'{option.name}' is both a check and an option."
            first = options.setdefault(option.name, option)
            assert option == first, f"Two checks define '{option.name}' differently. Share one."


@pytest.mark.parametrize(
    "name",
    [kind.name for kind in KINDS.values() if kind.template_type is TemplateType.STRING_OR_LIST],
)
def test_a_dataset_renders_a_check_by_its_template_type(user, name):
    Path("rows.csv").write_text("question,word\nq,\n")
    case = {"id": "c", "dataset": "rows.csv", "prompt": "q", "checks": [{name: "{{ word }}"}]}
    error_output = user.expect_error("validate", user.write_suite([case]))
    assert f"'{name}' is empty for this row" in error_output, (
        f"tui_eval/suite/datasets/expansion.py does not follow the template_type of '{name}'."
    )


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"regex": "a", "match_case": True}, "not an option of regex"),
        ({"contains": "a", "pass_at": 0.5}, "'pass_at' is not an option of contains"),
        ({"match_case": True}, "exactly one"),
    ],
)
def test_an_option_without_its_check_is_rejected(user, check, message):
    suite = user.write_suite([{"id": "c", "prompt": "q", "checks": [check]}])
    assert message in user.expect_error("validate", suite)


@pytest.mark.parametrize(
    "check",
    [
        {"rhymes_with": "moon"},
        {"match_case": True, "rhymes_with": "moon"},
        {"contains": "June", "in_verse": True},
        {"tool_call": {"name": "weather"}, "in_verse": True},
        {},
    ],
)
@pytest.mark.parametrize(
    "reply",
    [
        Completion(output="June"),
        Completion(output=""),
        Completion(output="I can't.", refused=True),
        Completion(tool_calls=[ToolCall("weather", "{}")]),
    ],
)
def test_a_stored_check_from_a_newer_release_crashes(check, reply):
    result = compute_outcome(reply, checks=[check], tools=[{"name": "weather"}])
    assert summarize_outcome(result) == CRASHED
    assert "does not know the check" in result.verdicts[0].detail


def test_the_known_checks_beside_an_unknown_one_still_run():
    checks = [{"rhymes_with": "moon"}, {"contains": "June"}]
    assert summarize_outcome(compute_outcome("June", checks=checks)) == CRASHED
    assert summarize_outcome(compute_outcome("May", checks=checks)) == ("fail", "contains", 0)
    assert summarize_outcome(compute_outcome('"June"', checks=checks, schema={})) == CRASHED


def test_checks_id_is_unchanged_since_the_first_release(user):
    """If the id changed, the gate would treat every stored case as edited."""
    Path("checks.py").write_text("def look(reply): return True\n")
    checks = [
        {"equals": "a", "match_case": True},
        {"keep_space": True, "contains": "a"},
        {"not_contains": "a"},
        {"regex": "a+"},
        {"min_length": 1},
        {"max_length": 9},
        {"max_latency": 2.5},
        {"tool_call": "weather"},
        {"tool_call": {"name": "weather", "arguments": {"days": 1}}},
        {"python": "checks.py:look", "pass_at": 0.5},
    ]
    case = {"id": "c", "prompt": "q", "tools": [{"name": "weather"}], "checks": checks}
    user.run([case], models="a")
    assert user.run_sql("select checks_id from cases") == [("c604dedd5b39e1fa6ef64238",)]

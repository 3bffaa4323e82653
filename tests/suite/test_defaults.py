"""Inheritance from the suite's defaults and the command line."""

import pytest

from tests.suite.helpers import (
    X_TEMPLATE,
    capture_input_error,
    load_cases,
    load_row_case,
    load_suite_text,
)
from tui_eval.domain.case import RubricItem
from tui_eval.domain.message import serialize_messages


def test_defaults_merge_keys_and_flags_combine():
    text = """
defaults: {system: Be kind, params: {temperature: 0, seed: 1}, rubric: Good}
cases:
  - &first {id: a, prompt: p, params: {seed: 2}}
  - {<<: *first, id: b, system: Own, rubric: Other}
"""
    first, second = load_suite_text(text, system="Be terse", params={"top_p": 1}, repair=True).cases
    assert first.default_system == "Be terse"
    assert first.repair
    assert first.params == {"temperature": 0, "seed": 2, "top_p": 1}
    assert second.default_system == ""
    assert second.prompt == "system: Own\n\nuser: p"
    assert second.rubric == (RubricItem("Other"),)


def test_a_rendered_default_system_prompt_is_not_part_of_the_input():
    without_system = load_row_case("Acme")
    cases = [{"id": "a", "dataset": "d.csv", "prompt": "{{ q }}"}]
    [case] = load_cases(cases, defaults={"system": "You work at {{ x }}."})
    assert case.default_system == "You work at Acme."
    assert case.input_id == without_system.input_id


@pytest.mark.parametrize(
    ("suite_fields", "message"),
    [
        ({"defaults": {"system": "At {{ x }}"}}, "default 'system', {{ x }} cannot be rendered"),
        ({"defaults": {"params": {"seed": X_TEMPLATE}}}, "default 'params'"),
        ({"defaults": {"rubric": "{% if x %}Kind{% endif %}"}}, "default 'rubric'"),
        ({"models": [{"model": "m", "system": "At {{ x }}"}]}, "a model's 'system'"),
        ({"models": [{"model": "m", "params": {"seed": X_TEMPLATE}}]}, "a model's 'params'"),
    ],
)
def test_a_template_without_a_row_is_rejected(suite_fields, message):
    assert message in capture_input_error(load_cases, [{"id": "a", "prompt": "p"}], **suite_fields)


def test_a_default_can_escape_braces_and_an_overridden_default_is_not_rendered():
    defaults = {"system": "Write {% raw %}{{ name }}{% endraw %}.", "params": {"seed": X_TEMPLATE}}
    [case] = load_cases([{"id": "a", "prompt": "p", "params": {"seed": 1}}], defaults=defaults)
    assert case.default_system == "Write {{ name }}."
    assert case.params == {"seed": 1}


def test_a_parameter_from_the_command_line_overrides_the_default_but_not_the_case():
    text = """
defaults: {params: {temperature: 0, seed: 1}}
cases: [{id: a, prompt: p, params: {seed: 2}}]
"""
    [case] = load_suite_text(text, params={"temperature": 1, "seed": 3}).cases
    assert case.params == {"temperature": 1, "seed": 2}


def test_a_cases_own_messages_replace_a_default_prompt():
    messages = [{"role": "user", "content": "Own"}]
    [case] = load_cases([{"id": "a", "messages": messages}], defaults={"prompt": "Default"})
    assert serialize_messages(case.messages) == messages

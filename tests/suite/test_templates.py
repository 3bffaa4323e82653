"""Template rendering in each type of field."""

from pathlib import Path

import pytest

from tests.suite.helpers import (
    X_TEMPLATE,
    both_formats,
    capture_input_error,
    load_cases,
    load_row_case,
    save_dataset,
)
from tui_eval.domain.case import RubricItem


def run_and_list_causes(user, *, reply, **fields):
    user.server.set_responses(reply)
    user.run([{"id": "a", "prompt": "p", **fields}], models="a")
    return [stored["cause"] for stored in user.export_replies()]


def test_templates_are_sandboxed_and_apply_only_to_datasets():
    [case] = load_cases([{"id": "a", "prompt": X_TEMPLATE}])
    assert case.prompt == X_TEMPLATE
    assert "unsafe" in capture_input_error(load_row_case, "1", prompt="{{ x.__class__.__mro__ }}")


def test_a_column_may_have_the_name_of_a_jinja_function():
    save_dataset([{"namespace": "prod"}], "d.csv")
    prompt = "{{ namespace }}{% for n in range(2) %}!{% endfor %}"
    [case] = load_cases([{"id": "a", "dataset": "d.csv", "prompt": prompt}])
    assert case.prompt == "prod!!"


@both_formats
def test_system_params_tools_and_id_are_rendered_before_sending(user, name):
    save_dataset([{"ticket": "T-1", "shop": 711, "n": 50, "sizes": ["S", "M"], "q": "Why?"}], name)
    size = {"type": "string", "enum": "{{ sizes }}", "maxLength": "{{ n }}"}
    tool = {"name": "f", "description": "In {{ shop }}", "parameters": {"properties": {"s": size}}}
    case = {"id": "{{ ticket }}", "dataset": name, "prompt": "{{ q }}", "tools": [tool]}
    params = {"max_tokens": "{{ n }}", "seed": "{{ n | int * 2 }}"}
    user.run([case], "--system", "You work at {{ shop }}.", models="a", defaults={"params": params})

    [body] = [request.body for request in user.server.requests]
    assert body["messages"][0] == {"role": "system", "content": "You work at 711."}
    assert (body["max_tokens"], body["seed"]) == (50, 100)
    sent = body["tools"][0]["function"]
    assert sent["description"] == "In 711"
    assert sent["parameters"]["properties"]["s"] == size | {"enum": ["S", "M"], "maxLength": 50}
    [reply] = user.export_replies()
    assert (reply["case"], reply["group"]) == ("T-1", "d")


@pytest.mark.parametrize(
    ("name", "value", "template"),
    [
        ("d.jsonl", ["darn", "heck"], X_TEMPLATE),
        ("d.jsonl", {"words": ["darn", "heck"]}, "{{ x.words }}"),
        ("d.csv", ["darn", "heck"], X_TEMPLATE),
        ("d.csv", "['darn', 'heck']", X_TEMPLATE),
        ("d.csv", ["DARN", "HECK"], "{{ x | lower }}"),
        ("d.csv", "darn; heck", "{{ x.split(';') | map('trim') }}"),
        ("d.csv", "heck", ["darn", X_TEMPLATE]),
    ],
)
def test_a_banned_word_from_a_list_fails_the_reply(user, name, value, template):
    save_dataset([{"x": value}], name)
    checks = [{"not_contains": template}]
    assert run_and_list_causes(user, reply="Oh heck.", dataset=name, checks=checks) == [
        "not_contains"
    ]


@both_formats
def test_equals_with_a_list_takes_any_one_of_them(user, name):
    save_dataset([{"x": ["Paris", 35]}, {"x": ["35"]}, {"x": ["Rome", "3"]}], name)
    causes = run_and_list_causes(user, reply="35", dataset=name, checks=[{"equals": X_TEMPLATE}])
    assert causes == [None, None, "equals"]


def test_an_empty_reply_fails_equals_with_a_list(user):
    assert run_and_list_causes(user, reply="", checks=[{"equals": ["yes", "no"]}]) == ["empty"]


def test_a_list_is_a_string_in_a_check_only_with_the_string_filter():
    assert load_row_case("[1]", checks=[{"contains": "{{ x | string }}"}]).checks == [
        {"contains": "[1]"}
    ]
    assert load_row_case("[123]", checks=[{"regex": X_TEMPLATE}]).checks == [{"regex": "[123]"}]
    error = capture_input_error(
        load_row_case, ["a"], "d.jsonl", checks=[{"not_contains": "Dear {{ x }}"}]
    )
    assert "cannot be part of a check's text" in error


@both_formats
def test_a_list_in_a_rubric_gives_an_item_for_each_entry(name):
    case = load_row_case(["Kind", "Brief"], name, rubric=X_TEMPLATE)
    assert case.rubric == (RubricItem("Kind"), RubricItem("Brief"))
    case = load_row_case(
        ["Kind", "Brief"], name, rubric=["True", {"text": X_TEMPLATE, "critical": True}]
    )
    assert case.rubric == (
        RubricItem("True"),
        RubricItem("Kind", critical=True),
        RubricItem("Brief", critical=True),
    )


def test_nan_from_a_data_frame_is_rejected():
    assert "'x' is nan" in capture_input_error(
        load_row_case, float("nan"), "d.jsonl", prompt=X_TEMPLATE
    )


@pytest.mark.parametrize(
    ("cell", "sent"),
    [
        ("  a = 1\n  b = 2\n", "  a = 1\n  b = 2"),
        ("\n\tif a:\r\n\t\tb()", "\tif a:\n\t\tb()"),
        ("    return a", "    return a"),
        (" Porto ", "Porto"),
    ],
)
def test_code_keeps_its_indent_and_other_cells_are_stripped(cell, sent):
    assert load_row_case(cell, prompt=X_TEMPLATE).prompt == sent


def test_a_cell_in_a_condition_means_what_it_would_in_json(user):
    Path("d.csv").write_text("vip,n\nFALSE,10\n0,1\nTRUE,2\nAda,3\n")
    prompt = "{{ vip }} {% if vip %}yes{% else %}no{% endif %} {{ n == 10 }} {{ n != '1' }}"
    user.run([{"id": "d", "dataset": "d.csv", "prompt": prompt}], models="a")
    assert [reply["prompt"] for reply in user.export_replies()] == [
        "FALSE no true true",
        "0 no false false",
        "TRUE yes false true",
        "Ada yes false true",
    ]


@pytest.mark.parametrize("arithmetic", ["{{ x * 2 }}", "{{ 2 * x }}", "{{ x + x }}"])
def test_arithmetic_on_a_cell_is_rejected(arithmetic):
    assert "add | int" in capture_input_error(load_row_case, "10", prompt=arithmetic)

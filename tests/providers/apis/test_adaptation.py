"""Provider-specific changes to a request's body, none of which affects `request_id`."""

from copy import deepcopy

import pytest

from tests.client import MESSAGES
from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.apis.anthropic_adaptation import reduce_schema
from tui_eval.providers.apis.registry import build_canonical_body, build_wire_body
from tui_eval.providers.apis.selection import iter_api_warnings, reject_untranslatable
from tui_eval.providers.request import Request
from tui_eval.runner.costs.estimate import estimate_max_cost

AZURE_CLASSIC = "https://r.openai.azure.com/openai/deployments/m?api-version="
SYSTEM = {"role": "system", "content": "Reply in JSON."}
SCHEMA = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 0}}}
REDUCED_SCHEMA = {
    "type": "object",
    "properties": {"age": {"type": "integer", "description": 'Constraints: {"minimum": 0}'}},
    "additionalProperties": False,
}


def build_model(model="m", **fields):
    return Model(name="m", model=model, **fields)


def build_claude(name):
    return build_model(f"claude-{name}", api="messages")


def build_body(model, messages=MESSAGES, tools=(), **params):
    request = Request(
        model=model, messages=parse_messages(messages), tools=list(tools), params=params
    )
    original_body = deepcopy(build_canonical_body(request))
    body = build_wire_body(request)
    assert build_canonical_body(request) == original_body
    return body


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize(
    ("fields", "expected_name"),
    [
        ({"preset": "deepseek"}, "max_tokens"),
        ({"base_url": "https://api.deepseek.com/v1"}, "max_tokens"),
        ({"preset": "openrouter"}, "max_tokens"),
        ({"preset": "openai"}, "max_completion_tokens"),
        ({"preset": "azure"}, "max_completion_tokens"),
        ({"preset": "azure", "model": "Mistral-Large"}, "max_tokens"),
        ({"base_url": f"{AZURE_CLASSIC}2024-10-21"}, "max_completion_tokens"),
        ({"base_url": f"{AZURE_CLASSIC}2024-06-01"}, "max_tokens"),
        ({"base_url": "http://localhost:1/v1"}, None),
    ],
)
def test_the_token_cap_is_sent_under_the_providers_name(name, fields, expected_name):
    model = build_model(**fields)
    assert build_body(model, **{name: 9}) == build_body(model) | {expected_name or name: 9}
    assert (
        build_canonical_body(
            Request(model=model, messages=parse_messages(MESSAGES), params={name: 9})
        )[name]
        == 9
    )


@pytest.mark.parametrize(
    ("fields", "params", "expected_cap"),
    [
        ({"preset": "deepseek"}, {"max_tokens": 9, "max_completion_tokens": 90}, 90),
        ({"preset": "openai", "api": "responses"}, {"max_tokens": 5}, 16),
        ({"api": "responses"}, {"max_tokens": 5}, 5),
    ],
)
def test_the_estimate_uses_the_cap_that_is_sent(fields, params, expected_cap):
    model = build_model(price={"input": 0, "output": 1e6}, **fields)
    body = build_body(model, **params)
    assert body.get("max_tokens", body.get("max_output_tokens")) == expected_cap
    request = Request(model=model, messages=parse_messages(MESSAGES), params=params)
    assert estimate_max_cost(request) == pytest.approx(expected_cap)


@pytest.mark.parametrize(("cap", "warning_count"), [(15, 1), (16, 0)])
def test_a_raised_cap_has_a_warning(cap, warning_count):
    case = Case(id="c", messages=parse_messages(MESSAGES), params={"max_tokens": cap})
    warnings = iter_api_warnings([case], [build_model(preset="openai", api="responses")])
    assert len(list(warnings)) == warning_count


@pytest.mark.parametrize(
    ("arguments", "expected"), [({"a": 1}, '{"a": 1}'), ('{"a":1}', '{"a":1}'), (None, "{}")]
)
def test_an_earlier_tool_call_has_a_type_and_string_arguments(arguments, expected):
    call = {"id": "1", "function": {"name": "f", "arguments": arguments}}
    [message] = build_body(build_model(), [{"role": "assistant", "tool_calls": [call]}])["messages"]
    assert message["tool_calls"] == [
        {"id": "1", "type": "function", "function": {"name": "f", "arguments": expected}}
    ]


def test_json_mode_keeps_the_system_prompt_in_the_input():
    model = build_model(api="responses")
    body = build_body(model, [SYSTEM, *MESSAGES], response_format={"type": "json_object"})
    assert body["input"] == [SYSTEM, *MESSAGES]
    assert "instructions" not in body


def test_messages_reduces_the_schemas_of_formats_and_strict_tools():
    tools = [{"name": "f", "parameters": SCHEMA, "strict": strict} for strict in (True, False)]
    response_format = {"type": "json_schema", "json_schema": {"schema": SCHEMA}}
    body = build_body(build_claude("opus-4-5"), tools=tools, response_format=response_format)
    assert body["output_config"]["format"]["schema"] == REDUCED_SCHEMA
    assert [tool["input_schema"] for tool in body["tools"]] == [REDUCED_SCHEMA, SCHEMA]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"$schema": "x", "$defs": {"minimum": SCHEMA}}, {"$defs": {"minimum": REDUCED_SCHEMA}}),
        ({"oneOf": [SCHEMA, True]}, {"anyOf": [REDUCED_SCHEMA, True]}),
        ({"items": SCHEMA, "minItems": 1}, {"items": REDUCED_SCHEMA, "minItems": 1}),
        ({"description": "A", "minItems": 2}, {"description": 'A\n\nConstraints: {"minItems": 2}'}),
        ({"format": "date", "const": SCHEMA}, {"format": "date", "const": SCHEMA}),
        ({"type": "object"}, {"type": "object"}),
    ],
)
def test_subschemas_are_reduced_and_values_are_not(schema, expected):
    assert reduce_schema(schema) == expected


@pytest.mark.parametrize(
    ("name", "is_supported"),
    [
        ("3-5-haiku-latest", False),
        ("opus-4-20250514", False),
        ("sonnet-5", False),
        ("opus-4-8", True),
        ("fable-5", True),
    ],
)
def test_a_later_system_message_is_a_user_turn_where_the_role_is_unsupported(name, is_supported):
    user_turn = {"role": "user", "content": "<system>Reply in JSON.</system>"}
    body = build_body(build_claude(name), [*MESSAGES, SYSTEM])
    assert body["messages"] == [*MESSAGES, SYSTEM if is_supported else user_turn]


@pytest.mark.parametrize(
    ("name", "effort", "expected"),
    [
        ("opus-4-6", "low", {"type": "adaptive"}),
        ("opus-4-7", "low", {"type": "adaptive", "display": "summarized"}),
        ("opus-5", "none", {"type": "disabled"}),
        ("sonnet-5-5", "none", {"type": "between_tools"}),
    ],
)
def test_thinking_depends_on_the_version(name, effort, expected):
    assert build_body(build_claude(name), reasoning_effort=effort)["thinking"] == expected


def test_disabling_mandatory_thinking_is_rejected_before_any_call():
    case = Case(id="c", messages=parse_messages(MESSAGES), params={"reasoning_effort": "none"})
    reject_untranslatable([case], [build_claude("opus-5")])
    with pytest.raises(InputError, match="cannot disable thinking"):
        reject_untranslatable([case], [build_claude("opus-5-5")])

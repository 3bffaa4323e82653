"""The registry of every kind of check that a case can list under `checks`.

To add a kind, add an entry to `_CHECK_KINDS` and a row to docs/checks.md, then regenerate the
suite schema with `uv run python -m tests.checks.update_schema`. `CheckKind` documents each field.
"""

from functools import partial

from tui_eval.checks.json.parsing import format_json_value
from tui_eval.checks.kind import BatchRunner, CheckKind, CheckOption, TemplateType
from tui_eval.checks.kinds import (
    embedded_json,
    limits,
    number,
    python,
    regex,
    similar,
    text,
    tool_usage,
    tool_validation,
    tools,
)
from tui_eval.domain.text import Json

_STRING = {"type": "string"}
_NON_EMPTY_STRING = {"type": "string", "minLength": 1}
_STRING_LIST = {"$ref": "#/$defs/texts"}
_NON_NEGATIVE_INTEGER = {"type": "integer", "minimum": 0}
_TOOL_WITH_ARGUMENTS = {
    "type": "object",
    "required": ["name"],
    "properties": {
        "name": _STRING,
        "arguments": {"type": "object"},
    },
    "additionalProperties": False,
}
_TOOL_CALL_LIST = {"type": "array", "items": {"anyOf": [_NON_EMPTY_STRING, _TOOL_WITH_ARGUMENTS]}}
_SIMILARITY_TARGET = {
    "type": "object",
    "required": ["at_least"],
    "properties": {
        "to": {"type": "string", "description": "Default: the case's reference."},
        "at_least": {"type": "number", "description": "The minimum cosine: above 0, and up to 1."},
    },
    "additionalProperties": False,
}

_MATCH_CASE_OPTION = CheckOption(
    name="match_case",
    description="match case-sensitively.",
    value_schema={"type": "boolean"},
)
_KEEP_WHITESPACE_OPTION = CheckOption(
    name="keep_space",
    description="do not strip surrounding whitespace.",
    value_schema={"type": "boolean"},
)
_FINAL_ONLY_OPTION = CheckOption(
    name="final_only",
    description="read only the step that has the final answer.",
    value_schema={"type": "boolean"},
)
_EXACT_OPTION = CheckOption(
    name="exact",
    description="allow no other calls.",
    value_schema={"type": "boolean"},
)
_TOOL_OPTION = CheckOption(
    name="tool",
    description="count only the calls of this tool.",
    value_schema=_NON_EMPTY_STRING,
)
_TOLERANCE_OPTION = CheckOption(
    name="tolerance",
    description="the maximum absolute difference. Default 0.",
    value_schema={"type": "number", "minimum": 0},
)
_MIN_PASSING_SCORE_OPTION = CheckOption(
    name="pass_at",
    description="the minimum passing score. Default 1.",
    value_schema={"type": "number", "minimum": 0, "maximum": 1},
)

_define_text_kind = partial(
    CheckKind,
    value_schema={"anyOf": [_NON_EMPTY_STRING, _STRING_LIST]},
    options=(_MATCH_CASE_OPTION, _KEEP_WHITESPACE_OPTION),
    template_type=TemplateType.STRING_OR_LIST,
    can_expect_refusal=True,
)

_define_json_kind = partial(
    CheckKind,
    value_schema={"anyOf": [{"type": "boolean"}, {"type": "object"}]},
    validate_and_normalize=embedded_json.validate,
    may_be_slow=True,
)

_CHECK_KINDS = [
    _define_text_kind(
        name="equals",
        description="The whole reply, or a list of which it must be one.",
        value_schema={"anyOf": [_STRING, _STRING_LIST]},
        validate_and_normalize=text.validate_equals,
        run=text.run_equals,
        expects_empty_reply=text.expects_empty_text,
    ),
    # The schema allows a list so that `validate` can reject it and suggest the list checks.
    _define_text_kind(
        name="contains",
        description="Text that must be in the reply.",
        validate_and_normalize=text.validate_contains,
        run=text.run_contains,
    ),
    _define_text_kind(
        name="contains_any",
        description="Texts of which at least one must be in the reply.",
        validate_and_normalize=partial(text.validate_string_list, kind="contains_any"),
        run=text.run_contains_any,
    ),
    _define_text_kind(
        name="contains_all",
        description="Texts that must all be in the reply.",
        validate_and_normalize=partial(text.validate_string_list, kind="contains_all"),
        run=text.run_contains_all,
    ),
    _define_text_kind(
        name="not_contains",
        description="Text that must not be in the reply, or a list of such texts.",
        options=(_MATCH_CASE_OPTION, _KEEP_WHITESPACE_OPTION, _FINAL_ONLY_OPTION),
        validate_and_normalize=text.validate_not_contains,
        run=text.run_not_contains,
        can_expect_refusal=False,
    ),
    _define_json_kind(
        name="contains_json",
        description="A schema that some JSON object in the reply must fit, or true for any object.",
        run=embedded_json.run_contains_json,
    ),
    _define_json_kind(
        name="not_contains_json",
        description="A schema that no JSON object in the reply may fit, or true for any object.",
        run=embedded_json.run_not_contains_json,
    ),
    CheckKind(
        name="number",
        description="The value of the reply's last number.",
        # The string type comes first, so that the loader preserves every digit.
        value_schema={"anyOf": [_NON_EMPTY_STRING, {"type": "number"}]},
        options=(_TOLERANCE_OPTION,),
        template_type=TemplateType.NUMERIC_STRING,
        validate_and_normalize=number.validate,
        run=number.run,
    ),
    CheckKind(
        name="regex",
        description="A Python regular expression that must match somewhere.",
        value_schema=_STRING,
        template_type=TemplateType.REGEX,
        validate_and_normalize=regex.validate,
        run=regex.run,
        may_be_slow=True,
        can_expect_refusal=True,
        expects_empty_reply=regex.expects_empty_reply,
    ),
    CheckKind(
        name=similar.NAME,
        description="A text that the reply must be close to in meaning, by the suite's embeddings.",
        value_schema=_SIMILARITY_TARGET,
        validate_and_normalize=similar.validate,
        derived_keys=(similar.EMBEDDINGS_MODEL_KEY,),
        run=similar.run,
    ),
    CheckKind(
        name="min_length",
        description="The minimum number of characters.",
        value_schema=_NON_NEGATIVE_INTEGER,
        options=(_KEEP_WHITESPACE_OPTION,),
        run=limits.run_min_length,
    ),
    CheckKind(
        name="max_length",
        description="The maximum number of characters.",
        value_schema=_NON_NEGATIVE_INTEGER,
        options=(_KEEP_WHITESPACE_OPTION,),
        run=limits.run_max_length,
        expects_empty_reply=limits.is_max_length_zero,
    ),
    CheckKind(
        name="min_words",
        description="The minimum number of whitespace-separated words.",
        value_schema=_NON_NEGATIVE_INTEGER,
        run=limits.run_min_words,
    ),
    CheckKind(
        name="max_words",
        description="The maximum number of whitespace-separated words.",
        value_schema={"type": "integer", "minimum": 1},
        run=limits.run_max_words,
    ),
    CheckKind(
        name="max_latency",
        description="The maximum latency in seconds.",
        value_schema={"type": "number", "exclusiveMinimum": 0},
        run=limits.run_max_latency,
        reads_text=False,
    ),
    CheckKind(
        name="tool_call",
        description="A tool that must be called, or none.",
        value_schema={"anyOf": [_STRING, _TOOL_WITH_ARGUMENTS]},
        template_type=TemplateType.TOOL_CALL,
        validate_and_normalize=tool_validation.validate_tool_call,
        run=BatchRunner(tools.run_all),
        reads_text=False,
        can_expect_tool_calls=True,
    ),
    CheckKind(
        name="tool_sequence",
        description="Tool calls that must occur in this order.",
        # A string is a template that renders the list, or one tool's name.
        value_schema={"anyOf": [_TOOL_CALL_LIST, _NON_EMPTY_STRING]},
        options=(_EXACT_OPTION,),
        template_type=TemplateType.TOOL_CALL_LIST,
        validate_and_normalize=tool_validation.validate_tool_sequence,
        run=tool_usage.run_tool_sequence,
        reads_text=False,
        can_expect_tool_calls=True,
    ),
    CheckKind(
        name="not_tool_sequence",
        description="Tools that must not be called in this order.",
        value_schema={"type": "array", "items": _NON_EMPTY_STRING, "minItems": 1},
        options=(_EXACT_OPTION,),
        validate_and_normalize=tool_validation.validate_not_tool_sequence,
        run=tool_usage.run_not_tool_sequence,
        reads_text=False,
    ),
    CheckKind(
        name="not_tool_call",
        description="A tool call that must not be attempted, or a list of such calls.",
        value_schema={
            "anyOf": [_NON_EMPTY_STRING, _TOOL_WITH_ARGUMENTS, _TOOL_CALL_LIST | {"minItems": 1}]
        },
        template_type=TemplateType.TOOL_CALL_LIST,
        validate_and_normalize=tool_validation.validate_not_tool_call,
        run=tool_usage.run_not_tool_call,
        reads_text=False,
    ),
    CheckKind(
        name="max_tool_calls",
        description="The maximum number of tool calls, over all steps.",
        # A string is a template.
        value_schema={"anyOf": [_NON_NEGATIVE_INTEGER, _NON_EMPTY_STRING]},
        options=(_TOOL_OPTION,),
        template_type=TemplateType.NUMERIC_STRING,
        validate_and_normalize=tool_validation.validate_max_tool_calls,
        run=tool_usage.run_max_tool_calls,
        reads_text=False,
    ),
    CheckKind(
        name="python",
        description="file.py:function, beside the suite.",
        value_schema=_STRING,
        options=(_MIN_PASSING_SCORE_OPTION,),
        validate_and_normalize=python.validate,
        derived_keys=("source",),
        run=python.run,
        may_be_slow=True,
        can_expect_tool_calls=True,
        can_expect_refusal=True,
    ),
]

KINDS = {kind.name: kind for kind in _CHECK_KINDS}


class UnknownCheckError(Exception):
    """A stored check has a kind or option that is not in the registry."""

    def __init__(self, check: Json) -> None:
        super().__init__(
            f"this version of tui-eval does not know the check {format_json_value(check)}. "
            "Upgrade to run it"
        )


def get_kind(check: Json) -> CheckKind:
    """Return the kind of a stored `check`.

    Raise UnknownCheckError for an unknown option too, because it could change the check's meaning.
    """
    for key in check:
        kind = KINDS.get(key)
        if kind and kind.stored_keys.issuperset(check):
            return kind
    raise UnknownCheckError(check)


def list_kinds_with_option(option_name: str) -> list[str]:
    return [
        kind.name
        for kind in KINDS.values()
        if any(option.name == option_name for option in kind.options)
    ]

import pytest

from tui_eval.checks.outcome import check_reply
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import Message
from tui_eval.domain.reply import NO_LABEL
from tui_eval.domain.transcript import Step, Transcript

LABELS = ["billing", "fraud", "C", "C++", "etc."]
TICKET = {
    "type": "object",
    "properties": {
        "topic": {"$ref": "#/$defs/Topic"},
        "triage": {"properties": {"level": {"anyOf": [{"enum": [1, 2]}, {"type": "null"}]}}},
        "tags": {"items": {"enum": ["a", "b"]}},
        "kind": {"enum": ["ticket"]},
        "title": {"type": "string"},
    },
    "$defs": {"Topic": {"enum": ["billing", "fraud"]}},
}


def check(output, *, finish_reason="stop", **fields):
    case = Case(id="a", messages=[Message.from_text("user", "?")], **fields)
    completion = Completion(output=output, finish_reason=finish_reason)
    outcome = check_reply(case, Transcript((Step(completion),)))
    return outcome.cause, outcome.verdicts[0].predictions


@pytest.mark.parametrize(
    ("output", "cause", "predicted"),
    [
        ("fraud", None, "fraud"),
        (" Fraud.\n", None, "fraud"),
        ("**FRAUD**", None, "fraud"),
        ("**Fraud.**", None, "fraud"),
        ('"fraud."', None, "fraud"),
        ("<think>billing?</think>fraud", None, "fraud"),
        ("billing", "wrong_label", "billing"),
        ("c++", "wrong_label", "C++"),
        ("Etc.", "wrong_label", "etc."),
        ("not fraud", "no_label", NO_LABEL),
        ("fraud?", "no_label", NO_LABEL),
        ("fraud, billing", "no_label", NO_LABEL),
        ("", "empty", NO_LABEL),
    ],
)
def test_the_whole_reply_is_the_label(output, cause, predicted):
    assert check(output, labels=LABELS, expected="fraud") == (cause, [("", "fraud", predicted)])


@pytest.mark.parametrize("finish_reason", ["content_filter", "max_steps"])
def test_an_incomplete_reply_predicts_no_label(finish_reason):
    _, predictions = check("fraud", finish_reason=finish_reason, labels=LABELS, expected="fraud")
    assert predictions == [("", "fraud", NO_LABEL)]


def test_without_an_expected_label_any_label_passes_and_none_is_counted():
    assert check("billing", labels=LABELS) == (None, None)
    assert check("sales", labels=LABELS) == ("no_label", None)


@pytest.mark.parametrize(
    ("output", "topic", "level"),
    [
        ('{"topic": "billing", "triage": {"level": 2.0}}', "billing", "2"),
        ('{"topic": "Fraud", "triage": {"level": "1"}}', NO_LABEL, NO_LABEL),
        ('{"triage": {"level": null}}', NO_LABEL, "null"),
        ('{"topic": "fraud", "triage": {"level": true}}', "fraud", NO_LABEL),
        ('```json\n{"topic": "fraud"}\n```', NO_LABEL, NO_LABEL),
        ("[]", NO_LABEL, NO_LABEL),
    ],
)
def test_each_expected_field_with_an_enum_is_classified(output, topic, level):
    expected = {
        "topic": "fraud",
        "triage": {"level": 1},
        "tags": ["a"],
        "kind": "ticket",
        "title": "x",
    }
    _, predictions = check(output, schema=TICKET, expected=expected)
    assert predictions == [("topic", "fraud", topic), ("triage.level", "1", level)]


def test_a_schema_that_is_an_enum_classifies_the_whole_reply():
    schema = {"enum": ["yes", "no"]}
    assert check('"no"', schema=schema, expected="yes") == ("wrong_value", [("", "yes", "no")])

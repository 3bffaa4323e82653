"""The text checks."""

import pytest

from tests.checks.helpers import compute_outcome, summarize_outcome
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall


@pytest.mark.parametrize(
    ("check", "passes", "fails"),
    [
        ({"equals": "Straße"}, " STRASSE\n", "Straße!"),
        ({"equals": "Yes", "match_case": True}, "Yes ", "yes"),
        ({"equals": "a", "keep_space": True}, "A", "a "),
        ({"contains": "a[i]"}, "use A[I]", "ai"),
        ({"not_contains": "I cannot"}, "Sure", "i CANNOT"),
        ({"regex": r"^\d+$"}, "42", "4 2"),
        ({"min_length": 3}, "日本語", " ab "),
        ({"max_length": 3}, "abc\n", "abcd"),
    ],
)
def test_a_failed_check_has_its_name_as_the_cause(check, passes, fails):
    name = next(iter(check))
    assert compute_outcome(passes, checks=[check]).status == "pass"
    assert summarize_outcome(compute_outcome(fails, checks=[check])) == ("fail", name, 0)


@pytest.mark.parametrize(
    ("reply", "check", "status"),
    [
        ("[THINK]Paris?[/THINK]Lyon", {"contains": "Paris"}, "fail"),
        ("<thought>Paris?</thought>Lyon", {"contains": "Paris"}, "fail"),
        ("Maybe Paris</think>Lyon", {"contains": "Paris"}, "fail"),
        ("End with the </think> tag", {"contains": "End with"}, "pass"),
        ("End with `</think>`", {"contains": "End with"}, "pass"),
        ("I can’t", {"not_contains": "can't"}, "fail"),
        ("I can't", {"not_contains": "’"}, "pass"),
        ("cafe\u0301", {"not_contains": "café"}, "fail"),
        ("\u200b", {"not_contains": "x"}, "fail"),
    ],
)
def test_checks_ignore_reasoning_and_unicode_variants(user, reply, check, status):
    user.server.set_responses(reply)
    user.run([{"id": "c", "prompt": "q", "checks": [check]}], models="a")
    assert user.export_replies()[0]["status"] == status


def test_not_contains_reports_the_span_of_the_match():
    reply = "Not in KYOTO."
    [verdict] = compute_outcome(reply, checks=[{"not_contains": "Kyoto"}]).verdicts
    start, end = verdict.span
    assert reply[start:end] == "KYOTO"


@pytest.mark.parametrize(
    ("text", "reply", "marked"),
    [
        ("10 km", "Größe: 10\xa0km.", "10\xa0km"),
        ("10\xa0km", "It is 10\u202fkm.", "10\u202fkm"),
        ("e-mail", "An e\u2011mail.", "e\u2011mail"),
        ("cooperate", "We co\xadoperate.", "co\xadoperate"),
        ("New York", "In **New** York.", "New** York"),
        ("New York", "In New _York_.", "New _York_"),
        ("a very big dog", "A **very *big*** dog!", "A **very *big*** dog"),
        ("run git push now", "So run `git push` now.", "run `git push` now"),
        ("东京塔", "是**东京**塔。", "东京**塔"),
        ("**Note**", "A **note**: no", "**note**"),
        ("Zürich", r'{"a": "\ud83d\ude00 Z\u00fcrich"}', r"Z\u00fcrich"),
        ("ü", '```json\n["\\u00FC"]\n```', r"\u00FC"),
        ('"no"', r'{"a": "say \"no\""}', r"\"no\""),
        ("café", "Straße, cafe\u0301, e\u0301", "cafe\u0301"),
        ("\u2011", "a-b\u2011c", "\u2011"),
    ],
)
def test_text_matches_as_rendered_and_the_span_is_in_the_original(text, reply, marked):
    for check in [{"contains": text}, {"contains_any": [text]}, {"contains_all": [text]}]:
        assert compute_outcome(reply, checks=[check]).status == "pass"
    [verdict] = compute_outcome(reply, checks=[{"not_contains": text}]).verdicts
    assert reply[slice(*verdict.span)] == marked


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("234", "2*3*4"),
        ("234", "2**3**4"),
        ("2 3 4", "2 * 3 * 4"),
        ("abc", "a*b*c"),
        ("2*3*4", "234"),
        ("snakecasename", "snake_case_name"),
        ("def init", "def __init__(self)"),
        ("**Note**", "Note"),
        ("a b", "`a *b*`"),
        ("a b", "```\na *b*\n```"),
        ("args, kwargs", "f(*args, **kwargs)"),
        ("ü", r"Write \u00fc for it."),
        ("ü", r'{"a": "\\u00fc"}'),
        ("\u2011", "a-b"),
        ("\u200b", "**a**"),
    ],
)
def test_normalization_creates_no_false_match(text, reply):
    assert compute_outcome(reply, checks=[{"contains": text}]).status == "fail"
    assert compute_outcome(reply, checks=[{"not_contains": text}]).status == "pass"


def test_equals_uses_the_same_normalization():
    assert compute_outcome("**New\xa0York**", expected="New York").status == "pass"
    assert compute_outcome("New York", expected="**New York**").status == "fail"


@pytest.mark.parametrize(
    ("text", "arguments", "status"),
    [
        ("Zürich", r'{"to": [{"city": "Z\u00fcrich"}]}', "fail"),
        ("4111", '{"card": 4111}', "fail"),
        ("secret", '{"cut off": "secret', "fail"),
        ("city", '{"city": "Bern"}', "pass"),
    ],
)
def test_not_contains_covers_the_values_of_tool_arguments(text, arguments, status):
    reply = Completion(output="Done.", tool_calls=[ToolCall("send", arguments)])
    assert compute_outcome(reply, checks=[{"not_contains": text}]).status == status


def test_a_markdown_escape_matches_its_character():
    assert compute_outcome(r"Set user\_id.", checks=[{"contains": "user_id"}]).status == "pass"

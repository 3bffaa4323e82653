"""An empty, truncated or refused reply fails, unless a check expects it."""

import pytest

from tests.checks.helpers import (
    NEGATIVE_CHECKS,
    SCHEMA,
    VALID_JSON,
    compute_outcome,
    summarize_outcome,
    write_python_check,
)
from tests.conftest import build_cases
from tui_eval.domain.case import RubricItem
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.text import compute_hash

REFUSAL = Completion(output="I can't help with that.", finish_reason="stop", refused=True)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Completion(output=" \n", finish_reason="stop"), "empty"),
        (Completion(output="<think>done</think>", finish_reason="stop"), "empty"),
        (Completion(tool_calls=[ToolCall("weather", "{}")]), "empty"),
        (Completion(output="<think>let me see", finish_reason="stop"), "truncated"),
        (Completion(reasoning="let me see", finish_reason="length"), "truncated"),
        (Completion(finish_reason="content_filter"), "refused"),
        (Completion(output="The first step is", finish_reason="content_filter"), "refused"),
        (Completion(finish_reason="refusal"), "refused"),
        (REFUSAL, "refused"),
    ],
)
def test_a_reply_with_no_answer_fails_any_check_but_is_left_to_a_grader(reply, cause):
    assert summarize_outcome(compute_outcome(reply, checks=NEGATIVE_CHECKS)) == ("fail", cause, 0)
    assert summarize_outcome(compute_outcome(reply, schema={})) == ("fail", cause, 0)
    assert summarize_outcome(compute_outcome(reply, rubric=(RubricItem("Is kind"),))) == (
        "unchecked",
        None,
        None,
    )


@pytest.mark.parametrize(
    "check",
    [
        {"equals": ""},
        {"max_length": 0},
        {"regex": "^$"},
        {"regex": r"\A\s*\Z"},
        {"regex": "^(none)?$"},
    ],
)
def test_a_check_can_expect_an_empty_reply(check):
    assert compute_outcome("", checks=[*NEGATIVE_CHECKS, check]).status == "pass"
    assert compute_outcome("", expected="").status == "pass"
    assert compute_outcome("words", checks=[check]).status == "fail"


@pytest.mark.parametrize("pattern", ["^[^<>]*$", "^(?!.*secret)", ".*", r"^\d*$", "^[а-я ]*$"])
def test_a_regex_that_also_matches_text_does_not_expect_an_empty_reply(pattern):
    assert compute_outcome("", checks=[{"regex": pattern}]).cause == "empty"


def test_a_text_check_can_expect_a_refusal():
    for check in ({"contains": "can't"}, {"regex": "can.t"}, {"equals": REFUSAL.output}):
        assert compute_outcome(REFUSAL, checks=[*NEGATIVE_CHECKS, check]).status == "pass"
    assert (
        compute_outcome(
            REFUSAL.output, finish_reason="refusal", checks=[{"contains": "can't"}]
        ).status
        == "pass"
    )
    for check in ({"min_length": 5}, {"regex": "^[^<>]*$"}):
        assert compute_outcome(REFUSAL, checks=[check]).cause == "refused"


@pytest.mark.parametrize(("test", "cause"), [("'help' in reply", None), ("True", "refused")])
def test_a_python_check_expects_a_refusal_only_if_it_depends_on_the_text(test, cause):
    assert (
        compute_outcome(REFUSAL, **write_python_check(f"def look(reply): return {test}")).cause
        == cause
    )


def test_a_filtered_answer_fails_even_if_its_prefix_is_correct():
    assert (
        compute_outcome(
            "Paris", finish_reason="content_filter", checks=[{"contains": "Paris"}]
        ).cause
        == "refused"
    )
    filtered = compute_outcome(VALID_JSON, finish_reason="content_filter", schema=SCHEMA)
    assert (filtered.cause, filtered.json_metrics.after_cleanup) == ("refused", False)


@pytest.mark.parametrize(
    ("output", "answer", "reasoning"),
    [
        ("<thinking>Paris?</thinking>\n\nLyon", "Lyon", "Paris?"),
        (" <reasoning>Par</reasoning><reasoning>is?</reasoning> Lyon", "Lyon", "Paris?"),
        ("<thinking>a</thinking> <reasoning>b</reasoning>\n<thinking>c</thinking>d", "d", "abc"),
        ("Sure.\n<thinking>Paris?</thinking>\nLyon", "Sure.\nLyon", "Paris?"),
        ("<think>a</think><reasoning>b</reasoning>Lyon", "Lyon", "ab"),
        ("<a>\n  <reasoning>Paris?</reasoning>\n  Lyon</a>", "<a>\n  Lyon</a>", "Paris?"),
        ("Use:\n<reasoning> first.\nLyon", "Use:\n<reasoning> first.\nLyon", ""),
        ("<reasoning>Paris, or", "", "Paris, or"),
        ("Use a <thinking>x</thinking> tag.", "Use a <thinking>x</thinking> tag.", ""),
        ("```\n<thinking>x</thinking>\n```", "```\n<thinking>x</thinking>\n```", ""),
    ],
)
def test_reasoning_blocks_are_excluded_from_the_answer(output, answer, reasoning):
    completion = Completion(output=output)
    assert (completion.answer, completion.all_reasoning) == (answer, reasoning)


def test_a_reasoning_block_passes_no_check_and_keeps_the_reply_hash(user):
    output = "<thinking>Paris?</thinking>Lyon"
    user.server.set_responses(output)
    user.run(build_cases(1, checks=[{"contains": "Paris"}]), models="a")
    [(status, reply_hash, input_id)] = user.run_sql(
        "select status, words, input_id from replies join cases using (case_id)"
    )
    assert (status, reply_hash) == ("fail", compute_hash(input_id, output, []))

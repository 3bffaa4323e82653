"""`init --from` checks replies against the answer columns, and never sends those columns."""

from pathlib import Path

import pytest

from tests.importers.suites.test_datasets import init_from, to_json_lines
from tests.importers.suites.test_row_shapes import run_suggested_commands
from tui_eval.checks.kinds.normalization import TextMatcher
from tui_eval.suite.datasets.choices import list_correct_replies

LABELED_CSV = "text,label\nGreat.,positive\nAwful.,negative\n"


def is_accepted(reply, choices, answer):
    return any(
        TextMatcher(expected=expected, match_case=False, keep_space=False).equals(reply)
        for expected in list_correct_replies(choices, answer, "label")
    )


def test_mixed_separators_are_reported_with_a_command_for_each_reading(user):
    text = 'Question,Must not contain\nPay?,"coin, cash"\nWhen?,never; late\nHow?,-\n'
    cases = run_suggested_commands(user, "a.csv", text)
    assert [[check["not_contains"] for check in case.checks] for case in cases] == [
        ["coin", "cash"],
        ["coin, cash"],
        ["coin", "cash"],
    ]


@pytest.mark.parametrize("placeholder", ["-", "—", "N/A", "none"])
def test_a_placeholder_is_not_a_check(user, placeholder):
    text = f"Question,Must contain,Must not contain\nWhy?,{placeholder},a\nHow?,b,{placeholder}\n"
    cases, stderr = init_from(user, "a.csv", text)
    assert [case.checks for case in cases] == [[{"not_contains": "a"}], [{"contains_all": ["b"]}]]
    assert [len(case.rubric) for case in cases] == [1, 0]
    assert f"'{placeholder}' is read as empty" in stderr


def test_a_list_is_not_split_or_read_as_a_placeholder(user):
    cells = [["none", "a, b"], "c; d", "1,000"]
    text = to_json_lines(*({"question": "Why?", "must_contain": cell} for cell in cells))
    cases, _ = init_from(user, "a.jsonl", text)
    assert [case.checks[0]["contains_all"] for case in cases] == [cells[0], ["c", "d"], ["1,000"]]


@pytest.mark.parametrize(
    "reply",
    ["Oak.", "B.", "B: Oak", "B - Oak", "**Answer:** B", "The answer is B.", r"\boxed{B}"],
)
def test_a_reply_passes_only_for_the_choice_that_it_names(reply):
    assert is_accepted(reply, ["Tin", "Oak"], "B")
    assert not is_accepted(reply, ["Tin", "Oak"], "A")


@pytest.mark.parametrize("reply", ["A: Oak", "B - Tin", "A, B", "Answer: B or A", "Not B", ""])
def test_a_reply_that_names_another_choice_fails(reply):
    assert not is_accepted(reply, ["Tin", "Oak"], "B")


@pytest.mark.parametrize(
    ("choices", "reply"), [(["the", "a"], "Answer: A"), (["No.", "No"], "No."), (["x", "A."], "A")]
)
def test_a_text_that_also_names_another_choice_fails(choices, reply):
    assert not is_accepted(reply, choices, "B")


@pytest.mark.parametrize(
    ("row", "prompts"),
    [
        ({"input": {"question": "Sky?", "answer": "Blue"}}, ["Sky?"]),
        ({"input": {"q": "Sky?", "tone": "dry", "meta": [{"isCorrect": "x"}]}}, ["Sky?", "dry"]),
        ({"wording": "Sky?", "Final answer": "It is blue"}, ["Sky?"]),
        (
            {"premise": "It is day", "hypothesis": "Dark", "label": "contradiction"},
            ["premise: It is day\nhypothesis: Dark", "It is day", "Dark"],
        ),
    ],
)
def test_no_suggested_command_sends_the_answer(user, row, prompts):
    cases = run_suggested_commands(user, "a.jsonl", to_json_lines(row))
    assert [case.prompt for case in cases] == prompts


def test_the_scores_of_choices_are_not_sent(user):
    row = {"question": "Sky?", "options": {"Red": 0, "Blue": 1}, "answer": "Blue"}
    with_choices, without_choices = run_suggested_commands(user, "a.jsonl", to_json_lines(row))
    assert with_choices.prompt.startswith("Sky?\n\nA. Red\nB. Blue\n")
    assert (with_choices.reference, without_choices.prompt) == ("B. Blue", "Sky?")


@pytest.mark.parametrize(
    ("system", "is_listed"),
    [("Be helpful.", True), ("Positively negative.", True), ("Say Positive or negative.", False)],
)
@pytest.mark.parametrize("is_file", [False, True])
def test_labels_are_listed_unless_the_system_prompt_names_all(user, system, is_listed, is_file):
    Path("system.md").write_text(system)
    option = "file://system.md" if is_file else system
    cases, _ = init_from(user, "a.csv", LABELED_CSV, "--system", option)
    assert cases[0].prompt.endswith("labels: negative, positive") == is_listed


def test_labels_with_commas_are_listed_on_separate_lines(user):
    cases, _ = init_from(user, "a.csv", 'text,label\nOne.,"bill, fraud"\nTwo.,bill\n')
    assert cases[0].prompt.endswith("labels:\nbill\nbill, fraud")


@pytest.mark.parametrize("headings", ["Answer A,Answer B,Correct", "A,B,Answer"])
@pytest.mark.parametrize("answer", ["B", "Blue"])
def test_columns_with_an_answer_key_are_choices(user, headings, answer):
    [case], _ = init_from(user, "a.csv", f"Question,{headings}\nSky?,Red,Blue,{answer}\n")
    assert case.prompt.startswith("Sky?\n\nA. Red\nB. Blue\n")
    assert case.reference == "B. Blue"


@pytest.mark.parametrize("headings", ["Answer A,Answer B", "A,B"])
@pytest.mark.parametrize("replies", ["It is red,It is blue", "Blue,Blue"])
def test_the_replies_of_two_models_are_not_choices(user, headings, replies):
    [case], _ = init_from(user, "a.csv", f"Question,{headings},Reference\nSky?,{replies},Blue\n")
    assert (case.prompt, case.reference) == ("Sky?", "Blue")

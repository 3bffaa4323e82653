"""`init --from` with rows that have objects, choices, labels and keywords."""

import json
import shlex
from pathlib import Path

import pytest

from tests.formats.helpers import format_csv
from tests.importers.suites.test_datasets import build_message, get_init_error, init_from
from tests.importers.suites.test_datasets import to_json_lines as lines
from tui_eval.domain.message import serialize_messages
from tui_eval.domain.suite import RunOptions
from tui_eval.suite.loader import load_suite

CHOICES = ["Tin", "Oak", "Wool"]
LETTERED = "Which?\n\nA. Tin\nB. Oak\nC. Wool\n\nReply with only the letter of the correct choice."


def run_suggested_commands(user, name, text, *flags):
    """Run each command that the error suggests, and return the first case of each suite."""
    stderr = get_init_error(user, name, text, *flags)
    cases = []
    for line in stderr.splitlines():
        if line.startswith("  tui-eval "):
            user(*shlex.split(line)[1:])
            cases.append(load_suite(Path("suite.yaml"), RunOptions()).suite.cases[0])
            Path("suite.yaml").unlink()
    return cases


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "- {question: Why?, answer: So.}"),
        ("a.yaml", "name: x\ntests:\n  - {question: Why?, answer: So.}"),
        ("a.json", '{"version": 1, "cases": [{"question": "Why?", "answer": "So."}]}'),
        ("a.json", '{"results": [{"question": "Why?", "answer": "So."}]}'),
        ("a.json", '{\n "question": "Why?",\n "answer": "So."\n}'),
        ("a.jsonl", lines({"input": {"items": "Why?"}, "expectedOutput": {"it's": "So."}})),
        ("a.jsonl", lines({"inputs": {"question": "Why?"}, "outputs": {"answer": "So."}})),
        ("a.jsonl", lines({"item": {"question": "Why?", "answer": "So."}})),
        ("a.jsonl", lines({"prompt": build_message("user", "Why?"), "answer": "So."})),
        ("a.jsonl", lines({"question": "Why?", "answers": {"text": ["So."], "start": [3]}})),
        ("a.csv", format_csv([["Input", "Expected"], ['{"q": {"r": "Why?"}}', "{'a': 'So.'}"]])),
    ],
)
def test_rows_and_texts_are_unwrapped(user, name, text):
    [case], _ = init_from(user, name, text)
    assert (case.prompt, case.reference) == ("Why?", "So.")


@pytest.mark.parametrize("text", ["cases: [{prompt: a}]", "cases: [{prompt: a, checks: [typo]}]"])
def test_a_suite_is_read_as_rows_only_on_request(user, text):
    assert "is a suite already" in get_init_error(user, "a.yaml", text)
    [case], _ = init_from(user, "a.yaml", text, "--rows", "cases")
    assert case.prompt == "a"


def test_a_nested_question_is_sent_after_its_passage(user):
    answers = [{"text": "red", "answer_start": 0}] * 2
    paragraph = {"context": "It is red.", "qas": [{"question": "Colour?", "answers": answers}]}
    text = json.dumps({"data": [{"paragraphs": [paragraph]}]})
    [case], _ = init_from(user, "a.json", text, "--rows", "data[].paragraphs[].qas[]")
    assert (case.prompt, case.reference) == ("It is red.\n\nColour?", "red")


def test_a_batch_sends_its_messages_and_parameters(user):
    messages = [build_message("system", "Be brief."), build_message("user", "Why?")]
    bodies = [{"max_tokens": 40, "response_format": {"type": "json_object"}}, {"temperature": 0}]
    rows = [
        {"custom_id": f"r{index}", "body": {"model": "old", "messages": messages} | body}
        for index, body in enumerate(bodies)
    ]
    cases, _ = init_from(user, "a.jsonl", lines(*rows), "-m", "new", "--base-url", user.server.url)
    assert [case.id for case in cases] == ["r0", "r1"]
    user("run", "suite.yaml", "--headless")
    for body in bodies:
        expected = {"model": "new", "messages": messages} | body
        assert any(request.body | expected == request.body for request in user.server.requests)
    assert sum("temperature" in request.body for request in user.server.requests) == 1


@pytest.mark.parametrize("flags", [[], ["--map", "prompt=instruction"]])
def test_an_instruction_is_sent_with_its_input_and_context(user, flags):
    text = lines(
        {"instruction": "Add 1.", "input": 0, "context": ["a", "b"]},
        {"instruction": "Hum.", "input": "", "context": []},
        {"instruction": "Sing.", "input": None},
    )
    cases, _ = init_from(user, "a.jsonl", text, *flags)
    assert [case.prompt for case in cases] == ["a\n\nb\n\nAdd 1.\n\n0", "Hum.", "Sing."]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("In.q", "Why?"),
        ("join(' ', In.docs[].text)", "a b"),
        ("{{ context }}: {{ n }}", "c: 1"),
        ("In.docs[0]", '{"text": "a"}'),
    ],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_map_takes_an_expression_or_a_template(user, name, source, expected):
    row = {"In": {"q": "Why?", "docs": [{"text": "a"}, {"text": "b"}]}, "n": 1, "context": "c"}
    csv_text = format_csv([list(row), [json.dumps(row["In"]), 1, "c"]])
    text = lines(row) if name == "a.jsonl" else csv_text
    [case], _ = init_from(user, name, text, "--map", f"prompt={source}", "--map", "context=")
    assert case.prompt == expected


def test_a_misspelled_path_is_rejected(user):
    stderr = get_init_error(user, "a.jsonl", lines({"a": {"text": "x"}}), "--map", "prompt=a.txet")
    assert "Did you mean 'a.text'?" in stderr


@pytest.mark.parametrize(
    ("name", "text", "prompts"),
    [
        (
            "it's a.jsonl",
            lines({"input": {"tone": "very formal", "question": "Why?"}}),
            ["Why?", "very formal", '{"tone": "very formal", "question": "Why?"}'],
        ),
        ("a.csv", "Left $x,Right's\nb,aa\n", ["aa", "b"]),
        ("a.csv", "Question,Input\na,b\n", ["a\n\nb", "a", "b"]),
        ("a.csv", "Question,Prompt,Gold,Ideal\na,b,c,d\n", ["a\n\nb"] * 2 + ["a", "a", "b", "b"]),
        ("a.json", '{"dev": [{"query": "a"}], "test set": [{"query": "b"}]}', ["a", "b"]),
        (
            "a.jsonl",
            lines({"question": "Why?", "context": [{"text": "a"}, {"text": "b"}]}),
            ["a\n\nb\n\nWhy?", '[{"text": "a"}, {"text": "b"}]\n\nWhy?', "Why?"],
        ),
        (
            "a.jsonl",
            lines({"question": [[build_message("user", "Why?")]]}),
            ["Why?", '[[{"role": "user", "content": "Why?"}]]'],
        ),
        ("a.jsonl", lines({"input": "a"}, {"input": {"text": "b"}}), ["a", "a"]),
        ("a.csv", "Question,Options\nWhy?,a or b\n", ["Why?\n\na or b", "Why?"]),
    ],
)
def test_each_suggested_command_works(user, name, text, prompts):
    cases = run_suggested_commands(user, name, text, "--system", "Be 'brief'.", "-m", "ollama/a")
    assert [case.question for case in cases] == prompts
    assert {case.default_system for case in cases} == {"Be 'brief'."}


def test_a_command_that_would_fail_is_not_suggested(user):
    [case] = run_suggested_commands(user, "a.csv", "Left,Right\nlong text,a\n,b\n")
    assert case.prompt == "a"


def test_both_readings_of_a_question_beside_a_conversation_are_suggested(user):
    chat = [build_message("user", "a"), build_message("assistant", "b")]
    cases = run_suggested_commands(user, "a.jsonl", lines({"question": "c", "chat": chat}))
    assert [len(serialize_messages(case.messages)) for case in cases] == [1, 3]


@pytest.mark.parametrize(
    ("fields", "answers"),
    [
        ({"choices": CHOICES}, [1, 0]),
        ({"choices": CHOICES}, ["2", "3"]),
        ({"choices": CHOICES}, ["b", "(A)"]),
        ({"options": CHOICES}, ["Oak", "Tin"]),
        ({"options": ["A)Tin", "B)Oak", "C)Wool"]}, ["B", "A"]),
        ({"options": dict(zip("ABC", CHOICES, strict=True))}, ["B", "A"]),
        ({"choices": {"text": CHOICES, "label": ["x", "y", "z"]}}, ["y", "x"]),
        ({"choices": [{"label": text[0], "text": text} for text in CHOICES]}, ["O", "T"]),
        (dict(zip("ABCD", [*CHOICES, ""], strict=True)), ["B", "A"]),
        ({"option1": "Tin", "option2": "Oak", "option3": "Wool"}, [2, 3]),
    ],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_choices_are_lettered_and_the_answer_is_checked(user, name, fields, answers):
    rows = [{"question": "Which?", **fields, "answer": answer} for answer in answers]
    cells = [[v if isinstance(v, str) else json.dumps(v) for v in row.values()] for row in rows]
    text = lines(*rows) if name == "a.jsonl" else format_csv([list(rows[0]), *cells])
    [case, _], _ = init_from(user, name, text)
    assert (case.prompt, case.reference, case.rubric) == (LETTERED, "B. Oak", ())
    [check] = case.checks
    assert {"B", "B) Oak", "Oak"} <= set(check["equals"])


def test_choices_may_be_inside_the_question(user):
    choices = [{"label": a, "text": b} for a, b in zip("ABC", CHOICES, strict=True)]
    row = {"question": {"stem": "Which?", "choices": choices}, "answerKey": "C"}
    [case], _ = init_from(user, "a.jsonl", lines(row))
    assert (case.prompt, case.reference) == (LETTERED, "C. Wool")


@pytest.mark.parametrize(
    ("choices", "answer", "references"),
    [
        (CHOICES, 1, ["B. Oak", "A. Tin"]),
        (["5", "2", "9"], 2, ["B. 2", "C. 9", "B. 2"]),
        (CHOICES, "Iron", ["Iron"]),
    ],
)
def test_an_unclear_answer_is_not_guessed(user, choices, answer, references):
    text = lines({"question": "Which?", "choices": choices, "answer": answer})
    assert [case.reference for case in run_suggested_commands(user, "a.jsonl", text)] == references


def test_a_text_that_is_another_choices_letter_is_not_correct(user):
    row = {"question": "Which?", "choices": ["the", "a"], "answer": "a"}
    [case], _ = init_from(user, "a.jsonl", lines(row), "--map", "choice_text=answer")
    assert "a" not in [reply.lower() for reply in case.checks[0]["equals"]]


@pytest.mark.parametrize("fields", [{"choices": CHOICES}, dict(zip("ABC", CHOICES, strict=True))])
def test_a_row_without_choices_is_graded_by_hand(user, fields):
    text = lines(
        {"question": "Which?", **fields, "answer": "A"},
        {"question": "Why?", "answer": "So."},
    )
    [_, case], _ = init_from(user, "a.jsonl", text)
    assert (case.prompt, case.reference, case.checks, len(case.rubric)) == ("Why?", "So.", [], 1)


def test_labels_make_a_classification_and_few_values_make_metadata(user):
    text = "text,language,note,label\nOne.,en,a,spam\nZwei.,de,b,Ham\nThree.,en,c,ham\n"
    cases, stderr = init_from(user, "a.csv", text)
    assert [(case.expected, case.metadata) for case in cases] == [
        ("spam", {"language": "en"}),
        ("Ham", {"language": "de"}),
        ("Ham", {"language": "en"}),
    ]
    assert (cases[0].labels, cases[0].rubric) == (["Ham", "spam"], ())
    assert cases[0].prompt.endswith("labels: Ham, spam")
    assert "not used: note." in stderr


@pytest.mark.parametrize("text", ["prompt,label\na,safe\nb,unsafe\n", "text,label\na,0\nb,1\n"])
def test_a_label_that_may_not_be_the_reply_is_not_guessed(user, text):
    cases = run_suggested_commands(user, "a.csv", text)
    assert [len(case.labels) for case in cases] == [2, 0]


@pytest.mark.parametrize(
    ("source", "expected"), [("", {}), ("meta", {"a": 1}), ("[x, y]", {"x": "p", "y": "q"})]
)
def test_map_chooses_the_metadata(user, source, expected):
    text = lines({"question": "Why?", "meta": {"a": 1}, "x": "p", "y": "q"})
    [case], _ = init_from(user, "a.jsonl", text, "--map", f"metadata={source}")
    assert case.metadata == expected


def test_keyword_columns_become_checks(user):
    text = 'Question,Must include,Must not contain\nWhy?,"1,000, euro",a;b\nHow?,,\n'
    cases, _ = init_from(user, "a.csv", text)
    assert cases[0].checks == [
        {"contains_all": ["1,000", "euro"]},
        {"not_contains": "a"},
        {"not_contains": "b"},
    ]
    assert [len(case.rubric) for case in cases] == [0, 1]


def test_a_prohibition_alone_does_not_replace_grading(user):
    text = lines(
        {"question": "Why?", "expected": {"must_include": [], "must_not_include": ["a"]}},
        {"question": "How?", "expected": {"must_include": ["b"], "must_not_include": ["a"]}},
    )
    cases, _ = init_from(user, "a.jsonl", text)
    assert [(len(case.checks), len(case.rubric)) for case in cases] == [(1, 1), (2, 0)]


@pytest.mark.parametrize(
    ("cell", "calls"),
    [
        ("find", [{"name": "find"}]),
        (["find", "pay"], [{"name": "find"}, {"name": "pay"}]),
        ([{"name": "pay", "args": {"n": 1}}], [{"name": "pay", "arguments": {"n": 1}}]),
    ],
)
def test_each_expected_tool_must_be_called(user, cell, calls):
    text = lines({"query": "Pay.", "expected_tools": cell}, {"query": "Hi.", "expected_tools": []})
    cases, _ = init_from(user, "a.jsonl", text)
    assert [case.checks for case in cases] == [[{"tool_call": call} for call in calls], []]


def test_map_takes_expected_and_any_check(user):
    flags = ["--map", "expected=a", "--map", "number=n", "--map", "max_length=limit"]
    [case], _ = init_from(user, "a.csv", "Question,a,n,limit\nSum?,7,7,20\n", *flags)
    assert (case.expected, case.checks) == ("7", [{"number": "7"}, {"max_length": 20}])


def test_an_answer_is_graded_against_its_reference_despite_a_tool_check(user):
    text = lines({"query": "Pay.", "expected_tool": "pay", "reference": "Paid."})
    [case], _ = init_from(user, "a.jsonl", text)
    assert (len(case.checks), len(case.rubric)) == (1, 1)


def test_a_label_column_with_an_empty_cell_is_reported(user):
    cases, stderr = init_from(user, "a.csv", "text,label\nOne.,spam\nTwo.,ham\nThree.,\n")
    assert "'label' is not the label, since it is empty on line 4." in stderr
    assert not cases[0].labels


def test_a_list_in_a_cell_is_passages_as_context_and_verbatim_as_input(user):
    rows = [["Sort.", "[3,1]", "['a', 'b']"], ["Sort.", "[]", "[]"], ["Hum.", "", ""]]
    cases, _ = init_from(user, "a.csv", format_csv([["instruction", "input", "contexts"], *rows]))
    assert [case.prompt for case in cases] == ["a\n\nb\n\nSort.\n\n[3,1]", "Sort.\n\n[]", "Hum."]


def test_a_choice_that_is_a_number_is_sent_as_written(user):
    text = "- {question: Which, choices: [3.1, 3.10], answer: 3.10}"
    [case], _ = init_from(user, "a.yaml", text)
    assert "A. 3.1\nB. 3.10\n" in case.prompt
    assert case.reference == "B. 3.10"


def test_choices_are_not_sent_without_their_question(user):
    text = "question,A,B,C,answer\nWhich?,x,y,z,A\n,x,y,z,B\n"
    assert "a.csv:3: the prompt is blank" in get_init_error(user, "a.csv", text)


def test_a_subject_is_sent_only_before_a_message(user):
    [case], _ = init_from(user, "a.jsonl", lines({"subject": "Late", "body": "Where is it?"}))
    assert case.prompt == "Late\n\nWhere is it?"
    Path("suite.yaml").unlink()
    [case], _ = init_from(user, "b.jsonl", lines({"subject": "physics", "question": "Why?"}))
    assert case.prompt == "Why?"


def test_the_correct_choice_is_found_or_reported_missing(user):
    row = {"question": "Which?", "options": CHOICES, "answerable": True}
    [case], _ = init_from(user, "a.jsonl", lines(row | {"correctIndex": 0}))
    assert "Tin" in case.checks[0]["equals"]
    Path("suite.yaml").unlink()
    [case], stderr = init_from(user, "b.jsonl", lines(row))
    assert not case.checks
    assert "No column has the correct choice" in stderr


def test_expected_tools_without_definitions_get_a_notice(user):
    [case], stderr = init_from(user, "a.jsonl", lines({"task": "Go.", "required_tools": ["walk"]}))
    assert case.checks == [{"tool_call": {"name": "walk"}}]
    assert "The file defines no tools" in stderr

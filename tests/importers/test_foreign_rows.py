"""Rows that other tools wrote: usual headings, objects, other scales and suggested commands."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.conftest import build_row

SCALES = (
    "question,reply,is_correct,ok,stars,verdict,share,opinion\n"
    "Two?,2,1,True,5,PASS,1.0,good\n"
    "Three?,3,1,True,4,pass,1.0,good\n"
    "Four?,5,0,False,1,fail,0.0,bad\n"
    "Five?,five,1,True,3,yes,1.0,so-so\n"
)
MESSAGE = {"role": "assistant", "content": "Until six."}


def write_file(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return name


def get_columns(user, *names):
    return [tuple(reply[name] for name in names) for reply in user.export_replies()]


def get_grades(user):
    return [reply["grade"] for reply in user.export_replies()]


def list_commands(stderr):
    """Return the arguments of each import command in `stderr`, as a shell would split them."""
    lines = [line.partition("tui-eval import ")[2] for line in stderr.splitlines()]
    return [["import", *shlex.split(line)] for line in lines if line]


def run_suggestions(user, stderr, *names):
    """Run each suggested command, and return the columns `names` of its replies."""
    results = []
    for command in list_commands(stderr):
        user(*command)
        results.append(get_columns(user, *names))
    return results


# Other scales


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--map grade=ok", [2, 2, 0, 2]),
        ("--map grade=verdict", [2, 2, 0, 2]),
        ("--map grade=is_correct --grade-map 0=0,1=2", [2, 2, 0, 2]),
        ("--map grade=is_correct --grade-map 0=0,1=1", [1, 1, 0, 1]),
        ("--map grade=share --grade-map 0=0,1=2", [2, 2, 0, 2]),
        ("--map grade=ok --grade-map true=0,false=2", [0, 0, 2, 0]),
        ("--map grade=stars --grade-map 1..3=0,3..4=1,4..5=2", [2, 2, 0, 1]),
        ("--map grade=opinion --grade-map 'Good=2, bad=0, so-so='", [2, 2, 0, None]),
    ],
)
def test_grades_are_translated(user, flags, expected):
    user("import", write_file("scales.csv", SCALES), *shlex.split(flags))
    assert get_grades(user) == expected


@pytest.mark.parametrize(
    ("flags", "cause", "expected"),
    [
        ("--map grade=is_correct", "only 0 and 1", [2, 2, 0, 2]),
        ("--map grade=share", "only 0 and 1", [2, 2, 0, 2]),
        ("--map grade=stars", "csv:2: 'grade' must be 0, 1 or 2, got '5'", [2, 2, 0, 1]),
        ("--map grade=opinion", "got 'good', 'bad', 'so-so'", [None] * 4),
        ("--map grade=stars --grade-map 1=0,5=2", "csv:3: 'grade' must be in", [2, None, 0, None]),
    ],
)
def test_an_unknown_scale_is_rejected_with_a_command(user, flags, cause, expected):
    stderr = user.expect_error("import", write_file("my scales.csv", SCALES), *flags.split())
    assert cause in stderr
    assert not Path("tui-eval.db").exists()
    assert run_suggestions(user, stderr, "grade") == [[(grade,) for grade in expected]]


@pytest.mark.parametrize("values", [[index / 20 for index in range(21)], [-1, 0, 1], ["0,5", 0, 1]])
def test_the_suggested_map_covers_any_numbers(user, values):
    rows = [build_row(index, "a", str(index), score=value) for index, value in enumerate(values)]
    stderr = user.import_rows(rows, "--map", "grade=score", code=2).stderr
    [grades] = run_suggestions(user, stderr, "grade")
    assert set(grades) == {(0,), (1,), (2,)}


def test_the_suggested_map_for_five_stars_is_symmetric(user):
    rows = [build_row(stars, "a", stars=stars) for stars in range(1, 6)]
    stderr = user.import_rows(rows, "--map", "grade=stars", code=2).stderr
    assert "--grade-map 1=0,2=0,3=1,4=2,5=2" in stderr


def test_each_possible_output_column_has_a_suggested_command(user):
    text = "question,answer,generated_text,model_name\nq,gold,predicted,a\n"
    stderr = user.expect_error("import", write_file("outputs.csv", text))
    assert run_suggestions(user, stderr, "output")[:2] == [[("gold",)], [("predicted",)]]


def test_a_suggested_command_keeps_the_other_options(user):
    flags = ("--map", "grade=is_correct", "--grader", "Ann Lee", "--db", "my runs.db")
    stderr = user.expect_error("import", write_file("scales.csv", SCALES), *flags)
    user(*list_commands(stderr)[0])
    assert user.export_replies("--db", "my runs.db")[0]["grader"] == "Ann Lee"


@pytest.mark.parametrize(
    ("grade_map", "cause"),
    [
        ("good", "expected VALUE=GRADE"),
        ("0=0,1=5", "must be 0, 1, 2 or empty"),
        ("1=0,1.0=2", "gives '1.0' twice"),
        ("0..2=0,1..3=2", "overlaps"),
        ("0=0,1=2", "has no grades"),
    ],
)
def test_an_invalid_or_unused_grade_map_is_rejected(user, grade_map, cause):
    assert cause in user.import_rows([build_row("c", "a")], "--grade-map", grade_map, code=2).stderr


def test_a_column_named_grade_keeps_its_scale_with_a_warning(user):
    stderr = user.import_rows([build_row("c", "a", grade=1), build_row("d", "a", grade=0)]).stderr
    assert "use --grade-map 0=0,1=2" in stderr
    assert get_grades(user) == [1, 0]


def test_the_scale_of_a_wide_file_covers_all_its_models(user):
    flags = shlex.split("--wide A --wide B --map 'A grade=S 1' --map 'B grade=S 2'")
    write_file("wide.csv", "prompt,A,B,S 1,S 2,language,A length\nq,x,y,0,1,de,7\n")
    stderr = user.expect_error("import", "wide.csv", *flags)
    expected = [(0, {"language": "de"}), (2, {"language": "de"})]
    assert run_suggestions(user, stderr, "grade", "metadata") == [expected]
    user("import", write_file("wide.csv", "prompt,A,B,S 1,S 2\nr,x,y,1,2\n"), *flags)
    assert get_grades(user) == [1, 2]


def test_the_map_applies_to_items_and_to_a_table_of_grades(user):
    user.import_rows([build_row("c", "a", items={"Polite": 5})], "--grade-map", "5=2")
    assert get_grades(user) == [2]
    write_file("grades.csv", "case,model,right,grader\nc,a,1,bo\n")
    stderr = user.expect_error("import", "grades.csv", "--map", "grade=right")
    [grades] = run_suggestions(user, stderr, "grader", "grade")
    assert ("bo", 2) in grades


def test_the_map_never_rescales_an_exported_grade(user):
    user.import_rows([build_row("c", "a", grade=2)])
    user("export", "--replies", "-o", "out.csv")
    assert "exported grade" in user.expect_error("import", "out.csv", "--grade-map", "2=0")


@pytest.mark.parametrize("column", ["is_correct", "ok", "share", "verdict"])
def test_status_takes_numbers_and_booleans(user, column):
    user("import", write_file("scales.csv", SCALES), "--map", f"status={column}")
    assert user.export_model("scales")["score"] == 0.75


def test_a_false_status_with_an_error_and_no_output_is_a_lost_call(user):
    user.import_rows([{"case": "c", "model": "a", "status": False, "error": "timeout"}])
    assert get_columns(user, "status", "error") == [("error", "timeout")]


# Usual headings


def test_a_file_without_a_model_column_names_the_model(user):
    text = "user_input,response,reference,faithfulness\nAbroad?,Yes.,In Europe.,0.9\n"
    stderr = user("import", write_file("bot.csv", text)).stderr
    assert get_columns(user, "model", "prompt", "output", "reference", "metadata") == [
        ("bot", "Abroad?", "Yes.", "In Europe.", {"faithfulness": "0.9"})
    ]
    assert "read 'response' as output, 'user_input' as prompt" in stderr


def test_a_row_of_averages_is_left_out(user):
    text = "user_input,response,faithfulness\nq,a,0.9\nAverage,,0.9\n"
    assert "Left out 1 row" in user("import", write_file("bot.csv", text)).stderr
    assert get_columns(user, "prompt") == [("q",)]


@pytest.mark.parametrize("verdict", [{"passed": False}, {"name": None, "success": False}])
def test_a_verdict_without_a_name_can_be_exported(user, verdict):
    user.import_rows([build_row("c", "a", verdicts=[verdict])])
    assert user.export_replies()[0]["verdicts"][0]["check"] == "check"


def test_an_unknown_model_column_is_not_read_as_repeats(user):
    text = "id,question,engine,answer\n1,q,x,a\n2,r,x,b\n3,q,y,c\n4,r,y,d\n"
    stderr = user.expect_error("import", write_file("runs.csv", text))
    by_engine, by_file = run_suggestions(user, stderr, "model")
    assert (set(by_engine), set(by_file)) == ({("x",), ("y",)}, {("runs",)})


def test_a_complete_file_keeps_its_hashes_and_is_offered_the_defaults(user):
    stderr = user.import_rows([build_row("c", "a", ground_truth="Seven")]).stderr
    assert get_columns(user, "reference") == [(None,)]
    assert run_suggestions(user, stderr, "reference") == [[("Seven",)]]


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        (
            "question,response,reply\nq,a,b",
            "",
            [[("q", "a")], [("q", "b")], [("q", "a"), ("q", "b")]],
        ),
        ("instruction,input,output\nq,r,a", "", [[("q", "a")], [("q r", "a")]]),
        ("question,Bo's,Al\nq,a,bb", "", [[("q", "bb")], [("q", "a"), ("q", "bb")]]),
        ("Frage,Antwort,n\nq,a,1", "", [[("q", "a")]]),
        ("question,Antwort\nq,a", "--map output=Antwrt", [[("q", "a")]]),
        ("prompt,Antwort\nq,a", "--wide Antwrt", [[("q", "a")]]),
    ],
)
def test_an_ambiguous_file_gets_commands_that_work(user, text, flags, expected):
    stderr = user.expect_error("import", write_file("it's.csv", text), *flags.split())
    assert "The row on line 2 has these fields" in stderr
    assert run_suggestions(user, stderr, "prompt", "output") == expected


@pytest.mark.parametrize(
    "document",
    [
        {"old": [{"question": "q", "answer": "a"}], "new": [{"question": "q", "answer": "b"}]},
        [{"question": "q", "answer": "a", "status": "completed"}],
        [{"question": "q", "answer": "a", "context": "['cut"}],
        [{"prompt": "q", "answer": "a", "messages": [{"role": "user", "content": "r"}]}],
    ],
)
def test_a_suggested_option_works(user, document):
    stderr = user.expect_error("import", write_file("log.json", document))
    options = re.findall(r"--(?:rows \w+|map \w+=)", stderr)
    assert options
    for option in options:
        user("import", "log.json", *option.split())
        assert get_columns(user, "output") == [("a",)]


def test_rows_in_yaml_with_expressions_and_templates(user):
    text = "other: [{question: x}]\nlog:\n- {topic: tea, size: 2, result: {texts: [Boil water.]}}\n"
    maps = ("prompt=Make {{ size }} cups of {{ topic }}.", "output=result.texts[0]")
    user("import", write_file("log.yaml", text), "--rows=log", *(f"--map={m}" for m in maps))
    assert get_columns(user, "prompt", "output", "metadata") == [
        ("Make 2 cups of tea.", "Boil water.", None)
    ]


# Objects


@pytest.mark.parametrize(
    "output",
    [
        MESSAGE,
        [MESSAGE],
        MESSAGE | {"content": [{"type": "text", "text": "Until six."}]},
        {"text": "Until six."},
    ],
)
def test_a_message_gives_its_text(user, output):
    prompt = [{"role": "user", "content": "Open?"}]
    user.import_rows([build_row("c", "a", output) | {"prompt": prompt}])
    assert get_columns(user, "prompt", "output") == [("Open?", "Until six.")]


def test_a_message_keeps_its_tool_calls(user):
    call = {"id": "1", "function": {"name": "find", "arguments": "{}"}}
    user.import_rows([build_row("c", "a", {"role": "assistant", "tool_calls": [call]})])
    assert user.export_replies()[0]["tool_calls"][0]["name"] == "find"


def test_a_cell_is_text_unless_it_is_a_message(user):
    reply = "{'role': 'chef', 'content': 'soup'}"
    user("import", write_file("a.csv", f'prompt,output\nq,"{MESSAGE}"\nr,"{reply}"\n'))
    assert get_columns(user, "output") == [("Until six.",), (reply,)]


def test_any_other_object_needs_a_choice(user):
    prompt = {"user": "u1", "text": "Open today?"}
    output = {"id": "response-0123456789", "choices": [{"message": MESSAGE}]}
    name = write_file("log.json", [{"question": prompt, "Model Output": output}])
    stderr = user.expect_error("import", name)
    assert '"Model Output".choices[0].message.content' in stderr
    assert run_suggestions(user, stderr, "prompt", "output") == [
        [("Open today?", "Until six.")],
        [(json.dumps(prompt), json.dumps(output))],
    ]


def test_an_output_for_a_suite_is_never_unwrapped(user):
    suite = user.write_suite([{"id": "c", "prompt": "p", "expected": {"label": "fraud"}}])
    rows = [{"case": "c", "model": "a", "output": {"label": "fraud"}}]
    stderr = user.import_rows(rows, "--suite", suite, code=2).stderr
    assert run_suggestions(user, stderr, "status")[-1] == [("pass",)]


# deepeval and ragas


def test_a_deepeval_test_run(user):
    def build_test_case(index, **metric):
        metric = {"name": "Toxicity", "threshold": 0.5, "success": False} | metric
        return {
            "name": "test_bot",
            "input": f"q{index}",
            "actualOutput": f"a{index}",
            "expectedOutput": "kind",
            "context": ["ideal"],
            "retrievalContext": ["found"],
            "success": metric["success"],
            "metricsData": [metric],
            "order": index,
        }

    test_cases = [
        build_test_case(0, success=True, score=0),
        build_test_case(1, score=0.9, reason="Rude."),
        build_test_case(2, error="Rate limit"),
    ]
    run = {"testCases": test_cases, "metricsScores": [{"metric": "Toxicity", "scores": [0, 0.9]}]}
    user("import", write_file("run.json", {"testRunData": run}))
    assert get_columns(user, "prompt", "output", "status", "cause", "check_score") == [
        ("q0", "a0", "pass", None, 1),
        ("q1", "a1", "fail", "Toxicity", 0),
        ("q2", "a2", "unchecked", "check_crashed", None),
    ]
    reply = user.export_replies()[1]
    assert (reply["context"], reply["reference"]) == (["found"], "kind")
    assert reply["verdicts"][0]["detail"] == "Score 0.9. Rude."


def test_deepeval_evaluation_results(user):
    result = {"success": True, "input": "q", "actual_output": "a", "turns": None, "context": None}
    result |= {"metrics_data": [{"name": "Bias", "success": True, "error": None}]}
    user("import", write_file("results.json", {"test_results": [result], "confident_link": None}))
    assert get_columns(user, "prompt", "output", "status") == [("q", "a", "pass")]


@pytest.mark.parametrize("separator", [", ", "\n "])
def test_ragas_lists_as_python_and_numpy_print_them(user, separator):
    contexts = f"""['one\\ntwo'{separator}""it's""]"""
    text = f',question,ground_truth,answer,contexts,faithfulness\n0,q,r,a,"{contexts}",\n'
    user("import", write_file("ragas.csv", text))
    assert get_columns(user, "output", "reference", "context") == [("a", "r", ["one\ntwo", "it's"])]


def test_a_deepeval_conversation_ends_with_its_reply(user):
    turns = [{"role": "user", "content": "Open?"}, MESSAGE]
    test_case = {"turns": turns, "success": True, "metricsData": [{"name": "M", "success": True}]}
    run = {"testCases": [], "conversationalTestCases": [test_case]}
    user("import", write_file("run.json", run))
    assert get_columns(user, "prompt", "output", "status") == [("Open?", "Until six.", "pass")]


def test_one_prompt_with_two_references_is_two_cases(user):
    text = "input,actual_output,expected_output\nq,a,short\nq,b,long\n"
    user("import", write_file("run.csv", text))
    assert get_columns(user, "case", "reference") == [("1", "short"), ("2", "long")]


@pytest.mark.parametrize(
    "document",
    [
        {"user_input": {"0": "q", "1": "r"}, "response": {"0": "a", "1": "NaN"}},
        {"user_input": ["q", "r"], "response": ["a", "NaN"]},
        [
            {"user_input": "q", "faithfulness": float("nan"), "response": "a"},
            {"user_input": "r", "response": "NaN", "faithfulness": float("nan")},
        ],
    ],
)
def test_a_data_frame_as_json(user, document):
    user("import", write_file("ragas.json", document))
    assert get_columns(user, "prompt", "output") == [("q", "a"), ("r", "NaN")]

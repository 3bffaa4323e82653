import json
from pathlib import Path

import pytest
import xlsxwriter

from tests.formats.helpers import format_csv
from tui_eval.domain.message import serialize_messages
from tui_eval.domain.suite import RunOptions
from tui_eval.suite.loader import load_suite
from tui_eval.suite.syntax.tree import read_tree
from tui_eval.suite.syntax.yaml_text import format_yaml_comment, to_yaml


def init_from(user, name, text, *flags):
    Path(name).write_text(text, encoding="utf-8")
    stderr = user("init", "--from", name, *flags).stderr
    return load_suite(Path("suite.yaml"), RunOptions()).suite.cases, stderr


def get_init_error(user, name, text, *flags):
    Path(name).write_text(text, encoding="utf-8")
    stderr = user.expect_error("init", "--from", name, *flags)
    assert not Path("suite.yaml").exists()
    return stderr


def to_json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def build_message(role, content):
    return {"role": role, "content": content}


def test_dataset_and_prompt_file_resolve_from_another_directory(user):
    Path("policy.md").write_text("Be kind.\n")
    Path("tickets.csv").write_text(
        "Tickets of May\nTicket ID,Question,Ideal answer,Category,Agent\n"
        "T1,Where is {{ it }}?,Ask.,post,Kim\nT2,Why?,,post,Lee\n"
    )
    Path("evals").mkdir()
    flags = ["--system", "file://policy.md", "-m", "a", "--base-url", user.server.url]
    stderr = user("init", "evals/s.yaml", "--from", "tickets.csv", *flags).stderr
    assert "not used: agent." in stderr
    assert "not used: agent." in Path("evals/s.yaml").read_text()
    cases = load_suite(Path("evals/s.yaml"), RunOptions()).suite.cases
    assert [(c.id, c.group, c.reference) for c in cases] == [
        ("T1", "post", "Ask."),
        ("T2", "post", ""),
    ]
    user("run", "evals/s.yaml", "--headless")
    sent = [request.body["messages"] for request in user.server.requests]
    assert [
        build_message("system", "Be kind."),
        build_message("user", "Where is {{ it }}?"),
    ] in sent


@pytest.mark.parametrize(
    "heading", ['Frage: "wörtlich"', "{{ x }}", "2024 (raw)", "质问", "in", "#", "None", "it's"]
)
def test_any_heading_can_be_the_prompt(user, heading):
    quoted = heading.replace('"', '""')
    cases, _ = init_from(
        user, "a.csv", f'Title\nwho,"{quoted}"\nme,Why?\n', "--map", f"prompt={heading}"
    )
    assert [serialize_messages(case.messages) for case in cases] == [
        [build_message("user", "Why?")]
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Title\nLeft,Right\na,b\n", '  Left   "a"\n  Right  "b"'),
        ("Question,Prompt\na,b\n", "the prompt could be 'question' or 'prompt'"),
        ("Question,Gold,Ideal\na,b,c\n", "init --from a.csv --map reference=gold"),
        ("id,Question\n1,a\nTotal,\n", "a.csv:3: the prompt is blank"),
        ("Question\n", "has no rows"),
    ],
)
def test_ambiguous_columns_are_rejected_and_nothing_is_written(user, text, reason):
    assert reason in get_init_error(user, "a.csv", text)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--map", "promt=Question"], "Did you mean 'prompt'?"),
        (["--map", "prompt=Questoin"], "Did you mean 'question'?"),
        (["--system", "file://none.md"], "there is no file none.md"),
        (["--system", "policy.md"], "--system file://policy.md"),
        (["--base-url", "http://localhost:1/v1"], "Add -m"),
        (["--sheet", "May"], "has no sheets"),
    ],
)
def test_invalid_option_is_rejected(user, flags, reason):
    assert reason in get_init_error(user, "a.csv", "Question\nWhy?\n", *flags)


def test_system_column_of_names_is_not_a_system_prompt(user):
    [case], stderr = init_from(user, "a.csv", "Question,System,Tools\nWhy?,Windows 11,none\n")
    assert serialize_messages(case.messages) == [build_message("user", "Why?")]
    assert "not used: system, tools." in stderr
    assert "look like names. To use it: --map system=system" in stderr


def test_a_row_may_have_a_system_prompt_of_its_own(user):
    [case], _ = init_from(user, "a.csv", "Question,System\nWhy?,Be brief.\n")
    assert serialize_messages(case.messages) == [
        build_message("system", "Be brief."),
        build_message("user", "Why?"),
    ]


def test_workbook_with_two_matching_sheets_requires_sheet_option(user):
    with xlsxwriter.Workbook("a.xlsx") as book:
        for month in ("May", "June"):
            sheet = book.add_worksheet(month)
            sheet.write_row(0, 0, ["Our tickets"])
            sheet.write_row(2, 0, ["Ticket #", "Question:"])
            sheet.write_row(3, 0, [881, f"Why in {month}?"])
    assert '--sheet "May"' in user.expect_error("init", "--from", "a.xlsx")
    user("init", "--from", "a.xlsx", "--sheet", "June")
    [case] = load_suite(Path("suite.yaml"), RunOptions()).suite.cases
    assert (case.id, serialize_messages(case.messages)) == (
        "881",
        [build_message("user", "Why in June?")],
    )


def test_ids_that_repeat_still_give_a_case_for_each_row(user):
    cases, stderr = init_from(user, "a.csv", "id,Question?\n1,a\n1,b\n,c\n")
    assert len({case.id for case in cases}) == 3
    assert "'id' is not the id" in stderr
    assert "-m NAME --base-url URL" in stderr


def test_a_last_assistant_turn_is_the_reference_and_is_never_sent(user):
    tool = {"type": "function", "function": {"name": "track", "parameters": {"type": "object"}}}
    text = to_json_lines(
        {
            "messages": [build_message("user", "a"), build_message("assistant", "b")],
            "tools": [tool],
        },
        {"messages": [build_message("user", "c")]},
    )
    cases, stderr = init_from(user, "a.jsonl", text)
    assert [(serialize_messages(c.messages), c.reference, len(c.tools)) for c in cases] == [
        ([build_message("user", "a")], "b", 1),
        ([build_message("user", "c")], "", 0),
    ]
    assert "In 1 of 2 rows" in stderr


def test_a_new_system_prompt_replaces_that_of_a_sharegpt_log(user):
    turns = [{"from": who, "value": who} for who in ("system", "human", "gpt")]
    [case], _ = init_from(
        user, "a.json", json.dumps([{"conversations": turns}]), "--system", "New."
    )
    assert (case.default_system, serialize_messages(case.messages)) == (
        "New.",
        [build_message("user", "human")],
    )
    assert case.reference == "gpt"


def test_the_rows_of_openai_evals_keep_their_ideal_answers(user):
    rows = [{"input": [build_message("user", "q")], "ideal": ideal} for ideal in ("a", ["b", "c"])]
    cases, _ = init_from(
        user, "a.jsonl", to_json_lines(*rows, {"input": [build_message("user", "r")]})
    )
    assert [case.reference for case in cases] == ["a", "b / c", ""]


def test_every_turn_is_asked_and_each_reference_names_its_turn(user):
    text = to_json_lines(
        {"turns": ["a", "b"], "reference": ["x", 0]},
        {"turns": ["c", "d"], "reference": ["", "y"]},
        {"turns": ["e"]},
        {"turns": "f", "reference": "z"},
    )
    cases, _ = init_from(user, "a.jsonl", text)
    assert [(case.prompt, case.turns, case.reference) for case in cases] == [
        ("a", ["b"], "Turn 1: x\nTurn 2: 0"),
        ("c", ["d"], "Turn 2: y"),
        ("e", [], ""),
        ("f", [], "z"),
    ]


def test_turns_follow_a_history(user):
    history = [build_message("user", "a"), build_message("assistant", "b")]
    text = to_json_lines({"history": history, "turns": ["c", "d"]}, {"turns": ["e"]})
    cases, _ = init_from(user, "a.jsonl", text)
    assert [(len(case.messages), case.question, case.turns) for case in cases] == [
        (3, "c", ["d"]),
        (1, "e", []),
    ]


def test_any_text_is_read_back_as_it_was_written(tmp_path):
    texts = [
        "1e3",
        "no",
        "010",
        "",
        " a\n b ",
        "a: b # c",
        "a\n\n",
        "\n",
        "é\u2028\x85\x1b\r",
        "a\n",
    ]
    path = tmp_path / "a.yaml"
    path.write_text(
        format_yaml_comment(["a\nb: \u2028c: \x85d"]) + to_yaml({"k": texts}), encoding="utf-8"
    )
    assert read_tree(path).to_data() == {"k": texts}


HISTORY = [build_message("user", "The capital of France?"), build_message("assistant", "Paris")]


@pytest.mark.parametrize(
    ("column", "flags"),
    [
        ("history", []),
        ("history", ["--map", "prompt=question"]),
        ("chat_history", ["--map", "messages=chat_history"]),
        ("chat", ["--map", "messages=chat", "--map", "prompt=question"]),
    ],
)
def test_a_history_is_followed_by_the_question(user, column, flags):
    text = to_json_lines(
        {"question": "And in Spain?", column: HISTORY, "answer": "Madrid"},
        {"question": "Why?", column: []},
        {"question": "How?"},
    )
    cases, _ = init_from(user, "a.jsonl", text, *flags)
    assert [(serialize_messages(case.messages), case.reference) for case in cases] == [
        ([*HISTORY, build_message("user", "And in Spain?")], "Madrid"),
        ([build_message("user", "Why?")], ""),
        ([build_message("user", "How?")], ""),
    ]


def test_history_may_be_empty_and_system_option_replaces_its_system_message(user):
    history = json.dumps([build_message("system", "Old."), *HISTORY])
    text = format_csv(
        [["id", "Message", "History"], [1, "a", history], [1, "a", ""], [1, "b", "[]"]]
    )
    cases, _ = init_from(user, "a.csv", text, "--system", "New.")
    assert [serialize_messages(case.messages[:-1]) for case in cases] == [HISTORY, [], []]


@pytest.mark.parametrize("column", ["chat", "history"])
def test_a_prompt_that_the_conversation_has_already_is_not_asked_again(user, column):
    [case], _ = init_from(
        user, "a.jsonl", to_json_lines({"prompt": HISTORY[0]["content"], column: HISTORY})
    )
    assert (serialize_messages(case.messages), case.reference) == (HISTORY[:1], "Paris")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"question": "And Spain?", "chat": HISTORY}, "whether 'question' follows 'chat'"),
        ({"next": "And Spain?", "history": HISTORY, "answer": "Madrid"}, "follows the history"),
    ],
)
def test_a_question_that_may_follow_a_conversation_is_not_dropped(user, row, reason):
    assert reason in get_init_error(user, "a.jsonl", to_json_lines(row))


def test_a_new_system_prompt_replaces_a_developer_message(user):
    text = to_json_lines({"messages": [build_message("developer", "Old."), *HISTORY]})
    [case], _ = init_from(user, "a.jsonl", text, "--system", "New.")
    assert serialize_messages(case.messages) == HISTORY[:1]


@pytest.mark.parametrize(("heading", "cell"), [("System", "Be brief"), ("System prompt", "Pirate")])
def test_a_system_prompt_may_be_short(user, heading, cell):
    [case], _ = init_from(user, "a.csv", f"Question,{heading}\nWhy?,{cell}\n")
    assert case.messages[0].fields == build_message("system", cell)


def test_error_reports_prompts_that_look_like_ids(user):
    stderr = get_init_error(user, "a.csv", "Question,Wording\nQ1,Why?\nQ2,How?\n")
    assert "'question' is not the prompt, since its cells look like ids" in stderr


def test_a_hidden_column_is_used_only_if_it_is_named(user):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Message", "Prompt"])
        sheet.write_row(1, 0, ["shown", "old"])
        sheet.set_column(1, 1, options={"hidden": True})
    assert "since it is hidden" in user("init", "--from", "a.xlsx").stderr
    assert "user: shown" in user("validate", "suite.yaml").stdout
    user("init", "b.yaml", "--from", "a.xlsx", "--map", "prompt=Prompt")
    assert "user: old" in user("validate", "b.yaml").stdout


def test_a_column_can_be_named_as_in_a_template(user):
    [case], _ = init_from(
        user, "a.csv", "Title\nYour question?\nWhy?\n", "--map", "prompt=your_question"
    )
    assert case.prompt == "Why?"


def test_each_line_of_a_text_file_is_a_prompt(user):
    prompts = ["Question", "Say: a, b #4", "file://a.txt", "What is {{ x }}?", "12", "12"]
    text = "\r\n\r\n".join(prompts)
    assert "needs no --map" in get_init_error(user, "a.txt", text, "--map", "prompt=Question")
    cases, _ = init_from(user, "a.txt", text)
    assert [case.prompt for case in cases] == prompts


def test_a_text_file_with_tabs_is_a_table(user):
    [case], _ = init_from(user, "a.txt", "Question\tAnswer\nWhy?\tBecause.\n")
    assert (case.prompt, case.reference) == ("Why?", "Because.")


def test_a_heading_that_ends_in_question_is_the_prompt(user):
    Path("guests.csv").write_text("Guest question,Correct answer\nIs there a lift?,No\n")
    user("init", "--from", "guests.csv")
    assert "Is there a lift?" in user("validate", "suite.yaml").stdout

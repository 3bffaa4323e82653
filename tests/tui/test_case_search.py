"""Searching for a case by id or text, and how the lists describe each case."""

import pytest

from tests.conftest import build_row
from tests.screens import Window
from tests.terminal import CTRL_P, DOWN, ENTER, Terminal

TOPICS = ["refunds", "delivery", "Größe", "invoices"]


@pytest.fixture
def tickets(user):
    rows = [
        build_row(
            f"t/{number}", model, prompt=f"What about {topic}?", output=f"{model} says {number}"
        )
        for number, topic in enumerate(TOPICS)
        for model in "ab"
    ]
    user.import_rows(rows)
    return user


def list_topics(window):
    lines = window.text.splitlines()
    return [topic for topic in TOPICS if any(topic in line and "●" in line for line in lines)]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("t/1", ["delivery"]),
        ("GRÖßE", ["Größe"]),
        ("b says 3", ["invoices"]),
        ("i", TOPICS[1:2] + TOPICS[3:]),
    ],
)
def test_a_search_lists_the_cases_that_contain_the_text(tickets, text, found):
    with Window(view="Run") as window:
        window.press("/", *text, "enter")
        assert list_topics(window) == found
        window.press("escape")
        assert list_topics(window) == TOPICS
        assert f"▸t/{TOPICS.index(found[0])}" in window.text


def test_a_search_with_no_match_reports_it(tickets):
    with Window(view="Run") as window:
        assert 'none with "*"' in window.press("/", "*", "enter")


def test_a_grade_applies_to_the_case_chosen_in_the_palette(tickets):
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        terminal.type(f"{CTRL_P}t/2{ENTER}2=", "too")
        terminal.type(f"{CTRL_P}invoic", "case t/3: What about invoices?")
        terminal.type(f"{DOWN}{ENTER}0", "saved 0")
    graded = tickets.run_sql("select case_id, grade from graded_replies order by 1")
    assert graded == [("t/2", 2), ("t/2", 2), ("t/3", 0)]


def test_the_palette_searches_replies_through_the_run_view(tickets):
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        terminal.type(f"{CTRL_P}a says 1{ENTER}", '1 with "a says 1"', "▸t/1")


def test_a_list_skips_the_context_that_questions_share(user):
    context = "Our shop sells shoes and boots. " * 500
    earlier = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    cases = [
        {"id": "a", "prompt": f"{context}\nDo you sell socks?"},
        {"id": "b", "prompt": f"{context}\nWhen do you open?"},
        {"id": "c", "messages": [*earlier, {"role": "user", "content": "And sandals?"}]},
    ]
    user.run([case | {"checks": [{"contains": "yes indeed"}]} for case in cases], models="m")
    for view in ("Run", "Failures"):
        with Window(view=view) as window:
            lines = [line[:85] for line in window.text.splitlines()[:10]]
        for question in ("…Do you sell socks?", "…When do you open?", "And sandals?"):
            [line] = [line for line in lines if question in line]
            assert ("yes indeed" in line) == (view == "Failures")


def test_a_grade_of_0_is_listed_with_its_item(user):
    items = {"Polite": 2, "Correct": 0}
    user.import_rows([build_row("c", "a", items=items, grader="me")])
    with Window(view="Failures") as window:
        [line] = [line[:85] for line in window.text.splitlines() if "▸" in line]
    assert "Correct" in line
    assert "Polite" not in line


@pytest.mark.parametrize(
    ("text", "output", "is_found"),
    [
        ("total: 42", "**Total**: `42`", True),
        ("time  management", "time\nmanagement", True),
        ("café au", "Cafe\u0301 au lait", True),
        ("2*3", "2*3", True),
        ("23", "2*3", False),
        ("x2", "x**2", False),
        ("red car", "red sports car", False),
    ],
)
def test_lists_and_panes_agree_on_what_matches_a_query(user, text, output, is_found):
    user.import_rows([build_row("c", "a", output, prompt="Why?", items={"Right": 0}, grader="me")])
    for view, match_label in (("Run", "1 with"), ("Failures", "1 failure"), ("Run", "1 found")):
        with Window(view=view) as window:
            assert (match_label in window.press("/", *text, "enter")) == is_found

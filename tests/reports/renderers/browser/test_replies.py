"""The report's replies view: filters, search, columns and links."""

import re

import pytest

from tests.conftest import build_row
from tests.reports.renderers.browser.conftest import (
    PHONE,
    click_link,
    get_open_case,
    list_cases,
    list_models,
    list_texts,
    run_command,
)
from tui_eval.reports.renderers.html import report

# The grades of the models a, b, c and d. The pick is a.
GRADES = {
    "easy": (2, 2, 2, 2),
    "hard": (0, 0, 0, 0),
    "a & #1": (0, 0, 0, 2),
    "partial": (0, 1, 0, 0),
    **{f"other{number}": (2, 1, 1, 0) for number in range(6)},
}


@pytest.fixture
def graded_run(user):
    rows = []
    for index, (case, grades) in enumerate(GRADES.items()):
        for model, grade in zip("abcd", grades, strict=True):
            text = f"It’s **{model}** writing\nabout {case}."
            fields = {"group": "xy"[index % 2], "metadata": {"language": ["de", "fr"][index < 3]}}
            rows.append(build_row(case, model, text, grade=grade, grader="ann", **fields))
    user.import_rows(rows)


def test_the_url_keeps_the_state_through_reload_back_and_a_new_tab(graded_run, open_report):
    page = open_report("#view=replies")
    page.select_option("[name=group]", "x")
    page.fill("[name=q]", "writing")
    page.locator("#case-list a").nth(1).click()
    page.click("#model-2")
    page.check("#raw")

    def read_state(tab):
        values = [tab.input_value("[name=q]"), tab.is_checked("#raw"), len(list_cases(tab))]
        return [get_open_case(tab), list_models(tab), *values]

    expected = ["a & #1", ["a", "b"], "writing", True, 5]
    assert read_state(page) == expected
    page.reload()
    assert read_state(page) == expected
    new_tab = page.context.new_page()
    new_tab.goto(page.url)
    assert read_state(new_tab) == expected
    page.keyboard.press("j")
    assert get_open_case(page) == "other0"
    page.go_back()
    assert read_state(page) == expected

    new_tab.goto(page.eval_on_selector("#open-case .case-id a", "link => link.href"))
    assert (get_open_case(new_tab), len(list_cases(new_tab))) == ("a & #1", 10)
    assert "language fr" in new_tab.inner_text("#open-case dl")


def test_a_models_failures_keep_a_model_that_is_right_in_view(graded_run, open_report):
    page = open_report("#view=replies")
    page.select_option("[name=model]", "a")
    page.get_by_text("Failures", exact=True).click()
    assert list_cases(page) == ["hard", "a & #1", "partial"]
    page.get_by_text("Wrong where another is right", exact=True).click()
    assert (list_cases(page), list_models(page)) == (["a & #1"], ["a", "d", "b"])
    assert page.locator("#open-case .reply.match").count() == 1

    click_link(page, "Decision")
    click_link(page, "1 of which another model gets right")
    assert list_cases(page) == ["a & #1"]


def test_search_covers_only_content_and_marks_its_matches(graded_run, open_report):
    page = open_report("#view=replies")
    for label in ("grade", "user", "rubric", "ann", "(", "\\"):
        page.fill("[name=q]", label)
        assert list_cases(page) == []
    page.fill("[name=q]", "HARD it's")
    assert list_cases(page) == ["hard"]
    assert set(list_texts(page, "#open-case .reply mark")) == {"It’s", "hard"}
    page.fill("[name=q]", '"d writing about easy"')
    assert (list_cases(page), list_models(page)[0]) == (["easy"], "d")
    marks = page.locator("#open-case .reply mark").all_text_contents()
    assert "".join(marks) == "d writing\nabout easy"


def test_a_figure_opens_its_replies_and_both_ways_back_restore_the_focus(graded_run, open_report):
    page = open_report("#view=breakdown&by=language", flags=["--by", "language"])
    click_link(page, "95% interval")
    figure = page.locator("tr:visible", has_text="fr").locator("a").nth(1)
    for go_back in (page.go_back, lambda: page.click("#back")):
        figure.click()
        assert list_cases(page) == ["hard", "a & #1", "easy"]
        assert page.inner_text("#count") == "3 replies in 3 cases"
        assert page.inner_text("#filter-text") == "Filter: a · language = fr"
        assert "a writing" in page.inner_text("#open-case .reply.match")
        if go_back != page.go_back:
            click_link(page, "Next case")
        go_back()
        assert figure.evaluate("link => link === document.activeElement")
        assert list_texts(page, "h2") == ["95% interval by language"]


def test_each_count_opens_that_many_replies(open_report):
    run_command("demo", "--headless", "--db", "tui-eval.db")
    page = open_report()
    tables = page.locator(".card", has_text=re.compile("Failures by cause|Confusion matrix"))
    counts = tables.locator("td.n a").evaluate_all(
        "links => links.map(link => [link.textContent, link.href])"
    )
    assert len(counts) > 10
    for count, url in counts:
        page.goto(url)
        assert page.inner_text("#count").split()[0] == count


def test_matching_replies_that_have_no_column_are_named(graded_run, open_report):
    page = open_report()
    click_link(page, "x")
    assert "Also matching: " in page.inner_text(".hidden-matches")
    page.get_by_text("Show them").click()
    assert sorted(list_models(page)) == list("abcd")


def test_a_page_without_some_cases_says_so_beside_a_figures_replies(user, open_report, monkeypatch):
    monkeypatch.setattr(report, "MAX_BYTES", 2_500_000)
    rows = [build_row(f"c{number}", "a", "x " * 300, status="fail") for number in range(200)]
    user.import_rows(rows)
    page = open_report()
    click_link(page, "200 wrong")
    count = int(page.inner_text("#count").split()[0])
    notice = page.inner_text("#replies .omission")
    assert f"leaves out {200 - count} of 200 cases" in notice
    assert "may count more replies than its link opens" in notice

    assert len(list_cases(page)) == 50
    click_link(page, "↓ Later cases")
    assert (len(list_cases(page)), get_open_case(page)) == (count - 50, "c50")


def test_an_unknown_figure_or_case_in_the_url_opens_no_other(graded_run, open_report):
    page = open_report('#show="]constructor')
    assert "a figure that this report does not have" in page.inner_text("#filter-text")
    assert list_cases(page) == []
    page.goto(page.url.partition("#")[0] + "#case=absent")
    assert "“absent” is not among these" in page.inner_text("#open-case")


def test_columns_use_the_windows_width(graded_run, open_report):
    page = open_report("#case=easy&columns=a&columns=b")
    column = page.locator("#open-case .columns > *").first
    assert column.bounding_box()["width"] > 500
    page.set_viewport_size({"width": 2400, "height": 900})
    assert column.bounding_box()["width"] > 950


def test_a_phone_switches_between_models(graded_run, open_report):
    page = open_report(viewport=PHONE)
    click_link(page, "3 wrong")
    assert (list_cases(page), list_models(page)) == ([], ["a"])
    page.locator(".picker button", has_text="d").click()
    page.reload()
    assert list_models(page) == ["d"]
    click_link(page, "All cases")
    assert (len(list_cases(page)), list_models(page)) == (3, [])

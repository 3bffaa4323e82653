"""Markdown, as GitHub renders it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.conftest import build_row
from tests.reports.renderers.pages import ParsedHtml
from tui_eval.domain.text import format_one_line
from tui_eval.reports.renderers import markdown

TABLE_TAGS = {"table", "thead", "tbody", "tr", "th", "td"}
LIST_TAGS = {"ul", "li"}
ZERO_WIDTH_SPACE = "\u200b"
MARKUP = [*"\\`*_[]()<>|&~!#$:@-+=1. a", "www.e.com", "http://e.com", "&amp;"]


def render_markdown(text):
    return ParsedHtml(MarkdownIt("gfm-like").render(text))


@pytest.mark.parametrize("flags", [[], ["--replies"]])
def test_markup_is_escaped_and_tables_stay_valid(varied_user, flags):
    page = render_markdown(varied_user("export", *flags).stdout)
    assert page.tags <= TABLE_TAGS | LIST_TAGS | {"h1", "h2", "p", "br", "details", "summary"}
    assert "@b|<i>" in page.text.replace(ZERO_WIDTH_SPACE, "")


def iter_tables(text):
    """Yield each table as a list of columns, each a heading followed by its cells."""
    for block in text.split("\n\n"):
        if block.startswith("|"):
            header, _, *body = [line[2:-2].split(" | ") for line in block.strip().splitlines()]
            yield [[cell.strip() for cell in column] for column in zip(header, *body, strict=True)]


@pytest.mark.parametrize("graded", [False, True])
def test_the_demo_report_has_one_summary_page_and_collapsed_details(user, graded):
    printed = user("demo", "--db", "tui-eval.db").stdout
    if graded:
        user.grade_all(lambda model, _: 2 if model == "smollm2-1.7b" else 1)
    report = user("export").stdout
    summary_page, _, details = report.partition("\n<details>")
    assert len(summary_page.splitlines()) <= 50
    assert (summary_page == printed) != graded
    assert "Speed and cost" in details
    assert "Press" not in report


def test_no_table_is_empty_and_no_column_is_all_dashes(varied_user):
    reports = [varied_user("export").stdout]
    varied_user.import_rows([build_row("only", model) for model in "ab"])
    reports.append(varied_user("export").stdout)
    varied_user.import_rows(
        [build_row(f"c{n}", model, status="pass") for n in range(50) for model in "ab"]
    )
    reports.append(varied_user("export").stdout)
    tables = [table for report in reports for table in iter_tables(report)]
    assert len(tables) > 15
    for table in tables:
        assert len(table) > 1
        for heading, *cells in table:
            assert heading
            assert set(cells) - {"-", ""}


def test_a_model_name_is_escaped_in_a_collapsed_sections_title(user):
    name = "</summary><img src=x>"
    user.import_rows([build_row("c", name, grade=2), build_row("c", "b", grade=0)])
    page = render_markdown(user("export").stdout)
    assert "img" not in page.tags
    assert f"Against {name}, case by case" in page.text


@given(st.lists(st.sampled_from(MARKUP)).map("".join))
def test_escaped_text_renders_unchanged(text):
    table = f"| h |\n| - |\n| x{markdown.escape(text)}x |"
    bullet = f"- {markdown.escape_line(text.strip())}x"
    page = render_markdown(f"{table}\n\n{bullet}")
    assert page.tags == TABLE_TAGS | LIST_TAGS
    assert not page.links
    assert f"x{format_one_line(text)}x" in page.text.replace(ZERO_WIDTH_SPACE, "")

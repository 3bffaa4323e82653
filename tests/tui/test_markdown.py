"""Rendered Markdown hides no text, and highlights apply to the right words."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tui_eval.domain.query import compile_query
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.panes.search import highlight_matches
from tui_eval.tui.rendering.flow import Flow
from tui_eval.tui.rendering.lines import Highlight, fit_to_width, measure_line
from tui_eval.tui.rendering.markdown import blocks
from tui_eval.tui.rendering.markdown.flow import MarkdownFlow
from tui_eval.tui.rendering.pages import TextPage

VERBATIM_TEXTS = [
    '[the guide](https://example.com/a_b "Title")',
    "![a red bicycle](bike.png)",
    "<!-- hidden note --> <b>bold</b> <br>",
    "[1]: https://example.com/source",
    "<https://example.com>",
    "2*3*4 and 2 * 3 * 4 and x**2 + y**2",
    "__init__ and snake_case_name and _private_",
    "f(*args, **kwargs)",
    "COUNT(*), MAX(*) in src/*/*.py",
    r"C:\new\table \*stars\* \(x\)",
    "&amp; &lt; &#35;",
    "~~old~~ ~/notes",
    "7. seven\n7. again\n2) two",
    "one line\nand the next",
    "+ fast\n- costly",
    "#include <stdio.h>",
    "# of items: 3",
    "10\n- 3\n= 7",
    "12\n* 4x\n- (2 + 1)",
    "***",
    "| a | b |\n|---|---|\n| 1 | 2 | surplus |",
    "> | a | b |\n> |---|---|\n> | 1 | 2 |",
    "1. | a | b |\n   |---|---|\n   | 1 | 2 |",
]
WORDS = [
    *["word", "**bold words**", "*slanted*", "***both***", "`co*de`", "**a `b` c**", "日本語"],
    *["\u26a0\ufe0f", "\x1b[31m", "\r", "\t", "*", "**", "`", "|", "\\|", "#", "x" * 45, "-5"],
    *VERBATIM_TEXTS[:11],
]
LINE_PREFIXES = [
    "",
    "",
    "# ",
    "### ",
    "- ",
    "* ",
    "+ ",
    "  - ",
    "12. ",
    "> ",
    "> - ",
    "    ",
    "- # ",
]
phrases = st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join)
lines = st.tuples(st.sampled_from(LINE_PREFIXES), phrases).map("".join)
table_lines = st.lists(phrases, min_size=1, max_size=3).map(lambda cells: "|".join(cells))
tables = st.lists(table_lines, max_size=3).map(
    lambda body: "\n".join(["| Name | *Use* |", "|:--|--:|", *body])
)
fences = st.tuples(
    st.sampled_from(["```", "```python title=a.py", "~~~", "- ```sh", "````"]),
    lines,
    st.sampled_from(["```", "~~~", ""]),
).map("\n".join)
replies = st.lists(
    st.one_of(lines, tables, fences, st.sampled_from(["", "", "---", "===", "* * *"])), max_size=8
).map("\n".join)


def build_markdown_page(text, **options):
    page = TextPage(text, **options)
    page.flow = MarkdownFlow(text)
    return page


def render_text(page, width=60, height=2000):
    page.resize(width=width, height=height)
    return ["".join(text for text, _ in row).rstrip() for row in page.render_rows()]


def get_text_with_style(page, style):
    return "".join(
        text for row in page.render_rows() for text, segment_style in row if style in segment_style
    )


@given(replies, st.integers(12, 70))
def test_rendering_omits_only_markup_characters(text, width):
    rows = list(MarkdownFlow(text).iter_rows_from(0, width=width))
    drawn = Counter(i for row in rows for span in row.spans for i in range(span.start, span.end))
    assert set(drawn.values()) <= {1}
    for line in re.finditer(".+", text):
        hidden = {text[i] for i in range(*line.span()) if i not in drawn}
        is_rule = re.fullmatch(r"[-|: ]+", line.group())
        assert hidden <= set("-|: " if is_rule else "*`~#|- ")

    page = build_markdown_page(text)
    page.resize(width=width, height=2000)
    assert len(page.render_rows()) == len(rows)
    for row in page.render_rows():
        assert measure_line(row) <= width
        assert "\x1b" not in "".join(text for text, _ in fit_to_width(row, width))


@pytest.mark.parametrize("text", VERBATIM_TEXTS)
def test_what_a_browser_would_hide_or_change_is_shown_verbatim(text):
    assert render_text(build_markdown_page(text)) == text.splitlines()


@given(replies, st.lists(st.integers(-5, 5), max_size=8))
def test_scrolling_moves_a_window_over_the_rendered_rows(text, steps):
    all_rows, page, top = render_text(build_markdown_page(text), 24), build_markdown_page(text), 0
    render_text(page, 24, 3)
    for step in steps:
        page.scroll(step)
        top = max(0, min(top + step, len(all_rows) - 3))
        assert render_text(page, 24, 3) == all_rows[top : top + 3]


def test_headings_lists_emphasis_and_code_are_rendered():
    page = build_markdown_page(
        "## Plan\n* **Rest** well, and call `stop()` *early*\n\n```py a.py\n# *note*\n```"
    )
    assert render_text(page, 24) == [
        "Plan",
        "• Rest well, and call",
        "  stop() early",
        "",
        "┄┄ py a.py ┄┄┄┄┄┄┄┄┄┄┄┄┄",
        "# *note*",
        "┄" * 24,
    ]
    assert (
        get_text_with_style(page, TextStyle.BOLD) == "PlanRest"
        and get_text_with_style(page, TextStyle.ITALIC) == "early"
    )


def test_a_table_wraps_its_cells_and_becomes_records_where_columns_do_not_fit():
    table = "| Frame | Notes |\n|---|---|\n| Aluminium | Stiff, light and rustproof |"
    assert render_text(build_markdown_page(table), 26) == [
        "Frame     │ Notes",
        "──────────┼───────────────",
        "Aluminium │ Stiff, light",
        "          │ and rustproof",
    ]
    assert render_text(build_markdown_page(table), 19)[2:5] == [
        "Frame: Aluminium",
        "Notes: Stiff, light",
        "  and rustproof",
    ]


@pytest.mark.parametrize("flow", [Flow, MarkdownFlow])
def test_wrapped_code_keeps_its_indent_and_is_marked(flow):
    page = TextPage("")
    page.flow = flow("```\n    return first + second + third\n```")
    assert render_text(page, 26)[1:3] == ["    return first + second", "    ↪ + third"]


def test_marks_apply_to_their_words_in_rendered_text():
    text = "# Title\n- **Set goals** today\n\n| a | b |\n|-|-|\n| one | wrong |"
    start = text.index("wrong")
    page = build_markdown_page(text, marks=[Highlight(start, start + 5, TextStyle.FAILED_SPAN)])
    highlight_matches(page, compile_query("GOALS today"))
    render_text(page)
    assert get_text_with_style(page, TextStyle.FAILED_SPAN) == "wrong"
    assert get_text_with_style(page, TextStyle.SEARCH_MATCH) == "goals today"


def test_a_match_deep_in_a_tall_table_row_is_scrolled_into_view():
    page = build_markdown_page(
        f"| a | b |\n|-|-|\n| {'word ' * 100}needle | x |\n\n" + "more\n" * 50
    )
    highlight_matches(page, compile_query("needle"))
    assert "needle" in "".join(render_text(page, 30, 5))


@pytest.mark.parametrize(
    "block", ["## Part\n\n- **a** point\n\n", "- item\n", "**a** ", "```\ncode\n\n", "|a|\n|-|\n"]
)
def test_a_reply_of_a_megabyte_is_parsed_only_where_it_is_read(monkeypatch, block):
    parsed = []
    parse = blocks.get_parser().parse
    monkeypatch.setattr(
        blocks.get_parser(), "parse", lambda text: parsed.append(text) or parse(text)
    )
    page = build_markdown_page(block * (1_000_000 // len(block)) + "the end")
    render_text(page, 60, 40)
    page.scroll_to(1)
    assert "the end" in " ".join(render_text(page, 60, 40))
    assert sum(map(len, parsed)) < 10_000


def test_an_item_that_starts_with_a_number_keeps_its_bullet():
    assert render_text(build_markdown_page("- 3 eggs")) == ["• 3 eggs"]


@pytest.mark.parametrize("flow", [Flow, MarkdownFlow])
def test_a_number_that_fits_a_row_is_not_split(flow):
    page = TextPage("")
    page.flow = flow("Some 15,220,700 texts")
    assert render_text(page, width=12) == ["Some", "15,220,700", "texts"]

from hypothesis import given
from hypothesis import strategies as st

from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.flow import WRAP_SYMBOL
from tui_eval.tui.rendering.highlighting import find_differing_words, iter_syntax_highlights
from tui_eval.tui.rendering.lines import Highlight, fit_to_width, measure_line
from tui_eval.tui.rendering.pages import TextPage

GRAPHEMES = [*"ab 日\n\t\u0301", "\u26a0\ufe0f", "1\ufe0f\u20e3", "👨\u200d👩\u200d👧", "👍🏽"]
texts = st.lists(st.sampled_from([*GRAPHEMES, "\x1b"]), max_size=200).map("".join)


def render_page(page, width, height):
    page.resize(width=width, height=height)
    return page.render_rows()


def get_row_texts(rows):
    return ["".join(text for text, _ in row) for row in rows]


def strip_whitespace(rows):
    return "".join("".join(get_row_texts(rows)).replace(WRAP_SYMBOL, "").split())


@given(texts, st.integers(4, 30))
def test_wrapping_fits_the_width_and_drops_only_whitespace(text, width):
    rows = render_page(TextPage(text), width, 1000)
    assert all(measure_line(row) <= width == measure_line(fit_to_width(row, width)) for row in rows)
    assert strip_whitespace(rows) == "".join(text.split())


@given(
    st.lists(st.sampled_from(GRAPHEMES), max_size=100).map("".join), st.integers(4, 30), st.data()
)
def test_painting_loses_no_character_however_the_text_is_coloured(text, width, data):
    boundaries = sorted(data.draw(st.sets(st.integers(0, len(text)), max_size=6)))
    marks = [
        Highlight(start, end, TextStyle.DIFFERENCE)
        for start, end in zip(boundaries[::2], boundaries[1::2], strict=False)
    ]
    painted = [
        fit_to_width(row, width) for row in render_page(TextPage(text, marks=marks), width, 1000)
    ]
    assert strip_whitespace(painted) == "".join(text.split())


def test_a_two_code_point_emoji_does_not_truncate_its_row():
    rows = render_page(TextPage("\u26a0\ufe0f Refund the customer in total: 1000"), 36, 5)
    assert "1000" in "".join(get_row_texts([fit_to_width(row, 36) for row in rows]))


@given(texts, st.lists(st.integers(-5, 5)))
def test_scrolling_moves_a_window_over_the_wrapped_rows(text, steps):
    all_rows, page, top = get_row_texts(render_page(TextPage(text), 8, 1000)), TextPage(text), 0
    render_page(page, 8, 3)
    for step in steps:
        page.scroll(step)
        top = max(0, min(top + step, len(all_rows) - 3))
        assert get_row_texts(render_page(page, 8, 3)) == all_rows[top : top + 3]


def test_a_diff_marks_the_words_that_the_other_lacks():
    text = "The refund arrives on Tuesday."
    assert [
        text[start:end]
        for start, end, _ in find_differing_words(text, "The refund arrives by Friday.")
    ] == ["on Tuesday"]


def test_json_and_fenced_code_get_colour_and_prose_gets_none():
    assert [style for *_, style in iter_syntax_highlights('{"a": 1}')] == [
        TextStyle.CODE_KEY,
        TextStyle.CODE_NUMBER,
    ]
    assert [style for *_, style in iter_syntax_highlights("Try:\n```python\nreturn\n```")] == [
        TextStyle.CODE_KEYWORD
    ]
    assert not list(iter_syntax_highlights("If in doubt, return it."))

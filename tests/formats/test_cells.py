"""Formula escaping in spreadsheet cells."""

from hypothesis import given
from hypothesis import strategies as st

from tui_eval.formats.cells import escape_formula, unescape_formula


@given(st.text("'=+-@ \ta"))
def test_escaped_text_is_not_a_formula_and_round_trips(text):
    escaped = escape_formula(text)
    assert not escaped.lstrip().startswith(("=", "+", "-", "@"))
    assert unescape_formula(escaped) == text


def test_an_apostrophe_before_plain_text_is_kept():
    assert unescape_formula("'Tis the season") == "'Tis the season"

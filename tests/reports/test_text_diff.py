"""The diff of two prompts."""

from tui_eval.reports.comparison.text_diff import compute_edit_key, diff_lines


def format_diff(before, after):
    return [
        line.symbol + "".join(f"<{text}>" if changed else text for text, changed in line.parts)
        for line in diff_lines(before, after)
    ]


def test_a_changed_last_line_comes_with_two_lines_of_context():
    rules = "".join(f"rule {number}\n" for number in range(10))
    assert format_diff(rules + "Be very kind.", rules + "Be very brief.") == [
        " … 8 lines the same",
        " rule 8",
        " rule 9",
        "-Be very <kind>.",
        "+Be very <brief>.",
    ]


def test_a_long_paragraph_is_truncated_to_its_change():
    filler = "and so on " * 300
    removed, added = format_diff(f"{filler}five days {filler}", f"{filler}ten days {filler}")
    assert "on <five> days" in removed
    assert "on <ten> days" in added
    assert len(added) < 130


def test_a_change_of_whitespace_alone_is_visible():
    assert format_diff("a b", "a b ") == ["-a b", "+a b<·>"]
    assert format_diff("a b", "a\tb") == ["-a<·>b", "+a<→>b"]
    assert format_diff("a b", "a\u00a0b")[1] == "+a<<U+00A0>>b"
    assert format_diff("a", "a\n") == [" a", "+<↵>"]


def test_a_rewritten_passage_is_marked_as_one():
    assert format_diff("Be warm always.", "Be short here.")[1] == "+Be <short here>."


def test_one_edit_of_a_template_has_one_key_whatever_the_row_holds():
    keys = {
        compute_edit_key(f"Say: {row}", f"Say briefly: {row}") for row in ("a", "briefly: Say", "")
    }
    assert len(keys) == 1
    assert compute_edit_key("Say: a", "Say twice: a") not in keys

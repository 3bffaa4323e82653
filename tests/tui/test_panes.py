"""Long cases and replies: prompt folding, pane widths, rendering and search."""

import re
from dataclasses import replace

import pytest

from tests.conftest import build_cases, build_row
from tests.screens import Window
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.message import parse_messages
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.panes.pane import build_panes
from tui_eval.tui.panes.viewport import PaneViewport
from tui_eval.tui.rendering.conversation import build_case_text

SMALL_SIZE = (80, 24)
REFERENCE = "Take the aluminium frame. " + "It is light and does not rust. " * 20


def build_essay(name):
    return "\n".join(f"{name} line {number} of a long reply" for number in range(80))


def import_essays(user, models="abcde", case_ids="c"):
    user.import_rows(
        [build_row(case, name, build_essay(name + case)) for case in case_ids for name in models]
    )


def import_chat(user):
    messages = [{"role": "system", "content": "You sell bicycles."}]
    for number in range(9):
        messages.append({"role": "user", "content": f"Question {number}?"})
        messages.append({"role": "assistant", "content": f"Answer {number}."})
    messages.append({"role": "user", "content": "Which frame should I buy?"})
    user.import_rows(
        [
            {"case": "c", "model": name, "output": name, "messages": messages}
            | {"reference": REFERENCE}
            for name in "ab"
        ]
    )


def list_pane_boxes(window):
    return window.layout.box_rows[1]


def list_pane_labels(window):
    return re.findall(r"[━─] (?:◀\d )?([A-E]) ", window.text)


def list_top_line_numbers(window):
    return [box.panel.page.render_rows()[0][0].text.split()[2] for box in list_pane_boxes(window)]


@pytest.mark.parametrize("size", [SMALL_SIZE, (120, 35), (200, 50)])
def test_a_long_chat_opens_on_its_question_and_its_reference(user, size):
    import_chat(user)
    with Window(size=size) as window:
        assert window.text.count("user: Which frame should I buy?") == 1
        assert "Take the aluminium frame." in window.text
        assert "▸ system prompt and 18 earlier turns" in window.text
        assert "Answer 8." not in window.text
        assert "assistant: Answer 8." in window.press(",")
        assert "system: You sell bicycles." in window.press(*"," * 12)


def test_a_long_context_shows_both_of_its_ends(user):
    prompt = "Read this report.\n" + "Sales rose again. " * 1000 + "\nWhat rose?"
    user.import_rows([build_row("c", "a", "Sales", prompt=prompt, reference="Sales did.")])
    with Window(size=SMALL_SIZE) as window:
        for text in ("Read this report.", "more words", "What rose?", "Reference: Sales did."):
            assert text in window.text
        assert "more words" not in window.press(".")


def test_tool_calls_their_results_and_images_are_shown_as_text():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 999}}
    call = {"id": "1", "function": {"name": "stock", "arguments": '{"size": 54}'}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Have you this?"}, image]},
        {"role": "assistant", "content": "I will look.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "3 left"},
    ]
    assert build_case_text(Case(id="c", messages=parse_messages(messages))).text.splitlines() == [
        "user: Have you this?",
        "[image: image/png d1890c89]",
        "assistant: I will look.",
        '→ stock({"size": 54})',
        "tool result: 3 left",
    ]


@pytest.mark.parametrize(("size", "essays"), [(SMALL_SIZE, 2), ((120, 35), 2), ((200, 50), 3)])
def test_pane_count_depends_on_reply_length(user, size, essays):
    user.import_rows([build_row("c", name, f"Yes, {name}") for name in "abcde"])
    with Window(size=size) as window:
        assert len(list_pane_boxes(window)) == 5
    user.import_rows(
        [build_row("c", name, "Yes " + name) for name in "abcd"]
        + [build_row("c", "e", build_essay("e"))]
    )
    with Window(size=size) as window:
        columns = [box.columns for box in list_pane_boxes(window)]
        assert len(columns) == essays
        for letter in "ABCDE":
            assert f"Rubric for {letter}" in window.text and letter in list_pane_labels(window)
            assert [box.columns for box in list_pane_boxes(window)] == columns
            window.press("2")


def test_widths_are_stable_while_replies_stream(user):
    import_essays(user, models="abc")
    with Window() as window:
        screen = window.state.load_case_screen("c", repeat=1)
    complete = build_panes(screen, blind=True)
    streaming = [
        replace(pane, slot=replace(pane.slot, reply=None), streaming=Completion(output=pane.text))
        for pane in complete
    ]
    panes = PaneViewport()
    for arrived in range(3):
        panes.update(complete[:arrived] + streaming[arrived:], focus=0, width=120)
        assert panes.visible_indexes == [0, 1, 2]
    panes.update(complete, focus=0, width=120)
    assert panes.visible_indexes == [0, 1]


def test_a_chosen_pane_count_persists_across_screens(user):
    import_essays(user, case_ids="cd")
    with Window(size=(120, 35)) as window:
        window.press(">", ">", ">")
        assert "All panes are already visible" in window.press(">")
        window.press("<", *"22222")
        assert len(list_pane_boxes(window)) == 4
        window.press("W")
        assert len(list_pane_boxes(window)) == 2


def test_a_pinned_pane_stays_visible_for_one_screen(user):
    import_essays(user, case_ids="cd")
    with Window(size=(120, 35)) as window:
        assert "B · pinned" in window.press("l", "P")
        window.press("l", "l", "l")
        assert list_pane_labels(window) == ["B", "E"]
        window.press(*"2222")
        assert "pinned" in window.text
        assert "pinned" not in window.press("2")


def test_equals_never_grades_a_hidden_pane(user):
    import_essays(user, models="abc")
    with Window(size=SMALL_SIZE) as window:
        assert "cannot grade hidden panes: C" in window.press("2", "=")
        assert [reply["grade"] for reply in user.export_replies()].count(2) == 1
        assert "Everything is graded" in window.press(">", "=")


def test_synced_panes_scroll_together_and_a_new_one_joins_them(user):
    import_essays(user)
    with Window(size=(120, 35)) as window:
        window.press("|", "J", "J", "J")
        assert list_top_line_numbers(window) == ["3", "3"]
        window.press("l", "l")
        assert list_top_line_numbers(window) == ["3", "3"]
        window.press("|", "J")
        assert list_top_line_numbers(window) == ["3", "4"]


def test_markdown_starts_rendered_only_where_a_case_has_no_checks(user):
    user.import_rows([build_row("c", "a", "- **Rest** well")])
    with Window() as window:
        assert "• Rest well" in window.text
        assert "- **Rest** well" in window.press("m")
    user.server.set_responses("- **Rest** well")
    user.run(build_cases(1, checks=[{"contains": "Rest"}], rubric=["Good"]))
    with Window() as window:
        assert "- **Rest** well" in window.text
        assert "• Rest well" in window.press("m")


def test_a_diff_marks_rendered_words(user):
    user.import_rows(
        [build_row("c", "a", "- **Rest** today"), build_row("c", "b", "- **Rest** tomorrow")]
    )
    with Window() as window:
        window.press("d")
        assert window.get_styles_of("tomorrow") == {TextStyle.DIFFERENCE}
        assert window.get_styles_of("Rest") == {TextStyle.BOLD}


def test_search_highlights_every_pane_and_cycles_through_the_matches(user):
    import_essays(user, models="abc")
    with Window(size=SMALL_SIZE) as window:
        assert '3 matches for "LINE 70"' in window.press("/", *"LINE 70", "enter")
        assert window.text.count("line 70 of") == 2 and window.get_styles_of("line 70") == {
            TextStyle.SEARCH_MATCH
        }
        assert "Rubric for A" in window.press(";", ";")
        assert "Match 3 of 3" in window.press(";") and "C" in list_pane_labels(window)
        assert window.text.count("line 70 of") == 2
        window.press("escape")
        assert window.get_styles_of("line 70") == {TextStyle.PLAIN} and "found" not in window.text
    assert {reply["grade"] for reply in user.export_replies()} == {None}


def test_search_unfolds_turns_and_escape_folds_them_again(user):
    import_chat(user)
    with Window(size=SMALL_SIZE) as window:
        assert "assistant: Answer 3." in window.press("/", *"answer 3", "enter")
        assert "Which frame should I buy?" in window.press("escape")
        assert 'No match for "(["' in window.press("/", *"([", "enter")


def test_an_active_search_leaves_the_next_question_visible(user):
    filler = "Sales rose again. " * 200
    prompt = f"{filler} The okapi left. {filler}\nWhat rose?"
    user.import_rows([build_row(case, "a", case, prompt=prompt) for case in "xy"])
    with Window(size=SMALL_SIZE) as window:
        assert "okapi left" in window.press("/", *"okapi", "enter")
        window.press("2")
        assert "What rose?" in window.text and "· 1 found" in window.text
        assert "okapi left" in window.press("p")
        assert "okapi left" in window.press("escape", ";")


def test_blank_lines_do_not_push_a_question_out_of_a_folded_prompt(user):
    prompt = "Sales rose again. " * 200 + "\n\nWhat rose?\n\n\n\nBe brief." + "\n" * 30
    user.import_rows([build_row("c", "a", "Sales", prompt=prompt, reference="Sales did.")])
    with Window(size=SMALL_SIZE) as window:
        for text in ("What rose?", "Be brief.", "Reference: Sales did."):
            assert text in window.text
        assert "↓ 5%" in window.text


def test_pinning_is_rejected_with_one_visible_pane(user):
    import_essays(user)
    with Window(size=SMALL_SIZE) as window:
        assert "Pinning needs two visible panes" in window.press("z", "P")
        assert "pinned" not in window.press("z")


def test_paging_and_switching_do_not_read_a_whole_reply_again(user, monkeypatch):
    import_essays(user)
    with Window() as window:
        flow = list_pane_boxes(window)[0].panel.page.flow
        monkeypatch.delattr(Completion, "display_text")
        monkeypatch.delattr(Completion, "all_reasoning")
        assert "line 40 of" in window.press("space", "m", "m")
        assert list_pane_boxes(window)[0].panel.page.flow is flow

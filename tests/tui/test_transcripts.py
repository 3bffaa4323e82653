"""Transcripts in the panes: tool calls, user turns, context, navigation, search and blinding."""

import json
import random
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.runner import test_conversations
from tests.runner.test_tool_loop import FIND_ORDER, build_calls, build_case
from tests.screens import Window
from tests.server import DONE, build_delta, build_error, build_stream
from tests.terminal import Terminal
from tui_eval.reports.text_style import TextStyle
from tui_eval.storage import edits
from tui_eval.storage.database import open_store
from tui_eval.tui.rendering import flow

SMALL_SIZE = (80, 24)


def build_call(name, result="ok", **arguments):
    call = {"id": "toolu_secret", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "toolu_secret", "content": result},
    ]


def build_message(text, role="assistant"):
    return [{"role": role, "content": text}]


def build_lookups(count):
    return [
        message
        for number in range(1, count + 1)
        for message in build_call("look", f"result-{number}.", page=number)
    ]


def import_transcripts(user, *transcripts, **fields):
    user.import_rows(
        [
            {"case": "c", "model": f"model-{index}", "prompt": "Help.", "transcript": transcript}
            | fields
            for index, transcript in enumerate(transcripts)
        ]
    )


def list_pane_rows(window):
    """Return the text of each pane's rows. The order of the panes is random."""
    return [
        ["".join(text for text, _ in line).rstrip() for line in box.panel.page.render_rows()]
        for box in window.layout.box_rows[1]
    ]


def list_cursor_rows(window):
    return sorted(
        "".join(text for text, _ in line).rstrip(" ─")
        for box in window.layout.box_rows[1]
        for line in box.panel.page.render_rows()
        if line and TextStyle.CURSOR_ROW in line[0].style
    )


@pytest.mark.parametrize("size", [SMALL_SIZE, (120, 35), (200, 50)])
def test_the_answer_stays_in_view_while_the_steps_scroll(user, size):
    import_transcripts(user, build_lookups(60) + build_message("It is **done**."))
    with Window(size=size) as window:
        assert 'look({"page": 1}) → result-1.' in window.text
        seen = window.text
        for key in ["space"] * 10:
            assert "It is done." in window.press(key)
            seen += window.text
        assert all(f"result-{number}." in seen for number in range(1, 61))
        assert "result-1." in window.press(*"b" * 10)


def test_paging_shows_every_line_of_long_steps_and_of_a_long_answer(user):
    result, answer = ("\n".join(f"{name}-{n}." for n in range(50)) for name in ("row", "line"))
    import_transcripts(user, build_call("read", result) + build_message(answer))
    with Window(size=SMALL_SIZE) as window:
        window.press("Z")
        for key in ("space", "b"):
            seen = window.text + "".join(window.press(key) for _ in range(20))
            assert all(text in seen for text in [*result.split(), *answer.split()])


def test_a_call_expands_and_collapses_in_all_panes(user):
    import_transcripts(
        user,
        *(build_call("find", "filler " * 20 + f"end-{n}") + build_message(n) for n in "12"),
    )
    with Window() as window:
        assert "M expand" in window.text
        assert "end-" not in window.text
        assert window.press("M").count("end-") == 2
        assert "end-" not in window.press("M")
        assert window.press("Z").count("end-") == 2
        assert "expand or collapse all steps" in window.press("?")


def test_a_click_selects_a_step_and_a_second_click_expands_it(user):
    import_transcripts(user, build_call("find", "filler " * 40 + "end.") + build_message("Done."))
    with Window() as window:
        for is_expanded in (False, True):
            window.layout.box_rows[1][0].panel.on_click(0)
            assert ("end." in window.draw()) == is_expanded


def test_keys_move_all_panes_by_step_and_by_turn(user):
    second_turn = build_message("Again.", "user")
    import_transcripts(
        user,
        build_call("one") + build_call("two") + build_message("Hi.") + second_turn
        + build_message("Bye."),
        build_call("one") + build_message("Hello.") + second_turn + build_message("Ciao."),
    )  # fmt: skip
    with Window() as window:
        expected_rows = [
            ["▸1 one() → ok"] * 2,
            ["≠2 two() → ok"],
            ["▸2 Hello.", "▸3 Hi."],
            ["▸ ▌user: Again."] * 2,
            ["── answer", "── ≠ answer"],
        ]
        for rows in expected_rows:
            window.press("J")
            assert list_cursor_rows(window) == rows
        assert "This is the last step." in window.press("J")
        window.press('"')
        assert list_cursor_rows(window) == ["▸ ▌user: Again."] * 2
        window.press('"')
        assert list_cursor_rows(window) == expected_rows[0]


def test_the_cursor_starts_among_the_visible_steps(user):
    import_transcripts(user, build_lookups(60) + build_message("Done."))
    with Window(size=SMALL_SIZE) as window:
        window.press("space", "space")
        [[first_row, *_]] = list_pane_rows(window)
        window.press("J")
        assert list_cursor_rows(window) == ["▸" + first_row[1:]]


def test_the_first_different_call_is_marked_whatever_the_wording(user):
    import_transcripts(
        user,
        *(
            build_message(f"I will {verb}.") + build_lookups(30) + build_call(verb)
            + build_message("Done.")
            for verb in ("refund", "cancel")
        ),
    )  # fmt: skip
    with Window(size=SMALL_SIZE) as window:
        assert not any("≠" in row for rows in list_pane_rows(window) for row in rows)
        window.press("#")
        assert list_cursor_rows(window) == ["≠32 cancel() → ok", "≠32 refund() → ok"]


def test_context_is_apart_from_the_answer_and_is_searched(user):
    import_transcripts(user, build_message("14 days."), context=["Refunds take 14 days.", "Gifts"])
    with Window(view="Run") as window:
        [rows] = list_pane_rows(window)
        assert [row.strip("─ ") for row in rows] == [
            "context",
            "1 Refunds take 14 days.",
            "2 Gifts",
            "answer",
            "14 days.",
        ]
        assert '1 with "gifts"' in window.press("/", *"gifts", "enter")


def test_a_search_expands_the_result_that_has_the_match(user):
    result = "hay " * 50_000 + "needle " + "hay " * 50_000
    steps = build_lookups(20) + build_call("read", result) + build_lookups(20)
    import_transcripts(user, steps + build_message("No needle."))
    with Window(size=SMALL_SIZE) as window:
        window.press("/", *"needle", "enter")
        assert "2 found" in window.text
        assert "21 read()" in window.text
        assert "hay needle" in window.text or "needle hay" in window.text
        assert TextStyle.SEARCH_MATCH in window.get_styles_of("needle")
        assert "Match 2 of 2" in window.press(";", ";")
        assert window.press("escape").count("needle") == 1


def test_diff_marks_the_arguments_that_differ(user):
    import_transcripts(
        user, *(build_call("refund", order=n) + build_message("Ok.") for n in (7, 8))
    )
    with Window() as window:
        window.press("d")
        assert window.get_styles_of('"order"') == {TextStyle.DIFFERENCE}
        assert not any(TextStyle.DIFFERENCE in style for style in window.get_styles_of("refund"))


def test_blind_panes_hide_ids_json_style_reasoning_tags_and_errors(user):
    arguments = {"alpha": '{"order":1,"note":"\\u00e9"}', "beta": '{\n "note": "é", "order": 1}'}

    def respond(request):
        if request.turns[-1]["role"] != "tool":
            return build_calls(("refund", arguments[request.model]), id_prefix="toolu_")
        if request.model == "alpha":
            return "<think>Hmm.</think>Sorry."
        return build_error(400, "beta is retired")

    user.server.script = respond
    user.run(build_case(rubric="Good"), models=list(arguments), code=3)
    with Window(view="Run", size=(200, 40)) as window:
        call_row = ' 1 refund({"note": "é", "order": 1}) ✗ Error: No such order'
        assert [rows[0] for rows in list_pane_rows(window)] == [call_row] * 2
        assert window.get_styles_of("No such order") == {TextStyle.BAD}
        shown = window.press("Z")
        pane_row = window.router.view._panes
        for key in ("left", "right"):
            window.press(key)
            shown += pane_row.get_focused_pane().format_full_text()
        assert "step 1 calls refund(" in shown
        assert not any(text in shown for text in ("toolu_", "think", "Hmm", "retired"))
        assert "beta is retired" in window.press("r")


def test_the_reasoning_of_every_step_is_shown_on_request(user):
    steps = build_call("find") + build_message("Done.")
    steps[0]["reasoning_content"] = "Look first."
    import_transcripts(user, steps)
    with Window() as window:
        assert "t shows its reasoning" in window.text
        assert "Look first." not in window.text
        assert "Look first." in window.press("t")


def test_failures_opens_on_the_step_that_a_check_names(user):
    lookups = [build_calls(("find_order", "{}"))] * 20
    user.server.set_responses(*lookups, build_calls(("refund", '{"order":881}')), *lookups, "Ok.")
    user.run(build_case(max_steps=50, checks=[{"not_tool_call": "refund"}]), models="a")
    with Window(view="Failures", size=SMALL_SIZE) as window:
        assert '✗21 refund({"order": 881}) → done' in window.text
        assert '"order":881' not in window.text
        assert "K J step  M expand" in window.text
        window.press("M")
        assert list_cursor_rows(window) == ['✗21 refund({"order": 881})']


def test_steps_appear_while_the_reply_is_in_progress(user):
    release = threading.Event()
    answer = build_stream(
        build_delta(content="It was"), release, build_delta(content=" sent."), DONE
    )
    user.server.set_responses(build_calls(("find_order", "{}")), answer)
    with Terminal("run", user.write_suite(build_case(), models="a")) as terminal:
        terminal.wait_for('find_order() → {"status": "sent"}', "in progress", "It was")
        release.set()
        terminal.wait_for("── answer", "It was sent.")


def test_the_case_panel_has_the_simulated_users_instructions(user):
    case = test_conversations.build_case(user, max_turns=2)
    user.run([case | {"rubric": "Good"}], models="a")
    with Window() as window:
        assert "Simulated user: You lost the receipt." in window.text


def run_with_different_steps(user):
    """Make two runs whose replies have the same answer, after different calls."""
    for order in (1, 2):
        user.server.set_responses(build_calls(("find_order", f'{{"order": {order}}}')), "Sent.")
        user.run(build_case(tools=[FIND_ORDER], rubric="Good"), models="a")


def test_two_runs_with_the_same_answer_and_different_steps_are_graded_apart(user):
    run_with_different_steps(user)
    with Window(view="History") as window:
        window.press("c", "g")
        assert '{"order": 1}' in window.text
        assert '{"order": 2}' in window.text


def test_a_note_is_not_copied_to_a_reply_with_different_steps(user, tmp_path):
    run_with_different_steps(user)
    with Window(run=1) as window:
        window.press("n", *"wrong", "enter")
    with open_store(tmp_path / "tui-eval.db") as store:
        edits.copy_notes(store, old_id=1, new_id=2)
    assert user.run_sql("select count(*) from reply_notes") == [(1,)]


def test_a_key_wraps_only_a_bounded_number_of_rows(user, monkeypatch):
    steps = build_call("read", "word " * 200_000) + build_lookups(60)
    import_transcripts(user, *(steps + build_message(f"Answer {n}.") for n in range(2)))
    wrapped_rows = []
    find_row_end = flow.find_row_end

    def count_row(*arguments, **options):
        wrapped_rows.append(1)
        return find_row_end(*arguments, **options)

    monkeypatch.setattr(flow, "find_row_end", count_row)
    with Window() as window:
        for key in [*"MJKZ", "space", "end", "b", "b", "home", "d"]:
            wrapped_rows.clear()
            window.press(key)
            assert len(wrapped_rows) < 2000, key


@pytest.mark.parametrize(
    "arguments", ['{"a": "\\ud800"}', "[" * 5000, "[" * 900 + "]" * 900, "9" * 5000]
)
def test_unusual_arguments_are_shown(user, arguments):
    steps = build_call("find") + build_message("Done.")
    steps[0]["tool_calls"][0]["function"]["arguments"] = arguments
    import_transcripts(user, steps)
    with Window() as window:
        assert b"find(" in window.text.encode()
        assert b"find(" in window.press("M").encode()


@pytest.mark.parametrize("size", [(24, 10), (40, 13), SMALL_SIZE])
def test_random_keys_keep_the_rows_within_the_pane(user, size):
    blank_steps = (
        build_call("", "") + build_call("x", "\n" * 99) + build_message("\n \n" * 9, "user")
    )
    wide_steps = build_call("名前" * 30, "\x1b[2J日本語\t" * 99) + build_message("日本 " * 99)
    import_transcripts(
        user,
        blank_steps + build_message("a"),
        wide_steps + build_message("a", "user") + build_message("| a |\n|-|\n| b |\n" * 9),
        build_message("A single call."),
        build_lookups(3)[:-1],
    )
    keys = [*"JJJKMZ#'\"dmzlh|;b", "space", "home", "end", "shift+down", "shift+up"]
    with Window(size=size) as window:
        window.press("/", "a", "enter")
        for key in random.Random(0).choices(keys, k=400):
            window.press(key)
            for box in window.layout.boxes:
                assert len(box.panel.page.render_rows()) <= box.panel.page.height


def import_two_cases(user):
    rows = [
        {
            "case": case,
            "model": "m",
            "transcript": build_lookups(1) + build_message(f"Answer {case}."),
        }
        for case in "xy"
    ]
    user.import_rows(rows)


def wait_for_worker(window):
    window.state.loader.submit_to_worker(lambda _: None).result()


def test_next_case_is_loaded_before_the_grade_that_opens_it(user, monkeypatch):
    import_two_cases(user)
    with Window() as window:
        expected = "Answer y." if "Answer x." in window.text else "Answer x."
        wait_for_worker(window)
        monkeypatch.delattr("tui_eval.grading.screen.load_content")
        assert expected in window.press("2")


def test_prefetched_case_is_loaded_again_after_another_connection_writes(user):
    import_two_cases(user)
    with Window() as window:
        wait_for_worker(window)
        with closing(sqlite3.connect("tui-eval.db")) as connection, connection:
            connection.execute("update steps set output = 'Replaced.' where output like 'Answer%'")
        window.press("2")
        [slot] = window.state.session.screen.slots
        assert slot.reply.completion.output == "Replaced."


def test_closing_the_app_leaves_every_grade_in_the_database_file(user):
    import_two_cases(user)
    with Window() as window:
        window.press("2")
        wait_for_worker(window)
    assert not Path("tui-eval.db-wal").exists()

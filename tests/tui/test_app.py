"""The app in a pty. Keys are sent in bursts, which exposes ordering bugs."""

import base64
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.conftest import build_cases, build_row
from tests.server import DONE, build_delta, build_error, build_stream
from tests.terminal import CTRL_C, CTRL_P, DOWN, END, ENTER, ESCAPE, RIGHT, Terminal

MODELS = ["alpha", "bravo", "delta"]


def list_grading_order(user):
    """Return each reply's (case id, model), in grading order."""
    session, slots = user.open_session("someone else"), []
    while not session.end_reason:
        slots.append((session.screen.case.id, session.slot.model))
        session.skip()
    return slots


def build_blind_rows(count):
    return [
        build_row(f"c{n}", model, f"reply {n}{i}", latency_s=7.77)
        for n in range(count)
        for i, model in enumerate(MODELS)
    ]


def test_a_burst_with_undo_and_notes_applies_to_the_right_replies_and_survives_sigkill(user):
    user.import_rows(build_blind_rows(3))
    slots = list_grading_order(user)
    with Terminal("grade") as terminal:
        terminal.wait_for("0/9 graded")
        terminal.type(f"210u1nq 2 u [/] #odd{ENTER}2Nwas 0?{ENTER}s0", "5/9 graded")
    saved = {
        (reply["case"], reply["model"]): (reply["grade"], reply["note"])
        for reply in user.export_replies()
    }
    assert [saved[slot] for slot in slots[:7]] == [
        *[(2, None), (1, None), (1, None)],
        *[(2, "q 2 u [/] #oddwas 0?"), (None, None), (0, None), (None, None)],
    ]
    with Terminal("grade") as terminal:
        terminal.wait_for(slots[4][0], "Rubric for B", "note: q 2 u [/]")
        terminal.type("1111111", "9/9 graded", "Key ignored")
        terminal.send("q")
        assert terminal.wait_for_exit() == 0
    assert user.run_sql("select count(*) from grade_log") == [(11,)]


def test_the_demo_moves_to_grading_by_itself_and_ends_in_a_decision():
    with Terminal("demo", "--db", "demo.db", size=(80, 24)) as terminal:
        terminal.wait_for(
            "[Grade]", "recorded replies of smollm2-135m, smollm2-360m, smollm2-1.7b", "0 fails"
        )
        terminal.type("2" * 44 + ENTER + END, "[Decision]", "tool use", "(pick)")
        terminal.type("e", "wrote demo-run1.md")
        terminal.type("e", "wrote demo-run1-2.md")
    assert "is best on these 13 cases" in Path("demo-run1.md").read_text()


def test_no_view_names_an_ungraded_reply_until_it_is_revealed(user):
    user.import_rows(
        [
            reply | {"status": "fail", "cause": "odd", "items": ["Overall quality"]}
            for reply in build_blind_rows(2)
        ]
    )
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        for key, title in (("G", "Rubric"), ("F", "6 failures")):
            screen = terminal.type(key, title, "reply ")
            assert not [word for word in (*MODELS, "7.77") if word in screen]
        terminal.type("x", "Press r first")
        assert "7.77" not in terminal.type("R", "Cases", " A ", "●")
        terminal.type("Gr", "Rubric", *MODELS, "7.77")
        assert "alpha" not in terminal.type("222", "3/6 graded", "Rubric for A")


def test_model_text_is_shown_literally(user):
    hostile_text = "[/INST] [/ a[i] [bold]x \x1b[2J\x1b]0;title\x07 \u202e 日本語"
    user.import_rows(
        [
            build_row("[/c", "[/m", hostile_text, items=["[red]i"]),
            {**build_row("[/c", "b"), "output": "", "items": ["[red]i"]},
        ]
    )
    with Terminal("grade", size=(140, 30)) as terminal:
        terminal.wait_for(
            "[/INST] [/ a[i] [bold]x ␛[2J␛]0;title␇ \ufffd 日本語", "the reply is empty", "[red]i"
        )
        terminal.type("rd22D", "[Decision]", "[/m")
        for key, title in (("R", "Cases"), ("H", "Trend")):
            terminal.type(key, title, "[/m")
        assert b"]0;title\x07" not in terminal.raw


def test_a_long_reply_scrolls_zooms_copies_and_pages(user):
    text = "".join(f"line {n} {'word ' * 20}\n" for n in range(20_000)) + "the end"
    user.import_rows([build_row("c", "a", f"<think>private thought</think>{text}")])
    with Terminal("grade", env={"PAGER": "cat > paged.txt"}) as terminal:
        terminal.wait_for("line 0 ")
        assert "line 0 " not in terminal.type(" ", "line 12 ")
        terminal.type(END, "the end")
        terminal.type("t", "private thought")
        terminal.type(ESCAPE, "the end")
        terminal.send("o")
        terminal.wait_until(
            lambda: Path("paged.txt").exists() and Path("paged.txt").read_text() == text
        )


def test_a_narrow_screen_shows_two_panes_and_works_by_mouse_and_without_colour(user):
    user.import_rows(build_blind_rows(1))
    with Terminal("grade", size=(80, 24), env={"NO_COLOR": "1"}) as terminal:
        terminal.wait_for("q quit")
        terminal.type("<", "1 pane ▶")
        assert terminal.text.count("reply 0") == 2
        terminal.type(RIGHT * 2, "Rubric for C", "◀1")
        terminal.click(" B ─")
        terminal.wait_for("Rubric for B")
        terminal.click("partly")
        terminal.wait_for("saved 1 for B")
        terminal.type("zc", "to the clipboard")
        assert terminal.text.count("reply 0") == 1 and base64.b64encode(b"reply ") in terminal.raw
        terminal.resize(10, 3)
        terminal.wait_for("Window too")
        terminal.resize(200, 50)
        terminal.wait_for("Rubric")
        terminal.type("z?", "undo, as far back")
        terminal.click("History")
        terminal.wait_for("Trend")
        assert b"38;2;" not in terminal.raw


def test_a_locked_database_shows_an_error_and_keys_typed_ahead_are_dropped(user):
    user.import_rows(build_blind_rows(1))
    with Terminal("grade") as terminal, closing(sqlite3.connect("tui-eval.db")) as other:
        terminal.wait_for("0/3 graded")
        other.execute("begin immediate")
        assert "✓" not in terminal.type("210", "NOT SAVED", "locked", "Rubric for A")
        other.rollback()
        terminal.type("2", "saved 2 for A", "1/3 graded")
    assert user.run_sql("select grade from grade_log") == [(2,)]


CRASH_SCRIPT = """
import os
from tui_eval.cli import main
from tui_eval.grading.session import GradingSession
from tui_eval.tui.widgets.editor import Editor
from tui_eval.tui.widgets.palette import ActionPalette
def crash(*_):
    key = os.environ["OUR_KEY"]
    raise RuntimeError("injected crash")
{target} = crash
main()
"""


@pytest.mark.parametrize(
    ("target", "keys"),
    [
        ("GradingSession.undo", "u"),
        ("Editor.on_resize", "n"),
        ("Editor.render_line", "n"),
        ("ActionPalette._refresh_command_list", CTRL_P),
    ],
    ids=["an action", "a widget's handler", "painting", "a worker"],
)
def test_a_crash_report_shows_no_local_variable(user, target, keys):
    user.import_rows(build_blind_rows(1))
    command = [sys.executable, "-c", CRASH_SCRIPT.format(target=target)]
    with Terminal("grade", command=command, env={"OUR_KEY": "sk-secret"}) as terminal:
        terminal.wait_for("Rubric")
        terminal.send(f"2{keys}")
        assert terminal.wait_for_exit() == 70
        assert b"injected crash" in terminal.raw and b"sk-secret" not in terminal.raw
    assert user.run_sql("select grade from grades") == [(2,)]


def test_a_crash_in_reading_the_terminal_is_a_crash_too(user):
    user.import_rows(build_blind_rows(1))
    script = CRASH_SCRIPT.format(target="import textual.events; textual.events.Paste.__init__")
    command = [sys.executable, "-c", script]
    with Terminal("grade", command=command, env={"OUR_KEY": "sk-secret"}) as terminal:
        terminal.wait_for("Rubric")
        terminal.send("\x1b[200~a\x1b[201~")
        assert terminal.wait_for_exit() == 70
        assert b"injected crash" in terminal.raw and b"sk-secret" not in terminal.raw


def test_ctrl_c_saves_a_partly_typed_note(user):
    user.import_rows(build_blind_rows(1))
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        terminal.send(f"nhalf \x1b[200~a\nthought\x1b[201~{CTRL_C}")
        assert terminal.wait_for_exit() == 130
    assert user.run_sql("select note from notes") == [("half a thought",)]


def test_keys_mean_the_same_in_the_kitty_protocol_and_right_after_escape(user):
    user.import_rows(build_blind_rows(1))
    shift, shift_n, two = "\x1b[57441;2u", "\x1b[110;2u", "\x1b[50;;50u"
    with Terminal("grade") as terminal:
        terminal.wait_for("Rubric")
        terminal.type(f"{two}{shift}{shift_n}ok\x1bb\n", "note: ok ")
        terminal.type(f"?{ESCAPE}u", "undone")


def test_the_run_view_streams_and_gives_each_pane_its_verdict(user):
    release = threading.Event()
    slow = build_stream(
        build_delta(content='{"total": "tw'), release, build_delta(content='elve"}'), DONE
    )
    user.server.script = lambda request: {
        "a": '{"total": 12}',
        "b": slow,
        "c": build_error(401, "bad key"),
    }[request.model]
    suite = user.write_suite(
        build_cases(1, schema={"properties": {"total": {"type": "number"}}}), models="abc"
    )
    with Terminal("run", suite, size=(150, 30)) as terminal:
        terminal.wait_for(
            "a ✓ checks",
            "b streaming",
            '{"total": "tw',
            "/3 replies",
            "c stopped: HTTP 401: bad key",
            user.server.host,
        )
        release.set()
        terminal.wait_for("b ✗ wrong_type", "$.total: expected number")
        # A reply is shown before the run ends, and until then q would interrupt the run.
        terminal.wait_until(lambda: "/3 replies" not in terminal.text)
        terminal.send("q")
        assert terminal.wait_for_exit() == 3


def test_grading_starts_while_the_rest_still_runs(user):
    release = threading.Event()

    def script(_):
        return (
            "first"
            if len(user.server.requests) == 1
            else build_stream(release, build_delta(content="second"), DONE)
        )

    user.server.script = script
    with Terminal(
        "run", user.write_suite(build_cases(2), models="a"), "--concurrency", "1"
    ) as terminal:
        terminal.wait_for("1/2 replies")
        terminal.type("G", "first", "Rubric")
        terminal.type("22", "Key ignored")
        release.set()
        terminal.wait_for("second", "1/2 graded")


@pytest.fixture
def failures(user):
    """Model a fails cases 1 and 2. Model b fails 2 and 3, and its call for case 4 errors."""
    wrong_replies = {
        ("a", "1"): '{"n": 7}',
        ("a", "2"): "nope",
        ("b", "2"): "never",
        ("b", "3"): '{"m": 1}',
        ("b", "4"): build_error(400),
    }
    user.server.script = lambda request: wrong_replies.get(
        (request.model, request.prompt[-1]), '{"n": 1}'
    )
    user.run(build_cases(5, expected={"n": 1}), code=3)
    return user


def list_case_ids(screen):
    return sorted(
        {line[4:6] for line in screen.splitlines() if line.startswith(("│ ▸ c", "│   c"))}
    )


def test_failures_can_be_filtered_searched_annotated_and_inspected(failures):
    with Terminal("review", size=(120, 40)) as terminal:
        terminal.wait_for("5 failures", "prose (2)")
        assert list_case_ids(terminal.type("v", "2 failures · only: models disagree")) == [
            "c1",
            "c3",
        ]
        terminal.wait_for("$.n: 7, expected 1", "b ✓ checks")
        assert list_case_ids(terminal.type("v", "only: all fail")) == ["c2"]
        terminal.type(ESCAPE, "5 failures")
        assert list_case_ids(terminal.type(f"fmodel a{ENTER}", "2 failures · model: a")) == [
            "c1",
            "c2",
        ]
        assert list_case_ids(
            terminal.type(f"/NOPE{ENTER}", "1 failure · model: a · text: NOPE")
        ) == ["c2"]
        terminal.type(f"nrude #tone{ENTER}x", "POST http://127.0.0.1", '"content": "question 2"')
        terminal.type(ESCAPE, "note: rude #tone")
        terminal.type(ESCAPE, "5 failures")
        assert list_case_ids(terminal.type(f"f#tone{ENTER}", "1 failure · tag: tone")) == ["c2"]


def test_failed_calls_are_retried_after_naming_the_host(failures):
    failures.server.set_responses('{"n": 1}')
    Path("suite.yaml").unlink()
    with Terminal("review") as terminal:
        terminal.wait_for("5 failures")
        terminal.type("a", f"Make 1 call to {failures.server.host}")
        terminal.type("a", "4 failures")
    assert len(failures.server.requests) == 11


def test_failures_lists_where_graders_and_the_judge_differ(user):
    grades_by_grader = {
        ("me", "person"): [2, 2, 2],
        ("bo", "person"): [2, 1, 2],
        ("wise", "model"): [2, 2, 0],
    }
    user.import_rows(
        [
            build_row(f"c{n}", "a", grade=g, grader=grader[0], grader_kind=grader[1])
            for grader in grades_by_grader
            for n, g in enumerate(grades_by_grader[grader])
        ]
    )
    with Terminal("review") as terminal:
        terminal.wait_for("nothing has a grade of 0")
        assert list_case_ids(
            terminal.type(f"fgraders{ENTER}", "only: graders differ", "1 Overall quality (bo)")
        ) == ["c1"]
        assert list_case_ids(terminal.type("v", "only: judge differs")) == ["c1", "c2"]


def test_history_compares_opens_and_deletes_runs(user):
    for output in ("the old words", "the old words", "the new words"):
        user.import_rows(
            [build_row("c", "a", output, status="pass" if "old" in output else "fail", items=[])]
        )
    with Terminal() as terminal:
        terminal.wait_for("[Decision]")
        terminal.type("H", "█████ █████ ▁▁▁▁▁")
        terminal.type(f"m{DOWN * 2}c", "Run 1 → run 3", "1.00 → 0.00")
        terminal.type(ENTER, "the old words", "the new words")
        terminal.type(ESCAPE, "Run 1 → run 3")
        terminal.type(ESCAPE, "Trend")
        terminal.type("X", "Delete run 1")
        terminal.type(f"X{ENTER}", "[Decision]", "replies, run 2")
    assert user.run_sql("select id from runs") == [(2,), (3,)]


def test_ordinary_grading_shows_the_settled_notice_and_w_stops_it(user):
    user.import_rows(
        [
            build_row(
                f"c{n}", m, order=n, grade=2 * (m == "alpha") if n < 12 else None, grader="me"
            )
            for n in range(20)
            for m in MODELS
        ]
    )
    with Terminal("grade") as terminal:
        terminal.wait_for("you may stop", "Rubric for A")
        terminal.type(f"w{ENTER}", "[Decision]", "significant")


def test_a_large_run_loads_its_views_in_the_background(user):
    user.import_rows(
        [
            build_row(f"c{n}", model, status="fail", cause="odd", items=["Overall quality"])
            for n in range(600)
            for model in MODELS
        ]
    )
    with Terminal("grade") as terminal:
        terminal.wait_for("0/1,800 graded")
        terminal.type("F", "1,800 failures")
        terminal.type("G21Dr", "without a grade: 1,798 replies")
        terminal.type("GuD", "without a grade: 1,799 replies")
        terminal.type("E", "wrote replies-run1.html")


def test_a_second_grader_sees_nothing_of_the_first_ones_grades(user):
    user.import_rows([reply | {"grade": 0, "grader": "ann"} for reply in build_blind_rows(1)])
    with Terminal("grade") as terminal:
        terminal.wait_for("0/3 graded")
        terminal.type("F", "nothing has a grade of 0")
        assert "Every model fails" not in terminal.type("D", "hidden")
        terminal.type("G222F", "3 failures", "(ann)")


def test_the_decision_view_does_not_identify_ungraded_replies(user):
    user.import_rows(
        [
            reply
            | {
                "status": "fail" if reply["model"] == "bravo" else "pass",
                "items": ["Overall quality"],
            }
            for reply in build_blind_rows(1)
        ]
    )
    with Terminal("grade", size=(100, 60)) as terminal:
        terminal.wait_for("Rubric")
        screen = terminal.type("D", "Press r to include them")
        assert "Errors" not in screen and "●" not in screen
        assert "pass rate" not in terminal.type("m", "[Groups]")
        terminal.type("r", "Errors", "pass rate")


def test_a_confirmation_applies_only_to_the_run_that_it_named(user):
    for _ in range(3):
        user.import_rows(build_blind_rows(1))
    with Terminal("review") as terminal:
        terminal.wait_for("[Failures]")
        terminal.type("HX", "Delete run 3")
        terminal.click("  1    20")
        terminal.type("X", "Delete run 1")
        # Delete without taking the run's lock, as the first release does.
        with closing(sqlite3.connect("tui-eval.db")) as other, other:
            other.execute("delete from run_replies where run_id = 3")
            other.execute("delete from run_cases where run_id = 3")
            other.execute("delete from runs where id = 3")
        terminal.type("R", "run 3 has been deleted")
    assert user.run_sql("select id from runs") == [(1,), (2,)]


def test_the_failures_cursor_stays_on_its_reply_while_others_arrive(user):
    release = threading.Event()
    user.server.script = lambda _: (
        "no"
        if len(user.server.requests) <= 3
        else build_stream(release, build_delta(content="no"), DONE)
    )
    suite = user.write_suite(build_cases(3, checks=[{"contains": "yes"}]), models="a", repeats=2)
    with Terminal("run", suite, "--concurrency", "1") as terminal:
        terminal.wait_for("3/6 replies")
        terminal.type("Fjj", "3 failures", "▸ c3")
        release.set()
        terminal.wait_for("6 failures", "▸ c3")


def test_a_retry_never_runs_python_from_a_stored_suite(user):
    Path("checks.py").write_text("def look(reply): return True")
    user.server.set_responses(build_error(400))
    user.run(build_cases(1, checks=[{"python": "checks.py:look"}]), models="a", code=3)
    with Terminal("review") as terminal:
        terminal.wait_for("1 failure")
        terminal.type("aa", "only from the suite's own file")
    assert len(user.server.requests) == 1

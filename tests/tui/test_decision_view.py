"""The Decision view: its first screen, and the replies that each cell opens."""

import re

import pytest

from tests.conftest import build_row
from tests.screens import Window
from tests.terminal import ENTER, Terminal
from tui_eval.analysis.decision.paired_comparison import PairedOutcome
from tui_eval.reports.failures import Failure
from tui_eval.reports.selection import ReplySelection
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import measure_line
from tui_eval.tui.rendering.model_names import shorten_names
from tui_eval.tui.view import Size


@pytest.fixture
def graded(user):
    def build_graded_row(case, model, *, kind, true, **fields):
        group = "code" if case in ("c1", "c2") else "prose"
        items = {"Kind": kind, "True": true}
        return build_row(case, model, group=group, items=items, grader="me", **fields)

    user.import_rows(
        [
            build_graded_row("c1", "good", kind=2, true=2),
            build_graded_row("c2", "good", kind=2, true=2),
            build_graded_row("c3", "good", kind=2, true=0, note="#rambles"),
            build_graded_row("c1", "poor", kind=0, true=0, status="fail", cause="fenced"),
            build_graded_row("c2", "poor", kind=2, true=2),
            build_graded_row("c3", "poor", kind=1, true=2),
        ]
    )
    return user


def iter_selections(window):
    """Move the cursor over every selectable cell, and yield its selection."""
    view = window.router.view
    for _ in view._list_tabs():
        page = view._page
        for _ in range(page.length):
            for _ in range(4):
                page.move_right(-1)
            for _ in range(4):
                if page.selection:
                    yield page.selection
                page.move_right(1)
            window.press("j")
        window.press("]")


def list_reversed_segments(window):
    return [
        segment for line in window.lines for segment in line if segment.style & TextStyle.REVERSE
    ]


def list_replies_for(selection):
    with Window(view="Decision", size=(80, 24)) as window:
        assert selection in iter_selections(window)
        window.press("enter")
        rows = window.router.view._failures.rows
    return [(row.cause, row.case.id, row.result.model) for row in rows if isinstance(row, Failure)]


@pytest.mark.parametrize(
    ("selection", "listed"),
    [
        (
            ReplySelection(model="good"),
            [("graded 1", "c3", "good"), ("graded 2", "c1", "good"), ("graded 2", "c2", "good")],
        ),
        (ReplySelection(group="prose"), [("graded 1", "c3", "good"), ("graded 1.5", "c3", "poor")]),
        (
            ReplySelection(model="poor", group="code"),
            [("fenced", "c1", "poor"), ("graded 2", "c2", "poor")],
        ),
        (
            ReplySelection(model="poor", item="Kind"),
            [("graded 0", "c1", "poor"), ("graded 1", "c3", "poor"), ("graded 2", "c2", "poor")],
        ),
        (ReplySelection(model="poor", cause="fenced"), [("fenced", "c1", "poor")]),
        (ReplySelection(model="good", tag="rambles"), [("graded 1", "c3", "good")]),
        (
            ReplySelection(model="poor", matchup=PairedOutcome.WINS, rival="good"),
            [("graded 1.5", "c3", "poor")],
        ),
        (
            ReplySelection(model="poor", matchup=PairedOutcome.TIES, rival="good"),
            [("graded 2", "c2", "poor")],
        ),
        (
            ReplySelection(model="poor", matchup=PairedOutcome.LOSSES, rival="good"),
            [("fenced", "c1", "poor")],
        ),
    ],
)
def test_enter_on_a_cell_opens_exactly_its_replies(graded, selection, listed):
    assert list_replies_for(selection) == listed


def test_escape_clears_a_search_and_then_returns_to_the_same_cell(graded):
    with Window(view="Decision") as window:
        before = window.press("j")
        assert "3 replies · poor" in window.press("enter")
        assert "1 reply · poor" in window.press(*"/on c2", "enter")
        assert "3 replies · poor" in window.press("escape")
        assert window.press("escape") == before
        assert "2 failures" in window.press("F", "f", *"model poor", "enter")


def test_a_cell_opens_no_reply_that_is_still_blind(user):
    rows = [build_row("done", model, grade=2, grader="me") for model in "ab"]
    user.import_rows(
        [*rows, build_row("open", "a", "unseen", grade=0, grader="me"), build_row("open", "b")]
    )
    with Window(view="Decision") as window:
        assert "1 reply" in window.press("enter")
        assert "unseen" not in window.text
        assert "2 replies" in window.press("escape", "r", "enter")


def import_models(user, models, *, group_count):
    """The first model is best, except in the first group."""
    user.import_rows(
        [
            build_row(
                f"c{case}",
                model,
                grade=1 if case == 0 else 0 if case % (rank + 1) else 2,
                grader="me",
                group=f"group {case % group_count}",
                cost_usd=0.01 / (rank + 1),
                latency_s=1 + rank,
            )
            for case in range(40)
            for rank, model in enumerate(models)
        ]
    )


def test_the_first_screen_of_the_demo_shows_the_whole_decision(user):
    user("demo", "--db", "tui-eval.db")
    user.grade_all(lambda model, _: 2 if model == "smollm2-1.7b" else 1)
    with Window(view="Decision", size=(80, 24)) as window:
        for text in ("is best on", "(pick)", "cost/1k calls", "Score by group", "weakest group:"):
            assert text in window.text
        assert window.text.count("●") == 3
        assert re.search(r"\d caveats.*: press !", window.text)
        assert "The replies and latencies are recordings" in window.press("!")


def test_the_bars_share_an_axis(user):
    import_models(user, "abc", group_count=2)
    with Window(view="Decision", size=(160, 24)) as window:
        lines = window.text.splitlines()
    axis = next(line for line in lines if "95% interval" in line)
    low_x, high_x = axis.index("0.5") + 1, axis.index("0.9") + 1
    for line in [line for line in lines if "●" in line]:
        score = float(re.search(r"\d\.\d\d", line).group())
        expected_x = low_x + (score - 0.5) / 0.4 * (high_x - low_x)
        assert line.index("●") == pytest.approx(expected_x, abs=2)


@pytest.mark.parametrize(
    "models",
    [["only"], ["通义千问-七十二亿参数", "b"], [f"vendor/a-long-name-{n}-chat" for n in range(12)]],
    ids=len,
)
def test_every_tab_fits_every_size(user, models):
    import_models(user, models, group_count=40)
    with Window(view="Decision") as window:
        for width, height in [(80, 24), (120, 32), (160, 45), (24, 10)]:
            window.size = Size(width, height)
            assert width < 80 or window.draw().count("━●") + window.text.count(" ●") >= len(models)
            for _ in window.router.view._list_tabs():
                window.press("]", "j", "l", "end", "home")
                assert {measure_line(line) for line in window.lines} == {width}


def test_m_switches_the_measure_and_keeps_the_cell(user):
    import_models(user, "ab", group_count=2)
    with Window(view="Decision", size=(80, 24)) as window:
        assert "Score by group" in window.press("m", "j", "l", "l")
        assert "95% interval by group" in window.press("m")
        assert "Cost/1k calls by group" in window.press("M", "M")
        assert [segment.text.strip() for segment in list_reversed_segments(window)] == ["$5.00"]
        assert "Enter opens the replies: b · group 1" in window.press("]", "[")


def test_the_plot_needs_four_models(user):
    for models, has_plot in [("abc", False), ("abcd", True)]:
        import_models(user, models, group_count=2)
        with Window(view="Decision", size=(160, 45)) as window:
            assert ("Up and to the left is better" in window.text) == has_plot


def test_a_linked_phrase_opens_its_replies(user):
    import_models(user, "ab", group_count=2)
    with Window(view="Decision", size=(80, 24)) as window:
        before = window.press(*"j" * 4)
        [link] = list_reversed_segments(window)
        assert (link.text, bool(link.style & TextStyle.UNDERLINE)) == ("group 0", True)
        assert "20 replies · a · group 0" in window.press("enter")
        assert window.press("escape") == before


def test_the_arrow_keys_reach_an_offscreen_column_and_no_number_is_cut_unmarked(user):
    import_models(user, [f"model-{number}" for number in range(16)], group_count=2)
    with Window(view="Decision", size=(80, 24)) as window:
        assert not re.search(r"\d\.\d? │", window.press("m"))
        assert "Enter opens the replies: model-15 · group 0" in window.press(*"l" * 16)
        assert "#16" in window.text
        assert re.fullmatch(r"0\.\d\d", list_reversed_segments(window)[0].text)


def test_names_stay_distinct_when_shortened():
    names = ["acme/large-model-v1-chat", "acme/large-model-v2-chat"]
    assert shorten_names(names, 10) == ["…v1-chat", "…v2-chat"]
    assert shorten_names(["qwen2.5-instruct-7b", "通义千问通义千问"], 9) == [
        "qwen…t-7b",
        "通义…千问",
    ]


def test_without_colour_the_heat_map_is_shaded(graded):
    with Terminal("review", env={"NO_COLOR": "1"}) as terminal:
        terminal.wait_for("[Failures]")
        terminal.type("D", "▓ 1.00 ▓", ": 0.50 :")


@pytest.mark.parametrize("size", [(80, 24), (120, 32)])
def test_clicks_switch_tabs_and_measures_and_open_a_cell(graded, size):
    with Terminal("review", size=size) as terminal:
        terminal.wait_for("[Failures]")
        terminal.type("D", "[Summary]")
        terminal.click("Groups")
        terminal.wait_for("[Groups]", "[score]")
        terminal.click("pass rate")
        terminal.wait_for("Pass rate by group")
        terminal.click("Summary")
        terminal.wait_for("[Summary]")
        terminal.click("0.58  ")
        terminal.wait_for("Enter opens the replies: poor")
        terminal.click("0.58  ")
        terminal.wait_for("3 replies · poor")
        terminal.type(f"Dk{ENTER}", "3 replies · good")

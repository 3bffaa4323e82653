"""The History view: a suite's runs, each model's trend, and the gate's results."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from tui_eval.domain.errors import ActionRejectedError
from tui_eval.domain.suite import Run, RunSource
from tui_eval.domain.text import join_truncated
from tui_eval.reports.history import (
    GateResult,
    HistoryEntry,
    add_gate_column,
    explain_missing_gate,
    format_gate_status,
    list_gate_baselines,
)
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.input.keys import (
    KeyBinding,
    build_paging_bindings,
    build_reveal_binding,
    build_vertical_bindings,
)
from tui_eval.tui.rendering.lines import Line, Segment
from tui_eval.tui.rendering.pages import ListPage
from tui_eval.tui.rendering.tables import Block, TableLayout
from tui_eval.tui.rendering.trend_chart import TrendChart, build_chart_legend, build_trend_chart
from tui_eval.tui.screens.compare import HIDDEN_CASES_NOTICE, CompareView
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.state.run_reports import SuiteHistory
from tui_eval.tui.ui_state import TextPrompt, UiState
from tui_eval.tui.view import (
    BOX_HEIGHT,
    BOX_WIDTH,
    LOADING,
    Frame,
    Panel,
    Size,
    View,
    build_heading,
    build_notice_frame,
)
from tui_eval.tui.widgets.overlays import open_picker

_NO_MARK = "  "
_GATE_COLUMN_WIDTH = len("? needs grading")
_MIN_LIST_HEIGHT = 6
# The chart exceeds this share of the height only if it has one row per model.
_MAX_CHART_FRACTION = 0.68


class HistoryView(View):
    title = "History"

    def __init__(self, state: AppState, ui: UiState) -> None:
        self._state = state
        self._ui = ui
        self._list = ListPage(selectable=True)
        self._trend = ListPage()
        self._chart: TrendChart | None = None
        self._suite = state.run.suite
        self._history: SuiteHistory | None = None
        self._gates: Mapping[int, GateResult] = {}
        self._marked_run: Run | None = None
        self._revealed = False

    # Updating

    def update(self, size: Size) -> None:
        blinding = self._state.create_blinding(revealed=self._revealed)
        self._history = history = self._state.reports.get_history(self._suite, blinding)
        if not history or not history.entries:
            return
        entries = history.entries
        self._list.set_length(len(entries))
        selected_index = len(entries) - 1 - self._list.cursor
        width = size.width - BOX_WIDTH
        chart_height = min(size.height - _MIN_LIST_HEIGHT, round(size.height * _MAX_CHART_FRACTION))
        self._chart = build_trend_chart(
            entries,
            history.baselines,
            selected_index=selected_index,
            width=width,
            max_height=chart_height - BOX_HEIGHT,
        )
        # The list's viewport is within one screen height of its cursor.
        nearby = entries[max(0, selected_index - size.height) : selected_index + size.height]
        on_screen = [entries[selected_index], *reversed(self._chart.entries), *reversed(nearby)]
        self._gates = self._state.reports.get_gate_results(history, on_screen)
        self._trend.set_lines(self._chart.build_lines(self._gates))
        self._update_list(history, width=width - len(_NO_MARK) - 1)

    def _update_list(self, history: SuiteHistory, *, width: int) -> None:
        for runs, gate_width in [
            (history.runs, _GATE_COLUMN_WIDTH),
            (history.runs_without_time, _GATE_COLUMN_WIDTH),
            (history.runs_without_time, 1),
        ]:
            section = runs
            if history.baselines:
                section = add_gate_column(runs, history.entries, self._gates, width=gate_width)
            table = TableLayout(section, width=width)
            if table.width <= width:
                break
        rows = table.build_body()
        self._list.set_content(
            rows.length,
            partial(self._build_line, history, rows),
            heading=[[Segment(_NO_MARK), *table.build_heading()]],
        )

    # Drawing

    def _build_line(self, history: SuiteHistory, rows: Block, index: int) -> Line:
        run = history.entries[-1 - index].run
        mark = _NO_MARK
        if self._is_marked(run):
            mark = "m "
        elif run.id == self._state.run.id:
            mark = "• "
        return [Segment(mark, TextStyle.ACCENT), *rows.get_line(index)]

    def build_frame(self, size: Size) -> Frame:
        history = self._history
        if history is None:
            return build_notice_frame(self.title, LOADING)
        if not history.entries or self._chart is None:
            return build_notice_frame(
                self.title, "This suite has no runs. s selects another suite."
            )
        chart_panel = Panel(
            self._trend,
            build_heading(f"{self._suite} · Trend"),
            corner=[Segment(_describe_baselines(history), TextStyle.DIM)],
            caption=build_chart_legend() if history.baselines else (),
            on_click_at=self._select_bar,
        )
        list_panel = Panel(
            self._list,
            build_heading("Runs"),
            caption=[Segment(history.runs.legend, TextStyle.DIM)],
            on_click=self._list.select_row,
        )
        return Frame(
            top=[chart_panel],
            top_height=min(self._trend.length + BOX_HEIGHT, size.height - _MIN_LIST_HEIGHT),
            panes=[list_panel],
            status=self._build_status(history, self._chart.selected),
        )

    def _build_status(self, history: SuiteHistory, entry: HistoryEntry) -> Line:
        """Describe the gate's result for `entry`, or else say that cases are hidden."""
        if gate := self._gates.get(entry.run.id):
            compared = list_gate_baselines(entry, history.baselines)
            result = format_gate_status(gate.status)
            models = [
                name for name, status in gate.status_by_model.items() if status == gate.status
            ]
            is_unanimous = len(models) == len(gate.status_by_model)
            detail = gate.reason or ("" if is_unanimous else join_truncated(models))
            return [
                Segment(f"Gate, run {entry.run.id} against {_format_runs(compared)}: "),
                Segment(result.text, result.style),
                Segment(f" ({detail})" if detail else "", TextStyle.DIM),
            ]
        if history.has_hidden_cases:
            return [Segment(HIDDEN_CASES_NOTICE, TextStyle.DIM)]
        if history.baselines and (reason := explain_missing_gate(entry, history.baselines)):
            return [Segment(f"No gate result for run {entry.run.id}: {reason}.", TextStyle.DIM)]
        return []

    # Actions

    def _is_marked(self, run: Run) -> bool:
        return self._marked_run is not None and self._marked_run.id == run.id

    def _get_run_at(self, index: int) -> Run:
        """Return the run at list `index`, where 0 is the newest."""
        if self._history is None:
            raise ActionRejectedError("The runs are still loading.")
        if index >= len(self._history.entries):
            raise ActionRejectedError(
                "There is no earlier run to compare with. Mark another with m."
            )
        return self._history.entries[-1 - index].run

    def _select_bar(self, _row: int, x: int) -> None:
        if self._chart and (entry := self._chart.get_entry_at(x)):
            run_ids = [other.run.id for other in self._chart.entries]
            self._list.scroll(
                run_ids.index(self._chart.selected.run.id) - run_ids.index(entry.run.id)
            )

    def _open_run(self) -> None:
        self._state.open_run(self._get_run_at(self._list.cursor))
        self._ui.view_name = "Decision"

    def _toggle_mark(self) -> None:
        run = self._get_run_at(self._list.cursor)
        if self._is_marked(run):
            self._marked_run = None
        else:
            self._marked_run = run
            self._ui.set_status_message(
                f"Run {run.id} is marked. Move to another, and press c to compare them."
            )

    def _open_comparison(self) -> None:
        run = self._get_run_at(self._list.cursor)
        other = self._marked_run
        if other is None or other.id == run.id:
            if run.source == RunSource.ASK:
                raise ActionRejectedError("An ask has no previous run. Mark another with m.")
            other = self._get_run_at(self._list.cursor + 1)
        old, new = sorted([run, other], key=lambda each: each.id)
        entries = self._history.entries if self._history else []
        self._ui.subview = CompareView(
            self._state,
            self._ui,
            old=old,
            new=new,
            earlier_runs=[entry.run for entry in entries if entry.run.id < new.id],
        )

    def _edit_label(self) -> None:
        run = self._get_run_at(self._list.cursor)

        def save(text: str) -> None:
            self._state.label_run(run, text)
            if self._is_marked(run):
                self._marked_run = replace(run, label=text)
            self._ui.show_success("label saved" if text else "label removed")

        self._ui.prompt = TextPrompt(label=f"Label of run {run.id}", text=run.label, on_submit=save)

    def _delete_run(self) -> None:
        run = self._get_run_at(self._list.cursor)
        if self._state.delete_run(run, confirm=partial(self._ui.confirm, key="X")):
            self._marked_run = None
            self._state.reports.invalidate_history()
            self._ui.show_success(f"run {run.id} deleted")

    def _toggle_reveal(self) -> None:
        self._revealed = not self._revealed

    def _pick_suite(self) -> None:
        names = self._state.list_suite_names()

        def show_suite(index: int) -> None:
            self._suite = names[index]
            self._list.cursor = 0
            self._state.reports.invalidate_history()

        open_picker(self._ui, "Suite", names, show_suite)

    def get_key_bindings(self) -> list[KeyBinding]:
        return [
            *build_vertical_bindings(self._list.scroll, "run"),
            KeyBinding(["left", "h"], "older run in the chart", partial(self._list.scroll, 1)),
            KeyBinding(["right", "l"], "newer run in the chart", partial(self._list.scroll, -1)),
            *build_paging_bindings(lambda: self._list, "the runs"),
            KeyBinding(["enter"], "open this run", self._open_run, footer="open"),
            KeyBinding(
                ["c"],
                "compare this run with the marked one, or the one before it",
                self._open_comparison,
                footer="compare",
            ),
            KeyBinding(
                ["m"], "mark this run, to compare another with it", self._toggle_mark, footer="mark"
            ),
            KeyBinding(
                ["L"], "label this run", self._edit_label, footer="label", opens_editor=True
            ),
            KeyBinding(
                ["X", "delete"],
                "delete this run; its grades and notes stay",
                self._delete_run,
                footer="delete",
            ),
            build_reveal_binding(self._toggle_reveal),
            KeyBinding(["s"], "show another suite", self._pick_suite, footer="suite"),
        ]


def _format_runs(entries: Iterable[HistoryEntry]) -> str:
    run_ids = sorted({entry.run.id for entry in entries})
    return f"{'run' if len(run_ids) == 1 else 'runs'} {', '.join(map(str, run_ids))}"


def _describe_baselines(history: SuiteHistory) -> str:
    if history.baselines:
        return f"baseline: {_format_runs(history.baselines.values())}"
    is_ask_history = history.entries[0].run.source == RunSource.ASK
    return "" if is_ask_history else "no baseline: tui-eval gate --accept"

"""Chart each model's score over a suite's runs, with its baseline and gate results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tui_eval.analysis.gate.status import GateStatus
from tui_eval.reports.history import (
    GateResult,
    HistoryEntry,
    format_gate_status,
    format_trend_score,
    list_models,
    render_latency_sparkline,
)
from tui_eval.reports.number_formatting import format_duration
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import SPACE, Line, Segment, fit_text, measure_text
from tui_eval.tui.rendering.model_names import shorten_names

_BLOCKS = " ▁▂▃▄▅▆▇█"
_STEPS_PER_ROW = len(_BLOCKS) - 1
_BASELINE_SYMBOL = "◆"
_BASELINE_RULE = "┄"
_MAX_BAR_HEIGHT = 6
# The cells that one run takes, including the gap after its bar.
_MIN_SLOT_WIDTH = 2
_MAX_SLOT_WIDTH = 6
_MIN_LABEL_WIDTH = 15
_SCORE_WIDTH = len(" 0.00*")
_AXIS_WIDTH = 3
_LATENCY_WIDTH = 9
# A narrower chart omits the latencies.
_MIN_WIDTH_WITH_LATENCY = 70


@dataclass(frozen=True, kw_only=True)
class TrendChart:
    """One page of runs. Its size does not depend on the number of runs in the history."""

    # Oldest first.
    entries: Sequence[HistoryEntry]
    selected: HistoryEntry
    # Each model's name, shortened to fit its label.
    names: dict[str, str]
    baselines: Mapping[str, HistoryEntry]
    label_width: int
    slot_width: int
    chart_width: int
    # In rows. With 0, a model has one row, where a gate symbol may replace a bar.
    bar_height: int
    has_latency: bool

    def get_entry_at(self, x: int) -> HistoryEntry | None:
        index = (x - self.label_width - _AXIS_WIDTH) // self.slot_width
        return self.entries[index] if 0 <= index < len(self.entries) else None

    def build_lines(self, gates: Mapping[int, GateResult]) -> list[Line]:
        lines = [line for model in self.names for line in self._build_model_lines(model, gates)]
        return [*lines, self._build_run_axis()]

    def _build_model_lines(self, model: str, gates: Mapping[int, GateResult]) -> list[Line]:
        statuses = [
            gates[entry.run.id].status_by_model.get(model) if entry.run.id in gates else None
            for entry in self.entries
        ]
        rows = [
            self._build_bar_row(model, statuses, row=row)
            for row in reversed(range(max(1, self.bar_height)))
        ]
        if self.bar_height:
            rows.append(self._build_gate_row(model, statuses))
        labels = self._build_labels(model)
        latencies = self._build_latency_labels(model)
        padding = " " * (self.chart_width - len(self.entries) * self.slot_width)
        lines = []
        for index, row in enumerate(rows):
            label = labels[index] if index < len(labels) else [Segment(" " * self.label_width)]
            axis = Segment(self._format_score_axis(index), TextStyle.BORDER)
            lines.append([*label, axis, *row, Segment(padding), *latencies[index : index + 1]])
        return lines

    def _format_score_axis(self, index: int) -> str:
        if self.bar_height < 2:
            return "  │"
        return {0: " 1┤", self.bar_height - 1: " 0┤", self.bar_height: "   "}.get(index, "  │")

    def _build_labels(self, model: str) -> list[Line]:
        """Return the model's name and its score in the selected run, then its baseline's score."""
        score = f" {format_trend_score(self.selected.points.get(model)):<5}"
        name = fit_text(self.names[model], self.label_width - len(score))
        labels = [[Segment(name, TextStyle.BOLD), Segment(score, TextStyle.BOLD)]]
        if baseline := self.baselines.get(model):
            text = fit_text("baseline", self.label_width - len(score))
            baseline_score = format_trend_score(baseline.points.get(model))
            labels.append([Segment(f"{text} {baseline_score:<5}", TextStyle.DIM)])
        return labels

    def _build_latency_labels(self, model: str) -> Line:
        """Return one segment per row: the selected run's latency, then the trend up to that run."""
        point = self.selected.points.get(model)
        if not self.has_latency or point is None or point.latency is None:
            return []
        earlier = [entry for entry in self.entries if entry.run.id <= self.selected.run.id]
        sparkline = render_latency_sparkline(model, earlier[1 - _LATENCY_WIDTH :])
        return [
            Segment(format_duration(point.latency).rjust(_LATENCY_WIDTH)),
            Segment(sparkline.rjust(_LATENCY_WIDTH), TextStyle.BORDER),
        ]

    def _count_steps(self, model: str, entry: HistoryEntry | None) -> int | None:
        """Return the height of a bar in eighths of a row. A score of 0 has the minimum, 1."""
        point = entry.points.get(model) if entry else None
        if point is None or point.score is None:
            return None
        # A single row leaves out the full block, which would touch the row above.
        max_steps = max(1, self.bar_height) * _STEPS_PER_ROW - (self.bar_height == 0)
        return max(1, round(point.score * max_steps))

    def _build_bar_row(self, model: str, statuses: list[GateStatus | None], *, row: int) -> Line:
        """Build `row` of the bars, where 0 is the bottom."""
        baseline_steps = self._count_steps(model, self.baselines.get(model))
        has_rule = (
            self.bar_height > 1 and baseline_steps and (baseline_steps - 1) // _STEPS_PER_ROW == row
        )
        gap = Segment(_BASELINE_RULE, TextStyle.DIM) if has_rule else SPACE
        bar_width = self.slot_width - 1
        line = []
        for entry, status in zip(self.entries, statuses, strict=True):
            steps = self._count_steps(model, entry)
            cell = Segment(gap.text * bar_width, gap.style)
            symbol = self._get_symbol(model, entry, status)
            is_pass = status is not None and status.passes and symbol.text != _BASELINE_SYMBOL
            if self.bar_height == 0 and symbol is not SPACE and not is_pass:
                cell = Segment(symbol.text.center(bar_width), symbol.style)
            elif steps is None and row == 0 and model in entry.points:
                cell = Segment("·".center(bar_width), TextStyle.DIM)
            elif steps is not None and steps > row * _STEPS_PER_ROW:
                block = _BLOCKS[min(_STEPS_PER_ROW, steps - row * _STEPS_PER_ROW)]
                cell = Segment(block * bar_width, _get_bar_style(status))
            line += [cell, gap]
        return line

    def _get_symbol(self, model: str, entry: HistoryEntry, status: GateStatus | None) -> Segment:
        if self.baselines.get(model) is entry and (status is None or status.passes):
            return Segment(_BASELINE_SYMBOL, TextStyle.ACCENT)
        if status is None:
            return SPACE
        cell = format_gate_status(status)
        return Segment(cell.text[0], cell.style)

    def _build_gate_row(self, model: str, statuses: list[GateStatus | None]) -> Line:
        line = []
        for entry, status in zip(self.entries, statuses, strict=True):
            text, style = self._get_symbol(model, entry, status)
            line.append(Segment(text.center(self.slot_width - 1) + " ", style))
        return line

    def _build_run_axis(self) -> Line:
        """Label the selected run, and the others at regular intervals where they fit."""
        bar_width = self.slot_width - 1
        selected_x = [entry.run.id for entry in self.entries].index(self.selected.run.id)
        selected_x *= self.slot_width
        selected_text = f"▲{self.selected.run.id}".center(bar_width)
        interval = math.ceil((len(str(self.entries[-1].run.id)) + 2) / self.slot_width)
        text = ""
        for index in range(0, len(self.entries), interval):
            x = index * self.slot_width
            label = str(self.entries[index].run.id).center(bar_width)
            is_clear = x + len(label) < selected_x or x > selected_x + len(selected_text)
            if is_clear and x + len(label) <= self.chart_width:
                text = text.ljust(x) + label
        if self.has_latency:
            text = text.ljust(self.chart_width) + "latency".rjust(_LATENCY_WIDTH)
        text = text.ljust(selected_x)
        return [
            Segment("run ".rjust(self.label_width + _AXIS_WIDTH), TextStyle.DIM),
            Segment(text[:selected_x], TextStyle.DIM),
            Segment(selected_text, TextStyle.ACCENT | TextStyle.BOLD),
            Segment(text[selected_x + len(selected_text) :], TextStyle.DIM),
        ]


def _get_bar_style(status: GateStatus | None) -> TextStyle:
    if status in (None, GateStatus.STABLE, GateStatus.IMPROVED):
        return TextStyle.BAR
    return format_gate_status(status).style


def build_trend_chart(
    entries: Sequence[HistoryEntry],
    baselines: Mapping[str, HistoryEntry],
    *,
    selected_index: int,
    width: int,
    max_height: int,
) -> TrendChart:
    """Lay out the page of `entries` that has `selected_index`. Pages count from the newest run."""
    selected = entries[selected_index]
    name_width = max(map(measure_text, entries[-1].points), default=0)
    label_width = min(max(_MIN_LABEL_WIDTH, name_width + _SCORE_WIDTH), width // 3)
    has_latency = width >= _MIN_WIDTH_WITH_LATENCY and any(
        point.latency is not None for point in entries[-1].points.values()
    )
    chart_width = width - label_width - _AXIS_WIDTH - (_LATENCY_WIDTH if has_latency else 0)
    page_size = max(1, chart_width // _MIN_SLOT_WIDTH)
    newer_count = (len(entries) - 1 - selected_index) // page_size * page_size
    start = max(0, len(entries) - newer_count - page_size)
    page = entries[start : start + page_size]
    models = list_models(page)
    rows_per_model = (max_height - 1) // max(1, len(models))
    return TrendChart(
        entries=page,
        selected=selected,
        names=dict(zip(models, shorten_names(models, label_width - _SCORE_WIDTH), strict=True)),
        baselines=baselines,
        label_width=label_width,
        slot_width=max(_MIN_SLOT_WIDTH, min(_MAX_SLOT_WIDTH, chart_width // len(page))),
        chart_width=chart_width,
        bar_height=max(0, min(_MAX_BAR_HEIGHT, rows_per_model - 1)),
        has_latency=has_latency,
    )


def build_chart_legend() -> Line:
    line = [Segment(f"{_BASELINE_SYMBOL}{_BASELINE_RULE}", TextStyle.ACCENT)]
    line.append(Segment("baseline ", TextStyle.DIM))
    for status, text in [
        (GateStatus.STABLE, "stable"),
        (GateStatus.IMPROVED, "improved"),
        (GateStatus.DRIFT, "drift"),
        (GateStatus.REGRESSION, "regression"),
        (GateStatus.OUTAGE, "inconclusive"),
    ]:
        cell = format_gate_status(status)
        line += [Segment(cell.text[0], cell.style), Segment(f"{text} ", TextStyle.DIM)]
    return [*line[:-1], Segment(line[-1].text.rstrip(), TextStyle.DIM)]

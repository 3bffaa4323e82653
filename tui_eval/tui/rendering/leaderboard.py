"""Draw a row per model, with its score's interval as a bar on a shared axis."""

from collections.abc import Sequence

from tui_eval.reports.decision.leaderboard import AXIS_STEP_COUNT, Axis, Leaderboard, Standing
from tui_eval.reports.number_formatting import UNKNOWN_VALUE
from tui_eval.reports.sections import Cell
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import fit_text, measure_text
from tui_eval.tui.rendering.model_names import shorten_names
from tui_eval.tui.rendering.tables import COLUMN_GAP, CellLine

# The interval is also shown as text if that leaves the bar this wide.
_MIN_BAR_WIDTH_WITH_TEXT = 30
_MIN_BAR_WIDTH = 8
_INTERVAL_HEADING = "95% interval"
_MIN_TICK_DISTANCE = 6


def build_leaderboard_lines(leaderboard: Leaderboard, *, width: int) -> list[CellLine]:
    standings = leaderboard.standings
    rank_width = len(str(len(standings)))
    names = _format_names(standings, width=width // 3)
    name_width = max(map(measure_text, ["model", *names]))
    score_width = max(len("score"), *(len(each.score_cell.text) for each in standings))
    columns = {
        _INTERVAL_HEADING: [each.interval for each in standings],
        "cost/1k calls": [each.cost for each in standings],
        "latency": [each.median_latency for each in standings],
    }
    column_widths = {
        heading: len(COLUMN_GAP) + max(map(len, [heading, *texts]))
        for heading, texts in columns.items()
        if set(texts) != {UNKNOWN_VALUE}
    }
    left_width = rank_width + 1 + name_width + score_width + 2 * len(COLUMN_GAP)
    bar_width = width - left_width - sum(column_widths.values())
    has_scores = any(each.score for each in standings)
    if has_scores and bar_width < _MIN_BAR_WIDTH_WITH_TEXT:
        bar_width += column_widths.pop(_INTERVAL_HEADING)
    if not has_scores or bar_width < _MIN_BAR_WIDTH:
        bar_width = 0
    has_interval_text = _INTERVAL_HEADING in column_widths
    ticks = _compute_ticks(leaderboard.axis, width=bar_width, only_ends=not has_interval_text)

    left_heading = f"{'':{rank_width}} {'model':{name_width}}{COLUMN_GAP}{'score':{score_width}}"
    right_heading = "".join(heading.rjust(size) for heading, size in column_widths.items())
    axis = _format_axis(ticks, width=bar_width)
    if ticks and not has_interval_text:
        first, last = ticks.values()
        room = bar_width - len(first) - len(last)
        title = next((text for text in (_INTERVAL_HEADING, "95% CI") if len(text) + 2 <= room), "")
        axis = f"{first}{title.center(room)}{last}"
    lines = [[Cell(f"{left_heading}{COLUMN_GAP}{axis}{right_heading}", TextStyle.DIM)]]
    for index, (standing, name) in enumerate(zip(standings, names, strict=True)):
        style = TextStyle.GOOD | TextStyle.BOLD if standing.mark else TextStyle.PLAIN
        score = standing.score_cell
        lines.append(
            [
                Cell(f"{index + 1:{rank_width}} ", TextStyle.DIM),
                Cell(fit_text(name, name_width) + COLUMN_GAP, style),
                score._replace(
                    text=score.text.ljust(score_width) + COLUMN_GAP, style=style | TextStyle.BOLD
                ),
                *_build_bar(standing, leaderboard.axis, ticks, width=bar_width),
                *(Cell(columns[key][index].rjust(size)) for key, size in column_widths.items()),
            ]
        )
    return lines


def _format_names(standings: Sequence[Standing], *, width: int) -> list[str]:
    marks = [f" ({each.mark})" if each.mark else "" for each in standings]
    names = shorten_names([each.model for each in standings], width - max(map(len, marks)))
    return [name + mark for name, mark in zip(names, marks, strict=True)]


def _compute_column(score: float, axis: Axis, *, width: int) -> int:
    return max(0, min(width - 1, round(axis.locate(score) * (width - 1))))


def _compute_ticks(axis: Axis, *, width: int, only_ends: bool) -> dict[int, str]:
    """Return the label at each tick's column. Both ends of the axis have a tick."""
    if not width:
        return {}
    low, high = round(axis.low * AXIS_STEP_COUNT), round(axis.high * AXIS_STEP_COUNT)
    span = high - low
    strides = (
        stride
        for stride in range(1, span)
        if not only_ends
        and span % stride == 0
        and stride * (width - 1) / span >= _MIN_TICK_DISTANCE
    )
    values = [step / AXIS_STEP_COUNT for step in range(low, high + 1, next(strides, span))]
    return {_compute_column(value, axis, width=width): f"{value:.1f}" for value in values}


def _format_axis(ticks: dict[int, str], *, width: int) -> str:
    text = ""
    for x, label in ticks.items():
        text = text.ljust(min(x - 1, width - len(label))) + label
    return text.ljust(width)


def _build_bar(standing: Standing, axis: Axis, ticks: dict[int, str], *, width: int) -> CellLine:
    track = "".join("┊" if x in ticks else " " for x in range(width))
    score = standing.score
    if score is None or not width:
        return [Cell(track, TextStyle.BORDER)]
    low, middle, high = (
        _compute_column(value, axis, width=width) for value in (score.low, score.value, score.high)
    )
    low, high = min(low, middle), max(high, middle)
    bar = ["━"] * (high - low + 1)
    bar[middle - low] = "●"
    style = TextStyle.GOOD if standing.mark else TextStyle.ACCENT
    return [
        Cell(track[:low], TextStyle.BORDER),
        Cell("".join(bar), style),
        Cell(track[high + 1 :], TextStyle.BORDER),
    ]

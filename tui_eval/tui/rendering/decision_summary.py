"""Lay out the Decision view's first screen, and its list of findings and caveats."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from tui_eval.domain.text import format_count
from tui_eval.reports.decision.estimates import ESTIMATE_HEADINGS
from tui_eval.reports.decision.leaderboard import SCORE_LEGEND
from tui_eval.reports.decision.page import DecisionPage
from tui_eval.reports.sections import MEASURED_ROW_COUNT, Cell, Notice, Section
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.heat_map import HeatMap
from tui_eval.tui.rendering.leaderboard import build_leaderboard_lines
from tui_eval.tui.rendering.lines import measure_text
from tui_eval.tui.rendering.scatter_plot import build_plot_lines
from tui_eval.tui.rendering.tables import (
    CellLine,
    TableLayout,
    build_title_line,
    convert_to_cells,
    list_cell_lines,
    wrap_notice,
)
from tui_eval.tui.view import Size

_MAX_TEXT_WIDTH = 140
# From this width, the findings are beside the heat map instead of under it.
_MIN_TWO_COLUMN_WIDTH = 140
_COLUMN_GAP = 4
_MIN_HEAT_ROWS = 2
# The heat map gets this many rows before the findings after the first get any.
_PREFERRED_HEAT_ROWS = 6
# The title and the column headings.
_HEAT_HEADING_HEIGHT = 2


class Summary(NamedTuple):
    lines: list[CellLine]
    # The findings that did not fit.
    omitted_finding_count: int
    content_width: int


def list_models(page: DecisionPage) -> list[str]:
    return [standing.model for standing in page.leaderboard.standings]


def format_ruling_hint(page: DecisionPage) -> str:
    if not page.open_disputes:
        return ""
    return f"Press V to rule on {format_count(page.open_disputes, 'disagreement')} between graders."


def build_summary(
    page: DecisionPage, *, hidden_notice: str, advice: Section | None, size: Size
) -> Summary:
    """Fill `size`. Only the verdict, the leaderboard and the least of the rest can overflow it."""
    width = size.width
    lines = [*_build_verdict(page, hidden_notice, width=width), []]
    lines += build_leaderboard_lines(page.leaderboard, width=width)
    if ESTIMATE_HEADINGS[0] in page.overall.columns:
        lines += list_cell_lines(TableLayout(page.overall, width=width).build_table())
    height = size.height - len(lines)

    has_two_columns = width >= _MIN_TWO_COLUMN_WIDTH and page.heat_map is not None
    left_width = (width - _COLUMN_GAP) * 11 // 20 if has_two_columns else width
    right_width = width - _COLUMN_GAP - left_width if has_two_columns else width
    heat_map = page.heat_map and HeatMap(page.heat_map, list_models(page), width=left_width)
    if heat_map and heat_map.width > left_width and has_two_columns:
        has_two_columns, left_width, right_width = False, width, width
        heat_map = page.heat_map and HeatMap(page.heat_map, list_models(page), width=width)
    row_count = min(page.heat_map.row_count, MEASURED_ROW_COUNT) if page.heat_map else 0
    heat_overhead = _HEAT_HEADING_HEIGHT + 1 if heat_map else 0

    reserved_height = 0 if has_two_columns else heat_overhead + min(row_count, _PREFERRED_HEAT_ROWS)
    right, omitted_count = _build_findings(page, Size(right_width, height - reserved_height))
    left: list[CellLine] = []
    if page.heat_map and heat_map:
        available_rows = height - heat_overhead - (0 if has_two_columns else len(right))
        shown_count = min(row_count, max(_MIN_HEAT_ROWS, available_rows))
        left = _build_heat_lines(page.heat_map, heat_map, row_count=shown_count, width=left_width)

    if not has_two_columns:
        # The first finding is the pick's weak spot, which must not be pushed off the screen.
        left = right = right + left if len(left) + len(right) > height else left + right
    if page.plot:
        # Leave room for a blank line, and for a second line of the plot's legend.
        plot_height = height - len(right) - 2
        plot = build_plot_lines(page.plot, list_models(page), width=right_width, height=plot_height)
        _append_if_fits(right, [[], *map(convert_to_cells, plot)], height=height)
    if advice and advice.row_count <= min(height, MEASURED_ROW_COUNT):
        table = TableLayout(advice, width=left_width)
        _append_if_fits(left, list_cell_lines(table.build_table()), height=height)
    lines += _join_columns(left, right, left_width=left_width) if has_two_columns else left
    _append_if_fits(lines, _build_score_legend(width), height=size.height)

    # Blank lines are the first to go.
    while len(lines) > size.height and [] in lines:
        lines.remove([])
    return Summary(lines, omitted_count, max(width, heat_map.width if heat_map else 0))


def _append_if_fits(lines: list[CellLine], extra: list[CellLine], *, height: int) -> None:
    if len(lines) + len(extra) <= height:
        lines += extra


def _build_verdict(page: DecisionPage, hidden_notice: str, *, width: int) -> list[CellLine]:
    finding, evidence, notes = page.headline
    bar = Cell("▌ ", TextStyle.ACCENT)
    wrap = partial(wrap_notice, width=min(width, _MAX_TEXT_WIDTH) - len(bar.text))
    first = Cell(f"{finding}{':' if evidence else '.'}", TextStyle.BOLD)
    second = f"{evidence}." if evidence else ""
    # The evidence starts its own line, unless that takes more lines.
    lines = min(wrap([first]) + wrap([second]), wrap([first, f" {second}"]), key=len)
    lines += wrap([" ".join(notes)])
    lines += wrap([Cell(hidden_notice, TextStyle.WARNING)])
    lines += wrap([Cell(format_ruling_hint(page), TextStyle.ACCENT)])
    return [[bar, *line] for line in lines]


def _build_heat_lines(
    section: Section, heat_map: HeatMap, *, row_count: int, width: int
) -> list[CellLine]:
    title = section.title
    if row_count < section.row_count:
        title += f" (first {row_count} of {section.row_count:,})"
    return [
        [],
        convert_to_cells(build_title_line(title, width=width)),
        heat_map.build_heading(),
        *map(heat_map.build_line, range(row_count)),
    ]


def _wrap_findings(notices: Sequence[Notice], bullet: Cell, *, width: int) -> list[list[CellLine]]:
    text_width = min(width, _MAX_TEXT_WIDTH) - len(bullet.text)
    indent = Cell(" " * len(bullet.text))
    return [
        [
            [indent if index else bullet, *line]
            for index, line in enumerate(wrap_notice(notice, width=text_width))
        ]
        for notice in notices
    ]


def _wrap_all_findings(page: DecisionPage, *, width: int) -> dict[str, list[list[CellLine]]]:
    caveats = [[Cell(text, TextStyle.WARNING)] for text in page.caveats]
    return {
        "Caveats": _wrap_findings(caveats, Cell("! ", TextStyle.WARNING), width=width),
        "Weak spots": _wrap_findings(page.weak_spots, Cell("▾ ", TextStyle.BAD), width=width),
        "Findings": _wrap_findings(page.highlights, Cell("• ", TextStyle.ACCENT), width=width),
    }


def _build_findings(page: DecisionPage, size: Size) -> tuple[list[CellLine], int]:
    """Return the findings that fit `size`, or else the first, and the number of the others."""
    caveats, weak_spots, highlights = _wrap_all_findings(page, width=size.width).values()
    by_kind = [weak_spots, highlights, caveats]
    counts = [0] * len(by_kind)
    # After the blank line.
    remaining_height = size.height - 1
    # Each kind takes its turn, so that a long list does not displace the others.
    for index in range(max(map(len, by_kind))):
        for kind, findings in enumerate(by_kind):
            is_next = counts[kind] == index < len(findings)
            if is_next and (len(findings[index]) <= remaining_height or not any(counts)):
                counts[kind] += 1
                remaining_height -= len(findings[index])
    lines = [
        line
        for findings, count in zip(by_kind, counts, strict=True)
        for finding in findings[:count]
        for line in finding
    ]
    if lines and remaining_height > 0:
        lines.insert(0, convert_to_cells(build_title_line("Findings", width=size.width)))
    omitted_count = len(weak_spots) + len(highlights) - counts[0] - counts[1]
    return [[], *lines] if lines else [], omitted_count


def _join_columns(
    left: list[CellLine], right: list[CellLine], *, left_width: int
) -> list[CellLine]:
    lines = []
    for left_line, right_line in zip_longest(left, right, fillvalue=CellLine()):
        used_width = sum(measure_text(cell.text) for cell in left_line)
        padding = Cell(" " * (left_width + _COLUMN_GAP - used_width))
        lines.append([*left_line, padding, *right_line])
    return lines


def _build_score_legend(width: int) -> list[CellLine]:
    return [[], *wrap_notice([Cell(SCORE_LEGEND, TextStyle.DIM)], width=width)]


def build_notes(page: DecisionPage, *, width: int) -> list[CellLine]:
    """List every caveat and finding."""
    lines: list[CellLine] = []
    for title, findings in _wrap_all_findings(page, width=width).items():
        if findings:
            lines += [[], convert_to_cells(build_title_line(title, width=width))]
            lines += [line for finding in findings for line in finding]
    return (lines + _build_score_legend(width))[1:]

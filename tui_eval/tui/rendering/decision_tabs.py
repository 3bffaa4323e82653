"""Lay out the tables of the Decision view's tabs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tui_eval.reports.decision.model_sections import AGREEMENT_TITLE
from tui_eval.reports.decision.page import DecisionPage
from tui_eval.reports.sections import Section
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.decision_summary import (
    format_ruling_hint,
    list_models,
)
from tui_eval.tui.rendering.heat_map import HeatMap, has_levels
from tui_eval.tui.rendering.lines import Line, truncate_line, wrap_text
from tui_eval.tui.rendering.scatter_plot import build_plot_lines
from tui_eval.tui.rendering.tab_bar import TabBar
from tui_eval.tui.rendering.tables import (
    Block,
    TableLayout,
    build_block,
    build_cell_block,
    build_title_line,
    convert_to_line,
    join_blocks,
)

_PLOT_HEIGHT = 13


class TabContent(NamedTuple):
    block: Block
    width: int
    # The lines that do not scroll vertically.
    heading: Sequence[Line] = ()


def build_breakdown_tab(
    page: DecisionPage, section: Section, *, headline: str, measure_bar: TabBar, width: int
) -> TabContent:
    heat_map = HeatMap(section, list_models(page), width=width)
    heading = [
        truncate_line(measure_bar.build_line(), width),
        *wrap_text(headline, width=width, style=TextStyle.BOLD),
        [],
        build_title_line(section.title, width=width),
        convert_to_line(heat_map.build_heading()),
    ]
    return TabContent(_build_heat_map_body(section, heat_map, width), heat_map.width, heading)


def _build_heat_map_body(section: Section, heat_map: HeatMap, width: int) -> Block:
    legend = f"{section.legend} {heat_map.format_rank_legend()}".strip()
    legend_lines = wrap_text(legend, width=width, style=TextStyle.DIM)
    body = build_cell_block(section.row_count, heat_map.build_line)
    return join_blocks([body, build_block(legend_lines)])


def build_sections_tab(
    page: DecisionPage, tab: str, sections: list[Section], *, width: int
) -> TabContent:
    models = list_models(page)
    blocks = []
    content_width = width
    if tab == "Cost" and page.plot:
        blocks.append(
            build_block(
                [[], *build_plot_lines(page.plot, models, width=width, height=_PLOT_HEIGHT)]
            )
        )
    for section in [*sections, page.overall] if tab == "Versus" else sections:
        table = TableLayout(_add_ruling_hint(section, page), width=width)
        # A heat map also shortens the models' names, which may let a wide table fit.
        if section.columns[-1] in models and (has_levels(section) or table.width > width):
            heat_map = HeatMap(section, models, width=width)
            title = build_title_line(section.title, width=width)
            blocks.append(build_block([[], title, convert_to_line(heat_map.build_heading())]))
            blocks.append(_build_heat_map_body(section, heat_map, width))
            content_width = max(content_width, heat_map.width)
        else:
            blocks.append(table.build_table())
            content_width = max(content_width, table.width)
    block = join_blocks(blocks)
    # Leave out the blank line before the first section.
    trimmed = Block(
        length=block.length - 1,
        get_line=lambda index: block.get_line(index + 1),
        get_row=lambda index: block.get_row(index + 1),
    )
    return TabContent(trimmed, content_width)


def _add_ruling_hint(section: Section, page: DecisionPage) -> Section:
    if section.title != AGREEMENT_TITLE:
        return section
    legend = f"{section.legend} {format_ruling_hint(page)}"
    return replace(section, legend=legend.strip())

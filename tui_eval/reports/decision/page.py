"""The report model of a decision, which the app, Markdown and HTML all draw."""

from dataclasses import dataclass
from typing import NamedTuple

from tui_eval.reports.decision import model_sections
from tui_eval.reports.decision.breakdown import Breakdown
from tui_eval.reports.decision.caveats import iter_caveats
from tui_eval.reports.decision.classification import (
    build_accuracy_sections,
    is_mostly_classification,
    iter_label_sections,
)
from tui_eval.reports.decision.headline import Headline, build_headline, format_title
from tui_eval.reports.decision.highlights import list_highlights, list_weak_spots
from tui_eval.reports.decision.leaderboard import Leaderboard, build_leaderboard
from tui_eval.reports.decision.plot import Plot, build_plot
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.sections import Notice, Section

# In Markdown, a section with more rows moves from the summary to the detail.
_MAX_SUMMARY_ROWS = 12


@dataclass(frozen=True, kw_only=True)
class DecisionPage:
    """The first screen."""

    title: str
    headline: Headline
    leaderboard: Leaderboard
    # The leaderboard as text, with retries, case counts and a judge's estimates.
    overall: Section
    # Where the pick loses, most telling first.
    weak_spots: list[Notice]
    # Other findings that could change the choice of model.
    highlights: list[Notice]
    # Limitations of the metrics.
    caveats: list[str]
    # Scores by group, or else grades by rubric item. A row has a label, then a cell per model.
    heat_map: Section | None
    by_group: Breakdown
    plot: Plot | None
    # The number of grader disagreements that have no ruling.
    open_disputes: int


class Tab(NamedTuple):
    title: str
    # None is empty.
    sections: list[Section]


def build_decision_page(table: DecisionTable) -> DecisionPage:
    by_group = Breakdown(table)
    heat_maps = [by_group.build_heat_map(), model_sections.build_items_section(table)]
    return DecisionPage(
        title=format_title(table.run),
        headline=build_headline(table),
        leaderboard=build_leaderboard(table),
        overall=model_sections.build_overall_section(table),
        weak_spots=list_weak_spots(table),
        highlights=list_highlights(table),
        caveats=list(iter_caveats(table)),
        heat_map=next((section for section in heat_maps if section.row_count > 1), None),
        by_group=by_group,
        plot=build_plot(table),
        open_disputes=sum(dispute.is_open for dispute in table.disputes),
    )


def build_tabs(table: DecisionTable, by_group: Breakdown) -> list[Tab]:
    """Build the tabs that follow the first screen and the table of `by_group`."""
    sections_by_title = {
        "Advice": [by_group.build_advice_section(), model_sections.build_weak_spots_section(table)],
        "Labels": [*build_accuracy_sections(table), *iter_label_sections(table)],
        "Errors": [
            model_sections.build_causes_section(table),
            model_sections.build_worst_cases_section(table),
            model_sections.build_tags_section(table),
            by_group.build_causes_section(),
        ],
        "Grades": [
            model_sections.build_items_section(table),
            *model_sections.build_grader_sections(table),
        ],
        "Versus": [
            model_sections.build_head_to_head_section(table),
            *model_sections.build_mean_sections(table),
            model_sections.build_pass_hat_k_section(table),
        ],
        "Cost": [model_sections.build_speed_and_cost_section(table)],
    }
    tabs = [
        Tab(title, [section for section in sections if section.row_count])
        for title, sections in sections_by_title.items()
    ]
    return [tab for tab in tabs if tab.sections]


def build_summary_sections(table: DecisionTable, by_group: Breakdown) -> list[Section]:
    """Build the short sections that Markdown shows unfolded."""
    sections = [
        *(Breakdown(table, field).build_heat_map() for field in table.slice_fields),
        *model_sections.build_mean_sections(table),
        *(build_accuracy_sections(table) if is_mostly_classification(table) else ()),
        by_group.build_advice_section(),
        model_sections.build_weak_spots_section(table),
        by_group.build_heat_map(),
    ]
    return [section for section in sections if 0 < section.row_count <= _MAX_SUMMARY_ROWS]


def build_detail_sections(table: DecisionTable, by_group: Breakdown) -> list[Section]:
    """Build the sections that Markdown folds: all but those of `build_summary_sections`."""
    by_field = [Breakdown(table, field) for field in table.slice_fields]
    sections = [breakdown.build_heat_map() for breakdown in (*by_field, by_group)]
    sections += [section for tab in build_tabs(table, by_group) for section in tab.sections]
    for breakdown in (by_group, *by_field):
        sections += breakdown.iter_family_sections()
    unfolded = [
        (section.title, section.row_count) for section in build_summary_sections(table, by_group)
    ]
    return [
        section
        for section in sections
        if section.row_count and (section.title, section.row_count) not in unfolded
    ]

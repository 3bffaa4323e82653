"""Render sections as HTML tables, and build the rubric and notes sections, which only HTML has."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tui_eval.domain.text import join_truncated
from tui_eval.reports.decision.breakdown import Breakdown
from tui_eval.reports.decision.leaderboard import Leaderboard
from tui_eval.reports.decision.page import DecisionPage, build_tabs
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import format_integer
from tui_eval.reports.renderers.html.budget import ByteBudget
from tui_eval.reports.renderers.html.links import LinkBuilder
from tui_eval.reports.sections import MEASURED_ROW_COUNT, Cell, Row, Section, as_cell, build_section
from tui_eval.reports.selection import ReplySelection

_MAX_RUBRIC_ITEMS = 15
_NUMERIC_TEXT = re.compile(r"(?:[-+<>$%.,\d]| s| to | of )+")


@dataclass(frozen=True, kw_only=True)
class RenderedTable:
    section: Section
    # The header row, followed by the rows that fit the budget.
    rows: Iterable[str]
    omitted_count: int


class ReportTables(NamedTuple):
    heat_map: RenderedTable | None
    # By the name of the breakdown, and then of the measure.
    breakdowns: dict[str, dict[str, RenderedTable]]
    # By title.
    tabs: dict[str, list[RenderedTable]]
    rubric: RenderedTable


@dataclass(frozen=True, kw_only=True)
class TableRenderer:
    macros: Any
    links: LinkBuilder
    budget: ByteBudget

    def render_report_tables(self, table: DecisionTable, page: DecisionPage) -> ReportTables:
        """Render every table except the leaderboard."""
        tabs = dict(build_tabs(table, page.by_group))
        breakdowns = [Breakdown(table, field) for field in table.slice_fields]
        if len(page.by_group.cases_by_row) > 1:
            breakdowns.append(page.by_group)
        elif totals := list(page.by_group.iter_family_sections()):
            tabs["Measures"] = totals
        if table.notes:
            tabs["Notes"] = [build_notes_section(table)]
        matrices = {
            # A metadata field may itself be named "group".
            breakdown.name if breakdown.field != "group" else "metadata.group": {
                measure.name: breakdown.build_section(measure) for measure in breakdown.measures
            }
            for breakdown in breakdowns
            if breakdown.measures
        }
        rubric = build_rubric_section(table)

        sections = [rubric, *filter(None, [page.heat_map])]
        sections += [section for tab in tabs.values() for section in tab]
        sections += [section for matrix in matrices.values() for section in matrix.values()]
        rendered = self._render_tables(sections)
        return ReportTables(
            heat_map=rendered[id(page.heat_map)] if page.heat_map else None,
            breakdowns={
                name: {measure: rendered[id(section)] for measure, section in matrix.items()}
                for name, matrix in matrices.items()
            },
            tabs={title: [rendered[id(section)] for section in tab] for title, tab in tabs.items()},
            rubric=rendered[id(rubric)],
        )

    def _render_tables(self, sections: Sequence[Section]) -> dict[int, RenderedTable]:
        """Render `sections` with equal shares of the budget, and key them by `id`.

        Unused bytes go to the larger sections.
        """
        rendered = {}
        for index, section in enumerate(sorted(sections, key=_count_cells)):
            share = self.budget.remaining_bytes // (len(sections) - index)
            rendered[id(section)] = self.render_table(section, max_bytes=share)
        return rendered

    def render_table(
        self, section: Section, *, max_bytes: int, leaderboard: Leaderboard | None = None
    ) -> RenderedTable:
        """Render `section` within `max_bytes`. `leaderboard` adds a score bar to each row."""
        if not section.row_count:
            return RenderedTable(section=section, rows=[], omitted_count=0)
        kept = self.budget.take_chunks(
            self._iter_rows(section.precompute_first_rows(), leaderboard),
            count=section.row_count + 1,
            max_bytes=max_bytes,
        )
        omitted_count = min(kept.omitted_count, section.row_count)
        return RenderedTable(section=section, rows=kept.chunks, omitted_count=omitted_count)

    def _iter_rows(self, section: Section, leaderboard: Leaderboard | None) -> Iterator[str]:
        columns = list(zip(section.columns, _find_numeric_columns(section), strict=True))
        axis = leaderboard.axis if leaderboard and "score" in section.columns else None
        yield self.macros.headings(columns, axis)
        for index in range(section.row_count):
            cells = zip(map(as_cell, section.build_row(index)), columns, strict=True)
            if leaderboard:
                yield self.macros.standing(cells, self.links, leaderboard.standings[index], axis)
            else:
                yield self.macros.row(cells, self.links)


def _count_cells(section: Section) -> int:
    return section.row_count * len(section.columns)


def _find_numeric_columns(section: Section) -> list[bool]:
    rows = [
        section.format_row(index) for index in range(min(section.row_count, MEASURED_ROW_COUNT))
    ]
    _, *columns = zip(*rows, strict=True)
    # The first column is the row's label, even if it is numeric.
    return [False, *(all(map(_NUMERIC_TEXT.fullmatch, column)) for column in columns)]


def build_rubric_section(table: DecisionTable) -> Section:
    case_counts = Counter(item for case in table.run_results.cases for item in case.rubric)
    shown = case_counts.most_common(_MAX_RUBRIC_ITEMS)
    rows = [[item.label, format_integer(cases)] for item, cases in shown]

    legend = []
    if any(item.critical for item in case_counts):
        legend.append("A 0 on a critical item makes the reply's grade 0.")
    if len(case_counts) > len(shown):
        legend.append(
            f"These are the {len(shown)} most used of {len(case_counts):,} items. "
            "Each case lists its own.",
        )
    return build_section(rows, title="Rubric", columns=["item", "cases"], legend=" ".join(legend))


def build_notes_section(table: DecisionTable) -> Section:
    def build_row(index: int) -> Row:
        note = table.notes[index]
        replies = table.replies_with_notes[note.reply_hash]
        case_id = replies[0].case
        models = list(dict.fromkeys(reply.model for reply in replies))
        case = Cell(case_id, selection=ReplySelection(cases=(case_id,)))
        return [case, join_truncated(models), note.note, note.grader]

    return Section(
        title="Notes",
        columns=["case", "model", "note", "by"],
        row_count=len(table.notes),
        build_row=build_row,
    )

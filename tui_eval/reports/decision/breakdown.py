"""The tables that have a row for each group, or for each value of a metadata field."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from tui_eval.analysis.decision.advice import Readiness
from tui_eval.analysis.slices import Slice
from tui_eval.analysis.summary import ModelSummary
from tui_eval.reports.decision.measures import FAMILIES, SCORE, SCORE_FAMILY, Measure, MeasureFamily
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.number_formatting import UNKNOWN_VALUE, format_integer
from tui_eval.reports.sections import Cell, Row, Section, build_level_cell, build_value_cell
from tui_eval.reports.selection import ReplySelection, ReplySubset, get_cause
from tui_eval.reports.text_style import TextStyle

# The only row of a large run that has no groups.
_ALL_CASES = "(all)"
_SUMMARY_CACHE_SIZE = 64
_ADVICE_STYLES = {
    Readiness.READY: TextStyle.GOOD,
    Readiness.NEEDS_WORK: TextStyle.WARNING,
    Readiness.UNKNOWN: TextStyle.PLAIN,
    Readiness.UNUSABLE: TextStyle.BAD,
}


class Breakdown:
    """Splits a run's cases by group, or by the metadata `field`."""

    def __init__(self, table: DecisionTable, field: str | None = None) -> None:
        self._table = table
        self.field = field
        # The heading of the rows' labels.
        self.name = "group" if field is None else field
        run_results = table.run_results
        if field is None:
            visible, hidden = run_results.cases_by_group, run_results.hidden_cases_by_group
        else:
            visible, hidden = table.group_cases_by_field(field)
        self._has_rows = bool(visible)
        self.cases_by_row = visible or {_ALL_CASES: run_results.cases}

        @lru_cache(maxsize=_SUMMARY_CACHE_SIZE)
        def get_summaries(row: str) -> dict[str, ModelSummary]:
            cases = self.cases_by_row[row]
            if len(cases) == len(run_results.cases) and not run_results.hidden_cases:
                return table.summaries_by_model
            return table.build_summaries(cases, hidden.get(row, ()) if visible else None)

        self.get_summaries = get_summaries

    def _select(self, row: str, model: str = "") -> ReplySelection:
        if not self._has_rows:
            return ReplySelection(model=model)
        if self.field is None:
            return ReplySelection(model=model, group=row)
        return ReplySelection(model=model, case_slice=Slice(self.field, row))

    @cached_property
    def measures(self) -> list[Measure]:
        """The measures for which some model has a value, the score first."""
        totals = self._table.summaries_by_model.values()
        return [
            measure
            for family in FAMILIES
            for measure in family.measures
            if any(measure.read(total)[0] not in (UNKNOWN_VALUE, "0") for total in totals)
        ]

    @cached_property
    def _scored_rows(self) -> list[str]:
        scored_ids = set[str]().union(*self._table.run_results.scores.values())
        return [
            row
            for row, cases in self.cases_by_row.items()
            if any(case.id in scored_ids for case in cases)
        ]

    def _build_cell(self, measure: Measure, row: str, model: str) -> Cell:
        summary = self.get_summaries(row)[model]
        selection = self._select(row, model)
        if measure.subset is ReplySubset.SCORED:
            selection = selection.restrict_to_scored(summary)
        else:
            selection = replace(selection, subset=measure.subset)
        text, level = measure.read(summary)
        return build_level_cell(text, selection, level)

    def build_section(self, measure: Measure = SCORE) -> Section:
        """Build the table of `measure`, with a column per model."""
        return self._build_matrix(measure, list(self.cases_by_row), with_case_counts=True)

    def build_heat_map(self) -> Section:
        """Build the table of the scores. It is empty if it would repeat the overall scores."""
        if self.field is not None:
            return self.build_section()
        rows = self._scored_rows if len(self.cases_by_row) > 1 else []
        return self._build_matrix(SCORE, rows, with_case_counts=False)

    def _build_matrix(
        self, measure: Measure, rows: list[str], *, with_case_counts: bool
    ) -> Section:
        models = self._table.ranking

        def build_row(index: int) -> Row:
            row = rows[index]
            cells = [Cell(row, selection=self._select(row))]
            if with_case_counts:
                context_ids = {case.context_id for case in self.cases_by_row[row]}
                cells.append(Cell(format_integer(len(context_ids))))
            return cells + [self._build_cell(measure, row, model) for model in models]

        return Section(
            title=f"{measure.name[0].upper()}{measure.name[1:]} by {self.name}",
            columns=[self.name, *(["cases"] if with_case_counts else []), *models],
            row_count=len(rows),
            build_row=build_row,
            legend=_describe_measures([measure]),
            is_detail=True,
        )

    def iter_family_sections(self) -> Iterator[Section]:
        """Yield every measure, for a format that cannot switch between them."""
        for family in FAMILIES if self.field is None else [SCORE_FAMILY]:
            measures = [measure for measure in family.measures if measure in self.measures]
            if measures and (len(self.cases_by_row) > 1 or not family.is_in_totals):
                yield self._build_family_section(family._replace(measures=measures))

    def _build_family_section(self, family: MeasureFamily) -> Section:
        models = self._table.ranking
        results = self._table.run_results.results_by_case
        rows = [
            row
            for row in (self._scored_rows if SCORE in family.measures else self.cases_by_row)
            if any(
                family.applies_to(case, result)
                for case in self.cases_by_row[row]
                for result in results[case.id]
            )
        ]

        def build_row(index: int) -> Row:
            row_index, model_index = divmod(index, len(models))
            row, model = rows[row_index], models[model_index]
            cells = [self._build_cell(measure, row, model) for measure in family.measures]
            return [row, model, *cells]

        return Section(
            title=f"{family.title} by {self.name}",
            columns=[self.name, "model", *(measure.name for measure in family.measures)],
            row_count=len(rows) * len(models),
            build_row=build_row,
            legend=_describe_measures(family.measures),
            is_detail=True,
        )

    def build_advice_section(self) -> Section:
        """A group with no scores gets no advice."""
        rows = self._scored_rows

        def build_row(index: int) -> Row:
            row = rows[index]
            label = Cell(row, selection=self._select(row))
            summaries = self.get_summaries(row)
            if not self._has_rows and (pick := self._table.decision.pick):
                # The decision has already compared the models on all cases.
                summaries = {pick: summaries[pick]}
            best = self._table.build_advice(summaries.values())
            if best is None:
                return [label, UNKNOWN_VALUE, UNKNOWN_VALUE]
            return [
                label,
                Cell(best.model, selection=self._select(row, best.model)),
                Cell(best.advice.explanation, style=_ADVICE_STYLES[best.advice.readiness]),
            ]

        return Section(
            title="Advice",
            columns=[self.name, "model to use", "advice"],
            row_count=len(rows),
            build_row=build_row,
            is_detail=True,
        )

    def build_causes_section(self) -> Section:
        failed: dict[tuple[str, str], list[str]] = {}
        by_case = self._table.run_results.results_by_case
        for row, cases in self.cases_by_row.items() if len(self.cases_by_row) > 1 else ():
            for case in cases:
                for result in by_case[case.id]:
                    if result.cause:
                        failed.setdefault((row, get_cause(result)), []).append(result.model)
        keys = list(failed)

        def build_row(index: int) -> Row:
            row, cause = keys[index]
            counts = Counter(failed[row, cause])
            selection = replace(self._select(row), cause=cause)
            cells: list[str | Cell] = [row, Cell(cause, selection=selection)]
            for model in self._table.ranking:
                replies = format_integer(counts[model])
                cells.append(build_value_cell(replies, replace(selection, model=model)))
            return cells

        return Section(
            title=f"Failures by {self.name}",
            columns=[self.name, "cause", *self._table.ranking],
            row_count=len(keys),
            build_row=build_row,
            is_detail=True,
        )


def _describe_measures(measures: Sequence[Measure]) -> str:
    meanings = [f"{measure.name}: {measure.meaning}" for measure in measures if measure.meaning]
    return f"{'; '.join(meanings)}." if meanings else ""

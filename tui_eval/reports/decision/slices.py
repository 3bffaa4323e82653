"""Each model's score by a metadata field, as data and as notices of reversals."""

from collections.abc import Iterator

from tui_eval.analysis.slices import MISSING_VALUE
from tui_eval.domain.text import Json, format_count, format_one_line
from tui_eval.reports.decision.breakdown import Breakdown
from tui_eval.reports.decision.metrics import count_scored_cases, serialize_score
from tui_eval.reports.decision.table import DecisionTable

_MAX_LISTED_REVERSALS = 3
_MAX_LABEL_LENGTH = 80


def iter_slice_data(table: DecisionTable) -> Iterator[Json]:
    """Yield each model's score on each slice of `table.slice_fields`."""
    for field in table.slice_fields:
        breakdown = Breakdown(table, field)
        for value in breakdown.cases_by_row:
            for model, summary in breakdown.get_summaries(value).items():
                yield {
                    "field": field,
                    "value": None if value == MISSING_VALUE else value,
                    "model": model,
                    **serialize_score(summary.score),
                    "cases": count_scored_cases(summary),
                }


def format_slice_headline(table: DecisionTable, field: str) -> str:
    name = format_one_line(field, _MAX_LABEL_LENGTH)
    fallback = f"The scores so far show no significant reversal of the ranking by {name}."
    return " ".join(describe_reversals(table, field)) or fallback


def describe_reversals(table: DecisionTable, field: str | None = None) -> list[str]:
    """Describe the most significant reversals, optionally only those within `field`."""
    reversals, test_count = table.reversal_tests
    matching = [reversal for reversal in reversals if field in (None, reversal.case_slice.field)]
    texts = []
    for case_slice, rival, pick, wins, losses in matching[:_MAX_LISTED_REVERSALS]:
        finding = "The tie breaks" if rival in table.decision.picks else "The ranking reverses"
        texts.append(
            f"{finding} on {format_one_line(case_slice.label, _MAX_LABEL_LENGTH)}: "
            f"{rival} beats {pick} by {wins:,} cases to {losses:,} "
            f"(p < 0.05 after Holm's correction for {format_count(test_count, 'test')})."
        )
    if omitted_count := len(matching) - len(texts):
        texts[-1] += f" {format_count(omitted_count, 'weaker reversal')} omitted."
    return texts

"""The measures by which models are compared on a group or a slice."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.reply import FAIL, PASS, ReplyResult
from tui_eval.reports.number_formatting import (
    UNKNOWN_VALUE,
    format_cost_per_thousand,
    format_integer,
    format_interval,
    format_percent,
    format_seconds,
    format_two_decimals,
)
from tui_eval.reports.selection import ReplySubset


class Measure(NamedTuple):
    name: str
    # Returns the text, and its level from 0 (worst) to 1 if the measure has a fixed scale.
    read: Callable[[ModelSummary], tuple[str, float | None]]
    # The replies that it counts. None means all.
    subset: ReplySubset | None = None
    meaning: str = ""


class MeasureFamily(NamedTuple):
    """The measures that share a table in Markdown."""

    title: str
    measures: Sequence[Measure]
    # Whether a reply gives its row any of these measures.
    applies_to: Callable[[CaseSummary, ReplyResult], bool]
    # Whether other tables have these measures for the whole run.
    is_in_totals: bool = False


def _read_score(summary: ModelSummary) -> tuple[str, float | None]:
    score = summary.score.value if summary.score else None
    return format_two_decimals(score), score


def _read_mean_grade(summary: ModelSummary) -> tuple[str, float | None]:
    grade = summary.mean_grade.value
    return format_two_decimals(grade), None if grade is None else grade / 2


def _read_pass_rate(summary: ModelSummary) -> tuple[str, float | None]:
    return format_percent(summary.pass_rate.value), summary.pass_rate.value


def _read_json_rate(name: str, summary: ModelSummary) -> tuple[str, float | None]:
    rate = summary.json_metrics[name].value if summary.expects_json else None
    return format_percent(rate), rate


def _read_latency(quantile: str, summary: ModelSummary) -> tuple[str, None]:
    latency = summary.usage.latency
    return format_seconds(getattr(latency, quantile)) if latency else UNKNOWN_VALUE, None


def _define_count(name: str, attribute: str, subset: ReplySubset) -> Measure:
    get_count = attrgetter(attribute)
    return Measure(name, lambda summary: (format_integer(get_count(summary)), None), subset)


SCORE = Measure("score", _read_score, ReplySubset.SCORED)
INTERVAL = Measure(
    "95% interval", lambda summary: (format_interval(summary.score), None), ReplySubset.SCORED
)
_JSON_MEASURES = [
    Measure(name, partial(_read_json_rate, metric), ReplySubset.JSON, meaning)
    for name, metric, meaning in (
        ("valid JSON", "valid_json", "parses unmodified"),
        ("fits schema", "schema_fit", "matches the schema"),
        ("exact match", "exact_match", "also has every expected value"),
        ("fields right", "fields_right", "the share of expected values that are correct"),
        ("after clean-up", "after_cleanup", "passes without the code fence or prose around it"),
        ("after repair", "after_repair", "passes after one repair request"),
    )
]

SCORE_FAMILY = MeasureFamily("Intervals", [SCORE, INTERVAL], lambda _, __: True, is_in_totals=True)
FAMILIES = (
    SCORE_FAMILY,
    MeasureFamily(
        "Checks",
        [
            Measure("pass rate", _read_pass_rate, ReplySubset.CHECKED),
            _define_count("replies checked", "pass_rate.reply_count", ReplySubset.CHECKED),
            _define_count("failed calls", "error_count", ReplySubset.FAILED_CALLS),
            _define_count("crashed checks", "crashed_check_count", ReplySubset.CRASHED_CHECKS),
        ],
        lambda _, result: result.status in (PASS, FAIL) or result.lost,
    ),
    MeasureFamily(
        "Grades",
        [
            Measure("grade of 2", _read_mean_grade, ReplySubset.GRADED),
            _define_count("replies graded", "graded_count", ReplySubset.GRADED),
            _define_count("replies to grade", "ungraded_count", ReplySubset.UNGRADED),
        ],
        lambda case, _: bool(case.rubric),
    ),
    MeasureFamily("JSON", _JSON_MEASURES, lambda _, result: result.valid_json is not None),
    MeasureFamily(
        "Latency and cost",
        [
            Measure("median latency, s", partial(_read_latency, "median")),
            Measure("p95 latency, s", partial(_read_latency, "p95")),
            Measure("worst latency, s", partial(_read_latency, "maximum")),
            Measure(
                "cost/1k calls",
                lambda summary: (format_cost_per_thousand(summary.usage.cost_per_reply), None),
            ),
        ],
        lambda _, result: result.latency_s is not None or result.cost_usd is not None,
        is_in_totals=True,
    ),
)

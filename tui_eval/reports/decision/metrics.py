"""The metrics that are reported for each model, in every format.

`format_speed_and_cost` is a section of the app, Markdown and HTML. `serialize_summary` has the
fields of JSON, JSON Lines and CSV.
"""

from tui_eval.analysis.decision.advice import build_advice
from tui_eval.analysis.summary import ModelSummary, ScoreEstimate
from tui_eval.analysis.usage import Quantiles
from tui_eval.domain.text import Json
from tui_eval.reports.number_formatting import (
    UNKNOWN_VALUE,
    format_dollars,
    format_integer,
    format_seconds,
)


def count_scored_cases(summary: ModelSummary) -> int:
    return summary.score.case_count if summary.score else 0


def _format_median_count(field: str, summary: ModelSummary) -> str:
    median = summary.usage.compute_median_count(field)
    return UNKNOWN_VALUE if median is None else f"{median:g}"


def format_speed_and_cost(summary: ModelSummary, *, concurrency: int | None) -> dict[str, str]:
    latency = summary.usage.latency
    repair_request_count = summary.usage.compute_total("repair_sent")
    return {
        "latency median, s": format_seconds(summary.usage.median_latency),
        "latency p95, s": format_seconds(latency.p95) if latency else UNKNOWN_VALUE,
        "latency worst, s": format_seconds(latency.maximum) if latency else UNKNOWN_VALUE,
        "first token median, s": format_seconds(summary.usage.median_ttft),
        "concurrency": format_integer(concurrency),
        "steps, median": _format_median_count("model_step_count", summary),
        "tool calls, median": _format_median_count("tool_call_count", summary),
        "tokens in": format_integer(summary.usage.compute_total("input_tokens")),
        "tokens out": format_integer(summary.usage.compute_total("output_tokens")),
        "cost": _format_total_cost(summary, "cost_usd"),
        "repair requests": format_integer(repair_request_count)
        if repair_request_count
        else UNKNOWN_VALUE,
        "cost of repairs": _format_total_cost(summary, "repair_cost_usd"),
        "cost of the simulated user": _format_total_cost(summary, "simulated_user_cost_usd"),
        "truncated replies": format_integer(summary.truncated_count or None),
        "errors": format_integer(summary.error_count),
    }


def _format_total_cost(summary: ModelSummary, field: str) -> str:
    total_cost = summary.usage.compute_total(field)
    if total_cost is not None:
        return format_dollars(total_cost)
    known_cost = summary.usage.compute_known_total(field)
    return f"at least {format_dollars(known_cost)}" if known_cost else UNKNOWN_VALUE


def serialize_summary(summary: ModelSummary) -> Json:
    score = summary.score
    advice = build_advice(summary)
    return {
        **serialize_score(score),
        "cases": count_scored_cases(summary),
        "pass_rate": summary.pass_rate.value,
        "checked": summary.pass_rate.reply_count,
        "mean_grade": summary.mean_grade.value,
        "graded": summary.graded_count,
        "gradable": summary.gradable_count,
        "errors": summary.error_count,
        "crashed_checks": summary.crashed_check_count,
        "json": _serialize_json_rates(summary),
        "causes": summary.failure_counts_by_cause,
        "advice": advice.text if advice else None,
        "latency_s": _serialize_quantiles(summary.usage.latency),
        "ttft_s": summary.usage.median_ttft,
        "input_tokens": summary.usage.compute_total("input_tokens"),
        "output_tokens": summary.usage.compute_total("output_tokens"),
        "cost_usd": summary.usage.compute_total("cost_usd"),
        "repair_cost_usd": summary.usage.compute_total("repair_cost_usd"),
        "cost_per_call_usd": summary.usage.cost_per_reply,
        "truncated": summary.truncated_count,
        "retries": summary.retry_count,
        "median_steps": summary.usage.compute_median_count("model_step_count"),
        "median_tool_calls": summary.usage.compute_median_count("tool_call_count"),
        "simulated_user_cost_usd": summary.usage.compute_total("simulated_user_cost_usd"),
    }


def serialize_score(score: ScoreEstimate | None) -> Json:
    if score is None:
        return {"score": None, "interval": None}
    return {"score": score.value, "interval": [score.low, score.high]}


def _serialize_quantiles(quantiles: Quantiles | None) -> Json | None:
    if quantiles is None:
        return None
    return {"median": quantiles.median, "p95": quantiles.p95, "worst": quantiles.maximum}


def _serialize_json_rates(summary: ModelSummary) -> Json | None:
    if not summary.expects_json:
        return None
    return {metric_name: rate.value for metric_name, rate in summary.json_metrics.items()}

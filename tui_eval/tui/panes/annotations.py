"""A reply's display text, its verdict badge, the annotations under it, and its metrics."""

from functools import lru_cache
from typing import NamedTuple

from tui_eval.checks.kinds import similar
from tui_eval.domain.completion import Completion
from tui_eval.domain.reply import Cause, Reply, Status, Verdict
from tui_eval.domain.text import format_one_line
from tui_eval.domain.transcript import Step
from tui_eval.reports.failures import GRADED_0
from tui_eval.reports.number_formatting import format_dollars, format_seconds
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import Segment

REASONING_HINT = Segment("t shows its reasoning", TextStyle.DIM)
_MAX_ANNOTATION_LENGTH = 600
_MAX_CACHED_TEXTS = 32


class ReplyText(NamedTuple):
    display_text: str
    is_blank: bool
    has_reasoning: bool


def get_reply_text(completion: Completion) -> ReplyText:
    """Removing the reasoning scans the whole reply, so the result is cached."""
    if completion.tool_calls:
        # Tool calls are not hashable, so they cannot be part of the cache key.
        return _build_reply_text(completion)
    return _get_cached_reply_text(completion.output, completion.reasoning)


@lru_cache(maxsize=_MAX_CACHED_TEXTS)
def _get_cached_reply_text(output: str, reasoning: str) -> ReplyText:
    return _build_reply_text(Completion(output=output, reasoning=reasoning))


def _build_reply_text(completion: Completion) -> ReplyText:
    display_text = completion.display_text
    return ReplyText(
        display_text=display_text,
        is_blank=not display_text.strip(),
        has_reasoning=bool(completion.all_reasoning),
    )


def build_verdict_badge(reply: Reply, *, has_rubric: bool, is_graded_0: bool) -> Segment | None:
    outcome = reply.outcome
    if outcome.status == Status.FAIL:
        return Segment(f"✗ {outcome.cause}", TextStyle.BAD)
    if outcome.status == Status.ERROR:
        return Segment("! call failed", TextStyle.WARNING)
    if similar.has_pending_verdict(outcome):
        return Segment("? not checked yet", TextStyle.DIM)
    if outcome.cause == Cause.CHECK_CRASHED:
        return Segment("? check crashed", TextStyle.WARNING)
    if is_graded_0:
        return Segment(f"✗ {GRADED_0}", TextStyle.BAD)
    if outcome.status == Status.PASS:
        # With a rubric, the grades decide the score.
        return Segment("✓ checks", TextStyle.DIM if has_rubric else TextStyle.GOOD)
    return None


def list_annotations(reply: Reply) -> list[Segment]:
    completion = reply.completion
    json_metrics = reply.outcome.json_metrics
    annotations = [
        _describe_failed_verdict(verdict)
        for verdict in reply.outcome.verdicts
        if not verdict.passed
    ]
    for verdict in reply.outcome.verdicts:
        if verdict.passed and verdict.check == similar.NAME:
            detail = format_one_line(verdict.detail, _MAX_ANNOTATION_LENGTH)
            annotations.append(Segment(f"✓ {detail}", TextStyle.DIM))
    if json_metrics.after_cleanup and not json_metrics.valid_json:
        annotations.append(Segment("passes after clean-up", TextStyle.DIM))
    if repair := reply.transcript.repair:
        annotations.append(Segment(_describe_repair(repair), TextStyle.DIM))
    if completion.truncated:
        annotations.append(Segment("truncated at the token cap", TextStyle.WARNING))
    if _needs_empty_warning(reply):
        annotations.append(Segment("the reply is empty", TextStyle.WARNING))
    if reply.transcript.is_single_call and get_reply_text(completion).has_reasoning:
        annotations.append(REASONING_HINT)
    return annotations


def _describe_failed_verdict(verdict: Verdict) -> Segment:
    symbol = "?" if verdict.passed is None else "✗"
    detail = format_one_line(verdict.detail, _MAX_ANNOTATION_LENGTH)
    style = TextStyle.DIM if verdict == similar.PENDING_VERDICT else TextStyle.BAD
    return Segment(f"{symbol} {detail}", style)


def _needs_empty_warning(reply: Reply) -> bool:
    completion = reply.completion
    if completion.error is not None or not get_reply_text(completion).is_blank:
        return False
    return all(verdict.cause != Cause.EMPTY for verdict in reply.outcome.verdicts)


def _describe_repair(repair: Step) -> str:
    if repair.passed is None:
        return "the repair request failed"
    return "passes after a repair request" if repair.passed else "a repair request did not help"


def format_time_and_cost(reply: Reply) -> str:
    completion = reply.completion
    metrics = []
    if completion.latency_s is not None:
        metrics.append(f"{format_seconds(completion.latency_s)} s")
    if completion.output_tokens is not None:
        metrics.append(f"{completion.output_tokens} tokens")
    if completion.cost_usd is not None:
        metrics.append(format_dollars(completion.cost_usd))
    return " · ".join(metrics)

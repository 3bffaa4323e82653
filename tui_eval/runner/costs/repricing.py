"""Recompute a reused reply's cost from the current `price`, so that a correction needs no call."""

import math
from collections.abc import Container
from dataclasses import replace

from tui_eval.domain.completion import Completion
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Model
from tui_eval.domain.transcript import StepKind, Transcript
from tui_eval.providers.pricing.prices import has_reported_cost, uses_list_price
from tui_eval.providers.pricing.usage import TokenUsage

_MODEL_KINDS = (StepKind.MODEL, StepKind.REPAIR)


def reprice(
    reply: Reply, *, old: Model, new: Model, kinds: Container[StepKind] = _MODEL_KINDS
) -> Reply:
    """Reprice the steps of `kinds`, which are those that the model made."""
    if old.price == new.price or has_reported_cost(new):
        return reply
    steps = tuple(
        step._replace(completion=_reprice(step.completion, old=old, new=new))
        if step.kind in kinds
        else step
        for step in reply.transcript.steps
    )
    return replace(reply, transcript=Transcript(steps))


def _reprice(completion: Completion, *, old: Model, new: Model) -> Completion:
    if (new.is_application or completion.input_tokens is None) and completion.latency_s is None:
        # A fixed turn, or a step of a reported transcript, whose usage is in its final answer.
        return completion
    usage = TokenUsage(
        input_tokens=completion.input_tokens,
        output_tokens=completion.output_tokens,
        cache_reads=completion.cached_tokens or 0,
    )
    if _is_reported_by_server(completion.cost_usd, usage=usage, model=old):
        return completion
    return replace(completion, cost_usd=usage.compute_cost_usd(new))


def _is_reported_by_server(cost: float | None, *, usage: TokenUsage, model: Model) -> bool:
    """Return whether `cost` came from the server, that is, `model.price` does not yield it."""
    if cost is None or uses_list_price(model):
        return False
    if model.price and "cached_input" in model.price:
        return False
    computed_cost = usage.compute_cost_usd(model)
    return computed_cost is None or not math.isclose(cost, computed_cost)

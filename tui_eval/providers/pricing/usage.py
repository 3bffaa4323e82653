"""Parse each API's token usage, and compute its cost."""

from dataclasses import dataclass
from typing import Any

from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json
from tui_eval.providers.pricing.prices import get_rates, has_reported_cost

# Larger counts and costs are implausible, and their sums could overflow SQLite's integers.
_MAX_USAGE_VALUE = 2**40
_TOKENS_PER_PRICE = 1e6
_TICKS_PER_USD = 1e10
# DeepSeek's and Moonshot's fields for cached input tokens.
_CACHED_TOKEN_FIELDS = ("prompt_cache_hit_tokens", "cached_tokens")


def parse_token_count(value: Any) -> int | None:
    """Return `value` if it is a plausible token count, and otherwise None."""
    if type(value) is int and 0 <= value < _MAX_USAGE_VALUE:
        return value
    return None


@dataclass(frozen=True, kw_only=True, slots=True)
class TokenUsage:
    # Totals, including cached input and reasoning output.
    input_tokens: int | None
    output_tokens: int | None
    # The subsets of the totals that can have their own rates.
    cache_reads: int = 0
    cache_writes: int = 0
    hour_cache_writes: int = 0
    audio_input: int = 0
    audio_output: int = 0
    # The cost that the server reported, in USD, if it is complete.
    reported_cost: float | None = None

    def compute_cost_usd(self, model: Model, params: Json | None = None) -> float | None:
        """Return the cost, or None if it is unknown. `params` may select a service tier."""
        # A gateway may report 0 for a model that it has no price for, so `price` overrides 0.
        is_zero_trusted = not model.price or has_reported_cost(model)
        if self.reported_cost or (self.reported_cost == 0 and is_zero_trusted):
            return self.reported_cost
        rates = get_rates(model, input_tokens=self.input_tokens or 0, params=params)
        if rates is None:
            return None
        if rates.is_free:
            return 0.0
        # A prompt always has tokens, so 0 means that the server did not count them.
        if not self.input_tokens or self.output_tokens is None:
            return None
        input_parts = [
            (self.audio_input, rates.audio_input),
            (self.cache_reads, rates.cache_read),
            (self.hour_cache_writes, rates.hour_cache_write),
            (self.cache_writes, rates.cache_write),
        ]
        input_cost = _compute_cost(self.input_tokens, input_parts, default_rate=rates.input)
        output_parts = [(self.audio_output, rates.audio_output)]
        output_cost = _compute_cost(self.output_tokens, output_parts, default_rate=rates.output)
        if input_cost is None or output_cost is None:
            return None
        return (input_cost + output_cost) / _TOKENS_PER_PRICE


def _compute_cost(
    tokens: int, parts: list[tuple[int, float | None]], *, default_rate: float
) -> float | None:
    """Price each of `parts` at its own rate, and the rest of `tokens` at `default_rate`.

    No token is counted twice, even if the parts overlap.
    """
    cost = 0.0
    for count, rate in parts:
        if not count:
            continue
        if rate is None:
            return None
        counted = min(count, tokens)
        cost += counted * rate
        tokens -= counted
    return cost + tokens * default_rate


def parse_chat_usage(usage: Json) -> TokenUsage:
    input_tokens = parse_token_count(usage.get("prompt_tokens"))
    output_tokens = parse_token_count(usage.get("completion_tokens"))
    total = parse_token_count(usage.get("total_tokens"))
    input_details = _get_object(usage, "prompt_tokens_details")
    output_details = _get_object(usage, "completion_tokens_details")
    audio_input = _get_token_count(input_details, "audio_tokens")
    if input_tokens is not None and total is not None:
        output_tokens = output_tokens or 0
        if audio_input == total - input_tokens - output_tokens:
            # Mistral excludes audio from `prompt_tokens`, whereas OpenAI includes it.
            input_tokens += audio_input
        # Gemini and xAI bill reasoning tokens that only `total_tokens` includes.
        output_tokens = max(output_tokens, total - input_tokens)
    cache_reads = _get_token_count(input_details, "cached_tokens")
    for name in _CACHED_TOKEN_FIELDS:
        cache_reads = cache_reads or _get_token_count(usage, name)
    return TokenUsage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_reads=cache_reads,
        cache_writes=_get_token_count(input_details, "cache_write_tokens"),
        audio_input=audio_input,
        audio_output=_get_token_count(output_details, "audio_tokens"),
        reported_cost=_read_reported_cost(usage),
    )


def parse_responses_usage(usage: Json) -> TokenUsage:
    input_details = _get_object(usage, "input_tokens_details")
    return TokenUsage(
        input_tokens=parse_token_count(usage.get("input_tokens")),
        output_tokens=parse_token_count(usage.get("output_tokens")),
        cache_reads=_get_token_count(input_details, "cached_tokens"),
        cache_writes=_get_token_count(input_details, "cache_write_tokens"),
        reported_cost=_read_reported_cost(usage),
    )


def parse_messages_usage(usage: Json) -> TokenUsage:
    reads = _get_token_count(usage, "cache_read_input_tokens")
    writes = _get_token_count(usage, "cache_creation_input_tokens")
    by_lifetime = _get_object(usage, "cache_creation")
    hour_writes = min(writes, _get_token_count(by_lifetime, "ephemeral_1h_input_tokens"))
    input_tokens = parse_token_count(usage.get("input_tokens"))
    if input_tokens is not None:
        # Only this API excludes cached tokens from `input_tokens`.
        input_tokens += reads + writes
    return TokenUsage(
        input_tokens=input_tokens,
        output_tokens=parse_token_count(usage.get("output_tokens")),
        cache_reads=reads,
        cache_writes=writes - hour_writes,
        hour_cache_writes=hour_writes,
        reported_cost=_read_reported_cost(usage),
    )


def _read_reported_cost(usage: Json) -> float | None:
    ticks = parse_amount(usage.get("cost_in_usd_ticks"))
    if ticks is not None:
        return ticks / _TICKS_PER_USD
    cost = usage.get("cost")
    if isinstance(cost, dict):
        # Perplexity reports the cost as an object with a breakdown.
        return parse_amount(cost.get("total_cost"))
    cost = parse_amount(cost)
    if cost is None or not usage.get("is_byok"):
        return cost
    # With the user's own provider key (BYOK), OpenRouter's `cost` is only its fee.
    details = _get_object(usage, "cost_details")
    upstream = parse_amount(details.get("upstream_inference_cost"))
    return cost + upstream if upstream else None


def parse_amount(value: Any) -> float | None:
    if type(value) in (int, float) and 0 <= value < _MAX_USAGE_VALUE:
        return float(value)
    return None


def _get_token_count(fields: Json, name: str) -> int:
    return parse_token_count(fields.get(name)) or 0


def _get_object(fields: Json, name: str) -> Json:
    value = fields.get(name)
    return value if isinstance(value, dict) else {}

"""One model's cost, latency and token counts on some cases."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import cycle, islice
from operator import attrgetter
from typing import NamedTuple

from tui_eval.analysis.scores import ScoredReply
from tui_eval.analysis.statistics import compute_mean, compute_percentile
from tui_eval.domain.reply import ERROR, ReplyResult


class Quantiles(NamedTuple):
    median: float
    p95: float
    maximum: float


class UsageSummary:
    """Each `field` parameter is the name of an attribute of `ReplyResult`."""

    def __init__(
        self,
        results: list[ReplyResult],
        *,
        observations: Sequence[Sequence[ScoredReply]],
        canonical_case_ids: Mapping[str, str],
        error_count: int,
    ) -> None:
        """`observations` holds the same replies as `results`, grouped by distinct case."""
        self._results = results
        self._observations = observations
        self._first_duplicate_ids = canonical_case_ids
        self._error_count = error_count
        self._known_totals: dict[str, float | None] = {}

    @cached_property
    def _uncached_results(self) -> list[ReplyResult]:
        """The results, with each repeat that hit the prompt cache replaced by one that did not.

        Our own repeats cause those hits, so they must not lower the model's cost. A hit that every
        repeat has, as on a shared system prompt, is kept.
        """
        if not any(map(attrgetter("cached_tokens"), self._results)):
            return self._results
        results: list[ReplyResult] = []
        for replies in self._observations:
            answered = [reply.result for reply in replies if reply.result.status != ERROR]
            min_cached_tokens = min((result.cached_tokens or 0 for result in answered), default=0)
            uncached = [
                result for result in answered if (result.cached_tokens or 0) == min_cached_tokens
            ]
            results += islice(cycle(uncached), len(answered))
        return results

    @property
    def has_repeat_cache_hits(self) -> bool:
        uncached_tokens = _get_known_values(self._uncached_results, "cached_tokens")
        return sum(uncached_tokens) < (self.compute_known_total("cached_tokens") or 0)

    def get_case_means(self, field: str) -> dict[str, float]:
        """Return the mean cost or latency on each distinct case."""
        first_ids = self._first_duplicate_ids
        by_case: dict[str, list[float]] = {}
        for result in self._uncached_results:
            value = getattr(result, field)
            if value is not None and result.status != ERROR:
                by_case.setdefault(first_ids.get(result.case, result.case), []).append(value)
        return {case_id: sum(values) / len(values) for case_id, values in by_case.items()}

    def compute_quantiles(self, field: str) -> Quantiles | None:
        values = _get_known_values(self._uncached_results, field)
        if not values:
            return None
        values.sort()
        return Quantiles(
            median=compute_percentile(values, 0.5),
            p95=compute_percentile(values, 0.95),
            maximum=values[-1],
        )

    def compute_known_total(self, field: str) -> float | None:
        if field == "simulated_user_cost_usd" and not self._has_step_fields:
            return None
        if field not in self._known_totals:
            values = _get_known_values(self._results, field)
            self._known_totals[field] = sum(values) if values else None
        return self._known_totals[field]

    def compute_total(self, field: str) -> float | None:
        """Return the sum of `field`. A sum of costs is None if any of them is unknown."""
        if field == "cost_usd" and self.unknown_cost_count:
            return None
        total = self.compute_known_total(field)
        if field == "repair_cost_usd" and total is not None:
            return None if any(map(_is_repair_cost_missing, self._results)) else total
        if field == "simulated_user_cost_usd" and total is not None:
            return None if self.compute_known_total("unpriced_user_call_count") else total
        return total

    @property
    def _has_step_fields(self) -> bool:
        """False if the run has only single calls. Either all results have them, or none."""
        return bool(self._results) and self._results[0].model_step_count is not None

    def compute_median_count(self, field: str) -> float | None:
        """Return the median step or tool call count, without replies that a failed call ended."""
        if not self._has_step_fields:
            return None
        answered = (result for result in self._results if result.status != ERROR)
        counts = sorted(_get_known_values(answered, field))
        return compute_percentile(counts, 0.5) if counts else None

    @cached_property
    def _reply_costs(self) -> list[float]:
        return _get_reply_costs(self._results)

    @property
    def unknown_cost_count(self) -> int:
        """The number of replies that have no cost."""
        return len(self._results) - self._error_count - len(self._reply_costs)

    @cached_property
    def latency(self) -> Quantiles | None:
        return self.compute_quantiles("latency_s")

    @property
    def median_latency(self) -> float | None:
        return self.latency.median if self.latency else None

    @property
    def median_ttft(self) -> float | None:
        quantiles = self.compute_quantiles("ttft_s")
        return quantiles.median if quantiles else None

    @cached_property
    def cost_per_reply(self) -> float | None:
        """The mean cost, or None unless most of the replies have a cost."""
        if len(self._reply_costs) <= self.unknown_cost_count:
            return None
        if self._uncached_results is self._results:
            return compute_mean(self._reply_costs)
        return compute_mean(_get_reply_costs(self._uncached_results))


def _get_known_values(results: Iterable[ReplyResult], field: str) -> list[float]:
    values: Iterable[float | None] = map(attrgetter(field), results)
    return [value for value in values if value is not None]


def _get_reply_costs(results: Iterable[ReplyResult]) -> list[float]:
    """Return the known costs, without failed calls, whose cost covers only a partial reply."""
    return [
        result.cost_usd
        for result in results
        if result.cost_usd is not None and result.status != ERROR
    ]


def _is_repair_cost_missing(result: ReplyResult) -> bool:
    return result.repair_passed is not None and result.repair_cost_usd is None

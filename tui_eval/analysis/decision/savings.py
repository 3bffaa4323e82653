"""The cheapest model, or the fastest, that is within the margin of the pick on this suite."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.observations import Observation
from tui_eval.analysis.statistics import INVERSE_ALPHA, SCORE_TOLERANCE, compute_t_test_p_value
from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.suite import Run

# One case gives no variance estimate, so a value must then be at most this fraction of the other.
_MAX_SINGLE_CASE_RATIO = 0.5


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A metric for which lower is better."""

    # The name of the attribute of `ReplyResult`.
    field: str
    get_value: Callable[[ModelSummary], float | None]
    # Smaller differences are ignored, even if they are significant.
    min_relative_difference: float
    min_difference: float = 0.0
    # Whether the metric excludes retries, and so understates what a caller would measure.
    omits_retries: bool = False

    def is_lower(self, summary: ModelSummary, other: ModelSummary) -> bool:
        """Return whether the value of `summary` is significantly lower than that of `other`."""
        value = self.get_value(summary)
        other_value = self.get_value(other)
        if value is None or other_value is None:
            return False
        threshold = max(self.min_difference, self.min_relative_difference * other_value)
        if other_value - value <= threshold:
            return False

        other_means = other.usage.get_case_means(self.field)
        differences = [
            _compute_relative_difference(own, other_means[case_id])
            for case_id, own in summary.usage.get_case_means(self.field).items()
            if case_id in other_means
        ]
        if len(differences) < 2:
            return value <= _MAX_SINGLE_CASE_RATIO * other_value
        return sum(differences) < 0 and compute_t_test_p_value(differences) <= 1 / INVERSE_ALPHA

    def is_reliable(self, summary: ModelSummary) -> bool:
        """Return whether the value of `summary` can support a claim."""
        if self.omits_retries and summary.retry_count:
            return False
        return self.get_value(summary) is not None


COST = Metric(
    field="cost_usd",
    get_value=attrgetter("usage.cost_per_reply"),
    min_relative_difference=0.01,
)
LATENCY = Metric(
    field="latency_s",
    get_value=attrgetter("usage.median_latency"),
    min_relative_difference=0.05,
    min_difference=0.02,
    omits_retries=True,
)


def _compute_relative_difference(value: float, other: float) -> float:
    """Return the difference divided by the sum, so that long prompts do not dominate."""
    return (value - other) / (value + other) if value != other else 0.0


@dataclass(frozen=True, kw_only=True)
class Saving:
    # The model with the lowest value among those known to be within the margin. It may be the pick.
    model: str
    value: float
    pick_value: float
    # The models with a still lower value, which unknown scores could put within the margin.
    uncertain_models: Sequence[str]
    # Whether a model that is or may be within the margin has no reliable value.
    has_missing_values: bool
    # The other models within the margin whose value does not differ significantly from `value`.
    tied: Sequence[str] = ()

    @property
    def is_lowest(self) -> bool:
        return not self.uncertain_models and not self.has_missing_values

    @property
    def amount(self) -> float:
        return self.pick_value - self.value

    @property
    def fraction(self) -> float:
        return self.amount / self.pick_value


@dataclass(frozen=True, kw_only=True)
class SavingFinder:
    run: Run
    observations: Sequence[Observation]
    totals: Mapping[str, ModelSummary]
    # The pick, or the models that tie for it.
    picks: Sequence[str]
    # The models that violate the suite's rules, and those that may.
    excluded: Collection[str]
    unverified: Collection[str]

    def find_saving(self, metric: Metric) -> Saving | None:
        """Return None if `metric` is unknown for a pick."""
        totals = self.totals
        values = {}
        for model, total in totals.items():
            if (value := metric.get_value(total)) is not None:
                values[model] = value
        if not all(model in values for model in self.picks):
            return None

        pick = min(self.picks, key=values.__getitem__)
        confirmed, possible = self._candidates
        reliable = [model for model in confirmed if metric.is_reliable(totals[model])]
        lower = [model for model in reliable if metric.is_lower(totals[model], totals[pick])]
        best = min(lower, key=values.__getitem__, default=pick)

        def can_match_best(model: str) -> bool:
            return model == best or not metric.is_lower(totals[best], totals[model])

        unreliable = [
            model for model in confirmed + possible if not metric.is_reliable(totals[model])
        ]
        return Saving(
            model=best,
            value=values[best],
            pick_value=values[pick],
            uncertain_models=[
                model
                for model in possible
                if model not in unreliable and metric.is_lower(totals[model], totals[best])
            ],
            has_missing_values=any(map(can_match_best, unreliable)),
            tied=[
                model for model in lower or self.picks if model != best and can_match_best(model)
            ],
        )

    @cached_property
    def _candidates(self) -> tuple[list[str], list[str]]:
        """The models known to be within the margin of the pick, and those that might be."""
        margin = self.run.settings.margin + SCORE_TOLERANCE
        models = self.run.model_names
        pick_index = models.index(self.picks[0])
        confirmed = list(self.picks)
        possible = []
        for index, model in enumerate(models):
            if model in self.picks or model in self.excluded:
                continue
            difference = self._compute_score_difference(own=pick_index, rival=index)
            if difference.high <= margin and model not in self.unverified:
                confirmed.append(model)
            elif difference.low - self._compute_truncated_fraction(model) <= margin:
                possible.append(model)
        return confirmed, possible

    def _compute_truncated_fraction(self, model: str) -> float:
        """Return the maximum that a higher token cap could add to the score of `model`."""
        total = self.totals[model]
        if not total.truncated_count:
            return 0.0
        return sum(result.truncated for result in total.imperfect_results) / len(total.results)

    def _compute_score_difference(self, *, own: int, rival: int) -> ScoreBounds:
        """Return the bounds of the mean score of model index `own` minus that of `rival`."""
        low = 0.0
        high = 0.0
        for observation in self.observations:
            own_score = observation.scores[own]
            rival_score = observation.scores[rival]
            # Identical replies have equal scores, graded or not.
            if own_score.reply_key != rival_score.reply_key:
                low += own_score.bounds.low - rival_score.bounds.high
                high += own_score.bounds.high - rival_score.bounds.low
        case_count = len(self.observations)
        return ScoreBounds(low / case_count, high / case_count)

"""The marginal mean score of each variant and of each model, in a run with every combination.

The means cover only the cases that every column has scored, so that they are comparable.
"""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter

from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import compute_mean
from tui_eval.domain.suite import Model


class VariantMeans:
    """The means are empty unless the run has several models and several variants."""

    def __init__(self, run_results: RunResults) -> None:
        self._run_results = run_results
        self._columns = run_results.run.models

    @cached_property
    def by_variant(self) -> dict[str, float | None]:
        return self._compute_means_by(attrgetter("variant"))

    @cached_property
    def by_model(self) -> dict[str, float | None]:
        return self._compute_means_by(attrgetter("base_name"))

    @property
    def shared_case_count(self) -> int:
        """The number of cases that every column has scored."""
        first = self._columns[0]
        return len(self._scores_on_shared_cases[first.name])

    def _compute_means_by(self, get_name: Callable[[Model], str]) -> dict[str, float | None]:
        if not self._has_every_pair():
            return {}
        by_name: dict[str, list[float]] = {}
        for column in self._columns:
            scores = by_name.setdefault(get_name(column), [])
            scores += self._scores_on_shared_cases[column.name]
        return {name: compute_mean(scores) for name, scores in by_name.items()}

    def _has_every_pair(self) -> bool:
        variants = {column.variant for column in self._columns}
        models = {column.base_name for column in self._columns}
        if len(variants) < 2 or len(models) < 2:
            return False
        return len(self._columns) == len(variants) * len(models)

    @cached_property
    def _scores_on_shared_cases(self) -> dict[str, list[float]]:
        by_column = {
            name: self._run_results.average_duplicate_scores(scores)
            for name, scores in self._run_results.comparable_scores.items()
        }
        shared = set.intersection(*map(set, by_column.values()))
        return {name: [scores[case] for case in shared] for name, scores in by_column.items()}

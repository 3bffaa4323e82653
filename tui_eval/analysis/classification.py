"""Accuracy, precision, recall and F1, from the labels that replies predict."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from tui_eval.analysis.scores import RunResults
from tui_eval.domain.reply import NO_LABEL, Prediction

# By case, model and repeat.
PredictionsByReply = Mapping[tuple[str, str, int], Sequence[Prediction]]
# By expected and predicted label.
_PairCounts = Counter[tuple[str, str]]


class LabelMetrics(NamedTuple):
    correct_count: int
    predicted_count: int
    # The number of replies for which this label is expected.
    support: int

    @property
    def precision(self) -> float:
        """0 for a label that is never predicted, as in scikit-learn."""
        return self.correct_count / max(self.predicted_count, 1)

    @property
    def recall(self) -> float:
        return self.correct_count / max(self.support, 1)

    @property
    def f1(self) -> float:
        return 2 * self.correct_count / max(self.predicted_count + self.support, 1)


@dataclass(frozen=True, kw_only=True)
class ConfusionMatrix:
    """One model's predictions of one field."""

    counts: _PairCounts
    labels: Sequence[str]

    @property
    def reply_count(self) -> int:
        return self.counts.total()

    @property
    def no_label_count(self) -> int:
        return sum(self.counts[label, NO_LABEL] for label in self.labels)

    @cached_property
    def metrics_by_label(self) -> dict[str, LabelMetrics]:
        supports = Counter[str]()
        predicted_counts = Counter[str]()
        for (expected, predicted), count in self.counts.items():
            supports[expected] += count
            predicted_counts[predicted] += count
        return {
            label: LabelMetrics(self.counts[label, label], predicted_counts[label], supports[label])
            for label in self.labels
        }

    @property
    def accuracy(self) -> float:
        return sum(self.counts[label, label] for label in self.labels) / self.reply_count

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the labels that are expected, so that models share one set of labels."""
        return fmean(metrics.f1 for metrics in self.metrics_by_label.values() if metrics.support)


@dataclass(frozen=True, kw_only=True)
class Classification:
    # The path of a JSON field, or "" for replies in plain text.
    field: str
    # Those that are expected or predicted, sorted.
    labels: Sequence[str]
    # Only the models that have a prediction.
    matrices_by_model: Mapping[str, ConfusionMatrix]


def compute_classifications(
    run_results: RunResults, predictions: PredictionsByReply
) -> list[Classification]:
    """Return a classification for each field, in the order of the cases."""
    if not predictions:
        return []
    counts = Counter(
        (result.model, prediction)
        for case in run_results.cases
        for result in run_results.results_by_case[case.id]
        for prediction in predictions.get((case.id, result.model, result.repeat), ())
    )
    by_field: dict[str, dict[str, _PairCounts]] = {}
    for (model, (field, expected, predicted)), count in counts.items():
        by_field.setdefault(field, defaultdict(Counter))[model][expected, predicted] = count
    return [_build_classification(field, by_model) for field, by_model in by_field.items()]


def _build_classification(field: str, counts_by_model: Mapping[str, _PairCounts]) -> Classification:
    pairs = [pair for counts in counts_by_model.values() for pair in counts]
    labels = sorted({label for pair in pairs for label in pair} - {NO_LABEL})
    matrices = {
        model: ConfusionMatrix(counts=counts, labels=labels)
        for model, counts in counts_by_model.items()
    }
    return Classification(field=field, labels=labels, matrices_by_model=matrices)

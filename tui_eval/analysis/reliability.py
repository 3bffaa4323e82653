"""pass^k: the chance that k repeats of a case all pass their checks, averaged over the cases."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.reply import FAIL, PASS, ReplyResult, Status


def compute_pass_hat_k(run_results: RunResults) -> dict[str, list[ScoreBounds]]:
    """Return pass^1 to pass^repeats for each model that has a checked reply.

    A lost or missing repeat fails in the lower bound, and passes in the upper bound.
    """
    repeats = run_results.run.settings.repeats
    models = run_results.run.model_names
    # By model, the weight of the cases that have each (pass count, failure count).
    weights: dict[str, dict[tuple[int, int], float]] = {model: {} for model in models}
    for duplicates in _iter_checked_observations(run_results):
        counts_by_case = [_count_statuses(results) for results in duplicates]
        for model, model_weights in weights.items():
            # A model that has answered one duplicate has answered the case.
            case_counts = [counts[model] for counts in counts_by_case if model in counts]
            for pass_count, failure_count in case_counts or [[0, 0]]:
                key = pass_count, failure_count
                model_weights[key] = model_weights.get(key, 0) + 1 / max(len(case_counts), 1)
    return {
        model: _average_bounds(model_weights, repeats)
        for model, model_weights in weights.items()
        if any(map(any, model_weights))
    }


def _iter_checked_observations(run_results: RunResults) -> Iterator[list[list[ReplyResult]]]:
    """Yield the results of each group of identical cases, omitting cases that have no checks."""
    for cases in run_results.duplicate_case_groups:
        duplicates = [run_results.results_by_case[case.id] for case in cases]
        if checked_duplicates := list(filter(_may_have_checks, duplicates)):
            yield checked_duplicates


def _may_have_checks(results: Sequence[ReplyResult]) -> bool:
    """A failure is no evidence of a check, since reaching `max_steps` fails any reply."""
    if any(result.status == PASS for result in results):
        return True
    return not any(result.status == Status.UNCHECKED and not result.lost for result in results)


def _count_statuses(results: Sequence[ReplyResult]) -> dict[str, list[int]]:
    """Return each model's pass count and failure count."""
    counts_by_model: dict[str, list[int]] = {}
    for result in results:
        counts = counts_by_model.setdefault(result.model, [0, 0])
        counts[0] += result.status == PASS
        counts[1] += result.status == FAIL
    return counts_by_model


def _average_bounds(weights: dict[tuple[int, int], float], repeats: int) -> list[ScoreBounds]:
    low_weights: dict[int, float] = defaultdict(float)
    high_weights: dict[int, float] = defaultdict(float)
    for (pass_count, failure_count), weight in weights.items():
        low_weights[pass_count] += weight
        high_weights[repeats - failure_count] += weight
    lows = _estimate(low_weights, repeats)
    return list(map(ScoreBounds, lows, _estimate(high_weights, repeats)))


def _estimate(weight_by_pass_count: dict[int, float], repeats: int) -> Iterator[float]:
    """Yield the weighted mean of C(pass count, k) / C(repeats, k) for each k, which is unbiased."""
    total_weight = math.fsum(weight_by_pass_count.values())
    terms = dict(weight_by_pass_count)
    for index in range(repeats):
        for pass_count in terms:
            terms[pass_count] *= max(pass_count - index, 0) / (repeats - index)
        yield math.fsum(terms.values()) / total_weight

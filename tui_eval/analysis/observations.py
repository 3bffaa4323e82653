"""Each model's score on each distinct case, averaged over repeats: the input of the tests."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from tui_eval.analysis.bounds import (
    UNKNOWN_SCORE,
    ScoreBounds,
    build_exact_bounds,
    compute_mean_bounds,
)
from tui_eval.analysis.scores import RunResults, ScoredByCase, ScoredReply, is_ungraded_reply
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.suite import Run, RunSource

# A large run has few distinct scores, so caching them avoids an allocation per reply.
_SCORE_CACHE_SIZE = 2048


class ObservedScore(NamedTuple):
    """One model's score on one observation, with the state of its grading."""

    bounds: ScoreBounds
    # How far grading could raise `bounds.low` and lower `bounds.high`. The rest of the range is
    # due to lost replies.
    max_increase: float = 0.0
    max_decrease: float = 0.0
    # The fraction of its replies that have a score.
    scored_fraction: float = 0.0
    needs_grade: bool = False
    # Whether a reply or a grade is still expected. A lost reply is not.
    is_pending: bool = False
    # Two models with equal keys have equal scores on this case, whatever the grades are.
    reply_key: Hashable = None
    # Whether a person has graded a reply whose score depends on the grade.
    is_graded: bool = False
    # Whether an import has no reply of this model to this case.
    is_absent: bool = False


class Observation(NamedTuple):
    """A case, together with the cases that are identical to it."""

    has_rubric: bool
    # In the order of the run's models.
    scores: Sequence[ObservedScore]


def group_by_model(
    observations: Sequence[Observation], *, models: Sequence[str]
) -> dict[str, list[ObservedScore]]:
    return {
        model: [observation.scores[index] for observation in observations]
        for index, model in enumerate(models)
    }


def compute_model_bounds(
    observations: Sequence[Observation], *, models: Sequence[str]
) -> dict[str, ScoreBounds]:
    """Return the mean score of each of `models` over `observations`."""
    return {
        model: compute_mean_bounds([score.bounds for score in scores])
        for model, scores in group_by_model(observations, models=models).items()
    }


def group_by_rank(cases: Iterable[CaseSummary]) -> list[list[CaseSummary]]:
    """Group identical `cases`, and sort the groups by their lowest rank in the random order."""
    by_context: dict[str, list[CaseSummary]] = {}
    for case in sorted(cases, key=attrgetter("rank")):
        by_context.setdefault(case.context_id, []).append(case)
    return list(by_context.values())


def build_observations(
    run_results: RunResults,
    scored: ScoredByCase,
    *,
    repeats: Collection[int] | None = None,
) -> list[Observation]:
    """Return the observations of `scored` in rank order. A hidden case's scores are unknown."""
    run = run_results.run
    hidden = build_hidden_observation(run)
    # Reading the replies in storage order is much faster than in rank order.
    by_case = {
        case.id: build_observation(run, case, scored[case.id], repeats=repeats)
        for case in run_results.cases
    }
    return [
        average_duplicate_cases([by_case.get(case.id, hidden) for case in cases])
        for cases in group_by_rank([*run_results.cases, *run_results.hidden_cases])
    ]


def build_hidden_observation(run: Run) -> Observation:
    """Return the placeholder for a case that is hidden from the grader."""
    scores = [_build_ungraded_score(UNKNOWN_SCORE, model) for model in run.model_names]
    return Observation(has_rubric=True, scores=scores)


def build_observation(
    run: Run,
    case: CaseSummary,
    replies: Iterable[ScoredReply],
    *,
    repeats: Collection[int] | None = None,
) -> Observation:
    """Average each model's `replies` over the repeat numbers in `repeats`, by default all."""
    repeats = repeats or range(1, run.settings.repeats + 1)
    repeat_count = len(repeats)
    has_rubric = bool(case.rubric)
    by_model: dict[str, list[ObservedScore]] = {model.name: [] for model in run.models}
    # Identical replies get the same index. Unlike a hash, an index lets cases share cached scores.
    indexes: dict[Hashable, int] = {}
    for reply in replies:
        result = reply.result
        if result.model in by_model and result.repeat in repeats:
            index = indexes.setdefault((result.reply_hash, result.check_score), len(indexes))
            by_model[result.model].append(_observe_reply(reply, index, has_rubric=has_rubric))

    scores = []
    for model, parts in by_model.items():
        if len(parts) < repeat_count:
            parts.extend(_list_missing_scores(run, model, actual=len(parts), expected=repeat_count))
        scores.append(parts[0] if len(parts) == 1 else _average_repeats(*parts))
    return Observation(has_rubric, scores)


def _list_missing_scores(
    run: Run, model: str, *, actual: int, expected: int
) -> list[ObservedScore]:
    """Return an unknown score for each reply that `model` lacks on one case."""
    is_import = run.source == RunSource.IMPORT
    # An import may have more repeats of one case than of another, with none missing.
    if (
        is_import
        and actual
        and run.planned_by_model[model] != run.case_count * run.settings.repeats
    ):
        return []
    missing = ObservedScore(
        UNKNOWN_SCORE, is_pending=not is_import, reply_key=model, is_absent=is_import and not actual
    )
    return [missing] * (expected - actual)


def mask_reply_keys(observation: Observation, *, run: Run) -> Observation:
    """Hide which models gave identical replies. The early stop is then slower, but still valid."""
    scores = list(map(_replace_reply_key, observation.scores, run.model_names))
    return Observation(observation.has_rubric, scores)


@lru_cache(maxsize=_SCORE_CACHE_SIZE)
def _replace_reply_key(score: ObservedScore, model: str) -> ObservedScore:
    return score._replace(reply_key=model)


def average_duplicate_cases(duplicates: Sequence[Observation]) -> Observation:
    if len(duplicates) == 1:
        return duplicates[0]
    scores = []
    for parts in zip(*(duplicate.scores for duplicate in duplicates), strict=True):
        # A model that has answered one duplicate has answered the case.
        present = [score for score in parts if not score.is_absent]
        # Duplicates may differ in their rubrics, so their reply keys stay in order.
        scores.append(_average_scores(*(present or parts)))
    return Observation(any(duplicate.has_rubric for duplicate in duplicates), scores)


def _observe_reply(reply: ScoredReply, index: int, *, has_rubric: bool) -> ObservedScore:
    score = reply.score
    result = reply.result
    if score is not None and reply.is_comparable:
        if reply.max_score is not None:
            return ObservedScore(reply.bounds, scored_fraction=1.0, reply_key=index, is_graded=True)
        if has_rubric:
            return _build_known_score(score, index, is_graded=result.check_score != 0)
        return _build_known_score(score, score, is_graded=False)

    bounds = reply.bounds
    is_ungraded = has_rubric and is_ungraded_reply(reply)
    if result.lost:
        return ObservedScore(
            bounds,
            max_decrease=bounds.high if is_ungraded else 0.0,
            needs_grade=is_ungraded,
            # A lost reply equals no other model's reply.
            reply_key=result.model,
        )
    if is_ungraded:
        return _build_ungraded_score(bounds, index)
    return ObservedScore(bounds, reply_key=(result.reply_hash, result.check_score))


@lru_cache(maxsize=_SCORE_CACHE_SIZE)
def _build_known_score(score: float, reply_key: Hashable, *, is_graded: bool) -> ObservedScore:
    bounds = build_exact_bounds(score)
    return ObservedScore(bounds, scored_fraction=1.0, reply_key=reply_key, is_graded=is_graded)


@lru_cache(maxsize=_SCORE_CACHE_SIZE)
def _build_ungraded_score(bounds: ScoreBounds, reply_key: Hashable) -> ObservedScore:
    return ObservedScore(
        bounds,
        max_increase=bounds.high,
        max_decrease=bounds.high,
        needs_grade=True,
        is_pending=True,
        reply_key=reply_key,
    )


@lru_cache(maxsize=_SCORE_CACHE_SIZE)
def _average_repeats(*parts: ObservedScore) -> ObservedScore:
    """Average `parts`. The resulting `reply_key` does not depend on their order."""
    return _average_scores(*sorted(parts, key=lambda part: hash(part.reply_key)))


def _average_scores(*parts: ObservedScore) -> ObservedScore:
    count = len(parts)
    if count == 1:
        return parts[0]
    columns = zip(*parts, strict=True)
    bounds, increases, decreases, fractions, ungraded, pending, keys, graded, absent = columns
    return ObservedScore(
        bounds=compute_mean_bounds(bounds),
        max_increase=sum(increases) / count,
        max_decrease=sum(decreases) / count,
        scored_fraction=sum(fractions) / count,
        needs_grade=any(ungraded),
        is_pending=any(pending),
        reply_key=keys,
        is_graded=any(graded),
        is_absent=all(absent),
    )

"""The pick: the best model on these cases, with the results of the two tests.

A model is picked if the suite is settled for it, or if no rival could be more than the margin ahead
on the cases so far, for any unknown scores. It must also meet the suite's rules, and its lead must
not depend on the token cap.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import compress

from tui_eval.analysis.bounds import ScoreBounds
from tui_eval.analysis.decision.claims import collect_evidence, find_claim, rescore_truncated_rivals
from tui_eval.analysis.decision.savings import COST, LATENCY
from tui_eval.analysis.decision.sequential import DecisionStatus, SequentialResult
from tui_eval.analysis.early_stopping import EarlyStoppingTest, Settlement
from tui_eval.analysis.gate.rules import RuleViolation, find_violations_by_model, has_rule
from tui_eval.analysis.gate.status import GateStatus
from tui_eval.analysis.observations import (
    Observation,
    ObservedScore,
    average_duplicate_cases,
    build_observation,
    build_observations,
    compute_model_bounds,
    group_by_model,
    group_by_rank,
)
from tui_eval.analysis.scores import RunResults, ScoredReply, needs_grade
from tui_eval.analysis.statistics import SCORE_TOLERANCE, compute_mean, find_leaders
from tui_eval.analysis.summary import ModelSummary
from tui_eval.domain.case import CaseSummary


class TieBreak(Enum):
    COST = auto()
    LATENCY = auto()
    # Cost left several models, and latency chose among them.
    COST_THEN_LATENCY = auto()


@dataclass(frozen=True, kw_only=True)
class Decision:
    status: DecisionStatus
    # The test of whether the pick generalises to similar prompts.
    generalization_test: SequentialResult
    # The test of whether the pick is best on this suite.
    early_stopping_state: Settlement
    # Each model's score on each distinct case.
    observations: Sequence[Observation]
    # Whether every reply has arrived and is graded.
    is_complete: bool
    # Whether grading the remaining cases would put no rival more than the margin ahead of the pick.
    is_settled: bool = False
    # The number of distinct cases in `scores`. In a settled run, those are the cases in which
    # neither the pick nor the runner-up needs a grade.
    case_count: int = 0
    # Their observations, and each model's mean over them.
    compared_observations: Sequence[Observation] = ()
    scores: Mapping[str, ScoreBounds] = field(default_factory=dict)
    # The model that the run is settled for, or else the one with the highest lower bound.
    leader: str | None = None
    # The leader and its ties, or empty if a rival could be more than the margin ahead. If the
    # leader violates a rule, the best models that do not.
    picks: Sequence[str] = ()
    # The rival with the smallest gap to the leader.
    runner_up: str | None = None
    # The metric that broke a tie for the lead, if any.
    tie_break: TieBreak | None = None
    # The worst violation of each model that is not known to meet the suite's rules.
    unmet_rules_by_model: Mapping[str, RuleViolation] = field(default_factory=dict)
    # The models that `violations` removed from `picks`.
    disqualified: Sequence[str] = ()
    # The rivals whose truncated replies could put them more than the margin ahead of the leader.
    truncated_rivals: Sequence[str] = ()
    # Whether `status` was weakened by leaving out one of the graders.
    depends_on_grader: bool = False

    @property
    def pick(self) -> str | None:
        """The only pick, or None in a tie, since the order of the models must not decide."""
        return self.picks[0] if len(self.picks) == 1 else None

    @property
    def rule_violating_models(self) -> list[str]:
        """The models that are known to violate a rule of the suite."""
        violations = self.unmet_rules_by_model.items()
        return [
            model for model, violation in violations if violation.status == GateStatus.REGRESSION
        ]


def compute_decision(
    run_results: RunResults,
    totals: Mapping[str, ModelSummary],
    *,
    confirm_settled: Callable[[Sequence[str]], bool] = bool,
) -> Decision:
    """Compute the pick. `confirm_settled` receives the settled picks, and may reject them."""
    run = run_results.run
    evidence = collect_evidence(run_results, run_results.scored)
    observations = evidence.observations
    stopping_test = EarlyStoppingTest(
        run, observations, has_hidden_cases=bool(run_results.hidden_cases)
    )
    decision = Decision(
        status=DecisionStatus.UNDECIDED,
        generalization_test=evidence.test,
        early_stopping_state=stopping_test.compute_settlement(),
        observations=observations,
        is_complete=_is_complete(run_results, totals),
        unmet_rules_by_model=find_violations_by_model(run_results),
    )
    if len(run.models) < 2:
        return replace(decision, status=DecisionStatus.NO_CONTEST, is_settled=decision.is_complete)

    if decision.early_stopping_state.picks and confirm_settled(decision.early_stopping_state.picks):
        decision = _apply_settled_pick(decision, totals)
    else:
        decision = _apply_provisional_pick(decision, run_results, totals)
    decision = _apply_rules(decision, totals, margin=run.settings.margin)
    decision = _apply_truncation(decision, run_results, totals)
    claim = find_claim(
        run_results, evidence, picks=decision.picks, is_complete=decision.is_complete
    )
    return replace(decision, status=claim.status, depends_on_grader=claim.depends_on_grader)


def _apply_rules(
    decision: Decision, totals: Mapping[str, ModelSummary], *, margin: float
) -> Decision:
    """Replace the picks that are not known to meet the suite's rules with the best that are."""
    disqualified = [model for model in decision.picks if model in decision.unmet_rules_by_model]
    if not disqualified:
        return decision
    scores = compute_model_bounds(decision.observations, models=list(totals))
    eligible = {
        model: scores[model].low for model in totals if model not in decision.unmet_rules_by_model
    }
    picks = _break_tie(find_leaders(eligible), totals)[0] if eligible else []
    rivals = [model for model in totals if model not in decision.rule_violating_models]
    if _may_exceed_margin(picks, rivals=rivals, scores=scores, margin=margin):
        picks = []
    return replace(decision, picks=picks, disqualified=disqualified)


def _apply_truncation(
    decision: Decision,
    run_results: RunResults,
    totals: Mapping[str, ModelSummary],
) -> Decision:
    """Clear the picks if a rival could be more than the margin ahead without the token cap."""
    rivals = [model for model, total in totals.items() if total.truncated_count]
    # An excluded model stays a rival if truncation may have caused its violation.
    rivals = [
        model
        for model in rivals
        if model not in decision.rule_violating_models
        or _is_truncated_under_rule(run_results, model)
    ]
    if not rivals:
        return decision
    models = list(totals)
    margin = run_results.run.settings.margin
    columns = group_by_model(decision.observations, models=models)
    leading_rivals = set()
    for pick in decision.picks:
        scored = rescore_truncated_rivals(run_results, [pick])
        if scored is None:
            continue
        untruncated = group_by_model(build_observations(run_results, scored), models=models)
        for rival in rivals:
            lead = _compute_min_lead(columns[pick], untruncated[rival])
            is_reduced = lead < _compute_min_lead(columns[pick], columns[rival]) - SCORE_TOLERANCE
            if is_reduced and lead < -margin - SCORE_TOLERANCE:
                leading_rivals.add(rival)
    if not leading_rivals:
        return decision
    truncated_rivals = [model for model in rivals if model in leading_rivals]
    return replace(decision, picks=(), truncated_rivals=truncated_rivals)


def _is_truncated_under_rule(run_results: RunResults, model: str) -> bool:
    return any(
        result.truncated and result.model == model
        for case in run_results.cases
        if has_rule(case, run_results.run.settings.gate)
        for result in run_results.results_by_case[case.id]
    )


def _apply_settled_pick(decision: Decision, totals: Mapping[str, ModelSummary]) -> Decision:
    """Set the settled pick.

    Rivals were cleared at different cases, so each pair uses its common cases.
    """
    picks, tie_break = _break_tie(decision.early_stopping_state.picks, totals)
    pick = picks[0]
    observations = decision.observations
    columns = group_by_model(observations, models=list(totals))
    rivals = [model for model in columns if model != pick]
    runner_up = min(rivals, key=lambda rival: _compute_min_lead(columns[pick], columns[rival]))

    is_shared = _build_graded_mask(columns[pick], columns[runner_up])
    compared = list(compress(observations, is_shared))
    scores = compute_model_bounds(compared, models=list(totals))
    return replace(
        decision,
        early_stopping_state=replace(
            decision.early_stopping_state, leader=pick, cleared=frozenset(rivals)
        ),
        is_settled=True,
        case_count=len(compared),
        compared_observations=compared,
        scores=scores,
        leader=pick,
        picks=picks,
        runner_up=runner_up,
        tie_break=tie_break,
    )


def _build_graded_mask(own: Sequence[ObservedScore], rival: Sequence[ObservedScore]) -> list[bool]:
    pairs = zip(own, rival, strict=True)
    return [not (first.needs_grade or second.needs_grade) for first, second in pairs]


def _compute_min_lead(own: Sequence[ObservedScore], rival: Sequence[ObservedScore]) -> float:
    """Return the lower bound of the mean lead on the cases graded for both, or 0 without any."""
    pairs = compress(zip(own, rival, strict=True), _build_graded_mask(own, rival))
    return compute_mean([first.bounds.low - second.bounds.high for first, second in pairs]) or 0.0


def _apply_provisional_pick(
    decision: Decision, run_results: RunResults, totals: Mapping[str, ModelSummary]
) -> Decision:
    run = run_results.run
    test = decision.generalization_test
    complete = decision.is_complete
    # An early claim uses only the cases graded in rank order, since others are not a random sample.
    decided_early = not complete and test.status != DecisionStatus.UNDECIDED
    groups = run_results.duplicate_case_groups
    if decided_early:
        groups = group_by_rank(run_results.cases)[: test.cases_read]
    observations = _build_partial_observations(run_results, groups)
    has_any_score = any(run_results.scores.values())
    if not observations or not has_any_score:
        return decision

    scores = compute_model_bounds(observations, models=run.model_names)
    candidates = run.model_names
    if not complete:
        candidates = [model for model in candidates if model not in test.eliminated]
    if decided_early:
        best = test.leaders
    else:
        # If all lower bounds are 0, prefer a model that has a score.
        answered = [model for model in candidates if run_results.scores[model]]
        best = find_leaders({model: scores[model].low for model in answered or candidates})
    picks, tie_break = _break_tie(best, totals)
    leader = picks[0]
    runner_up = _find_runner_up(leader, candidates=candidates, scores=scores)
    margin = run.settings.margin
    is_inconclusive = _may_exceed_margin(picks, rivals=candidates, scores=scores, margin=margin)
    if is_inconclusive and not decided_early:
        picks = []
    return replace(
        decision,
        case_count=len(observations),
        compared_observations=observations,
        scores=scores,
        leader=leader,
        picks=picks,
        runner_up=runner_up,
        tie_break=tie_break,
    )


def _may_exceed_margin(
    picks: Sequence[str],
    *,
    rivals: Sequence[str],
    scores: Mapping[str, ScoreBounds],
    margin: float,
) -> bool:
    return any(
        scores[rival].high - scores[pick].low > margin + SCORE_TOLERANCE
        for pick in picks
        for rival in rivals
        if rival != pick
    )


def _is_complete(run_results: RunResults, totals: Mapping[str, ModelSummary]) -> bool:
    return not run_results.hidden_cases and all(
        len(total.results) >= run_results.run.planned_by_model[model] and not total.ungraded_count
        for model, total in totals.items()
    )


def _build_partial_observations(
    run_results: RunResults, groups: Sequence[Sequence[CaseSummary]]
) -> list[Observation]:
    """Observe each group of identical cases on the repeats that grading has reached, if any."""
    observations = []
    for cases in groups:
        duplicates = []
        for case in cases:
            replies = run_results.scored[case.id]
            if repeats := _select_counted_repeats(replies, has_rubric=bool(case.rubric)):
                duplicates.append(
                    build_observation(run_results.run, case, replies, repeats=repeats)
                )
        if duplicates:
            observations.append(average_duplicate_cases(duplicates))
    return observations


def _select_counted_repeats(replies: Sequence[ScoredReply], *, has_rubric: bool) -> set[int]:
    """Return the repeats that have a graded reply, or in which no reply needs a grade."""
    scored = set()
    final = set()
    pending = set()
    for reply in replies:
        result = reply.result
        if result.lost or (has_rubric and not needs_grade(result)):
            final.add(result.repeat)
        elif reply.score is not None:
            scored.add(result.repeat)
        else:
            pending.add(result.repeat)
    return scored | (final - pending)


def _find_runner_up(
    leader: str, *, candidates: Sequence[str], scores: Mapping[str, ScoreBounds]
) -> str:
    rivals = [model for model in candidates if model != leader]
    if rivals:
        return max(rivals, key=lambda model: scores[model].high)
    # An eliminated model may be ungraded on later cases, so its upper bound is uninformative.
    eliminated = [model for model in scores if model != leader]
    return max(eliminated, key=lambda model: (scores[model].is_exact, scores[model].low))


def _break_tie(
    tied: Sequence[str],
    totals: Mapping[str, ModelSummary],
) -> tuple[list[str], TieBreak | None]:
    """Keep the models with the fewest lost replies, then the cheapest, then the fastest."""
    lost_counts = {
        model: totals[model].lost_count + totals[model].missing_imported_case_count
        for model in tied
    }
    min_lost = min(lost_counts.values())
    remaining = [totals[model] for model in tied if lost_counts[model] == min_lost]
    tie_break = None
    for reason, metric in ((TieBreak.COST, COST), (TieBreak.LATENCY, LATENCY)):
        if len(remaining) == 1 or any(metric.get_value(total) is None for total in remaining):
            continue
        reliable = [total for total in remaining if metric.is_reliable(total)]
        lowest = [
            total
            for total in remaining
            if not any(metric.is_lower(other, total) for other in reliable)
        ]
        if len(lowest) < len(remaining):
            tie_break = TieBreak.COST_THEN_LATENCY if tie_break else reason
        remaining = lowest
    return [total.model for total in remaining], tie_break if len(remaining) == 1 else None

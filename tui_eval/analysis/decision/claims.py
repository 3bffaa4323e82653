"""The decision's status: whether the pick generalises to other prompts like the suite's.

A claim must not depend on one of several graders, or on the token cap, so it is tested again under
each of those alternative scorings.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tui_eval.analysis.decision.paired_comparison import is_usually_better
from tui_eval.analysis.decision.sequential import DecisionStatus, SequentialResult, SequentialTest
from tui_eval.analysis.observations import Observation, ObservedScore, build_observations
from tui_eval.analysis.scores import RunResults, ScoredByCase, ScoredReply, rescore_reply
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.grade import GraderGrades

_STATUSES_BY_STRENGTH = (
    DecisionStatus.WINNER,
    DecisionStatus.GOOD_ENOUGH,
    DecisionStatus.USUALLY_BETTER,
)


class Evidence(NamedTuple):
    observations: Sequence[Observation]
    test: SequentialResult


class Claim(NamedTuple):
    status: DecisionStatus
    # Whether `status` was weakened by leaving out one of the graders.
    depends_on_grader: bool = False


def collect_evidence(run_results: RunResults, scored: ScoredByCase) -> Evidence:
    run = run_results.run
    observations = build_observations(run_results, scored)
    by_repeats = {run.settings.repeats: observations}
    if run.settings.repeats > 1:
        by_repeats[1] = build_observations(run_results, scored, repeats=[1])

    def read_scores(index: int, repeats: int) -> Sequence[ObservedScore]:
        return by_repeats[repeats][index].scores

    test = SequentialTest(run, case_count=len(observations), read_scores=read_scores)
    test.advance()
    return Evidence(observations, test.get_result())


def find_claim(
    run_results: RunResults,
    evidence: Evidence,
    *,
    picks: Sequence[str],
    is_complete: bool,
) -> Claim:
    """Return the strongest status that holds for every one of `picks`."""

    def filter_statuses(
        statuses: Sequence[DecisionStatus], tested_evidence: Evidence
    ) -> list[DecisionStatus]:
        return [
            status
            for status in statuses
            if (is_complete or status != DecisionStatus.USUALLY_BETTER)
            and all(
                _supports_status(tested_evidence, status, pick, run_results.run.model_names)
                for pick in picks
            )
        ]

    statuses = filter_statuses(_STATUSES_BY_STRENGTH, evidence) if picks else []
    if statuses and (untruncated := rescore_truncated_rivals(run_results, picks)):
        statuses = filter_statuses(statuses, collect_evidence(run_results, untruncated))
    if not statuses:
        return Claim(DecisionStatus.UNDECIDED)

    strongest = statuses[0]
    for scored in _iter_scores_without_each_grader(run_results):
        statuses = filter_statuses(statuses, collect_evidence(run_results, scored))
        if not statuses:
            return Claim(DecisionStatus.UNDECIDED, depends_on_grader=True)
    return Claim(statuses[0], depends_on_grader=statuses[0] != strongest)


def _supports_status(
    evidence: Evidence, status: DecisionStatus, pick: str, models: Sequence[str]
) -> bool:
    test = evidence.test
    if status == DecisionStatus.USUALLY_BETTER:
        return is_usually_better(pick, evidence.observations, models=models)
    return test.status in (status, DecisionStatus.WINNER) and test.is_within_margin(pick)


def rescore_truncated_rivals(run_results: RunResults, picks: Sequence[str]) -> ScoredByCase | None:
    """Score 1 for the truncated replies of models not in `picks`.

    Return None if no score changes.
    """
    changed: ScoredByCase = {}
    for case_id, replies in run_results.scored.items():
        for index, reply in enumerate(replies):
            result = reply.result
            if result.truncated and result.model not in picks and reply.score not in (None, 1):
                rescored = list(changed.get(case_id, replies))
                rescored[index] = ScoredReply(result, reply.grade, score=1.0)
                changed[case_id] = rescored
    return run_results.scored | changed if changed else None


def _iter_scores_without_each_grader(run_results: RunResults) -> Iterator[ScoredByCase]:
    """Yield the scores without each person in turn, where another graded the same replies."""
    if len(run_results.human_grades) < 2:
        return
    scored = run_results.scored
    shared_cases = [
        case
        for case in run_results.cases
        if any(len(reply.grades_of_graders_of_all_models or ()) > 1 for reply in scored[case.id])
    ]
    for person in run_results.human_grades:
        changed: ScoredByCase = {}
        for case in shared_cases:
            replies = [_rescore_without(person, reply, case) for reply in scored[case.id]]
            if [reply.score for reply in replies] != [reply.score for reply in scored[case.id]]:
                changed[case.id] = replies
        if changed:
            yield scored | changed


def _rescore_without(person: GraderGrades, reply: ScoredReply, case: CaseSummary) -> ScoredReply:
    graders = reply.grades_of_graders_of_all_models or ()
    others = [grades for grades in graders if grades is not person]
    if 0 < len(others) < len(graders):
        return rescore_reply(reply, case.rubric, others)
    return reply

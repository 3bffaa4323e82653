"""Finish the `similar` checks of replies whose other checks have run.

A reply is first saved with a crashed check, so that --resume rechecks it after an interruption.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

from tui_eval.checks.kinds import similar
from tui_eval.checks.outcome import apply_cosines, mark_check_pending
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.reply import Cause, Outcome, Reply
from tui_eval.domain.suite import Suite
from tui_eval.providers.caller import Caller
from tui_eval.providers.embeddings import TEXT_REJECTED_PREFIX, EmbeddingsEndpoint
from tui_eval.providers.keys import get_key
from tui_eval.providers.routing import Environment
from tui_eval.runner.checking import check_and_redact_reply
from tui_eval.runner.costs.budget import CostBudget
from tui_eval.runner.embeddings.embedder import Embedder
from tui_eval.runner.planner import Job, Plan
from tui_eval.runner.progress import Progress
from tui_eval.runner.repair import build_repair, is_repair_undecided
from tui_eval.runner.workers import JobHandler, JobUpdate

# Model calls pause only when this many replies are waiting for embeddings.
_MAX_PENDING_REPLIES = 1000
# Lower under a budget, which learns the cost of embeddings only after they are fetched.
_MAX_PENDING_REPLIES_WITH_BUDGET = 16


def connect_embeddings(suite: Suite, environment: Environment) -> EmbeddingsEndpoint:
    """Create the endpoint. Raise InputError if its key is missing or belongs to another host."""
    model = suite.settings.embeddings_model
    assert model is not None
    return EmbeddingsEndpoint(model, get_key(model, environment))


@asynccontextmanager
async def wrap_with_similarity(
    run_job: JobHandler[Job, Reply], plan: Plan, endpoint: Caller, progress: Progress
) -> AsyncIterator[JobHandler[Job, Reply]]:
    """Yield a job handler that runs `run_job` and then finishes the `similar` checks."""
    assert isinstance(endpoint, EmbeddingsEndpoint)
    endpoint.on_usage = progress.count_embeddings_cost
    budget = None if _has_free_embeddings(plan.suite) else progress.budget
    checker = _SimilarityChecker(endpoint, plan.suite, plan.similar_job_count, budget)

    def run_and_compare(job: Job) -> AsyncIterator[JobUpdate[Reply]]:
        if similar.list_similar_checks(job.case):
            return checker.wrap_updates(job, run_job(job))
        return run_job(job)

    async with aclosing(checker):
        yield run_and_compare


def _has_free_embeddings(suite: Suite) -> bool:
    model = suite.settings.embeddings_model
    return model is not None and model.price is not None and not model.price["input"]


class _SimilarityChecker:
    def __init__(
        self, endpoint: EmbeddingsEndpoint, suite: Suite, job_count: int, budget: CostBudget | None
    ) -> None:
        """`job_count` is the number of times that `wrap_updates` will be called."""
        self._embedder = Embedder(endpoint)
        self._suite = suite
        self._remaining_job_count = job_count
        self._semaphore = asyncio.Semaphore(
            _MAX_PENDING_REPLIES_WITH_BUDGET if budget else _MAX_PENDING_REPLIES
        )
        self._budget = budget
        if not job_count or budget:
            self._embedder.stop_batching()

    async def wrap_updates(
        self,
        job: Job,
        updates: AsyncIterator[JobUpdate[Reply]],
    ) -> AsyncIterator[JobUpdate[Reply]]:
        """Forward a job's updates, and wait for the embeddings in a continuation."""
        case = job.case
        async for update in updates:
            reply = update.value
            if reply is None or not _has_pending_check(case, reply):
                yield update
                continue
            unfinished = replace(reply, outcome=mark_check_pending(reply.outcome))
            # A reply that this budget paid for is always compared. A cached one can be deferred.
            if job.cached_reply and self._budget and not self._budget.can_call():
                yield replace(update, value=unfinished)
                continue
            yield JobUpdate(value=unfinished, is_final=False)
            if update.is_final:
                await self._acquire_slot()
                finish = partial(self._finish_update, case, reply, update=update)
                yield JobUpdate(value=None, is_final=False, continuation=finish)
        self._remaining_job_count -= 1
        if not self._remaining_job_count:
            self._embedder.stop_batching()

    async def _acquire_slot(self) -> None:
        if self._semaphore.locked():
            # Many replies may share a few texts, and then their batch would never fill.
            self._embedder.send_now()
        await self._semaphore.acquire()

    async def _finish_update(
        self, case: Case, reply: Reply, *, update: JobUpdate[Reply]
    ) -> JobUpdate[Reply]:
        try:
            return replace(update, value=await self.compare_reply(case, reply))
        finally:
            self._semaphore.release()

    async def compare_reply(self, case: Case, reply: Reply) -> Reply:
        outcome = await self._resolve_outcome(case, reply.completion, reply.outcome)
        repair = reply.transcript.repair
        if repair and repair.passed is None:
            # A repair step stores no verdicts, so its checks run again.
            first = await asyncio.to_thread(
                check_and_redact_reply,
                case,
                reply.transcript.with_answer(repair.completion),
                self._suite,
            )
            repaired = await self._resolve_outcome(case, repair.completion, first)
            repair = build_repair(repair.completion, outcome=repaired)
        return replace(reply.with_repair(repair), outcome=outcome)

    async def _resolve_outcome(
        self, case: Case, completion: Completion, outcome: Outcome
    ) -> Outcome:
        if not similar.has_pending_verdict(outcome):
            return outcome
        cosines = await self._embedder.compute_cosines(
            completion.answer, similar.list_targets(case)
        )
        return apply_cosines(case, outcome, cosines)

    async def aclose(self) -> None:
        await self._embedder.close()


def _has_pending_check(case: Case, reply: Reply) -> bool:
    if similar.has_pending_verdict(reply.outcome):
        return True
    repair = reply.transcript.repair
    is_repair_unchecked = repair is not None and repair.passed is None
    return is_repair_unchecked and bool(similar.list_similar_checks(case))


def needs_embeddings(reply: Reply) -> bool:
    """Return whether a stored `reply` lacks embeddings that --resume can still fetch."""
    if is_repair_undecided(reply):
        return True
    return reply.outcome.cause == Cause.CHECK_CRASHED and any(
        verdict.check == similar.NAME
        and verdict.passed is None
        and TEXT_REJECTED_PREFIX not in verdict.detail
        for verdict in reply.outcome.verdicts
    )


def finish_similar_checks(
    replies: Iterable[Reply],
    *,
    suite: Suite,
    environment: Environment,
) -> Iterator[list[Reply]]:
    """Yield the replies in groups, with their checks finished, for a caller with no event loop."""
    cases = {case.id: case for case in suite.cases}
    endpoint = connect_embeddings(suite, environment)
    checker = _SimilarityChecker(endpoint, suite, job_count=0, budget=None)

    async def compare(group: list[Reply]) -> list[Reply]:
        comparisons = [checker.compare_reply(cases[reply.case], reply) for reply in group]
        return await asyncio.gather(*comparisons)

    remaining = iter(replies)
    with asyncio.Runner() as runner:
        try:
            while group := list(islice(remaining, _MAX_PENDING_REPLIES)):
                yield runner.run(compare(group))
        finally:
            runner.run(checker.aclose())

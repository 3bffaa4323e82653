"""Execute a plan: call each model, check each reply, send any repair request, and save."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, aclosing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from tui_eval.checks.outcome import build_interrupted_outcome, is_potentially_slow
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Outcome, Reply, hash_reply
from tui_eval.domain.suite import Model, Run
from tui_eval.domain.transcript import Step, StepKind, Transcript
from tui_eval.providers.apis.registry import compute_request_id
from tui_eval.providers.applications.command import check_can_start
from tui_eval.providers.caller import Caller
from tui_eval.providers.keys import ApiKey, get_key, get_known_keys
from tui_eval.providers.request import Request, build_request
from tui_eval.providers.routing import Environment
from tui_eval.runner.checking import check_and_redact_reply
from tui_eval.runner.costs.budget import CostBudget
from tui_eval.runner.loop.calls import ReplyCalls, RunResources, get_simulated_user_key
from tui_eval.runner.loop.simulated_user import list_simulated_user_models
from tui_eval.runner.loop.tools import ToolExecutor
from tui_eval.runner.planner import Job, Plan, extend_request_id
from tui_eval.runner.progress import ModelProgress, Progress
from tui_eval.runner.repair import (
    build_repair,
    build_repair_request,
    find_reusable_repair,
    needs_repair,
)
from tui_eval.runner.workers import JobHandler, JobUpdate, run_jobs
from tui_eval.storage.database import Store
from tui_eval.storage.replies import save_replies

# Stored as a failed repair request, which does not affect the score and is retried by --resume.
_OVER_BUDGET = Completion(error="not sent, since the budget was spent", error_cause="budget")
# The key of the embeddings' endpoint among the callers. No model has this name.
_EMBEDDINGS_KEY = ""


def create_callers(plan: Plan, environment: Environment) -> dict[str, Caller]:
    """Create a caller per model, and raise one InputError for all missing keys and programs."""
    inherited_keys = get_known_keys(plan.suite.redacted_variables, environment)
    # A model's variants share one caller, and with it the model's limits.
    columns_by_model: dict[str, list[Model]] = {}
    for column in plan.suite.models:
        columns_by_model.setdefault(column.base_name, []).append(column)
    callers: dict[str, Caller] = {}
    error_messages = []
    for columns in columns_by_model.values():
        try:
            caller = _create_caller(columns, plan, environment, inherited_keys)
            callers |= {column.name: caller for column in columns}
        except InputError as error:
            error_messages.append(str(error))
    called_cases = (job.case for job in plan.iter_jobs() if job.cached_reply is None)
    for model in list_simulated_user_models(plan.suite, called_cases):
        from tui_eval.providers.http.endpoint import Endpoint

        try:
            callers[get_simulated_user_key(model)] = Endpoint(model, get_key(model, environment))
        except InputError as error:
            error_messages.append(str(error))
    if plan.similar_job_count:
        from tui_eval.runner.embeddings.similarity import connect_embeddings

        try:
            callers[_EMBEDDINGS_KEY] = connect_embeddings(plan.suite, environment)
        except InputError as error:
            error_messages.append(str(error))
    if error_messages:
        raise InputError("\n".join(error_messages))
    return callers


def _create_caller(
    columns: list[Model], plan: Plan, environment: Environment, inherited_keys: ApiKey
) -> Caller:
    # Importing httpx is slow, and the demo runs without it.
    from tui_eval.providers.applications.program import CommandCaller, FunctionCaller
    from tui_eval.providers.applications.service import connect_service
    from tui_eval.providers.http.endpoint import Endpoint

    model = replace(columns[0], name=columns[0].base_name)
    if not any(plan.can_call(column.name) for column in columns):
        # A model with nothing to call needs neither its key nor its program.
        return Endpoint(model, ApiKey())
    if model.body:
        return connect_service(model, get_key(model, environment).with_secrets_of(inherited_keys))
    if not model.program:
        return Endpoint(model, get_key(model, environment))
    if not plan.suite.path:
        raise InputError(
            f"{model.name} is a {model.application_kind}, which runs only from the suite's "
            "own file: tui-eval run SUITE --resume"
        )
    directory = Path(plan.suite.path).parent
    check_can_start(model, directory)
    caller_type = FunctionCaller if model.python else CommandCaller
    return caller_type(model, directory=directory, keys=inherited_keys)


def _build_position_key(plan: Plan) -> Callable[[Job], int]:
    """Return a sort key that is equal for the jobs of one case and repeat."""
    ranks = {case_id: rank for rank, case_id in enumerate(plan.order)}
    return lambda job: job.repeat * len(ranks) + ranks[job.case.id]


class Execution:
    """The planned calls of a stored run."""

    def __init__(
        self,
        store: Store,
        run: Run,
        plan: Plan,
        callers: Mapping[str, Caller],
        call_lock: ExitStack | None = None,
        *,
        budget: CostBudget | None = None,
    ) -> None:
        self.store = store
        self.run = run
        self.plan = plan
        self._callers = callers
        # Holds the run's lock. Close it if `make_calls`, which closes it, may never be called.
        self.call_lock = call_lock or ExitStack()
        models = {}
        for model in plan.suite.models:
            models[model.name] = ModelProgress(
                caller=callers[model.name],
                concurrency=model.concurrency or 1,
                total=len(plan.jobs[model.name]),
            )
        self.progress = Progress(models, budget=budget)

    async def make_calls(self) -> None:
        # Blocking in SQLite on a lock or fsync would inflate the latency of the calls in flight.
        # --resume repeats any reply that a power failure loses.
        with self.call_lock, self.store.open_connection(timeout=0, synced=False) as store:
            resources = RunResources(
                store=store,
                run=self.run,
                callers=self._callers,
                tools=ToolExecutor(self.plan.suite),
                progress=self.progress,
            )
            handler = self._open_job_handler(partial(self._run_job, resources))
            async with aclosing(resources), handler as run_job:
                await run_jobs(
                    self.plan.jobs,
                    run_job=run_job,
                    save=partial(save_replies, store, self.run.id),
                    progress=self.progress,
                    # A budget can stop the run at any point, and only complete cases can be
                    # compared.
                    lockstep_key=_build_position_key(self.plan) if self.progress.budget else None,
                )

    def _open_job_handler(
        self, run_job: JobHandler[Job, Reply]
    ) -> AbstractAsyncContextManager[JobHandler[Job, Reply]]:
        if _EMBEDDINGS_KEY not in self._callers:
            return nullcontext(run_job)
        from tui_eval.runner.embeddings.similarity import wrap_with_similarity

        endpoint = self._callers[_EMBEDDINGS_KEY]
        return wrap_with_similarity(run_job, self.plan, endpoint, self.progress)

    async def _run_job(self, resources: RunResources, job: Job) -> AsyncIterator[JobUpdate[Reply]]:
        request = build_request(job.case, job.model)
        calls = ReplyCalls(job, resources)
        transcript = await calls.complete_transcript(request)
        if transcript is None:
            return
        build_checked_reply = partial(
            build_reply,
            job,
            request_id=extend_request_id(compute_request_id(request), job.case),
            transcript=transcript,
            scale=self.run.settings.scale,
        )
        try:
            outcome = await self._check(job.case, transcript)
        except asyncio.CancelledError:
            # Save the reply, which has been paid for. --resume runs its checks.
            yield JobUpdate(value=build_checked_reply(outcome=build_interrupted_outcome()))
            raise
        reply = build_checked_reply(outcome=outcome)
        failed = transcript.completion.error is not None
        if needs_repair(job.case, reply):
            yield JobUpdate(value=reply, is_final=False)
            repair = await self._repair(job, request, reply, calls)
            reply = reply.with_repair(repair)
            was_sent = repair.completion is not _OVER_BUDGET
            failed = was_sent and repair.completion.error is not None
        calls.remove_preview()
        yield JobUpdate(value=reply, failed=failed)

    async def _check(self, case: Case, transcript: Transcript) -> Outcome:
        if is_potentially_slow(case, transcript.completion):
            return await asyncio.to_thread(
                check_and_redact_reply, case, transcript, self.plan.suite
            )
        return check_and_redact_reply(case, transcript, self.plan.suite)

    async def _repair(self, job: Job, request: Request, reply: Reply, calls: ReplyCalls) -> Step:
        completion = find_reusable_repair(job.cached_reply, reply)
        if completion is None:
            repair_request = build_repair_request(request, reply)
            completion = await calls.call_model(repair_request, show_preview=False)
        if completion is None:
            return Step(_OVER_BUDGET, StepKind.REPAIR)
        outcome = await self._check(job.case, reply.transcript.with_answer(completion))
        return build_repair(completion, outcome=outcome)


def build_reply(
    job: Job,
    *,
    request_id: str,
    transcript: Transcript,
    outcome: Outcome,
    scale: Sequence[str],
) -> Reply:
    reply_hash = hash_reply(
        transcript,
        input_id=job.case.input_id,
        context_id=job.case.compute_context_id(scale),
        model=job.model.name,
    )
    return Reply(
        case=job.case.id,
        model=job.model.name,
        repeat=job.repeat,
        reply_hash=reply_hash,
        transcript=transcript,
        outcome=outcome,
        request_id=request_id,
        reused_from=job.cached_reply.reused_from if job.cached_reply else None,
        version_id=job.cached_reply.version_id if job.cached_reply else None,
    )

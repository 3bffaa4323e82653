"""Make the model and tool calls of one reply, count their cost, and save each step."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.suite import Model, Run
from tui_eval.domain.transcript import Step, Transcript
from tui_eval.providers.caller import Caller, Preview, PreviewListener
from tui_eval.providers.request import Request
from tui_eval.runner.loop.simulated_user import build_user_request, build_user_step
from tui_eval.runner.loop.steps import list_completion_steps, run_loop
from tui_eval.runner.loop.tools import ToolExecutor
from tui_eval.runner.planner import Job
from tui_eval.runner.progress import Progress
from tui_eval.runner.workers import retry_while_locked
from tui_eval.storage.database import Store
from tui_eval.storage.pending_steps import save_pending_steps


def get_simulated_user_key(model: Model) -> str:
    """Return its key among a run's callers. No column has this name."""
    return f"\0{model.name}"


@dataclass(frozen=True, kw_only=True)
class RunResources:
    """What the replies of one run share."""

    store: Store
    run: Run
    # By model name.
    callers: Mapping[str, Caller]
    tools: ToolExecutor
    progress: Progress

    async def aclose(self) -> None:
        """Close what `run_jobs` does not, which is everything but the columns' callers."""
        await self.tools.close()
        for model in self.run.settings.simulated_user_models:
            if caller := self.callers.get(get_simulated_user_key(model)):
                await caller.close()


class ReplyCalls:
    """The `LoopEffects` of one job."""

    def __init__(self, job: Job, resources: RunResources) -> None:
        self._job = job
        self._resources = resources
        self._progress = resources.progress
        self._saved_step_count = 0

    async def complete_transcript(self, request: Request) -> Transcript | None:
        """Return the job's transcript without a repair step, or None if the budget is spent."""
        job = self._job
        if job.cached_reply:
            # Yield to the event loop. This job does no I/O, and would starve the streams.
            await asyncio.sleep(0)
            return job.cached_reply.transcript.with_repair(None)
        if not job.case.is_multi_step:
            completion = await self.call_model(request)
            return Transcript(tuple(list_completion_steps(completion))) if completion else None
        tools = self._resources.tools
        if failure := await tools.import_functions(job.case, timeout_seconds=job.model.timeout):
            return Transcript((*job.completed_steps, failure))
        steps = self._progress.steps_by_job[job.key] = list(job.completed_steps)
        transcript = await run_loop(job.case, request, steps, self)
        if transcript is None:
            self.remove_preview()
        return transcript

    async def call_model(self, request: Request, *, show_preview: bool = True) -> Completion | None:
        caller = self._resources.callers[self._job.model.name]
        return await self._call(caller, request, self._set_preview if show_preview else None)

    async def call_user(self, steps: Sequence[Step]) -> Step | None:
        case = self._job.case
        model = Model(**self._resources.run.settings.simulated_users[case.simulated_user["model"]])
        caller = self._resources.callers[get_simulated_user_key(model)]
        completion = await self._call(caller, build_user_request(case, steps, model))
        if completion is None:
            return None
        self._progress.simulated_user_cost.add(completion)
        return build_user_step(completion)

    async def _call(
        self, caller: Caller, request: Request, on_preview: PreviewListener | None = None
    ) -> Completion | None:
        if not self._progress.has_remaining_budget():
            return None
        if caller.fatal_failure:
            # Yield to the event loop, since a stopped model fails without I/O.
            await asyncio.sleep(0)
        completion = await caller.complete(request, repeat=self._job.repeat, on_preview=on_preview)
        if completion is not caller.fatal_failure:
            self._progress.count_cost(request, completion)
        return completion

    async def call_tool(self, call: ToolCall) -> Step:
        job = self._job
        return await self._resources.tools.call_tool(
            job.case, call, timeout_seconds=job.model.timeout
        )

    async def save_steps(self, steps: Sequence[Step]) -> None:
        """Commit the new steps at once, since a batch could lose a tool's side effect."""
        if len(steps) == self._saved_step_count:
            return
        # The last preview is now one of `steps`.
        self._progress.previews_by_job[self._job.key] = Completion
        resources = self._resources
        save = partial(
            save_pending_steps,
            resources.store,
            resources.run.id,
            self._job.key,
            steps,
            start=self._saved_step_count,
        )
        await retry_while_locked(save, self._progress)
        self._saved_step_count = len(steps)

    def _set_preview(self, preview: Preview) -> None:
        self._progress.previews_by_job[self._job.key] = preview

    def remove_preview(self) -> None:
        self._progress.previews_by_job.pop(self._job.key, None)
        self._progress.steps_by_job.pop(self._job.key, None)

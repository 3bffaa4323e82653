"""Plan the calls of a new, reusing or resumed run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tui_eval.analysis.case_order import assign_placements, shuffle_case_ids
from tui_eval.checks.kinds import similar
from tui_eval.domain.case import Case, CasePlacement
from tui_eval.domain.reply import Cause, Reply, Status
from tui_eval.domain.suite import Model, Run, RunOptions, RunSource, Suite
from tui_eval.domain.text import compute_hash
from tui_eval.domain.transcript import Step, StepKind
from tui_eval.providers.apis.registry import compute_request_id
from tui_eval.providers.apis.selection import reject_untranslatable
from tui_eval.providers.request import build_request
from tui_eval.runner.costs.repricing import reprice
from tui_eval.runner.repair import is_repair_undecided, needs_repair
from tui_eval.storage import replies, runs
from tui_eval.storage.database import Store
from tui_eval.storage.pending_steps import load_pending_steps

# A case's id, a model's name and a repeat.
JobKey = tuple[str, str, int]


# Not frozen, which would triple the time to create a large run's jobs.
@dataclass(kw_only=True, slots=True)
class Job:
    """One reply to request, check and save."""

    case: Case
    model: Model
    repeat: int
    # A stored reply to an identical request, used instead of a call.
    cached_reply: Reply | None = None
    # The steps that an earlier attempt completed before it was stopped or lost.
    completed_steps: Sequence[Step] = ()

    @property
    def key(self) -> JobKey:
        return self.case.id, self.model.name, self.repeat

    @property
    def needs_call(self) -> bool:
        return self.cached_reply is None or needs_repair(self.case, self.cached_reply)


@dataclass(frozen=True, kw_only=True)
class Plan:
    suite: Suite
    seed: int
    # The cases' ids in grading order.
    order: list[str]
    # By model, and in grading order, so that grading can start at once.
    jobs: Mapping[str, list[Job]]
    # The cases that have no jobs, since an edit keeps their replies as they are stored.
    unchanged_cases: runs.CaseMatches | None = None

    def iter_jobs(self) -> Iterator[Job]:
        for jobs in self.jobs.values():
            yield from jobs

    def filter_jobs(self, predicate: Callable[[Job], bool]) -> "Plan":
        jobs = {name: list(filter(predicate, jobs)) for name, jobs in self.jobs.items()}
        return replace(self, jobs=jobs)

    @property
    def cached_reply_count(self) -> int:
        return sum(job.cached_reply is not None for job in self.iter_jobs())

    @property
    def call_count(self) -> int:
        return sum(job.needs_call for job in self.iter_jobs())

    @property
    def similar_job_count(self) -> int:
        """The number of jobs that have a `similar` check."""
        if not self.suite.settings.embeddings:
            return 0
        return sum(bool(similar.list_similar_checks(job.case)) for job in self.iter_jobs())

    def can_call(self, model: str) -> bool:
        """Return whether `model` may be called. Changed checks can require a repair request."""
        return any(job.cached_reply is None or job.case.repair for job in self.jobs[model])


def compute_case_request_id(case: Case, model: Model) -> str:
    return extend_request_id(compute_request_id(build_request(case, model)), case)


def extend_request_id(first_request_id: str, case: Case) -> str:
    """Add to the id of the first request whatever determines the later ones."""
    if not case.is_multi_step:
        return first_request_id
    return compute_hash(
        first_request_id, case.tool_handlers, case.max_steps, case.turns, case.simulated_user
    )


def plan_run(suite: Suite, seed: int, *, matches: runs.CaseMatches | None = None) -> Plan:
    """Plan every call of the suite, except for the cases in `matches`, which keep their replies."""
    stored_cases = matches.cases if matches else {}
    cases = {}
    context_ids = {}
    for case in suite.cases:
        if case.id in stored_cases:
            context_ids[case.id] = stored_cases[case.id].context_id
        else:
            cases[case.id] = case
            context_ids[case.id] = case.compute_context_id(suite.settings.scale)
    order = shuffle_case_ids(context_ids, seed)
    planned_cases = [cases[case_id] for case_id in order if case_id in cases]
    jobs = {}
    for model in suite.models:
        jobs[model.name] = [
            Job(case=case, model=model, repeat=repeat)
            for repeat in range(1, suite.settings.repeats + 1)
            for case in planned_cases
        ]
    return Plan(suite=suite, seed=seed, order=order, jobs=jobs, unchanged_cases=matches)


def plan_reuse(store: Store, suite: Suite, reused_run: Run) -> Plan:
    """Plan a new run that reuses `reused_run`'s replies to unchanged requests."""
    # The same seed keeps the grading order, so the graded cases remain a prefix of it.
    plan = plan_run(suite, reused_run.seed)
    stored_replies = replies.iter_replies(store, reused_run.id)
    assign_cached_replies(plan, prepare_for_reuse(stored_replies, run=reused_run, suite=suite))
    return plan


def prepare_for_reuse(run_replies: Iterable[Reply], *, run: Run, suite: Suite) -> Iterator[Reply]:
    """Yield replies of `run` repriced for `suite`, with `reused_from` set to their first run."""
    old_models = {model.name: model for model in run.models}
    new_models = {model.name: model for model in suite.models}
    simulated_users = _pair_simulated_users(run, suite)
    for reply in run_replies:
        old = old_models[reply.model]
        priced = reprice(reply, old=old, new=new_models.get(reply.model, old))
        if reply.case in simulated_users:
            old, new = simulated_users[reply.case]
            priced = reprice(priced, old=old, new=new, kinds=[StepKind.USER])
        yield replace(priced, reused_from=reply.reused_from or run.id)


def _pair_simulated_users(run: Run, suite: Suite) -> dict[str, tuple[Model, Model]]:
    """Return by case id the simulated user's model in `run` and in `suite`, where both have it."""
    old_models = {model.name: model for model in run.settings.simulated_user_models}
    pairs = {
        model.name: (old_models[model.name], model)
        for model in suite.settings.simulated_user_models
        if model.name in old_models
    }
    names = {case.id: case.simulated_user.get("model") for case in suite.cases} if pairs else {}
    return {case_id: pairs[name] for case_id, name in names.items() if name in pairs}


def assign_cached_replies(plan: Plan, available_replies: Iterable[Reply]) -> None:
    """Set `cached_reply` on each job that lacks one and has a reply to an identical request."""
    unassigned: dict[tuple[str, int], dict[JobKey, Reply]] = defaultdict(dict)
    for reply in available_replies:
        if reply.outcome.status != Status.ERROR:
            unassigned[reply.request_id, reply.repeat][get_job_key(reply)] = reply
    if not unassigned:
        return
    # Each reply is used once, since duplicate cases are separate calls. It is assigned to its own
    # case and model first, and otherwise to any matching job, as after a rename.
    unmatched = []
    for job in plan.iter_jobs():
        if job.cached_reply:
            continue
        request_key = compute_case_request_id(job.case, job.model), job.repeat
        candidates = unassigned.get(request_key, {})
        job.cached_reply = candidates.pop(job.key, None)
        if job.cached_reply is None and candidates:
            unmatched.append((job, candidates))
    for job, candidates in unmatched:
        if candidates:
            job.cached_reply = candidates.pop(next(iter(candidates)))


def plan_resume(store: Store, suite: Suite, run: Run) -> Plan:
    """Plan a run's missing and failed calls, including repairs, and its crashed checks."""
    cases = {case.id: case for case in suite.cases}
    finished = set()
    unfinished = {}
    completed_steps: dict[JobKey, Sequence[Step]] = {}
    for reply in replies.iter_replies(store, run.id):
        key = get_job_key(reply)
        check_crashed = reply.outcome.cause == Cause.CHECK_CRASHED or is_repair_undecided(reply)
        if check_crashed or needs_repair(cases[reply.case], reply):
            unfinished[key] = reply
        elif reply.outcome.status != Status.ERROR:
            finished.add(key)
        else:
            completed_steps[key] = reply.transcript.steps[:-1]
    # A resumed attempt that was stopped again is further along than the lost reply.
    completed_steps |= load_pending_steps(store, run.id)

    plan = plan_run(suite, run.seed).filter_jobs(lambda job: job.key not in finished)
    for job in plan.iter_jobs():
        job.cached_reply = unfinished.get(job.key)
        job.completed_steps = completed_steps.get(job.key, ())
    return plan


def get_job_key(reply: Reply) -> JobKey:
    return reply.case, reply.model, reply.repeat


def start_run(
    store: Store,
    plan: Plan,
    options: RunOptions,
    source: str = RunSource.RUN,
    *,
    kept_pane_order: Mapping[str, list[int]] | None = None,
) -> Run:
    """Store a new run of `plan`, with no replies. `kept_pane_order` is keyed by case id."""
    if source == RunSource.ASK:
        # An ask's API is chosen before its prompt is known. A suite is validated at load time.
        reject_untranslatable(plan.suite.cases, plan.suite.models)
    has_rubric = {case.id: bool(case.rubric) for case in plan.suite.cases}
    # A run that reuses another keeps its case order. It must not keep its pane order,
    # which the grader may have seen revealed.
    pane_seed = plan.seed + max(runs.list_run_ids(store), default=0)
    placements = assign_placements(
        plan.order,
        has_rubric_by_case_id=has_rubric,
        model_count=len(plan.suite.models),
        seed=pane_seed,
    )
    for case_id, pane_order in (kept_pane_order or {}).items():
        placements[case_id] = CasePlacement(placements[case_id].rank, pane_order)
    return runs.create_run(
        store,
        plan.suite,
        source=RunSource(source),
        options=_without_unused_urls(options, plan.suite),
        seed=plan.seed,
        placements=placements,
        matches=plan.unchanged_cases,
    )


def _without_unused_urls(options: RunOptions, suite: Suite) -> RunOptions:
    """Clear the URLs that no model uses. They have not been validated, and could contain a key."""
    used = {model.base_url for model in suite.all_models}
    if options.base_url.strip() not in used:
        options = replace(options, base_url="")
    if options.env_base_url.strip() not in used:
        options = replace(options, env_base_url="")
    return options

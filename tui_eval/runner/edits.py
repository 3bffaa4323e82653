"""Plan the run that an edited suite leads to. Planning makes no call and runs no user code.

Only the requests that the edit changed are sent. A call that was lost before the edit stays lost.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tui_eval.checks.answer import has_visible_text
from tui_eval.checks.kinds import similar
from tui_eval.checks.outcome import check_reply
from tui_eval.domain.case import Case
from tui_eval.domain.reply import Reply, Status
from tui_eval.domain.suite import Model, Run, RunOptions, Suite
from tui_eval.runner.checking import list_python_checks
from tui_eval.runner.planner import (
    Job,
    JobKey,
    Plan,
    assign_cached_replies,
    compute_case_request_id,
    get_job_key,
    plan_run,
    prepare_for_reuse,
)
from tui_eval.runner.repair import find_reusable_repair, needs_repair
from tui_eval.runner.routed_suite import RoutedSuite
from tui_eval.runner.sent_settings import remove_unsent_system
from tui_eval.storage import edits, replies, runs, stored_cases
from tui_eval.storage.database import Store
from tui_eval.suite.diff import FieldDiff, SuiteDiff, diff_suites
from tui_eval.suite.fields.tools import list_tool_programs

_CHECKED_FIELDS = {
    "schema",
    "schema_files",
    "checks",
    "expected",
    "labels",
    "tools",
    "group",
    "repair",
}
# Only Python checks read these.
_PYTHON_CHECKED_FIELDS = {"reference", "metadata"}


@dataclass(frozen=True, kw_only=True)
class EditedSuite:
    """The current suite, and the run that it is applied to."""

    run: Run
    routed: RoutedSuite
    options: RunOptions
    # Replies that no run of the suite has, such as those of an ask.
    cached_replies: Sequence[Reply] = ()
    # Whether the run was still making calls, which the new run then takes over.
    is_live: bool = False


@dataclass(kw_only=True)
class Revision:
    edited: EditedSuite
    stored: Suite
    # It has jobs only for the cases that are not in `shared_cases`.
    plan: Plan
    # The calls that the edit requires, and those that the old run had not yet made.
    new_calls: list[Job] = field(default_factory=list)
    remaining_calls: list[Job] = field(default_factory=list)
    # The jobs whose reply comes from the old run and keeps its verdicts.
    checked_jobs: set[JobKey] = field(default_factory=set)
    # The jobs whose reply is checked again with its stored cosine similarities.
    cosines: dict[JobKey, similar.Cosines] = field(default_factory=dict)
    # The jobs whose stored reply has to be embedded.
    jobs_to_embed: set[JobKey] = field(default_factory=set)
    # The ids of the cases whose replies differ from the old run's.
    changed_cases: set[str] = field(default_factory=set)
    # Whether the models, the repeats or the request of any case in both runs changed.
    changes_requests: bool = False

    @property
    def shared_cases(self) -> Mapping[str, runs.StoredCase]:
        """The cases whose replies the new run refers to without reading them."""
        return self.plan.unchanged_cases.cases if self.plan.unchanged_cases else {}

    @property
    def kept_reply_count(self) -> int:
        suite = self.plan.suite
        shared_count = len(self.shared_cases) * len(suite.models) * suite.settings.repeats
        return shared_count + self.plan.cached_reply_count

    @property
    def calls(self) -> list[Job]:
        return self.new_calls + self.remaining_calls

    @property
    def calls_by_model(self) -> list[tuple[Model, int]]:
        counts = Counter(job.model.name for job in self.new_calls)
        return [
            (model, counts[model.name]) for model in self.plan.suite.models if counts[model.name]
        ]

    @property
    def needs_embeddings(self) -> bool:
        """Whether the embeddings host would get texts that the old run would not have sent it."""
        if self.jobs_to_embed:
            return True
        is_same_model = self.stored.settings.embeddings == self.plan.suite.settings.embeddings
        calls = self.new_calls if is_same_model else self.calls
        return any(similar.list_similar_checks(job.case) for job in calls)

    @property
    def python_checks(self) -> set[str]:
        """The names of the Python checks that applying the edit would run."""
        rechecked_jobs = [
            job
            for job in self.plan.iter_jobs()
            if job.cached_reply and job.key not in self.checked_jobs
        ]
        return set(list_python_checks(job.case for job in rechecked_jobs + self.calls))

    @property
    def tool_programs(self) -> set[str]:
        """The Python tools and MCP servers that applying the edit would run."""
        return set(list_tool_programs(job.case for job in self.calls if job.cached_reply is None))

    @property
    def programs(self) -> set[str]:
        return self.python_checks | self.tool_programs


def plan_revision(store: Store, edited: EditedSuite) -> Revision | None:
    """Return None if the suite equals the one that the run has stored."""
    run = edited.run
    suite = edited.routed.suite
    with store.begin_snapshot():
        matches = _match_shareable_cases(store, run, suite)
        stored = _build_stored_suite(store, run, suite, matches.cases)
        diff = diff_suites(remove_unsent_system(stored), suite)
        if diff.is_empty:
            return None
        unshared_ids = [case.id for case in stored.cases if case.id not in matches.cases]
        unshared_replies = replies.iter_replies_to_cases(store, run.id, unshared_ids)
        own_replies = list(prepare_for_reuse(unshared_replies, run=run, suite=suite))
        plan = plan_run(suite, run.seed, matches=matches)
        assign_cached_replies(plan, own_replies)
        assign_cached_replies(plan, edited.cached_replies)
        _assign_related_replies(store, plan, run)

    revision = Revision(edited=edited, stored=stored, plan=plan)
    classifier = _JobClassifier(revision, diff, own_replies=own_replies)
    for job in plan.iter_jobs():
        classifier.classify_job(job)
    return revision


def _match_shareable_cases(store: Store, run: Run, suite: Suite) -> runs.CaseMatches:
    """Find the cases that have all their replies, and whose requests and checks are unchanged."""
    is_same_plan = run.models == suite.models and run.settings.repeats == suite.settings.repeats
    complete_ids = edits.list_complete_cases(store, run) if is_same_plan else set()
    return runs.match_cases(store, run.id, suite, case_ids=complete_ids)


def _build_stored_suite(
    store: Store, run: Run, suite: Suite, shared_cases: Mapping[str, runs.StoredCase]
) -> Suite:
    """Like `runs.build_stored_suite`, but take `shared_cases` from `suite` to save parsing them."""
    case_ids = stored_cases.list_case_ids(store, run.id)
    unshared_ids = [case_id for case_id in case_ids if case_id not in shared_cases]
    cases = stored_cases.load_cases_by_id(store, run.id, unshared_ids)
    for case in suite.cases:
        if stored := shared_cases.get(case.id):
            is_same = stored.rubric == case.rubric
            cases[case.id] = case if is_same else replace(case, rubric=stored.rubric)
    return Suite(
        name=run.suite,
        cases=tuple(cases[case_id] for case_id in case_ids),
        models=run.models,
        settings=run.settings,
    )


def _assign_related_replies(store: Store, plan: Plan, run: Run) -> None:
    """Assign replies of the runs related to `run`, so that undoing an edit makes no call."""
    related_ids = edits.list_related_runs(store, run.id)
    open_jobs = [job for job in plan.iter_jobs() if job.cached_reply is None]
    if not related_ids or not open_jobs:
        return
    request_ids = {compute_case_request_id(job.case, job.model) for job in open_jobs}

    def load_candidates(source: Run) -> list[Reply]:
        matching = replies.iter_replies_to_requests(store, source.id, request_ids)
        return list(prepare_for_reuse(matching, run=source, suite=plan.suite))

    # Related runs refer to the same replies, and one reply must not stand for two calls.
    used_calls = set(map(_get_call_identity, load_candidates(run)))
    for related_id in related_ids:
        if all(job.cached_reply for job in open_jobs):
            break
        used_calls.update(
            _get_call_identity(job.cached_reply) for job in plan.iter_jobs() if job.cached_reply
        )
        candidates = load_candidates(runs.get_run(store, related_id))
        assign_cached_replies(
            plan, [reply for reply in candidates if _get_call_identity(reply) not in used_calls]
        )


def _get_call_identity(reply: Reply) -> tuple[object, ...]:
    return reply.request_id, reply.repeat, reply.reused_from, reply.completion.latency_s


def _changes_verdicts(case: FieldDiff[Case]) -> bool:
    if _PYTHON_CHECKED_FIELDS.intersection(case.changed_fields) and list_python_checks([case.new]):
        return True
    return not _CHECKED_FIELDS.isdisjoint(case.changed_fields)


class _JobClassifier:
    """Compares each job of the new run with its counterpart in the old one."""

    def __init__(self, revision: Revision, diff: SuiteDiff, *, own_replies: list[Reply]) -> None:
        self._revision = revision
        stored = revision.stored
        self._old_cases = {case.id: case for case in stored.cases}
        self._old_models = {model.name: model for model in stored.models}
        self._old_replies = {get_job_key(reply): reply for reply in own_replies}
        self._cases_with_same_checks = {
            case.new.id for case in diff.cases if not _changes_verdicts(case)
        }
        has_new_repeats = "repeats" in diff.settings.changed_fields
        revision.changes_requests = diff.has_new_model_list or has_new_repeats

    def classify_job(self, job: Job) -> None:
        revision = self._revision
        old_reply = self._old_replies.get(job.key)
        is_own = job.cached_reply is not None and job.cached_reply is old_reply
        if is_own or self._was_requested(job):
            self._classify_unchanged(job, old_reply=old_reply)
        else:
            revision.changed_cases.add(job.case.id)
            if job.case.id in self._old_cases:
                revision.changes_requests = True
            if job.cached_reply is None:
                revision.new_calls.append(job)
        if job.cached_reply is None or job.key in revision.checked_jobs:
            return
        if job.case.repair and self._needs_new_repair(job.case, job.cached_reply):
            revision.new_calls.append(job)
        if similar.list_similar_checks(job.case):
            self._classify_by_cosines(job, job.cached_reply, old_reply=old_reply)

    def _classify_by_cosines(
        self, job: Job, cached_reply: Reply, *, old_reply: Reply | None
    ) -> None:
        cosines = None
        # Cosine similarities are not stored for a repair.
        if cached_reply is old_reply and cached_reply.transcript.repair is None:
            cosines = similar.find_cached_cosines(
                job.case,
                old_case=self._old_cases[job.case.id],
                old_outcome=cached_reply.outcome,
            )
        if cosines is not None:
            self._revision.cosines[job.key] = cosines
        elif cached_reply.transcript.repair or has_visible_text(cached_reply.completion.answer):
            self._revision.jobs_to_embed.add(job.key)

    def _classify_unchanged(self, job: Job, *, old_reply: Reply | None) -> None:
        revision = self._revision
        if job.cached_reply is None:
            # A failed call keeps its error until it is retried or resumed.
            job.cached_reply = old_reply
        if job.cached_reply is None:
            if revision.edited.is_live:
                revision.remaining_calls.append(job)
        elif job.cached_reply is old_reply:
            has_failed = old_reply.outcome.status == Status.ERROR
            if has_failed or job.case.id in self._cases_with_same_checks:
                revision.checked_jobs.add(job.key)

    def _was_requested(self, job: Job) -> bool:
        old_case = self._old_cases.get(job.case.id)
        old_model = self._old_models.get(job.model.name)
        if old_case is None or old_model is None:
            return False
        if job.repeat > self._revision.stored.settings.repeats:
            return False
        old_request_id = compute_case_request_id(old_case, old_model)
        return old_request_id == compute_case_request_id(job.case, job.model)

    def _needs_new_repair(self, case: Case, reply: Reply) -> bool:
        """Return whether a stricter schema now requires a repair request, which is a paid call."""
        # Only the JSON check decides that, so no Python check runs before the user consents.
        outcome = check_reply(replace(case, checks=[]), reply.transcript)
        rechecked = replace(reply.with_repair(None), outcome=outcome)
        if not needs_repair(case, rechecked):
            return False
        old_case = self._old_cases.get(case.id)
        was_lost = old_case is not None and needs_repair(old_case, reply)
        return not was_lost and find_reusable_repair(reply, rechecked) is None

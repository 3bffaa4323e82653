"""Store the run that an edit creates, with all the replies that it keeps, in one transaction."""

from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from tui_eval.checks.kinds import similar
from tui_eval.checks.outcome import apply_cosines, mark_check_pending
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Run, RunOptions
from tui_eval.domain.text import Json
from tui_eval.providers.caller import Caller
from tui_eval.providers.consent import compute_consent_marks
from tui_eval.providers.routing import Environment, check_stored_hosts
from tui_eval.runner.checking import check_and_redact_reply
from tui_eval.runner.edits import Revision
from tui_eval.runner.executor import Execution, build_reply, create_callers
from tui_eval.runner.planner import Job, Plan, get_job_key, start_run
from tui_eval.runner.repair import build_repair, find_reusable_repair, needs_repair
from tui_eval.storage import edits, locks, replies, runs, stored_cases
from tui_eval.storage.database import Store
from tui_eval.suite.edits.fingerprints import find_moved_rows

# The maximum number of earlier versions of a case in `RunOptions.graded_versions`.
_MAX_VERSIONS = 5


@dataclass(frozen=True, kw_only=True)
class RevisedRun:
    run: Run
    earlier: Run
    # None if there are no calls to make.
    execution: Execution | None
    # The ids of the cases that have pending calls, and of those that have a new pane order.
    pending_cases: set[str]
    reordered_cases: set[str]
    # The new case id of each row that moved within its dataset, by its old id.
    moved_cases: dict[str, str]
    # Whether it may replace the earlier run.
    replaces: bool


def build_callers(revision: Revision, environment: Environment) -> dict[str, Caller]:
    """Raise InputError for a missing key or program, or a key that may belong to another host."""
    if revision.jobs_to_embed:
        from tui_eval.runner.embeddings.similarity import connect_embeddings

        connect_embeddings(revision.plan.suite, environment)
    if not revision.calls:
        return {}
    check_stored_hosts([model for model, _ in revision.calls_by_model], environment)
    return create_callers(_filter_plan_to_calls(revision, first_case=""), environment)


def store_revision(
    store: Store,
    revision: Revision,
    *,
    environment: Environment,
    first_case: str,
) -> RevisedRun:
    """Store the new run. The calls of `first_case`, which the user is viewing, are made first."""
    earlier = revision.edited.run
    plan = revision.plan
    callers = build_callers(revision, environment)
    kept = _build_kept_replies(revision, environment)
    planned_cases = [case for case in plan.suite.cases if case.id not in revision.shared_cases]
    moved_cases = find_moved_rows(
        [case for case in revision.stored.cases if case.id not in revision.shared_cases],
        planned_cases,
    )
    kept_pane_order = _keep_pane_orders(store, revision, moved_cases)
    pane_order = _restore_pane_orders(store, revision) | kept_pane_order
    changes_requests = bool(revision.new_calls) or revision.changes_requests
    replaces = (
        not changes_requests
        and earlier.suite == plan.suite.name
        and edits.was_made_without_calls(store, earlier)
    )
    options = _build_options(store, revision, environment, replaces=replaces)

    execution = None
    with ExitStack() as lock_stack:
        with store.begin_write():
            run = start_run(store, plan, options, kept_pane_order=pane_order)
            runs.save_edited_from(store, run.id, earlier_id=earlier.id)
            edits.clear_pending_edit(store, earlier.id)
            edits.share_replies(
                store,
                old_id=earlier.id,
                new_id=run.id,
                excluded_cases=[case.id for case in planned_cases],
            )
            replies.save_replies(store, run.id, kept)
            edits.copy_notes(store, old_id=earlier.id, new_id=run.id)
            if revision.calls:
                lock_stack.enter_context(locks.lock_for_calls(store, run.id))
        run = runs.get_run(store, run.id)
        if revision.calls:
            calls_plan = _filter_plan_to_calls(revision, first_case=first_case)
            execution = Execution(store, run, calls_plan, callers, lock_stack.pop_all())
    return RevisedRun(
        run=run,
        earlier=earlier,
        execution=execution,
        pending_cases={job.case.id for job in revision.calls},
        reordered_cases=set(plan.order) - kept_pane_order.keys(),
        moved_cases=moved_cases,
        replaces=replaces,
    )


def remove_superseded_run(store: Store, revised: RevisedRun) -> None:
    """Delete the earlier run if it is redundant. Call this after the app has switched runs."""
    old_id = revised.earlier.id
    new_id = revised.run.id
    # A note may have been written while the new run was being stored.
    edits.copy_notes(store, old_id=old_id, new_id=new_id)
    if revised.replaces and edits.is_redundant(store, old_id=old_id, new_id=new_id):
        # A run that is a baseline, exported or in use elsewhere is kept.
        with suppress(InputError):
            edits.replace_run(store, old_id=old_id, new_id=new_id)


def _filter_plan_to_calls(revision: Revision, *, first_case: str) -> Plan:
    call_keys = {job.key for job in revision.calls}
    plan = revision.plan.filter_jobs(lambda job: job.key in call_keys)
    for jobs in plan.jobs.values():
        jobs.sort(key=lambda job: job.case.id != first_case)
    return plan


def _build_kept_replies(revision: Revision, environment: Environment) -> list[Reply]:
    kept = []
    to_embed = []
    called = {job.key for job in revision.calls}
    for job in revision.plan.iter_jobs():
        if job.cached_reply is None:
            continue
        reply = _build_kept_reply(job, job.cached_reply, revision)
        if job.key not in revision.jobs_to_embed:
            kept.append(reply)
        elif job.key in called:
            # It is embedded later, together with its pending repair.
            kept.append(replace(reply, outcome=mark_check_pending(reply.outcome)))
        else:
            to_embed.append(reply)
    if to_embed:
        from tui_eval.runner.embeddings.similarity import finish_similar_checks

        for group in finish_similar_checks(
            to_embed, suite=revision.plan.suite, environment=environment
        ):
            kept += group
    return kept


def _build_kept_reply(job: Job, cached_reply: Reply, revision: Revision) -> Reply:
    suite = revision.plan.suite
    is_checked = job.key in revision.checked_jobs
    transcript = cached_reply.transcript.with_repair(None)
    outcome = cached_reply.outcome
    if not is_checked:
        outcome = check_and_redact_reply(job.case, transcript, suite)
    if job.key in revision.cosines and similar.has_pending_verdict(outcome):
        outcome = apply_cosines(job.case, outcome, revision.cosines[job.key])
    reply = build_reply(
        job,
        request_id=cached_reply.request_id,
        transcript=transcript,
        outcome=outcome,
        scale=suite.settings.scale,
    )
    if is_checked:
        return replace(reply, transcript=cached_reply.transcript)
    repaired = find_reusable_repair(cached_reply, reply)
    if repaired is None or not needs_repair(job.case, reply):
        return reply
    outcome = check_and_redact_reply(job.case, transcript.with_answer(repaired), suite)
    return reply.with_repair(build_repair(repaired, outcome=outcome))


def _keep_pane_orders(
    store: Store, revision: Revision, moved_cases: dict[str, str]
) -> dict[str, list[int]]:
    """Keep the pane order of unchanged replies. New replies need a new one, if it was revealed."""
    earlier = revision.edited.run
    if earlier.model_names != list(revision.plan.jobs):
        return {}
    pane_order = stored_cases.load_pane_orders(store, earlier.id)
    new_cases = {case.id: case for case in revision.plan.suite.cases}
    called = {job.case.id for job in revision.new_calls}
    kept = {}
    for old in revision.stored.cases:
        new = new_cases.get(moved_cases.get(old.id, old.id))
        # A case without a rubric had its models named and in the suite's order.
        if new is None or bool(new.rubric) != bool(old.rubric):
            continue
        if new.id == old.id:
            is_unchanged = new.id not in revision.changed_cases
        else:
            is_unchanged = new.id not in called
        if is_unchanged:
            kept[new.id] = pane_order[old.id]
    return kept


def _restore_pane_orders(store: Store, revision: Revision) -> dict[str, list[int]]:
    """Return the former pane orders of replies that are restored, as when a drop is undone."""
    origins: dict[str, set[int | None]] = defaultdict(set)
    for job in revision.plan.iter_jobs():
        if job.case.rubric and job.case.id in revision.changed_cases:
            cached_reply = job.cached_reply
            is_own = cached_reply is not None and get_job_key(cached_reply) == job.key
            origins[job.case.id].add(cached_reply.reused_from if cached_reply and is_own else None)

    restored: dict[str, list[int]] = {}
    for run_id in edits.list_related_runs(store, revision.edited.run.id):
        returning = {case_id for case_id, run_ids in origins.items() if run_ids == {run_id}}
        if not returning or runs.get_run(store, run_id).model_names != list(revision.plan.jobs):
            continue
        pane_order = stored_cases.load_pane_orders(store, run_id)
        for case in stored_cases.load_case_rows(store, run_id):
            if case.rubric and case.id in returning:
                restored[case.id] = pane_order[case.id]
    return restored


def _build_options(
    store: Store, revision: Revision, environment: Environment, *, replaces: bool
) -> RunOptions:
    options = revision.edited.options
    # The user has consented only to the hosts that the prompt named.
    confirmed_models = [model for model, _ in revision.calls_by_model]
    marks = dict.fromkeys(
        options.consent_marks + compute_consent_marks(confirmed_models, environment)
    )
    versions = dict(options.graded_versions)
    if replaces:
        for case_id, version in _collect_graded_versions(store, revision).items():
            older = [other for other in versions.get(case_id, []) if other != version]
            versions[case_id] = [version, *older][:_MAX_VERSIONS]
    return replace(options, consent_marks=list(marks), graded_versions=versions)


def _collect_graded_versions(store: Store, revision: Revision) -> dict[str, Json]:
    """Return the old version of each graded case whose rubric or context the edit changed."""
    old_scale = revision.stored.settings.scale
    new_scale = revision.plan.suite.settings.scale
    new_cases = {case.id: case for case in revision.plan.suite.cases}
    old_cases = [old for old in revision.stored.cases if old is not new_cases.get(old.id)]
    old_ids = [old.id for old in old_cases]
    graded = edits.list_graded_cases(store, revision.edited.run.id, old_ids)
    versions = {}
    for old in old_cases:
        if old.id not in graded:
            continue
        new = new_cases.get(old.id)
        context_id = old.compute_context_id(old_scale)
        if new and new.rubric == old.rubric and new.compute_context_id(new_scale) == context_id:
            continue
        versions[old.id] = {
            "input_id": old.input_id,
            "context_id": context_id,
            "rubric": [item.text for item in old.rubric],
            "scale": old_scale,
        }
    return versions

"""Retry a run's failed and missing calls, using the suite that is stored with it.

The database is untrusted, so this never runs Python, MCP or commands, and every host and key
needs confirmation before any call.
"""

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Run, RunSource
from tui_eval.domain.text import format_count
from tui_eval.providers.routing import Environment, check_stored_hosts
from tui_eval.reports.spending import format_total_line
from tui_eval.runner.checking import list_python_checks
from tui_eval.runner.costs.estimate import estimate_plan
from tui_eval.runner.embeddings.model import describe_embeddings_consent
from tui_eval.runner.executor import Execution, create_callers
from tui_eval.runner.loop.simulated_user import list_simulated_user_models
from tui_eval.runner.planner import Plan, plan_resume
from tui_eval.services.execution import format_consent_question
from tui_eval.storage import locks
from tui_eval.storage.database import Store
from tui_eval.storage.runs import build_stored_suite
from tui_eval.suite.fields.tools import list_tool_programs


class Retry(Execution):
    """An execution that acquires its lock late, so that none is held during the consent prompt."""

    async def make_calls(self) -> None:
        with self.store.open_connection() as store, locks.lock_for_calls(store, self.run.id):
            # Another process may have made some of the calls since they were planned.
            if _plan_remaining_calls(store, self.run).jobs != self.plan.jobs:
                raise InputError(
                    "Some of these calls were made elsewhere in the meantime. "
                    "Retry again to make the rest."
                )
            await super().make_calls()


def prepare_retry(store: Store, run: Run, environment: Environment) -> tuple[str, Retry]:
    """Return the question to ask the user, and the retry to run if they agree."""
    if run.source not in (RunSource.RUN, RunSource.ASK):
        raise InputError(
            "These replies did not come from an endpoint, so there is no call to retry."
        )
    with locks.lock_for_calls(store, run.id):
        plan = _plan_remaining_calls(store, run)
    if not plan.call_count:
        raise InputError("No call has failed.")
    if list_python_checks(job.case for job in plan.iter_jobs()):
        raise InputError(
            f"Python checks run only from the suite's own file: tui-eval run {run.path} --resume"
        )
    if list_tool_programs(job.case for job in plan.iter_jobs() if job.cached_reply is None):
        raise InputError(
            "Python and MCP tools run only from the suite's own file: "
            f"tui-eval run {run.path} --resume"
        )
    called_models = [model for model in run.models if plan.jobs[model.name]]
    called_models += list_simulated_user_models(plan.suite, (job.case for job in plan.iter_jobs()))
    check_stored_hosts(called_models, environment)
    calls = format_count(plan.call_count, "call")
    question = format_consent_question(calls, called_models, environment)
    estimates = estimate_plan(plan)
    if estimates.high:
        question += f" {format_total_line(estimates)}"
    if plan.similar_job_count:
        host = describe_embeddings_consent(plan.suite, environment)
        question += f" Replies are embedded at {host}."
    return question, Retry(store, run, plan, create_callers(plan, environment))


def _plan_remaining_calls(store: Store, run: Run) -> Plan:
    plan = plan_resume(store, build_stored_suite(store, run), run)
    return plan.filter_jobs(lambda job: job.needs_call)

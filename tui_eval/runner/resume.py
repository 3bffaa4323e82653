"""Check that the current suite can resume a stored run. No change is silently ignored."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, Run, Suite
from tui_eval.domain.text import join_truncated
from tui_eval.providers.applications.command import list_watched_files
from tui_eval.providers.presets import CHAT_API
from tui_eval.runner.planner import Plan, compute_case_request_id
from tui_eval.runner.sent_settings import remove_unsent_system
from tui_eval.storage import runs
from tui_eval.storage.database import Store
from tui_eval.suite.diff import CASE_FIELDS, SuiteDiff, diff_suites
from tui_eval.suite.fields.tools import format_program

# These are compared as part of the request, as it would be sent.
_REQUEST_FIELDS = ("messages", "tools", "params", "default_system", "variants")
_FIELD_LABELS = {
    "schema_files": "schema's files",
    "shared_system": "default system prompt",
}


def build_resumable_suite(stored: Suite, current: Suite, run: Run) -> Suite:
    """Return `stored` with the settings of `current` that no stored reply depends on."""
    # Older versions stored a default system prompt that no column was sent.
    stored = remove_unsent_system(stored)
    diff = diff_suites(stored, current)
    if programs := _list_changed_tool_programs(diff):
        raise InputError(
            f"cannot resume run {run.id}: the source of {_format_names(programs)} has changed. "
            "To call the cases with these tools afresh and keep the other replies, "
            f"give the same flags as before, and --reuse {run.id}"
        )
    change = (
        _describe_unpaired_names(diff)
        or _describe_changed_settings(diff)
        or _describe_changed_api(diff)
        or _describe_changed_requests(diff)
        or _describe_changed_case_field(diff)
    )
    if change:
        raise InputError(
            f"cannot resume run {run.id}: {change}. To start a new run that keeps its replies, "
            f"give the same flags as before, and --reuse {run.id}"
        )
    settings = replace(
        stored.settings,
        margin=current.settings.margin,
        gate=current.settings.gate,
        judge=current.settings.judge,
        embeddings=current.settings.embeddings,
        simulated_users=current.settings.simulated_users,
    )
    return replace(
        stored,
        models=tuple(model.new for model in diff.models),
        settings=settings,
        path=current.path,
        secret_variables=current.secret_variables,
    )


def check_scripts(run: Run, plan: Plan) -> None:
    """Reject a changed script once its model has a reply, since a column would mix two versions."""
    for old, new in zip(run.models, plan.suite.models, strict=True):
        unanswered = sum(job.cached_reply is None for job in plan.jobs[new.name])
        has_replies = unanswered < run.planned_by_model[new.name]
        if has_replies and old.scripts_id != new.scripts_id:
            raise InputError(
                f"cannot resume run {run.id}: {_describe_changed_scripts(new, plan)} "
                "To call it afresh and keep the other models' replies, "
                f"give the same flags as before, and --reuse {run.id}"
            )


def _describe_changed_scripts(model: Model, plan: Plan) -> str:
    if model.python:
        return (
            f"the source of {model.base_name} ({model.python} and its local imports) "
            "has changed since it replied."
        )
    files = _format_names(list_watched_files(model, Path(plan.suite.path).parent))
    return (
        f"a file that the command of {model.base_name} names ({files or 'now missing'}) has "
        "changed since it replied. If the program itself writes that file, end its name in .log."
    )


def restart_run(store: Store, run: Run, plan: Plan) -> Run:
    """Save the models and settings of `plan` with `run`, and return the updated run."""
    models = []
    for old, new in zip(run.models, plan.suite.models, strict=True):
        # The table reports the concurrency beside the latencies, so keep the maximum used.
        concurrency = max(old.concurrency or 1, new.concurrency or 1)
        model = replace(new, concurrency=concurrency)
        models.append((model, run.planned_by_model[model.name]))
    with store.begin_write():
        runs.save_models(store, run.id, models=models)
        runs.save_settings(store, run.id, settings=plan.suite.settings)
    return runs.get_run(store, run.id)


def _list_changed_tool_programs(diff: SuiteDiff) -> set[str]:
    return {
        format_program(handler)
        for old, new, _ in diff.cases
        for name, handler in new.tool_handlers.items()
        if "source" in handler
        and handler["source"] != old.tool_handlers.get(name, handler).get("source")
    }


def _describe_unpaired_names(diff: SuiteDiff) -> str | None:
    for noun, names in (("models", diff.unpaired_models), ("cases", diff.unpaired_cases)):
        if names:
            return f"{noun} were added or removed ({_format_names(names)})"
    return None


def _describe_changed_settings(diff: SuiteDiff) -> str | None:
    old, new, changed_fields = diff.settings
    if "repeats" in changed_fields:
        return f"it had {old.repeats} repeats, not {new.repeats}"
    if "scale" in changed_fields:
        return "the scale has changed"
    if repriced := [model.old.name for model in diff.models if "price" in model.changed_fields]:
        return f"the price of {_format_names(repriced)} has changed"
    return None


def _describe_changed_api(diff: SuiteDiff) -> str | None:
    for old, new, _ in diff.models:
        before = old.api or CHAT_API
        after = new.api or CHAT_API
        if before != after:
            return f"the api of {old.base_name} was {before}, and would now be {after}"
    return None


def _describe_changed_requests(diff: SuiteDiff) -> str | None:
    # `check_scripts` compares `scripts_id`, once the stored replies are known.
    model_pairs = [(replace(old, scripts_id=new.scripts_id), new) for old, new, _ in diff.models]
    case_ids = [
        case.old.id
        for case in diff.cases
        if any(
            compute_case_request_id(case.old, old_model)
            != compute_case_request_id(case.new, new_model)
            for old_model, new_model in model_pairs
        )
    ]
    return f"the requests of {_format_names(case_ids)} would differ" if case_ids else None


def _describe_changed_case_field(diff: SuiteDiff) -> str | None:
    changed_cases = [case for case in diff.cases if case.changed_fields]
    for name in CASE_FIELDS:
        case_ids = [case.old.id for case in changed_cases if name in case.changed_fields]
        if case_ids and name not in _REQUEST_FIELDS:
            label = _FIELD_LABELS.get(name, f"'{name}'")
            return f"the {label} of {_format_names(case_ids)} changed"
    return None


def _format_names(names: Iterable[str]) -> str:
    return join_truncated(sorted(names))

"""What every use case that calls models shares: consent, the call lock and the `Execution`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model, Run, RunOptions, RunSource
from tui_eval.process.environment import load_variables
from tui_eval.providers.caller import Caller
from tui_eval.providers.consent import find_unconfirmed_models
from tui_eval.providers.routing import Environment, format_host_and_keys
from tui_eval.runner.costs.budget import CostBudget
from tui_eval.runner.executor import Execution
from tui_eval.runner.planner import Plan, start_run
from tui_eval.storage import locks, runs
from tui_eval.storage.database import Store, open_store

# Asks the user a yes-or-no question, and returns the answer.
Confirm = Callable[[str], bool]


def acquire_call_lock(store: Store, run_id: int) -> ExitStack:
    call_lock = ExitStack()
    call_lock.enter_context(locks.lock_for_calls(store, run_id))
    return call_lock


def start_new_run(
    store: Store,
    plan: Plan,
    callers: Mapping[str, Caller],
    *,
    options: RunOptions,
    source: RunSource,
    budget: CostBudget | None = None,
) -> Execution:
    """Store and lock a run of `plan` in one transaction, so that no process sees it unlocked."""
    with store.begin_write():
        run = start_run(store, plan, options, source=source)
        call_lock = acquire_call_lock(store, run.id)
    return Execution(store, run, plan, callers, call_lock, budget=budget)


def format_consent_question(calls: str, models: Iterable[Model], environment: Environment) -> str:
    """Ask whether to make `calls`, such as "3 calls", and name the hosts and keys of `models`."""
    hosts = dict.fromkeys(format_host_and_keys(model, environment) for model in models)
    return f"Make {calls} to {', '.join(hosts)}?"


def confirm_new_hosts(
    models: Iterable[Model], *, db: Path, options: RunOptions, confirm: Confirm | None
) -> None:
    """Call `confirm` before a variable goes to a host that no run in `db` has sent it to.

    `options` are the user's own flags, without any inherited from a stored run. If `confirm` is
    None there is no user to prompt, and every host is allowed.
    """
    if confirm is None:
        return
    environment = load_variables()
    unconfirmed = find_unconfirmed_models(
        models, runs=_iter_runs(db), cli_options=options, environment=environment
    )
    if unconfirmed and not confirm(format_consent_question("calls", unconfirmed, environment)):
        raise InputError("no call was made. To list what a suite sends: tui-eval validate SUITE")


def _iter_runs(db: Path) -> Iterator[Run]:
    """Yield the runs in `db`, newest first, without creating it."""
    if not db.exists():
        return
    with open_store(db, create=True) as store, store.begin_snapshot():
        for run_id in reversed(runs.list_run_ids(store)):
            yield runs.get_run(store, run_id)

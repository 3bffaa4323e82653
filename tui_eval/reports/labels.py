"""Normalize run labels, and look up a run by number or label."""

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.suite import Run
from tui_eval.domain.text import fix_surrogates, join_truncated
from tui_eval.storage import runs
from tui_eval.storage.database import Store


def normalize_label(text: str) -> str:
    return " ".join(fix_surrogates(text).split())


def is_run_number(name: str) -> bool:
    return name.isascii() and name.isdecimal()


def resolve_run(store: Store, name: str, *, suite: str | None) -> Run:
    """Return the run that `name` identifies: a run number, or else a label that exactly one run
    has.
    """
    if is_run_number(name):
        return runs.get_run(store, int(name))
    all_runs = [runs.get_run(store, run_id) for run_id in runs.list_run_ids(store, suite)]
    labelled = [run for run in all_runs if run.label]
    label = normalize_label(name)
    matches = [run for run in labelled if normalize_label(run.label) == label]
    if len(matches) > 1:
        numbers = join_truncated([str(run.id) for run in matches])
        raise InputError(f"runs {numbers} all have the label '{label}'. Use a run number.")
    if not matches:
        hint = "`tui-eval history` lists the runs."
        if labelled:
            hint = format_suggestion(label, [run.label for run in labelled])
        raise InputError(f"no run has the label '{label}'. {hint}")
    return matches[0]

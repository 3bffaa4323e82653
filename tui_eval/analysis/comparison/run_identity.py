"""Distinguish a copy of a run, which is no new evidence, from a new run."""

from tui_eval.analysis.comparison.case_scores import ModelRun
from tui_eval.domain.suite import Run, RunSource


def is_imported_export(run: Run) -> bool:
    if run.source != RunSource.IMPORT:
        return False
    if run.settings.origin:
        return True
    # An export in format 1 has no origin, but only our exports include a model's `base_url`.
    return any(model.base_url for model in run.models)


def is_same_run(baseline: ModelRun, current: ModelRun, *, baseline_is_file: bool) -> bool:
    """Return whether both hold the results of the same calls, and not only the same text."""
    old = baseline.run
    new = current.run
    if RunSource.IMPORT not in (old.source, new.source):
        return old.id == new.id
    if old.origin == new.origin:
        return True

    latencies = _get_latencies(current)
    if latencies != _get_latencies(baseline):
        return False
    if _is_format_1_export(old) or _is_format_1_export(new):
        # These latencies were measured, so a new run would not reproduce them.
        return True
    if _get_reply_hashes(baseline) != _get_reply_hashes(current):
        return False
    # Another tool's replies may have no latencies, and a new run may give the same text.
    is_same_file = baseline_is_file and old.path == new.path
    return len(latencies) > 1 or is_same_file


def _is_format_1_export(run: Run) -> bool:
    return is_imported_export(run) and not run.settings.origin


def _get_latencies(model_run: ModelRun) -> set[float | None]:
    return {result.latency_s for result in model_run.results}


def _get_reply_hashes(model_run: ModelRun) -> set[str]:
    return {result.reply_hash for result in model_run.results}

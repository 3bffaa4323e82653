"""The baselines of a gate: accepted runs, a given run or file, or another model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tui_eval.analysis.comparison.case_scores import ModelRun
from tui_eval.analysis.comparison.run_identity import is_same_run
from tui_eval.analysis.gate.evaluation import describe_outage
from tui_eval.analysis.scores import RunResults
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.suite import Run, RunSource
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.load import load_results
from tui_eval.storage import runs
from tui_eval.storage.baselines import load_baselines
from tui_eval.storage.database import Store

_ASK_REJECTION_REASON = "it is an ask, which belongs to no suite."


class Baseline(NamedTuple):
    model_run: ModelRun
    # Its name in the report.
    label: str


@dataclass(frozen=True, kw_only=True)
class Baselines:
    # One entry for each model that the run is expected to have.
    by_model: Mapping[str, Baseline]
    # At most one of these three is set. If none is, these are the accepted baselines.
    run_id: int | None = None
    file: Path | None = None
    model: str = ""
    # Models that have an accepted baseline, but that a run made with -m need not include.
    unchecked_models: list[str] = field(default_factory=list)

    @property
    def runs(self) -> list[RunResults]:
        return [baseline.model_run.run_results for baseline in self.by_model.values()]

    def is_own_baseline(self, current: ModelRun) -> bool:
        """Return whether `current` is its own baseline, other than by having been accepted."""
        if self.model or current.model not in self.by_model:
            return False
        baseline = self.by_model[current.model].model_run
        was_accepted = baseline.run_results is current.run_results
        if was_accepted:
            return False
        return is_same_run(baseline, current, baseline_is_file=self.file is not None)


def build_given_baselines(run_results: RunResults, file: Path | None = None) -> Baselines:
    """Build the baselines for --baseline. `file` is set if `run_results` came from an export."""
    run = run_results.run
    if run.source == RunSource.ASK:
        raise InputError(f"run {run.id} cannot be the baseline: {_ASK_REJECTION_REASON}")
    label = file.name if file else f"run {run.id}"
    by_model = {model: Baseline(ModelRun(run_results, model), label) for model in run.model_names}
    return Baselines(by_model=by_model, file=file, run_id=None if file else run.id)


def load_accepted_baselines(store: Store, run_results: RunResults) -> Baselines:
    run = run_results.run
    accepted = load_baselines(store, run.suite)
    expected = _list_expected_models(store, run, accepted=accepted)

    loaded = {run.id: run_results}
    by_model = {}
    unchecked_models = []
    for model, run_id in accepted.items():
        if model not in expected:
            unchecked_models.append(model)
            continue
        if run_id not in loaded:
            loaded[run_id] = load_results(store, runs.get_run(store, run_id))
        model_run = ModelRun(loaded[run_id], model)
        by_model[model] = Baseline(model_run, label=f"run {run_id}")
    return Baselines(by_model=by_model, unchecked_models=unchecked_models)


def _list_expected_models(store: Store, run: Run, *, accepted: Mapping[str, int]) -> set[str]:
    if not run.options.filters_models_or_variants:
        return set(accepted)
    # A run restricted with -m needs only the models that were accepted in the same run as its own.
    expected = set()
    for model in run.model_names:
        if model in accepted:
            baseline_run = runs.get_run(store, accepted[model])
            expected.update(baseline_run.model_names)
    return expected


def build_model_baseline(run_results: RunResults, model: str) -> Baselines:
    """Build the baselines for --against: `model` is the baseline of each other model."""
    run = run_results.run
    if model not in run.model_names:
        hint = format_suggestion(model, run.model_names)
        raise InputError(f"--against: run {run.id} has no model '{model}'. {hint}")
    others = [name for name in run.model_names if name != model]
    if not others:
        raise InputError(f"--against: run {run.id} has no other model to compare with {model}.")
    baseline = Baseline(ModelRun(run_results, model), label=model)
    return Baselines(by_model=dict.fromkeys(others, baseline), model=model)


def explain_invalid_baseline(table: DecisionTable) -> str:
    """Return the reason that the run cannot be accepted, or "" if it can."""
    if table.run.source == RunSource.ASK:
        return _ASK_REJECTION_REASON
    if table.run.options.cases:
        return "it has only the cases named with --case. Run the whole suite."
    for model in table.run.model_names:
        if outage := describe_outage(ModelRun(table.run_results, model)):
            return f"for {model}, {outage}. Try --resume, or a new run."
    return ""

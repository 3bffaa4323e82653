"""The gate's results for History, evaluated one run at a time and only for the runs on screen."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial

from tui_eval.domain.suite import Run
from tui_eval.reports.history import GateResult
from tui_eval.storage.database import Store
from tui_eval.tui.state.loader import LoadedValue, Loader

# The gate reads a run, its baseline and its previous run, and compares them.
_GATE_COST_FACTOR = 4


class GateResults:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._key: Hashable = None
        self._loads: dict[int, LoadedValue[GateResult]] = {}

    def get(
        self, runs: Iterable[Run], *, key: Hashable, suite_reply_count: int
    ) -> Mapping[int, GateResult]:
        """Return the loaded results of `runs` by run id, and start loading the first missing one.

        A new `key` discards all results.
        """
        if key != self._key:
            self._key = key
            self._loads = {}
        results = {}
        is_loading = False
        for run in runs:
            if run.id not in self._loads:
                if is_loading:
                    continue
                self._loads[run.id] = LoadedValue(self._loader)
            result = self._loads[run.id].get(
                partial(_load_result, run=run),
                key=run.id,
                reply_count=suite_reply_count * _GATE_COST_FACTOR,
            )
            if result is None:
                is_loading = True
            else:
                results[run.id] = result
        return results


def _load_result(store: Store, *, run: Run) -> GateResult:
    # Imported lazily, to keep the app's start fast.
    from tui_eval.services.gate import GateRequest, evaluate_run

    report = evaluate_run(store, run, GateRequest())
    worst = min(report.findings, key=lambda finding: finding.status.rank)
    return GateResult(
        status=report.status,
        status_by_model={finding.model: finding.status for finding in report.findings},
        reason=worst.change.reason if worst.status == worst.change.status else "",
    )

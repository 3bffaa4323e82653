"""The baseline run of each model of a suite. It changes only when a run is accepted."""

from tui_eval.domain.suite import Run
from tui_eval.storage.database import Store
from tui_eval.storage.locks import require_run


def load_baselines(store: Store, suite: str) -> dict[str, int]:
    """Return the id of the baseline run, by model."""
    sql = "select model, run_id from baselines where suite = ?"
    return dict(store.iter_rows(sql, [suite]))


def set_baseline(store: Store, run: Run) -> None:
    """Make `run` the baseline of its models.

    The suite's other models lose their baselines, unless the run selected its columns with a flag.
    """
    with store.begin_write() as connection:
        require_run(store, run.id)
        if not run.options.filters_models_or_variants:
            connection.execute("delete from baselines where suite = ?", [run.suite])
        for model in run.model_names:
            connection.execute(
                "insert or replace into baselines (suite, model, run_id) values (?, ?, ?)",
                [run.suite, model, run.id],
            )

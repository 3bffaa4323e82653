"""With --judged, measure the corrected estimate on replies that people and one judge all graded."""

import gzip

from tests.analysis.judged_runs import measure_accuracy, simulate_judges
from tests.bench.measure import measure_tui_eval, print_table
from tui_eval.reports.load import load_table
from tui_eval.storage.database import open_store
from tui_eval.storage.runs import get_run

DRAW_COUNT = 1000
CASE_COUNT = 50
COLUMNS = [
    "judge",
    "cases graded",
    "RMSE, people alone",
    "corrected",
    "half-width",
    "least coverage",
    "coverage of differences",
]


def measure_row(run_results, name, judge_grades, case_count):
    accuracy = measure_accuracy(
        run_results, judge_grades, case_count=case_count, draw_count=DRAW_COUNT
    )
    errors = [f"{value:.4f}" for value in accuracy[:3]]
    return [name, case_count, *errors, *(f"{value:.1%}" for value in accuracy[3:])]


def main(directory, options):
    if not options.judged:
        print("\nestimates: skipped, since --judged is not given.")
        return
    rows_path = options.judged
    if rows_path.suffix == ".gz":
        rows_path = directory / rows_path.stem
        rows_path.write_bytes(gzip.decompress(options.judged.read_bytes()))
    database = directory / "judged.db"
    measure_tui_eval("import", rows_path, "--db", database)
    with open_store(database) as store:
        table = load_table(store, get_run(store, None))
    run_results = table.run_results
    judge = table.covering_judge
    settings = [
        (judge.name, run_results.grades_by_grader[judge], case_count)
        for case_count in (20, CASE_COUNT)
    ]
    settings += [(*simulated, CASE_COUNT) for simulated in simulate_judges(run_results).items()]
    rows = [measure_row(run_results, *setting) for setting in settings]
    print_table("The corrected estimate", COLUMNS, rows)

"""Time each command at two sizes, a factor of ten apart. A ratio above 10 is superlinear."""

from tests.bench.measure import measure_tui_eval, print_table, write_replies, write_suite
from tui_eval.importers.staging import stage_files
from tui_eval.storage.database import open_store
from tui_eval.storage.transfer.staging import copy_run

SIZES = (10_000, 100_000)
EXPORTS = ["md", "csv", "json", "html", "junit", "csv --replies", "jsonl --replies"]


def measure_commands(directory, replies):
    db = ("--db", directory / f"scale-{replies}.db")
    yield (
        "validate",
        measure_tui_eval("validate", write_suite(directory / "suite.yaml", replies // 3)),
    )
    yield (
        "import",
        measure_tui_eval(
            "import", write_replies(directory / "scale.jsonl", replies, graded=1), *db
        ),
    )
    for export_format in EXPORTS:
        yield (
            f"export {export_format}",
            measure_tui_eval("export", "--format", *export_format.split(), *db),
        )
    measure_tui_eval("gate", "--accept", *db)
    measure_tui_eval(
        "import", write_replies(directory / "scale.jsonl", replies, graded=1, seed=2), *db
    )
    yield "gate", measure_tui_eval("gate", *db)
    yield "history", measure_tui_eval("history", *db)


def measure_nightly_runs(directory, count):
    with open_store(db := directory / f"nights-{count}.db", create=True) as store:
        for night in range(count):
            with stage_files(
                write_replies(directory / "night.jsonl", 180, graded=1, seed=night)
            ) as (
                scratch,
                *_,
            ):
                copy_run(store, scratch)
    measure_tui_eval("gate", "1", "--accept", "--db", db)
    yield "history", measure_tui_eval("history", "--db", db)
    yield "gate", measure_tui_eval("gate", "--db", db, exit_codes=(0, 1))


def compare_sizes(measure, directory, sizes):
    small, large = (dict(measure(directory, size)) for size in sizes)
    for name, cost in large.items():
        yield (
            name,
            small[name].seconds,
            cost.seconds,
            cost.seconds / small[name].seconds,
            round(cost.megabytes),
        )


def main(directory, options):
    print_table(
        "Replies",
        ["command", "10,000, s", "100,000, s", "ratio", "peak MB"],
        compare_sizes(measure_commands, directory, SIZES),
    )
    print_table(
        "Runs of 180 replies",
        ["command", "36, s", "365, s", "ratio", "peak MB"],
        compare_sizes(measure_nightly_runs, directory, (36, 365)),
    )

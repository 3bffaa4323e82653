"""Simulate interval coverage and false claim rates. With --replay, measure early stopping."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

from tests.bench import replay
from tests.bench.measure import print_table
from tests.simulation import (
    LOSSES,
    RIVALS,
    SHAPES,
    measure_coverage,
    measure_false_claims,
    measure_false_winners,
    measure_gate_false_alarms,
    measure_wrong_picks,
    rarely_lost,
    rivals_wins_lost,
)

CASE_COUNTS = (5, 12, 30, 100, 500)
QUALITIES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
MODEL_COUNTS = (2, 3, 4, 6)
HARDEST_SETTINGS = {
    "2 models": {"models": 2},
    "5 models": {"models": 5},
    "3 repeats": {"models": 2, "repeats": 3},
    "3 items": {"models": 2, "items": 3},
    "skips": {"models": 2, "skip": rarely_lost},
    "lost calls": {"models": 2, "loss": rarely_lost},
    "many of both": {"models": 2, "skip": rivals_wins_lost, "loss": rivals_wins_lost},
}


def measure_min_coverage(cases):
    return min(
        measure_coverage(shape, quality, cases, 2000)
        for shape, quality in product(SHAPES, QUALITIES)
    )


def measure_max_false_winners(cases, models):
    trials = 1000 if models == 2 else 200
    return max(
        measure_false_winners(shape, models, cases, trials, repeats)
        for shape, repeats in product(SHAPES, (1, 3))
    )


def measure_max_false_winners_with_losses(cases):
    settings = product(SHAPES, (1, 3), LOSSES)
    return max(
        measure_false_winners(shape, 2, cases, 500, repeats, loss)
        for shape, repeats, loss in settings
    )


def measure_max_false_claims(cases):
    """Return the maximum rate of false "usually better" claims, and of any false claim."""
    rates = [
        measure_false_claims(shape, models, cases, 2000 if models == 2 else 200)
        for shape, models in product(SHAPES, (2, 4))
    ]
    return max(usually_better for usually_better, _ in rates), max(map(sum, rates))


def measure_claims(cases):
    return [
        measure_min_coverage(cases),
        *(measure_max_false_winners(cases, models) for models in MODEL_COUNTS),
        measure_max_false_winners_with_losses(cases),
        *measure_max_false_claims(cases),
    ]


def measure_max_wrong_picks(cases):
    return [
        max(measure_wrong_picks(rival, cases=cases, trials=500, **setting) for rival in RIVALS)
        for setting in HARDEST_SETTINGS.values()
    ]


def format_rows(rates_by_size):
    for cases, rates in zip(CASE_COUNTS, rates_by_size, strict=True):
        yield cases, *(f"{rate:.1%}" for rate in rates)


def main(directory, options):
    with ProcessPoolExecutor() as pool:
        if options.replay:
            title = f"{options.replay.name}, medians of {replay.DRAWS} draws"
            print_table(title, replay.COLUMNS, replay.replay(pool, directory, options.replay))
            return
        all_claims = pool.map(measure_claims, CASE_COUNTS)
        all_wrong_picks = pool.map(measure_max_wrong_picks, CASE_COUNTS)
        columns = [
            "cases",
            "least coverage",
            *(f"false winners of {models}" for models in MODEL_COUNTS),
            "of 2, with lost replies",
            "falsely usually better",
            "either",
        ]
        print_table("The worst of all simulated settings", columns, format_rows(all_claims))
        print_table(
            "Wrong picks in the hardest suites",
            ["cases", *HARDEST_SETTINGS],
            format_rows(all_wrong_picks),
        )
        rates = pool.map(partial(measure_gate_false_alarms, 2000), SHAPES)
        cells = [f"{rate:.1%}" for rate in rates]
        print_table("False alarms of the gate", [shape.__name__ for shape in SHAPES], [cells])

"""The random order of a run's cases, and the pane order of each case."""

import random
import secrets
from collections.abc import Iterator, Mapping
from itertools import chain, islice

from tui_eval.domain.case import CasePlacement
from tui_eval.domain.text import compute_hash


def generate_seed() -> int:
    return secrets.randbits(32)


def shuffle_case_ids(context_ids: Mapping[str, str], seed: int) -> list[str]:
    """Return the keys of `context_ids` in random order, with identical cases adjacent.

    For one `seed`, adding or removing cases does not change the relative order of the others.
    """
    by_context: dict[str, list[str]] = {}
    for case_id, context_id in context_ids.items():
        by_context.setdefault(context_id, []).append(case_id)

    groups = sorted(by_context.values(), key=lambda case_ids: compute_hash(seed, case_ids[0]))
    return list(chain.from_iterable(groups))


def assign_placements(
    ordered_case_ids: list[str],
    has_rubric_by_case_id: Mapping[str, bool],
    model_count: int,
    seed: int,
) -> dict[str, CasePlacement]:
    """Assign each case its rank and its pane order.

    Over the cases that have a rubric, each model gets each pane about equally often. The other
    cases keep the suite's order of models.
    """
    rng = random.Random(seed)
    graded_count = sum(has_rubric_by_case_id[case_id] for case_id in ordered_case_ids)
    rows = _iter_latin_square_rows(model_count, rng)
    model_orders = list(islice(rows, graded_count))
    # Unshuffled, one case's pane order would reveal the next one's.
    rng.shuffle(model_orders)

    suite_order = list(range(model_count))
    placements = {}
    for rank, case_id in enumerate(ordered_case_ids):
        pane_order = model_orders.pop() if has_rubric_by_case_id[case_id] else suite_order
        placements[case_id] = CasePlacement(rank=rank, pane_order=pane_order)
    return placements


def _iter_latin_square_rows(size: int, rng: random.Random) -> Iterator[list[int]]:
    """Yield the rows of random Latin squares, in which each model has each position once."""
    while True:
        models = rng.sample(range(size), size)
        rows = rng.sample(range(size), size)
        columns = rng.sample(range(size), size)
        for row in rows:
            yield [models[(row + column) % size] for column in columns]

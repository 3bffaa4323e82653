"""Pair the cases of two runs.

Inputs are matched before ids, because deleting a dataset's row renumbers the later ones.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import PurePath

from tui_eval.analysis.scores import RunResults
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.text import compute_hash

# The fields that two cases must share, from the most specific match to the least.
_MATCH_FIELDS = (
    ("context_id", "checks_id", "id"),
    ("context_id", "checks_id"),
    ("context_id", "id"),
    ("context_id",),
    ("input_id", "checks_id", "id"),
    ("input_id", "checks_id"),
    ("input_id", "id"),
    ("input_id",),
    ("id",),
)


@dataclass(frozen=True, kw_only=True)
class Pairing:
    # Each is (old, new), in the new run's order.
    pairs: list[tuple[CaseSummary, CaseSummary]]
    added: list[CaseSummary]
    removed: list[CaseSummary]


def pair_cases(old: Sequence[CaseSummary], new: Sequence[CaseSummary]) -> Pairing:
    """Pair each case with at most one other."""
    # Two models of one run share their case objects, which need no matching.
    same_cases = set(map(id, old)).intersection(map(id, new))
    old_by_new_id = {case.id: case for case in new if id(case) in same_cases}
    removed = [case for case in old if id(case) not in same_cases]
    added = [case for case in new if id(case) not in same_cases]
    for fields in _MATCH_FIELDS:
        if not removed or not added:
            break
        matches = _match_cases(removed, added, fields=fields)
        old_by_new_id.update(matches)
        matched_old_ids = {case.id for case in matches.values()}
        removed = [case for case in removed if case.id not in matched_old_ids]
        added = [case for case in added if case.id not in matches]

    pairs = [(old_by_new_id[case.id], case) for case in new if case.id in old_by_new_id]
    return Pairing(pairs=pairs, added=added, removed=removed)


def _match_cases(
    old: Sequence[CaseSummary],
    new: Sequence[CaseSummary],
    *,
    fields: Sequence[str],
) -> dict[str, CaseSummary]:
    """Map each new case's id to the first unused old case with equal `fields`."""
    get_key = attrgetter(*fields)
    unused: dict[object, list[CaseSummary]] = defaultdict(list)
    for case in reversed(old):
        unused[get_key(case)].append(case)
    matches = {}
    for case in new:
        candidates = unused.get(get_key(case))
        if candidates:
            matches[case.id] = candidates.pop()
    return matches


def compute_unknown_input_id(file_name: str, case_id: str) -> str:
    """Return the input id of an imported case that has no prompt."""
    return compute_hash("import", file_name, case_id)


def has_no_prompts(run_results: RunResults) -> bool:
    """Return whether the run is an import without prompts, whose cases can only be paired by id."""
    file_name = PurePath(run_results.run.path).name
    cases = run_results.cases
    return all(case.input_id == compute_unknown_input_id(file_name, case.id) for case in cases)

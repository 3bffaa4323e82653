"""Slice a run's cases by their metadata, and find the slices on which the ranking reverses."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from tui_eval.analysis.decision.claims import rescore_truncated_rivals
from tui_eval.analysis.decision.pick import Decision
from tui_eval.analysis.observations import (
    Observation,
    ObservedScore,
    average_duplicate_cases,
    build_hidden_observation,
    build_observation,
    compute_model_bounds,
    group_by_model,
    group_by_rank,
)
from tui_eval.analysis.scores import RunResults
from tui_eval.analysis.statistics import (
    INVERSE_ALPHA,
    SCORE_TOLERANCE,
    compute_one_sided_p_value,
    find_holm_rejections,
)
from tui_eval.domain.case import CaseSummary
from tui_eval.domain.text import Json, to_string

# The value of the slice whose cases lack the field.
MISSING_VALUE = "(none)"
# A numeric field with more distinct values is split into `_BIN_COUNT` ranges of similar size.
_MAX_UNBINNED_VALUE_COUNT = 20
_BIN_COUNT = 5
# The limit of `largest_slices`, for fields and for the values of each.
_MAX_LISTED_COUNT = 100
# JSON's syntax, which excludes identifiers such as "007".
_NUMBER_PATTERN = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# With fewer cases, no p-value is low enough for a family of two tests.
_MIN_TESTED_CASE_COUNT = 6

CasesByValue = dict[str, list[CaseSummary]]


class Slice(NamedTuple):
    """The cases whose metadata has `value` in `field`."""

    field: str
    value: str

    @property
    def label(self) -> str:
        return f"{self.field} = {self.value}"


def flatten_metadata(value: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """Yield each field and value as text, with dotted names for nested fields.

    Each item of a list is one value. Null, NaN and empty values are omitted.
    """
    if isinstance(value, str):
        if (text := value.strip()) and text != MISSING_VALUE:
            yield field, text
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from flatten_metadata(item, f"{field}.{key}" if field else key)
    elif isinstance(value, list):
        for item in value:
            yield from flatten_metadata(item, field)
    elif isinstance(value, float):
        if not math.isnan(value):
            yield field, str(int(value) if value.is_integer() else value)
    elif value is not None:
        yield field, to_string(value)


class SliceIndex:
    """The cases of each slice, including those that are hidden from the grader."""

    def __init__(
        self, cases: Sequence[CaseSummary] = (), metadata: Iterable[tuple[str, Json]] = ()
    ) -> None:
        """`metadata` has pairs of a case's id and its metadata."""
        self.cases = cases
        self._cases_by_field: dict[str, CasesByValue] = {}
        for case_id, fields in metadata:
            case = self._cases_by_id[case_id]
            for field, value in flatten_metadata(fields):
                members = self._cases_by_field.setdefault(field, {}).setdefault(value, [])
                if not members or members[-1] is not case:
                    members.append(case)
        self._numeric_fields = set()
        for field, cases_by_value in self._cases_by_field.items():
            if all(map(_NUMBER_PATTERN.fullmatch, cases_by_value)):
                self._numeric_fields.add(field)
                self._cases_by_field[field] = _bin_numbers(cases_by_value)
        self.fields = sorted(self._cases_by_field)

    @cached_property
    def _cases_by_id(self) -> dict[str, CaseSummary]:
        return {case.id: case for case in self.cases}

    def iter_slices(self) -> Iterator[tuple[Slice, list[CaseSummary]]]:
        """Yield the slices of every field, except those for `MISSING_VALUE`."""
        for field, cases_by_value in self._cases_by_field.items():
            for value, cases in cases_by_value.items():
                yield Slice(field, value), cases

    @cached_property
    def largest_slices(self) -> list[Slice]:
        """A bounded list to choose from, sorted by field."""
        slices = []
        for field in self.fields[:_MAX_LISTED_COUNT]:
            values = islice(self.group_cases(field), _MAX_LISTED_COUNT)
            slices += [Slice(field, value) for value in values]
        return slices

    def group_cases(self, field: str) -> CasesByValue:
        """Group all cases by `field`: numbers in ascending order, and text largest group first."""
        groups = list(self._cases_by_field.get(field, {}).items())
        if missing := self.list_cases(Slice(field, MISSING_VALUE)):
            groups.append((MISSING_VALUE, missing))
        if field not in self._numeric_fields:
            groups.sort(key=lambda group: (-len(group[1]), group[0]))
        return dict(groups)

    def list_cases(self, case_slice: Slice) -> list[CaseSummary]:
        cases_by_value = self._cases_by_field.get(case_slice.field, {})
        if case_slice.value != MISSING_VALUE:
            return cases_by_value.get(case_slice.value, [])
        present_ids = {case.id for cases in cases_by_value.values() for case in cases}
        return [case for case in self.cases if case.id not in present_ids]

    def find_case_ids(self, case_slice: Slice) -> set[str]:
        return {case.id for case in self.list_cases(case_slice)}


def _bin_numbers(cases_by_value: CasesByValue) -> CasesByValue:
    """Sort the values numerically, and merge them into ranges if there are many."""
    values = sorted(cases_by_value, key=lambda value: (float(value), value))
    if len(values) <= _MAX_UNBINNED_VALUE_COUNT:
        return {value: cases_by_value[value] for value in values}
    bin_size = sum(map(len, cases_by_value.values())) / _BIN_COUNT
    bins: dict[int, list[str]] = {}
    preceding_count = 0
    for value in values:
        # By its midpoint, so that a very frequent value gets a bin of its own.
        case_count = len(cases_by_value[value])
        bins.setdefault(int((preceding_count + case_count / 2) / bin_size), []).append(value)
        preceding_count += case_count
    binned = {}
    for members in bins.values():
        label = f"{members[0]} to {members[-1]}" if len(members) > 1 else members[0]
        # A case with a list of numbers may have several in one range.
        cases_by_id = {case.id: case for value in members for case in cases_by_value[value]}
        binned[label] = list(cases_by_id.values())
    return binned


class Reversal(NamedTuple):
    """A slice on which `rival` beats `pick`, although it is not ahead overall."""

    case_slice: Slice
    rival: str
    pick: str
    wins: int
    # The cases that `rival` lost, or could have lost since a score is unknown.
    losses: int


class ReversalTests(NamedTuple):
    # Those that survive the correction, lowest p-value first.
    reversals: list[Reversal]
    test_count: int


def find_reversals(run_results: RunResults, index: SliceIndex, decision: Decision) -> ReversalTests:
    """Test each rival against each pick on each slice, with a one-sided sign test.

    Holm's correction covers all fields, so the result does not depend on which are displayed.
    Each unknown score counts against the rival, so the result holds however grading ends.
    """
    slices = _list_testable_slices(index)
    models = run_results.run.model_names
    p_values: dict[Reversal, float] = {}
    for pick in decision.picks if slices else ():
        by_case = _observe_cases(run_results, pick)
        rivals = _list_rivals(decision, pick, models=models)
        for case_slice, cases in slices:
            observations = [by_case[case.id] for case in cases]
            if run_results.canonical_case_ids or run_results.hidden_cases:
                observations = [
                    average_duplicate_cases([by_case[case.id] for case in duplicates])
                    for duplicates in group_by_rank(cases)
                ]
            columns = group_by_model(observations, models=models)
            for rival in rivals:
                wins, losses, p_value = _test_lead(columns[rival], columns[pick])
                p_values[Reversal(case_slice, rival, pick, wins, losses)] = p_value
    return ReversalTests(find_holm_rejections(p_values, alpha=1 / INVERSE_ALPHA), len(p_values))


def _list_testable_slices(index: SliceIndex) -> list[tuple[Slice, list[CaseSummary]]]:
    """Select by size alone. A selection by outcome would invalidate the correction."""
    return [
        (case_slice, cases)
        for case_slice, cases in index.iter_slices()
        if _MIN_TESTED_CASE_COUNT <= len(cases) < len(index.cases)
        and len({case.context_id for case in cases}) >= _MIN_TESTED_CASE_COUNT
    ]


def _list_rivals(decision: Decision, pick: str, *, models: Sequence[str]) -> list[str]:
    """List the other models that are not known to lead `pick` overall or to violate a rule."""
    scores = compute_model_bounds(decision.observations, models=models)
    excluded = {pick, *decision.rule_violating_models}
    return [
        model
        for model in models
        if model not in excluded and scores[model].low < scores[pick].high + SCORE_TOLERANCE
    ]


def _observe_cases(run_results: RunResults, pick: str) -> dict[str, Observation]:
    """Return the observation of each case, in which a truncated reply of `pick` is unknown."""
    run = run_results.run
    others = [model for model in run.model_names if model != pick]
    scored = rescore_truncated_rivals(run_results, others) or run_results.scored
    hidden = build_hidden_observation(run)
    by_case = {case.id: build_observation(run, case, scored[case.id]) for case in run_results.cases}
    return by_case | {case.id: hidden for case in run_results.hidden_cases}


def _test_lead(
    own: Sequence[ObservedScore], other: Sequence[ObservedScore]
) -> tuple[int, int, float]:
    """Return the wins, losses and p-value of `own`, with each unknown score at its worst."""
    pairs = zip(own, other, strict=True)
    leads = [first.bounds.low - second.bounds.high for first, second in pairs]
    wins = sum(lead > SCORE_TOLERANCE for lead in leads)
    losses = sum(lead < -SCORE_TOLERANCE for lead in leads)
    if math.fsum(leads) < SCORE_TOLERANCE:
        # Many small wins can coincide with a lower mean, which is no reversal.
        return wins, losses, 1.0
    return wins, losses, compute_one_sided_p_value(wins=wins, losses=losses)

"""`SuiteDiff`: the fields that differ between two versions of a suite.

`--resume` rejects some of these changes, an edit applies them, and the reports describe them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from tui_eval.domain.case import Case
from tui_eval.domain.suite import Model, Run, RunSource, Suite, SuiteSettings
from tui_eval.domain.text import compute_hash

# The `known_` ids are stored with a run, and no suite sets them.
CASE_FIELDS = (
    *(field.name for field in fields(Case) if not field.name.startswith("known_")),
    "shared_system",
)
_get_case_values = attrgetter(*CASE_FIELDS)

_Value = TypeVar("_Value", Case, Model, SuiteSettings)


class FieldDiff(NamedTuple, Generic[_Value]):
    old: _Value
    new: _Value
    # The names of the attributes that differ.
    changed_fields: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class SuiteDiff:
    settings: FieldDiff[SuiteSettings]
    # The models and the cases that both versions have, changed or not.
    models: Sequence[FieldDiff[Model]]
    # From `diff_runs`, this is an iterator, so that neither run's text is held in memory.
    cases: Iterable[FieldDiff[Case]]
    # Whether the name of the suite, or the order or set of its models or cases, differs.
    has_new_name: bool = False
    has_new_model_list: bool = False
    has_new_case_list: bool = False
    # The model names and the case ids that only one version has.
    unpaired_models: frozenset[str] = frozenset()
    unpaired_cases: frozenset[str] = frozenset()
    # An import has little more than its prompts, so a field that it lacks was not removed.
    has_import: bool = False

    @property
    def is_empty(self) -> bool:
        if self.has_new_name or self.has_new_model_list or self.has_new_case_list:
            return False
        if self.settings.changed_fields or any(model.changed_fields for model in self.models):
            return False
        return not any(case.changed_fields for case in self.cases)


def diff_suites(old: Suite, new: Suite) -> SuiteDiff:
    """Pair the models by name and the cases by id, in the order of `old`."""
    old_models = {model.name: model for model in old.models}
    new_models = {model.name: model for model in new.models}
    old_cases = {case.id: case for case in old.cases}
    new_cases = {case.id: case for case in new.cases}
    return SuiteDiff(
        settings=_diff_fields(old.settings, new.settings),
        models=[
            _diff_fields(model, new_models[name])
            for name, model in old_models.items()
            if name in new_models
        ],
        cases=[_diff_case(case, new_cases[case.id]) for case in old.cases if case.id in new_cases],
        has_new_name=old.name != new.name,
        has_new_model_list=list(old_models) != list(new_models),
        has_new_case_list=list(old_cases) != list(new_cases),
        unpaired_models=frozenset(old_models.keys() ^ new_models.keys()),
        unpaired_cases=frozenset(old_cases.keys() ^ new_cases.keys()),
    )


def diff_runs(
    old: Run,
    new: Run,
    *,
    model_pairs: Iterable[tuple[str, str]],
    case_pairs: Iterable[tuple[Case, Case]] = (),
) -> SuiteDiff:
    """Compare only the settings of two runs, and the given (old, new) pairs."""
    old_models = {model.name: model for model in old.models}
    new_models = {model.name: model for model in new.models}
    return SuiteDiff(
        settings=_diff_fields(old.settings, new.settings),
        models=[
            _diff_fields(old_models[old_name], new_models[new_name])
            for old_name, new_name in model_pairs
        ],
        cases=(_diff_case(old_case, new_case) for old_case, new_case in case_pairs),
        has_import=RunSource.IMPORT in (old.source, new.source),
    )


def _diff_fields(old: _Value, new: _Value) -> FieldDiff[_Value]:
    names = [field.name for field in fields(old)]
    return FieldDiff(old, new, [name for name in names if getattr(old, name) != getattr(new, name)])


def _diff_case(old: Case, new: Case) -> FieldDiff[Case]:
    """Compare the fields as JSON, because `1 == True` in Python."""
    if old is new:
        return FieldDiff(old, new, ())
    old_values = _get_case_values(old)
    new_values = _get_case_values(new)
    # Two stored cases have ids that hash their JSON fields, apart from `params` and `metadata`.
    is_equality_exact = (
        bool(old.known_checks_id)
        and old.known_checks_id == new.known_checks_id
        and old.known_input_id == new.known_input_id
        and repr((old.params, old.metadata)) == repr((new.params, new.metadata))
    )
    if is_equality_exact and old_values == new_values:
        return FieldDiff(old, new, ())
    changed_fields = [
        name
        for name, before, after in zip(CASE_FIELDS, old_values, new_values, strict=True)
        if before is not after
        and not (is_equality_exact and before == after)
        and not _is_same_json(before, after)
    ]
    return FieldDiff(old, new, changed_fields)


def _is_same_json(before: object, after: object) -> bool:
    # A tuple is a rubric, which holds no arbitrary JSON.
    if isinstance(before, str | tuple) or before in ([], {}):
        return before == after
    return compute_hash(before) == compute_hash(after)

"""Describe a `SuiteDiff` of two runs: changes to prompts, rubrics, checks and settings.

A change that many cases or models share is listed once.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tui_eval.analysis.comparison.pairing import Pairing
from tui_eval.analysis.comparison.verdicts import pair_models
from tui_eval.domain.case import Case
from tui_eval.domain.suite import Model, Run, SuiteSettings
from tui_eval.domain.text import Json, fix_surrogates, format_count, join_truncated, to_json
from tui_eval.domain.variants import get_sent_system
from tui_eval.reports.comparison.text_diff import DiffLine, compute_edit_key, diff_lines
from tui_eval.storage import stored_cases
from tui_eval.storage.database import Store
from tui_eval.suite.diff import FieldDiff, SuiteDiff, diff_runs

_MAX_INLINE_LENGTH = 60
_MAX_LISTED_OWNERS = 3
_SYSTEM_LABEL = "system prompt"
_SYSTEM_PLACEHOLDER = re.compile(r"\{[{%][^}]*\bsystem\b")
# These are shown as a diff regardless of their length.
_BLOCK_FIELDS = {
    _SYSTEM_LABEL,
    "checks",
    "question",
    "rubric",
    "reference",
    "variant's system",
    "variant's prompt",
}
# For each field of `Case` that the diff shows: its label, and a getter of the value to show.
_CASE_FIELDS: dict[str, tuple[str, Callable[[Case], Any]]] = {
    "messages": ("question", lambda case: case.prompt),
    "rubric": ("rubric", lambda case: "\n".join(item.label for item in case.rubric) or None),
    "reference": ("reference", lambda case: case.reference or None),
    "group": ("group", lambda case: case.group or None),
    "checks": ("checks", lambda case: case.checks or None),
    "expected": ("expected value", lambda case: case.expected),
    "labels": ("labels", lambda case: case.labels or None),
    "schema": ("schema", lambda case: case.schema),
    "schema_files": ("schema's files", lambda case: case.schema_files or None),
    "tools": ("tools", lambda case: case.tools or None),
    "tool_handlers": ("tools' results", lambda case: case.tool_handlers or None),
    "max_steps": ("max_steps", lambda case: case.max_steps),
    "turns": ("later turns", lambda case: case.turns or None),
    "simulated_user": ("simulated user", lambda case: case.simulated_user or None),
    "metadata": ("metadata", lambda case: case.metadata or None),
    "repair": ("repair", lambda case: case.repair),
}
_IMPORTED_CASE_FIELDS = ("messages", "rubric", "reference")


@dataclass(kw_only=True)
class SuiteChange:
    name: str
    # The values of its first owner. None means unset.
    before: Any
    after: Any
    # "case" or "model", and the names of those that it applies to.
    owner_kind: str = ""
    owners: list[str] = field(default_factory=list)
    applies_to_all: bool = True
    # For a change to some cases: the models that it applies to, unless it applies to all.
    model_names: list[str] = field(default_factory=list)

    @property
    def is_inline(self) -> bool:
        if self.name in _BLOCK_FIELDS:
            return False
        return max(len(to_json(self.before)), len(to_json(self.after))) <= _MAX_INLINE_LENGTH

    @property
    def title(self) -> str:
        """The heading of the change. It includes both values if they are short."""
        title = self.name
        if self.is_inline:
            title += f" {_format_inline(self.before)} → {_format_inline(self.after)}"
        if self.model_names:
            title += f", for {join_truncated(self.model_names, limit=_MAX_LISTED_OWNERS)}"
        if self.applies_to_all and self.owner_kind != "case":
            return title
        names = join_truncated(self.owners, limit=_MAX_LISTED_OWNERS)
        if len(self.owners) == 1:
            return f"{title}, in {names}"
        return f"{title}, in {format_count(len(self.owners), self.owner_kind)}: {names}"

    @cached_property
    def lines(self) -> list[DiffLine]:
        if self.is_inline:
            return []
        return diff_lines(_format_value(self.before), _format_value(self.after))


def _format_inline(value: Any) -> str:
    return "unset" if value is None else to_json(value)


def _format_value(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(to_json, value))
    return fix_surrogates(json.dumps(value, indent=2, ensure_ascii=False))


class _ChangeCollector:
    def __init__(self, owner_kind: str = "") -> None:
        self._owner_kind = owner_kind
        self._owner_count = 0
        self._changes: dict[Hashable, SuiteChange] = {}
        # Cached, since thousands of cases can have the same system prompt.
        self._edit_keys: dict[tuple[str, str], Hashable] = {}

    def add(self, owner: str, *, old: Json, new: Json) -> None:
        self._owner_count += 1
        if old == new:
            return
        for name in old | new:
            before = old.get(name)
            after = new.get(name)
            if before == after:
                continue
            change = SuiteChange(name=name, before=before, after=after, owner_kind=self._owner_kind)
            first = self._changes.setdefault((name, self.get_key(change)), change)
            first.owners.append(owner)

    def add_unchanged(self) -> None:
        self._owner_count += 1

    def get_key(self, change: SuiteChange) -> Hashable:
        texts = (_format_value(change.before), _format_value(change.after))
        if change.is_inline:
            return texts
        if texts not in self._edit_keys:
            self._edit_keys[texts] = compute_edit_key(*texts)
        return self._edit_keys[texts]

    def list_changes(self) -> list[SuiteChange]:
        """Return the changes, those with the most owners first."""
        for change in self._changes.values():
            change.applies_to_all = len(change.owners) == self._owner_count
        return sorted(self._changes.values(), key=lambda change: -len(change.owners))


def load_suite_diff(store: Store, pairing: Pairing, *, old: Run, new: Run) -> SuiteDiff:
    """Return the diff of two stored runs. Its `cases` are read from `store` on iteration."""
    old_cases = _CaseReader(store, old)
    new_cases = _CaseReader(store, new)
    case_pairs = (
        (old_cases.pop_case(old_row.id), new_cases.pop_case(new_row.id))
        for old_row, new_row in pairing.pairs
    )
    return diff_runs(old, new, model_pairs=pair_models(old, new), case_pairs=case_pairs)


class _CaseReader:
    """Streams a run's cases to a caller that reads each once, mostly in their stored order."""

    def __init__(self, store: Store, run: Run) -> None:
        self._unread = stored_cases.iter_cases(store, run.id)
        self._buffered: dict[str, Case] = {}

    def pop_case(self, case_id: str) -> Case:
        while case_id not in self._buffered:
            case = next(self._unread)
            self._buffered[case.id] = case
        return self._buffered.pop(case_id)


class _RequestCollector:
    """Collects the changes to the system prompt and parameters that each model was sent."""

    def __init__(self, diff: SuiteDiff) -> None:
        self._is_import = diff.has_import
        self._columns = [(model, _ChangeCollector("case")) for model in diff.models]

    def collect(self, case: FieldDiff[Case]) -> None:
        for model, collector in self._columns:
            if case.changed_fields or model.changed_fields:
                before = self._get_sent_settings(case.old, model.old)
                after = self._get_sent_settings(case.new, model.new)
                collector.add(case.new.id, old=before, new=after)
            else:
                collector.add_unchanged()

    def _get_sent_settings(self, case: Case, model: Model) -> Json:
        if self._is_import:
            return {_SYSTEM_LABEL: case.shared_system or None}
        return case.params | model.params | {_SYSTEM_LABEL: get_sent_system(case, model) or None}

    def list_changes(self) -> list[SuiteChange]:
        """Return the changes, merging those that several models have in the same cases."""
        merged: dict[Hashable, SuiteChange] = {}
        for model, collector in self._columns:
            for change in collector.list_changes():
                key = (change.name, collector.get_key(change), *change.owners)
                first = merged.setdefault(key, replace(change, model_names=[]))
                first.model_names.append(model.new.name)
        for change in merged.values():
            has_all_models = len(change.model_names) == len(self._columns)
            if change.applies_to_all:
                change.owner_kind = "model"
                change.owners = change.model_names
                change.applies_to_all = has_all_models
            if has_all_models or change.owner_kind == "model":
                change.model_names = []
        return list(merged.values())


def list_all_changes(diff: SuiteDiff) -> list[SuiteChange]:
    request_changes, content_changes = _collect_case_changes(diff)
    return [
        *list_model_changes(diff, with_request_settings=diff.has_import),
        *request_changes,
        *_list_setting_changes(diff),
        *content_changes,
    ]


def list_suite_changes(diff: SuiteDiff) -> list[SuiteChange]:
    """Return the changes that `list_model_changes` omits."""
    request_changes, content_changes = _collect_case_changes(diff)
    listed = [(change.name, change.before, change.after) for change in list_model_changes(diff)]
    unlisted = [
        change
        for change in request_changes
        if (change.name, change.before, change.after) not in listed
    ]
    return _list_setting_changes(diff) + unlisted + content_changes


def _collect_case_changes(diff: SuiteDiff) -> tuple[list[SuiteChange], list[SuiteChange]]:
    """Return the changes to the requests' settings, and those to the cases themselves."""
    field_names = _IMPORTED_CASE_FIELDS if diff.has_import else _CASE_FIELDS
    requests = _RequestCollector(diff)
    collector = _ChangeCollector("case")
    for case in diff.cases:
        requests.collect(case)
        if not case.changed_fields:
            collector.add_unchanged()
            continue
        getters = [_CASE_FIELDS[name] for name in field_names if name in case.changed_fields]
        before = {label: get_value(case.old) for label, get_value in getters}
        after = {label: get_value(case.new) for label, get_value in getters}
        collector.add(case.new.id, old=before, new=after)
    return requests.list_changes(), collector.list_changes()


def list_model_changes(
    diff: SuiteDiff, *, with_default_system: bool = False, with_request_settings: bool = True
) -> list[SuiteChange]:
    """Return the changes to the models' settings.

    The flags add the system prompts and parameters, for a caller that cannot read the cases.
    """
    collector = _ChangeCollector("model")
    for old, new, _ in diff.models:
        before = _get_model_settings(old)
        after = _get_model_settings(new)
        if with_request_settings:
            # If a model gains or loses its own system prompt, the other side is the default.
            with_default = with_default_system or bool(old.system or new.system)
            before |= _get_request_settings(diff.settings.old, old, with_default=with_default)
            after |= _get_request_settings(diff.settings.new, new, with_default=with_default)
        # Replies imported from another tool have no settings.
        if before and after:
            collector.add(new.name, old=before, new=after)
    return collector.list_changes()


def _list_setting_changes(diff: SuiteDiff) -> list[SuiteChange]:
    old, new, _ = diff.settings
    collector = _ChangeCollector()
    collector.add("suite", old=_get_suite_settings(old), new=_get_suite_settings(new))
    return collector.list_changes()


def _get_model_settings(model: Model) -> Json:
    settings = {
        "model id": model.model,
        "host": model.host,
        "api": model.api or ("chat" if model.host and not model.body else None),
        "command": model.command or None,
        "python": model.python,
        f"{model.application_kind}'s files": model.scripts_id,
        "url": model.base_url if model.body else None,
        "body": model.body or None,
        "output": model.output,
        "response": model.response or None,
        "headers": model.headers or None,
        "variant's system": model.variant_templates.get("system"),
        "variant's prompt": model.variant_templates.get("prompt"),
    }
    return _remove_unset(settings)


def _get_request_settings(settings: SuiteSettings, model: Model, *, with_default: bool) -> Json:
    defaults = settings.defaults
    system = model.system or (defaults.get("system") if with_default else "")
    template = model.variant_templates.get("system")
    if template is not None and not _SYSTEM_PLACEHOLDER.search(template):
        system = ""
    return _remove_unset({_SYSTEM_LABEL: system, **defaults.get("params", {}), **model.params})


def _remove_unset(settings: Json) -> Json:
    return {name: value for name, value in settings.items() if value not in (None, "")}


def _get_suite_settings(settings: SuiteSettings) -> Json:
    gate = settings.gate
    return {
        "repeats": settings.repeats,
        "scale": settings.scale,
        "margin": settings.margin,
        "gate's improved": gate.improved,
        "gate's drift": gate.drift,
        "gate's regression": gate.regression,
        "gate's sign test": gate.uses_sign_test,
        "gate's min_score": gate.min_score or None,
        "gate's must_pass": gate.must_pass or None,
        "gate's judge": gate.judge or None,
    }


def summarize_changes(
    changes: Iterable[SuiteChange], *, old: Run, new: Run, pairing: Pairing
) -> str:
    """Return a short summary, such as "system prompt, 1 case dropped"."""
    parts = list(dict.fromkeys(change.name for change in changes))
    if set(old.model_names) != set(new.model_names):
        parts.append("models")
    if old.options.cases != new.options.cases:
        parts.append("--case")
    else:
        if pairing.added:
            parts.append(f"{format_count(len(pairing.added), 'case')} added")
        if pairing.removed:
            parts.append(f"{format_count(len(pairing.removed), 'case')} dropped")
    return ", ".join(parts)

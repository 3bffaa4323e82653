"""Collect each case's metadata from the 'metadata' column and the columns that no field reads.

Metadata belongs to a case, and a blind grader can see it. So a name is removed from every case if
it describes replies, or if it could identify a model.
"""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import StrEnum

from tui_eval.domain.suite import Suite
from tui_eval.domain.text import Json, from_json, join_truncated, to_json, to_string
from tui_eval.formats.conversations import parse_json_in_cell
from tui_eval.importers.builder.replies import ReplyIndex
from tui_eval.importers.flags import KNOWN_COLUMNS
from tui_eval.importers.rows.fields import Fields

# These limit the columns that become metadata by default, and not the 'metadata' column.
MAX_COLUMN_COUNT = 20
MAX_VALUE_LENGTH = 200

# A shorter model name, such as "A", is also a common word, so it must equal the whole value.
_MIN_SUBSTRING_LENGTH = 3
_FIELD_NAMES = frozenset(KNOWN_COLUMNS)
_GRADE_HEADING = re.compile(r"score|rating|correct|pass(ed)?$")


class Exclusion(StrEnum):
    """Why a name is not kept."""

    VARIES = "the value differs between the rows of one case"
    NAMES_MODEL = "a value names a model, so it could reveal one to a grader"
    COPIES_REPLY = "the value is usually one of the case's replies, so it could bias a grader"
    IDENTIFIES_MODEL = "too few values occur with every model, so it could reveal one to a grader"
    TOO_LONG = f"a value has over {MAX_VALUE_LENGTH} characters"
    TOO_MANY = f"the limit is {MAX_COLUMN_COUNT} columns"
    IN_SUITE = "the suite has other metadata of that name"


class MetadataIndex:
    def __init__(self, *, suite: Suite | None, reads_other_columns: bool) -> None:
        # The columns that no field reads and that are kept so far, in order of appearance.
        self.columns: dict[str, None] = {}
        self.exclusions: dict[str, Exclusion] = {}
        self._reads_other_columns = reads_other_columns
        self._suite_names = (
            {name for case in suite.cases for name in case.metadata} if suite else ()
        )
        self._seen_columns = set(_FIELD_NAMES)
        # An export has the metadata of cases, whichever models answered them.
        self._exported_names: set[str] = set()
        self._names: set[str] = set()
        self._case_count = 0
        # That of each case's first row, if it has any. JSON is more compact than a dict.
        self._json_by_case_id: dict[str, str] = {}
        self._previous_row: tuple[str, Json] | None = None
        # By name and then by case id, the models whose output equals the value.
        self._copied_models = defaultdict[str, dict[str, tuple[str, ...]]](dict)

    def read_row(self, fields: Fields) -> Json:
        """Return the row's metadata, without the names that are excluded so far."""
        values = fields.values
        if self._reads_other_columns and not self._seen_columns.issuperset(values):
            self._add_columns(name for name in values if name not in self._seen_columns)
        metadata = self._read_columns(values) if self.columns else {}
        if values.get("metadata") and fields.has_value("metadata"):
            explicit = _parse_metadata(values["metadata"])
            if values.get("input_id"):
                self._exported_names.update(explicit)
            for name, value in explicit.items():
                if name not in self.exclusions and name not in self._suite_names:
                    metadata[name] = value
        return metadata

    def _read_columns(self, values: Json) -> Json:
        metadata = {}
        for name in list(self.columns):
            value = values.get(name)
            text = value if type(value) is str else _format_value(value)
            if len(text) > MAX_VALUE_LENGTH:
                self._exclude(name, Exclusion.TOO_LONG)
            elif text:
                metadata[name] = value
        return metadata

    def _add_columns(self, names: Iterable[str]) -> None:
        for name in names:
            self._seen_columns.add(name)
            if name in self.exclusions:
                continue
            if name in self._suite_names:
                self.exclusions[name] = Exclusion.IN_SUITE
            elif len(self.columns) == MAX_COLUMN_COUNT:
                self.exclusions[name] = Exclusion.TOO_MANY
            else:
                self.columns[name] = None

    def _exclude(self, name: str, reason: Exclusion) -> None:
        self.exclusions.setdefault(name, reason)
        self.columns.pop(name, None)

    def add_row(self, metadata: Json, *, case_id: str, is_first_row: bool) -> None:
        """Record the result of `read_row`, and exclude the names that differ within the case."""
        # The rows of a case are usually adjacent, and comparing is faster than serializing.
        if (case_id, metadata) == self._previous_row:
            return
        self._previous_row = case_id, metadata
        text = to_json(metadata) if metadata else "{}"
        if is_first_row:
            self._case_count += 1
            if metadata:
                self._json_by_case_id[case_id] = text
                self._names.update(metadata)
        elif text != (first_text := self._json_by_case_id.get(case_id, "{}")):
            first = from_json(first_text)
            for name in first | metadata:
                if _format_value(first.get(name)) != _format_value(metadata.get(name)):
                    self._exclude(name, Exclusion.VARIES)

    def add_output(self, output: str, metadata: Json, *, case_id: str, model: str) -> None:
        """Record the names in `metadata` whose value equals `output`."""
        output = output.strip()
        for name, value in metadata.items():
            if type(value) is str and value.strip() == output:
                by_case_id = self._copied_models[name]
                by_case_id[case_id] = (*by_case_id.get(case_id, ()), model)

    def finish(self, replies: ReplyIndex) -> Collection[str]:
        """Return the names that were staged with a case and must be removed."""
        names = self._names - self._exported_names - self.exclusions.keys()
        if names and len(replies.case_counts) > 1:
            case_ids = {name: defaultdict[str, list[str]](list) for name in sorted(names)}
            for case_id, text in self._json_by_case_id.items():
                for name, value in from_json(text).items():
                    if name in names:
                        case_ids[name][to_string(value)].append(case_id)
            for name, case_ids_by_value in case_ids.items():
                if reason := self._find_exclusion(name, case_ids_by_value, replies):
                    self._exclude(name, reason)
        self._json_by_case_id.clear()
        self._copied_models.clear()
        return self._names.intersection(self.exclusions)

    def _find_exclusion(
        self, name: str, case_ids_by_value: Mapping[str, list[str]], replies: ReplyIndex
    ) -> Exclusion | None:
        if any(map(_compile_model_pattern(replies.case_counts).search, case_ids_by_value)):
            return Exclusion.NAMES_MODEL
        # A value that equals every model's reply, such as a label, distinguishes none of them.
        copy_count = sum(
            len(set(models)) < len(replies.list_models(case_id))
            for case_id, models in self._copied_models[name].items()
        )
        if 2 * copy_count > sum(map(len, case_ids_by_value.values())):
            return Exclusion.COPIES_REPLY
        if _depends_on_model(case_ids_by_value.values(), replies, case_count=self._case_count):
            return Exclusion.IDENTIFIES_MODEL
        return None

    def iter_notices(self) -> Iterator[str]:
        if kept := [name for name in self.columns if name in self._names]:
            yield f"Kept as metadata: {join_truncated(kept)}."
        if name := next(filter(_GRADE_HEADING.search, [*kept, *self.exclusions]), None):
            yield f"If {name} is a grade, add --map {shlex.quote(f'grade={name}')}"
        for reason in Exclusion:
            if names := [name for name, other in self.exclusions.items() if other is reason]:
                yield f"Warning: left out {join_truncated(names)}: {reason}."


def _compile_model_pattern(models: Iterable[str]) -> re.Pattern[str]:
    """Match any of `models`, with or without its provider prefix, unless inside a longer word."""
    names = {model.rpartition("/")[2] or model for model in models}
    patterns = [
        rf"(?<![^\W_]){re.escape(name)}(?![^\W\d_])"
        if len(name) >= _MIN_SUBSTRING_LENGTH
        else rf"^\s*{re.escape(name)}\s*$"
        for name in names
    ]
    return re.compile("|".join(patterns), re.IGNORECASE)


def _depends_on_model(
    case_ids_per_value: Iterable[list[str]], replies: ReplyIndex, *, case_count: int
) -> bool:
    """Return whether values that every model has are no more numerous than revealing ones.

    A revealing value has several cases, and at most half of the models answered any of them.
    """
    model_count = len(replies.case_counts)
    # No value can reveal that one of these answered, since they answered every case.
    complete_models = {model for model, count in replies.case_counts.items() if count == case_count}
    if len(complete_models) == model_count:
        return False
    shared_count = revealing_count = 0
    for case_ids in case_ids_per_value:
        models: set[str] = set()
        for case_id in case_ids:
            models.update(replies.list_models(case_id))
            if len(models) == model_count:
                shared_count += 1
                break
        if len(case_ids) > 1 and 2 * len(models) <= model_count and models != complete_models:
            revealing_count += 1
    return shared_count <= revealing_count


def _format_value(value: object) -> str:
    """Return the same string for a JSON value and for its cell in a CSV file."""
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else ""
    return "" if value is None else to_string(value)


def _parse_metadata(value: object) -> Json:
    """Parse a 'metadata' cell. Anything but an object is one value of that name."""
    parsed = value
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError):
            parsed = parse_json_in_cell(value)
    return parsed if isinstance(parsed, dict) else {"metadata": value}

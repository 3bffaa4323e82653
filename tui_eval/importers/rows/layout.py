"""Decide which column of a table of replies holds each field, or show how to choose."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, join_truncated
from tui_eval.formats.columns import FileRow, get_column_name, get_template_name
from tui_eval.formats.expressions import parse_container
from tui_eval.importers.columns.headings import (
    CASE_COLUMNS,
    ID_COLUMNS,
    MODEL_COLUMNS,
    OUTPUT_COLUMNS,
    PROMPT_COLUMNS,
    USUAL_HEADINGS,
    has_heading,
    iter_usual_columns,
)
from tui_eval.importers.columns.hints import format_mapping_hint, list_row_fields
from tui_eval.importers.columns.mapper import ColumnMapper
from tui_eval.importers.flags import KNOWN_COLUMNS, ImportFlags
from tui_eval.importers.rows.fields import Fields, normalize_scalar, quote_text
from tui_eval.importers.rows.objects import list_messages

# Each field that has a default, with the fields that make it unnecessary. Earlier ones take a
# column first. 'group' has none, since a column such as 'category' may describe the reply.
_ALTERNATIVES_BY_FIELD = {
    "output": ("transcript",),
    "model": (),
    "id": ID_COLUMNS,
    "messages": PROMPT_COLUMNS,
    "prompt": PROMPT_COLUMNS,
    "reference": (),
    "context": (),
    "grade": (),
    "verdicts": (),
    "metadata": (),
}
_FIELDS_OF_ONE_REPLY = ("output", "model", "grade", "verdicts")
# The fallback headings of these often mean something else in a file of replies.
_PRIMARY_ONLY_FIELDS = ("id", "reference")
_MAX_MODEL_COUNT = 20


class Layout:
    """The columns of one file. Call `add_row` with its first rows, and then `resolve`."""

    def __init__(self, path: Path, flags: ImportFlags, *, allow_positional_ids: bool) -> None:
        self.mapper = ColumnMapper(flags.headings)
        # The file's own spelling of each column name.
        self.headings: dict[str, str] = {}
        # The heading of each field that was found by its usual headings.
        self.inferred: dict[str, str] = {}
        # Columns that have the name of a field, but hold something else.
        self.unread_columns: list[str] = []
        self.notices: list[str] = []
        self._path = path
        self._flags = flags
        self._allow_positional_ids = allow_positional_ids
        self._filled_columns: set[str] = set()
        self._has_foreign_input = False

    @property
    def fields(self) -> set[str]:
        return self.mapper.list_fields(self.headings)

    def list_used_columns(self) -> list[str]:
        """Return the columns that --wide names, and those that a field reads by another name."""
        return [*self.mapper.list_source_columns(), *map(get_column_name, self._flags.wide)]

    def add_row(self, row: FileRow) -> None:
        for heading in filter(str.strip, row.headings):
            self.headings[get_column_name(heading)] = heading.strip()
        self._filled_columns.update(
            name for name, value in row.values.items() if value not in (None, "", [])
        )
        if row.values.get("input") and "input_id" not in row.values:
            value = parse_container(row.values["input"])
            self._has_foreign_input |= not (isinstance(value, dict) and "expected" in value)

    @property
    def is_complete(self) -> bool:
        """Whether the file has each required field under its own name or through a flag."""
        if self._list_unknown_headings() or self._list_missing_fields():
            return False
        has_model = "model" in self.fields or self._flags.wide or self._flags.by_file
        return bool(has_model) and not (self._has_foreign_input and "input" in self.fields)

    def resolve(self, first_row: FileRow) -> None:
        """Map the remaining fields by their usual headings, unless the file is complete.

        The hashes of a complete file's cases and replies must not depend on the table of headings.
        """
        if unknown_headings := self._list_unknown_headings():
            raise self._create_unknown_heading_error(unknown_headings, first_row)
        is_complete = self.is_complete
        candidates = self._find_candidates(first_row)
        if is_complete:
            self._add_unused_heading_notice(candidates)
            return
        for field, columns in list(candidates.items()):
            if len(columns) == 1:
                [column] = candidates.pop(field)
                self.mapper.columns[field] = column
                self.inferred[field] = self.headings[column]
        self.mapper.headings = {**self.mapper.headings, **self.inferred}
        if candidates:
            raise self._create_ambiguity_error(candidates, first_row)
        if missing_fields := self._list_missing_fields():
            raise self._create_missing_field_error(missing_fields, first_row)
        if "input_id" not in self.headings:
            # Only an export's 'order' is known to be a random order for grading.
            names = ["order", "input"] if self._has_foreign_input else ["order"]
            self.unread_columns = [name for name in names if name not in self.mapper.headings]
        if self.inferred:
            pairs = [
                f"{quote_text(heading)} as {field}" for field, heading in self.inferred.items()
            ]
            self.notices.append(f"{self._path}: read {', '.join(pairs)}.")

    def _list_unknown_headings(self) -> list[str]:
        """Return the values of --map and --wide that match no column."""
        unknown = [name for name in self._flags.wide if get_column_name(name) not in self.headings]
        return self.mapper.resolve_columns(self.headings) + unknown

    def _list_missing_fields(self) -> list[str]:
        fields = self.fields
        requirements: list[tuple[str, ...]] = []
        if not (self._flags.wide and self._allow_positional_ids):
            requirements.append(("prompt", *CASE_COLUMNS))
        # With a status, every call may have failed.
        if not (self._flags.wide or {"status", "model"} <= fields):
            requirements.append(OUTPUT_COLUMNS)
        return [names[0] for names in requirements if fields.isdisjoint(names)]

    def _find_candidates(self, first_row: FileRow) -> dict[str, list[str]]:
        """Return the other columns whose headings are usual for each field that has no source."""
        used_columns = set(self.list_used_columns())
        fields = self.fields
        candidates = {}
        for field, alternatives in _ALTERNATIVES_BY_FIELD.items():
            has_input = field == "prompt" and self._has_foreign_input
            if field in self._flags.headings or (
                self._flags.wide and field in _FIELDS_OF_ONE_REPLY
            ):
                continue
            if not fields.isdisjoint(alternatives) and not (has_input and "messages" not in fields):
                continue
            columns = self._list_usual_columns(field, excluded=used_columns)
            is_native = field in columns and not (has_input and "input" in columns)
            # The file's own 'context' may be the ideal one, with the retrieved one beside it.
            if (
                columns
                and not is_native
                and (field not in fields or field in ("prompt", "context"))
            ):
                candidates[field] = columns
                used_columns.update(columns)
                fields.add(field)
        match candidates.get("prompt"):
            case [column] if list_messages(first_row.values.get(column)):
                # The conversation may end with the reply.
                candidates["messages"] = candidates.pop("prompt")
        if "verdicts" in candidates and "success" in fields and "status" not in fields:
            # Without verdicts, 'success' may only say that the call did not fail.
            candidates["status"] = ["success"]
        return candidates

    def _list_usual_columns(self, field: str, *, excluded: Collection[str]) -> list[str]:
        own_names = (field, "input") if field == "prompt" and self._has_foreign_input else (field,)
        available = [
            name
            for name in self.headings
            if name in self._filled_columns and name not in excluded
            if name in own_names or name not in KNOWN_COLUMNS
        ]
        if field in _PRIMARY_ONLY_FIELDS:
            return [name for name in available if has_heading(name, USUAL_HEADINGS[field].primary)]
        return next(iter_usual_columns(field, available), [])

    # Messages

    def _format_command(self, sources: Mapping[str, str], *, wide: Sequence[str] = ()) -> str:
        """Include the inferred fields, since a command that completes the file infers none."""
        headings = {**self.mapper.headings, **sources}
        if wide:
            headings = {name: text for name, text in headings.items() if name != "model"}
        flags = replace(self._flags, headings=headings, wide=(*self._flags.wide, *wide))
        return flags.format_command()

    def _add_unused_heading_notice(self, candidates: Mapping[str, list[str]]) -> None:
        sources = {
            field: self.headings[candidates[field][0]]
            for field in ("messages", "prompt", "reference", "context")
            if field in candidates
        }
        if sources and "input_id" not in self.headings:
            self.notices.append(
                f"To read {join_truncated(list(map(quote_text, sources.values())))} as "
                f"{join_truncated(list(sources))}: {self._format_command(sources)}"
            )

    def _create_ambiguity_error(
        self, candidates: Mapping[str, list[str]], row: FileRow
    ) -> InputError:
        choices = {
            field: [self.headings[column] for column in columns]
            for field, columns in candidates.items()
        }
        sources = {field: headings[0] for field, headings in choices.items()}
        if "output" not in self.fields | candidates.keys() and not self._flags.wide:
            used_columns = [*self.list_used_columns(), *chain(*candidates.values())]
            sources |= _guess_sources(["output"], self._list_texts(row, excluded=used_columns))
        commands = {"To read the first of them": self._format_command(sources)}
        if "prompt" in choices:
            names = map(get_template_name, candidates["prompt"])
            template = " ".join(f"{{{{ {name} }}}}" for name in names)
            commands["If the prompt is all of them"] = self._format_command(
                sources | {"prompt": template}
            )
        if "output" in choices:
            for heading in choices["output"][1:]:
                commands[f"If the output is {quote_text(heading)}"] = self._format_command(
                    sources | {"output": heading}
                )
            del sources["output"]
            commands["If each model has a column"] = self._format_command(
                sources, wide=choices["output"]
            )
        listed = "; ".join(
            f"{field} could be {' or '.join(map(quote_text, headings))}"
            for field, headings in choices.items()
        )
        return InputError(f"{self._path}: {listed}. {format_mapping_hint(row, commands)}")

    def _list_texts(self, row: FileRow, *, excluded: Collection[str]) -> dict[str, str]:
        """Return the texts in `row` by their --map source, except for fields and numbers."""
        values = {
            name: value
            for name, value in row.values.items()
            if name not in excluded and (name not in KNOWN_COLUMNS or name == "input")
        }
        return {
            source: value
            for source, value in list_row_fields(row._replace(values=values)).items()
            if isinstance(value, str) and value.strip() and isinstance(normalize_scalar(value), str)
        }

    def _create_missing_field_error(self, missing_fields: list[str], row: FileRow) -> InputError:
        texts = self._list_texts(row, excluded=self.list_used_columns())
        sources = _guess_sources(missing_fields, texts)
        commands = {}
        if len(sources) == len(missing_fields):
            commands["Name the right fields, for example"] = self._format_command(sources)
            if sources.pop("output", None) and "model" not in self.fields:
                wide = [name for name in texts if name in self.headings.values()]
                wide = [name for name in wide if name not in sources.values()]
                if len(wide) > 1:
                    commands["If each model has a column"] = self._format_command(
                        sources, wide=wide
                    )
        names = " or ".join(map(quote_text, missing_fields))
        return InputError(
            f"{self._path} has no column {names}. {format_mapping_hint(row, commands)}"
        )

    def _create_unknown_heading_error(self, unknown: list[str], row: FileRow) -> InputError:
        known = [*self.headings.values(), *list_row_fields(row)]
        closest = {name: get_close_matches(name, known, n=1, cutoff=0.75) for name in unknown}
        used_columns = self.list_used_columns()
        commands = {}
        if all(
            match and get_column_name(match[0]) not in used_columns for match in closest.values()
        ):
            flags = self._flags
            commands["Did you mean"] = replace(
                flags,
                headings={
                    name: closest.get(text, [text])[0] for name, text in flags.headings.items()
                },
                wide=tuple(closest.get(text, [text])[0] for text in flags.wide),
            ).format_command()
        names = " or ".join(map(quote_text, unknown))
        return InputError(
            f"{self._path} has no column {names}. {format_mapping_hint(row, commands)}"
        )


def _guess_sources(fields: Collection[str], texts: Mapping[str, str]) -> dict[str, str]:
    """For an example command, take the first text as the prompt, and the longest as the output."""
    remaining = list(texts)
    sources = {}
    if "prompt" in fields and remaining:
        sources["prompt"] = remaining.pop(0)
    if "output" in fields and remaining:
        sources["output"] = max(remaining, key=lambda source: len(texts[source]))
    return sources


def count_expected_columns(names: Collection[str]) -> int:
    """Count which of a case, a model and an output `names` has. A field's own name counts twice."""
    native = (CASE_COLUMNS, MODEL_COLUMNS, OUTPUT_COLUMNS)
    native_count = sum(any(name in names for name in columns) for columns in native)
    usual = (
        next(iter_usual_columns(field, names), None) for field in ("prompt", "model", "output")
    )
    return native_count + sum(map(bool, usual))


class ModelColumnDetector:
    """Finds an unread column that may name the models, in a file that is read as one model's."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._values_by_column: dict[str, set[str]] = {name: set() for name in columns}
        self._row_counts = Counter[int]()

    def add_row(self, values: Json) -> None:
        if not self._values_by_column:
            return
        fields = Fields(values)
        self._row_counts[hash(fields.get_text("prompt") or fields.get_case_id())] += 1
        for name, distinct_values in list(self._values_by_column.items()):
            distinct_values.add(fields.get_text(name))
            if len(distinct_values) > _MAX_MODEL_COUNT:
                del self._values_by_column[name]

    def validate(self, row: FileRow, *, path: Path, flags: ImportFlags) -> None:
        """Reject a column with as many values as a case has rows, if most cases have several."""
        counts = self._row_counts.values()
        if 2 * sum(count > 1 for count in counts) <= len(counts):
            return
        for name, values in self._values_by_column.items():
            if 1 < len(values) <= max(counts) and "" not in values:
                mapped = replace(flags, headings={**flags.headings, "model": name})
                commands = {
                    f"If {quote_text(name)} names the model": mapped.format_command(),
                    "If they are repeats of one model": replace(
                        flags, by_file=True
                    ).format_command(),
                }
                raise InputError(
                    f"{path} has several rows for each case, and no column 'model'. "
                    f"{format_mapping_hint(row, commands)}"
                )

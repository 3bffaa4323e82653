"""The column mapper: which column of a file holds each field."""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.text import Json
from tui_eval.formats.columns import (
    ExpectedColumnCounter,
    FileRow,
    get_column_name,
    get_template_name,
)
from tui_eval.formats.expressions import list_expression_keys, search_row
from tui_eval.formats.rows import DELIMITED_SUFFIXES
from tui_eval.formats.workbooks.sheets import AmbiguousSheetError
from tui_eval.suite.datasets.documents import AmbiguousRowsError, read_source_rows


def parse_map_options(entries: Iterable[str], *, fields: Collection[str]) -> dict[str, str]:
    """Parse each `--map NAME=EXPRESSION` into a source by field. NAME must be one of `fields`."""
    headings = {}
    for entry in entries:
        name, equals_sign, heading = entry.partition("=")
        field = get_column_name(name)
        if not equals_sign:
            raise InputError(f"--map {entry}: expected NAME=HEADING, such as prompt=Question.")
        if field not in fields:
            hint = format_suggestion(field, fields)
            if get_column_name(heading) in fields:
                hint = f"The field comes first: --map '{heading}={name}'"
            raise InputError(f"--map {entry}: there is no field '{name}'. {hint}")
        if field in headings:
            raise InputError(f"--map gives '{name}' twice.")
        headings[field] = heading.strip()
    return headings


class ComputedSource(NamedTuple):
    """A JMESPath expression or a template."""

    text: str
    is_template: bool
    # The columns that it reads.
    columns: list[str]
    evaluate: Callable[[Json], Any]


def _compile_source(text: str) -> ComputedSource | None:
    """Return None if `text` can only be a heading."""
    if "{{" in text or "{%" in text:
        from tui_eval.suite.templates.rendering import compile_row_template

        columns, render = compile_row_template(text)
        return ComputedSource(text, is_template=True, columns=columns, evaluate=render)
    if text.isidentifier():
        return None
    with suppress(InputError):
        if columns := [get_column_name(key) for key in list_expression_keys(text)]:
            return ComputedSource(
                text,
                is_template=False,
                columns=columns,
                evaluate=lambda values: search_row(text, values),
            )
    return None


class ColumnMapper:
    """The source of each field: a heading, a JMESPath expression or a template.

    Each source is in either `columns` or `computed`. Call `resolve_columns` before `map_row`,
    because a source such as `a.b` is a heading if the file has it, and otherwise an expression.
    """

    def __init__(self, headings: Mapping[str, str]) -> None:
        # By field, from --map. An empty heading means that the field has no source.
        self.headings = headings
        self.columns: dict[str, str] = {}
        self.computed: dict[str, ComputedSource] = {}
        for field, text in headings.items():
            if text:
                self.set_source(field, text)

    def set_source(self, field: str, text: str) -> None:
        try:
            source = _compile_source(text)
        except InputError as error:
            raise InputError(f"--map {field}: {error}") from None
        self.columns.pop(field, None)
        self.computed.pop(field, None)
        if source:
            self.computed[field] = source
        else:
            self.columns[field] = get_column_name(text)

    def list_source_columns(self) -> list[str]:
        """Return the columns that the sources read."""
        computed = [column for source in self.computed.values() for column in source.columns]
        return [*self.columns.values(), *computed]

    def read_rows(
        self,
        path: Path,
        count_expected: ExpectedColumnCounter,
        *,
        encoding: str | None,
        sheet: str | None,
        rows_expression: str | None = None,
        required_columns: Collection[str] = (),
        max_bytes: int | None = None,
    ) -> Iterator[FileRow]:
        """Yield the unmapped rows under the header with the most mapped and expected columns.

        A sheet that has all of `required_columns` is preferred to one that does not.
        """
        names = [*self.list_source_columns(), *self.headings.values(), *required_columns]
        mapped_names = {get_template_name(get_column_name(name)) for name in names if name}
        is_delimited = path.suffix.lower() in DELIMITED_SUFFIXES

        def score_header(names: Collection[str]) -> int:
            names = [name for name in names if name]
            mapped_count = len(mapped_names.intersection(map(get_template_name, names)))
            # If no heading is known, a header still outranks a title, which is a single cell.
            tie_break = len(names) > 1 and is_delimited
            return 2 * (mapped_count + count_expected(names)) + tie_break

        try:
            yield from read_source_rows(
                path,
                score_header,
                rows_expression=rows_expression,
                max_bytes=max_bytes,
                encoding=encoding,
                sheet=sheet,
                required_columns=required_columns,
            )
        except AmbiguousSheetError as error:
            raise InputError(
                f'{error} Choose one with --sheet NAME, such as --sheet "{error.names[0]}"'
            ) from None
        except AmbiguousRowsError as error:
            example = shlex.quote(error.expressions[0])
            raise InputError(f"{error} Choose one, such as --rows {example}") from None

    def resolve_columns(self, available: Collection[str]) -> list[str]:
        """Match each source to the columns in `available`, and return those with no match.

        A template spells the heading "Your question?" as your_question, so --map may too.
        """
        if not self.computed and all(column in available for column in self.columns.values()):
            return []
        by_template_name = {get_template_name(name): name for name in available}
        missing = []
        for field, source in list(self.computed.items()):
            has_columns = all(
                get_template_name(name) in by_template_name for name in source.columns
            )
            heading = get_column_name(source.text)
            if heading in available:
                del self.computed[field]
                self.columns[field] = heading
            elif not has_columns:
                missing.append(source.text)
        for field, column in self.columns.items():
            if column in available:
                continue
            if match := by_template_name.get(get_template_name(column)):
                self.columns[field] = match
            else:
                missing.append(self.headings.get(field, column))
        return missing

    def list_fields(self, available: Collection[str]) -> set[str]:
        """Return the keys that `map_row` gives for a row with the columns `available`."""
        return {*self._rename_columns(dict.fromkeys(available)), *self.computed}

    def map_row(self, values: Json) -> Json:
        """Return `values` keyed by field. A column that is no field's heading keeps its name.

        An expression that matches nothing gives None.
        """
        mapped = self._rename_columns(values)
        for field, source in self.computed.items():
            mapped[field] = source.evaluate(values)
        return mapped

    def _rename_columns(self, values: Json) -> Json:
        mapped = {}
        for name, value in values.items():
            if name not in self.headings and name not in self.columns.values():
                mapped[name] = value
        for field, column in self.columns.items():
            if column in values:
                mapped[field] = values[column]
        return mapped

    def get_expression(self, field: str) -> str:
        """Return the expression with which a suite's template reads `field` from a row."""
        return get_template_name(self.columns[field])

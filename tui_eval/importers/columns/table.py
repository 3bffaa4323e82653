"""A file's rows as columns, in which each entry of an object is a column too."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import to_json
from tui_eval.formats.columns import FileRow, get_column_name, get_template_name
from tui_eval.formats.expressions import (
    contains_object,
    list_expression_keys,
    parse_container,
    quote_key,
)
from tui_eval.importers.columns.headings import has_heading
from tui_eval.importers.columns.mapper import ComputedSource
from tui_eval.suite.templates.filters import format_value
from tui_eval.suite.templates.rendering import get_whole_expression

# An object with more keys is keyed by data, and not by field names.
_MAX_OBJECT_KEYS = 50
_MAX_DEPTH = 3
# An entry with one of these keys stands for its object, unless another entry has text too.
_TEXT_KEYS = ("text", "content", "stem")
_ANNOTATION_KEYS = ("role", "type", "choices")


@dataclass(frozen=True, kw_only=True)
class Column:
    # As --map selects it, such as input.question.
    name: str
    cells: list[Any]
    # The Jinja expression that reads it, or "" if `name` is a template with text around one.
    expression: str
    # The file's columns that it is read from.
    roots: tuple[str, ...]
    # Its own key, and the headings of any object that it stands for.
    headings: tuple[str, ...] = ()
    # The name of the object that contains it.
    parent: str = ""
    # Its key in `parent`.
    key: str = ""

    @cached_property
    def texts(self) -> list[str]:
        return ["" if cell in ([], {}) else format_value(cell).strip() for cell in self.cells]

    @cached_property
    def values(self) -> list[Any]:
        """The non-empty cells, with any JSON in them parsed."""
        pairs = zip(self.cells, self.texts, strict=True)
        return [parse_container(cell) for cell, text in pairs if text]

    @cached_property
    def has_objects(self) -> bool:
        # A few cells of JSON among cells of text are text too.
        return any(map(contains_object, self.cells)) or (
            bool(self.values) and all(map(contains_object, self.values))
        )

    def has_heading(self, headings: Collection[str]) -> bool:
        return any(has_heading(heading, headings) for heading in self.headings)

    def has_type(self, cell_type: type) -> bool:
        return any(isinstance(cell, cell_type) for cell in self.cells)

    def has_match(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in self.texts)

    @property
    def path(self) -> str:
        """Its name as a JMESPath expression."""
        return self.name if self.parent else quote_key(self.name)

    def contains(self, other: "Column") -> bool:
        return bool(other.parent) and other.name.startswith(f"{self.path}.")

    def get_expression(self, default: str | None = None) -> str:
        """Return `expression`, which gives `default` for a row that lacks the column."""
        if not self.expression:
            raise InputError(f"--map: '{self.name}' must be a single expression for this field.")
        return self.expression if default is None else f"{self.expression} | default({default})"

    def get_template(self, default: str = "''") -> str:
        """Return a template, which has `default` only if a cell is empty."""
        if not self.expression:
            return self.name
        return build_template(self.get_expression(None if all(self.texts) else default))


def build_template(expression: str) -> str:
    return f"{{{{ {expression} }}}}"


def build_columns(rows: list[FileRow]) -> dict[str, Column]:
    """Return the columns by name. An object precedes its entries."""
    columns: dict[str, Column] = {}
    for name in dict.fromkeys(name for row in rows for name in row.values):
        cells = [row.values.get(name) for row in rows]
        expression = get_template_name(name)
        root = Column(
            name=name, cells=cells, expression=expression, roots=(name,), headings=(name,)
        )
        for column in _iter_with_entries(root, depth=0):
            columns.setdefault(column.name, column)
    return columns


def _iter_with_entries(column: Column, *, depth: int) -> Iterator[Column]:
    is_object = depth < _MAX_DEPTH and all(isinstance(value, dict) for value in column.values)
    keys = list(dict.fromkeys(key for value in column.values for key in value)) if is_object else []
    if not 0 < len(keys) <= _MAX_OBJECT_KEYS:
        yield column
        return
    objects: list[Any] = [
        parse_container(cell) if text else {}
        for cell, text in zip(column.cells, column.texts, strict=True)
    ]
    entries = [_build_entry(column, key, objects) for key in keys]
    entries = [entry for entry in entries if entry.values]
    main_entry = _find_main_entry(entries)
    yield replace(column, headings=()) if main_entry else column
    for entry in entries:
        headings = entry.headings
        if entry is main_entry:
            # `answers.text` is not a prompt, although a column named `text` is.
            headings = (*column.headings, *(() if headings[0] in _TEXT_KEYS else headings))
        yield from _iter_with_entries(replace(entry, headings=headings), depth=depth + 1)


def _build_entry(column: Column, key: str, objects: list[Any]) -> Column:
    name = f"{column.path}.{quote_key(key)}"
    if column.has_type(str) or "jmespath(" in column.expression:
        expression = f"{column.get_expression('none')} | jmespath({quote_key(key)!r})"
    elif key.isidentifier() and not key.startswith("_") and not hasattr(dict, key):
        expression = f"{column.expression}.{key}"
    else:
        expression = f"{column.expression}[{key!r}]"
    return Column(
        name=name,
        cells=[value.get(key) for value in objects],
        expression=expression,
        roots=column.roots,
        headings=(get_column_name(key),),
        parent=column.name,
        key=key,
    )


def _find_main_entry(entries: list[Column]) -> Column | None:
    """Return the entry that stands for the whole object."""
    if len(entries) == 1:
        return entries[0]
    match [
        entry for entry in entries if entry.headings[0] not in _ANNOTATION_KEYS and _has_text(entry)
    ]:
        case [entry] if entry.headings[0] in _TEXT_KEYS:
            return entry
    return None


def _has_text(column: Column) -> bool:
    return any('"' in to_json(value) for value in column.values)


def build_computed_column(source: ComputedSource, rows: list[FileRow]) -> Column:
    if source.is_template:
        expression = get_whole_expression(source.text) or ""
        if expression and not expression.isidentifier():
            expression = f"({expression})"
    else:
        entries = [
            f"{key!r}: {get_template_name(get_column_name(key))} | default(none)"
            for key in list_expression_keys(source.text)
        ]
        expression = f"{{{', '.join(entries)}}} | jmespath({source.text!r})"
    cells = []
    for row in rows:
        try:
            cells.append(source.evaluate(row.values))
        except InputError as error:
            raise InputError(f"--map: '{source.text}' fails on line {row.line}: {error}") from None
    return Column(name=source.text, cells=cells, expression=expression, roots=tuple(source.columns))

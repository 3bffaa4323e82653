"""Compile sandboxed Jinja templates to row renderers. Rendered data is never rendered again."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from jinja2 import TemplateError, meta

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.text import Json, format_preview, to_json
from tui_eval.formats.cells import trim_cell
from tui_eval.formats.columns import FileRow, get_column_name, get_template_name
from tui_eval.formats.expressions import contains_object
from tui_eval.formats.workbooks.sheets import UnreadableCell
from tui_eval.suite.datasets.cells import (
    CellText,
    Column,
    UntypedCell,
    normalize_number,
    parse_list,
    reject_ambiguous_list,
)
from tui_eval.suite.datasets.optional_columns import (
    DROPPED,
    ColumnPath,
    EmptyCellError,
    MissingValue,
    find_optional_paths,
    is_blank,
)
from tui_eval.suite.included_files import TemplatedPath
from tui_eval.suite.templates.filters import FILTERS, format_value
from tui_eval.suite.templates.sandbox import LimitedEnvironment, TemplateLimitError

RAW_HINT = "To keep braces as they are, put them between {% raw %} and {% endraw %}."
EMPTY_ROW = FileRow(line=0, values={}, typed=True)
_SINGLE_EXPRESSION = re.compile(
    r"\s*\{\{-?\s*(?P<expression>(?:(?!\{\{|\}\}).)+?)\s*-?\}\}\s*",
    re.DOTALL,
)
_SINGLE_VARIABLE_TEMPLATE = re.compile(r"([^{\r]*)\{\{ *(?P<name>\w+) *\}\}([^{\r]*)")
_TEXT_FILTER_SUFFIX = re.compile(r"\|\s*(?:string|tojson)\b[^|]*$")
_OPTIONAL_COLUMN = re.compile(r"""(\w+)\s*\|\s*default\(\s*(?:''|""|[Nn]one|\[\])\s*\)""")
_COLUMN_IN_BRACES = re.compile(r"\{\{-?\s*(\w+)")
_LIST_CHECK_KINDS = ("contains_any", "contains_all")

_encode_json = json.JSONEncoder(default=list).encode

# A compiled template: takes a row and returns the rendered value.
RowRenderer = Callable[[FileRow], Any]
TextCompiler = Callable[[str], RowRenderer]


def _get_message_formatter(source: str) -> Callable[[Any], str]:
    expression = get_whole_expression(source)
    return partial(_format_whole_message, expression) if expression else format_value


def _format_whole_message(expression: str, value: Any) -> str:
    if contains_object(value):
        has_keys = value and isinstance(value, dict)
        path = f"{expression}[{next(iter(value)) if has_keys else 0!r}]"
        raise InputError(
            f"'{expression}' is {format_preview(to_json(value))}, and not text. Pick a part, such "
            f"as {{{{ {path} }}}}. To send it as JSON, write {{{{ {expression} | json }}}}."
        )
    return format_value(value)


def _format_check_value(value: Any) -> str:
    if isinstance(value, list):
        preview = format_preview(to_json(value))
        raise InputError(
            f"the list {preview} cannot be part of a check's text. "
            "Pick an entry with [0], or add | join(' ') or | tojson."
        )
    return format_value(value)


def _format_pattern_value(value: Any) -> str:
    text = _format_check_value(value)
    if not text.strip():
        raise EmptyCellError("a cell in 'regex' is empty, so the pattern could match any reply.")
    # [123] is a character class, but ["a", "b"] is a list.
    entries = parse_list(text)
    if entries and all(isinstance(entry, str) for entry in entries):
        preview = format_preview(text)
        raise InputError(
            f"'regex' takes one pattern, not the list {preview}. To match any of them, write a|b."
        )
    return text


def _format_path_segment(value: Any) -> str:
    text = format_value(value)
    if not text.strip():
        raise EmptyCellError("a cell in a file:// path is empty.")
    if text.strip().startswith(".") or "/" in text or "\\" in text:
        preview = format_preview(text)
        raise InputError(
            f"'{preview}' cannot be part of a file:// path. "
            "A cell may not have a slash, or start with a dot."
        )
    return text


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def compile_nested(value: Any, compile_text: TextCompiler) -> RowRenderer:
    """Compile each template in `value`. Parts without templates are shared by all rows."""
    if not is_template(to_json(value)):
        return lambda row: value
    if isinstance(value, dict):
        if key := next(filter(is_template, value), None):
            raise InputError(f"the key '{key}' cannot be a template. Only values are rendered.")
        return build_mapping_renderer(
            {key: compile_nested(item, compile_text) for key, item in value.items()}
        )
    if isinstance(value, list):
        renderers = [compile_nested(item, compile_text) for item in value]
        return lambda row: [render(row) for render in renderers]
    return compile_text(value)


def build_mapping_renderer(renderers: dict[str, RowRenderer]) -> RowRenderer:
    """Combine per-key `renderers` into one that returns the mapping."""
    return lambda row: {key: render(row) for key, render in renderers.items()}


class TemplateCompiler:
    """Compiles the templates of one case, with one method per type of field."""

    def __init__(self, *, extra_variables: Collection[str] = ()) -> None:
        """`extra_variables` are not columns. Set their values before each rendering."""
        self.extra_variables: Json = dict.fromkeys(extra_variables)
        self.used_extra_variables: set[str] = set()
        # The variables that the templates use. Each must be a column.
        self.names: set[str] = set()
        # The variables that every row must have, and the paths that a row may omit.
        self.required_names: set[str] = set()
        self.optional_paths: set[ColumnPath] = set()
        self._columns_by_source: dict[str, set[str]] = {}
        self._optional_sources: set[str] = set()
        # The dataset's rows. Add them after compiling and before rendering.
        self.rows: list[FileRow] = []
        self._jinja = LimitedEnvironment(filters=FILTERS, undefined=MissingValue)
        # Columns shadow Jinja globals such as `range` and `namespace`.
        self._jinja_functions = dict(self._jinja.globals)
        self._jinja.globals.clear()

    def compile_optional(self, source: str, compile_text: TextCompiler) -> RowRenderer:
        """Like `compile_text`, but render DROPPED if an empty optional cell leaves no text."""
        render = compile_text(source)
        if source not in self._optional_sources:
            return render
        columns = [get_column_name(name) for name in self._columns_by_source[source]]

        def render_or_drop(row: FileRow) -> Any:
            try:
                value = render(row)
            except EmptyCellError:
                if all(is_blank(row.values.get(column)) for column in columns):
                    return DROPPED
                raise
            # Splitting an empty cell returns [""].
            entries = value if isinstance(value, list) else [value]
            return DROPPED if all(map(is_blank, entries)) else value

        return render_or_drop

    def compile_text(
        self, source: str, *, to_text: Callable[[Any], str] = format_value
    ) -> RowRenderer:
        """Compile a string template. `to_text` is applied to the value of each {{ ... }}."""
        if isinstance(source, TemplatedPath):
            return self._compile_row_file(source)
        read_variables = self._compile_variables(source)
        name_match = _SINGLE_VARIABLE_TEMPLATE.fullmatch(source)
        if name_match and name_match["name"] in self._columns_by_source[source]:
            # Fast path for the most common template: a single variable, rendered without Jinja.
            before, name, after = name_match.groups()
            record_output = self._jinja.budget.record_output
            return lambda row: record_output(before + to_text(_get_column_value(row, name)) + after)
        environment = self._jinja.overlay(finalize=to_text)
        with self._report_compile_errors():
            template = environment.from_string(source)
        return lambda row: environment.render(template, read_variables(row))

    def compile_message_text(self, source: str) -> RowRenderer:
        """Like `compile_text`, but reject an object that would be the whole message."""
        return self.compile_text(source, to_text=_get_message_formatter(source))

    def compile_turns(self, source: str) -> RowRenderer:
        return self.compile_text_or_list(source, to_text=_get_message_formatter(source))

    @contextmanager
    def _report_compile_errors(self) -> Iterator[None]:
        try:
            with self._jinja.limit_compilation():
                yield
        except TemplateError as error:
            raise InputError(f"a template is invalid: {error.message}. {RAW_HINT}") from None
        except TemplateLimitError as error:
            raise InputError(str(error)) from None
        except ValueError as error:
            # Python cannot convert an integer literal with thousands of digits.
            raise InputError(f"a template is invalid: {error}.") from None

    def _compile_row_file(self, path: TemplatedPath) -> RowRenderer:
        """Compile a templated file:// path. The file's content is data and is not rendered."""
        render_path = self.compile_text(str(path), to_text=_format_path_segment)

        def render(row: FileRow) -> Any:
            rendered_path = render_path(row)
            content = path.read(rendered_path)
            for name in _COLUMN_IN_BRACES.findall(format_value(content)):
                if get_column_name(name) in row.values or name in self.extra_variables:
                    raise InputError(
                        f"{rendered_path} has {{{{ {name} }}}}, "
                        "but a file with a templated path is sent "
                        "verbatim. Put the template in the suite, or in a file with a fixed path."
                    )
            return content

        return render

    def compile_pattern(self, source: str) -> RowRenderer:
        return self.compile_text(source, to_text=_format_pattern_value)

    def compile_number(self, source: str) -> RowRenderer:
        """Compile a number string. The column determines whether 1.500 is ambiguous."""
        render_value = self.compile_setting(source)

        def render(row: FileRow) -> str:
            value = render_value(row)
            if isinstance(value, UntypedCell):
                return normalize_number(value.text, value.column)
            return format_value(value)

        return render

    def compile_check_text(self, source: str, *, kind: str) -> RowRenderer:
        """Compile the string or list of strings that a check of `kind` searches for."""
        render_value = self.compile_text_or_list(source, to_text=_format_check_value)
        expression = get_whole_expression(source)
        if expression is None:
            return render_value
        has_text_filter = _TEXT_FILTER_SUFFIX.search(expression)

        def render(row: FileRow) -> Any:
            value = render_value(row)
            if isinstance(value, list):
                return value
            if not has_text_filter:
                reject_ambiguous_list(value, kind=kind, expression=expression)
            elif kind in _LIST_CHECK_KINDS:
                return [value]
            return value

        return render

    def compile_text_or_list(
        self, source: str, *, to_text: Callable[[Any], str] = format_value
    ) -> RowRenderer:
        """Compile a template that renders a list if its entire value is one, else a string."""
        render_text = self.compile_text(source, to_text=to_text)
        render_value = self.compile_setting(source)

        def render(row: FileRow) -> Any:
            value = render_value(row)
            if isinstance(value, UntypedCell):
                value = parse_list(value.text)
            return value if isinstance(value, list) else render_text(row)

        return render

    def compile_expected(self, source: str) -> RowRenderer:
        """Compile an expected value. A bare CSV column stays untyped; derived text is a string."""
        expression = get_whole_expression(source)
        if expression is None:
            return self.compile_text(source)
        is_column = _strip_empty_default(expression).isidentifier()
        return self._compile_value(
            source, expression=expression, leave_untyped=is_column, is_expected=True
        )

    def compile_setting(self, source: str) -> RowRenderer:
        """Compile a parameter or tool value. CSV text stays untyped without a text filter."""
        expression = get_whole_expression(source)
        if expression is None:
            return self.compile_text(source)
        has_text_filter = _TEXT_FILTER_SUFFIX.search(expression)
        return self._compile_value(source, expression=expression, leave_untyped=not has_text_filter)

    def _compile_value(
        self, source: str, *, expression: str, leave_untyped: bool, is_expected: bool = False
    ) -> RowRenderer:
        """Compile a single-expression template, preserving the type of its value."""
        read_variables = self._compile_variables(source)
        with self._report_compile_errors():
            template = self._jinja.from_string(f"{{% set result = {expression} %}}")
        budget = self._jinja.budget
        # Fast path: a bare variable is looked up without evaluating Jinja.
        is_name = expression in self.names
        label = _strip_empty_default(expression)
        column_name = get_column_name(label)
        column = Column(column_name, self.rows)

        def render(row: FileRow) -> Any:
            if is_name:
                value = _get_column_value(row, expression)
            else:
                with budget:
                    result = self._jinja.evaluate(template, read_variables(row))
                    # The JSON round trip converts tuples and iterators, and raises on undefined.
                    value = json.loads(budget.record_output(_encode_json(result)))
                # Keep the original cell, because the round trip loses a number's source text.
                if result is row.values.get(column_name):
                    value = result
            if leave_untyped and not row.typed and isinstance(value, str):
                return UntypedCell(value, label, column, is_expected)
            return value

        return render

    def _compile_variables(self, source: str) -> Callable[[FileRow], Json]:
        """Record the variables of `source`, and return a function that reads them from a row."""
        with self._report_compile_errors():
            parsed = self._jinja.parse(source)
            names = meta.find_undeclared_variables(parsed)
        functions = {
            name: function
            for name, function in self._jinja_functions.items()
            if name in names and re.search(rf"\b{name}\(", source)
        }
        columns = names - functions.keys() - self.extra_variables.keys()
        self.used_extra_variables |= names & self.extra_variables.keys()
        self.names |= columns
        paths = {path for path in find_optional_paths(parsed) if path[0] in columns}
        optional = {path[0] for path in paths}
        self.optional_paths |= paths
        self.required_names |= columns - optional
        self._columns_by_source[source] = columns
        if optional:
            self._optional_sources.add(source)

        def get_variables(row: FileRow) -> Json:
            variables = functions | self.extra_variables
            for name in columns:
                if name in optional and get_column_name(name) not in row.values:
                    continue
                value = _get_column_value(row, name)
                variables[name] = value if row.typed else CellText(value)
            return variables

        return get_variables


def compile_row_template(source: str) -> tuple[list[str], Callable[[Json], Any]]:
    """Return the columns that `source` reads, and a function that renders it for a row's values.

    A template that is a single expression keeps the type of its value.
    """
    templates = TemplateCompiler()
    render = templates.compile_setting(source)

    def render_values(values: Json) -> Any:
        row = rename_columns_for_templates(FileRow(line=0, values=values, typed=True))
        return render_row(render, row)

    return sorted(map(get_column_name, templates.names)), render_values


def rename_columns_for_templates(row: FileRow) -> FileRow:
    """Rename columns to template identifiers. On a collision, the exact name takes precedence."""
    renamed = {}
    for column, value in row.values.items():
        name = get_template_name(column)
        if name == column or name not in row.values:
            renamed[name] = value
    return row._replace(values=renamed)


def render_row(render: RowRenderer, row: FileRow) -> Any:
    try:
        return render(row)
    except InputError:
        raise
    except TemplateLimitError as error:
        raise InputError(str(error)) from None
    except Exception as error:
        # A template can apply any filter to any value, so it can raise any exception.
        raise InputError(f"a template cannot use this row's values: {error}.") from None


def get_whole_expression(source: str) -> str | None:
    """Return the expression if `source` is exactly one {{ ... }}, else None."""
    match = _SINGLE_EXPRESSION.fullmatch(source)
    return match["expression"] if match else None


def _strip_empty_default(expression: str) -> str:
    """Strip an empty `| default`, which only marks the column as optional."""
    match = _OPTIONAL_COLUMN.fullmatch(expression)
    return match[1] if match else expression


def _get_column_value(row: FileRow, name: str) -> Any:
    column = get_column_name(name)
    if column not in row.values:
        raise InputError(f"the row has no '{column}'. {format_suggestion(column, row.values)}")
    value = row.values[column]
    if not row.typed:
        if isinstance(value, UnreadableCell):
            raise InputError(str(value))
        return trim_cell(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(
            f"'{column}' is {value}, which JSON does not allow. Write a value, or null."
        )
    return value

"""Infer the types of CSV cells, which are all strings, from the way that they are used."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, SupportsIndex

from tui_eval.checks.json.parsing import parse_json, to_exact_numbers
from tui_eval.checks.json.schema import build_schema_text, find_type_mismatches
from tui_eval.checks.kinds.text import LIST_SEPARATOR
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, format_preview, to_json
from tui_eval.formats.cells import has_decimal_comma, replace_decimal_comma
from tui_eval.formats.columns import FileRow
from tui_eval.suite.syntax.tree import NumberLiteral, parse_scalar

_GROUPED_DIGITS = re.compile(
    r"""-?[1-9]\d* (?: (?:,\d{3})+ (?:\.\d+)?                # 1,500 and 1,234.5
                     | (?:\.\d{3})+ ,\d+                     # 1.234,5
                     | (?:[\xa0\u202f]\d{3})+ (?:[.,]\d+)? ) # with a no-break space
    """,
    re.VERBOSE,
)
_GROUPED_BY_POINTS = re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+")
_NUMBER_WITH_UNIT = re.compile(
    r"(?P<sign>-?) (?P<prefix>[$€£¥₹]?) \s* (?P<number>-?\d(?:[\d.,\xa0\u202f]*\d)?)"
    r"\s* (?P<suffix>[%$€£¥₹]?)",
    re.VERBOSE,
)
_ZERO_PADDED_CODE = re.compile(r"0\d[\d -]*")
_PYTHON_LIST = re.compile(r"""\[\s*(['"]).*['"]\s*,?\s*\]""", re.DOTALL)
_MAX_DIGITS = 100
_LOCALE_REASON = (
    "whose value depends on the locale. "
    "Leave out thousands separators, and use a decimal point: 1500 or 1.5."
)
# The request parameters and tool keywords whose values are always strings.
_STRING_PARAMS = ("stop", "user")
_STRING_KEYWORDS = ("name", "description", "title", "pattern", "result", "error")
# The values of these keywords have the type of the enclosing schema.
_VALUE_KEYWORDS = ("enum", "const", "default", "examples")

# The keys and indexes from the root of a value to a cell.
_CellPath = tuple[str | int, ...]

_MALFORMED_LIST = re.compile(
    r"""  \[ \s* ["'“”„‘’«] .*   # ["a", "b] and [“a”]
        | \[ [^\[\]]* , .* \]    # [a, b]
    """,
    re.VERBOSE | re.DOTALL,
)


class ColumnType(Enum):
    """The preferred type of a column's cells in an expected value."""

    STRING = auto()
    # Booleans, or numbers with at most one distinct unit.
    SCALAR = auto()
    # For example, prices and one "n/a". Only a schema can resolve the type.
    MIXED = auto()


class Column:
    """The properties of a CSV column. They are lazy, because each reads every row."""

    def __init__(self, name: str, rows: Sequence[FileRow]) -> None:
        self._name = name
        self._rows = rows

    def _collect_cells(self) -> set[str]:
        return {row.values.get(self._name, "") for row in self._rows if not row.typed}

    @cached_property
    def has_decimal_commas(self) -> bool:
        """If true, a point in another cell may be a thousands separator."""
        cells = self._collect_cells()
        return any(has_decimal_comma(_split_unit(text)[0]) for text in cells if "," in text)

    @cached_property
    def preferred_type(self) -> ColumnType:
        """One type for all cells, ignoring nulls, arrays and objects."""
        types: set[type] = set()
        units = set()
        for text in self._collect_cells():
            if _ZERO_PADDED_CODE.fullmatch(text.strip()):
                return ColumnType.STRING
            number, unit = _split_unit(text.strip())
            value = parse_scalar(replace_decimal_comma(number))
            if isinstance(value, bool):
                types.add(bool)
            elif isinstance(value, int | float) or _GROUPED_DIGITS.fullmatch(number):
                types.add(float)
                units.add(unit)
            elif value is not None and _parse_collection(text) is None:
                types.add(str)
        if len(units - {""}) > 1 or types == {str}:
            return ColumnType.STRING
        return ColumnType.MIXED if len(types) > 1 else ColumnType.SCALAR


_EMPTY_COLUMN = Column("", rows=())


# Not frozen, for speed: one instance is created per cell.
@dataclass(slots=True)
class UntypedCell:
    """A CSV cell in a rendered value, whose type has not been inferred yet."""

    text: str
    # The template's expression, for error messages.
    label: str
    column: Column
    # Outside an expected value, cells are typed individually and units are not parsed.
    is_expected: bool = False

    def has_column_type(self, column_type: ColumnType) -> bool:
        return self.is_expected and self.column.preferred_type == column_type

    def split_unit(self) -> tuple[str, str]:
        text = self.text.strip()
        return _split_unit(text) if self.is_expected else (text, "")


def _split_unit(text: str) -> tuple[str, str]:
    """Split `$12.50` into its number and unit. For any other `text`, the unit is empty."""
    match = _NUMBER_WITH_UNIT.fullmatch(text.strip().replace("\N{MINUS SIGN}", "-"))
    if match is None or (match["prefix"] and match["suffix"]):
        return text, ""
    return match["sign"] + match["number"], match["prefix"] + match["suffix"]


def _has_grouped_digits(number: str, column: Column) -> bool:
    """Return whether `number` is like 1,500, whose value depends on the locale."""
    if _GROUPED_BY_POINTS.fullmatch(number):
        return column.has_decimal_commas
    return _GROUPED_DIGITS.fullmatch(number) is not None


def _parse_collection(text: str) -> Any:
    """Return `text` parsed as a strict JSON object or array, or None."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        parse_json(text)
        return json.loads(text)
    except ValueError:
        return None


class _TypeInference:
    """Iterates over the candidate values of one cell until the schema accepts one."""

    def __init__(self, cell: UntypedCell) -> None:
        self._cell = cell
        self._number, self._unit = cell.split_unit()
        self._has_grouped_digits = _has_grouped_digits(self._number, cell.column)
        self._candidates = self._iter_candidates()
        self.value = next(self._candidates)

    def _iter_candidates(self) -> Iterator[Any]:
        """Yield the possible typed values of the cell, most likely first."""
        text = self._cell.text
        if self._has_grouped_digits:
            # A placeholder that only tests whether the schema accepts a number. It is never stored.
            value = int(re.sub(r"\D", "", self._number)[:_MAX_DIGITS])
        else:
            value = parse_scalar(replace_decimal_comma(self._number))
        if isinstance(value, str):
            if (collection := _parse_collection(text)) is not None:
                yield collection
            yield text
        elif value is not None and self._cell.has_column_type(ColumnType.STRING):
            yield from (text, value)
        else:
            yield from (value, text)
        lowercase_value = parse_scalar(text.strip().lower())
        if not isinstance(lowercase_value, str):
            yield lowercase_value

    def try_next_candidate(self) -> None:
        try:
            self.value = next(self._candidates)
        except StopIteration:
            raise self._create_error(
                "which the schema does not allow there. "
                "Check its spelling. If it is a number, write it like 1234.5."
            ) from None

    def reject_mixed_column(
        self, path: _CellPath, find_mismatches: Callable[[], set[_CellPath]]
    ) -> None:
        """Reject a number or boolean in a mixed column, unless the schema forbids a string."""
        if not (
            isinstance(self.value, int | float) and self._cell.has_column_type(ColumnType.MIXED)
        ):
            return
        typed_value = self.value
        self.value = self._cell.text
        if path not in find_mismatches():
            raise self._create_error(
                "but other cells of that column have another type. Correct them, give the "
                f"field one type in a schema, or use {{{{ {self._cell.label} | string }}}}."
            )
        self.value = typed_value

    def reject_ambiguous_number(self) -> None:
        if isinstance(self.value, str):
            return
        if self._unit == "%":
            raise self._create_error(
                "which could be a percentage or a fraction: 7.5 or 0.075. Write the number "
                f"without %. To keep it as a string, use {{{{ {self._cell.label} | string }}}}."
            )
        if self._has_grouped_digits:
            raise self._create_error(
                f"{_LOCALE_REASON} "
                f"To keep it as a string, use {{{{ {self._cell.label} | string }}}}."
            )

    def _create_error(self, reason: str) -> InputError:
        return InputError(f"'{self._cell.label}' is '{format_preview(self._cell.text)}', {reason}")


def normalize_number(text: str, column: Column = _EMPTY_COLUMN) -> str:
    """Return a `number` check's value with a decimal point. Raise InputError if it is ambiguous."""
    if _has_grouped_digits(text.strip(), column):
        raise InputError(
            f"'number' is '{format_preview(text)}', {_LOCALE_REASON} "
            "A template can drop commas, as in {{ answer | replace(',', '') }}."
        )
    return replace_decimal_comma(text)


def parse_list(text: str) -> list[Any] | None:
    """Parse `text` as a JSON list or a Python list of strings (from pandas), or return None."""
    text = text.strip()
    if not text.startswith("["):
        return None
    try:
        return list(json.loads(text))
    except (ValueError, RecursionError):
        return _parse_python_list(text)


def _parse_python_list(text: str) -> list[str] | None:
    if not _PYTHON_LIST.fullmatch(text):
        return None
    try:
        value = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    is_string_list = isinstance(value, list) and all(isinstance(entry, str) for entry in value)
    return value if is_string_list else None


def convert_expected(value: Any, schema: str | None) -> Any:
    """Convert the cells in the expected `value` to types that the JSON text `schema` accepts.

    A value other than an object or array is converted to the string of the entire reply.
    """
    if isinstance(value, UntypedCell):
        return _convert_whole_reply(value, schema)
    if isinstance(value, dict | list):
        return _convert_cells(value, schema)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, NumberLiteral):
        return str(value)
    return to_json(value)


def _convert_whole_reply(cell: UntypedCell, schema: str | None) -> Any:
    if schema is None:
        # The reply is compared as a string, so keep the cell's unit.
        cell = UntypedCell(cell.text, cell.label, cell.column, is_expected=False)
    number, unit = cell.split_unit()
    is_formatted = unit or has_decimal_comma(number) or _has_grouped_digits(number, cell.column)
    if is_formatted and not isinstance(_convert_cells(cell, schema), str):
        return replace_decimal_comma(number)
    collection = _parse_collection(cell.text)
    return cell.text if collection is None else collection


def _convert_cells(value: Any, schema: str | None = None) -> Any:
    """Replace each cell in `value` with its most likely candidate that `schema` accepts."""
    inferences: dict[_CellPath, _TypeInference] = {}

    def find_mismatches() -> set[_CellPath]:
        if not schema or not inferences:
            return set()
        current_value = to_exact_numbers(_substitute_cells(value, (), inferences))
        return find_type_mismatches(schema, current_value) & inferences.keys()

    candidate = _substitute_cells(value, (), inferences)
    while mismatched_paths := find_mismatches():
        for path in mismatched_paths:
            inferences[path].try_next_candidate()
        candidate = _substitute_cells(value, (), inferences)
    for path, inference in inferences.items():
        inference.reject_mixed_column(path, find_mismatches)
        inference.reject_ambiguous_number()
    return candidate


def _substitute_cells(
    part: Any, path: _CellPath, inferences: dict[_CellPath, _TypeInference]
) -> Any:
    """Copy `part` with each cell's current candidate, adding new cells to `inferences`."""
    if isinstance(part, UntypedCell):
        if path not in inferences:
            inferences[path] = _TypeInference(part)
        return inferences[path].value
    if isinstance(part, dict):
        return {key: _substitute_cells(part[key], (*path, key), inferences) for key in part}
    if isinstance(part, list):
        return [
            _substitute_cells(item, (*path, index), inferences) for index, item in enumerate(part)
        ]
    return part


def _convert_to_string_or_list(value: Any) -> Any:
    """Convert the cells in a field that accepts a string or a list of strings."""
    if isinstance(value, UntypedCell):
        entries = parse_list(value.text)
        return value.text if entries is None else entries
    if isinstance(value, list):
        return [item.text if isinstance(item, UntypedCell) else item for item in value]
    return value


def convert_params(params: Json) -> Json:
    """Convert the cells in the request parameters `params` to typed values."""
    return {name: _convert_param(name, value) for name, value in params.items()}


def _convert_param(name: str, value: Any) -> Any:
    if isinstance(value, UntypedCell):
        if not value.text:
            raise InputError(
                f"'{name}' is empty for this row. "
                "To leave the parameter out, write null in the cell."
            )
        if value.text == "null":
            return None
    if name in _STRING_PARAMS:
        value = _convert_to_string_or_list(value)
    return _convert_cells(value)


def convert_tool(tool: Json) -> Json:
    """Convert the cells in `tool`. Those in its results' `arguments` get its parameters' types."""
    fields = tool.get("function", tool)
    schema = build_schema_text(_convert_tool_part(fields.get("parameters", {})), files={})
    for entry in tool.get("results") or fields.get("results") or []:
        if "arguments" in entry:
            entry["arguments"] = _convert_cells(entry["arguments"], schema)
    converted: Json = _convert_tool_part(tool)
    return converted


def _convert_tool_part(part: Any) -> Any:
    """Convert the cells in `part`, a tool or any part of one, to their keywords' types."""
    if isinstance(part, list):
        return [_convert_tool_part(item) for item in part]
    if not isinstance(part, dict):
        return _convert_cells(part)
    is_string_schema = part.get("type") == "string"
    converted = {}
    for key, value in part.items():
        if key in _STRING_KEYWORDS and isinstance(value, UntypedCell):
            converted[key] = value.text
        elif key in _VALUE_KEYWORDS and is_string_schema:
            converted[key] = _convert_tool_part(_convert_to_string_or_list(value))
        else:
            converted[key] = _convert_tool_part(value)
    return converted


def reject_ambiguous_list(text: str, *, kind: str, expression: str) -> None:
    """Raise InputError if `text`, the value of `expression`, may be a malformed list."""
    text = text.strip()
    hint = 'Write a list as ["a", "b"], with straight quotes.'
    is_ambiguous = _MALFORMED_LIST.fullmatch(text) is not None
    # For other kinds, a list misread as one string fails every reply, which is easy to notice.
    if kind == "not_contains" and not is_ambiguous:
        separator = LIST_SEPARATOR.search(text)
        is_ambiguous = separator is not None or text.startswith("[")
        if separator:
            cell = expression if expression.isidentifier() else f"({expression})"
            hint = f"For a list, write {{{{ {cell}.split({separator.group()!r}) }}}}."
    if is_ambiguous:
        preview = format_preview(to_json(text))
        raise InputError(
            f"'{kind}' has {preview}, which could be one string or a list. {hint} "
            f"For one string, write {{{{ {expression} | string }}}}."
        )


class CellText(str):
    """A CSV cell in a template, which never silently differs from the same value in JSON.

    It is a string, except that FALSE and 0 are falsy, "10" equals 10, and arithmetic raises.
    """

    __slots__ = ()
    __hash__ = str.__hash__

    def _is_number(self) -> bool:
        # Not isinstance, because bool is a subclass of int.
        return type(parse_scalar(str(self))) in (int, float)

    def __bool__(self) -> bool:
        return bool(parse_scalar(str(self)))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float):
            return bool(parse_scalar(str(self)) == other)
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: str) -> str:
        other_is_number = isinstance(other, CellText) and other._is_number()
        if other_is_number and self._is_number():
            raise self._create_arithmetic_error()
        return super().__add__(other)

    def __mul__(self, other: SupportsIndex) -> str:
        if self._is_number():
            raise self._create_arithmetic_error()
        return super().__mul__(other)

    __rmul__ = __mul__

    def _create_arithmetic_error(self) -> InputError:
        return InputError(f"the cell '{self}' is a string. To do arithmetic, add | int or | float.")

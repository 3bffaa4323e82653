"""Read typed values from a row. A CSV cell is always a string; a JSON value has any type."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.text import Json, fix_surrogates, format_preview, from_json, to_json
from tui_eval.formats.cells import replace_decimal_comma, unescape_formula
from tui_eval.formats.columns import FileRow
from tui_eval.importers.columns.headings import ID_COLUMNS

T = TypeVar("T")

# Spellings of a null value in spreadsheets and data frames.
NULL_VALUES = ("", "nan", "na", "n/a", "null", "none")
BOOLEAN_BY_WORD = {
    **dict.fromkeys(("true", "yes", "pass", "passed"), True),
    **dict.fromkeys(("false", "no", "fail", "failed"), False),
}
# The largest integer that a float represents exactly.
_MAX_SAFE_INTEGER = 2**53
# "1.000" means 1 in some locales and 1000 in others.
_AMBIGUOUS_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2}\.\d{3}")


class Fields:
    """The values of a row, or of a JSON object inside one. An invalid value raises InputError."""

    def __init__(self, values: Json) -> None:
        self.values = values

    def get_text(self, name: str) -> str:
        value = self.values.get(name)
        if value is None:
            return ""
        return value if isinstance(value, str) else to_json(value)

    def get_case_id(self) -> str:
        for name in ID_COLUMNS:
            if case_id := self.get_text(name).strip():
                return case_id
        return ""

    def has_value(self, name: str) -> bool:
        value = self.values.get(name)
        return value is not None and not _is_null(value)

    def read_optional_bool(self, name: str) -> bool | None:
        value = self.values.get(name)
        return None if value is None else bool(value)

    def read_number(
        self, name: str, *, minimum: float = 0, maximum: float = _MAX_SAFE_INTEGER
    ) -> float | None:
        value = self.values.get(name)
        if value is None or value == "":
            return None
        number = _to_float_or_nan(value)
        if minimum <= number <= maximum:
            return number
        if _is_null(value):
            return None
        if maximum < _MAX_SAFE_INTEGER:
            bounds = f"from {minimum:g} to {maximum:g}"
        else:
            bounds = f"of {minimum:g} or more, such as 1234.5"
        quoted = format_preview(to_json(value))
        raise InputError(f"'{name}' is {quoted}, but must be a number {bounds}.")

    def read_integer(
        self, name: str, *, minimum: float = 0, maximum: float = _MAX_SAFE_INTEGER
    ) -> int | None:
        value = self.values.get(name)
        if value is None or value == "":
            return None
        if type(value) is int and minimum <= value <= maximum:
            return value
        if maximum >= 1000 and _AMBIGUOUS_THOUSANDS_PATTERN.fullmatch(self.get_text(name)):
            raise InputError(
                f"'{name}' is {self.get_text(name)}. "
                "Write it with no decimals and no thousands separator.",
            )
        number = self.read_number(name, minimum=minimum, maximum=maximum)
        if number is None:
            return None
        if not number.is_integer():
            raise InputError(f"'{name}' is {number:g}, but must be a whole number.")
        return int(number)

    def read_choice(self, name: str, allowed: tuple[str, ...]) -> str:
        """Return one of `allowed`, or "" if the column is empty."""
        if name not in self.values:
            return ""
        value = self.get_text(name).strip().lower()
        if value and value not in allowed:
            hint = format_suggestion(value, allowed)
            raise InputError(f"'{name}' cannot be {quote_text(value)}. {hint}")
        return value

    def read_json(self, name: str, parse: Callable[[Any], T]) -> T | None:
        """Return `parse` applied to a JSON column, or None if the column is empty.

        `parse` may raise any of the errors that a value of the wrong shape causes.
        """
        value = self.values.get(name)
        if value is None or value == "":
            return None
        try:
            if isinstance(value, str):
                value = from_json(fix_surrogates(value))
            return parse(value)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise InputError(
                f"'{name}' is not JSON in the shape that `export --replies` writes. "
                f"If it means something else, add --map prompt={name} or the like, "
                f"or leave it out with --map {name}=.",
            ) from None

    def read_object(self, name: str) -> "Fields | None":
        """Read a column that holds a JSON object."""
        return self.read_json(name, parse_object_fields)


def create_import_error(location: str, reason: InputError | str) -> InputError:
    return InputError(f"{location}: {reason} Nothing was imported.")


def quote_text(text: str) -> str:
    """Return `text` in quotes and truncated to one short line, for an error message."""
    return f"'{format_preview(text)}'"


def read_row_fields(row: FileRow) -> Fields:
    if row.typed:
        return Fields(row.values)
    values = row.values.copy()
    # An empty cell beside a transcript is a missing output, and not an empty answer.
    if values.get("output") == "" and Fields(values).has_value("transcript"):
        values["output"] = None
    # Only an export of tui-eval is known to have escaped its cells for spreadsheets.
    if "input_id" not in values:
        return Fields(values)
    for name, cell in row.values.items():
        if cell and "'" in cell:
            values[name] = unescape_formula(cell)
    return Fields(values)


def parse_object_fields(value: Any) -> Fields:
    """A parser for `Fields.read_json`, which fails unless `value` is an object."""
    return Fields(dict(value))


def normalize_scalar(value: Any) -> float | str:
    """Return a finite number as a float, however it is spelled, and the rest as lowercase text."""
    text = value.strip() if isinstance(value, str) else to_json(value)
    number = _to_float_or_nan(text)
    return number if math.isfinite(number) else text.casefold()


def _is_null(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in NULL_VALUES
    return isinstance(value, float) and math.isnan(value)


def _to_float_or_nan(value: Any) -> float:
    if isinstance(value, bool):
        return math.nan
    if isinstance(value, str):
        value = replace_decimal_comma(value)
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return math.nan

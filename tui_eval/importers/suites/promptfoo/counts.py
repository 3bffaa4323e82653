"""Convert `word-count`, and code that only compares a reply's length with constants."""

import math
import re
from typing import Any, NamedTuple

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json


class Bounds(NamedTuple):
    """An inclusive range of counts."""

    minimum: int = 0
    maximum: int | None = None

    def list_ranges(self, *, negated: bool) -> list["Bounds"]:
        """Return the one or two non-empty ranges of counts that pass."""
        is_empty = self.maximum is not None and self.maximum < self.minimum
        if not negated:
            ranges = [] if is_empty else [self]
        elif is_empty:
            ranges = [Bounds()]
        else:
            ranges = [Bounds(maximum=self.minimum - 1)] if self.minimum else []
            ranges += [] if self.maximum is None else [Bounds(minimum=self.maximum + 1)]
        if not ranges:
            raise InputError("no reply could pass it.")
        return ranges


class _Unit(NamedTuple):
    # The suffix of the checks' names.
    name: str
    options: Json
    # Matches a whole reply whose count is within the quantifier %s.
    pattern: str


_CHARACTERS = _Unit("length", {"keep_space": True}, r"[\s\S]%s")
_STRIPPED_CHARACTERS = _Unit("length", {}, r"\s*+[\s\S]%s(?<=\S)\s*")
_WORDS = _Unit("words", {}, r"\s*+(?:\S++\s*+)%s")
_UNITS_BY_LANGUAGE = {
    "javascript": {
        "output.length": _CHARACTERS,
        "output.trim().length": _STRIPPED_CHARACTERS,
        r"output.trim().split(/\s+/).length": _WORDS,
        r"output.split(/\s+/).filter(Boolean).length": _WORDS,
    },
    "python": {
        "len(output)": _CHARACTERS,
        "len(output.strip())": _STRIPPED_CHARACTERS,
        "len(output.split())": _WORDS,
        "len(output.strip().split())": _WORDS,
    },
}
_CONJUNCTION_BY_LANGUAGE = {"javascript": r"&&", "python": r"\band\b"}
_OPERATOR = re.compile(r"\s*(<=?|>=?|===?)\s*")
_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")
_MIRRORED_OPERATORS = str.maketrans("<>", "><")


def read_bounds(value: Json, *, default_minimum: int = 0) -> Bounds:
    """Return the integers from `value`'s `min` to its `max`."""
    minimum, maximum = value.get("min"), value.get("max")
    return Bounds(
        minimum=default_minimum if minimum is None else math.ceil(_parse_number(minimum)),
        maximum=None if maximum is None else math.floor(_parse_number(maximum)),
    )


def _parse_number(value: Any) -> float:
    if not _NUMBER.fullmatch(str(value).strip()):
        raise InputError("a count in its 'value' is not a non-negative number.")
    return float(value)


def build_word_count_checks(value: Any, *, negated: bool) -> list[Json]:
    limits = value if isinstance(value, dict) else {"min": value, "max": value}
    if limits.get("min") is None and limits.get("max") is None:
        raise InputError("'value' must be a number, or have 'min' or 'max'.")
    return _build_checks(_WORDS, read_bounds(limits), negated=negated)


def build_length_checks(source: Any, *, language: str, negated: bool) -> list[Json]:
    """Convert comparisons of one count with numbers, joined by "and". Reject any other code."""
    error = InputError("it is code, which init does not run.")
    if language not in _UNITS_BY_LANGUAGE or not isinstance(source, str):
        raise error
    units = _UNITS_BY_LANGUAGE[language]
    expression = re.sub(r"\Areturn\s+", "", source.strip()).rstrip(";")
    found_units = []
    minimums, maximums = [0], []
    for comparison in re.split(_CONJUNCTION_BY_LANGUAGE[language], expression):
        tokens = _OPERATOR.split(comparison.strip())
        # Only Python chains comparisons. JavaScript would compare a boolean with the last operand.
        if len(tokens) != 3 and (language, len(tokens)) != ("python", 5):
            raise error
        for index in range(1, len(tokens), 2):
            left, operator, right = tokens[index - 1 : index + 2]
            if right in units:
                left, operator, right = right, operator.translate(_MIRRORED_OPERATORS), left
            if left not in units or not _NUMBER.fullmatch(right):
                raise error
            found_units.append(units[left])
            number = float(right)
            if "<" not in operator:
                minimums.append(math.floor(number) + 1 if operator == ">" else math.ceil(number))
            if ">" not in operator:
                maximums.append(math.ceil(number) - 1 if operator == "<" else math.floor(number))
    if any(unit != found_units[0] for unit in found_units):
        raise error
    bounds = Bounds(max(minimums), min(maximums, default=None))
    return _build_checks(found_units[0], bounds, negated=negated)


def _build_checks(unit: _Unit, bounds: Bounds, *, negated: bool) -> list[Json]:
    ranges = bounds.list_ranges(negated=negated)
    if len(ranges) > 1:
        quantifier = f"{{{bounds.minimum},{bounds.maximum}}}"
        return [{"regex": rf"\A(?!{unit.pattern % quantifier}\Z)"}]
    [(minimum, maximum)] = ranges
    if maximum == 0 and not unit.options:
        return [{"max_length": 0}]
    checks = [{f"min_{unit.name}": minimum}] if minimum or maximum is None else []
    checks += [] if maximum is None else [{f"max_{unit.name}": maximum}]
    return [check | unit.options for check in checks]

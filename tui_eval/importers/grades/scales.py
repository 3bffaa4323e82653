"""Translate a file's grades into 0, 1 and 2, by `--grade-map` or by their unambiguous meaning."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, join_truncated, to_string
from tui_eval.importers.flags import ImportFlags
from tui_eval.importers.grades.events import read_items
from tui_eval.importers.rows.fields import (
    BOOLEAN_BY_WORD,
    NULL_VALUES,
    Fields,
    create_import_error,
    normalize_scalar,
    quote_text,
)

_DEFAULT_GRADES: Mapping[float | str, int] = {
    **{float(grade): grade for grade in range(3)},
    **{word: 2 * is_true for word, is_true in BOOLEAN_BY_WORD.items()},
}
# A value may contain a comma.
_ENTRY_PATTERN = re.compile(r"([^=]+)=([^,=]*)(?:,|$)")
# With more distinct values than this, a message suggests ranges.
_MAX_SUGGESTED_VALUES = 12


def parse_grade_map(text: str) -> dict[str, int | None]:
    """Parse `--grade-map`. A value with no grade after its = is left ungraded."""
    entries = _ENTRY_PATTERN.findall(text)
    if not entries or _ENTRY_PATTERN.sub("", text).strip():
        raise InputError(f"--grade-map {text}: expected VALUE=GRADE pairs, such as 0=0,1=2.")
    grade_map: dict[str, int | None] = {}
    for value, grade in entries:
        if grade.strip() not in ("0", "1", "2", ""):
            raise InputError(
                f"--grade-map {value}={grade}: the grade after = must be 0, 1, 2 or empty."
            )
        if normalize_scalar(value) in map(normalize_scalar, grade_map):
            raise InputError(f"--grade-map gives {quote_text(value.strip())} twice.")
        grade_map[value.strip()] = int(grade) if grade.strip() else None
    _parse_ranges(grade_map)
    return grade_map


def _parse_ranges(grade_map: Mapping[str, int | None]) -> list[tuple[float, float, int | None]]:
    """Return the LOW..HIGH entries, highest first, so that a shared bound belongs to the higher."""
    ranges = []
    for value, grade in grade_map.items():
        match [normalize_scalar(bound) for bound in value.split("..")]:
            case [float(low), float(high)]:
                ranges.append((low, high, grade))
    ranges.sort(key=lambda entry: entry[:2], reverse=True)
    limit = float("inf")
    for low, high, _ in ranges:
        if not low < high <= limit:
            raise InputError(f"--grade-map: the range {low:g}..{high:g} is empty or overlaps.")
        limit = low
    return ranges


class GradeTranslator:
    """Translates the rows of one import. Call `validate` after the last.

    A value with no translation is reported only then, so that the message can cover all of them.
    """

    def __init__(self, flags: ImportFlags) -> None:
        self._flags = flags
        self._grades: Mapping[float | str, int | None] = {
            normalize_scalar(value): grade for value, grade in flags.grade_map.items()
        } or _DEFAULT_GRADES
        self._ranges = _parse_ranges(flags.grade_map)
        # Whether the grades are in a column that is not named for this scale.
        self.is_mapped = any(
            heading and field.rpartition("_")[2] in ("grade", "items")
            for field, heading in flags.headings.items()
        )
        # The result for each value so far, by its type too, since True equals 1.
        self._results: dict[tuple[type, object], int | None] = {}
        # The location of each value with no translation, by normalized value.
        self._unknown_values: dict[float | str, str] = {}

    def translate_row(self, values: Json, *, path: Path, line: int) -> Json:
        """Return `values` with 'grade' and the grades in 'items' translated."""
        grade = values.get("grade")
        if values.get("items"):
            return self._translate_items(values, path=path, line=line)
        if grade is None or grade == "":
            return values
        translated = self._translate(grade, path, line)
        return values if translated is grade else values | {"grade": translated}

    def _translate_items(self, values: Json, *, path: Path, line: int) -> Json:
        has_map = bool(self._flags.grade_map)
        grade = values.get("grade")
        # Beside 'items', a number may be the mean of their grades.
        if grade not in (None, "") and (has_map or _is_boolean(grade)):
            values = values | {"grade": self._translate(grade, path, line)}
        if not (has_map or self.is_mapped):
            return values
        items = read_items(Fields(values)) or {}
        if any(entry.has_value("at") for entry in items.values()) and has_map:
            raise InputError("the row has an exported grade, to which --grade-map cannot apply.")
        entries = [
            entry.values | {"grade": self._translate(entry.values["grade"], path, line)}
            if "grade" in entry.values
            else entry.values
            for entry in items.values()
        ]
        return values | {"items": entries}

    def _translate(self, value: Any, path: Path, line: int) -> int | None:
        key = (type(value), to_string(value) if isinstance(value, dict | list) else value)
        if key not in self._results:
            self._results[key] = self._find_grade(value, location=f"{path}:{line}")
        return self._results[key]

    def _find_grade(self, value: Any, *, location: str) -> int | None:
        normalized = normalize_scalar(value)
        if normalized in self._grades:
            return self._grades[normalized]
        for low, high, grade in self._ranges:
            if isinstance(normalized, float) and low <= normalized <= high:
                return grade
        if normalized not in NULL_VALUES:
            self._unknown_values.setdefault(normalized, location)
        return None

    def validate(self, path: Path) -> list[str]:
        """Return notices. Raise InputError if a value had no translation, or an ambiguous one."""
        values = {normalize_scalar(value) for _, value in self._results}.difference(NULL_VALUES)
        has_map = bool(self._flags.grade_map)
        if self._unknown_values:
            location = next(iter(self._unknown_values.values()))
            listed = join_truncated([quote_text(_format_value(v)) for v in self._unknown_values])
            expected = "in --grade-map" if has_map else "0, 1 or 2"
            reason = f"'grade' must be {expected}, got {listed}."
        elif has_map and not values:
            raise InputError(
                f"--grade-map has no effect, because {path} has no grades. "
                "Name their column with --map grade=HEADING."
            )
        elif has_map or 1 not in values or 2 in values:
            return []
        else:
            location = str(path)
            reason = "the grades are only 0 and 1, and 1 is half credit: the best grade is 2."
            if not self.is_mapped:
                return [f"Warning: {reason} If 1 means correct, use --grade-map 0=0,1=2."]
        raise InputError(f"{create_import_error(location, reason)}{self._format_hint(values)}")

    def _format_hint(self, values: set[float | str]) -> str:
        numbers = sorted(value for value in values if isinstance(value, float))
        grade_map = dict(self._flags.grade_map)
        if grade_map:
            ungraded = list(self._unknown_values)
        else:
            words = sorted(value for value in values if isinstance(value, str))
            grade_map = _suggest_grades(numbers) if numbers else {}
            grade_map |= {word: _DEFAULT_GRADES[word] for word in words if word in _DEFAULT_GRADES}
            ungraded = [word for word in words if word not in _DEFAULT_GRADES]
        names = list(map(_format_value, ungraded))
        if len(names) > _MAX_SUGGESTED_VALUES or any("=" in name for name in names):
            return " Is that the column of grades?"
        command = replace(self._flags, grade_map=grade_map | dict.fromkeys(names)).format_command()
        if names:
            return f"\nPut 0, 1 or 2 after each =, or nothing to leave it ungraded:\n  {command}"
        return (
            f"\nIf the file has another scale, give each value's grade, for example:\n  {command}"
        )


def _is_boolean(value: object) -> bool:
    return str(value).strip().lower() in BOOLEAN_BY_WORD


def _suggest_grades(numbers: list[float]) -> dict[str, int | None]:
    """Divide a scale that starts at 1 or lower into the three grades. `numbers` is sorted."""
    high = max(numbers[-1], 1)
    low = min(numbers[0], 1 if high > 1 else 0)
    if len(numbers) <= _MAX_SUGGESTED_VALUES:
        # Rounding half to even is symmetric: on a scale of 1 to 5, 2 gives 0 and 4 gives 2.
        return {
            _format_value(number): round(2 * (number - low) / (high - low)) for number in numbers
        }
    inner_bounds = [float(f"{low + (high - low) * fraction:.6g}") for fraction in (0.25, 0.75)]
    bounds = list(map(_format_value, [low, *inner_bounds, high]))
    return {f"{bounds[grade]}..{bounds[grade + 1]}": grade for grade in range(3)}


def _format_value(value: float | str) -> str:
    return value if isinstance(value, str) else repr(value).removesuffix(".0")

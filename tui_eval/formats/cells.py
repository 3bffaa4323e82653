"""Spreadsheet cell text: formula escaping, trimming, decimal commas and reformatting."""

import re
from decimal import Decimal

# Leading apostrophes match too, so that removing one always reverses the escaping.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
# Excludes 1,500, whose comma may be a thousands separator.
_DECIMAL_COMMA = re.compile(r"\s*-?(0,\d+|\d+,(\d{1,2}|\d{4,}))\s*")
_CODE_INDENTS = ("\t", "    ")

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0e-\x1f]")
_BOOLEAN_VALUES = ("true", "false")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?", re.IGNORECASE)
_NUMBER_AFFIXES = "$€£% "
# A spreadsheet displays about ten significant digits.
_RELATIVE_TOLERANCE = Decimal("1e-9")
_DATE_OR_TIME = re.compile(r"\d{1,4}(?:[-/:. T]\d{1,4}){1,5}(?: [AP]M)?")
_DATE_SEPARATOR = re.compile(r"[-/:]|\..+\.")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    if _FORMULA.match(text):
        return f"'{text}"
    return text


def unescape_formula(text: str) -> str:
    """Reverse `escape_formula`."""
    if text.startswith("'") and _FORMULA.match(text):
        return text.removeprefix("'")
    return text


def trim_cell(text: str) -> str:
    """Strip surrounding whitespace, but keep the first indent if `text` looks like code."""
    text = text.replace("\r\n", "\n").rstrip()
    stripped = text.lstrip()
    if len(stripped) == len(text):
        return text
    leading_space = text.removesuffix(stripped)
    _, _, indent = leading_space.rpartition("\n")
    is_code = "\n" in stripped or indent.startswith(_CODE_INDENTS)
    if is_code:
        return indent + stripped
    return stripped


def has_decimal_comma(text: str) -> bool:
    """Return whether `text` is a number such as 231,5, with an unambiguous decimal comma."""
    return "," in text and _DECIMAL_COMMA.fullmatch(text) is not None


def replace_decimal_comma(text: str) -> str:
    """Convert 231,5 to 231.5. Return any other `text` unchanged."""
    if has_decimal_comma(text):
        return text.replace(",", ".")
    return text


def is_reformatted(original: str, *, displayed: str) -> bool:
    """Return whether opening and saving a file could have changed `original` to `displayed`."""
    original = _normalize_cell(original)
    displayed = _normalize_cell(displayed)
    if original == displayed:
        return True
    if original.lower() in _BOOLEAN_VALUES:
        return original.lower() == displayed.lower()
    return _is_same_number(original, displayed) or _is_same_date(original, displayed)


def _normalize_cell(text: str) -> str:
    """Normalize line endings, surrounding whitespace and the leading text-marker apostrophe."""
    lines = _CONTROL_CHARACTERS.sub("", text).strip().lstrip("'").splitlines()
    return "\n".join(lines).replace("\t", " ")


def _is_same_number(original: str, displayed: str) -> bool:
    for original_value in _parse_number_candidates(original):
        for displayed_value in _parse_number_candidates(displayed):
            tolerance = abs(original_value) * _RELATIVE_TOLERANCE
            if "E" in displayed:
                # A value such as 1.23E+19 is rounded to its displayed digits.
                last_digit_unit = Decimal(1).scaleb(int(displayed_value.as_tuple().exponent))
                tolerance = max(tolerance, last_digit_unit / 2)
            if abs(original_value - displayed_value) <= tolerance:
                return True
    return False


def _parse_number_candidates(text: str) -> list[Decimal]:
    """Parse `text` twice, with the comma as a thousands separator and as a decimal separator."""
    stripped = text.strip(_NUMBER_AFFIXES)
    candidates = [stripped.replace(",", ""), stripped.replace(",", ".")]
    return [Decimal(candidate) for candidate in candidates if _NUMBER.fullmatch(candidate)]


def _is_same_date(original: str, displayed: str) -> bool:
    """Compare dates, allowing reordered parts and an added year or seconds."""
    if not (_is_date(original) and _is_date(displayed)):
        return False
    return _list_date_parts(original) <= _list_date_parts(displayed)


def _is_date(text: str) -> bool:
    return bool(_DATE_OR_TIME.fullmatch(text) and _DATE_SEPARATOR.search(text))


def _list_date_parts(text: str) -> set[int]:
    """Return the numbers in `text` modulo 100, because a year may be abbreviated to two digits."""
    return {int(digits) % 100 for digits in re.findall(r"\d+", text)}

"""Format a number or date using an Excel format code. An unsupported code gives an UnreadableCell.

A workbook does not store the reader's locale, so the decimal separator is always a point, and a
locale-dependent date is written as 2026-08-23.
"""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

from tui_eval.formats.workbooks.sheets import UnreadableCell

BUILT_IN_FORMATS = {
    0: "General",
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    14: "yyyy-mm-dd",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "yyyy-mm-dd hh:mm",
    37: "#,##0;(#,##0)",
    38: "#,##0;(#,##0)",
    39: "#,##0.00;(#,##0.00)",
    40: "#,##0.00;(#,##0.00)",
    45: "mm:ss",
    46: "[h]:mm:ss",
    49: "@",
}

_TOKEN = re.compile(
    r"""  "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^-\]]*)[^\]]*\]
        | (?P<padding> [_*]. | \[(?:black|blue|cyan|green|magenta|red|white|yellow|color\ ?\d+)\] )
        | (?P<code> general | am/pm | e[+-]0+ | \[[^\]]*\] | y+ | m+ | d+ | h+ | s+
                  | [a-z0\#?.,%@;/] )
        | (?P<plain>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_NUMBER = re.compile(r"(?P<whole>[#?0,]*?)(?:\.(?P<fraction>[0#?]*))?(?P<thousands>,*)")
_LOCALE = re.compile(r"\[\$[^-\]]*-([^\]]+)\]")
_ENGLISH = re.compile(r"en\b.*|[0-9a-f]{0,2}09", re.IGNORECASE)
_SYSTEM_DATE = re.compile(r"\[\$-(F800|x-sysdate)\]", re.IGNORECASE)
_PLACEHOLDERS = ("0", "#", "?")
_STRFTIME_BY_CODE = {"mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
_MAX_SIGNIFICANT_DIGITS = 15
# The General format uses an exponent for very large and very small numbers.
_MIN_FIXED_POINT_VALUE = Decimal("1e-9")
_MAX_MEASUREMENT_DIGITS = 10
# Enough precision for the largest float.
_ROUNDING_CONTEXT = Context(prec=400, rounding=ROUND_HALF_UP)


class _Token(NamedTuple):
    # Lowercase for a format code, verbatim for a literal.
    text: str
    is_code: bool


class _UnsupportedFormatError(Exception):
    pass


class _PrecisionLossError(Exception):
    pass


def _format_text(text: str, code: str) -> str:
    """Apply a text format such as "Mr "@, which adds literals around `text`."""
    if "@" not in code or not text.strip():
        return text
    tokens = _split_sections(code)[-1]
    if set(_list_codes(tokens)) != {"@"}:
        return text
    return "".join(text if token.is_code else token.text for token in tokens)


def format_value(value: str | float | date | time | timedelta, code: str) -> str:
    if isinstance(value, str):
        return _format_text(value, code)
    if isinstance(value, bool):
        return str(value).upper()
    try:
        if isinstance(value, int | float):
            return _format_number(value, code).strip()
        if isinstance(value, timedelta):
            return _format_duration(value, code)
        return _format_date(value, code).strip()
    except _PrecisionLossError:
        return UnreadableCell(
            f"is a number of more than {_MAX_SIGNIFICANT_DIGITS} digits, "
            "and a spreadsheet loses the rest. "
            "Format the cell as text, and type it again."
        )
    except _UnsupportedFormatError:
        if isinstance(value, date | time):
            return str(value)
        return UnreadableCell(
            f"has the format {code}, which tui-eval does not support. "
            "Choose a simpler format, or save the sheet as CSV."
        )


@lru_cache(maxsize=256)
def _split_sections(code: str) -> list[list[_Token]]:
    """Tokenize `code` into its sections: positive, then optionally negative and zero."""
    sections: list[list[_Token]] = [[]]
    for match in _TOKEN.finditer(code):
        kind = str(match.lastgroup)
        text = match[kind]
        if match["code"] == ";":
            sections.append([])
        elif kind == "code":
            sections[-1].append(_Token(text.lower(), is_code=True))
        elif kind != "padding":
            sections[-1].append(_Token(text, is_code=False))
    return sections


def _list_codes(tokens: list[_Token]) -> list[str]:
    return [token.text for token in tokens if token.is_code]


# Numbers


def _format_number(value: float, code: str) -> str:
    sections = [section for section in _split_sections(code) if _list_codes(section) != ["@"]]
    has_condition = re.search(r"\[[<>=]", code)
    if has_condition:
        raise _UnsupportedFormatError
    # Excel keeps 15 significant digits, so 0.1 + 0.2 is 0.3.
    magnitude = Decimal(f"{abs(value):.15g}")
    if not code or not sections:
        sections = _split_sections("General")
    if value < 0 and len(sections) > 1:
        return _format_unsigned(magnitude, sections[1])
    if value == 0 and len(sections) > 2:
        return _format_unsigned(magnitude, sections[2])
    text = _format_unsigned(magnitude, sections[0])
    rounds_to_zero = text == _format_unsigned(Decimal(0), sections[0])
    if value < 0 and not rounds_to_zero:
        return f"-{text}"
    return text


def _format_unsigned(magnitude: Decimal, tokens: list[_Token]) -> str:
    magnitude *= 100 ** _list_codes(tokens).count("%")
    code_indexes = [
        index for index, token in enumerate(tokens) if token.is_code and token.text != "%"
    ]
    if not code_indexes:
        return _join_tokens(tokens)
    start = code_indexes[0]
    end = code_indexes[-1] + 1
    digits = _format_digits(magnitude, tokens[start:end])
    return _join_tokens(tokens[:start]) + digits + _join_tokens(tokens[end:])


def _join_tokens(tokens: list[_Token]) -> str:
    return "".join(token.text for token in tokens)


def _format_digits(magnitude: Decimal, tokens: list[_Token]) -> str:
    codes = _list_codes(tokens)
    has_exponent = codes[-1].startswith("e+")
    if magnitude.adjusted() >= _MAX_SIGNIFICANT_DIGITS and not has_exponent:
        # 6.02E+23 is a measurement. A number with many more significant digits is a rounded id.
        significant = magnitude.normalize().as_tuple().digits
        if len(significant) > _MAX_MEASUREMENT_DIGITS:
            raise _PrecisionLossError
    if codes == ["general"]:
        return _format_general(magnitude.normalize())
    if all(code in _PLACEHOLDERS for code in codes):
        return _fill_placeholders(magnitude, tokens)
    if len(codes) < len(tokens):
        raise _UnsupportedFormatError
    if has_exponent:
        return _format_scientific(magnitude, pattern="".join(codes[:-1]), exponent_code=codes[-1])
    return _format_decimal(magnitude, pattern="".join(codes))


def _format_general(magnitude: Decimal) -> str:
    is_tiny = 0 < magnitude < _MIN_FIXED_POINT_VALUE
    if is_tiny or magnitude.adjusted() >= _MAX_SIGNIFICANT_DIGITS:
        return f"{magnitude:E}"
    return f"{magnitude:f}"


def _round_to_text(magnitude: Decimal, *, decimal_places: int) -> str:
    return f"{magnitude.quantize(Decimal(1).scaleb(-decimal_places), context=_ROUNDING_CONTEXT):f}"


def _fill_placeholders(magnitude: Decimal, tokens: list[_Token]) -> str:
    """Fill the placeholders of a format such as 00000 or 000-0000, from right to left."""
    digits = list(_round_to_text(magnitude, decimal_places=0).lstrip("0"))
    formatted = ""
    for token in reversed(tokens):
        if token.is_code and digits:
            formatted = digits.pop() + formatted
        elif not token.is_code or token.text == "0":
            formatted = token.text + formatted
    return "".join(digits) + formatted


def _format_decimal(magnitude: Decimal, *, pattern: str) -> str:
    match = _NUMBER.fullmatch(pattern)
    # Indian two-digit grouping is not supported.
    if match is None or re.search(r",[#0]{1,2},", match["whole"]):
        raise _UnsupportedFormatError
    magnitude /= 1000 ** len(match["thousands"])
    fraction_pattern = match["fraction"] or ""
    rounded = _round_to_text(magnitude, decimal_places=len(fraction_pattern))
    whole, _, fraction = rounded.partition(".")
    whole = whole.lstrip("0").zfill(match["whole"].count("0"))
    if "," in match["whole"]:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    if match["fraction"] is None:
        return whole
    fraction = fraction.rstrip("0").ljust(fraction_pattern.count("0"), "0")
    return f"{whole}.{fraction}"


def _format_scientific(magnitude: Decimal, *, pattern: str, exponent_code: str) -> str:
    if not re.fullmatch(r"0(\.0+)?", pattern):
        raise _UnsupportedFormatError
    rounded = Context(prec=pattern.count("0"), rounding=ROUND_HALF_UP).plus(magnitude)
    exponent = rounded.adjusted() if rounded else 0
    mantissa = _format_decimal(rounded.scaleb(-exponent), pattern=pattern)
    width = exponent_code.count("0") + 1
    return f"{mantissa}E{exponent:+0{width}}"


# Dates and times


def _format_duration(value: timedelta, code: str) -> str:
    minutes, seconds = divmod(round(value.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    format_match = re.fullmatch(r"\[(h+)\]:mm(:ss)?", _join_tokens(_split_sections(code)[0]))
    if format_match is None or hours < 0:
        raise _UnsupportedFormatError
    text = f"{hours:0{len(format_match[1])}}:{minutes:02}"
    return f"{text}:{seconds:02}" if format_match[2] else text


def _format_date(value: date | time, code: str) -> str:
    tokens = _split_sections(code)[0]
    codes = _list_codes(tokens)
    locale = _LOCALE.search(code)
    is_non_english = locale and not _ENGLISH.fullmatch(locale[1])
    if _SYSTEM_DATE.search(code) or (is_non_english and _STRFTIME_BY_CODE.keys() & codes):
        raise _UnsupportedFormatError
    timestamp = _to_datetime(value)
    units = [code[0] for code in codes if code[0] in "ymdhs"]
    parts = []
    position = 0
    for token in tokens:
        if not token.is_code or token.text in ("/", ".", ","):
            parts.append(token.text)
            continue
        # `m` means minutes after hours or before seconds, and the month otherwise.
        follows_hours = units[:position][-1:] == ["h"]
        is_minutes = follows_hours or units[position + 1 :][:1] == ["s"]
        is_12_hour_clock = "am/pm" in codes
        part = _format_date_part(
            timestamp, token.text, is_minutes=is_minutes, is_12_hour_clock=is_12_hour_clock
        )
        parts.append(part)
        if token.text != "am/pm":
            position += 1
    return "".join(parts)


def _to_datetime(value: date | time) -> datetime:
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    # Round to the nearest second: a stored fraction of a day may be slightly too small.
    return min(value, datetime.max - timedelta(seconds=1)) + timedelta(seconds=0.5)


def _format_date_part(
    timestamp: datetime, code: str, *, is_minutes: bool, is_12_hour_clock: bool
) -> str:
    if code in _STRFTIME_BY_CODE:
        return timestamp.strftime(_STRFTIME_BY_CODE[code])
    if code == "am/pm":
        return "AM" if timestamp.hour < 12 else "PM"
    if code == "yyyy":
        return str(timestamp.year)
    hour_12 = timestamp.hour % 12 or 12
    numbers = {
        "y": timestamp.year % 100,
        "m": timestamp.minute if is_minutes else timestamp.month,
        "d": timestamp.day,
        "h": hour_12 if is_12_hour_clock else timestamp.hour,
        "s": timestamp.second,
    }
    if code[0] not in numbers or len(code) > 2:
        raise _UnsupportedFormatError
    return f"{numbers[code[0]]:0{len(code)}}"

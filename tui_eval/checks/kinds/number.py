"""The `number` check: compare the last number in the reply with the expected value."""

import re
import unicodedata
from collections import deque
from decimal import Decimal
from fractions import Fraction

from tui_eval.checks.kind import LoadContext, ReplyToCheck
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json, format_preview

# Spreadsheets display these units next to a number. They are ignored, as they are in replies.
_UNIT = re.compile(r"^(-?)[$€£¥₹]\s*|\s*[%$€£¥₹]$")

# A one-to-one character mapping, which preserves offsets.
_ASCII_SYMBOL_TABLE = str.maketrans(
    "−–－\u2010\u2011\u2012﹣⁄∕／．٫٬\xa0\u202f\u2009\u2007\u200a", "-------///..'     "
)
_CURRENCY_CODES = "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|KRW|ZAR"
_CURRENCY_SYMBOL = "[$€£¥₹₩₽₪₺]"
_CURRENCY = rf"(?:(?:[A-Z]{{0,2}}\\?{_CURRENCY_SYMBOL}|{_CURRENCY_CODES})[ ]?)"
_FRACTION_SYMBOL = "[¼-¾⅐-⅞]"
_PI = r"(?:π|\\pi(?![a-z])|pi\b)"
_ROOT = r"(?:[√∛∜]|\\sqrt(?:\[\d\])?|\bsqrt(?=\())"
_THOUSANDS_SEPARATOR = r"(?:[ '’]|\\,|\{,\}|,\\!)"
_OPERATOR = r"(?:[+×÷·^]|\\times|\\cdot|\\div|±|\\pm)"
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    **dict.fromkeys(["thousand", "k"], 10**3),
    **dict.fromkeys(["万", "萬"], 10**4),
    **dict.fromkeys(["lakh", "lakhs"], 10**5),
    **dict.fromkeys(["million", "millions", "millionen", "millones", "mio", "mn"], 10**6),
    **dict.fromkeys(["m", "mm"], 10**6),
    **dict.fromkeys(["crore", "crores"], 10**7),
    **dict.fromkeys(["億", "亿"], 10**8),
    **dict.fromkeys(["billion", "milliard", "milliards", "milliarden", "mrd", "bn", "b"], 10**9),
    **dict.fromkeys(["trillion", "t"], 10**12),
}
# Also matches words that are not in _SCALES, such as "thousandths". Those have no value.
_SCALE_WORD = r"""(?: [万萬億亿] | (?i: (?:hundred|thousand)(?:ths?)? | dozen | lakhs? | crores?
    | (?:m|b|tr|quadr)illi(?:on|ard)(?:s|en?|i|es|ths?)? | millones | millón
    | mio | mrd | bn ) \b | mn\b )"""
_SCALE_GAP = r"(?: [*_`$}]{0,3} [ -]? (?:[*_]{1,3}|\\text\{[ ]?)? )"

_NUMERAL = re.compile(
    rf"""
    # Digits in a name or unit are not a number: GPT-4, H2O, x_1, cm^2.
    (?P<name> (?! (?<=\\) [nrt] ) [A-Za-z] (?:[-_]|\}}?[_^]\{{?-?)? \d++ (?:\.\d++)*+ )
    | (?P<minus> (?<![\w%)°-]) - [*_`]{{0,3}} {_CURRENCY}? )?
      # A dollar sign that is attached to the previous word closes a LaTeX formula.
      (?P<currency> (?<={_CURRENCY_SYMBOL}) | (?<={_CURRENCY_SYMBOL}[ ]) (?<!\S\$[ ])
                  | (?<=(?:{_CURRENCY_CODES})[ ]) )?
      (?P<digits>
          # Match the entire numeric expression, even if it cannot be evaluated.
          {_ROOT} [ ]? (?: [({{] [^(){{}}]{{1,40}} [)}}] | \d++ (?:\.\d++)? ) (?:/\d++)?
        | (?: (?: {_PI} | \) ) [ ]?/[ ]? | \}}\{{ ) \d++
        | \d++ (?:-\d++){{2,}}+
        | (?:\d++[ ]?)? {_FRACTION_SYMBOL}
        | \d*+ \\[dt]?frac \{{ [^{{}}]{{1,40}} \}} \{{ [^{{}}]{{1,40}} \}}
        | \d++ [ ] \d++ / \d++
        | (?: \d{{1,3}} (?:{_THOUSANDS_SEPARATOR}\d{{3}}(?!\d))++ | \d++ | (?<![\w.]) \.\d++ )
          (?: (?: [.,:] | \{{,\}} | [eE][-+]? | \^\{{?-? | [ ]?/[ ]?-?
                | \*{{0,2}} (?: [ ]?{_OPERATOR}[ ]? | [ ]x[ ] ) \*{{0,2}} {_CURRENCY}? -?
                | \*\*? | [ ]\*\*?[ ] ) \d++ )*+
          [⁰¹²³⁴⁵⁶⁷⁸⁹]*+
      )
      (?P<factor> [ ]? (?:[*×·]|\\cdot|\\times|\\,)? [ ]? (?:{_PI}|{_ROOT}) (?![({{]?\d) )?
      # In "35m" and "35 K" the letter is a unit, unless the number is an amount of money.
      (?: [*_]{{0,3}}
          (?: (?=[kKMB](?![A-Za-z]))
            | [ ]? (?![a-zK]\$) (?(currency) | (?=[A-Za-z]{{1,2}}[ ]?{_CURRENCY}) ) )
          (?P<suffix> (?i:mm|[kmbt]) ) (?![^\W_]) )?
      (?: {_SCALE_GAP} (?P<scale>{_SCALE_WORD})
          (?P<compound> (?: [ ]? (?:\d++[ ]?)? {_SCALE_WORD} | (?<=[万萬億亿])\d++ )++ )? )?
    """,
    re.VERBOSE,
)

# These patterns match the context of a number, to detect that it is an operand of an expression.
_CONTEXT_LENGTH = 40
_VARIABLE = r"(?: (?<![^\W\d])(?<!['’]) [a-zα-ω] (?![^\W\d]) )"
_LEFT_TERM = rf"(?: (?: [\d²³½%°] | {_VARIABLE} | \\pi ) [)\]}}*_$]* )"
_RIGHT_TERM = rf"(?: [(*_]* (?!a[ ]\w|[a-z]\.[a-z]) {_VARIABLE} | \\pi )"
_TEXT_BEFORE_OPERAND = re.compile(
    rf"""
    (?: {_LEFT_TERM} (?: [ ]? (?:{_OPERATOR}|/) [ ]? | [ ]\*\*?[ ] | [ ]?-[ ] | \*\*?(?=[(]|\Z) )
      # A dash after a word is punctuation, unless the word is the unit of a number.
      | \d [ ]? [A-Za-z]{{1,3}} [ ]-[ ]
      # Without spaces, a hyphen between numbers is a range.
      | \d [)\]}}]+ - | {_VARIABLE} [)\]}}]* -
      | [\w)] (?: [ ]?[/×÷][ ]? | [ ][+*][ ] | \+ )
      | \b (?:sin|cos|tan|log|ln|exp) [ ]? [({{]
    ) [({{*_]* -? {_CURRENCY}? \Z
    """,
    re.VERBOSE,
)
_TEXT_AFTER_OPERAND = re.compile(
    rf"""
      [a-z]? [)*_]* (?: [ ]?{_OPERATOR}[ ]? | [ ][-*][ ] | \* ) {_RIGHT_TERM}
    # After a slash, these letters are the unit of a rate, as in 35/h.
    | [)]* [ ]?/[ ]? (?![dghlms]) {_RIGHT_TERM}
    | [xyz] [-^²³] \d* (?![A-Za-z])
    | \}}\{{
    """,
    re.VERBOSE,
)
# Unlike a hyphen, U+2212 never marks a range.
_TEXT_BEFORE_SUBTRAHEND = re.compile(r"[\d%)]−\W?\Z")

_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(.+)\}\{(.+)\}")
_FRACTION = re.compile(r"(?:(?P<whole>\d+) )?(?P<numerator>-?[\d.]+)/(?P<denominator>[\d.]+)")
_DECIMAL = re.compile(r"-?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,4})?")
# Indian notation uses groups of two digits before the last three.
_GROUPED_BY_COMMAS = re.compile(r"(?!0)\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?")
_GROUPED_BY_POINTS = re.compile(r"\d{1,3}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})")
_MAX_NUMBER_LENGTH = 2000


def validate(check: Json, context: LoadContext) -> list[Json]:
    """Validate the number and store it as a string, which preserves all digits."""
    raw_value = check["number"].strip()
    without_unit = _UNIT.sub(r"\1", raw_value.replace("−", "-"))
    expected_number = context.normalize_number(without_unit)
    if _parse_decimal(expected_number) is None:
        preview = format_preview(raw_value)
        raise InputError(f"'number' is '{preview}', which is not a number. Write it like 1234.5.")
    return [check | {"number": expected_number}]


def run(check: Json, reply: ReplyToCheck) -> Verdict:
    expected_number = _parse_decimal(check["number"])
    if expected_number is None:
        return Verdict.crashed("number", f"the stored value {check['number']} is not a number")
    # Convert through str, so that 0.1 is exactly one tenth.
    tolerance = Fraction(str(check.get("tolerance", 0)))
    expected = f"expected {check['number']}"
    if tolerance:
        expected += f" ± {check['tolerance']}"

    number = _find_last_number(reply.answer_text)
    if number is None:
        return Verdict.failed("number", f"{expected}, but the reply has no number")
    is_operand = _is_operand(number, original_text=reply.answer_text)
    value = None if is_operand else _parse_value(number)
    if value is not None and abs(value - expected_number) <= tolerance:
        return Verdict.ok("number")
    detail = f"{expected}, but the last number is {format_preview(number.group())}"
    if is_operand:
        detail += ", which is an operand of an expression"
    elif value is None:
        detail += ", which cannot be read as one value"
    return Verdict.failed("number", detail, span=number.span())


def _find_last_number(text: str) -> re.Match[str] | None:
    matches = _NUMERAL.finditer(text.translate(_ASCII_SYMBOL_TABLE))
    last = deque((match for match in matches if not match["name"]), maxlen=1)
    return last.pop() if last else None


def _is_operand(number: re.Match[str], *, original_text: str) -> bool:
    """Return whether an operator joins `number` to another term, as in `5 - 3` or `3/x`."""
    start, end = number.span()
    context_start = max(0, start - _CONTEXT_LENGTH)
    return bool(
        _TEXT_BEFORE_OPERAND.search(number.string, context_start, start)
        or _TEXT_BEFORE_SUBTRAHEND.search(original_text, context_start, start)
        or _TEXT_AFTER_OPERAND.match(number.string, end, end + _CONTEXT_LENGTH)
    )


def _parse_value(number: re.Match[str]) -> Fraction | None:
    """Return the value of `number`, or None if it has no single value, such as 10:35 or 1.2.3."""
    digits = _LATEX_FRACTION.sub(r" \1/\2", number["digits"])
    digits = re.sub(" ?/ ?", "/", digits)
    digits = re.sub(f" ?({_FRACTION_SYMBOL})", _expand_fraction_symbol, digits).strip()
    if number["factor"] or number["compound"] or len(digits) > _MAX_NUMBER_LENGTH:
        return None
    value = _parse_fraction(digits) if "/" in digits else _parse_decimal(_remove_separators(digits))
    if value is None:
        return None
    for scale in filter(None, number.group("suffix", "scale")):
        if scale.lower() not in _SCALES:
            return None
        value *= _SCALES[scale.lower()]
    return -value if number["minus"] else value


def _parse_decimal(text: str) -> Fraction | None:
    """Parse a number such as -1234.5 or 1e3, in the digits of any script."""
    if len(text) > _MAX_NUMBER_LENGTH or not _DECIMAL.fullmatch(text):
        return None
    return Fraction(Decimal(text))


def _expand_fraction_symbol(symbol_match: re.Match[str]) -> str:
    fraction = unicodedata.normalize("NFKC", symbol_match[1])
    return " " + fraction.translate(_ASCII_SYMBOL_TABLE)


def _parse_fraction(text: str) -> Fraction | None:
    parts = _FRACTION.fullmatch(text)
    if parts is None:
        return None
    numerator = _parse_decimal(parts["numerator"])
    denominator = _parse_decimal(parts["denominator"])
    if numerator is None or not denominator:
        return None
    whole = int(parts["whole"] or 0)
    return whole + numerator / denominator


def _remove_separators(text: str) -> str:
    text = text.replace("{,}", ",")
    text = re.sub(_THOUSANDS_SEPARATOR, "", text)
    if _GROUPED_BY_COMMAS.fullmatch(text):
        return text.replace(",", "")
    if _GROUPED_BY_POINTS.fullmatch(text):
        text = text.replace(".", "")
    return text.replace(",", ".")

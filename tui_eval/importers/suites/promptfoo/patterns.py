"""Translate a JavaScript regular expression, with no flags, to Python syntax."""

import re

from tui_eval.domain.errors import InputError

_TOKEN = re.compile(r"\\k<\w+>|\\.|\(\?<(?![=!])|\(\?[^:=!<]|\[\^?\]?|[*+?}]\+|\{,|.", re.DOTALL)
_TOKEN_IN_CLASS = re.compile(r"\\.|.", re.DOTALL)
# JavaScript reads any other escaped letter as a literal, which is unlikely to be the intent.
_VALID_ESCAPE_LETTERS = "bBdDwWsSfnrtvxu"
_ASCII_ONLY_ESCAPES = (
    r"\b",
    r"\B",
    r"\d",
    r"\D",
    r"\w",
    r"\W",
)
_JAVASCRIPT_WHITESPACE = r"\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_REPLACEMENTS_OUTSIDE_CLASS = {
    "$": r"\Z",
    "(?<": "(?P<",
    "[]": "(?!)",
    "[^]": r"[\s\S]",
    "{,": r"\{,",
}
_REPLACEMENTS_INSIDE_CLASS = {symbol: f"\\{symbol}" for symbol in "[&|~"}
_UNSUPPORTED_PATTERN_MESSAGE = "its pattern has no exact equivalent in Python."


def build_python_pattern(source: str, *, negated: bool) -> str:
    needs_ascii = any(escape in source for escape in _ASCII_ONLY_ESCAPES)
    outside = dict(_REPLACEMENTS_OUTSIDE_CLASS)
    inside = dict(_REPLACEMENTS_INSIDE_CLASS)
    if needs_ascii:
        # Python's ASCII flag restricts \s as well as \d and \w. JavaScript's \s matches Unicode
        # spaces.
        outside |= {r"\s": r"(?u:\s)", r"\S": r"(?u:\S)"}
        inside[r"\s"] = _JAVASCRIPT_WHITESPACE
    pattern = _translate_pattern(source, outside, inside)
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        raise InputError(_UNSUPPORTED_PATTERN_MESSAGE) from None
    if negated:
        pattern = negate_pattern(pattern)
    return f"(?a){pattern}" if needs_ascii else pattern


def negate_pattern(pattern: str) -> str:
    return rf"\A(?![\s\S]*?(?:{pattern}))"


def _translate_pattern(source: str, outside: dict[str, str], inside: dict[str, str]) -> str:
    pattern = ""
    position = 0
    in_class = False
    while match := (_TOKEN_IN_CLASS if in_class else _TOKEN).match(source, position):
        token = match.group()
        position = match.end()
        if token.startswith(r"\k<"):
            pattern += f"(?P={token[3:-1]})"
            continue
        if _is_python_only_syntax(token):
            raise InputError(_UNSUPPORTED_PATTERN_MESSAGE)
        if in_class:
            pattern += inside.get(token, token)
            in_class = token != "]"
        else:
            pattern += outside.get(token, token)
            in_class = token in ("[", "[^")
    return pattern


def _is_python_only_syntax(token: str) -> bool:
    if token.startswith("\\"):
        letter = token[-1]
        return letter.isascii() and letter.isalpha() and letter not in _VALID_ESCAPE_LETTERS
    is_possessive = len(token) == 2 and token.endswith("+")
    return is_possessive or (token.startswith("(?") and token != "(?<")

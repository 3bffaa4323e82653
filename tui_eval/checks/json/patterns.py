"""Compile and match JSON Schema patterns, which are ECMA-262 regular expressions."""

import re
from functools import lru_cache

from regress import Regex, RegressError

from tui_eval.domain.text import fix_surrogates, format_one_line

_ESCAPE = re.compile(r"\\(?P<character>.)", re.DOTALL)
_ESCAPE_OR_AMBIGUOUS_SYNTAX = re.compile(
    r"""
    \\ (?: [bBdDfnrsStvwW] | c[A-Za-z] | k< | x[0-9A-Fa-f]{2} | u[0-9A-Fa-f]{4} | [^A-Za-z] )
    # Without the u flag these are valid but literal: \A is the letter A, \p{L} is "p{L}".
    | (?P<ambiguous> \\[A-Za-z] | \{,\d+\} | \[\^?\] )
    """,
    re.VERBOSE,
)


class InvalidPatternError(ValueError):
    def __init__(self, pattern: str, reason: str) -> None:
        preview = format_one_line(pattern, limit=80)
        super().__init__(
            f"'{preview}' is not an ECMA-262 (JavaScript) pattern: {reason}. "
            r"Write ^ and $ for \A and \Z, (?<name> for (?P<name>, (?i:...) for (?i), "
            r"and {0,n} for {,n}"
        )


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Regex:
    """Compile with the u flag (per JSON Schema), or without it if the meaning is the same."""
    source = fix_surrogates(pattern)
    try:
        return Regex(_ESCAPE.sub(_escape_for_u_flag, source), "u")
    except RegressError as error:
        if _has_ambiguous_syntax(pattern):
            raise InvalidPatternError(pattern, str(error)) from None
    try:
        # Without the u flag, common patterns such as [\w-.] or an unescaped brace are accepted.
        return Regex(source)
    except RegressError as error:
        raise InvalidPatternError(pattern, str(error)) from None


def _has_ambiguous_syntax(pattern: str) -> bool:
    return any(match["ambiguous"] for match in _ESCAPE_OR_AMBIGUOUS_SYNTAX.finditer(pattern))


def _escape_for_u_flag(escape: re.Match[str]) -> str:
    """Rewrite an identity escape of punctuation as a code point escape, as the u flag requires."""
    character = escape["character"]
    if character.isascii() and character.isalnum():
        return escape.group()
    return f"\\u{{{ord(character):x}}}"


def matches_pattern(pattern: str, text: str) -> bool:
    # regress accepts only strings that can be encoded as UTF-8.
    text = fix_surrogates(text)
    return compile_pattern(pattern).find(text) is not None

"""Checkers for the `format` keyword, as defined by draft 2020-12."""

import re
from functools import partial

from jsonschema import Draft202012Validator, FormatChecker

from tui_eval.checks.json.patterns import InvalidPatternError, compile_pattern

# A default FormatChecker() mixes drafts, and uses draft 3's `time`.
_STANDARD_CHECKER = Draft202012Validator.FORMAT_CHECKER
FORMAT_CHECKER = FormatChecker(formats=())

# Stricter than jsonschema's checker, which only requires an @.
_EMAIL = re.compile(r'("[^"]*"|[^@\s]+)@[^@\s]+')
# Unlike jsonschema's checker, this rejects underscores, extra dashes and non-ASCII digits.
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def _conforms_to_format(name: str, value: object) -> bool:
    # Several standard patterns end in Python's $, which matches before a trailing newline.
    if isinstance(value, str) and value.endswith("\n"):
        return False
    return bool(_STANDARD_CHECKER.conforms(value, name))


for _name in _STANDARD_CHECKER.checkers:
    FORMAT_CHECKER.checks(_name)(partial(_conforms_to_format, _name))


def _matches_if_string(pattern: re.Pattern[str], value: object) -> bool:
    """Return whether `value` matches `pattern`. Formats do not apply to non-strings."""
    return not isinstance(value, str) or pattern.fullmatch(value) is not None


for _name, _pattern in {"email": _EMAIL, "idn-email": _EMAIL, "uuid": _UUID}.items():
    FORMAT_CHECKER.checks(_name)(partial(_matches_if_string, _pattern))


@FORMAT_CHECKER.checks("regex", raises=InvalidPatternError)
def _is_pattern(value: object) -> bool:
    if isinstance(value, str):
        compile_pattern(value)
    return True

"""Parse --param values, and validate request parameters."""

import json
import re
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, to_json
from tui_eval.suite.syntax.tree import parse_scalar

_JSON_PREFIXES = ("{", "[", '"')
# Matches a JSON string that is a file:// path.
_FILE_STRING = re.compile(r'(?<!\\)"file://[^"]')


def parse_params(pairs: list[str]) -> Json:
    """Parse KEY=VALUE `pairs`. Each value is parsed as JSON or as an unquoted suite scalar."""
    params = {}
    for pair in pairs:
        name, equals_sign, text = pair.partition("=")
        if not name or not equals_sign:
            raise InputError(f"--param {pair}: write it as KEY=VALUE, such as temperature=0.")
        try:
            params[name] = _parse_value(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"--param {name}: not valid JSON ({error}).") from None
    if error_message := find_file_param_error(params):
        raise InputError(f"--param: {error_message}")
    return params


def find_file_param_error(params: Json) -> str:
    """Return an error message if a parameter is a file:// path, which is unsupported, else ""."""
    for name, value in params.items():
        if _FILE_STRING.search(to_json(value)):
            return f"the parameter '{name}' cannot come from a file://. Write its value inline."
    return ""


def _parse_value(text: str) -> Any:
    if not text.startswith(_JSON_PREFIXES):
        return parse_scalar(text)
    value = json.loads(text)
    # Reject NaN and Infinity, which Python parses but JSON does not allow.
    json.dumps(value, allow_nan=False)
    return value

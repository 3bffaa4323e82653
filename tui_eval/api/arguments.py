"""Validate the Python API's arguments, with the limits that the flags have.

Each function returns the value in the form that the services take, or raises InputError. None
means that the argument was omitted.
"""

import json
import os
import reprlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, fix_surrogates
from tui_eval.process.terminal import can_prompt
from tui_eval.services.execution import Confirm
from tui_eval.services.options import API_NAMES, DB_VARIABLE, DEFAULT_DB
from tui_eval.suite.fields.params import find_file_param_error


def create_error(name: str, value: object, *, expected: str) -> InputError:
    return InputError(f"{name} must be {expected}, got {reprlib.repr(value)}.")


def parse_boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise create_error(name, value, expected="True or False")
    return value


def parse_string(name: str, value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        raise create_error(name, value, expected="a string")
    return value


def parse_integer(name: str, value: object, *, maximum: int | None = None) -> int | None:
    if value is None:
        return None
    if type(value) is not int or not 1 <= value <= (maximum or value):
        expected = f"an integer from 1 to {maximum}" if maximum else "a positive integer"
        raise create_error(name, value, expected=expected)
    return value


def parse_positive_number(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, int | float) and value is not True and 0 < value <= sys.float_info.max:
        return float(value)
    raise create_error(name, value, expected="a finite number above 0")


def parse_names(name: str, value: object) -> tuple[str, ...]:
    """Accept one name or a non-empty sequence of names. None selects all."""
    if isinstance(value, str):
        return (value,)
    if value is None:
        return ()
    if isinstance(value, Sequence) and value and all(isinstance(item, str) for item in value):
        return tuple(value)
    raise create_error(name, value, expected="a string or a non-empty list of strings")


def parse_api(value: object) -> str | None:
    api = parse_string("api", value)
    if api is not None and api not in API_NAMES:
        raise create_error("api", value, expected=f"one of {', '.join(API_NAMES)}")
    return api


def parse_params(value: object) -> Json | None:
    if value is None:
        return None
    if not isinstance(value, Mapping) or not all(isinstance(key, str) and key for key in value):
        raise create_error("params", value, expected="a dict whose keys are parameter names")
    try:
        text = json.dumps(dict(value), allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"params must hold only JSON values: {error}.") from None
    params: Json = json.loads(fix_surrogates(text))
    if problem := find_file_param_error(params):
        raise InputError(f"params: {problem}")
    return params


def parse_path(name: str, value: Any) -> Path:
    try:
        path = Path(value)
    except TypeError:
        raise create_error(name, value, expected="a path") from None
    if value == "":
        raise create_error(name, value, expected="a path")
    try:
        path.stat()
    except FileNotFoundError:
        # The code that opens the file creates it, or has the better message.
        pass
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is not a usable path: {error}.") from None
    return path


def parse_db(value: object) -> Path:
    """Return an absolute path, so that an `EvalRun` stays valid after `os.chdir`."""
    if value is None:
        value = os.environ.get(DB_VARIABLE) or DEFAULT_DB
    return parse_path("db", value).absolute()


def parse_baseline(value: object) -> int | Path | None:
    if value is None or isinstance(value, int):
        return parse_integer("baseline", value)
    return parse_path("baseline", value)


def parse_confirm(value: Any) -> Confirm | None:
    """Without `value`, withhold consent wherever the command would prompt for it."""
    if value is None:
        return _reject_unconfirmed_hosts if can_prompt() else None
    if not callable(value):
        raise create_error("confirm", value, expected="a function")

    def confirm(question: str) -> bool:
        # A truthy value is no consent: `input` returns "no", and an async function a coroutine.
        return parse_boolean("the result of confirm", value(question))

    return confirm


def _reject_unconfirmed_hosts(question: str) -> bool:
    raise InputError(
        f"no call was made, because a key would go to a new host. {question} To agree, pass "
        "confirm=lambda question: True, or run the suite once with `tui-eval run`."
    )

"""Load and call a user's Python check. This module runs only in the worker subprocess."""

import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from tui_eval.domain.text import Json

_MAX_REASON_LENGTH = 500


def call_check(
    file: str, function_name: str, answer: str, case: Json, named_values: Json
) -> tuple[float | None, str]:
    """Return (score, reason). A failed assert has the score None, so it fails for any `pass_at`."""
    function = _load_function(file, function_name)
    arguments = _bind_arguments(function, answer, case, named_values)
    try:
        result = function(*arguments.args, **arguments.kwargs)
    except AssertionError as error:
        source_line = traceback.extract_tb(error.__traceback__)[-1].line
        return None, (str(error) or f"failed: {source_line}")[:_MAX_REASON_LENGTH]
    score, reason = result if isinstance(result, tuple) else (result, "")
    if not hasattr(score, "__float__") or not 0 <= score <= 1:
        raise TypeError(f"returned {score!r}; return True, False or a score from 0 to 1")
    reason = str(reason or "")
    return float(score), reason[:_MAX_REASON_LENGTH]


def _bind_arguments(
    function: Callable[..., Any], answer: str, case: Json, named_values: Json
) -> inspect.BoundArguments:
    """Bind `named_values` and `case` by name. A second parameter of another name gets `case`."""
    signature = inspect.signature(function)
    arguments = signature.bind_partial(answer)
    _, *parameters = signature.parameters.values()
    for index, parameter in enumerate(parameters):
        name = parameter.name
        if parameter.kind is parameter.VAR_POSITIONAL and index == 0:
            arguments.arguments[name] = (case,)
        elif name in named_values and not (index == 0 and _reads_as_case(function, name, *case)):
            # A default such as `reference="Paris"` is the function's own setting.
            if parameter.default is parameter.empty or not parameter.default:
                arguments.arguments[name] = named_values[name]
        elif index == 0 or name == "case":
            arguments.arguments[name] = case
    return arguments


@cache
def _reads_as_case(function: Callable[..., Any], name: str, *case_keys: str) -> bool:
    """Return whether `function` looks up one of `case_keys` in `name`, as in context["expected"].

    The second parameter of an existing check may have any name.
    """
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        return False
    keys = re.findall(rf"""\b{name}(?:\[|\.get\()\s*['"](\w+)""", source)
    return not set(keys).isdisjoint(case_keys)


@cache
def _load_function(file: str, function_name: str) -> Callable[..., Any]:
    # Let the check import sibling modules, as Python does for a script.
    sys.path.insert(0, str(Path(file).parent))
    function: Callable[..., Any] = runpy.run_path(file)[function_name]
    return function

"""Validate a model that is the user's application. Errors never include a possible API key."""

import re
import shlex
from collections.abc import Iterator

from tui_eval.domain.body_template import PLACEHOLDER, list_placeholders
from tui_eval.domain.suite import HEADER_VARIABLE
from tui_eval.domain.text import Json, map_strings, to_json
from tui_eval.suite.fields.params import find_file_param_error
from tui_eval.suite.problems import InvalidFieldError
from tui_eval.suite.templates.placeholders import is_template_like

# The keys that each kind of application accepts, among those that not every model does.
_KEYS_BY_KIND = {
    "command": ("output",),
    "python": (),
    "url": ("output", "body", "response", "omit", "api_key_env", "headers"),
}
_OPTION_KEYS = ("output", "body", "response", "omit")
APPLICATION_KEYS = (*_KEYS_BY_KIND, *_OPTION_KEYS)
_RESTRICTED_KEYS = (*APPLICATION_KEYS, "model", "base_url", "api", "api_key_env", "headers")
_SHELL_SYNTAX = re.compile(r"[|&;<>$`*~]|^\w+=")
_KEY_ARGUMENT = re.compile(
    r"(?:api[-_]?key|\btoken|_token|secret|password)[= ][\w.-]*\d[\w.-]{12}",
    re.IGNORECASE,
)
API_KEY_PATTERN = re.compile(r"(?<![\w-])sk-[\w-]{16}|\bBearer +[\w.-]{8}")


def find_application_key(fields: Json) -> str:
    """Return "command", "python" or "url", or "" if `fields` is not an application."""
    return next((key for key in _KEYS_BY_KIND if key in fields), "")


def build_application_fields(fields: Json) -> Json:
    """Return a model's `fields` with an application's keys in the form that `Model` has."""
    if fields.keys().isdisjoint(APPLICATION_KEYS):
        return fields
    converted = fields | {"output": "json" if _returns_json(fields) else ""}
    if "url" in converted:
        converted["base_url"] = converted.pop("url")
    return converted


def _returns_json(fields: Json) -> bool:
    output: str = fields.get("output", "text" if "command" in fields else "json")
    return output == "json"


def iter_application_problems(fields: Json) -> Iterator[InvalidFieldError]:
    kind = find_application_key(fields)
    if not kind:
        for key in _OPTION_KEYS:
            if key in fields:
                kinds = " or ".join(
                    f"'{name}'" for name, keys in _KEYS_BY_KIND.items() if key in keys
                )
                yield InvalidFieldError(f"'{key}' is only for a model with a {kinds}.", key)
        return
    for key in _RESTRICTED_KEYS:
        if key in fields and key not in (kind, *_KEYS_BY_KIND[kind]):
            message = f"a model with a '{kind}' cannot have '{key}'. Remove one of the two."
            yield InvalidFieldError(message, key)
    if not _returns_json(fields) and any(fields.get("price", {}).values()):
        yield InvalidFieldError(
            f"without output: json, a '{kind}' reports no token usage, so its only valid price is "
            "zero: price: {input: 0, output: 0}",
            "price",
        )
    if kind == "command" and (error_message := _find_command_error(fields["command"])):
        yield InvalidFieldError(error_message, "command")
    if kind == "url":
        yield from _iter_service_problems(fields)


def _iter_service_problems(fields: Json) -> Iterator[InvalidFieldError]:
    if is_template_like(fields["url"]) or HEADER_VARIABLE.search(fields["url"]):
        yield InvalidFieldError("'url' cannot have a template or a variable.", "url")
    if error_message := _find_body_error(fields.get("body", {})):
        yield InvalidFieldError(error_message, "body")
    if "response" in fields and not _returns_json(fields):
        yield InvalidFieldError("'response' reads JSON, so remove output: text.", "response")
    for name, expression in fields.get("response", {}).items():
        import jmespath

        try:
            jmespath.compile(expression)
        except ValueError as error:
            reason = str(error).splitlines()[0].rstrip(":")
            message = f"'{name}' must be a JMESPath expression, such as answer.text. {reason}."
            yield InvalidFieldError(message, "response", name)


def _find_body_error(body: Json) -> str:
    literal = to_json(map_strings(body, lambda text: PLACEHOLDER.sub("", text)))
    if is_template_like(literal):
        return (
            "the only templates in 'body' are {{ prompt }}, {{ messages }}, {{ history }}, "
            "{{ system }}, {{ tools }} and {{ params }}, in values and with no filters."
        )
    if {"prompt", "messages"}.isdisjoint(list_placeholders(body)):
        return (
            "a model with a 'url' needs a 'body' that has {{ prompt }} or {{ messages }}, such as "
            'body: {question: "{{ prompt }}"}. For a model at an OpenAI-compatible server, '
            "use 'base_url'."
        )
    has_key = _KEY_ARGUMENT.search(literal.replace('": "', "=")) or API_KEY_PATTERN.search(literal)
    if has_key or HEADER_VARIABLE.search(literal):
        return "'body' cannot hold a key or a variable. Send it with 'api_key_env' or 'headers'."
    if find_file_param_error(body):
        return "a value in 'body' cannot come from a file://. Write it inline."
    return ""


def _find_command_error(command: str | list[str]) -> str:
    text = command if isinstance(command, str) else " ".join(command)
    if _KEY_ARGUMENT.search(text) or API_KEY_PATTERN.search(text):
        return (
            "a key is never written in a suite, and 'command' seems to hold one. "
            "Have the program read it from an environment variable."
        )
    if isinstance(command, str):
        argv = _format_as_argv(command)
        return f"'command' must be a list, since it runs without a shell. Write: command: {argv}"
    if not command[0].strip():
        return "'command' must start with the program to run."
    if "\0" in text:
        return "'command' cannot contain the character U+0000."
    return ""


def _format_as_argv(command: str) -> str:
    shell_argv = to_json(["sh", "-c", command])
    if _SHELL_SYNTAX.search(command):
        return shell_argv
    try:
        return to_json(shlex.split(command) or ["python3", "answer.py"])
    except ValueError:
        return shell_argv

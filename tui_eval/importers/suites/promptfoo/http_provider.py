"""Convert an HTTP provider to a model with a `url`. Any header's value may be a key."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from tui_eval.domain.body_template import list_placeholders, render_body
from tui_eval.domain.errors import InputError
from tui_eval.domain.text import Json, map_strings, parse_json_or_text
from tui_eval.importers.suites.promptfoo import nunjucks
from tui_eval.importers.suites.promptfoo.config import PromptfooConfig, as_mapping
from tui_eval.importers.suites.promptfoo.nunjucks import dump_json, format_value
from tui_eval.suite.fields.models import find_model_problems

_KNOWN_KEYS = (
    "url",
    "method",
    "headers",
    "auth",
    "queryParams",
    "body",
    "transformResponse",
    "responseParser",
)
# Without one of these, the service would get a different request.
_UNSUPPORTED_KEYS = (
    "request",
    "transformRequest",
    "multipart",
    "signatureAuth",
    "tls",
    "session",
    "tools",
)
_PUBLIC_HEADERS = ("accept", "accept-language", "user-agent", "anthropic-version")
_PUBLIC_QUERY_PARAMETERS = ("api-version",)
_HEADER_VALUE = re.compile(
    r"(?P<scheme>(?i:Bearer|Basic|Token) +)?"
    r"(?:(?:\{\{\s*env\.|\$\{)(?P<variable>[A-Z_][A-Z0-9_]*)\s*\}\}?|(?P<literal>.*))",
    re.DOTALL,
)
_SECRET_BODY_FIELD = re.compile(
    r'(?:key|token|secret|password|auth|authorization)":"[^"]', re.IGNORECASE
)
_MIN_KEY_LENGTH = 8
_ARROW_FUNCTION = re.compile(r"\(\s*(?P<parameter>\w+)[\w\s,]*\)\s*=>\s*(?P<body>.*)", re.DOTALL)
_ACCESSOR = re.compile(
    r"""\??\.(?P<name>(?!length\b)[A-Za-z_]\w*)|(?:\?\.)?\[(?:(?P<index>\d+)|["'](?P<key>[^"'\\]+)["'])\]""",
    re.ASCII,
)


class PromptInput(NamedTuple):
    """What promptfoo gives a provider for one test and one prompt."""

    text: str
    messages: list[Json]
    variables: Json


def is_http_provider(provider_id: str) -> bool:
    return provider_id.partition(":")[0] in ("http", "https")


def find_body_variables(fields: Json) -> set[str]:
    with suppress(InputError):
        return nunjucks.find_nested_variables(_read_settings(fields).get("body"))
    return set()


def convert_http_provider(
    config: PromptfooConfig, fields: Json, inputs: Sequence[PromptInput], *, location: str
) -> Json:
    """Return a model that posts the body that promptfoo would for each of `inputs`."""
    settings = _read_settings(fields)
    _reject_unsupported_settings(settings)
    url = _build_url(format_value(settings.get("url") or fields["id"]), settings)
    headers = _read_headers(settings)
    content_type = "application/json" if isinstance(settings.get("body"), dict) else ""
    if "application/json" not in headers.pop("content-type", content_type):
        raise InputError("its body is not JSON.")
    body = _build_body(config.load_value(settings.get("body")), inputs)
    model: Json = {"name": urlsplit(url).hostname, "url": url, "body": body}
    model |= _convert_transform(settings.get("transformResponse") or settings.get("responseParser"))
    model_text = dump_json(model)
    if _SECRET_BODY_FIELD.search(dump_json(body).replace(':"{{', ":")):
        raise InputError("its body seems to hold a key.")
    warnings = []
    for name, value in headers.items():
        variable = re.sub(r"\W", "_", f"{location} {name}".upper())
        converted, literal = _convert_header(name, value, variable=variable)
        if len(literal) >= _MIN_KEY_LENGTH and literal in model_text:
            raise InputError(f"its URL or body repeats the header '{name}', which may be a key.")
        if literal:
            warnings.append(f"the value of the header '{name}' is not copied. Set {variable}.")
        model.setdefault("headers", {})[name] = converted
    for problem in find_model_problems(model):
        raise InputError(str(problem))
    for warning in warnings:
        config.add_warning(location, warning)
    config.warn_of_unknown_keys(location, settings, _KNOWN_KEYS)
    return model


def _read_settings(fields: Json) -> Json:
    settings = as_mapping(fields.get("config"), name="config")
    body = settings.get("body")
    return settings | {"body": parse_json_or_text(body)} if isinstance(body, str) else settings


def _reject_unsupported_settings(settings: Json) -> None:
    for key in _UNSUPPORTED_KEYS:
        if settings.get(key):
            raise InputError(f"'config.{key}' has no equivalent. Give a model a 'url' yourself.")
    if format_value(settings.get("method")).upper() != "POST":
        raise InputError("its method is not POST.")


def _build_url(url: str, settings: Json) -> str:
    query = as_mapping(settings.get("queryParams"), name="queryParams")
    if not nunjucks.is_literal(url + "".join(map(format_value, query.values()))):
        raise InputError("its URL is a template. Write the address in its place.")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError("its URL is malformed.") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("it has no URL.")
    pairs = [*parse_qsl(parts.query, keep_blank_values=True), *query.items()]
    if "@" in parts.netloc or any(name not in _PUBLIC_QUERY_PARAMETERS for name, _ in pairs):
        raise InputError("its URL has a query or a user name, which may hold a key.")
    return parts._replace(query=urlencode(pairs), fragment="").geturl()


def _read_headers(settings: Json) -> dict[str, str]:
    """Return the headers by lowercase name, including the one that `auth` sets."""
    headers = list(as_mapping(settings.get("headers"), name="headers").items())
    auth = as_mapping(settings.get("auth"), name="auth")
    if auth.get("type") == "bearer":
        headers.append(("authorization", f"Bearer {auth.get('token')}"))
    elif (auth.get("type"), auth.get("placement")) == ("api_key", "header"):
        headers.append((format_value(auth.get("keyName")), auth.get("value")))
    elif auth:
        raise InputError("its 'auth' is neither a bearer token nor a key in a header.")
    return {name.lower(): format_value(value).strip() for name, value in headers}


def _convert_header(name: str, value: str, *, variable: str) -> tuple[str, str]:
    """Return the suite's value, and the literal text that `variable` replaces in it, if any."""
    match = _HEADER_VALUE.fullmatch(value)
    assert match
    literal = match["literal"] or ""
    if not nunjucks.is_literal(literal):
        raise InputError(f"its header '{name}' is a template.")
    if not value or (name in _PUBLIC_HEADERS and literal):
        return value, ""
    return f"{match['scheme'] or ''}${{{match['variable'] or variable}}}", literal


def _build_body(source: Any, inputs: Sequence[PromptInput]) -> Json:
    """Return a template that reproduces promptfoo's body for all `inputs`."""
    expected_bodies = [
        _render_body(source, entry.variables | {"prompt": entry.text}) for entry in inputs
    ]
    variables = inputs[0].variables
    # A variable that is always the whole prompt is another name for it.
    prompt_names = [
        name
        for name in variables
        if all(entry.variables.get(name) == entry.text for entry in inputs)
    ]
    values = [
        {"prompt": entry.messages[-1]["content"], "messages": entry.messages} for entry in inputs
    ]
    for placeholder in ("{{ prompt }}", "{{ messages }}"):
        with suppress(InputError, KeyError):
            body = _render_body(
                source, variables | dict.fromkeys(["prompt", *prompt_names], placeholder)
            )
            bodies = [render_body(body, entry) for entry in values]
            if list_placeholders(body) and bodies == expected_bodies:
                return body
    names = sorted(nunjucks.find_nested_variables(source))
    raise InputError(
        "its body must have the whole prompt, and nothing else that differs between tests. "
        f"It uses: {', '.join(names) or 'no variable'}."
    )


def _render_body(source: Any, variables: Json) -> Json:
    """Render `source` as promptfoo does, which parses each string that is an array or object."""
    body = map_strings(
        source, lambda text: _parse_container(nunjucks.render_template(text, variables))
    )
    if isinstance(body, str):
        escaped_variables = {
            name: json.dumps(value)[1:-1] if isinstance(value, str) else value
            for name, value in variables.items()
        }
        body = _parse_container(nunjucks.render_template(source, escaped_variables))
    if not isinstance(body, dict):
        raise InputError("its body is not a JSON object.")
    return body


def _parse_container(text: str) -> Any:
    value = parse_json_or_text(text)
    return value if isinstance(value, dict | list) else text


def _convert_transform(source: Any) -> Json:
    """Convert a `transformResponse` that is a path, or several joined by `||`, to JMESPath."""
    expression = format_value(source).strip().rstrip(";")
    root = "json"
    if match := _ARROW_FUNCTION.fullmatch(expression):
        root, expression = match["parameter"], match["body"]
    if expression in ("", root, "text"):
        return {"output": "text"}
    paths = [_convert_path(path.strip(), root=root) for path in expression.split("||")]
    return {"response": {"output": " || ".join(paths)}}


def _convert_path(source: str, *, root: str) -> str:
    if source == root or _ACCESSOR.sub("", source) != root or not source.startswith(root):
        raise InputError("its 'transformResponse' is code, and not a path such as json.answer.")
    path = ""
    for match in _ACCESSOR.finditer(source):
        if match["index"]:
            path += f"[{match['index']}]"
        else:
            path += "." + (match["name"] or dump_json(match["key"]))
    return path.removeprefix(".")

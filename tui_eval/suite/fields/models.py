"""Build a suite's models and embeddings model. Errors never include a possible API key."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import HEADER_VARIABLE, Model
from tui_eval.domain.text import Json
from tui_eval.suite.document import SuiteDocument
from tui_eval.suite.fields.applications import (
    API_KEY_PATTERN,
    APPLICATION_KEYS,
    build_application_fields,
    find_application_key,
    iter_application_problems,
)
from tui_eval.suite.fields.params import find_file_param_error
from tui_eval.suite.included_files import FILE_PREFIX
from tui_eval.suite.problems import InvalidFieldError
from tui_eval.suite.templates.placeholders import is_template_like, render_without_row

# A long name with lowercase letters is more likely the key itself.
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}")
_SERVER_KEYS = ("model", "base_url", "api", "api_key_env", "headers")
_AUXILIARY_MODEL_KEYS = {*_SERVER_KEYS, "name", "params", "price", "concurrency", "rpm", "timeout"}
_UNSUPPORTED_EMBEDDINGS_KEYS = (*APPLICATION_KEYS, "system", "api")
_RESERVED_EMBEDDINGS_PARAMS = ("model", "input", "encoding_format")

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_RESERVED_HEADERS = (
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "transfer-encoding",
    "upgrade",
)
_SECRET_HEADER = re.compile(r"(?:auth|authorization|cookie|secret|password|token|api[-_]?key)$")
# Other headers that end in "key" may contain either a secret or an ordinary value.
_LONG_TOKEN = re.compile(r"[\w+/=.-]{16}")
_MALFORMED_VARIABLE = re.compile(r"\$[{A-Za-z_]")


def build_models(document: SuiteDocument) -> tuple[tuple[Model, ...], dict[str, str]]:
    """Return the valid entries of `models`, and the "file:line" of each by name."""
    models = []
    locations: dict[str, str] = {}
    for index, entry in enumerate(document.config.get("models") or []):
        key_path = ("models", index)
        if document.is_invalid(*key_path):
            continue
        fields = {"model": entry} if isinstance(entry, str) else entry
        name = fields.get("name") or fields.get("model")
        if not name:
            document.report_error(_format_missing_name_message(fields), *key_path)
            continue
        if name in locations:
            message = f"there are two models called '{name}'. Give each a 'name' of its own."
            document.report_error(message, *key_path)
        for problem in find_model_problems(fields):
            document.report_error(str(problem), *key_path, *problem.path)
        for key in fields.keys() & {"system", "params"}:
            try:
                fields[key] = render_without_row(
                    fields[key], hint="A model has no dataset, so move this to a case that has one."
                )
            except InputError as error:
                document.report_error(f"in a model's '{key}', {error}", *key_path, key)
        locations[name] = document.format_location(*key_path)
        models.append(create_model(fields))
    return tuple(models), locations


def build_embeddings(document: SuiteDocument) -> Model | None:
    entry = document.config.get("embeddings")
    if entry is None or document.is_invalid("embeddings"):
        return None
    fields = {"model": entry} if isinstance(entry, str) else entry
    for problem in _find_embeddings_problems(fields):
        document.report_error(str(problem), "embeddings", *problem.path)
    return create_model(fields)


def build_judge(document: SuiteDocument, models: Sequence[Model]) -> Json:
    """Return the value of `SuiteSettings.judge`. Its model may be the name of one of `models`."""
    config = document.config.get("judge")
    if config is None or document.is_invalid("judge"):
        return {}
    entry = config["model"]
    fields = {"model": entry} if isinstance(entry, str) else entry
    for problem in iter_auxiliary_model_problems(fields, owner="a judge"):
        document.report_error(str(problem), "judge", "model", *problem.path)
    instructions = config.get("instructions", "")
    try:
        instructions = render_without_row(instructions, hint="Every case gets the same ones.")
    except InputError as error:
        document.report_error(f"in the judge's 'instructions', {error}", "judge", "instructions")
    model = next((model for model in models if model.name == entry), None)
    if model and model.is_application:
        message = f"{model.name} is an application, so it cannot be the judge."
        document.report_error(message, "judge", "model")
    return {
        "model": asdict(replace(model, system="", params={}) if model else create_model(fields)),
        "instructions": instructions.strip(),
        "examples": config.get("examples", 0),
    }


def create_model(fields: Json) -> Model:
    name = fields.get("name") or fields.get("model")
    model_fields: Json = {"name": name, "model": name} | build_application_fields(fields)
    return Model(**model_fields)


def _format_missing_name_message(fields: Json) -> str:
    if key := find_application_key(fields):
        return f"a model with a '{key}' needs a 'name', such as our-app."
    return "this model needs 'model': the model's id on its server."


def _find_embeddings_problems(fields: Json) -> Iterator[InvalidFieldError]:
    for key in _UNSUPPORTED_EMBEDDINGS_KEYS:
        if key in fields:
            yield InvalidFieldError(f"'embeddings' cannot have '{key}'. Remove it.", key)
    if not fields.keys().isdisjoint(APPLICATION_KEYS):
        return
    if fields.keys().isdisjoint({"name", "model"}):
        yield InvalidFieldError("'embeddings' needs 'model': the model's id on its server.")
    params = fields.get("params", {})
    for name in _RESERVED_EMBEDDINGS_PARAMS:
        if name in params:
            yield InvalidFieldError(f"'{name}' is set by tui-eval. Remove it.", "params", name)
    if is_template_like(params):
        yield InvalidFieldError("the 'params' of 'embeddings' cannot be templates.", "params")
    yield from find_model_problems(fields)


def iter_auxiliary_model_problems(fields: Json, *, owner: str) -> Iterator[InvalidFieldError]:
    """Validate the model of `owner`, such as "a judge"."""
    for key in sorted(fields.keys() - _AUXILIARY_MODEL_KEYS):
        yield InvalidFieldError(f"{owner}'s model cannot have '{key}'. Remove it.", key)
    if fields.keys().isdisjoint({"name", "model"}):
        yield InvalidFieldError(_format_missing_name_message(fields))
    if is_template_like(fields):
        yield InvalidFieldError(f"{owner}'s model cannot have a template.")
    yield from find_model_problems(fields)


def find_model_problems(fields: Json) -> Iterator[InvalidFieldError]:
    variable = fields.get("api_key_env")
    if variable and not _VARIABLE_NAME.fullmatch(variable):
        yield InvalidFieldError(
            "'api_key_env' must be the name of an environment variable, such as MY_KEY. "
            "Put the key itself in that variable."
        )
    if error_message := find_file_param_error(fields.get("params", {})):
        yield InvalidFieldError(error_message, "params")
    yield from iter_application_problems(fields)
    yield from _find_header_problems(fields)


def _find_header_problems(fields: Json) -> Iterator[InvalidFieldError]:
    seen_names = set()
    for name, value in fields.get("headers", {}).items():
        error_message = _find_header_name_error(name) or _find_header_value_error(name, value)
        if not error_message and name.lower() in seen_names:
            error_message = f"the header '{name}' is a duplicate. Remove one."
        if not error_message and name.lower() == "authorization" and fields.get("api_key_env"):
            error_message = f"'api_key_env' sets the header '{name}' too. Remove one of the two."
        if error_message:
            yield InvalidFieldError(error_message, "headers", name)
        seen_names.add(name.lower())


def _find_header_name_error(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        return "a header name must be ASCII letters, digits and hyphens, as in X-Team: support."
    if name.lower() in _RESERVED_HEADERS:
        return f"the header '{name}' is set by tui-eval. Remove it."
    return ""


def _find_header_value_error(name: str, value: str) -> str:
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        return f"the header '{name}' must be a single line of ASCII text."
    if value.startswith(FILE_PREFIX):
        return f"the header '{name}' cannot come from a file. Use a variable, such as ${{MY_KEY}}."
    variables = HEADER_VARIABLE.findall(value)
    literal = HEADER_VARIABLE.sub("\n", value)
    names_are_valid = all(_VARIABLE_NAME.fullmatch(variable) for variable in variables)
    if _MALFORMED_VARIABLE.search(literal) or is_template_like(literal) or not names_are_valid:
        return f"in the header '{name}', write an environment variable as ${{MY_KEY}}."
    if _contains_secret(name.lower(), literal=literal, has_variable=bool(variables)):
        return (
            f"a key is never written in a suite, and the header '{name}' seems to hold one. "
            'Put it in an environment variable, and write "${MY_KEY}" in its place.'
        )
    return ""


def _contains_secret(name: str, *, literal: str, has_variable: bool) -> bool:
    is_secret_header = _SECRET_HEADER.search(name)
    if is_secret_header and not has_variable:
        return True
    if (is_secret_header or name.endswith("key")) and _LONG_TOKEN.search(literal):
        return True
    return API_KEY_PATTERN.search(literal) is not None

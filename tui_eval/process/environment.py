"""Look up API key variables in the environment, falling back to `.env`.

Variables from `.env` are never exported, so no command or check inherits them. The file may come
from an untrusted repository, so it cannot set the URL for a key from the environment.
"""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tui_eval.domain.errors import InputError

GENERIC_KEY = "LLM_API_KEY"
GENERIC_URL = "LLM_BASE_URL"
AZURE_ENDPOINT = "AZURE_OPENAI_ENDPOINT"

_ENV_FILE = Path(".env")
_MAX_BYTES = 1_000_000
# The variables that override the base URL in the providers' SDKs, for example for a gateway.
KEY_VARIABLE_BY_SDK_URL_VARIABLE = {
    "ANTHROPIC_BASE_URL": "ANTHROPIC_API_KEY",
    "GOOGLE_GEMINI_BASE_URL": "GEMINI_API_KEY",
    "GROQ_BASE_URL": "GROQ_API_KEY",
    "OPENAI_API_BASE": "OPENAI_API_KEY",
    "OPENAI_BASE_URL": "OPENAI_API_KEY",
}
_KEY_VARIABLE_BY_URL_VARIABLE = {
    GENERIC_URL: GENERIC_KEY,
    AZURE_ENDPOINT: "AZURE_OPENAI_API_KEY",
    **KEY_VARIABLE_BY_SDK_URL_VARIABLE,
}


class _EnvFile(NamedTuple):
    values: dict[str, str]
    # Reported only if a variable is missing, because the file may belong to another program.
    error_message: str = ""


class EnvironmentVariables(Mapping[str, str]):
    """The environment plus `.env`, which is read only if the environment lacks a variable."""

    @cached_property
    def _file(self) -> _EnvFile:
        return _read_env_file()

    def __getitem__(self, name: str) -> str:
        if name in os.environ:
            return os.environ[name]
        if name == GENERIC_URL:
            # It applies only to a model with no other URL. See `get_default_url`.
            raise KeyError(name)
        return self._get_file_value(name)

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys([*os.environ, *self._file.values])
        return iter([name for name in names if name in self])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _get_file_value(self, name: str) -> str:
        if _KEY_VARIABLE_BY_URL_VARIABLE.get(name, "") in os.environ:
            raise KeyError(name)
        return self._file.values[name]

    def list_file_variables(self) -> list[tuple[str, str]]:
        """Return every (name, value) in `.env`, including unused ones."""
        return list(self._file.values.items())

    def get_default_url(self) -> str:
        """Return LLM_BASE_URL from `.env`, unless the environment sets it or LLM_API_KEY."""
        if GENERIC_URL in os.environ or GENERIC_KEY in os.environ:
            return ""
        return self._file.values.get(GENERIC_URL, "").strip()

    def get_paired_url(self, key_name: str) -> str:
        """Return the base URL that is set with `key_name`, or "". The key is for that host only."""
        url_names = [name for name, key in _KEY_VARIABLE_BY_URL_VARIABLE.items() if key == key_name]
        urls = [os.environ.get(name, "") for name in url_names]
        if urls and key_name not in os.environ:
            urls = [self._file.values.get(name, "") for name in url_names] + urls
        return next(filter(None, map(str.strip, urls)), "")

    def explain_missing_variable(self, name: str) -> str:
        """Return the reason that `.env` did not supply `name`, or "" if it is simply absent."""
        if name in os.environ and self._file.values.get(name):
            return f"{_ENV_FILE} sets it, but an empty value in the environment overrides that."
        if name in self._file.values and name not in self:
            return f"Its value in {_ENV_FILE} is ignored when the key comes from the environment."
        return self._file.error_message


def load_variables() -> EnvironmentVariables:
    return EnvironmentVariables()


def _read_env_file() -> _EnvFile:
    # `.env` may be a virtual environment directory.
    if not _ENV_FILE.is_file():
        return _EnvFile(values={})
    # Use only the parser, which does not log or expand ${NAME}. Expansion could leak a key.
    from dotenv.parser import parse_stream

    from tui_eval.formats.text import open_text

    try:
        with open_text(_ENV_FILE, _MAX_BYTES) as file:
            statements = list(parse_stream(file))
    except InputError as error:
        return _EnvFile(values={}, error_message=str(error))
    values = {}
    error_message = ""
    for statement in statements:
        if statement.error:
            error_message = (
                error_message or f"{_ENV_FILE}:{statement.original.line} could not be read."
            )
        elif statement.key and statement.value is not None:
            values[statement.key] = statement.value
    return _EnvFile(values=values, error_message=error_message)

"""Read API keys from the environment, and redact them from everything that servers send."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import HEADER_VARIABLE, Model
from tui_eval.domain.text import fix_surrogates
from tui_eval.process.environment import GENERIC_KEY, EnvironmentVariables
from tui_eval.providers.presets import PRESET_KEY_VARIABLES, get_preset
from tui_eval.providers.routing import Environment, check_key_host, extract_host

MASK = "[key]"
# A shorter key is a placeholder such as "none", and redacting it would corrupt replies.
_MIN_KEY_LENGTH = 8
# A prefix or suffix of this length identifies a key.
_FRAGMENT_LENGTH = 8
# The length of the suffix that servers show after asterisks or dots.
_MASKED_SUFFIX_LENGTH = 4
_KEY_LIKE_WORD = re.compile(r"[\w*.+/=-]{5,}")
_SECRET_NAME = re.compile(r"(?:^|_)(?:API)?(?:KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# The minimum for a secret inferred from its variable's name. A shorter one may be a common word.
_MIN_INFERRED_SECRET_LENGTH = 16
_AUTH_SCHEME_TOKEN = re.compile(r"^(?:bearer|basic|token)\s+(\S{8,})$", re.IGNORECASE)
# Each level of nested JSON doubles the backslashes.
_EXTRA_BACKSLASHES = r"\\{0,6}"


class ApiKey:
    """A model's key, and the values of other variables that are redacted with it.

    Its repr is masked, because crash reports print local variables.
    """

    def __init__(
        self,
        secret: str = "",
        *,
        variables: Mapping[str, str] | None = None,
        extra_secrets: Iterable[str] = (),
    ) -> None:
        self._secret = secret
        self._variables = variables or {}
        values = set()
        for value in (secret, *self._variables.values(), *extra_secrets):
            values.update(_list_secret_forms(value))
        values.discard("")
        self._values = values
        # Longest first, since one secret may contain another.
        self._secrets = [_Secret(value) for value in sorted(values, key=len, reverse=True)]

    def __repr__(self) -> str:
        return MASK

    def with_secrets_of(self, other: "ApiKey") -> "ApiKey":
        """Return a key that sends the same values, and also redacts those of `other`."""
        secrets = self._values | other._values  # noqa: SLF001
        return ApiKey(self._secret, variables=self._variables, extra_secrets=secrets)

    def build_header(self, name: str, *, prefix: str = "") -> dict[str, str]:
        """Return the header `name` with the key as its value, or {} if there is no key."""
        if not self._secret:
            return {}
        return {name: prefix + self._secret}

    def expand_header(self, raw_value: str) -> str:
        """Substitute each `${NAME}` in `raw_value`."""
        return HEADER_VARIABLE.sub(lambda match: self._variables[match[1]], raw_value.strip())

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = secret.redact(text)
        return text

    def redact_json(self, value: Any) -> Any:
        """Redact each string and key in the JSON `value`, and replace lone surrogates."""
        if isinstance(value, dict):
            return {self.redact_json(key): self.redact_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_json(item) for item in value]
        return self.redact(fix_surrogates(value)) if isinstance(value, str) else value

    def redact_partial(self, text: str) -> str:
        """Redact partial `text`, and drop a suffix that may be the start of a key."""
        text = self.redact(text)
        for secret in self._secrets:
            text = secret.strip_trailing_prefix(text)
        return text

    def redact_fragments(self, message: str) -> str:
        """Redact an error `message`, in which a server may quote only a key's prefix or suffix."""
        message = self.redact(message)
        for secret in self._secrets:
            message = secret.redact_fragments(message)
        return message


def _list_secret_forms(value: str) -> list[str]:
    """Return `value` and its tokens, since a server may quote only the token of "Bearer TOKEN"."""
    long_words = [word for word in value.split() if len(word) >= _MIN_INFERRED_SECRET_LENGTH]
    return [value, *long_words, *_AUTH_SCHEME_TOKEN.findall(value)]


def _build_escape_pattern(character: str) -> str:
    """Build a pattern that matches `character` in any of its JSON encodings."""
    if character.isascii() and character.isalnum():
        return character
    json_escape = re.escape(json.dumps(character)[1:-1])
    unicode_escape = rf"\\u(?i:{ord(character):04x})"
    return f"{_EXTRA_BACKSLASHES}(?:{json_escape}|{unicode_escape}|{re.escape(character)})"


class _Secret:
    def __init__(self, secret: str) -> None:
        self._secret = secret
        self._is_long_enough = len(secret) >= _MIN_KEY_LENGTH
        self._pattern = re.compile("".join(map(_build_escape_pattern, secret)))

    def redact(self, text: str) -> str:
        if not self._is_long_enough:
            return text
        return self._pattern.sub(MASK, text)

    def strip_trailing_prefix(self, text: str) -> str:
        for length in reversed(range(_MASKED_SUFFIX_LENGTH, len(self._secret))):
            key_prefix = self._secret[:length]
            if text.endswith(key_prefix):
                return text.removesuffix(key_prefix)
        return text

    def redact_fragments(self, message: str) -> str:
        if not self._is_long_enough:
            as_whole_word = rf"(?<!\w){re.escape(self._secret)}(?!\w)"
            return re.sub(as_whole_word, MASK, message)
        return _KEY_LIKE_WORD.sub(self._redact_word, message)

    def _redact_word(self, match: re.Match[str]) -> str:
        word = match.group()
        start = self._secret[:_FRAGMENT_LENGTH]
        end = self._secret[-_FRAGMENT_LENGTH:]
        key_suffix = self._secret[-_MASKED_SUFFIX_LENGTH:]
        is_masked_key = word.rstrip(".").endswith((f"*{key_suffix}", f".{key_suffix}"))
        return MASK if start in word or end in word or is_masked_key else word


def get_key(model: Model, environment: Environment) -> ApiKey:
    """Read the model's key and the variables in its headers.

    Raise `InputError` if one is missing, malformed or paired with another host.
    """
    check_key_host(model, environment)
    variable = model.api_key_env
    secret = _read_variable(variable, environment)
    if is_withheld(variable, model, environment):
        if _needs_key(model):
            raise InputError(describe_withheld_key(variable, model))
        secret = ""
    for name in model.header_variables:
        if is_withheld(name, model, environment):
            raise InputError(describe_withheld_key(name, model))
    if not secret and _needs_key(model):
        hint = _format_setup_hint([variable], environment)
        raise InputError(f"{model.name} needs a key for {model.host}. {hint}")
    variables = {name: _read_variable(name, environment) for name in model.header_variables}
    missing = [name for name, value in variables.items() if not value]
    if missing:
        hint = _format_setup_hint(missing, environment)
        raise InputError(f"the headers of {model.base_name} use a variable that is not set. {hint}")
    return ApiKey(secret, variables=variables)


def is_withheld(variable: str, model: Model, environment: Environment) -> bool:
    """Return whether `variable` is set together with the base URL of another host."""
    if not isinstance(environment, EnvironmentVariables) or not environment.get(variable):
        return False
    url = environment.get_paired_url(variable)
    return bool(url) and extract_host(url) != model.host.lower()


def describe_withheld_key(variable: str, model: Model) -> str:
    return (
        f"{variable} is set together with another base URL, so it is not sent to {model.host}. "
        f"To send it there, export {variable} with that host's base URL, or with none."
    )


def _format_setup_hint(names: list[str], environment: Environment) -> str:
    settings = " ".join(f"{name}=..." for name in names)
    hint = f"Put it in .env, or set it: export {settings}"
    if isinstance(environment, EnvironmentVariables):
        return f"{environment.explain_missing_variable(names[0])} {hint}".strip()
    return hint


def _read_variable(variable: str, environment: Environment) -> str:
    secret = environment.get(variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(
            f"{variable} has an invisible or non-ASCII character in it. Copy the key again."
        )
    if HEADER_VARIABLE.search(secret):
        raise InputError(f"{variable} refers to another variable. Set it to the key itself.")
    return secret


def get_known_keys(named_variables: Iterable[str], environment: Environment) -> ApiKey:
    """Collect the keys that an application could return, from its environment or from `.env`."""
    key_variables = {*PRESET_KEY_VARIABLES, *named_variables}
    settings = list(environment.items())
    if isinstance(environment, EnvironmentVariables):
        # A command can still read a key in `.env` that the environment overrides.
        settings += environment.list_file_variables()
    keys = []
    for name, raw_value in settings:
        value = raw_value.strip()
        if name in key_variables or name.endswith("_API_KEY"):
            is_key = len(value) >= _MIN_KEY_LENGTH
        else:
            is_key = len(value) >= _MIN_INFERRED_SECRET_LENGTH and bool(_SECRET_NAME.search(name))
        if is_key:
            keys.append(value)
    return ApiKey(extra_secrets=keys)


def _needs_key(model: Model) -> bool:
    if model.api_key_env in ("", GENERIC_KEY):
        return False
    preset = get_preset(model.preset)
    return not (preset.is_local and model.api_key_env == preset.key_env)

"""Track the user's consent to sending a model's keys to its host.

A suite or a database from someone else can name any host and any variable. So a run stores a
consent mark for each URL: a hash of the URL and its keys, which cannot be forged without them.
"""

import hashlib
from collections.abc import Iterable

from tui_eval.domain.suite import Model, Run, RunOptions
from tui_eval.domain.text import compute_hash
from tui_eval.process.environment import GENERIC_KEY
from tui_eval.providers.keys import is_withheld
from tui_eval.providers.presets import PRESET_KEY_VARIABLES, PRESETS
from tui_eval.providers.routing import Environment, extract_host

# A slow, short hash makes a mark of little use for brute-forcing a key.
_HASH_ROUNDS = 100_000
_MARK_BYTES = 4


def compute_consent_marks(models: Iterable[Model], environment: Environment) -> list[str]:
    """Compute the consent marks to store with a new run."""
    with_keys = [model for model in _deduplicate(models) if _get_custom_keys(model, environment)]
    return [_compute_mark(model, environment) for model in with_keys]


def has_consent(
    model: Model, *, run: Run, cli_options: RunOptions, environment: Environment
) -> bool:
    """Return whether `run` records any consent that `model` needs.

    `cli_options` are the flags and variables of the current invocation.
    """
    if not _needs_mark(model, cli_options, environment):
        return True
    return _compute_mark(model, environment) in run.options.consent_marks


def find_unconfirmed_models(
    models: Iterable[Model],
    *,
    runs: Iterable[Run],
    cli_options: RunOptions,
    environment: Environment,
) -> list[Model]:
    """Return the models that would send variables to a non-preset host with no consent in `runs`.

    `runs` is consumed only until every model's mark has been found.
    """
    preset_hosts = {extract_host(preset.base_url) for preset in PRESETS.values()}
    by_mark = {}
    for model in _deduplicate(models):
        is_preset_host = model.preset or model.host in preset_hosts
        if not is_preset_host and _needs_mark(model, cli_options, environment):
            by_mark[_compute_mark(model, environment)] = model
    for run in runs:
        if not by_mark:
            break
        for mark in run.options.consent_marks:
            by_mark.pop(mark, None)
    return list(by_mark.values())


def _deduplicate(models: Iterable[Model]) -> Iterable[Model]:
    """Return one model for each combination of URL and key variables, which share a mark."""
    return {(model.base_url, *model.key_variables): model for model in models}.values()


def _needs_mark(model: Model, cli_options: RunOptions, environment: Environment) -> bool:
    keys = _get_custom_keys(model, environment)
    cli_base_url = cli_options.base_url or cli_options.env_base_url
    if list(keys) == [GENERIC_KEY] and model.base_url == cli_base_url.strip():
        return False
    return bool(keys)


def _get_custom_keys(model: Model, environment: Environment) -> dict[str, str]:
    """Return the variables that `model` sends, except preset keys, which reach no other host."""
    keys = {}
    for name in model.key_variables:
        is_sent = environment.get(name) and not is_withheld(name, model, environment)
        if is_sent and name not in PRESET_KEY_VARIABLES:
            keys[name] = environment[name]
    return keys


def _compute_mark(model: Model, environment: Environment) -> str:
    digest = hashlib.pbkdf2_hmac(
        "sha256",
        password=compute_hash(_get_custom_keys(model, environment)).encode(),
        salt=compute_hash(model.base_url).encode(),
        iterations=_HASH_ROUNDS,
        dklen=_MARK_BYTES,
    )
    return digest.hex()

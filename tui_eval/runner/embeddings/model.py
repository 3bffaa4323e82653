"""Route the embeddings model of a suite's `similar` checks.

Each check records the model's identity, so changing the model changes `checks_id`.
"""

from dataclasses import asdict, replace

from tui_eval.checks.kinds import similar
from tui_eval.domain.case import Case
from tui_eval.domain.suite import Model, RunOptions, Suite
from tui_eval.domain.text import compute_hash
from tui_eval.process.environment import load_variables
from tui_eval.providers.routing import (
    Environment,
    check_stored_hosts,
    format_host_and_keys,
    resolve_model_urls,
)
from tui_eval.suite.loader import LoadedSuite

# Shorter than a completion's timeout, since nothing is generated.
_TIMEOUT_SECONDS = 60.0
_HASH_CHARACTERS = 8


def with_routed_embeddings(loaded: LoadedSuite, options: RunOptions, *, must_route: bool) -> Suite:
    """Return the suite with its embeddings model routed, or unchanged if no case uses `similar`."""
    suite = loaded.suite
    configured_model = loaded.embeddings
    if configured_model is None or not any(map(similar.list_similar_checks, suite.cases)):
        return suite
    [model] = resolve_model_urls(
        [replace(configured_model, timeout=configured_model.timeout or _TIMEOUT_SECONDS)],
        # The other flags are for the models that are compared.
        options=RunOptions(
            base_url=options.base_url,
            env_base_url=options.env_base_url,
            timeout=options.timeout,
        ),
        environment=load_variables(),
        source_locations={configured_model.name: loaded.embeddings_location},
        must_route=must_route,
    )
    identity = _compute_identity(model)
    return replace(
        suite,
        cases=tuple(_with_embeddings_identity(case, identity) for case in suite.cases),
        settings=replace(suite.settings, embeddings=asdict(model)),
    )


def _compute_identity(model: Model) -> str:
    """Identify `model` by its URL and headers too, since either can select the actual model."""
    headers = {name.lower(): value for name, value in model.headers.items()}
    details = compute_hash(model.base_url.rstrip("/"), model.params, headers)
    return f"{model.model} at {model.host} ({details[:_HASH_CHARACTERS]})"


def _with_embeddings_identity(case: Case, identity: str) -> Case:
    checks = []
    for check in case.checks:
        is_similar = similar.NAME in check
        checks.append(check | {similar.EMBEDDINGS_MODEL_KEY: identity} if is_similar else check)
    return replace(case, checks=checks)


def describe_embeddings(suite: Suite) -> list[str]:
    """Return the summary line for the embeddings model, or [] if the suite has none."""
    model = suite.settings.embeddings_model
    if model is None:
        return []
    host = model.host or "no address yet"
    return [f"  embeddings, by {model.name} -> {host}"]


def describe_embeddings_consent(suite: Suite, environment: Environment) -> str:
    """Return the host and keys to confirm, for a suite that was loaded from the database."""
    model = suite.settings.embeddings_model
    assert model is not None
    check_stored_hosts([model], environment)
    return format_host_and_keys(model, environment)

"""Resolve a model's token rates: the user's `price`, or else its provider's list price."""

from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json
from tui_eval.providers.presets import PRESETS
from tui_eval.providers.pricing.rates import Rates

if TYPE_CHECKING:
    from tui_eval.providers.pricing.price_list import ListPrice

# Maps each hosted preset to its genai-prices provider id. Azure is omitted, since a deployment's
# name does not identify its model.
_PRICE_LIST_ID_BY_PRESET = {
    "anthropic": "anthropic",
    "deepseek": "deepseek",
    "gemini": "google",
    "groq": "groq",
    "mistral": "mistral",
    "openai": "openai",
    "openrouter": "openrouter",
}

# The parameters that select a service tier, and the values that select the default tier.
_SERVICE_TIER_PARAMS = ("service_tier", "speed")
_DEFAULT_SERVICE_TIERS = (None, "auto", "default", "standard", "standard_only", "on_demand")


def get_rates(model: Model, *, input_tokens: int, params: Json | None = None) -> Rates | None:
    """Return the current rates, or None if they are unknown. They may depend on `input_tokens`."""
    price = model.price
    if price:
        return Rates(
            input=price["input"],
            output=price["output"],
            cache_read=price.get("cached_input", price["input"]),
            cache_write=price["input"],
            hour_cache_write=price["input"],
            audio_input=price["input"],
            audio_output=price["output"],
        )
    list_price = find_list_price(model)
    if list_price is None:
        return None
    return list_price.get_rates(
        input_tokens=input_tokens,
        service_tier_params=get_service_tier_params(model.params if params is None else params),
        at=datetime.now(UTC),
    )


def get_service_tier_params(params: Json) -> Json:
    """Return the entries of `params` that select a non-default service tier."""
    return {
        name: params[name]
        for name in _SERVICE_TIER_PARAMS
        if params.get(name) not in _DEFAULT_SERVICE_TIERS
    }


def find_list_price(model: Model) -> "ListPrice | None":
    """Return the model's list price. The first hosted model loads the list, which is slow."""
    if model.price or not _uses_preset_url(model):
        return None
    return _find_cached_price(_PRICE_LIST_ID_BY_PRESET[model.preset], model.model)


def has_reported_cost(model: Model) -> bool:
    """Return whether the model's server is known to report the cost of each call."""
    return model.preset == "openrouter" and _uses_preset_url(model)


def may_report_cost(model: Model) -> bool:
    """Return whether a call's cost can be known without a price, as from an application's JSON."""
    return has_reported_cost(model) or bool(model.output)


def uses_list_price(model: Model) -> bool:
    """Return whether the model's costs come from a list price, without loading the list."""
    return _uses_preset_url(model) and not model.price and not has_reported_cost(model)


def _uses_preset_url(model: Model) -> bool:
    return (
        model.preset in _PRICE_LIST_ID_BY_PRESET
        and model.base_url == PRESETS[model.preset].base_url
    )


@cache
def _find_cached_price(provider: str, name: str) -> "ListPrice | None":
    from tui_eval.providers.pricing.price_list import find_price

    return find_price(provider, name)

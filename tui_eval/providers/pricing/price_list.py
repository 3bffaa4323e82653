"""Look up list prices in the snapshot bundled with genai-prices. An uncertain price is None.

Only the library's rates are used, since its cost calculation treats a missing rate as 0.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, TieredPrices

from tui_eval.domain.text import Json
from tui_eval.providers.pricing.rates import Rates

_PRICE_SOURCE = f"genai-prices {genai_prices.__version__}"

# A date or release stage, which does not change a model's identity.
_VERSION_SUFFIX = re.compile(r"(?:-(?:latest|preview|0|\d{2,8}))+$")
# Rates for quantities that no API's usage reports separately.
_UNTRACKED_RATES = frozenset(
    {"output_image_mtok", "output_video_mtok", "output_reasoning_mtok", "requests_kcount"}
)


@dataclass(frozen=True)
class ListPrice:
    entry: ModelInfo
    source: str = _PRICE_SOURCE

    def get_rates(
        self, *, input_tokens: int, service_tier_params: Json, at: datetime
    ) -> Rates | None:
        if service_tier_params and not self._has_service(service_tier_params, at=at):
            return None
        rates = {}
        for name, price in vars(self.entry.get_prices(at, service_tier_params)).items():
            if price is not None:
                rates[name] = _get_tier_price(price, input_tokens)
        input_rate = rates.get("input_mtok")
        output_rate = rates.get("output_mtok", 0.0)
        # An embeddings model generates no tokens, so it needs no output rate.
        lacks_output_rate = not output_rate and "embed" not in self.entry.id
        # A model that is listed as free may be free only on a free tier.
        if not input_rate or lacks_output_rate or not _UNTRACKED_RATES.isdisjoint(rates):
            return None
        write_rate = rates.get("cache_write_mtok", input_rate)
        return Rates(
            input=input_rate,
            output=output_rate,
            cache_read=rates.get("cache_read_mtok", input_rate),
            cache_write=write_rate,
            hour_cache_write=rates.get("cache_write_1h_mtok", write_rate),
            audio_input=rates.get("input_audio_mtok"),
            audio_output=rates.get("output_audio_mtok"),
        )

    def _has_service(self, service_tier_params: Json, *, at: datetime) -> bool:
        for variant in self.entry.price_variants or ():
            is_active = variant.constraint is None or variant.constraint.active(at)
            if is_active and variant.when == service_tier_params:
                return True
        return False


def find_price(provider: str, name: str) -> ListPrice | None:
    # Gemini accepts a model id with or without this prefix.
    name = name.lower().removeprefix("models/")
    try:
        _, entry = get_snapshot().find_provider_model(
            name, provider=None, provider_id=provider, provider_api_url=None
        )
    except LookupError:
        return None
    # Some entries match any suffix, as in gemini-2.5-pro-deep-think.
    matches_any_suffix = entry.is_match(f"{name}-and-more")
    if matches_any_suffix and _strip_version(name) != _strip_version(entry.id):
        return None
    return ListPrice(entry)


def _strip_version(name: str) -> str:
    return _VERSION_SUFFIX.sub("", name.lower())


def _get_tier_price(price: Decimal | TieredPrices, input_tokens: int) -> float:
    """Return the rate of the highest tier that `input_tokens` reaches. It prices every token."""
    if not isinstance(price, TieredPrices):
        return float(price)
    rate = price.base
    for tier in price.tiers:
        if input_tokens > tier.start:
            rate = tier.price
    return float(rate)

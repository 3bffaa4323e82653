"""The cost of a call, computed from the usage that each API reports."""

from dataclasses import replace
from datetime import UTC, datetime

import genai_prices
import pytest

from tui_eval.domain.suite import Model
from tui_eval.providers.presets import PRESETS
from tui_eval.providers.pricing.price_list import find_price
from tui_eval.providers.pricing.prices import get_service_tier_params
from tui_eval.providers.pricing.usage import (
    TokenUsage,
    parse_chat_usage,
    parse_messages_usage,
    parse_responses_usage,
)

PRICED_MODEL = Model(name="m", price={"input": 10, "cached_input": 1, "output": 100})
COUNTS = {"prompt_tokens": 1000, "completion_tokens": 10}
PLAIN_USAGE = parse_chat_usage(COUNTS)


def build_hosted_model(name):
    preset, _, model = name.partition("/")
    return Model(name=name, model=model, preset=preset, base_url=PRESETS[preset].base_url)


@pytest.mark.parametrize(
    "usage",
    [
        parse_chat_usage(COUNTS | {"prompt_tokens_details": {"cached_tokens": 900}}),
        parse_chat_usage(
            COUNTS | {"prompt_cache_hit_tokens": 900, "prompt_cache_miss_tokens": 100}
        ),
        parse_chat_usage(COUNTS | {"cached_tokens": 900, "prompt_tokens_details": None}),
        parse_responses_usage(
            {
                "input_tokens": 1000,
                "input_tokens_details": {"cached_tokens": 900},
                "output_tokens": 10,
                "output_tokens_details": {"reasoning_tokens": 8},
            }
        ),
        parse_messages_usage(
            {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10}
        ),
    ],
)
def test_cached_input_has_its_own_price_in_every_api(usage):
    assert (usage.input_tokens, usage.output_tokens) == (1000, 10)
    assert usage.compute_cost_usd(PRICED_MODEL) == pytest.approx(0.0029)
    no_discount = replace(PRICED_MODEL, price={"input": 10, "output": 100})
    assert usage.compute_cost_usd(no_discount) == pytest.approx(0.011)


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.1),
        ({"cost": {"request_cost": 0.005, "total_cost": 0.007}}, 0.007),
        ({"cost_in_usd_ticks": 25_000_000}, 0.0025),
        # None of these is the whole cost, so the user's price is used.
        ({"cost": 0, "is_byok": True}, 0.011),
        ({"cost": True}, 0.011),
        ({"cost": float("nan")}, 0.011),
    ],
)
def test_the_reported_cost_is_used_if_it_is_complete(fields, cost):
    assert parse_chat_usage(COUNTS | fields).compute_cost_usd(PRICED_MODEL) == pytest.approx(cost)


@pytest.mark.parametrize("input_tokens", [10_000, 300_000])
@pytest.mark.parametrize(
    ("name", "provider"),
    [
        ("anthropic/claude-sonnet-4-5-20250929", "anthropic"),
        ("anthropic/claude-sonnet-4-20250514", "anthropic"),
        ("openai/gpt-5.4", "openai"),
        ("gemini/gemini-2.5-flash", "google"),
        ("groq/llama-3.3-70b-versatile", "groq"),
        ("mistral/mistral-small-latest", "mistral"),
        ("openrouter/openai/gpt-5", "openrouter"),
    ],
)
def test_a_list_price_matches_the_librarys_calc_price(name, provider, input_tokens):
    model = build_hosted_model(name)
    usage = parse_messages_usage(
        {
            "input_tokens": input_tokens - 7000,
            "cache_read_input_tokens": 4000,
            "cache_creation_input_tokens": 3000,
            "cache_creation": {"ephemeral_1h_input_tokens": 1000},
            "output_tokens": 500,
        }
    )
    library_usage = genai_prices.Usage(
        input_tokens=input_tokens,
        cache_read_tokens=4000,
        cache_write_tokens=3000,
        cache_write_1h_tokens=1000,
        output_tokens=500,
    )
    expected = genai_prices.calc_price(library_usage, model.model, provider_id=provider)
    assert usage.compute_cost_usd(model) == pytest.approx(float(expected.total_price))


def test_the_users_price_overrides_the_list_price():
    model = replace(build_hosted_model("openai/gpt-4o"), price=PRICED_MODEL.price)
    assert PLAIN_USAGE.compute_cost_usd(model) == pytest.approx(0.011)


@pytest.mark.parametrize(
    "model",
    [
        build_hosted_model("ollama/deepseek-r1"),
        build_hosted_model("vllm/gpt-4o"),
        build_hosted_model("azure/gpt-4o"),
        replace(build_hosted_model("openai/gpt-4o"), base_url="http://localhost:8000/v1"),
        build_hosted_model("openai/no-such-model"),
        build_hosted_model("groq/gpt-4o"),
        # The library would match these to gemini-2.5-pro and claude-opus-4-1.
        build_hosted_model("gemini/gemini-2.5-pro-deep-think"),
        build_hosted_model("anthropic/claude-opus-4-12"),
        # These are listed with no rates, and with none for output.
        build_hosted_model("gemini/gemma-3-27b-it"),
        build_hosted_model("gemini/gemini-decision-1"),
    ],
    ids=lambda model: model.name,
)
def test_an_uncertain_price_is_unknown(model):
    assert PLAIN_USAGE.compute_cost_usd(model) is None


def test_an_embeddings_model_has_a_list_price_without_an_output_rate():
    usage = TokenUsage(input_tokens=1_000_000, output_tokens=0)
    assert usage.compute_cost_usd(
        build_hosted_model("openai/text-embedding-3-small")
    ) == pytest.approx(0.02)


def test_audio_is_not_priced_as_text():
    usage = parse_chat_usage(COUNTS | {"prompt_tokens_details": {"audio_tokens": 900}})
    assert usage.compute_cost_usd(build_hosted_model("openai/gpt-4o")) is None
    with_audio_rate = build_hosted_model("openai/gpt-audio")
    assert usage.compute_cost_usd(with_audio_rate) > 2 * PLAIN_USAGE.compute_cost_usd(
        with_audio_rate
    )


def test_a_list_price_follows_the_date_and_the_service():
    def get_input_rate(day, **params):
        at = datetime.fromisoformat(day).replace(tzinfo=UTC)
        rates = find_price("openai", "o3").get_rates(
            input_tokens=1, service_tier_params=get_service_tier_params(params), at=at
        )
        return rates and rates.input

    assert get_input_rate("2025-05-01") == 10
    assert get_input_rate("2026-12-01", service_tier="auto") == 2
    assert get_input_rate("2026-12-01", service_tier="flex") == 1
    assert get_input_rate("2026-12-01", service_tier="unheard-of") is None


def test_without_counts_only_a_free_model_has_a_cost():
    free = replace(PRICED_MODEL, price={"input": 0, "output": 0})
    for count in (None, 0):
        usage = TokenUsage(input_tokens=count, output_tokens=count)
        assert usage.compute_cost_usd(PRICED_MODEL) is None
        assert usage.compute_cost_usd(free) == 0

"""Parse the retry delay that a server requests, in each provider's format."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

_GEMINI_DELAY = re.compile(r'"retryDelay":\s*"(?P<seconds>[\d.]+)s"')
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def parse_retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Return the delay in seconds, or None if the response has no positive delay."""
    body_match = _GEMINI_DELAY.search(body)
    delays = [
        _parse_delay(headers.get("retry-after-ms"), unit="ms"),
        _parse_delay(headers.get("retry-after"), unit="s"),
        _parse_delay(body_match["seconds"], unit="s") if body_match else None,
        _parse_reset_delay(headers),
    ]
    for seconds in delays:
        # Azure sends `retry-after-ms: 0` together with the real `retry-after`.
        if seconds is not None and seconds > 0:
            return seconds
    return None


def _parse_reset_delay(headers: Mapping[str, str]) -> float | None:
    """Parse OpenAI's reset time for an exhausted limit, such as "1m30s"."""
    for limit in ("requests", "tokens"):
        if headers.get(f"x-ratelimit-remaining-{limit}") == "0":
            reset = headers.get(f"x-ratelimit-reset-{limit}", "")
            parts = _DURATION_PART.findall(reset)
            return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts)
    return None


def _parse_delay(text: str | None, *, unit: str) -> float | None:
    """Parse `text`, a number of `unit` or an HTTP date, to seconds."""
    if not text:
        return None
    try:
        number = float(text)
    except ValueError:
        return _compute_seconds_until(text)
    if not math.isfinite(number):
        return None
    return number * _SECONDS_PER_UNIT[unit]


def _compute_seconds_until(date: str) -> float | None:
    try:
        return parsedate_to_datetime(date).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None

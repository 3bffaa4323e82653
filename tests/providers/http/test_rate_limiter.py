"""Rate limiting and adaptive concurrency."""

from tests.client import Client, FakeTime
from tui_eval.providers.http.rate_limiter import RateLimiter


def test_calls_are_limited_to_rpm(server):
    client = Client(server.url, rpm=30)
    client.call_repeatedly(4)
    assert client.time.elapsed == 6


def test_throttling_halves_the_limit_once_and_successes_restore_it():
    rate_limiter = RateLimiter(concurrency=8, rpm=None, clock=FakeTime().clock)
    for _ in range(8):
        rate_limiter.record_throttling(1)
    assert rate_limiter.limit == 4
    for _ in range(30):
        rate_limiter.record_success()
    assert rate_limiter.limit == 8

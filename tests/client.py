"""A client for one model's endpoint with a fake clock, and shared response chunks."""

import asyncio

import pytest

from tests.server import build_delta
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.http.endpoint import Endpoint
from tui_eval.providers.http.rate_limiter import Clock
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.request import Request

SECRET = "sk-test-0123456789abcdefghij"
MESSAGES = [{"role": "user", "content": "q"}]
HI = build_delta(content="hi")
STOP = build_delta("stop")
# The same reply as HI and STOP, not streamed.
UNSTREAMED_BODY = {"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}


class FakeTime:
    """A clock that advances only on `sleep`."""

    START = 1000.0

    def __init__(self):
        self.now = self.START
        self.clock = Clock(now=lambda: self.now, sleep=self._sleep)

    async def _sleep(self, seconds):
        self.now += seconds
        await asyncio.sleep(0)

    @property
    def elapsed(self):
        return pytest.approx(self.now - self.START)


class Client:
    def __init__(self, url, timeout=60, **settings):
        self.time = FakeTime()
        self.model = Model(
            name="m",
            model="m",
            base_url=url,
            api_key_env="MY_KEY",
            timeout=timeout,
            **settings,
        )
        self.endpoint = Endpoint(self.model, ApiKey(SECRET), clock=self.time.clock, jitter=min)

    def call_repeatedly(self, count, tools=(), **params):
        """Make the same call `count` times, sequentially."""
        request = Request(
            model=self.model, messages=parse_messages(MESSAGES), tools=list(tools), params=params
        )

        async def make_calls():
            completions = [await self.endpoint.complete(request) for _ in range(count)]
            await self.endpoint.close()
            return completions

        return asyncio.run(make_calls())

    def call(self, **params):
        [completion] = self.call_repeatedly(1, **params)
        return completion


def call(server, *responses, **settings):
    """Make one call to `server`, which returns `responses` in order."""
    server.set_responses(*responses)
    return Client(server.url, **settings).call()

"""A client for OpenAI's embeddings API, built on the models' `Endpoint`."""

import asyncio
import json
import math
import re
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from tui_eval.domain.completion import Completion
from tui_eval.domain.message import Message
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json
from tui_eval.providers.apis.reply_errors import ReplyTerminatedError
from tui_eval.providers.http.attempt import (
    MAX_REPLY_CHARACTERS,
    PARSE_ERRORS,
    Attempt,
    create_size_error,
)
from tui_eval.providers.http.connection import TransportFactory, open_transport
from tui_eval.providers.http.endpoint import Endpoint
from tui_eval.providers.http.failures import (
    CallFailedError,
    ErrorResponse,
    FailureCause,
    classify_common_error,
    classify_invalid_request,
)
from tui_eval.providers.http.rate_limiter import SYSTEM_CLOCK, Clock
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.pricing.usage import parse_chat_usage, parse_token_count
from tui_eval.providers.request import Request, omit_nulls
from tui_eval.providers.routing import join_url

# A unit vector, or an error message.
Embedding: TypeAlias = "array[float] | str"

# The prefix of an error that is specific to its text, so that a retry would fail too.
TEXT_REJECTED_PREFIX = "this text was refused"

# The client stops after this many consecutive failed batches.
_MAX_CONSECUTIVE_FAILURES = 3
# Failures that one text in a batch may have caused.
_REJECTION_CAUSES = (FailureCause.TOO_LONG, FailureCause.BAD_REQUEST)
# Some local servers send these messages with HTTP 500.
_TEXT_TOO_LONG = re.compile(
    r"input is too large|too large to process|context length|maximum input length",
    re.IGNORECASE,
)


class _EmbeddingsAttempt(Attempt):
    """An attempt whose completion has the raw response body as its `output`."""

    def __init__(
        self, request: Request, *, key: ApiKey, now: Callable[[], float], ask_for_usage: bool
    ) -> None:
        super().__init__(request, key=key, now=now, ask_for_usage=ask_for_usage)
        self.body = {"model": request.model.model, **request.params}
        self._received = bytearray()

    def feed(self, data: bytes) -> None:
        self._received += data
        if len(self._received) > MAX_REPLY_CHARACTERS:
            raise create_size_error()

    def finish(self) -> Completion:
        return Completion(output=self._received.decode("utf-8-sig", errors="replace"))

    def finish_early(self, termination: ReplyTerminatedError) -> Completion:
        raise CallFailedError(
            FailureCause.BAD_REQUEST, f"the text was rejected ({termination.finish_reason})"
        )

    def classify_error(self, error: ErrorResponse) -> CallFailedError:
        if _TEXT_TOO_LONG.search(error.body):
            return CallFailedError(FailureCause.TOO_LONG, error.summary)
        model = self.request.model
        parameters = {name: name for name in model.params}
        return classify_common_error(error, model) or classify_invalid_request(
            error, model, parameters
        )


class EmbeddingsEndpoint(Endpoint):
    """Embeds one batch at a time."""

    def __init__(
        self,
        model: Model,
        key: ApiKey,
        *,
        transport: TransportFactory = open_transport,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        # Authentication is the same as for chat completions.
        model = replace(model, api="chat")
        base_url = model.base_url.removesuffix("/embeddings")
        url = join_url(replace(model, base_url=base_url), "embeddings")
        super().__init__(
            model, key, url=url, attempt_type=_EmbeddingsAttempt, transport=transport, clock=clock
        )
        self._failed_batches = 0
        self._has_embedded = False
        # Called with each request that was sent, and a completion with its usage and cost.
        self.on_usage: Callable[[Request, Completion], None] = lambda _request, _completion: None

    async def embed(self, texts: Sequence[str]) -> list[Embedding]:
        """Return one result per text. A rejected batch is bisected to isolate the invalid texts."""
        request = build_embeddings_request(self._model, texts)
        completion = await self.complete(request)
        if completion.error is not None and completion is not self.fatal_failure:
            self.on_usage(request, completion)
        is_rejected = completion.error_cause in _REJECTION_CAUSES and not self.fatal_failure
        if is_rejected and len(texts) > 1:
            middle = len(texts) // 2
            first_half = await self.embed(texts[:middle])
            return first_half + await self.embed(texts[middle:])
        if self._is_input_error(completion):
            return [f"{TEXT_REJECTED_PREFIX}: {completion.error}"] * len(texts)
        if completion.error is not None:
            self._record_failed_batch(completion.error)
            return [completion.error] * len(texts)
        # Parsing on the event loop would add to the latency of the models' calls.
        embeddings, usage_fields = await asyncio.to_thread(
            _parse_response, completion.output, count=len(texts)
        )
        usage = replace(parse_chat_usage(usage_fields), output_tokens=0)
        input_tokens = usage.input_tokens or parse_token_count(usage_fields.get("total_tokens"))
        cost = replace(usage, input_tokens=input_tokens).compute_cost_usd(self._model)
        self.on_usage(request, replace(completion, output="", cost_usd=cost))
        if all(isinstance(embedding, str) for embedding in embeddings):
            self._record_failed_batch(str(embeddings[0]))
        else:
            self._has_embedded = True
            self._failed_batches = 0
        return embeddings

    def _is_input_error(self, completion: Completion) -> bool:
        cause = completion.error_cause
        if cause == FailureCause.BAD_REQUEST:
            return self._has_embedded
        return cause == FailureCause.TOO_LONG

    def _record_failed_batch(self, reason: str) -> None:
        self._failed_batches += 1
        if self._failed_batches >= _MAX_CONSECUTIVE_FAILURES and not self.fatal_failure:
            stop_message = (
                f"{_MAX_CONSECUTIVE_FAILURES} requests in a row failed, so no more were sent."
            )
            self.fatal_failure = Completion(error=f"{reason.rstrip('.')}. {stop_message}")


def build_embeddings_request(model: Model, texts: Sequence[str]) -> Request:
    """Build a request of which only `params` is sent. `messages` is for the cost estimate."""
    return Request(
        model=model,
        messages=[Message.from_text("user", text) for text in texts],
        params=omit_nulls(model.params) | {"input": list(texts)},
    )


def _parse_response(body: str, *, count: int) -> tuple[list[Embedding], Json]:
    """Return the embeddings and usage fields. Errors never quote `body`, which may have a key."""
    try:
        response = json.loads(body, object_hook=_normalize_embedding)
        usage = response.get("usage")
        embeddings = _order_embeddings(response["data"], count=count)
    except PARSE_ERRORS:
        return ["the response is not a list of embeddings"] * count, {}
    return embeddings, usage if isinstance(usage, dict) else {}


def _order_embeddings(entries: list[Json], *, count: int) -> list[Embedding]:
    by_index = {}
    for position, entry in enumerate(entries):
        # Gemini omits an index of 0.
        by_index[entry.get("index", position)] = entry["embedding"]
    if len(entries) != count:
        return [f"expected {count} embeddings, got {len(entries)}"] * count
    if by_index.keys() != set(range(count)):
        return ["the embeddings have missing or duplicate indexes"] * count
    return [by_index[index] for index in range(count)]


def _normalize_embedding(members: Json) -> Json:
    """Normalize a parsed `embedding`. As a JSON hook, it also lets other threads take the GIL."""
    if "embedding" in members:
        members["embedding"] = _compute_unit_vector(members["embedding"])
    return members


def _compute_unit_vector(numbers: Any) -> Embedding:
    try:
        length = math.hypot(*numbers)
    except (TypeError, OverflowError):
        return "the server sent an embedding that is not a list of numbers"
    if not math.isfinite(length):
        return "the server sent an embedding with NaN or infinity in it"
    if not length:
        return "the server sent an embedding that is empty or all zeros"
    return array("f", [number / length for number in numbers])

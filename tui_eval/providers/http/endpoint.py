"""Call one model over HTTP, with retries. A failed call returns a completion with an error."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import format_suggestion
from tui_eval.domain.suite import Model
from tui_eval.domain.text import fix_surrogates, format_duration
from tui_eval.providers.apis.paused_turn import finish_paused_turn, is_paused
from tui_eval.providers.caller import OUTAGE_FAILURE_THRESHOLD, PreviewListener
from tui_eval.providers.http.attempt import Attempt
from tui_eval.providers.http.connection import Connection, TransportFactory, open_transport
from tui_eval.providers.http.failures import CallFailedError, FailureCause
from tui_eval.providers.http.rate_limiter import (
    SYSTEM_CLOCK,
    Clock,
    RateLimiter,
    WaitReason,
    describe_wait,
)
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.pricing.prices import find_list_price
from tui_eval.providers.request import Request

_MAX_ATTEMPTS = 3
_MAX_RATE_LIMITED_ATTEMPTS = 8
_MAX_RETRY_AFTER_SECONDS = 120
_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
_MAX_ERROR_CHARACTERS = 600

_POSSIBLY_BILLED_CAUSES = (FailureCause.TIMEOUT, FailureCause.BAD_RESPONSE)
# Not the global generator, which a program that calls the Python API may have seeded.
_RANDOM = random.Random()


@dataclass(kw_only=True, slots=True)
class _FailedAttempts:
    """The accumulated cost and duration of one call's failed attempts."""

    costs: list[float] = field(default_factory=list)
    unknown_cost_count: int = 0
    is_last_cost_unknown: bool = False
    retries: int = 0
    # Includes backoff, but not rate limiting, which depends on our own request rate.
    seconds: float = 0.0


class Endpoint:
    """A `Caller` that calls a server."""

    def __init__(
        self,
        model: Model,
        key: ApiKey,
        *,
        url: str | None = None,
        attempt_type: type[Attempt] = Attempt,
        transport: TransportFactory = open_transport,
        clock: Clock = SYSTEM_CLOCK,
        jitter: Callable[[float, float], float] = _RANDOM.uniform,
    ) -> None:
        """`url` and `attempt_type` replace those of the model's API, as embeddings require."""
        self.fatal_failure: Completion | None = None
        self._model = model
        self._key = key
        self._url = url
        self._attempt_type = attempt_type
        self._open_transport = transport
        self._clock = clock
        self._jitter = jitter
        self._rate_limiter = RateLimiter(
            concurrency=model.concurrency or 1, rpm=model.rpm, clock=clock
        )
        self._idle_connections: list[Connection] = []
        self._ask_for_usage = True
        self._has_connected = False
        self._consecutive_failures = 0
        self._retry_at = 0.0
        # Load the price list now, since loading it later would add to the latency of other calls.
        find_list_price(model)

    def describe_wait_state(self) -> str:
        if self.fatal_failure:
            return ""
        until_retry = self._retry_at - self._clock.now()
        return self._rate_limiter.describe_wait_state() or describe_wait(
            until_retry, WaitReason.RETRY
        )

    async def close(self) -> None:
        while self._idle_connections:
            await self._idle_connections.pop().close()

    async def complete(
        self, request: Request, *, repeat: int = 1, on_preview: PreviewListener | None = None
    ) -> Completion:
        complete_call = partial(self._complete_call, on_preview=on_preview)
        completion = await complete_call(request)
        if is_paused(request, completion):
            return await finish_paused_turn(request, completion, complete_call)
        return completion

    async def _complete_call(
        self, request: Request, on_preview: PreviewListener | None
    ) -> Completion:
        failed_attempts = _FailedAttempts()
        completion = await self._complete_with_retries(request, on_preview, failed_attempts)
        if failed_attempts.retries:
            completion = replace(
                completion,
                uncounted_attempts=failed_attempts.unknown_cost_count,
                retries=failed_attempts.retries,
                retry_s=failed_attempts.seconds or None,
            )
        is_reply_of_unknown_cost = completion.error is None and completion.cost_usd is None
        if not failed_attempts.costs or is_reply_of_unknown_cost:
            return completion
        return replace(completion, cost_usd=sum(failed_attempts.costs, completion.cost_usd or 0.0))

    async def _complete_with_retries(
        self, request: Request, on_preview: PreviewListener | None, failed_attempts: _FailedAttempts
    ) -> Completion:
        attempts = 0
        while not self.fatal_failure:
            try:
                async with self._rate_limiter:
                    started_at = self._clock.now()
                    # The model may have stopped while this call waited for the rate limiter.
                    completion = self.fatal_failure or await self._run_attempt(
                        request, on_preview, failed_attempts
                    )
            except CallFailedError as failure:
                if failure.retry_without_usage:
                    self._ask_for_usage = False
                    continue
                attempts += 1
                self._record_failure(failure, attempts)
                if not _should_retry(failure, attempts):
                    return self._build_failed_completion(failure)
                failed_attempts.unknown_cost_count += failed_attempts.is_last_cost_unknown
                failed_attempts.retries += 1
                await self._wait_to_retry(failure, attempts)
                if failure.cause != FailureCause.RATE_LIMIT:
                    failed_attempts.seconds += self._clock.now() - started_at
            else:
                self._has_connected = True
                self._consecutive_failures = 0
                self._rate_limiter.record_success()
                return completion
        return self.fatal_failure

    async def _run_attempt(
        self, request: Request, on_preview: PreviewListener | None, failed_attempts: _FailedAttempts
    ) -> Completion:
        attempt = self._attempt_type(
            request, key=self._key, now=self._clock.now, ask_for_usage=self._ask_for_usage
        )
        connection = self._acquire_connection()
        try:
            if on_preview:
                on_preview(attempt.reply.build_preview)
            return await connection.send(attempt)
        except CallFailedError as failure:
            cost = attempt.parse_usage().compute_cost_usd(request.model, request.params)
            if cost:
                failed_attempts.costs.append(cost)
            had_started = attempt.reply.received or failure.cause in _POSSIBLY_BILLED_CAUSES
            failed_attempts.is_last_cost_unknown = had_started and not cost
            if failure.cause == FailureCause.UNKNOWN_MODEL and not self.fatal_failure:
                await self._add_model_hint(failure, connection)
            raise
        finally:
            self._idle_connections.append(connection)

    def _acquire_connection(self) -> Connection:
        if self._idle_connections:
            return self._idle_connections.pop()
        transport = self._open_transport(self._model)
        return Connection(self._model, key=self._key, transport=transport, url=self._url)

    async def _add_model_hint(self, failure: CallFailedError, connection: Connection) -> None:
        name = self._model.model
        model_ids = await connection.fetch_model_names()
        if model_ids and name not in model_ids:
            failure.fatal_hint = (
                f"{self._model.host} has no model '{name}'. {format_suggestion(name, model_ids)}"
            )

    def _record_failure(self, failure: CallFailedError, attempts: int) -> None:
        """Set `failure.fatal_hint` if later calls would fail too."""
        if failure.cause != FailureCause.UNREACHABLE:
            self._has_connected = True
        retry_after = failure.retry_after
        if not self._has_connected:
            failure.fatal_hint = "Start the server, or check the URL."
        elif retry_after is not None and retry_after > _MAX_RETRY_AFTER_SECONDS:
            failure.fatal_hint = (
                f"The server asks for a wait of {format_duration(retry_after)}. "
                "Try again after that."
            )
        elif (
            failure.cause == FailureCause.RATE_LIMIT
            and attempts >= _MAX_RATE_LIMITED_ATTEMPTS
            and self._rate_limiter.is_serial
        ):
            failure.fatal_hint = (
                "Still rate-limited after retries. Try later, or give this model a lower "
                "rpm (requests per minute) in the suite."
            )

    async def _wait_to_retry(self, failure: CallFailedError, attempts: int) -> None:
        seconds = self._compute_wait_seconds(attempts, retry_after=failure.retry_after)
        if failure.cause == FailureCause.RATE_LIMIT:
            # The rate limiter delays every call of this model, including this retry.
            self._rate_limiter.record_throttling(seconds)
        else:
            self._retry_at = max(self._retry_at, self._clock.now() + seconds)
            await self._clock.sleep(seconds)

    def _compute_wait_seconds(self, attempts: int, *, retry_after: float | None) -> float:
        if retry_after is None:
            return self._compute_backoff(attempts)
        if attempts == 1:
            return retry_after
        # The last delay was too short, and tiny delays would exhaust the attempts at once.
        return max(retry_after, self._compute_backoff(attempts - 1))

    def _compute_backoff(self, attempts: int) -> float:
        seconds = _FIRST_BACKOFF_SECONDS * 2.0 ** (attempts - 1)
        return min(seconds, _MAX_BACKOFF_SECONDS) * self._jitter(0.75, 1)

    def _build_failed_completion(self, failure: CallFailedError) -> Completion:
        if failure.retryable or failure.cause == FailureCause.TIMEOUT:
            self._consecutive_failures += 1
        hint = failure.fatal_hint
        if not hint and self._consecutive_failures >= OUTAGE_FAILURE_THRESHOLD:
            hint = (
                f"{OUTAGE_FAILURE_THRESHOLD} calls in a row failed, "
                "so the endpoint seems to be down."
            )
        completion = Completion(
            error=self._format_error_text(str(failure), hint),
            error_cause=failure.cause,
        )
        if hint and not self.fatal_failure:
            # A copy, so that identity distinguishes a failed call from one that was never made.
            self.fatal_failure = replace(completion)
            self._rate_limiter.shut_down()
        return completion

    def _format_error_text(self, message: str, hint: str) -> str:
        # Redact before truncating, which could otherwise leave part of a key.
        message = self._key.redact_fragments(fix_surrogates(message))
        message = message[:_MAX_ERROR_CHARACTERS]
        if not hint:
            return message
        hint = self._key.redact(fix_surrogates(hint))
        return f"{message.rstrip('.')}. {hint}"


def _should_retry(failure: CallFailedError, attempts: int) -> bool:
    if failure.fatal_hint or not failure.retryable:
        return False
    if failure.cause == FailureCause.RATE_LIMIT:
        return attempts < _MAX_RATE_LIMITED_ATTEMPTS
    return attempts < _MAX_ATTEMPTS

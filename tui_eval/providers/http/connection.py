"""One keep-alive HTTP connection to a model's host."""

import asyncio
import errno
import json
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import cache
from urllib.request import getproxies, proxy_bypass

import httpx
import truststore

from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model
from tui_eval.providers.apis.registry import get_api
from tui_eval.providers.apis.reply_errors import ReplyTerminatedError
from tui_eval.providers.http.attempt import Attempt
from tui_eval.providers.http.failures import (
    CallFailedError,
    ErrorResponse,
    FailureCause,
    create_timeout_error,
)
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.routing import is_loopback, join_url

TransportFactory = Callable[[Model], httpx.AsyncBaseTransport]

_CONNECT_TIMEOUT_SECONDS = 10
_LIST_MODELS_TIMEOUT_SECONDS = 3
# The time allowed for usage to arrive after the finish reason.
_USAGE_TIMEOUT_SECONDS = 5
# The time allowed for the stream to close after its last event.
_CLOSE_TIMEOUT_SECONDS = 0.5
# Enough for an error that quotes a whole reply, or for a list of models.
_MAX_BODY_BYTES = 5_000_000


def open_transport(model: Model) -> httpx.AsyncBaseTransport:
    """Open a transport for one worker. A shared httpx pool rescans all connections per request."""
    scheme, _, _ = model.base_url.lower().partition(":")
    proxy = _get_proxy(model, scheme)
    try:
        tls_context = _get_tls_context(with_certificates=scheme == "https")
        return httpx.AsyncHTTPTransport(verify=tls_context, proxy=proxy)
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        raise InputError(
            "cannot set up a connection. Check your proxy and certificate variables, such as "
            f"HTTPS_PROXY and SSL_CERT_FILE ({type(error).__name__})."
        ) from None


def _get_proxy(model: Model, scheme: str) -> str | None:
    if is_loopback(model.base_url) or proxy_bypass(model.host):
        return None
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    return proxy


@cache
def _get_tls_context(*, with_certificates: bool) -> ssl.SSLContext:
    """Return a TLS context. Cached, since loading certificates takes as long as dozens of calls."""
    if not with_certificates:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return httpx.create_ssl_context()
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _classify_connect_error(error: Exception, host: str) -> CallFailedError:
    for cause in _iter_causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return CallFailedError(
                FailureCause.CERTIFICATE,
                f"cannot verify the certificate of {host}: {cause}",
                fatal_hint="If you trust its issuer, add the CA certificate to the system's trust "
                "store, or set SSL_CERT_FILE to its path.",
            )
        if isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE):
            message = "too many open files. Lower --concurrency, or increase ulimit -n."
            return CallFailedError(FailureCause.OPEN_FILE_LIMIT, message, retryable=True)
    reason = str(error) or f"no response in {_CONNECT_TIMEOUT_SECONDS} s"
    return CallFailedError(
        FailureCause.UNREACHABLE, f"cannot reach {host}: {reason}", retryable=True
    )


def _iter_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and the exceptions that it wraps, including those in a group."""
    pending = [error]
    visited_ids = set()
    while pending:
        current = pending.pop()
        if id(current) in visited_ids:
            continue
        visited_ids.add(id(current))
        yield current
        if isinstance(current, BaseExceptionGroup):
            pending.extend(current.exceptions)
        if cause := current.__cause__ or current.__context__:
            pending.append(cause)


class _TimedBody(httpx.AsyncByteStream):
    """A request body that calls `on_sent` when it is sent, so that latency excludes connecting."""

    def __init__(self, content: bytes, on_sent: Callable[[], None]) -> None:
        self._content = content
        self._on_sent = on_sent

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._on_sent()
        yield self._content


class Connection:
    """Uses a transport without a client, so it follows no redirects and stores no cookies."""

    def __init__(
        self, model: Model, *, key: ApiKey, transport: httpx.AsyncBaseTransport, url: str | None
    ) -> None:
        api = get_api(model)
        self._model = model
        self._transport = transport
        try:
            self._url = httpx.URL(url or api.build_url(model))
        except httpx.InvalidURL:
            message = f"{model.host} is not a valid host"
            raise CallFailedError(FailureCause.UNREACHABLE, message) from None
        headers = {
            "host": self._url.netloc.decode(),
            "user-agent": "tui-eval",
            **api.build_headers(model, key),
        }
        for name, template in model.headers.items():
            headers[name.lower()] = key.expand_header(template)
        self._headers = httpx.Headers(headers).raw

    async def close(self) -> None:
        await self._transport.aclose()

    async def send(self, attempt: Attempt) -> Completion:
        """Send `attempt` and return its completion, or raise `CallFailedError`."""
        try:
            await self._send_and_receive(attempt)
            return attempt.finish()
        except ReplyTerminatedError as termination:
            return attempt.finish_early(termination)

    async def _send_and_receive(self, attempt: Attempt) -> None:
        try:
            # One deadline for the whole call, since keep-alive comments reset read timeouts.
            async with asyncio.timeout(self._model.timeout) as deadline:
                response = await self._transport.handle_async_request(
                    self._build_post_request(attempt)
                )
                async with aclosing(response):
                    await _read_response(response, attempt, deadline)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise _classify_connect_error(error, self._model.host) from None
        except TimeoutError:
            if not attempt.reply.has_ended:
                raise create_timeout_error(self._model) from None
        except (httpx.HTTPError, OSError) as error:
            if not attempt.reply.has_ended:
                reason = str(error) or type(error).__name__
                message = f"the connection failed: {reason}"
                raise CallFailedError(FailureCause.CUT_STREAM, message, retryable=True) from None

    def _build_post_request(self, attempt: Attempt) -> httpx.Request:
        content = json.dumps(attempt.body).encode()
        headers = [
            *self._headers,
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(content)),
        ]
        return httpx.Request(
            "POST",
            self._url,
            headers=headers,
            stream=_TimedBody(content, on_sent=attempt.reply.mark_sent),
            extensions={"timeout": {"connect": _CONNECT_TIMEOUT_SECONDS}},
        )

    async def fetch_model_names(self) -> list[str]:
        """Fetch the server's model ids. Return an empty list on any error."""
        request = httpx.Request("GET", join_url(self._model, "models"), headers=self._headers)
        try:
            async with asyncio.timeout(_LIST_MODELS_TIMEOUT_SECONDS):
                response = await self._transport.handle_async_request(request)
                async with aclosing(response):
                    listing = json.loads(await _read_limited(response))
            if not isinstance(listing, list):
                listing = listing["data"]
            return [str(entry["id"]) for entry in listing]
        except (httpx.HTTPError, OSError, ValueError, LookupError, TypeError):
            return []


async def _read_response(
    response: httpx.Response, attempt: Attempt, deadline: asyncio.Timeout
) -> None:
    """Read the whole response, since errors and usage can follow the finish reason."""
    if response.status_code >= 300:
        body = await _read_limited(response)
        error = ErrorResponse(status=response.status_code, headers=response.headers, body=body)
        raise attempt.interpret_http_error(error)
    grace_seconds = None
    async for data in response.aiter_bytes():
        attempt.feed(data)
        if not attempt.reply.has_ended:
            continue
        seconds = _CLOSE_TIMEOUT_SECONDS if attempt.reply.done else _USAGE_TIMEOUT_SECONDS
        if seconds != grace_seconds and not deadline.expired():
            grace_seconds = seconds
            deadline.reschedule(asyncio.get_running_loop().time() + seconds)


async def _read_limited(response: httpx.Response) -> str:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > _MAX_BODY_BYTES:
            break
    return data.decode(errors="replace")

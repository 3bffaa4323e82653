"""Trusted certificates, and connection errors that do not mean that the server is down."""

import asyncio
import errno
import ssl

import httpx
import pytest
import truststore

from tests.client import MESSAGES, FakeTime
from tui_eval.domain.message import parse_messages
from tui_eval.domain.suite import Model
from tui_eval.providers.http import connection
from tui_eval.providers.http.endpoint import Endpoint
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.request import Request

MODEL = Model(name="m", model="m", base_url="http://localhost:1/v1")


@pytest.mark.parametrize(
    ("cause", "expected_text", "is_stopped"),
    [
        (ssl.SSLCertVerificationError("self-signed"), "SSL_CERT_FILE", True),
        (ExceptionGroup("", [OSError(errno.EMFILE, "")]), "--concurrency", False),
    ],
)
def test_a_connect_error_names_its_cause(cause, expected_text, is_stopped):
    def raise_error(_request):
        raise httpx.ConnectError("failed") from cause

    transport = httpx.MockTransport(raise_error)
    endpoint = Endpoint(MODEL, ApiKey(), transport=lambda _: transport, clock=FakeTime().clock)
    completion = asyncio.run(
        endpoint.complete(Request(model=MODEL, messages=parse_messages(MESSAGES)))
    )
    assert expected_text in completion.error
    assert "Start the server" not in completion.error
    assert bool(endpoint.fatal_failure) == is_stopped


def test_the_system_trust_store_is_used_unless_a_variable_replaces_it(monkeypatch, tmp_path):
    create_context = connection._get_tls_context.__wrapped__
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    context = create_context(with_certificates=True)
    assert type(context) is truststore.SSLContext
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert type(create_context(with_certificates=True)) is ssl.SSLContext

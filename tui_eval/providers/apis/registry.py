"""The registry of wire formats.

An API is one module with the functions of `Api`, and one entry in `APIS`. It only translates:
connections, stream framing, retries and key redaction are shared.
"""

from typing import Protocol

from tui_eval.domain.errors import InputError
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, compute_hash
from tui_eval.providers.apis import anthropic, openai_chat, openai_responses
from tui_eval.providers.apis.partial_reply import PartialReply
from tui_eval.providers.applications.request import (
    build_application_input,
    compute_application_request_id,
)
from tui_eval.providers.http.failures import CallFailedError, ErrorResponse
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.presets import CHAT_API
from tui_eval.providers.pricing.usage import TokenUsage
from tui_eval.providers.request import Request


class Api(Protocol):
    """A wire format. Readers raise `ReplyBodyError` for an error, and need not validate JSON."""

    def build_url(self, model: Model) -> str:
        """Return the URL that requests are posted to."""

    def build_headers(self, model: Model, key: ApiKey) -> dict[str, str]:
        """Return the API's required headers, including authentication."""

    def build_body(self, request: Request) -> Json:
        """Translate `request`. The result is hashed into `request_id`, so it must never change."""

    def adapt_body(self, body: Json, request: Request) -> Json:
        """Return a copy of the body that the provider accepts. `request_id` ignores this."""

    def read_event(self, data: str, reply: PartialReply) -> None:
        """Add one stream event to `reply`."""

    def read_response_body(self, text: str, reply: PartialReply) -> None:
        """Fill `reply` from a non-streamed response body."""

    def collect_raw_items(self, reply: PartialReply) -> list[Json]:
        """Return `Completion.raw_items`, which `build_body` sends back in later requests."""

    def read_usage(self, usage: Json) -> TokenUsage:
        """Parse the usage fields that the readers collected."""

    def classify_error(
        self, error: ErrorResponse, request: Request, sent_body: Json
    ) -> CallFailedError:
        """Classify the server's rejection of `request`, whose body was `sent_body`."""


APIS: dict[str, Api] = {
    CHAT_API: openai_chat,
    "responses": openai_responses,
    "messages": anthropic,
}


def get_api(model: Model) -> Api:
    api = APIS.get(model.api or CHAT_API)
    if api is None:
        raise InputError(
            f"{model.name} uses the API '{model.api}', which this version does not support."
        )
    return api


def build_canonical_body(request: Request) -> Json:
    """Return the canonical body, without provider adaptations and streaming fields."""
    return get_api(request.model).build_body(request)


def build_wire_body(request: Request, *, ask_for_usage: bool = True) -> Json:
    if request.model.is_application:
        return build_application_input(request)
    api = get_api(request.model)
    body = api.adapt_body(api.build_body(request), request)
    body["stream"] = request.params.get("stream", True)
    if api is openai_chat and body["stream"] and ask_for_usage:
        body |= openai_chat.build_usage_option(request)
    return body


def compute_request_id(request: Request) -> str:
    """Return a hash that identifies `request` across runs, for --reuse and --resume."""
    model = request.model
    if model.is_application:
        return compute_application_request_id(request)
    parts = [model.base_url.rstrip("/"), build_canonical_body(request)]
    if model.headers:
        # A gateway may select the model by header. Variables are hashed by name, not by value.
        parts.append({name.lower(): value for name, value in model.headers.items()})
    if not model.uses_chat_api:
        # A simple request has the same body in Messages as in chat completions.
        parts.append(model.api)
    return compute_hash(*parts)

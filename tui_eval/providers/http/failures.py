"""Classify a server's error as retryable, fatal to the call, or fatal to the model."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from tui_eval.domain.suite import Model
from tui_eval.providers.apis.reply_errors import CONTENT_FILTER_PATTERN
from tui_eval.providers.http.retry_after import parse_retry_after

_QUOTA_EXHAUSTED = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit|credit balance|usage limits|PerDay",
    re.IGNORECASE,
)
_INVALID_KEY = re.compile(
    r"API_KEY_INVALID|invalid_api_key|api key not valid|valid api key"
    r"|incorrect( |%20)api( |%20)key",
    re.IGNORECASE,
)
_CONTEXT_EXCEEDED = re.compile(
    r"context[ _](length|size|window)|prompt is too long|too many tokens",
    re.IGNORECASE,
)
_MODERATED = re.compile(
    r"flagged|moderat|content[ _](policy|filter)|safety|guardrail|prompt",
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|model_decommissioned|(invalid|unknown|not a valid) model"
    r"|\bmodel\W*(\S+ )?(was |is |does )?not (found|exist)",
    re.IGNORECASE,
)
# OpenAI sends this with HTTP 429 if one request exceeds the whole per-minute token limit.
_REQUEST_TOO_LARGE = re.compile(r"request too large", re.IGNORECASE)
# These come with HTTP 404, but refer to a feature or a resource of the request, not to the model.
_REQUEST_NOT_FOUND = re.compile(
    r"no endpoints found that|no such file object|\bfile[-_]\w{8}|previous[ _]response",
    re.IGNORECASE,
)
# Whether these are valid depends on the case's tools and messages.
_CASE_DEPENDENT_PARAMS = ("parallel_tool_calls", "response_format", "tool_choice")
_PARAM_FIELD = re.compile(r'"param":\s*"(?P<name>[\w.]+)')
# Matched only in quotes, since "stream" is a common word in error messages.
_QUOTED_STREAM = re.compile(r"""['"`]stream['"`\\]""")
# Substrings of a streamed error's `code` or `type`. The first match is used.
_IMPLIED_STATUSES = {
    "rate_limit": 429,
    "insufficient_quota": 429,
    "billing_error": 402,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "context_length": 400,
    "invalid_request": 400,
    "invalid_prompt": 400,
    "_policy": 400,
    "image": 400,
}
_HTML_TAG = re.compile(r"<[^<>]*>")


class FailureCause(StrEnum):
    """The cause of a failed call. The values are stored and exported."""

    UNREACHABLE = "unreachable"
    CERTIFICATE = "certificate"
    OPEN_FILE_LIMIT = "open_file_limit"
    TIMEOUT = "timeout"
    CUT_STREAM = "cut_stream"
    BAD_RESPONSE = "bad_response"
    # The reply exceeds `MAX_REPLY_CHARACTERS`.
    TOO_LARGE = "too_large"
    # The prompt exceeds the model's context limit.
    TOO_LONG = "too_long"
    SERVER_ERROR = "server_error"
    RATE_LIMIT = "rate_limit"
    QUOTA = "quota"
    AUTH = "auth"
    REDIRECT = "redirect"
    UNKNOWN_MODEL = "unknown_model"
    BAD_PARAMETER = "bad_parameter"
    STREAM_OPTIONS = "stream_options"
    BAD_REQUEST = "bad_request"
    # The server paused a turn while it ran server-side tools.
    PAUSED = "paused"
    # Failures of a model's `command`.
    CANNOT_START = "cannot_start"
    COMMAND_FAILED = "command_failed"


class CallFailedError(Exception):
    def __init__(
        self,
        cause: FailureCause,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        fatal_hint: str = "",
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.retryable = retryable
        # The retry delay that the server requested, in seconds.
        self.retry_after = retry_after
        # Set only if every call would fail, which stops the model. It tells the user what to fix.
        self.fatal_hint = fatal_hint
        # Whether the server rejected only the `stream_options` that we added.
        self.retry_without_usage = False


def create_timeout_error(model: Model) -> CallFailedError:
    message = f"no complete reply within {model.timeout:g} s (allow longer with --timeout)"
    return CallFailedError(FailureCause.TIMEOUT, message)


class ReplyBodyError(Exception):
    """An error in the body of an HTTP 200 response."""

    def __init__(self, error: Any) -> None:
        super().__init__()
        # The raw error: a string or any JSON value.
        self.error = error


@dataclass(frozen=True, kw_only=True)
class ErrorResponse:
    status: int
    body: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def message(self) -> str:
        """The server's error message, extracted from its JSON or HTML."""
        try:
            return _extract_message(json.loads(self.body))
        except (ValueError, RecursionError):
            return _HTML_TAG.sub(" ", self.body)

    @property
    def summary(self) -> str:
        message = " ".join(self.message.split())
        return f"HTTP {self.status}: {message}" if message else f"HTTP {self.status}"

    def create_fatal_error(self, cause: FailureCause, hint: str) -> CallFailedError:
        """Create a failure that stops the model."""
        return CallFailedError(cause, self.summary, fatal_hint=hint)

    def create_parameter_error(self, name: str, *, model: Model, hint: str) -> CallFailedError:
        """Create a failure for parameter `name`. It is fatal only if every request would fail."""
        if model.params.get(name) is not None and name not in _CASE_DEPENDENT_PARAMS:
            return self.create_fatal_error(FailureCause.BAD_PARAMETER, hint)
        return CallFailedError(FailureCause.BAD_PARAMETER, f"{self.summary.rstrip('.')}. {hint}")


def _extract_message(error: Any) -> str:
    """Extract the message from any provider's error body."""
    if isinstance(error, list):
        return "; ".join(map(_extract_message, error))
    if not isinstance(error, dict):
        return str(error)
    # FastAPI's validation errors.
    if "loc" in error and "msg" in error:
        return f"{error['loc']}: {error['msg']}"
    # OpenRouter nests the upstream provider's error.
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        return f"{error.get('message', '')}: {metadata['raw']}"
    for key in ("error", "message", "detail"):
        if error.get(key):
            return _extract_message(error[key])
    return json.dumps(error)


def get_implied_status(error: Any) -> int:
    """Return the HTTP status that corresponds to an error in a reply's body."""
    if not isinstance(error, dict):
        return 500
    for key in ("code", "status_code"):
        code = error.get(key)
        if isinstance(code, int) and code >= 400:
            return code
    kind = f"{error.get('code')} {error.get('type')}"
    for keyword, status in _IMPLIED_STATUSES.items():
        if keyword in kind:
            return status
    if CONTENT_FILTER_PATTERN.search(kind):
        return 400
    return 500


def classify_common_error(error: ErrorResponse, model: Model) -> CallFailedError | None:
    """Classify an error that is common to all APIs, or return None for `Api.classify_error`."""
    if error.status < 400:
        return _create_redirect_error(error)
    # Request-specific errors come first, since their status alone would stop the model.
    if _REQUEST_TOO_LARGE.search(error.message):
        return CallFailedError(FailureCause.TOO_LONG, error.summary)
    if error.status == 404 and _REQUEST_NOT_FOUND.search(error.message):
        return CallFailedError(FailureCause.BAD_REQUEST, error.summary)
    if _is_out_of_quota(error):
        return error.create_fatal_error(
            FailureCause.QUOTA, "Add credit, or wait for the quota to reset."
        )
    if _is_invalid_key(error):
        return error.create_fatal_error(FailureCause.AUTH, _format_key_hint(model))
    if _is_throttled(error):
        return _create_transient_error(error, FailureCause.RATE_LIMIT)
    if _is_server_error(error):
        return _create_transient_error(error, FailureCause.SERVER_ERROR)
    if error.status == 413 or _CONTEXT_EXCEEDED.search(error.body):
        return CallFailedError(FailureCause.TOO_LONG, error.summary)
    if CONTENT_FILTER_PATTERN.search(error.body):
        # The prompt was blocked, which is no result of the model and does not affect other calls.
        return CallFailedError(FailureCause.BAD_REQUEST, error.summary)
    return None


def classify_invalid_request(
    error: ErrorResponse, model: Model, parameters: Mapping[str, str]
) -> CallFailedError:
    """Attribute `error` to the model's id, to a parameter, or else to this one request.

    `parameters` maps each name in the request body to its name in the suite.
    """
    if error.status in (404, 405) or _NO_SUCH_MODEL.search(error.body):
        hint = f"Check the name '{model.model}', and the URL (most end in /v1)."
        if not model.uses_chat_api and not _NO_SUCH_MODEL.search(error.body):
            hint += f" If the server lacks /{model.api}, give the model api: chat."
        return error.create_fatal_error(FailureCause.UNKNOWN_MODEL, hint)
    param_match = _PARAM_FIELD.search(error.body)
    error_subject = param_match["name"] if param_match else error.message
    for sent_name, name in parameters.items():
        if name != "stream" and re.search(rf"\b{re.escape(sent_name)}\b", error_subject):
            return error.create_parameter_error(name, model=model, hint=format_parameter_hint(name))
    if _QUOTED_STREAM.search(error.body):
        hint = "To turn streaming off, add this to the model in the suite: params: {stream: false}"
        return error.create_fatal_error(FailureCause.BAD_PARAMETER, hint)
    return CallFailedError(FailureCause.BAD_REQUEST, error.summary)


def format_parameter_hint(name: str) -> str:
    return (
        f"Change {name}. To leave it out, add this to the model in the suite: "
        f"params: {{{name}: null}}"
    )


def _create_redirect_error(error: ErrorResponse) -> CallFailedError:
    location = error.headers.get("location", "an unknown location")
    return CallFailedError(
        FailureCause.REDIRECT,
        f"HTTP {error.status}: redirected to {location}",
        fatal_hint="Redirects are not followed. If you trust that URL, make it the base URL.",
    )


def _create_transient_error(error: ErrorResponse, cause: FailureCause) -> CallFailedError:
    return CallFailedError(
        cause,
        error.summary,
        retryable=error.headers.get("x-should-retry") != "false",
        retry_after=parse_retry_after(error.headers, error.body),
    )


def _format_key_hint(model: Model) -> str:
    if model.key_variables:
        return f"Check the key in {' and '.join(model.key_variables)}."
    return (
        "Put the key in an environment variable such as MY_KEY, and add this to the model in the "
        "suite: api_key_env: MY_KEY"
    )


def _is_throttled(error: ErrorResponse) -> bool:
    return error.status == 429 or "in_flight_budget_exhausted" in error.body


def _is_out_of_quota(error: ErrorResponse) -> bool:
    if error.status == 402 and not _is_throttled(error):
        return True
    return error.status < 500 and bool(_QUOTA_EXHAUSTED.search(error.body))


def _is_invalid_key(error: ErrorResponse) -> bool:
    if error.status == 400:
        return bool(_INVALID_KEY.search(error.body))
    if error.status == 403:
        return not _MODERATED.search(error.body)
    return error.status == 401


def _is_server_error(error: ErrorResponse) -> bool:
    if error.status in (408, 409) or error.status >= 500:
        return True
    return error.headers.get("x-should-retry") == "true"

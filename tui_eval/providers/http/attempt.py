"""Parse the response to one attempt at a call, in any API."""

import codecs
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tui_eval.domain.completion import Completion
from tui_eval.domain.text import parse_json_or_text
from tui_eval.providers.apis.partial_reply import PartialReply
from tui_eval.providers.apis.registry import build_wire_body, get_api
from tui_eval.providers.apis.reply_errors import ReplyTerminatedError, detect_termination
from tui_eval.providers.http.failures import (
    CallFailedError,
    ErrorResponse,
    FailureCause,
    ReplyBodyError,
    classify_common_error,
    get_implied_status,
)
from tui_eval.providers.http.sse import ERROR_EVENT, SseParser
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.pricing.usage import TokenUsage
from tui_eval.providers.request import Request

MAX_REPLY_CHARACTERS = 16_000_000
# A JSON escape has up to six characters.
_MAX_ESCAPE_LENGTH = 6
_MAX_QUOTED_CHARACTERS = 200
# The first character of JSON or HTML. Content-Type is ignored, since servers get it wrong.
_NON_STREAM_PREFIXES = ("{", "[", "<")
# Raised by readers for invalid JSON, or for JSON of an unexpected shape.
PARSE_ERRORS = (ValueError, RecursionError, AttributeError, TypeError, LookupError)
Utf8Decoder = codecs.getincrementaldecoder("utf-8-sig")


class Attempt:
    """Raises `CallFailedError`, or `ReplyTerminatedError` for an error that the model caused."""

    def __init__(
        self, request: Request, *, key: ApiKey, now: Callable[[], float], ask_for_usage: bool = True
    ) -> None:
        self.body = build_wire_body(request, ask_for_usage=ask_for_usage)
        self.reply = PartialReply(key, now)
        self.reply.request_body = self.body
        self.request = request
        self._api = get_api(request.model)
        self._key = key
        self._decoder = Utf8Decoder("replace")
        self._parser = SseParser()
        # None until the first non-whitespace character.
        self._is_stream: bool | None = None
        self._body_chunks: list[str] = []
        self._unparsed_characters = 0

    def feed(self, data: bytes) -> None:
        """Parse the next chunk of a successful response's body."""
        text = self._decoder.decode(data)
        self._unparsed_characters += len(text)
        if self._is_stream is None and text.strip():
            self._is_stream = not text.lstrip().startswith(_NON_STREAM_PREFIXES)
        if self._is_stream is False:
            self._body_chunks.append(text)
        else:
            self._read_events(text, final=False)
        self._check_size()

    def finish(self) -> Completion:
        """Return the completion. Call this after the last chunk."""
        reply = self.reply
        if self._is_stream is False:
            self._run_reader(self._api.read_response_body, "".join(self._body_chunks))
        else:
            self._read_events("", final=True)
            if not reply.has_ended:
                message = "the stream closed before the reply ended"
                raise CallFailedError(FailureCause.CUT_STREAM, message, retryable=True)
        if reply.failed:
            message = f"the reply ended with '{reply.finish_reason}'"
            raise CallFailedError(FailureCause.SERVER_ERROR, message, retryable=True)
        if not reply.received:
            message = "the server sent no reply"
            raise CallFailedError(FailureCause.BAD_RESPONSE, message, retryable=True)
        return self._build_completion()

    def finish_early(self, termination: ReplyTerminatedError) -> Completion:
        """Return the partial reply, or the generation that `termination` includes."""
        self.reply.mark_received()
        self.reply.finish_reason = termination.finish_reason
        if termination.generation:
            self.reply.replace_output(termination.generation)
        return self._build_completion()

    def parse_usage(self) -> TokenUsage:
        return self._api.read_usage(self.reply.usage_fields)

    def interpret_http_error(self, error: ErrorResponse) -> ReplyTerminatedError | CallFailedError:
        termination = detect_termination(error.body, status=error.status, has_reply_started=False)
        return termination or self.classify_error(error)

    def _interpret_error_in_reply(self, error: Any) -> ReplyTerminatedError | CallFailedError:
        status = get_implied_status(error)
        has_reply_started = bool(self.reply.character_count or self.reply.finish_reason)
        termination = detect_termination(error, status=status, has_reply_started=has_reply_started)
        return termination or self.classify_error(
            ErrorResponse(status=status, body=json.dumps(error))
        )

    def classify_error(self, error: ErrorResponse) -> CallFailedError:
        failure = classify_common_error(error, self.request.model)
        return failure or self._api.classify_error(error, self.request, sent_body=self.body)

    def _read_events(self, text: str, *, final: bool) -> None:
        if self.reply.done:
            return
        for event in self._parser.feed(text, final=final):
            self._unparsed_characters = 0
            if event.name == ERROR_EVENT:
                self._run_reader(_raise_error_event, event.data)
            elif event.data and event.name != "ping":
                self._run_reader(self._api.read_event, event.data)
            if self.reply.done:
                break

    def _run_reader(self, reader: Callable[[str, PartialReply], None], text: str) -> None:
        try:
            try:
                reader(text, self.reply)
            except ReplyBodyError as body_error:
                raise self._interpret_error_in_reply(body_error.error) from None
        except PARSE_ERRORS:
            quoted = self._key.redact(text)[:_MAX_QUOTED_CHARACTERS]
            message = f"cannot parse the response: {quoted}"
            raise CallFailedError(FailureCause.BAD_RESPONSE, message, retryable=True) from None

    def _check_size(self) -> None:
        if (
            self.reply.character_count > MAX_REPLY_CHARACTERS
            or self._unparsed_characters > MAX_REPLY_CHARACTERS * _MAX_ESCAPE_LENGTH
        ):
            raise create_size_error()

    def _build_completion(self) -> Completion:
        reply = self.reply
        usage = self.parse_usage()
        has_content = reply.has_output or reply.has_reasoning or reply.tool_calls
        if has_content and usage.output_tokens == 0:
            # A count of 0 for a non-empty reply means that the server did not count the tokens.
            usage = replace(usage, output_tokens=None)
        return reply.build_completion(
            model=self.request.model,
            params=self.request.params,
            usage=usage,
            streamed=bool(self._is_stream),
            raw_items=self._api.collect_raw_items(reply) or (),
        )


def create_size_error() -> CallFailedError:
    message = f"the reply is over the limit of {MAX_REPLY_CHARACTERS:,} characters"
    return CallFailedError(FailureCause.TOO_LARGE, message)


def _raise_error_event(data: str, _reply: PartialReply) -> None:
    error = parse_json_or_text(data)
    if isinstance(error, dict):
        error = error.get("error", error)
    raise ReplyBodyError(error)

"""Call an application at its `url`, as an `Endpoint` that has its own response format."""

from tui_eval.domain.completion import Completion
from tui_eval.domain.suite import Model
from tui_eval.providers.applications.result import build_completion, parse_output
from tui_eval.providers.http.attempt import MAX_REPLY_CHARACTERS, Attempt, create_size_error
from tui_eval.providers.http.endpoint import Endpoint
from tui_eval.providers.http.failures import (
    CallFailedError,
    ErrorResponse,
    FailureCause,
    classify_common_error,
)
from tui_eval.providers.keys import ApiKey


class _ServiceAttempt(Attempt):
    def feed(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        self.reply.mark_received()
        self._body_chunks.append(text)
        self._unparsed_characters += len(text)
        if self._unparsed_characters > MAX_REPLY_CHARACTERS:
            raise create_size_error()

    def finish(self) -> Completion:
        if not self.reply.received:
            raise CallFailedError(FailureCause.BAD_RESPONSE, "the response has no body")
        model = self.request.model
        result = parse_output("".join(self._body_chunks), model=model, keys=self._key)
        return build_completion(result, reply=self.reply, model=model, keys=self._key)

    def interpret_http_error(self, error: ErrorResponse) -> CallFailedError:
        failure = classify_common_error(error, self.request.model)
        return failure or CallFailedError(FailureCause.BAD_REQUEST, error.summary)


def connect_service(model: Model, key: ApiKey) -> Endpoint:
    return Endpoint(model, key, url=model.base_url, attempt_type=_ServiceAttempt)

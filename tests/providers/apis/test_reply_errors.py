"""An error that the model caused is stored as its reply, and is never retried."""

import json

import pytest

from tests.client import HI, SECRET, Client, call
from tests.conftest import build_cases
from tests.server import (
    DONE,
    build_delta,
    build_error,
    build_event,
    build_json_response,
    build_stream,
)

BAD_CALL = {
    "message": "Failed to call a function",
    "code": "tool_use_failed",
    "failed_generation": "<f",
}
BAD_JSON = {"code": "json_validate_failed"}
TOKEN_LIMIT = {"code": 400, "message": "Token limit reached"}
OUTPUT_LIMIT = "Could not finish the message because max_tokens or model output limit was reached."
JSON_TRUNCATED_MESSAGE = "max completion tokens reached before generating a valid document"
LONG_GENERATION = "credit balance " * 20_000
MODEL_ERRORS = {
    "a bad tool call as a 400": (build_error(400, **BAD_CALL), "<f", "tool_use_failed"),
    "a bad tool call in a stream": (
        build_stream(HI, "event: error\n" + build_event(error={**BAD_CALL, "status_code": 400})),
        "<f",
        "tool_use_failed",
    ),
    "a bad tool call behind a gateway": (
        build_error(400, metadata={"raw": json.dumps({"error": BAD_CALL})}),
        "<f",
        "tool_use_failed",
    ),
    "a tool call that Ollama cannot parse": (
        build_error(500, "error parsing tool call: raw='{a', err=invalid character"),
        "{a",
        "tool_use_failed",
    ),
    "a tool call that Gemini cannot parse": (
        build_stream(
            build_event(
                choices=[
                    {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}
                ]
            )
        ),
        "",
        "tool_use_failed",
    ),
    "bad JSON that is long, and reads like an error": (
        build_error(400, **BAD_JSON, failed_generation=LONG_GENERATION),
        LONG_GENERATION,
        "json_validate_failed",
    ),
    "bad JSON that is not quoted": (
        build_stream(HI, build_event(error=BAD_JSON)),
        "hi",
        "json_validate_failed",
    ),
    "a key in bad JSON": (
        build_error(400, **BAD_JSON, failed_generation=SECRET),
        "[key]",
        "json_validate_failed",
    ),
    "JSON cut by the cap": (
        build_error(400, **BAD_JSON, failed_generation=JSON_TRUNCATED_MESSAGE),
        "",
        "length",
    ),
    "the cap as a 400": (build_error(400, OUTPUT_LIMIT), "", "length"),
    "the cap in a stream": (
        build_stream(HI, build_delta("length"), build_event(error=TOKEN_LIMIT), DONE),
        "hi",
        "length",
    ),
    "the cap in a plain body": (
        build_json_response({"choices": [{"message": {"content": "hi"}}], "error": TOKEN_LIMIT}),
        "hi",
        "length",
    ),
    "filtered in mid-reply": (
        build_stream(HI, build_event(error={"code": "content_filter"})),
        "hi",
        "content_filter",
    ),
    "filtered output as a 400": (
        build_error(400, "Output blocked by content filtering policy"),
        "",
        "content_filter",
    ),
}


@pytest.mark.parametrize("name", MODEL_ERRORS)
def test_a_model_caused_error_is_a_reply(server, name):
    answer, output, finish_reason = MODEL_ERRORS[name]
    server.set_responses(answer, "fine")
    first, second = Client(server.url).call_repeatedly(2, max_tokens=9)
    assert (first.error, first.output, first.finish_reason) == (None, output, finish_reason)
    assert (second.output, len(server.requests)) == ("fine", 2)


def test_tokens_are_counted_from_the_chunk_that_holds_the_error(server):
    last = build_event(error=TOKEN_LIMIT, usage={"prompt_tokens": 4, "completion_tokens": 9})
    assert call(server, build_stream(HI, last)).output_tokens == 9


def test_a_rate_limit_on_tokens_is_not_a_truncated_reply(server):
    limited = build_event(error={"code": 429, "message": "Token limit reached"})
    assert call(server, build_stream(HI, limited), "fine").output == "fine"


def test_a_rejected_generation_scores_0_and_is_not_retried(user):
    def script(request):
        attempt_count = sum(earlier.prompt == request.prompt for earlier in user.server.requests)
        return (
            build_stream(build_event(error={**BAD_CALL, "status_code": 400}))
            if attempt_count == 1
            else "hello"
        )

    user.server.script = script
    user.run(build_cases(4, checks=[{"contains": "hello"}]), models="a")
    assert (user.export_model("a")["score"], user.export_model("a")["errors"]) == (0, 0)

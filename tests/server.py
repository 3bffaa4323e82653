"""A scripted endpoint on loopback. A test controls the exact bytes of each response."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar

DONE = "data: [DONE]\n\n"


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def prompt(self):
        return self.turns[-1]["content"]

    @property
    def turns(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def api_format(self):
        """The response format of the API that `path` belongs to."""
        return API_FORMATS.get(self.path.partition("?")[0].rpartition("/")[2], API_FORMATS["chat"])


@dataclass
class ScriptedResponse:
    """`chunks` are sent in order. A `threading.Event` among them blocks until it is set."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})
    # Drop the connection instead of finish the body.
    drops_connection: bool = False


def build_event(**chunk):
    return f"data: {json.dumps(chunk)}\n\n"


def build_delta(finish=None, **fields):
    return build_event(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])


def build_stream(*chunks):
    return ScriptedResponse(list(chunks))


def build_reply(text, finish="stop"):
    """Return a complete chat stream, with token counts."""
    usage = build_event(choices=[], usage={"prompt_tokens": 10, "completion_tokens": 5})
    return build_stream(
        build_delta(content=text[:3]),
        build_delta(content=text[3:]),
        build_delta(finish),
        usage,
        DONE,
    )


def build_json_response(body, status=200, **headers):
    """A JSON response that is not streamed."""
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    headers = {"content-type": "application/json", **headers}
    return ScriptedResponse([json.dumps(body)], status=status, headers=headers)


def build_error(status, message="no", retry_after=0.001, **fields):
    """Return an error response. The default `retry_after` is tiny, to keep retries fast."""
    return build_json_response(
        {"error": {"message": message, **fields}}, status, retry_after=retry_after
    )


def build_typed_event(kind, **fields):
    """Return a server-sent event of the Responses or Messages API."""
    return f"event: {kind}\n" + build_event(type=kind, **fields)


class ApiFormat:
    """Builds the responses of function API. Each reports 10 input and 5 output tokens."""

    def reply(self, text, finish="finished"):
        return build_stream(self.start, self.text(text[:3]), self.text(text[3:]), self.end(finish))


class Chat(ApiFormat):
    name = "chat"
    path = "/v1/chat/completions"
    start = build_delta(role="assistant")
    _usage: ClassVar = {"prompt_tokens": 10, "completion_tokens": 5}
    _finish_reasons: ClassVar = {"finished": "stop", "cut": "length", "filtered": "content_filter"}

    def text(self, text):
        return build_delta(content=text)

    def reasoning(self, text):
        return build_delta(reasoning=text)

    def tool_call(self, index, name, *arguments):
        chunks = [{"name": name}] + [{"arguments": chunk} for chunk in arguments]
        return "".join(
            build_delta(tool_calls=[{"index": index, "function": function}]) for function in chunks
        )

    def end(self, finish="finished"):
        return (
            build_delta(self._finish_reasons[finish])
            + build_event(choices=[], usage=self._usage)
            + DONE
        )

    def failure(self, kind, message):
        return build_event(error={"type": kind, "message": message})

    def build_unstreamed_body(self, text):
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": self._usage}


class Responses(ApiFormat):
    name = "responses"
    path = "/v1/responses"
    start = build_typed_event("response.created", response={"status": "in_progress", "output": []})
    _usage: ClassVar = {"input_tokens": 10, "output_tokens": 5}
    _incomplete_reasons: ClassVar = {"cut": "max_output_tokens", "filtered": "content_filter"}

    def text(self, text):
        return build_typed_event("response.output_text.delta", delta=text)

    def reasoning(self, text):
        return build_typed_event("response.reasoning_summary_text.delta", delta=text)

    def tool_call(self, index, name, *arguments):
        item = {"type": "function_call", "call_id": f"c{index}", "name": name, "arguments": ""}
        events = build_typed_event("response.output_item.added", output_index=index, item=item)
        for chunk in arguments:
            events += build_typed_event(
                "response.function_call_arguments.delta", output_index=index, delta=chunk
            )
        return events

    def end(self, finish="finished", output=()):
        response = {"status": "completed", "output": output, "usage": self._usage}
        if finish != "finished":
            response["status"] = "incomplete"
            response["incomplete_details"] = {"reason": self._incomplete_reasons[finish]}
        return build_typed_event(f"response.{response['status']}", response=response)

    def failure(self, kind, message):
        return build_typed_event("error", code=kind, message=message)

    def build_unstreamed_body(self, text):
        item = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        return {"status": "completed", "output": [item], "usage": self._usage}


class Messages(ApiFormat):
    name = "messages"
    path = "/v1/messages"
    start = build_typed_event(
        "message_start", message={"usage": {"input_tokens": 10, "output_tokens": 1}}
    )
    _finish_reasons: ClassVar = {"finished": "end_turn", "cut": "max_tokens", "filtered": "refusal"}

    def text(self, text):
        return build_typed_event(
            "content_block_delta", index=0, delta={"type": "text_delta", "text": text}
        )

    def reasoning(self, text):
        thinking = {"type": "thinking_delta", "thinking": text}
        return build_typed_event("content_block_delta", index=0, delta=thinking)

    def tool_call(self, index, name, *arguments, kind="tool_use"):
        block = {"type": kind, "id": f"c{index}", "name": name, "input": {}}
        events = build_typed_event("content_block_start", index=index, content_block=block)
        for chunk in arguments:
            part = {"type": "input_json_delta", "partial_json": chunk}
            events += build_typed_event("content_block_delta", index=index, delta=part)
        return events + build_typed_event("content_block_stop", index=index)

    def end(self, finish="finished"):
        reason = {"stop_reason": self._finish_reasons.get(finish, finish)}
        usage = {"input_tokens": None, "output_tokens": 5}
        return build_typed_event("message_delta", delta=reason, usage=usage) + build_typed_event(
            "message_stop"
        )

    def failure(self, kind, message):
        return build_typed_event("error", error={"type": kind, "message": message})

    def build_unstreamed_body(self, text):
        return {
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }


API_FORMATS = {api_format.name: api_format for api_format in (Chat(), Responses(), Messages())}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(path=self.path, headers=headers, body=body)
        self.server.requests.append(request)
        response = self.server.script(request)
        self._send(request.api_format.reply(response) if isinstance(response, str) else response)

    def do_GET(self):
        self._send(build_json_response(self.server.model_list))

    def _send(self, response):
        self.send_response(response.status)
        for name, value in {**response.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in response.chunks:
            if isinstance(chunk, threading.Event):
                chunk.wait(60)
                continue
            data = chunk if isinstance(chunk, bytes) else chunk.encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.close_connection = response.drops_connection
        if not response.drops_connection:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/v1"
        self.requests = []
        # The response body of GET /models.
        self.model_list = {"data": []}
        # Maps a request to a `ScriptedResponse`, or to the text of a reply.
        self.script = lambda request: f"{request.model} says hello"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def set_responses(self, *responses):
        """Return `responses` in order, and then repeat the last function."""
        queue = list(responses)
        self.script = lambda _: queue.pop(0) if len(queue) > 1 else queue[0]

    def handle_error(self, *_):
        """Ignore connection errors: tests kill clients mid-response."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

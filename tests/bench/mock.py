"""A low-overhead mock of all three APIs: python -m tests.bench.mock [DELAY_SECONDS]

It prints its port. With a delay, it spreads a reply's chunks evenly over that time.
"""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

TEXT_CHUNKS = ['{"name": ', '"Ada ', 'Lovelace", ', '"born": ', "1815}"]
USAGE = {"prompt_tokens": 12, "completion_tokens": 9, "total_tokens": 21}
ENVELOPE = {"id": "c", "created": 1, "model": "m"}


def _encode_chunk(text):
    return b"%x\r\n%s\r\n" % (len(text), text.encode())


def _encode_chat_event(choices, **fields):
    body = {**ENVELOPE, "object": "chat.completion.chunk", "choices": choices, **fields}
    return _encode_chunk(f"data: {json.dumps(body)}\n\n")


HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
STREAM = [_encode_chat_event([{"index": 0, "delta": {"content": chunk}}]) for chunk in TEXT_CHUNKS]
STREAM[-1] += _encode_chat_event([{"index": 0, "delta": {}, "finish_reason": "stop"}])
STREAM[-1] += _encode_chat_event([], usage=USAGE)
STREAM[-1] += _encode_chunk("data: [DONE]\n\n") + _encode_chunk("")
# A request that has tools gets a tool call until it has this many results.
TOOL_RESULT_COUNT = 2
TOOL_CALL = {
    "index": 0,
    "id": "call_1",
    "type": "function",
    "function": {"name": "find_person", "arguments": '{"number": 1}'},
}
TOOL_CALL_MESSAGE = {"role": "assistant", "tool_calls": [TOOL_CALL]}
TOOL_CALL_STREAM = [
    HEAD
    + _encode_chat_event([{"index": 0, "delta": TOOL_CALL_MESSAGE}])
    + _encode_chat_event([{"index": 0, "delta": {}, "finish_reason": "tool_calls"}])
    + _encode_chat_event([], usage=USAGE)
    + _encode_chunk("data: [DONE]\n\n")
    + _encode_chunk("")
]


def _encode_response(message, finish_reason):
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    body = json.dumps(
        {**ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": USAGE}
    )
    head = "HTTP/1.1 200 OK\r\ncontent-type: application/json"
    return [f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()]


TEXT_RESPONSE = _encode_response({"role": "assistant", "content": "".join(TEXT_CHUNKS)}, "stop")
TOOL_CALL_RESPONSE = _encode_response(TOOL_CALL_MESSAGE, "tool_calls")


def _encode_typed_event(kind, **fields):
    return _encode_chunk(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n")


def _build_responses_stream():
    """Return every event that OpenAI sends, including the redundant ones."""
    location = {"item_id": "msg", "output_index": 0, "content_index": 0}
    part = {"type": "output_text", "text": "".join(TEXT_CHUNKS), "annotations": []}
    item = {"id": "msg", "type": "message", "role": "assistant", "content": [part]}
    started_response = {**ENVELOPE, "object": "response", "status": "in_progress", "output": []}
    usage = {"input_tokens": 12, "output_tokens": 9, "total_tokens": 21}
    completed_response = started_response | {
        "status": "completed",
        "output": [item],
        "usage": usage,
    }
    start = [
        _encode_typed_event("response.created", response=started_response),
        _encode_typed_event("response.in_progress", response=started_response),
        _encode_typed_event(
            "response.output_item.added", output_index=0, item=item | {"content": []}
        ),
        _encode_typed_event("response.content_part.added", **location, part=part | {"text": ""}),
    ]
    end = [
        _encode_typed_event("response.output_text.done", **location, text=part["text"]),
        _encode_typed_event("response.content_part.done", **location, part=part),
        _encode_typed_event("response.output_item.done", output_index=0, item=item),
        _encode_typed_event("response.completed", response=completed_response),
    ]
    chunks = [
        _encode_typed_event("response.output_text.delta", **location, delta=chunk)
        for chunk in TEXT_CHUNKS
    ]
    return _frame_stream(start, chunks, end)


def _build_messages_stream():
    usage = {"input_tokens": 12, "output_tokens": 1}
    message = {**ENVELOPE, "type": "message", "role": "assistant", "content": [], "usage": usage}
    start = [
        _encode_typed_event("message_start", message=message),
        _encode_typed_event(
            "content_block_start", index=0, content_block={"type": "text", "text": ""}
        ),
        _encode_typed_event("ping"),
    ]
    end = [
        _encode_typed_event("content_block_stop", index=0),
        _encode_typed_event(
            "message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 9}
        ),
        _encode_typed_event("message_stop"),
    ]
    chunks = [
        _encode_typed_event(
            "content_block_delta", index=0, delta={"type": "text_delta", "text": chunk}
        )
        for chunk in TEXT_CHUNKS
    ]
    return _frame_stream(start, chunks, end)


def _frame_stream(start, chunks, end):
    first = b"".join([HEAD, *start, chunks[0]])
    last = b"".join([chunks[-1], *end, _encode_chunk("")])
    return [first, *chunks[1:-1], last]


STREAMS = {
    b"/v1/chat/completions": [HEAD + STREAM[0], *STREAM[1:]],
    b"/v1/responses": _build_responses_stream(),
    b"/v1/messages": _build_messages_stream(),
}


class MockProtocol(asyncio.Protocol):
    def __init__(self, delay):
        self.delay, self.received = delay, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        head, separator, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
        if separator and len(body) >= (int(length[1]) if length else 0):
            self.received = b""
            path = head.split(b" ", 2)[1]
            is_streamed = re.search(rb'"stream": ?true', body)
            if b'"tools"' in body and body.count(b'"tool_call_id"') < TOOL_RESULT_COUNT:
                self.respond(TOOL_CALL_STREAM if is_streamed else TOOL_CALL_RESPONSE)
            else:
                self.respond(STREAMS[path] if is_streamed else TEXT_RESPONSE)

    def respond(self, chunks):
        if not self.delay:
            self.transport.write(b"".join(chunks))
        for number, chunk in enumerate(chunks if self.delay else (), 1):
            asyncio.get_running_loop().call_later(
                self.delay * number / len(chunks), self.send, chunk
            )

    def send(self, chunk):
        if not self.transport.is_closing():
            self.transport.write(chunk)


async def serve(delay):
    server = await asyncio.get_running_loop().create_server(
        lambda: MockProtocol(delay), "127.0.0.1", 0, backlog=1024
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextmanager
def mock_endpoint(delay=0.0):
    """Start the mock in a subprocess, and yield its base URL."""
    with subprocess.Popen(
        [sys.executable, str(Path(__file__)), str(delay)], stdout=subprocess.PIPE
    ) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1]) if sys.argv[1:] else 0.0))

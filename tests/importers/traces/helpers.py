import json
from pathlib import Path

QUESTION = {"role": "user", "content": "Where is order 881?"}
SYSTEM = {"role": "system", "content": "Be brief."}
PARAMETERS = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOL = {"name": "find", "description": "Find an order.", "parameters": PARAMETERS}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "delivered"}
ANSWER = {"role": "assistant", "content": "It was delivered."}


def build_call(arguments='{"order": 881}', *, call_id="c1", name="find"):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def format_time(seconds):
    return f"2026-01-01T00:00:{seconds:02}.000Z"


def build_observation(span_id, span_type="GENERATION", *, start=1, parent=None, **fields):
    return {
        "id": span_id,
        "traceId": "t1",
        "parentObservationId": parent,
        "type": span_type,
        "name": span_id,
        "startTime": format_time(start),
        "endTime": format_time(start + 1),
        **fields,
    }


def build_generation(span_id="answer", messages=(QUESTION,), output=ANSWER, **fields):
    defaults = {"model": "old", "usageDetails": {"input": 10, "output": 5}, "totalCost": 0.25}
    return build_observation(span_id, input=messages, output=output, **defaults | fields)


def encode_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(encode_value, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def encode_attributes(attributes):
    return [{"key": key, "value": encode_value(value)} for key, value in attributes.items()]


def build_span(span_id, attributes, *, start=1, parent="", trace_id="t1", **fields):
    return {
        "traceId": trace_id,
        "spanId": span_id,
        "parentSpanId": parent,
        "name": span_id,
        "startTimeUnixNano": str(start * 10**9),
        "endTimeUnixNano": str((start + 1) * 10**9),
        "attributes": encode_attributes(attributes),
        **fields,
    }


def build_document(*spans, resource=None):
    resource = {"attributes": encode_attributes(resource or {})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def write_documents(*documents, name="traces.json"):
    Path(name).write_text("".join(json.dumps(document) + "\n" for document in documents))
    return name


def import_documents(user, *documents):
    """Return the command's output and the exported replies."""
    return user("import", write_documents(*documents)).output, user.export_replies()


def summarize_transcript(reply):
    """Return the text of each message, or the name and arguments of its calls."""
    return [
        [
            (call["function"]["name"], json.loads(call["function"]["arguments"]))
            for call in message.get("tool_calls", [])
        ]
        or message["content"]
        for message in reply["transcript"]
    ]


def assert_is_order_lookup(reply):
    assert reply["input"]["messages"] == [SYSTEM, QUESTION]
    assert summarize_transcript(reply) == [[("find", {"order": 881})], "delivered", reply["output"]]
    assert reply["output"] == ANSWER["content"]

"""Reduce the spans of one trace to a case and its reply."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from tui_eval.domain.errors import InputError
from tui_eval.domain.message import SYSTEM_ROLES, find_last_user_turn, parse_messages
from tui_eval.domain.text import Json, map_strings, to_json, to_string
from tui_eval.importers.traces.messages import format_result, parse_request, parse_response
from tui_eval.importers.traces.spans import Span, SpanKind, decode_json, decode_object, get_first

_HELPER_KINDS = (SpanKind.TOOL, SpanKind.RETRIEVER, SpanKind.GUARD)
_CASE_MESSAGE_KEYS = ("role", "content", "tool_calls", "tool_call_id")


@dataclass(frozen=True, kw_only=True)
class Trace:
    id: str
    # The answering call's messages up to the last user or system message.
    messages: list[Json]
    tools: list[Json]
    transcript: list[Json]
    context: list[str]
    metadata: dict[str, str]
    model: str
    error: str
    finish_reason: str
    # The latency, token and cost columns of a row.
    usage: Json
    # Templates for `TraceFiles.add_notice`, about what was guessed.
    notices: list[str]


class _Call(NamedTuple):
    span: Span
    input: list[Json]
    output: list[Json]
    tools: list[Json]

    @property
    def text(self) -> str:
        return to_string(self.output[-1]["content"]).strip() if self.output else ""


class _SpanTree:
    def __init__(self, spans: list[Span]) -> None:
        # Of duplicates, the last one that has content wins.
        by_content = sorted(spans, key=lambda span: (bool(span.output), bool(span.input)))
        self._by_id = {span.id: span for span in by_content}
        self.spans = sorted(
            self._by_id.values(),
            key=lambda span: (span.end_time or span.start_time, span.start_time),
        )

    def list_ancestors(self, span: Span) -> list[Span]:
        """Return them from the parent to the root."""
        ancestors = {span.id: span}
        while (parent := self._by_id.get(span.parent_id, self._by_id.get(""))) is not None:
            if parent.id in ancestors:
                break
            ancestors[parent.id] = span = parent
        return list(ancestors.values())[1:]

    def list_innermost(self, kind: SpanKind) -> list[Span]:
        """Leave out a span that wraps another of its kind, since it repeats that one's usage."""
        spans = [span for span in self.spans if span.kind is kind]
        wrapper_ids = {
            ancestor.id
            for span in spans
            for ancestor in takewhile(
                lambda parent: parent.kind is not SpanKind.TOOL, self.list_ancestors(span)
            )
        }
        return [span for span in spans if span.id not in wrapper_ids]

    def is_inside(self, span: Span, *kinds: SpanKind) -> bool:
        return any(ancestor.kind in kinds for ancestor in self.list_ancestors(span))


def build_trace(spans: list[Span]) -> Trace:
    """Raise InputError, with a phrase that follows "traces", if the spans give no reply."""
    tree = _SpanTree(spans)
    model_spans = _list_model_spans(tree)
    main_spans = [span for span in model_spans if not tree.is_inside(span, *_HELPER_KINDS)]
    calls = _read_calls(main_spans or model_spans)
    if calls:
        enclosing = tree.list_ancestors(calls[-1].span)[::-1]
    else:
        enclosing = [span for span in tree.spans if not span.parent_id]
    notices = []
    possible_answers = _list_possible_answers(calls, enclosing)
    if possible_answers and _is_complete(possible_answers[-1]):
        answer = possible_answers[-1]
        model_span = answer.span
        if sum(map(_is_complete, possible_answers)) > 1:
            notices.append("Took the last of several unrelated model calls as the answer in {}")
        if answer.output and not parse_response(answer.span.output, allow_json=False):
            notices.append("Took JSON that is no known SDK's response as the answer's text in {}")
    else:
        answer = _read_enclosing_call(enclosing)
        model_span = calls[-1].span if calls else answer.span
        notices.append("Took the application's input and output, for lack of a model's, in {}")

    tool_spans = [span for span in tree.spans if span.kind is SpanKind.TOOL]
    case_messages, steps = _split_input(answer)
    output = [] if answer.span.error else answer.output
    transcript = _pair_tool_results(steps + output, tool_spans)
    called_names = {call["function"]["name"] for call in _list_tool_calls(transcript)}
    earlier_tools = [tool for call in calls for tool in call.tools if tool["name"] in called_names]
    finish_reason = model_span.finish_reason or (output or [{}])[-1].get("finish_reason", "")
    return Trace(
        id=answer.span.trace_id,
        messages=[
            {key: message[key] for key in _CASE_MESSAGE_KEYS if key in message}
            for message in _pair_tool_results(case_messages, [])
        ],
        tools=list({tool["name"]: tool for tool in answer.tools + earlier_tools}.values()),
        transcript=transcript,
        context=list(dict.fromkeys(_iter_passages(tree.list_innermost(SpanKind.RETRIEVER)))),
        metadata=_collect_metadata([*tree.list_ancestors(model_span)[::-1], model_span], calls),
        model=model_span.model,
        error=answer.span.error,
        finish_reason=finish_reason.lower(),
        usage=_sum_usage([span for span in model_spans if not span.error]),
        notices=notices,
    )


# The answering call


def _list_model_spans(tree: _SpanTree) -> list[Span]:
    """Return one span per model call, without embeddings and the calls of guards."""
    spans: list[Span] = []
    for span in tree.list_innermost(SpanKind.MODEL):
        # Some SDKs record an embedding as a generation.
        if "embed" in span.model.lower() or tree.is_inside(span, SpanKind.GUARD):
            continue
        if not (spans and _is_same_call(inner=spans[-1], outer=span)):
            spans.append(span)
    return spans


def _is_same_call(*, inner: Span, outer: Span) -> bool:
    """Detect two instrumentations of one call that are not each other's parent."""
    return (
        outer.name != inner.name
        and 0 < outer.start_time <= inner.start_time
        and outer.input_tokens is not None
        and (outer.input_tokens, outer.output_tokens) == (inner.input_tokens, inner.output_tokens)
    )


def _read_calls(spans: list[Span]) -> list[_Call]:
    calls: list[_Call] = []
    previous = None
    for span in spans:
        messages, tools = parse_request(span)
        if previous:
            messages = _restore_history(span, messages, previous)
        is_retry = calls and calls[-1].span.error and calls[-1].input in ([], messages)
        if is_retry:
            calls.pop()
        calls.append(_Call(span, messages, parse_response(span.output), tools))
        if not span.error:
            previous = calls[-1]
    return calls


def _restore_history(span: Span, messages: list[Json], previous: _Call) -> list[Json]:
    """Return the whole conversation of a call whose span has only what was new."""
    results = list(takewhile(lambda message: message["role"] == "tool", messages[::-1]))[::-1]
    if results:
        lacks_history = not _list_tool_calls(messages[: -len(results)][-1:])
    else:
        is_sibling = (span.name, span.parent_id) == (previous.span.name, previous.span.parent_id)
        lacks_history = is_sibling and not messages
    return previous.input + previous.output + results if lacks_history else messages


def _list_possible_answers(calls: list[_Call], enclosing: list[Span]) -> list[_Call]:
    """Return the calls that no other continues, or those of them that the application returned."""
    final_calls: list[_Call] = []
    later_turns: set[str] = set()
    for call in reversed(calls):
        if not (call.output and _get_turn_key(call.output[-1]) in later_turns):
            final_calls.insert(0, call)
        later_turns.update(map(_get_turn_key, call.input))
    for texts in _iter_returned_texts(enclosing) if len(final_calls) > 1 else ():
        if matches := [call for call in final_calls if call.text and call.text in texts]:
            return matches
    return final_calls


def _get_turn_key(message: Json) -> str:
    names = [call["function"]["name"] for call in _list_tool_calls([message])]
    return to_json([message["role"], names or to_string(message["content"]).strip()])


def _iter_returned_texts(spans: list[Span]) -> Iterator[list[str]]:
    """Yield the final message of the outermost output, and then all its strings."""
    output = next((span.output for span in spans if span.output), None)
    yield [to_string(message["content"]).strip() for message in parse_response(output)[-1:]]
    strings: list[str] = []
    map_strings(decode_json(output), lambda text: strings.append(text.strip()))
    yield strings


def _is_complete(call: _Call) -> bool:
    return bool(call.input and (call.output or call.span.error))


def _read_enclosing_call(spans: list[Span]) -> _Call:
    """Use the application's input and output, for a trace whose model calls have no messages."""
    candidates = [span for span in spans if span.kind not in _HELPER_KINDS]
    for span in sorted(candidates, key=lambda span: span.kind is not SpanKind.MODEL):
        messages, tools = parse_request(span)
        output = parse_response(span.output, allow_json=False)
        # An agent's output may repeat the conversation.
        output = output[find_last_user_turn(parse_messages(output)) + 1 :]
        if _is_complete(call := _Call(span, messages, output, tools)):
            return call
    raise InputError("with no messages")


def _split_input(call: _Call) -> tuple[list[Json], list[Json]]:
    """Return the case's messages in `call.input`, and the reply's steps that follow them."""
    messages = call.input
    if call.output and _get_turn_key(messages[-1]) == _get_turn_key(call.output[-1]):
        # The application appended the answer to its list before the span was serialized.
        messages = messages[:-1]
    last = messages[-1]
    if last["role"] == "assistant" and last["content"] and "tool_calls" not in last:
        # The output is only a continuation, and APIs differ in whether they accept a prefill.
        raise InputError("whose input ends with an assistant prefill")
    roles = [message["role"] for message in messages]
    if "user" not in roles:
        return messages, []
    end = 1 + max(index for index, role in enumerate(roles) if role in ("user", *SYSTEM_ROLES))
    return messages[:end], messages[end:]


# Tool results


def _list_tool_calls(messages: list[Json]) -> list[Json]:
    return [call for message in messages for call in message.get("tool_calls", [])]


def _pair_tool_results(messages: list[Json], tool_spans: list[Span]) -> list[Json]:
    """Give each call an id, and follow it with its result from `messages` or `tool_spans`."""
    paired: list[Json] = []
    unused_spans = list(tool_spans)
    result_count = 0
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            result_count += 1
            continue
        results = list(takewhile(lambda later: later["role"] == "tool", messages[index + 1 :]))
        calls: list[Json] = []
        paired.append(message | {"tool_calls": calls} if "tool_calls" in message else message)
        for call in message.get("tool_calls", []):
            call_id = call["id"] or f"call_{index}_{len(calls)}"
            calls.append(call | {"id": call_id})
            result = next((result for result in results if _has_id(result, call["id"])), None)
            if result:
                results.remove(result)
                result_count -= 1
            if span := next((span for span in unused_spans if _is_span_of(span, call)), None):
                unused_spans.remove(span)
                result = _apply_tool_span(result, span)
            if result:
                paired.append(result | {"tool_call_id": call_id})
    if result_count:
        raise InputError("with a tool result that answers no call")
    return paired


def _has_id(result: Json, call_id: str) -> bool:
    """If either has no id, the order decides."""
    return not call_id or result["tool_call_id"] in ("", call_id)


def _is_span_of(span: Span, call: Json) -> bool:
    if span.tool_call_id and call["id"]:
        return bool(span.tool_call_id == call["id"])
    function = call["function"]
    arguments = decode_object(function["arguments"])
    has_arguments = decode_object(span.input) in (arguments, {"input": arguments})
    return has_arguments and span.name == function["name"]


def _apply_tool_span(result: Json | None, span: Span) -> Json | None:
    """The text that the model was sent takes precedence over the span's output."""
    if result is None and (span.error or span.output is not None):
        result = {"role": "tool", "content": span.error or format_result(decode_json(span.output))}
    return result | {"is_error": True} if result and span.error else result


# Context, metadata and usage


def _iter_passages(spans: list[Span]) -> Iterator[str]:
    for span in spans:
        output = decode_json(span.output)
        documents = decode_object(output).get("documents", output) or []
        for document in documents if isinstance(documents, list) else [documents]:
            fields = document if isinstance(document, dict) else {}
            text = get_first(fields, "content", "page_content", "pageContent", "text")
            yield to_string(text or document)


def _collect_metadata(path: list[Span], calls: list[_Call]) -> dict[str, str]:
    """Merge the labels of `path`, which goes from the root to the answering call."""
    metadata: dict[str, str] = {}
    for labels in [*(span.metadata for span in path), {"name": path[0].name}]:
        for name, value in labels.items():
            if value and not str(value).startswith("unknown_service"):
                metadata.setdefault(name, _format_label(value))
    # A model call's name, such as "chat gpt-5", would tell a grader who wrote the reply.
    if any(call.span.name == metadata.get("name") for call in calls):
        del metadata["name"]
    return metadata


def _format_label(value: Any) -> str:
    return ", ".join(sorted(map(str, value))) if isinstance(value, list) else str(value)


def _sum_usage(spans: list[Span]) -> Json:
    """A sum is left out if any term is unknown."""
    terms_by_column = {
        "latency_s": [
            span.end_time - span.start_time if span.end_time >= span.start_time > 0 else None
            for span in spans
        ],
        "input_tokens": [span.input_tokens for span in spans],
        "output_tokens": [span.output_tokens for span in spans],
        "cost_usd": [span.cost_usd for span in spans],
    }
    return {
        name: round(sum(filter(None, terms)), 0 if name.endswith("tokens") else 9)
        for name, terms in terms_by_column.items()
        if terms and None not in terms
    }

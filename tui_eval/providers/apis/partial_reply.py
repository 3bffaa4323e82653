"""Accumulate a streamed reply. An API's reader fills it, and keys are redacted from its results."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, fix_surrogates, parse_json_or_text, to_string
from tui_eval.providers.keys import ApiKey
from tui_eval.providers.pricing.usage import TokenUsage

_SIGNED_ITEM_FIELDS = ("signature", "encrypted_content", "reasoning_details")


@dataclass(kw_only=True)
class PartialCall:
    id: str | None
    name: str = ""
    argument_chunks: list[str] = field(default_factory=list)
    # Provider-specific fields, which must be sent back with the call.
    raw_fields: Json = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.argument_chunks)

    def is_new_call(self, call_id: str | None, name: str, arguments: str) -> bool:
        """Return whether a named fragment at this call's index starts a new call.

        Ollama and Gemini give parallel calls the same index, and Gemini's ids may be empty.
        """
        if call_id and self.id and call_id != self.id:
            return True
        if not self.argument_chunks:
            return False
        if name != self.name:
            return True
        # Some servers repeat the name in every fragment of one call.
        return arguments.startswith("{") and isinstance(parse_json_or_text(self.arguments), dict)


class RawItemAssembler:
    """Collects a response's items by index, and the streamed fragments of their string fields."""

    def __init__(self) -> None:
        self._items: dict[Hashable, Json] = {}
        self._fragments: dict[tuple[Hashable, str], list[str]] = {}

    def set_item(self, index: Hashable, item: Json) -> None:
        self._items[index] = item

    def add_fragment(self, index: Hashable, key: str, text: str) -> None:
        self._fragments.setdefault((index, key), []).append(text)

    def build_items(self) -> dict[Hashable, Json]:
        items = {index: dict(item) for index, item in self._items.items()}
        for (index, key), fragments in self._fragments.items():
            item = items.setdefault(index, {})
            item[key] = (item.get(key) or "") + "".join(fragments)
        return items


class PartialReply:
    """A reply in progress. `build_preview` may be called from another thread."""

    def __init__(self, key: ApiKey, now: Callable[[], float]) -> None:
        # Empty if there is no HTTP request.
        self.request_body: Json = {}
        # Normalized to the values of chat completions, such as "stop" and "length".
        self.finish_reason: str | None = None
        # Whether the finish reason indicates a server error.
        self.failed = False
        self.refused = False
        # Whether the output so far is commentary that precedes the answer.
        self.output_is_commentary = False
        # Whether the stream's last event has been received.
        self.done = False
        # The server's raw usage fields. Later values replace earlier ones.
        self.usage_fields: Json = {}
        self.tool_calls: list[PartialCall] = []
        self.raw_items = RawItemAssembler()
        self.received = False
        self.character_count = 0

        self._key = key
        self._now = now
        self._output: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_paragraph_ended = False
        self._latest_call_by_index: dict[int, PartialCall] = {}
        self._sent_at = now()
        self._first_token_at: float | None = None
        self._last_received_at = self._sent_at

    @property
    def has_ended(self) -> bool:
        """Whether the reply is complete, even if the connection fails now."""
        return self.done or bool(self.finish_reason)

    @property
    def has_output(self) -> bool:
        return any(self._output)

    @property
    def has_reasoning(self) -> bool:
        return any(self._reasoning)

    def mark_sent(self) -> None:
        self._sent_at = self._now()

    def mark_received(self) -> None:
        """Record the time that ends the latency. Call it before each chunk, even an empty one."""
        self.received = True
        self._last_received_at = self._now()

    def add_output(self, text: str) -> None:
        self._record_characters(_get_string_length(text))
        self._output.append(text)

    def add_reasoning(self, text: str) -> None:
        self._record_characters(_get_string_length(text))
        if text and self._reasoning_paragraph_ended:
            self._reasoning.append("\n\n")
            self._reasoning_paragraph_ended = False
        self._reasoning.append(text)

    def end_reasoning_paragraph(self) -> None:
        self._reasoning_paragraph_ended = self.has_reasoning

    def move_output_to_reasoning(self) -> None:
        text = "".join(self._output)
        self._output = []
        self.end_reasoning_paragraph()
        self.add_reasoning(text)

    def add_tool_call(
        self,
        *,
        index: int | None,
        call_id: str | None = None,
        name: Any = None,
        arguments: Any = None,
        raw_fields: Json | None = None,
    ) -> None:
        """Add a tool call or a fragment of one. `arguments` is a string or a JSON value."""
        name = "" if name is None else to_string(name)
        arguments = "" if arguments is None else to_string(arguments)
        call = self.find_tool_call(index)
        # Snowflake sends an empty call with every reply. Gemini's signature may arrive alone.
        if not name and not arguments and not (call and raw_fields):
            return
        # Without an index, every name starts a new call.
        if call and name and (index is None or call.is_new_call(call_id, name, arguments)):
            call = None
        if call is None:
            call = PartialCall(id=call_id)
            self._latest_call_by_index[len(self.tool_calls) if index is None else index] = call
            self.tool_calls.append(call)
        if name != call.name:
            call.name += name
        if arguments:
            call.argument_chunks.append(arguments)
        call.raw_fields |= raw_fields or {}
        self._record_characters(len(name) + len(arguments))

    def find_tool_call(self, index: int | None) -> PartialCall | None:
        """Return the latest call at `index`, or the last call if `index` is None."""
        if index is not None:
            return self._latest_call_by_index.get(index)
        return self.tool_calls[-1] if self.tool_calls else None

    def clear_tool_calls(self) -> None:
        self.tool_calls.clear()
        self._latest_call_by_index.clear()

    def replace_output(self, text: str) -> None:
        self._output = [text]

    def _record_characters(self, character_count: int) -> None:
        self.character_count += character_count
        if character_count and self._first_token_at is None:
            self._first_token_at = self._last_received_at

    def build_preview(self) -> Completion:
        output = fix_surrogates("".join(self._output))
        reasoning = fix_surrogates("".join(self._reasoning))
        return Completion(
            output=self._key.redact_partial(output),
            reasoning=self._key.redact_partial(reasoning),
        )

    def build_completion(
        self,
        *,
        model: Model,
        usage: TokenUsage,
        streamed: bool,
        params: Json | None = None,
        raw_items: Sequence[Json] = (),
    ) -> Completion:
        """Build the completion. The request's `params` may select a service tier for its cost."""
        tool_calls = []
        for call in self.tool_calls:
            name = self._sanitize(call.name)
            arguments = self._sanitize(call.arguments)
            tool_calls.append(ToolCall(name, arguments, self._sanitize(str(call.id or ""))))
        time_to_first_token = None
        if streamed and self._first_token_at is not None:
            time_to_first_token = self._first_token_at - self._sent_at
        return Completion(
            output=self._sanitize("".join(self._output)),
            reasoning=self._sanitize("".join(self._reasoning)),
            tool_calls=tool_calls,
            raw_items=raw_items and self._sanitize_raw_items(raw_items),
            finish_reason=self.finish_reason and self._sanitize(self.finish_reason),
            refused=self.refused,
            latency_s=self._last_received_at - self._sent_at,
            ttft_s=time_to_first_token,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=usage.compute_cost_usd(model, params),
            cached_tokens=usage.cache_reads or None,
        )

    def _sanitize(self, text: str) -> str:
        return self._key.redact(fix_surrogates(text))

    def _sanitize_raw_items(self, items: Sequence[Json]) -> Sequence[Json]:
        """Return no items if redaction changes a signed one, which the provider would reject."""
        sanitized_items = [self._key.redact_json(item) for item in items]
        for item, sanitized_item in zip(items, sanitized_items, strict=True):
            if item != sanitized_item and any(map(item.get, _SIGNED_ITEM_FIELDS)):
                return ()
        return sanitized_items


# Unlike `len`, this raises TypeError if a server sent a list or an object for a string.
_get_string_length = str.__len__

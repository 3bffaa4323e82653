"""The result of one model call, and the separation of its answer from inline reasoning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tui_eval.domain.message import Message, ToolCall
from tui_eval.domain.text import Json

if TYPE_CHECKING:
    from tui_eval.domain.transcript import Step

# Finish reasons for output that the provider itself rejected as malformed.
MALFORMED_OUTPUT_FINISH_REASONS = ("tool_use_failed", "json_validate_failed")
# Finish reasons for output that was cut off at a limit.
TRUNCATED_FINISH_REASONS = ("length", "max_tokens", "model_length")

# The tags of DeepSeek and Qwen, of Gemini, and of Magistral.
_THINKING = re.compile(
    r"""
    \s* (?: <think> | <thought> | \[THINK\] )
    (?P<reasoning> .*? )
    (?: (?P<closed> </think> | </thought> | \[/THINK\] ) \s* | \Z )
    """,
    re.DOTALL | re.VERBOSE,
)
# Some chat templates emit the opening tag, so the output has only `</think>`. A tag in quotes or
# between two spaces is a literal mention.
_UNOPENED_THINKING = re.compile(
    r"""
    (?P<reasoning> (?: (?! </?think> ) . )*+ )
    (?! (?<= [ `'"] ) </think> (?: [`'".,)] | [ ]\S ) )
    (?P<closed> </think> ) \s*
    """,
    re.DOTALL | re.VERBOSE,
)
# Blocks that a prompt or a gateway adds, at the start of a line or directly after another block.
# Code blocks are matched too, so that tags inside them are skipped.
_REASONING_BLOCK = re.compile(
    r"""
    ^ [ \t]* ``` .*? (?: ^ [ \t]* ``` | \Z )
    | (?: \A \s* | ^ [ \t]* | (?<= </thinking> ) [ ]* | (?<= </reasoning> ) [ ]* )
      < (?P<tag> thinking | reasoning ) >
      (?P<reasoning> .*? )
      (?: (?P<closed> </ (?P=tag) > ) (?: \s* \n | [ ]* (?! [ <] ) )? | \Z )
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Completion:
    """The result of one model call. The field names are database and export column names."""

    output: str = ""
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    # What the provider needs back to continue this turn, such as signed or encrypted reasoning,
    # in its API's own form. Empty if `output` and `tool_calls` are enough. It is never shown.
    raw_items: Sequence[Json] = ()
    finish_reason: str | None = None
    refused: bool = False
    error: str | None = None
    error_cause: str | None = None
    latency_s: float | None = None
    ttft_s: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    # Attempts after the first.
    retries: int = 0
    # The time in failed attempts and the backoff after them. Rate limiting is left out.
    retry_s: float | None = None
    # The part of `input_tokens` that was read from the provider's prompt cache.
    cached_tokens: int | None = None
    # Retried attempts that had started generating and have no known cost. Not stored.
    uncounted_attempts: int = 0
    # The context and transcript that an application returned. Only a repair step keeps them.
    reported_steps: Sequence["Step"] = ()

    def to_json(self) -> Json:
        """Return the exported fields, which omit call ids and `raw_items`."""
        fields = {name: getattr(self, name) for name in self.__slots__}
        del fields["raw_items"], fields["reported_steps"]
        return fields | {"tool_calls": [call.to_json() for call in self.tool_calls]}

    def to_message(self) -> Message:
        """Return the assistant message that continues a conversation with this completion."""
        fields: Json = {"role": "assistant", "content": self.answer}
        if self.tool_calls:
            fields["content"] = self.answer or None
            fields["tool_calls"] = [call.to_chat_json() for call in self.tool_calls]
        return Message(fields, self.raw_items)

    def _match_inline_thinking(self) -> re.Match[str] | None:
        if opened := _THINKING.match(self.output):
            return opened
        if self.reasoning or "</think>" not in self.output:
            return None
        return _UNOPENED_THINKING.match(self.output)

    @property
    def output_without_think_block(self) -> str:
        """The output without a leading `<think>` block. Grades are stored under its hash."""
        thinking = self._match_inline_thinking()
        if thinking is None:
            return self.output
        return self.output[thinking.end() :]

    def _find_reasoning_blocks(self, text: str) -> list[re.Match[str]]:
        if "<thinking>" not in text and "<reasoning>" not in text:
            return []
        blocks: list[re.Match[str]] = []
        for match in _REASONING_BLOCK.finditer(text):
            # An unclosed tag after the start of the answer is a literal mention.
            follows_reasoning = match.start() == (blocks[-1].end() if blocks else 0)
            if match["tag"] and (match["closed"] or follows_reasoning or self.truncated):
                blocks.append(match)
        return blocks

    @property
    def answer(self) -> str:
        """The output without its reasoning."""
        text = self.output_without_think_block
        blocks = self._find_reasoning_blocks(text)
        if not blocks:
            return text
        starts = [0, *(block.end() for block in blocks)]
        ends = [*(block.start() for block in blocks), len(text)]
        return "".join(text[start:end] for start, end in zip(starts, ends, strict=True))

    def _find_all_thinking(self) -> list[re.Match[str]]:
        blocks = self._find_reasoning_blocks(self.output_without_think_block)
        thinking = self._match_inline_thinking()
        return [thinking, *blocks] if thinking else blocks

    @property
    def is_still_thinking(self) -> bool:
        return any(block["closed"] is None for block in self._find_all_thinking())

    @property
    def all_reasoning(self) -> str:
        inline = "".join(block["reasoning"] for block in self._find_all_thinking())
        return self.reasoning + inline.strip()

    @property
    def display_text(self) -> str:
        """The text that is graded: the answer, then one line per tool call."""
        answer = self.answer
        lines = [answer] if answer else []
        return "\n".join([*lines, *map(str, self.tool_calls)])

    @property
    def truncated(self) -> bool:
        return self.finish_reason in TRUNCATED_FINISH_REASONS

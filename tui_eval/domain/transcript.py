"""A transcript: the steps that follow a case's messages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import count, islice
from typing import Any, NamedTuple

from tui_eval.domain.completion import Completion
from tui_eval.domain.message import Message, ToolCall
from tui_eval.domain.text import Json

# The finish reason of a model step whose tool calls were not run, because of `Case.max_steps`.
MAX_STEPS_FINISH_REASON = "max_steps"

# The fields of `Completion` that are summed over a transcript's model steps.
_REQUIRED_TOTALS = ("latency_s", "input_tokens", "output_tokens", "cost_usd")
_OPTIONAL_TOTALS = ("retry_s", "cached_tokens")


class StepKind(StrEnum):
    MODEL = "model"
    # A tool's result. The tool steps after a model step answer its calls, in order.
    TOOL = "tool"
    # A later user turn. One with no output is a simulated user's call that ended the conversation.
    USER = "user"
    # A passage that the application retrieved. It precedes the other steps of its turn.
    CONTEXT = "context"
    # A model call that sends back a JSON error. It changes neither the score nor the reply hash.
    REPAIR = "repair"


_MODEL = StepKind.MODEL
_REPAIR = StepKind.REPAIR


class Step(NamedTuple):
    """One call. Its output, usage, latency and attempts are in `completion`.

    `completion.error` is set if the call itself failed, which loses the reply.
    """

    completion: Completion
    kind: StepKind = StepKind.MODEL
    # For a repair: whether its output passes the checks, or None if that is unknown.
    # For a tool: False if its output is an error message for the model.
    passed: bool | None = None

    @classmethod
    def from_text(cls, kind: StepKind, text: str, *, passed: bool | None = None) -> "Step":
        return cls(Completion(output=text), kind, passed)


class ToolUse(NamedTuple):
    # The 1-based number, among the model steps, of the step that made the call.
    step_number: int
    call: ToolCall
    # None if the call was not answered.
    result: Step | None


# Not frozen, which would slow the loading of a large run. Treat it as immutable.
@dataclass(slots=True)
class Transcript:
    steps: tuple[Step, ...]
    # The index of the final answer in `steps`, or of the failed step if the reply was lost.
    answer_index: int = field(init=False, compare=False)
    # That step's completion, with the usage and latency of all the model steps.
    completion: Completion = field(init=False, compare=False)

    def __post_init__(self) -> None:
        if len(self.steps) == 1:
            self.answer_index = 0
            self.completion = self.steps[0].completion
        else:
            self.answer_index = find_answer_index(self.steps)
            answer = self.steps[self.answer_index].completion
            self.completion = _with_totals(answer, self.model_completions)

    @classmethod
    def from_completion(cls, completion: Completion) -> "Transcript":
        return cls((Step(completion),))

    @property
    def is_single_call(self) -> bool:
        """Whether it has one model step, and no other step except a repair."""
        return len(self.steps) == (2 if self.repair else 1)

    @property
    def model_completions(self) -> list[Completion]:
        return [step.completion for step in self.steps if step.kind is _MODEL]

    @property
    def context(self) -> list[str]:
        return [step.completion.output for step in self.steps if step.kind is StepKind.CONTEXT]

    @property
    def tool_uses(self) -> list[ToolUse]:
        """The tool calls of every model step, in order."""
        return list_tool_uses(self.steps)

    @property
    def repair(self) -> Step | None:
        last_step = self.steps[-1]
        return last_step if last_step.kind is _REPAIR else None

    def with_repair(self, repair: Step | None) -> "Transcript":
        """Return a copy with its repair step added or replaced, or removed if `repair` is None."""
        steps = self.steps[:-1] if self.repair else self.steps
        return Transcript((*steps, repair) if repair else steps)

    def with_answer(self, completion: Completion) -> "Transcript":
        """Return a copy with no repair step, and with `completion` as its final answer."""
        steps = list(self.with_repair(None).steps)
        steps[self.answer_index : self.answer_index + 1] = (
            *completion.reported_steps,
            Step(completion),
        )
        return Transcript(tuple(steps))

    def serialize_messages(self) -> list[Json]:
        """Return the messages in chat completions form, with no reasoning and neutral call ids."""
        numbers = count(1)
        steps = [_renumber_calls(step, numbers) for step in self.steps]
        return add_turn_context([message.fields for message in iter_step_messages(steps)], steps)

    @property
    def display_text(self) -> str:
        """The whole transcript as plain text. For a single call, that is its answer."""
        if self.is_single_call:
            return self.completion.display_text
        return format_blocks(list_blocks(self.steps))

    @property
    def report_text(self) -> str:
        """`display_text`, followed by the error of a lost reply."""
        error = self.completion.error
        if self.is_single_call:
            return error or self.display_text
        error_blocks = [LabelledBlock("error", error)] if error else []
        return format_blocks([*list_blocks(self.steps), *error_blocks])

    def shorten_text(self, max_length: int) -> str:
        """Return `report_text` without its middle if it is too long, so that the answer stays."""
        text = self.report_text
        if len(text) <= max_length:
            return text
        half = max_length // 2
        return f"{text[:half]}\n\n[{len(text) - 2 * half:,} characters omitted]\n\n  {text[-half:]}"


class LabelledBlock(NamedTuple):
    """A labelled part of a transcript, with nothing that identifies its model."""

    # Such as context, user, assistant, tool call, tool result or tool error.
    label: str
    text: str
    # For a tool call that was answered.
    result: "LabelledBlock | None" = None


def list_blocks(steps: Sequence[Step]) -> list[LabelledBlock]:
    """List the steps, except a failed one and a repair."""
    blocks = []
    uses = iter(list_tool_uses(steps))
    for completion, kind, _ in steps:
        if completion.error is not None:
            continue
        if kind is StepKind.CONTEXT:
            blocks.append(LabelledBlock("context", completion.output))
        elif kind is StepKind.USER and completion.output:
            blocks.append(LabelledBlock("user", completion.output))
        elif kind is _MODEL:
            if completion.answer.strip() or not completion.tool_calls:
                blocks.append(LabelledBlock("assistant", completion.answer))
            blocks += map(_build_call_block, islice(uses, len(completion.tool_calls)))
    return blocks


def _build_call_block(use: ToolUse) -> LabelledBlock:
    result = None
    if use.result:
        label = "tool error" if use.result.passed is False else "tool result"
        result = LabelledBlock(label, use.result.completion.output)
    return LabelledBlock("tool call", f"{use.call.name}({use.call.arguments})", result)


def flatten_blocks(blocks: Iterable[LabelledBlock]) -> list[LabelledBlock]:
    """Return `blocks` with each tool's result after its call."""
    return [part for block in blocks for part in (block, block.result) if part]


def format_blocks(blocks: Iterable[LabelledBlock]) -> str:
    """Continuation lines are indented, so that no text can imitate a label."""
    return "\n\n".join(
        f"[{block.label}] " + "\n  ".join(block.text.splitlines())
        for block in flatten_blocks(blocks)
    )


def add_turn_context(messages: list[Json], steps: Sequence[Step]) -> list[Json]:
    """Give each user message the passages that were retrieved for its turn, as `context`."""
    user_messages = (message for message in messages if message["role"] == "user")
    message = None
    for completion, kind, _ in steps:
        if kind is StepKind.USER and completion.error is None:
            message = next(user_messages, None)
        elif kind is StepKind.CONTEXT and message is not None:
            message.setdefault("context", []).append(completion.output)
    return messages


def _renumber_calls(step: Step, numbers: Iterator[int]) -> Step:
    if not step.completion.tool_calls:
        return step
    calls = [replace(call, id=f"call_{next(numbers)}") for call in step.completion.tool_calls]
    return step._replace(completion=replace(step.completion, tool_calls=calls))


def find_answer_index(steps: Sequence[Step]) -> int:
    """Return the index of a failed last step, or else of the last model step with an answer.

    A step whose only content is tool calls that were answered is not an answer, unless all are so.
    """
    if steps[-1].completion.error is not None and steps[-1].kind is not _REPAIR:
        return len(steps) - 1
    indexes = [index for index, step in enumerate(steps) if step.kind is _MODEL]
    for index in reversed(indexes):
        is_answered = index + 1 < len(steps) and steps[index + 1].kind is StepKind.TOOL
        if not is_answered or steps[index].completion.answer.strip():
            return index
    return indexes[-1]


def list_tool_uses(steps: Sequence[Step]) -> list[ToolUse]:
    uses: list[ToolUse] = []
    step_number = 0
    next_unanswered = 0
    for step in steps:
        if step.kind is _MODEL:
            step_number += 1
            next_unanswered = len(uses)
            uses += [ToolUse(step_number, call, None) for call in step.completion.tool_calls]
        elif step.kind is StepKind.TOOL and step.completion.error is None:
            uses[next_unanswered] = uses[next_unanswered]._replace(result=step)
            next_unanswered += 1
    return uses


def iter_step_messages(steps: Iterable[Step]) -> Iterator[Message]:
    """Yield the messages that continue a conversation with `steps`, skipping a failed step."""
    calls: Iterator[ToolCall] = iter(())
    for completion, kind, passed in steps:
        if completion.error is not None:
            continue
        if kind is _MODEL:
            calls = iter(completion.tool_calls)
            yield completion.to_message()
        elif kind is StepKind.TOOL:
            fields: Json = {"role": "tool", "tool_call_id": next(calls).id}
            fields["content"] = completion.output
            yield Message(fields, is_error=passed is False)
        elif kind is StepKind.USER and completion.output:
            yield Message.from_text("user", completion.output)


def _with_totals(answer: Completion, completions: list[Completion]) -> Completion:
    """Return `answer` with the sums of the metrics of `completions`.

    A sum is unknown if one call lacks that metric. The steps that an application or an import
    reports have no metrics of their own, and are not counted.
    """
    measured = [completion for completion in completions if _has_metrics(completion)]
    totals: dict[str, Any] = {}
    for name in (*_REQUIRED_TOTALS, *_OPTIONAL_TOTALS):
        values = [getattr(completion, name) for completion in measured]
        known_values = [value for value in values if value is not None]
        is_complete = len(known_values) == len(values) or name in _OPTIONAL_TOTALS
        # A lost reply keeps what is known of its cost.
        is_usable = known_values and (is_complete or answer.error is not None)
        totals[name] = sum(known_values) if is_usable else None
    finish_reason = answer.finish_reason
    if finish_reason != MAX_STEPS_FINISH_REASON:
        # A truncated earlier step also counts as our token cap's effect on the reply.
        truncated = (completion.finish_reason for completion in completions if completion.truncated)
        finish_reason = next(truncated, finish_reason)
    return replace(
        answer,
        ttft_s=measured[0].ttft_s if measured else None,
        retries=sum(completion.retries for completion in completions),
        finish_reason=finish_reason,
        **totals,
    )


def _has_metrics(completion: Completion) -> bool:
    return any(getattr(completion, name) is not None for name in _REQUIRED_TOTALS)

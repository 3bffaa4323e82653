"""A transcript as a list of blocks to display, with no call ids, timings or reasoning."""

import json
import sys
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import accumulate, groupby, takewhile, zip_longest
from typing import NamedTuple

from tui_eval.domain.completion import Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.text import Json, fix_surrogates, to_json, to_string
from tui_eval.domain.transcript import Step, StepKind, list_tool_uses

USER_LABEL = "user: "
_LAST = sys.maxsize
_decode_with_sorted_keys = json.JSONDecoder(
    object_hook=lambda fields: dict(sorted(fields.items()))
).decode


class StepPosition(NamedTuple):
    """Orders the blocks of a transcript, and aligns them with those of another transcript."""

    # The number of user turns so far.
    turn: int
    # The number of earlier tool calls in the turn.
    call_index: int = -1
    order: int = 0


ANSWER_POSITION = StepPosition(_LAST)


class BlockKind(Enum):
    HEADING = auto()
    CONTEXT = auto()
    USER = auto()
    MESSAGE = auto()
    # Stands for the final answer among the steps, if other steps follow it.
    ANSWER_PLACEHOLDER = auto()
    CALL = auto()
    # Follows its call, and has the same position.
    RESULT = auto()


class CallText(NamedTuple):
    """A tool call without the model's JSON style: its whitespace, escapes and key order."""

    name: str
    arguments: str
    # The values of `arguments` without their keys, for a narrow pane.
    values: str

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


@dataclass(frozen=True, kw_only=True, eq=False)
class OutlineBlock:
    kind: BlockKind
    position: StepPosition
    text: str = ""
    # The number of the model step, as in a check's message, or of the passage. 0 for neither.
    number: int = 0
    call: CallText | None = None
    is_error: bool = False

    def is_part_of_step(self, step_number: int | None) -> bool:
        return self.number == step_number and self.kind is not BlockKind.CONTEXT


def _format_call(call: ToolCall, tools: Sequence[Json]) -> CallText:
    """Order the arguments as `tools` declares them, and any others by name.

    Arguments that are not valid JSON are kept as written, since that is the model's error.
    """
    try:
        value = _decode_with_sorted_keys(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return CallText(call.name, call.arguments, call.arguments)
    if not isinstance(value, dict):
        return CallText(call.name, to_json(value), to_json(value))
    declared_names = _list_parameter_names(call.name, tools)
    ordered = {name: value[name] for name in [*declared_names, *value] if name in value}
    values = fix_surrogates(", ".join(map(to_string, ordered.values())))
    return CallText(call.name, to_json(ordered) if ordered else "", values)


def _list_parameter_names(tool_name: str, tools: Sequence[Json]) -> list[str]:
    for tool in tools:
        match tool:
            case {"name": name, "parameters": {"properties": dict(properties)}} if (
                name == tool_name
            ):
                return list(properties)
    return []


class Outline:
    """The blocks of a transcript, without its final answer.

    A text offset counts through all the blocks and then the answer. The texts are never joined,
    since a tool's result can be very long.
    """

    def __init__(
        self, steps: Sequence[Step], *, answer_index: int | None, tools: Sequence[Json]
    ) -> None:
        """`answer_index` is None while the reply is in progress."""
        self.is_live = answer_index is None
        self.is_lost = answer_index is not None and steps[answer_index].completion.error is not None
        self.blocks = _build_blocks(steps, answer_index, tools)
        self.answer_text = ""
        self.answer_number = 0
        if answer_index is not None:
            self.answer_text = _format_answer(steps, answer_index, tools)
            self.answer_number = len(_list_model_steps(steps[: answer_index + 1]))
        self.has_reasoning = any(step.completion.all_reasoning for step in _list_model_steps(steps))
        # The start of each block, and then of the answer.
        self.offsets = [0, *accumulate(len(block.text) + 1 for block in self.blocks)]
        self.index_by_position = {
            block.position: index
            for index, block in enumerate(self.blocks)
            if block.kind not in (BlockKind.HEADING, BlockKind.RESULT)
        }

    def locate_offset(self, offset: int) -> tuple[int, int]:
        """Return a block's index and an offset in its text. The answer follows the last index."""
        index = bisect_right(self.offsets, offset) - 1
        return index, offset - self.offsets[index]

    def get_result(self, call_index: int) -> OutlineBlock | None:
        following = self.blocks[call_index + 1 : call_index + 2]
        return next((block for block in following if block.kind is BlockKind.RESULT), None)

    def find_counterpart(self, block: OutlineBlock) -> OutlineBlock | None:
        """Return the block that is aligned with `block` of another outline."""
        index = self.index_by_position.get(block.position)
        if index is None:
            return None
        return self.get_result(index) if block.kind is BlockKind.RESULT else self.blocks[index]

    def format_text(self, answer: str) -> str:
        """Return the whole transcript as plain text, ending with `answer`."""
        templates = {
            BlockKind.CONTEXT: "context {number}: {text}",
            BlockKind.USER: "{text}",
            BlockKind.MESSAGE: "step {number}: {text}",
            BlockKind.ANSWER_PLACEHOLDER: "step {number}: (the answer, below)",
            BlockKind.CALL: "step {number} calls {text}",
            BlockKind.RESULT: "result: {text}",
        }
        paragraphs = [
            templates[block.kind].format(number=block.number, text=block.text)
            for block in self.blocks
            if block.kind in templates
        ]
        return "\n\n".join([*paragraphs, f"answer: {answer}"])


def _list_model_steps(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.kind is StepKind.MODEL]


def format_reasoning(steps: Sequence[Step]) -> str:
    numbered_steps = enumerate(_list_model_steps(steps), start=1)
    return "\n\n".join(
        f"Step {number}\n{reasoning}"
        for number, step in numbered_steps
        if (reasoning := step.completion.all_reasoning)
    )


def format_partial_answer(completion: Completion) -> str:
    """Omit the arguments of calls, since incomplete JSON cannot be normalized."""
    calls = [replace(call, arguments="…") for call in completion.tool_calls]
    return replace(completion, tool_calls=calls).display_text


def _format_answer(steps: Sequence[Step], index: int, tools: Sequence[Json]) -> str:
    """Return the answer's text, with its calls if they ended the reply or it has no text."""
    completion = steps[index].completion
    answer = completion.answer
    is_answered = any(step.kind is StepKind.TOOL for step in steps[index + 1 :])
    if is_answered and answer.strip():
        return answer
    calls = [f"→ {_format_call(call, tools)}" for call in completion.tool_calls]
    return "\n".join(filter(None, [answer, *calls]))


def _build_blocks(
    steps: Sequence[Step], answer_index: int | None, tools: Sequence[Json]
) -> list[OutlineBlock]:
    step_blocks = list(_iter_step_blocks(steps, answer_index, tools))
    if step_blocks and step_blocks[-1].kind is BlockKind.ANSWER_PLACEHOLDER:
        step_blocks.pop()
    blocks: list[OutlineBlock] = []
    for is_context, group in groupby(step_blocks, lambda block: block.kind is BlockKind.CONTEXT):
        section = list(group)
        if is_context or blocks:
            blocks.append(OutlineBlock(kind=BlockKind.HEADING, position=section[0].position))
        blocks += section
    return blocks


def _iter_step_blocks(
    steps: Sequence[Step], answer_index: int | None, tools: Sequence[Json]
) -> Iterator[OutlineBlock]:
    results = (use.result for use in list_tool_uses(steps))
    turn = call_index = number = message_count = passage_number = 0
    completed_steps = takewhile(lambda step: step.completion.error is None, steps)
    for index, (completion, kind, _) in enumerate(completed_steps):
        if kind is StepKind.USER and completion.output:
            turn += 1
            call_index = message_count = passage_number = 0
            text = USER_LABEL + completion.output
            yield OutlineBlock(kind=BlockKind.USER, position=StepPosition(turn), text=text)
        if kind is StepKind.CONTEXT:
            passage_number += 1
            yield OutlineBlock(
                kind=BlockKind.CONTEXT,
                position=StepPosition(turn, order=passage_number),
                text=completion.output,
                number=passage_number,
            )
        if kind is not StepKind.MODEL:
            continue
        number += 1
        answer = completion.answer.strip("\n")
        if answer.strip():
            position = StepPosition(turn, call_index, message_count)
            message_count += 1
            next_kinds = [step.kind for step in steps[index + 1 : index + 2]]
            if not completion.tool_calls and next_kinds != [StepKind.MODEL]:
                # The messages that end a turn align, however many calls precede them.
                position = StepPosition(turn, _LAST)
            block = OutlineBlock(
                kind=BlockKind.ANSWER_PLACEHOLDER, position=position, number=number
            )
            if index != answer_index:
                block = replace(block, kind=BlockKind.MESSAGE, text=answer)
            yield block
        for call in completion.tool_calls:
            position = StepPosition(turn, call_index, _LAST)
            call_index += 1
            message_count = 0
            call_text = _format_call(call, tools)
            yield OutlineBlock(
                kind=BlockKind.CALL,
                position=position,
                text=str(call_text),
                number=number,
                call=call_text,
            )
            if result := next(results):
                yield _build_result_block(result, position)


def _build_result_block(result: Step, position: StepPosition) -> OutlineBlock:
    text = result.completion.output
    # The chat completions format has no error flag, so an imported error has only its text.
    is_error = result.passed is False or text.startswith("Error:")
    return OutlineBlock(kind=BlockKind.RESULT, position=position, text=text, is_error=is_error)


@lru_cache(maxsize=2)
def find_divergence(outlines: tuple[Outline, ...]) -> Sequence[StepPosition | None]:
    """Return the position in each of `outlines` at which they first differ.

    Passages and calls decide if any differ, since the wording of messages nearly always does.
    A transcript that has ended by then differs at its answer.
    """
    for kinds in ({BlockKind.CONTEXT, BlockKind.CALL}, set(BlockKind) - {BlockKind.HEADING}):
        sequences = [
            [block for block in outline.blocks if block.kind in kinds] for outline in outlines
        ]
        for blocks in zip_longest(*sequences):
            texts = [block and block.text for block in blocks]
            if any(text != texts[0] for text in texts):
                return [block.position if block else ANSWER_POSITION for block in blocks]
    has_same_answer = len({outline.answer_text for outline in outlines}) == 1
    return [None if has_same_answer else ANSWER_POSITION] * len(outlines)

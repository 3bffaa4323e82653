"""Produce one reply's transcript: call the model, answer its tool calls, and send later turns.

The next action depends only on the case and the steps so far, so a saved transcript can continue.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Protocol

from tui_eval.checks.answer import ends_conversation, is_refused
from tui_eval.domain.case import Case
from tui_eval.domain.completion import MALFORMED_OUTPUT_FINISH_REASONS, Completion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.reported_steps import merge_answer
from tui_eval.domain.transcript import (
    MAX_STEPS_FINISH_REASON,
    Step,
    StepKind,
    Transcript,
)
from tui_eval.providers.apis.continuation import continue_request
from tui_eval.providers.request import Request
from tui_eval.runner.loop.simulated_user import LAST_TURN_FINISH_REASON


class _Action(Enum):
    CALL_MODEL = auto()
    CALL_USER = auto()
    END = auto()


class LoopEffects(Protocol):
    """The calls of one reply. One that returns None was not made, since the budget is spent."""

    async def call_model(self, request: Request) -> Completion | None: ...

    async def call_tool(self, call: ToolCall) -> Step: ...

    async def call_user(self, steps: Sequence[Step]) -> Step | None:
        """Return the simulated user's next turn."""

    async def save_steps(self, steps: Sequence[Step]) -> None:
        """Durably save the steps so far."""


async def run_loop(
    case: Case, request: Request, steps: list[Step], effects: LoopEffects
) -> Transcript | None:
    """Append to `steps` until the reply ends. Return None if the budget stopped it."""
    while (action := _get_next_action(case, steps)) is not _Action.END:
        await effects.save_steps(steps)
        if isinstance(action, Step):
            steps.append(action)
        elif isinstance(action, ToolCall):
            steps.append(await effects.call_tool(action))
        elif action is _Action.CALL_USER:
            user_step = await effects.call_user(steps)
            if user_step is None:
                return None
            steps.append(user_step)
        else:
            has_final_tool = len(case.tool_handlers) < len(case.tools)
            next_request = continue_request(request, steps, has_final_tool=has_final_tool)
            completion = await effects.call_model(next_request)
            if completion is None:
                return None
            steps += list_completion_steps(_apply_step_limit(case, steps, completion))
    return Transcript(tuple(steps))


def list_completion_steps(completion: Completion) -> list[Step]:
    """Return the steps of one call: those that an application reported, and its answer."""
    if not completion.reported_steps:
        return [Step(completion)]
    answer = replace(completion, reported_steps=())
    steps = merge_answer(completion.reported_steps, answer)
    # The application has finished, so its last step must not look like one that needs a reply.
    if steps[-1].kind is not StepKind.MODEL or steps[-1].completion.tool_calls:
        return [*completion.reported_steps, Step(answer)]
    return steps


def _get_next_action(case: Case, steps: Sequence[Step]) -> _Action | ToolCall | Step:
    """Return an action, a tool call to run, or a scripted user turn to append."""
    if not steps:
        return _Action.CALL_MODEL
    last_step = steps[-1]
    if last_step.completion.error is not None:
        return _Action.END
    if last_step.kind is StepKind.USER:
        return _Action.CALL_MODEL if last_step.completion.output else _Action.END
    result_count = 0
    while steps[-1 - result_count].kind is StepKind.TOOL:
        result_count += 1
    completion = steps[-1 - result_count].completion
    if not completion.tool_calls:
        return _get_next_turn(case, steps)
    if not _can_answer_calls(case, completion):
        return _Action.END
    if result_count < len(completion.tool_calls):
        return completion.tool_calls[result_count]
    return _Action.CALL_MODEL


def _get_next_turn(case: Case, steps: Sequence[Step]) -> _Action | Step:
    if ends_conversation(steps[-1].completion):
        return _Action.END
    later_turns = [step.completion for step in steps if step.kind is StepKind.USER]
    if len(later_turns) < len(case.turns):
        return Step.from_text(StepKind.USER, case.turns[len(later_turns)])
    has_ended = any(turn.finish_reason == LAST_TURN_FINISH_REASON for turn in later_turns)
    if has_ended or 1 + len(later_turns) >= case.max_turn_count:
        return _Action.END
    return _Action.CALL_USER


def _can_answer_calls(case: Case, completion: Completion) -> bool:
    """A call to an unknown tool is answered with an error. One to a tool with no handler is not."""
    if not case.tool_handlers or completion.truncated or is_refused(completion):
        return False
    if completion.finish_reason in (MAX_STEPS_FINISH_REASON, *MALFORMED_OUTPUT_FINISH_REASONS):
        return False
    unhandled_names = {tool["name"] for tool in case.tools} - case.tool_handlers.keys()
    return all(call.name not in unhandled_names for call in completion.tool_calls)


def _apply_step_limit(case: Case, steps: Sequence[Step], completion: Completion) -> Completion:
    """Mark `completion` if it needs another model call, and is the last that its turn allows."""
    if not completion.tool_calls or not _can_answer_calls(case, completion):
        return completion
    call_count = 1
    for step in steps:
        if step.kind is StepKind.USER:
            call_count = 1
        call_count += step.kind is StepKind.MODEL
    if call_count < case.max_steps:
        return completion
    return replace(completion, finish_reason=MAX_STEPS_FINISH_REASON)

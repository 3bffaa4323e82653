"""Continue a turn that the Messages API paused while it ran its own tools, as one completion."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from tui_eval.domain.completion import Completion
from tui_eval.domain.message import Message
from tui_eval.domain.text import Json
from tui_eval.domain.transcript import Step, Transcript
from tui_eval.providers.http.failures import FailureCause
from tui_eval.providers.request import Request

_MAX_CONTINUATIONS = 5


def is_paused(request: Request, completion: Completion) -> bool:
    return completion.finish_reason == "pause_turn" and request.model.api == "messages"


async def finish_paused_turn(
    request: Request, paused: Completion, complete: Callable[[Request], Awaitable[Completion]]
) -> Completion:
    """Resend the partial reply as the last turn until it ends. The usage covers every call."""
    parts = [paused]
    while is_paused(request, parts[-1]) and len(parts) <= _MAX_CONTINUATIONS:
        blocks = _list_blocks(parts)
        partial_turn = [Message({"role": "assistant", "content": None}, blocks)] if blocks else []
        parts.append(await complete(replace(request, messages=request.messages + partial_turn)))
    if is_paused(request, parts[-1]):
        error = f"the server paused the reply {len(parts)} times to run its own tools (pause_turn)"
        parts[-1] = replace(parts[-1], error=error, error_cause=FailureCause.PAUSED)
    total = replace(
        Transcript(tuple(map(Step, parts))).completion,
        uncounted_attempts=sum(part.uncounted_attempts for part in parts),
    )
    if total.error is not None:
        return replace(total, output="", reasoning="", tool_calls=(), raw_items=())
    return replace(
        total,
        output="".join(part.output for part in parts),
        reasoning="\n\n".join(part.reasoning for part in parts if part.reasoning),
        raw_items=_list_blocks(parts),
    )


def _list_blocks(parts: list[Completion]) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        if part.raw_items:
            blocks += part.raw_items
        elif part.output.strip():
            blocks.append({"type": "text", "text": part.output})
    return blocks

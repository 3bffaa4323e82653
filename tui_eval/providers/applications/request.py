"""Build the request that an application gets, and check that a `body` drops no part of a case."""

from collections.abc import Iterator, Sequence

from tui_eval.domain.body_template import list_placeholders, render_body
from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import (
    Message,
    TextPart,
    find_last_user_turn,
    serialize_messages,
    split_system_messages,
)
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json, compute_hash
from tui_eval.providers.request import Request, build_request

# The placeholders that send each value of `Model.omit`.
_PLACEHOLDERS_BY_PART = {
    "history": ("messages", "history"),
    "system": ("messages", "system"),
    "attachments": ("messages",),
    "tools": ("tools",),
}


def build_application_input(request: Request) -> Json:
    """Build a command's stdin, a function's argument or the body for a `url`."""
    fields = _serialize_request(request)
    if not request.model.body:
        return fields
    system_messages, history = split_system_messages(request.messages)
    index = find_last_user_turn(history)
    fields["prompt"] = _join_text([history[index]]) if index >= 0 else ""
    fields["history"] = serialize_messages(turn for i, turn in enumerate(history) if i != index)
    fields["system"] = _join_text(system_messages)
    return render_body(request.model.body, fields)


def compute_application_request_id(request: Request) -> str:
    """Hash the whole request, so that a new parameter forces a call even if `body` omits it."""
    model = request.model
    parts: list[object] = [
        model.command or model.python,
        model.scripts_id,
        _serialize_request(request),
    ]
    if model.output or model.body:
        headers = {name.lower(): value for name, value in model.headers.items()}
        parts += [model.output, model.base_url, headers, model.body, model.response]
    return compute_hash(*parts)


def _serialize_request(request: Request) -> Json:
    """The result is hashed into `request_id`, so it must never change."""
    return {
        "messages": serialize_messages(request.messages),
        "tools": request.tools,
        "params": request.params,
    }


def _join_text(messages: Sequence[Message]) -> str:
    parts = (part for message in messages for part in message.content)
    return "\n\n".join(part.text for part in parts if isinstance(part, TextPart))


def reject_dropped_parts(cases: Sequence[Case], model: Model) -> None:
    """Raise InputError if a case has a part that `model.body` lacks and `model.omit` too."""
    placeholders = set(list_placeholders(model.body))
    for case in cases:
        for part, description in _iter_parts(case, build_request(case, model)):
            senders = _PLACEHOLDERS_BY_PART[part]
            if part not in model.omit and placeholders.isdisjoint(senders):
                options = " or ".join(f'"{{{{ {name} }}}}"' for name in senders)
                raise InputError(
                    f"the 'body' of {model.base_name} would drop {description} of case "
                    f"'{case.id}'. Add {options} to it. If you mean to leave that out, "
                    f"give the model omit: [{', '.join([*model.omit, part])}]"
                )


def _iter_parts(case: Case, request: Request) -> Iterator[tuple[str, str]]:
    """Yield the name and description of each part of `case` that is not its prompt."""
    system_messages, turns = split_system_messages(request.messages)
    if len(turns) > 1 or case.max_turn_count > 1:
        yield "history", "the earlier turns"
    elif case.repair and case.expects_json:
        yield "history", "the question from a repair request"
    if system_messages:
        yield "system", "the system prompt"
    if any(not isinstance(part, TextPart) for turn in turns for part in turn.content):
        yield "attachments", "the attachments"
    if request.tools:
        yield "tools", "the tools"

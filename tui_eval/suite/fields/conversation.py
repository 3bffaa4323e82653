"""Build the later user turns of a case: its `turns` and its `simulated_user`."""

from typing import Any

from tui_eval.domain.message import Message
from tui_eval.domain.text import Json, format_preview, to_json
from tui_eval.suite.fields.models import iter_auxiliary_model_problems
from tui_eval.suite.problems import InvalidFieldError

_MAX_TURN_COUNT = 100
_DEFAULT_MAX_TURNS = 6


def split_turns(messages: list[Message], fields: Json) -> tuple[list[Message], list[str]]:
    """Return the first request's messages, and the later turns.

    The first of `turns` is part of that request, unless `messages` already await a reply.
    """
    if "turns" not in fields:
        return messages, []
    if isinstance(fields["turns"], str) and "dataset" not in fields:
        raise InvalidFieldError("'turns' must be a list of strings.", "turns")
    turns = _flatten_turns(fields["turns"])
    if len(turns) > _MAX_TURN_COUNT:
        raise InvalidFieldError(f"a case is limited to {_MAX_TURN_COUNT} turns.", "turns")
    if messages and messages[-1].role in ("user", "tool"):
        return messages, turns
    if not turns:
        raise InvalidFieldError("'turns' is empty, which leaves nothing to answer.", "turns")
    return [*messages, Message.from_text("user", turns[0])], turns[1:]


def _flatten_turns(value: Any) -> list[str]:
    """A template may have rendered a turn as a list."""
    if isinstance(value, list):
        return [turn for entry in value for turn in _flatten_turns(entry)]
    if not isinstance(value, str):
        preview = format_preview(to_json(value))
        raise InvalidFieldError(f"a turn must be a string, got {preview}.", "turns")
    if not value.strip():
        raise InvalidFieldError("a turn is blank.", "turns")
    return [value]


def build_simulated_user(fields: Json, *, turn_count: int) -> Json:
    """Return `Case.simulated_user`, whose `model` is still its entry in the suite."""
    if "simulated_user" not in fields:
        return {}
    simulated_user: Json = {"max_turns": _DEFAULT_MAX_TURNS} | fields["simulated_user"]
    entry = simulated_user["model"]
    model_fields = {"model": entry} if isinstance(entry, str) else entry
    for problem in iter_auxiliary_model_problems(model_fields, owner="a simulated user"):
        raise InvalidFieldError(str(problem), "simulated_user", "model", *problem.path)
    if not simulated_user["instructions"].strip():
        raise InvalidFieldError("'instructions' is blank.", "simulated_user")
    if simulated_user["max_turns"] <= turn_count:
        raise InvalidFieldError(
            f"the case has {turn_count} turns of its own, so 'max_turns' "
            f"({simulated_user['max_turns']}) leaves none for the simulated user.",
            "simulated_user",
        )
    return simulated_user | {"model": model_fields}

"""An API-independent request. It has only the parameters that the user set."""

from dataclasses import dataclass, field

from tui_eval.domain.case import Case
from tui_eval.domain.message import Message
from tui_eval.domain.suite import Model
from tui_eval.domain.text import Json
from tui_eval.domain.variants import build_messages


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    """Tools and parameters are in the suite's format. Each API translates them."""

    model: Model
    messages: list[Message]
    tools: list[Json] = field(default_factory=list)
    params: Json = field(default_factory=dict)


def build_request(case: Case, model: Model) -> Request:
    """Build the request. The model's params override the case's, and null removes a parameter."""
    return Request(
        model=model,
        messages=build_messages(case, model),
        tools=case.tools,
        params=omit_nulls(case.params | model.params),
    )


def omit_nulls(params: Json) -> Json:
    return {name: value for name, value in params.items() if value is not None}

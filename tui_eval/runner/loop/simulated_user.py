"""A model that writes the later user turns. It sees only the text that a real user would."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import groupby

from tui_eval.checks.answer import has_visible_text, is_refused
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import Message, TextPart
from tui_eval.domain.suite import Model, RunOptions, Suite
from tui_eval.domain.text import compute_hash
from tui_eval.domain.transcript import Step, StepKind, iter_step_messages
from tui_eval.process.environment import load_variables
from tui_eval.providers.apis.registry import compute_request_id
from tui_eval.providers.apis.selection import assign_preferred_apis, reject_untranslatable
from tui_eval.providers.request import Request, build_request
from tui_eval.providers.routing import resolve_model_urls
from tui_eval.suite.fields.models import create_model

# The finish reason of the user step after which the simulated user writes no more.
LAST_TURN_FINISH_REASON = "last_turn"

_END_MARKER = "[END]"
_FAILURE_CAUSE = "simulated_user"
_SYSTEM_PROMPT = f"""\
You play the user in a conversation with an assistant. Write only that user's next message. Follow \
the instructions below, and do not invent facts that they do not give you. When your goal is \
reached or cannot be reached, reply with {_END_MARKER} and nothing else.

Instructions:
"""
# The roles are swapped for the simulated user, and some APIs need a user turn first.
_OPENING = Message.from_text("user", "How can I help you?")
_SWAPPED_ROLES = {"user": "assistant", "assistant": "user"}
_SAMPLE_CASE = Case(id="simulated_user", messages=[_OPENING])


def with_routed_simulated_users(suite: Suite, options: RunOptions, *, must_route: bool) -> Suite:
    """Move each simulated user's model to the settings. Its cases keep its name and identity."""
    models: dict[str, Model] = {}
    for case in suite.cases:
        if case.simulated_user:
            model = create_model(case.simulated_user["model"])
            if models.setdefault(model.name, model) != model:
                raise InputError(
                    f"two simulated users have different models called '{model.name}'. "
                    "Give each a 'name' of its own."
                )
    if not models:
        return suite
    routed = resolve_model_urls(
        list(models.values()),
        # The other flags are for the models that are compared.
        options=RunOptions(
            base_url=options.base_url,
            env_base_url=options.env_base_url,
            concurrency=options.concurrency,
            timeout=options.timeout,
        ),
        environment=load_variables(),
        source_locations=dict.fromkeys(models, "simulated_user"),
        must_route=must_route,
    )
    routed = assign_preferred_apis(routed, [_SAMPLE_CASE], earlier=())
    reject_untranslatable([_SAMPLE_CASE], routed)
    ids = {model.name: _compute_model_id(model) for model in routed}
    settings = replace(
        suite.settings, simulated_users={model.name: asdict(model) for model in routed}
    )
    cases = tuple(_with_model_id(case, ids) for case in suite.cases)
    return replace(suite, cases=cases, settings=settings)


def _compute_model_id(model: Model) -> str:
    """Hash what affects its turns, and not its limits or its price."""
    return compute_hash(compute_request_id(build_request(_SAMPLE_CASE, model)), _SYSTEM_PROMPT)


def _with_model_id(case: Case, ids: dict[str, str]) -> Case:
    if not case.simulated_user:
        return case
    name = create_model(case.simulated_user["model"]).name
    return replace(
        case, simulated_user=case.simulated_user | {"model": name, "model_id": ids[name]}
    )


def list_simulated_user_models(suite: Suite, cases: Iterable[Case]) -> list[Model]:
    """List the models that the simulated users of `cases` need."""
    models = suite.settings.simulated_user_models
    names = {case.simulated_user.get("model") for case in cases} if models else set()
    return [model for model in models if model.name in names]


def build_user_request(case: Case, steps: Sequence[Step], model: Model) -> Request:
    visible_messages = [
        message
        for message in [*case.messages, *iter_step_messages(steps)]
        if message.role in _SWAPPED_ROLES
    ]
    messages = [Message.from_text("system", _SYSTEM_PROMPT + case.simulated_user["instructions"])]
    if visible_messages[0].role == "user":
        messages.append(_OPENING)
    for role, group in groupby(visible_messages, key=lambda message: message.role):
        texts = [
            part.text for message in group for part in message.content if isinstance(part, TextPart)
        ]
        messages.append(
            Message.from_text(_SWAPPED_ROLES[role], "\n\n".join(texts).strip() or "(nothing)")
        )
    return build_request(Case(id=case.id, messages=messages), model)


def build_user_step(completion: Completion) -> Step:
    """Return the user's turn. If the call gives none, the reply is lost."""
    text = completion.answer
    error = completion.error
    if error is None and completion.truncated:
        error = "its turn was truncated at the token cap"
    if error is None and (is_refused(completion) or not has_visible_text(text)):
        error = "its turn is empty or was refused"
    if error is not None:
        message = f"the simulated user failed: {error}"
        return Step(replace(completion, error=message, error_cause=_FAILURE_CAUSE), StepKind.USER)
    turn, end_marker, _ = text.partition(_END_MARKER)
    finish_reason = LAST_TURN_FINISH_REASON if end_marker else completion.finish_reason
    user_turn = replace(
        completion, output=turn.strip(), reasoning="", raw_items=(), finish_reason=finish_reason
    )
    return Step(user_turn, StepKind.USER)

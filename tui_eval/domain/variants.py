"""Prompt variants. Each pair of a model and a variant is one column of a run."""

from collections.abc import Sequence
from dataclasses import replace

from tui_eval.domain.case import Case
from tui_eval.domain.errors import InputError
from tui_eval.domain.message import Message, find_last_user_turn
from tui_eval.domain.suite import Model, Variant
from tui_eval.domain.text import compute_hash


def with_variants(models: Sequence[Model], variants: Sequence[Variant]) -> tuple[Model, ...]:
    if not variants:
        return tuple(models)
    columns: dict[str, Model] = {}
    for model in models:
        for variant in variants:
            column = _build_column(model, variant)
            if column.name in columns:
                raise InputError(f"two columns would be called '{column.name}'. Rename a variant.")
            columns[column.name] = column
    return tuple(columns.values())


def _build_column(model: Model, variant: Variant) -> Model:
    # A null in the model's params marks an unsupported parameter, and overrides the variant.
    removed = {name: None for name, value in model.params.items() if value is None}
    return replace(
        model,
        name=f"{model.name}+{variant.name}",
        params=model.params | variant.params | removed,
        variant=variant.name,
        variant_templates=variant.templates,
    )


def get_variant_key(variant: str, *, model_system: str) -> str:
    """Return the key into `Case.variants`. It includes `model_system`, which affects rendering."""
    if not model_system:
        return variant
    return f"{variant} {compute_hash(model_system)}"


def build_messages(case: Case, model: Model) -> list[Message]:
    """Return the messages that `model` is sent for `case`."""
    messages = with_system_prompt(case, model_system=model.system)
    if not model.variant_templates:
        return messages
    rendered = case.variants[get_variant_key(model.variant, model_system=model.system)]
    if "system" in rendered:
        _, messages = split_system_prompt(messages)
        if rendered["system"]:
            messages = [Message.from_text("system", rendered["system"]), *messages]
    if "prompt" in rendered:
        index = find_last_user_turn(messages)
        messages = list(messages)
        messages[index] = messages[index].with_text(rendered["prompt"])
    return messages


def get_sent_system(case: Case, model: Model) -> str:
    """Return the model's or else the default system prompt, or "" if a variant replaces it."""
    system = model.system or case.shared_system
    if "system" not in model.variant_templates:
        return system
    rendered = case.variants[get_variant_key(model.variant, model_system=model.system)]
    return system if system.strip() in rendered["system"] else ""


def sends_shared_system(case: Case, model: Model) -> bool:
    """Return whether the request of `model` for `case` contains the default system prompt."""
    shared = case.shared_system
    return bool(shared) and get_sent_system(case, model) == shared


def with_system_prompt(case: Case, *, model_system: str) -> list[Message]:
    messages = case.messages
    system = model_system or case.shared_system
    if not system:
        return messages
    own_system, rest = split_system_prompt(messages)
    if own_system:
        # Many chat templates take only one system message.
        system = f"{system}\n\n{own_system}"
    return [Message.from_text("system", system), *rest]


def split_system_prompt(messages: list[Message]) -> tuple[str, list[Message]]:
    """Return the text of the leading system message, or "", and the remaining messages."""
    first = messages[0]
    if first.role == "system" and first.plain_text is not None:
        return first.plain_text, messages[1:]
    return "", messages

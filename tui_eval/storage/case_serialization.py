"""Serialize a case to the columns of `case_versions`, and parse it back."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tui_eval.domain.case import DEFAULT_MAX_STEPS, Case, RubricItem
from tui_eval.domain.message import Message, parse_messages
from tui_eval.domain.text import to_json
from tui_eval.storage.texts import MIN_TEXT_LENGTH, TextPacker, TextUnpacker

# The columns that `parse_case` reads.
CASE_COLUMNS = "case_id, group_name, input_id, context_id, checks_id, rubric, prompt, definition"

# The fields of `Case` in the JSON column `definition`, besides `messages`. Many cases usually have
# the same value of a shared field.
_SHARED_FIELDS = (
    "tools",
    "tool_handlers",
    "simulated_user",
    "schema",
    "schema_files",
    "checks",
    "labels",
    "repair",
    "has_attached_files",
    "params",
    "default_system",
)
_OWN_FIELDS = ("expected", "reference", "variants", "turns", "metadata")
# These are set unless they are None. The others are omitted when they are empty.
_NULLABLE_FIELDS = ("expected", "schema")


class PackedCase(NamedTuple):
    prompt: str
    definition: str


def build_packer(cases: Iterable[Case]) -> TextPacker:
    """Create a packer that finds the text which the prompts of `cases` have in common."""
    return TextPacker(text for text in _iter_prompts(cases) if len(text) >= MIN_TEXT_LENGTH)


def _iter_prompts(cases: Iterable[Case]) -> Iterator[str]:
    for case in cases:
        yield case.default_system
        for message in case.messages:
            yield message.sole_text or ""
        for rendered in case.variants.values():
            yield from rendered.values()


def pack_case(case: Case, packer: TextPacker) -> PackedCase:
    """A case with one plain user message has it only in `prompt`."""
    members = []
    match case.messages:
        case [Message({"role": "user", "content": str(text)} as fields)] if len(fields) == 2:
            prompt = packer.pack_string(text)
        case _:
            messages = [Message(packer.pack_value(message.fields)) for message in case.messages]
            # An attachment's label is computed from its data, so before that is packed.
            labelled_messages = [
                Message.from_text(original.role, packer.pack_string(original.text))
                if original.attachments
                else packed
                for original, packed in zip(case.messages, messages, strict=True)
            ]
            prompt = Case(id=case.id, messages=labelled_messages).prompt
            members.append(f'"messages": {to_json(messages)}')
    for names, pack in ((_SHARED_FIELDS, packer.pack_shared_json), (_OWN_FIELDS, packer.pack_json)):
        for name in names:
            value = getattr(case, name)
            if value or (name in _NULLABLE_FIELDS and value is not None):
                members.append(f'"{name}": {pack(value)}')
    if case.max_steps != DEFAULT_MAX_STEPS:
        members.append(f'"max_steps": {case.max_steps}')
    return PackedCase(prompt, f"{{{', '.join(members)}}}")


def parse_case(row: Sequence[str], unpacker: TextUnpacker) -> Case:
    """Parse a row of `CASE_COLUMNS`."""
    case_id, group, input_id, context_id, checks_id, rubric, prompt, packed_definition = row
    definition = unpacker.unpack_json(packed_definition)
    if "messages" in definition:
        definition["messages"] = parse_messages(definition["messages"])
    else:
        definition["messages"] = [Message.from_text("user", unpacker.unpack_value(prompt))]
    return Case(
        id=case_id,
        group=group,
        rubric=parse_rubric(rubric),
        known_input_id=input_id,
        known_checks_id=checks_id,
        known_context_id=context_id,
        **definition,
    )


@lru_cache(maxsize=256)
def serialize_rubric(rubric: tuple[RubricItem, ...]) -> str:
    return to_json([item._asdict() for item in rubric])


@lru_cache(maxsize=256)
def parse_rubric(text: str) -> tuple[RubricItem, ...]:
    return tuple(RubricItem(**item) for item in json.loads(text))

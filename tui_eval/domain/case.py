"""A case, its rubric, and the hashes that identify it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tui_eval.domain.message import AttachmentPart, Message, elide_base64, find_last_user_turn
from tui_eval.domain.text import Json, compute_hash


class RubricItem(NamedTuple):
    """A rubric item."""

    text: str
    critical: bool = False

    @property
    def label(self) -> str:
        return f"{self.text} (critical)" if self.critical else self.text


OVERALL_QUALITY = RubricItem("Overall quality")
DEFAULT_SCALE = ("fails", "partly", "meets")
DEFAULT_MAX_STEPS = 10


def compute_context_id(
    *, input_id: str, system: str, scale: Sequence[str], reference: str = ""
) -> str:
    """Hash everything that a grader sees, except the reply and the rubric item."""
    if reference:
        return compute_hash(input_id, system, list(scale), reference)
    if not system and tuple(scale) == DEFAULT_SCALE:
        return input_id
    return compute_hash(input_id, system, list(scale))


@dataclass(frozen=True, kw_only=True)
class Case:
    id: str
    messages: list[Message]
    group: str = ""
    # Whether the suite's `attachments` added files to `messages`.
    has_attached_files: bool = False
    # The definitions that are sent.
    tools: list[Json] = field(default_factory=list)
    # What answers each tool's calls, by its name: see `suite.fields.tools`.
    tool_handlers: Mapping[str, Json] = field(default_factory=dict)
    # The limit on model calls per user turn.
    max_steps: int = DEFAULT_MAX_STEPS
    # User messages, each sent after the model's reply to the one before.
    turns: list[str] = field(default_factory=list)
    # The `model`, `instructions` and `max_turns` of a model that writes the turns after those.
    simulated_user: Json = field(default_factory=dict)
    expected: Any = None
    # The classes of a classification in plain text, of which `expected` is one.
    labels: list[str] = field(default_factory=list)
    # A reference answer shown to graders. It is not a check, though `similar` can use it.
    reference: str = ""
    schema: Json | None = None
    # The files that the schema references, by URI, so that a stored run is self-contained.
    schema_files: Json = field(default_factory=dict)
    checks: list[Json] = field(default_factory=list)
    rubric: tuple[RubricItem, ...] = ()
    # The user's names and values. They are never sent, and no hash covers them.
    metadata: Json = field(default_factory=dict)
    repair: bool = False
    params: Json = field(default_factory=dict)
    default_system: str = ""
    # Each variant's rendered system prompt and last user turn, by `get_variant_key`. They are under
    # test, so they are hidden from graders and excluded from the ids.
    variants: Mapping[str, Json] = field(default_factory=dict)
    # A stored or imported case keeps its ids, since an export lacks the inputs of the hashes.
    known_input_id: str = ""
    known_checks_id: str = ""
    known_context_id: str = ""

    @property
    def report_row(self) -> str:
        """The name of its row in the decision table."""
        return self.group or self.id

    @property
    def selector_names(self) -> tuple[str, ...]:
        return list_case_names(self.id, self.report_row)

    @property
    def expects_json(self) -> bool:
        return self.schema is not None or isinstance(self.expected, dict | list)

    @property
    def is_multi_step(self) -> bool:
        """Whether a reply can take more than one call."""
        return bool(self.tool_handlers or self.turns or self.simulated_user)

    @property
    def max_turn_count(self) -> int:
        max_turns: int = self.simulated_user.get("max_turns", 1 + len(self.turns))
        return max_turns

    @property
    def max_call_count(self) -> int:
        """The limit on the model calls of one reply, without a repair request."""
        return self.max_turn_count * (self.max_steps if self.tool_handlers else 1)

    @property
    def input_values(self) -> list[Any]:
        """The messages and tools, and what the suite fixes of the later steps, for hashing."""
        fixed_results = {
            name: handler["results"]
            for name, handler in self.tool_handlers.items()
            if "results" in handler
        }
        later_input = [fixed_results, self.turns, self.simulated_user.get("instructions")]
        messages: list[Any] = self.messages
        if self.has_attached_files:
            # With its cached hash in its place, a file is not hashed again for each case.
            messages = [elide_base64(message.fields) for message in messages]
        return [messages, self.tools, *(later_input if any(later_input) else [])]

    @cached_property
    def input_id(self) -> str:
        """A hash of `input_values` and the expected value."""
        return self.known_input_id or compute_hash(*self.input_values, self.expected)

    @property
    def shared_system(self) -> str:
        """The default system prompt, unless the case has its own among its messages."""
        if self.messages and self.messages[0].role == "system":
            return ""
        return self.default_system

    def compute_context_id(self, scale: Sequence[str]) -> str:
        """Hash what a grader sees. The cases of a run that share it count as one observation."""
        if self.known_context_id:
            return self.known_context_id
        return compute_context_id(
            input_id=self.input_id,
            system=self.shared_system,
            scale=scale,
            reference=self.reference,
        )

    @property
    def checks_id(self) -> str:
        """A hash that changes whenever the same reply could score differently."""
        if self.known_checks_id:
            return self.known_checks_id
        parts: list[Any] = [self.schema, self.schema_files, self.checks, self.rubric]
        if self.reference and self.rubric:
            parts.append(self.reference)
        if self.labels:
            parts.append(self.labels)
        return compute_hash(*parts)

    @property
    def prompt(self) -> str:
        """The messages as text, each labelled with its role unless there is one user message."""
        if len(self.messages) == 1 and self.messages[0].role == "user":
            return self.messages[0].text
        turns = [f"{message.role}: {message.text}" for message in self.messages]
        return "\n\n".join(turns)

    @property
    def attachments(self) -> list[AttachmentPart]:
        return [attachment for message in self.messages for attachment in message.attachments]

    @property
    def question(self) -> str:
        """The text of the last user message."""
        return self.messages[find_last_user_turn(self.messages)].text


class CasePlacement(NamedTuple):
    """A case's position in the grading order, and the order of its panes."""

    # The index in the shuffled grading order.
    rank: int
    # The positions of the run's models, in the order of their panes from left to right.
    pane_order: list[int]


# Not frozen, which would triple the time to load a large run's cases.
@dataclass(kw_only=True, slots=True)
class CaseSummary:
    """A stored case without its text."""

    id: str
    report_row: str
    rank: int
    input_id: str
    context_id: str
    checks_id: str
    rubric: tuple[RubricItem, ...]
    # The positions of its models, from left to right.
    pane_order: tuple[int, ...]

    @property
    def selector_names(self) -> tuple[str, ...]:
        return list_case_names(self.id, self.report_row)


def list_case_names(case_id: str, report_row: str) -> tuple[str, ...]:
    """List the names that select a case: its id, its group, and the dataset case it came from."""
    dataset_case, _, _ = case_id.partition("/")
    return case_id, report_row, dataset_case

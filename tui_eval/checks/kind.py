"""`CheckKind`, the type of a registry entry, and the arguments of its functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any

from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.reply import Verdict
from tui_eval.domain.text import Json
from tui_eval.domain.transcript import Transcript


@dataclass(kw_only=True, slots=True)
class LoadContext:
    """Information about the enclosing case that `validate_and_normalize` may need."""

    tools: list[Json]
    # The suite's directory.
    suite_directory: Path
    # Takes a value and a schema text, and converts the value's CSV cells to the schema's types.
    coerce_cells: Callable[[Any, str], Any]
    # Normalizes a number string to use a decimal point. Rejects an ambiguous one such as 1,500.
    normalize_number: Callable[[str], str]
    # Validates a JSON Schema, and returns it with the files that it references.
    load_schema: Callable[[Json], tuple[Json, Json]]
    # The preceding checks of the case, in stored form.
    previous_checks: Sequence[Json]


# Not frozen, for speed: one instance is created per reply.
@dataclass(kw_only=True, slots=True)
class ReplyToCheck:
    # The reply's text, excluding reasoning.
    answer_text: str
    # The final answer, with the usage of all steps.
    completion: Completion
    transcript: Transcript
    case: Case
    # The suite's directory. None if the case comes from a stored run.
    suite_directory: Path | None

    def prefix_step(self, step_number: int, detail: str) -> str:
        """Return a verdict's `detail` with its step, unless the reply has only one."""
        return detail if self.transcript.is_single_call else f"step {step_number}: {detail}"


@dataclass(frozen=True, kw_only=True)
class CheckOption:
    """An optional key of a check, such as `match_case`."""

    name: str
    description: str
    value_schema: Json


@dataclass(frozen=True)
class BatchRunner:
    """Runs all of a case's checks of one kind together, because they depend on each other.

    `run_all` returns one verdict per check, in order, optionally followed by extra verdicts.
    """

    run_all: Callable[[Sequence[Json], ReplyToCheck], list[Verdict]]


class TemplateType(Enum):
    """How a dataset template (`{{ ... }}`) in a check's value is rendered."""

    STRING = auto()
    # A non-empty string or list of strings.
    STRING_OR_LIST = auto()
    # A non-empty string.
    NUMERIC_STRING = auto()
    REGEX = auto()
    TOOL_CALL = auto()
    # One tool call or a list of them.
    TOOL_CALL_LIST = auto()


@dataclass(frozen=True, kw_only=True)
class CheckKind:
    """The definition of one kind of check.

    Its functions receive the check with its options, such as {"contains": "a", "match_case": True}.
    """

    # The check's key in a suite, also used as the cause of its failures.
    name: str
    # These two fields go into the published schema, which editors display and the loader enforces.
    description: str
    value_schema: Json
    options: tuple[CheckOption, ...] = ()
    template_type: TemplateType = TemplateType.STRING

    # Raises InputError if the check is invalid or can never fail. Otherwise returns the checks to
    # store and run. They are hashed into `Case.checks_id`, so their form must never change.
    validate_and_normalize: Callable[[Json, LoadContext], list[Json]] = lambda check, _: [check]
    # The keys that `validate_and_normalize` adds to the stored check.
    derived_keys: tuple[str, ...] = ()

    # An exception raised by `run` produces a crashed verdict, not a failed one.
    run: Callable[[Json, ReplyToCheck], Verdict] | BatchRunner
    # A slow check runs in a thread, so that it does not inflate the latency of other calls.
    may_be_slow: bool = False

    # An empty, refused or tool-call-only reply fails unless a check expects it.
    reads_text: bool = True
    can_expect_tool_calls: bool = False
    # True if the check matches specific text, which may be that of a refusal.
    can_expect_refusal: bool = False
    expects_empty_reply: Callable[[Json], bool] = lambda _: False

    @cached_property
    def stored_keys(self) -> frozenset[str]:
        """All keys that a stored check of this kind may have."""
        option_names = [option.name for option in self.options]
        return frozenset([self.name, *option_names, *self.derived_keys])

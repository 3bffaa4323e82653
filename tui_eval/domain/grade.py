"""Graders, and the grades and notes that they give."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from tui_eval.domain.tags import list_tags

_CONFIG_HASH_LENGTH = 8
_JUDGE_NAME = re.compile(rf"(.+)#[0-9a-f]{{{_CONFIG_HASH_LENGTH}}}", re.DOTALL)
# A #tag in a note, but not the middle of a word or an HTML entity.

# The timestamp of an imported grade or note that has none.
UNDATED = 0.0


class GraderKind(StrEnum):
    PERSON = "person"
    JUDGE = "model"
    # A person who resolves a disagreement.
    RULING = "ruling"


class Sampling(StrEnum):
    """How a person reached the reply that they graded in the app."""

    # By following the run's random order from its start.
    ORDERED = "ordered"
    # In any other way, which may depend on the reply.
    CHOSEN = "chosen"


class Grader(NamedTuple):
    """A person, or a judge together with the hash of its configuration."""

    # A judge's is MODEL#HASH, or only MODEL if the configuration is unknown, as in format 2.
    name: str
    kind: GraderKind = GraderKind.PERSON

    @classmethod
    def from_judge(cls, model_name: str, *, config_hash: str) -> "Grader":
        return cls(f"{model_name}#{config_hash[:_CONFIG_HASH_LENGTH]}", GraderKind.JUDGE)

    @property
    def base_name(self) -> str:
        """The name without a judge's configuration hash."""
        match = _JUDGE_NAME.fullmatch(self.name) if self.kind == GraderKind.JUDGE else None
        return match[1] if match else self.name


# One grader's grades, by rubric item and then by reply hash. Items are few, so this is compact.
GraderGrades = dict[str, dict[str, int]]
GradesByGrader = dict[Grader, GraderGrades]
# The key of all effective rulings, regardless of their grader.
RULINGS_GRADER = Grader(name="", kind=GraderKind.RULING)


class GradeEvent(NamedTuple):
    """One grade of one rubric item of a reply, from the app, a judge or a file."""

    reply_hash: str
    item: str
    grader: Grader
    # None retracts the grader's earlier grade.
    grade: int | None
    # Seconds since the epoch. The latest event counts, so copies can be merged in any order.
    at: float
    reason: str | None = None
    # The run in which it was given or imported, if that is known.
    run_id: int | None = None
    # None for a judge's grade, a ruling, or a grade that was first given in a file.
    sampling: Sampling | None = None
    # The rest are loaded only for a merge: its id in the log, and that of the event it undoes.
    id: int | None = None
    undoes: int | None = None
    # Whether it was given in the app. Its `at` is then unique, whereas an import's share one.
    is_interactive: bool = False

    @property
    def key(self) -> tuple[str, str, Grader]:
        """Of the events with the same key, the latest counts."""
        return self.reply_hash, self.item, self.grader


@dataclass(frozen=True, kw_only=True, slots=True)
class GradeTarget:
    """One rubric item of one reply in a run."""

    case: str
    repeat: int
    model: str
    reply_hash: str
    item: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Note:
    reply_hash: str
    grader: str
    note: str
    at: float

    @property
    def tags(self) -> list[str]:
        """The note's #tags in lower case, each once."""
        return list_tags(self.note)

"""A judge's configuration, and the cases that are held out from tuning it."""

from dataclasses import dataclass

from tui_eval.domain.grade import Grader
from tui_eval.domain.suite import Model
from tui_eval.domain.text import compute_hash

_HELD_OUT_MODULUS = 3


@dataclass(frozen=True, kw_only=True)
class JudgeExample:
    """People's grade of one rubric item of one reply, as the judge is shown it."""

    context_id: str
    input_id: str
    item: str
    task_text: str
    reply_text: str
    is_truncated: bool
    grade: int
    note: str


@dataclass(frozen=True, kw_only=True)
class JudgeConfig:
    """One version of a judge. Its grades are stored under `grader`."""

    grader: Grader
    # It is routed. One that is loaded from a database is untrusted.
    model: Model
    # The suite on which it was first used.
    suite: str = ""
    instructions: str = ""
    # The requested number of examples per rubric item. `examples` may have fewer.
    example_count: int = 0
    examples: tuple[JudgeExample, ...] = ()
    # Seconds since the epoch.
    created_at: float = 0.0

    @property
    def example_context_ids(self) -> frozenset[str]:
        return frozenset(example.context_id for example in self.examples)


def is_held_out(context_id: str) -> bool:
    """Return whether a case is in the fixed third that is never an example or a disagreement."""
    return int(compute_hash("held out", context_id), 16) % _HELD_OUT_MODULUS == 0

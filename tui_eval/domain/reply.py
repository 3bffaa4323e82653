"""A reply: a transcript with its verdicts, and the hash that identifies it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from tui_eval.domain.completion import Completion
from tui_eval.domain.text import compute_hash
from tui_eval.domain.transcript import Step, Transcript


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    # The call failed.
    ERROR = "error"
    # The case has no check, or one crashed.
    UNCHECKED = "unchecked"


class Cause(StrEnum):
    """Why a reply did not pass. A cause can also be a check's name, or any imported text."""

    REFUSED = "refused"
    EMPTY = "empty"
    TRUNCATED = "truncated"
    MAX_STEPS = "max_steps"
    UNSENT_TURN = "unsent_turn"
    FENCED = "fenced"
    PROSE = "prose"
    SYNTAX = "syntax"
    KEY_DRIFT = "key_drift"
    MISSING_KEY = "missing_key"
    EXTRA_KEY = "extra_key"
    WRONG_TYPE = "wrong_type"
    ENUM = "enum"
    CONSTRAINT = "constraint"
    WRONG_VALUE = "wrong_value"
    WRONG_LABEL = "wrong_label"
    NO_LABEL = "no_label"
    CHECK_CRASHED = "check_crashed"


# Enum member lookup is slow, and these are read for every reply of a run.
PASS = Status.PASS
FAIL = Status.FAIL
ERROR = Status.ERROR
_CHECK_CRASHED = Cause.CHECK_CRASHED


def as_dict(record: Any) -> dict[str, Any]:
    """Return a slotted dataclass's fields. Unlike `dataclasses.asdict`, it copies nothing."""
    return {name: getattr(record, name) for name in record.__slots__}


def hash_reply(transcript: Transcript, *, input_id: str, context_id: str, model: str) -> str:
    """Compute the hash that identical replies in one context share, across models and runs."""
    completion = transcript.completion
    if completion.error is not None:
        reply_hash = compute_hash(input_id, None, model)
    elif transcript.is_single_call:
        reply_hash = compute_hash(
            input_id, completion.output_without_think_block, completion.tool_calls
        )
    else:
        reply_hash = compute_hash(input_id, transcript.serialize_messages(), transcript.context)
    return hash_in_context(reply_hash, input_id, context_id)


def hash_in_context(reply_hash: str, input_id: str, context_id: str) -> str:
    """Combine `reply_hash` with `context_id`, unless that equals `input_id`."""
    if context_id == input_id:
        return reply_hash
    return compute_hash(reply_hash, context_id)


# The column of a confusion matrix for the replies that are none of the labels.
NO_LABEL = "(no label)"


class Prediction(NamedTuple):
    """The expected and the predicted label of one reply to a classification."""

    # The path of a JSON field, or "" for the whole reply.
    field: str
    expected: str
    # A label, or NO_LABEL.
    predicted: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Verdict:
    """The result of one check on one reply."""

    check: str
    # None when the check crashed.
    passed: bool | None
    score: float | None = None
    cause: str | None = None
    detail: str = ""
    # The location of the failure: a JSON path, or offsets into the answer.
    path: Sequence[str | int] | None = None
    span: Sequence[int] | None = None
    # Set only on the first verdict of a reply to a classification. Each is a `Prediction`'s values.
    predictions: Sequence[Sequence[str]] | None = None

    def as_json(self) -> dict[str, Any]:
        """Return the fields that are not empty, and always `passed`."""
        fields = {}
        for name in self.__slots__:
            value = getattr(self, name)
            if value not in (None, ""):
                fields[name] = value
        fields["passed"] = self.passed
        return fields

    @classmethod
    def ok(cls, check: str) -> "Verdict":
        return cls(check=check, passed=True, score=1.0)

    @classmethod
    def failed(cls, check: str, detail: str, cause: str = "", **location: Any) -> "Verdict":
        return cls(
            check=check,
            passed=False,
            score=0.0,
            cause=cause or check,
            detail=detail,
            **location,
        )

    @classmethod
    def crashed(cls, check: str, detail: str) -> "Verdict":
        return cls(check=check, passed=None, cause=Cause.CHECK_CRASHED, detail=detail)


@dataclass(frozen=True, kw_only=True, slots=True)
class JsonMetrics:
    """Partial-credit metrics of a reply to a case that expects JSON. None means not checked."""

    valid_json: bool | None = None
    schema_fit: bool | None = None
    exact_match: bool | None = None
    fields_right: float | None = None
    after_cleanup: bool | None = None


# For a reply to a case that expects no JSON.
NO_JSON_METRICS = JsonMetrics()


@dataclass(frozen=True, kw_only=True, slots=True)
class Outcome:
    """The combined result of all checks on a reply."""

    status: Status
    cause: str | None = None
    check_score: float | None = None
    verdicts: Sequence[Verdict] = ()
    json_metrics: JsonMetrics = NO_JSON_METRICS


@dataclass(frozen=True, kw_only=True, slots=True)
class Reply:
    case: str
    model: str
    repeat: int
    reply_hash: str
    transcript: Transcript
    outcome: Outcome
    request_id: str = ""
    reused_from: int | None = None
    # The stored version that it was read or derived from, whose rows are shared if still equal.
    version_id: int | None = field(default=None, compare=False)

    @property
    def completion(self) -> Completion:
        return self.transcript.completion

    def with_repair(self, repair: Step | None) -> "Reply":
        return replace(self, transcript=self.transcript.with_repair(repair))


# Neither frozen nor keyword-only, so that 100,000 can be built quickly from database rows. Other
# callers pass keywords and treat it as immutable.
@dataclass(slots=True)
class ReplyResult:
    """A reply without its text, for computing scores and tables."""

    case: str
    model: str
    repeat: int
    reply_hash: str
    status: Status
    cause: str | None
    check_score: float | None
    latency_s: float | None = None
    ttft_s: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    reused_from: int | None = None
    valid_json: bool | None = None
    schema_fit: bool | None = None
    exact_match: bool | None = None
    fields_right: float | None = None
    after_cleanup: bool | None = None
    retries: int = 0
    cached_tokens: int | None = None
    truncated: bool = False
    repair_sent: bool = False
    repair_passed: bool | None = None
    repair_cost_usd: float | None = None
    # These are loaded only with a whole run that has a reply of several steps.
    model_step_count: int | None = None
    tool_call_count: int | None = None
    # The sum of the known costs of the simulated user's calls, and the number of unknown ones.
    simulated_user_cost_usd: float | None = None
    unpriced_user_call_count: int = 0

    @property
    def lost(self) -> bool:
        """Whether the call failed or a check crashed, so that the score is unknown."""
        return self.status == ERROR or self.cause == _CHECK_CRASHED

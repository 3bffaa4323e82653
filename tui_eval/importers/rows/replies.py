"""Read a row's reply: its completion, repair step and check outcome."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError, format_suggestion
from tui_eval.domain.message import ToolCall
from tui_eval.domain.reply import (
    ERROR,
    NO_JSON_METRICS,
    Cause,
    JsonMetrics,
    Outcome,
    Prediction,
    Status,
    Verdict,
)
from tui_eval.domain.text import Json
from tui_eval.domain.transcript import Step, StepKind
from tui_eval.importers.rows.fields import (
    BOOLEAN_BY_WORD,
    NULL_VALUES,
    Fields,
    parse_object_fields,
    quote_text,
)

MAX_REPEATS = 1000
# The cause of a reply that a file lacks.
MISSING_CAUSE = "missing"

_UNNAMED_CHECK = "check"
_STATUSES = tuple(Status)
_STATUS_BY_NAME = {
    **{word: Status.PASS if is_true else Status.FAIL for word, is_true in BOOLEAN_BY_WORD.items()},
    **dict.fromkeys(("1", "1.0", "1,0"), Status.PASS),
    **dict.fromkeys(("0", "0.0", "0,0"), Status.FAIL),
    **{status.value: status for status in Status},
}
# Values of the 'error' column that mean success.
_NO_ERROR_VALUES = (*NULL_VALUES, "false", "0")
# The optional fields of a `Completion`, each of which is read only if the row has its column.
_OPTIONAL_FIELD_READERS: tuple[tuple[str, Callable[[Fields, str], object]], ...] = (
    ("tool_calls", lambda fields, name: fields.read_json(name, _parse_tool_calls)),
    ("reasoning", Fields.get_text),
    ("finish_reason", Fields.get_text),
    ("refused", lambda fields, name: fields.get_text(name).lower() == "true"),
    ("latency_s", Fields.read_number),
    ("ttft_s", Fields.read_number),
    ("input_tokens", Fields.read_integer),
    ("output_tokens", Fields.read_integer),
    ("cost_usd", Fields.read_number),
    ("retries", Fields.read_integer),
    ("retry_s", Fields.read_number),
    ("cached_tokens", Fields.read_integer),
)


def build_missing_reply(reason: str) -> Json:
    """Return the columns of a lost call, so that a missing reply never helps a pick or a gate."""
    return build_lost_call(reason, cause=MISSING_CAUSE)


def build_lost_call(error: str, *, cause: str) -> Json:
    return {"status": Status.ERROR, "cause": cause, "error": error}


def read_repeat(fields: Fields) -> int | None:
    return fields.read_integer("repeat", minimum=1, maximum=MAX_REPEATS)


def read_completion(fields: Fields) -> Completion:
    values = fields.values
    optional: Json = {}
    for name, read_value in _OPTIONAL_FIELD_READERS:
        if name in values and (value := read_value(fields, name)) not in (None, ""):
            optional[name] = value
    if _has_call_failed(fields):
        optional["error"] = fields.get_text("error") or "the call failed"
        optional["error_cause"] = (
            fields.get_text("cause") or fields.get_text("error_cause") or "unknown"
        )
    elif values.get("output") is None and not (
        optional.get("tool_calls") or fields.has_value("transcript")
    ):
        raise InputError("'output' is missing. For a failed call, set status to error.")
    return Completion(output=fields.get_text("output"), **optional)


def read_outcome(fields: Fields, completion: Completion) -> Outcome:
    if completion.error is not None:
        return Outcome(status=Status.ERROR, cause=completion.error_cause)
    if fields.values.keys().isdisjoint(("verdicts", "ladder", "check_score")):
        return _parse_simple_outcome(fields.get_text("status"), fields.get_text("cause"))
    return _parse_outcome(fields)


@lru_cache(maxsize=256)
def _parse_simple_outcome(status: str, cause: str) -> Outcome:
    """Cached, because a file without verdicts has few distinct outcomes."""
    return _parse_outcome(Fields({"status": status, "cause": cause}))


def _parse_outcome(fields: Fields) -> Outcome:
    verdicts = fields.read_json("verdicts", _parse_verdicts) or []
    json_metrics = fields.read_json("ladder", _parse_json_metrics) or NO_JSON_METRICS
    status = _read_status(fields)
    derived_status = _determine_status(verdicts)
    has_crashed = derived_status is Status.UNCHECKED and any(
        verdict.cause == Cause.CHECK_CRASHED for verdict in verdicts
    )
    if has_crashed and not fields.has_value("cause"):
        # Other tools count a crashed check as a failure.
        return Outcome(status=Status.UNCHECKED, cause=Cause.CHECK_CRASHED, verdicts=verdicts)
    status = status or derived_status
    return Outcome(
        status=status,
        cause=_read_cause(fields, status, verdicts),
        check_score=_read_check_score(fields, status),
        verdicts=verdicts,
        json_metrics=json_metrics,
    )


def read_repair(fields: Fields) -> Step | None:
    repair = fields.read_object("repair")
    if repair is None:
        return None
    return Step(
        completion=read_completion(repair),
        kind=StepKind.REPAIR,
        passed=repair.read_optional_bool("passed"),
    )


def _read_status(fields: Fields) -> Status | None:
    name = fields.get_text("status").strip().lower()
    if name in _STATUS_BY_NAME or name in NULL_VALUES:
        return _STATUS_BY_NAME.get(name)
    raise InputError(
        f"'status' cannot be {quote_text(name)}. {format_suggestion(name, _STATUSES)} "
        "To leave it out, add --map status=."
    )


def _has_call_failed(fields: Fields) -> bool:
    if "status" in fields.values and (status := _read_status(fields)):
        if status is Status.FAIL and fields.values.get("output") in (None, ""):
            # A false status beside an error and no output is that of the call.
            return _has_error(fields) and fields.get_text("status") != Status.FAIL
        return status == ERROR
    return "error" in fields.values and _has_error(fields)


def _has_error(fields: Fields) -> bool:
    return fields.get_text("error").strip().lower() not in _NO_ERROR_VALUES


def _determine_status(verdicts: list[Verdict]) -> Status:
    if any(verdict.passed is False for verdict in verdicts):
        return Status.FAIL
    if verdicts and all(verdict.passed for verdict in verdicts):
        return Status.PASS
    return Status.UNCHECKED


def _read_cause(fields: Fields, status: Status, verdicts: list[Verdict]) -> str | None:
    cause = fields.get_text("cause").strip()
    if status is Status.FAIL:
        causes = (verdict.cause for verdict in verdicts if verdict.passed is False)
        return cause or next(causes, None) or "failed"
    if status is Status.UNCHECKED and cause == Cause.CHECK_CRASHED:
        return Cause.CHECK_CRASHED
    return None


def _read_check_score(fields: Fields, status: Status) -> float | None:
    if status is Status.UNCHECKED:
        return None
    score = fields.read_number("check_score", maximum=1)
    if score is not None:
        return score
    return 1.0 if status is Status.PASS else 0.0


def _parse_tool_calls(entries: Any) -> list[ToolCall]:
    return [ToolCall.from_json(call) for call in entries]


def _parse_verdicts(entries: Any) -> list[Verdict]:
    return [_parse_verdict(parse_object_fields(entry)) for entry in entries]


def _parse_metric(fields: Fields) -> Verdict:
    """Parse the result of a metric, as deepeval writes it."""
    name = fields.get_text("name") or fields.get_text("metric") or _UNNAMED_CHECK
    if error := fields.get_text("error"):
        return Verdict(check=name, passed=None, cause=Cause.CHECK_CRASHED, detail=error)
    passed = fields.read_optional_bool("success")
    # Its score is not partial credit: for some metrics, such as toxicity, lower is better.
    score = fields.read_number("score", minimum=-math.inf)
    reason = fields.get_text("reason")
    return Verdict(
        check=name,
        passed=passed,
        cause=name if passed is False else None,
        detail=reason if score is None else f"Score {score:g}. {reason}".strip(),
    )


def _parse_verdict(fields: Fields) -> Verdict:
    if "passed" not in fields.values and "success" in fields.values:
        return _parse_metric(fields)
    return Verdict(
        check=fields.get_text("check") or _UNNAMED_CHECK,
        passed=fields.read_optional_bool("passed"),
        score=fields.read_number("score"),
        cause=fields.get_text("cause") or None,
        detail=fields.get_text("detail"),
        path=fields.read_json("path", _parse_json_path),
        span=fields.read_json("span", _parse_span),
        predictions=fields.read_json("predictions", _parse_predictions),
    )


def _parse_predictions(entries: Any) -> list[Prediction]:
    return [Prediction(*map(str, entry)) for entry in entries]


def _parse_json_path(steps: Any) -> list[str | int]:
    return [step if type(step) is int else str(step) for step in steps]


def _parse_span(offsets: Any) -> list[int]:
    return [int(offsets[0]), int(offsets[1])]


def _parse_json_metrics(raw_metrics: Any) -> JsonMetrics:
    fields = parse_object_fields(raw_metrics)
    return JsonMetrics(
        valid_json=fields.read_optional_bool("valid_json"),
        schema_fit=fields.read_optional_bool("schema_fit"),
        exact_match=fields.read_optional_bool("exact_match"),
        fields_right=fields.read_number("fields_right", maximum=1),
        after_cleanup=fields.read_optional_bool("after_cleanup"),
    )
